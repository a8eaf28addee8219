"""A rectangle of square cells that are fixed to the ground."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

#: Left, bottom, right and top, in metres.
Bounds = tuple[float, float, float, float]

# In cells. A point on the line between two cells must not fall either way by rounding.
_NUDGE = 1e-7


@dataclass(frozen=True)
class Window:
    """Cells of ``size`` metres. Columns count east from x = 0, and rows south from y = 0."""

    size: float
    top: int
    left: int
    height: int
    width: int

    @classmethod
    def round(cls, bounds: Bounds, size: float) -> Self:
        """The smallest window that holds the bounds."""
        left, bottom, right, top = bounds
        rows, cols = cls(size, 0, 0, 0, 0).locate([left, right], [top, bottom])
        return cls(size, int(rows[0]), int(cols[0]), int(np.ptp(rows)) + 1, int(np.ptp(cols)) + 1)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def bounds(self, margin: float = 0.0) -> Bounds:
        """The outer edges, moved outwards by a margin in metres."""
        left, top, margin = self.left * self.size, -self.top * self.size, margin + 1e-6 * self.size
        right, bottom = left + self.width * self.size, top - self.height * self.size
        return left - margin, bottom - margin, right + margin, top + margin

    def grown(self, cells: int) -> Self:
        """Add cells on every side."""
        height, width = self.height + 2 * cells, self.width + 2 * cells
        return type(self)(self.size, self.top - cells, self.left - cells, height, width)

    def overlap(self, other: "Window") -> Self:
        """The cells that two windows share, which may be none."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom = min(self.top + self.height, other.top + other.height)
        right = min(self.left + self.width, other.left + other.width)
        return type(self)(self.size, top, left, max(bottom - top, 0), max(right - left, 0))

    def slices_in(self, outer: "Window") -> tuple[slice, slice]:
        """Where this window lies in the array of a larger one."""
        top, left = self.top - outer.top, self.left - outer.left
        return slice(top, top + self.height), slice(left, left + self.width)

    def locate(self, x: ArrayLike, y: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Find the row and column of points. One on an edge goes south or east, as in GDAL."""
        rows = np.floor(np.divide(y, -self.size) + _NUDGE).astype(np.intp)
        cols = np.floor(np.divide(x, self.size) + _NUDGE).astype(np.intp)
        return rows - self.top, cols - self.left

    def cells(self, x: ArrayLike, y: ArrayLike) -> NDArray[np.intp]:
        """Number the cell of each point row by row, with -1 for one outside."""
        rows, cols = self.locate(x, y)
        inside = (rows >= 0) & (rows < self.height) & (cols >= 0) & (cols < self.width)
        return np.where(inside, rows * self.width + cols, -1)

    def centres(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The x and y of every cell's centre."""
        rows, cols = np.indices(self.shape)
        return (cols + self.left + 0.5) * self.size, (rows + self.top + 0.5) * -self.size
