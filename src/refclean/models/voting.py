"""The vote of trees on binned rows.

Most steps down a tree are taken at its few busy nodes. These sort a whole tile of rows at once, 64
to an instruction. From where that leaves them, rows walk on singly.
"""

from threading import Event
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from refclean.core.lanes import filled, load, store, total, where
from refclean.models.ensemble import LEAF, Ensemble
from refclean.models.kernels import aligned, in_threads, kernel, plain, split_evenly, step

# Enough rows to repay fetching each tree, and few enough to stay in the processor's cache. In a
# power of two, all columns would compete for the same lines of it. A lane counts up to 255 rows.
_TILE = 64 * 99
_ROWS_PER_TASK = 50_000
_TALLIES_PER_TASK = 2_000_000
_WALKS_WORTH_A_THREAD = 100_000

#: A node is busy if one in so many of a tile's rows reaches it, and a few more.
_BUSY = 100
_LEVELS_PER_PASS = 3
_TREES_BETWEEN_COUNTS = 4

#: The group of a row that is decided, or only fills the tile.
_OUT = 255


class _Room(NamedTuple):
    """What one thread works in."""

    columns: NDArray[np.uint8]  # (column, row), flat
    undecided: NDArray[np.uint32]
    # By row:
    first_group: NDArray[np.uint8]
    group: NDArray[np.uint8]
    vote: NDArray[np.uint32]  # the first of its leaf
    # By group:
    group_node: NDArray[np.uint32]
    group_size: NDArray[np.int64]
    # The rows that are still walking, and at which node:
    row: NDArray[np.uint32]
    node: NDArray[np.uint32]


def vote(
    trees: Ensemble,
    bins: NDArray[np.uint8],
    n_classes: int,
    threads: int,
    cancel: Event | None,
    shares: bool,
) -> NDArray[Any]:
    """Return ``(row, class)`` shares of the vote, or the winners from as few trees as settle it."""
    trees = Ensemble(*map(plain, trees))

    def count(rows: slice) -> NDArray[Any]:
        flat = plain(bins[rows]).reshape(rows.stop - rows.start, -1)
        tally = np.zeros((len(flat), n_classes))
        _vote(trees, trees.weights.sum(), flat, not shares, _make_room(flat.shape[1]), tally)
        return tally / tally.sum(axis=1, keepdims=True) if shares else tally.argmax(axis=1)

    most = min(_ROWS_PER_TASK, _TALLIES_PER_TASK // n_classes)
    least = min(_WALKS_WORTH_A_THREAD // len(trees.weights), most)
    pieces = split_evenly(len(bins), threads, least=least, most=most)
    return np.concatenate(in_threads(count, pieces, threads, cancel))


def _make_room(n_columns: int) -> _Room:
    undecided, vote, group_node, row, node = np.zeros((5, _TILE), np.uint32)
    first_group, group = aligned((2, _TILE), np.uint8)
    columns, sizes = aligned((n_columns * _TILE,), np.uint8), np.empty(_OUT, np.int64)
    return _Room(columns, undecided, first_group, group, vote, group_node, sizes, row, node)


@kernel
def _vote(
    trees: Ensemble,
    total_weight: float,
    bins: NDArray[np.uint8],
    stop_early: bool,
    room: _Room,
    tallies: NDArray[np.float64],
) -> None:
    for first in range(0, len(bins), _TILE):
        tally, nodes, votes = tallies[first : first + _TILE], trees.nodes, trees.votes
        _begin(bins[first : first + _TILE], room)
        rows = room.undecided[: len(tally)]
        weight_left = total_weight * (1 + 1e-6)  # Rounding must not decide a close vote early.
        for tree in range(len(trees.weights)):
            _fetch(nodes, votes, trees.sizes[tree], room)
            _sort_at_busy_nodes(nodes, len(rows), len(tally), room)
            _find_leaves(nodes, rows, room)
            _add_votes(votes, trees.weights[tree], rows, room.vote, tally)
            nodes, votes = nodes[trees.sizes[tree, 0] :], votes[trees.sizes[tree, 1] :]
            weight_left -= trees.weights[tree]
            if stop_early and 2 * weight_left < total_weight and tree % _TREES_BETWEEN_COUNTS == 2:
                rows = rows[: _drop_decided(rows, tally, weight_left, room.first_group)]


@step
def _begin(bins: NDArray[np.uint8], room: _Room) -> None:
    for row in range(_TILE):
        room.undecided[row], room.first_group[row] = row, 0 if row < len(bins) else _OUT
    for row in range(len(bins)):
        for column in range(bins.shape[1]):
            room.columns[np.uint64(column * _TILE + row)] = bins[row, column]


@step
def _fetch(
    nodes: NDArray[np.void], votes: NDArray[np.void], size: NDArray[np.int64], room: _Room
) -> None:
    """Read a tree into the cache in order, which is much quicker than as rows come upon it.

    The processor would drop so many prefetches, and the compiler a sum that is not kept.
    """
    checksum = 0
    for at in range(0, size[0], 64 // nodes.itemsize):
        checksum += nodes[np.uint64(at)]["cut"]
    for at in range(0, size[1], 64 // votes.itemsize):
        checksum += votes[np.uint64(at)]["code"]
    room.group_size[0] = checksum


@step
def _sort_at_busy_nodes(
    nodes: NDArray[np.void], n_undecided: int, n_rows: int, room: _Room
) -> None:
    """Put each row in a group, and each group at a node. At a split, the right side is new."""
    groups, at, sizes = room.group, room.group_node, room.group_size
    for start in range(0, n_rows, 64):
        store(groups, start, load(room.first_group, start, 64))
    at[0], sizes[0], n_groups = 0, n_undecided, 1
    least = 6 + n_rows // _BUSY
    for group in range(_OUT):
        while group < n_groups < _OUT and sizes[group] >= least:
            node, counts = nodes[at[group]], filled(np.uint8(0), 64)
            column, cut = node["column"] * _TILE, node["cut"]
            if cut == LEAF:
                break
            for start in range(0, n_rows, 64):
                now = load(groups, start, 64)
                moves = (now == group) & (cut < load(room.columns, column + start, 64))
                store(groups, start, where(moves, n_groups, now))
                counts = where(moves, counts + 1, counts)
            moved = total(counts)
            at[group], at[n_groups] = node["child"], node["child"] + 1
            sizes[group], sizes[n_groups] = sizes[group] - moved, moved
            n_groups += moved > 0


@step
def _find_leaves(nodes: NDArray[np.void], rows: NDArray[np.uint32], room: _Room) -> None:
    """Move all rows down a few levels at a time, so that none waits on another or on a branch."""
    n_walking = 0
    for i in range(len(rows)):
        n_walking += _note(nodes, rows[i], room.group_node[room.group[rows[i]]], n_walking, room)
    while n_walking:
        for _ in range(_LEVELS_PER_PASS):
            for i in range(n_walking):
                node = nodes[room.node[i]]
                found = room.columns[np.uint64(node["column"] * _TILE + room.row[i])]
                room.node[i] = node["child"] + (found > node["cut"])
        kept = 0
        for i in range(n_walking):
            kept += _note(nodes, room.row[i], room.node[i], kept, room)
        n_walking = kept


@step
def _note(nodes: NDArray[np.void], row: int, at: int, place: int, room: _Room) -> bool:
    """Write down where a row stands, both for its vote and as a walker. Say whether it walks on."""
    room.vote[row], walks_on = nodes[at]["vote"], nodes[at]["cut"] != LEAF
    room.row[np.uint64(place)], room.node[np.uint64(place)] = row, at
    return walks_on


@step
def _add_votes(
    votes: NDArray[np.void],
    weight: float,
    rows: NDArray[np.uint32],
    first: NDArray[np.uint32],
    tally: NDArray[np.float64],
) -> None:
    for i in range(len(rows)):
        row = rows[i]
        at = first[row]
        while True:
            tally[row, votes[at]["code"]] += weight * votes[at]["share"]
            if votes[at]["last"]:
                break
            at = np.uint32(at + 1)


@step
def _drop_decided(
    rows: NDArray[np.uint32],
    tally: NDArray[np.float64],
    weight_left: float,
    first_group: NDArray[np.uint8],
) -> int:
    """Keep the rows whose runner-up can still catch the leader, and count them."""
    kept = 0
    for row in rows:
        leader = runner_up = 0.0
        for count in tally[row]:
            runner_up = max(runner_up, min(leader, count))
            leader = max(leader, count)
        is_open = leader - runner_up <= weight_left
        rows[kept], first_group[row] = row, 0 if is_open else _OUT
        kept += is_open
    return kept
