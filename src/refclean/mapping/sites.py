"""Places to visit, as a layer of points."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from refclean.core.output import replacing
from refclean.core.types import FilePath
from refclean.errors import OutputError
from refclean.rasters.cube import source_files
from refclean.rasters.grid import earth_crs, geobox_of, moved
from refclean.reference.labels import Label
from refclean.reference.sheet import Sheet
from refclean.reference.sheet_files import sheet_writer


def site_layer(
    raster: xr.DataArray,
    rows: ArrayLike,
    cols: ArrayLike,
    columns: Mapping[str, Any],
    classes: list[Label],
) -> gpd.GeoDataFrame:
    """Number the centres of some pixels, and give them an empty ``label`` to fill."""
    grid = geobox_of(raster)
    x, y = moved(grid.transform, np.add(cols, 0.5), np.add(rows, 0.5))
    table = {"site": np.arange(len(x)) + 1, "label": np.full(len(x), None)}
    table |= {name: np.asarray(column) for name, column in columns.items()}
    sites = gpd.GeoDataFrame(table, geometry=gpd.points_from_xy(x, y), crs=earth_crs(grid.crs))
    sites.attrs = {"classes": classes, "sources": list(map(str, source_files(raster)))}
    return sites


def write_sites(sites: gpd.GeoDataFrame, path: FilePath, *, overwrite: bool = False) -> Path:
    """Write the points of `suggest_sites` or `sample_map` for a field team.

    Parameters
    ----------
    sites
        The points, or some of them.
    path
        A GeoPackage (.gpkg) has a form for QGIS and QField with a menu for the ``label``. A table
        (.csv) has the coordinates as columns. A .kml or .gpx file leads a phone to the points.
    overwrite
        An earlier file of sites is replaced unless it was edited, and any other only with this.
    """
    target = Path(path).expanduser()
    write = sheet_writer(target)
    if not isinstance(sites, gpd.GeoDataFrame) or not {"site", "label"} <= set(sites):
        raise OutputError("write_sites needs the points from suggest_sites or sample_map.")
    if target.suffix.lower() == ".csv":
        points = sites.to_crs(4326).geometry if sites.crs else sites.geometry
        x, y = ("longitude", "latitude") if sites.crs else ("x", "y")
        sites = sites.assign(**{x: points.x, y: points.y})
    shown = {"site": "Site"} | ({"reason": "Why here"} if "reason" in sites else {})
    choices = [*map(str, sites.attrs.get("classes", ()))]
    choices += ["other"] * ("other" not in map(str.casefold, choices))
    hidden = "map_class", "class_area"  # They would sway the one who labels.
    sheet = Sheet(sites, "site", None, {}, shown, {"label": "Label"}, choices, hidden=hidden)
    with replacing(
        target, "file of sites", inputs=source_files(sites), overwrite=overwrite
    ) as draft:
        write(sheet, draft)
    return target
