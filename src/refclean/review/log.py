"""A review file held against one stack, with memory never ahead of the disk."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from datetime import UTC, datetime
from itertools import chain, compress
from pathlib import Path
from threading import RLock
from typing import Any, ClassVar
from weakref import WeakSet

import numpy as np
import pandas as pd
import xarray as xr

from refclean.errors import ReviewFileError, listing
from refclean.reference.labels import Label
from refclean.review.file import ReviewFile
from refclean.review.identity import Record, is_another_study, match, match_by_id, records_of
from refclean.review.imagery import Pixels
from refclean.review.state import (
    CARRY_OVER,
    JUDGING,
    MERGE_CLASSES,
    REVISIT,
    STEERING,
    Contents,
    Entry,
    State,
)
from refclean.review.views import Present, View
from refclean.stacks.digests import digest_of
from refclean.stacks.stack import positions


class Log:
    """Reads and appends to the log. Threads may share it."""

    _open: ClassVar[WeakSet["Log"]] = WeakSet()

    def __init__(
        self, file: ReviewFile, stack: xr.Dataset, reviewer: str, *, by_id: bool = False
    ) -> None:
        self._by_id = by_id
        self.file, self._reviewer, self._writer = file, reviewer, uuid.uuid4().hex
        self.stack, self._lock, self._contents = stack, RLock(), Contents()
        polygons = records_of(stack)
        self._labels = stack["label"].values.tolist()
        self._state = State(Present(stack, polygons, Pixels(stack), np.full(len(polygons), -1), 0))
        self._inherited = {entry.uid for entry in self.state().entries}
        self.subscribers: list[Callable[[], None]] = []
        self._announced = len(self._inherited)
        self._open.add(self)

    def state(self, *, pixels: bool = False) -> State:
        """The review as it is on disk, held against the stack's labels as they are now.

        With ``pixels``, those are read anew too, in case the stack was changed in place.
        """
        with self._lock:
            return self._state_of(self.file.read(), pixels)

    def refresh(self) -> None:
        if (revision := len(self.state().entries)) != self._announced:
            self._announced = revision
            for callback in list(self.subscribers):
                callback()

    @contextmanager
    def adding(self, *, pixels: bool = False) -> Iterator[tuple[State, Contents]]:
        """Start a write in which every polygon of the stack has a key."""
        with self._lock:
            with self.file.adding() as (contents, new):
                state = self._state_of(contents, pixels)
                if len(unseen := np.flatnonzero(state.keys < 0)):
                    new.records.extend(state.present.polygons[place] for place in unseen.tolist())
                    keys, records = state.keys.copy(), state.records + new.records
                    keys[unseen] = np.arange(len(state.records), len(records))
                    present = replace(state.present, keys=keys, known=len(records))
                    state = replace(state, records=records, present=present)
                yield state, new
            self._state = state
        if new.entries:
            for log in list(self._open):
                if log.file.path == self.file.path and log.subscribers:
                    log.refresh()

    def decide(self, verdict: str, ids: object, reason: str, label: Label | None = None) -> None:
        places, reason = pd.unique(positions(self.stack, ids)), str(reason or "").strip()
        if not len(places):
            return
        with self.adding() as (state, new):
            keys = tuple(state.keys[places].tolist())
            entry = self.entry(state.round, verdict, reason=reason, label=label, polygons=keys)
            if verdict == REVISIT:  # Answers that are typed by hand name polygons as they are now.
                entry = entry._replace(details={"ids": [*map(state.id_of, keys)]})
            view = in_view(state, new)
            new.entries.append(entry._replace(replaces=state.touching(keys), view=view))

    def merge_classes(self, labels: object, into: object, reason: str) -> None:
        with self.adding() as (state, new):
            parts, name = state.legend.checked_merge(labels, into, state.classes)
            if parts != [name]:
                entry = self.entry(state.round, MERGE_CLASSES, reason=reason, label=name)
                view = in_view(state, new)
                new.entries.append(entry._replace(view=view, details={"classes": parts}))

    def target_of(self, action: str, state: State) -> Entry | None:
        """The decision that an ``"undo"`` or a ``"redo"`` would act on."""
        return (state.to_undo if action == "undo" else state.to_redo)(self._is_mine)

    def step(self, action: str) -> list[Label]:
        """Undo or redo, and return the ids of the stack's polygons concerned."""
        with self.adding() as (state, new):
            target = self.target_of(action, state)
            if target is None:
                return []
            entry = self.entry(state.round, action, target=target.uid, polygons=target.polygons)
            new.entries.append(entry)
        return [state.id_of(key) for key in target.polygons if state.places[key] >= 0]

    def next_round(self) -> int:
        with self.adding() as (state, new):
            new.entries.append(self.entry(state.round + 1, "next round"))
        return state.round + 1

    def merge(self, paths: Sequence[Path]) -> None:
        """Add the entries of other review files that this one lacks: of all of them, or none."""
        others = [Log(ReviewFile(path), self.stack, "").state() for path in paths]
        with self.adding() as (state, new):
            _add_all(others, state, new)

    def carry_over(self, paths: Sequence[Path]) -> None:
        """`merge` by id, and add an entry with which all that it brought stands and falls."""
        others = [Log(ReviewFile(path), self.stack, "", by_id=True).state() for path in paths]
        with self.adding() as (state, new):
            _add_all(others, state, new)
            # What an entry of theirs brought in goes on depending on that entry.
            theirs = {e.uid for one in others for e in one.entries if e.uid not in one.brought}
            lapsed = {uid for uid, stands in state.brought.items() if not stands}
            news = [*(e for e in state.entries if e.uid in lapsed), *new.entries]
            if brought := [e for e in news if e.uid in theirs and e.action not in STEERING]:
                judged = (e.polygons for e in brought if e.action in (*JUDGING, REVISIT))
                entry = self.entry(
                    max(one.round for one in (state, *others)),
                    CARRY_OVER,
                    reason=", ".join(path.name for path in paths),
                    polygons=tuple(dict.fromkeys(chain.from_iterable(judged))),
                    view=in_view(state, new),
                    details={"decisions": [e.uid for e in brought]},
                )
                new.entries.append(entry)

    def _state_of(self, contents: Contents, pixels: bool) -> State:
        if pixels and (now := digest_of(self.stack)) != self._state.present.pixels.digest:
            self._renew(pixels=Pixels(self.stack, now))
        if (labels := self.stack.variables["label"].values.tolist()) != self._labels:
            self._labels = labels
            self._renew(polygons=records_of(self.stack))
        records, polygons = contents.records, self._state.present.polygons
        if len(records) != self._state.present.known:
            keys = (match_by_id if self._by_id else match)(records, polygons)
            if is_another_study(records, polygons, keys, contents.corrections):
                raise ReviewFileError(
                    f"{self.file.path} is a review of other polygons: its {len(records)} "
                    f"(ids {listing((r.id for r in records), most=3)}) are not the "
                    f"{len(polygons)} of this stack. It was left as it is. Open it with the "
                    "reference it was made for, or give this review a new file name."
                    + _way_on(self.file.path, records, polygons)
                )
            self._renew(keys=keys, known=len(records))
        if contents is not self._contents:
            parts = {part.name: getattr(contents, part.name) for part in fields(contents)}
            self._state, self._contents = replace(self._state, **parts), contents
        return self._state

    def _renew(self, **changes: Any) -> None:
        self._state = replace(self._state, present=replace(self._state.present, **changes))

    def _is_mine(self, entry: Entry) -> bool:
        """What I wrote, now or before reopening, but not in another kernel at the same time."""
        if entry.is_answer:
            return False
        return entry.writer == self._writer or (
            entry.reviewer == self._reviewer and entry.uid in self._inherited
        )

    def entry(self, round: int, action: str, **details: Any) -> Entry:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        return Entry(uuid.uuid4().hex, now, self._reviewer, self._writer, round, action, **details)


def _way_on(path: Path, records: list[Record], polygons: list[Record]) -> str:
    """How to keep the decisions, if the polygons were only redrawn."""
    found = match_by_id(records, polygons)
    return (
        " The ids seem to hold, as after redrawing or buffering, so the new review can take the "
        f"decisions over by id: review.carry_over({path.name!r}), or in a study, "
        f'refclean carry-over "{path.name}".'
    ) * bool((found >= 0).any() and polygons[found.argmax()].geometry)


def in_view(state: State, new: Contents) -> str:
    """Put the stack's labels and imagery on record, and return the name of that view."""
    for view in reversed(state.views.values()):
        if state.present.is_as_in(view):
            return view.name
    view = state.present.view()
    new.views[view.name] = view
    return view.name


def _add_all(others: list[State], state: State, new: Contents) -> None:
    before = state.records[: len(state.records) - len(new.records)]
    for other in others:
        _add_news(other, state, before, new)


def _add_news(other: State, state: State, before: list[Record], new: Contents) -> None:
    """Add what only ``other`` has, under this file's keys. Both are held against one stack."""
    known = {entry.uid for entry in state.entries + new.entries}
    if not (news := [entry for entry in other.entries if entry.uid not in known]):
        return
    keys = state.keys[other.places]
    if len(absent := np.flatnonzero(other.places < 0)):
        # Polygons that the stack lacks may be in this file already. The others come along.
        records = before + new.records
        spare = np.setdiff1d(np.arange(len(records)), state.keys)
        lacking = [other.records[key] for key in absent]
        found = match([records[key] for key in spare], lacking)
        keys[absent[found >= 0]] = spare[found[found >= 0]]
        keys[absent[found < 0]] = len(records) + np.arange(np.count_nonzero(found < 0))
        new.records.extend(compress(lacking, found < 0))
    views = {}
    for name in dict.fromkeys(entry.view for entry in news if entry.action not in STEERING):
        theirs = other.view(name)
        views[name] = view = View.of(keys[theirs.polygons].tolist(), theirs.labels, theirs.imagery)
        new.views[view.name] = view
    for entry in news:
        view_name = "" if entry.action in STEERING else views[entry.view].name
        here = tuple(keys[list(entry.polygons)].tolist())
        new.entries.append(entry._replace(polygons=here, view=view_name))
