import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

from refclean import ForestClassifier
from refclean.errors import OptionError


@pytest.mark.parametrize("options", [{}, {"min_samples_leaf": 8}, {"max_samples": 0.2}], ids=str)
def test_it_agrees_with_scikit_learn(options):
    values, codes = load_digits(return_X_y=True)
    ours = ForestClassifier(300, random_state=0, **options).fit(values[:600], codes[:600])
    peer = RandomForestClassifier(300, random_state=0, **options).fit(values[:600], codes[:600])
    test = values[600:], codes[600:]
    assert ours.score(*test) == pytest.approx(peer.score(*test), abs=0.015)
    assert abs(ours.predict_proba(test[0]) - peer.predict_proba(test[0])).mean() < 0.02
    np.testing.assert_allclose(ours.feature_importances_, peer.feature_importances_, atol=0.015)
    peer_nodes = sum(tree.tree_.node_count for tree in peer.estimators_)
    assert len(ours.trees_.nodes) == pytest.approx(peer_nodes, rel=0.03)


def test_tied_rows_give_their_class_shares():
    values, codes = np.repeat([[0], [1]], 10, axis=0), [0] * 7 + [1] * 3 + [0] + [1] * 9
    shares = ForestClassifier(3, bootstrap=False).fit(values, codes).predict_proba([[0], [1]])
    np.testing.assert_allclose(shares, [[0.7, 0.3], [0.1, 0.9]], atol=1e-6)


def test_max_samples_needs_a_bootstrap():
    with pytest.raises(OptionError, match="bootstrap=True"):
        ForestClassifier(bootstrap=False, max_samples=0.5).fit([[0], [1]], [0, 1])
