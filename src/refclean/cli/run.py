"""``refclean run``."""

from pathlib import Path
from typing import Annotated

import typer

import refclean as rc

StudyFile = Annotated[Path, typer.Argument(help="The study file.")]


def run(
    study: StudyFile = Path("study.yml"),
    check: Annotated[
        bool, typer.Option("--check", help="Only check the file against the data.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace results that were changed by hand too.")
    ] = False,
) -> None:
    """Run a study: compare its decisions, and write its tables, maps and report."""
    if check:
        rc.load_study(study).check()
        typer.echo(f"No fault was found in {study}.")
    else:
        typer.echo(rc.run_study(study, overwrite=overwrite))
