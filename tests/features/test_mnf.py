import pickle

import dask
import geopandas as gpd
import numpy as np
import pytest
import scipy.linalg
import spectral
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from shapely import box

import refclean as rc
from refclean.errors import ModelError, OptionError, RasterError


def scene(seed=0, bands=6, shape=(24, 31)):
    """Simulate smooth patterns under correlated noise, in whole numbers as a sensor gives them."""
    rng = np.random.default_rng(seed)
    patterns = rng.normal(size=(3, *shape)).cumsum(1).cumsum(2)
    mixed = np.concatenate([patterns, rng.normal(size=(bands, *shape))])
    return np.round(np.tensordot(rng.normal(0, 30, (bands, 3 + bands)), mixed, 1))


def as_cube(values):
    return rc.open_cube(xr.DataArray(values, dims=("band", "y", "x")))


def brute_force_eigenvalues(values):
    def covariance(pixels):
        return np.cov(pixels[:, np.isfinite(pixels).all(axis=0)])

    noise = covariance(values[:, :-1, :-1] - values[:, 1:, 1:]) / 2
    return scipy.linalg.eigh(covariance(values), noise, eigvals_only=True)[::-1]


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_spectral_python_up_to_sign(seed):
    image = scene(seed).transpose(1, 2, 0)
    peer = spectral.mnf(spectral.calc_stats(image), spectral.noise_from_diffs(image))
    expected = peer.reduce(image, num=4).real.transpose(2, 0, 1)
    mnf = rc.MNF(4)
    components = mnf.fit_transform(as_cube(scene(seed))).values
    assert_allclose(mnf.eigenvalues_, peer.napc.eigenvalues.real, rtol=1e-7)
    signs = np.sign((components * expected).sum(axis=(1, 2), keepdims=True))
    assert_allclose(components * signs, expected, atol=2e-3)


@settings(max_examples=15)
@given(
    seed=st.integers(0, 1000),
    chunks=st.tuples(st.integers(3, 24), st.integers(5, 31)),
    threads=st.integers(1, 4),
)
def test_nodata_is_skipped_whatever_the_chunks_and_threads(seed, chunks, threads):
    values, rng = scene(seed), np.random.default_rng(seed)
    values[rng.random(values.shape) < 0.01] = np.nan
    values[:, :7, :9] = np.nan
    values[2, 12:, 20:] = np.inf
    whole = rc.MNF(3).fit(as_cube(values))
    with dask.config.set(num_workers=threads):
        chunked = rc.MNF(3).fit(as_cube(values).chunk(band=4, y=chunks[0], x=chunks[1]))
    values[np.isinf(values)] = np.nan
    assert_allclose(chunked.eigenvalues_, brute_force_eigenvalues(values), rtol=1e-7)
    assert_allclose(chunked.components_, whole.components_, atol=1e-9)
    assert chunked.identity_ == whole.identity_
    assert_array_equal(chunked.transform(as_cube(values)).isnull()[0], np.isnan(values).any(axis=0))


def test_chunks_of_one_row_or_column_and_pieces_within_a_chunk(monkeypatch):
    monkeypatch.setattr("refclean.features.covariance._PIECE", 1)
    expected = brute_force_eigenvalues(scene())
    for chunks in [{"y": 1}, {"x": 1}, {}]:
        assert_allclose(rc.MNF(1).fit(as_cube(scene()).chunk(chunks)).eigenvalues_, expected)


def test_fitting_reads_each_chunk_once_and_transforming_reads_none():
    reads = []
    cube = as_cube(scene()).chunk(y=4, x=4)
    counted = cube.data.map_blocks(lambda block: reads.append(1) or block, meta=cube.data._meta)
    rc.MNF(2).fit_transform(cube.copy(data=counted))
    assert len(reads) == cube.data.npartitions


def test_a_large_offset_changes_nothing():
    plain, raised = (rc.MNF(6).fit_transform(as_cube(scene() + lift)) for lift in (0, 1e7))
    assert_allclose(raised, plain, atol=2e-3)


def test_constant_copied_and_empty_bands_add_nothing_and_cost_no_pixel(caplog):
    values = scene()
    useless = [np.full_like(values[0], 0.1), values[1], values[2] + values[3], values[0] * np.nan]
    cube = as_cube(np.concatenate([values, useless]))
    mnf = rc.MNF(3).fit(cube)
    assert_allclose(mnf.eigenvalues_, brute_force_eigenvalues(values))
    assert_allclose(
        np.abs(mnf.transform(cube)), np.abs(rc.MNF(3).fit_transform(as_cube(values))), atol=2e-3
    )
    assert "only nodata: 'band 10'" in caplog.text
    with pytest.raises(OptionError, match="6 bands that vary independently"):
        rc.MNF(7).fit(cube)


def test_an_undefined_feature_does_not_cost_the_pixel():
    values = scene()
    values[5, 0, 0] = values[0, 1, 1] = np.nan
    cube = as_cube(values).assign_coords(optional=("band", np.arange(6) == 5))
    assert np.argwhere(rc.MNF(2).fit_transform(cube)[0].isnull().values).tolist() == [[1, 1]]


def test_one_fit_applies_to_other_cubes_by_band_name():
    cube, other = as_cube(scene()), as_cube(scene(1))
    mnf = pickle.loads(pickle.dumps(rc.MNF(2).fit(cube)))
    expected = np.tensordot(mnf.components_, scene(1) - mnf.mean_[:, None, None], 1)
    assert_allclose(mnf.transform(other[::-1]), expected, atol=2e-3)
    assert set(mnf.transform(other)["fitted_by"].values) == {mnf.identity_}
    assert rc.MNF(2).fit(other).identity_ != mnf.identity_ == rc.MNF(3).fit(cube).identity_
    with pytest.raises(RasterError, match="lacks the band 'band 1'"):
        mnf.transform(other[1:])


def test_extraction_through_the_lazy_transform_equals_the_whole_cube(tmp_path):
    cube = as_cube(scene()).rio.write_crs(32633)
    cube.assign_coords(y=100 - cube["y"]).rio.to_raster(tmp_path / "scene.tif")
    features = rc.MNF(3).fit_transform(rc.open_cube(tmp_path / "scene.tif"))
    layer = gpd.GeoDataFrame({"cover": [1]}, geometry=[box(3, 91, 8, 98)], crs=32633)
    stack = rc.extract(
        pickle.loads(pickle.dumps(features)), rc.read_reference(layer, label="cover")
    )
    assert_allclose(stack["pixels"], features.values[:, 2:9, 3:8].reshape(3, -1).T, atol=1e-4)
    assert_array_equal(stack["fitted_by"], features["fitted_by"])


def test_faults_are_explained():
    cube = as_cube(scene())
    with pytest.raises(OptionError, match="30 is more than the cube's 6 bands"):
        rc.MNF(30).fit(cube)
    with pytest.raises(OptionError, match="whole number"):
        rc.MNF(0).fit(cube)
    with pytest.raises(OptionError, match="0 bands that vary"):
        rc.MNF(1).fit(cube * 0)
    for too_little in (cube[:, :2, :3], cube * np.nan):
        with pytest.raises(RasterError, match="pairs"):
            rc.MNF(1).fit(too_little)
    with pytest.raises(ModelError, match="not been fitted"):
        rc.MNF(1).transform(cube)


def test_a_fit_transforms_a_stack_as_it_does_its_cube(field):
    cube, layer = field()
    plots, mnf = rc.read_reference(layer, label="cover"), rc.MNF(2).fit(cube)
    stack = rc.extract(cube, plots)
    xr.testing.assert_allclose(
        mnf.transform(stack.isel(band=[2, 0, 1]))["pixels"],
        rc.extract(mnf.transform(cube), plots)["pixels"],
        atol=1e-5,
    )
    with pytest.raises(rc.RefcleanError, match="not a stack"):
        rc.MNF(2).fit(stack)
