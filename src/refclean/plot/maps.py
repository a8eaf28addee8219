"""Class maps."""

from typing import Any

import holoviews as hv
import numpy as np
import xarray as xr

from refclean.data.legend import class_colours
from refclean.plot.style import framed, swatches

_MOST_PIXELS_A_SIDE = 1000


def class_map(map: xr.DataArray, *, title: str = "", size: int = 460) -> Any:
    """Draw a map from `Model.predict` with its legend. A large one is thinned to 1,000 pixels."""
    step = -(-max(map.shape) // _MOST_PIXELS_A_SIDE)
    codes = np.asarray(map.transpose("y", "x")[::step, ::step].fillna(0)).astype(np.intp)
    colours = class_colours(list(map.attrs["legend"].values()))
    palette = np.zeros((max(map.attrs["legend"]) + 1, 4), np.uint8)
    for code, label in map.attrs["legend"].items():
        palette[code] = *bytes.fromhex(colours[label][1:]), 255
    rows, columns = map.sizes["y"], map.sizes["x"]
    image = hv.RGB(palette[codes], bounds=(0, 0, columns, rows), vdims=list("RGBA"))
    width, height = (max(1, round(size * side / max(rows, columns))) for side in (columns, rows))
    frame = {"xaxis": None, "yaxis": None, "padding": 0}
    return framed(image * swatches(colours), title, width, height, **frame)
