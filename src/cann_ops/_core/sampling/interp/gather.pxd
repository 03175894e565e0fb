# Gathering the corners of a vector of windows, and summing them by weight. See Note [Stencil].
#
# The const scalar arguments are constants at every call site, so inlining unrolls these loops and
# keeps the corners in registers.

from libc.stdint cimport int64_t, uint8_t

from base.numbers cimport magnitude
from base.types cimport stored
from sampling.coords.geometry cimport Geometry, corners_of
from sampling.coords.rows cimport Row
from sampling.weights.stencil cimport Stencil
from simd.vectors cimport (
    HAS_FMA, Mask, Real, Vec, can_be_nan, fma, gather, gather_pairs, gather_runs, keep, or_bits,
    same_bits, select
)

cdef enum LoadPattern:
    # What is adjacent to a corner in memory, and so is fetched by the same load.
    SINGLE, LAST_AXIS, FIRST_AXIS, TWO_CHANNELS, THREE_CHANNELS, FOUR_CHANNELS
    ADJACENT_CHANNELS  # any number of channels; channel_pattern picks one of the above
    RGB_PAIR, RGBA_PAIR  # all the channels of two neighbouring pixels

cdef struct SampleContext:
    # The state shared by the stages that turn a stencil into samples.
    const Geometry* geometry
    const Stencil* stencil
    bint exact_weights  # see SampleParams in coords/geometry.pxd
    bint narrows  # whether to write the input's own type, rather than the compute type
    Row* picked  # picked elements of the input's type, before conversion to the compute type
    bint nan_safe  # set at the first NaN, since more are likely; see blend_corners
    const Stencil* next_stencil  # with next_x, the input to prefetch
    const char* next_x
    int phase  # which point in every PREFETCH_SPACING prefetches; it changes with each tile


cdef inline bint is_common(const stored* x) noexcept nogil:
    """Whether images commonly have this type. Fewer specialised loops are built for the others."""
    return can_be_nan(x) or sizeof(stored) == 2 or stored is uint8_t


cdef inline bint can_pair(const Geometry* g, int64_t itemsize, int paired_axis) noexcept nogil:
    """Whether one load may fetch two taps of this axis or, for axis -1, two channels."""
    cdef int a
    # Bytes are loaded four at a time, so the other axes' strides must keep that in the array.
    for a in range(g.dims if itemsize == 1 else 0):
        if a != paired_axis and g.axis[a].stride < 2:
            return False
    return paired_axis < 0 or (g.axis[paired_axis].stride == itemsize
                               and g.axis[paired_axis].length >= g.filter.taps)


cdef inline LoadPattern load_pattern(const Geometry* g, int64_t itemsize) noexcept nogil:
    if can_pair(g, itemsize, g.dims - 1):
        return LAST_AXIS
    return FIRST_AXIS if g.filter.taps == 2 and can_pair(g, itemsize, 0) else SINGLE


cdef inline int channels_of(LoadPattern pattern) noexcept nogil:
    if pattern in (THREE_CHANNELS, RGB_PAIR):
        return 3
    return 4 if pattern in (FOUR_CHANNELS, RGBA_PAIR) else 2 if pattern == TWO_CHANNELS else 1


cdef inline const stored* shifted(const stored* x, int64_t offset) noexcept nogil:
    return <const stored*>(<const char*>x + offset)


cdef inline void gather_corners(
    const stored* x, const int64_t* step, const int64_t* offsets, Vec[stored]* values,
    const int corners, const LoadPattern pattern
) noexcept nogil:
    """Gather into values[channel * corners + corner], with points as lanes."""
    cdef int channels = channels_of(pattern), i, k, tap, channel
    cdef int taps = 2 if pattern in (LAST_AXIS, FIRST_AXIS, RGB_PAIR, RGBA_PAIR) else 1  # in a load
    cdef int loads = corners // taps, length = taps * channels
    cdef int64_t starts[8]
    cdef Vec[stored] runs[3 * 8]
    for i in range(loads):
        starts[i] = step[i if pattern == FIRST_AXIS else i * taps]
        if pattern == SINGLE:
            runs[i] = gather(shifted(x, starts[i]), offsets)
        elif sizeof(Real[stored]) == 8:
            gather_pairs(shifted(x, starts[i]), offsets, &runs[2 * i], &runs[2 * i + 1])
    if pattern != SINGLE and sizeof(Real[stored]) == 4:
        gather_runs(x, starts, loads, offsets, length, runs)
    for k in range(corners):
        i, tap = (k % loads, k // loads) if pattern == FIRST_AXIS else (k // taps, k % taps)
        for channel in range(channels):
            values[channel * corners + k] = runs[i * length + tap * channels + channel]


cdef inline Mask[stored] is_read(Vec[stored] weight, Vec[stored] skip_zeros) noexcept nogil:
    """False for a masked tap (weight -0). If skip_zeros is -0, also false for weight +0."""
    return ~same_bits(or_bits(weight, skip_zeros), Vec[stored](-0.0))


cdef inline void blend_axis(
    Vec[stored]* values, const int results, const int taps, const Vec[stored]* factors,
    const Vec[stored]* weights, const bint nan_safe, Vec[stored] skip_zeros
) noexcept nogil:
    cdef Vec[stored] total, value
    cdef Mask[stored] flat
    cdef int k, tap
    for k in range(results):
        total = Vec[stored](0)
        for tap in range(taps):
            value = values[tap * results + k]
            if nan_safe:
                value = keep(is_read(weights[tap], skip_zeros), value)
            total = fma(value, factors[tap], total)
        if not HAS_FMA and taps == 2 and (nan_safe or not can_be_nan(<const stored*>NULL)):
            # Keep flat regions exactly flat. With FMA, weights that sum to 1 do so by themselves.
            flat = (values[k] == value) & same_bits(skip_zeros, Vec[stored](-0.0))
            total = select(flat, value * (factors[0] + factors[1]), total)
        values[k] = total


cdef inline Vec[stored] blend_corners(
    Vec[stored]* values, const Vec[stored]* factors, const Vec[stored]* weights, const int dims,
    const int taps, const bint nan_safe, Vec[stored] skip_zeros
) noexcept nogil:
    """Sum the corners times their factors, axis by axis. The factors are usually the weights.

    A masked corner contributes 0, unless it is NaN or infinite, which makes the result NaN. So
    callers first blend without masking, and repeat with `nan_safe` only if they get a NaN.
    """
    cdef int a
    for a in range(dims):
        blend_axis(values, corners_of(dims, taps) // corners_of(a + 1, taps), taps,
                   factors + a * taps, weights + a * taps, nan_safe, skip_zeros)
    return values[0]


cdef inline bint is_scattered(const Geometry* g, const Stencil* stencil) noexcept nogil:
    """Whether neighbouring points read far apart, judging by the first few."""
    cdef int64_t slowest = 0
    cdef int i, far = 0
    for i in range(g.dims):
        slowest = max(slowest, magnitude(g.axis[i].stride))
    for i in range(min(stencil.count - 1, 4)):
        far += magnitude(stencil.offset[i + 1] - stencil.offset[i]) > 2 * slowest
    return far >= 2
