import re

import numpy as np
import pytest

import refclean as rc
from refclean.errors import OptionError


@pytest.fixture
def review(striped):
    review = rc.Review(striped.stack, None)
    review.relabel(striped.wrong, "heath")
    return review


def painted(mapped, *widths):
    """Put stripes of known widths in a map. It is 120 m high, in pixels of 1 m."""
    return mapped.copy(data=np.tile(np.repeat([1, 2, 3], widths), (120, 1)).astype(mapped.dtype))


@pytest.fixture
def maps(review, striped):
    before, after = (rc.train(s).predict(striped.cube) for s in (review.stack, review.cleaned))
    return {"original_map": painted(before, 10, 70, 40), "map": painted(after, 40, 40, 40)}


def test_hectares_and_the_share_that_changed(report, review, maps):
    page = report(review, **maps)
    rows = page.rows("areas")
    assert rows["class"] == ["as delivered", "after cleaning", "change", "share of the map"]
    assert rows["heath"] == ["0.120", "0.480", "+0.360", "33%"]
    assert rows["all classes"] == ["1.440", "1.440"]
    assert "25% of the map changed class (0.360 hectares)" in page.text("summary")
    assert "from meadow to heath (0.360)" in page.text("maps")
    assert "its accuracy is" in page.text("summary")
    assert page.part("maps").count("<img") == 3


def test_areas_are_summed_over_scans(report, review, maps):
    page = report(review, **{name: {"north": m, "south": m} for name, m in maps.items()})
    assert page.rows("areas")["meadow"][:3] == ["1.68", "0.96", "-0.72"]


@pytest.mark.parametrize("fault", ["a later flag", "a later relabel", "swapped"])
def test_a_map_of_other_decisions_is_not_shown_as_current(report, review, maps, fault, caplog):
    if fault == "swapped":
        maps = dict(zip(maps, reversed(maps.values()), strict=True))
    else:
        review.flag("K-005") if "flag" in fault else review.relabel("K-005", "meadow")
    page = report(review, **maps)
    assert "map as supplied was trained on other polygons or labels" in page.text("maps")
    assert "after cleaning" not in page.text("maps").lower()
    assert "Make the maps again" in page.text("summary")
    assert not re.search("changed class|its accuracy is", page.text("summary"))
    assert "was not trained on the reference after cleaning" in caplog.text


def test_a_map_keeps_its_origin_through_files_and_filters(report, review, striped, tmp_path):
    model = rc.load_model(rc.train(review.cleaned.isel(band=[0, 1])).save(tmp_path / "m.npz"))
    smooth = rc.majority_filter(model.predict(striped.cube))
    mapped = rc.open_map(rc.write_map(smooth, tmp_path / "map.tif"))
    review.keep("K-005")
    assert report(review, map=mapped).rows("areas")["class"][0] == "after cleaning"
    page = report(review, map=mapped.assign_attrs(trained_on=""))
    assert "does not say what it was trained on" in page.text("maps")
    assert "Make the maps again" not in page.text("summary")


def test_points_follow_a_new_name_and_a_class_off_the_map_gets_its_area(
    report, review, maps, caplog
):
    points = rc.sample_map(maps["map"], 150)
    labels = points["map_class"].to_numpy(dtype=object, copy=True)
    labels[np.flatnonzero(labels == "heath")[:10]] = "pond"
    review.merge_classes("mire", into="bog")
    legend = {code: name.replace("mire", "bog") for code, name in maps["map"].legend.items()}
    page = report(
        review, map=maps["map"].assign_attrs(legend=legend), sample=points.assign(label=labels)
    )
    assert "The map has no class 'pond', so" in caplog.text
    assert float(page.rows("areas")["pond"][-1].split()[0]) == pytest.approx(0.48 / 5, abs=0.005)


def test_random_points_give_the_accuracy_and_the_true_areas(report, review, maps):
    points = rc.sample_map(maps["map"], 150)
    labels = points["map_class"].to_numpy(dtype=object, copy=True)
    labels[np.flatnonzero(labels == "mire")[:30]] = "heath"
    page = report(review, map=maps["map"], sample=points.assign(label=labels))
    assert "Fair: 80% of its area is right" in page.text("summary")
    assert "Check the map at random points" not in page.text("summary")
    assert page.rows("areas")["mire"][-1].startswith("0.192 ±")
    with pytest.raises(OptionError, match="Give it as map="):
        report(review, sample=points)
    other = rc.estimate_areas(
        maps["map"][:, 10:], rc.sample_map(maps["map"][:, 10:], 9).assign(label="mire")
    )
    with pytest.raises(OptionError, match="of another map"):
        report(review, map=maps["map"], sample=other)
