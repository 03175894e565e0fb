# The gradient with respect to the input, which is a scatter-add.
#
# Each task owns a slab (a range of the destination's pixels), visits the points in a fixed order,
# and adds only what falls in its slab. Every element thus gets the same terms in the same order
# however the slabs are cut, so results are reproducible without atomics or private copies.

from libc.math cimport signbit
from libc.stdint cimport int16_t, int64_t, uint64_t

from base.copies cimport subview, view2d
from base.numbers cimport Range, ceil_div
from base.types cimport real
from base.views cimport View2D
from sampling.coords.geometry cimport Geometry
from sampling.coords.rows cimport Row
from sampling.grad.products cimport Products, is_partial
from sampling.weights.stencil cimport Stencil
from simd.tuning cimport SCATTERED_PLANES, SCATTER_WAYS, TILE
from simd.vectors cimport (
    Real, Vec, add_to_pair, bitmask, broadcast, fma, lanes, load, load_up_to, noinline, store
)

cdef struct SlabPoints:
    int16_t point[TILE + 1]  # the points with a corner in the slab
    int count

cdef struct Scatter:
    const Geometry* geometry
    const Stencil* stencil
    const SlabPoints* hits
    Products products
    Range slab  # a range of byte offsets within one channel of the sums
    int64_t channel_stride  # of the sums
    bint channel_lanes


cdef inline void add_scaled(
    real* target, const real* values, const real* weight, int64_t count
) noexcept nogil:
    """target += weight * values, for at least one vector. The overlapping tail is summed first."""
    cdef int64_t width = lanes(target), at = 0
    cdef Vec[real] factor = broadcast(<const Real[real]*>weight)
    cdef Vec[real] last = fma(load(values + count - width), factor, load(target + count - width))
    while at + width < count:
        store(target + at, fma(load(values + at), factor, load(target + at)))
        at += width
    store(target + count - width, last)


cdef inline void scatter_checked(
    const Scatter* s, int64_t point, int first, real* sums, View2D gradient, int64_t channels,
    const int corners, const bint channel_lanes
) noexcept nogil:
    """The slow path: add only those corners of a point that are unmasked and in the slab."""
    cdef const real* weight
    cdef char* target
    cdef int64_t channel, offset
    cdef int k
    for k in range(corners):
        weight = <const real*>&s.products.corner[first + k] + point
        offset = s.stencil.offset[point] + s.geometry.step[first + k]
        if not s.slab.start <= offset < s.slab.stop or (weight[0] == 0 and signbit(weight[0])):
            continue
        target = <char*>sums + offset
        if channel_lanes:
            add_scaled(<real*>target, <const real*>gradient.data, weight, channels)
            continue
        for channel in range(channels):
            (<real*>(target + channel * s.channel_stride))[0] += (
                weight[0] * (<const real*>(gradient.data + channel * gradient.col))[0])


cdef inline void scatter_planes(
    const Row* products, int64_t point, const int64_t* step, real* window, int64_t channel_stride,
    View2D gradient, int64_t channels, const int corners
) noexcept nogil:
    """Add all of a point's corners, which must be distinct pixels, to each channel's plane."""
    cdef real weights[8]
    cdef real value
    cdef int64_t _
    cdef int k
    for k in range(corners):
        weights[k] = (<const real*>&products[k])[point]
    for _ in range(channels):
        value = (<const real*>gradient.data)[0]
        if corners == 1:
            window[0] += weights[0] * value
        for k in range(corners // 2):
            add_to_pair(<real*>(<char*>window + step[2 * k]), weights[2 * k], weights[2 * k + 1],
                        value)
        window, gradient = <real*>(<char*>window + channel_stride), subview(gradient, 0, 1)


cdef inline bint rows_are_finite(
    const real* precision, View2D gradient, int64_t channels, int64_t points
) noexcept nogil:
    cdef Vec[real] total = Vec[real](0)
    cdef int64_t channel, i, width = lanes(precision)
    for channel in range(channels):
        for i in range(ceil_div(points, width)):
            total = total + load_up_to(<const real*>subview(gradient, i * width, channel).data,
                                       points - i * width) * Vec[real](0)
    return not bitmask(total != total)


cdef inline void scatter_points(
    const Scatter* s, int first, real* sums, View2D gradient, int64_t channels, const int corners,
    const bint channel_lanes
) noexcept nogil:
    """Process `corners` corners of each window, starting at corner `first`."""
    cdef const Geometry* g = s.geometry
    cdef const Stencil* stencil = s.stencil
    cdef const SlabPoints* hits = s.hits
    cdef Products products = s.products
    cdef Range slab = s.slab
    cdef int64_t step[8]
    cdef int64_t i, point, offset, count = hits.count, start = g.step[first]
    cdef int64_t channel_stride = s.channel_stride
    cdef View2D values
    cdef int64_t end = 1
    cdef bint whole, distinct = True
    cdef int k
    for k in range(g.dims):
        distinct &= g.axis[k].length >= g.filter.taps
        end += (g.axis[k].length - 1) * g.axis[k].stride
    for k in range(corners):
        step[k] = g.step[first + k] - start
    # A masked corner may be written as usual if the values are finite, since it gets 0.
    cdef bint checks_masks = channel_lanes or not rows_are_finite(sums, gradient, channels,
                                                                  stencil.count)
    if distinct and not checks_masks and slab.start == 0 and slab.stop >= end:
        for i in range(count):
            point = hits.point[i]
            scatter_planes(products.corner + first, point, step,
                           <real*>(<char*>sums + start + stencil.offset[point]), channel_stride,
                           view2d(<real*>gradient.data + point, 0, gradient.col), channels, corners)
        return
    for i in range(count):
        point = hits.point[i]
        offset, values = stencil.offset[point] + start, subview(gradient, point, 0)
        whole = offset >= slab.start and offset + step[corners - 1] < slab.stop and distinct
        if not whole or (checks_masks and is_partial(products, point, sizeof(real))):
            scatter_checked(s, point, first, sums, values, channels, corners, channel_lanes)
        elif channel_lanes:
            for k in range(corners):
                add_scaled(<real*>(<char*>sums + offset + step[k]), <const real*>values.data,
                           <const real*>&products.corner[first + k] + point, channels)
        else:
            scatter_planes(products.corner + first, point, step, <real*>(<char*>sums + offset),
                           channel_stride, values, channels, corners)


cdef inline void scatter_corners(
    const Scatter* s, int first, real* sums, View2D gradient, int64_t channels, const int corners
) noexcept nogil:
    cdef int64_t done = 0
    if s.channel_lanes:
        scatter_points(s, first, sums, gradient, channels, corners, True)
        return
    if channels == 1:
        scatter_points(s, first, sums, gradient, 1, corners, False)
        return
    while done < channels:
        scatter_points(s, first, <real*>(<char*>sums + done * s.channel_stride),
                       subview(gradient, 0, done), min(channels - done, <int64_t>SCATTERED_PLANES),
                       corners, False)
        done += SCATTERED_PLANES


cdef inline void scatter_as(
    const Scatter* s, real* sums, View2D gradient, int64_t channels
) noexcept nogil:
    cdef int group
    if s.geometry.corners == 1:
        scatter_corners(s, 0, sums, gradient, channels, 1)
    elif s.geometry.corners == 4:
        scatter_corners(s, 0, sums, gradient, channels, 4)
    for group in range(s.geometry.corners // 8):
        scatter_corners(s, 8 * group, sums, gradient, channels, 8)


cdef inline void scatter(
    const Scatter* s, char* sums, View2D gradient, int64_t channels
) noexcept nogil:
    """Add the gradient, [point, channel], to the corners whose offset lies in the slab."""
    if s.geometry.double_weights:
        noinline(scatter_as[double])(s, <double*>sums, gradient, channels)
    else:
        noinline(scatter_as[float])(s, <float*>sums, gradient, channels)


cdef inline bint find_slab_points(
    const Geometry* g, const Stencil* stencil, Range slab, SlabPoints* hits
) noexcept nogil:
    """List the points that reach the slab, without branching. Return whether there are any.

    The list interleaves several parts of the tile, to break the store-to-load dependencies between
    neighbouring points that share a corner.
    """
    cdef int64_t low = slab.start - g.step[g.corners - 1]
    cdef int length = stencil.count // SCATTER_WAYS, found = 0, i, way, point
    for i in range(length):
        for way in range(SCATTER_WAYS):
            point = way * length + i
            hits.point[found] = point
            found += <uint64_t>(stencil.offset[point] - low) < <uint64_t>(slab.stop - low)
    for point in range(SCATTER_WAYS * length, stencil.count):
        hits.point[found] = point
        found += <uint64_t>(stencil.offset[point] - low) < <uint64_t>(slab.stop - low)
    hits.count = found
    return found


cdef inline int64_t slabs_for(int64_t owners, int64_t pixels, int threads) noexcept nogil:
    """Slabs repeat work at their boundaries, so use only enough to keep all threads busy."""
    if owners % threads == 0 or owners >= 4 * threads:
        return 1
    return min(pixels, ceil_div(threads, owners) if owners < threads else 2)


cdef inline Range slab_of(int64_t part, int64_t slabs, int64_t size, int64_t pitch) noexcept nogil:
    """The byte offsets of one slab, among `size` pixels that lie `pitch` bytes apart."""
    return Range(size * part // slabs * pitch, size * (part + 1) // slabs * pitch)
