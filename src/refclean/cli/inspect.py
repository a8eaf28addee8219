"""``refclean inspect``."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import refclean as rc
from refclean.core.findings import Finding

_OF_REFERENCE = "id", "radius", "x", "y", "crs", "layer", "encoding", "many_classes"
_OF_SERIES = "mask", "mask_codes", "sensor", "date_format"
_OPTIONS = {
    "read_reference": _OF_REFERENCE,
    "open_cube": _OF_SERIES,
    "stack_from_table": (*_OF_REFERENCE, *_OF_SERIES, "time"),
}
_FLAGS = {
    f"{function}.{name}": f"--{name.replace('_', '-')}"
    for function, names in _OPTIONS.items()
    for name in names
}
_FLAGS |= {"open_cube.crs": "--raster-crs", "open_cube.scale": "--scale"}


def inspect(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="RASTER... REFERENCE",
            help="The imagery or a point cloud, and then the polygons or points. Or a table alone.",
        ),
    ],
    label: Annotated[
        str, typer.Option(help="The column that holds the class. Without it, columns are listed.")
    ] = "",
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
    mask: Annotated[str | None, typer.Option(help="The band or files that mark clouds.")] = None,
    mask_codes: Annotated[
        str | None, typer.Option(help="SCL, QA_PIXEL, Fmask, or the values to hide: 3,8,9.")
    ] = None,
    sensor: Annotated[str | None, typer.Option(help="sentinel-2 or landsat.")] = None,
    date_format: Annotated[str | None, typer.Option(help="Such as %d-%m-%Y.")] = None,
    time: Annotated[str | None, typer.Option(help="A long table's column of dates.")] = None,
    seconds: Annotated[float, typer.Option(min=0, help="How long to read pixel values.")] = 3,
) -> None:
    """Say in seconds what a raster and a reference hold, and what is wrong with them."""
    from refclean.study import values

    *rasters, reference = files if len(files) > 1 else [*files, None]
    found = rc.inspect(
        rasters if len(rasters) > 1 else rasters[0],
        reference,
        label=label,
        id=id,
        radius=_read(radius, values.radius, "--radius"),
        x=x,
        y=y,
        crs=crs,
        layer=layer,
        encoding=encoding,
        many_classes=many_classes,
        raster_crs=raster_crs,
        scale=scale,
        mask=mask,
        mask_codes=_read(mask_codes, values.mask_codes, "--mask-codes"),
        sensor=sensor,
        date_format=date_format,
        time=time,
        seconds=seconds,
    )
    found.errors = [_with_flag(error) for error in found.errors]
    typer.echo(found)
    raise typer.Exit(1 if found.errors else 0)


def _read(text: str | None, reader: Callable[[str], Any], flag: str) -> Any:
    try:
        return None if text is None else reader(text)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=flag) from None


def _with_flag(error: Finding) -> Finding:
    """Add the command's spelling of the argument that mends an error."""
    if error.option not in _FLAGS:
        return error
    return Finding(
        f"{error} In this command, {error.option.split('.')[1]}= is {_FLAGS[error.option]}."
    )
