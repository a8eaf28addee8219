"""Turn each band into at most 255 ordered bins, and one more for NaN."""

import numpy as np
from numpy.typing import NDArray

from refclean.core.lanes import as_bits, count_bits, load
from refclean.errors import ModelError
from refclean.models.kernels import aligned, in_threads, kernel, plain, split_evenly, step

N_BINS = 256

#: The bin of NaN. It sorts above every number.
MISSING = N_BINS - 1

#: Nodes hold bands, and leaves classes, in 16 bits.
MOST_BANDS = MOST_CLASSES = 2**16

# With few bands, 255 bins cost accuracy. Each band is then binned on several grids, shifted
# against each other, and a split draws one: finer thresholds for the same search.
_GRIDS_IN_ALL = 32
_MOST_GRIDS = 8

_ROWS_PER_TILE = 128
_VALUES_PER_TASK = 2**21
_VALUES_WORTH_A_THREAD = 2**16


def find_edges(values: NDArray[np.float32], threads: int) -> NDArray[np.float32]:
    """Choose the bins of a ``(row, band)`` array.

    Returns
    -------
    ndarray
        ``(band, grid, 255)``, rising and padded with infinity. Bin ``i`` holds the values above
        edge ``i - 1``, up to and including edge ``i``.
    """
    n_rows, n_bands = values.shape
    if n_bands > MOST_BANDS:
        raise ModelError(f"{n_bands} bands are more than the {MOST_BANDS} allowed. Try MNF first.")
    n_grids = min(max(_GRIDS_IN_ALL // n_bands, 1), _MOST_GRIDS)
    edges = np.full((n_bands, n_grids, MISSING), np.inf, dtype=np.float32)

    def fill(bands: slice) -> None:
        columns = np.array(values[:, bands].T, order="C")
        columns.sort(axis=1)
        _place_edges(columns, edges[bands])

    in_threads(fill, _pieces(n_bands, n_rows, threads), threads)
    return edges


def to_bins(
    values: NDArray[np.float32], edges: NDArray[np.float32], threads: int
) -> NDArray[np.uint8]:
    """Return the ``(row, band, grid)`` bins of a ``(row, band)`` array of any memory layout."""
    bins = np.empty((len(values), *edges.shape[:2]), dtype=np.uint8)
    index = aligned((*edges.shape[:2], N_BINS + 16), np.float32)
    index[..., :MISSING], index[..., MISSING] = edges, np.inf
    index[..., N_BINS:] = index[..., 15:N_BINS:16]

    def fill(rows: slice) -> None:
        _look_up(plain(values[rows]), index, bins[rows])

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
        n_grids = edges.shape[1] if first < last else 0
        for grid in range(n_grids):
            _cut_band(columns[band, first:last], grid / n_grids, edges[band, grid])


@step
def _cut_band(ordered: NDArray[np.float32], shift: float, edges: NDArray[np.float32]) -> None:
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
        place = shift + row * per_row + gaps * per_gap + (above - low) * per_unit
        if (place >= mark or n_gaps < MISSING) and below != above:
            middle = np.float32((np.float64(below) + above) / 2)
            edges[n_edges] = middle if middle < above else below
            n_edges += 1
            mark = np.floor(place) + 1


@kernel
def _look_up(
    values: NDArray[np.float32], index: NDArray[np.float32], bins: NDArray[np.uint8]
) -> None:
    """Count the edges below each value: first the whole runs of 16, then those in the next run."""
    n_grids = bins.shape[2]
    for start in range(0, len(values), _ROWS_PER_TILE):
        tile, out = values[start : start + _ROWS_PER_TILE], bins[start : start + _ROWS_PER_TILE]
        for band in range(bins.shape[1]):
            for grid in range(n_grids):
                first = (band * n_grids + grid) * index.shape[2]
                ends = load(index, first + N_BINS, 16)
                for row in range(len(tile)):
                    value = tile[row, band]
                    found = 16 * count_bits(as_bits(ends < value))
                    found += count_bits(as_bits(load(index, first + found, 16) < value))
                    out[row, band, grid] = MISSING if np.isnan(value) else found
