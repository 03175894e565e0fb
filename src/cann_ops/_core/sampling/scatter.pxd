# The gradient of the input: a scatter.
#
# A task owns a slab of the destination's pixels, visits the points in a fixed order and adds only
# what falls in its slab. Each element thus gets the same terms in the same order however the slabs
# are cut: no atomics, no copies, and the same bits on any team.

from libc.math cimport signbit
from libc.stdint cimport int16_t, int64_t, uint64_t

from base.copies cimport Plane, moved
from base.numbers cimport Run, ceil_div
from base.types cimport real
from sampling.gather cimport is_read
from sampling.geometry cimport Geometry
from sampling.products cimport Products, is_partial
from sampling.rows cimport Row, vectors_in
from sampling.stencil cimport Stencil
from simd.tuning cimport STRANDS, TILE
from simd.vectors cimport (
    Real, Vec, add_pair, apart, broadcast, fma, interleave, keep, lanes, load, prefetch, store
)

cdef struct Touching:
    int16_t point[TILE + 1]  # the points with a corner in the slab
    int count

cdef struct Scatter:
    const Geometry* geometry
    const Stencil* stencil
    const Touching* touching
    Products products
    Run slab  # of offsets in a channel of the sums
    int64_t channel_stride  # of the sums
    bint channel_lanes


cdef inline void add_scaled(
    real* target, const real* values, const real* weight, int64_t count
) noexcept nogil:
    """At least a vector. The last one overlaps, so it is summed first and stored last."""
    cdef int64_t width = lanes(target), at = 0
    cdef Vec[real] factor = broadcast(<const Real[real]*>weight)
    cdef Vec[real] last = fma(load(values + count - width), factor, load(target + count - width))
    while at + width < count:
        store(target + at, fma(load(values + at), factor, load(target + at)))
        at += width
    store(target + count - width, last)


cdef inline bint is_whole(Run slab, int64_t offset, int64_t reach) noexcept nogil:
    """Whether the corners from an offset to `reach` bytes on all lie in the slab."""
    return offset >= slab.start and offset + reach < slab.stop


cdef inline void scatter_pixels(
    const Scatter* s, int first, real* sums, Plane gradient, int64_t channels, const int corners
) noexcept nogil:
    """Lanes are channels. Serve `corners` of each window, from the first."""
    cdef const int64_t* offsets = &s.stencil.offset[0]
    cdef Products products = s.products
    cdef Run slab = s.slab
    cdef const real* weight
    cdef int64_t step[8]
    cdef int64_t i, point
    cdef bint whole
    cdef int k
    for k in range(corners):
        step[k] = s.geometry.step[first + k]
    for i in range(s.touching.count):
        point = s.touching.point[i]
        whole = (is_whole(slab, offsets[point] + step[0], step[corners - 1] - step[0])
                 and not is_partial(products, point, sizeof(real)))
        for k in range(corners):
            weight = <const real*>&products.corner[first + k] + point
            if whole or (is_whole(slab, offsets[point] + step[k], 0)
                         and not (weight[0] == 0 and signbit(weight[0]))):
                add_scaled(<real*>(<char*>sums + offsets[point] + step[k]),
                           <const real*>moved(gradient, point, 0).data, weight, channels)


cdef inline void multiply_terms(
    const Row* products, const real* values, int count, Row* terms, const int corners
) noexcept nogil:
    """Each corner's product times the point's value, or 0 if it is dropped, in rows of pairs."""
    cdef Vec[real] pair[2]
    cdef char* sources[2]
    cdef int i, k
    sources[0], sources[1] = <char*>&pair[0], <char*>&pair[1]
    for i in range(vectors_in(values, count)):
        pair[1] = Vec[real](0)
        for k in range(corners):
            pair[k % 2] = (<const Vec[real]*>&products[k])[i]
            pair[k % 2] = keep(is_read(pair[k % 2], Vec[real](0)),
                               pair[k % 2] * load(values + i * lanes(values)))
            if k % 2 or corners == 1:
                interleave(<real*>&terms[k // 2] + 2 * i * lanes(values), sources, 0, 2)


cdef inline void scatter_plane(
    const Scatter* s, int first, real* sums, const real* values, const int corners
) noexcept nogil:
    """The same for one channel, to which two adjacent corners are added at a time."""
    cdef const Geometry* g = s.geometry
    cdef const int64_t* offsets = &s.stencil.offset[0]
    cdef const int16_t* points = &s.touching.point[0]
    cdef Row terms[4]
    cdef char* targets[4]
    cdef int64_t i, point, offset, count = s.touching.count, start = g.step[first]
    cdef int64_t reach = g.step[first + corners - 1] - start
    cdef const char* upcoming = <char*>sums + s.channel_stride + start + reach
    cdef Run slab = s.slab
    cdef bint distinct = corners > 1
    cdef int k
    for k in range(g.dims):
        distinct &= g.axis[k].length >= g.filter.taps
    for k in range(corners // 2):
        targets[k] = <char*>sums + g.step[first + 2 * k]
    multiply_terms(s.products.corner + first, values, s.stencil.count, terms, corners)
    for i in range(count):
        point = points[i]
        offset = offsets[point]
        prefetch(upcoming, offset)
        if distinct and is_whole(slab, offset + start, reach):
            for k in range(corners // 2):
                add_pair(<real*>(targets[k] + offset), <real*>&terms[k] + 2 * point)
            continue
        for k in range(corners):
            if is_whole(slab, offset + g.step[first + k], 0):
                (<real*>(<char*>sums + offset + g.step[first + k]))[0] += (
                    (<real*>&terms[k // 2])[2 * point + k % 2])


cdef inline void scatter_corners(
    const Scatter* s, int first, real* sums, Plane gradient, int64_t channels, const int corners
) noexcept nogil:
    cdef int64_t channel
    if s.channel_lanes:
        scatter_pixels(s, first, sums, gradient, channels, corners)
        return
    for channel in range(channels):
        scatter_plane(s, first, <real*>(<char*>sums + channel * s.channel_stride),
                      <const real*>moved(gradient, 0, channel).data, corners)


cdef inline void scatter_as(
    const Scatter* s, real* sums, Plane gradient, int64_t channels
) noexcept nogil:
    cdef int group
    if s.geometry.corners == 1:
        scatter_corners(s, 0, sums, gradient, channels, 1)
    elif s.geometry.corners == 4:
        scatter_corners(s, 0, sums, gradient, channels, 4)
    for group in range(s.geometry.corners // 8):
        scatter_corners(s, 8 * group, sums, gradient, channels, 8)


cdef inline void scatter(
    const Scatter* s, char* sums, Plane gradient, int64_t channels
) noexcept nogil:
    """Add the gradient, [point, channel], to the corners whose offset lies in the slab.

    It is consecutive along the lanes, in whole vectors. The tile has at most TILE / 2 points.
    """
    if s.geometry.double_weights:
        apart(scatter_as[double])(s, <double*>sums, gradient, channels)
    else:
        apart(scatter_as[float])(s, <float*>sums, gradient, channels)


cdef inline bint find_touching(
    const Geometry* g, const Stencil* stencil, Run slab, Touching* touching
) noexcept nogil:
    """List the points that reach the slab, with no branch, and say whether there are any.

    The list takes from several strands of the tile in turn. Neighbours often share a corner, and
    one would wait for the other's sum.
    """
    cdef int64_t low = slab.start - g.step[g.corners - 1]
    cdef int length = stencil.count // STRANDS, found = 0, i, strand, point
    for i in range(length):
        for strand in range(STRANDS):
            point = strand * length + i
            touching.point[found] = point
            found += <uint64_t>(stencil.offset[point] - low) < <uint64_t>(slab.stop - low)
    for point in range(STRANDS * length, stencil.count):
        touching.point[found] = point
        found += <uint64_t>(stencil.offset[point] - low) < <uint64_t>(slab.stop - low)
    touching.count = found
    return found


cdef inline int64_t slabs_for(int64_t owners, int64_t pixels, int threads) noexcept nogil:
    """Slabs repeat work at their edges, so there are only enough to keep all threads busy."""
    if owners % threads == 0 or owners >= 4 * threads:
        return 1
    return min(pixels, ceil_div(threads, owners) if owners < threads else 2)


cdef inline Run slab_of(int64_t part, int64_t slabs, int64_t pixels, int64_t pitch) noexcept nogil:
    """The offsets of one slab, when pixels lie `pitch` bytes apart."""
    return Run(pixels * part // slabs * pitch, pixels * (part + 1) // slabs * pitch)
