from textwrap import dedent

import pytest

import refclean as rc

MINIMAL = """\
raster: mosaic.tif
reference:
  path: plots.gpkg
  label: cover
  id: plot
"""


@pytest.fixture
def folder(tmp_path, field):
    """The simulated field as files: mosaic.tif in three bands with wavelengths, and plots.gpkg."""
    cube, layer = field()
    cube.assign_attrs(long_name=("560 nm", "665 nm", "842 nm")).rio.to_raster(
        tmp_path / "mosaic.tif"
    )
    layer.to_file(tmp_path / "plots.gpkg")
    return tmp_path


@pytest.fixture
def load(folder):
    """Write a study file, by default on top of the minimal one, and load it."""

    def write_and_load(text="", *, base=MINIMAL, name="study.yml", encoding="utf-8"):
        (folder / name).write_bytes(
            (base + (dedent(text) if text.startswith(" " * 8) else text)).encode(encoding)
        )
        return rc.load_study(folder / name)

    return write_and_load
