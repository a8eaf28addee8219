"""Redraw a figure with Matplotlib, which needs no browser to make a PNG or an SVG.

It works from the Bokeh plot, in which HoloViews has already settled ranges, ticks and legends.
HoloViews' own Matplotlib backend cannot overlay figures that have classes along an axis.
"""

from io import BytesIO
from typing import Any

import holoviews as hv
import matplotlib as mpl
import numpy as np
from bokeh import models
from bokeh.models.annotations.legends import ColorBar
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from refclean.plot.glyphs import colour_scale, draw, on_axis

_PIXELS_PER_INCH = 96
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a label such as $a$ stays text
    "svg.fonttype": "none",  # and stays editable
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "legend.edgecolor": "none",
    "grid.color": "#e4e4e4",
}


def printed(figure: Any, kind: str, dpi: int, creator: str) -> bytes:
    """Render a figure, or a layout of them, in the format ``"png"`` or ``"svg"``."""
    drawn = hv.render(figure, backend="bokeh")
    placed: Any = drawn.children if isinstance(drawn, models.GridPlot) else [(drawn, 0, 0)]
    panels = [panel[:3] for panel in placed if isinstance(panel[0], models.Plot)]
    rows, columns = (1 + max(panel[axis] for panel in panels) for axis in (1, 2))
    width = max(plot.frame_width for plot, *_ in panels) / _PIXELS_PER_INCH
    height = max(plot.frame_height for plot, *_ in panels) / _PIXELS_PER_INCH
    with mpl.rc_context(_SETTINGS):
        sheet = Figure((columns * width, rows * height))
        grid = sheet.add_gridspec(
            rows, columns, left=0, right=1, bottom=0, top=1, wspace=0, hspace=0
        )
        for plot, row, column in panels:
            _copy(plot, sheet.add_subplot(grid[row, column], anchor="NW"))
        _spread(sheet, grid)
        out, maker = BytesIO(), {"Software" if kind == "png" else "Creator": creator}
        sheet.savefig(out, format=kind, dpi=dpi, bbox_inches="tight", metadata=maker)
    return out.getvalue()


def _copy(plot: Any, axes: Axes) -> None:
    artists = {renderer: draw(renderer, plot, axes) for renderer in plot.renderers}
    for name, bokeh_axis, span, grid in (
        ("x", plot.xaxis[0], plot.x_range, plot.xgrid[0]),
        ("y", plot.yaxis[0], plot.y_range, plot.ygrid[0]),
    ):
        _copy_axis(bokeh_axis, span, axes, name)
        if bokeh_axis.visible and grid.grid_line_color:
            axes.grid(axis=name)  # type: ignore[arg-type]
    axes.set(title=plot.title.text if plot.title else "", frame_on=bool(plot.outline_line_color))
    axes.set(aspect="auto", box_aspect=plot.frame_height / plot.frame_width)
    for legend in plot.legend:
        if legend.visible and legend.items:
            beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
            place = (
                beside
                if legend in plot.right
                else {"loc": legend.location.replace("top_", "upper ")}
            )
            handles = [artists[item.renderers[0]] for item in legend.items]
            axes.legend(handles, [item.label.value for item in legend.items], **place)
    for bar in plot.select({"type": ColorBar}):
        scale = ScalarMappable(*colour_scale(bar.color_mapper))
        axes.figure.colorbar(scale, axes.inset_axes((1.04, 0, 0.04, 1)), label=bar.title)


def _copy_axis(axis: Any, span: Any, axes: Axes, name: str) -> None:
    ours = getattr(axes, f"{name}axis")
    if isinstance(span, models.FactorRange):
        limits = 0, len(span.factors)
        ours.set_ticks(on_axis(span.factors, span), span.factors)
    else:
        limits = span.start, span.end
        if isinstance(axis.ticker, models.FixedTicker):
            names = {
                tick: getattr(text, "text", text)
                for tick, text in axis.major_label_overrides.items()
            }
            ours.set_ticks(axis.ticker.ticks, [names.get(t, f"{t:g}") for t in axis.ticker.ticks])
    if np.isfinite(limits).all():
        axes.set(**{f"{name}lim": limits})
    ours.set(label_text=axis.axis_label or "", visible=axis.visible)
    if axis.major_label_orientation and not isinstance(axis.major_label_orientation, str):
        for label in ours.get_ticklabels():
            label.set(
                rotation=np.degrees(axis.major_label_orientation),
                ha="right",
                rotation_mode="anchor",
            )


def _spread(sheet: Figure, grid: Any) -> None:
    """Open gaps between the frames, as wide as their titles, ticks and legends need."""
    frames = np.array([axes.get_window_extent().extents for axes in sheet.axes])
    wholes = np.array([axes.get_tightbbox().extents for axes in sheet.axes])  # type: ignore[union-attr]
    overhang = np.abs(wholes - frames).max(axis=0) / sheet.dpi
    gaps, counts = overhang[:2] + overhang[2:] + 0.15, np.array([grid.ncols, grid.nrows])
    cell = sheet.get_size_inches() / counts
    sheet.set_size_inches(*(cell * counts + gaps * (counts - 1)))
    grid.update(wspace=gaps[0] / cell[0], hspace=gaps[1] / cell[1])
    for axes in sheet.axes:
        axes.set_position(axes.get_subplotspec().get_position(sheet))  # type: ignore[union-attr]
