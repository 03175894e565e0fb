# Samples from a stencil of two taps an axis, whose window fits the registers.
#
# Lanes are points when channels are few, and channels when they are many. Between the two, up to
# four consecutive channels of each point share a load. All do the same operations in the same
# order, so the choice never changes a bit.

from libc.stdint cimport int64_t, uint8_t

from base.numbers cimport ceil_div
from base.types cimport stored
from sampling.coords.geometry cimport Geometry, corners_of
from sampling.interp.gather cimport (
    ALONE, FIRST_AXIS, FOUR_CHANNELS, LAST_AXIS, RGBA_PAIR, RGB_PAIR, THREE_CHANNELS, TWO_CHANNELS,
    Pairing, Reading, blend_corners, channels_of, gather_corners, is_common, is_scattered, shifted
)
from sampling.weights.stencil cimport Stencil
from simd.tuning cimport FETCH_SPACING, POINTS_AHEAD
from simd.vectors cimport (
    Mask, Real, Vec, bitmask, broadcast, can_be_nan, gather_quads, lanes, load, load_real, prefetch,
    spread_in_quads, store, store_real, store_some, store_some_real, transpose_quads
)


cdef inline bint loads_quads(const stored* x) noexcept nogil:
    """Whether three or four channels of this type are loaded as one. See simd/quads.h."""
    return can_be_nan(x) and sizeof(stored) <= 4


cdef inline bint has_last_corner(const Geometry* g, int64_t itemsize) noexcept nogil:
    """Whether a window's last corner lies at least an element beyond every other."""
    cdef int a
    for a in range(g.dims):
        if g.axis[a].stride < itemsize or g.axis[a].length < 2:
            return False
    return True


cdef inline Pairing channel_pairing(
    const Geometry* g, const stored* x, int64_t left
) noexcept nogil:
    """Take as many of the consecutive channels that are left as one load can fetch."""
    if not is_common(x):
        return ALONE
    if stored is uint8_t and g.dims == 2 and left in (3, 4) and g.axis[1].stride == left:
        return RGB_PAIR if left == 3 else RGBA_PAIR
    if loads_quads(x) and left >= 4:
        return FOUR_CHANNELS
    if loads_quads(x) and left == 3 and has_last_corner(g, sizeof(stored)):
        return THREE_CHANNELS
    if sizeof(stored) == 1 and left not in (1, 2, 4):
        return THREE_CHANNELS
    return TWO_CHANNELS if left > 1 else ALONE


cdef inline void blend_quads(
    const stored* x, const int64_t* step, const int64_t* offsets, const Vec[stored]* weights,
    Vec[stored]* results, const int channels, const int dims
) noexcept nogil:
    """Blend three or four consecutive channels, with one load a corner and without care."""
    cdef Vec[stored] values[8]
    cdef Vec[stored] spread[6]
    cdef int corners = corners_of(dims, 2), point, k
    for point in range(4):
        for k in range(corners):
            # A load of three channels takes a fourth element, from between the corners.
            values[k] = gather_quads(shifted(x, step[k]), offsets + point,
                                     channels == 3 and k == corners - 1)
        for k in range(2 * dims):
            spread[k] = spread_in_quads(weights[k], point)
        results[point] = blend_corners(values, spread, spread, dims, 2, False, Vec[stored](0))
    transpose_quads(results)


cdef inline bint blend_point_lanes(
    const Reading* reading, const stored* x, char* target, int64_t pitch, const int dims,
    const Pairing pairing, const bint nan_safe
) noexcept nogil:
    """Write a row of points for each channel of the pairing; say whether any came out NaN."""
    cdef const Stencil* stencil = reading.stencil
    cdef int corners = corners_of(dims, 2), width = lanes(x), k, channel
    cdef int last_row = corners // 2 - 1 if pairing == FIRST_AXIS else corners - 2
    cdef int spacing = FETCH_SPACING // 2 if dims == 3 and sizeof(stored) > 2 else FETCH_SPACING
    cdef bint scattered = is_scattered(reading.geometry, stencil)
    cdef bint in_quads = loads_quads(x) and channels_of(pairing) > 2
    cdef int64_t at = 0, count = stencil.count
    cdef const int64_t* next_offset = &reading.next_stencil.offset[reading.phase % spacing]
    cdef const char* next_x = reading.next_x
    cdef bint narrows = sizeof(stored) <= 2 and reading.narrows
    cdef char* row
    cdef int64_t step[8]
    cdef Vec[stored] values[3 * 8]
    cdef Vec[stored] weights[6]
    cdef Vec[stored] zero_too = Vec[stored](-0.0 if reading.exact else 0.0)
    cdef Vec[stored] result
    cdef Mask[stored] not_numbers = zero_too != zero_too
    for k in range(corners):
        step[k] = reading.geometry.step[k]
    while at < count:
        # Only a window's last row is new to the cache. Scattered windows are new throughout, and
        # their own loads keep the memory busy.
        if not scattered:
            for k in range(ceil_div(width, spacing)):
                prefetch(next_x + step[last_row], next_offset[at + k * spacing])
        for k in range(2 * dims):
            weights[k] = load_real(<const Real[stored]*>&stencil.weight[k] + at)
        if in_quads:
            blend_quads(x, step, stencil.offset + at, weights, values, channels_of(pairing), dims)
        else:
            gather_corners(x, step, stencil.offset + at, values, corners, pairing)
        for channel in range(channels_of(pairing)):
            result = values[channel] if in_quads else blend_corners(
                values + channel * corners, weights, weights, dims, 2, nan_safe, zero_too)
            not_numbers = not_numbers | (result != result)
            row = target + channel * pitch
            if narrows:
                store_some(<stored*>row + at, result, count - at)
            else:
                store_some_real(<Real[stored]*>row + at, result, count - at)
        at += width
    return can_be_nan(x) and bitmask(not_numbers)


cdef inline bint blend_channel_lanes(
    const Reading* reading, const stored* x, char* target, int64_t pitch, int64_t channels,
    const int dims, const bint nan_safe
) noexcept nogil:
    """Write a row of channels, at least a vector's worth, for each point."""
    cdef const Stencil* stencil = reading.stencil
    cdef int corners = corners_of(dims, 2), width = lanes(x), k
    cdef int64_t point, at, last = channels - width, count = stencil.count
    cdef bint narrows = (stored is not float and stored is not double) and reading.narrows
    cdef bint scattered = is_scattered(reading.geometry, stencil)
    cdef const stored* pixel
    cdef const int64_t* next_offset = &reading.next_stencil.offset[0]
    cdef const char* next_x = reading.next_x
    cdef int64_t step[8]
    cdef Vec[stored] values[8]
    cdef Vec[stored] weights[6]
    cdef Vec[stored] zero_too = Vec[stored](-0.0 if reading.exact else 0.0)
    cdef Vec[stored] result
    cdef Mask[stored] not_numbers = zero_too != zero_too
    for k in range(corners):
        step[k] = reading.geometry.step[k]
    for point in range(count):
        pixel = shifted(x, stencil.offset[point])
        prefetch(next_x + step[corners - 1], next_offset[point])
        if scattered:
            for k in range(corners):
                prefetch(shifted(x, step[k]), stencil.offset[point + POINTS_AHEAD])
        for k in range(2 * dims):
            weights[k] = broadcast(<const Real[stored]*>&stencil.weight[k] + point)
        at = 0
        while True:
            for k in range(corners):
                values[k] = load(shifted(pixel + at, step[k]))
            result = blend_corners(values, weights, weights, dims, 2, nan_safe, zero_too)
            not_numbers = not_numbers | (result != result)
            if narrows:
                store(<stored*>target + at, result)
            else:
                store_real(<Real[stored]*>target + at, result)
            if at == last:
                break
            at = min(at + width, last)  # the last vector overlaps the one before
        target += pitch
    return can_be_nan(x) and bitmask(not_numbers)


cdef inline bint blend_paired(
    const Reading* reading, const stored* x, char* target, int64_t pitch, Pairing pairing,
    const int dims
) noexcept nogil:
    if pairing == LAST_AXIS:
        return blend_point_lanes(reading, x, target, pitch, dims, LAST_AXIS, False)
    if is_common(x) and pairing == FIRST_AXIS:
        return blend_point_lanes(reading, x, target, pitch, dims, FIRST_AXIS, False)
    if is_common(x) and pairing == TWO_CHANNELS:
        return blend_point_lanes(reading, x, target, pitch, dims, TWO_CHANNELS, False)
    if (loads_quads(x) or stored is uint8_t) and pairing == THREE_CHANNELS:
        return blend_point_lanes(reading, x, target, pitch, dims, THREE_CHANNELS, False)
    if stored is uint8_t and dims == 2 and pairing == RGB_PAIR:
        return blend_point_lanes(reading, x, target, pitch, dims, RGB_PAIR, False)
    if stored is uint8_t and dims == 2 and pairing == RGBA_PAIR:
        return blend_point_lanes(reading, x, target, pitch, dims, RGBA_PAIR, False)
    if loads_quads(x) and pairing == FOUR_CHANNELS:
        return blend_point_lanes(reading, x, target, pitch, dims, FOUR_CHANNELS, False)
    return blend_point_lanes(reading, x, target, pitch, dims, ALONE, False)


cdef inline void blend_points(
    Reading* reading, const stored* x, char* target, int64_t pitch, Pairing pairing, const int dims
) noexcept nogil:
    cdef int channel
    if not reading.nan_safe:
        reading.nan_safe = blend_paired(reading, x, target, pitch, pairing, dims)
    if not (can_be_nan(x) and reading.nan_safe):
        return
    # Each pairing is a loop to compile, so only the usual one has a nan_safe form.
    if pairing == LAST_AXIS:
        blend_point_lanes(reading, x, target, pitch, dims, LAST_AXIS, True)
        return
    for channel in range(channels_of(pairing)):
        blend_point_lanes(reading, x + channel, target + channel * pitch, 0, dims, ALONE, True)


cdef inline void blend_channels(
    Reading* reading, const stored* x, char* target, int64_t pitch, int64_t channels, const int dims
) noexcept nogil:
    if not reading.nan_safe:
        reading.nan_safe = blend_channel_lanes(reading, x, target, pitch, channels, dims, False)
    if can_be_nan(x) and reading.nan_safe:
        blend_channel_lanes(reading, x, target, pitch, channels, dims, True)
