"""The user's own columns: finding one by name, and keeping it clear of our names."""

import re
from collections.abc import Collection, Iterable

from refclean.errors import ReferenceDataError, choices

#: Usual names of coordinate columns, and whether they mean degrees.
COORDINATE_NAMES = {
    ("x", "y"): False,
    ("easting", "northing"): False,
    ("east", "north"): False,
    ("point x", "point y"): False,
    ("xcoord", "ycoord"): False,
    ("longitude", "latitude"): True,
    ("lon", "lat"): True,
    ("long", "lat"): True,
    ("lng", "lat"): True,
    ("decimallongitude", "decimallatitude"): True,
}

_PREFIX = "user_"


def find_column(columns: Iterable[str], name: object, option: str) -> str:
    """Return the column that an option names, whatever its letter case or outer spaces."""
    columns = list(columns)
    if str(name) in columns:
        return str(name)
    alike = [column for column in columns if plain_name(column) == plain_name(name)]
    if len(alike) == 1:
        return alike[0]
    fault = f"{option}={name!r} names no column" if name != "" else f"No {option} column is named"
    raise ReferenceDataError(f"{fault}. {choices(name, columns)}", option=option)


def plain_name(name: object) -> str:
    """Reduce a column name to what two spellings of it have in common."""
    return " ".join(str(name).replace("_", " ").split()).casefold()


def bare_name(column: str) -> str:
    """Drop a unit, as in ``Easting (m)``."""
    return plain_name(re.sub(r"[(\[].*", "", column))


def carried_name(name: str, ours: Collection[str]) -> str:
    """Prefix a column whose name we need.

    A name that already looks prefixed gets one more prefix, so `own_name` needs no record.
    """
    return _PREFIX + name if _stem(name) in ours else name


def own_name(carried: str, ours: Collection[str]) -> str:
    """Undo `carried_name`."""
    return carried.removeprefix(_PREFIX) if _stem(carried) in ours else carried


def _stem(name: str) -> str:
    return re.sub(f"^({_PREFIX})+", "", name)
