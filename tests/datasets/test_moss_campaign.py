import numpy as np
import pytest

import refclean as rc


@pytest.fixture(scope="module")
def bed():
    return rc.datasets.moss_bed(scans=2, size=40)


def test_it_is_raw_simulated_and_has_five_classes(bed):
    scan = bed.scans["scan 2"]
    assert scan.shape == (274, 40, 40)
    assert scan.rio.crs is None
    assert scan.max() <= 4095
    assert not (scan.values % 1).any()
    assert bed.reference["label"].nunique() == 5
    assert "Simulated" in repr(bed)
    assert (bed.reference.loc[bed.key.index, "label"] != bed.key["true_label"]).all()


def test_the_seed_fixes_it_however_it_is_read(bed):
    again, other = (rc.datasets.moss_bed(scans=2, size=40, seed=seed) for seed in (0, 1))
    whole = bed.scans["scan 1"].values
    np.testing.assert_array_equal(again.scans["scan 1"][:, 7:9, 3:], whole[:, 7:9, 3:])
    assert (other.scans["scan 1"].values != whole).mean() > 0.9


def test_calibration_and_control_points_recover_its_truth(bed):
    raw, truth = bed.scans["scan 1"], bed.reflectance["scan 1"]
    for reference in ({"white": bed.whites["scan 1"]}, {"panel": bed.panels["scan 1"]}):
        found = rc.calibrate(raw, dark=bed.dark, panel_reflectance=0.95, **reference)
        assert np.nanmean(np.abs(found.values - truth.values)) < 0.006
        np.testing.assert_array_equal(found[0].isnull(), truth[0].values > 1.5)
    points = rc.ControlPoints(bed.control_points, scan="scan 1")
    for corner in [(0, 0), (40, 40)]:
        true = rc.open_cube(truth).rio.transform() @ corner
        assert points.transform @ corner == pytest.approx(true, abs=0.012)
