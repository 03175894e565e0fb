# The gradient of a coordinate.
#
# It needs only each corner's dot product with the incoming gradient, over the channels. Those are
# gathered first, and then blended like samples, with slopes for weights.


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
        for k in range(lanes(x) // 2):
            prefetch(shifted(x, next_channel + step[corners - 1]),
                     tile.offset[i * lanes(x) + 2 * k])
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
