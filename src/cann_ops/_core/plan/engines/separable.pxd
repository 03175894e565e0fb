# Running the axes that have tables, by a copy, the pick kernel or the separable kernel.
#
# `axes` has a bit set for each axis to resample. All the arrays have the same rank.

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t
from numpy cimport ndarray, npy_intp

from base.numbers cimport Range, ceil_div, lowest_bit, magnitude, range_of
from base.types cimport INT64, UINT64, fits_float32
from base.views cimport elements_of, kind_of
from cann_ops._core.arrays cimport copy_into, is_below
from cann_ops._core.plan.splines cimport coefficients_of
from cann_ops._core.runtime.dispatch cimport kernels, threads_for
from plan.averaging cimport average_parts
from plan.calls cimport Classes, PickCall, SeparableCall
from plan.engines.byte_separable cimport sum_bytes
from plan.engines.routes cimport layouts_disagree, route_pick, route_separable
from plan.layout cimport (
    Shape, allocate, broadcast, copy_as, cropped, new_bytes, real_type, shape_of, sliced, step_of,
    view_into
)
from plan.request cimport ARGMAX, BYTE_SEPARABLE, TABLE, AxisPlan, Plan, axes_with, bit
from plan.tables cimport crop_table, make_table, table_bytes
from sampling.weights.boundaries cimport has_fill
from separable.loops cimport MAX_LOOPS
from separable.tables cimport Table, fill_weight_at

cdef enum:
    MAX_ENTRIES = 1 << 16  # in a table that is built at once; each takes 16 bytes


cdef inline int sum_tables(
    Table* tables, uint64_t axes, bint doubles, bint flushes, ndarray x, ndarray fill, ndarray out,
    const Classes* classes
) except -1:
    """Apply the tables, in as many kernel runs as they need. The fill must be float64.

    `classes` may be NULL. Otherwise out has length 1 along their axis.
    """
    cdef SeparableCall call
    cdef uint64_t first = route_separable(&call, tables, axes, x, fill, out)
    cdef ndarray between
    cdef Shape shape
    cdef double taps = 0
    cdef int a
    while first:
        shape = shape_of(x)
        for a in range(x.ndim):
            if axes & bit(a):
                x = cropped(x, a, crop_table(&tables[a]))
                shape.length[a] = out.shape[a] if first & bit(a) else x.shape[a]
        between = allocate(shape, real_type(doubles), x, 0)
        sum_tables(tables, first, doubles, flushes, x, fill, between, NULL)
        x, axes = between, axes & ~first
        first = route_separable(&call, tables, axes, x, fill, out)
    for a in range(x.ndim):
        taps += tables[a].taps if axes & bit(a) else 0
    call.x, call.out = elements_of(x), elements_of(out)
    call.doubles, call.flushes, call.classes.count = doubles, flushes, 0
    if classes != NULL:
        call.classes = classes[0]
        call.classes.step, taps = x.strides[classes.axis], (taps + 2) * classes.count
    call.fill = <char*>NULL if fill is None else fill.data
    return kernels.separable(&call, threads_for(
        out.size * taps / 8 + min(<double>x.size, 64.0 * out.size) / 16))


cdef inline int convert_into(ndarray out, ndarray x) except -1:
    """Convert with the same rounding and saturation as a blend's result."""
    if kind_of(x) == kind_of(out):
        return copy_into(out, x)
    cdef bint doubles = not (fits_float32(kind_of(x)) and fits_float32(kind_of(out)))
    return sum_tables(NULL, 0, doubles, False, x, None, out, NULL)


cdef inline int fill_range(ndarray out, int axis, Range results, ndarray fill) except -1:
    """Write the fill to this range of results along one axis."""
    if results.start >= results.stop:
        return 0
    cdef ndarray value = (cnp.PyArray_ZEROS(0, NULL, cnp.PyArray_TYPE(out), 0) if fill is None
                          else allocate(shape_of(fill), out.descr, None, 0))
    if fill is not None:
        convert_into(value, fill)
    out = cropped(out, axis, results)
    return copy_into(out, broadcast(value, shape_of(out)))


cdef inline int fill_outside_range(ndarray out, int axis, Range inside, ndarray fill) except -1:
    fill_range(out, axis, Range(0, inside.start), fill)
    return fill_range(out, axis, Range(inside.stop, out.shape[axis]), fill)


cdef inline bint reads_nothing(const Table* table, int64_t result) noexcept:
    cdef int64_t tap
    if not fill_weight_at(table, result):
        return False
    for tap in range(result * table.taps, (result + 1) * table.taps):
        if table.weights[tap]:
            return False
    return True


cdef inline int fill_unread(
    const Table* tables, uint64_t axes, ndarray fill, ndarray out
) except -1:
    """Write the exact fill to the results that read no pixel."""
    cdef int64_t i, start
    cdef int a
    for a in range(out.ndim):
        start = 0
        for i in range(out.shape[a] + 1 if axes & bit(a) else 0):
            if i == out.shape[a] or not reads_nothing(&tables[a], i):
                if start < i:
                    fill_range(out, a, Range(start, i), fill)
                start = i + 1
    return 0


cdef inline int run_pick(Table* tables, uint64_t axes, ndarray x, ndarray out) except -1:
    """Copy elements by one-tap tables. The caller fills the results that are out of bounds."""
    cdef Table kept[MAX_LOOPS]
    cdef PickCall call
    cdef const int64_t* index
    cdef int64_t i, start, stop
    cdef int a
    for a in range(x.ndim):
        if not axes & bit(a):
            continue
        index, start, stop = tables[a].index, 0, out.shape[a]
        while start < stop and fill_weight_at(&tables[a], start):
            start += 1
        while start < stop and fill_weight_at(&tables[a], stop - 1):
            stop -= 1
        if start == stop:
            return 0
        kept[a], i = tables[a], start + 1
        kept[a].index += start
        if stop - start < out.shape[a]:
            out = cropped(out, a, Range(start, stop))
        while i < stop and index[i] == index[i - 1] + 1:
            i += 1
        if i == stop:  # Consecutive pixels need no index.
            x, axes = sliced(x, a, index[start], stop - start, 1), axes & ~bit(a)
    if not axes:
        return copy_into(out, x)
    x, written = in_one_order(x, out)
    route_pick(&call, kept, axes, x, written)
    kernels.pick(&call, threads_for(cnp.PyArray_NBYTES(out) / 8))
    return 0 if written is out else copy_into(out, written)


cdef inline tuple in_one_order(ndarray x, ndarray out):
    """The arrays for a kernel. If their layouts disagree, a temporary replaces the smaller."""
    if not layouts_disagree(x, out):
        return x, out
    if cnp.PyArray_NBYTES(x) > cnp.PyArray_NBYTES(out):
        return x, allocate(shape_of(out), out.descr, x, 0)
    return copy_as(x, x.descr, out), out


cdef inline ndarray with_classes_outside(ndarray x, int axis, ndarray out):
    """x, or a copy in which each class is contiguous. The classes are along this axis.

    The other axes are in the order that `in_one_order` would give them, so the sums are resize's.
    """
    cdef Shape shape = shape_of(x)
    cdef npy_intp strides[MAX_LOOPS]
    cdef bint is_inside = False
    cdef int a
    if x.size <= out.size * x.shape[axis] and layouts_disagree(
            x, sliced(out, axis, 0, x.shape[axis], 0)):
        return copy_as(x, x.descr, None)
    for a in range(x.ndim):
        strides[a] = x.strides[a] if a != axis else 0
        is_inside |= a > axis and 0 < magnitude(step_of(x, axis)) < magnitude(step_of(x, a))
    return copy_as(x, x.descr, view_into(x, 0, x.descr, &shape, strides)) if is_inside else x


cdef inline int run_short_tables(
    Plan* plan, uint64_t axes, bint flushes, ndarray x, ndarray fill, ndarray out
) except -1:
    """Build the tables, each within MAX_ENTRIES, and apply them."""
    cdef Table tables[MAX_LOOPS]
    cdef ndarray doubles = None if fill is None else fill.astype(real_type(True))
    cdef bint fill_is_finite = fill is None or is_below(doubles, INFINITY)
    cdef int64_t size = 0
    cdef int a, taps = 1
    for a in range(x.ndim):
        size += table_bytes(&plan.axis[a]) if axes & bit(a) else 0
    cdef ndarray memory = new_bytes(size)
    for a in range(x.ndim):
        if axes & bit(a):
            size, taps = size - table_bytes(&plan.axis[a]), max(taps, plan.axis[a].taps)
            make_table(&tables[a], memory.data + size, plan, &plan.axis[a], x.shape[a],
                       fill_is_finite)
            if plan.axis[a].is_piece and axes != bit(a):  # Cropping affects the pass order.
                x = cropped(x, a, crop_table(&tables[a]))
    if plan.engine == BYTE_SEPARABLE:
        return sum_bytes(plan, tables, lowest_bit(axes), x, doubles, out)
    if plan.engine == ARGMAX:
        return sum_tables(tables, axes, plan.double_sums, False, x, None, out, &plan.classes)
    if taps == 1 and kind_of(x) == kind_of(out):
        run_pick(tables, axes, x, out)
        return fill_unread(tables, axes, fill, out) if has_fill(plan.params.boundary) else 0
    x, written = in_one_order(x, out)
    sum_tables(tables, axes, plan.double_sums, flushes, x, doubles, written, NULL)
    if written is not out:
        copy_into(out, written)
    # The passes have blended the fill with itself, which is exact only with two taps.
    if fill is not None and (taps > 2 or kind_of(out) in (INT64, UINT64)):
        fill_unread(tables, axes, fill, out)
    return 0


cdef inline int run_in_pieces(
    Plan* plan, uint64_t axes, bint flushes, ndarray x, ndarray fill, ndarray out
) except -1:
    """A table could be larger than the arrays, so build and apply a long one in pieces."""
    cdef AxisPlan* axis = NULL
    cdef int a
    for a in range(x.ndim):
        if axes & bit(a) and out.shape[a] * plan.axis[a].taps > MAX_ENTRIES:
            axis = &plan.axis[a]
            break
    if axis == NULL:
        return run_short_tables(plan, axes, flushes, x, fill, out)
    cdef Range rows = axis.rows, piece
    cdef int64_t k, step = MAX_ENTRIES // axis.taps
    for k in range(ceil_div(out.shape[a], step)):
        PyErr_CheckSignals()
        piece = range_of(k, step, out.shape[a])
        axis.rows, axis.is_piece = Range(rows.start + piece.start, rows.start + piece.stop), True
        run_in_pieces(plan, axes, flushes, x, fill, cropped(out, a, piece))
    axis.rows, axis.is_piece = rows, False
    return 0


cdef inline int run_tables(Plan* plan, ndarray x, ndarray fill, ndarray out) except -1:
    """Resample along every axis that has a table. With none, copy or convert."""
    cdef uint64_t blended = axes_with(plan, TABLE, 2)
    cdef bint prefilters = blended and plan.params.prefilters
    cdef ndarray sums
    cdef Shape shape
    cdef int a
    if prefilters:
        x = coefficients_of(x, blended, &plan.params, plan.doubles, fill, x)
    for a in range(x.ndim):
        while blended & bit(a) and plan.axis[a].parts > 1:
            shape = shape_of(x)
            shape.length[a] = out.shape[a] * plan.axis[a].parts
            sums = allocate(shape, real_type(plan.double_sums), x, 0)
            run_in_pieces(plan, bit(a), False, x, None, sums)
            average_parts(&plan.axis[a], out.shape[a])
            x = sums
    # A spline's float32 coefficients decay into slow denormals wherever the data is 0.
    return run_in_pieces(plan, axes_with(plan, TABLE, 1), prefilters and not plan.double_sums, x,
                         fill, out)
