"""`inspect`: a quick look at a raster and a reference, before any work is done on them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from numpy.typing import NDArray

import refclean as rc
from refclean.core.display import counted, notebook_html, tagged
from refclean.core.findings import Finding, gathering
from refclean.errors import OptionError, RefcleanError, listing
from refclean.rasters.bands import on_any_date, optional_bands, valid_pixels
from refclean.rasters.cube import source_files
from refclean.rasters.empty_bands import have_values
from refclean.rasters.grid import earth_crs, geobox_of
from refclean.rasters.series import band_groups, series_of
from refclean.reference.alignment import in_crs_of, repaired
from refclean.reference.reading import own_columns
from refclean.stacks.samples import Samples
from refclean.stacks.spectra import read_under
from refclean.study import description
from refclean.study.scans import dry_extract

#: Beyond this many pixels under the reference, large polygons are looked at through a window.
MOST_PIXELS = 1_000_000
_PIXELS_READ_A_POLYGON = 400
_VALUES_A_BATCH = 2**23
#: Each batch opens the file for every chunk that it touches, so there should be few batches.
_GROWTH = 32
_SUSPICIOUS_FILL = (0, -9999, -32768, 65535)


@dataclass(repr=False)
class Inspection:
    """What `inspect` found. Print it, or show it in a notebook.

    Attributes
    ----------
    raster, reference, table
        What was read, as text under headings. Empty for a file that could not be read.
    polygons, classes
        ``label``, ``n_pixels`` and ``status`` by id, and counts by class. None after an error.
    warnings, errors
        What deserves a look, and what stands in the way of a study.
    """

    raster: dict[str, str] = field(default_factory=dict)
    reference: dict[str, str] = field(default_factory=dict)
    table: dict[str, str] = field(default_factory=dict)
    polygons: pd.DataFrame | None = None
    classes: pd.DataFrame | None = None
    warnings: list[str] = field(default_factory=list)
    errors: list[Finding] = field(default_factory=list)

    def __repr__(self) -> str:
        facts = {"Raster": self.raster, "Reference": self.reference, "Table": self.table}
        parts = {
            name: [f"{k + ':':9} {v}" for k, v in rows.items()] for name, rows in facts.items()
        }
        if self.classes is not None:
            parts["Classes"] = self.classes.rename_axis(None).to_string(max_rows=60).splitlines()
        parts["Worth a look"] = [f"- {text}" for text in self.warnings]
        parts["Errors"] = [f"- {text}" for text in self.errors]
        blocks = ["\n  ".join([name, *lines]) for name, lines in parts.items() if lines]
        all_well = [] if self.warnings or self.errors else ["Nothing wrong was found."]
        return "\n\n".join([*blocks, *all_well])

    def _repr_html_(self) -> str:
        return notebook_html(tagged(repr(self), "pre"))


def inspect(
    raster: Any,
    reference: str | PathLike[str] | pd.DataFrame | None = None,
    *,
    label: str,
    raster_crs: Any = None,
    scale: float | None = None,
    mask: Any = None,
    mask_codes: str | Sequence[int] | None = None,
    sensor: str | None = None,
    date_format: str | None = None,
    time: str | None = None,
    seconds: float = 3,
    **options: Any,
) -> Inspection:
    """Say what a raster and a reference hold, and what is wrong with them.

    Every polygon is placed on the grid. Pixel values are read only under polygons and only for
    a few seconds, whatever the size of the raster. A fault in the input is listed, not raised.

    Parameters
    ----------
    raster
        As for `open_cube`; or a LAS or LAZ file or a folder of them, which is read in full.
        With no ``reference``, a table as for `stack_from_table`, whose ``polygon`` is ``id`` here.
    reference, label, **options
        As for `read_reference`.
    raster_crs, scale
        The ``crs`` and ``scale`` of `open_cube`.
    mask, mask_codes, sensor, date_format, time
        For a time series, as for `open_cube` or `stack_from_table`.
    seconds
        How long to go on reading values. The result says if that did not reach every polygon.
    """
    found, cube, layer = Inspection(), None, None
    dated = {"mask": mask, "mask_codes": mask_codes, "sensor": sensor, "date_format": date_format}
    if reference is None:
        with _noting(found, "stack_from_table"):
            _examine_table(raster, found, label=label, time=time, **dated, **options)
        return found
    with _noting(found, "open_cube"):
        cube = _open(raster, raster_crs, scale=scale, **dated)
        found.raster = _files(cube) | description.describe_imagery([cube])
    with _noting(found, "read_reference"):
        layer = rc.read_reference(reference, label=label, **options)
        found.reference = _files(layer) | _describe_reference(layer)
    if cube is not None and layer is not None:
        with _noting(found, "extract"):
            _examine(cube, layer, seconds, found)
    return found


@contextmanager
def _noting(found: Inspection, function: str) -> Iterator[None]:
    """List what a call finds, and its error with the function whose argument mends it."""
    with gathering() as findings:
        try:
            yield
        except RefcleanError as error:
            bare = error.option is not None and "." not in error.option
            found.errors.append(
                Finding(str(error), f"{function}.{error.option}" if bare else error.option)
            )
    found.warnings += findings


def _open(source: Any, crs: Any, **options: Any) -> xr.DataArray:
    path = Path(source) if isinstance(source, str | PathLike) else None
    if path and (path.suffix.lower() in (".las", ".laz") or any(path.glob("*.[lL][aA][sSzZ]"))):
        return rc.lidar_features(path, features=["dsm"], crs=crs)
    return rc.open_cube(source, crs=crs, **options)


def _files(read: Any) -> dict[str, str]:
    names = [path.name for path in source_files(read)]
    return {"Files": listing(names, most=5).replace("'", "")} if names else {}


def _describe_reference(layer: gpd.GeoDataFrame) -> dict[str, str]:
    kinds = layer.geom_type.fillna("without geometry").value_counts()
    ids = layer.attrs["id_column"]
    return {
        "Shapes": ", ".join(f"{count:,} {kind}" for kind, count in kinds.items()),
        "CRS": description.crs_name(layer.crs),
        "Columns": listing(own_columns(layer).columns, most=30),
        "Labels": f"{layer.attrs['label_column']!r}, with "
        + counted(layer["label"].nunique(), "class", "classes"),
        "Ids": repr(ids) if ids else "row numbers from 0, since no id column is named",
    }


def _examine_table(
    table: Any, found: Inspection, id: str | None = None, radius: Any = None, **options: Any
) -> None:
    if id is None or radius is not None:
        raise OptionError(
            "Give a raster and a reference. Or give a table of pixel values alone, with no radius, "
            "and name the column that says which polygon or sample a row belongs to with id=.",
            option="read_reference.id",
        )
    stack = rc.stack_from_table(table, polygon=id, **options)
    found.table = _files(stack) | {"Bands": description.describe_bands(stack)}
    found.table |= description.describe_gaps(stack["pixels"].values, stack)
    found.table["CRS"] = description.crs_name(stack.attrs["crs"])
    found.polygons = description.polygon_table(stack)
    found.classes = description.class_table(found.polygons, stack)
    found.warnings += description.findings(found.polygons, stack)


def _examine(
    cube: xr.DataArray, layer: gpd.GeoDataFrame, seconds: float, found: Inspection
) -> None:
    layer, estimates = _windowed(layer, cube)
    stack = dry_extract({"": cube}, layer)
    polygons = description.polygon_table(stack)
    polygons.loc[estimates.index, "n_pixels"] = estimates

    samples = Samples.of(stack).capped(_PIXELS_READ_A_POLYGON)
    owner, values = _read_for(seconds, stack, samples, cube)
    seen = have_values(values.T)
    live = seen | optional_bands(cube) | ~seen.any()
    series = series_of(cube).values()
    valid = valid_pixels(values, optional_bands(cube) | ~on_any_date(live, series), 1, series)
    share = pd.Series(valid).groupby(samples.ids[owner]).mean()
    lacking = share[share < 1]
    polygons.loc[lacking.index, "status"] = np.where(lacking > 0, "partly on nodata", "on nodata")
    left = np.ceil(lacking * polygons["n_pixels"].loc[lacking.index] - 1e-6)
    polygons.loc[lacking.index, "n_pixels"] = left.astype(int)

    found.polygons, found.classes = polygons, description.class_table(polygons, stack)
    found.warnings += description.findings(polygons, stack)
    if not live.all():
        dead = listing(band_groups(cube, ~live))
        found.warnings.append(f"Left out, nodata under every polygon that was read: {dead}.")
    if valid.any():
        values = values[valid]
        _judge_values(np.compress(live, values, axis=1), samples.ids[owner[valid]], found)
        found.raster |= description.describe_gaps(values, cube)
    if len(share) < len(samples):
        found.raster["Read"] = f"under {len(share):,} of {len(samples):,} polygons, at random"
    if len(estimates):
        large = counted(len(estimates), "large polygon")
        found.reference["Sampled"] = f"{large}, read through a window and counted by area"
    if len(share) == len(samples) and np.count_nonzero(found.classes["usable"]) < 2:
        found.errors.append(Finding("Fewer than two classes have polygons with pixels."))


def _windowed(layer: gpd.GeoDataFrame, cube: xr.DataArray) -> tuple[gpd.GeoDataFrame, pd.Series]:
    """Cut large polygons down to a window if they hold too many pixels, and estimate how many."""
    grid = geobox_of(cube)
    crs = earth_crs(layer.crs)
    shapes = in_crs_of(grid, repaired(layer.geometry.to_numpy(), crs)[0], crs)
    extent, pixel = grid.extent.geom, abs(grid.transform.determinant)
    if np.nansum(shapely.area(shapes)) / pixel > MOST_PIXELS:
        shapes = shapely.intersection(shapes, extent)
    sizes, allowed = np.nan_to_num(shapely.area(shapes) / pixel), max(MOST_PIXELS / len(layer), 9)
    large = (sizes > allowed) & (sizes.sum() > MOST_PIXELS)
    if large.any():
        centres = shapely.point_on_surface(shapes[large])
        windows = shapely.buffer(centres, np.sqrt(allowed * pixel) / 2, cap_style="square")
        cut = gpd.array.from_shapely(shapely.intersection(shapes[large], windows), grid.crs)
        layer = layer.copy()
        layer.loc[large, "geometry"] = cut.to_crs(layer.crs) if grid.crs else cut
    return layer, pd.Series(sizes.round().astype(int), layer.index)[large]


def _read_for(
    seconds: float, stack: xr.Dataset, samples: Samples, cube: xr.DataArray
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Read polygons in random order until time is up. Gives each pixel's polygon and values."""
    waiting = np.random.default_rng(0).permutation(len(samples))
    owner, start = samples.owner, monotonic()
    most = max(1, _VALUES_A_BATCH // (cube.sizes["band"] * int(samples.sizes.max())))
    rows: list[NDArray[np.intp]] = []
    values, count = [], 4
    while len(waiting) and not (rows and monotonic() - start >= seconds):
        batch, waiting = waiting[:count], waiting[count:]
        rows.append(np.flatnonzero(np.isin(owner, batch)))
        values.append(read_under(stack, [cube], samples.rows[rows[-1]]))
        spent, done = monotonic() - start + 1e-9, len(samples) - len(waiting)
        count = int(np.clip(done * (seconds - spent) / spent, 1, min(most, _GROWTH * done)))
    return owner[np.concatenate(rows)], np.concatenate(values)


def _judge_values(values: NDArray[np.float32], ids: pd.Index, found: Inspection) -> None:
    low, high = np.nanmin(values), np.nanmax(values)
    found.raster["Values"] = f"{low:.6g} to {high:.6g} under the polygons"
    for fill in _SUSPICIOUS_FILL if values.shape[1] > 2 else ():
        if len(filled := ids[(values == fill).all(axis=1)].unique()):
            found.warnings.append(
                f"Pixels that are {fill} in every band lie under "
                f"{counted(len(filled), 'polygon')} ({listing(filled.sort_values().tolist())}). "
                "If that means nodata, declare it in the raster."
            )
