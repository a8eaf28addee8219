"""Which columns of a pixel table are bands, when the user has not said.

A model that is given a position, a row number or a class code scores well and has learnt nothing.
So a column is taken or passed over only on evidence, and one that stays in doubt is an error.
"""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from refclean.core.findings import note
from refclean.core.types import Indices
from refclean.errors import OptionError, listing
from refclean.reference.columns import COORDINATE_NAMES, bare_name, plain_name
from refclean.reference.numbers import mostly_numbers, numbers

_NOT_BANDS = {name for pair in COORDINATE_NAMES for name in pair} | {
    *("row", "col", "column", "line", "sample", "cell", "pixel", "scan", "index", "level 0"),
    *("fid", "oid", "objectid", "pointid", "coverage fraction", "coords.x1", "coords.x2"),
}
_WORDS_OF_PLACE_OR_ID = {
    *("id", "row", "col", "utm", "coord", "lon", "lat"),
    *("longitude", "latitude", "easting", "northing"),
}
_COLOURS = {"blue", "green", "red", "red edge", "rededge", "nir", "swir"}
# Fewer rows than this can count up, or follow the label, by chance.
_ENOUGH_ROWS = 8
_FOLLOWS = "follows the label"


def guess_bands(
    table: pd.DataFrame,
    per_polygon: Collection[str],
    owner: Indices,
    labels: NDArray[np.object_],
    *,
    has_gaps: bool,
) -> list[str]:
    """Choose among a table's columns, given each row's polygon and label.

    ``per_polygon`` names the columns that have one value in each polygon. A table that
    ``has_gaps`` is a series, in which most cells may be empty.
    """
    # A band with one mistyped cell must raise an error, and not vanish here.
    numeric = [name for name in table if mostly_numbers(table[name])]
    bands = [name for name in numeric if not _is_named_as_no_band(name)]
    varying = [name for name in bands if name not in per_polygon]
    series = _in_series(bands, varying or bands)
    colours = {name for name in bands if bare_name(name) in _COLOURS}
    if varying:
        constant = [] if series else [name for name in bands if table[name].nunique() < 2]
        taken = {*varying, *series, *colours, *constant}
        bands = [name for name in bands if name in taken]

    doubts = {}
    for name in (
        name for name in bands if name not in colours and not (varying and name in series)
    ):
        values = pd.Series(numbers(table[name]))
        if name not in series and (doubt := _doubt(name, values, owner, has_gaps)):
            doubts[name] = doubt
        elif not varying and _is_class_code(values, labels):
            doubts[name] = _FOLLOWS
        elif not varying and series and name not in series:
            doubts[name] = "may describe the polygon"
    # Where every column follows the label, the polygons of a class are simply identical.
    if doubts and [*doubts.values()] != [_FOLLOWS] * len(bands):
        raise OptionError(
            "It is not clear which columns are bands: "
            + ", ".join(f"{name!r} {doubt}" for name, doubt in list(doubts.items())[:10])
            + ". Name the bands with bands=[...]. The other columns of numbers are "
            + f"{listing(name for name in bands if name not in doubts) or 'none'}.",
            option="bands",
        )
    if passed_over := [name for name in numeric if name not in bands]:
        note(
            f"Not taken as bands: {listing(passed_over)}.",
            fix="Choose others with bands=.",
            option="bands",
        )
    return bands


def _words(name: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return set(re.findall(r"[^\W\d_]+", spaced.casefold()))


def _is_named_as_no_band(name: str) -> bool:
    return (
        bare_name(name) in _NOT_BANDS
        or plain_name(name).startswith("unnamed")
        or bool(_words(name) & _WORDS_OF_PLACE_OR_ID and not re.search(r"\d", name))
    )


def _in_series(names: list[str], anchors: list[str]) -> set[str]:
    """Find names that differ only in a number, as ``B2`` and ``B3`` do, one being an anchor."""
    stems = pd.Series({n: re.sub(r"\d+(?:[.,]\d+|a$)?", "#", plain_name(n)) for n in names})
    return set(stems.index[stems.duplicated(keep=False) & stems.isin(stems[anchors])])


def _doubt(name: str, values: pd.Series, owner: Indices, has_gaps: bool) -> str:
    if _words(name) & {"x", "y", "no", "nr", *_WORDS_OF_PLACE_OR_ID}:
        return "is named like a coordinate or an id"
    if 0 < values.count() < len(values) / 2 and not has_gaps:
        return "is empty in most rows, which would be left out"
    if len(values) < _ENOUGH_ROWS:
        return ""
    by_polygon = values.groupby(owner)
    steps = values.sort_values().diff(), values.diff(), by_polygon.diff()
    if (values % 1 == 0).all() and any((step == 1).sum() > 0.7 * step.count() for step in steps):
        return "counts rows"
    # Metres from a distant origin, or degrees, hardly change across a plot.
    spread, size = (by_polygon.max() - by_polygon.min()).median(), values.abs().min()
    if (size > 1e5 and spread < 1e-2 * size) or 0 < spread < 1e-4 * size:
        return "looks like a coordinate"
    return ""


def _is_class_code(values: pd.Series, labels: NDArray[np.object_]) -> bool:
    in_class = values.groupby(labels).nunique()
    repeats = len(values) - len(in_class) >= _ENOUGH_ROWS / 2
    return bool(repeats and values.nunique() > 1 and in_class.max() == 1)
