# Reading the corners of a vector of windows, and summing them by weight. See Note [Stencil].
#
# Arguments marked const are constants at every call, so inlining unrolls these loops and keeps the
# corners in registers.

from libc.stdint cimport int64_t, uint8_t

from base.numbers cimport magnitude
from base.types cimport stored
from sampling.coords.geometry cimport Geometry
from sampling.coords.rows cimport Row
from sampling.weights.stencil cimport Stencil
from simd.vectors cimport (
    FUSES, Mask, Real, Vec, can_be_nan, fma, gather, gather_pairs, gather_runs, keep, or_bits,
    same_bits, select
)

cdef enum Pairing:
    # What lies next to a corner in memory, so that one load can fetch it too.
    ALONE, LAST_AXIS, FIRST_AXIS, TWO_CHANNELS, THREE_CHANNELS, FOUR_CHANNELS
    ADJACENT_CHANNELS  # as many as can be had, which channel_pairing settles
    RGB_PAIR, RGBA_PAIR  # of bytes: all channels, and the next pixel's too

cdef struct Reading:
    # What the stages that turn a stencil into samples share.
    const Geometry* geometry
    const Stencil* stencil
    bint exact  # see Rules in contracts.py
    bint narrows  # whether to write the input's own type, rather than that of the computation
    Row* picked  # elements of the input's type, on their way to that of the computation
    bint nan_safe  # set once a NaN was met, since more will follow; see blend_corners
    const Stencil* next_stencil  # with next_x, what is read next and so fetched meanwhile
    const char* next_x
    int phase  # which of every few points do the fetching, so that all take their turn


cdef inline bint is_common(const stored* x) noexcept nogil:
    """Whether images come in this type. The others have fewer loops compiled for them."""
    return can_be_nan(x) or sizeof(stored) == 2 or stored is uint8_t


cdef inline bint can_pair(const Geometry* g, int64_t itemsize, int paired_axis) noexcept nogil:
    """Whether one load may fetch two taps of this axis or, for axis -1, two channels."""
    cdef int a
    # Bytes are loaded in fours, which the other corners must keep inside the array.
    for a in range(g.dims if itemsize == 1 else 0):
        if a != paired_axis and g.axis[a].stride < 2:
            return False
    return paired_axis < 0 or (g.axis[paired_axis].stride == itemsize
                               and g.axis[paired_axis].length >= g.filter.taps)


cdef inline Pairing pairing_of(const Geometry* g, int64_t itemsize) noexcept nogil:
    if can_pair(g, itemsize, g.dims - 1):
        return LAST_AXIS
    return FIRST_AXIS if g.filter.taps == 2 and can_pair(g, itemsize, 0) else ALONE


cdef inline int channels_of(Pairing pairing) noexcept nogil:
    if pairing in (THREE_CHANNELS, RGB_PAIR):
        return 3
    return 4 if pairing in (FOUR_CHANNELS, RGBA_PAIR) else 2 if pairing == TWO_CHANNELS else 1


cdef inline const stored* shifted(const stored* x, int64_t offset) noexcept nogil:
    return <const stored*>(<const char*>x + offset)


cdef inline void gather_corners(
    const stored* x, const int64_t* step, const int64_t* offsets, Vec[stored]* values,
    const int corners, const Pairing pairing
) noexcept nogil:
    """Lanes are points. Any further channel's corners follow this one's."""
    cdef int channels = channels_of(pairing), i, k, tap, channel
    cdef int taps = 2 if pairing in (LAST_AXIS, FIRST_AXIS, RGB_PAIR, RGBA_PAIR) else 1  # in a load
    cdef int loads = corners // taps, length = taps * channels
    cdef int64_t starts[8]
    cdef Vec[stored] runs[3 * 8]
    for i in range(loads):
        starts[i] = step[i if pairing == FIRST_AXIS else i * taps]
        if pairing == ALONE:
            runs[i] = gather(shifted(x, starts[i]), offsets)
        elif sizeof(Real[stored]) == 8:
            gather_pairs(shifted(x, starts[i]), offsets, &runs[2 * i], &runs[2 * i + 1])
    if pairing != ALONE and sizeof(Real[stored]) == 4:
        gather_runs(x, starts, loads, offsets, length, runs)
    for k in range(corners):
        i, tap = (k % loads, k // loads) if pairing == FIRST_AXIS else (k // taps, k % taps)
        for channel in range(channels):
            values[channel * corners + k] = runs[i * length + tap * channels + channel]


cdef inline Mask[stored] is_read(Vec[stored] weight, Vec[stored] zero_too) noexcept nogil:
    """False for a dropped tap; and for any of weight 0, if zero_too is -0."""
    return ~same_bits(or_bits(weight, zero_too), Vec[stored](-0.0))


cdef inline void blend_axis(
    Vec[stored]* values, const int results, const int taps, const Vec[stored]* factors,
    const Vec[stored]* weights, const bint nan_safe, Vec[stored] zero_too
) noexcept nogil:
    cdef Vec[stored] total, value
    cdef Mask[stored] flat
    cdef int k, tap
    for k in range(results):
        total = Vec[stored](0)
        for tap in range(taps):
            value = values[k * taps + tap]
            if nan_safe:
                value = keep(is_read(weights[tap], zero_too), value)
            total = fma(value, factors[tap], total)
        if not FUSES and taps == 2 and (nan_safe or not can_be_nan(<const stored*>NULL)):
            # With a fused multiply and add, weights that sum to 1 keep equal values by themselves.
            flat = (values[2 * k] == value) & same_bits(zero_too, Vec[stored](-0.0))
            total = select(flat, value * (factors[0] + factors[1]), total)
        values[k] = total


cdef inline Vec[stored] blend_corners(
    Vec[stored]* values, const Vec[stored]* factors, const Vec[stored]* weights, const int dims,
    const int taps, const bint nan_safe, Vec[stored] zero_too
) noexcept nogil:
    """Sum the corners times their factors, last axis first. The factors are usually the weights.

    A dropped corner times its weight is 0 unless it is NaN or infinite, and then the result is NaN.
    So callers first blend without care, and repeat with it only if they get a NaN.
    """
    if dims == 3:
        blend_axis(values, taps * taps, taps, factors + 2 * taps, weights + 2 * taps, nan_safe,
                   zero_too)
    blend_axis(values, taps, taps, factors + taps, weights + taps, nan_safe, zero_too)
    blend_axis(values, 1, taps, factors, weights, nan_safe, zero_too)
    return values[0]


cdef inline bint is_scattered(const Geometry* g, const Stencil* stencil) noexcept nogil:
    """Whether neighbouring points, by a sample of them, have windows far apart."""
    cdef int64_t slowest = 0
    cdef int i, far = 0
    for i in range(g.dims):
        slowest = max(slowest, magnitude(g.axis[i].stride))
    for i in range(min(stencil.count - 1, 4)):
        far += magnitude(stencil.offset[i + 1] - stencil.offset[i]) > 2 * slowest
    return far >= 2
