"""The log of a review, and the state that follows from replaying it."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from refclean.core.types import Indices
from refclean.reference.labels import Label, as_label
from refclean.review.identity import Record, folded
from refclean.review.legend import Legend
from refclean.review.views import Edits, Present, View
from refclean.stacks.cuts import Cut, in_cut
from refclean.stacks.digests import digest_of
from refclean.stacks.stack import classes_of

VERDICTS = ("flag", "relabel", "keep")
#: A trim keeps a polygon with the label that it has, less some of its pixels.
TRIM = "trim"
JUDGING = (*VERDICTS, TRIM)
#: A mark for a visit in the field, the reading of a file of answers, and an answer without verdict.
REVISIT, READ_ANSWERS, NO_ANSWER = "revisit", "read answers", "cannot tell"
#: A change of legend, which holds for every round.
MERGE_CLASSES = "merge classes"
#: The taking over of an earlier layer's decisions, which holds for every round too.
CARRY_OVER = "carry over"
#: Entries with these actions bring others in, and list them under that key of their details.
_BRINGING = {READ_ANSWERS: "answers", CARRY_OVER: "decisions"}
#: Entries with these actions steer the log. Every other entry can be undone.
STEERING = ("undo", "redo", "next round")
#: Why a decision is not applied.
GONE, LABEL_CHANGED, CLASS_GONE = "redrawn or gone", "label changed", "class gone"
OTHER_PIXELS = "other pixels"


class Entry(NamedTuple):
    """One line of the log. Entries are only ever added.

    Attributes
    ----------
    uid
        Unique among all review files.
    reviewer, writer
        Who decided, and which opening of the file wrote the entry.
    action
        A verdict, another kind of decision, ``"undo"``, ``"redo"`` or ``"next round"``.
    label
        The class that a relabel gives.
    target
        The ``uid`` of the decision that an undo takes back or a redo restores.
    polygons
        The keys of the polygons concerned.
    replaces
        The ``uid`` of every decision on those polygons that the file held when this one was made.
    view
        The name of the labels and imagery that it was made on.
    details
        Whatever else its action needs, as plain values. It holds no polygon key.
    """

    uid: str
    time: str
    reviewer: str
    writer: str
    round: int
    action: str
    reason: str = ""
    label: Label | None = None
    target: str | None = None
    polygons: tuple[int, ...] = ()
    replaces: tuple[str, ...] = ()
    view: str = ""
    details: Any = None

    @property
    def outcome(self) -> tuple[str, str]:
        """What two decisions must share to agree. Their reasons may differ."""
        return self.action, folded(self.label)

    @property
    def is_answer(self) -> bool:
        """Whether it came from the field."""
        return isinstance(self.details, dict) and "ticket" in self.details

    @property
    def cut(self) -> Cut | None:
        """The pixels that a verdict from `each` leaves out."""
        return self.details.get("cut") if isinstance(self.details, dict) else None

    def each(self) -> Iterator[tuple[int, "Entry"]]:
        """The verdict on each key. That of a trim is a keep or a relabel with a `cut`."""
        for place, key in enumerate(self.polygons):
            if self.action != TRIM:
                yield key, self
                continue
            label, cut = (self.details[name][place] for name in ("labels", "cuts"))
            action = "keep" if label is None else "relabel"
            yield key, self._replace(action=action, label=label, details={"cut": cut})


@dataclass(frozen=True)
class Result:
    """Something that can be computed again, as JSON, and the digest of what it was made from."""

    kind: str
    round: int
    name: str
    text: str
    digest: str = ""

    @property
    def key(self) -> tuple[str, int, str, str]:
        return self.kind, self.round, self.name, self.digest

    @cached_property
    def content(self) -> dict[str, Any]:
        return dict(json.loads(self.text))


@dataclass(frozen=True, kw_only=True)
class Contents:
    """What a review file holds. A polygon's key is its place in ``records``."""

    records: list[Record] = field(default_factory=list)
    views: dict[str, View] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)

    def plus(self, new: "Contents") -> "Contents":
        """A result takes the place of an earlier one with its key, and goes last."""
        replaced = {result.key for result in new.results}
        return Contents(
            records=self.records + new.records,
            views=self.views | new.views,
            entries=self.entries + new.entries,
            results=[one for one in self.results if one.key not in replaced] + new.results,
        )

    @cached_property
    def corrections(self) -> set[tuple[int, str]]:
        """The key and folded label of every relabel, which the user may have put in the layer."""
        relabels = [entry for entry in self.entries if entry.action == "relabel"]
        return {(key, folded(entry.label)) for entry in relabels for key in entry.polygons}


@dataclass(frozen=True)
class State(Contents):
    """A review at one moment, or as the round ``ended`` left it, held against the open stack."""

    present: Present
    ended: int | None = None

    @cached_property
    def legend(self) -> Legend:
        def today(merge: Entry) -> tuple[list[Label], Label]:
            edits = self.edits(merge.view)
            parts = map(edits.today, merge.details["classes"])
            into = next(n for n in (edits.today(merge.label), merge.label) if n is not None)
            return [part for part in parts if part is not None], into

        return Legend.of(today(entry) for entry in self.in_force if entry.action == MERGE_CLASSES)

    @cached_property
    def stack(self) -> xr.Dataset:
        """The polygons as delivered, with their classes merged."""
        key = "stack", *self.legend.heirs.items()
        return self.present.once(key, lambda: self.legend.applied(self.present.stack))

    @property
    def digest(self) -> str:
        """That of `stack`, when its pixels were last read."""
        if not self.legend.heirs:
            return self.present.pixels.digest
        key = "digest", *self.legend.heirs.items()
        return self.present.once(key, lambda: digest_of(self.stack))

    @property
    def keys(self) -> Indices:
        return self.present.keys

    @property
    def places(self) -> Indices:
        return self.present.places

    @cached_property
    def round(self) -> int:
        if self.ended is not None:
            return self.ended
        return max((entry.round for entry in self.entries), default=1)

    @cached_property
    def undone(self) -> set[str | None]:
        """The ``uid`` of each decision that was taken back, alone or with what brought it."""
        return self._taken_back | {uid for uid, stands in self.brought.items() if not stands}

    @cached_property
    def brought(self) -> dict[str, bool]:
        """For each ``uid`` that a reading or a carry-over lists, whether one of those stands."""
        stands: dict[str, bool] = {}
        for entry in (entry for entry in reversed(self.entries) if entry.action in _BRINGING):
            holds = entry.uid not in self._taken_back and stands.get(entry.uid, True)
            for uid in entry.details[_BRINGING[entry.action]]:
                stands[uid] = holds or stands.get(uid, False)
        return stands

    @cached_property
    def in_force(self) -> list[Entry]:
        """The decisions that have not been taken back, oldest first."""
        return [e for e in self.entries if e.action not in STEERING and e.uid not in self.undone]

    @cached_property
    def classes(self) -> list[Label]:
        """The delivered classes, then those that relabels in force brought in, in that order."""
        delivered = self.present.once("classes", lambda: classes_of(self.present.stack))
        known = list(dict.fromkeys(map(self.legend.heir, delivered)))
        relabels = dict.fromkeys((e.view, e.label) for e in self.in_force if e.action == "relabel")
        for view, label in relabels:
            if (today := self.today(view, label)) is not None:
                known = list(dict.fromkeys([*known, as_class(today, known)]))
        return known

    @cached_property
    def decided(self) -> dict[int, Entry]:
        """The decision that holds for each key of the stack's polygons."""
        return {key: all_[-1] for key, all_ in self._sorted[0].items() if key not in self.disputed}

    @cached_property
    def disputed(self) -> dict[int, list[Entry]]:
        """The conflicting decisions on each polygon key that has them. None of them holds."""
        return {
            key: entries
            for key, entries in self._sorted[0].items()
            if len(entries) > 1 and len({entry.outcome for entry in entries}) > 1
        }

    @cached_property
    def trims(self) -> dict[int, Entry]:
        """The verdict with a cut on each trimmed key. Another reviewer's keep does not undo it."""
        standing = self._sorted[0]
        return {key: entry for key in self.decided for entry in standing[key] if entry.cut}

    @cached_property
    def dropped(self) -> Indices:
        """The pixels that the trims take, as sorted positions in the stack."""
        rows = [self.cut_rows(key, entry) for key, entry in self.trims.items()]
        return np.sort(np.concatenate([np.zeros(0, np.intp), *rows]))

    def cut_rows(self, key: int, entry: Entry) -> Indices:
        """The pixels that one cut takes from its polygon."""

        def find() -> Indices:
            rows = self.present.pixels.rows_of(self.places[key])
            return rows[in_cut(self.present.stack, rows, entry.cut or {})]

        return self.present.once((entry.uid, key), find)

    @cached_property
    def revisits(self) -> dict[int, Entry]:
        """The mark of each key that waits for a visit. A verdict that knew of it ends the wait."""
        marks: dict[int, Entry] = {}
        for entry in self.in_force:
            if entry.action == REVISIT:
                marks |= dict.fromkeys(entry.polygons, entry)
            elif entry.action in JUDGING and marks:
                for key in marks.keys() & entry.polygons:
                    if marks[key].uid in entry.replaces:
                        del marks[key]
        return {key: mark for key, mark in marks.items() if self.places[key] >= 0}

    @property
    def set_aside(self) -> list[tuple[int, Entry, str]]:
        """The decisions that have outlived what they judged, each with its key and the cause."""
        return self._sorted[1]

    @cached_property
    def earlier_keeps(self) -> list[int]:
        """The keys of the kept polygons that nobody has looked at on the present imagery."""
        # Version 1 recorded no imagery, so its keeps count as made on the first that is known.
        first = next((view for view in self.views.values() if view.imagery), self.view(""))

        @cache
        def changed(name: str) -> set[int]:
            view = self.view(name)
            return self.present.other_imagery(view if view.imagery else first)

        kept = [key for key, entry in self.decided.items() if entry.action == "keep"]
        return [key for key in kept if all(key in changed(e.view) for e in self._sorted[0][key])]

    def view(self, name: str) -> View:
        """An entry of version 1 names none, and was made on the labels that the file first saw."""
        if name:
            return self.views[name]
        labels = (record.label for record in self.records)
        return self.present.once("first", lambda: View("", [*range(len(self.records))], [*labels]))

    def edits(self, view: str) -> Edits:
        if view not in self._edits:
            self._edits[view] = self.present.edits(self.view(view), self.corrections)
        return self._edits[view]

    def today(self, view: str, label: Label | None) -> Label | None:
        """What a class that was named on some view is called now, or None if it is gone."""
        label = self.edits(view).today(label)
        return None if label is None else self.legend.heir(label)

    def as_made(self, entry: Entry, key: int) -> Entry:
        """A relabel to the class that a polygon had is a keep."""
        if entry.action == "relabel" and folded(entry.label) == folded(self.seen(entry, key)):
            return entry._replace(action="keep", label=None)
        return entry

    def seen(self, entry: Entry, key: int) -> Label | None:
        """The delivered label that a polygon had when a decision was made on it."""
        return self.view(entry.view).label_of[key]

    def id_of(self, key: int) -> Label:
        """A polygon's id in the stack, or else the one that it first had."""
        place = self.places[key]
        return (self.records[key] if place < 0 else self.present.polygons[place]).id

    @cached_property
    def _taken_back(self) -> set[str | None]:
        last_word = {e.target: e.action for e in self.entries if e.action in STEERING}
        return {uid for uid, action in last_word.items() if action == "undo"}

    @cached_property
    def _edits(self) -> dict[str, Edits]:
        return {}

    @cached_property
    def _sorted(self) -> tuple[dict[int, list[Entry]], list[tuple[int, Entry, str]]]:
        """The opinions that apply, by key and in today's classes, and those that do not."""
        applying: dict[int, list[Entry]] = {}
        aside = []
        places, delivered = self.places.tolist(), self.stack.variables["label"].values
        spelling = {folded(label): label for label in self.classes}
        for key, entries in self._opinions().items():
            for entry in entries:
                edits, now, cause = self.edits(entry.view), entry, ""
                if places[key] < 0:
                    cause = GONE
                elif key in edits.relabelled:
                    cause = LABEL_CHANGED
                if entry.action == "relabel" and cause != GONE:
                    label = spelling.get(folded(self.today(entry.view, entry.label)))
                    if label is None:
                        cause = cause or CLASS_GONE
                    elif label == delivered[places[key]]:
                        # It had that class, or has it now by a merge or by an edit of the layer.
                        now, cause = entry._replace(action="keep", label=None), ""
                    elif label != entry.label:
                        now = entry._replace(label=label)
                if cause:
                    aside.append((key, entry, cause))
                    continue
                if entry.cut and not self._fits(key, entry):
                    aside.append((key, entry, OTHER_PIXELS))
                    if now.action == "keep":
                        continue
                    now = now._replace(details=None)
                applying.setdefault(key, []).append(now)
        return applying, aside

    def _fits(self, key: int, entry: Entry) -> bool:
        """Whether a cut leaves a pixel, and finds those of a table that it names."""
        size, taken = len(self.present.pixels.rows_of(self.places[key])), self.cut_rows(key, entry)
        return len((entry.cut or {}).get("checksums", ())) <= len(taken) < size

    def _opinions(self) -> dict[int, list[Entry]]:
        """For each polygon key, the verdicts in force that no other has replaced.

        There is one, unless files were merged whose reviewers did not see each other's decisions.
        """
        standing: dict[int, list[Entry]] = {}
        for entry in (entry for entry in self.in_force if entry.action in JUDGING):
            gone = set(entry.replaces)
            for key, verdict in entry.each():
                earlier = standing.get(key, [])
                if entry.is_answer:  # The team saw the trimmed outline, and may agree with it.
                    said = self.as_made(entry, key).outcome
                    gone -= {e.uid for e in earlier if e.cut and e.outcome == said}
                standing[key] = [*(e for e in earlier if e.uid not in gone), verdict]
        return standing

    def at_end_of(self, round: int) -> "State":
        if round == self.round:
            return self
        always = {e.uid for e in self.entries if e.action in (MERGE_CLASSES, CARRY_OVER)}
        entries = [e for e in self.entries if e.round <= round or always & {e.uid, e.target}]
        return replace(self, entries=entries, ended=round)

    def touching(self, keys: Sequence[int]) -> tuple[str, ...]:
        """The ``uid`` of each verdict or mark on any of these polygons, in force or not."""
        apart, kinds = set(keys).isdisjoint, (*JUDGING, REVISIT)
        return tuple(e.uid for e in self.entries if e.action in kinds and not apart(e.polygons))

    def to_undo(self, is_mine: Callable[[Entry], bool]) -> Entry | None:
        """My latest decision in force."""
        return next(filter(is_mine, reversed(self.in_force)), None)

    def to_redo(self, is_mine: Callable[[Entry], bool]) -> Entry | None:
        """The decision I took back last, unless I have made a new one since."""
        for entry in filter(is_mine, reversed(self.entries)):
            if entry.action not in STEERING:
                break
            if entry.action == "undo" and entry.target in self.undone:
                return next(earlier for earlier in self.entries if earlier.uid == entry.target)
        return None


def as_class(label: Label, known: Sequence[Label]) -> Label:
    """A stored label as the stack spells it: in its letter case, and as a number or as text."""
    if label in known:
        return label
    return as_label({folded(one): one for one in known}.get(folded(label), label), known)
