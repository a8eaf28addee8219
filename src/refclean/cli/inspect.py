"""``refclean inspect``."""

import re
from pathlib import Path
from typing import Annotated

import typer

import refclean as rc

_OPTION = re.compile(r"\b(id|radius|x|y|crs|layer|encoding|many_classes)=")


def inspect(
    raster: Annotated[Path, typer.Argument(help="The imagery, or a LAS or LAZ file or folder.")],
    reference: Annotated[Path, typer.Argument(help="The polygons, or a table of points.")],
    label: Annotated[str, typer.Option(help="The column that holds the class.")],
    id: Annotated[str | None, typer.Option(help="The column that names each polygon.")] = None,
    radius: Annotated[
        str | None, typer.Option(help="Turns points into circles: metres, or a column.")
    ] = None,
    x: Annotated[str | None, typer.Option(help="A table's column of eastings.")] = None,
    y: Annotated[str | None, typer.Option(help="A table's column of northings.")] = None,
    crs: Annotated[str | None, typer.Option(help="The reference's CRS, if it has none.")] = None,
    layer: Annotated[str | None, typer.Option(help="The layer or sheet.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Of text that is not UTF-8.")] = None,
    many_classes: Annotated[bool, typer.Option(help="Accept labels that look like ids.")] = False,
    raster_crs: Annotated[str | None, typer.Option(help="The raster's, if it has none.")] = None,
    scale: Annotated[float | None, typer.Option(help="From stored values to reflectance.")] = None,
    seconds: Annotated[float, typer.Option(min=0, help="How long to read pixel values.")] = 3,
) -> None:
    """Say in seconds what a raster and a reference hold, and what is wrong with them."""
    from refclean.study import values

    try:
        metres_or_column = None if radius is None else values.radius(radius)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--radius") from None
    found = rc.inspect(
        raster,
        reference,
        label=label,
        id=id,
        radius=metres_or_column,
        x=x,
        y=y,
        crs=crs,
        layer=layer,
        encoding=encoding,
        many_classes=many_classes,
        raster_crs=raster_crs,
        scale=scale,
        seconds=seconds,
    )
    found.errors = [_with_flags(error) for error in found.errors]
    typer.echo(found)
    raise typer.Exit(1 if found.errors else 0)


def _with_flags(error: str) -> str:
    """Add the command's spelling of the arguments that a message names."""
    of_raster = "open_cube(" in error or "differ in CRS" in error
    flags = [
        f"{name}= is --{'raster-' * (name == 'crs' and of_raster)}{name.replace('_', '-')}"
        for name in dict.fromkeys(_OPTION.findall(error))
    ]
    return f"{error} In this command, {' and '.join(flags)}." if flags else error
