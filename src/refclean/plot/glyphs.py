"""Draw the marks of a Bokeh plot on Matplotlib axes."""

from typing import Any

import numpy as np
from bokeh import models
from bokeh.core.property.vectorization import Field, Value
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import Colormap, ListedColormap, Normalize, to_rgba_array
from numpy.typing import NDArray

from refclean.errors import OutputError

_POINTS_PER_PIXEL = 0.75
_MARKERS = {"square": "s", "triangle": "^"}


def draw(renderer: Any, plot: Any, axes: Axes) -> Any:
    """Draw one glyph renderer, and return the artist that stands for it in a legend."""
    marks = _Marks(renderer, plot)
    kind = type(renderer.glyph).__name__
    if kind not in _DRAW:
        raise OutputError(f"A figure with a {kind} in it can be saved only as .html.")
    return _DRAW[kind](marks, axes)


def on_axis(values: Any, span: Any) -> NDArray[np.float64]:
    """Turn class names into places, each in the middle of a step of 1."""
    if not isinstance(span, models.FactorRange):
        return np.asarray(values, dtype=float)
    places = {factor: place + 0.5 for place, factor in enumerate(span.factors)}
    # A place beside the middle is given as the name and an offset.
    pairs = [value if isinstance(value, tuple | list) else (value, 0) for value in values]
    return np.array([places[name] + offset for name, offset in pairs], dtype=float)


def colour_scale(mapper: Any) -> tuple[Normalize, Colormap]:
    palette = ListedColormap(list(mapper.palette)).with_extremes(bad=mapper.nan_color)
    return Normalize(mapper.low, mapper.high), palette


class _Marks:
    """A glyph's properties, each as one value for every mark."""

    def __init__(self, renderer: Any, plot: Any) -> None:
        self.glyph, self._data, self._plot = renderer.glyph, renderer.data_source.data, plot
        self._specs = self.glyph.properties_with_values()
        self._count = max(map(len, self._data.values()), default=0)

    def __getitem__(self, name: str) -> Any:
        spec = self._specs[name]
        if not isinstance(spec, Field):
            return [spec.value if isinstance(spec, Value) else spec] * self._count
        values, mapper = self._data[spec.field], spec.transform
        if isinstance(mapper, models.CategoricalColorMapper):
            return [dict(zip(mapper.factors, mapper.palette, strict=False))[one] for one in values]
        if isinstance(mapper, models.LinearColorMapper):
            normalise, palette = colour_scale(mapper)
            return palette(normalise(np.asarray(values, dtype=float)))
        return values

    def x(self, name: str = "x") -> NDArray[np.float64]:
        return on_axis(self[name], self._plot.x_range)

    def y(self, name: str = "y") -> NDArray[np.float64]:
        return on_axis(self[name], self._plot.y_range)

    def colours(self, part: str) -> Any:
        colours = ["none" if colour is None else colour for colour in self[f"{part}_color"]]
        found = to_rgba_array(colours)
        found[:, 3] *= self[f"{part}_alpha"]
        return found

    def outline(self) -> dict[str, Any]:
        widths = _POINTS_PER_PIXEL * np.asarray(self["line_width"], dtype=float)
        return {"edgecolors": self.colours("line"), "linewidths": widths}


def _scatter(marks: _Marks, axes: Axes) -> Any:
    sizes = np.asarray(marks["size"], dtype=float) if hasattr(marks.glyph, "size") else 3
    marker = _MARKERS.get(getattr(marks.glyph, "marker", ""), "o")
    look: Any = {"facecolors": marks.colours("fill"), "marker": marker, **marks.outline()}
    points = np.column_stack([marks.x(), marks.y()])
    x, y = np.nan_to_num(points).T
    dots = axes.scatter(x, y, s=(_POINTS_PER_PIXEL * sizes) ** 2, **look)
    # A point at NaN is there for the legend. Given to scatter, it would lose its look.
    dots.set_offsets(points)
    return dots


def _line(marks: _Marks, axes: Axes) -> Any:
    glyph = marks.glyph
    look = {"color": glyph.line_color, "linestyle": "--" if glyph.line_dash else "-"}
    return axes.plot(marks.x(), marks.y(), linewidth=_POINTS_PER_PIXEL * glyph.line_width, **look)[
        0
    ]


def _patch(marks: _Marks, axes: Axes) -> Any:
    look = {"color": marks.glyph.fill_color, "alpha": marks.glyph.fill_alpha, "linewidth": 0}
    return axes.fill(marks.x(), marks.y(), **look)[0]


def _segments(marks: _Marks, axes: Axes) -> Any:
    ends = np.transpose([[marks.x("x0"), marks.y("y0")], [marks.x("x1"), marks.y("y1")]], (2, 0, 1))
    return axes.add_collection(LineCollection(list(ends), **marks.outline()))


def _boxes(marks: _Marks, axes: Axes) -> Any:
    """Bars, cells and rectangles, each given by two sides or by a middle and a size."""

    def sides(place: Any, low: str, high: str, size: str) -> Any:
        if hasattr(marks.glyph, low):
            return place(low), place(high)
        half = np.asarray(marks[size], dtype=float) / 2
        return place() - half, place() + half

    left, right = sides(marks.x, "left", "right", "width")
    bottom, top = sides(marks.y, "bottom", "top", "height")
    corners = np.transpose([[left, bottom], [right, bottom], [right, top], [left, top]], (2, 0, 1))
    boxes = PolyCollection(list(corners), facecolors=marks.colours("fill"), **marks.outline())
    return axes.add_collection(boxes)


def _text(marks: _Marks, axes: Axes) -> None:
    for x, y, text, ink in zip(
        marks.x(), marks.y(), marks["text"], marks.colours("text"), strict=True
    ):
        axes.text(x, y, text, color=ink, fontsize=7, ha="center", va="center")


def _image(marks: _Marks, axes: Axes) -> Any:
    (packed,), (x,), (y,), (width,), (height,) = (marks[n] for n in ("image", "x", "y", "dw", "dh"))
    rgba = np.ascontiguousarray(packed).view(np.uint8).reshape(*packed.shape, 4)
    extent = x, x + width, y, y + height
    alpha = marks["global_alpha"][0]
    return axes.imshow(rgba, origin="lower", extent=extent, interpolation="none", alpha=alpha)


_DRAW = {
    "Scatter": _scatter,
    "Circle": _scatter,
    "Line": _line,
    "Patch": _patch,
    "Segment": _segments,
    "Text": _text,
    "ImageRGBA": _image,
    **dict.fromkeys(("Rect", "Quad", "HBar", "VBar"), _boxes),
}
