"""Every node of a grown tree is checked against an exhaustive search."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refclean.models.ensemble import LEAF
from refclean.models.growing import grow
from refclean.models.workspace import Rules


def impurity(codes, weights):
    totals = np.bincount(codes, weights)
    return totals.sum() - (totals**2).sum() / totals.sum()


def gain(left, codes, weights):
    sides = sum(impurity(codes[side], weights[side]) for side in (left, ~left))
    return impurity(codes, weights) - sides


def all_gains(bins, codes, weights, min_leaf):
    splits = [column <= cut for column in bins.T for cut in np.unique(column)]
    allowed = [left for left in splits if min(left.sum(), (~left).sum()) >= min_leaf]
    return [gain(left, codes, weights) for left in allowed]


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10_000),
    n_rows=st.integers(1, 90),
    n_classes=st.sampled_from([1, 2, 4, 5, 13]),
    n_values=st.sampled_from([1, 2, 7, 256]),
    min_leaf=st.sampled_from([1, 1, 4]),
    max_depth=st.sampled_from([1, 3, 1000]),
    weighted=st.booleans(),
)
def test_each_split_is_the_best_and_each_leaf_is_due(
    seed, n_rows, n_classes, n_values, min_leaf, max_depth, weighted
):
    rng = np.random.default_rng(seed)
    bins = rng.choice(rng.permutation(256)[:n_values], (n_rows, 3)).astype(np.uint8)
    codes = np.unique(rng.integers(n_classes, size=n_rows), return_inverse=True)[1]
    weights = rng.lognormal(size=n_rows) if weighted else np.ones(n_rows)
    weights /= weights.max()
    rules = Rules(max_depth, min_leaf, bands_per_split=3, draws=0, rate=0.0)
    trees, reported = grow(bins[..., None], codes, weights, rules, np.uint64([seed]), 1)
    by_band, pending, visited = np.zeros(3), [(0, np.arange(n_rows), 0)], 0
    while pending:
        at, rows, depth = pending.pop()
        node, here, visited = trees.nodes[at], (codes[rows], weights[rows]), visited + 1
        gains = all_gains(bins[rows], *here, min_leaf)
        can_split = bool(gains) and depth < max_depth and len(set(codes[rows])) > 1
        assert can_split == (node["cut"] != LEAF)
        if can_split:
            left = bins[rows, node["column"]] <= node["cut"]
            assert min(left.sum(), (~left).sum()) >= min_leaf
            assert gain(left, *here) == pytest.approx(max(gains), abs=1e-7)
            by_band[node["column"]] += max(gains)
            pending += [(node["child"], rows[left], depth + 1)]
            pending += [(node["child"] + 1, rows[~left], depth + 1)]
        else:
            votes = trees.votes[node["vote"] :]
            votes = votes[: votes["last"].argmax() + 1]
            expected = np.bincount(*here) / weights[rows].sum()
            np.testing.assert_allclose(np.bincount(votes["code"], votes["share"]), expected, 1e-6)
    assert visited == len(trees.nodes)
    np.testing.assert_allclose(reported[0], by_band, atol=1e-6)


def test_the_bootstrap_draws_rows_in_proportion_to_their_weights():
    weights = np.array([0.01, 5, 0, 1, 1, 0.3, 2.69])
    rules = Rules(1, 1, 1, draws=200_000, rate=0.0)
    bins = np.zeros((7, 1, 1), np.uint8)
    votes = grow(bins, np.arange(7), weights, rules, np.uint64([0]), 1).trees.votes
    drawn, expected = np.bincount(votes["code"], votes["share"]), weights / weights.sum()
    assert (abs(drawn - expected) <= 4 * np.sqrt(expected / 200_000)).all()


def test_bands_are_drawn_evenly_and_constant_ones_do_not_end_the_search():
    bins = np.zeros((2, 40, 1), np.uint8)
    bins[1, [3, 17, 39]] = 10
    rules, seeds = Rules(1, 1, 1, draws=0, rate=0.0), np.arange(900, dtype=np.uint64)
    roots = grow(bins, np.arange(2), np.ones(2), rules, seeds, 1).trees.nodes[::3]
    assert np.bincount(roots["column"])[[3, 17, 39]] == pytest.approx(300, abs=50)
    assert (roots["cut"] == 4).all()
