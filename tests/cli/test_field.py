import geopandas as gpd
import pandas as pd
import pytest

import refclean as rc

STUDY = """\
raster: mosaic.tif
reference: {path: plots.gpkg, label: habitat, id: plot}
comparison: {repeats: 1}
outputs: {report: no, original_map: no, probabilities: yes}
field:
  sites: 7
  spacing: 5
"""


def test_marks_go_out_and_answers_come_back(here, command):
    (here / "study.yml").write_text(STUDY)
    with pytest.raises(rc.RefcleanError, match="No polygon is marked"):
        command("field revisit")
    rc.load_study("study.yml").review.revisit(["K-000", "K-001"], "Mown?")
    assert "revisit.kml" in command("field revisit").output
    sheet = pd.read_csv(path := here / "study-field/revisit.csv")
    sheet.assign(answer=pd.Series(["łąki"])).to_csv(path, index=False)
    with pytest.raises(rc.RefcleanError, match="Move it if it has answers"):
        command("field revisit")
    output = command("field answers study-field/revisit.csv --reviewer A").output
    assert output.split()[6:11] == ["K-000", "relabel", "Łąki", "A", "applied"]
    assert "1 relabelled, 0 kept, 1 to revisit" in output


def test_sites_are_suggested_as_the_study_says(here, command):
    (here / "study.yml").write_text(STUDY)
    command("field sites")
    sites = gpd.read_file("study-field/sites.gpkg", layer="sites")
    assert len(sites) == 7
    assert sites.distance(gpd.read_file("plots.gpkg").union_all()).min() > 5


def test_a_labelled_sample_gives_a_run_its_areas_also_after_more_decisions(here, command):
    (here / "study.yml").write_text(STUDY + "  precision: 10 %\n")
    command("field sample")
    points = gpd.read_file("study-field/sample.gpkg", layer="sample")
    assert len(points) == pytest.approx(1.96**2 / 4 / 0.1**2, abs=5)
    labels = ((points.geometry.x - 500_000) // 40).map(dict(enumerate(["heath", "Łąki", "mire"])))
    pd.read_csv("study-field/sample.csv").assign(label=labels).to_csv("done.csv", index=False)
    (here / "study.yml").write_text(STUDY + "  labelled: done.csv\n")
    (review := rc.load_study("study.yml").review).flag(["K-000", "K-002"])
    review.merge_classes("mire", into="bog")  # The points still have the old name.
    command("run")
    areas = pd.read_csv("study-results/estimated_areas.csv")
    assert areas["overall_accuracy"][0] > 0.95
    assert areas["area"].tolist() == pytest.approx([0.48] * 3, abs=0.05)
    assert rc.open_cube("study-results/probabilities.tif").sizes["band"] == 3


def test_a_study_whose_outlines_were_buffered_is_told_how_to_keep_its_decisions(here, command):
    (here / "study.yml").write_text(STUDY)
    rc.load_study("study.yml").review.flag("K-000")
    layer = gpd.read_file("plots.gpkg")
    layer.set_geometry(layer.buffer(-1)).to_file("plots.gpkg")
    with pytest.raises(rc.RefcleanError, match=r'refclean carry-over "study\.refclean"'):
        command("run")
    (here / "study.yml").write_text(STUDY + "review: buffered.refclean")
    assert "1 flagged" in command("carry-over study.refclean").output
