"""Line a spot check's answers up with the polygons and labels that they are to correct."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pandas as pd

from refclean.core.types import Floats, Indices
from refclean.models.fit import ABSENT
from refclean.reference.labels import Label, label_codes
from refclean.review import spot_state, tables
from refclean.review.state import VERDICTS, Entry, State
from refclean.stacks.stack import positions
from refclean.validation.spot_belief import Belief
from refclean.validation.spot_sample import Draw, SpotSample, weights


def belief(state: State, opinion: pd.DataFrame, ids: pd.Index, classes: Sequence[Label]) -> Belief:
    """Add the decisions to the ranking's ``opinion``, for some of its polygons.

    Codes are places in ``classes``, or their number for any other class.
    """
    rows = positions(state.stack, ids)
    delivered = pd.Series(state.stack["label"].values, dtype=object)
    # A polygon that came without a label had no wrong one.
    delivered = delivered.where(delivered.notna(), tables.labels(state).to_numpy())
    likely = opinion.reindex(ids, columns=pd.Index(classes, dtype=object), fill_value=0)
    codes = _coded(delivered.iloc[rows], classes), _codes_in(state, classes)[rows]
    found = Belief(*codes, np.pad(likely.to_numpy(), ((0, 0), (0, 1))))
    # Only keeps from before the first answer count, since later ones may follow from it.
    early = takewhile(lambda entry: entry.action != spot_state.ANSWER, state.in_force)
    keeps = [key for entry in early if entry.action == "keep" for key in entry.polygons]
    return found.with_keeps(np.isin(state.keys[rows], keeps))


def spot_sample(
    state: State, opinion: pd.DataFrame, ids: pd.Index, classes: Sequence[Label]
) -> SpotSample:
    """The answers over the same polygons as at `belief`."""
    answers, entries = spot_state.counted_answers(state), spot_state.draws(state)
    named = {key: label for key, label in answers.items() if label is not None}

    def places(keys: Sequence[int]) -> Indices:
        return state.places[np.array(keys, np.intp)]

    def as_draw(entry: Entry) -> Draw:
        drawn, chances = places(entry.polygons), np.array(entry.details["chances"])
        after = [key for e in entries if e.uid in entry.details["after"] for key in e.polygons]
        frame = np.isin(state.keys, state.view(entry.view).polygons)
        frame &= state.stack.indexes["polygon"].isin(opinion.index)
        earlier = np.flatnonzero(frame & np.isin(state.keys, after))
        return Draw(drawn[drawn >= 0], chances[drawn >= 0], frame, earlier)

    def unprompted(entry: Entry, stands_for: Floats) -> Indices:
        """The latest labels that owe nothing to this draw's answers."""
        own = {key: stands_for[state.places[key]] for key in entry.polygons if key in named}
        later = _prompted(state, own)
        before = replace(state, entries=[e for e in state.entries if e.uid not in later])
        codes, edits = _codes_in(before, classes), state.edits(entry.view)
        # The user may also have carried the answers into the layer.
        decided = {key for e in before.in_force if e.action in VERDICTS for key in e.polygons}
        if (edited := [*edits.relabelled - decided]) and own.keys() & edited:
            seen = (state.today(entry.view, state.seen(entry, key)) for key in edited)
            codes[places(edited)] = _coded(seen, classes)
        return codes

    told = np.full(len(state.keys), ABSENT)
    told[places([*named])] = _coded(named.values(), classes)
    shares, stand_for = weights([*map(as_draw, entries)], np.isin(state.keys, [*answers]))
    bases = np.array([*map(unprompted, entries, stand_for / shares.clip(1e-12))])
    rows = positions(state.stack, ids)
    believed = belief(state, opinion, ids, classes)
    return SpotSample(believed, told[rows], shares[:, rows], stand_for[:, rows], bases[:, rows])


def _coded(labels: Iterable[Label | None], classes: Sequence[Label]) -> Indices:
    codes = label_codes(labels, classes)
    return np.where(codes < 0, len(classes), codes)


def _codes_in(state: State, classes: Sequence[Label]) -> Indices:
    codes = _coded(tables.labels(state), classes)
    codes[positions(state.stack, tables.changes(tables.current(state))[0])] = ABSENT
    return codes


def _prompted(state: State, stands_for: dict[int, float]) -> set[str]:
    """The verdicts from the first that acted on an answer, given the weight of each answered key.

    Mending just the sampled errors would hide all the others that they stand for. It shows in
    verdicts that fall on answered polygons more often than chance would have them.
    """
    answered, verdicts, rows = set[int](), [], []
    for entry in state.in_force:
        if entry.action == spot_state.ANSWER:
            answered |= stands_for.keys() & entry.polygons
        elif entry.action in VERDICTS and answered:
            met = answered.intersection(entry.polygons)
            verdicts.append(entry)
            rows.append([len(entry.polygons), len(met), sum(map(stands_for.__getitem__, met))])
    onwards = np.cumsum(rows[::-1], axis=0)[::-1]
    for place, (entry, (decided, met, weight)) in enumerate(zip(verdicts, onwards, strict=True)):
        if rows[place][1] and (
            entry.reason == spot_state.APPLIED
            or weight > decided + 2 * np.sqrt(decided * weight / met)
        ):
            return {later.uid for later in verdicts[place:]}
    return set()
