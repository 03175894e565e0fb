# The order in which the separable kernel and the picking one go through their arrays.

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t
from numpy cimport ndarray

from plan.calls cimport PickCall, PickedAxes, SeparableCall
from plan.layout cimport (
    Order, add_loop, continues, extent_along, memory_order, take_loop, unit_extent
)
from plan.request cimport bit
from separable.extents cimport MAX_LOOPS, Extent, Loops
from separable.job cimport LONGEST_ROW, TURNED_ROW
from separable.tables cimport Table

cdef enum:
    MOST_CHANNELS = 128  # of a pixel; more make a row by themselves
    ENOUGH_LINES = 16  # to fill the lanes of a transposed group
    FITS_THE_CACHE = 1 << 15  # elements, below which the order of memory does not matter
    LARGEST_PIXEL = 512  # bytes that are picked as one
    SHORT_ROW = 256  # bytes, below which finding a row costs more than copying it

cdef struct Passes:
    int count
    int axis[MAX_LOOPS]
    Table table[MAX_LOOPS]  # slowest first; an axis that is not resampled has no index


cdef inline Table untouched(Extent extent) noexcept:
    return Table(extent, extent.length, 1, NULL, NULL, NULL, False)


cdef inline void list_passes(
    Passes* passes, Order order, const Table* tables, uint64_t axes, ndarray x, ndarray fill,
    ndarray out
) noexcept:
    """The axes in this order. Neighbours without tables are merged where their strides allow."""
    cdef Table* last = NULL
    cdef Extent extent
    cdef int k, a
    passes.count = 0
    for k in range(x.ndim):
        a = order.axis[k]
        extent = extent_along(a, x, fill, out)
        if not axes & bit(a):
            if extent.length == 1:
                continue
            if last != NULL and last.index == NULL and continues(last.extent, extent):
                extent.length *= last.length
                passes.count -= 1
        last, passes.axis[passes.count] = &passes.table[passes.count], a
        passes.count += 1
        last[0] = tables[a] if axes & bit(a) else untouched(extent)
        last.extent = extent
        if fill is None:
            last.missing = NULL


cdef inline bint layouts_disagree(ndarray x, ndarray out) noexcept:
    """Whether out's fastest axis is so slow in x that one of them should be copied."""
    cdef int last = x.ndim - 1
    if min(x.size, out.size) < FITS_THE_CACHE or last < 2:
        return False
    cdef int fastest = memory_order(out).axis[last]
    cdef Order order = memory_order(x)
    return x.shape[fastest] > 1 and fastest != order.axis[last] and fastest != order.axis[last - 1]


cdef inline double growth_of(const Table* table) noexcept:
    return <double>table.extent.length / table.length


cdef inline uint64_t axes_to_take_first(const Passes* passes, int most) noexcept:
    """Those that need a run of the kernel before the rest, or none if one run should take all."""
    cdef uint64_t shrinking = 0, smallest = 0
    cdef double growth = 1, peak = 0
    cdef const Table* table
    cdef int k, other, rank
    for k in range(passes.count):
        table = &passes.table[k]
        rank = 0
        # Most of a long axis is never read if there are few results.
        growth *= <double>table.extent.length / min(table.length,
                                                    4 * table.extent.length * table.taps)
        peak = max(peak, growth)
        shrinking |= bit(passes.axis[k]) * (table.extent.length < table.length)
        for other in range(passes.count if passes.count > most else 0):
            rank += (growth_of(&passes.table[other]) < growth_of(table)
                     or (growth_of(&passes.table[other]) == growth_of(table) and other < k))
        smallest |= bit(passes.axis[k]) * (rank < most)
    if passes.count > most:
        return smallest
    # In the order of memory, the data must not grow far larger than both x and out.
    return shrinking if peak > 2.5 * max(growth, 1.0) else 0


cdef inline int best_lines(const Loops* loops) noexcept:
    """The place of the loop that is best taken as the rows, which must share one fill; or -1."""
    cdef int k, best = -1
    cdef int64_t most = 1
    for k in range(loops.rank):
        if not loops.axis[k].step.fill and loops.axis[k].length >= most:
            best, most = k, min(loops.axis[k].length, <int64_t>ENOUGH_LINES)
    return best


cdef inline bint fit_in_a_row(const Table* across, int count, Extent* channels) noexcept:
    """Whether these axes are small, and all but the first are dense over the channels."""
    cdef int64_t size = channels.length
    cdef int k
    if channels.length == 1:
        channels.step = across[count - 1].extent.step
    cdef int64_t x_step = size * channels.step.x, out_step = size * channels.step.out
    for k in range(count - 1, -1, -1):
        size *= min(max(across[k].length, across[k].extent.length), <int64_t>TURNED_ROW + 1)
        if size > TURNED_ROW or (k and (across[k].extent.step.x != x_step
                                        or across[k].extent.step.out != out_step)):
            return False
        if k:
            x_step, out_step = x_step * across[k].length, out_step * across[k].extent.length
    return True


cdef inline uint64_t route_separable(
    SeparableCall* call, const Table* tables, uint64_t axes, ndarray x, ndarray fill, ndarray out
) noexcept:
    """Give each axis its part in the kernel, or else return the axes that must be taken first."""
    cdef Passes passes
    cdef Extent channels = unit_extent(), pixel
    cdef Table* table = passes.table
    cdef int k, down = 0, lines
    list_passes(&passes, memory_order(x), tables, axes, x, fill, out)
    if passes.count and table[passes.count - 1].index == NULL:
        passes.count -= 1
        channels = table[passes.count].extent
    call.loops.rank, call.loops.count = 0, 1
    for k in range(passes.count):
        if table[k].index == NULL:
            add_loop(&call.loops, table[k].extent, False)
        else:
            table[down], passes.axis[down] = table[k], passes.axis[k]
            down += 1
    passes.count, lines = down, best_lines(&call.loops)
    cdef bint crosses = down and channels.length <= min(<int64_t>MOST_CHANNELS,
                                                        LONGEST_ROW // table[down - 1].taps)
    cdef uint64_t first = axes_to_take_first(&passes, 3 if crosses else 2)
    if first:
        return first
    if crosses:
        down -= 1
    else:  # The channels make the row, and no pass goes across it.
        table[down], channels = untouched(channels), unit_extent()
        passes.count += 1
    cdef int64_t rows, looped_rows = call.loops.axis[lines].length if lines >= 0 else 1
    # Many tiny images are transposed whole, so that their passes all go across.
    for k in range(down if crosses else 0):
        pixel = channels
        rows = table[k - 1].extent.length if k else looped_rows
        if rows >= ENOUGH_LINES // 2 and fit_in_a_row(table + k, passes.count - k, &pixel):
            down, channels = k, pixel
            break
    call.axes_across, call.channels = passes.count - down, channels
    if channels.length == call.axes_across == 1:
        call.channels = unit_extent()
        call.channels.step.x = cnp.PyArray_ITEMSIZE(x)
    for k in range(call.axes_across):
        call.across[k] = table[down + k]
    call.rows = table[down - 1] if down else untouched(take_loop(&call.loops, lines))
    call.planes = table[down - 2] if down > 1 else untouched(unit_extent())
    return 0


cdef inline void set_picked(PickedAxes* axes, const Table* tables, int count) noexcept:
    cdef int k
    axes.loops.rank, axes.loops.count = count, 1
    for k in range(count):
        axes.loops.axis[k], axes.index[k] = tables[k].extent, tables[k].index
        axes.loops.count *= tables[k].extent.length


cdef inline void route_pick(
    PickCall* call, const Table* tables, uint64_t axes, ndarray x, ndarray out
) noexcept:
    """At least one axis has an index."""
    cdef Passes passes
    cdef Table* table = passes.table
    list_passes(&passes, memory_order(out), tables, axes, x, None, out)
    cdef Extent last = table[passes.count - 1].extent
    call.x, call.out, call.pixel = x.data, out.data, cnp.PyArray_ITEMSIZE(x)
    if (table[passes.count - 1].index == NULL and last.step.x == last.step.out == call.pixel
            and last.length * call.pixel <= LARGEST_PIXEL):
        call.pixel *= last.length
        passes.count -= 1
    cdef int outer = passes.count - 1
    cdef int64_t row = table[outer].extent.length * call.pixel
    cdef int64_t rows = out.size * cnp.PyArray_ITEMSIZE(out) // row
    # A short row takes in the axes before it, while that leaves enough rows to share.
    while (outer and row < SHORT_ROW and rows // table[outer - 1].extent.length >= ENOUGH_LINES
           and table[outer - 1].extent.step.out
           == table[outer].extent.length * table[outer].extent.step.out):
        outer -= 1
        row, rows = row * table[outer].extent.length, rows // table[outer].extent.length
    set_picked(&call.outer, table, outer)
    set_picked(&call.inner, table + outer, passes.count - outer)
