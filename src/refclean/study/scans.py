"""The imagery of a study, which may be several separate scans."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dask.array as da
import geopandas as gpd
import numpy as np
import shapely
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox

from refclean.data.alignment import in_crs_of, no_overlap, repaired
from refclean.data.band_coords import band_coords
from refclean.data.cube import geobox_of, new_cube, open_cube
from refclean.data.grid import earth_crs
from refclean.data.spectra import as_scans
from refclean.errors import RasterError


def open_scans(paths: Sequence[Path], **options: Any) -> dict[str, xr.DataArray]:
    """Open each file, under its name or, where names repeat, that of its folder too."""
    for names in ([p.stem for p in paths], [f"{p.parent.name}_{p.stem}" for p in paths]):
        if len({name.casefold() for name in names}) == len(paths):
            cubes = as_scans([open_cube(path, **options) for path in paths])
            return dict(zip(names, cubes, strict=True))
    raise RasterError(
        "Two scans have one name. List each scan once, by its header or by its data file."
    )


def end_to_end(scans: Sequence[xr.DataArray]) -> xr.DataArray:
    """One cube with the pixels of all scans, in which no two scans' pixels are neighbours."""
    if len(scans) == 1:
        return scans[0]
    width = max(scan.sizes["x"] for scan in scans)
    padded = [
        da.pad(scan.data, [(0, 0), (0, 1), (0, width - scan.sizes["x"])], constant_values=np.nan)
        for scan in scans
    ]
    array = da.concatenate(padded, axis=1)
    grid = GeoBox(array.shape[1:], Affine.identity(), None)
    return new_cube(array, grid, [], **band_coords(scans[0]))


def check_overlap(scans: Sequence[xr.DataArray], reference: gpd.GeoDataFrame) -> None:
    """Raise what `extract` would if no polygon lies on the imagery, without reading a pixel."""
    grids, crs = [geobox_of(scan) for scan in scans], earth_crs(reference.crs)
    geometry = repaired(reference.geometry.to_numpy())[0]
    meets = (shapely.intersects(in_crs_of(grid, geometry, crs), grid.extent.geom) for grid in grids)
    if shapely.is_geometry(geometry).any() and not any(map(np.any, meets)):
        raise no_overlap(grids, geometry, crs)
