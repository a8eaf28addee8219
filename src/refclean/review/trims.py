"""Record which pixels of a polygon do not belong."""

import numpy as np
import pandas as pd
import xarray as xr

from refclean.core.findings import note
from refclean.core.types import Indices, Mask
from refclean.errors import OptionError, listing
from refclean.review.log import Log, in_view
from refclean.review.state import TRIM, State
from refclean.stacks.cuts import cut_of


def marks(state: State, rows: Indices, dropped: Mask) -> xr.DataArray:
    """Pixels of the stack as `Review.propose_trim` gives them."""
    coords = {name: ("pixel", state.stack[name].values[rows]) for name in ("pixel_polygon", *"xy")}
    marked = xr.DataArray(dropped, coords | {"pixel": rows}, "pixel", "dropped")
    return marked.assign_attrs(made_from=state.present.pixels.digest)


def trim(log: Log, places: Indices, pixels: xr.DataArray, reason: str) -> None:
    """Append one entry for the polygons that lose some of their pixels."""
    with log.adding(pixels=True) as (state, new):
        dropped, ids = _marked(state, pixels), state.stack.indexes["polygon"]
        rows = {place: state.present.pixels.rows_of(place) for place in places.tolist()}
        if emptied := [place for place, of in rows.items() if len(of) and dropped[of].all()]:
            raise OptionError(f"That would leave no pixel of {listing(ids[emptied])}. Flag it.")
        cut = [place for place, of in rows.items() if dropped[of].any()]
        if cut:
            keys = tuple(state.keys[cut].tolist())
            details = {
                "cuts": [cut_of(state.stack, at, rows[at], dropped[rows[at]]) for at in cut],
                "labels": [
                    state.decided[key].label if key in state.decided else None for key in keys
                ],
            }
            entry = log.entry(state.round, TRIM, reason=reason, polygons=keys, details=details)
            view = in_view(state, new)
            new.entries.append(entry._replace(replaces=state.touching(keys), view=view))
    if len(whole := ids[pd.Index(places).difference(cut)]):
        note(
            f"No pixel of these polygons was found to drop, so nothing was decided on them: "
            f"{listing(whole)}. If one is wrong throughout, flag or relabel it."
        )


def _marked(state: State, pixels: xr.DataArray) -> Mask:
    """Spread the user's marks along all pixels of the stack."""
    dropped, made_from = np.zeros(state.stack.sizes["pixel"], bool), state.present.pixels.digest
    if isinstance(pixels, xr.DataArray) and pixels.dims == ("pixel",) and pixels.dtype == bool:
        if "pixel" not in pixels.coords and len(pixels) == len(dropped):
            return pixels.values
        rows = pixels["pixel"].values
        if (
            "pixel" in pixels.coords
            and pixels.attrs.get("made_from", made_from) == made_from
            and rows.max(initial=0) < len(dropped)
        ):
            dropped[rows] = pixels.values
            return dropped
    raise OptionError(
        "pixels must come from this review's propose_trim, or be True or False for every pixel of "
        "its stack, as review.stack.x > 500 is.",
        option="pixels",
    )
