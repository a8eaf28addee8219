"""What all panels show: the selection, and the review as arrays with a row per polygon."""

from collections import defaultdict
from collections.abc import Callable
from copy import copy
from enum import IntEnum
from functools import partial
from threading import Event
from typing import Any, Literal, Self, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from refclean.core.types import Indices, Mask
from refclean.errors import OptionError
from refclean.reference.labels import Label, label_codes
from refclean.review.review import Review
from refclean.review.state import GONE
from refclean.stacks.stack import user_table
from refclean.widgets import markup
from refclean.widgets.runner import Runner
from refclean.widgets.spot import Spot

T = TypeVar("T")
Topic = Literal["selection", "decisions", "ranking", "layout", "hidden", "composite", "drawn"]

NO_CLASS = -1
GREY = "#9aa0a6"
NEIGHBOURS = 10
_MOST_COMPARED = 4
EARLIER_KEEPS, NOT_APPLIED = range(2)


class Verdict(IntEnum):
    """A polygon's verdict. The names are the review's, and ``open`` stands for none."""

    open = 0
    flag = 1
    relabel = 2
    keep = 3


VERDICT_WORDS = ("undecided", "flagged", "relabelled", "kept")
#: The same shapes as the plots' markers.
VERDICT_MARKS = ("", "✕", "▲", "■")
REVISIT_WORDS, REVISIT_MARK = "to revisit", "◆"


class Screen:
    """The one selection, and a copy of the review that is quick to draw from.

    A *row* is a polygon's position in the stack, and a *code* a class's position in
    ``classes``. Change the state under ``runner.lock``; panels hear of it through `on`.

    Attributes
    ----------
    selection, focus
        The selected rows, and the one among them that is looked at closely.
    delivered, codes
        Each polygon's class as it came, and as it stands after relabels.
    scores, suggested, evidence
        From the latest ranking that held the polygon. ``queue`` is the rows of the latest one.
        What is said of a selected polygon does not change while it is looked at.
    points
        Each polygon's place in the layout on show, NaN if it has none.
    hidden
        The codes of the classes that the plots leave out. None of them is ever selected.
    second_looks
        The undecided polygons that have had a decision, by why it does not count now.
    revisits
        The polygons that wait for a visit in the field, whatever their verdict.
    gone
        How many decisions are on polygons that the stack no longer has.
    """

    def __init__(self, review: Review) -> None:
        self.review = review
        self.runner = Runner()
        self._listeners: defaultdict[Topic, list[Callable[[], None]]] = defaultdict(list)
        self.say = self.runner.say

        self.ids = review.stack.indexes["polygon"]
        shown_anyway = [review.stack.attrs.get(key) for key in ("id_column", "label_column")]
        shown_anyway += ["geometry"] * ("geometry" in review.stack)
        table = pd.DataFrame(user_table(review.stack))
        self.attributes = table.loc[:, ~table.columns.isin(shown_anyway)]
        self.selection: Indices = np.empty(0, np.intp)
        self.focus: int | None = None
        self.hidden: set[int] = set()
        self.points = np.full((len(self.ids), 2), np.nan, np.float32)
        self.scores = np.full(len(self.ids), np.nan)
        self.suggested = np.full(len(self.ids), NO_CLASS)
        self.evidence = np.full(len(self.ids), "", dtype=object)
        self._groups = np.zeros(len(self.ids), np.intp)
        self.queue: Indices = np.empty(0, np.intp)
        self._advice = self.suggested, self.evidence
        self._neighbours = np.full((len(self.ids), 0), -1)
        self._drawn_for: dict[str, Indices] = {}
        self.classes: list[Label] = []
        self.read_review()

    def on(self, *topics: Topic, call: Callable[[], object]) -> None:
        """Have a panel called after each change of these kinds. One that fails stops no other."""
        for topic in topics:
            self._listeners[topic].append(self.runner.guard(call))

    def announce(self, topic: Topic) -> None:
        for listener in self._listeners[topic]:
            listener()

    def snapshot(self) -> Self:
        """A copy for background work to read. Arrays are replaced, never changed in place."""
        return copy(self)

    def draw(
        self,
        lane: str,
        work: Callable[[Self, Event], T],
        show: Callable[[T], object],
        failed: Callable[[str], object],
    ) -> None:
        """Draw in the background what a polygon is judged by. No decision is taken until it shows.

        ``work`` is given a `snapshot`. The rest is as for `Runner.start`.
        """
        view = self.snapshot()
        self._drawn_for.setdefault(lane, np.empty(0, np.intp))

        def finish(then: Callable[[Any], object], result: object) -> None:
            then(result)
            self._drawn_for[lane] = view.selection
            self.announce("drawn")

        self.runner.start(lane, partial(work, view), partial(finish, show), partial(finish, failed))

    @property
    def is_drawn(self) -> bool:
        return all(np.array_equal(rows, self.selection) for rows in self._drawn_for.values())

    def read_review(self) -> None:
        """Catch up with the review's decisions."""
        # Read first, so that a decision made meanwhile leaves this copy looking out of date.
        self.revision = self.review.revision
        decisions = self.review.decisions
        self._take_classes(self.review.classes)
        self._colours = [*self.review.colours.values(), GREY]
        self.delivered = label_codes(self.review.stack["label"].values, self.classes)
        self.spot = Spot.of(self.review)
        # A polygon that was kept on other imagery awaits a new look, as an undecided one does.
        earlier = self.review.earlier_keeps
        self._take_decisions(decisions.drop(earlier))
        self.tally, self.trimmed = self.review.tally, self.ids.isin(self.review.trims.index)
        self._questions = self.review.revisits["reason"] if self.tally.to_revisit else pd.Series()
        self.revisits = self.ids.isin(self._questions.index)
        orphans = self.review.orphans if self.tally.not_applied else decisions.assign(cause="")[:0]
        self._orphans = orphans[(orphans["cause"] != GONE) & ~orphans.index.duplicated("last")]
        self.gone = int((orphans["cause"] == GONE).sum())
        self.second_looks = {
            EARLIER_KEEPS: self.ids.isin(earlier),
            NOT_APPLIED: self.ids.isin(self._orphans.index) & (self.verdicts == Verdict.open),
        }
        self.announce("decisions")

    def at_end_of(self, round: int) -> Self:
        """A copy with the verdicts and classes that an earlier round ended with."""
        past = self.snapshot()
        past._take_decisions(self.review.decisions_at(round))
        past.revisits = np.zeros_like(self.revisits)
        return past

    def is_current(self, revision: int) -> bool:
        """Whether nothing has been decided since, here or in another kernel."""
        self.review.refresh()
        return revision == self.review.revision

    def take_ranking(self, ranking: pd.DataFrame) -> None:
        self.queue = rows = self.ids.get_indexer(ranking.index)
        held = self.selection[np.isfinite(self.scores[self.selection])]
        self.scores, suggested, evidence = map(np.copy, (self.scores, *self._advice))
        self.scores[rows] = ranking["score"]
        suggested[rows] = label_codes(ranking["suggested_label"], self.classes)
        evidence[rows] = ranking["evidence"]
        self._advice = suggested.copy(), evidence.copy()
        suggested[held], evidence[held] = self.suggested[held], self.evidence[held]
        self.suggested, self.evidence = suggested, evidence
        self._groups = np.zeros_like(self._groups)
        self._groups[rows] = ranking["group"].fillna(0)
        self.announce("ranking")

    def take_layout(self, layout: xr.DataArray) -> None:
        self.points = np.full_like(self.points, np.nan)
        rows = self.ids.get_indexer(layout.indexes["polygon"])
        self.points[rows] = layout.values
        nearest = KDTree(layout.values).query(layout.values, 1 + np.arange(NEIGHBOURS + 1))[1]
        self._neighbours = np.full((len(self.ids), NEIGHBOURS), -1)
        self._neighbours[rows] = np.append(rows, -1)[nearest[:, 1:]]
        self.announce("layout")

    def select(self, rows: ArrayLike, focus: int | None = None) -> None:
        """Select these rows, in this order. The focus is on the first, unless given."""
        self.runner.make_way()
        self.review.refresh()
        wanted = pd.unique(np.asarray(rows, np.intp))
        shown = wanted[self.visible[wanted]]
        if not np.array_equal(shown, self.selection):
            self.selection, (self.suggested, self.evidence) = shown, self._advice
        self.focus = focus if focus in shown else next(map(int, shown), None)
        self.announce("selection")

    def bring_up(self, rows: Indices) -> None:
        """Select polygons that are asked for by name, and show their classes if hidden."""
        if not self.visible[rows].all():
            self.hide(self.hidden - set(self.codes[rows].tolist()))
        self.select(rows)

    def select_by_suspicion(self, rows: ArrayLike) -> None:
        """Select rows that come in no order, so that the undecided suspects are drawn first."""
        rows = np.sort(np.asarray(rows, np.intp))
        self.select(rows[np.lexsort((-self.scores[rows], self.verdicts[rows] != Verdict.open))])

    def look_at(self, row: int) -> None:
        if row in self.selection:
            self.select(self.selection, row)

    def move_focus(self, step: int) -> None:
        if self.focus is not None:
            place = np.clip(self.focus_place + step, 0, len(self.selection) - 1)
            self.look_at(int(self.selection[place]))

    def drop(self, row: int | None) -> None:
        """Take one polygon out of the selection. If it had the focus, the next one gets it."""
        rest, focus = self.selection[self.selection != row], self.focus
        if focus == row:
            focus = int(rest[min(self.focus_place, len(rest) - 1)]) if len(rest) else None
        self.select(rest, focus)

    def select_group(self) -> None:
        if self.focus is not None:
            self.select([self.focus, *self.group_of(self.focus)])

    def only_class(self, code: int) -> None:
        self.select(self.selection[self.codes[self.selection] == code])

    def only_undecided(self) -> None:
        self.select(self.selection[self.verdicts[self.selection] == Verdict.open])

    def only_strangers(self) -> None:
        if not len(rows := self.selection[self.strangers[self.selection]]):
            raise OptionError("No selected polygon lies among other classes in the plot.")
        self.select(rows)

    def hide(self, codes: set[int]) -> None:
        """Leave classes out of the plots, and so out of the selection."""
        self.hidden = codes
        self.announce("hidden")
        self.select(self.selection, self.focus)

    @property
    def visible(self) -> Mask:
        return ~np.isin(self.codes, list(self.hidden))

    @property
    def open(self) -> Mask:
        """The polygons that are on show and undecided, and do not wait for a visit."""
        return self.visible & (self.verdicts == Verdict.open) & ~self.revisits

    @property
    def class_sizes(self) -> Indices:
        return np.bincount(self.codes[self.codes != NO_CLASS], minlength=len(self.classes))

    @property
    def strangers(self) -> Mask:
        """The polygons most of whose neighbours in the plot have another class.

        A flagged neighbour does not count.
        """
        near = self._neighbours
        counts = (near >= 0) & (self.verdicts[near] != Verdict.flag)
        unlike = counts & (self.codes[near] != self.codes[:, None])
        return np.asarray(2 * unlike.sum(axis=1) > counts.sum(axis=1))

    @property
    def focus_place(self) -> int:
        """Where the focus stands in the selection."""
        return int(np.argmax(self.selection == self.focus)) if len(self.selection) else 0

    def page(self, size: int) -> Indices:
        """The stretch of the selection that holds the focus, for a panel that can show ``size``."""
        first = self.focus_place // size * size
        return self.selection[first : first + size]

    def group_of(self, row: int) -> Indices:
        """The undecided suspects on show that the ranking puts with this one, itself among them."""
        if not self._groups[row]:
            return np.array([row])
        return np.flatnonzero((self._groups == self._groups[row]) & self.open)

    def rival(self, row: int) -> int:
        """The class that the ranking suggests in place of a polygon's own, or `NO_CLASS`."""
        return NO_CLASS if self.suggested[row] == self.codes[row] else int(self.suggested[row])

    def compared(self, rows: Indices) -> list[int]:
        """The classes to hold the spectra of these rows against. For none, the largest."""
        if self.focus is None:
            codes = pd.Series(self.codes[self.visible]).value_counts().index.tolist()
        else:
            codes = [self.codes[self.focus], self.rival(self.focus), *self.codes[rows]]
        return [code for code in dict.fromkeys(codes) if code != NO_CLASS][:_MOST_COMPARED]

    def sound(self, rows: Indices, code: int) -> Indices:
        """Those of some rows that came as a class and have not been found wrong."""
        unchanged = np.isin(self.verdicts[rows], (Verdict.open, Verdict.keep))
        return rows[~self.trimmed[rows] & unchanged & (self.codes[rows] == code)]

    def class_name(self, code: int) -> str:
        return "no label" if code == NO_CLASS else str(self.classes[code])

    def class_colour(self, code: int) -> str:
        return self._colours[code]

    def class_tag(self, code: int) -> str:
        """A class's colour and name, as HTML."""
        return markup.swatch(self.class_colour(code)) + markup.text(self.class_name(code))

    def id_tag(self, row: int) -> str:
        """A polygon's id and the mark of its verdict, as HTML."""
        marks = VERDICT_MARKS[self.verdicts[row]] + REVISIT_MARK * bool(self.revisits[row])
        return markup.text(f"{marks} {self.ids[row]}".strip())

    def verdict_of(self, row: int, whom: str = "") -> str:
        """What was decided about a polygon and why, as plain text: "Flagged ``whom``: shade".

        Without ``whom`` the words stand beside the polygon's class, so a relabel names the old one.
        """
        if self.revisits[row]:
            words = " ".join(filter(None, ["Marked", whom, REVISIT_WORDS]))
            return ": ".join(filter(None, [words, self._questions.loc[self.ids[row]]]))
        if self.verdicts[row] == Verdict.open:
            return ""
        verb = VERDICT_WORDS[self.verdicts[row]]
        if self.trimmed[row]:
            verb = "trimmed" if self.verdicts[row] == Verdict.keep else f"trimmed and {verb}"
        words = f"{verb.capitalize()} {whom}".strip()
        if self.verdicts[row] == Verdict.relabel:
            way, codes = ("to", self.codes) if whom else ("from", self.delivered)
            words += f" {way} {self.class_name(codes[row])}"
        return ": ".join(filter(None, [words, self.reasons[row]]))

    def story(self, row: int) -> str:
        """What was decided about a polygon, or else the evidence against it, as plain text."""
        named = self.spot.differing.get(row)
        return f"In the spot check it was named {named}. " * (named is not None) + self._story(row)

    def _story(self, row: int) -> str:
        if self.verdicts[row] == Verdict.relabel and self.revisits[row]:
            return f"{self.verdict_of(row)}. It came as {self.class_name(self.delivered[row])}."
        if self.second_looks[NOT_APPLIED][row]:
            past = self._orphans.loc[self.ids[row]]
            return (
                f"It was {VERDICT_WORDS[Verdict[past['verdict']]]} when its label was "
                f"{past['label']}. That no longer applies ({past['cause']}). {self.evidence[row]}"
            )
        return self.verdict_of(row) or str(self.evidence[row])

    def _take_classes(self, classes: list[Label]) -> None:
        """After a merge the codes mean other classes. What was held by code follows its name."""
        before, self.classes = self.classes, classes
        if classes[: len(before)] != before:
            now = np.append(label_codes(before, classes), NO_CLASS)
            self.hidden = set(now[list(self.hidden)].tolist()) - {NO_CLASS}
            self.suggested, self._advice = (
                now[self.suggested],
                (now[self._advice[0]], self._advice[1]),
            )

    def _take_decisions(self, decisions: pd.DataFrame) -> None:
        rows = self.ids.get_indexer(decisions.index)
        names = pd.Index([verdict.name for verdict in Verdict])
        self.verdicts: NDArray[np.uint8] = np.zeros(len(self.ids), np.uint8)
        self.verdicts[rows] = names.get_indexer(decisions["verdict"])
        self.reasons = np.full(len(self.ids), "", dtype=object)
        self.reasons[rows] = decisions["reason"].fillna("")
        self.codes = self.delivered.copy()
        relabelled = self.verdicts[rows] == Verdict.relabel
        self.codes[rows[relabelled]] = label_codes(decisions["new_label"][relabelled], self.classes)
