"""The suspect queue, and the walk through it one polygon at a time."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from refclean.core.display import counted
from refclean.core.types import Indices
from refclean.errors import OptionError
from refclean.reference.labels import Label
from refclean.widgets import markup, merging
from refclean.widgets.decisions import button
from refclean.widgets.pane import Pane
from refclean.widgets.state import EARLIER_KEEPS, NO_CLASS, NOT_APPLIED, Screen

if TYPE_CHECKING:
    from refclean.suspects.overlaps import Overlap

_SHOWN = 30
_SECOND_LOOKS = {
    EARLIER_KEEPS: "Kept on other imagery, and not yet seen on this: {:,}.",
    NOT_APPLIED: "Undecided again, since the labels have changed: {:,}.",
}


class QueuePanel:
    """Each decision ranks the polygons again, but only below the cursor.

    So the list never shifts under the reader, and no suspect jumps to a place already passed.
    The list can be narrowed to one kind of `Screen.second_looks`.
    """

    def __init__(self, state: Screen, options: Mapping[str, Any]) -> None:
        self._state, self._options = state, options
        self._passed: Indices = np.empty(0, np.intp)
        self._round = state.review.round
        self._summary, self._ranking = "", True
        self._only: int | None = None
        self._overlaps: list[Overlap] = []
        self._left_apart: set[tuple[Label, ...]] = set()
        self.notices = Pane(
            "notices",
            state.runner,
            only=self._narrow,
            differing=self._select_differing,
            apart=self._leave_apart,
        )
        self.summary = Pane("queue-summary", state.runner)
        self.list = Pane("queue", state.runner, go=self._go)
        steps = [
            markup.push_button(state.runner, "Previous", lambda: self.step(-1), "Previous (↑)"),
            markup.push_button(state.runner, "Next", lambda: self.step(1), "Next suspect (↓)"),
        ]
        self.widget = markup.card("queue", "Suspects", steps, self.notices, self.list, self.summary)
        state.on("decisions", call=self.start)
        state.on("selection", "hidden", call=self._draw)

    def start(self) -> None:
        review, revision = self._state.review, self._state.revision
        if self._round != review.round:
            self._round, self._passed = review.round, self._passed[:0]

        def show(ranking: pd.DataFrame) -> None:
            if self._state.is_current(revision):
                self._overlaps = list(ranking.attrs["overlaps"])
                self._state.take_ranking(ranking)
                self._finish(ranking.attrs["errors_left"].sentence)

        self._ranking = True
        self._draw()
        self._state.runner.start(
            "ranking",
            lambda cancel: review.suspects(**self._options, cancel=cancel),
            show,
            lambda message: self._finish(f"No ranking: {message}"),
        )

    def step(self, step: int) -> None:
        """Select the next undecided suspect, or the one before."""
        state, order = self._state, self._order()
        place = self._n_passed - 1
        at_cursor = self._at_cursor
        if place >= 0 and not at_cursor and state.open[order[place]]:
            self._go(order[place])
        elif step < 0:
            if place >= 0:
                self._go(order[max(place - at_cursor, 0)])
        elif place + 1 < len(order):
            self._go(order[place + 1])
        elif self._only is not None:
            self._narrow(self._only)
            state.say("The second look is done. The list has all suspects again.")
        elif len(state.queue) or not self._ranking:
            state.select([])
            state.say("You have reached the end of the list.")
        else:
            raise OptionError("The ranking is not ready yet.")

    def move_on(self) -> None:
        """Leave what has just been decided: for the next suspect, if it was the one in turn."""
        if self._at_cursor:
            self.step(1)
        else:
            self._state.select([])

    def return_to(self, rows: Indices) -> None:
        """Select these rows. A single one that has been passed takes the cursor back to it."""
        if len(rows) == 1 and rows[0] in self._passed:
            self._passed = self._passed[: np.argmax(self._passed == rows[0]) + 1]
        self._state.bring_up(rows)

    @property
    def _at_cursor(self) -> bool:
        """Whether the selection is just the polygon that the walk has reached."""
        return len(self._passed) > 0 and np.array_equal(self._state.selection, self._passed[-1:])

    @property
    def _n_passed(self) -> int:
        """How many entries of the list are at or above the cursor."""
        return int(self._state.visible[self._passed].sum())

    def _order(self) -> Indices:
        state, rest, wanted = self._state, self._state.queue, self._state.open
        if self._only is not None:
            wanted &= state.second_looks[self._only]
            # The ranking has no place for those without pixels.
            rest = pd.unique(np.concatenate([rest, np.flatnonzero(wanted)]))
        wanted[self._passed] = False
        return np.concatenate([self._passed[state.visible[self._passed]], rest[wanted[rest]]])

    def _go(self, row: int) -> None:
        order = self._order()
        if row in order:
            self._passed = order[: np.argmax(order == row) + 1]
        self._state.select([row])

    def _narrow(self, kind: int) -> None:
        """Start from the top of these polygons, or of all if the list is narrowed to them."""
        self._only, self._passed = None if kind == self._only else kind, self._passed[:0]
        self._state.select([])
        if self._only is not None:
            self.step(1)

    def _select_differing(self, _: int) -> None:
        self._state.bring_up(np.fromiter(self._state.spot.differing, np.intp))

    def _leave_apart(self, place: int) -> None:
        self._left_apart.add(self._overlaps[place].labels)
        self._draw()

    def _finish(self, summary: str) -> None:
        self._summary, self._ranking = summary, False
        self._draw()

    def _draw(self) -> None:
        busy = '<p class="rc-note rc-busy">Ranking…</p>'
        self.summary.show(busy if self._ranking else f"<p>{markup.text(self._summary)}</p>")
        self.notices.show("".join(f"<p>{notice}</p>" for notice in self._notices()))
        first = max(self._n_passed - _SHOWN // 3, 0)
        rows = self._order()[first : first + _SHOWN]
        selected = np.isin(rows, self._state.selection)
        self.list.show(
            "".join(map(self._entry, rows.tolist(), selected.tolist(), self._state.open[rows]))
        )

    def _notices(self) -> Iterator[str]:
        """Say which decisions do not count as they were made, and what a spot check contradicts."""
        state = self._state
        for kind, words in _SECOND_LOOKS.items():
            if (size := state.second_looks[kind].sum()) or kind == self._only:
                offer = "Back to all suspects" if kind == self._only else "Look again"
                yield f"{words.format(size)} {markup.button('only', kind, offer, kind='rc-link')}"
        if (differing := state.spot.differing) and not len(state.spot.pending):
            offer = markup.button("differing", 0, "Look at them", kind="rc-link")
            if set(state.selection.tolist()) == set(differing):
                offer = button("as_answered", "Relabel as answered")
            yield f"Labels that differ from the spot check's answers: {len(differing):,}. {offer}"
        for place, overlap in enumerate(self._overlaps):
            if overlap.labels not in self._left_apart and {*overlap.labels} <= {*state.classes}:
                yield (
                    f"{markup.text(overlap.sentence)} "
                    + merging.button_for(overlap.labels, "they overlap")
                    + " "
                    + markup.button("apart", place, "leave apart", kind="rc-link")
                )
        if state.gone:
            yield f"Decisions on polygons since redrawn or removed, not applied: {state.gone:,}."
        if state.tally.disputed:
            yield f"{counted(state.tally.disputed, 'polygon')} in dispute, at the top of the list."

    def _entry(self, row: int, selected: bool, is_open: bool) -> str:
        state = self._state
        rival, score = state.rival(row), np.nan_to_num(state.scores[row])
        remark = markup.text(state.verdict_of(row))
        if not remark and rival != NO_CLASS:
            remark = f"or {state.class_tag(rival)}?"
        entry = markup.button(
            "go",
            row,
            f"<b>{state.id_tag(row)}</b>"
            f'<span class="rc-class">{state.class_tag(state.codes[row])} <small>{remark}</small>'
            f'</span><span class="rc-score" style="--share:{score:.0%}">{score:.2f}</span>',
            kind="rc-current" * selected + " rc-decided" * (not is_open),
            title=state.story(row),
        )
        is_cursor = len(self._passed) > 0 and row == self._passed[-1]
        return f'<div data-reveal="{row}">{entry}</div>' if is_cursor else entry
