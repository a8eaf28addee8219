"""t-SNE layouts."""

from collections.abc import Sequence
from typing import Any

import holoviews as hv
import pandas as pd
import xarray as xr

from refclean.plot.style import INK, framed, in_columns, key, styled, with_legend
from refclean.reference.labels import Label, sorted_classes
from refclean.reference.legend import class_colours, own_colours

_BARE = {"xaxis": None, "yaxis": None}


def layout(
    layout: xr.DataArray,
    *,
    mark: Sequence[Label] | pd.Index = (),
    marked_as: str = "marked",
    title: str | None = None,
    size: int = 460,
    legend: bool = True,
) -> Any:
    """Draw a layout of polygons or pixels, coloured by class.

    Parameters
    ----------
    layout
        From `embed`, `embed_pixels` or `Review.layout`.
    mark, marked_as
        Polygon ids to ring, such as suspects or flags, and their name in the legend.
    legend
        Without one, many classes are drawn more quickly.
    """
    if title is None:
        title = f"t-SNE, perplexity {layout.attrs['perplexity']:.0f}"
    points = _points(layout)
    colours, dot = _colours(layout), size / 90 if len(points) < 3000 else 3
    layers = _by_class(points, colours, dot) if legend else {"": _as_one(points, colours, dot)}
    marked = points[points["polygon"].isin([str(polygon) for polygon in mark])]
    if len(marked):
        ring = {"size": size / 45, "fill_alpha": 0, "color": INK, "line_width": 1}
        layers[marked_as] = styled(hv.Points(marked, ["x", "y"]), **ring)
    return framed(with_legend(layers), title, size, size, show_legend=legend, **_BARE)


def sweep(sweep: xr.DataArray, *, columns: int = 4) -> hv.Layout:
    """Draw the layouts of `perplexity_sweep` as small multiples, with one legend."""
    figures, colours = [], _colours(sweep)
    for one in sweep:
        dots = _as_one(_points(one), colours, 3)
        title = f"perplexity {one['perplexity'].item():.0f}"
        figures.append(framed(dots, title, 200, 200, show_legend=False, **_BARE))
    shown = {label: colours[label] for label in colours if label in sweep["label"].values}
    return in_columns([*figures, key(shown)], columns)


def _points(layout: xr.DataArray) -> pd.DataFrame:
    ids = layout["pixel_polygon" if "pixel" in layout.dims else "polygon"].values
    x, y = layout.transpose("axis", ...).values
    return pd.DataFrame({"x": x, "y": y, "polygon": map(str, ids), "class": layout["label"].values})


def _colours(layout: xr.DataArray) -> dict[Label, str]:
    """Those of all the stack's classes, so that leaving one out does not shift the rest."""
    present = sorted_classes(layout["label"].values)
    classes = dict.fromkeys([*layout.attrs.get("classes", []), *present])
    return class_colours(list(classes), own_colours(layout))


def _by_class(
    points: pd.DataFrame, colours: dict[Label, str], size: float
) -> dict[Label, hv.Points]:
    return {
        label: _dots(members, colour, size)
        for label, colour in colours.items()
        if len(members := points[points["class"] == label])
    }


def _as_one(points: pd.DataFrame, colours: dict[Label, str], size: float) -> hv.Points:
    """Only a legend needs a layer for each class, and each takes as long to draw as all in one."""
    return _dots(points.assign(colour=points["class"].map(colours)), "colour", size)


def _dots(points: pd.DataFrame, colour: str, size: float) -> hv.Points:
    look = {"size": size, "alpha": 0.8, "line_alpha": 0, "tools": ["hover"]}
    hover = [("polygon", "@polygon"), ("class", "@class")]
    dots = hv.Points(points.astype({"class": str}), ["x", "y"])
    return styled(dots, color=colour, hover_tooltips=hover, **look)
