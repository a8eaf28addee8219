"""Grown trees as flat arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from refclean.models.binning import MISSING

#: A row goes to node ``child`` if its bin in ``column`` is at most ``cut``, else to the one after.
#: A leaf is its own child, has the cut ``LEAF`` that no bin exceeds, and names its first ``vote``.
#: Columns run over each band's grids. Nodes and votes count from the start of their tree.
NODE = np.dtype([("child", "u4"), ("column", "u2"), ("cut", "u2"), ("vote", "u4")])
LEAF = MISSING

#: A leaf gives ``share`` to class ``code``, and so on up to the vote marked ``last``.
VOTE = np.dtype([("share", "f4"), ("code", "u2"), ("last", "u2")])


class Ensemble(NamedTuple):
    """Tree ``t`` has ``sizes[t]`` nodes and votes, after those of earlier trees, and a weight."""

    nodes: NDArray[np.void]
    votes: NDArray[np.void]
    sizes: NDArray[np.int64]
    weights: NDArray[np.float64]
