# Note [Geometry]
#
# Sampling is separable. Along each axis a point reads a window of 1, 2 or 4 consecutive pixels
# (its taps), each with a weight. This step turns a tile of coordinates into one byte offset a
# point, that of the window's first corner, and the weights: once for all channels.
#
# A window never leaves the input. At an edge it is slid inside, and its weights move to the
# pixels that they belong to. A pixel that the point must not read gets the weight -0.0, which no
# real weight has. So whatever a coordinate holds, the blend tests no bounds and stays in the array.
#
# Coordinates are scaled with unfused operations in PyTorch's order, so that ties fall alike.

from libc.math cimport NAN

cdef enum Mode:
    LINEAR, NEAREST, CUBIC, LABEL

cdef enum Padding:
    ZEROS, BORDER, REFLECTION

cdef enum Units:
    PIXELS, CENTERS, CORNERS  # or -1 to 1 between the outer pixels' centers, or their corners

cdef enum:
    TILE = 256  # points
    ROW_LINES = 35  # a tile of doubles, two spare vectors, and no power of two
    ROW_BYTES = ROW_LINES * LINE
    MAX_SLOTS = 8  # weights a point
    MAX_CORNERS = 16

cdef struct Axis:
    int64_t size
    int64_t stride
    double add  # position = (coordinate + add) * scale - shift
    double scale
    double shift
    double low  # positions are clamped to these; NaN becomes low
    double high
    double mirror_start
    double mirror_span

cdef struct Geometry:
    Mode mode
    Padding padding
    Units units
    int dims
    int taps
    int corners
    bint double_positions
    bint double_weights
    bint wants_slopes
    bint wants_missing
    Axis axis[3]  # in array order
    int64_t step[MAX_CORNERS]  # bytes from a window's first corner to each, last axis fastest

cdef struct Tile:
    Line position[3][ROW_LINES]  # coordinates on the way in, then each window's first index
    Line weight[MAX_SLOTS][ROW_LINES]  # [axis * taps + tap]
    Line slope[MAX_SLOTS][ROW_LINES]  # each weight's derivative by the position
    Line gain[3][ROW_LINES]  # the position's derivative by the coordinate
    Line missing[ROW_LINES]  # the weight that fell outside the input
    Line spare[ROW_LINES]
    int64_t offset[TILE + 16]
    int16_t outside[TILE + 16]  # the points that "nearest" found outside
    int outside_count
    int count


cdef void set_strides(Geometry* g, const int64_t* strides) noexcept nogil:
    cdef int a, corner, rest
    for a in range(g.dims):
        g.axis[a].stride = strides[a]
    for corner in range(g.corners):
        g.step[corner], rest = 0, corner
        for a in range(g.dims - 1, -1, -1):
            # On an axis shorter than the window, the dropped taps repeat its last pixel.
            g.step[corner] += min(rest % g.taps, g.axis[a].size - 1) * strides[a]
            rest //= g.taps


cdef void set_geometry(
    Geometry* g, int dims, const int64_t* sizes, const int64_t* strides, Mode mode,
    Padding padding, Units units
) noexcept nogil:
    cdef Axis* axis
    cdef int a
    g.mode, g.padding, g.units, g.dims = mode, padding, units, dims
    g.taps = 1 if mode == NEAREST else 4 if mode == CUBIC else 2
    g.corners = g.taps * g.taps * (g.taps if dims == 3 else 1)
    g.double_positions = g.double_weights = g.wants_slopes = g.wants_missing = False
    for a in range(dims):
        axis = &g.axis[a]
        axis.size = sizes[a]
        axis.mirror_start = 0 if units == CENTERS else -0.5
        axis.mirror_span = axis.size - (units == CENTERS)
        axis.add, axis.scale, axis.shift = 0, 1, 0
        if units != PIXELS:
            axis.add, axis.scale, axis.shift = 1, axis.mirror_span / 2, -axis.mirror_start
        if padding == ZEROS or mode == CUBIC:
            axis.low, axis.high = -3, axis.size + 2  # from here on, every tap is outside
        else:
            axis.low, axis.high = 0, axis.size - 1
    set_strides(g, strides)


cdef inline int vectors_in(const Tile* tile, const real* row) noexcept nogil:
    """Rows are worked in whole vectors of floats, whatever their own type."""
    return round_up(tile.count, BYTES // 4) // lanes(row)


cdef inline void put(Line* row, int vector, Vec[real] values, bint doubles) noexcept nogil:
    store_reals(<char*>row + vector * (BYTES // sizeof(real)) * (8 if doubles else 4), doubles,
                values)


cdef inline Vec[real] in_pixels(const Axis* axis, Vec[real] coordinate) noexcept nogil:
    return (coordinate + Vec[real](axis.add)) * Vec[real](axis.scale) - Vec[real](axis.shift)


cdef inline Vec[real] mirror(const Axis* axis, Vec[real] p, Vec[real]* gain) noexcept nogil:
    """Reflect into the axis's span. A non-finite position, or a span of 0, gives NaN."""
    cdef Vec[real] start = Vec[real](axis.mirror_start), span = Vec[real](axis.mirror_span)
    cdef Vec[real] distance = absolute(p - start)
    cdef Vec[real] flips = floor(distance / span)
    cdef Vec[real] rest = distance - flips * span, pairs = flips * Vec[real](0.5)
    cdef Mask[real] odd = floor(pairs) != pairs
    gain[0] = select(odd ^ (p < start), -Vec[real](axis.scale), Vec[real](axis.scale))
    return select(odd, span - rest, rest) + start


cdef Axis reflect(const Geometry* g, int a, Tile* tile, real* row) noexcept nogil:
    """Replace coordinates by reflected positions, and give the axis that takes those."""
    cdef Vec[real]* points = <Vec[real]*>row
    cdef Vec[real]* gains = <Vec[real]*>tile.spare
    cdef Axis axis = g.axis[a]
    cdef int i
    for i in range(vectors_in(tile, row)):
        points[i] = mirror(&axis, in_pixels(&axis, points[i]), gains + i)
    axis.add, axis.scale, axis.shift = 0, 1, 0
    return axis


cdef inline void locate_linear(
    const Geometry* g, Axis axis, int a, Tile* tile, real* row, const bint doubles,
    const bint extras
) noexcept nogil:
    cdef Vec[real]* points = <Vec[real]*>row
    cdef Vec[real]* spare = <Vec[real]*>tile.spare
    cdef Vec[real] zero = Vec[real](0), one = Vec[real](1), dropped = Vec[real](-0.0)
    cdef Vec[real] low = Vec[real](axis.low), high = Vec[real](axis.high)
    cdef Vec[real] last = Vec[real](max(axis.size - 2, 0))
    cdef Vec[real] p, whole, first, left, right, slid, gain
    cdef Mask[real] stays
    cdef unsigned never_slid = (1u << lanes(row)) - 1 if axis.size > 1 else ~0u
    cdef int i
    for i in range(vectors_in(tile, row)):
        p = clamp(in_pixels(&axis, points[i]), low, high)
        whole = floor(p)
        right = p - whole
        left = one - right
        first = clamp(whole, zero, last)
        points[i] = first
        stays = whole == first
        if bitmask(stays) != never_slid:
            slid = select(stays, left, select(whole + one == first, right, dropped))
            right = select(stays, right, select(whole - one == first, left, dropped))
            left = slid
            if axis.size == 1:
                right = dropped
        put(tile.weight[2 * a], i, left, doubles)
        put(tile.weight[2 * a + 1], i, right, doubles)
        if extras and g.wants_slopes:
            gain = spare[i] if g.padding == REFLECTION else Vec[real](axis.scale)
            put(tile.gain[a], i, keep((p > low) & (p < high), gain), doubles)
            put(tile.slope[2 * a], i, select(stays, -one, one), doubles)
            put(tile.slope[2 * a + 1], i, select(stays, one, -one), doubles)
        if extras and g.wants_missing:
            # Inside the input, left + right is exactly 1.
            spare[i] = (left + right) * (spare[i] if a else one)
            put(tile.missing, i, one - spare[i], doubles)


cdef void locate_nearest(const Geometry* g, Axis axis, Tile* tile, real* row) noexcept nogil:
    """An index outside the input becomes NaN."""
    cdef Vec[real]* points = <Vec[real]*>row
    cdef Vec[real] low = Vec[real](axis.low), high = Vec[real](axis.high)
    cdef Vec[real] zero = Vec[real](0), last = Vec[real](axis.size - 1), p
    cdef bint half_up = g.units == PIXELS
    cdef int i
    for i in range(vectors_in(tile, row)):
        p = clamp(in_pixels(&axis, points[i]), low, high)
        p = floor(p + Vec[real](0.5)) if half_up else round_even(p)
        points[i] = select(p == clamp(p, zero, last), p, Vec[real](NAN))


cdef inline void cubic_weights(Vec[real] t, Vec[real]* weights, Vec[real]* slopes) noexcept nogil:
    """Keys's kernel with A = -0.75, at distances 1 + t, t, 1 - t and 2 - t."""
    cdef Vec[real] one = Vec[real](1), a = Vec[real](-0.75), u = one - t
    # Adding 0 turns a weight of -0 into +0.
    weights[0] = a * t * u * u + Vec[real](0)
    weights[1] = (Vec[real](1.25) * t - Vec[real](2.25)) * t * t + one
    weights[2] = (Vec[real](1.25) * u - Vec[real](2.25)) * u * u + one
    weights[3] = a * t * t * u + Vec[real](0)
    slopes[0] = a * u * (u - t - t)
    slopes[1] = (Vec[real](3.75) * t - Vec[real](4.5)) * t
    slopes[2] = (Vec[real](4.5) - Vec[real](3.75) * u) * u
    slopes[3] = a * t * (u + u - t)


cdef Vec[real] fold_taps(
    const Geometry* g, const Axis* axis, Vec[real] whole, Vec[real]* weights, Vec[real]* slopes
) noexcept nogil:
    """Pad each cubic tap, add its weight to the pixel it lands on, and give the first index."""
    cdef Vec[real] zero = Vec[real](0), first = Vec[real](max(axis.size - 4, 0)), gain
    cdef Vec[real] index[4]
    cdef Vec[real] tap_weights[4]
    cdef Vec[real] tap_slopes[4]
    cdef Mask[real] lands, used
    cdef int tap, slot
    for tap in range(4):
        tap_weights[tap], tap_slopes[tap] = weights[tap], slopes[tap]
        index[tap] = whole + Vec[real](tap - 1)
        if g.padding == REFLECTION:
            index[tap] = mirror(axis, index[tap], &gain)
        if g.padding != ZEROS:
            index[tap] = clamp(index[tap], zero, Vec[real](axis.size - 1))
        first = clamp(index[tap], zero, first)
    for slot in range(4):
        weights[slot] = slopes[slot] = zero
        used = zero != zero
        for tap in range(4 if slot < axis.size else 0):
            lands = index[tap] == first + Vec[real](slot)
            weights[slot] = weights[slot] + keep(lands, tap_weights[tap])
            slopes[slot] = slopes[slot] + keep(lands, tap_slopes[tap])
            used = used | lands
        weights[slot] = select(used, weights[slot], Vec[real](-0.0))
    return first


cdef void locate_cubic(const Geometry* g, int a, Tile* tile, real* row) noexcept nogil:
    cdef Vec[real]* points = <Vec[real]*>row
    cdef Axis axis = g.axis[a]
    cdef Vec[real] zero = Vec[real](0), one = Vec[real](1), last = Vec[real](axis.size - 3)
    cdef Vec[real] low = Vec[real](axis.low), high = Vec[real](axis.high)
    cdef Vec[real] period = Vec[real](2 * axis.mirror_span), p, whole
    cdef Vec[real] weights[4]
    cdef Vec[real] slopes[4]
    cdef Mask[real] moves
    cdef int i, tap
    for i in range(vectors_in(tile, row)):
        p = in_pixels(&axis, points[i])
        if g.padding == REFLECTION:
            moves = p - p == zero  # finite
            p = keep(moves, p)
        else:
            moves = (p > low) & (p < high)
            p = clamp(p, low, high)
        whole = floor(p)
        cubic_weights(p - whole, weights, slopes)
        if g.padding == REFLECTION:
            # Within one period the four taps are distinct numbers, however far out the point is.
            whole = clamp(whole - floor(whole / period) * period, zero, period)
        if bitmask((whole < one) | (whole > last)):
            points[i] = fold_taps(g, &axis, whole, weights, slopes)
        else:
            points[i] = whole - one
        for tap in range(4):
            put(tile.weight[4 * a + tap], i, weights[tap], g.double_weights)
        if g.wants_slopes:
            put(tile.gain[a], i, keep(moves, Vec[real](axis.scale)), g.double_weights)
            for tap in range(4):
                put(tile.slope[4 * a + tap], i, slopes[tap], g.double_weights)


cdef inline void sum_offsets(
    const Geometry* g, Tile* tile, const real* first_row, const int dims, const bint nearest
) noexcept nogil:
    """Doubles hold any offset exactly, so one path serves arrays of every size."""
    cdef Vec[double] bias = Vec[double](INTEGER_BIAS), total
    cdef Vec[double] strides[3]
    cdef int width = BYTES // 8, found = 0, i, a, lane
    cdef unsigned outside
    for a in range(dims):
        strides[a] = Vec[double](g.axis[a].stride)
    for i in range(vectors_in(tile, <double*>NULL)):
        total = bias
        for a in range(dims):
            total = fma(load_doubles(<const real*>(<const char*>first_row + a * ROW_BYTES)
                                     + i * width), strides[a], total)
        outside = bitmask(total != total) if nearest else 0
        if outside:
            total = select(total != total, bias, total)
            for lane in range(width):
                tile.outside[found] = i * width + lane
                found += outside >> lane & 1
        store_unbiased(tile.offset + i * width, total)
    while found and tile.outside[found - 1] >= tile.count:
        found -= 1
    tile.outside_count = found


cdef void locate_rows(const Geometry* g, Tile* tile, real* first_row) noexcept nogil:
    cdef bint doubles = real is double and g.double_weights
    cdef real* row
    cdef Axis axis
    cdef int a
    for a in range(g.dims):
        row = <real*>tile.position[a]
        store(row + tile.count, Vec[real](0))
        store(row + tile.count + lanes(row), Vec[real](0))
        if g.mode == CUBIC:
            locate_cubic(g, a, tile, row)
            continue
        axis = reflect(g, a, tile, row) if g.padding == REFLECTION else g.axis[a]
        if g.mode == NEAREST:
            locate_nearest(g, axis, tile, row)
        elif g.wants_slopes or g.wants_missing:
            locate_linear(g, axis, a, tile, row, doubles, True)
        elif doubles:
            locate_linear(g, axis, a, tile, row, True, False)
        else:
            locate_linear(g, axis, a, tile, row, False, False)
    if g.mode == NEAREST:
        if g.dims == 2:
            sum_offsets(g, tile, first_row, 2, True)
        else:
            sum_offsets(g, tile, first_row, 3, True)
    elif g.dims == 2:
        sum_offsets(g, tile, first_row, 2, False)
    else:
        sum_offsets(g, tile, first_row, 3, False)


cdef inline void locate(const Geometry* g, Tile* tile) noexcept nogil:
    """Turn the tile's coordinates into offsets and weights."""
    if g.double_positions:
        locate_rows(g, tile, <double*>tile.position)
    else:
        locate_rows(g, tile, <float*>tile.position)
