# The gradient of the input: a scatter.
#
# A task owns a slab of the destination's pixels, visits the points in a fixed order and adds only
# what falls in its slab. Each element thus gets the same terms in the same order however the slabs
# are cut: no atomics, no copies, and the same bits on any team.

cdef extern from "<cmath>" namespace "std" nogil:
    bint signbit(double value)

cdef enum:
    PLANES = 4  # channels that a point serves at a time; more would share too few sets of the cache
    STRANDS = 4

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


cdef inline void scatter_edge(
    const Geometry* g, const Corners* products, int64_t point, int64_t offset, real* sums,
    int64_t channel_stride, Run slab, Plane gradient, int64_t channels, const int corners,
    const bint channel_lanes
) noexcept nogil:
    """Add those of a point's corners that are read and lie in the slab."""
    cdef const real* weight
    cdef char* target
    cdef int64_t channel
    cdef int k
    for k in range(corners):
        weight, target = <const real*>products.row[k] + point, <char*>sums + offset + g.step[k]
        if not slab.start <= offset + g.step[k] < slab.stop or is_dropped(weight):
            continue
        if channel_lanes:
            add_scaled(<real*>target, <const real*>gradient.data, weight, channels)
            continue
        for channel in range(channels):
            (<real*>(target + channel * channel_stride))[0] += (
                weight[0] * (<const real*>(gradient.data + channel * gradient.col))[0])


cdef inline bint is_dropped(const real* weight) noexcept nogil:
    return weight[0] == 0 and signbit(weight[0])


cdef inline void scatter_planes(
    const Corners* products, int64_t point, const int64_t* step, real* window,
    int64_t channel_stride, Plane gradient, int64_t channels, const int corners
) noexcept nogil:
    """Add all of a point's corners, which are distinct, to each channel's plane."""
    cdef real weights[MAX_CORNERS]
    cdef real value
    cdef int64_t _
    cdef int k
    for k in range(corners):
        weights[k] = (<const real*>products.row[k])[point]
    for _ in range(channels):
        value = (<const real*>gradient.data)[0]
        if corners == 1:
            window[0] += weights[0] * value
        for k in range(corners // 2):
            add_to_pair(<real*>(<char*>window + step[2 * k]), weights[2 * k], weights[2 * k + 1],
                        value)
        window, gradient = <real*>(<char*>window + channel_stride), moved(gradient, 0, 1)


cdef inline bint all_finite(const real* values, int64_t pitch, int64_t count) noexcept nogil:
    cdef real total = 0
    cdef int64_t i
    for i in range(count):
        total += (<const real*>(<const char*>values + i * pitch))[0]
    return total - total == 0


cdef inline void scatter_points(
    const Geometry* g, const Tile* tile, const Touching* touching, real* sums,
    int64_t channel_stride, Run slab, Plane gradient, int64_t channels, const int corners,
    const bint channel_lanes
) noexcept nogil:
    cdef const Corners* products = &touching.products
    cdef int64_t step[MAX_CORNERS]
    cdef int64_t i, point, offset, count = touching.count, reach = g.step[corners - 1]
    cdef Plane values
    cdef bint whole, distinct = True
    cdef int k
    for k in range(g.dims):
        distinct &= g.axis[k].size >= g.taps
    for k in range(corners):
        step[k] = g.step[k] if k else 0
    for i in range(count):
        point = touching.point[i]
        offset, values = tile.offset[point], moved(gradient, point, 0)
        whole = offset >= slab.start and offset + reach < slab.stop and distinct
        if whole and is_partial(products, point, sizeof(real)):
            # A finite value adds 0 to a dropped corner.
            whole = not channel_lanes and all_finite(<const real*>values.data, values.col, channels)
        if not whole:
            scatter_edge(g, products, point, offset, sums, channel_stride, slab, values, channels,
                         corners, channel_lanes)
        elif channel_lanes:
            for k in range(corners):
                add_scaled(<real*>(<char*>sums + offset + step[k]), <const real*>values.data,
                           <const real*>products.row[k] + point, channels)
        else:
            scatter_planes(products, point, step, <real*>(<char*>sums + offset), channel_stride,
                           values, channels, corners)


cdef inline void scatter_window(
    const Geometry* g, const Tile* tile, const Touching* touching, real* sums,
    int64_t channel_stride, Run slab, Plane gradient, int64_t channels, bint channel_lanes,
    const int corners
) noexcept nogil:
    cdef int64_t first = 0
    if channel_lanes:
        scatter_points(g, tile, touching, sums, 0, slab, gradient, channels, corners, True)
        return
    while first < channels:
        scatter_points(g, tile, touching, <real*>(<char*>sums + first * channel_stride),
                       channel_stride, slab, moved(gradient, 0, first),
                       min(channels - first, <int64_t>PLANES), corners, False)
        first += PLANES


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
    """List the points that reach the slab, with no branch, and say whether there are any.

    The list takes from several strands of the tile in turn. Neighbours often share a corner, and
    one would wait for the other's sum.
    """
    cdef int64_t low = slab.start - g.step[g.corners - 1]
    cdef int length = tile.count // STRANDS, found = 0, i, strand, point
    for i in range(length):
        for strand in range(STRANDS):
            point = strand * length + i
            touching.point[found] = point
            found += <uint64_t>(tile.offset[point] - low) < <uint64_t>(slab.stop - low)
    for point in range(STRANDS * length, tile.count):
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
