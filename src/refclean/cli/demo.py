"""``refclean demo``: the whole job on the bundled sample."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated

import typer

import refclean as rc
from refclean.cli.jupyter import open_lab
from refclean.core.output import draft_of
from refclean.datasets.bundled import bundled
from refclean.study.starters import write_if_absent

if TYPE_CHECKING:
    import pandas as pd

REPEATS = 20
_BATCHES, _BATCH = 4, 40
_STAND_IN = (
    "The wrong labels are simulated: some crops are taken for others, in one direction. The answer "
    f"key stands in for the expert. It checks {_BATCHES * _BATCH} suspects, corrects those that "
    "are wrong, and answers a blind spot check."
)
_PAPERS_SPLIT = "With plots of the same fields on both sides of the split, as in the t-SNE paper:"
_OUR_SPLIT = "On fields that the model has not seen, which is refclean's harder, default test:"


def demo(
    folder: Annotated[Path, typer.Argument(help="The working folder.")] = Path("refclean-demo"),
    lab: Annotated[bool, typer.Option(help="Open the tutorial in JupyterLab.")] = True,
) -> None:
    """Clean the bundled sample, write its report, and open the tutorial."""
    for notebook in bundled("notebooks").glob("*.ipynb"):
        write_if_absent(folder / notebook.name, notebook.read_bytes())
    names = (folder / f"results-{number}" for number in count(1))
    results = next(name for name in names if not name.exists())
    with draft_of(results) as draft:
        _clean_the_sample(draft)
    tutorial = folder / "tutorial.ipynb"
    typer.echo(f"The review, the reviewed plots and the map are in {results}")
    typer.echo(f"The report is {results / 'report.html'}\nThe tutorial is {tutorial}")
    if lab:
        open_lab(tutorial)


def _clean_the_sample(results: Path) -> None:
    scene = rc.datasets.indian_pines(errors=False)
    typer.echo(f"{scene.credit}\n\n{_STAND_IN}\n")
    features = rc.MNF(30).fit_transform(scene.cube)
    stack, key = rc.datasets.plant_errors(rc.extract(features, scene.reference), kind="one-sided")
    review = rc.Review(stack, results / "pines.refclean", reviewer="answer key")
    review.layout()
    _play_the_expert(review, scene.reference["label"])
    found = f"It corrected {review.tally.relabelled} of the {len(key)} wrong labels."
    typer.echo(f"{found} {review.errors_left()}\n")
    comparison = review.compare(repeats=REPEATS)
    review.export(results / "plots_reviewed.gpkg")
    before, after = (rc.train(one).predict(features).compute() for one in (stack, review.cleaned))
    rc.write_map(after, results / "map.tif")

    # The report takes one core, and does not need the comparison that takes the others.
    ended = Event()
    with ThreadPoolExecutor(1) as pool, ExitStack() as on_leaving:
        on_leaving.callback(ended.set)
        by_polygon = pool.submit(
            review.snapshot().compare, repeats=REPEATS, split="polygon", cancel=ended
        )
        rc.write_report(
            review,
            results / "report.html",
            cube=scene.cube,
            comparison=comparison,
            map=after,
            original_map=before,
            title="Indian Pines, with simulated errors",
            notes=[f"{_STAND_IN} {scene.credit}"],
        )
        typer.echo(f"{_PAPERS_SPLIT}\n{by_polygon.result().verdict}\n")
    typer.echo(f"{_OUR_SPLIT}\n{comparison}\n")


def _play_the_expert(review: "rc.Review", truth: "pd.Series") -> None:
    for _ in range(_BATCHES):
        suspects = review.suspects().head(_BATCH)
        right = truth[suspects.index]
        wrong = right[right != suspects["label"]]
        review.keep(right.index.difference(wrong.index))
        for label, polygons in wrong.groupby(wrong):
            review.relabel(polygons.index, label, reason="wrong label")
    review.next_round()
    check = review.spot_check()
    for polygon in check.pending:
        check.answer(polygon, truth[polygon])
