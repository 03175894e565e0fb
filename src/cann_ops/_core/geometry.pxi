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

cdef enum Mode:
    LINEAR, NEAREST, CUBIC, LABEL

cdef enum Padding:
    ZEROS, BORDER, REFLECTION

cdef enum Units:
    # Pixels; or -1 to 1 between the outer pixels' centers (align_corners=True), or their edges.
    PIXELS, CENTERS, EDGES

cdef enum:
    # The including kernel defines TILE, the most points in one. Tiles live on the stack.
    ROW_LINES = (TILE >> 3) + 3  # a tile of doubles, two spare vectors, and no power of two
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

cdef struct Map:
    # An axis's position is sheet + down * row + shift + across * column.
    double sheet[3]
    double down[3]
    double shift[3]
    double across[3]
    int64_t first_row
    int64_t first_col
    int64_t cols

cdef struct Tile:
    Line position[3][ROW_LINES]  # coordinates, unless the field is read in place
    Line weight[MAX_SLOTS][ROW_LINES]  # [axis * taps + tap]
    Line slope[MAX_SLOTS][ROW_LINES]  # each weight's derivative by the position
    Line gain[3][ROW_LINES]  # the position's derivative by the coordinate
    Line missing[ROW_LINES]  # the weight that fell outside the input
    Line mask[ROW_LINES]  # a deformable convolution's factor on each sample
    int64_t offset[TILE + 16]
    int16_t outside[TILE + 16]  # the points that "nearest" found outside
    int outside_count
    int count
    # Coordinates are a row of the field for each axis, or the map, or the sum of both.
    const char* field[3]
    bint mapped
    Map map
    # The next tile's coordinates are fetched from memory while this one's are worked on.
    const char* upcoming[3]
    int64_t upcoming_size  # bytes to advance for each point


cdef void set_geometry(
    Geometry* g, int dims, const int64_t* sizes, const int64_t* strides, Mode mode,
    Padding padding, Units units
) noexcept nogil:
    cdef Axis* axis
    cdef int a, corner, rest
    g.mode, g.padding, g.units, g.dims = mode, padding, units, dims
    g.taps = 1 if mode == NEAREST else 4 if mode == CUBIC else 2
    g.corners = g.taps * g.taps * (g.taps if dims == 3 else 1)
    g.double_positions = g.double_weights = g.wants_slopes = g.wants_missing = False
    for a in range(dims):
        axis = &g.axis[a]
        axis.size, axis.stride = sizes[a], strides[a]
        axis.mirror_start = 0 if units == CENTERS else -0.5
        axis.mirror_span = axis.size - (units == CENTERS)
        axis.add, axis.scale, axis.shift = 0, 1, 0
        if units != PIXELS:
            axis.add, axis.scale, axis.shift = 1, axis.mirror_span / 2, -axis.mirror_start
        if padding == ZEROS or mode == CUBIC:
            axis.low, axis.high = -3, axis.size + 2  # from here on, every tap is outside
        else:
            axis.low, axis.high = 0, axis.size - 1
    for corner in range(g.corners):
        g.step[corner], rest = 0, corner
        for a in range(dims - 1, -1, -1):
            # On an axis shorter than the window, the dropped taps repeat its last pixel.
            g.step[corner] += min(rest % g.taps, sizes[a] - 1) * strides[a]
            rest //= g.taps


cdef void set_precision(Geometry* g, bint double_weights, bint double_positions) noexcept nogil:
    cdef int64_t extent = 0
    cdef int a
    for a in range(g.dims):
        extent += g.axis[a].size * magnitude(g.axis[a].stride)
    g.double_weights = double_weights
    # Offsets are summed in integers as wide as the positions.
    g.double_positions = double_weights or double_positions or extent >> 31 != 0


cdef inline int vectors_in(const Tile* tile, const real* row) noexcept nogil:
    """Rows are worked in whole vectors of floats, whatever their own type."""
    return round_up(tile.count, BYTES // 4) // lanes(row)


cdef inline void put(Line* row, int64_t at, Vec[real] values, bint doubles) noexcept nogil:
    store_reals(<char*>row + at * (8 if doubles else 4), doubles, values)


cdef inline double row_origin(const Map* map, int a, int64_t row) noexcept nogil:
    return map.sheet[a] + map.down[a] * (map.first_row + row) + map.shift[a]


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
    cdef Axis axis = g.axis[a]
    cdef int i
    for i in range(vectors_in(tile, row)):
        points[i] = mirror(&axis, in_pixels(&axis, points[i]), <Vec[real]*>tile.gain[a] + i)
    axis.add, axis.scale, axis.shift = 0, 1, 0
    return axis


cdef inline void locate_points(
    const Geometry* g, const Axis* axes, Tile* tile, real* first_row, const int dims,
    const bint has_field, const bint has_map, const bint nearest, const bint doubles,
    const bint extras
) noexcept nogil:
    """All axes in one pass, so that a position stays in registers until it is an offset."""
    cdef Vec[real] zero = Vec[real](0), one = Vec[real](1), dropped = Vec[real](-0.0)
    cdef Vec[real] p, whole, left, right, slid, gain, inside, index
    cdef Vec[real] add[3]
    cdef Vec[real] scale[3]
    cdef Vec[real] shift[3]
    cdef Vec[real] edge[3]
    cdef Vec[real] first[3]
    cdef Mask[real] stays
    cdef Strides[real] strides
    cdef const real* field[3]
    cdef const char* upcoming[3]
    cdef int64_t width = lanes(first_row), advance = tile.upcoming_size, row, at, stop
    cdef int64_t cols = tile.map.cols if has_map else tile.count
    cdef bint half_up = g.units == PIXELS, pads_zeros = g.padding == ZEROS
    cdef int a, lane, found = 0
    for a in range(dims):
        field[a], upcoming[a] = <const real*>tile.field[a], tile.upcoming[a]
        add[a], shift[a] = Vec[real](axes[a].add), Vec[real](axes[a].shift)
        scale[a] = Vec[real](tile.map.across[a] if has_map else axes[a].scale)
        edge[a] = Vec[real](axes[a].size - 1)
        strides.set(a, axes[a].stride)
    for row in range(tile.count // cols):
        if has_map:
            index = count_from(Vec[real](tile.map.first_col))
            for a in range(dims):
                add[a] = Vec[real](row_origin(&tile.map, a, row))
        at, stop = row * cols, (row + 1) * cols
        while at < stop:
            inside, stays = one, zero == zero
            for a in range(dims):
                if has_field:
                    prefetch(upcoming[a], at * advance)
                if not has_map:
                    p = (load(field[a] + at) + add[a]) * scale[a] - shift[a]
                elif has_field:
                    p = index * scale[a] + add[a] + load(field[a] + at)
                else:
                    p = index * scale[a] + add[a]
                if nearest:
                    p = floor(p + Vec[real](0.5)) if half_up else round_even(p)
                    first[a] = clamp(p, zero, edge[a])
                    stays = (first[a] == p) & stays
                    continue
                if all_within(p, edge[a]):
                    first[a] = floor(p)
                    right = p - first[a]
                    left = one - right
                    stays = zero == zero
                else:
                    p = clamp(p, Vec[real](axes[a].low), Vec[real](axes[a].high))
                    whole = floor(p)
                    right = p - whole
                    left = one - right
                    first[a] = clamp(whole, zero, Vec[real](max(axes[a].size - 2, 0)))
                    stays = whole == first[a]
                    slid = select(stays, left, select(whole + one == first[a], right, dropped))
                    right = select(stays, right, select(whole - one == first[a], left, dropped))
                    left, right = slid, right if axes[a].size > 1 else dropped
                    inside = inside * (left + right)  # exactly 1 where nothing is dropped
                put(tile.weight[2 * a], at, left, doubles)
                put(tile.weight[2 * a + 1], at, right, doubles)
                if extras and g.wants_slopes:
                    gain = load(<real*>tile.gain[a] + at) if g.padding == REFLECTION else scale[a]
                    gain = keep((p > Vec[real](axes[a].low)) & (p < Vec[real](axes[a].high)), gain)
                    put(tile.gain[a], at, gain, doubles)
                    put(tile.slope[2 * a], at, select(stays, -one, one), doubles)
                    put(tile.slope[2 * a + 1], at, select(stays, one, -one), doubles)
            if nearest and pads_zeros and bitmask(~stays):
                for lane in range(min(width, stop - at)):
                    tile.outside[found] = at + lane
                    found += bitmask(~stays) >> lane & 1
            if extras and g.wants_missing:
                put(tile.missing, at, one - inside, doubles)
            strides.store_offsets(tile.offset + at, first, dims)
            if has_map:
                index = index + Vec[real](width)
            at += width
    tile.outside_count = found


cdef inline void locate_as_wanted(
    const Geometry* g, const Axis* axes, Tile* tile, real* first_row, const bint has_field,
    const bint has_map, const int dims
) noexcept nogil:
    cdef bint doubles = real is double and g.double_weights
    if g.mode == NEAREST:
        locate_points(g, axes, tile, first_row, dims, has_field, has_map, True, False, False)
    elif g.wants_slopes or g.wants_missing:
        locate_points(g, axes, tile, first_row, dims, has_field, has_map, False, doubles, True)
    elif doubles:
        locate_points(g, axes, tile, first_row, dims, has_field, has_map, False, True, False)
    else:
        locate_points(g, axes, tile, first_row, dims, has_field, has_map, False, False, False)


cdef inline void locate_sources(
    const Geometry* g, const Axis* axes, Tile* tile, real* first_row, const int dims
) noexcept nogil:
    if not tile.mapped:
        locate_as_wanted(g, axes, tile, first_row, True, False, dims)
    elif real is double and tile.field[0] == NULL:
        locate_as_wanted(g, axes, tile, first_row, False, True, dims)
    else:
        locate_as_wanted(g, axes, tile, first_row, True, True, dims)


include "cubic.pxi"


cdef void locate_rows(const Geometry* g, Tile* tile, real* first_row) noexcept nogil:
    cdef Axis axes[3]
    cdef real* row
    cdef int a
    for a in range(g.dims):
        row, axes[a] = <real*>tile.position[a], g.axis[a]
        store(row + tile.count, Vec[real](0))
        store(row + tile.count + lanes(row), Vec[real](0))
        if g.padding == REFLECTION and g.mode != CUBIC:
            axes[a] = reflect(g, a, tile, row)
    if g.mode == CUBIC:
        locate_bicubic(g, tile, first_row)
    elif g.dims == 2:
        locate_sources(g, axes, tile, first_row, 2)
    else:
        locate_sources(g, axes, tile, first_row, 3)
    # Lanes past the last point must read inside the input too.
    memset(tile.offset + tile.count, 0, 2 * BYTES)


cdef inline bint reads_sources(const Geometry* g) noexcept nogil:
    """Whether the tile's field and map may stand in for positions in its own rows."""
    return g.mode != CUBIC and g.padding != REFLECTION


cdef inline void locate(const Geometry* g, Tile* tile) noexcept nogil:
    """Turn the tile's coordinates into offsets and weights."""
    if g.double_positions:
        locate_rows(g, tile, <double*>tile.position)
    else:
        locate_rows(g, tile, <float*>tile.position)
