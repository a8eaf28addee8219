import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from refclean.core import lanes
from refclean.core.lanes import as_bits, count_bits, filled, load, store, where


@numba.njit
def replace_between(values, low, but):
    lanes.prefetch(values, 10**12)  # It may point anywhere.
    some = load(values, 3, 64)
    chosen = (low < some) & (some != but)
    store(values, 3, where(chosen, 7, some))
    store(values, 67, filled(low, 2))
    return count_bits(as_bits(chosen)), as_bits(some == but)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@given(data=st.data())
def test_lanes_do_what_numpy_does(dtype, data):
    values = data.draw(arrays(dtype, 72))
    low, but = values[0], values[40]
    expected, some = values.copy(), values[3:67].copy()
    chosen = (low < some) & ((some < but) | (some > but))
    expected[3:67], expected[67:69] = np.where(chosen, 7, some), low
    same = np.packbits(some == but, bitorder="little").view("<i8")[0]
    assert replace_between(values, low, but) == (chosen.sum(), same)
    np.testing.assert_array_equal(values, expected)


@numba.njit
def calculate(table, counts, out):
    rows = load(table, 0, 2), load(table, 2, 2), load(table, 4, 2), load(table, 6, 2)
    x, y = lanes.lane_of_each(rows, 0), lanes.lane_of_each(rows, 1)
    store(out, 0, (1 - x) * y / max(y, 2) + lanes.as_floats(load(counts, 0, 4)))
    return lanes.largest(x), lanes.total(load(counts, 0, 4))


@given(arrays(float, (4, 2), elements=st.floats(-9, 9)), arrays(np.uint8, 4))
def test_lanes_calculate_as_numpy_does(table, counts):
    out, (x, y) = np.empty(4), table.T
    assert calculate(table, counts, out) == (x.max(), counts.sum())
    np.testing.assert_array_equal(out, (1 - x) * y / np.maximum(y, 2) + counts)


def test_lanes_of_another_dtype_are_not_stored():
    with pytest.raises(numba.TypingError):
        numba.njit(lambda values: store(values, 0, filled(1.0, 2)))(np.zeros(2, np.uint8))
