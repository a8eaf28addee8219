"""The t-SNE gradient, in the form that openTSNE's optimiser calls.

Repulsion is summed over a tree, as Barnes and Hut (1986) do, but the tree is walked once for each
leaf of neighbouring points and not for each point. What is left is a plain sum in single-precision
SIMD, several times faster than openTSNE's own tree or its interpolation. Each point's sum is made
in one order, so a layout repeats whatever the number of threads.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from refclean.core.compiling import compiled
from refclean.core.lanes import prefetch
from refclean.core.types import Floats, Indices, Values
from refclean.models.kernels import count_threads, split_evenly

_LEAF_POINTS = 48
#: Boxes are measured anew at each step, so an old tree is slower but no less right. It is
#: replaced when its leaves have grown by this factor, and by 1 more among so few points,
#: where a new tree costs more than it saves.
_LOOSENING, _FEW = 1.3, 4000
_POINTS_WORTH_A_THREAD = 2000
_LINKS_AHEAD = 512

_X, _Y, _MASS, _LEFT, _BOTTOM, _RIGHT, _TOP = range(7)


class Gradient:
    """A box acts as one point if its diagonal is under ``angle`` times its distance."""

    def __init__(self, angle: float = 0.8) -> None:
        self.angle, self.leaves, self.tightest = angle, np.zeros((1, 1), np.intp), -1.0
        # Starting threads for each step would take as long as the step. These end with the object.
        self.pool = ThreadPoolExecutor(thread_name_prefix="refclean-layout")

    def __call__(self, layout: Floats, affinities: csr_matrix, **_: object) -> tuple[float, Floats]:
        """Return NaN for the divergence, which no one reads, and a quarter of its gradient.

        openTSNE's learning rates assume the quarter. ``affinities`` is symmetric, in float32.
        """
        points = np.ascontiguousarray(layout, np.float32).view(np.complex64)[:, 0]
        members, boxes = self._tree(points)
        leaves, links = self.leaves, (affinities.indptr, affinities.indices, affinities.data)
        pull, push = np.empty((len(points), 2)), np.empty((leaves.size, 3))

        def forces(part: slice) -> None:
            first, last = (len(points) * end // len(leaves) for end in (part.start, part.stop))
            _attract(points, *links, first, last, pull)
            _repel(members, leaves, boxes, self.angle**2, part.start, part.stop, push)

        threads, least = count_threads(None), _POINTS_WORTH_A_THREAD // leaves.shape[1]
        own, *others = split_evenly(len(leaves), threads, least=least, most=len(points))
        helped = self.pool.map(forces, others)
        forces(own)
        list(helped)
        return np.nan, pull - push[: len(points), :2] / (push[: len(points), 2].sum() - len(points))

    def _tree(self, points: NDArray[np.complex64]) -> tuple[Values, Values]:
        """Each leaf's members, and the boxes. Leaves that have run together are dealt anew."""
        members, boxes, cover = _measured(points, self.leaves)
        if not cover <= (_LOOSENING + _FEW / len(points)) * self.tightest:
            self.leaves, self.tightest = _leaves(points.real, points.imag), np.inf
            members, boxes, cover = _measured(points, self.leaves)
        self.tightest = min(self.tightest, cover)
        return members, boxes


def _measured(points: NDArray[np.complex64], leaves: Indices) -> tuple[Values, Values, float]:
    """The members and boxes, and the leaves' summed sides as a multiple of the spread of all."""
    taken = points.take(leaves, mode="wrap")
    members = np.stack([taken.real, taken.imag, leaves < len(points)], 1)
    boxes = _boxes(members)
    own = boxes[len(leaves) :]
    sides = (own[:, _RIGHT:] - own[:, _LEFT:_RIGHT]).sum()
    return members, boxes, float(sides / (own[:, :_MASS].std(axis=0).sum() + 1e-12))


def _leaves(x: Values, y: Values) -> Indices:
    """Halve the points across their longer side, and so on. Rows past the last fill the leaves."""
    depth = ((len(x) - 1) // _LEAF_POINTS).bit_length()
    rows = np.arange(-(-len(x) // 2**depth) * 2**depth)[None]
    x, y = (np.resize(along, rows.size) for along in (x, y))
    for _ in range(depth):
        across, up, half = x[rows], y[rows], rows.shape[1] // 2
        along = np.where((np.ptp(across, axis=1) > np.ptp(up, axis=1))[:, None], across, up)
        rows = np.take_along_axis(rows, np.argpartition(along, half), 1).reshape(-1, half)
    return rows


@compiled(error_model="numpy")
def _boxes(members: Values) -> Values:
    """Centre, mass and sides of each box. Box 1 is all, and ``n`` holds ``2n`` and ``2n + 1``."""
    boxes = np.zeros((2 * len(members), 7), np.float32)
    for n in range(len(boxes) - 1, 0, -1):
        box = boxes[n]
        for axis in (_X, _Y):
            if n >= len(members):
                places, masses = members[n - len(members), axis], members[n - len(members), _MASS]
                lows = highs = places
            else:
                halves = boxes[2 * n : 2 * n + 2]
                places, masses = halves[:, axis], halves[:, _MASS]
                lows, highs = halves[:, _LEFT + axis], halves[:, _RIGHT + axis]
            mass, moment, low, high = 0.0, 0.0, np.inf, -np.inf
            for k in range(len(places)):
                mass, moment = mass + masses[k], moment + masses[k] * places[k]
                low, high = min(low, lows[k]), max(high, highs[k])
            box[axis], box[_MASS] = moment / max(mass, 1.0), mass
            box[_LEFT + axis], box[_RIGHT + axis] = low, high
    return boxes


@compiled(fastmath=True, error_model="numpy")
def _attract(
    points: NDArray[np.complex64],
    starts: NDArray[np.int32],
    neighbours: NDArray[np.int32],
    weights: Values,
    first: int,
    last: int,
    force: Floats,
) -> None:
    """Fetch a point's neighbours first, both axes in one load, so that the sum runs in SIMD."""
    fetched = np.empty_like(points)
    places = fetched.view(np.float32)
    for i in range(first, last):
        others, strengths = (
            neighbours[starts[i] : starts[i + 1]],
            weights[starts[i] : starts[i + 1]],
        )
        for k in range(starts[i], starts[i + 1], 16):  # The links are too many for the cache.
            prefetch(neighbours, k + _LINKS_AHEAD)
            prefetch(weights, k + _LINKS_AHEAD)
        for k in range(len(others)):
            fetched[k] = points[np.uint32(others[k])]
        here, along_x, along_y = points[i], np.float32(0), np.float32(0)
        for k in range(len(others)):
            dx, dy = here.real - places[2 * k], here.imag - places[2 * k + 1]
            pull = strengths[k] / (np.float32(1) + dx * dx + dy * dy)
            along_x += pull * dx
            along_y += pull * dy
        force[i, 0], force[i, 1] = along_x, along_y


@compiled(fastmath=True, error_model="numpy")
def _repel(
    members: Values,
    leaves: Indices,
    boxes: Values,
    squared_angle: float,
    first: int,
    last: int,
    force: Floats,
) -> None:
    """Give each point of some leaves its push, and its summed likeness to all, itself too."""
    sources = np.empty((3, leaves.size), np.float32)
    x, y, mass = sources[_X], sources[_Y], sources[_MASS]
    for leaf in range(first, last):
        count = _gather(members, boxes, boxes[len(leaves) + leaf], squared_angle, sources)
        for i in range(leaves.shape[1]):
            here_x, here_y = members[leaf, _X, i], members[leaf, _Y, i]
            along_x = along_y = likeness = np.float32(0)
            for j in range(count):
                dx, dy = here_x - x[j], here_y - y[j]
                q = np.float32(1) / (np.float32(1) + dx * dx + dy * dy)
                likeness += mass[j] * q
                along_x += mass[j] * q * q * dx
                along_y += mass[j] * q * q * dy
            row = leaves[leaf, i]
            force[row, 0], force[row, 1], force[row, 2] = along_x, along_y, likeness


@compiled(error_model="numpy")
def _gather(members: Values, boxes: Values, own: Values, squared_angle: float, into: Values) -> int:
    """List what acts on the box ``own``: far boxes whole, and near leaves point by point."""
    count, n = 0, 1
    while n:
        dx = max(own[_LEFT] - boxes[n, _X], boxes[n, _X] - own[_RIGHT], 0)
        dy = max(own[_BOTTOM] - boxes[n, _Y], boxes[n, _Y] - own[_TOP], 0)
        width, height = boxes[n, _RIGHT] - boxes[n, _LEFT], boxes[n, _TOP] - boxes[n, _BOTTOM]
        # The push is smooth within a distance of about 1, so very small boxes are always far.
        if width * width + height * height < squared_angle * (dx * dx + dy * dy + 0.1):
            for row in range(3):
                into[row, count] = boxes[n, row]
            count += 1
        elif n < len(members):
            n *= 2
            continue
        else:
            for row in range(3):
                for k in range(members.shape[2]):
                    into[row, np.uint64(count + k)] = members[n - len(members), row, k]
            count += members.shape[2]
        while n % 2:  # Climb out of second halves, then go on to the next half.
            n //= 2
        n += n > 0
    return count
