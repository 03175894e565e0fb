# Reading and weighing the corners of a vector of windows. See Note [Geometry].
#
# The including module defines the fused type `stored`. Arguments marked const are constants at
# every call, so inlining unrolls these loops and keeps the corners in registers.

cdef enum Pairing:
    # What lies next to a corner in memory, so that one load can fetch it too.
    ALONE, LAST_AXIS, FIRST_AXIS, TWO_CHANNELS, THREE_CHANNELS, FOUR_CHANNELS


cdef bint can_pair(const Geometry* g, int64_t size, int paired_axis) noexcept nogil:
    """Loads of bytes reach from the first corner towards the others, and from those back."""
    cdef int a
    for a in range(g.dims if size == 1 else 0):
        if a != paired_axis and g.axis[a].stride < 2:
            return False
    return paired_axis < 0 or (g.axis[paired_axis].stride == size
                               and g.axis[paired_axis].size >= g.taps)


cdef Pairing pairing_of(const Geometry* g, int64_t size) noexcept nogil:
    if can_pair(g, size, g.dims - 1):
        return LAST_AXIS
    return FIRST_AXIS if g.taps == 2 and can_pair(g, size, 0) else ALONE


cdef bint has_last_corner(const Geometry* g, int64_t size) noexcept nogil:
    """Whether a window's last corner lies at least an element beyond every other."""
    cdef int a
    for a in range(g.dims):
        if g.axis[a].stride < size or g.axis[a].size < g.taps:
            return False
    return True


cdef inline int channels_of(Pairing pairing) noexcept nogil:
    return max(1, <int>pairing - <int>TWO_CHANNELS + 2)


cdef inline bint has_quads(const stored* x) noexcept nogil:
    """Whether one load fetches three or four channels of this type. See simd/quads.h."""
    return can_be_nan(x) and sizeof(stored) <= 4


cdef inline int corners_of(const int dims, const int taps) noexcept nogil:
    return taps * taps * (taps if dims == 3 else 1)


cdef inline const stored* shifted(const stored* x, int64_t offset) noexcept nogil:
    return <const stored*>(<const char*>x + offset)


cdef inline void gather_corners(
    const stored* x, const int64_t* step, const int64_t* offsets, Vec[stored]* values,
    const int corners, const Pairing pairing
) noexcept nogil:
    """Any further channel's corners follow this one's."""
    cdef int partner = (1 if pairing == LAST_AXIS else corners // 2 if pairing == FIRST_AXIS
                        else corners)
    cdef int k
    for k in range(corners):
        if pairing == ALONE:
            values[k] = gather(shifted(x, step[k]), offsets)
        elif k & partner == 0 and sizeof(stored) == 1:
            gather_bytes(shifted(x, step[k]), offsets, k > 0, values + k,
                         max(channels_of(pairing), 2), partner)
        elif k & partner == 0:
            gather_pairs(shifted(x, step[k]), offsets, &values[k], &values[k + partner])


cdef inline Mask[stored] is_read(Vec[stored] weight, Vec[stored] zero_too) noexcept nogil:
    """False for a dropped tap; and for any of weight 0, if zero_too is -0."""
    return ~same_bits(or_bits(weight, zero_too), Vec[stored](-0.0))


cdef inline void blend_axis(
    Vec[stored]* values, const int results, const int taps, const Vec[stored]* factors,
    const Vec[stored]* weights, const bint careful, Vec[stored] zero_too
) noexcept nogil:
    cdef Vec[stored] total, value
    cdef int k, tap
    for k in range(results):
        total = Vec[stored](0)
        for tap in range(taps):
            value = values[k * taps + tap]
            if careful:
                value = keep(is_read(weights[tap], zero_too), value)
            total = fma(value, factors[tap], total)
        values[k] = total


cdef inline Vec[stored] blend_corners(
    Vec[stored]* values, const Vec[stored]* factors, const Vec[stored]* weights, const int dims,
    const int taps, const bint careful, Vec[stored] zero_too
) noexcept nogil:
    """Sum the corners times their factors, last axis first. The factors are usually the weights.

    A dropped corner times its weight is 0 unless it is NaN or infinite, and then the result is NaN.
    So callers first blend without care, and repeat with it only if they get a NaN.
    """
    if dims == 3:
        blend_axis(values, taps * taps, taps, factors + 2 * taps, weights + 2 * taps, careful,
                   zero_too)
    blend_axis(values, taps, taps, factors + taps, weights + taps, careful, zero_too)
    blend_axis(values, 1, taps, factors, weights, careful, zero_too)
    return values[0]


cdef inline void blend_quads(
    const stored* x, const int64_t* step, const int64_t* offsets, const Vec[stored]* weights,
    Vec[stored]* results, const int channels, const int dims, const int taps
) noexcept nogil:
    """Blend three or four consecutive channels, with one load a corner and without care."""
    cdef Vec[stored] values[MAX_CORNERS]
    cdef Vec[stored] spread[MAX_SLOTS]
    cdef int corners = corners_of(dims, taps), point, k
    for point in range(4):
        for k in range(corners):
            # A load of three channels takes a fourth element, from between the corners.
            values[k] = gather_quads(shifted(x, step[k]), offsets + point,
                                     channels == 3 and k == corners - 1)
        for k in range(dims * taps):
            spread[k] = spread_in_quads(weights[k], point)
        results[point] = blend_corners(values, spread, spread, dims, taps, False, Vec[stored](0))
    transpose_quads(results)
