import warnings

import geopandas as gpd
import numpy as np
import pytest
import rasterio
from affine import Affine

import refclean as rc

NORTH_UP = Affine(2, 0, 400_000, 0, -2, 5_800_000)


@pytest.fixture(scope="session")
def coded():
    """Make an image whose pixels hold 10000 * band + 100 * row + column."""

    def make(bands=3, height=20, width=30, dtype="int16"):
        band, row, col = np.indices((bands, height, width))
        return (10_000 * band + 100 * row + col).astype(dtype)

    return make


@pytest.fixture
def write_raster(tmp_path):
    def write(values, name="image.tif", *, edit=lambda dataset: None, **profile):
        count, height, width = values.shape
        profile = {"driver": "GTiff", "transform": NORTH_UP, "crs": 32633} | profile
        size = {"count": count, "height": height, "width": width, "dtype": values.dtype}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            with rasterio.open(tmp_path / name, "w", **size, **profile) as dataset:
                edit(dataset)
                dataset.write(values)
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def plots():
    """Make a reference from shapes that are given in columns and rows of a grid."""

    def make(shapes, *, transform=NORTH_UP, crs=32633, **columns):
        placed = gpd.GeoSeries(shapes).affine_transform(transform.to_shapely())
        layer = gpd.GeoDataFrame({"cover": ["heath"] * len(shapes)} | columns, geometry=placed)
        return rc.read_reference(layer, label="cover", crs=crs)

    return make
