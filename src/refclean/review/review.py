"""`Review`: an expert's decisions on one stack, and everything that follows from them."""

import getpass
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from refclean.comparison.result import Comparison
from refclean.core.display import notebook_html, progress_bar, tagged
from refclean.core.types import FilePath, Floats, Indices
from refclean.errors import OptionError, StackError
from refclean.reference.labels import Label
from refclean.reference.legend import class_colours, own_colours
from refclean.reference.reading import read_reference
from refclean.review import agreement, results, tables, trims
from refclean.review.answer_files import filled_rows
from refclean.review.answers import read_answers
from refclean.review.export import export
from refclean.review.file import ReviewFile
from refclean.review.log import Log
from refclean.review.notices import note_changes, note_disputes
from refclean.review.spot_check import SpotCheck
from refclean.review.state import REVISIT, State
from refclean.stacks.samples import PIXEL_CAP
from refclean.stacks.stack import positions
from refclean.stacks.variables import restored
from refclean.validation.protocol import Protocol

if TYPE_CHECKING:
    from refclean.mapping.model import Model
    from refclean.models.registry import ModelSpec
    from refclean.review.computing import Computing
    from refclean.suspects.errors_left import ErrorsLeft


class Review:
    """Decisions on the polygons of a stack. Each is on disk before its call returns.

    Parameters
    ----------
    stack
        The reference as delivered. It is never changed.
    path
        The review file, which is opened or created. None makes a review that is thrown away.
    reviewer
        The name to put on decisions. By default, the login name.

    Raises
    ------
    ReviewFileError
        If the file is not a review file, or is a review of other polygons.

    Examples
    --------
    >>> import refclean as rc
    >>> scene = rc.datasets.indian_pines()
    >>> review = rc.Review(rc.extract(scene.cube, scene.reference), None)
    >>> _ = review.flag([17, 42], reason="shade")
    >>> review.stack.sizes["polygon"] - review.cleaned.sizes["polygon"]
    2
    """

    def __init__(
        self, stack: xr.Dataset, path: FilePath | None, *, reviewer: str | None = None
    ) -> None:
        if not isinstance(stack, xr.Dataset) or not stack.sizes.get("polygon"):
            raise StackError(
                "Review needs a stack with polygons, from rc.extract(cube, reference)."
            )
        self.reviewer = getpass.getuser() if reviewer is None else str(reviewer)
        self.path = None if path is None else Path(path).expanduser().resolve()
        self._log = Log(ReviewFile.open_or_create(self.path), restored(stack), self.reviewer)
        if not self._log.state().records:
            with self._log.adding():
                pass
        note_changes(self._log.state())

    @property
    def delivered(self) -> xr.Dataset:
        """The stack that the review was opened on."""
        return self._log.stack

    @property
    def stack(self) -> xr.Dataset:
        """The `delivered` stack, in the legend that `merge_classes` has left."""
        return self._log.state().stack

    # Deciding

    def flag(self, ids: object, reason: str = "") -> None:
        """Take one polygon or several out of the training set."""
        self._log.decide("flag", ids, reason)

    def relabel(self, ids: object, label: Label, reason: str = "") -> None:
        """Give polygons another class, which may be a new one. Their own class is a keep."""
        state = self._log.state()
        self._log.decide("relabel", ids, reason, state.legend.named(label, state.classes))

    def keep(self, ids: object, reason: str = "") -> None:
        """Record that polygons were checked and are right as delivered."""
        self._log.decide("keep", ids, reason)

    def trim(
        self, ids: object, reason: str = "", *, pixels: xr.DataArray | None = None
    ) -> pd.DataFrame:
        """Keep polygons, and drop the pixels that do not belong, as under shade or over an edge.

        A polygon in which none is found stays as it was, and you are told. A later `flag`,
        `relabel` or `keep` replaces a trim, so relabel first.

        Parameters
        ----------
        ids, reason
            As for `flag`.
        pixels
            Those to drop, by default as `propose_trim` gives them. It may also be True or False
            for every pixel of the stack, such as ``review.stack.pixels.sel(band="NIR") < 0.1``.

        Returns
        -------
        pandas.DataFrame
            The rows of `trims` for these polygons.
        """
        places = pd.unique(positions(self.delivered, ids))
        asked = self.delivered.indexes["polygon"][places]
        pixels = self.propose_trim(asked) if pixels is None else pixels
        trims.trim(self._log, places, pixels, str(reason or "").strip())
        return (table := self.trims)[table.index.isin(asked)]

    def propose_trim(self, ids: object) -> xr.DataArray:
        """Say which pixels `trim` would drop, and decide nothing.

        The result is True for those, and False for the polygons' other pixels. Its coordinates
        are ``pixel_polygon``, ``x``, ``y``, and ``pixel``, the position in the stack.
        """
        places = pd.unique(positions(self.delivered, ids))
        return self._computing.propose_trim(self._log.state(pixels=True), places)

    def merge_classes(self, labels: Label | Iterable[Label], into: Label, reason: str = "") -> None:
        """Make one class of several, or give a class another name.

        This changes the legend, and finds no error. All other decisions hold, and a relabel from
        one of the classes to another counts as a keep. Every arm of a comparison, of any round, is
        trained and scored in the new legend. The old names go on to mean the merged class.

        Parameters
        ----------
        labels
            One class or several.
        into
            A new name, one of ``labels``, or another class, which they then join.
        reason
            Any text, for the log.
        """
        self._log.merge_classes(labels, into, str(reason or "").strip())

    def in_legend(self, layer: gpd.GeoDataFrame | FilePath) -> gpd.GeoDataFrame:
        """A copy of a layer, such as labelled points or their file, with `merge_classes` applied.

        The classes are those of its column ``label``.
        """
        if not isinstance(layer, gpd.GeoDataFrame) or "label" not in layer:
            layer = read_reference(layer, label="label")
        return layer.assign(label=layer["label"].map(self._log.state().legend.renamed))

    def revisit(self, ids: object, reason: str = "") -> None:
        """Mark polygons for a visit in the field. ``reason`` is the question for the team.

        It is no verdict: they train as before. The mark lasts until an answer or a later verdict.
        """
        self._log.decide(REVISIT, ids, reason)

    def read_answers(
        self,
        path: FilePath | Iterable[FilePath],
        *,
        reviewer: str = "",
        layer: str | None = None,
        encoding: str | None = None,
    ) -> pd.DataFrame:
        """Take the answers that a field team wrote in an `export` as that team's decisions.

        An answer overrules what was decided before the polygon was marked. If it conflicts with any
        other decision, the polygon is in `disputes`. Reading a file again adds only what is new in
        it, and `undo` takes back a whole reading.

        Parameters
        ----------
        path
            One file or several: GeoPackage, KML, KMZ, GPX, CSV or Excel.
        reviewer
            The author of answers that name none.
        layer, encoding
            As for `read_reference`.

        Returns
        -------
        pandas.DataFrame
            Each ``answer`` by polygon id, with its ``new_label``, ``note`` and ``reviewer``. Its
            ``outcome`` is ``"applied"``, ``"read before"``, ``"in dispute"``, ``"cannot tell"``,
            ``"redrawn in the file"``, or a cause as in `orphans`.

        Raises
        ------
        ReferenceDataError
            If a row cannot be understood. The message names it, and no answer is applied.
        """
        paths, ids = _paths(path), self.stack.attrs.get("id_column") or "polygon"
        rows = [row for one in paths for row in filled_rows(one, ids, layer, encoding)]
        before, source = self.revision, ", ".join(one.name for one in paths)
        outcomes = read_answers(self._log, rows, reviewer, source)
        self._note_news(since=before)
        return outcomes

    def undo(self) -> list[Label]:
        """Take back your latest decision, of any round, and return its ids, if any."""
        return self._log.step("undo")

    def redo(self) -> list[Label]:
        """Restore what `undo` took back last, and return its ids."""
        return self._log.step("redo")

    def next_round(self) -> int:
        """Start a round, whose layout will leave out what is flagged, and return its number."""
        return self._log.next_round()

    def merge(self, paths: FilePath | Iterable[FilePath]) -> None:
        """Add the decisions of other review files on the same polygons, and leave those be.

        Where reviewers decided differently without seeing each other's decision, none holds: the
        polygon is in `disputes` until someone decides on it here. Merging a file again adds only
        what is new in it.
        """
        before = self.revision
        self._log.merge(_paths(paths))
        self._note_news(since=before)

    def carry_over(self, paths: FilePath | Iterable[FilePath]) -> None:
        """`merge` the reviews of an earlier layer, whose outlines were redrawn or buffered since.

        A polygon gets the decisions of the earlier one with its id, if that lay on the same
        ground. Start this review in a new file: the earlier ones are left as they are. The `log`
        names them, and one `undo` takes back all that came from them.
        """
        before = self.revision
        self._log.carry_over(_paths(paths))
        self._note_news(since=before)

    def snapshot(self) -> "Review":
        """A throw-away copy of the review as it stands. Neither sees what the other does next."""
        twin = Review.__new__(Review)
        twin.path, twin.reviewer = None, self.reviewer
        twin._log = Log(self._log.file.snapshot(), self.delivered, self.reviewer)
        return twin

    # State

    @property
    def round(self) -> int:
        """The current round, from 1."""
        return self._log.state().round

    @property
    def revision(self) -> int:
        """A number that rises with every entry in the log."""
        return len(self._log.state().entries)

    @property
    def can_undo(self) -> bool:
        return self._log.target_of("undo", self._log.state()) is not None

    @property
    def can_redo(self) -> bool:
        return self._log.target_of("redo", self._log.state()) is not None

    @property
    def classes(self) -> list[Label]:
        """The delivered classes, followed by any that relabels added."""
        return list(self._log.state().classes)

    @property
    def colours(self) -> dict[Label, str]:
        """The colour of each class, as ``#rrggbb``. See `with_colours`."""
        return class_colours(self.classes, own_colours(self.stack))

    @property
    def decisions(self) -> pd.DataFrame:
        """The ``verdict`` of each decided id: ``"flag"``, ``"relabel"`` or ``"keep"``.

        Beside it are the delivered ``label``, ``new_label``, ``reason``, ``round``, ``reviewer``
        and ``time``. A later decision on a polygon replaces an earlier one.
        """
        return tables.current(self._log.state())

    def decisions_at(self, round: int) -> pd.DataFrame:
        """`decisions` as they stood at the end of a round. Round 0 is before any."""
        return tables.current(self._state_at(round))

    @property
    def revisits(self) -> pd.DataFrame:
        """The polygons that wait for a visit, with the ``reason``, and who marked them when."""
        return tables.revisits(self._log.state())

    @property
    def trims(self) -> pd.DataFrame:
        """The trimmed polygons, with their number of ``pixels`` and how many were ``dropped``.

        In `decisions` they are kept or relabelled.
        """
        return tables.trims(self._log.state())

    @property
    def trimmed_pixels(self) -> xr.DataArray:
        """True for each pixel of the stack that the `trims` drop."""
        state = self._log.state(pixels=True)
        rows = np.arange(state.stack.sizes["pixel"])
        return trims.marks(state, rows, np.isin(rows, state.dropped))

    @property
    def merged_classes(self) -> pd.DataFrame:
        """A row for each `merge_classes` in force: its ``labels``, ``into``, and who made it."""
        return tables.merges(self._log.state())

    @property
    def log(self) -> pd.DataFrame:
        """Everything that was done, with a row for each polygon of each entry."""
        return tables.log(self._log.state())

    @property
    def orphans(self) -> pd.DataFrame:
        """Decisions that have outlived what they judged. They are kept, and not applied.

        The ``cause`` is ``"redrawn or gone"``, ``"label changed"``, ``"class gone"`` for a
        relabel to a class that the layer has given up, or ``"other pixels"`` for a trim that does
        not fit them. ``label`` is the one that was judged.
        """
        return tables.orphans(self._log.state())

    @property
    def earlier_keeps(self) -> pd.Index:
        """The ids that were kept on other imagery only. `suspects` offers them for a new look."""
        return tables.earlier_keeps(self._log.state())

    @property
    def disputes(self) -> pd.DataFrame:
        """The conflicting decisions that `merge` brought together: a row each, by polygon id."""
        return tables.disputes(self._log.state())

    def agreement(self) -> pd.DataFrame:
        """For each two reviewers: the polygons both checked, and how many they decided alike.

        ``kappa`` is Cohen's, on whether a polygon is faulty.
        """
        return agreement.agreement(self._log.state())

    @property
    def cleaned(self) -> xr.Dataset:
        """The stack without the flagged polygons, and with the relabels and trims applied."""
        note_disputes(state := self._log.state())
        return tables.cleaned(state)

    @property
    def tally(self) -> tables.Tally:
        """How many polygons are ``flagged``, ``relabelled``, ``kept``, ``disputed`` and so on."""
        return tables.tally(self._log.state())

    @property
    def hit_rate(self) -> float:
        """The share of checked polygons that proved wrong. NaN before any is checked."""
        return self.tally.hit_rate

    def removals(self) -> pd.DataFrame:
        """Count the flagged polygons by delivered class and round, with totals."""
        return tables.removals(self._log.state())

    def subscribe(self, callback: Callable[[], None]) -> Callable[[], None]:
        """Have ``callback()`` run after each change. Call the result to stop that."""
        self._log.subscribers.append(callback)
        return lambda: self._log.subscribers.remove(callback)

    def refresh(self) -> None:
        """Tell the subscribers if the log has grown, as when another kernel writes to it."""
        self._log.refresh()

    # Results

    def layout(
        self,
        *,
        perplexity: float | None = None,
        exclude: Label | Iterable[Label] | None = None,
        round: int | None = None,
        refresh: bool = False,
        cancel: Event | None = None,
    ) -> xr.DataArray:
        """Return the round's t-SNE layout, which is kept in the review file.

        A new layout leaves out the flagged polygons and starts from the last one, so clusters
        stay where they were.

        Parameters
        ----------
        perplexity, exclude, cancel
            As for `embed`. By default, as in the last layout.
        round
            An earlier round, whose layout is returned as that round ended: with the polygons that
            it flagged, and with its labels.
        refresh
            Lay out again without waiting for the next round.
        """
        state = self._log.state(pixels=True)
        if round is not None and round != state.round:
            return results.layout(state, round)
        return self._computing.layout(state, perplexity, exclude, refresh, cancel)

    @property
    def layout_rounds(self) -> list[int]:
        """The rounds that have a stored layout of these pixels."""
        return results.layout_rounds(self._log.state(pixels=True))

    def suspects(
        self,
        *,
        seed: int = 0,
        exclude: Label | Iterable[Label] | None = None,
        group_by: str | None = None,
        probabilities: pd.DataFrame | None = None,
        cancel: Event | None = None,
    ) -> pd.DataFrame:
        """Rank the undecided polygons, as `rank_suspects` does, in the light of the decisions.

        Those in dispute come first, and the `earlier_keeps` count as undecided. By default, classes
        left out of the latest layout are not listed.
        """
        state = self._log.state(pixels=True)
        ranking = self._computing.ranking(state, seed, exclude, group_by, probabilities, cancel)
        return self._computing.suspects(state, ranking, exclude)

    def spot_check(self, n: int = 60, *, seed: int = 0, cancel: Event | None = None) -> SpotCheck:
        """Return the review's blind spot check, drawing random polygons until it has ``n``.

        Its answers tell what no ranking can: how many labels are still wrong, and what the
        cleaning gained against the true ones. Decided polygons are drawn too, and doubtful ones
        more often. The sample is kept in the review file, so the same call takes it up again, a
        larger ``n`` extends it, and ``n=0`` draws nothing.
        """

        def appeals(state: State, seed: int) -> tuple[Indices, Floats, Indices]:
            return self._computing.appeals(state, seed, cancel)

        return SpotCheck(self._log, appeals, n, seed)

    def errors_left(
        self,
        *,
        seed: int = 0,
        exclude: Label | Iterable[Label] | None = None,
        group_by: str | None = None,
        probabilities: pd.DataFrame | None = None,
    ) -> "ErrorsLeft":
        """Estimate how many labels are still wrong, and what 20 more checks would find.

        The result has ``mean``, ``low``, ``high`` and ``next_20``, and prints as a sentence. It
        rests on the `spot_check` if there is one, and else on the scores of the `suspects`.
        """
        state = self._log.state(pixels=True)
        ranking = self._computing.ranking(state, seed, exclude, group_by, probabilities, None)
        return self._computing.errors_left(state, ranking, exclude)

    def compare(
        self,
        model: "ModelSpec | Sequence[ModelSpec]" = "forest",
        *,
        repeats: int | None = None,
        seed: int = 0,
        progress: bool = True,
        block_size: float | None = None,
        group_by: str | None = None,
        validation: xr.Dataset | None = None,
        weighting: str = "polygon",
        max_pixels: int | None = PIXEL_CAP,
        split: str = Protocol.split,
        round: int | None = None,
        cancel: Event | None = None,
    ) -> Comparison:
        """Estimate what the decisions gained, and whether they beat removing polygons at random.

        Parameters
        ----------
        model
            ``"forest"``, ``"adaboost"``, ``"xgboost"``, a scikit-learn classifier, or a list.
        repeats
            How many times to split the polygons in half, train and score. By default it stops when
            more repeats could not change the verdict. The t-SNE paper's protocol has 50.
        seed
            Fixes the splits, the random removals and the models.
        progress
            Whether to show a progress bar for a long run.
        block_size, group_by, validation, weighting, max_pixels, split, round, cancel
            As for `iter_compare`.
        """
        protocol = Protocol(seed, block_size, group_by, weighting, max_pixels, split)
        repeated = self._computing.compare(
            self._state_at(round, pixels=True), model, repeats, protocol, validation, cancel
        )
        bar = progress_bar("Retraining", repeated, total=repeats, unit="repeat", show=progress)
        return deque(bar, maxlen=1)[0]

    def iter_compare(
        self,
        model: "ModelSpec | Sequence[ModelSpec]" = "forest",
        *,
        repeats: int | None = None,
        seed: int = 0,
        block_size: float | None = None,
        group_by: str | None = None,
        validation: xr.Dataset | None = None,
        weighting: str = "polygon",
        max_pixels: int | None = PIXEL_CAP,
        split: str = Protocol.split,
        round: int | None = None,
        cancel: Event | None = None,
    ) -> Iterator[Comparison]:
        """Yield the result of `compare` after each repeat, for the decisions at this call.

        Parameters
        ----------
        model, repeats, seed
            As for `compare`.
        block_size
            Keep the polygons of each square block on one side of the split. In metres, or in the
            raster's units if it has no CRS.
        group_by
            Keep polygons with the same value in this column of yours on one side.
        validation
            A stack of independent polygons. It is scored too, and the verdict rests on it.
        weighting
            ``"polygon"`` gives polygons equal weight in a score; ``"pixel"`` weighs them by size.
        max_pixels
            A larger polygon is represented by a random sample of this many pixels.
        split
            As for `cross_validate`.
        round
            Compare the decisions as they stood at the end of an earlier round.
        cancel
            Setting this event raises `refclean.errors.Cancelled`, between two trees.
        """
        protocol = Protocol(seed, block_size, group_by, weighting, max_pixels, split)
        state = self._state_at(round, pixels=True)
        return self._computing.compare(state, model, repeats, protocol, validation, cancel)

    def median_model(
        self, comparison: Comparison, arm: str = "cleaned", *, model: str | None = None
    ) -> "Model":
        """The model of the repeat whose kappa is the median, which the t-SNE paper maps.

        It is the one behind `Comparison.confusion`, and has seen half the polygons. For the best
        map, `train` on all of them.
        """
        return self._computing.median_model(self._log.state(pixels=True), comparison, arm, model)

    def history(self, like: Comparison | None = None) -> pd.DataFrame:
        """The latest comparison of each round and model, as kept in the review file.

        One that was made on other pixels or labels is left out, and so is one that later decisions
        of its round overtook. ``compare(round=k)`` fills such a gap. Rows of one model that name
        the same ``protocol`` were made with the same settings. Give a comparison as ``like`` to get
        only those with its settings.
        """
        return results.history(self._log.state(pixels=True), like)

    def is_current(self, result: Comparison | pd.DataFrame | xr.DataArray) -> bool:
        """Whether a comparison, ranking or sweep is of this stack, and of the decisions so far."""
        return results.is_current(self._log.state(pixels=True), result)

    def export(
        self,
        path: FilePath,
        *,
        form: bool | None = None,
        suspects: pd.DataFrame | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write your layer with the verdicts beside it, and a form for `read_answers` if needed.

        Parameters
        ----------
        path
            A GeoPackage (.gpkg) or table (.csv) gets the whole layer. A .kml or .gpx file, for a
            phone, gets the polygons to revisit, or all if none is marked.
        form
            Whether to add the rank, the evidence and columns for the answers, and to a GeoPackage
            a style with a form for QGIS and QField. By default, if any polygon is to be revisited.
            KML and GPX always have the form.
        suspects
            The ranking for the form, if you made it with other options than the usual ones.
        overwrite
            An earlier export is replaced unless it was edited, and any other file only with this.
            An input never is.
        """
        if suspects is not None and not self.is_current(suspects):
            raise OptionError(
                "The ranking is of other polygons or decisions. Call review.suspects() again.",
                option="suspects",
            )
        ranking = self.suspects if suspects is None else lambda: suspects
        return export(self._log, Path(path).expanduser(), form, ranking, self.colours, overwrite)

    def __repr__(self) -> str:
        tally = self.tally
        return (
            f"Review of {self.stack.sizes['polygon']} polygons in {self.path or 'no file'}, round "
            f"{self.round}: {tally.flagged} flagged, {tally.relabelled} relabelled, "
            f"{tally.kept} kept"
            + f" ({tally.trimmed} trimmed)" * bool(tally.trimmed)
            + f", {tally.disputed} in dispute" * bool(tally.disputed)
            + f", {tally.to_revisit} to revisit" * bool(tally.to_revisit)
        )

    def _repr_html_(self) -> str:
        return notebook_html(tagged(repr(self), "p"), self.removals().to_html())

    @cached_property
    def _computing(self) -> "Computing":
        # Numba and scikit-learn are slow to import, and their circular imports fail if several
        # threads start on them at once. Python lets one thread at a time import this one module.
        from refclean.review.computing import Computing

        return Computing(self._log)

    def _note_news(self, since: int) -> None:
        note_changes(state := self._log.state(), since)
        note_disputes(state)

    def _state_at(self, round: int | None, *, pixels: bool = False) -> State:
        state = self._log.state(pixels=pixels)
        if round is not None and round not in range(state.round + 1):
            raise OptionError(f"There is no round {round}. This review is in round {state.round}.")
        return state if round is None else state.at_end_of(round)


def _paths(given: FilePath | Iterable[FilePath]) -> list[Path]:
    several = [given] if isinstance(given, str | os.PathLike) else given
    return [Path(path).expanduser() for path in several]
