"""What the colour of a point stands for: its class, suspicion, verdict or an attribute."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from bokeh.palettes import Viridis256, interp_palette
from numpy.typing import NDArray

from refclean.reference.labels import label_codes, sorted_classes
from refclean.reference.legend import class_colours
from refclean.widgets.state import GREY, VERDICT_WORDS, Screen

#: Schemes are tuples, so that a user's column may be called "class" too.
Scheme = tuple[str, str]
BY_CLASS, BY_SUSPICION, BY_VERDICT = (("ours", name) for name in ("class", "suspicion", "verdict"))

_VERDICT_COLOURS = [GREY, "#d55e00", "#0072b2", "#009e73"]
_STEPS = 32
_SUSPICION_RAMP = interp_palette(("#a9c0d0", "#f0b429", "#e8590c", "#c2103f"), _STEPS)
# The darkest end of viridis is lost on a dark page.
_VALUE_RAMP = interp_palette(Viridis256[40:], _STEPS)
_MOST_CATEGORIES = 16


@dataclass(frozen=True)
class Colouring:
    """Each polygon's position in ``palette``, or -1 for grey.

    ``names`` has a name for each colour or, for a ``ramp``, for its two ends.
    """

    shades: NDArray[np.intp]
    palette: list[str]
    names: list[str]
    ramp: bool = False


def schemes(state: Screen) -> list[tuple[str, Scheme]]:
    """List what the points can be coloured by, each with its name for a menu."""
    columns = [("column", name) for name in state.attributes]
    return [
        (f"by {scheme[1]}", scheme) for scheme in [BY_CLASS, BY_SUSPICION, BY_VERDICT, *columns]
    ]


def colouring(state: Screen, scheme: Scheme) -> Colouring:
    if scheme == BY_CLASS:
        codes = range(len(state.classes))
        palette = [state.class_colour(code) for code in codes]
        return Colouring(state.codes, palette, [state.class_name(code) for code in codes])
    if scheme == BY_VERDICT:
        return Colouring(state.verdicts.astype(np.intp), _VERDICT_COLOURS, list(VERDICT_WORDS))
    if scheme == BY_SUSPICION:
        return _ramp(pd.Series(state.scores), _SUSPICION_RAMP, ["typical", "suspect"])
    values = state.attributes[scheme[1]]
    if values.dtype.kind not in "iufM":
        return _categories(values)
    shape = "%Y-%m-%d" if values.dtype.kind == "M" else ".8g"
    if values.nunique() > _MOST_CATEGORIES:
        ends = values.min(), values.max()
        return _ramp(values, _VALUE_RAMP, [format(end, shape) for end in ends])
    shades, steps = values.factorize(sort=True)
    palette = [_VALUE_RAMP[place] for place in np.linspace(0, _STEPS - 1, len(steps), dtype=int)]
    return Colouring(shades, palette, [format(step, shape) for step in steps])


def _ramp(values: pd.Series, palette: tuple[str, ...], ends: list[str]) -> Colouring:
    share = ((values - values.min()) / (values.max() - values.min())).to_numpy(
        float, na_value=np.nan
    )
    shades = np.where(np.isfinite(share), np.round(share * (_STEPS - 1)), -1)
    return Colouring(shades.astype(np.intp), list(palette), ends, ramp=True)


def _categories(values: pd.Series) -> Colouring:
    """Colour the commonest values, and leave the rest grey."""
    words = values.astype(object).map(str, na_action="ignore")
    names = [*map(str, sorted_classes(words.value_counts().index[:_MOST_CATEGORIES]))]
    shades = label_codes(words, names)
    return Colouring(shades, list(class_colours(names).values()), names)
