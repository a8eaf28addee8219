"""The pixels of a polygon that do not belong to its class: shade, an edge, or a neighbour's half.

A polygon is cut in two where its pixels differ most. A part is given up if the step between the two
is sharper than is usual in the class, and if that part is less like the class than the other. Parts
are judged by their means, which are much less noisy than single pixels. Sharpness is judged against
a polygon's own scatter, so that one rule serves a class that holds both calm and patchy ground.
"""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from refclean.core.types import Floats, Indices, Mask
from refclean.models.fit import ABSENT
from refclean.stacks.samples import Samples
from refclean.suspects import summaries

# These were set on simulated plots and on those of Indian Pines, to find the most foreign pixels
# while sound plots lose few.

#: What is usual in a class, as a quantile. It is low, since half of the polygons may need trimming.
_USUAL = 0.25
#: A polygon is of one piece up to so many times the usual sharpness.
_WHOLE = 1.25
#: What sharpness, times the root of how much more foreign one part is, must exceed.
_CLEAR = 1.75
#: In radii of a class: beyond this lies ground unlike it.
_UNLIKE = 3
#: What stays must be the nearer part to this share of the class, which may hold several variants.
_VOUCHING = 1 / 8
#: The usual counts for so many pixels in a small polygon, and so many polygons in a small class.
_PRIOR = 3
#: A pixel goes if it lies this far along the way to the foreign part, which takes mixed ones too.
_EDGE = 1 / 3
#: An axis counts half if polygons vary this many times as much along it as the pixels within one.
#: None counts less, since a rare disturbance may lead where no polygon lies.
_TELLING = 3

_LEAST_PIXELS, _LEAST_KEPT, _MOST_CUTS, _MOST_EXAMPLES = 4, 0.2, 3, 150


class Step(NamedTuple):
    """A polygon's two parts: the gap between their means, and the variances along that line."""

    gap: float
    between: float
    within: float
    n_pixels: int


class Looks(NamedTuple):
    """A class: its polygons, those of one piece, how far they lie apart, and what is usual."""

    polygons: Indices
    members: Indices
    radius: float
    gap: float
    within: float
    sharpness: float


class Trimmer:
    """Knows the pixels of a stack. What the classes look like is learnt as labels change."""

    def __init__(self, samples: Samples) -> None:
        self.samples = summaries.comparable(samples, np.zeros(len(samples), np.intp))
        few = self.samples.capped()
        self._axes, self._sizes = _telling_axes(few), few.sizes
        self._means = summaries.polygon_means(self.samples.values, samples.starts) @ self._axes
        self._step = cache(lambda polygon: _halves(self._pixels(few, polygon))[0])
        self._class_of = lru_cache(1000)(self._learn)

    def classes(self, codes: Indices) -> dict[int, Looks]:
        """Learn from each polygon's class as it now stands, which may be `ABSENT`."""
        shuffled = pd.Series(codes).sample(frac=1, random_state=0)
        examples = shuffled[shuffled != ABSENT].groupby(shuffled).head(_MOST_EXAMPLES)
        members = examples.groupby(examples).groups
        return {code: self._class_of((*polygons,)) for code, polygons in members.items()}

    def foreign(self, polygon: int, own: Looks, others: list[Looks], places: Floats) -> Mask:
        """Mark the pixels of one polygon that do not belong. ``places`` are their x and y."""
        pixels = self._pixels(self.samples, polygon)
        dropped = np.zeros(len(pixels), bool)
        for _ in range(_MOST_CUTS):
            if (parts := self._home_and_foreign(pixels[~dropped], polygon, own, others)) is None:
                break
            way = parts[1] - parts[0]
            along = ((pixels - parts[0]) @ way / (way @ way)).clip(0, 1)
            more = dropped | (_with_neighbours(along, places) > _EDGE)
            if np.mean(~more) < _LEAST_KEPT:
                break
            dropped = more
        return dropped

    def _learn(self, polygons: tuple[int, ...]) -> Looks:
        steps = self._steps(polygons)
        pooled = pd.concat([steps, *[self._common_step] * _PRIOR], ignore_index=True)
        gap, within = pooled[["gap", "within"]].quantile(_USUAL).fillna(0)
        sharpness = _sharpness(pooled, within)
        usual = sharpness.quantile(_USUAL)
        for _ in range(5):  # The median of those that are of one piece by its own measure.
            usual = sharpness[sharpness <= _WHOLE * usual].median()
        members = np.setdiff1d(polygons, steps.index[_sharpness(steps, within) > _WHOLE * usual])
        members = members if len(members) > 2 else np.array(polygons)
        radius = np.median([self._distance(self._means[[one]], members, one) for one in members])
        return Looks(np.array(polygons), members, float(radius), gap, within, usual)

    def _steps(self, polygons: Sequence[int]) -> pd.DataFrame:
        large = [one for one in polygons if self._sizes[one] >= _LEAST_PIXELS]
        return pd.DataFrame(map(self._step, large), large, Step._fields, float)

    @cached_property
    def _common_step(self) -> pd.DataFrame:
        """The other classes speak for one that has few polygons."""
        large = np.flatnonzero(self._sizes >= _LEAST_PIXELS)
        return self._steps(large[:: 1 + len(large) // _MOST_EXAMPLES].tolist()).quantile([0.4])

    def _home_and_foreign(
        self, pixels: Floats, polygon: int, own: Looks, others: list[Looks]
    ) -> Floats | None:
        """The means of the part that belongs and of the one that does not, if there are such."""
        if np.isinf(own.radius) or len(pixels) < _LEAST_PIXELS:
            return None
        step, parts, sizes = _halves(pixels)
        if not (sharpness := _sharpness(step, own.within)) > own.sharpness:
            return None
        blur = own.gap / 2 + 1e-9  # Even the halves of a sound polygon lie so far from its mean.
        distances = [self._distance(parts, one.members, polygon) for one in (own, *others)]
        (ours, *theirs), radius = np.hypot(distances, blur), np.hypot(own.radius, blur)
        strangeness = ours / np.min([np.full(2, _UNLIKE * radius), *theirs], axis=0)
        home, foreign = np.argsort(strangeness / np.sqrt(sizes))
        contrast = np.sqrt(strangeness[foreign] / strangeness[home])
        vouching = np.mean(cdist(parts, self._means[own.polygons]).argmin(axis=0) == home)
        is_clear = strangeness[foreign] > 1 and sharpness * contrast > _CLEAR * own.sharpness
        return parts[[home, foreign]] if is_clear and vouching >= _VOUCHING else None

    def _distance(self, points: Floats, members: Indices, without: int) -> Floats:
        """From a class. Its nearest polygons allow for variants, and its nearer half keeps a few
        shaded ones from vouching for shade.
        """
        ordered = np.sort(cdist(points, self._means[members[members != without]]), axis=1)
        if not (count := ordered.shape[1]):
            return np.full(len(points), np.inf)
        few, half = (ordered[:, : int(np.ceil(n))].mean(axis=1) for n in (count**0.5, count / 2))
        return np.sqrt(few * half)

    def _pixels(self, samples: Samples, polygon: int) -> Floats:
        return samples.values[samples.starts[polygon] : samples.starts[polygon + 1]] @ self._axes


def _sharpness(step: Any, usual_within: float) -> Any:
    """How far a `Step`, or each in a table of them, stands out from the scatter beside it."""
    free = step.n_pixels - 2
    within = (step.within * free + usual_within * _PRIOR) / (free + _PRIOR)
    return np.sqrt(step.between / (within + 1e-12))


def _telling_axes(samples: Samples) -> Floats:
    """Axes along which pixels scatter evenly in a polygon, shortened where that is all they do."""
    means = summaries.polygon_means(samples.values, samples.starts)
    scatter = samples.values - means[samples.owner]
    variances = pd.DataFrame(summaries.polygon_means(scatter**2, samples.starts))
    variances = variances[samples.sizes >= _LEAST_PIXELS]
    # Polygons that need trimming must not make their scatter seem usual, so the calm ones decide.
    usual = variances.quantile(_USUAL)
    unrest = (variances / (usual + usual.mean() / 100 + 1e-12)).sum(axis=1)
    calm = unrest <= unrest.groupby(samples.codes[unrest.index]).transform("median")
    weights = (
        calm.reindex(range(len(samples)), fill_value=False) / samples.sizes / max(calm.sum(), 1)
    )
    even = summaries.whitener((scatter.T * weights.to_numpy(float)[samples.owner]) @ scatter)
    between, axes = np.linalg.eigh(np.atleast_2d(np.cov(means @ even, rowvar=False, ddof=0)))
    return even @ axes * np.maximum(between / (np.abs(between) + _TELLING), 1 / 2)


def _halves(pixels: Floats) -> tuple[Step, Floats, Indices]:
    """Cut the first principal component at Otsu's threshold. Give the parts' means and sizes."""
    centred = pixels - pixels.mean(axis=0)
    along = centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
    order = np.argsort(along)
    explained = summaries.explained_by_cuts(along[order])
    parts, between = np.split(order, [1 + np.argmax(explained)]), explained.max()
    means = np.array([pixels[part].mean(axis=0) for part in parts])
    gap, within = float(np.linalg.norm(means[0] - means[1])), max(along.var() - between, 0)
    return Step(gap, between, within, len(pixels)), means, np.array([*map(len, parts)])


def _with_neighbours(values: Floats, places: Floats) -> Floats:
    """Let the adjoining pixels have half the say, so that a trim is a patch and no speckle."""
    if np.isnan(places).any():
        return values
    distances, near = KDTree(places).query(places, [2, 3, 4, 5])
    adjoining = distances <= 1.2 * np.median(distances[:, 0])
    around = np.where(adjoining, values[near.clip(max=len(values) - 1)], values[:, None])
    return (values + around.mean(axis=1)) / 2
