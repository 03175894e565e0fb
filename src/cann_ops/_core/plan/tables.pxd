# Writing one axis's table: for each result, the pixels that it reads and their weights.

from libc.math cimport fabs
from libc.stdint cimport INT64_MAX, int64_t, uint64_t

from base.numbers cimport Range, bounded, ceil_div, range_of
from base.tasks cimport Worker, run_tasks
from cann_ops._core.plan.splines cimport tails_of
from cann_ops._core.runtime.dispatch cimport kernels, threads_for
from plan.lines cimport position_of, snap
from plan.request cimport SCALED, AxisPlan, Plan, Scale
from plan.windows cimport Ramp, advance, normalise, ramp_at, tabulate_windows
from sampling.coords.geometry cimport FLOAT_ROUNDER, Rules
from sampling.weights.edges cimport CLAMP, PIXELS, SNAP
from sampling.weights.filters cimport HALF_UP, KEYS, Filter
from separable.tables cimport Table, skip_if_zero


cdef enum:
    ROWS_PER_TASK = 1024

cdef struct Rows:  # of one table, to be written
    const Plan* plan
    const AxisPlan* axis
    Table table


cdef inline int64_t table_bytes(const AxisPlan* axis) noexcept:
    return (axis.rows.stop - axis.rows.start) * (2 * axis.taps + 1) * 8


cdef inline int apply_filter(const Rules* rules, bint float_weights, Table* table) except -1:
    """The table's column of fill weights holds the positions until then."""
    return kernels.tabulate(rules, float_weights, table,
                            threads_for(4 * table.extent.length * table.taps))


cdef inline int tabulate_line(
    const Plan* plan, const AxisPlan* axis, bint fill_is_finite, Table* table
) except -1:
    cdef Rules rules = plan.rules
    cdef int64_t i
    for i in range(table.extent.length):
        table.missing[i] = position_of(axis, axis.rows.start + i)
    if axis.taps == 1:
        rules.filter = Filter(HALF_UP, 1)
    else:
        rules.tails[0] = tails_of(&rules, table.length, plan.double_sums)
    # As in the sampler, which mirrors only the taps of a wide filter, never the position.
    if axis.taps <= 2 and rules.edge.domain == PIXELS:
        rules.edge.fold = CLAMP
    apply_filter(&rules, not plan.double_sums, table)
    # A weight as small as a rounding error of the position must not bring in a NaN.
    for i in range(0 if fill_is_finite else table.extent.length):
        if fabs(table.missing[i]) <= SNAP:
            table.missing[i] = 0
    return 0


cdef inline void tabulate_linear(Table t, const Scale* s, int64_t first,
                                 bint float_weights) noexcept nogil:
    """resize's usual table: what the taps kernel gives under "border", but sooner."""
    cdef Ramp at = ramp_at(first, s.step, s.offset, s.divisor)
    cdef double position, share, rounder = FLOAT_ROUNDER if float_weights else 1
    cdef int64_t i, left, last = t.length - 1
    for i in range(t.extent.length):
        if <uint64_t>at.whole < <uint64_t>last:
            position, left = at.whole + <double>at.rest / at.divisor, at.whole
            # Rounding a weight to float32 does all that snapping would.
            share = ((position if float_weights else snap(position,
                                                          0.5)) - left + rounder) - rounder
            t.index[2 * i + 1] = left + 1
        else:
            left, share = bounded(at.whole, 0, last - 1), at.whole > 0
            t.index[2 * i + 1] = min(left + 1, last)
        t.index[2 * i] = left
        t.weights[2 * i], t.weights[2 * i + 1] = skip_if_zero(1 - share), skip_if_zero(share)
        advance(&at)


cdef inline int tabulate_scale(const Plan* plan, const AxisPlan* axis, Table t) except -1:
    cdef const Scale* s = &axis.scale
    cdef const Rules* rules = &plan.rules
    cdef bint nearest = axis.taps == 1
    cdef Ramp at = ramp_at(axis.rows.start, s.step, s.offset + nearest * (s.divisor // 2),
                           s.divisor)
    cdef int64_t i
    for i in range(t.extent.length):
        if nearest:
            t.index[i], t.weights[i] = at.whole, 1
        else:
            t.missing[i] = at.whole + <double>at.rest / at.divisor
        advance(&at)
    if not nearest:
        apply_filter(rules, not plan.double_sums, &t)
    for i in range(t.extent.length if rules.filter.curve == KEYS else 0):
        normalise(t.weights + i * t.taps, t.taps, not plan.double_sums)
    return 0


cdef inline void rows_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Rows* job = <const Rows*>context
    cdef AxisPlan axis = job.axis[0]
    cdef Table t = job.table
    cdef Range rows = range_of(task, ROWS_PER_TASK, t.extent.length)
    cdef bint float_weights = not job.plan.double_sums
    axis.rows = Range(axis.rows.start + rows.start, axis.rows.start + rows.stop)
    t.index, t.weights = t.index + rows.start * t.taps, t.weights + rows.start * t.taps
    t.extent.length = rows.stop - rows.start
    if axis.weighting == SCALED:
        tabulate_linear(t, &axis.scale, axis.rows.start, float_weights)
    else:
        tabulate_windows(&axis, job.plan.rules.filter.taps, float_weights, t.index, t.weights)


cdef inline int make_table(
    Table* table, char* memory, const Plan* plan, AxisPlan* axis, int64_t length,
    bint fill_is_finite
) except -1:
    """For the axis's wanted rows, and `length` pixels of x. The extent's strides are not set."""
    cdef int64_t i, index, rows = axis.rows.stop - axis.rows.start, entries = rows * axis.taps
    cdef const Scale* s = &axis.scale
    table.extent.length, table.taps, table.length = rows, axis.taps, length
    table.index, table.weights = <int64_t*>memory, <double*>memory + entries
    table.missing = table.weights + entries
    table.ascends = axis.weighting >= SCALED and (
        axis.taps <= 2 if axis.weighting == SCALED else axis.parts == 1)
    if axis.weighting < SCALED:
        return tabulate_line(plan, axis, fill_is_finite, table)
    table.length = s.old
    cdef Rows job = Rows(plan, axis, table[0])
    if axis.weighting == SCALED and (axis.taps != 2 or plan.rules.edge.fold != CLAMP):
        tabulate_scale(plan, axis, table[0])
    elif axis.parts > 1:  # The parts of a result share its total weight, so they go in order.
        tabulate_windows(axis, plan.rules.filter.taps, not plan.double_sums, table.index,
                         table.weights)
    elif rows <= ROWS_PER_TASK:
        rows_task(&job, 0, NULL)
    else:
        run_tasks(rows_task, &job, ceil_div(rows, ROWS_PER_TASK), threads_for(2 * entries), 0)
    table.length, table.missing = length, <double*>NULL
    for i in range(entries if s.counted.stop - s.counted.start < s.old else 0):
        index = bounded(table.index[i], s.counted.start, s.counted.stop - 1)
        if index != table.index[i]:
            table.weights[i] = -0.0
        table.index[i] = index - s.first_pixel
    return 0


cdef inline Range crop_table(Table* table) noexcept:
    """Count the indices from the first pixel that is read. Return the pixels that are."""
    cdef int64_t i, low = INT64_MAX, high = 0, entries = table.extent.length * table.taps
    for i in range(entries):
        low, high = min(low, table.index[i]), max(high, table.index[i])
    for i in range(entries if low else 0):
        table.index[i] -= low
    table.length = high + 1 - low
    return Range(low, high + 1)
