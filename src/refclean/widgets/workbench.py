"""`workbench`: the widget that holds the panels, and their link to the page."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import ipywidgets as ipw
from IPython import get_ipython

# The review imports these on first use, which here would be on several threads at once. Numba
# and scikit-learn do not survive that.
import refclean.comparison.experiment
import refclean.suspects.ranking  # noqa: F401
from refclean.comparison.result import Comparison
from refclean.core.limits import check_count
from refclean.errors import OptionError
from refclean.reference.labels import Label
from refclean.review.review import Review
from refclean.stacks.scans import Cubes
from refclean.stacks.stack import positions
from refclean.widgets.blind.screen import SpotChecking
from refclean.widgets.bridge import Bridge
from refclean.widgets.imagery import Imagery
from refclean.widgets.keys import Keys
from refclean.widgets.link import Link
from refclean.widgets.photos import Photos
from refclean.widgets.reviewing import Reviewing, Setup
from refclean.widgets.window import Window

if TYPE_CHECKING:
    from refclean.models.registry import ModelSpec

_SECONDS_TO_STOP = 2.0


def workbench(
    review: Review,
    *,
    cube: Cubes | None = None,
    perplexity: float | None = None,
    exclude: Label | Iterable[Label] | None = None,
    photos: str | None = None,
    photo_folder: str | PathLike[str] | None = None,
    ranking: Mapping[str, Any] | None = None,
    model: "ModelSpec" = "forest",
    repeats: int | None = None,
    seed: int = 0,
    spot_check: int | None = None,
    **options: Any,
) -> "Workbench":
    """Open a review on one screen, to lasso, inspect and decide while the comparison reruns.

    The call returns at once, and the layout, ranking and comparison fill in. It closes any
    earlier workbench on the same review file, or from an earlier run of the same cell.

    Parameters
    ----------
    review
        Where decisions go. Those made on it from other cells show up too.
    cube
        The imagery for chips, spectra and the map: usually reflectance, whatever the stack was
        extracted from. Separate scans are given as they were to `extract`.
    perplexity, exclude
        As for `embed`. By default, as in the review's last layout.
    photos
        The column that holds paths of field photos. By default, any column that does.
    photo_folder
        What those paths are relative to. By default the folder of the reference, of the review
        file or of the notebook.
    ranking
        Arguments for `Review.suspects`, such as ``{"group_by": "site"}``.
    model, repeats, seed, **options
        For the live comparison, as for `Review.iter_compare`. ``seed`` fixes the ranking too.
    spot_check
        Open in the blind spot check, with a sample of at least so many polygons.
    """
    if not isinstance(review, Review):
        raise OptionError(
            f"The workbench needs a Review, not a {type(review).__name__}. "
            'Make one with rc.Review(stack, "name.refclean").'
        )
    if spot_check is not None:
        check_count("spot_check", spot_check)
    setup = Setup(
        review,
        Imagery(cube, review.stack) if cube is not None and "geometry" in review.stack else None,
        Photos(review, photos, None if photo_folder is None else Path(photo_folder)),
        perplexity,
        exclude,
        {"seed": seed, **(ranking or {})},
        {"model": model, "repeats": repeats, "seed": seed, **options},
    )
    return Workbench(setup, spot_check)


class Workbench(ipw.Box):
    """The widget that `workbench` makes. ``panels`` are those on show."""

    _live: ClassVar[list["Workbench"]] = []

    def __init__(self, setup: Setup, spot_check: int | None = None) -> None:
        self.review, self._setup, self._origin = setup.review, setup, _running_cell()
        self._adaptations: list[Callable[[Reviewing], object]] = []
        self.panels: Reviewing | SpotChecking = (
            self._reviewing() if spot_check is None else self._spot_checking(spot_check)
        )
        self.keyboard, self.link = Keys(self._press), Link(self._send_again)
        self._frame = [self.link, self.keyboard, Window()]
        super().__init__([*self._frame, self.panels.widget])
        self.add_class("rc-bench")

        for earlier in list(self._live):
            if self._replaces(earlier):
                earlier.close()
        self._live.append(self)
        self._start()

    @property
    def blind(self) -> bool:
        """Whether the spot check is on show. Set it to take the spot check up, or to pause it."""
        return isinstance(self.panels, SpotChecking)

    @blind.setter
    def blind(self, blind: bool) -> None:
        # The other screen is closed, not hidden, so that the page is sent nothing more of it.
        with self.panels.runner.lock:
            if blind == self.blind or self not in self._live:
                return
            earlier, self.panels = (
                self.panels,
                self._spot_checking() if blind else self._reviewing(),
            )
            if isinstance(earlier, Reviewing):
                self._setup = replace(
                    self._setup,
                    perplexity=earlier.scatter.perplexity.value or self._setup.perplexity,
                    colouring=earlier.scatter.colour.value,
                )
            self._unsubscribe()
            earlier.runner.close()
            self.children = [*self._frame, self.panels.widget]
            for part in [earlier.widget, *_parts_of(earlier.widget)]:
                part.close()
        self._start()

    @property
    def selection(self) -> list[Label]:
        """The ids of the selected polygons. Set it to one id or several, and the panels follow."""
        state = self.panels.state
        return state.ids[state.selection].tolist()

    @selection.setter
    def selection(self, ids: object) -> None:
        with self.panels.runner.lock:
            if self.blind:
                raise OptionError("The spot check is on show. Pause it with bench.blind = False.")
            self.panels.state.bring_up(positions(self.review.stack, ids))

    @property
    def comparison(self) -> Comparison | None:
        """The comparison on show. After a decision it is None until the first repeat is done."""
        return self.panels.verdict.comparison if isinstance(self.panels, Reviewing) else None

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for the layout, ranking and comparison, and return whether they are finished."""
        return self.panels.runner.wait(timeout)

    def close(self) -> None:
        """Stop the background work and take the workbench off the page. The review stays open."""
        if self not in self._live:
            return
        self._live.remove(self)
        self._unsubscribe()
        self.panels.runner.close()
        self.wait(_SECONDS_TO_STOP)
        parts = list(_parts_of(self))
        super().close()
        for part in parts:
            part.close()

    def __repr__(self) -> str:
        return "<refclean workbench: run this cell to open it>"

    def adapt(self, change: Callable[[Reviewing], object]) -> None:
        """Change the panels for reviewing, now and whenever they return from a spot check."""
        self._adaptations.append(change)
        if isinstance(self.panels, Reviewing):
            change(self.panels)

    def _reviewing(self) -> Reviewing:
        panels = Reviewing(self._setup, partial(setattr, self, "blind", True))
        for change in self._adaptations:
            change(panels)
        return panels

    def _spot_checking(self, size: int | None = None) -> SpotChecking:
        return SpotChecking(self._setup, size, partial(setattr, self, "blind", False))

    def _start(self) -> None:
        panels = self.panels
        self._unsubscribe = self.review.subscribe(panels.runner.guard(panels.state.read_review))
        panels.runner.guard(panels.start)()

    def _press(self, key: str) -> None:
        if action := self.panels.keys.get(key):
            self.panels.runner.act(action)()

    def _send_again(self) -> None:
        with self.panels.runner.lock:
            for part in self, *_parts_of(self):
                part.send_state([key for key in part.keys if key not in ("_esm", "_css")])
                if isinstance(part, Bridge):
                    part.draw_again()

    def _replaces(self, earlier: "Workbench") -> bool:
        ours, theirs = self.review, earlier.review
        (cell, run), (their_cell, their_run) = self._origin, earlier._origin
        rerun = cell is not None and cell == their_cell and run != their_run
        return rerun or ours is theirs or (ours.path is not None and ours.path == theirs.path)


def _running_cell() -> tuple[str | None, str | None]:
    """The ids of the notebook cell that is running and of this run of it, where there are such."""
    request = getattr(get_ipython(), "parent_header", None) or {}
    return request.get("metadata", {}).get("cellId"), request.get("msg_id")


def _parts_of(widget: ipw.Widget) -> Iterator[ipw.Widget]:
    """Every widget inside this one. Closing a box leaves these open, and all that they refer to."""
    own = [getattr(widget, name, None) for name in ("layout", "style")]
    for part in [*getattr(widget, "children", ()), *filter(None, own)]:
        yield part
        yield from _parts_of(part)
