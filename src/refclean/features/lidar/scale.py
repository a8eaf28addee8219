"""One scale, in metres on the ground to the unit of the CRS, for a whole survey."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, product

import numpy as np
import pyproj

from refclean.core.findings import note
from refclean.errors import PointCloudError
from refclean.features.lidar.points import Cloud, Units
from refclean.features.lidar.window import Bounds
from refclean.rasters.grid import reprojected
from refclean.rasters.ground import scales

# As shares of a length. A CRS is taken as drawn if it is out by less than the first, and refused
# if any distance in the survey stays out by more than the second. The equal-area grids of the
# United States and Europe stretch by 1 to 2%.
_AS_DRAWN, _MOST_ERROR = 0.01, 0.03
# In degrees: countries use one UTM zone well beyond its edges.
_BEYOND_AREA = 15
_REPROJECT = (
    "Pass a pipeline that reprojects the points, such as "
    "pdal.Reader(path) | pdal.Filter.reprojection(out_srs='EPSG:32633')."
)


def on_one_scale(clouds: Sequence[Cloud]) -> list[Cloud]:
    """Check that clouds share a projection, and give their units the length they have there."""
    first = min(clouds, key=lambda cloud: cloud.name)
    crs, drawn = first.units.crs, first.units.across
    for cloud in clouds:
        _check_alike(cloud, first)
    if crs is None or (points := next(filter(len, first.batches), None)) is None:
        return list(clouds)
    middle = [np.median(points[axis]) for axis in "xy"]
    stretch = np.sqrt(scales(middle, crs).prod(axis=1)) / drawn
    if not len(stretch) or abs(stretch[0] - 1) < _AS_DRAWN or not _is_meant_for(crs, *middle):
        stretch = np.ones(1)
    # Rounded, so that other tiles of the same place get the same grid.
    across = drawn * float(f"{stretch[0]:.3g}")
    return [
        replace(
            cloud,
            units=replace(cloud.units, across=across),
            batches=chain([points], cloud.batches) if cloud is first else cloud.batches,
        )
        for cloud in clouds
    ]


def check_scale(units: Units, bounds: Bounds) -> None:
    """Refuse a survey whose distances its one scale does not give."""
    if units.crs is None:
        return
    corners = np.array(list(product(bounds[::2], bounds[1::2]))) / units.across
    error = np.abs(scales(corners, units.crs) / units.across - 1).max(initial=0)
    if error <= _MOST_ERROR:
        return
    if _is_meant_for(units.crs, *corners.mean(axis=0)):
        raise PointCloudError(
            f"{units.crs.name} distorts distances in this survey by up to {error:.0%}, more in "
            f"one direction or place than in another. {_REPROJECT}"
        )
    note(
        f"The points lie outside the area for which {units.crs.name} is meant, so its units were "
        "taken at face value.",
        fix="If that CRS is wrong, name the right one with crs=.",
        option="crs",
    )


def _is_meant_for(crs: pyproj.CRS, x: float, y: float) -> bool:
    """Far outside its area, a CRS is the wrong one, and its scale says nothing about the points."""
    area = (pyproj.CRS(code) if (code := crs.to_epsg()) else crs).area_of_use
    if area is None:
        return True
    east, north = reprojected(x, y, crs, pyproj.CRS(4326))
    width = (area.east - area.west) % 360 or 360
    is_along = (east - area.west + _BEYOND_AREA) % 360 <= width + 2 * _BEYOND_AREA
    return bool(is_along and area.south - _BEYOND_AREA <= north <= area.north + _BEYOND_AREA)


def _check_alike(cloud: Cloud, first: Cloud) -> None:
    crs = cloud.units.crs
    if crs and not crs.is_projected:
        raise PointCloudError(
            f"{cloud.name} is in {crs.name}, which is not a map projection, so distances "
            f"cannot be measured. {_REPROJECT}"
        )
    if crs != first.units.crs or not math.isclose(cloud.units.across, first.units.across):
        here, there = (getattr(one.units.crs, "name", "no CRS") for one in (cloud, first))
        raise PointCloudError(
            f"{cloud.name} ({here}) and {first.name} ({there}) differ in CRS or unit. If "
            "their coordinates are in one CRS after all, name it with crs=.",
            option="crs",
        )
