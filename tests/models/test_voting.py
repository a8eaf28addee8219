import numpy as np
import pytest

from refclean import AdaBoostClassifier, ForestClassifier
from refclean.models.binning import to_bins
from refclean.models.ensemble import LEAF


def plain_vote(trees, row, n_classes):
    tally, starts = np.zeros(n_classes), trees.sizes.cumsum(axis=0) - trees.sizes
    for (first_node, first_vote), weight in zip(starts, trees.weights, strict=True):
        node = trees.nodes[first_node]
        while node["cut"] != LEAF:
            node = trees.nodes[first_node + node["child"] + (row[node["column"]] > node["cut"])]
        for vote in trees.votes[first_vote + node["vote"] :]:
            tally[vote["code"]] += weight * vote["share"]
            if vote["last"]:
                break
    return tally / tally.sum()


@pytest.mark.parametrize(
    "model",
    [ForestClassifier(20), ForestClassifier(20, max_depth=3), AdaBoostClassifier(20, max_depth=2)],
    ids=repr,
)
def test_votes_match_a_plain_walk_and_stopping_early_changes_nothing(model):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60_000, 5)).astype(np.float32)
    values[rng.random(values.shape) < 0.05] = np.nan
    codes = np.digitize(values[:500, 0] + rng.normal(size=500), [-1, 0, 1])
    shares = model.set_params(random_state=0).fit(values[:500], codes).predict_proba(values)
    bins = to_bins(values[::1000], model.bin_edges_, 1)
    expected = [plain_vote(model.trees_, row.ravel(), 4) for row in bins]
    np.testing.assert_allclose(shares[::1000], expected, atol=1e-6)
    np.testing.assert_array_equal(model.predict(values), shares.argmax(axis=1))


def test_a_row_gets_the_same_vote_alone_as_among_many():
    values = np.random.default_rng(0).random((9000, 3), np.float32)
    codes = (values * 8).astype(int).sum(axis=1) % 3
    model = ForestClassifier(3, random_state=0).fit(values, codes)
    for rows in values, np.tile(values[:70], (64, 1)):
        alone = [model.predict_proba(row[None])[0] for row in rows[::150]]
        np.testing.assert_array_equal(model.predict_proba(rows)[::150], alone)


def test_a_tree_can_have_more_busy_nodes_than_there_are_groups():
    """Each split peels off one kind of row, so that all 300 of them are busy."""
    values, codes = np.eye(600, dtype=np.float32), np.arange(600) % 2
    model = ForestClassifier(1, bootstrap=False, max_features=None, n_jobs=1).fit(values, codes)
    np.testing.assert_array_equal(model.predict(np.tile(values, (2, 1))), np.tile(codes, 2))
