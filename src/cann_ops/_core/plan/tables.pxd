# Building one axis's table: for each result, the pixels that it reads and their weights.

from libc.math cimport fabs
from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libc.string cimport memcpy

from base.numbers cimport Range, ceil_div, clip, range_of
from base.tasks cimport Worker, run_tasks
from cann_ops._core.plan.splines cimport extrapolation_of
from cann_ops._core.runtime.dispatch cimport kernels, threads_for
from plan.affine cimport position_of, snap
from plan.averaging cimport Ramp, advance, normalise, ramp_at, tabulate_averages
from plan.request cimport GIVEN, SCALED, AxisPlan, Plan, Scale
from sampling.coords.geometry cimport FLOAT_ROUNDER, SampleParams
from sampling.weights.boundaries cimport CLAMP, PIXELS, SNAP
from sampling.weights.filters cimport HALF_UP, SPLINE, Filter
from separable.tables cimport Table, skip_if_zero

cdef enum:
    ROWS_PER_TASK = 1024

cdef struct Rows:  # the job of building one table
    const Plan* plan
    const AxisPlan* axis
    Table table


cdef inline int64_t table_bytes(const AxisPlan* axis) noexcept:
    return (axis.rows.stop - axis.rows.start) * (2 * axis.taps + 1) * 8


cdef inline int apply_filter(
    const SampleParams* params, bint float_weights, Table* table
) except -1:
    """Run the taps kernel on the positions that table.fill_weight holds."""
    return kernels.tabulate(params, float_weights, table,
                            threads_for(4 * table.dim.length * table.taps))


cdef inline int tabulate_affine(
    const Plan* plan, const AxisPlan* axis, bint fill_is_finite, Table* table
) except -1:
    cdef SampleParams params = plan.params
    cdef int64_t i
    for i in range(table.dim.length):
        table.fill_weight[i] = position_of(axis, axis.rows.start + i)
    if axis.taps == 1:
        params.filter = Filter(HALF_UP, 1)
    else:
        params.extrapolation[0] = extrapolation_of(&params, table.length, plan.double_sums)
    # As in the sampler, which mirrors only the taps of a wide filter, never the position.
    if axis.taps <= 2 and params.boundary.domain == PIXELS:
        params.boundary.extend = CLAMP
    apply_filter(&params, not (plan.double_sums or params.in_integers), table)
    # A non-finite fill is ignored if its weight is only a rounding error of the position.
    for i in range(0 if fill_is_finite else table.dim.length):
        if fabs(table.fill_weight[i]) <= SNAP:
            table.fill_weight[i] = 0
    return 0


cdef inline void tabulate_linear(Table t, const Scale* s, int64_t first,
                                 bint float_weights) noexcept nogil:
    """A fast path for resize's usual table. It equals the taps kernel's result under "border"."""
    cdef Ramp at = ramp_at(first, s.step, s.offset, s.divisor)
    cdef double position, share, rounder = FLOAT_ROUNDER if float_weights else 1
    cdef int64_t i, left, last = t.length - 1
    for i in range(t.dim.length):
        if <uint64_t>at.whole < <uint64_t>last:
            position, left = at.whole + <double>at.rest / at.divisor, at.whole
            # Rounding the weight to float32 makes snapping redundant.
            position = position if float_weights else snap(position, 0.5)
            share = (position - left + rounder) - rounder
            t.index[2 * i + 1] = left + 1
        else:
            left, share = clip(at.whole, 0, last - 1), at.whole > 0
            t.index[2 * i + 1] = min(left + 1, last)
        t.index[2 * i] = left
        t.weights[2 * i], t.weights[2 * i + 1] = skip_if_zero(1 - share), skip_if_zero(share)
        advance(&at)


cdef inline int tabulate_scale(const Plan* plan, const AxisPlan* axis, Table t) except -1:
    cdef const Scale* s = &axis.scale
    cdef const SampleParams* params = &plan.params
    cdef bint nearest = axis.taps == 1
    cdef Ramp at = ramp_at(axis.rows.start, s.step, s.offset + nearest * (s.divisor // 2),
                           s.divisor)
    cdef int64_t i
    for i in range(t.dim.length):
        if nearest:
            t.index[i], t.weights[i] = at.whole, 1
        else:
            t.fill_weight[i] = at.whole + <double>at.rest / at.divisor
        advance(&at)
    if not nearest:
        # In float32 the weights differ between CPU levels, by enough to change their integers.
        apply_filter(params, not (plan.double_sums or params.in_integers), &t)
    for i in range(t.dim.length if t.taps > 2 and params.filter.curve != SPLINE else 0):
        normalise(t.weights + i * t.taps, t.taps, not plan.double_sums)
    return 0


cdef inline void rows_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Rows* job = <const Rows*>context
    cdef AxisPlan axis = job.axis[0]
    cdef Table t = job.table
    cdef Range rows = range_of(task, ROWS_PER_TASK, t.dim.length)
    cdef bint float_weights = not job.plan.double_sums
    axis.rows = Range(axis.rows.start + rows.start, axis.rows.start + rows.stop)
    t.index, t.weights = t.index + rows.start * t.taps, t.weights + rows.start * t.taps
    t.dim.length = rows.stop - rows.start
    if axis.weighting == SCALED:
        tabulate_linear(t, &axis.scale, axis.rows.start, float_weights)
    else:
        tabulate_averages(&axis, job.plan.params.filter.taps, float_weights, t.index, t.weights)


cdef inline int make_table(
    Table* table, char* memory, const Plan* plan, AxisPlan* axis, int64_t length,
    bint fill_is_finite
) except -1:
    """Build the table for axis.rows and `length` input pixels. Its strides are not set."""
    cdef int64_t i, index, rows = axis.rows.stop - axis.rows.start, entries = rows * axis.taps
    cdef const Scale* s = &axis.scale
    table.dim.length, table.taps, table.length = rows, axis.taps, length
    table.index, table.weights = <int64_t*>memory, <double*>memory + entries
    table.fill_weight = table.weights + entries
    if axis.weighting == GIVEN:
        table.fill_weight, table.ascends = <double*>NULL, axis.given.ascends
        memcpy(table.index, axis.given.index + axis.rows.start * axis.taps, 8 * entries)
        memcpy(table.weights, axis.given.weights + axis.rows.start * axis.taps, 8 * entries)
        return 0
    table.ascends = axis.weighting >= SCALED and (
        axis.taps <= 2 if axis.weighting == SCALED else axis.parts == 1)
    if axis.weighting < SCALED:
        return tabulate_affine(plan, axis, fill_is_finite, table)
    table.length = s.old
    cdef Rows job = Rows(plan, axis, table[0])
    if axis.weighting == SCALED and (axis.taps != 2 or plan.params.boundary.extend != CLAMP):
        tabulate_scale(plan, axis, table[0])
    elif axis.parts > 1:  # A result's parts share its total weight, so build them in order.
        tabulate_averages(axis, plan.params.filter.taps, not plan.double_sums, table.index,
                          table.weights)
    elif rows <= ROWS_PER_TASK:
        rows_task(&job, 0, NULL)
    else:
        run_tasks(rows_task, &job, ceil_div(rows, ROWS_PER_TASK), threads_for(2 * entries), 0)
    table.length, table.fill_weight = length, <double*>NULL
    for i in range(entries if s.counted.stop - s.counted.start < s.old else 0):
        index = clip(table.index[i], s.counted.start, s.counted.stop - 1)
        if index != table.index[i]:
            table.weights[i] = -0.0
        table.index[i] = index - s.first_pixel
    return 0


cdef inline Range crop_table(Table* table) noexcept:
    """Rebase the indices to the first pixel that is read. Return the range of pixels read."""
    cdef int64_t i, low = INT64_MAX, high = 0, entries = table.dim.length * table.taps
    for i in range(entries):
        low, high = min(low, table.index[i]), max(high, table.index[i])
    for i in range(entries if low else 0):
        table.index[i] -= low
    table.length = high + 1 - low
    return Range(low, high + 1)
