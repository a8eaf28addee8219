"""Grown trees as flat arrays, and their vote on binned rows."""

from threading import Event
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from refclean.models.binning import MISSING
from refclean.models.kernels import in_threads, kernel, plain, split_evenly, step

#: A row goes to child ``first`` if its bin in ``band`` is at most ``cut``, else to the next node.
#: In a leaf ``cut`` is ``LEAF``, and ``first`` is its first vote. Both count from the tree's start.
NODE = np.dtype([("first", "u4"), ("band", "u2"), ("cut", "u2")])
LEAF = MISSING

#: A leaf gives ``share`` to class ``code``, and so on up to the vote marked ``last``.
VOTE = np.dtype([("share", "f4"), ("code", "u2"), ("last", "u2")])

_BLOCK_ROWS = 2048
_WALKS_WORTH_A_THREAD = 50_000
_WALKS_PER_TASK = 4_000_000
_TREES_BETWEEN_COUNTS = 4


class Ensemble(NamedTuple):
    """Tree ``t`` has ``sizes[t]`` nodes and votes, after those of earlier trees, and a ``say``."""

    nodes: NDArray[np.void]
    votes: NDArray[np.void]
    sizes: NDArray[np.int64]
    say: NDArray[np.float64]


class _Walkers(NamedTuple):
    """The undecided rows of a block; those still walking down a tree, and at which node."""

    undecided: NDArray[np.uint32]
    row: NDArray[np.uint32]
    node: NDArray[np.uint32]
    leaf: NDArray[np.uint32]


def predict_shares(
    trees: Ensemble,
    bins: NDArray[np.uint8],
    n_classes: int,
    threads: int,
    cancel: Event | None = None,
) -> NDArray[np.float64]:
    """Return each class's share of the vote, as ``(row, class)``."""

    def shares(rows: slice) -> NDArray[np.float64]:
        tally = _tally(trees, bins[rows], n_classes, stop_early=False)
        return tally / tally.sum(axis=1, keepdims=True)

    return np.concatenate(in_threads(shares, _pieces(trees, bins, threads), threads, cancel))


def predict_codes(
    trees: Ensemble,
    bins: NDArray[np.uint8],
    n_classes: int,
    threads: int,
    cancel: Event | None = None,
) -> NDArray[np.intp]:
    """Return the class with the largest share, asking no more trees than it takes to be sure."""

    def winners(rows: slice) -> NDArray[np.intp]:
        return _tally(trees, bins[rows], n_classes, stop_early=True).argmax(axis=1)

    return np.concatenate(in_threads(winners, _pieces(trees, bins, threads), threads, cancel))


def _pieces(trees: Ensemble, bins: NDArray[np.uint8], threads: int) -> list[slice]:
    least, most = _WALKS_WORTH_A_THREAD // len(trees.say), _WALKS_PER_TASK // len(trees.say)
    return split_evenly(len(bins), threads, least=least, most=min(most, 16 * _BLOCK_ROWS))


def _tally(
    trees: Ensemble, bins: NDArray[np.uint8], n_classes: int, *, stop_early: bool
) -> NDArray[np.float64]:
    tally = np.zeros((len(bins), n_classes))
    walkers = _Walkers(*np.empty((4, _BLOCK_ROWS), dtype=np.uint32))
    _vote(Ensemble(*map(plain, trees)), trees.say.sum(), bins, stop_early, walkers, tally)
    return tally


@kernel
def _vote(
    trees: Ensemble,
    total_say: float,
    bins: NDArray[np.uint8],
    stop_early: bool,
    walkers: _Walkers,
    tally: NDArray[np.float64],
) -> None:
    for start in range(0, len(bins), _BLOCK_ROWS):
        block, counts = bins[start : start + _BLOCK_ROWS], tally[start : start + _BLOCK_ROWS]
        rows = walkers.undecided[: len(block)]
        for row in range(len(rows)):
            rows[row] = row
        nodes, votes = trees.nodes, trees.votes
        say_left = total_say * (1 + 1e-6)  # Rounding must not decide a close vote early.
        for tree in range(len(trees.say)):
            _find_leaves(nodes, block, rows, walkers)
            _add_votes(nodes, votes, trees.say[tree], rows, walkers.leaf, counts)
            nodes, votes = nodes[trees.sizes[tree, 0] :], votes[trees.sizes[tree, 1] :]
            say_left -= trees.say[tree]
            if stop_early and 2 * say_left < total_say and tree % _TREES_BETWEEN_COUNTS == 2:
                rows = rows[: _drop_decided(rows, counts, say_left)]


@step
def _find_leaves(
    nodes: NDArray[np.void], bins: NDArray[np.uint8], rows: NDArray[np.uint32], walkers: _Walkers
) -> None:
    """Move all rows down one level at a time, so that no row waits on another or on a branch."""
    for i in range(len(rows)):
        walkers.row[i], walkers.node[i], walkers.leaf[rows[i]] = rows[i], 0, 0
    n_walking = len(rows) if nodes[0]["cut"] != LEAF else 0
    while n_walking:
        kept = 0
        for i in range(n_walking):
            row, node = walkers.row[i], nodes[walkers.node[i]]
            child = np.uint32(node["first"] + (bins[row, node["band"]] > node["cut"]))
            walks_on = nodes[child]["cut"] != LEAF
            walkers.leaf[row] = child
            walkers.row[np.uint64(kept)], walkers.node[np.uint64(kept)] = row, child
            kept += walks_on
        n_walking = kept


@step
def _add_votes(
    nodes: NDArray[np.void],
    votes: NDArray[np.void],
    say: float,
    rows: NDArray[np.uint32],
    leaf: NDArray[np.uint32],
    tally: NDArray[np.float64],
) -> None:
    for row in rows:
        at = nodes[leaf[row]]["first"]
        while True:
            vote = votes[at]
            tally[row, vote["code"]] += say * vote["share"]
            if vote["last"]:
                break
            at = np.uint32(at + 1)


@step
def _drop_decided(rows: NDArray[np.uint32], tally: NDArray[np.float64], say_left: float) -> int:
    """Keep the rows whose runner-up can still catch the leader, and count them."""
    kept = 0
    for row in rows:
        leader = runner_up = 0.0
        for count in tally[row]:
            runner_up = max(runner_up, min(leader, count))
            leader = max(leader, count)
        rows[kept] = row
        kept += leader - runner_up <= say_left
    return kept
