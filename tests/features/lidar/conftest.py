import itertools

import laspy
import numpy as np
import pyproj
import pytest


@pytest.fixture(scope="session")
def make_points():
    """Simulate a slope with a 6 m house and a bush, as columns named as in laspy, in metres."""

    def make(side=40.0, density=6, seed=0, east=500_000, north=5_400_000):
        rng = np.random.default_rng(seed)
        n = int(side * side * density)
        x, y = np.round(rng.uniform(0.001, side - 0.001, (2, n)), 3)
        house = (abs(x - 0.5 * side) < 0.15 * side) & (abs(y - 0.5 * side) < 0.1 * side)
        bush = (np.hypot(x - 0.2 * side, y - 0.8 * side) < 0.1 * side) & (rng.random(n) < 0.7)
        z = 100 + 0.1 * x + 0.05 * y + 6 * house + bush * rng.uniform(1, 5, n)
        returns = np.where(bush, 3, 1)
        return {
            "x": x + east,
            "y": y + north,
            "z": np.round(z + rng.normal(0, 0.01, n), 3),
            "intensity": rng.integers(50, 250, n),
            "number_of_returns": returns,
            "return_number": rng.integers(1, returns + 1),
            "classification": np.where(house | bush, 1, 2),
        }

    return make


@pytest.fixture(scope="session")
def write_las(tmp_path_factory):
    """Write columns in metres to a file whose units are `across` and `up` metres long."""
    folder, numbers = tmp_path_factory.mktemp("clouds"), itertools.count()

    def write(
        points,
        *,
        crs="EPSG:32633",
        suffix=".las",
        version="1.4",
        point_format=6,
        across=1.0,
        up=1.0,
        prepare=lambda header: None,
    ):
        header = laspy.LasHeader(version=version, point_format=point_format)
        units = np.array([across, across, up])
        header.scales = 0.001 / units
        header.offsets = np.floor([np.median(points[axis]) for axis in "xyz"]) / units
        if crs:
            header.add_crs(pyproj.CRS(crs))
        prepare(header)
        las = laspy.LasData(header)
        for name, values in points.items():
            las[name] = values / units["xyz".index(name)] if name in "xyz" else values
        path = folder / f"cloud{next(numbers)}{suffix}"
        las.write(path)
        return path

    return write
