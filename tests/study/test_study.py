import warnings

import laspy
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import refclean as rc
from refclean.study.bands import without_bands
from refclean.study.document import StudyError

LABELS = "reference: {path: plots.gpkg, label: cover, id: plot}\n"


def test_a_study_gives_what_the_library_calls_give(load, folder):
    study = load("features: {mnf: 2, indices: NDVI, moments: yes}\nextra_rasters: mosaic.tif")
    cube = rc.open_cube(folder / "mosaic.tif")
    parts = rc.MNF(2).fit_transform(cube), rc.spectral_indices(cube, "NDVI")
    features = rc.stack_bands(*parts, rc.spectral_moments(cube), cube)
    stack = rc.extract(features, rc.read_reference(folder / "plots.gpkg", label="cover", id="plot"))

    xr.testing.assert_equal(study.cube, cube)
    xr.testing.assert_equal(study.stack["pixels"], stack["pixels"])
    assert not study.review_file.exists()
    study.review.flag("K-003")
    assert list(rc.Review(stack, folder / "study.refclean").decisions.index) == ["K-003"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layout:\n  exclude:\n  - mire\n  - heth", "line 9: layout.exclude: .*mean 'heath'"),
        ("comparison:\n  group_by: sites", "line 7: comparison.group_by: .*mean 'site'"),
        ("validation:\n  path: plots.gpkg\n  label: covr", "line 8: validation.label: .*'cover'"),
        ("  crs: 32634", "line 2: reference: No reference polygon lies on the raster"),
        ("features:\n  indices: PRI", "line 7: features.indices: .*PRI"),
        ("features:\n  mnf: 30", "line 7: features.mnf: .*at most 3"),
    ],
)
def test_a_misfit_with_the_data_is_named_before_any_work(load, folder, text, message):
    with pytest.raises(StudyError, match=message):
        load(text).check()
    assert {file.name for file in folder.iterdir()} == {"mosaic.tif", "plots.gpkg", "study.yml"}


def test_points_as_a_spreadsheet_saves_them(load, folder):
    rows = ["Relevés 2024;;;", "Plot;Habitat;X;Y", "7;Prés;500010,5;5600110,5", ";;;"]
    (folder / "points.csv").write_text("\r\n".join(rows), encoding="cp1252")
    text = """\
        raster: mosaic.tif
        reference:
          path: points.csv
          label: habitat
          id: plot
          radius: 3
          crs: 32633
        """
    with pytest.raises(StudyError, match="encoding= is 'encoding:' under 'reference:'"):
        load(text, base="").check()
    reference = load(text + "  encoding: cp1252", base="").reference
    assert reference["label"].to_dict() == {7: "Prés"}
    assert reference.area[7] == pytest.approx(28.3, abs=0.1)


def test_a_missing_scale_is_asked_for_in_the_files_terms(load, folder):
    cube = rc.open_cube(folder / "mosaic.tif")
    (1000 + 100 * cube).round().rio.to_raster(folder / "counts.tif")
    text = "features: {indices: EVI}\nraster:\n  path: counts.tif\n  wavelengths: [480, 665, 842]\n"
    with pytest.raises(StudyError, match="scale= is 'scale:' under 'raster:'"):
        load(text, base=LABELS).check()
    load(text + "  scale: 1e-4", base=LABELS).check()


def test_warnings_are_kept_for_the_report(load):
    study = load("raster: {path: mosaic.tif, scale: 0.1}\nfeatures: {indices: all}", base=LABELS)
    study.check()
    [note] = study.notes
    assert "PRI" in note.fact and note == f"{note.fact} index_table(cube) says why."


@pytest.mark.parametrize(
    ("plain", "section"), [("mosaic.tif", "raster"), ("plots.gpkg", "reference")]
)
def test_a_missing_crs_is_asked_for_under_the_file_that_lacks_it(
    load, folder, field, plain, section
):
    cube, layer = field(crs=None)
    with warnings.catch_warnings(action="ignore"):
        (cube.rio.to_raster if section == "raster" else layer.to_file)(folder / plain)
    with pytest.raises(StudyError, match=f"crs= is 'crs:' under '{section}:'"):
        load().check()


def test_a_name_that_looks_like_an_argument_is_not_taken_for_one(load):
    with pytest.raises(StudyError, match=r"line 4: reference.label: label='crs=' names") as caught:
        load("raster: mosaic.tif\nreference:\n  path: plots.gpkg\n  label: crs=", base="").check()
    assert "In this file" not in str(caught.value)


def test_notes_do_not_depend_on_what_is_logged(load, caplog):
    caplog.set_level("ERROR", "refclean")
    study = load("raster: {path: mosaic.tif, scale: 0.1}\nfeatures: {indices: all}", base=LABELS)
    study.check()
    assert len(study.notes) == 1


def test_scans_share_one_mnf_that_saw_them_all(load, folder):
    cube = rc.open_cube(folder / "mosaic.tif")
    cube[:, :, :40].rio.to_raster(folder / "scan-west.tif")
    cube[:, :, 40:].rio.to_raster(folder / "scan-east.tif")
    study = load("scans: scan-*.tif\nfeatures: {mnf: 2}", base=LABELS)
    assert list(study.features) == list(study.cube) == ["scan-east", "scan-west"]
    np.testing.assert_allclose(study.mnf.mean_, cube.mean(["y", "x"]), rtol=1e-5)
    assert (study.stack["n_pixels"] == load().stack["n_pixels"]).all()
    with pytest.raises(StudyError, match=r"line 4: scans.column: .*Did you mean 'site'"):
        load("scans:\n  path: scan-*.tif\n  column: sites", base=LABELS).check()


def test_lidar_alone_or_on_top_of_the_raster(load, folder):
    x, y = np.meshgrid(500_000.5 + np.arange(120), 5_600_000.5 + np.arange(120))
    cloud = laspy.create(point_format=6)
    cloud.header.offsets = 500_000, 5_600_000, 0
    cloud.x, cloud.y, cloud.z = x.ravel(), y.ravel(), (x.ravel() - 500_000) // 40
    cloud.classification = np.full(x.size, 21)
    cloud.write(folder / "tile.las")
    text = "lidar: {path: '*.las', crs: 32633, resolution: 1, features: dsm}"
    alone, stacked = load(text, base=LABELS).stack, load(text).stack
    assert list(stacked["band"].values) == ["560 nm", "665 nm", "842 nm", "dsm"]
    for stack in (alone, stacked):
        np.testing.assert_allclose(stack["pixels"].sel(band="dsm"), (stack["x"] - 500_000) // 40)
    named = load(text.replace("dsm", "ndsm, ground: [2, 21]"), base=LABELS).stack
    assert (named["pixels"] == 0).all()


def test_labels_from_a_raster(load, folder):
    stripes = rc.open_cube(folder / "mosaic.tif")[:1].copy(
        data=np.broadcast_to(1 + np.arange(120) // 40, (1, 120, 120)).astype("float32")
    )
    stripes.rio.to_raster(folder / "truth.tif")
    study = load("raster: mosaic.tif\nlabel_raster: {path: truth.tif, plot_size: 20}", base="")
    assert pd.Series(study.stack["label"]).value_counts().to_dict() == {1: 12, 2: 12, 3: 12}


def test_the_workbench_gets_the_studys_settings(load, monkeypatch):
    monkeypatch.setattr(rc, "workbench", lambda review, **options: (review, options))
    study = load("layout: {exclude: mire}\ncomparison: {models: [adaboost, forest]}\nseed: 3")
    other = rc.Review(study.stack, None)
    review, options = study.workbench(other, repeats=4)
    assert review is other
    assert options.pop("cube") is study.cube
    given = {"exclude": ["mire"], "model": "adaboost", "seed": 3, "repeats": 4, "validation": None}
    assert options == given | {"ranking": {"seed": 3}}


def test_colours_are_read_as_people_type_them(load):
    study = load("colours:\n  Heath: #8B5A9E  # ling\n  mire: darkgreen\n  meadow: [1, 2, 3]")
    assert study.review.colours == {"heath": "#8b5a9e", "meadow": "#010203", "mire": "#006400"}
    with pytest.raises(StudyError, match="line 6: colours: 'purpel'"):
        _ = load("colours:\n  heath: purpel").stack


@pytest.mark.parametrize(
    ("dropped", "left"),
    [("665 nm", [560, 842]), ("[560, 842 NM]", [665]), ("600-900 nm", [560])],
)
def test_bands_are_left_out_of_the_imagery_and_of_the_features(load, folder, dropped, left):
    study = load(f"raster:\n  path: mosaic.tif\n  drop_bands: {dropped}", base=LABELS)
    names = [f"{nm} nm" for nm in left]
    xr.testing.assert_equal(study.cube, rc.open_cube(folder / "mosaic.tif").sel(band=names))
    assert study.stack["band"].values.tolist() == names


@pytest.mark.parametrize(
    ("dropped", "message"),
    [("666 nm", "mean '665 nm'"), ("2", "no band '2'"), ("1-999 nm", "leaves no band")],
)
def test_a_band_that_cannot_be_left_out_is_named_with_its_line(load, dropped, message):
    with pytest.raises(StudyError, match=f"line 4: raster.drop_bands: .*{message}"):
        load(f"raster:\n  path: mosaic.tif\n  drop_bands: {dropped}", base=LABELS).check()


def test_a_date_or_a_variable_is_left_out_of_a_series(field):
    names = [f"{name} 2024-0{month}-01" for month in (4, 5, 6) for name in ("NDVI", "EVI")]
    cube = rc.open_cube(field()[0].isel(band=[0] * 6).assign_coords(band=names))
    left = without_bands(cube, ["evi", "2024-05-01"])
    assert left["band"].values.tolist() == ["NDVI 2024-04-01", "NDVI 2024-06-01"]


def test_the_workbench_gets_the_folder_of_photos(load, folder, monkeypatch):
    text = "workbench: {photos: site, photo_folder: Fotos}"
    with pytest.raises(StudyError, match=r"workbench\.photo_folder: There is no folder"):
        load(text)
    (folder / "Fotos").mkdir()
    monkeypatch.setattr(rc, "workbench", lambda _, **options: options)
    given = load(text).workbench()
    assert (given["photos"], given["photo_folder"]) == ("site", folder / "Fotos")


def test_the_buffer_and_the_least_pixels_reach_the_stack(load, folder):
    assert set(load("  inward_buffer: 1,5").stack["n_pixels"].values) == {4}
    with pytest.raises(StudyError, match=r"reference\.min_pixels: .* largest polygon has 32"):
        _ = load("  min_pixels: 33").stack
