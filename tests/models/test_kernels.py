"""The undocumented parts of Numba that the kernels rely on still do what they did."""

import numba
import numpy as np
import pytest

from refclean.models.kernels import aligned, step


@pytest.mark.parametrize("shape", [(1,), (3, 5), (0, 2)])
def test_aligned_zeros_start_at_a_cache_line(shape):
    zeros = aligned(shape, np.float32)
    np.testing.assert_array_equal(zeros, np.zeros(shape, np.float32), strict=True)
    assert zeros.ctypes.data % 64 == 0 or not zeros.size


def test_a_step_is_inlined_and_counts_no_references():
    first = step(lambda values: values[1:][0])
    caller = numba.njit(lambda values: first(values))
    assert caller(np.arange(3)) == 1
    [code] = first.inspect_llvm().values()
    assert "alwaysinline" in code
    assert not any(word in code for word in ("NRT_incref", "cpython", "cfunc"))
    allocates = step(lambda: np.zeros(3)[0])
    with pytest.raises(numba.errors.NumbaError, match="NRT"):
        numba.njit(lambda: allocates())()
