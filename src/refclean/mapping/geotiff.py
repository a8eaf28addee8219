"""Maps as cloud-optimised GeoTIFF files."""

import warnings
from contextlib import ExitStack, suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
import xarray as xr
from numpy.typing import NDArray
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.windows import Window
from tqdm.auto import tqdm

from refclean.data import engine
from refclean.data.cube import geobox_of, open_cube, source_files
from refclean.data.labels import Label, clean_labels
from refclean.data.legend import class_colours
from refclean.data.output import checked_target, draft_of
from refclean.data.sources import one_blas_thread
from refclean.errors import OutputError, RasterError
from refclean.mapping import qgis
from refclean.mapping.layers import NODATA, codes_of, legend_of

_SOFTWARE = {"TIFFTAG_SOFTWARE": "refclean"}
_CLASS_TAG = "CLASS_"


def write_map(
    map: xr.DataArray, path: str | PathLike[str], *, overwrite: bool = False, progress: bool = True
) -> Path:
    """Compute a map chunk by chunk into a cloud-optimised GeoTIFF, whole or not at all.

    A class map gets nodata 0, a colour table, each class's name in the band tag ``CLASS_<code>``,
    and a QGIS style (``.qml``) beside it. A layer such as confidence is written as float32.

    Parameters
    ----------
    map
        From `Model.predict`, `Model.confidence` or `Model.applicability`.
    path
        An earlier map there is replaced, and another file only with ``overwrite``. An input
        never is.
    progress
        Whether to show a progress bar for a long run.
    """
    if not isinstance(map, xr.DataArray) or map.dims != ("y", "x"):
        raise OutputError("write_map needs a (y, x) map, such as model.predict(cube).")
    if Path(path).suffix.lower() not in (".tif", ".tiff"):
        raise OutputError(f"A map is a GeoTIFF, so {path} should end in .tif.")
    legend = legend_of(map) if "legend" in map.attrs or map.dtype.kind == "u" else None
    rules: dict[str, Any] = {"inputs": source_files(map), "overwrite": overwrite}
    with ExitStack() as stack:
        stack.enter_context(_quietly())
        target = checked_target(path, is_ours=_is_map, **rules)
        if legend:
            style = checked_target(target.with_suffix(".qml"), is_ours=qgis.is_our_style, **rules)
            text = qgis.style(legend, class_colours(list(legend.values())))
            stack.enter_context(draft_of(style)).write_text(text, encoding="utf-8")
        draft = stack.enter_context(draft_of(target))
        tiles = draft.with_name(f"tiles-{draft.name}")
        _write_tiles(map, legend, tiles, progress)
        options = {"compress": "deflate", "bigtiff": "if_safer", "num_threads": "all_cpus"}
        resampling = "nearest" if legend else "average"
        rasterio.shutil.copy(tiles, draft, driver="COG", resampling=resampling, **options)
    return target


def open_map(path: str | PathLike[str]) -> xr.DataArray:
    """Open a class map that `write_map` wrote, lazily and with its legend."""
    cube = open_cube(path)
    with _quietly(), rasterio.open(source_files(cube)[0]) as raster:
        tags = raster.tags(1)
    names = {
        int(k.removeprefix(_CLASS_TAG)): v for k, v in tags.items() if k.startswith(_CLASS_TAG)
    }
    if not names:
        raise RasterError(f"{path} has no class names, so it is not a class map from write_map.")
    codes = sorted(names)
    legend = dict(zip(codes, clean_labels(names[code] for code in codes), strict=True))
    mapped = cube.isel(band=0, drop=True).rename("class").assign_attrs(legend=legend)
    return mapped.copy(data=codes_of(mapped)).assign_attrs(_FillValue=NODATA)


def _write_tiles(
    map: xr.DataArray, legend: dict[int, Label] | None, path: Path, progress: bool
) -> None:
    values = codes_of(map) if legend else map.astype(np.float32).chunk().data
    grid = geobox_of(map)
    profile = {
        "width": grid.width,
        "height": grid.height,
        "transform": grid.transform,
        "crs": grid.crs and grid.crs.wkt,
        "dtype": values.dtype,
        "nodata": NODATA if legend else np.nan,
    }
    bar = {"unit": "px", "unit_scale": True, "delay": 1, "leave": False, "disable": not progress}
    with (
        rasterio.open(path, "w", "GTiff", count=1, tiled=True, **profile) as raster,
        tqdm(desc="Mapping", total=map.size, **bar) as done,
        one_blas_thread(),
    ):
        raster.set_band_description(1, str(map.name or ""))
        raster.update_tags(**_SOFTWARE)
        if legend:
            colours = class_colours(list(legend.values()))
            table = {code: (*bytes.fromhex(colours[k][1:]), 255) for code, k in legend.items()}
            raster.write_colormap(1, {NODATA: (0, 0, 0, 0), **table})
            raster.update_tags(1, **{f"{_CLASS_TAG}{code}": k for code, k in legend.items()})

        def write(place: tuple[slice, ...], chunk: NDArray[Any]) -> None:
            raster.write(chunk, 1, window=Window.from_slices(*place))
            done.update(chunk.size)

        engine.stream(values, write)


def _is_map(path: Path) -> bool:
    with suppress(RasterioIOError), rasterio.open(path) as raster:
        return bool(_SOFTWARE.items() <= raster.tags().items())
    return False


def _quietly() -> warnings.catch_warnings:
    """A map of a scan without georeferencing is no fault."""
    return warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning)
