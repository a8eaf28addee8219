import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openTSNE.tsne import kl_divergence_bh
from scipy.sparse import csr_matrix
from scipy.spatial.distance import pdist, squareform

from refclean.suspects import gradient as module
from refclean.suspects.gradient import Gradient


def problem(points, seed):
    rng = np.random.default_rng(seed)
    joint = np.triu(rng.random((points, points)) * (rng.random((points, points)) < 0.4), 1)
    joint[0, 1] = 1
    return rng.normal(scale=3, size=(points, 2)), (joint + joint.T) / (2 * joint.sum())


def divergence(layout, joint):
    similarity = squareform(1 / (1 + pdist(layout, "sqeuclidean")))
    linked = joint > 0
    return np.sum(joint[linked] * np.log(joint[linked] * similarity.sum() / similarity[linked]))


@given(st.integers(2, 40), st.integers(0, 99))
def test_is_a_quarter_of_the_slope_of_the_divergence(points, seed):
    layout, joint = problem(points, seed)
    slope = [
        (divergence(layout + step, joint) - divergence(layout - step, joint)) / 2e-5
        for step in 1e-5 * np.eye(2 * points).reshape(-1, points, 2)
    ]
    _, gradient = Gradient(angle=0)(layout, csr_matrix(joint, dtype=np.float32))
    np.testing.assert_allclose(4 * gradient.ravel(), slope, atol=2e-6)


def test_equals_opentsne_without_its_approximation():
    layout, joint = problem(300, 0)
    _, theirs = kl_divergence_bh(layout, csr_matrix(joint), dof=1, bh_params={"theta": 0})
    _, ours = Gradient(angle=0)(layout, csr_matrix(joint, dtype=np.float32))
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


@pytest.mark.parametrize("spread", [0.01, 1, 30])
def test_the_tree_errs_by_under_two_percent_also_when_it_is_out_of_date(spread, monkeypatch):
    rng = np.random.default_rng(0)
    layout = spread * (rng.normal(size=(5, 2)).repeat(301, 0) + 0.2 * rng.normal(size=(1505, 2)))
    likeness = squareform(1 / (1 + pdist(layout, "sqeuclidean")))
    push = np.einsum("ij,ijk->ik", likeness**2, layout[:, None] - layout) / likeness.sum()
    unlinked, outdated = csr_matrix(likeness.shape, dtype=np.float32), Gradient()
    outdated(rng.permutation(layout), unlinked)
    monkeypatch.setattr(module, "_LOOSENING", 1e6)
    for gradient in Gradient(), outdated:
        assert np.linalg.norm(gradient(layout, unlinked)[1] + push) < 0.02 * np.linalg.norm(push)


def test_the_tree_is_kept_while_the_layout_grows_and_replaced_once_points_mix():
    """Leaves that overlap would make the work grow with the square of the points."""
    layout, gradient = np.random.default_rng(0).normal(size=(1000, 2)), Gradient()
    unlinked = csr_matrix((1000, 1000), dtype=np.float32)
    gradient(layout, unlinked)
    first = gradient.leaves
    gradient(10 * layout, unlinked)
    assert gradient.leaves is first
    np.testing.assert_array_equal(
        gradient(layout[::-1], unlinked)[1], Gradient()(layout[::-1], unlinked)[1]
    )


def test_threads_do_not_change_it(monkeypatch):
    layout, joint = problem(500, 0)
    joint = csr_matrix(joint, dtype=np.float32)
    alone = Gradient()(layout, joint)[1]
    monkeypatch.setattr(module, "_POINTS_WORTH_A_THREAD", 50)
    monkeypatch.setattr(module, "count_threads", lambda _: 3)
    np.testing.assert_array_equal(Gradient()(layout, joint)[1], alone)
