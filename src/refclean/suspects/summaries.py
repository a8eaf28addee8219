"""How bands are put on one scale, and how a polygon becomes one vector."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from refclean.core.types import Floats, Indices, Values
from refclean.stacks.samples import Samples

#: The share of polygons at each end of a band that has no say in its range.
_TAIL = 0.01

#: How many ranges from the middle of a band a pixel may lie. A wilder one is pulled in to this.
_REACH = 1.5

#: The contrast of a site of this many polygons is corrected half way.
_SMALL_SITE = 5


class Summary(NamedTuple):
    """Each polygon's mean, the covariance of pixels about theirs, and each polygon's spread."""

    means: Floats
    pixel_covariance: Floats
    texture: Floats

    @classmethod
    def of(cls, samples: Samples) -> Self:
        """Sum up scaled pixels that have no gaps."""
        means = polygon_means(samples.values, samples.starts)
        scatter = samples.values - means[samples.owner]
        weights = (1 / (samples.sizes * len(samples))).astype(np.float32)[samples.owner, None]
        covariance = ((scatter * weights).T @ scatter).astype(float)
        whitened = scatter @ whitener(covariance).astype(np.float32)
        texture = np.sqrt(polygon_means(whitened**2, samples.starts), dtype=float)
        return cls(means.astype(float), covariance, texture)

    def in_class_radii(self, codes: Indices) -> Floats:
        """Set the means and the whitened means side by side, each for half of a class's spread."""
        spread = class_means(self.means, np.eye(codes.max() + 1)[codes])[1]
        both = np.eye(len(spread)), whitener(spread + self.pixel_covariance)
        scaled = [axes / np.sqrt(2 * np.trace(axes.T @ spread @ axes) + 1e-6) for axes in both]
        return self.means @ np.hstack(scaled)


def comparable(samples: Samples, sites: Indices) -> Samples:
    """Scale the bands, fill their gaps, and bring every site to one brightness and contrast."""
    values, owner = scaled_pixels(samples), samples.owner
    means = without_gaps(polygon_means(values, samples.starts))
    values = np.where(np.isnan(values), means[owner], values)
    if sites.any():
        offset, gain = _site_effects(means, samples.codes, sites)
        values = ((values - offset[owner]) / gain[owner]).astype(np.float32)
    return replace(samples, values=values)


def _site_effects(means: Values, codes: Indices, sites: Indices) -> tuple[Floats, Floats]:
    """Regress each site's polygons on their classes' means, so that its mix of classes stays."""

    def rest_of_site(values: Floats) -> Floats:
        """Sum without the polygon itself, which a wrong label would draw towards that class."""
        return (pd.DataFrame(values).groupby(sites).transform("sum") - pd.DataFrame(values)).values

    others = rest_of_site(np.ones(len(sites))).clip(1e-9)
    offset, gain = np.zeros(means.shape), np.ones((len(means), 1))
    for _ in range(10):
        expected = pd.DataFrame((means - offset) / gain).groupby(codes).transform("mean").values
        contrast, middle = expected - expected.mean(axis=0), expected.mean(axis=0)
        shift = rest_of_site(means - middle - gain * contrast) / others
        # A shift that chance could explain, by twice the variance, is none.
        by_chance = 2 * np.mean((means - offset - gain * expected) ** 2) / others
        shift *= (1 - by_chance / (np.mean(shift**2, axis=1, keepdims=True) + 1e-12)).clip(0)
        excess, due = ((contrast * of).sum(axis=1) for of in (means - expected - shift, contrast))
        gain = (
            1 + rest_of_site(excess) / (rest_of_site(due) + _SMALL_SITE * due.mean() + 1e-9)
        ).clip(0.2)
        offset = shift + (1 - gain) * middle
    return offset, gain


def polygon_vectors(samples: Samples) -> Values:
    """Return each polygon's mean pixel, with every band scaled to the same range.

    The result is ``(polygon, band)`` and finite. It depends on neither the order nor the number
    of a polygon's pixels.
    """
    return without_gaps(polygon_means(scaled_pixels(samples), samples.starts))


def without_gaps(vectors: Values) -> Values:
    """Predict each NaN from the other bands, so that a pattern of clouds is no likeness."""
    gaps = np.isnan(vectors)
    middle = np.nansum(vectors, axis=0) / np.maximum((~gaps).sum(axis=0), 1)
    filled = np.where(gaps, 0, vectors - middle)
    for _ in range(10 * gaps.any()):
        axes = whitener(filled.T @ filled)
        precision = axes @ axes.T
        for band, rows in enumerate(gaps.T):
            filled[rows, band] -= filled[rows] @ precision[band] / precision[band, band]
    return np.where(gaps, filled + middle, vectors).astype(np.float32)


def class_means(means: Floats, members: Floats) -> tuple[Floats, Floats]:
    """Return each class's weighted mean, and the covariance of polygons about their class's."""
    centres = members.T @ means / (members.sum(axis=0)[:, None] + 1e-9)
    residuals = means - centres[members.argmax(axis=1)]
    return centres, (residuals.T * members.sum(axis=1)) @ residuals / members.sum()


def whitener(covariance: Floats) -> Floats:
    """Return axes along which the variance is 1, or less where there is hardly any."""
    variances, axes = np.linalg.eigh(covariance)
    return axes / np.sqrt(np.maximum(variances, 0) + 0.01 * variances.mean() + 1e-12)


def explained_by_cuts(ordered: Floats) -> Floats:
    """Otsu's measure: the variance that a cut after each of centred, sorted values explains."""
    below = np.arange(1, len(ordered))
    return np.cumsum(ordered)[:-1] ** 2 / (below * below[::-1])


def scaled_pixels(samples: Samples) -> Values:
    """Scale every band to run from -0.5 to 0.5, a few wild pixels aside. NaN stays NaN."""
    finite = np.where(np.isfinite(samples.values), samples.values, np.nan)
    lows, highs = (
        np.sort(end.reduceat(finite, samples.starts[:-1]), axis=0) for end in (np.fmin, np.fmax)
    )
    last = np.maximum(np.count_nonzero(~np.isnan(lows), axis=0) - 1, 0)
    tail = np.minimum(np.ceil(_TAIL * last).astype(np.intp), last // 2)
    bands = np.arange(len(last))
    # A band can be flat but for one rare class, and then that class is its range.
    tail[highs[last - tail, bands] == lows[tail, bands]] = 0
    low, high = lows[tail, bands] / 2, highs[last - tail, bands] / 2
    with np.errstate(over="ignore"):
        scaled = samples.values - (low + high)
        scaled /= np.where(high > low, 2 * (high - low), 1)
    return np.clip(scaled, -_REACH, _REACH, out=scaled)


def polygon_means(values: Values, starts: Indices) -> Values:
    """Average each run of rows, skipping NaN. The mean is NaN where a run has no other value."""
    runs = sparse.csr_array((np.ones(len(values)), np.arange(len(values)), starts))
    with np.errstate(invalid="ignore"):
        means = runs @ values / np.diff(starts)[:, None]
        gappy = values[:, bands := np.flatnonzero(np.isnan(means).any(axis=0))]
        known = ~np.isnan(gappy)
        means[:, bands] = runs @ np.where(known, gappy, 0) / (runs @ known)
    return means.astype(np.float32)
