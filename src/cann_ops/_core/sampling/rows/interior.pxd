# Locating and sampling a run of one row whose taps are all in bounds.
#
# For nearest and linear under an affine matrix, this gives a stencil's bits in fewer steps;
# otherwise a position may round differently. No tap is masked, so an axis needs only the weight of
# its second tap, and the offsets take 32 bits.

from libc.stdint cimport int16_t, int32_t, int64_t, uint16_t, uint32_t, uint8_t

from base.numbers cimport Range
from base.types cimport FLOAT32, INT16, Kind, stored
from sampling.coords.geometry cimport Geometry, corners_of
from sampling.coords.tiles cimport Box
from sampling.coords.transforms cimport FIXED_POINT_STEP, FRACTION_BITS, Transform, row_origin
from sampling.interp.bytes cimport PLANES, ROW, Fetch, Group, blend_vector
from sampling.interp.gather cimport (
    FIRST_AXIS, LAST_AXIS, LoadPattern, SampleContext, blend_corners, gather_corners
)
from sampling.weights.byte_weights cimport ONE, WEIGHT_BITS, pair_weights
from sampling.weights.filters cimport MAX_TAPS, Curve, weigh_taps
from sampling.weights.fixed_point cimport FRACTION, WIDTH, FixedPoint, bias_for, in_steps, weight_in
from sampling.weights.stencil cimport Stencil, begin_stencil, end_stencil
from simd.tuning cimport TILE
from simd.vectors cimport (
    Mask, Real, Vec, Words, bitmask, bits_of, can_be_nan, iota, load, load_real, load_words, move,
    prefetch, split_fixed, store, store_pixels, store_real, store_wide, store_words, top_bits
)

cdef enum Weights:
    NO_WEIGHTS, FLOAT_WEIGHTS, BYTE_WEIGHTS

cdef struct Interior:
    uint32_t offset[TILE + 16]
    uint32_t weight[3][TILE + 16]  # a float for each axis, or as in Note [Byte weights]
    double term[3][TILE + 16]  # each column's part in the sums of a projective transform
    int64_t count
    int64_t ahead  # the prefetch distance in bytes


cdef inline void put_points(
    Interior* run, int64_t at, Words offset, Words* fractions, const int dims, const Weights weights
) noexcept nogil:
    cdef Words found[3]
    cdef int a
    store_words(run.offset + at, offset)
    for a in range(dims):
        found[a] = bits_of(weight_in(fractions[a]))
        fractions[a] = (fractions[a] >> (FRACTION_BITS - WEIGHT_BITS)) & Words(ONE - 1)
    if weights == BYTE_WEIGHTS:
        pair_weights(found, fractions, NULL, dims)
    for a in range(dims if weights != NO_WEIGHTS else 0):
        store_words(run.weight[a] + at, found[a])


cdef inline int64_t rounding_for(const Weights weights) noexcept nogil:
    return bias_for(1 if weights == NO_WEIGHTS else 2) + (
        (weights == BYTE_WEIGHTS) << (FRACTION_BITS - WEIGHT_BITS - 1))


cdef inline void locate_affine(
    Interior* run, const Geometry* g, const FixedPoint* fixed, const Box* box, int64_t row,
    int64_t first, const int dims, const Weights weights
) noexcept nogil:
    """As locate_inside in fixed_point.pxd."""
    cdef Words origins[3]
    cdef Words strides[3]
    cdef Words fractions[3]
    cdef Words offset
    cdef int64_t origin, base = 0, at = 0, count = run.count
    cdef int a
    for a in range(dims):
        origin = rounding_for(weights) + in_steps(
            row_origin(&fixed.transform.row[a], box, row) - FIXED_POINT_STEP / 2)
        origins[a], strides[a] = Words(origin & FRACTION), Words(g.axis[a].stride)
        base += (origin >> FRACTION_BITS) * g.axis[a].stride
    while at < count:
        offset = load_words(fixed.offset + first + at) + Words(base)
        for a in range(dims):
            fractions[a] = load_words(fixed.fraction[a] + first + at) + origins[a]
            offset = offset + (top_bits(fractions[a]) & strides[a])
        put_points(run, at, offset, fractions, dims, weights)
        at += WIDTH


cdef inline void set_terms(Interior* run, const Transform* transform,
                           const Box* box) noexcept nogil:
    cdef Vec[double] slope, rounder
    cdef int64_t at
    cdef int a
    for a in range(3):
        slope = Vec[double](transform.row[a].slope[2])
        rounder, at = Vec[double](transform.row[a].rounder), 0
        while at < box.cols + WIDTH:
            store(&run.term[a][at],
                  iota(Vec[double](box.start[2] + at)) * slope + rounder - rounder)
            at += WIDTH // 2


cdef inline void locate_perspective(
    Interior* run, const Geometry* g, const Transform* transform, const Box* box, int64_t row,
    int64_t first, const Weights weights
) noexcept nogil:
    """As set_projective_row in fixed_point.pxd, for an image."""
    cdef Vec[double] scale
    cdef Vec[double] origin[3]
    cdef Vec[double] positions[3][2]
    cdef Words strides[2]
    cdef Words fractions[3]
    cdef Words offset
    cdef int64_t column, at = 0, count = run.count
    cdef int a, k
    for a in range(3):
        origin[a] = Vec[double](row_origin(&transform.row[a], box, row))
    strides[0], strides[1] = Words(g.axis[0].stride), Words(g.axis[1].stride)
    while at < count:
        for k in range(2):
            column = first + at + k * (WIDTH // 2)
            scale = Vec[double](1) / (load(&run.term[2][column]) + origin[2])
            for a in range(2):
                positions[a][k] = (load(&run.term[a][column]) + origin[a]) * scale
        for a in range(2):
            store_words(&run.weight[2][at] if a else &run.offset[at],
                        split_fixed(fractions + a, positions[a], rounding_for(weights)))
            store_words(run.weight[a] + at, fractions[a])
        at += WIDTH
    at = 0
    while at < count:  # In one loop, the chain of dependent steps would be too long to overlap.
        offset = (load_words(run.offset + at) * strides[0]
                  + load_words(run.weight[2] + at) * strides[1])
        for a in range(2):
            fractions[a] = load_words(run.weight[a] + at)
        put_points(run, at, offset, fractions, 2, weights)
        at += WIDTH


cdef inline void locate_with(
    Interior* run, const Geometry* g, const FixedPoint* fixed, const Transform* transform,
    const Box* box, int64_t row, int64_t first, const Weights weights
) noexcept nogil:
    if weights != NO_WEIGHTS and transform.is_projective:
        locate_perspective(run, g, transform, box, row, first, weights)
    elif g.dims == 2:
        locate_affine(run, g, fixed, box, row, first, 2, weights)
    else:
        locate_affine(run, g, fixed, box, row, first, 3, weights)


cdef inline void locate_run(
    Interior* run, const Geometry* g, const FixedPoint* fixed, const Transform* transform,
    const Box* box, int64_t row, Range columns
) noexcept nogil:
    run.count = columns.stop - columns.start
    if g.filter.taps == 1:
        locate_with(run, g, fixed, transform, box, row, columns.start, NO_WEIGHTS)
    elif g.in_integers:
        locate_with(run, g, fixed, transform, box, row, columns.start, BYTE_WEIGHTS)
    else:
        locate_with(run, g, fixed, transform, box, row, columns.start, FLOAT_WEIGHTS)


cdef inline void to_stencil(const Interior* run, const Geometry* g,
                            Stencil* stencil) noexcept nogil:
    """Expand a run to the stencil of a cubic filter."""
    cdef Vec[float] weights[MAX_TAPS]
    cdef Vec[float] slopes[MAX_TAPS]
    cdef Words lead = Words(g.step[g.corners - 1] // 3)  # one pixel along every axis
    cdef int64_t at = 0, count = run.count
    cdef Curve curve = g.filter.curve
    cdef int a, tap, dims = g.dims
    begin_stencil(stencil, count, False)
    while at < count:
        store_wide(stencil.offset + at, load_words(run.offset + at) - lead)
        for a in range(dims):
            weigh_taps(curve, 4, load(<const float*>run.weight[a] + at), weights, slopes)
            for tap in range(4):
                store(<float*>&stencil.weight[4 * a + tap] + at, weights[tap])
        at += WIDTH
    end_stencil(stencil)


cdef inline void read_offsets(
    int64_t* offsets, const Interior* run, int64_t at, const char* next_x, const int spacing
) noexcept nogil:
    """Read a vector's offsets, and prefetch one in every few."""
    cdef int k
    for k in range(WIDTH):
        offsets[k] = <int32_t>run.offset[at + k]
        if k % spacing == 0:
            prefetch(next_x, offsets[k])


cdef inline bint blend_floats(
    const Interior* run, const Geometry* g, const stored* x, char* target, bint narrows,
    const int dims, const LoadPattern pattern, const bint nan_safe
) noexcept nogil:
    """Return whether any sample is NaN. The last vector overlaps the previous one."""
    cdef int k, corners = corners_of(dims, 2)
    cdef int64_t at = 0, last = run.count - WIDTH
    cdef int64_t offsets[WIDTH]
    cdef int64_t step[8]
    cdef Vec[stored] values[8]
    cdef Vec[stored] weights[6]
    cdef Vec[stored] result, skip_zeros = Vec[stored](-0.0)
    cdef Mask[stored] not_numbers = skip_zeros != skip_zeros
    for k in range(corners):
        step[k] = g.step[k]
    cdef const char* next_x = <const char*>x + run.ahead + step[corners - 1]
    while True:
        read_offsets(offsets, run, at, next_x, 2 if dims == 3 and sizeof(stored) > 2 else 4)
        gather_corners(x, step, offsets, values, corners, pattern)
        for k in range(dims):
            weights[2 * k + 1] = load_real(<const Real[stored]*>run.weight[k] + at)
            weights[2 * k] = Vec[stored](1) - weights[2 * k + 1]
        result = blend_corners(values, weights, weights, dims, 2, nan_safe, skip_zeros)
        not_numbers = not_numbers | (result != result)
        if sizeof(stored) <= 2 and narrows:
            store(<stored*>target + at, result)
        else:
            store_real(<Real[stored]*>target + at, result)
        if at == last:
            return can_be_nan(x) and not nan_safe and bitmask(not_numbers)
        at = min(at + WIDTH, last)


cdef inline bint blend_typed(
    const Interior* run, const Geometry* g, const stored* x, char* target, bint narrows,
    const bint nan_safe
) noexcept nogil:
    cdef bint along_last = g.step[1] == sizeof(stored)
    if g.dims == 2 and along_last:
        return blend_floats(run, g, x, target, narrows, 2, LAST_AXIS, nan_safe)
    if g.dims == 2:
        return blend_floats(run, g, x, target, narrows, 2, FIRST_AXIS, nan_safe)
    if along_last:
        return blend_floats(run, g, x, target, narrows, 3, LAST_AXIS, nan_safe)
    return blend_floats(run, g, x, target, narrows, 3, FIRST_AXIS, nan_safe)


cdef inline void blend_plane(
    const Interior* run, SampleContext* ctx, const char* x, Kind kind, char* target, bint narrows
) noexcept nogil:
    if kind == INT16:
        blend_typed(run, ctx.geometry, <const int16_t*>x, target, narrows, False)
    elif kind != FLOAT32:
        blend_typed(run, ctx.geometry, <const uint16_t*>x, target, narrows, False)
    elif ctx.nan_safe or blend_typed(run, ctx.geometry, <const float*>x, target, False, False):
        ctx.nan_safe = True
        blend_typed(run, ctx.geometry, <const float*>x, target, False, True)


cdef inline void blend_integers(
    const Interior* run, Group group, char* target, const int dims, const Fetch fetch,
    const int channels
) noexcept nogil:
    cdef const char* next_x = group.x + run.ahead + group.step[corners_of(dims, 2) - 2]
    cdef int64_t at = 0, last = run.count - WIDTH
    cdef int64_t offsets[WIDTH]
    cdef Words weights[3]
    cdef int k
    while True:
        read_offsets(offsets, run, at, next_x, 4 if channels > 1 else 8)
        for k in range(dims):
            weights[k] = load_words(run.weight[k] + at)
        store_pixels(target + at * channels,
                     blend_vector(&group, offsets, weights, NULL, dims, fetch, channels), channels)
        if at == last:
            return
        at = min(at + WIDTH, last)


cdef inline void blend_pixels(
    const Interior* run, const Group* group, char* target, int dims
) noexcept nogil:
    if dims == 3 and group.fetch == PLANES:
        blend_integers(run, group[0], target, 3, PLANES, 1)
    elif dims == 3:
        blend_integers(run, group[0], target, 3, ROW, 1)
    elif group.channels == 1:
        blend_integers(run, group[0], target, 2, ROW, 1)
    elif group.channels == 2:
        blend_integers(run, group[0], target, 2, ROW, 2)
    elif group.channels == 3:
        blend_integers(run, group[0], target, 2, ROW, 3)
    else:
        blend_integers(run, group[0], target, 2, ROW, 4)


cdef inline void pick_fixed(
    const Interior* run, const char* x, char* target, const int nbytes
) noexcept nogil:
    cdef const char* next_x = x + run.ahead
    cdef int64_t at = 0, last = run.count - WIDTH
    cdef int64_t offsets[WIDTH]
    cdef int k
    while True:
        read_offsets(offsets, run, at, next_x, 4)
        for k in range(WIDTH):
            move(target + (at + k) * nbytes, x + offsets[k], nbytes)
        if at == last:
            return
        at = min(at + WIDTH, last)


cdef inline void pick_pixels(
    const Interior* run, const char* x, char* target, int64_t nbytes
) noexcept nogil:
    if nbytes == 1:
        pick_fixed(run, x, target, 1)
    elif nbytes == 2:
        pick_fixed(run, x, target, 2)
    elif nbytes == 3:
        pick_fixed(run, x, target, 3)
    elif nbytes == 4:
        pick_fixed(run, x, target, 4)
    else:
        pick_fixed(run, x, target, 8)
