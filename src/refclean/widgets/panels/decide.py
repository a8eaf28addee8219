"""The buttons that decide on the selection, and those that take a decision back."""

from collections.abc import Callable
from functools import partial

from refclean.core.display import counted
from refclean.errors import OptionError
from refclean.reference.labels import Label
from refclean.review.tables import REASONS
from refclean.stacks.stack import positions
from refclean.widgets import markup, merging
from refclean.widgets.decisions import (
    UNDO_AND_REDO,
    Decision,
    DecisionBar,
    button,
    class_menu,
    steps_off,
)
from refclean.widgets.panels.chips import ChipsPanel
from refclean.widgets.panels.queue import QueuePanel
from refclean.widgets.state import NO_CLASS, Screen, Verdict

_UNSELECTED = dict.fromkeys(("flag", "keep", "revisit", "relabel"), "Select some polygons first.")
_REVISIT = "Leave these for a visit in the field. Your own words are the question for the team."


class DecidePanel:
    """After a decision on the suspect in turn, the next one comes up.

    A further kind of decision is an action here, and a `button` in this or any other panel.
    """

    def __init__(
        self, state: Screen, queue: QueuePanel, chips: ChipsPanel | None, memory: str
    ) -> None:
        self._state, self._queue, self._chips = state, queue, chips
        self.bar = DecisionBar(
            state.runner,
            memory,
            flag=self._flag,
            keep=self._keep,
            revisit=self._revisit,
            relabel=self._relabel,
            as_answered=self._as_answered,
            trim=self._trim,
            merge=partial(merging.merge, state),
            undo=self._undo,
            redo=self._redo,
        )
        state.on("decisions", call=self.start)
        state.on("selection", "ranking", "drawn", call=self._offer)

    def start(self) -> None:
        self._steps_off = steps_off(self._state.review.can_undo, self._state.review.can_redo)
        with self.bar.hold_sync():
            self.bar.html = _controls(self._state.classes)
            self._offer()

    def _offer(self) -> None:
        state, rows = self._state, self._state.selection
        # One key relabels the whole selection, so a class is preset only if it suits them all.
        agreed = len(rows) and (state.suggested[rows] == state.suggested[rows[0]]).all()
        rival = state.rival(rows[0]) if agreed else NO_CLASS
        presets = {} if rival == NO_CLASS else {"label": state.class_name(rival)}
        if len(rows) == 1 and rows[0] in state.spot.differing:
            presets = {"label": str(state.spot.differing[rows[0]])}
        self.bar.offer(
            rows,
            state.revision,
            drawn=state.is_drawn,
            off=self._steps_off | ({} if len(rows) else _UNSELECTED),
            presets=presets,
        )

    def _flag(self, decision: Decision) -> None:
        reason = "; ".join(filter(None, [decision["reason"], decision["words"]]))
        self._record(decision, lambda ids: self._state.review.flag(ids, reason))

    def _keep(self, decision: Decision) -> None:
        self._record(decision, lambda ids: self._state.review.keep(ids, decision["words"]))

    def _revisit(self, decision: Decision) -> None:
        self._record(decision, lambda ids: self._state.review.revisit(ids, decision["words"]))

    def _as_answered(self, decision: Decision) -> None:
        if set(decision.rows.tolist()) != set(self._state.spot.differing):
            raise OptionError("Select the polygons on which the spot check differs first.")
        ids = self._state.review.spot_check(0).apply().tolist()
        self._state.select([])
        self._state.say(f"Relabelled {_which(ids)} as in the spot check.")

    def _relabel(self, decision: Decision) -> None:
        if not (label := decision["label"]):
            raise OptionError("Choose the new class in the menu beside Relabel.")
        review = self._state.review
        self._record(decision, lambda ids: review.relabel(ids, label, decision["words"]))

    def _trim(self, decision: Decision) -> None:
        """Of several selected polygons, only the one on the large chip is trimmed."""
        state, trim = self._state, self._chips.trim if self._chips else None
        if trim is None or decision["row"] != str(trim.row):
            raise OptionError("Another polygon was on show by then. Look again.")
        ids = state.ids[[trim.row]].tolist()
        state.review.trim(ids, decision["words"], pixels=trim.pixels)
        state.say(f"{state.verdict_of(trim.row, _which(ids))}.")
        if len(decision.rows) > 1:
            state.drop(trim.row)
        else:
            self._queue.move_on()

    def _record(self, decision: Decision, record: Callable[[list[Label]], object]) -> None:
        state, rows = self._state, decision.rows
        ids, before = state.ids[rows].tolist(), state.verdicts[rows]
        record(ids)
        after = state.verdicts[rows]
        changed = int(((before != Verdict.open) & (before != after)).sum())
        replaced = f" That replaces {counted(changed, 'earlier verdict')}." if changed else ""
        # A relabel is a keep for those that had the class, so the others tell the story.
        words = state.verdict_of(rows[after.argmin()], _which(ids))
        state.say(words + "." * (words[-1] not in ".?!") + replaced)
        self._queue.move_on()

    def _undo(self, _: Decision) -> None:
        self._step(self._state.review.undo, "Undo")

    def _redo(self, _: Decision) -> None:
        if self._step(self._state.review.redo, "Redo"):
            self._queue.move_on()

    def _step(self, step: Callable[[], list[Label]], name: str) -> bool:
        """Show what a step concerned, unless that would give away the spot check's polygons."""
        state, before, classes = self._state, self._state.spot, self._state.classes
        ids = step()
        if not state.spot.is_as_far_as(before):
            state.say(f"{name}: a step of the spot check.")
            return False
        if not ids:
            what = (
                "a decision on other polygons" if state.classes == classes else "a change of legend"
            )
            state.say(f"{name}: {what}.")
            return False
        self._queue.return_to(positions(state.review.stack, ids))
        state.say(f"{name}: the decision on {_which(ids)}.")
        return True


def _which(ids: list[Label]) -> str:
    return f"polygon {ids[0]}" if len(ids) == 1 else f"{len(ids):,} polygons"


def _controls(classes: list[Label]) -> str:
    keyed = {str(key): reason for key, reason in enumerate(REASONS, start=1)}
    reasons = [("no reason", ""), *((f"{key}  {reason}", reason) for key, reason in keyed.items())]
    parts = [
        button("flag", "Flag", key="f", tip="Take these out of training.", kind="rc-flag"),
        markup.menu(reasons, 'name="reason" aria-label="Reason for a flag" data-sticky'),
        *(button("flag", "", key=key, kind="rc-unseen", reason=keyed[key]) for key in keyed),
        button("keep", "Keep", key="k", tip="Checked and found right.", kind="rc-keep"),
        button("revisit", "Revisit", key="v", tip=_REVISIT, kind="rc-revisit"),
        button("relabel", "Relabel", key="r", tip="Give these that class.", kind="rc-relabel"),
        "<small>to</small>",
        class_menu(classes, "New class"),
        '<input type="text" name="words" placeholder="your words" autocomplete="off">',
        UNDO_AND_REDO,
    ]
    return "".join(parts)
