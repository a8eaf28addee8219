import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from refclean.core import lanes
from refclean.core.lanes import as_bits, count_bits, filled, load, lowest_bit, store, where


@numba.njit
def replace_between(values, low, but):
    lanes.prefetch(values, 10**12)  # It may point anywhere.
    some = load(values, 3, 64)
    chosen = (low < some) & (some != but)
    store(values, 3, where(chosen, 7, some))
    store(values, 67, filled(low, 2))
    return count_bits(as_bits(chosen)), lowest_bit(as_bits(some == but) | 1 << 63)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@given(data=st.data())
def test_lanes_do_what_numpy_does(dtype, data):
    values = data.draw(arrays(dtype, 72))
    low, but = values[0], values[40]
    expected, some = values.copy(), values[3:67].copy()
    chosen = (low < some) & ((some < but) | (some > but))
    expected[3:67], expected[67:69] = np.where(chosen, 7, some), low
    first = np.append(some[:63] == but, True).argmax()
    assert replace_between(values, low, but) == (chosen.sum(), first)
    np.testing.assert_array_equal(values, expected)


def test_lanes_of_another_dtype_are_not_stored():
    with pytest.raises(numba.TypingError):
        numba.njit(lambda values: store(values, 0, filled(1.0, 2)))(np.zeros(2, np.uint8))
