# The sampler's blends: lanes are points when channels are few, and channels when they are many.
# Between the two, three or four consecutive channels of each point share a load.
#
# All do the same operations in the same order, so the choice never changes a bit.

cdef enum:
    LOOK_AHEAD = 4  # points

cdef struct Blend:
    const Geometry* geometry
    const Tile* tile
    bint ignores_zero_weights
    bint careful  # set once a NaN was met, since more will follow
    double fill
    # What will be blended next, to be fetched meanwhile.
    const Tile* next_tile
    const char* next_x


cdef inline bint is_scattered(const Geometry* g, const Tile* tile) noexcept nogil:
    """Whether neighbouring points, by a sample of them, have windows far apart."""
    cdef int64_t slowest = 0
    cdef int i, far = 0
    for i in range(g.dims):
        slowest = max(slowest, magnitude(g.axis[i].stride))
    for i in range(min(tile.count - 1, 4)):
        far += magnitude(tile.offset[i + 1] - tile.offset[i]) > 2 * slowest
    return far >= 2


cdef inline Vec[stored] with_fill(
    Vec[stored] value, Vec[stored] fill, Vec[stored] missing
) noexcept nogil:
    return select(missing > Vec[stored](0), fma(fill, missing, value), value)


cdef inline bint blend_point_lanes(
    const Blend* blend, const stored* x, char* target, int64_t pitch, const int dims,
    const int taps, const Pairing pairing, const bint careful
) noexcept nogil:
    """Write a row of points for each channel of the pairing; say whether any came out NaN."""
    cdef const Tile* tile = blend.tile
    cdef int corners = corners_of(dims, taps), width = lanes(x), k, channel
    cdef int far = corners // 2 - 1 if pairing == FIRST_AXIS else corners - taps
    cdef int fetches = width if sizeof(stored) > 1 else width // 2
    cdef bint scattered = is_scattered(blend.geometry, tile)
    cdef bint in_quads = has_quads(x) and channels_of(pairing) > 2
    cdef int64_t at = 0, count = tile.count
    cdef const int64_t* next_offset = &blend.next_tile.offset[0]
    cdef const char* next_x = blend.next_x
    cdef bint fills = blend.geometry.wants_missing
    cdef int64_t step[MAX_CORNERS]
    cdef Vec[stored] values[2 * MAX_CORNERS]
    cdef Vec[stored] weights[MAX_SLOTS]
    cdef Vec[stored] zero_too = Vec[stored](-0.0 if blend.ignores_zero_weights else 0.0)
    cdef Vec[stored] result
    cdef Mask[stored] not_numbers = zero_too != zero_too
    for k in range(corners):
        step[k] = blend.geometry.step[k]
    while at < count:
        # Only a window's last row is new to the cache. Scattered windows are new throughout, and
        # their own loads keep the memory busy.
        if not scattered:
            for k in range(fetches):
                prefetch(next_x + step[far], next_offset[at + k * width // fetches])
        for k in range(dims * taps):
            weights[k] = load_real(<const Real[stored]*>tile.weight[k] + at)
        if in_quads:
            blend_quads(x, step, tile.offset + at, weights, values, channels_of(pairing), dims,
                        taps)
        else:
            gather_corners(x, step, tile.offset + at, values, corners, pairing)
        for channel in range(channels_of(pairing)):
            result = values[channel] if in_quads else blend_corners(
                values + channel * corners, weights, weights, dims, taps, careful, zero_too)
            not_numbers = not_numbers | (result != result)
            if fills:
                result = with_fill(result, Vec[stored](blend.fill),
                                   load_real(<const Real[stored]*>tile.missing + at))
            store_some(<stored*>(target + channel * pitch) + at, result, count - at)
        at += width
    return can_be_nan(x) and bitmask(not_numbers)


cdef inline bint blend_channel_lanes(
    const Blend* blend, const stored* x, char* target, int64_t pitch, int64_t channels,
    const int dims, const int taps, const bint careful
) noexcept nogil:
    """Write a row of channels, at least a vector's worth, for each point."""
    cdef const Tile* tile = blend.tile
    cdef int corners = corners_of(dims, taps), width = lanes(x), k
    cdef int64_t point, at, last = channels - width, count = tile.count
    cdef bint fills = blend.geometry.wants_missing
    cdef bint scattered = is_scattered(blend.geometry, tile)
    cdef const stored* pixel
    cdef const int64_t* next_offset = &blend.next_tile.offset[0]
    cdef const char* next_x = blend.next_x
    cdef int64_t step[MAX_CORNERS]
    cdef Vec[stored] values[2 * MAX_CORNERS]
    cdef Vec[stored] weights[MAX_SLOTS]
    cdef Vec[stored] zero_too = Vec[stored](-0.0 if blend.ignores_zero_weights else 0.0)
    cdef Vec[stored] result
    cdef Mask[stored] not_numbers = zero_too != zero_too
    for k in range(corners):
        step[k] = blend.geometry.step[k]
    for point in range(count):
        pixel = shifted(x, tile.offset[point])
        prefetch(next_x + step[corners - 1], next_offset[point])
        if scattered:
            for k in range(corners):
                prefetch(shifted(x, step[k]), tile.offset[point + LOOK_AHEAD])
        for k in range(dims * taps):
            weights[k] = broadcast(<const Real[stored]*>tile.weight[k] + point)
        at = 0
        while True:
            for k in range(corners):
                values[k] = load(shifted(pixel + at, step[k]))
            result = blend_corners(values, weights, weights, dims, taps, careful, zero_too)
            not_numbers = not_numbers | (result != result)
            if fills:
                result = with_fill(result, Vec[stored](blend.fill),
                                   broadcast(<const Real[stored]*>tile.missing + point))
            store(<stored*>target + at, result)
            if at == last:
                break
            at = min(at + width, last)  # the last vector overlaps the one before
        target += pitch
    return can_be_nan(x) and bitmask(not_numbers)


cdef inline bint blend_paired(
    const Blend* blend, const stored* x, char* target, int64_t pitch, Pairing pairing,
    const int dims, const int taps
) noexcept nogil:
    if pairing == LAST_AXIS:
        return blend_point_lanes(blend, x, target, pitch, dims, taps, LAST_AXIS, False)
    if taps == 2 and pairing == FIRST_AXIS:
        return blend_point_lanes(blend, x, target, pitch, dims, taps, FIRST_AXIS, False)
    if taps == 2 and pairing == TWO_CHANNELS:
        return blend_point_lanes(blend, x, target, pitch, dims, taps, TWO_CHANNELS, False)
    if taps == 2 and (has_quads(x) or sizeof(stored) == 1) and pairing == THREE_CHANNELS:
        return blend_point_lanes(blend, x, target, pitch, dims, taps, THREE_CHANNELS, False)
    if taps == 2 and has_quads(x) and pairing == FOUR_CHANNELS:
        return blend_point_lanes(blend, x, target, pitch, dims, taps, FOUR_CHANNELS, False)
    return blend_point_lanes(blend, x, target, pitch, dims, taps, ALONE, False)


cdef inline void blend_points(
    Blend* blend, const stored* x, char* target, int64_t pitch, Pairing pairing, const int dims,
    const int taps
) noexcept nogil:
    cdef int channel
    if not blend.careful:
        blend.careful = blend_paired(blend, x, target, pitch, pairing, dims, taps)
    if not (can_be_nan(x) and blend.careful):
        return
    # Each pairing is a loop to compile, so only the usual one has a careful form.
    if pairing == LAST_AXIS:
        blend_point_lanes(blend, x, target, pitch, dims, taps, LAST_AXIS, True)
        return
    for channel in range(channels_of(pairing)):
        blend_point_lanes(blend, x + channel, target + channel * pitch, 0, dims, taps, ALONE, True)


cdef inline void blend_channels(
    Blend* blend, const stored* x, char* target, int64_t pitch, int64_t channels, const int dims,
    const int taps
) noexcept nogil:
    if not blend.careful:
        blend.careful = blend_channel_lanes(blend, x, target, pitch, channels, dims, taps, False)
    if can_be_nan(x) and blend.careful:
        blend_channel_lanes(blend, x, target, pitch, channels, dims, taps, True)
