from threading import Semaphore

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal

import refclean as rc
from refclean.rasters import open_files
from refclean.rasters.chunks import pick_pixels

CLEAR, CLOUD = 4, 9


@pytest.fixture
def season(tmp_path):
    """Three dates with a mask in each file, and the values that they should give."""
    values = np.random.default_rng(0).integers(100, 900, (3, 2, 20, 20), dtype="uint16")
    values[:, 1] = np.where(values[:, 1] < 300, CLOUD, CLEAR)
    place = {"crs": 32633, "transform": rasterio.Affine(10, 0, 0, 0, -10, 0), "dtype": "uint16"}
    for month, bands in enumerate(values, 1):
        path = tmp_path / f"2024-0{month}-05.tif"
        with rasterio.open(path, "w", "GTiff", 20, 20, 2, compress="deflate", **place) as raster:
            raster.write(bands)
            raster.descriptions = "B04", "SCL"
    cube = rc.open_cube(tmp_path / "*.tif")
    return cube, np.where(values[:, 1] == CLEAR, values[:, 0], np.nan)


@pytest.fixture
def datasets(season, monkeypatch):
    """Every file that is opened from here on."""
    opened, usual = [], rasterio.open
    monkeypatch.setattr(rasterio, "open", lambda path: opened.append(usual(path)) or opened[-1])
    return opened


@pytest.mark.parametrize(("room", "openings"), [(3, 3), (1, 5), (0, 6)])
def test_a_read_opens_each_file_once_if_there_is_room(
    season, datasets, monkeypatch, room, openings
):
    monkeypatch.setattr(open_files, "_ROOM", Semaphore(room))
    cube, expected = season
    assert_array_equal(cube.values, expected)
    some = np.array([0, 7, 19])
    assert_array_equal(pick_pixels(cube.data, some, some).T, expected[:, some, some])
    assert len(datasets) == 2 * openings
    assert all(dataset.closed for dataset in datasets)


def test_a_damaged_file_is_named_and_the_others_are_closed(season, datasets, tmp_path):
    (tmp_path / "2024-02-05.tif").write_bytes(b"II*")
    with pytest.raises(rc.RefcleanError, match=r"02-05\.tif cannot be read"):
        season[0].compute()
    assert [dataset.closed for dataset in datasets] == [True]
