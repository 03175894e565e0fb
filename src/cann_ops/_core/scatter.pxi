# The gradient of the input: a scatter.
#
# A task owns a slab of the destination's pixels, visits the points in order and adds only what
# falls in its slab. Each element thus gets the same terms in the same order however the slabs are
# cut: no atomics, no copies, and the same bits on any team.

cdef extern from "<cmath>" namespace "std" nogil:
    bint signbit(double value)

cdef struct Touching:
    Corners products  # of every point in the tile
    int16_t point[TILE + 1]  # those with a corner in the slab
    int count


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


cdef inline void scatter_points(
    const Geometry* g, const Tile* tile, const Touching* touching, real* sums, Run slab,
    const char* gradient, int64_t pitch, int64_t channels, int64_t next_channel,
    const int corners, const bint channel_lanes
) noexcept nogil:
    cdef int64_t step[MAX_CORNERS]
    cdef int64_t point, offset, reach = g.step[corners - 1]
    cdef const real* weight
    cdef real* target
    cdef real value
    cdef real totals[MAX_CORNERS]
    cdef bint whole, distinct = True
    cdef int i, k
    for k in range(g.dims):
        distinct &= g.axis[k].size >= g.taps
    for k in range(corners):
        step[k] = g.step[k]
    for i in range(touching.count):
        point = touching.point[i]
        offset = tile.offset[point]
        value = (<const real*>(gradient + point * pitch))[0]
        whole = offset >= slab.start and offset + reach < slab.stop
        if whole and not channel_lanes and distinct and value - value == 0:
            # A finite value adds 0 to a dropped corner. All loads go before any store.
            prefetch(<char*>sums + next_channel + reach, offset)
            for k in range(corners):
                totals[k] = ((<real*>(<char*>sums + offset + step[k]))[0]
                             + (<const real*>touching.products.row[k])[point] * value)
            for k in range(corners):
                (<real*>(<char*>sums + offset + step[k]))[0] = totals[k]
            continue
        whole = whole and not is_partial(&touching.products, point, sizeof(real))
        for k in range(corners):
            weight = <const real*>touching.products.row[k] + point
            if whole or (slab.start <= offset + step[k] < slab.stop
                         and not (weight[0] == 0 and signbit(weight[0]))):
                target = <real*>(<char*>sums + offset + step[k])
                if channel_lanes:
                    add_scaled(target, <const real*>(gradient + point * pitch), weight, channels)
                else:
                    target[0] += weight[0] * value


cdef inline void scatter_window(
    const Geometry* g, const Tile* tile, const Touching* touching, real* sums,
    int64_t channel_stride, Run slab, Plane gradient, int64_t channels, bint channel_lanes,
    const int corners
) noexcept nogil:
    cdef int64_t channel
    if channel_lanes:
        scatter_points(g, tile, touching, sums, slab, gradient.data, gradient.row, channels, 0,
                       corners, True)
        return
    for channel in range(channels):
        scatter_points(g, tile, touching, <real*>(<char*>sums + channel * channel_stride), slab,
                       gradient.data + channel * gradient.col, sizeof(real), 1, channel_stride,
                       corners, False)


cdef void scatter_as(
    const Geometry* g, const Tile* tile, const Touching* touching, real* sums,
    int64_t channel_stride, Run slab, Plane gradient, int64_t channels, bint channel_lanes
) noexcept nogil:
    if g.corners == 1:
        scatter_window(g, tile, touching, sums, channel_stride, slab, gradient, channels,
                       channel_lanes, 1)
    elif g.corners == 4:
        scatter_window(g, tile, touching, sums, channel_stride, slab, gradient, channels,
                       channel_lanes, 4)
    elif g.corners == 8:
        scatter_window(g, tile, touching, sums, channel_stride, slab, gradient, channels,
                       channel_lanes, 8)
    else:
        scatter_window(g, tile, touching, sums, channel_stride, slab, gradient, channels,
                       channel_lanes, 16)


cdef bint find_touching(
    const Geometry* g, const Tile* tile, Run slab, Touching* touching
) noexcept nogil:
    """List the points that reach the slab, with no branch, and say whether there are any."""
    cdef int64_t low = slab.start - g.step[g.corners - 1]
    cdef int point, found = 0
    for point in range(tile.count):
        touching.point[found] = point
        found += <uint64_t>(tile.offset[point] - low) < <uint64_t>(slab.stop - low)
    touching.count = found
    return found


cdef inline void scatter(
    const Geometry* g, const Tile* tile, const Touching* touching, char* sums,
    int64_t channel_stride, Run slab, Plane gradient, int64_t channels, bint channel_lanes
) noexcept nogil:
    """Add the gradient, [point, channel], to the corners whose offset lies in the slab."""
    if g.double_weights:
        scatter_as(g, tile, touching, <double*>sums, channel_stride, slab, gradient, channels,
                   channel_lanes)
    else:
        scatter_as(g, tile, touching, <float*>sums, channel_stride, slab, gradient, channels,
                   channel_lanes)


cdef inline int64_t slabs_for(int64_t owners, int64_t pixels, int threads) noexcept nogil:
    """Slabs repeat work at their edges, so there are only enough to keep all threads busy."""
    if owners % threads == 0 or owners >= 4 * threads:
        return 1
    return min(pixels, ceil_div(threads, owners) if owners < threads else 2)
