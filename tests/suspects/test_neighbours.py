import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from refclean.suspects.neighbours import nearest


@given(st.sampled_from([2, 9, 256, 257, 900]), st.integers(1, 9), st.floats(0, 1), st.booleans())
def test_equals_a_stable_sort_of_all_distances(points, bands, share, among_themselves):
    rng = np.random.default_rng(points + bands)
    known, queries = (rng.integers(4, size=(n, bands)).astype(np.float32) for n in (points, 20))
    count = max(1, int(share * (points - 1)))
    distances = cdist(known if among_themselves else queries, known)
    if among_themselves:
        np.fill_diagonal(distances, np.inf)
    rows, found = nearest(known, count, None if among_themselves else queries)
    np.testing.assert_array_equal(rows, np.argsort(distances, axis=1, kind="stable")[:, :count])
    np.testing.assert_allclose(found, np.sort(distances, axis=1)[:, :count], rtol=1e-6)
