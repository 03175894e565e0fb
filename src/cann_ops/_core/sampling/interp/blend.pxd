# Linear interpolation: two taps an axis, so that a whole window fits in registers.
#
# Lanes are points when there are few channels, and channels when there are many. In between, up to
# four adjacent channels of a point share a load. All variants do the same operations in the same
# order, so they give the same bits.

from libc.stdint cimport int64_t, uint8_t

from base.numbers cimport ceil_div
from base.types cimport stored
from sampling.coords.geometry cimport Geometry, corners_of
from sampling.interp.gather cimport (
    FIRST_AXIS, FOUR_CHANNELS, LAST_AXIS, RGBA_PAIR, RGB_PAIR, SINGLE, THREE_CHANNELS, TWO_CHANNELS,
    LoadPattern, SampleContext, blend_corners, channels_of, gather_corners, is_common, is_scattered,
    shifted
)
from sampling.weights.stencil cimport Stencil
from simd.tuning cimport POINTS_AHEAD, PREFETCH_SPACING
from simd.vectors cimport (
    BYTES, Mask, Real, Vec, bitmask, broadcast, can_be_nan, gather_quads, lanes, load, load_real,
    load_six, opaque, prefetch, spread_in_quads, store, store_n, store_n_real, store_real,
    transpose_eights, transpose_quads
)


cdef inline bint loads_quads(const stored* x) noexcept nogil:
    """Whether three or four channels of this type share one load. See simd/quads.h."""
    return can_be_nan(x) and sizeof(stored) <= 4


cdef inline bint loads_pairs(const stored* x) noexcept nogil:
    """Whether a vector is just two neighbouring pixels of four channels."""
    return stored is float and BYTES == 32


cdef inline bint has_last_corner(const Geometry* g, int64_t itemsize) noexcept nogil:
    """Whether a window's last corner lies at least an element beyond every other."""
    cdef int a
    for a in range(g.dims):
        if g.axis[a].stride < itemsize or g.axis[a].length < 2:
            return False
    return True


cdef inline LoadPattern channel_pattern(
    const Geometry* g, const stored* x, int64_t left
) noexcept nogil:
    """The pattern that fetches most of the `left` remaining adjacent channels in one load."""
    if not is_common(x):
        return SINGLE
    if stored is uint8_t and g.dims == 2 and left in (3, 4) and g.axis[1].stride == left:
        return RGB_PAIR if left == 3 else RGBA_PAIR
    if loads_pairs(x) and left in (3, 4) and g.axis[g.dims - 1].stride == 4 * left and (
            has_last_corner(g, 4 * left)):
        return RGB_PAIR if left == 3 else RGBA_PAIR
    if loads_quads(x) and left >= 4:
        return FOUR_CHANNELS
    if loads_quads(x) and left == 3 and has_last_corner(g, sizeof(stored)):
        return THREE_CHANNELS
    if sizeof(stored) == 1 and left not in (1, 2, 4):
        return THREE_CHANNELS
    return TWO_CHANNELS if left > 1 else SINGLE


cdef inline void blend_quads(
    const stored* x, const int64_t* step, const int64_t* offsets, const Vec[stored]* weights,
    Vec[stored]* results, const int channels, const int dims
) noexcept nogil:
    """Blend three or four adjacent channels, with one load a corner. This is not NaN-safe."""
    cdef Vec[stored] values[8]
    cdef Vec[stored] spread[6]
    cdef int corners = corners_of(dims, 2), point, k
    for point in range(4):
        for k in range(corners):
            # With three channels a load takes a spare element, which must lie between the corners.
            values[k] = gather_quads(shifted(x, step[k]), offsets + point,
                                     channels == 3 and k == corners - 1)
        for k in range(2 * dims):
            spread[k] = spread_in_quads(weights[k], point)
        results[point] = blend_corners(values, spread, spread, dims, 2, False, Vec[stored](0))
    transpose_quads(results)


cdef inline void blend_pairs(
    const stored* x, const int64_t* step, const Stencil* stencil, int64_t at, Vec[stored]* results,
    const int channels, const int dims
) noexcept nogil:
    """As blend_quads, with one load for two corners. Only the last axis has points as lanes."""
    cdef int rows = corners_of(dims - 1, 2), point, k
    cdef Vec[stored] pairs[8]
    cdef Vec[stored] values[4]
    cdef Vec[stored] weights[4]
    cdef const stored* pixels
    for point in range(8):
        for k in range(rows):
            pixels = shifted(shifted(x, step[2 * k]), stencil.offset[at + point])
            values[k] = load_six(pixels) if channels == 3 and k == rows - 1 else load(pixels)
        for k in range(2 * dims - 2):
            weights[k] = broadcast(<const Real[stored]*>&stencil.weight[k] + at + point)
        pairs[point] = blend_corners(values, weights, weights, dims - 1, 2, False, Vec[stored](0))
    transpose_eights(&pairs[0])
    for k in range(2):
        weights[k] = load_real(<const Real[stored]*>&stencil.weight[2 * dims - 2 + k] + at)
    for k in range(channels):
        values[0], values[1] = pairs[k], pairs[channels + k]
        results[k] = blend_corners(values, weights, weights, 1, 2, False, Vec[stored](0))


cdef inline bint blend_point_lanes(
    const SampleContext* ctx, const stored* x, char* target, int64_t pitch, const int dims,
    const LoadPattern pattern, const bint nan_safe
) noexcept nogil:
    """Write a row of points for each channel of the pattern. Return whether any is NaN."""
    cdef const Stencil* stencil = ctx.stencil
    cdef int corners = corners_of(dims, 2), width = lanes(x), k, channel
    cdef int last_row = corners // 2 - 1 if pattern == FIRST_AXIS else corners - 2
    cdef int spacing = PREFETCH_SPACING // (2 if dims == 3 and sizeof(stored) > 2 else 1)
    cdef bint scattered = is_scattered(ctx.geometry, stencil)
    cdef bint in_quads = loads_quads(x) and channels_of(pattern) > 2
    cdef int64_t at = 0, count = stencil.count
    cdef const int64_t* next_offset = &ctx.next_stencil.offset[ctx.phase % spacing]
    cdef const char* next_x = ctx.next_x
    cdef bint narrows = sizeof(stored) <= 2 and ctx.narrows
    cdef char* row
    cdef int64_t step[8]
    cdef Vec[stored] values[3 * 8]
    cdef Vec[stored] weights[6]
    cdef Vec[stored] skip_zeros = Vec[stored](-0.0 if ctx.exact_weights else 0.0)
    cdef Vec[stored] result
    cdef Mask[stored] not_numbers = skip_zeros != skip_zeros
    for k in range(corners):
        step[k] = ctx.geometry.step[k]
    while at < count:
        # Prefetch only each window's last row, since the others are cached already. Scattered
        # windows are not prefetched, because their own loads saturate the memory.
        if not scattered:
            for k in range(ceil_div(width, spacing)):
                prefetch(next_x + step[last_row], next_offset[at + k * spacing])
        for k in range(2 * dims):
            weights[k] = load_real(<const Real[stored]*>&stencil.weight[k] + at)
        if in_quads and pattern in (RGB_PAIR, RGBA_PAIR):
            blend_pairs(x, step, stencil, at, values, channels_of(pattern), dims)
        elif in_quads:
            blend_quads(x, step, stencil.offset + at, weights, values, channels_of(pattern), dims)
        else:
            gather_corners(x, step, stencil.offset + at, values, corners, pattern)
        for channel in range(channels_of(pattern)):
            result = values[channel] if in_quads else blend_corners(
                values + channel * corners, weights, weights, dims, 2, nan_safe, skip_zeros)
            not_numbers = not_numbers | (result != result)
            row = target + channel * pitch
            if narrows:
                store_n(<stored*>row + at, result, count - at)
            else:
                store_n_real(<Real[stored]*>row + at, result, count - at)
        at += width
    return can_be_nan(x) and bitmask(not_numbers)


cdef inline bint blend_channel_lanes(
    const SampleContext* ctx, const stored* x, char* target, int64_t pitch, int64_t channels,
    const int dims, const bint nan_safe
) noexcept nogil:
    """For each point, write its channels, which must fill at least one vector."""
    cdef const Stencil* stencil = ctx.stencil
    cdef int corners = corners_of(dims, 2), width = lanes(x), k
    cdef int64_t point, at, last = channels - width, count = stencil.count
    cdef bint narrows = (stored is not float and stored is not double) and ctx.narrows
    cdef bint scattered = is_scattered(ctx.geometry, stencil)
    cdef const stored* rows[4]  # With two offsets, these reach every corner from few registers.
    cdef int64_t offset, across = ctx.geometry.step[1]
    cdef const int64_t* next_offset = &ctx.next_stencil.offset[0]
    cdef const char* next_x = ctx.next_x + ctx.geometry.step[corners - 1]
    cdef Vec[stored] values[8]
    cdef Vec[stored] weights[6]
    cdef Vec[stored] skip_zeros = Vec[stored](-0.0 if ctx.exact_weights else 0.0)
    cdef Vec[stored] result
    cdef Mask[stored] not_numbers = skip_zeros != skip_zeros
    for k in range(corners // 2):
        rows[k] = opaque(shifted(x, ctx.geometry.step[2 * k]))
    for point in range(count):
        prefetch(next_x, next_offset[point])
        for k in range(corners if scattered else 0):
            prefetch(rows[k // 2], stencil.offset[point + POINTS_AHEAD] + k % 2 * across)
        for k in range(2 * dims):
            weights[k] = broadcast(<const Real[stored]*>&stencil.weight[k] + point)
        at = 0
        while True:
            offset = opaque(stencil.offset[point] + at * <int64_t>sizeof(stored))
            for k in range(corners):
                values[k] = load(shifted(rows[k // 2],
                                         opaque(offset + across) if k % 2 else offset))
            result = blend_corners(values, weights, weights, dims, 2, nan_safe, skip_zeros)
            not_numbers = not_numbers | (result != result)
            if narrows:
                store(<stored*>target + at, result)
            else:
                store_real(<Real[stored]*>target + at, result)
            if at == last:
                break
            at = min(at + width, last)  # The last vector overlaps the previous one.
        target += pitch
    return can_be_nan(x) and bitmask(not_numbers)


cdef inline bint blend_by_pattern(
    const SampleContext* ctx, const stored* x, char* target, int64_t pitch, LoadPattern pattern,
    const int dims
) noexcept nogil:
    if pattern == LAST_AXIS:
        return blend_point_lanes(ctx, x, target, pitch, dims, LAST_AXIS, False)
    if is_common(x) and pattern == FIRST_AXIS:
        return blend_point_lanes(ctx, x, target, pitch, dims, FIRST_AXIS, False)
    if is_common(x) and pattern == TWO_CHANNELS:
        return blend_point_lanes(ctx, x, target, pitch, dims, TWO_CHANNELS, False)
    if (loads_quads(x) or stored is uint8_t) and pattern == THREE_CHANNELS:
        return blend_point_lanes(ctx, x, target, pitch, dims, THREE_CHANNELS, False)
    if (loads_pairs(x) or (stored is uint8_t and dims == 2)) and pattern == RGB_PAIR:
        return blend_point_lanes(ctx, x, target, pitch, dims, RGB_PAIR, False)
    if (loads_pairs(x) or (stored is uint8_t and dims == 2)) and pattern == RGBA_PAIR:
        return blend_point_lanes(ctx, x, target, pitch, dims, RGBA_PAIR, False)
    if loads_quads(x) and pattern == FOUR_CHANNELS:
        return blend_point_lanes(ctx, x, target, pitch, dims, FOUR_CHANNELS, False)
    return blend_point_lanes(ctx, x, target, pitch, dims, SINGLE, False)


cdef inline void blend_points(
    SampleContext* ctx, const stored* x, char* target, int64_t pitch, LoadPattern pattern,
    const int dims
) noexcept nogil:
    cdef int channel
    if not ctx.nan_safe:
        ctx.nan_safe = blend_by_pattern(ctx, x, target, pitch, pattern, dims)
    if not (can_be_nan(x) and ctx.nan_safe):
        return
    # To limit code size, only the usual pattern has a NaN-safe variant.
    if pattern == LAST_AXIS:
        blend_point_lanes(ctx, x, target, pitch, dims, LAST_AXIS, True)
        return
    for channel in range(channels_of(pattern)):
        blend_point_lanes(ctx, x + channel, target + channel * pitch, 0, dims, SINGLE, True)


cdef inline void blend_channels(
    SampleContext* ctx, const stored* x, char* target, int64_t pitch, int64_t channels,
    const int dims
) noexcept nogil:
    if not ctx.nan_safe:
        ctx.nan_safe = blend_channel_lanes(ctx, x, target, pitch, channels, dims, False)
    if can_be_nan(x) and ctx.nan_safe:
        blend_channel_lanes(ctx, x, target, pitch, channels, dims, True)
