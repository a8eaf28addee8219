import re
from base64 import b64decode
from io import BytesIO
from unittest.mock import Mock

import geopandas as gpd
import numpy as np
import pytest
import shapely
import xarray as xr
from PIL import Image

import refclean as rc
from refclean.stacks import spectra
from refclean.study.report.chips import Chips


def test_each_decision_stands_beside_its_own_ground(report, striped):
    review = rc.Review(striped.stack, None)
    review.relabel("K-000", "heath", reason="wrong label")
    review.flag("K-008")
    review.keep("K-017")
    page = report(review, cube=striped.cube)
    # Each stripe is bright in one band, and so shows in one of red, green and blue.
    for channel, (verdict, id) in enumerate([("relabel", "000"), ("flag", "008"), ("keep", "017")]):
        [(picture, name)] = re.findall(r'base64,(.*?)".*?<b>(.*?)</b>', page.part(verdict))
        pixels = np.array(Image.open(BytesIO(b64decode(picture))).convert("RGB"))
        assert (name, pixels.mean(axis=(0, 1)).argmax()) == (f"K-{id}", channel)
    assert "K-000 mire → heath wrong label" in page.text("relabel")


@pytest.mark.parametrize("radius", [1, 5, 20, 200])
def test_a_chip_is_small_even_of_pure_noise(radius):
    values = np.random.default_rng(0).normal(size=(3, 500, 500))
    coords = {"y": np.arange(500.0)[::-1], "x": np.arange(500.0)}
    cube = rc.open_cube(xr.DataArray(values, coords, ("band", "y", "x")))
    layer = gpd.GeoDataFrame({"label": ["a"]}, geometry=[shapely.Point(250, 250).buffer(radius)])
    stack = rc.extract(cube, layer)
    [chip] = Chips(stack, [cube]).of(stack.indexes["polygon"]).values()
    assert 500 < len(chip) < 5000


def test_a_change_in_a_series_is_shown_through_the_season(report, striped, field):
    dates = ["NDVI 2024-04-01", "NDVI 2024-06-01", "NDVI 2024-08-01"]
    cube = rc.open_cube(striped.cube.assign_coords(band=dates))
    review = rc.Review(rc.extract(cube, rc.read_reference(field()[1], label="cover")), None)
    review.flag(3, reason="mowing")
    review.keep(4)
    close_ups = report(review, cube=cube).part("close_ups")
    assert re.findall(r"<b>(\d+)</b>", close_ups) == ["3"]
    assert re.findall(r"<title>(.*?), (.*?)</title>", close_ups) == [
        tuple(name.split()) for name in dates
    ]


def test_a_trim_is_a_change_and_shows_what_is_left(report, striped):
    review, stack = rc.Review(striped.stack, None), striped.stack
    review.trim("K-002", "shade", pixels=stack["x"] < 500_050)
    review.keep("K-003")
    page = report(review, cube=striped.cube)
    assert "1 polygon was trimmed." in page.text("summary")
    assert "Of the 2 that were checked, 1 was kept as delivered." in page.text("summary")
    assert "K-002 meadow 16 of 32 pixels trimmed off shade" in page.text("trim")
    assert "K-002" not in page.text("keep")
    corners = re.findall(r"([\d.]+),([\d.]+)", re.search(r'<path d="(.*?)"', page.part("trim"))[1])
    assert np.ptp(np.array(corners, float), axis=0) == pytest.approx([3, 6], abs=0.3)


def test_the_figures_of_a_series_share_one_read_of_its_polygons(
    report, striped, field, monkeypatch
):
    dates = [f"{name} 2024-0{month}-01" for name in ("EVI", "NDVI") for month in (4, 6, 8)]
    cube = rc.open_cube(xr.concat([striped.cube] * 2, "band").assign_coords(band=dates))
    review = rc.Review(rc.extract(cube, rc.read_reference(field()[1], label="cover")), None)
    review.flag(3)
    monkeypatch.setattr(spectra, "read_under", read := Mock(wraps=spectra.read_under))
    assert "<b>3</b>" in report(review, cube=cube).part("close_ups")
    assert read.call_count == 1
