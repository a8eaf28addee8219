"""What holds along ``band`` in cubes and stacks alike: names, nodata and matching."""

from typing import Any, TypeVar

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from refclean.errors import RasterError, listing

#: The coordinates along ``band``, with the value that stands for "none".
BAND_COORDS: dict[str, Any] = {"band": "", "wavelength": np.nan, "fitted_by": "", "optional": False}

Banded = TypeVar("Banded", xr.DataArray, xr.Dataset)


def band_coord(banded: xr.DataArray | xr.Dataset, name: str) -> NDArray[Any]:
    """Return one of `BAND_COORDS`, filled with its "none" value if it is absent."""
    if name in banded.coords:
        return np.atleast_1d(banded.coords[name].values)
    return np.full(banded.sizes["band"], BAND_COORDS[name])


def optional_bands(banded: xr.DataArray | xr.Dataset) -> NDArray[np.bool_]:
    """Mark the bands in which NaN means that a feature is undefined, and not nodata."""
    return band_coord(banded, "optional").astype(bool)


def valid_pixels(
    values: NDArray[np.floating], optional: NDArray[np.bool_], axis: int
) -> NDArray[np.bool_]:
    """Mark the pixels that hold data, given values with their bands along ``axis``.

    A pixel needs a finite value in every band that is not optional. Where all bands are
    optional, it needs one in any of them.
    """
    finite = np.moveaxis(np.isfinite(values), axis, 0)
    if optional.all():
        return np.asarray(finite.any(axis=0))
    finite[optional] = True
    return np.asarray(finite.all(axis=0))


def band_positions(banded: xr.DataArray | xr.Dataset, like: xr.DataArray) -> NDArray[np.intp]:
    """Find each band of ``like`` by name, and check that it is the same quantity."""
    names, have = like["band"].values, banded.indexes["band"]
    found = have.get_indexer(names)
    if (found < 0).any():
        raise RasterError(
            f"The cube lacks the band {listing(names[found < 0].tolist())}. "
            f"Its bands are {listing(have)}. Make it in the same way as the first cube."
        )
    refitted = band_coord(banded, "fitted_by")[found] != band_coord(like, "fitted_by")
    if refitted.any():
        raise RasterError(
            f"The bands {listing(names[refitted].tolist(), most=3)} come from another fit of "
            "their transform, so their values mean something else. Fit once, and apply that "
            "fit to every cube: mnf = MNF(30).fit(first), then mnf.transform(other)."
        )
    return found


def match_bands(cube: Banded, like: xr.DataArray) -> Banded:
    """Give a cube the bands of ``like``, such as ``stack["band"]``, in that order."""
    return cube.isel(band=band_positions(cube, like))
