import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from refclean.models.binning import MISSING, find_edges, to_bins


def binned(band, n_bands=32):
    values = np.tile(np.float32(band)[:, None], n_bands)
    return to_bins(values, find_edges(values, 1), 1)[:, 0]


@given(arrays(np.float32, st.tuples(st.integers(1, 400), st.integers(1, 5)), fill=st.nothing()))
def test_bins_are_those_of_a_sorted_search(values):
    edges = find_edges(values, 1)
    bins = to_bins(values, edges, 1)
    assert (edges[..., :-1] <= edges[..., 1:]).all()
    for band, grid in np.ndindex(edges.shape[:2]):
        expected = np.searchsorted(edges[band, grid], values[:, band])
        assert (expected[~np.isnan(values[:, band])] < MISSING).all()
        expected[np.isnan(values[:, band])] = MISSING
        np.testing.assert_array_equal(bins[:, band, grid], expected)


def test_few_distinct_values_each_get_a_bin_however_rare_or_close():
    distinct = np.float32([1, np.nextafter(np.float32(1), 2), *range(2, 254), 3e38])
    bins = binned(np.r_[distinct, np.ones(10_000)])
    np.testing.assert_array_equal(bins[:255, 0], np.arange(255))


def test_a_skewed_band_is_spread_over_the_bins():
    band = np.random.default_rng(0).lognormal(sigma=8, size=20_000)
    assert np.bincount(binned(band)[:, 0]).max() < len(band) / 150


def test_a_rare_class_in_the_tail_is_apart():
    rng = np.random.default_rng(0)
    bins = binned(np.r_[rng.random(50_000), 1.05 + 0.01 * rng.random(5)])[:, 0]
    assert bins[-5:].min() > bins[:-5].max()


def test_values_beside_a_heavy_tie_are_resolved():
    rest = np.random.default_rng(0).lognormal(sigma=8, size=1000)
    bins = binned(np.r_[np.zeros(50_000), rest])[:, 0]
    assert bins[-1000:].min() > bins[0]
    assert len(set(bins)) > 80


def test_few_bands_get_finer_thresholds_from_shifted_grids():
    bins = binned(np.random.default_rng(0).random(20_000), n_bands=4)
    assert len(np.unique(bins, axis=0)) > 7 * 250


@pytest.mark.parametrize("threads", [2, 5])
def test_threads_and_layout_do_not_matter(threads):
    values = np.random.default_rng(0).normal(size=(9000, 40)).astype(np.float32)
    expected = to_bins(values, find_edges(values, 1), 1)
    other = np.asfortranarray(values)
    other.flags.writeable = False
    np.testing.assert_array_equal(to_bins(other, find_edges(other, threads), threads), expected)
    np.testing.assert_array_equal(other, values)
