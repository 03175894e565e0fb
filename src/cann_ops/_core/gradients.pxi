# Note [Gradients]
#
# A coordinate's gradient needs only each corner's dot product with the incoming gradient, over the
# channels. Those are gathered first, and then blended like samples, with slopes for weights.
#
# The input's gradient is a scatter. A task owns a slab of the destination's pixels, visits the
# points in order and adds only what falls in its slab. Each element thus gets the same terms in the
# same order however the slabs are cut: no atomics, no copies, and the same bits on any team.

cdef extern from "<cmath>" namespace "std" nogil:
    bint signbit(double value)

cdef struct Corners:
    Line row[MAX_CORNERS][ROW_LINES]  # a value for each corner of each point
    Line partial[ROW_LINES]  # not 0 where a point has a dropped corner
    int16_t touching[TILE + 1]  # the points with a corner in the slab
    int touching_count


cdef inline void dot_point_lanes(
    const Geometry* g, const Tile* tile, const stored* x, const char* gradient, Corners* dots,
    int64_t next_channel, const int corners, const Pairing pairing
) noexcept nogil:
    cdef Vec[stored] values[MAX_CORNERS]
    cdef Vec[stored]* total
    cdef int64_t step[MAX_CORNERS]
    cdef int i, k
    for k in range(corners):
        step[k] = g.step[k]
    for i in range(ceil_div(tile.count, lanes(x))):
        prefetch(shifted(x, next_channel + step[corners - 1]), tile.offset[i * lanes(x)])
        gather_corners(x, step, tile.offset + i * lanes(x), values, corners, pairing)
        for k in range(corners):
            total = <Vec[stored]*>dots.row[k] + i
            total[0] = fma(values[k], (<const Vec[stored]*>gradient)[i], total[0])


cdef inline void dot_channel_lanes(
    const Geometry* g, const Tile* tile, const stored* x, Plane gradient, int64_t channels,
    Corners* dots, const int corners
) noexcept nogil:
    cdef Vec[stored] totals[MAX_CORNERS]
    cdef Vec[stored] weight, tail = count_from(Vec[stored](0))
    cdef int64_t width = lanes(x), at, point
    cdef Mask[stored] fresh = tail > Vec[stored](width - 1 - channels % width)
    cdef const stored* pixel
    cdef const Real[stored]* row
    cdef int k
    for point in range(tile.count):
        pixel = shifted(x, tile.offset[point])
        row = <const Real[stored]*>(gradient.data + point * gradient.row)
        for k in range(corners):
            totals[k] = Vec[stored](0)
        at = 0
        while at + width <= channels:
            weight = load_real(row + at)
            for k in range(corners):
                totals[k] = fma(load(shifted(pixel + at, g.step[k])), weight, totals[k])
            at += width
        if at < channels:
            at = channels - width  # overlaps the vector before
            for k in range(corners):
                tail = load(shifted(pixel + at, g.step[k])) * load_real(row + at)
                totals[k] = totals[k] + keep(fresh, tail)
        for k in range(corners):
            add_lanes(<Real[stored]*>dots.row[k] + point, totals[k])


cdef inline void dot_window(
    const Geometry* g, const Tile* tile, const stored* x, int64_t channel_stride, Plane gradient,
    int64_t channels, bint channel_lanes, Corners* dots, const int corners
) noexcept nogil:
    cdef bint paired = pairing_of(g, sizeof(stored)) == LAST_AXIS
    cdef const char* row
    cdef int64_t channel
    if channel_lanes:
        dot_channel_lanes(g, tile, x, gradient, channels, dots, corners)
        return
    for channel in range(channels):
        row = gradient.data + channel * gradient.col
        if paired:
            dot_point_lanes(g, tile, x, row, dots, channel_stride, corners, LAST_AXIS)
        else:
            dot_point_lanes(g, tile, x, row, dots, channel_stride, corners, ALONE)
        x = shifted(x, channel_stride)


cdef void dot_stored(
    const Geometry* g, const Tile* tile, const stored* x, int64_t channel_stride, Plane gradient,
    int64_t channels, bint channel_lanes, Corners* dots
) noexcept nogil:
    if g.corners == 4:
        dot_window(g, tile, x, channel_stride, gradient, channels, channel_lanes, dots, 4)
    elif g.corners == 8:
        dot_window(g, tile, x, channel_stride, gradient, channels, channel_lanes, dots, 8)
    else:
        dot_window(g, tile, x, channel_stride, gradient, channels, channel_lanes, dots, 16)


cdef void add_dots(
    const Geometry* g, const Tile* tile, const char* x, Kind kind, int64_t channel_stride,
    Plane gradient, int64_t channels, bint channel_lanes, Corners* dots
) noexcept nogil:
    """The gradient is [point, channel], consecutive along the lanes, in aligned rows."""
    if kind == FLOAT32:
        dot_stored(g, tile, <const float*>x, channel_stride, gradient, channels, channel_lanes,
                   dots)
    elif kind == FLOAT64:
        dot_stored(g, tile, <const double*>x, channel_stride, gradient, channels, channel_lanes,
                   dots)
    elif kind == FLOAT16:
        dot_stored(g, tile, <const half*>x, channel_stride, gradient, channels, channel_lanes, dots)
    else:
        dot_stored(g, tile, <const bfloat*>x, channel_stride, gradient, channels, channel_lanes,
                   dots)


cdef inline void clear_dots(const Geometry* g, const Tile* tile, Corners* dots) noexcept nogil:
    clear_rows(<char*>dots.row, ROW_BYTES, g.corners,
               round_up(tile.count, BYTES // 4) * (8 if g.double_weights else 4))


cdef inline void blend_dot_rows(
    const Tile* tile, const Corners* dots, int axis, real* row, const int dims, const int taps
) noexcept nogil:
    cdef Vec[real] values[MAX_CORNERS]
    cdef Vec[real] weights[MAX_SLOTS]
    cdef Vec[real] factors[MAX_SLOTS]
    cdef Vec[real] zero = Vec[real](0), result, gain
    cdef int i, k
    for i in range(vectors_in(tile, row)):
        for k in range(corners_of(dims, taps)):
            values[k] = (<const Vec[real]*>dots.row[k])[i]
        for k in range(dims * taps):
            weights[k] = (<const Vec[real]*>tile.weight[k])[i]
            factors[k] = (<const Vec[real]*>tile.slope[k])[i] if k // taps == axis else weights[k]
        result = blend_corners(values, factors, weights, dims, taps, True, zero)
        if axis >= 0:
            gain = (<const Vec[real]*>tile.gain[axis])[i]
            result = keep(gain != zero, result * gain)
        (<Vec[real]*>row)[i] = result


cdef void blend_dots_as(
    const Geometry* g, const Tile* tile, const Corners* dots, int axis, real* row
) noexcept nogil:
    if g.taps == 4:
        blend_dot_rows(tile, dots, axis, row, 2, 4)
    elif g.dims == 2:
        blend_dot_rows(tile, dots, axis, row, 2, 2)
    else:
        blend_dot_rows(tile, dots, axis, row, 3, 2)


cdef inline void blend_dots(
    const Geometry* g, const Tile* tile, const Corners* dots, int axis, Line* row
) noexcept nogil:
    """The gradient of an axis's coordinate; for axis -1, that of a factor on the sample."""
    if g.double_weights:
        blend_dots_as(g, tile, dots, axis, <double*>row)
    else:
        blend_dots_as(g, tile, dots, axis, <float*>row)


cdef inline void weigh_corners(
    const Tile* tile, Corners* products, real* partial, const int dims, const int taps
) noexcept nogil:
    """Multiply out each corner's weight. A dropped corner's is -0, and no other."""
    cdef Vec[real] zero = Vec[real](0), weight, product
    cdef Mask[real] read, whole
    cdef int i, k, a, rest
    for i in range(vectors_in(tile, partial)):
        whole = zero == zero
        for k in range(corners_of(dims, taps)):
            product, read, rest = Vec[real](1), zero == zero, k
            for a in range(dims - 1, -1, -1):
                weight = (<const Vec[real]*>tile.weight[a * taps + rest % taps])[i]
                product, read, rest = product * weight, read & is_read(weight, zero), rest // taps
            (<Vec[real]*>products.row[k])[i] = select(read, product + zero, Vec[real](-0.0))
            whole = whole & read
        (<Vec[real]*>partial)[i] = keep(~whole, Vec[real](1))


cdef void weigh_corners_as(
    const Geometry* g, const Tile* tile, Corners* products, real* partial
) noexcept nogil:
    cdef int i
    if g.taps == 4:
        weigh_corners(tile, products, partial, 2, 4)
    elif g.taps == 2 and g.dims == 2:
        weigh_corners(tile, products, partial, 2, 2)
    elif g.taps == 2:
        weigh_corners(tile, products, partial, 3, 2)
    else:
        for i in range(tile.count):
            (<real*>products.row[0])[i], partial[i] = 1, 0
        for i in range(tile.outside_count):
            (<real*>products.row[0])[tile.outside[i]], partial[tile.outside[i]] = -0.0, 1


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
    const Geometry* g, const Tile* tile, const Corners* products, real* sums, Run slab,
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
    for i in range(products.touching_count):
        point = products.touching[i]
        offset = tile.offset[point]
        value = (<const real*>(gradient + point * pitch))[0]
        whole = offset >= slab.start and offset + reach < slab.stop
        if whole and not channel_lanes and distinct and value - value == 0:
            # A finite value adds 0 to a dropped corner. All loads go before any store.
            prefetch(<char*>sums + next_channel + reach, offset)
            for k in range(corners):
                totals[k] = ((<real*>(<char*>sums + offset + step[k]))[0]
                             + (<const real*>products.row[k])[point] * value)
            for k in range(corners):
                (<real*>(<char*>sums + offset + step[k]))[0] = totals[k]
            continue
        whole = whole and (<const real*>products.partial)[point] == 0
        for k in range(corners):
            weight = <const real*>products.row[k] + point
            if whole or (slab.start <= offset + step[k] < slab.stop
                         and not (weight[0] == 0 and signbit(weight[0]))):
                target = <real*>(<char*>sums + offset + step[k])
                if channel_lanes:
                    add_scaled(target, <const real*>(gradient + point * pitch), weight, channels)
                else:
                    target[0] += weight[0] * value


cdef inline void scatter_window(
    const Geometry* g, const Tile* tile, const Corners* products, real* sums,
    int64_t channel_stride, Run slab, Plane gradient, int64_t channels, bint channel_lanes,
    const int corners
) noexcept nogil:
    cdef int64_t channel
    if channel_lanes:
        scatter_points(g, tile, products, sums, slab, gradient.data, gradient.row, channels, 0,
                       corners, True)
        return
    for channel in range(channels):
        scatter_points(g, tile, products, <real*>(<char*>sums + channel * channel_stride), slab,
                       gradient.data + channel * gradient.col, sizeof(real), 1, channel_stride,
                       corners, False)


cdef void scatter_as(
    const Geometry* g, const Tile* tile, const Corners* products, real* sums,
    int64_t channel_stride, Run slab, Plane gradient, int64_t channels, bint channel_lanes
) noexcept nogil:
    if g.corners == 1:
        scatter_window(g, tile, products, sums, channel_stride, slab, gradient, channels,
                       channel_lanes, 1)
    elif g.corners == 4:
        scatter_window(g, tile, products, sums, channel_stride, slab, gradient, channels,
                       channel_lanes, 4)
    elif g.corners == 8:
        scatter_window(g, tile, products, sums, channel_stride, slab, gradient, channels,
                       channel_lanes, 8)
    else:
        scatter_window(g, tile, products, sums, channel_stride, slab, gradient, channels,
                       channel_lanes, 16)


cdef bint find_touching(
    const Geometry* g, const Tile* tile, Run slab, Corners* products
) noexcept nogil:
    """List the points that reach the slab, with no branch, and say whether there are any."""
    cdef int64_t low = slab.start - g.step[g.corners - 1]
    cdef int point, found = 0
    for point in range(tile.count):
        products.touching[found] = point
        found += <uint64_t>(tile.offset[point] - low) < <uint64_t>(slab.stop - low)
    products.touching_count = found
    return found


cdef inline void weigh(const Geometry* g, const Tile* tile, Corners* products) noexcept nogil:
    if g.double_weights:
        weigh_corners_as(g, tile, products, <double*>products.partial)
    else:
        weigh_corners_as(g, tile, products, <float*>products.partial)


cdef inline void scatter(
    const Geometry* g, const Tile* tile, const Corners* products, char* sums,
    int64_t channel_stride, Run slab, Plane gradient, int64_t channels, bint channel_lanes
) noexcept nogil:
    """Add the gradient, [point, channel], to the corners whose offset lies in the slab."""
    if g.double_weights:
        scatter_as(g, tile, products, <double*>sums, channel_stride, slab, gradient, channels,
                   channel_lanes)
    else:
        scatter_as(g, tile, products, <float*>sums, channel_stride, slab, gradient, channels,
                   channel_lanes)


cdef inline int64_t slabs_for(int64_t owners, int64_t pixels, int threads) noexcept nogil:
    """Slabs repeat work at their edges, so there are only enough to keep all threads busy."""
    if owners % threads == 0 or owners >= 4 * threads:
        return 1
    return min(pixels, ceil_div(threads, owners) if owners < threads else 2)
