"""Files that a release wrote must open in every later one. Never write these files anew.

They were made from the simulated study below.
"""

import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import shapely
import xarray as xr

import refclean as rc

HERE = Path(__file__).parent


def study():
    """Three stripes of cover under a fixed ripple, and a row of twelve plots across them."""
    band, row, column = np.indices((3, 12, 48))
    values = 4.0 * (band == column // 16) + np.sin(
        1.0 + band * row * 7 + column**2 * (band + 1) + row
    )
    coords = {"band": list("rgb"), "y": 5_600_011.5 - row[0, :, 0], "x": 500_000.5 + column[0, 0]}
    cube = rc.open_cube(xr.DataArray(values, coords, ("band", "y", "x")), crs=32633)
    left = 500_000 + 4 * np.arange(12)
    columns = {
        "plot": [f"K-{n}" for n in range(12)],
        "cover": np.repeat(["4030", "6410", "łąka"], 4),
    }
    layer = gpd.GeoDataFrame(
        columns, geometry=shapely.box(left, 5_600_001, left + 3, 5_600_011), crs=32633
    )
    return cube, rc.read_reference(layer, label="cover", id="plot")


def test_a_review_of_version_1_opens_whole(tmp_path):
    cube, reference = study()
    stack = rc.extract(cube, reference.to_crs(4326).iloc[::-1])
    review = rc.Review(stack, shutil.copy(HERE / "review-1.refclean", tmp_path), reviewer="first")
    decisions = review.decisions.sort_index()[
        ["verdict", "new_label", "reason", "round", "reviewer"]
    ]
    assert decisions.to_dict("split") == {
        "index": ["K-0", "K-1", "K-5", "K-9"],
        "columns": ["verdict", "new_label", "reason", "round", "reviewer"],
        "data": [
            ["flag", None, "cień", 1, "first"],
            ["flag", None, "cień", 1, "first"],
            ["relabel", "łąka", "", 2, "first"],
            ["keep", None, "", 1, "second"],
        ],
    }
    assert review.disputes["verdict"]["K-2"].tolist() == ["keep", "flag"]
    assert review.log["action"].value_counts().to_dict() == {
        "flag": 4,
        "keep": 2,
        "relabel": 1,
        "next round": 1,
        "undo": 1,
    }
    assert review.layout(round=1).shape == (12, 2)
    assert review.history()["flagged"].to_dict() == {(1, "forest"): 2}
    assert review.redo() == ["K-7"]


@pytest.mark.parametrize(
    ("kind", "confidence"), [("forest", 0.9927), ("adaboost", 0.9908), ("xgboost", 0.942)]
)
def test_a_model_and_mnf_of_version_1_make_their_map(kind, confidence):
    features = rc.load_mnf(HERE / "mnf-1.npz").transform(study()[0])
    model = rc.load_model(HERE / f"{kind}-1.npz")
    assert model.classes == ["4030", "6410", "łąka"]
    np.testing.assert_array_equal(
        model.predict(features), np.tile(1 + np.arange(48) // 16, (12, 1))
    )
    assert (model.applicability(features) == 1).mean() > 0.9
    assert model.confidence(features).values.mean() == pytest.approx(confidence, abs=1e-3)
