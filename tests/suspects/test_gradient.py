import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from openTSNE.tsne import kl_divergence_bh
from scipy.sparse import csr_matrix
from scipy.spatial.distance import pdist, squareform

from refclean.suspects.gradient import exact_gradient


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
    _, gradient = exact_gradient(layout, csr_matrix(joint, dtype=np.float32))
    np.testing.assert_allclose(4 * gradient.ravel(), slope, atol=2e-6)


def test_equals_opentsne_without_its_approximation():
    layout, joint = problem(300, 0)
    _, theirs = kl_divergence_bh(layout, csr_matrix(joint), dof=1, bh_params={"theta": 0})
    _, ours = exact_gradient(layout, csr_matrix(joint, dtype=np.float32))
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())
