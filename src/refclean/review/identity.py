"""Recognise the polygons of a review file in a stack, however the layer was edited since."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple
from zlib import crc32

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from numpy.typing import NDArray

from refclean.core.types import Geometries
from refclean.errors import ReferenceDataError
from refclean.rasters.ground import unit_lengths
from refclean.reference.labels import Label
from refclean.reference.numbers import mostly_numbers, numbers
from refclean.stacks.stack import user_table

#: Two outlines are one polygon if they are nowhere further apart than both of these. That
#: forgives reprojection and rounding, and not a redrawing.
TOLERANCE_METRES = 0.25
TOLERANCE_OF_WIDTH = 0.02
#: An outline has not moved at all if it is within this share of the tolerance.
_UNMOVED = 0.01
#: A class was renamed if this share of its polygons got one new name. That allows for a few other
#: edits made at the same time, and not for a class that was split.
_RENAMED_SHARE = 0.8
#: Fewer polygons that all join a class that was there before are corrections, and no renaming.
_LEAST_MERGED = 3


class Record(NamedTuple):
    """A polygon as it stood when a review first saw it. ``attributes`` has a checksum a cell."""

    id: Label
    label: Label | None
    attributes: str
    geometry: bytes | None
    crs: str


class _Pair(NamedTuple):
    """The places of a stored and a current polygon that may be one."""

    old: int
    new: int
    unmoved: bool = False


def records_of(stack: xr.Dataset) -> list[Record]:
    """Describe every polygon of a stack."""
    table = user_table(stack)
    outlines: Sequence[bytes | None] = [None] * len(table)
    if "geometry" in stack:
        shapes = stack["geometry"].values.copy()
        shapes[shapely.is_empty(shapes)] = None
        outlines = shapely.to_wkb(shapes)
        table = table.drop(columns="geometry")
    cells = [
        [f"{crc32(f'{name}={value}'.encode()):08x}" for value in reading]
        for name, column in table.items()
        for reading in _readings(column)
    ]
    digests = [" ".join(row) for row in zip(*cells, strict=True)] or [""] * len(table)
    labels = [None if pd.isna(label) else label for label in stack["label"].values.tolist()]
    rows = zip(table.index.tolist(), labels, digests, outlines, strict=True)
    return [Record(*row, stack.attrs["crs"]) for row in rows]


def _readings(column: pd.Series) -> Iterator[pd.Series]:
    """A column, and what the checksums of a version 1 file were made from if that differs.

    Then, whatever could be read as numbers was, and times of several zones were put in UTC.
    """
    yield column
    if pd.api.types.infer_dtype(column) == "datetime":
        yield pd.to_datetime(column, utc=True)
    elif column.dtype != np.int64 and mostly_numbers(column):
        with suppress(ReferenceDataError):
            values = pd.Series(numbers(column))
            if (values % 1 == 0).all():
                yield values.map(int)
            elif column.dtype.kind != "f":
                yield values


def match(stored: Sequence[Record], current: Sequence[Record]) -> NDArray[np.intp]:
    """Give each current polygon the place of its stored record, or -1. No record is used twice.

    Polygons are matched by outline, and those left over by id where either side has no outline.
    Among polygons with one outline, the number of equal attributes decides, then the
    label, then which has not moved at all, then the id.
    """

    def likeness(pair: _Pair) -> tuple[int, ...]:
        old, new = stored[pair.old], current[pair.new]
        cells = len(set(old.attributes.split()) & set(new.attributes.split()))
        same = cells, str(old.label) == str(new.label)
        return *same, pair.unmoved, str(old.id) == str(new.id), -pair.old, -pair.new

    found, taken = np.full(len(current), -1), set()
    for pairs in same_outline(stored, current), _same_name(stored, current):
        for old, new, _ in sorted(pairs, key=likeness, reverse=True):
            if old not in taken and found[new] < 0:
                found[new] = old
                taken.add(old)
    return found


def match_by_id(stored: Sequence[Record], current: Sequence[Record]) -> NDArray[np.intp]:
    """As `match`, and then by id for outlines that were redrawn on the same ground.

    That is so if the two share half of the smaller one, or if no stored outline is nearer. Ids
    that were dealt anew so match nothing.
    """
    found = match(stored, current)
    taken = set(found.tolist())
    latest = {str(record.id): place for place, record in enumerate(stored) if place not in taken}
    olds = np.array([latest.get(str(record.id), -1) for record in current])
    news = np.flatnonzero((found < 0) & (olds >= 0))
    shapes = shapely.make_valid(_shapes_in(current[0].crs, stored))
    old, new = shapes[olds[news]], shapely.make_valid(_shapes_in(current[0].crs, current))[news]
    shared = shapely.area(shapely.intersection(old, new))
    same = 2 * shared > np.minimum(shapely.area(old), shapely.area(new))
    tree, middles = shapely.STRtree(shapely.centroid(shapes)), shapely.centroid(new)
    which, nearest = tree.query_nearest(middles)
    same[which[nearest == olds[news[which]]]] = True
    if 2 * same.sum() >= len(same):  # Or some are merely the nearest of what is far away.
        found[news[same]] = olds[news[same]]
    return found


def is_another_study(
    stored: Sequence[Record],
    current: Sequence[Record],
    found: NDArray[np.intp],
    corrections: set[tuple[int, str]],
) -> bool:
    """Whether the matches are no more than unrelated polygons would give.

    Outlines do not agree by chance, but row numbers and labels do. ``corrections`` are the places
    in ``stored`` and the folded labels of the review's relabels, which the table may have taken on.
    """
    pairs = [(old, stored[old], current[new]) for new, old in enumerate(found.tolist()) if old >= 0]
    if any(old.geometry and new.geometry for _, old, new in pairs):
        return False
    labels = [(o.label, n.label) for k, o, n in pairs if (k, folded(n.label)) not in corrections]
    lasting = {folded(old) for old, new in labels if folded(old) == folded(new)}
    moves = [(old, new) for old, new in labels if folded(old) != folded(new)]
    renamed = renames(moves, lasting, {folded(new.label) for new in current})
    agreeing = len(pairs) - sum(renamed.get(folded(old), "") != new for old, new in moves)
    shared_ids = {str(old.id) for old in stored} & {str(new.id) for new in current}
    return len(moves) == len(pairs) or agreeing < 0.75 * len(shared_ids)


def renames(
    moves: Iterable[tuple[Label | None, Label | None]], lasting: set[str], classes: set[str]
) -> dict[str, Label | None]:
    """Find the heir of each class that lost all its polygons, or None if it has no clear one.

    ``moves`` has the old and new label of each polygon that changed. ``lasting`` are the classes
    that kept a polygon, and ``classes`` all that there are now, both folded.
    """
    heirs: dict[str, Counter[Label | None]] = defaultdict(Counter)
    for (old, new), count in Counter(moves).items():
        heirs[folded(old)][new] += count
    renamed = {}
    for name in heirs.keys() - lasting - {""}:
        heir, count = heirs[name].most_common(1)[0]
        is_new = folded(heir) not in lasting | heirs.keys()
        is_clear = count >= _RENAMED_SHARE * heirs[name].total() and name not in classes
        renamed[name] = heir if is_clear and (is_new or count >= _LEAST_MERGED) else None
    return renamed


def folded(label: Label | None) -> str:
    """A label whatever its letter case, and whether it was read as a number or as text."""
    return "" if label is None else str(label).casefold()


def _same_name(stored: Sequence[Record], current: Sequence[Record]) -> Iterator[_Pair]:
    """Two rows of tables need one id. A row that has lost or gained its outline, one label too."""
    places = defaultdict(list)
    for place, old in enumerate(stored):
        places[str(old.id)].append(place)
    for place, new in enumerate(current):
        for old_place in places[str(new.id)]:
            old = stored[old_place]
            missing = (old.geometry is None) + (new.geometry is None)
            if missing == 2 or (missing == 1 and folded(old.label) == folded(new.label)):
                yield _Pair(old_place, place)


def same_outline(stored: Sequence[Record], current: Sequence[Record]) -> Iterator[_Pair]:
    """Every stored and current polygon that are drawn alike. The current ones share a CRS."""
    crs = current[0].crs
    old, new = _shapes_in(crs, stored), _shapes_in(crs, current)
    tolerance = _tolerances(new, crs)
    # Outlines that are this close have bounding boxes with corners this close.
    corners = [shapely.points(shapely.bounds(shapes)[:, :2]) for shapes in (old, new)]
    corners[0][shapely.is_missing(old)] = corners[1][shapely.is_missing(new)] = None
    news, olds = shapely.STRtree(corners[0]).query(corners[1], "dwithin", 2 * tolerance)
    close = shapely.equals_exact(old[olds], new[news], tolerance[news])
    # Comparing vertex by vertex settles nearly all pairs; the full distance is quadratic.
    rest = ~close
    close[rest] = (
        shapely.hausdorff_distance(old[olds[rest]], new[news[rest]]) <= tolerance[news[rest]]
    )
    olds, news = olds[close], news[close]
    unmoved = shapely.equals_exact(old[olds], new[news], _UNMOVED * tolerance[news])
    return map(_Pair, olds.tolist(), news.tolist(), unmoved.tolist())


def _shapes_in(crs: str, records: Sequence[Record]) -> Geometries:
    shapes = shapely.from_wkb(np.array([record.geometry for record in records], dtype=object))
    for system in {record.crs for record in records}:
        if system and crs and system != crs:
            places = np.array([record.crs == system for record in records])
            shapes[places] = gpd.GeoSeries(shapes[places], crs=system).to_crs(crs).to_numpy()
    shapes[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = None
    return np.asarray(shapes)


def _tolerances(shapes: Geometries, crs: str) -> NDArray[np.float64]:
    bounds = np.nan_to_num(shapely.bounds(shapes))
    by_width = TOLERANCE_OF_WIDTH * (bounds[:, 2:] - bounds[:, :2]).max(axis=1)
    if not crs:
        return np.asarray(by_width)
    limit = TOLERANCE_METRES / unit_lengths(bounds[:, :2], crs).max(axis=1)
    return np.where(by_width > 0, np.minimum(by_width, limit), limit)
