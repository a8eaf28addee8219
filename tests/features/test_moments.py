import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import refclean as rc


def cube_of(values):
    wavelengths = np.linspace(400, 1000, len(values))
    return rc.open_cube(xr.DataArray(values, dims=("band", "y", "x")), wavelengths=wavelengths)


def by_scipy(values):
    values = values.astype(np.float64)
    return [values.mean(0), values.var(0), stats.skew(values), stats.kurtosis(values)]


def random_values(bands=60, seed=0):
    return np.random.default_rng(seed).gamma(2, 0.1, (bands, 6, 5)).astype(np.float32)


@given(st.integers(3, 300), st.sampled_from([0, 3000]), st.integers(1, 6))
def test_moments_match_scipy_in_any_chunks_and_at_any_offset(bands, offset, rows):
    values = random_values(bands) + np.float32(offset)
    found = rc.spectral_moments(cube_of(da.from_array(values, (7, rows, 3))))
    assert list(found["band"].values) == ["mean", "variance", "skewness", "kurtosis"]
    np.testing.assert_allclose(found, by_scipy(values), rtol=1e-4, atol=2e-5)


def test_a_flat_spectrum_has_no_shape_and_nodata_has_nothing():
    values = random_values()
    values[:, 0, 0], values[5, 1, 1] = 0.1, np.nan
    found = rc.spectral_moments(cube_of(values)).values
    np.testing.assert_array_equal(found[:, 0, 0], np.float32([0.1, 0, np.nan, np.nan]))
    assert np.isnan(found[:, 1, 1]).all()
    assert np.isnan(rc.spectral_features(cube_of(values)).values[60:, 1, 1]).all()


def test_a_band_empty_everywhere_is_passed_over_but_not_one_empty_in_a_chunk():
    values = random_values()
    values[3], values[9, :2] = np.nan, np.nan
    found = rc.spectral_moments(cube_of(da.from_array(values, (-1, 2, -1)))).values
    assert np.isnan(found[:, :2]).all()
    expected = by_scipy(np.delete(values, 3, axis=0)[:, 2:])
    np.testing.assert_allclose(found[:, 2:], expected, rtol=1e-4, atol=1e-5)


def test_features_are_the_bands_the_indices_and_the_moments():
    cube = cube_of(random_values(200))
    features = rc.spectral_features(cube)
    assert features.sizes["band"] == 232
    parts = rc.stack_bands(cube, rc.spectral_indices(cube), rc.spectral_moments(cube))
    xr.testing.assert_equal(features, parts)
    xr.testing.assert_equal(rc.spectral_moments(features), rc.spectral_moments(cube))
    with pytest.raises(rc.RefcleanError, match="already"):
        rc.spectral_features(features)


def test_moments_of_another_range_are_told_apart():
    cube = cube_of(random_values())
    whole, visible = (rc.spectral_moments(one) for one in (cube, rc.select_bands(cube, (400, 700))))
    assert whole["fitted_by"][0] != visible["fitted_by"][0]
