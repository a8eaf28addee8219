import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from refclean.features.lidar.neighbourhoods import Neighbourhoods, neighbourhoods
from refclean.features.lidar.quantities import EIGENVALUE_FEATURES, SHAPES

FAR_AWAY = np.array([770_500.0, 6_277_500.0, 2_000.0])


def measure(xyz, radius):
    return neighbourhoods(*np.array(xyz, float).T.copy(), radius, np.ones(len(xyz), bool))


def shapes_at_origin(xyz, radius):
    shapes = measure(np.vstack([[0, 0, 0], xyz]) + FAR_AWAY, radius)
    return {name: shape(shapes)[0] for name, shape in SHAPES.items()}


# No two points on a millimetre grid are exactly this far apart.
@pytest.mark.parametrize("radius", [1 + 2**-10, 3 + 2**-10])
@pytest.mark.slow
def test_features_equal_jakteristics_at_coordinates_in_the_millions(make_points, radius):
    import jakteristics

    points = make_points(side=20, density=12)
    xyz = np.column_stack([points[axis] for axis in "xyz"])
    names = [*EIGENVALUE_FEATURES, "verticality"]
    theirs = [name.replace("change_of_curvature", "surface_variation") for name in names]
    expected = jakteristics.compute_features(xyz, radius, feature_names=theirs, num_threads=1)
    shapes = measure(xyz, radius)
    found = np.column_stack([SHAPES[name](shapes) for name in names])
    assert_allclose(found[shapes.size > 2], expected[shapes.size > 2], atol=1e-5)


@given(st.integers(0, 99), st.integers(1, 200), st.floats(0.1, 8), st.sampled_from([0.0, 0.1, 5]))
def test_measures_equal_brute_force(seed, n, radius, thickness):
    xyz = np.round(np.random.default_rng(seed).uniform(-1, 1, (n, 3)) * (5, 5, thickness), 6)
    found = measure(xyz, radius)
    for i, point in enumerate(xyz):
        sphere = xyz[np.linalg.norm(xyz - point, axis=1) <= radius]
        cylinder = xyz[np.linalg.norm((xyz - point)[:, :2], axis=1) <= radius]
        expected = np.linalg.eigvalsh(np.cov(sphere.T))[::-1] if len(sphere) > 1 else [np.nan] * 3
        assert_allclose([found.l1[i], found.l2[i], found.l3[i]], expected, atol=1e-6)
        assert found.size[i] == len(sphere)
        assert found.echo_ratio[i] == pytest.approx(len(sphere) / len(cylinder))
        assert found.lowest[i] == pytest.approx(cylinder[:, 2].min(), abs=1e-9)


@pytest.mark.parametrize("tilt", [0, 30, 90])
def test_a_plane_gives_its_closed_form(tilt):
    u, v = np.mgrid[-25:26, -25:26].reshape(2, -1) * 0.125
    angle = np.radians(tilt)
    found = shapes_at_origin(np.column_stack([u, v * np.cos(angle), v * np.sin(angle)]), 2.99)
    assert found["planarity"] == pytest.approx(1, abs=1e-6)
    assert found["sphericity"] == pytest.approx(0, abs=1e-6)
    assert found["verticality"] == pytest.approx(1 - np.cos(angle), abs=1e-4)
    assert found["eigenvalue_sum"] == pytest.approx(2.99**2 / 2, rel=0.01)


def test_a_line_gives_its_closed_form_and_has_no_normal():
    found = shapes_at_origin(np.linspace(-4, 4, 1601)[:, None] * (1 / 3, 2 / 3, 2 / 3), 3.0)
    assert found["linearity"] == pytest.approx(1, abs=1e-6)
    assert found["eigenvalue_sum"] == pytest.approx(3**2 / 3, rel=0.01)
    assert np.isnan(found["verticality"])


def test_a_ball_gives_its_closed_form():
    found = shapes_at_origin(np.mgrid[-8:9, -8:9, -8:9].reshape(3, -1).T * 0.375, 2.99)
    assert found["sphericity"] == pytest.approx(1, abs=1e-6)
    assert found["change_of_curvature"] == pytest.approx(1 / 3, abs=1e-6)
    assert found["eigenvalue_sum"] == pytest.approx(3 * 2.99**2 / 5, rel=0.02)


def test_the_ratios_are_of_raw_eigenvalues():
    shapes = Neighbourhoods(4, 1, 0.25, *[np.nan] * 4)
    found = [feature(shapes) for feature in EIGENVALUE_FEATURES.values()]
    assert_allclose(found, [0.9375, 0.1875, 0.0625, 0.75, 0.25 / 5.25, 5.25])
