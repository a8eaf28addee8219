"""The kernel that grows Gini trees on binned bands, by bagging or by boosting.

Rows arrive sorted by class and every partition is stable, so a node's classes lie in runs.
A node numbers its own classes and visits only the bins it occupies: its cost follows its own
size, however many bins and classes the whole problem has. It weighs eight cuts at a time.

Indices are cast to unsigned where it pays: Numba tests every signed one for being negative.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refclean.core import lanes
from refclean.core.lanes import as_bits, filled, load, store, where
from refclean.models.binning import MISSING, N_BINS
from refclean.models.ensemble import LEAF, Ensemble
from refclean.models.kernels import kernel, step
from refclean.models.workspace import Rules, Table, Workspace

#: Lanes, which only Numba has a type for.
Eight = Any
Four = Any

_PLACES = np.arange(8.0)
#: For each value of a byte, the positions of its set bits come first.
_SET_BITS = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.uint8)


@kernel
def grow_trees(
    table: Table,
    rules: Rules,
    seeds: NDArray[np.uint64],
    work: Workspace,
    out: Ensemble,
    gains: NDArray[np.float64],
) -> int:
    """Grow a tree for each seed, and return their number: fewer if boosting can go no further.

    ``gains[tree, band]`` gathers the fall in weighted Gini impurity.
    """
    nodes, votes = out.nodes, out.votes
    for tree in range(len(seeds)):
        work.random[0] = seeds[tree]
        if rules.draws:
            _bootstrap(table, rules.draws, work)
        n_nodes, n_votes = _grow_tree(table, rules, work, nodes, votes, gains[tree])
        out.sizes[tree, 0], out.sizes[tree, 1] = n_nodes, n_votes
        nodes, votes = nodes[n_nodes:], votes[n_votes:]
        out.weights[tree] = _boost(rules.rate, work) if rules.rate else 1.0
        if not 0 < out.weights[tree] < np.inf:
            return tree + 1
    return len(seeds)


@step
def _uniform(state: NDArray[np.uint64]) -> float:
    """Draw from [0, 1) with SplitMix64."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits >> np.uint64(16)) * 2.0**-48


@step
def _bootstrap(table: Table, draws: int, work: Workspace) -> None:
    """Weigh each row by the number of times it is drawn."""
    for row in range(len(work.weights)):
        work.weights[row] = 0
    for _ in range(draws):
        point = _uniform(work.random) * len(table.reach)
        drawn = table.guide[np.uint32(point)]
        while table.reach[drawn] <= point:
            drawn = np.uint32(drawn + 1)
        work.weights[drawn] += 1


@step
def _boost(rate: float, work: Workspace) -> float:
    """Take a step of SAMME. The tree's weight is infinite if it is perfect, and 0 at chance."""
    weights, n_classes = work.weights, len(work.class_code)
    wrong = right = 0.0
    for row in range(len(weights)):
        wrong += weights[row] * work.missed[row]
        right += weights[row] * (1 - work.missed[row])
    if wrong == 0:
        return np.inf
    tree_weight = rate * np.log(right / wrong * (n_classes - 1))
    if tree_weight <= 1e-12:
        return 0.0
    shrink = np.exp(-tree_weight)
    total = wrong + right * shrink
    if_right, if_wrong = shrink / total, 1 / total
    for row in range(len(weights)):
        weights[row] = max(weights[row] * (if_wrong if work.missed[row] else if_right), 2e-16)
    return tree_weight


@step
def _grow_tree(
    table: Table,
    rules: Rules,
    work: Workspace,
    nodes: NDArray[np.void],
    votes: NDArray[np.void],
    gains: NDArray[np.float64],
) -> tuple[int, int]:
    """Grow one tree, depth first, on the rows that have weight. Count its nodes and votes."""
    for band in range(len(work.bands)):
        work.bands[band] = band
    n_rows = 0
    for row in range(len(work.weights)):
        work.rows[n_rows] = row
        n_rows += work.weights[row] > 0
    n_nodes, n_votes, n_pending = 1, 0, 1
    _put(work.pending[0], 0, 0, n_rows, 0)
    while n_pending:
        n_pending -= 1
        task = work.pending[n_pending]
        node, start, stop, depth = nodes[task[0]], task[1], task[2], task[3]
        rows = work.rows[start:stop]
        n_classes = _count_classes(table.codes, rows, work)
        band, grid, cut, gain = 0, 0, LEAF, 0.0
        if n_classes > 1 and depth < rules.max_depth and len(rows) >= 2 * rules.min_leaf:
            band, grid, cut, gain = _best_split(table.bins, rows, n_classes, rules, work)
        node["column"], node["cut"], node["vote"] = band * table.bins.shape[1] + grid, cut, n_votes
        if cut == LEAF:
            node["child"] = task[0]
            if rules.rate:
                n_votes += _vote_for_majority(table.codes, rows, n_classes, work, votes[n_votes:])
            else:
                n_votes += _vote_by_share(n_classes, work, votes[n_votes:])
            continue
        gains[band] += gain
        middle = start + _partition(table.bins[band, grid], cut, rows, work.spare)
        node["child"] = n_nodes
        _put(work.pending[n_pending], n_nodes + 1, middle, stop, depth + 1)
        _put(work.pending[n_pending + 1], n_nodes, start, middle, depth + 1)
        n_nodes, n_pending = n_nodes + 2, n_pending + 2
    return n_nodes, n_votes


@step
def _put(task: NDArray[np.int64], node: int, start: int, stop: int, depth: int) -> None:
    task[0], task[1], task[2], task[3] = node, start, stop, depth


@step
def _count_classes(codes: NDArray[np.uint16], rows: NDArray[np.uint32], work: Workspace) -> int:
    """Number and weigh the node's classes, and line up each row's weight and class."""
    slot, code, total = np.uint32(0), codes[rows[0]], 0.0
    if codes[rows[-1]] == code:  # A leaf of one class, whatever it weighs.
        work.class_code[0], work.class_weight[0] = code, 1.0
        return 1
    first_cell = _cell(0, 0)
    for i in range(len(rows)):
        if codes[rows[i]] != code:
            work.class_code[slot], work.class_weight[slot] = code, total
            slot, code, total = np.uint32(slot + 1), codes[rows[i]], 0.0
            first_cell = _cell(0, slot)
        weight = work.weights[rows[i]]
        total += weight
        work.row_weight[i], work.row_cell[i] = weight, first_cell
    work.class_code[slot], work.class_weight[slot] = code, total
    return int(slot) + 1


@step
def _cell(found: int, slot: int) -> np.uint64:
    """Where the histogram holds a bin of one of the node's classes."""
    return np.uint64((slot >> 2) * 4 * N_BINS + 4 * found + (slot & 3))


@step
def _best_split(
    bins: NDArray[np.uint8], rows: NDArray[np.uint32], n_classes: int, rules: Rules, work: Workspace
) -> tuple[int, int, int, float]:
    """Return the best band, grid, cut and gain. The cut is ``LEAF`` if no band can split."""
    total = squares = 0.0
    for slot in range(n_classes):
        total += work.class_weight[slot]
        squares += work.class_weight[slot] ** 2
    unbeatable = (total**2 - squares) * (1 - 1e-9)
    # Each lane keeps its own best, so that no band waits to hear how the one before it did.
    best = best_split = filled(-np.inf, 8)
    for drawn in range(len(work.bands)):
        has_enough = drawn >= rules.bands_per_split and as_bits(-np.inf < best)
        if has_enough or as_bits(unbeatable < best):
            break
        band = _draw_band(drawn, work)
        grid = int(_uniform(work.random) * bins.shape[1])
        _fill_histogram(bins[band, grid], rows, work)
        if rules.min_leaf > 1:
            _merge_ends(bins[band, grid], rows, n_classes, rules.min_leaf, work)
        n_bins = _list_occupied(work)
        for start in range(0, n_bins, 8):
            gain = _weigh_cuts(start, n_classes, total, squares, work)
            is_better = (best < gain) & (load(_PLACES, 0, 8) < n_bins - 1 - start)
            best = where(is_better, gain, best)
            best_split = where(is_better, _packed(drawn, grid, start, work), best_split)
    most = lanes.largest(best)
    if most == -np.inf:
        return 0, 0, LEAF, 0.0
    first = int(-lanes.largest(where(best == most, 0 - best_split, filled(-np.inf, 8))))
    band, cut = work.bands[first >> 24], _between(first >> 8 & 255, first & 255)
    return band, first >> 16 & 255, cut, max(most / total, 0.0)


@step
def _packed(drawn: int, grid: int, start: int, work: Workspace) -> Eight:
    """Number splits in the order of trying: by draw, grid, and the bins on both sides."""
    below, above = load(work.occupied, start, 8), load(work.occupied, start + 1, 8)
    return (drawn << 24 | grid << 16) + 256 * lanes.as_floats(below) + lanes.as_floats(above)


@step
def _draw_band(drawn: int, work: Workspace) -> int:
    """Take the next step of a Fisher-Yates shuffle."""
    bands = work.bands
    other = drawn + int(_uniform(work.random) * (len(bands) - drawn))
    bands[drawn], bands[other] = bands[other], bands[drawn]
    return bands[drawn]


@step
def _fill_histogram(column: NDArray[np.uint8], rows: NDArray[np.uint32], work: Workspace) -> None:
    for i in range(len(rows)):
        found = column[rows[i]]
        work.histogram[work.row_cell[i] + _cell(found, 0)] += work.row_weight[i]
        work.seen[found] = 1


@step
def _merge_ends(
    column: NDArray[np.uint8], rows: NDArray[np.uint32], n_classes: int, count: int, work: Workspace
) -> None:
    """Merge the bins of the lowest ``count`` rows, and of the highest: no cut may part them."""
    for row in rows:
        work.counts[column[row]] += 1
    low = high = so_far = 0
    for found in range(N_BINS):
        so_far += work.counts[found]
        work.counts[found] = 0
        low += so_far < count
        high += len(rows) - so_far >= count
    cells = work.histogram
    for found in range(N_BINS):
        if work.seen[found] and not low <= found <= high:
            into, work.seen[found] = low if found < low else high, 0
            for slot in range(n_classes):
                cells[_cell(into, slot)] += cells[_cell(found, slot)]
                cells[_cell(found, slot)] = 0.0


@step
def _list_occupied(work: Workspace) -> int:
    """List and count the bins that were seen, eight at a time, and forget that they were.

    The list is padded with the last bin, which is empty by the time that the padding is read.
    """
    count = 0
    for start in range(0, N_BINS, 64):
        bits = as_bits(load(work.seen, start, 64) != 0)
        store(work.seen, start, filled(np.uint8(0), 64))
        for shift in range(0, 64, 8):
            byte = bits >> shift & 255
            store(work.occupied, count, load(_SET_BITS, 8 * byte, 8) + (start + shift))
            count += lanes.count_bits(byte)
    store(work.occupied, count, filled(np.uint8(MISSING), 8))
    return count


@step
def _weigh_cuts(start: int, n_classes: int, total: float, squares: float, work: Workspace) -> Eight:
    """Empty the next eight occupied bins, and return the gain of a cut after each."""
    left = left_squares = products = filled(0.0, 8)
    for slot in range(0, n_classes, 4):
        before = load(work.class_left, slot, 4) * min(start, 1)
        sums = _running_sums(before, start, slot, work)
        store(work.class_left, slot, sums[7])
        a, b = lanes.lane_of_each(sums, 0), lanes.lane_of_each(sums, 1)
        c, d = lanes.lane_of_each(sums, 2), lanes.lane_of_each(sums, 3)
        in_node = work.class_weight[np.uint32(slot) :]
        left = left + ((a + b) + (c + d))
        left_squares = left_squares + a * a + b * b + c * c + d * d
        products = products + a * in_node[0] + b * in_node[1] + c * in_node[2] + d * in_node[3]
    return _gain(left, left_squares, products, total, squares)


@step
def _running_sums(before: Four, start: int, slot: int, work: Workspace) -> tuple[Four, ...]:
    """The weights of four classes up to each of eight occupied bins."""
    a = before + _take(start, slot, work)
    b = a + _take(start + 1, slot, work)
    c = b + _take(start + 2, slot, work)
    d = c + _take(start + 3, slot, work)
    e = d + _take(start + 4, slot, work)
    f = e + _take(start + 5, slot, work)
    g = f + _take(start + 6, slot, work)
    return a, b, c, d, e, f, g, g + _take(start + 7, slot, work)


@step
def _take(place: int, slot: int, work: Workspace) -> Four:
    at = _cell(work.occupied[np.uint64(place)], 0) + _cell(0, slot)
    weights = load(work.histogram, at, 4)
    store(work.histogram, at, filled(0.0, 4))
    return weights


@step
def _gain(left: Eight, left_squares: Eight, products: Eight, total: float, squares: float) -> Eight:
    """Return ``total`` times the fall in weighted Gini impurity.

    The arguments are sums over classes: of the weight on the left, its square, its product with
    the weight in the node, the weight in the node, and its square.
    """
    contrast = left_squares * total**2 + left * (left * squares - 2 * total * products)
    # Where the right side all but vanishes, rounding must not pass for gain.
    return contrast / (left * max(total - left, total * 1e-8))


@step
def _between(below: int, above: int) -> int:
    """Cut halfway across empty bins, for a margin on both sides. No number is parted with NaN."""
    return MISSING - 1 if above == MISSING else (below + above - 1) >> 1


@step
def _partition(
    column: NDArray[np.uint8], cut: int, rows: NDArray[np.uint32], spare: NDArray[np.uint32]
) -> int:
    """Move the rows at or below the cut to the front, in order, and count them.

    Each row is written to both sides and one side moves on, so there is no branch to mispredict.
    """
    n_left = 0
    for i in range(len(rows)):
        row = rows[i]
        goes_left = column[row] <= cut
        rows[np.uint64(n_left)] = spare[np.uint64(i - n_left)] = row
        n_left += goes_left
    for i in range(len(rows) - n_left):
        rows[np.uint64(n_left + i)] = spare[i]
    return n_left


@step
def _vote_by_share(n_classes: int, work: Workspace, votes: NDArray[np.void]) -> int:
    total = 0.0
    for slot in range(n_classes):
        total += work.class_weight[slot]
    for slot in range(n_classes):
        vote = votes[slot]
        vote["share"], vote["code"] = work.class_weight[slot] / total, work.class_code[slot]
        vote["last"] = slot == n_classes - 1
    return n_classes


@step
def _vote_for_majority(
    codes: NDArray[np.uint16],
    rows: NDArray[np.uint32],
    n_classes: int,
    work: Workspace,
    votes: NDArray[np.void],
) -> int:
    heaviest = 0
    for slot in range(n_classes):
        if work.class_weight[slot] > work.class_weight[heaviest]:
            heaviest = slot
    vote = votes[0]
    vote["share"], vote["code"], vote["last"] = 1.0, work.class_code[heaviest], True
    for row in rows:
        work.missed[row] = codes[row] != vote["code"]
    return 1
