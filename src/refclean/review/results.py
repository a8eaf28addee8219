"""The layouts and scores beside a review's log, each shown only for what it was made from."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from refclean.comparison.arms import Cleaning
from refclean.comparison.result import Comparison
from refclean.core.digest import digest
from refclean.core.types import Indices
from refclean.errors import OptionError, ReviewFileError, StackError, choices
from refclean.reference.labels import Label
from refclean.reference.legend import colour_attrs, own_colours
from refclean.review import spot_state, tables, version_1
from refclean.review.identity import folded
from refclean.review.log import Log, in_view
from refclean.review.state import Result, State
from refclean.stacks.digests import digest_of
from refclean.stacks.samples import Samples
from refclean.stacks.stack import column, positions

logger = logging.getLogger(__name__)

_HISTORY = [
    *("round", "model", "flagged", "relabelled", "trimmed"),
    *("kappa_original", "kappa_cleaned", "kappa_random"),
    *("gain", "low", "high", "gain_own", "verdict", "repeats", "protocol", "validation"),
]


class LayoutSettings(NamedTuple):
    perplexity: float
    exclude: list[Label]


# Layouts


def remember_layout(
    log: Log,
    state: State,
    layout: xr.DataArray,
    flagged: pd.DataFrame | None,
    settings: LayoutSettings,
) -> None:
    """``flagged`` are points that show only once the round has ended."""
    points = pd.concat([layout.to_pandas(), flagged])
    with _unless_read_only("layout"), log.adding(pixels=True) as (now, new):
        if now.present.pixels is state.present.pixels:  # Or the stack has changed meanwhile.
            content = {
                "view": (view := in_view(now, new)),
                "settings": settings._asdict(),
                "perplexity": float(layout.attrs["perplexity"]),
                "polygons": now.keys[positions(now.stack, points.index)].tolist(),
                "points": points.to_numpy().tolist(),
                "flagged": len(points) - len(layout),
            }
            new.results.append(Result("layout", state.round, "", json.dumps(content), view))


def layout_rounds(state: State) -> list[int]:
    return sorted(_layouts(state))


def layout(state: State, round: int, *, with_flags: bool = False) -> xr.DataArray:
    """A round's stored points, with the labels that they had at its end."""
    stored = _layouts(state)
    if round not in stored:
        others = choices(round, sorted(stored)) if stored else "Call review.layout() in each round."
        raise OptionError(f"Round {round} has no layout of these pixels. {others}")
    result, places = stored[round]
    places = places.copy()
    if round == state.round and not with_flags:
        places[len(places) - result.content.get("flagged", 0) :] = -1
    rows = np.argsort(places)[np.count_nonzero(places < 0) :]
    ended = state.at_end_of(round)
    coords = {"polygon": state.stack["polygon"].values[places[rows]], "axis": ["x", "y"]}
    points = xr.DataArray(np.array(result.content["points"])[rows], coords, list(coords), "layout")
    labels = tables.labels(ended).to_numpy()[places[rows]]
    return points.assign_coords(label=("polygon", labels)).assign_attrs(
        perplexity=result.content["perplexity"],
        exclude=_settings(state, result).exclude,
        round=round,
        **colour_attrs(own_colours(state.stack)),
        classes=list(dict.fromkeys([*state.classes, *ended.classes])),
    )


def settings_of(state: State) -> LayoutSettings:
    """What this round's layout was asked for."""
    return _settings(state, _layouts(state)[state.round][0])


def layout_settings(state: State) -> LayoutSettings:
    """What the latest layout was asked for, on whatever pixels."""
    stored = [result for result in state.results if result.kind == "layout"]
    return _settings(state, stored[-1]) if stored else LayoutSettings(30.0, [])


def _settings(state: State, layout: Result) -> LayoutSettings:
    asked, view = layout.content["settings"], layout.content.get("view", "")
    excluded = {folded(state.today(view, label)) for label in asked["exclude"]}
    classes = [label for label in state.classes if folded(label) in excluded]
    return LayoutSettings(asked["perplexity"], sorted(classes, key=str))


def _layouts(state: State) -> dict[int, tuple[Result, Indices]]:
    """Each round's latest layout of these pixels, and the place in the stack of each point.

    A point whose polygon is gone or has other pixels now has the place -1. A layout in which
    most polygons have other pixels is one of another image.
    """
    found = {}
    for result in (result for result in state.results if result.kind == "layout"):
        keys = result.content["polygons"]
        places = state.places[keys]
        if result.digest:
            same = ~np.isin(keys, [*state.present.other_pixels(state.view(result.content["view"]))])
        else:
            same = np.full(len(places), version_1.layout_holds(state, result))
        if 2 * np.count_nonzero(same & (places >= 0)) > np.count_nonzero(places >= 0):
            found[result.round] = result, np.where(same, places, -1)
    return found


# Scores


def cleaning_of(state: State, samples: Samples) -> Cleaning:
    return Cleaning.of(samples, *tables.changes(tables.current(state)), state.dropped)


def remember_scores(log: Log, state: State, comparison: Comparison) -> None:
    """``state`` is that at the start of the comparison."""
    group_by = comparison.protocol.group_by
    with _unless_read_only("comparison"), log.adding(pixels=True) as (now, new):
        if now.present.pixels is state.present.pixels:  # Or the stack has changed meanwhile.
            made_from = {
                "view": (view := in_view(now, new)),
                "changes": _changes_of(state),
                "group_by": group_by,
                "groups": groups_of(now, group_by),
            }
            for model, settings in comparison.settings.items():
                text = json.dumps(comparison.summary(model) | made_from | {"settings": settings})
                new.results.append(
                    Result("scores", state.round, model, text, digest(view, settings))
                )


def history(state: State, like: Comparison | None) -> pd.DataFrame:
    """The recorded scores that are of this stack, and of their round's final decisions."""
    ended = cache(state.at_end_of)
    groups, changes = (
        cache(partial(groups_of, state)),
        cache(lambda round: _changes_of(ended(round))),
    )
    rows = []
    for result in (result for result in state.results if result.kind == "scores"):
        row = {"round": result.round, "model": result.name, **result.content}
        if not result.digest:
            if not state.legend.heirs:
                rows += version_1.scores_that_hold(ended(result.round), row)
        elif (
            state.present.is_as_in(state.view(row["view"]))
            and row["groups"] == groups(row["group_by"])
            and row["changes"] == changes(result.round)
        ):
            rows.append(row)
    if like is None:
        latest = {(row["model"], row["protocol"]): row["settings"] for row in rows}
        rows = [row for row in rows if row["settings"] == latest[row["model"], row["protocol"]]]
    else:
        rows = [row for row in rows if row["settings"] == like.settings.get(row["model"])]
    # Version 1 left out the decisions on polygons without pixels.
    rows = [row | tables.tally(ended(row["round"]))._asdict() for row in rows]
    table = pd.DataFrame(rows, columns=_HISTORY).drop_duplicates(["round", "model"], keep="last")
    return table.set_index(["round", "model"]).sort_index()


def groups_of(state: State, group_by: str | None) -> str | None:
    """A digest of the column that a comparison splits by, if the stack has it."""
    with suppress(StackError):
        if group_by is not None:
            values = column(state.stack, group_by).to_numpy().astype(str)
            return digest(values[np.argsort(state.keys, kind="stable")])
    return None


def _changes_of(state: State) -> str:
    """A digest of the decisions and answers that change a comparison."""
    changes = {key: e.outcome for key, e in state.decided.items() if e.action != "keep"}
    answers = filter(None, [spot_state.answers_digest(state)])
    return digest(changes, *sorted(state.legend.heirs.items()), *answers, *_trims_of(state))


def _trims_of(state: State) -> list[tuple[int, str]]:
    return sorted((key, digest(entry.cut)) for key, entry in state.trims.items())


# Results that the user hands back


def decisions_of(state: State) -> str:
    """A digest of all that the decisions and the spot check tell a ranking."""
    decided = {int(state.places[key]): entry.outcome for key, entry in state.decided.items()}
    disputed = sorted(state.places[list(state.disputed)].tolist())
    return digest(decided, disputed, spot_state.answers_digest(state), *_trims_of(state))


def is_current(state: State, result: Comparison | pd.DataFrame | xr.DataArray) -> bool:
    delivered = state.digest
    if isinstance(result, Comparison):
        cleaning = cleaning_of(state, Samples.of(state.stack))
        then = result.made_from, result.cleaning.changes, result.answers_digest
        now = delivered, cleaning.changes, spot_state.answers_digest(state)
        return then == now and np.array_equal(result.cleaning.dropped, cleaning.dropped)
    made_from = result.attrs.get("made_from")
    if isinstance(result, pd.DataFrame):
        decisions = result.attrs.get("decisions", decisions_of(state.at_end_of(0)))
        return (made_from, decisions) == (delivered, decisions_of(state))
    # A sweep shows a stack and no decisions, so it may be of any round's.
    rounds = range(state.round, -1, -1)
    return any(made_from == digest_of(tables.cleaned(state.at_end_of(k))) for k in rounds)


@contextmanager
def _unless_read_only(what: str) -> Iterator[None]:
    """A result can be computed again, so a file that cannot be written to is no error."""
    try:
        yield
    except ReviewFileError as error:
        logger.warning("The %s was not saved. %s", what, error)
