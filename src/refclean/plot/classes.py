"""Class diagnostics: spectra and separability."""

import re
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from refclean.errors import OptionError
from refclean.features.separability import separability as class_distances
from refclean.features.series_views import with_ndvi
from refclean.plot.style import (
    FONT_SIZES,
    INK,
    framed,
    in_columns,
    key,
    matrix,
    plain,
    styled,
    with_legend,
)
from refclean.reference.labels import Label
from refclean.reference.legend import class_colours, own_colours
from refclean.review.review import Review
from refclean.stacks.scans import Cubes, as_scans
from refclean.stacks.spectra import BandAxis, band_axis, common_scale, polygon_spectra
from refclean.stacks.stack import classes_of, positions
from refclean.stacks.variables import restored

_NO_REASON = "no reason given"
_NOT_FLAGGED = "not flagged"
#: The pixels that the name of a band takes along an axis, where it stands upright.
_NAME_WIDTH = 10
_NARROW, _WIDE = 240, 560


def spectra(
    source: Review | xr.Dataset,
    *,
    cube: xr.DataArray | None = None,
    variable: str | None = None,
    columns: int = 3,
) -> Any:
    """Draw each class's mean spectrum, with a band that holds the middle 80% of its polygons.

    Parameters
    ----------
    source
        A stack gives one figure of all classes. A review gives a panel for each class, before
        and after cleaning.
    cube
        Where to read the spectra, if the stack holds other bands such as MNF components.
    variable
        What to draw through the season, in a time series. By default this is NDVI, if the bands
        allow it. Grey lines mark the dates on which most of the polygons are under cloud.
    """
    if isinstance(source, xr.Dataset):
        values, axis = _profiles(source, cube, variable)
        colours = class_colours(classes_of(source), own_colours(source))
        groups: Groups = {label: (_of(values, source, label), colours[label]) for label in colours}
        return _panel(
            groups, "Mean profiles" if axis.variable else "Mean spectra", axis, _WIDE, 320
        )
    (values, axis), cleaned = _profiles(source.stack, cube, variable), source.cleaned
    panels = []
    for label, colour in source.colours.items():
        before, after = _of(values, source.stack, label), _of(values, cleaned, label)
        groups = {
            f"before ({len(before)})": (before, INK),
            f"after ({len(after)})": (after, colour),
        }
        panels.append((groups, str(label)))
    return in_columns(_small_multiples(panels, axis, legend_position="bottom"), columns)


def spectra_by_reason(
    review: Review,
    *,
    cube: xr.DataArray | None = None,
    variable: str | None = None,
    columns: int = 3,
) -> Any:
    """Draw the flagged polygons' mean spectrum for each reason, over the rest of their class."""
    flags = review.decisions.query("verdict == 'flag'").replace({"reason": {"": _NO_REASON}})
    if flags.empty:
        raise OptionError("No polygon is flagged, so there are no reasons to draw.")
    (values, axis), cleaned = _profiles(review.stack, cube, variable), review.cleaned
    colours = class_colours(flags["reason"].unique().tolist())
    panels = []
    for label, of_class in flags.groupby("label", sort=False):
        groups = {_NOT_FLAGGED: (_of(values, cleaned, label), INK)}
        for reason, ids in of_class.groupby("reason").groups.items():
            groups[reason] = values[values["polygon"].isin(ids).values], colours[reason]
        panels.append((groups, str(label)))
    figures = _small_multiples(panels, axis, show_legend=False)
    return in_columns([*figures, key({_NOT_FLAGGED: INK} | colours)], columns)


def profiles(
    source: Review | xr.Dataset,
    ids: object,
    *,
    cube: xr.DataArray | None = None,
    variable: str | None = None,
    columns: int = 3,
) -> Any:
    """Draw each of some polygons over the middle 80% of the class that it was delivered with.

    In a time series, dots mark its clear dates and grey lines its cloudy ones. ``cube`` and
    ``variable`` are as for `spectra`.
    """
    stack, sound = (source.stack, source.cleaned) if isinstance(source, Review) else (source,) * 2
    values, axis = _profiles(stack, cube, variable)
    rows, colours = positions(stack, ids), class_colours(classes_of(stack), own_colours(stack))
    panels = []
    for id, label in restored(stack)["label"][rows].to_series().items():
        own = values[values.indexes["polygon"].isin([id])]
        if len(own):
            groups = {"class": (_of(values, sound, label), colours[label]), "own": (own, INK)}
            panels.append((groups, f"{id}: {label}"))
    if not panels:
        raise OptionError("None of these polygons has a label and pixels to draw.", option="ids")
    return in_columns(_small_multiples(panels, axis, show_legend=False), columns)


def separability(source: Review | xr.Dataset) -> Any:
    """Draw the Jeffries-Matusita distances of a stack, or of a review before and after cleaning."""
    if isinstance(source, Review):
        stacks = {" before cleaning": source.stack, " after cleaning": source.cleaned}
    else:
        stacks = {"": source}
    figures = []
    for when, stack in stacks.items():
        table = class_distances(stack)
        table = table.mask(np.eye(len(table), dtype=bool))
        side = int(np.clip(32 * len(table), 240, 560))
        figure = matrix(table, "distance", (2, 0), digits=2)
        figures.append(framed(figure, f"Jeffries-Matusita{when}", side, side, xlabel="", ylabel=""))
    return in_columns(figures, 2 if side < 300 else 1)


Groups = dict[Any, tuple[xr.DataArray, str]]


def mean_profiles(stack: xr.Dataset, cube: Cubes | None) -> xr.DataArray:
    """What the figures here read. Given as their ``cube``, it saves reading the imagery again."""
    if cube is None:
        return polygon_spectra(with_ndvi(stack))
    if isinstance(cube, xr.DataArray) and "polygon" in cube.dims:
        return cube
    return polygon_spectra(stack, [with_ndvi(scan) for scan in as_scans(cube)])


def _profiles(
    stack: xr.Dataset, cube: xr.DataArray | None, variable: str | None
) -> tuple[xr.DataArray, BandAxis]:
    values = mean_profiles(stack, cube)
    axis = band_axis(values, variable)
    scaled, centre, spread = common_scale(values.values, values)
    unit = "standard deviations" if scaled[axis.runs[0][0]] else axis.variable or variable or ""
    return values.copy(data=(values.values - centre) / spread).assign_attrs(unit=unit), axis


def _of(values: xr.DataArray, stack: xr.Dataset, label: Label) -> xr.DataArray:
    ids = stack.indexes["polygon"][restored(stack)["label"].values == label]
    return values[values.indexes["polygon"].isin(ids)]


def _small_multiples(panels: list[tuple[Groups, str]], axis: BandAxis, **options: Any) -> list[Any]:
    """The panels are wider where each band has a name of its own, and those need the room."""
    values = next(iter(panels[0][0].values()))[0]
    kinds = {re.sub(r"\d+$", "", str(name)) for name in values["band"].values[axis.runs[0]]}
    is_wide = not (axis.by_wavelength or axis.variable) and len(kinds) > _NARROW / _NAME_WIDTH
    return [
        _panel(groups, title, axis, _WIDE if is_wide else _NARROW, 180, **options)
        for groups, title in panels
        if any(len(values) for values, _ in groups.values())
    ]


def _panel(
    groups: Groups, title: str, axis: BandAxis, width: int, height: int, **options: Any
) -> Any:
    bands, lines = [], {}
    groups = {name: group for name, group in groups.items() if len(group[0])}
    first = next(iter(groups.values()))[0]
    names = first.indexes["band"].map(plain).to_numpy(dtype=object)
    for name, (values, colour) in groups.items():
        table = pd.DataFrame(axis.bridged(values.values))
        low, high = table.quantile([0.1, 0.9]).to_numpy()
        places, low, mean, high = map(axis.broken, (axis.places, low, table.mean(), high))
        area = hv.Area((places, low, high), "band", ["value", "high"])
        bands.append(styled(area, color=colour, alpha=0.15, line_alpha=0, show_legend=False))
        line = hv.Curve((places, mean, axis.broken(names).astype(str)), "band", ["value", "called"])
        hover = [("band", "@called"), ("mean", "@value")]
        lines[name] = styled(line, color=colour, line_width=1.5, hover_tooltips=hover)
    unit = plain(first.attrs["unit"])
    frame = {"xlabel": axis.title, "ylabel": unit, "show_grid": not axis.variable}
    if axis.variable:
        frame |= {"xticks": axis.ticks(width // 7), "padding": (0.02, 0.04)}
        shown = [values.values for values, _ in groups.values()]
        ends = min(area.range(1)[0] for area in bands), max(area.range(2)[1] for area in bands)
        bands += _dates(shown[-1] if len(shown[-1]) == 1 else np.vstack(shown), axis, ends)
    elif not axis.by_wavelength:
        named = axis.runs[0][:: -(-len(axis.runs[0]) * _NAME_WIDTH // width)]
        frame |= {"xlabel": "", "xticks": [(int(axis.places[n]), names[n]) for n in named]}
        frame |= {"xrotation": 90, "fontsize": {**FONT_SIZES, "ticks": "7.5pt"}}
    return framed(hv.Overlay(bands) * with_legend(lines), title, width, height, **frame | options)


def _dates(values: NDArray[np.floating], axis: BandAxis, ends: tuple[float, float]) -> list[Any]:
    """A line for each cloudy date, and for a single polygon a dot for each clear one."""
    clouds = axis.clouds(values)
    lines = hv.Curve((clouds.repeat(3), np.tile([*ends, np.nan], len(clouds))), "band", "value")
    marks = [styled(lines, color="#999999", alpha=0.35, line_width=2)]
    if len(values) == 1:
        dots = hv.Scatter((axis.broken(axis.places), axis.broken(values[0])), "band", "value")
        marks.append(styled(dots, color=INK, size=4))
    return marks
