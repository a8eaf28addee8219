import geopandas as gpd
import numpy as np
import pytest
import shapely
import spectral
import xarray as xr

import refclean as rc

NM = [450, 550, 650, 750]
PANEL = shapely.box(0, 0, 4, 4)
RNG = np.random.default_rng(0)
TRUTH = RNG.uniform(0.02, 0.6, (4, 10, 8))
TRUTH[:, :4, :4] = 0.9
DARK = RNG.uniform(90, 110, (4, 1, 8))
EVEN = np.reshape([1500, 3000, 2500, 1000], (4, 1, 1))
VIGNETTED = EVEN * np.linspace(0.6, 1, 8)


def cube_of(values, wavelengths=NM):
    return rc.open_cube(xr.DataArray(values, dims=("band", "y", "x")), wavelengths=wavelengths)


def scanned(reflectance, response=EVEN):
    return np.broadcast_to(reflectance, (4, 10, 8)) * response + DARK


def by_panel(counts, panel=PANEL, **options):
    options = {"dark": cube_of(scanned(0)), "panel_reflectance": 0.9} | options
    return rc.calibrate(cube_of(counts), panel=panel, **options)


def test_a_panel_in_the_scan_recovers_the_truth():
    np.testing.assert_allclose(by_panel(scanned(TRUTH)), TRUTH, rtol=1e-5)


def test_a_sloppy_outline_does_not_show():
    sloppy = gpd.GeoSeries([shapely.box(0, 0, 5, 4)])
    np.testing.assert_allclose(by_panel(scanned(TRUTH), sloppy), TRUTH, rtol=1e-5)


def test_a_separate_white_takes_out_vignetting_in_files_and_at_single_pixels(tmp_path):
    for name, seen in {"scan": TRUTH, "white": 0.9, "dark": 0}.items():
        counts = np.moveaxis(scanned(seen, VIGNETTED), 0, -1)
        metadata = {"wavelength": NM} if name == "scan" else {}
        spectral.envi.save_image(str(tmp_path / f"{name}.hdr"), counts, metadata=metadata)
    scan, white, dark = (tmp_path / f"{name}.hdr" for name in ("scan", "white", "dark"))
    found = rc.calibrate(scan, white, dark=dark, panel_reflectance=0.9)
    np.testing.assert_allclose(found, TRUTH, rtol=1e-4)
    np.testing.assert_allclose(found[1:3, 2:, 5:], TRUTH[1:3, 2:, 5:], rtol=1e-4)
    layer = gpd.GeoDataFrame({"label": ["a"]}, geometry=[shapely.box(5, 7, 7, 8)])
    np.testing.assert_allclose(rc.extract(found, layer)["pixels"], TRUTH[:, 7, 5:7].T, rtol=1e-4)
    assert str(white) in found.attrs["sources"]


def test_a_scan_in_chunks_across_keeps_its_columns():
    scan = cube_of((scanned(TRUTH, VIGNETTED) - DARK) / 0.9).chunk(x=3, y=4)
    white = cube_of(scanned(1, VIGNETTED) - DARK)
    np.testing.assert_allclose(rc.calibrate(scan, white), TRUTH / 0.9, rtol=1e-5)


def test_a_certificate_is_interpolated():
    found = by_panel(scanned(TRUTH), panel_reflectance={0.45: 0.9, 0.75: 0.6})
    np.testing.assert_allclose(found[:, 0, 0], [0.9, 0.8, 0.7, 0.6], rtol=1e-5)


def test_saturated_pixels_are_nodata_also_on_the_panel():
    counts = scanned(TRUTH)
    counts[1, 6, 6] = counts[2, 0, 0] = 4095
    counts[:, 7, 7], counts[1, 8, 7] = 1023, 3500
    found = by_panel(counts)
    assert np.argwhere(found.isnull().all("band").values).tolist() == [[0, 0], [6, 6]]
    np.testing.assert_allclose(found[:, 9], TRUTH[:, 9], rtol=1e-5)
    assert by_panel(counts, saturation=3400)[:, 8, 7].isnull().all()


def test_a_band_without_light_is_nodata_and_named(caplog):
    response = EVEN * np.reshape([1, 1, 1, 0], (4, 1, 1))
    found = by_panel(scanned(TRUTH, response))
    assert found[3].isnull().all()
    assert found[:3].notnull().all()
    assert "750 nm" in caplog.text


def test_references_that_would_give_wrong_numbers_are_refused():
    scan, white, dark = (cube_of(scanned(seen)) for seen in (TRUTH, 0.9, 0))
    half = cube_of(scanned(np.repeat([0.9, 0.1], 4)))
    clipped = cube_of(np.minimum(scanned(1.5), 4095))
    for options, message in [
        ({}, "needs a white reference"),
        ({"white": PANEL}, "as panel="),
        ({"white": half}, "does not fill the view"),
        ({"white": clipped}, "saturated"),
        ({"white": clipped, "panel": PANEL}, "saturated"),
        ({"white": dark, "dark": white}, "swapped"),
        ({"white": white[:, :, :5]}, "5 columns"),
        ({"white": white[:3]}, "lacks the band"),
        ({"panel": shapely.box(0, -4, 4, -1)}, "y negated"),
        ({"panel": PANEL, "panel_reflectance": 99}, "0.99 for 99%"),
    ]:
        with pytest.raises(rc.RefcleanError, match=message):
            rc.calibrate(scan, **options)


def test_one_white_spectrum_serves_a_scan_of_another_width():
    white = cube_of(scanned(1) - DARK)[:, :, :5].mean("x", keepdims=True)
    found = rc.calibrate(cube_of(scanned(TRUTH) - DARK), white)
    np.testing.assert_allclose(found, TRUTH, rtol=1e-5)
