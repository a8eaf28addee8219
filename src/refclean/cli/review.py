"""``refclean review``."""

from pathlib import Path
from typing import Annotated

import typer

import refclean as rc
from refclean.cli.jupyter import open_lab
from refclean.cli.run import StudyFile
from refclean.study.starters import review_notebook


def review(
    study: StudyFile = Path("study.yml"),
    lab: Annotated[bool, typer.Option(help="Open the notebook in JupyterLab.")] = True,
) -> None:
    """Open a study's workbench in JupyterLab."""
    rc.load_study(study).check()
    notebook = review_notebook(study)
    typer.echo(f"The workbench is in {notebook}. Choose Run > Run All Cells there.")
    if lab:
        open_lab(notebook)
