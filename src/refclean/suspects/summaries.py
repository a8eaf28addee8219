"""How the pixels of a polygon become one vector, and how bands are put on one scale."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from refclean.data.samples import Samples

#: The share of values at each end of a band that has no say in its range.
_TAIL = 0.02

#: How many ranges from a band's centre a value may lie. A wilder one is pulled in to this.
_REACH = 3.0


def polygon_vectors(samples: Samples) -> NDArray[np.float32]:
    """Return each polygon's mean pixel, with every band scaled to the same range.

    The result is ``(polygon, band)`` and finite. It depends on neither the order nor the number of
    a polygon's pixels.
    """
    return same_range(polygon_means(samples.values, samples.starts))


def same_range(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Centre each column and scale it to a range of 1 that a few wild values cannot stretch.

    A constant column becomes 0, and so does an undefined value.
    """
    centre, width = band_ranges(values)
    return np.nan_to_num(np.clip((values - centre) / width, -_REACH, _REACH)).astype(np.float32)


def band_ranges(values: NDArray[np.float32]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each column's median and the width of its bulk, ignoring NaN. No width is 0."""
    ordered = np.sort(values, axis=0).astype(np.float64)
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=0) - 1, 0)
    tail = np.minimum(np.ceil(_TAIL * last).astype(np.intp), last // 4)
    lowest, low, centre, high, highest = np.take_along_axis(
        ordered, np.array([0 * last, tail, last // 2, last - tail, last]), axis=0
    )
    # A band can be flat but for one rare class, and then that class is its range.
    width = np.where(high > low, high - low, highest - lowest)
    return centre, np.where(width > 0, width, 1.0)


@njit(cache=True, nogil=True)
def polygon_means(values: NDArray[np.float32], starts: NDArray[np.intp]) -> NDArray[np.float32]:
    """Average the finite values of each run of rows; NaN where a run has none."""
    bands = values.shape[1]
    means = np.full((len(starts) - 1, bands), np.nan, dtype=np.float32)
    for polygon in range(len(means)):
        total = np.zeros(bands)
        count = np.zeros(bands)
        for row in range(starts[polygon], starts[polygon + 1]):
            for band in range(bands):
                if np.isfinite(values[row, band]):
                    total[band] += values[row, band]
                    count[band] += 1
        for band in range(bands):
            if count[band]:
                means[polygon, band] = total[band] / count[band]
    return means
