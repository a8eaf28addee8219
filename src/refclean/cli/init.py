"""``refclean init``."""

from pathlib import Path
from typing import Annotated

import typer

import refclean as rc


def init(
    path: Annotated[Path, typer.Argument(help="The new file, or its folder.")] = Path("study.yml"),
) -> None:
    """Write a commented study file to fill in. No file is replaced."""
    written = rc.init_study(path)
    typer.echo(f"Wrote {written}. Name your raster and reference in it, then review or run it.")
