import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import savgol_filter

import refclean as rc

EVEN = np.arange(400.0, 800, 10)
VALUES = np.random.default_rng(0).random((40, 3, 2), np.float32)


def cube_of(values, wavelengths=EVEN):
    return rc.open_cube(xr.DataArray(values, dims=("band", "y", "x")), wavelengths=wavelengths)


def test_bands_are_selected_by_range_or_by_nearness():
    kept = rc.select_bands(cube_of(VALUES), [(400, 440), (780, 900)], without=(415, 430))
    assert kept["wavelength"].values.tolist() == [400, 410, 440, 780, 790]
    np.testing.assert_array_equal(kept, VALUES[[0, 1, 4, 38, 39]])
    nearest = rc.select_bands(cube_of(VALUES), nearest=[668, 452, 449])
    np.testing.assert_array_equal(nearest, VALUES[[27, 5]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"between": (0.4, 0.7)}, "in nm"),
        ({"between": 500}, "low, high"),
        ({"nearest": 900}, "790"),
    ],
)
def test_a_selection_that_cannot_be_made_is_explained(options, message):
    with pytest.raises(rc.RefcleanError, match=message):
        rc.select_bands(cube_of(VALUES), **options)


@given(st.integers(2, 10), st.integers(0, 4))
def test_smoothing_even_bands_matches_scipy(half, order):
    found = rc.smooth_spectra(cube_of(VALUES), 2 * half + 1, order)
    expected = savgol_filter(VALUES.astype(float), 2 * half + 1, order, axis=0)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_parabola_survives_uneven_bands_out_of_order():
    wavelengths = np.random.default_rng(0).permutation(EVEN + np.tile([0, 4, -3, 2], 10))
    values = ((wavelengths[:, None, None] - 500) / 400) ** 2
    np.testing.assert_allclose(rc.smooth_spectra(cube_of(values, wavelengths)), values, atol=1e-6)


def test_no_window_reaches_across_a_gap():
    values = np.repeat([0.1, 0.6], 20)[:, None, None]
    smooth = rc.smooth_spectra(cube_of(values, EVEN + np.repeat([0, 300], 20)))
    np.testing.assert_allclose(smooth, values, atol=1e-6)


def test_an_empty_band_does_not_spread():
    values = VALUES.copy()
    values[7] = np.nan
    np.testing.assert_array_equal(rc.smooth_spectra(cube_of(values)).isnull(), np.isnan(values))


@pytest.mark.parametrize(("window", "order"), [(4, 2), (3, 3), (41, 2)])
def test_an_impossible_window_is_refused(window, order):
    with pytest.raises(rc.RefcleanError, match="odd number"):
        rc.smooth_spectra(cube_of(VALUES), window, order)
