import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

import refclean as rc
from refclean.study.description import polygon_table


def test_it_foretells_what_extract_does(field):
    cube, layer = field()
    cube = cube.where((cube["x"] < 500_100) | (cube["y"] > 5_600_030))
    cube = rc.stack_bands(cube, (cube[:1] * np.nan).assign_coords(band=["dead"]))
    layer.loc[0, "geometry"] = shapely.box(0, 0, 5, 5)
    layer.loc[1, "geometry"] = layer.geometry[2]
    layer.loc[3, "cover"] = None
    layer.loc[4, "cover"] = "<rare>"

    found = rc.inspect(cube, layer, label="cover", id="plot", seconds=60)

    stack = rc.extract(cube, rc.read_reference(layer, label="cover", id="plot"))
    pd.testing.assert_frame_equal(found.polygons, polygon_table(stack))
    assert found.errors == []
    assert "empty in data row 4" in found.warnings[0]
    assert found.warnings[1:] == [
        "Left out, no label: 1 polygon ('K-003').",
        "Left out, off the raster: 1 polygon ('K-000').",
        "Left out, on nodata: 1 polygon ('K-035').",
        "Still used, partly on nodata: 1 polygon ('K-029').",
        "Overlapping, and kept on one side of every split: 2 polygons ('K-001', 'K-002').",
        "Fewer than 5 usable polygons, too few to judge well: 1 class ('<rare>').",
        "Left out, nodata under every polygon that was read: 'dead'.",
    ]
    assert "<rare>" not in found._repr_html_()


def test_sound_data_is_called_so_and_undeclared_nodata_is_not(field):
    cube, layer = field()
    assert str(rc.inspect(cube, layer, label="cover")).endswith("Nothing wrong was found.")
    found = rc.inspect(cube.where(cube["x"] < 500_100, -9999), layer, label="cover", seconds=60)
    assert "-9999 in every band lie under 6 polygons (5, 11, 17, 23, 29, 35)" in found.warnings[0]


def test_faults_of_both_files_are_listed(folder):
    found = rc.inspect(folder / "none.tif", folder / "plots.gpkg", label="covr")
    assert ["none.tif" in found.errors[0], "'cover'" in found.errors[1]] == [True, True]
    found = rc.inspect(folder / "mosaic.tif", folder / "plots.gpkg", label="cover", crs=32634)
    assert found.raster["Size"] == "120 x 120 pixels of 1 m"
    assert "No reference polygon lies on the raster" in found.errors[0]


def test_a_huge_raster_and_a_huge_polygon_are_only_sampled(field, tmp_path):
    _, layer = field()
    grid = {"crs": layer.crs, "transform": rasterio.Affine(1, 0, 500_000, 0, -1, 5_600_120)}
    layout = {"tiled": True, "sparse_ok": True, "bigtiff": "yes", "dtype": "uint8"}
    rasterio.open(tmp_path / "huge.tif", "w", "GTiff", 40_000, 40_000, 2, **grid, **layout).close()
    layer.loc[0, "geometry"] = shapely.box(501_000, 5_570_000, 531_000, 5_600_000)

    found = rc.inspect(tmp_path / "huge.tif", layer.to_crs(4326), label="cover", seconds=0)

    assert found.polygons["n_pixels"][0] == pytest.approx(30_000**2, rel=1e-6)
    assert found.raster["Read"] == "under 4 of 36 polygons, at random"
    assert found.reference["Sampled"].startswith("1 large polygon,")
    assert found.errors == []
