# Running an image's two tables on bytes, in integers.
#
# The rows are always summed first, so every layout gives the same bytes. Before it is rounded, a
# result is within 0.048 of exact. Each table's rounding errors sum to at most taps / 2 units, which
# is worth 0.022 with the cubic's overshoot, and the rounding between the passes adds 0.005.

from libc.math cimport fabs
from libc.stdint cimport int64_t, uint32_t
from numpy cimport ndarray

from base.numbers cimport magnitude
from base.types cimport UINT8
from base.views cimport find_bounds, kind_of
from cann_ops._core.runtime.dispatch cimport kernels, threads_for
from plan.calls cimport BYTE_HEADER, ByteSeparableCall, ByteTable
from plan.layout cimport (
    Order, add_loop, copy_as, dim_along, memory_order, new_bytes, permuted, step_of, take_loop
)
from plan.request cimport AFFINE, SLICE, TABLE, WINDOWED, AxisPlan, Plan, Request, axes_with, bit
from sampling.coords.geometry cimport SampleParams, picks
from sampling.weights.boundaries cimport CLAMP, CONSTANT, EVERYWHERE, PIXELS
from sampling.weights.filters cimport LINEAR
from separable.loops cimport Dim
from separable.sums cimport MAX_TAPS
from separable.tables cimport Table

cdef enum:
    FEW_ROWS = 4  # Fewer leave most of the byte kernel's lanes empty, which shows if they are long.
    MANY_COLUMNS = 4096
    MAX_WINDOW = 8192  # bytes that the taps of one column may hold
    MAX_GAPS = 8  # bytes from one pixel to the next, for each of its channels
    GATHER_COST = 64  # Reading a pixel by itself costs as much as copying this many bytes.


cdef inline bint blends_bytes(const SampleParams* params, ndarray x, ndarray out) noexcept:
    """Whether integer arithmetic, which is good to 0.55 of a level, is accurate enough."""
    return kind_of(x) == kind_of(out) == UINT8 and not (params.as_scipy or picks(params))


cdef inline bint samples_bytes(const SampleParams* params, ndarray x, ndarray out) noexcept:
    return params.filter.curve == LINEAR and blends_bytes(params, x, out)


cdef inline bint suits_byte_tables(const SampleParams* params, ndarray fill) noexcept:
    """Whether the byte kernel has this filter, boundary mode and fill."""
    return (not params.prefilters and params.boundary.extend in (CONSTANT, CLAMP)
            and params.boundary.domain in (EVERYWHERE, PIXELS) and (fill is None or fill.size == 1))


cdef inline bint resizes_bytes(
    const Plan* plan, const Request* request, ndarray x, ndarray fill, ndarray out
) noexcept:
    """Whether only an image's two axes are resized, by weights that 16 bits hold well enough."""
    cdef int a, rows = request.first + request.dims - 2
    if (request.dims < 2 or not blends_bytes(&plan.params, x, out)
            or not suits_byte_tables(&plan.params, fill)
            or axes_with(plan, TABLE, 0) & ~(bit(rows) | bit(rows + 1))):
        return False
    for a in range(rows, rows + 2):
        if plan.axis[a].target != a or plan.axis[a].role == SLICE:
            return False
        # With aligned corners, the widened cubic's last result may have a gain of over 2.
        if plan.axis[a].role == TABLE and (plan.axis[a].parts > 1 or (
                plan.axis[a].weighting == WINDOWED and plan.axis[a].scale.offset == 0
                and plan.params.filter.taps > 2)):
            return False
    return axes_with(plan, TABLE, 2) != 0 and (
        out.shape[rows] >= FEW_ROWS or out.shape[rows + 1] < MANY_COLUMNS)


cdef inline void quantise(uint32_t* target, const double* weights, int taps) noexcept:
    """Round to 16 bits each, by largest remainders. What they lack of 1 is the fill's weight."""
    cdef double scaled[MAX_TAPS]
    cdef int whole[MAX_TAPS + 1]
    cdef double largest = 0, total = 0, scale = 1 << 14, rounder = 3 * <double>(<int64_t>1 << 51)
    cdef int tap, best, sign, bits = 14
    for tap in range(taps):
        largest, total = max(largest, fabs(weights[tap])), total + weights[tap]
    while max(largest, fabs(1 - total)) * scale < 16383:
        bits, scale = bits + 1, 2 * scale
    cdef int missing = <int>(total * scale + rounder - rounder), outside = (1 << bits) - missing
    for tap in range(taps):
        scaled[tap] = weights[tap] * scale
        whole[tap] = <int>(scaled[tap] + rounder - rounder)
        missing -= whole[tap]
    while missing:
        sign, best = 1 if missing > 0 else -1, 0
        for tap in range(1, taps):
            if sign * (scaled[tap] - whole[tap]) > sign * (scaled[best] - whole[best]):
                best = tap
        whole[best], missing = whole[best] + sign, missing - sign
    target[0], target[1], whole[taps] = bits, outside, 0
    for tap in range((taps + 1) // 2):
        target[BYTE_HEADER + tap] = (whole[2 * tap] & 0xffff) | <uint32_t>whole[2 * tap + 1] << 16


cdef inline ByteTable in_integers(
    const Table* table, const AxisPlan* planned, Dim dim, uint32_t* weights
) noexcept:
    cdef int64_t i, taps = table.taps
    for i in range(dim.length):
        quantise(weights + i * (BYTE_HEADER + (taps + 1) // 2), table.weights + i * taps, taps)
    return ByteTable(dim, taps, table.index,
                     planned.weighting == AFFINE and planned.affine.step < 0,
                     weights)


cdef inline bint route_bytes(
    ByteSeparableCall* call, int64_t taps, int row_axis, ndarray x, ndarray out
) noexcept:
    """Set the loops and the channels. Return whether x is best read where it lies."""
    cdef Order order = memory_order(x)
    cdef int64_t pixel = magnitude(step_of(x, row_axis + 1)), step
    cdef int k, last
    call.loops.rank, call.loops.count = 0, 1
    for k in range(x.ndim):
        if not row_axis <= order.axis[k] <= row_axis + 1:
            add_loop(&call.loops, dim_along(order.axis[k], x, None, out), True)
    last = call.loops.rank - 1
    step = magnitude(call.loops.axis[last].step.x) if last >= 0 else 0
    if not (0 < step <= MAX_GAPS and step * call.loops.axis[last].length <= min(
            pixel, MAX_WINDOW // taps)):
        last = -1
    call.channels = take_loop(&call.loops, last)
    return pixel <= MAX_GAPS * call.channels.length or (
        <double>out.size / call.channels.length * taps * GATHER_COST < x.size)


cdef inline int sum_bytes(
    const Plan* plan, const Table* tables, int row_axis, ndarray x, ndarray fill, ndarray out
) except -1:
    """The columns are the axis after the rows. Any fill is one float64."""
    cdef ByteSeparableCall call
    cdef int64_t taps = tables[row_axis + 1].taps
    cdef int k, axis = row_axis
    cdef Order planes
    cdef size_t low, high
    if not route_bytes(&call, taps, axis, x, out):
        if call.channels.length > 1 and route_bytes(&call, taps, axis, out, out):
            x = copy_as(x, x.descr, out)
        else:
            for k in range(x.ndim):
                planes.axis[k] = (k + axis + 2) % x.ndim
            x, out, axis = permuted(x, &planes), permuted(out, &planes), x.ndim - 2
            x = copy_as(x, x.descr, None)
        route_bytes(&call, taps, axis, x, out)
    find_bounds(x, &low, &high)
    call.x, call.x_stop, call.out = x.data, <const char*>high, out.data
    call.fill = 0 if fill is None else <int>(<double*>fill.data)[0]
    cdef int64_t words = out.shape[axis] * (BYTE_HEADER + tables[row_axis].taps)
    cdef ndarray memory = new_bytes(4 * (words + out.shape[axis + 1] * (BYTE_HEADER + taps)))
    call.rows = in_integers(&tables[row_axis], &plan.axis[row_axis], dim_along(axis, x, None, out),
                            <uint32_t*>memory.data)
    call.columns = in_integers(&tables[row_axis + 1], &plan.axis[row_axis + 1],
                               dim_along(axis + 1, x, None, out), <uint32_t*>memory.data + words)
    return kernels.byte_separable(&call, threads_for(
        out.size * (call.rows.taps + taps) / 20 + min(<double>x.size, 64.0 * out.size) / 32))
