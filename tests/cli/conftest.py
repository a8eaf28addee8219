import pytest
from typer.testing import CliRunner

from refclean.cli.app import app


@pytest.fixture
def here(tmp_path, field, monkeypatch):
    """Work in a folder with the two files that the starter study names."""
    cube, layer = field()
    cube.rio.to_raster(tmp_path / "mosaic.tif")
    layer.assign(habitat=layer["cover"].replace("meadow", "Łąki")).to_file(tmp_path / "plots.gpkg")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def command():
    return lambda line: CliRunner().invoke(app, line, catch_exceptions=False)
