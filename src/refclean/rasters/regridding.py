"""Reading a cube at places on the ground, and so on another grid."""

from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from refclean.core.types import Indices, Values
from refclean.rasters.chunks import pick_pixels
from refclean.rasters.grid import full_turn, moved, reprojected, turns_to
from refclean.rasters.sources import Source, lazy

# A straight edge bends in another CRS, so it is followed in so many steps.
_OUTLINE_STEPS = 32


def regrid(array: da.Array, grid: GeoBox, target: GeoBox, chunks: Any) -> da.Array:
    """Give each pixel of the target grid the values under its centre."""
    return lazy(_Regridded(array, grid, target, (len(array), *target.shape)), chunks)


def same_grid(grid: GeoBox, other: GeoBox) -> bool:
    """Tell whether two grids have the same pixels, to a thousandth of one."""
    corners = np.array([[0, grid.width, 0], [0, 0, grid.height]])
    shifted = moved(~other.transform @ grid.transform, *corners)
    in_place = np.allclose(shifted, corners, rtol=0, atol=1e-3)
    return bool(grid.shape == other.shape and grid.crs == other.crs and in_place)


def outline_on(target: GeoBox, grid: GeoBox) -> shapely.Polygon | None:
    """A grid's outline in the columns and rows of the target, or None if it lies off that."""
    if (grid.crs is None) != (target.crs is None):
        return None
    ring = shapely.segmentize(_box(grid), max(grid.shape) / _OUTLINE_STEPS)
    x, y = moved(grid.transform, *shapely.get_coordinates(ring).T)
    x, y = reprojected(x, y, grid.crs, target.crs)
    x, y = (axis[np.isfinite(x)] for axis in (x, y))
    if len(x) and (turn := full_turn(target.crs)):
        x = np.unwrap(x, period=turn)
        x += turns_to(target, (x.min() + x.max()) / 2)
    outline = shapely.multipoints(np.column_stack(moved(~target.transform, x, y))).convex_hull
    return outline if outline.intersects(_box(target)) else None


def overlap(grid: GeoBox, other: GeoBox) -> bool:
    """Tell whether two grids share ground. One of the world has no outline on a local one."""
    return outline_on(grid, other) is not None or outline_on(other, grid) is not None


def values_under(
    array: da.Array, grid: GeoBox, x: Any, y: Any, crs: Any, *, at_once: int | None = None
) -> Values:
    """Read ``(band, place)`` values at places in any CRS, with NaN off the grid's edge."""
    x, y = reprojected(x, y, crs, grid.crs)
    # A place on the edge between two pixels must not fall either way by rounding.
    with np.errstate(invalid="ignore"):
        cols, rows = np.floor(np.add(moved(~grid.transform, x + turns_to(grid, x), y), 1e-6))
    inside = (cols >= 0) & (cols < grid.width) & (rows >= 0) & (rows < grid.height)
    rows, cols = rows[inside].astype(np.intp), cols[inside].astype(np.intp)
    values = np.full((len(inside), len(array)), np.nan, np.float32)
    values[inside] = pick_pixels(array, rows, cols, at_once=at_once)
    return values.T


def _box(grid: GeoBox) -> shapely.Polygon:
    return shapely.box(0, 0, grid.width, grid.height)


@dataclass(eq=False)
class _Regridded(Source):
    array: da.Array
    grid: GeoBox
    target: GeoBox
    shape: tuple[int, ...]

    def window(self, bands: Indices, rows: slice, cols: slice) -> Values:
        if np.array_equal(bands, range(len(self.array))):
            return super().window(bands, rows, cols)
        some = _Regridded(self.array[bands], self.grid, self.target, (len(bands), *self.shape[1:]))
        return some.window(np.arange(len(bands)), rows, cols)

    def pixels(self, rows: Indices, cols: Indices) -> Values:
        x, y = moved(self.target.transform, cols + 0.5, rows + 0.5)
        values = values_under(self.array, self.grid, x, y, self.target.crs, at_once=1)
        return np.ascontiguousarray(values)
