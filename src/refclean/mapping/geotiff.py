"""Write a class map as a cloud-optimised GeoTIFF."""

import warnings
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import rasterio
import rasterio.shutil
import xarray as xr
from numpy.typing import NDArray
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.windows import Window

from refclean.data.cube import geobox_of, source_files
from refclean.data.labels import Label
from refclean.data.legend import class_colours
from refclean.data.output import checked_target, draft_of
from refclean.data.sources import one_blas_thread
from refclean.errors import OutputError
from refclean.mapping.model import NODATA

_SOFTWARE = {"TIFFTAG_SOFTWARE": "refclean"}


def write_map(map: xr.DataArray, path: str | PathLike[str], *, overwrite: bool = False) -> Path:
    """Compute a map chunk by chunk into a cloud-optimised GeoTIFF.

    The file has nodata 0, a colour table, and each class's name in the band tag ``CLASS_<code>``.
    It appears whole or not at all.

    Parameters
    ----------
    map
        From `Model.predict`.
    path
        An earlier map there is replaced, and another file only with ``overwrite``. An input
        never is.
    """
    if not isinstance(map, xr.DataArray) or "legend" not in map.attrs or map.ndim != 2:
        raise OutputError("write_map needs a (y, x) map with its legend, from model.predict(cube).")
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        inputs = source_files(map)
        target = checked_target(path, inputs=inputs, is_ours=_is_map, overwrite=overwrite)
        with draft_of(target) as draft:
            tiles = draft.with_name(f"tiles-{draft.name}")
            _write_tiles(map.transpose("y", "x"), tiles)
            rasterio.shutil.copy(
                tiles,
                draft,
                driver="COG",
                compress="deflate",
                resampling="mode",
                bigtiff="if_safer",
            )
    return target


def _write_tiles(map: xr.DataArray, path: Path) -> None:
    legend: dict[int, Label] = map.attrs["legend"]
    grid, dtype = geobox_of(map), np.min_scalar_type(max(legend))
    colours = class_colours(list(legend.values()))
    table = {code: (*bytes.fromhex(colours[label][1:]), 255) for code, label in legend.items()}
    profile = {
        "width": grid.width,
        "height": grid.height,
        "transform": grid.transform,
        "crs": grid.crs and grid.crs.wkt,
    }
    with rasterio.open(
        path, "w", "GTiff", count=1, dtype=dtype, nodata=NODATA, tiled=True, **profile
    ) as raster:
        raster.write_colormap(1, {NODATA: (0, 0, 0, 0), **table})
        raster.set_band_description(1, "class")
        raster.update_tags(**_SOFTWARE)
        raster.update_tags(1, **{f"CLASS_{code}": label for code, label in legend.items()})
        codes = da.asarray(map.fillna(NODATA).data).astype(dtype)
        with one_blas_thread():
            da.store(codes, _Band(raster), lock=True, scheduler="threads")  # type: ignore[arg-type]


class _Band:
    """The first band of an open raster, as something that Dask can store into."""

    def __init__(self, raster: Any) -> None:
        self._raster = raster

    def __setitem__(self, key: tuple[slice, slice], codes: NDArray[np.integer]) -> None:
        self._raster.write(codes, 1, window=Window.from_slices(*key))


def _is_map(path: Path) -> bool:
    with suppress(RasterioIOError), rasterio.open(path) as raster:
        return bool(_SOFTWARE.items() <= raster.tags().items())
    return False
