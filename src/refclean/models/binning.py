"""Turn each band into at most 255 ordered bins, and one more for NaN."""

import numpy as np
from numpy.typing import NDArray

from refclean.errors import ModelError
from refclean.models.kernels import in_threads, kernel, plain, split_evenly, step

N_BINS = 256

#: The bin of NaN. It sorts above every number.
MISSING = N_BINS - 1

#: Nodes hold bands, and leaves classes, in 16 bits.
MOST_BANDS = MOST_CLASSES = 2**16

_VALUES_PER_TASK = 2**21
_VALUES_WORTH_A_THREAD = 2**16


def find_edges(values: NDArray[np.float32], threads: int) -> NDArray[np.float32]:
    """Choose the bins of a ``(row, band)`` array.

    Returns
    -------
    ndarray
        ``(band, 255)``, rising and padded with infinity. Bin ``i`` holds the values above
        edge ``i - 1``, up to and including edge ``i``.
    """
    n_rows, n_bands = values.shape
    if n_bands > MOST_BANDS:
        raise ModelError(f"{n_bands} bands are more than the {MOST_BANDS} allowed. Try MNF first.")
    edges = np.full((n_bands, MISSING), np.inf, dtype=np.float32)

    def fill(bands: slice) -> None:
        columns = np.array(values[:, bands].T, order="C")
        columns.sort(axis=1)
        _place_edges(columns, edges[bands])

    in_threads(fill, _pieces(n_bands, n_rows, threads), threads)
    return edges


def to_bins(
    values: NDArray[np.float32], edges: NDArray[np.float32], threads: int
) -> NDArray[np.uint8]:
    """Return the bin of each value of a ``(row, band)`` array, whatever its memory layout."""
    bins = np.empty(values.shape, dtype=np.uint8)

    def fill(rows: slice) -> None:
        _look_up(plain(values[rows]), plain(edges), bins[rows])

    in_threads(fill, _pieces(len(values), len(edges), threads), threads)
    return bins


def _pieces(count: int, values_each: int, threads: int) -> list[slice]:
    least, most = _VALUES_WORTH_A_THREAD // values_each, _VALUES_PER_TASK // values_each
    return split_evenly(count, threads, least=least, most=most)


@kernel
def _place_edges(columns: NDArray[np.float32], edges: NDArray[np.float32]) -> None:
    for band in range(len(columns)):
        first, last = 0, columns.shape[1]
        while last > first and not columns[band, last - 1] < np.inf:
            last -= 1
        while first < last and columns[band, first] == -np.inf:
            first += 1
        if first < last:
            _cut_band(columns[band, first:last], edges[band])


@step
def _cut_band(ordered: NDArray[np.float32], edges: NDArray[np.float32]) -> None:
    """Cut at even steps of a blend of three scales: rows, distinct values and range.

    Rows alone would lump a rare class in a tail with its neighbours, and range alone would
    put a skewed band in one bin. Distinct values resolve what lies beside a heavy tie.
    """
    n_gaps = 0
    for row in range(1, len(ordered)):
        n_gaps += ordered[row] != ordered[row - 1]
    low = np.float64(ordered[0])
    share = (MISSING - 1) / 3
    per_row, per_gap, per_unit = share / len(ordered), share / n_gaps, share / (ordered[-1] - low)
    n_edges, gaps, mark = 0, 0, 1.0
    for row in range(1, len(ordered)):
        below, above = ordered[row - 1], ordered[row]
        gaps += below != above
        place = row * per_row + gaps * per_gap + (above - low) * per_unit
        if (place >= mark or n_gaps < MISSING) and below != above:
            middle = np.float32((np.float64(below) + above) / 2)
            edges[n_edges] = middle if middle < above else below
            n_edges += 1
            mark = np.floor(place) + 1


@kernel
def _look_up(
    values: NDArray[np.float32], edges: NDArray[np.float32], bins: NDArray[np.uint8]
) -> None:
    """Count the edges below each value, by a binary search without branches."""
    for row in range(values.shape[0]):
        for band in range(values.shape[1]):
            value = values[row, band]
            found = 0
            for shift in range(7, -1, -1):
                found += (edges[band, np.uint8(found + (1 << shift) - 1)] < value) << shift
            bins[row, band] = MISSING if np.isnan(value) else found
