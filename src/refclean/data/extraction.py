"""Taking the pixels of each reference polygon out of a cube."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import dask
import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from pyproj import Transformer

from refclean.data.alignment import in_crs_of, no_overlap, only, repaired
from refclean.data.band_coords import band_coords, band_positions
from refclean.data.bands import match_bands, optional_bands, valid_pixels
from refclean.data.columns import find_column
from refclean.data.coverage import Coverage, Geometries, cover
from refclean.data.cube import geobox_of, open_cube, source_files
from refclean.data.grid import earth_crs, moved
from refclean.data.labels import clean_ids, clean_labels
from refclean.data.limits import check_pixels, check_polygons
from refclean.data.reference import check_unique, own_columns
from refclean.data.sources import Indices, Values, pick_pixels
from refclean.data.stack import OK, new_stack
from refclean.errors import AlignmentError, OptionError, RasterError, ReferenceDataError, listing

logger = logging.getLogger(__name__)

# A band that is nodata under every polygon is looked for in so many chunks of the cube.
_CHUNKS_TO_SEARCH = 16


def extract(
    cube: xr.DataArray | Sequence[xr.DataArray] | Mapping[str, xr.DataArray],
    reference: gpd.GeoDataFrame,
    *,
    scan: str | None = None,
) -> xr.Dataset:
    """Take the pixels of every reference polygon, reading only where polygons lie.

    A pixel belongs to each polygon that holds its centre. A point, or a polygon that holds no
    centre, takes the pixel under it, unless another polygon holds that pixel's centre. Nodata
    pixels are left out, and so is a band that is nodata throughout.

    Parameters
    ----------
    cube
        A cube, or separate scans with the same bands, as a list or a dict by name.
    reference
        Polygons from `read_reference` or `reference_from_raster`, in any CRS.
    scan
        The column of ``reference`` that gives each polygon's scan: its name in the dict, its
        file name, or its position from 0. Scans without a CRS need it, and by default look for
        a column named ``scan``.

    Returns
    -------
    xarray.Dataset
        A stack: ``pixels(pixel, band)``; along ``pixel`` its ``pixel_polygon``, ``x``, ``y``
        and ``scan``; along ``polygon`` its ``label``, ``n_pixels``, ``status``, ``geometry``
        and the user's columns. Every polygon is there, and ``status`` says what became of it.

    Raises
    ------
    AlignmentError
        If only one of the two has a CRS, or no polygon lies on the raster.
    """
    cubes, names = _scans(cube)
    grids = [geobox_of(one) for one in cubes]
    table = _checked_table(reference)
    labels = clean_labels(reference["label"])
    crs = earth_crs(reference.crs)
    geometry, broken = repaired(reference.geometry.to_numpy())
    if not shapely.is_geometry(geometry).any():
        raise ReferenceDataError("Every geometry of the reference is empty.")
    n_bands = cubes[0].sizes["band"]
    covers = [
        cover(in_crs_of(grid, only(geometry, in_scan), crs), grid, bands=n_bands, ids=table.index)
        for grid, in_scan in zip(grids, _in_scans(table, scan, grids, names), strict=True)
    ]
    owner = np.concatenate([coverage.owner for coverage in covers])
    if not len(owner):
        raise no_overlap(grids, geometry, crs)
    check_pixels(np.bincount(owner), n_bands, table.index)

    values, live = _read(cubes, covers)
    valid = valid_pixels(values, optional_bands(cubes[0]) | ~live, axis=1)
    kept = np.flatnonzero(valid)
    costly = _costly_bands(values, ~valid, live & ~optional_bands(cubes[0]))
    if len(kept) < len(values) or not live.all():
        values = values[np.ix_(kept, live)]
    x, y = np.hstack([_centres(*pair, grids[0]) for pair in zip(covers, grids, strict=True)])
    sources = [str(path) for part in (*cubes, reference) for path in source_files(part)]
    stack = new_stack(
        values,
        owner[kept],
        bands={name: coord[live] for name, coord in band_coords(cubes[0]).items()},
        table=table,
        labels=labels,
        status=_status(geometry, broken, covers, owner, valid),
        x=x[kept],
        y=y[kept],
        scan=np.repeat(np.arange(len(covers)), [len(part.owner) for part in covers])[kept],
        geometry=reference.geometry.to_numpy().copy(),
        attrs={
            "crs": crs.to_wkt() if crs else "",
            "pixel_crs": grids[0].crs.wkt if grids[0].crs else "",
            "sources": list(dict.fromkeys(sources)),
            "ids_given": reference.attrs.get("ids_given", False),
            "id_column": reference.attrs.get("id_column", ""),
            "label_column": reference.attrs.get("label_column", "label"),
        },
    )
    bands = cubes[0]["band"].values
    _log_summary(stack, owner[kept], bands[~live].tolist(), bands[costly].tolist())
    return stack


def _scans(cube: Any) -> tuple[list[xr.DataArray], list[list[str]]]:
    """Return the scans, with their bands in one order, and the names that each goes by."""
    is_list = isinstance(cube, list | tuple)
    given = cube if isinstance(cube, Mapping) else dict(enumerate(cube if is_list else [cube]))
    if not given:
        raise OptionError("The list of cubes is empty.")
    cubes = [open_cube(one) for one in given.values()]
    names = [
        [str(key), *(name for path in source_files(one) for name in (path.name, path.stem))]
        for key, one in zip(given, cubes, strict=True)
    ]
    for one in cubes[1:]:
        # A band that only a later scan has would otherwise be lost without a word.
        band_positions(cubes[0], one["band"])
    return [match_bands(one, cubes[0]["band"]) for one in cubes], names


def _checked_table(reference: Any) -> pd.DataFrame:
    if not isinstance(reference, gpd.GeoDataFrame) or "label" not in reference:
        raise OptionError(
            "The reference must be a GeoDataFrame with a 'label' column. "
            "Make one with read_reference(source, label=...)."
        )
    if reference.empty:
        raise ReferenceDataError("The reference has no rows.")
    check_polygons(len(reference))
    ids = clean_ids(reference.index, "index")
    check_unique(ids, "The reference's index")
    return own_columns(reference).set_axis(ids)


def _in_scans(
    table: pd.DataFrame, column: str | None, grids: Sequence[GeoBox], names: Sequence[list[str]]
) -> NDArray[np.bool_]:
    """Mark, for each scan, the polygons to look for in it."""
    if column is None:
        if len(grids) == 1 or any(grid.crs for grid in grids):
            return np.ones((len(grids), len(table)), bool)
        if "scan" not in table:
            raise AlignmentError(
                "These scans have no CRS, so a polygon could lie on any of them. Name the "
                "reference column that gives each polygon's scan with scan=."
            )
    column = find_column(table.columns, column or "scan", "scan")
    wanted = clean_ids(table[column], column).astype(str)
    # File names are tried first, since scans may be saved as 1.hdr, 2.hdr and so on.
    for known in ([own[1:] for own in names], [own[:1] for own in names]):
        marks = np.array([wanted.isin(own) for own in known])
        if (marks.sum(axis=0) == 1).all():
            return marks
    unknown = wanted[~wanted.isin([name for own in names for name in own])].unique()
    raise AlignmentError(
        f"The column {column!r} holds {listing(unknown if len(unknown) else wanted.unique())}, "
        f"but the scans go by {'; '.join(listing(dict.fromkeys(own), 3) for own in names)}. Use "
        "one kind of name throughout, or pass the scans as a dict under the column's names."
    )


def _read(
    cubes: Sequence[xr.DataArray], covers: Sequence[Coverage]
) -> tuple[Values, NDArray[np.bool_]]:
    """Read the covered pixels of all scans, and mark the bands that hold data."""
    ends = np.cumsum([len(coverage.owner) for coverage in covers])
    values = np.empty((ends[-1], cubes[0].sizes["band"]), np.float32)
    seen = []
    for cube, coverage, part in zip(cubes, covers, np.split(values, ends[:-1]), strict=True):
        pick_pixels(cube.data, coverage.rows, coverage.cols, part)
        seen.append(np.isfinite(part).any(axis=0))
    live = np.ones(values.shape[1], bool)
    needed = ~optional_bands(cubes[0])
    for cube, in_scan in zip(cubes, seen, strict=True):
        # A band is given up only if a whole scan lacks it.
        doubtful = np.flatnonzero(live & needed & ~in_scan)
        if len(doubtful) and in_scan.any():
            live[doubtful] = _have_data(cube, doubtful)
    if np.any(seen) and (astray := live & needed & ~np.any(seen, axis=0)).any():
        names = cubes[0]["band"].values[astray].tolist()
        raise RasterError(
            f"The band {listing(names)} has data, but none under any polygon. Check that the "
            "raster it came from covers the polygons, or leave it out with "
            "cube.drop_sel(band=[...])."
        )
    return values, live


def _have_data(cube: xr.DataArray, bands: Indices) -> NDArray[np.bool_]:
    """Look for values of some bands in chunks from all over a cube."""
    some = cube.data[bands].rechunk({0: -1})
    count = some.numblocks[1] * some.numblocks[2]
    places = np.random.default_rng(0).permutation(count)[:_CHUNKS_TO_SEARCH]
    chunks = (some.blocks[0, *divmod(int(place), some.numblocks[2])] for place in places)
    return np.any(dask.compute(*(np.isfinite(chunk).any(axis=(1, 2)) for chunk in chunks)), axis=0)


def _costly_bands(
    values: Values, lost: NDArray[np.bool_], needed: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Mark the needed bands that are nodata in a lost pixel which has another of them."""
    present = np.isfinite(values)[lost] if lost.any() else np.empty((0, len(needed)), bool)
    return needed & ~present[present[:, needed].any(axis=1)].all(axis=0)


def _centres(coverage: Coverage, grid: GeoBox, first: GeoBox) -> NDArray[np.float64]:
    centres = moved(grid.transform, coverage.cols + 0.5, coverage.rows + 0.5)
    if grid.crs != first.crs:
        centres = Transformer.from_crs(grid.crs, first.crs, always_xy=True).transform(*centres)
    return np.array(centres)


def _status(
    geometry: Geometries,
    broken: NDArray[np.bool_],
    covers: Sequence[Coverage],
    owner: Indices,
    valid: NDArray[np.bool_],
) -> NDArray[np.str_]:
    covered, taken = (np.bincount(part, minlength=len(geometry)) for part in (owner, owner[valid]))
    borrowed = np.sum([coverage.borrowed for coverage in covers], axis=0)
    crowded_out = np.any([coverage.crowded_out for coverage in covers], axis=0)
    dimensions = shapely.get_dimensions(geometry)
    # The first that applies is the status.
    conditions = {
        "empty geometry": shapely.is_missing(geometry),
        "pixel owned by another polygon": (covered == 0) & crowded_out,
        "off the raster": covered == 0,
        "on nodata": taken == 0,
        "repaired geometry": broken,
        "a line, not an area": dimensions == 1,
        "smaller than a pixel": (borrowed == covered) & (dimensions == 2),
        "partly off the raster": np.sum([coverage.share for coverage in covers], axis=0) < 0.999,
        "partly on nodata": taken < covered,
    }
    return np.select(list(conditions.values()), list(conditions), OK)


def _log_summary(
    stack: xr.Dataset, owner: Indices, dead_bands: list[str], costly_bands: list[str]
) -> None:
    counts = Counter(stack["status"].values)
    lines = [
        f"Took {len(owner):,} pixels from {stack.sizes['polygon']:,} polygons: "
        + ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
        + "."
    ]
    if dead_bands:
        lines.append(f"Left out bands that hold only nodata: {listing(dead_bands)}.")
    if costly_bands:
        lines.append(
            f"Pixels that have other bands were lost to nodata in {listing(costly_bands)}."
        )
    place = pd.DataFrame({name: stack[name].values for name in ("scan", "x", "y")})
    shared = place.duplicated(keep=False).to_numpy()
    if shared.any():
        sharing = stack.isel(polygon=np.unique(owner[shared]))
        labels = pd.Series(pd.factorize(stack["label"].values)[0][owner[shared]])
        mixed = labels.groupby([*place[shared].to_numpy().T]).transform("nunique") > 1
        shapes = pd.Index(shapely.to_wkb(shapely.normalize(sharing["geometry"].values)))
        lines.append(
            f"{len(shapes):,} polygons overlap, and each keeps the shared pixels "
            f"({shapes.duplicated(keep=False).sum():,} are duplicates, "
            f"{len(np.unique(owner[shared][mixed])):,} overlap another class): "
            f"ids {listing(sharing.indexes['polygon'])}."
        )
    all_well = len(lines) == 1 and counts.keys() == {OK}
    logger.log(logging.INFO if all_well else logging.WARNING, "%s", " ".join(lines))
