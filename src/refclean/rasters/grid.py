"""The grid of a cube: where its pixels lie on the ground."""

from functools import lru_cache
from typing import Any

import numpy as np
import pyproj
import rioxarray  # noqa: F401  (registers the .rio accessor)
import xarray as xr
from affine import Affine
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from refclean.errors import OptionError, RasterError
from refclean.rasters.band_coords import along_band

#: What the axes of an array are called, in lower case.
AXIS_NAMES = dict.fromkeys(["x", "lon", "longitude", "easting"], "x")
AXIS_NAMES |= dict.fromkeys(["y", "lat", "latitude", "northing"], "y")
# In pixels. Coordinates stored as float32 are uneven by a few hundredths of one.
_EVEN_ENOUGH = 0.1
_ROUNDING = 1e-6


def on_grid(array: Any, geobox: GeoBox, **band_coords: Any) -> xr.DataArray:
    """Georeference a ``(band, y, x)`` or ``(y, x)`` array.

    ``x`` and ``y`` are the pixel centres. On a rotated grid, where no such axes exist, they
    count columns and rows from the corner that the stored transform describes.
    """
    transform = geobox.transform
    axes = Affine.identity() if _is_rotated(transform) else transform
    coords = {
        "y": axes.f + axes.e * (np.arange(geobox.height) + 0.5),
        "x": axes.c + axes.a * (np.arange(geobox.width) + 0.5),
        **along_band(band_coords),
    }
    placed = xr.DataArray(array, coords, dims=("band", "y", "x")[-array.ndim :])
    placed.name = None
    if geobox.crs is not None:
        placed.rio.write_crs(geobox.crs.wkt, inplace=True)
    return placed.rio.write_transform(transform, inplace=True)


def geobox_of(cube: xr.DataArray) -> GeoBox:
    """Return the shape, transform and CRS of a cube or map, also after it has been sliced.

    Slicing leaves the stored transform as it was, so the coordinates have the last word.
    """
    stored = _stored_transform(cube)
    if _is_rotated(stored) and "xc" in cube.coords:
        # rioxarray gives a rotated file two-dimensional coordinates.
        cols, rows = moved(~stored, cube["xc"].values, cube["yc"].values)
        cols, rows = cols[0], rows[:, 0]
    else:
        axes = Affine.identity() if _is_rotated(stored) else stored
        cols = _in_pixels(cube, "x", axes.c, axes.a)
        rows = _in_pixels(cube, "y", axes.f, axes.e)
    (left, across), (top, down) = _edge_and_step(cols, "x"), _edge_and_step(rows, "y")
    transform = stored @ Affine(across, 0, left, 0, down, top)
    return GeoBox((len(rows), len(cols)), transform, earth_crs(cube.rio.crs))


def moved(transform: Affine, x: Any, y: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Apply a transform to arrays of coordinates."""
    a, b, c, d, e, f = transform[:6]
    return a * x + b * y + c, d * x + e * y + f


def reprojected(x: Any, y: Any, crs: Any, target: Any) -> tuple[Any, Any]:
    """Bring arrays of coordinates into another CRS. Where either is unknown, they stay."""
    if not crs or not target or crs == target:
        return x, y
    return pyproj.Transformer.from_crs(crs, target, always_xy=True).transform(x, y)


@lru_cache(16)
def full_turn(crs: Any) -> float:
    """How far along x the Earth repeats, as it does in degrees or Mercator. Elsewhere it is 0."""
    if (parsed := earth_crs(crs)) is None:
        return 0.0
    if parsed.is_geographic:
        return round(2 * np.pi / parsed.axis_info[0].unit_conversion_factor, 6)
    x = np.array(reprojected([10.2, 10.3] * 2, [0, 0, 50, 50], parsed.geodetic_crs, parsed)[0])
    upright = np.isfinite(x).all() and np.allclose(x[:2], x[2:], rtol=0, atol=1e-3)
    return float(abs(x[1] - x[0]) * 10 * full_turn(parsed.geodetic_crs)) if upright else 0.0


def turns_to(grid: GeoBox, x: Any) -> Any:
    """What to add to x in a grid's CRS to count it as the grid does, as from 0 to 360 degrees."""
    middle, turn = (grid.transform @ (grid.width / 2, grid.height / 2))[0], full_turn(grid.crs)
    return turn and turn * np.nan_to_num(np.ceil((middle - x) / turn - 0.5), posinf=0, neginf=0)


def earth_crs(crs: Any) -> pyproj.CRS | None:
    """Parse a CRS. The placeholders that formats write for "none" give None."""
    if not crs:
        return None
    try:
        parsed = pyproj.CRS.from_user_input(crs.to_wkt() if hasattr(crs, "to_wkt") else crs)
    except pyproj.exceptions.CRSError as error:
        raise OptionError(
            f"crs={crs!r} is not a CRS. Give one such as 'EPSG:32633'.", option="crs"
        ) from error
    # odc-geo cannot read a compound CRS that goes by its codes, as in "EPSG:3857+5773".
    parsed = pyproj.CRS(parsed.to_wkt()) if parsed.is_compound else parsed
    return None if parsed.is_engineering or parsed.name.startswith("Undefined") else parsed


def _is_rotated(transform: Affine) -> bool:
    return bool(transform.b or transform.d)


def _stored_transform(cube: xr.DataArray) -> Affine:
    mapping = cube.coords.get(cube.rio.grid_mapping)
    if mapping is None or "GeoTransform" not in mapping.attrs:
        return Affine.identity()
    return Affine.from_gdal(*map(float, mapping.attrs["GeoTransform"].split()))


def _in_pixels(cube: xr.DataArray, dim: str, origin: float, size: float) -> NDArray[np.float64]:
    if dim not in cube.coords:
        return np.arange(0.5, cube.sizes[dim], dtype=np.float64)
    centres = np.array(cube[dim].values, dtype=np.float64, ndmin=1)
    return (centres - origin) / size


def _edge_and_step(centres: NDArray[np.float64], dim: str) -> tuple[float, float]:
    if not len(centres):
        raise RasterError(
            f"The cube has no pixels along {dim}. In .sel({dim}=slice(a, b)), a and b must come "
            "in the order of the coordinates, which for y is usually north first."
        )
    step = (centres[-1] - centres[0]) / (len(centres) - 1) if len(centres) > 1 else 1.0
    even = centres[0] + step * np.arange(len(centres))
    if not step or np.abs(centres - even).max() > _EVEN_ENOUGH * abs(step):
        raise RasterError(
            f"The cube's {dim} coordinates are not evenly spaced, so it is not a grid. "
            "Cut cubes with slices, not with lists of rows or columns."
        )
    step = _snapped(step) or step
    return _snapped(centres[0] - step / 2), step


def _snapped(pixels: float) -> float:
    """Undo the rounding error in what is a whole or half number of stored pixels."""
    nearest = round(2 * pixels) / 2
    return nearest if abs(pixels - nearest) < _ROUNDING else float(pixels)
