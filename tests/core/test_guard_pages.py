"""No kernel touches a byte before or after its arrays: here that would end the process."""

import ctypes
import mmap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ops.calls import GridSample
from tests.ops.test_properties import FUNCTIONS, with_wild_values
from tests.support import FLOATS

pytestmark = pytest.mark.usefixtures("level")

libc = ctypes.CDLL(None)


def guarded(array, at_end, order):
    """Return a dense copy, with axes in this order, that ends or begins at an unreadable page."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in 0, page + room:
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert libc.mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + (room - array.nbytes) * at_end
    shape = [array.shape[axis] for axis in order]
    copy = np.ndarray(shape, array.dtype, memory, start).transpose(np.argsort(order))
    copy[...] = array
    return copy


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("at_end", [False, True])
@given(data=st.data())
def test_arrays_beside_a_guard_page(function, at_end, as_if_large, data):
    def guard(array):
        axes = list(range(array.ndim))
        orders = [axes, axes, axes[::-1], sorted(axes, key=lambda axis: axis == 1)]
        return guarded(array, at_end, data.draw(st.sampled_from(orders)))

    as_if_large(data.draw(st.booleans()))
    call = with_wild_values(data.draw, data.draw(FUNCTIONS[function]))
    result = call.map(guard).run()
    if not isinstance(result, tuple):
        result = call.map(guard).run(out=guard(np.zeros_like(result)))
    call.check(result)


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
@pytest.mark.parametrize("size", [(2, 2), (1, 3), (3, 1), (2, 2, 2), (1, 2, 2), (3, 4, 5)])
def test_three_channels_are_loaded_as_four(at_end, dtype, size):
    call = GridSample((1, 3, *size), (1,) * (len(size) - 1) + (200,), dtype)
    x = guarded(call["x"], at_end, [0, *range(2, len(size) + 2), 1])
    for view in x, x[:, :, ::-1], x[..., ::-1]:
        call.replace(x=view).check(call.run(x=view))
