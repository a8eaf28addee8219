import nbformat
import pytest
import typer.main
from nbclient import NotebookClient

import refclean as rc
from refclean.cli.app import app


def test_init_writes_a_study_that_checks_and_never_writes_over_one(here, command):
    command("init")
    assert "No fault was found" in command("run --check").output
    (here / "study.yml").write_text("mine")
    with pytest.raises(rc.RefcleanError, match="exists already"):
        command("init")
    assert (here / "study.yml").read_text() == "mine"


def test_run_prints_the_verdict_and_the_files(here, command):
    text = "raster: mosaic.tif\nreference: {path: plots.gpkg, label: habitat}\n"
    (here / "a.yml").write_text(text + "comparison: {repeats: 1}\noutputs: {report: no}")
    output = command("run a.yml").output
    assert "Nothing is flagged" in output
    assert "map.tif" in output
    (here / "a-results/scores.csv").write_text("mine")
    with pytest.raises(rc.RefcleanError, match="--overwrite"):
        command("run a.yml")
    command("run a.yml --overwrite")
    assert "kappa" in (here / "a-results/scores.csv").read_text(encoding="utf-8")


def test_review_opens_a_notebook_and_keeps_the_users_changes(here, command, monkeypatch):
    opened = []
    monkeypatch.setattr("refclean.cli.study.open_lab", opened.append)
    command("init")
    command("review")
    nbformat.validate(nbformat.read(opened[0], 4))
    opened[0].write_text("mine")
    command("review")
    assert [path.read_text() for path in opened] == ["mine", "mine"]


@pytest.mark.slow
def test_the_review_notebook_shows_the_workbench(here, command):
    command(["init", "Zoë's study.yml"])
    command(["review", "Zoë's study.yml", "--no-lab"])
    notebook = NotebookClient(nbformat.read("Zoë's study-review.ipynb", 4)).execute()
    shown = [kind for output in notebook.cells[-1].outputs for kind in output.get("data", {})]
    assert "application/vnd.jupyter.widget-view+json" in shown


def test_inspect_takes_the_options_that_its_errors_name(here, command):
    rows = ["Plot;Habitat;E;N", "7;Prés;500010,5;5600110,5", "3;Lande;500050,5;5600110,5"]
    (here / "points.csv").write_text("\n".join(rows), encoding="cp1252")
    line = "inspect mosaic.tif points.csv --label habitat --id plot --x E --y N --radius 2,5"
    for option, value in (("--encoding", "cp1252"), ("--crs", "32633")):
        result = command(line)
        assert result.exit_code == 1
        assert f"= is {option}" in result.output
        line += f" {option} {value}"
    result = command(line)
    assert result.exit_code == 0
    assert ["Prés", "1", "1", "21"] in map(str.split, result.output.splitlines())


def test_inspect_without_a_label_lists_the_columns(here, command):
    result = command("inspect mosaic.tif plots.gpkg")
    assert result.exit_code == 1
    assert "No label column is named" in result.output
    assert "habitat" in result.output


@pytest.mark.parametrize("name", ["", *typer.main.get_command(app).commands])
def test_every_command_has_help_and_refuses_an_unknown_option(command, name):
    assert f"{name} [OPTIONS]" in command(f"{name} --help").output
    assert command(f"{name} --no-such-option").exit_code == 2
