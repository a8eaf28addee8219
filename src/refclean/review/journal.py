"""The log of a review, and the state that follows from replaying it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from refclean.data.labels import Label

VERDICTS = ("flag", "relabel", "keep")


class Entry(NamedTuple):
    """One line of the log. Entries are only ever added.

    Attributes
    ----------
    uid
        Unique among all review files.
    reviewer, writer
        Who decided, and which opening of the file wrote the entry.
    action
        A verdict, ``"undo"``, ``"redo"`` or ``"next round"``.
    label
        The class that a relabel gives.
    target
        The ``uid`` of the decision that an undo takes back or a redo restores.
    polygons
        The keys of the polygons concerned.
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


def in_force(entries: Sequence[Entry]) -> list[Entry]:
    """The decisions that have not been taken back, oldest first."""
    last_word = {entry.target: entry.action for entry in entries if entry.target}
    return [e for e in entries if e.action in VERDICTS and last_word.get(e.uid) != "undo"]


def latest_by_polygon(entries: Sequence[Entry]) -> dict[int, Entry]:
    """The decision that holds for each polygon key."""
    return {key: entry for entry in in_force(entries) for key in entry.polygons}


def to_undo(entries: Sequence[Entry], is_mine: Callable[[Entry], bool]) -> Entry | None:
    """My latest decision in force."""
    return next(filter(is_mine, reversed(in_force(entries))), None)


def to_redo(entries: Sequence[Entry], is_mine: Callable[[Entry], bool]) -> Entry | None:
    """The decision I took back last, unless I have made a new one since."""
    standing = {entry.uid for entry in in_force(entries)}
    for entry in filter(is_mine, reversed(entries)):
        if entry.action in VERDICTS:
            break
        if entry.action == "undo" and entry.target not in standing:
            return next(earlier for earlier in entries if earlier.uid == entry.target)
    return None
