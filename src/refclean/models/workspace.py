"""What the tree builder is handed: its rules, its rows and room to work in."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from refclean.models.binning import N_BINS
from refclean.models.kernels import aligned


class Rules(NamedTuple):
    """How trees are grown. With ``draws`` 0 there is no bootstrap; with ``rate`` 0 no boosting."""

    max_depth: int
    min_leaf: int
    bands_per_split: int
    draws: int
    rate: float


class Table(NamedTuple):
    """The training rows, sorted by class. ``bins`` is ``(band, grid, row)``.

    ``reach`` is the running sum of the weights, scaled to end at the number of rows, and
    ``guide[i]`` the first row to reach beyond ``i``. They make a weighted draw a look-up.
    """

    bins: NDArray[np.uint8]
    codes: NDArray[np.uint16]
    weights: NDArray[np.float64]
    reach: NDArray[np.float64]
    guide: NDArray[np.uint32]


class Workspace(NamedTuple):
    """The arrays that one thread works in."""

    random: NDArray[np.uint64]  # the generator's state
    bands: NDArray[np.uint32]  # shuffled at each node
    pending: NDArray[np.int64]  # (node, start, stop, depth) of the nodes to be grown
    # By row of the table:
    weights: NDArray[np.float64]
    missed: NDArray[np.uint8]  # whether the tree's leaf votes for another class
    # By row of the node:
    rows: NDArray[np.uint32]
    spare: NDArray[np.uint32]
    row_weight: NDArray[np.float64]
    row_cell: NDArray[np.uint32]  # where its class starts in the histogram
    # By class of the node:
    class_code: NDArray[np.uint16]
    class_weight: NDArray[np.float64]
    class_left: NDArray[np.float64]
    # By bin, and all zero between uses:
    histogram: NDArray[np.float64]  # (four classes, bin, class), flat
    seen: NDArray[np.uint8]
    counts: NDArray[np.uint32]
    # The bins that hold rows of the node, in order:
    occupied: NDArray[np.uint8]

    @classmethod
    def allocate(cls, table: Table) -> Self:
        """Make room for trees on this table."""
        (n_bands, _, n_rows), n_classes = table.bins.shape, int(table.codes[-1]) + 1
        slots = -(-n_classes // 4) * 4
        return cls(
            random=np.empty(1, np.uint64),
            bands=np.empty(n_bands, np.uint32),
            pending=np.empty((n_rows + 1, 4), np.int64),
            weights=table.weights.copy(),
            missed=np.zeros(n_rows, np.uint8),
            rows=np.empty(n_rows, np.uint32),
            spare=np.empty(n_rows, np.uint32),
            row_weight=np.empty(n_rows),
            row_cell=np.empty(n_rows, np.uint32),
            class_code=np.empty(n_classes, np.uint16),
            class_weight=np.zeros(slots),
            class_left=np.zeros(slots),
            histogram=aligned((N_BINS * slots,), np.float64),
            seen=aligned((N_BINS,), np.uint8),
            counts=np.zeros(N_BINS, np.uint32),
            occupied=np.empty(N_BINS + 8, np.uint8),
        )
