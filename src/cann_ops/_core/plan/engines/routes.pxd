# Loop order: which axes play which part in the separable kernel and in the pick kernel.

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t
from numpy cimport ndarray

from plan.calls cimport PickCall, PickedAxes, SeparableCall
from plan.layout cimport Order, add_loop, continues, dim_along, memory_order, take_loop, unit_dim
from plan.request cimport bit
from separable.job cimport MAX_ROW, MAX_TRANSPOSED_ROW
from separable.loops cimport MAX_LOOPS, Dim, Loops
from separable.tables cimport Table

cdef enum:
    MAX_CHANNELS = 128  # in a pixel; any more are treated as a row
    ENOUGH_ROWS = 16  # to fill the lanes of a transposed group
    FITS_THE_CACHE = 1 << 15  # elements below which the memory order does not matter
    MAX_PIXEL = 512  # bytes that are picked as one element
    SHORT_ROW = 256  # bytes below which locating a row costs more than copying it

cdef struct Passes:
    int count
    int axis[MAX_LOOPS]
    Table table[MAX_LOOPS]  # slowest first; an axis that is not resampled has no index


cdef inline Table untouched(Dim dim) noexcept:
    return Table(dim, dim.length, 1, NULL, NULL, NULL, False)


cdef inline void list_passes(
    Passes* passes, Order order, const Table* tables, uint64_t axes, ndarray x, ndarray fill,
    ndarray out
) noexcept:
    """List the axes in this order, merging neighbours without tables where the strides allow."""
    cdef Table* last = NULL
    cdef Dim dim
    cdef int k, a
    passes.count = 0
    for k in range(x.ndim):
        a = order.axis[k]
        dim = dim_along(a, x, fill, out)
        if not axes & bit(a):
            if dim.length == 1:
                continue
            if last != NULL and last.index == NULL and continues(last.dim, dim):
                dim.length *= last.length
                passes.count -= 1
        last, passes.axis[passes.count] = &passes.table[passes.count], a
        passes.count += 1
        last[0] = tables[a] if axes & bit(a) else untouched(dim)
        last.dim = dim
        if fill is None:
            last.fill_weight = NULL


cdef inline bint layouts_disagree(ndarray x, ndarray out) noexcept:
    """Whether out's fastest axis is so slow in x that one of the two should be copied first."""
    cdef int last = x.ndim - 1
    if min(x.size, out.size) < FITS_THE_CACHE or last < 2:
        return False
    cdef int fastest = memory_order(out).axis[last]
    cdef Order order = memory_order(x)
    return x.shape[fastest] > 1 and fastest != order.axis[last] and fastest != order.axis[last - 1]


cdef inline double growth_of(const Table* table) noexcept:
    return <double>table.dim.length / table.length


cdef inline uint64_t axes_to_take_first(const Passes* passes, int most) noexcept:
    """The axes that need a separate, earlier run of the kernel, or 0 if one run can do all."""
    cdef uint64_t shrinking = 0, smallest = 0
    cdef double growth = 1, peak = 0
    cdef const Table* table
    cdef int k, other, rank
    for k in range(passes.count):
        table = &passes.table[k]
        rank = 0
        # Most of a long axis is never read if there are few results.
        growth *= <double>table.dim.length / min(table.length, 4 * table.dim.length * table.taps)
        peak = max(peak, growth)
        shrinking |= bit(passes.axis[k]) * (table.dim.length < table.length)
        for other in range(passes.count if passes.count > most else 0):
            rank += (growth_of(&passes.table[other]) < growth_of(table)
                     or (growth_of(&passes.table[other]) == growth_of(table) and other < k))
        smallest |= bit(passes.axis[k]) * (rank < most)
    if passes.count > most:
        return smallest
    # With passes in memory order, the intermediate must not grow much larger than x and out.
    return shrinking if peak > 2.5 * max(growth, 1.0) else 0


cdef inline int best_row_loop(const Loops* loops) noexcept:
    """The index of the loop that serves best as the rows, which must share one fill; or -1."""
    cdef int k, best = -1
    cdef int64_t most = 1
    for k in range(loops.rank):
        if not loops.axis[k].step.fill and loops.axis[k].length >= most:
            best, most = k, min(loops.axis[k].length, <int64_t>ENOUGH_ROWS)
    return best


cdef inline bint fit_in_a_row(const Table* horizontal, int count, Dim* channels) noexcept:
    """Whether these axes are small, and all but the first are contiguous over the channels."""
    cdef int64_t size = channels.length
    cdef int k
    if channels.length == 1:
        channels.step = horizontal[count - 1].dim.step
    cdef int64_t x_step = size * channels.step.x, out_step = size * channels.step.out
    for k in range(count - 1, -1, -1):
        size *= min(max(horizontal[k].length, horizontal[k].dim.length),
                    <int64_t>MAX_TRANSPOSED_ROW + 1)
        if size > MAX_TRANSPOSED_ROW or (k and (horizontal[k].dim.step.x != x_step
                                                or horizontal[k].dim.step.out != out_step)):
            return False
        if k:
            x_step, out_step = x_step * horizontal[k].length, out_step * horizontal[k].dim.length
    return True


cdef inline uint64_t route_separable(
    SeparableCall* call, const Table* tables, uint64_t axes, ndarray x, ndarray fill, ndarray out
) noexcept:
    """Assign each axis its part in the kernel and return 0, or return the axes to run first."""
    cdef Passes passes
    cdef Dim channels = unit_dim(), pixel
    cdef Table* table = passes.table
    cdef int k, vertical = 0, row_loop
    list_passes(&passes, memory_order(x), tables, axes, x, fill, out)
    if passes.count and table[passes.count - 1].index == NULL:
        passes.count -= 1
        channels = table[passes.count].dim
    call.loops.rank, call.loops.count = 0, 1
    for k in range(passes.count):
        if table[k].index == NULL:
            add_loop(&call.loops, table[k].dim, False)
        else:
            table[vertical], passes.axis[vertical] = table[k], passes.axis[k]
            vertical += 1
    passes.count, row_loop = vertical, best_row_loop(&call.loops)
    cdef bint has_horizontal = vertical and channels.length <= min(
        <int64_t>MAX_CHANNELS, MAX_ROW // table[vertical - 1].taps)
    cdef uint64_t first = axes_to_take_first(&passes, 3 if has_horizontal else 2)
    if first:
        return first
    if has_horizontal:
        vertical -= 1
    else:  # The channels form the row, and there is no horizontal pass.
        table[vertical], channels = untouched(channels), unit_dim()
        passes.count += 1
    cdef int64_t rows, looped_rows = call.loops.axis[row_loop].length if row_loop >= 0 else 1
    # A batch of tiny images is transposed whole, so that all its passes are horizontal.
    for k in range(vertical if has_horizontal else 0):
        pixel = channels
        rows = table[k - 1].dim.length if k else looped_rows
        if rows >= ENOUGH_ROWS // 2 and fit_in_a_row(table + k, passes.count - k, &pixel):
            vertical, channels = k, pixel
            break
    call.horizontal_axes, call.channels = passes.count - vertical, channels
    if channels.length == call.horizontal_axes == 1:
        call.channels = unit_dim()
        call.channels.step.x = cnp.PyArray_ITEMSIZE(x)
    for k in range(call.horizontal_axes):
        call.horizontal[k] = table[vertical + k]
    call.rows = table[vertical - 1] if vertical else untouched(take_loop(&call.loops, row_loop))
    call.planes = table[vertical - 2] if vertical > 1 else untouched(unit_dim())
    return 0


cdef inline void set_picked(PickedAxes* axes, const Table* tables, int count) noexcept:
    cdef int k
    axes.loops.rank, axes.loops.count = count, 1
    for k in range(count):
        axes.loops.axis[k], axes.index[k] = tables[k].dim, tables[k].index
        axes.loops.count *= tables[k].dim.length


cdef inline void route_pick(
    PickCall* call, const Table* tables, uint64_t axes, ndarray x, ndarray out
) noexcept:
    """At least one axis must have an index."""
    cdef Passes passes
    cdef Table* table = passes.table
    list_passes(&passes, memory_order(out), tables, axes, x, None, out)
    cdef Dim last = table[passes.count - 1].dim
    call.x, call.out, call.pixel = x.data, out.data, cnp.PyArray_ITEMSIZE(x)
    if (table[passes.count - 1].index == NULL and last.step.x == last.step.out == call.pixel
            and last.length * call.pixel <= MAX_PIXEL):
        call.pixel *= last.length
        passes.count -= 1
    cdef int outer = passes.count - 1
    cdef int64_t row = table[outer].dim.length * call.pixel
    cdef int64_t rows = out.size * cnp.PyArray_ITEMSIZE(out) // row
    # Merge outer axes into a short row, as long as enough rows remain to share its offsets.
    while (outer and row < SHORT_ROW and rows // table[outer - 1].dim.length >= ENOUGH_ROWS
           and table[outer - 1].dim.step.out
           == table[outer].dim.length * table[outer].dim.step.out):
        outer -= 1
        row, rows = row * table[outer].dim.length, rows // table[outer].dim.length
    set_picked(&call.outer, table, outer)
    set_picked(&call.inner, table + outer, passes.count - outer)
