"""The ``refclean`` command. Each subcommand loads its libraries only when it runs."""

import logging
from pathlib import Path
from typing import Annotated

import typer

import refclean
from refclean.errors import RefcleanError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def main() -> None:
    """Run a command. A fault in the input ends it with the message alone."""
    logging.basicConfig(format="%(message)s")
    try:
        app()
    except RefcleanError as error:
        raise SystemExit(f"Error: {error}") from None


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"refclean {refclean.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Find the wrong field polygons behind a land-cover map."""


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(help="The working folder.")] = Path("refclean-demo"),
    lab: Annotated[bool, typer.Option(help="Open the tutorial in JupyterLab.")] = True,
) -> None:
    """Clean the bundled sample, print the comparison, and open the tutorial."""
    from refclean.cli.demo import copy_notebooks, run_demo
    from refclean.cli.jupyter import open_lab

    tutorial = copy_notebooks(folder)
    run_demo(folder)
    typer.echo(f"The tutorial is {tutorial}")
    if lab:
        open_lab(tutorial)
