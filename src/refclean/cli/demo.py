"""The whole job on the bundled sample."""

from contextlib import suppress
from itertools import count
from pathlib import Path

import typer

import refclean as rc
from refclean.datasets.bundled import bundled
from refclean.errors import OutputError

REPEATS = 20


def copy_notebooks(folder: Path) -> Path:
    """Copy the notebooks that the folder lacks, and return the tutorial's path."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for notebook in bundled("notebooks").glob("*.ipynb"):
            with suppress(FileExistsError), (folder / notebook.name).open("xb") as copy:
                copy.write(notebook.read_bytes())
    except OSError as error:
        raise OutputError(
            f"Cannot write to {folder}: {error.strerror}. Name another folder: refclean demo FOLDER"
        ) from error
    return folder / "tutorial.ipynb"


def run_demo(folder: Path) -> None:
    """Flag the planted errors, compare, and write the results to a folder that is new."""
    scene = rc.datasets.indian_pines()
    typer.echo(f"{scene}\n")
    features = rc.MNF(30).fit_transform(scene.cube)
    names = (folder / f"results-{number}" for number in count(1))
    results = next(name for name in names if not name.exists())

    stack = rc.extract(features, scene.reference)
    review = rc.Review(stack, results / "pines.refclean", reviewer="answer key")
    review.layout()
    typer.echo("The answer key stands in for the expert and flags the planted errors.\n")
    review.flag(scene.key.index, reason="wrong label")
    typer.echo(f"{review.compare(repeats=REPEATS)}\n")

    review.export(results / "plots_reviewed.gpkg")
    rc.write_map(rc.train(review.cleaned).predict(features), results / "map.tif")
    typer.echo(f"The review, the reviewed plots and the map are in {results}")
