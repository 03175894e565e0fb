"""The planner's engines that reproduce another library's arithmetic bit for bit.

Those libraries round after each axis, or break ties by the order of their sums. The callers
therefore bring the weights, and only the order of the loops is chosen here.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint32_t
from numpy cimport ndarray

from base.numbers cimport clip, even_share, magnitude
from base.types cimport UINT8
from base.views cimport elements_of, kind_of
from cann_ops._core.arrays cimport may_alias
from cann_ops._core.plan.observer cimport announce
from cann_ops._core.runtime.dispatch cimport kernels, threads_for
from plan.calls cimport SPLIT_BITS, BytePassCall, CorrelationCall, LabelCall
from plan.given cimport doubles_of, table_of
from plan.layout cimport (
    Order, add_loop, copy_as, dim_along, memory_order, new_bytes, step_of, take_loop, unit_dim
)
from plan.request cimport BYTE_PASS, CORRELATION, EXACT_LABELS
from sampling.weights.boundaries cimport boundary_named
from separable.loops cimport Loops
from separable.tables cimport Table
from simd.tuning cimport CORRELATED_AT_ONCE

cdef enum:
    SHORT_LINE = 64  # Shorter lines are filtered side by side, even if that takes a transposition.
    WINDOW = 3072  # doubles under a block's taps, which should stay in the first cache
    SEGMENT = 16384  # doubles in a block, if its lines may be cut
    WHOLE_LINES = 131072  # the most, if they may not
    NARROW = 16  # lines in a block, below which its rows waste most of a cache line
    MANY_CHANNELS = 64  # bytes in a pixel, from which they fill a vector at any level


cdef Loops loops_besides(int axis, ndarray x, ndarray out) except *:
    cdef Order order = memory_order(x)
    cdef Loops loops
    cdef int k
    assert 0 <= axis < x.ndim == out.ndim and x.size and cnp.PyArray_ISWRITEABLE(out)
    assert cnp.PyArray_ISNOTSWAPPED(x) and cnp.PyArray_ISNOTSWAPPED(out)
    loops.rank, loops.count = 0, 1
    for k in range(x.ndim):
        if order.axis[k] != axis:
            assert x.shape[order.axis[k]] == out.shape[order.axis[k]]
            add_loop(&loops, dim_along(order.axis[k], x, None, out), True)
    return loops


cdef bint is_same_memory(ndarray x, ndarray out) noexcept:
    cdef int a
    for a in range(x.ndim):
        if step_of(x, a) != step_of(out, a):
            return False
    return x.data == out.data and x.itemsize == out.itemsize


def correlate(
    ndarray x not None, ndarray out not None, int axis, ndarray weights not None, bint is_odd,
    str boundary, double fill
):
    cdef CorrelationCall call
    cdef int64_t length, taps = 2 * weights.size - 1
    call.loops = loops_besides(axis, x, out)
    call.along, length = dim_along(axis, x, None, out), x.shape[axis]
    assert length == out.shape[axis] and taps > 0
    cdef int last = call.loops.rank - 1
    if last >= 0 and length >= SHORT_LINE and not (
            0 < magnitude(call.loops.axis[last].step.x) < magnitude(call.along.step.x)):
        last = -1
    call.across = take_loop(&call.loops, last)
    cdef int64_t width = clip(WINDOW // taps, clip(WHOLE_LINES // taps, 1, NARROW),
                              CORRELATED_AT_ONCE)
    call.segment = even_share(length, max(SEGMENT // min(width, call.across.length), 2 * taps), 1)
    if may_alias(out, x):
        call.segment, width = length, min(width, WHOLE_LINES // (length + taps))
        if width < min(call.across.length, <int64_t>NARROW) or not is_same_memory(x, out):
            return correlate(copy_as(x, x.descr, x), out, axis, weights, is_odd, boundary, fill)
    call.width = min(even_share(call.across.length, width, 16), width, call.across.length)
    call.x, call.out, call.radius = elements_of(x), elements_of(out), taps // 2
    call.weights, call.is_odd = doubles_of(weights), is_odd
    call.boundary, call.fill = boundary_named(boundary), fill
    announce(CORRELATION, x.ndim, axis, taps, "float64")
    kernels.correlate(&call, threads_for(out.size * (taps + 8.0) / 24))


@cython.final
cdef class ByteWeights:
    cdef readonly double clearance
    cdef BytePassCall call
    cdef int64_t length
    cdef ndarray memory

    def __init__(self, ndarray index not None, ndarray weights not None, int64_t length, int bits):
        cdef Table t = table_of(index, weights, length)
        cdef int64_t i, tap, first, taps = 1, count = t.dim.length
        cdef double largest = 0
        assert t.ascends and 0 <= bits <= 2 * SPLIT_BITS
        for i in range(count):
            taps = max(taps, t.index[(i + 1) * t.taps - 1] - t.index[i * t.taps] + 1)
        cdef int64_t pitch = taps + taps % 2
        self.memory = new_bytes(8 * count * (1 + pitch))
        cdef int64_t* firsts = <int64_t*>self.memory.data
        cdef double* folded = <double*>self.memory.data + count
        cdef double* row
        for i in range(count):
            firsts[i] = first = min(t.index[i * t.taps], length - taps)
            row = folded + i * pitch
            for tap in range(pitch):
                row[tap] = 0
            for tap in range(i * t.taps, (i + 1) * t.taps):
                row[t.index[tap] - first] += t.weights[tap]
                largest = max(largest, row[t.index[tap] - first])
        self.length, self.call.along.length, self.call.taps = length, count, taps
        self.call.first, self.call.splits, self.call.bits = firsts, bits != 0, bits or 22
        while not bits and largest * (1 << self.call.bits) >= 32767.5 and self.call.bits > 1:
            self.call.bits -= 1
        self.quantise(folded, count * pitch)

    cdef void quantise(self, double* weights, int64_t count) noexcept:
        """Replace the weights by their pairs of integers, which take no more room."""
        cdef uint32_t* words = <uint32_t*>weights
        cdef double scaled, error = 0, scale = 1 << self.call.bits
        cdef int32_t whole[2]
        cdef int64_t pair
        cdef int k
        self.call.weights = words
        for pair in range(count // 2):
            for k in range(2):
                scaled = max(min(weights[2 * pair + k] * scale, 1e9), -1e9)
                whole[k] = <int32_t>(scaled + (0.5 if scaled >= 0 else -0.5))
                error = max(error, fabs(scaled - whole[k]))
            if self.call.splits:
                words[0] = pair_of(whole[0] >> SPLIT_BITS, whole[1] >> SPLIT_BITS)
                for k in range(2):
                    whole[k] &= (1 << SPLIT_BITS) - 1
                words += 1
            words[0] = pair_of(whole[0], whole[1])
            words += 1
        self.clearance = (0.5 - error) / scale

    def run(self, ndarray x not None, ndarray out not None, int axis, uint32_t kept=0xffffffff):
        cdef BytePassCall call = self.call
        call.loops, call.channels = loops_besides(axis, x, out), unit_dim()
        assert kind_of(x) == kind_of(out) == UINT8 and not may_alias(out, x)
        assert x.shape[axis] == self.length and out.shape[axis] == call.along.length
        call.along, call.lanes = dim_along(axis, x, None, out), take_loop(&call.loops,
                                                                          call.loops.rank - 1)
        if call.lanes.step.x == 1 and call.along.step.x == call.lanes.length < MANY_CHANNELS:
            call.channels, call.lanes = call.lanes, take_loop(&call.loops, call.loops.rank - 1)
        call.x, call.out, call.kept = x.data, out.data, kept
        announce(BYTE_PASS, x.ndim, axis, call.taps, "integers")
        kernels.byte_pass(&call, threads_for(out.size * (call.taps + 2) / 32.0 + x.size / 16))


cdef inline uint32_t pair_of(int32_t low, int32_t high) noexcept:
    return (low & 0xffff) | <uint32_t>high << 16


def find_labels(ndarray x not None, ndarray out not None, tables, nearest, int sign):
    cdef LabelCall call
    cdef int a, extra = x.ndim - 3
    cdef ndarray pixels
    assert extra in (0, 1) and out.ndim == 3 and x.size and not may_alias(out, x)
    assert cnp.PyArray_ISNOTSWAPPED(x) and cnp.PyArray_ISNOTSWAPPED(out)
    call.x, call.out, call.classes = elements_of(x), elements_of(out), unit_dim()
    call.classes.length, call.classes.step.x = x.shape[0] * extra, x.strides[0]
    call.sign = sign
    for a in range(3):
        call.axis[a] = table_of(tables[a][0], tables[a][1], x.shape[extra + a])
        assert call.axis[a].taps == 2 and call.axis[a].dim.length == out.shape[a]
        call.axis[a].dim.step.x, call.axis[a].dim.step.out = x.strides[extra + a], out.strides[a]
        call.nearest[a] = NULL
        if nearest is not None:
            pixels = nearest[a]
            assert cnp.PyArray_ISCARRAY_RO(pixels) and pixels.nbytes == 8 * out.shape[a]
            call.nearest[a] = <const int64_t*>pixels.data
    announce(EXACT_LABELS, 3, -1, 2, "float64")
    kernels.exact_labels(&call, threads_for(2.0 * out.size))
