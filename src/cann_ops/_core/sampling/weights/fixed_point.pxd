# Offsets and weights of a transform, in fixed point. This is a faster equivalent of locate.pxd for
# nearest and linear sampling. See Note [Exact positions] in transforms.pxd.
#
# A position is its row's origin plus its column's term. Both are split into an integer and a
# fraction beforehand, so a point costs one addition of fractions for each axis. The top bit of that
# sum is the carry into the integer, and the lower bits are the weight.
#
# A projective transform shares no terms, so its columns are recomputed for each row, with origin 0.

from libc.math cimport NAN
from libc.stdint cimport int64_t, uint32_t

from base.numbers cimport Range, ceil_div, round_up
from sampling.coords.geometry cimport Geometry
from sampling.coords.rows cimport put
from sampling.coords.tiles cimport Box
from sampling.coords.transforms cimport (
    FIXED_POINT_LIMIT, FIXED_POINT_STEP, FRACTION_BITS, Transform, row_origin
)
from sampling.weights.locate cimport remaps_first, slide_pair
from sampling.weights.stencil cimport Stencil, begin_stencil, end_stencil, mark_outside
from simd.tuning cimport TILE
from simd.vectors cimport (
    BYTES, Mask, Strides, Vec, Words, all_within, as_floats, bitmask, clamp, iota, keep, load_words,
    select, store_fixed, store_wide, store_words, to_floats, top_bits
)

cdef enum:
    WIDTH = BYTES >> 2  # points in a vector
    FRACTION = 0x7fffffff
    SNAP_STEPS = 3  # SNAP in fixed-point steps, rounded up
    SPARE_BITS = FRACTION_BITS - 23  # the fraction bits that do not fit a float32 weight

cdef struct FixedPoint:
    # The columns' terms, which are reused for every box in the same columns.
    uint32_t whole[3][TILE + 16]
    uint32_t fraction[3][TILE + 16]
    uint32_t offset[TILE + 16]  # the byte offset of the integer parts, summed over the axes
    const Transform* transform  # the one that the terms were made for, or NULL
    int64_t start


cdef inline int64_t in_steps(double position) noexcept nogil:
    return <int64_t>(position * (1 / FIXED_POINT_STEP))


cdef inline void set_columns(
    FixedPoint* fixed, const Geometry* g, const Transform* transform, const Box* box
) noexcept nogil:
    cdef Vec[double] terms[2]
    cdef Words whole, offset
    cdef int64_t i
    cdef int a, k
    if fixed.transform == transform and fixed.start == box.start[2]:
        return
    fixed.transform, fixed.start = transform, box.start[2]
    for i in range(ceil_div(box.cols, WIDTH)):
        offset = Words(0)
        for a in range(g.dims):
            for k in range(2):
                terms[k] = (iota(Vec[double](box.start[2] + (2 * i + k) * (WIDTH // 2)))
                            * Vec[double](transform.row[a].slope[2]))
            whole = store_fixed(fixed.whole[a] + i * WIDTH, fixed.fraction[a] + i * WIDTH, terms)
            offset = offset + whole * Words(g.axis[a].stride)
        store_words(fixed.offset + i * WIDTH, offset)


cdef inline void set_projective_row(
    FixedPoint* fixed, const Transform* transform, const Box* box, int64_t row, const int dims
) noexcept nogil:
    """Compute one row of a projective transform. Points beyond the horizon go far below 0.

    The terms are rounded to the transform's grid, so every layout gives the same bits. FMA would be
    faster, but the layout could then decide ties, and which side of the horizon a point is on.
    """
    cdef Vec[double] far = Vec[double](FIXED_POINT_LIMIT - 1), half_width = Vec[double](WIDTH // 2)
    cdef Vec[double] column = iota(Vec[double](box.start[2])), scale
    cdef Vec[double] origin[4]
    cdef Vec[double] slope[4]
    cdef Vec[double] rounder[4]
    cdef Vec[double] sums[4]
    cdef Vec[double] positions[3][2]
    cdef int64_t i
    cdef int a, k
    for a in range(dims + 1):
        origin[a] = Vec[double](row_origin(&transform.row[a], box, row))
        slope[a] = Vec[double](transform.row[a].slope[2])
        rounder[a] = Vec[double](transform.row[a].rounder)
    for i in range(ceil_div(box.cols, WIDTH)):
        for k in range(2):
            for a in range(dims + 1):
                sums[a] = column * slope[a] + rounder[a] - rounder[a] + origin[a]
            scale = select(sums[dims] > Vec[double](0), Vec[double](1) / sums[dims],
                           Vec[double](NAN))
            for a in range(dims):
                positions[a][k] = clamp(sums[a] * scale, -far, far)
            column = column + half_width
        for a in range(dims):
            store_fixed(fixed.whole[a] + i * WIDTH, fixed.fraction[a] + i * WIDTH, positions[a])


cdef inline int64_t bias_for(const int taps) noexcept nogil:
    """The bias that rounds to the nearest pixel (near-ties go up), or to a weight's precision."""
    return (1 << (FRACTION_BITS - 1)) + SNAP_STEPS if taps == 1 else 1 << (SPARE_BITS - 1)


cdef inline Vec[float] weight_in(Words fraction) noexcept nogil:
    """Make the top 23 fraction bits the mantissa of a float in [1, 2), and subtract 1. The carry
    bit lands on an exponent bit that is already set.
    """
    return as_floats((fraction >> SPARE_BITS) | Words(0x3f800000)) - Vec[float](1)


cdef inline void locate_inside(
    const Geometry* g, const FixedPoint* fixed, const int64_t* origin, Stencil* stencil, int64_t at,
    Range columns, const int dims, const int taps
) noexcept nogil:
    """Locate columns of one row whose taps are all in bounds. `at` is the point of column 0."""
    cdef Words fractions[3]
    cdef Words strides[3]
    cdef Words fraction, offset
    cdef Vec[float] t
    cdef uint32_t base = 0
    cdef int64_t column = columns.start
    cdef bint has_fill_weight = stencil.has_fill_weight
    cdef int a
    for a in range(dims):
        fractions[a], strides[a] = Words(origin[a] & FRACTION), Words(g.axis[a].stride)
        base += <uint32_t>((origin[a] >> FRACTION_BITS) * g.axis[a].stride)
    while column < columns.stop:
        offset = load_words(fixed.offset + column) + Words(base)
        for a in range(dims):
            fraction = load_words(fixed.fraction[a] + column) + fractions[a]
            offset = offset + (top_bits(fraction) & strides[a])
            if taps == 2:
                t = weight_in(fraction)
                put(&stencil.weight[2 * a], at + column, Vec[float](1) - t, False)
                put(&stencil.weight[2 * a + 1], at + column, t, False)
        if taps == 2 and has_fill_weight:
            put(&stencil.fill_weight, at + column, Vec[float](0), False)
        store_wide(stencil.offset + (at + column), offset)
        column += WIDTH


cdef inline void locate_boundary(
    const Geometry* g, const FixedPoint* fixed, const int64_t* origin, Stencil* stencil, int64_t at,
    Range columns, const int dims, const int taps
) noexcept nogil:
    """As locate_inside, for columns that may cross a CONSTANT or CLAMP boundary."""
    cdef Vec[float] zero = Vec[float](0), whole, t, inside
    cdef Vec[float] last[3]
    cdef Vec[float] first[3]
    cdef Vec[float] weights[2]
    cdef Words fractions[3]
    cdef Words wholes[3]
    cdef Words fraction
    cdef Mask[float] stays
    cdef Strides[float] strides
    cdef bint uses_fill = g.axis[0].uses_fill
    cdef int64_t column = columns.start
    cdef int a
    if column >= columns.stop:
        return
    for a in range(dims):
        fractions[a], wholes[a] = Words(origin[a] & FRACTION), Words(origin[a] >> FRACTION_BITS)
        last[a] = Vec[float](g.axis[a].length - 1)
        strides.set(a, g.axis[a].stride)
    while column < columns.stop:
        inside, stays = Vec[float](1), zero == zero
        for a in range(dims):
            fraction = load_words(fixed.fraction[a] + column) + fractions[a]
            whole = to_floats(load_words(fixed.whole[a] + column) + wholes[a]
                              + (fraction >> FRACTION_BITS))
            if taps == 1:
                first[a] = clamp(whole, zero, last[a])
                stays = (first[a] == whole) & stays
                continue
            t = weight_in(fraction)
            first[a], weights[0], weights[1] = whole, Vec[float](1) - t, t
            if not all_within(whole, last[a]):
                if not uses_fill:
                    t = keep(~(whole < zero) & (whole < last[a]), t)
                    whole = clamp(whole, zero, last[a])
                first[a] = slide_pair(&g.axis[a], whole, t, &weights[0], &inside)
            put(&stencil.weight[2 * a], at + column, weights[0], False)
            put(&stencil.weight[2 * a + 1], at + column, weights[1], False)
        if taps == 1 and uses_fill:
            mark_outside(stencil, bitmask(~stays), at + column,
                         min(columns.stop - column, <int64_t>WIDTH))
        if taps == 2 and stencil.has_fill_weight:
            put(&stencil.fill_weight, at + column, Vec[float](1) - inside, False)
        strides.store_offsets(stencil.offset + (at + column), first, dims)
        column += WIDTH


cdef inline void locate_rows(
    const Geometry* g, const FixedPoint* fixed, const Box* box, Range interior, Stencil* stencil,
    int64_t first, const int dims, const int taps
) noexcept nogil:
    cdef int64_t origin[3]
    cdef int64_t row, at, start = box.start[2] - fixed.start, stop = start + box.cols
    cdef int a
    # Shrink the interior to whole vectors of the precomputed columns.
    interior.start = min(start + round_up(interior.start, WIDTH), stop)
    interior.stop = stop if interior.stop == box.cols else start + interior.stop // WIDTH * WIDTH
    interior.stop = max(interior.start, interior.stop)
    for row in range(box.rows):
        for a in range(dims):
            origin[a] = in_steps(row_origin(&fixed.transform.row[a], box, row)
                                 - FIXED_POINT_STEP / 2) + bias_for(taps)
        at = first + row * box.cols - start
        locate_boundary(g, fixed, origin, stencil, at, Range(start, interior.start), dims, taps)
        locate_inside(g, fixed, origin, stencil, at, interior, dims, taps)
        locate_boundary(g, fixed, origin, stencil, at, Range(interior.stop, stop), dims, taps)


cdef inline void locate_projective(
    const Geometry* g, FixedPoint* fixed, const Transform* transform, const Box* box,
    Stencil* stencil, const int taps
) noexcept nogil:
    """The projective path, for 2-D input only."""
    cdef int64_t[2] origin = [bias_for(taps), bias_for(taps)]
    cdef int64_t row
    begin_stencil(stencil, box.rows * box.cols, g.needs_fill_weight)
    for row in range(box.rows):
        set_projective_row(fixed, transform, box, row, 2)
        locate_boundary(g, fixed, origin, stencil, row * box.cols, Range(0, box.cols), 2, taps)
    fixed.transform = NULL
    end_stencil(stencil)


cdef inline bint fixed_point_applies(
    const Geometry* g, const Transform* transform, bint is_inside, bint picks
) noexcept nogil:
    # The two paths may round a projective tie differently, so modes that pick never mix them.
    if not g.fits_floats or (remaps_first(g)
                             and not (is_inside and (transform.is_fixed_point or not picks))):
        return False
    return transform.is_fixed_point or (
        transform.is_projective and g.dims == 2 and g.filter.taps <= (1 if g.double_weights else 2)
        and max(g.axis[0].length, g.axis[1].length) < FIXED_POINT_LIMIT - 8)


cdef inline void locate_fixed_point(
    const Geometry* g, const FixedPoint* fixed, const Box* box, Range interior, Stencil* stencil,
    int64_t first
) noexcept nogil:
    """Locate a box as the points from `first` on, in a stencil that has been begun.

    The box must lie within the columns given to set_columns. `interior` is the columns whose taps
    are all in bounds, counted from the box's first.
    """
    if g.filter.taps == 1 and g.dims == 2:
        locate_rows(g, fixed, box, interior, stencil, first, 2, 1)
    elif g.filter.taps == 1:
        locate_rows(g, fixed, box, interior, stencil, first, 3, 1)
    elif g.dims == 2:
        locate_rows(g, fixed, box, interior, stencil, first, 2, 2)
    else:
        locate_rows(g, fixed, box, interior, stencil, first, 3, 2)
