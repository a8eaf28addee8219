"""The panels for reviewing, put together on one screen."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from secrets import token_hex
from typing import Any

import ipywidgets as ipw

from refclean.reference.labels import Label
from refclean.review.review import Review
from refclean.widgets import markup
from refclean.widgets.colouring import BY_CLASS, Scheme
from refclean.widgets.imagery import Footprints, Imagery
from refclean.widgets.panels.bands import BandMenus
from refclean.widgets.panels.chips import ChipsPanel
from refclean.widgets.panels.comparison import ComparisonPanel
from refclean.widgets.panels.decide import DecidePanel
from refclean.widgets.panels.header import HeaderPanel
from refclean.widgets.panels.queue import QueuePanel
from refclean.widgets.panels.scatter import ScatterPanel
from refclean.widgets.panels.scene_map import MapPanel
from refclean.widgets.panels.selection import SelectionPanel
from refclean.widgets.panels.spectra import SpectraPanel
from refclean.widgets.panels.status import StatusPanel
from refclean.widgets.panels.table import TablePanel
from refclean.widgets.photos import Photos
from refclean.widgets.state import Screen

_HINTS = {
    "↓ ↑": "suspects",
    "← →": "selection",
    "X": "deselect",
    "F": "flag",
    "K": "keep",
    "V": "revisit",
    "R": "relabel",
    "U": "undo",
}


@dataclass(frozen=True)
class Setup:
    """What `workbench` was given, and what its screens hand on to each other.

    That is the ``look`` of the pictures, which `BandMenus` keeps, the ``colouring`` of the plot,
    and the ``name`` under which the page keeps unsent words.
    """

    review: Review
    scene: Imagery | None
    photos: Photos
    perplexity: float | None
    exclude: Label | Iterable[Label] | None
    ranking: Mapping[str, Any]
    comparison: dict[str, Any]
    look: list[Any] = field(default_factory=list)
    colouring: Scheme = BY_CLASS
    name: str = field(default_factory=token_hex)


class Reviewing:
    """Its panels are attributes, and ``keys`` has what each key does that decides nothing."""

    def __init__(self, setup: Setup, spot_check: Callable[[], object]) -> None:
        self.state = state = Screen(setup.review)
        self.runner, scene = state.runner, setup.scene
        self.header, self.status = HeaderPanel(state, spot_check), StatusPanel(self.runner, _HINTS)
        self.scatter = ScatterPanel(state, setup.perplexity, setup.exclude, setup.colouring)
        self.queue = QueuePanel(state, setup.ranking)
        self.verdict = ComparisonPanel(state, setup.comparison)
        self.selected, self.table = SelectionPanel(state), TablePanel(state, setup.photos)
        self.spectra = SpectraPanel(state, scene)
        self.bands = BandMenus(state, scene, setup.look) if scene else None
        self.chips = ChipsPanel(state, self.bands) if self.bands else None
        self.map = None
        if "geometry" in setup.review.stack:
            ground = scene.footprints if scene else Footprints.without_imagery(setup.review.stack)
            self.map = MapPanel(state, ground, self.bands)
        self.decide = DecidePanel(state, self.queue, self.chips, setup.name)
        self.widget, self.keys = self._screen(), self._keys()

    def start(self) -> None:
        self._start(self.header, self.selected, self.table, self.spectra, self.chips, self.map)
        self._start(self.decide)
        # The plot is wanted first, and the ranking leaves out the classes that it does.
        self.scatter.start(then=lambda: self._start(self.queue, self.verdict))

    def _start(self, *panels: Any) -> None:
        for panel in filter(None, panels):
            self.runner.guard(panel.start)()

    def _screen(self) -> ipw.Box:
        """Without chips the table takes their place, and so leaves its own to the details."""
        below = [self.table.widget] * bool(self.chips) + [self.verdict.detail_widget]
        strip = [self.chips.strip] if self.chips else []
        return markup.box(
            "screen",
            self.header.widget,
            self.scatter.widget,
            markup.box("evidence", (self.chips or self.table).widget, self.spectra.widget),
            markup.box("progress", self.queue.widget, self.verdict.widget),
            markup.box("selected", self.selected.story, self.selected.widget, *strip),
            self.decide.bar,
            self.status.widget,
            markup.box("below", *([self.map.widget] if self.map else []), *below),
        )

    def _keys(self) -> dict[str, Callable[[], object]]:
        state = self.state
        return {
            "arrowdown": partial(self.queue.step, 1),
            "arrowup": partial(self.queue.step, -1),
            "arrowright": partial(state.move_focus, 1),
            "arrowleft": partial(state.move_focus, -1),
            "x": lambda: state.drop(state.focus),
            "o": state.only_strangers,
            "g": state.select_group,
            "escape": partial(state.select, []),
            **(self.bands.keys if self.bands else {}),
            **({"m": self.map.zoom_in} if self.map else {}),
        }
