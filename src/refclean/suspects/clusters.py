"""Polygons that lie apart from the rest of their class, as shade or mowing leaves them.

A classifier learns such a cluster as one more face of the class, so it finds no fault there.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

Rows = NDArray[np.intp]

#: An island is a set of polygons with less than this share of their neighbours outside it.
_LEAK = 0.02
#: A cluster this many class radii from the middle of its class is as likely remote as not.
_REMOTE = 2.0
#: The chance that a remote cluster is at fault, if it is of one class and if of several. One class
#: alone may well have a sound variant; what moves several classes to one place is no trait of any.
_ALONE, _SHARED = 0.15, 0.9


@dataclass(frozen=True)
class Islands:
    """Each polygon's island, and the chance that lying there is a fault."""

    island: Rows
    doubt: NDArray[np.float64]


def find_islands(
    vectors: NDArray[np.float32], neighbours: Rows, codes: Rows, trusted: NDArray[np.bool_]
) -> Islands:
    """Judge each class's part of each small island that is not that class's home."""
    island = _communities(neighbours[:, : int(np.clip(np.sqrt(len(codes)) / 3, 3, 10))])
    counts = sparse.coo_array((np.ones(len(codes)), (island, codes))).toarray()
    sizes = counts.sum(axis=1)
    visitors = counts * (counts < counts.sum(axis=0) / 2)
    visitors[(visitors.sum(axis=1) <= sizes / 2) | (sizes > len(codes) / 4)] = 0
    doubt = np.zeros(len(codes))
    for place, code in np.argwhere(visitors):
        here = island == place
        rest = vectors[~here & (codes == code)]
        if len(rest) < 5:
            continue
        middle = np.median(rest, axis=0)
        radius = np.median(np.linalg.norm(rest - middle, axis=1))
        distance = np.linalg.norm(np.median(vectors[here], axis=0) - middle)
        remote = expit(8 * np.log((distance + 1e-6) / (_REMOTE * radius + 1e-6)))
        # One stray label does not make a cluster of several classes.
        others = (visitors[place].sum() - visitors[place].max() - 1) / sizes[place]
        members = here & (codes == code)
        fault = np.interp(others, [0, 0.4], [_ALONE, _SHARED]) / (1 + trusted[members].sum())
        doubt[members] = remote * fault
    return Islands(island, doubt)


def link(count: int, first: Rows, second: Rows) -> Rows:
    """Number the sets that ``count`` items form when each of ``first`` joins its ``second``."""
    links = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def _communities(neighbours: Rows) -> Rows:
    """Merge each set of polygons into the one it leans on most, until every set is an island."""
    count, k = neighbours.shape
    source, target = np.repeat(np.arange(count), k), neighbours.ravel()
    strength = np.tile(1 / np.sqrt(np.arange(1, k + 1)), count)
    community = np.arange(count)
    while True:
        count = community.max() + 1
        start, end = community[source], community[target]
        leaving = sparse.csr_array((strength * (start != end), (start, end)), shape=(count, count))
        loose = np.flatnonzero(leaving.sum(axis=1) > _LEAK * np.bincount(start, strength, count))
        if not len(loose):
            return community
        community = link(count, loose, leaving.argmax(axis=1)[loose])[community]
