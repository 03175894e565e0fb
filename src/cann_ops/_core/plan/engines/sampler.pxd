# Running the mixed axes through the sampling kernel, which accepts two channel axes.
#
# The arrays are [*channels, *spatial] and [*channels, *points].

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport INT64_MAX, int64_t
from numpy cimport ndarray, npy_intp

from base.numbers cimport magnitude
from base.types cimport FLOAT32, INT16, UINT16, fits_float32
from base.views cimport View, elements_of, kind_of, view_of
from cann_ops._core.arrays cimport copy_into
from cann_ops._core.plan.splines cimport coefficients_of, extrapolation_of
from cann_ops._core.runtime.dispatch cimport kernels, threads_for
from plan.calls cimport SampleCall
from plan.layout cimport (
    Order, Shape, add_loop, allocate, broadcast, copy_as, dim_along, order_by, real_type, shape_of,
    step_of, take_loop, view_into
)
from plan.request cimport MIXED, ROW_SAMPLER, SAMPLER, Plan, Request, axes_with
from sampling.coords.geometry cimport BLENDED, SampleParams, picks
from sampling.coords.positions cimport PIXEL_UNITS
from sampling.weights.filters cimport LINEAR
from separable.loops cimport Dim, Loops, Offsets, offsets_at
from simd.tuning cimport BAND_PLANES

cdef enum:
    WORTH_A_CALL = 1 << 14  # Below this many elements a kernel call, a contiguous copy is cheaper.
    ROW_POINTS = 96  # from which a row is sampled faster by itself than in a tile
    MANY_CHANNELS = 16  # Fewer channels are sampled faster as planes than interleaved.


cdef inline void set_axis(View* view, int axis, int64_t length, int64_t stride) noexcept:
    view.shape[axis], view.stride[axis] = length, stride if length > 1 else 0


cdef inline void group_channels(
    Loops* loops, Dim* items, Dim* channels, int leading, bint stacked, ndarray x,
    ndarray fill, ndarray out
) noexcept:
    """Merge the channel axes, and choose the kernel's two. It shares each stencil among `channels`,
    and may have a matrix for each of `items`. It is called once for each index of `loops`.
    """
    cdef Order order = order_by(leading, x.shape, x.strides)
    cdef int k, longest
    loops.rank, loops.count = 0, 1
    for k in range(leading):
        if order.axis[k] or not stacked:
            add_loop(loops, dim_along(order.axis[k], x, fill, out), True)
    cdef bint has_spare = loops.rank + stacked > 2
    for k in range(2 - stacked):
        longest = loops.rank - 1
        if has_spare and (k or loops.axis[longest].step.x != cnp.PyArray_ITEMSIZE(x)):
            for place in range(loops.rank - 2, -1, -1):
                if loops.axis[place].length > loops.axis[longest].length:
                    longest = place
        (items if k else channels)[0] = take_loop(loops, longest)
    if stacked:
        items[0] = dim_along(0, x, fill, out)


cdef inline Order order_points(int leading, ndarray x, ndarray field, ndarray out) noexcept:
    cdef int count = out.ndim - leading
    cdef Order order = order_by(count, out.shape + leading, out.strides + leading)
    cdef const npy_intp* read = x.strides + leading if field is None else field.strides + 1
    # A tile spans the last two axes, so the input should be contiguous along one of them too.
    if count == 3 and order_by(3, out.shape + leading, read).axis[2] == order.axis[0]:
        order.axis[0], order.axis[1] = order.axis[1], order.axis[0]
    return order


cdef inline bint suits_rows(
    const Plan* plan, const Request* request, ndarray x, ndarray out
) noexcept:
    """Whether the row sampler has a loop for this filter and these types. The arrays' layout may
    still rule it out: see has_plain_rows.
    """
    cdef const SampleParams* params = &plan.params
    cdef bint is_affine = request.matrices.shape[1] == request.dims
    if request.field.data != NULL or params.as_scipy or params.ties != BLENDED or not (
            is_affine or (plan.dims == 2 and params.filter.taps > 1)):
        return False
    if params.filter.taps == 1:
        return kind_of(x) == kind_of(out)
    if params.filter.taps == 4:
        return fits_float32(kind_of(x)) and fits_float32(kind_of(out))
    return params.filter.curve == LINEAR and (
        params.in_integers
        or (kind_of(x) in (FLOAT32, INT16, UINT16) and kind_of(out) in (kind_of(x), FLOAT32)))


cdef inline bint has_plain_rows(const SampleCall* call) noexcept:
    """Whether the layout suits the row sampler: the output's rows are contiguous, and
    one load fetches a pixel, or two neighbours that are blended.
    """
    cdef const View* x = &call.x
    cdef bint is_planar = call.out.stride[4] == call.out.itemsize
    cdef int64_t pixel = x.itemsize * (1 if is_planar else x.shape[1]), extent = 0, longest = 0
    cdef int a, last = x.rank - 1
    for a in range(2, x.rank):
        extent, longest = extent + x.shape[a] * magnitude(x.stride[a]), max(longest, x.shape[a])
        if magnitude(x.stride[a]) < pixel and call.params.filter.taps == 2:
            return False
    # A band takes a few planes at a time, which would not fill a vector of adjacent channels.
    if extent >> 31 or longest >> 23 or (x.stride[1] == x.itemsize and x.shape[1] > BAND_PLANES
                                         and not picks(&call.params)):
        return False
    if call.params.filter.taps == 4:
        return is_planar or (call.out.stride[1] == call.out.itemsize and x.shape[1] <= BAND_PLANES
                             and call.out.stride[4] == x.shape[1] * call.out.itemsize)
    if not is_planar and (call.out.stride[1] != x.itemsize or call.out.stride[4] != pixel):
        return False
    if picks(&call.params):
        return (is_planar or x.stride[1] == x.itemsize) and (pixel <= 4 or pixel == 8)
    if not call.params.in_integers:
        return is_planar and pixel in (x.stride[2], x.stride[last])
    if last == 4:
        return is_planar and x.stride[3] > 1 and 1 in (x.stride[2], x.stride[4])
    return pixel <= 4 and (is_planar or magnitude(x.stride[1]) == 1) and (
        min(magnitude(x.stride[2]), magnitude(x.stride[3])) == pixel
        and max(magnitude(x.stride[2]), magnitude(x.stride[3])) > 1)


cdef inline bint has_long_rows(const SampleCall* call) noexcept:
    """A tile's stencil serves all channels, so with many planes a row must be longer to win."""
    return call.out.shape[4] >= ROW_POINTS * (1 + (call.x.shape[1] > BAND_PLANES))


cdef inline int call_sampler(
    Plan* plan, const SampleParams* params, ndarray x, ndarray fill, ndarray out, ndarray matrices,
    ndarray field, bint displaces
) except -1:
    """Takes at most three axes of points. The fill has SampleCall's type, but any strides."""
    cdef int a, place, dims = plan.dims, leading = x.ndim - dims, count = out.ndim - leading
    cdef bint stacked = matrices is not None and matrices.shape[0] > 1
    cdef SampleCall call
    cdef Loops loops
    cdef Dim items, channels
    cdef Shape shape
    cdef npy_intp strides[2]
    cdef ndarray dense
    if fill is not None and fill.size > 1:  # In x's order, the fill lets the same axes merge.
        shape = shape_of(x)
        for a in range(leading, x.ndim):
            shape.length[a] = 1
        fill = copy_as(broadcast(fill, shape), fill.descr, x)
    group_channels(&loops, &items, &channels, leading, stacked, x, fill, out)
    if loops.count > 4 and (x.size + out.size) // loops.count < WORTH_A_CALL:
        dense = allocate(shape_of(out), out.descr, None, 0)
        call_sampler(plan, params, copy_as(x, x.descr, None), fill, dense, matrices, field,
                     displaces)
        return copy_into(out, dense)

    cdef Order order = order_points(leading, x, field, out)
    call.x, call.out = elements_of(x), elements_of(out)
    call.fill, call.params = view_of(None), params[0]
    call.coords.field = view_of(None) if field is None else elements_of(field)
    call.coords.matrices, call.coords.units = view_of(matrices), PIXEL_UNITS
    call.coords.has_transform, call.x.rank = displaces or field is None, dims + 2
    set_axis(&call.x, 0, items.length, items.step.x)
    set_axis(&call.x, 1, channels.length, channels.step.x)
    set_axis(&call.out, 0, items.length, items.step.out)
    set_axis(&call.out, 1, channels.length, channels.step.out)
    if field is not None:
        set_axis(&call.coords.field, 1, dims, field.strides[0])
    for a in range(dims):
        set_axis(&call.x, 2 + a, x.shape[leading + a], x.strides[leading + a])
    for place in range(count):
        a = call.coords.order[place] = order.axis[place]
        set_axis(&call.out, 5 - count + place, out.shape[leading + a], out.strides[leading + a])
        if field is not None:
            set_axis(&call.coords.field, 5 - count + place, field.shape[1 + a],
                     field.strides[1 + a])
    call.by_rows = plan.engine == ROW_SAMPLER and has_plain_rows(&call) and (
        plan.is_forced or has_long_rows(&call))
    plan.engine = ROW_SAMPLER if call.by_rows else SAMPLER

    cdef int threads = threads_for(2.0 * out.size / loops.count)
    cdef int64_t index
    cdef Offsets at
    shape.rank, shape.length[0], shape.length[1] = 2, items.length, channels.length
    strides[0], strides[1] = items.step.fill, channels.step.fill
    for index in range(loops.count):
        if index:
            PyErr_CheckSignals()
        at = offsets_at(&loops, index)
        call.x.data, call.out.data = x.data + at.x, out.data + at.out
        if fill is not None:
            dense = cnp.PyArray_NewCopy(view_into(fill, at.fill, fill.descr, &shape, strides),
                                        cnp.NPY_CORDER)
            call.fill = view_of(dense)
        kernels.sample(&call, threads)
    return 0


cdef inline bint has_few_interleaved_channels(ndarray x, int dims) noexcept:
    cdef int64_t channel = INT64_MAX, pixel = INT64_MAX
    cdef int a
    for a in range(x.ndim):
        if x.shape[a] > 1 and a < x.ndim - dims:
            channel = min(channel, magnitude(step_of(x, a)))
        elif x.shape[a] > 1:
            pixel = min(pixel, magnitude(step_of(x, a)))
    return channel < pixel < MANY_CHANNELS * cnp.PyArray_ITEMSIZE(x)


cdef inline int run_sampler(
    Plan* plan, ndarray x, ndarray fill, ndarray out, ndarray matrices, ndarray field,
    bint displaces
) except -1:
    cdef SampleParams params = plan.params
    cdef int a, dims = plan.dims, leading = x.ndim - dims
    cdef ndarray written = out
    if params.prefilters:
        x = coefficients_of(x, axes_with(plan, MIXED, 0), &params, plan.doubles, fill,
                            None if has_few_interleaved_channels(x, dims) else x)
    elif plan.widens_labels:
        x = copy_as(x, real_type(True), x)
    if fill is not None:
        as_it_is = params.ties != BLENDED or params.in_integers or (
            picks(&params) and kind_of(x) == kind_of(out))
        fill = fill.astype(x.descr if as_it_is else real_type(plan.doubles))
    if out.ndim - leading > 3:  # Flatten coordinates of higher rank to a list of points.
        if not cnp.PyArray_IS_C_CONTIGUOUS(out):
            written = allocate(shape_of(out), out.descr, None, 0)
        field = field.reshape(dims, -1)
    points = written if out.ndim - leading <= 3 else written.reshape(
        (<object>out).shape[:leading] + (-1,))
    # Wide filters load several taps of the last axis at once, so make that the contiguous axis.
    cdef int64_t itemsize = cnp.PyArray_ITEMSIZE(x)
    if params.filter.taps > 2 and x.strides[leading] == itemsize != x.strides[x.ndim - 1]:
        x = x.swapaxes(leading, -1)
        if matrices is not None:
            rows = list(range(matrices.shape[1]))
            matrices = matrices.take(rows[dims - 1::-1] + rows[dims:], 1)
        elif displaces:
            field, points = field[::-1].swapaxes(1, -1), points.swapaxes(leading, -1)
        else:
            field = field[::-1]
    for a in range(dims):
        params.extrapolation[a] = extrapolation_of(&params, x.shape[leading + a], plan.doubles)
    call_sampler(plan, &params, x, fill, points, matrices, field, displaces)
    return 0 if written is out else copy_into(out, written)
