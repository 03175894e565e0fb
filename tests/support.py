"""Test data, memory layouts and comparisons that several test modules use."""

import ctypes
import math
import mmap
import os
import platform
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from cann_ops._core.mappings import Anonymous
from cann_ops._core.runtime.platform import IS_LINUX

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype(np.float16), BFLOAT16, np.dtype(np.float32), np.dtype(np.float64)]
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
REALS = [*FLOATS, *INTEGERS, np.dtype(bool)]
NUMBERS = [*REALS, np.dtype(np.complex64), np.dtype(np.complex128)]
ONE_OF_EACH_SIZE = [np.dtype(code) for code in ("u1", "i2", "f4", "i8", "c16")]

PADDINGS = ["zeros", "border", "reflection"]
SAMPLERS = [(2, "bilinear"), (2, "nearest"), (2, "bicubic"), (3, "bilinear"), (3, "nearest")]

# Just below, at and above the vector widths, and the samplers' tiles of 256 and 512 points.
CHANNEL_COUNTS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 65, 130]
POINT_COUNTS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 255, 256, 257, 511, 512, 513, 1025]

NON_FINITE = [np.nan, np.inf, -np.inf]
HUGE = [3e38, -3e38, 1e30, -1e19, 2.0**31, -(2.0**31), 2.0**32, 2.0**63]

# Bytes of all ones are NaN in every float type, so a stray read shows in the result.
POISON = 0xFF
MARGIN = 128

# Elsewhere SciPy's compiler fuses products, so that its sums have other last bits.
IS_X86_64 = platform.machine() in ("x86_64", "AMD64")
IS_WINDOWS = sys.platform == "win32"
ALARMS = Path(__file__).with_name("alarms.py").read_text()
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows cannot fork")
needs_linux = pytest.mark.skipif(not IS_LINUX, reason="reads Linux's /proc")


def pick(rng, choices):
    choices = list(choices)
    return choices[rng.integers(len(choices))]


def random(rng, shape, dtype=np.float32):
    """Return normal floats, or integers from the type's whole range."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    if dtype.kind == "c":
        return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(dtype)
    return rng.normal(size=shape).astype(dtype)


def fractions(rng, shape, low, high, denominator):
    """Return multiples of 1/denominator, a power of two.

    Coordinate arithmetic on these is exact in any order, so a test knows on which side of a tie
    or a pixel's edge each point falls, and many points fall right on one.
    """
    numerators = rng.integers(low * denominator, high * denominator, shape, endpoint=True)
    return numerators / denominator


@np.errstate(over="ignore")
def sprinkle(rng, array, values, share=0.1):
    """Return a copy in which about `share` of the elements are drawn from `values`."""
    chosen = rng.random(array.shape) < share
    return np.where(chosen, rng.choice(values, array.shape).astype(array.dtype), array)


def place(array, order=None, steps=1, shift=0, swapped=False):
    """Return an equal array in the middle of poisoned memory.

    `order` lists the axes from slowest to fastest, `steps` spaces or reverses each axis, `shift`
    misaligns by that many bytes, and `swapped` asks for the other byte order if there is one.
    """
    order = list(range(array.ndim) if order is None else order)
    steps = np.broadcast_to(steps, array.ndim).tolist()
    dtype = array.dtype.newbyteorder() if swapped and array.dtype != BFLOAT16 else array.dtype
    extents = [array.shape[axis] * abs(steps[axis]) for axis in order]
    memory = np.full(math.prod(extents) * dtype.itemsize + 2 * MARGIN, POISON, np.uint8)
    block = np.ndarray(extents, dtype, memory, MARGIN + shift).transpose(np.argsort(order))
    view = block[(*(slice(None, None, step) for step in steps), ...)]
    view[...] = array
    return view


def _read_only(array):
    array = place(array)
    array.flags.writeable = False
    return array


def _second_axis_fastest(array):
    return place(array, sorted(range(array.ndim), key=lambda axis: axis == 1))


WRITABLE_LAYOUTS = {
    "dense": place,
    "channels-last": _second_axis_fastest,
    "fortran": lambda array: place(array, range(array.ndim)[::-1]),
    "strided": lambda array: place(array, steps=2),
    "gaps-between-rows": lambda array: place(array, steps=[2] * (array.ndim - 1) + [1]),
    "reversed": lambda array: place(array, steps=-1),
    "unaligned": lambda array: place(array, shift=1),
}
LAYOUTS = WRITABLE_LAYOUTS | {
    "swapped": lambda array: place(array, swapped=True),
    "read-only": _read_only,
}


def in_any_layout(rng, array, swapped=False):
    if rng.random() < 0.5:
        return place(array, swapped=swapped)
    steps = [pick(rng, [1, 1, -1, 2, -2]) for _ in array.shape]
    return place(array, rng.permutation(array.ndim), steps, pick(rng, [0, 0, 1, 8]), swapped)


class Pages(mmap.mmap, Anonymous):
    """A small `out` in a plain mmap is written through a copy, which no guard page would watch."""


if IS_WINDOWS:

    def _forbid(address, size, no_access=1):
        before = ctypes.byref(ctypes.c_uint32())
        assert ctypes.windll.kernel32.VirtualProtect(address, size, no_access, before)

else:

    def _forbid(address, size, libc=ctypes.CDLL(None)):  # noqa: B008
        assert libc.mprotect(address, size, 0) == 0


def guarded(array, at_end, order):
    """Return a dense copy, with axes in this order, that ends or begins at an unreadable page."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(Pages(-1, room + 2 * page), np.uint8)
    for start in 0, page + room:
        _forbid(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page))
    start = page + (room - array.nbytes) * at_end
    shape = [array.shape[axis] for axis in order]
    copy = np.ndarray(shape, array.dtype, memory, start).transpose(np.argsort(order))
    copy[...] = array
    return copy


def poisoned(shape, dtype):
    """Return an array for `out`, in which an element that nobody wrote stands out."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.full(size, POISON, np.uint8).view(dtype).reshape(shape)


def assert_nothing_written_around(view):
    """Check the memory round and between the elements of a `place`d array, which is erased."""
    view.view(f"V{view.itemsize}")[...] = bytes([POISON] * view.itemsize)
    assert (view.base == POISON).all()


def overlapping(array, shape, dtype, shift=0):
    """Return a copy of `array`, and an output that starts `shift` elements into its memory."""
    dtype = np.dtype(dtype)
    start = shift * dtype.itemsize
    memory = np.zeros(array.nbytes + start + math.prod(shape) * dtype.itemsize, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, memory)
    copy[...] = array
    return copy, np.ndarray(shape, dtype, memory, start)


def assert_same_bits(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.tobytes() != expected.tobytes():
        np.testing.assert_array_equal(actual, expected)
        raise AssertionError("equal values with different bits")


def epsilon(dtype):
    """Return the spacing at 1 of the type in which arrays of `dtype` are computed."""
    wide = dtype.itemsize == 8 or (dtype.kind in "iu" and dtype.itemsize == 4)
    return float(np.finfo(np.float64 if wide else np.float32).eps)


def largest(array):
    """Return the largest finite magnitude."""
    magnitude = np.abs(np.asarray(array, np.float64))
    return magnitude.max(where=np.isfinite(magnitude), initial=0)


def assert_close(actual, exact, error=0.0):
    """Allow `error` in the computation, and then one rounding to the type of `actual`.

    Results must be finite in the same places. Whether the others are NaN or infinite depends on
    the order of the arithmetic.
    """
    assert actual.shape == exact.shape
    finite = np.isfinite(exact)
    values = actual.astype(np.float64)
    np.testing.assert_array_equal(np.isfinite(values), finite, "finite in other places")
    values, exact = values[finite], exact[finite]
    if actual.dtype.kind in "iu":
        spacing = 1.0
    else:
        info = ml_dtypes.finfo(actual.dtype)
        _, exponent = np.frexp(np.maximum(np.abs(exact) + error, float(info.tiny)))
        spacing = np.ldexp(float(info.eps), exponent - 1)
    wrong = np.abs(values - exact) > error + spacing / 2
    assert not wrong.any(), (
        f"{wrong.sum()} of {wrong.size} are off by more than {error:.3g}, first at "
        f"{np.argwhere(finite)[wrong][0]}: {values[wrong][:4]} for {exact[wrong][:4]}"
    )


def assert_rounded(actual, exact, error):
    """As assert_close, for results that saturate or are complex too."""
    if actual.dtype.kind == "c":
        assert_close(actual.real, exact.real, error)
        assert_close(actual.imag, exact.imag, error)
    elif actual.dtype.kind == "b":
        assert_close(actual.view(np.uint8), np.clip(exact, 0, 1), error)
    elif actual.dtype.kind in "iu":
        info = np.iinfo(actual.dtype)
        assert_close(actual, np.clip(exact, float(info.min), float(info.max)), error)
    else:
        assert_close(actual, exact, error)


def run_python(*arguments):
    """Run a new interpreter, so that a crash or a hang fails one test. Return what it prints."""
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout
