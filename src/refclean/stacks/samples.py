"""A stack as plain arrays, which is the form that every learner and layout works on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from refclean.core.limits import check_count
from refclean.errors import OptionError, StackError, choices, listing
from refclean.rasters.series import is_series
from refclean.reference.labels import Label, label_codes
from refclean.stacks.stack import classes_of
from refclean.stacks.variables import restored

#: The most pixels that one polygon gives to training, so that a lake cannot outvote the plots.
PIXEL_CAP = 100
WEIGHTINGS = ("polygon", "pixel")


@dataclass(frozen=True)
class Samples:
    """The polygons of a stack that have both a label and pixels, with those pixels in runs.

    Attributes
    ----------
    values
        ``(pixel, band)`` in float32. Polygon ``i`` owns rows ``starts[i]:starts[i + 1]``.
    starts
        One more than there are polygons.
    rows
        Where each row of ``values`` stands along the stack's ``pixel`` dimension.
    ids, codes
        Each polygon's id, and the position of its label in ``classes``.
    classes
        Every class of the stack, including any that has no polygon left.
    """

    values: NDArray[np.float32]
    starts: NDArray[np.intp]
    rows: NDArray[np.intp]
    ids: pd.Index
    codes: NDArray[np.intp]
    classes: tuple[Label, ...]

    @classmethod
    def of(cls, stack: xr.Dataset, *, like: xr.Dataset | None = None) -> Self:
        """Gather the usable polygons of a stack, in the stack's order.

        Cloudy dates are filled from the stack's own curves, or from those of ``like``.
        """
        stack = restored(stack)
        classes = tuple(classes_of(stack))
        ids = stack.indexes["polygon"]
        codes = label_codes(stack["label"].values, classes)
        owner = ids.get_indexer(stack["pixel_polygon"].values)
        rows = np.flatnonzero(np.append(codes >= 0, False)[owner])
        if not len(rows):
            raise StackError(
                "No polygon of this stack has both a label and pixels. "
                "stack.status says why for each one."
            )
        rows = rows[np.argsort(owner[rows], kind="stable")]
        sizes = np.bincount(owner[rows], minlength=len(ids))
        usable = sizes > 0
        values = stack["pixels"].transpose("pixel", "band").values
        if is_series(like := stack if like is None else like):
            from refclean.stacks.gaps import filled_pixels

            values = filled_pixels(stack, like)
        return cls(
            np.ascontiguousarray(values[rows], dtype=np.float32),
            _starts(sizes[usable]),
            rows,
            ids[usable],
            codes[usable],
            classes,
        )

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def sizes(self) -> NDArray[np.intp]:
        """The number of pixels of each polygon."""
        return np.diff(self.starts)

    @property
    def owner(self) -> NDArray[np.intp]:
        """The position of the polygon that owns each row of ``values``."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def take(self, polygons: NDArray[np.bool_]) -> Self:
        """Keep the polygons that a mask marks."""
        pixels = polygons[self.owner]
        return replace(
            self,
            values=self.values[pixels],
            starts=_starts(self.sizes[polygons]),
            rows=self.rows[pixels],
            ids=self.ids[polygons],
            codes=self.codes[polygons],
        )

    def with_pixels(self, keep: NDArray[np.bool_]) -> Self:
        """Keep the pixels that a mask marks, among which is one of every polygon."""
        if keep.all():
            return self
        starts = _starts(np.bincount(self.owner[keep]))
        return replace(self, values=self.values[keep], starts=starts, rows=self.rows[keep])

    def checked_for_training(self) -> Self:
        """Refuse polygons that are all of one class."""
        if self.codes.min() == self.codes.max():
            raise StackError(
                f"Only the class {listing([self.classes[self.codes[0]]])} has polygons with "
                "pixels. A classifier needs two classes."
            )
        return self

    def capped(self, cap: int | None = PIXEL_CAP, *, seed: int = 0) -> Self:
        """Thin every polygon at random to at most ``cap`` pixels. None keeps them all."""
        if cap is None or cap >= self.sizes.max():
            return self
        cap = check_count("max_pixels", cap)
        large = np.flatnonzero(self.sizes > cap)
        rng = np.random.default_rng(seed)
        keep = (self.sizes <= cap)[self.owner]
        for first, last in zip(self.starts[large], self.starts[large + 1], strict=True):
            keep[first + rng.choice(last - first, cap, replace=False)] = True
        return self.with_pixels(keep)


def classes_without_pixels(stack: xr.Dataset, samples: Samples) -> list[Label]:
    """The classes that have polygons, but none with a pixel."""
    labels = set(restored(stack)["label"].values)
    seen = {samples.classes[code] for code in np.unique(samples.codes)}
    return [label for label in samples.classes if label in labels - seen]


def unseen_classes(stack: xr.Dataset, samples: Samples) -> list[str]:
    """A sentence on the `classes_without_pixels`, if there are any."""
    lost = classes_without_pixels(stack, samples)
    return [
        f"No polygon of the class {listing(lost, most=30)} has a pixel with data, so no model can "
        "learn it and no map can show it. stack.status says why for each polygon."
    ] * bool(lost)


def checked_weighting(weighting: str) -> str:
    """Refuse any word for what weighs equally in a score but polygons or pixels."""
    if weighting not in WEIGHTINGS:
        raise OptionError(f"There is no weighting {weighting!r}. {choices(weighting, WEIGHTINGS)}")
    return weighting


def _starts(sizes: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.intp)
