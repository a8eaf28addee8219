"""Exact nearest neighbours that are the same whatever the thread count, ties included."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from refclean.models.kernels import count_threads, in_threads

#: Queries go in blocks of about this many pairs, which bounds the memory.
_PAIRS = 1 << 19

#: Points are met in tiles that stay in the cache while a block's queries pass over them.
_TILE = 256


def nearest(
    points: NDArray[np.float32], count: int, queries: NDArray[np.float32] | None = None
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Return the rows of the ``count`` points nearest to each query, and their distances.

    Without ``queries``, each point gets its nearest others. The nearest come first, and of two
    that are equally near, the earlier row.
    """
    asked = np.ascontiguousarray(points if queries is None else queries, dtype=np.float32)
    by_band = np.ascontiguousarray(points.T, dtype=np.float32)
    step = max(16, _PAIRS // len(points))

    def search(first: int) -> NDArray[np.uint64]:
        keys = _sort_keys(asked[first : first + step], by_band)
        if queries is None:
            np.fill_diagonal(keys[:, first:], np.iinfo(np.uint64).max)
        keys.partition(count - 1, axis=1)
        return np.sort(keys[:, :count], axis=1)

    keys = np.concatenate(in_threads(search, range(0, len(asked), step), count_threads(None)))
    squared = (keys >> 32).astype(np.uint32).view(np.float32)
    return keys.astype(np.uint32).astype(np.intp), np.sqrt(squared)


@njit(cache=True, nogil=True, fastmath=True)
def _sort_keys(queries: NDArray[np.float32], by_band: NDArray[np.float32]) -> NDArray[np.uint64]:
    """Pack each squared distance above the point's row: positive floats sort as their bits do."""
    keys = np.empty((len(queries), by_band.shape[1]), dtype=np.uint64)
    squared = np.empty(_TILE, dtype=np.float32)
    bits = squared.view(np.uint32)
    for first in range(0, by_band.shape[1], _TILE):
        for query in range(len(queries)):
            squared[:] = 0
            for band in range(len(by_band)):
                tile, value = by_band[band, first : first + _TILE], queries[query, band]
                for j in range(len(tile)):
                    squared[j] += (tile[j] - value) * (tile[j] - value)
            packed = keys[query, first : first + _TILE]
            for j in range(len(packed)):
                packed[j] = (np.uint64(bits[j]) << np.uint64(32)) | np.uint64(first + j)
    return keys
