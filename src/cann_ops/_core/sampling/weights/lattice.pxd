# The stencil of a map, in integers: a faster way to what locate.pxd gives for nearest and
# linear sampling. See Note [Exact positions] in maps.pxd.
#
# A position is its row's origin plus its column's term. Both are split into whole pixels and a
# fraction beforehand, so a point costs one addition of fractions for each axis. The top bit of that
# sum carries into the whole pixels, and the bits below it are the weight.
#
# Under perspective no terms are shared, so each row has its own columns, and an origin of 0.

from libc.math cimport NAN
from libc.stdint cimport int64_t, uint32_t

from base.numbers cimport Range, ceil_div, round_up
from sampling.coords.geometry cimport Geometry
from sampling.coords.maps cimport FRACTION_BITS, LATTICE_REACH, LATTICE_STEP, Map, row_origin
from sampling.coords.rows cimport put
from sampling.coords.tiles cimport Box
from sampling.weights.locate cimport folds_first, slide_pair
from sampling.weights.stencil cimport Stencil, begin_stencil, drop_points, end_stencil
from simd.tuning cimport TILE
from simd.vectors cimport (
    BYTES, Mask, Strides, Vec, Words, all_within, as_floats, bitmask, clamp, count_from, keep,
    load_words, select, store_fixed, store_wide, store_words, to_floats, top_bits
)

cdef enum:
    WIDTH = BYTES >> 2  # points in a vector
    FRACTION = 0x7fffffff
    SNAP_STEPS = 3  # SNAP in steps of the lattice, rounded up
    SPARE_BITS = FRACTION_BITS - 23  # that a float32 weight has no room for

cdef struct Lattice:
    # The columns' terms, which serve every box below the one that they were made for.
    uint32_t whole[3][TILE + 16]
    uint32_t fraction[3][TILE + 16]
    uint32_t offset[TILE + 16]  # of the whole pixels of all axes
    const Map* map  # NULL until there are any
    int64_t start


cdef inline int64_t in_steps(double position) noexcept nogil:
    return <int64_t>(position * (1 / LATTICE_STEP))


cdef inline void set_columns(
    Lattice* lattice, const Geometry* g, const Map* map, const Box* box
) noexcept nogil:
    cdef Vec[double] terms[2]
    cdef Words whole, offset
    cdef int64_t i
    cdef int a, k
    if lattice.map == map and lattice.start == box.start[2]:
        return
    lattice.map, lattice.start = map, box.start[2]
    for i in range(ceil_div(box.cols, WIDTH)):
        offset = Words(0)
        for a in range(g.dims):
            for k in range(2):
                terms[k] = (count_from(Vec[double](box.start[2] + (2 * i + k) * (WIDTH // 2)))
                            * Vec[double](map.term[a].slope[2]))
            whole = store_fixed(lattice.whole[a] + i * WIDTH, lattice.fraction[a] + i * WIDTH,
                                terms)
            offset = offset + whole * Words(g.axis[a].stride)
        store_words(lattice.offset + i * WIDTH, offset)


cdef inline void set_quotients(
    Lattice* lattice, const Map* map, const Box* box, int64_t row, const int dims
) noexcept nogil:
    """The columns of one row under perspective. Beyond the horizon they lie before the input.

    Terms on the map's grid give the same bits in every layout. Fused ones are faster, but would
    let the layout decide ties, and on which side of the horizon a point lies.
    """
    cdef Vec[double] far = Vec[double](LATTICE_REACH - 1), half_width = Vec[double](WIDTH // 2)
    cdef Vec[double] column = count_from(Vec[double](box.start[2])), scale
    cdef Vec[double] origin[4]
    cdef Vec[double] slope[4]
    cdef Vec[double] rounder[4]
    cdef Vec[double] sums[4]
    cdef Vec[double] positions[3][2]
    cdef int64_t i
    cdef int a, k
    for a in range(dims + 1):
        origin[a] = Vec[double](row_origin(&map.term[a], box, row))
        slope[a], rounder[a] = Vec[double](map.term[a].slope[2]), Vec[double](map.term[a].rounder)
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
            store_fixed(lattice.whole[a] + i * WIDTH, lattice.fraction[a] + i * WIDTH, positions[a])


cdef inline int64_t bias_for(const int taps) noexcept nogil:
    """Rounds to the nearest pixel, with SNAP on the side of a tie; or to the weights' precision."""
    return (1 << (FRACTION_BITS - 1)) + SNAP_STEPS if taps == 1 else 1 << (SPARE_BITS - 1)


cdef inline Vec[float] weight_in(Words fraction) noexcept nogil:
    """The top 23 bits become the mantissa of a float from 1 to 2. The carry lands on a bit of the
    exponent that is set anyway.
    """
    return as_floats((fraction >> SPARE_BITS) | Words(0x3f800000)) - Vec[float](1)


cdef inline void locate_inside(
    const Geometry* g, const Lattice* lattice, const int64_t* origin, Stencil* stencil, int64_t at,
    Range columns, const int dims, const int taps
) noexcept nogil:
    """Some columns of one row, none of which meets an edge. Column 0 would be the point `at`."""
    cdef Words fractions[3]
    cdef Words strides[3]
    cdef Words fraction, offset
    cdef Vec[float] t
    cdef uint32_t base = 0
    cdef int64_t column = columns.start
    cdef bint has_missing = stencil.has_missing
    cdef int a
    for a in range(dims):
        fractions[a], strides[a] = Words(origin[a] & FRACTION), Words(g.axis[a].stride)
        base += <uint32_t>((origin[a] >> FRACTION_BITS) * g.axis[a].stride)
    while column < columns.stop:
        offset = load_words(lattice.offset + column) + Words(base)
        for a in range(dims):
            fraction = load_words(lattice.fraction[a] + column) + fractions[a]
            offset = offset + (top_bits(fraction) & strides[a])
            if taps == 2:
                t = weight_in(fraction)
                put(&stencil.weight[2 * a], at + column, Vec[float](1) - t, False)
                put(&stencil.weight[2 * a + 1], at + column, t, False)
        if taps == 2 and has_missing:
            put(&stencil.missing, at + column, Vec[float](0), False)
        store_wide(stencil.offset + (at + column), offset)
        column += WIDTH


cdef inline void locate_across(
    const Geometry* g, const Lattice* lattice, const int64_t* origin, Stencil* stencil, int64_t at,
    Range columns, const int dims, const int taps
) noexcept nogil:
    """The same for any columns, under an open or a clamping edge."""
    cdef Vec[float] zero = Vec[float](0), whole, t, inside
    cdef Vec[float] last[3]
    cdef Vec[float] first[3]
    cdef Vec[float] weights[2]
    cdef Words fractions[3]
    cdef Words wholes[3]
    cdef Words fraction
    cdef Mask[float] stays
    cdef Strides[float] strides
    cdef bint drops = g.axis[0].drops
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
            fraction = load_words(lattice.fraction[a] + column) + fractions[a]
            whole = to_floats(load_words(lattice.whole[a] + column) + wholes[a]
                              + (fraction >> FRACTION_BITS))
            if taps == 1:
                first[a] = clamp(whole, zero, last[a])
                stays = (first[a] == whole) & stays
                continue
            t = weight_in(fraction)
            first[a], weights[0], weights[1] = whole, Vec[float](1) - t, t
            if not all_within(whole, last[a]):
                if not drops:
                    t = keep(~(whole < zero) & (whole < last[a]), t)
                    whole = clamp(whole, zero, last[a])
                first[a] = slide_pair(&g.axis[a], whole, t, &weights[0], &inside)
            put(&stencil.weight[2 * a], at + column, weights[0], False)
            put(&stencil.weight[2 * a + 1], at + column, weights[1], False)
        if taps == 1 and drops:
            drop_points(stencil, bitmask(~stays), at + column,
                        min(columns.stop - column, <int64_t>WIDTH))
        if taps == 2 and stencil.has_missing:
            put(&stencil.missing, at + column, Vec[float](1) - inside, False)
        strides.store_offsets(stencil.offset + (at + column), first, dims)
        column += WIDTH


cdef inline void locate_rows(
    const Geometry* g, const Lattice* lattice, const Box* box, Range interior, Stencil* stencil,
    const int dims, const int taps
) noexcept nogil:
    cdef int64_t origin[3]
    cdef int64_t row, at, start = box.start[2] - lattice.start, stop = start + box.cols
    cdef int a
    # Whole vectors of the lattice's columns.
    interior.start = min(start + round_up(interior.start, WIDTH), stop)
    interior.stop = stop if interior.stop == box.cols else start + interior.stop // WIDTH * WIDTH
    interior.stop = max(interior.start, interior.stop)
    for row in range(box.rows):
        for a in range(dims):
            origin[a] = in_steps(row_origin(&lattice.map.term[a], box, row)
                                 - LATTICE_STEP / 2) + bias_for(taps)
        at = row * box.cols - start
        locate_across(g, lattice, origin, stencil, at, Range(start, interior.start), dims, taps)
        locate_inside(g, lattice, origin, stencil, at, interior, dims, taps)
        locate_across(g, lattice, origin, stencil, at, Range(interior.stop, stop), dims, taps)


cdef inline void locate_in_perspective(
    const Geometry* g, Lattice* lattice, const Map* map, const Box* box, Stencil* stencil,
    const int taps
) noexcept nogil:
    """For images."""
    cdef int64_t[2] origin = [bias_for(taps), bias_for(taps)]
    cdef int64_t row
    begin_stencil(stencil, box.rows * box.cols, g.wants_missing)
    for row in range(box.rows):
        set_quotients(lattice, map, box, row, 2)
        locate_across(g, lattice, origin, stencil, row * box.cols, Range(0, box.cols), 2, taps)
    lattice.map = NULL
    end_stencil(stencil)


cdef inline bint lattice_serves(
    const Geometry* g, const Map* map, bint is_inside, bint picks
) noexcept nogil:
    # Under perspective two ways could round a tie differently, so a pick keeps to one of them.
    if not g.fits_floats or (folds_first(g) and not (is_inside and (map.on_lattice or not picks))):
        return False
    return map.on_lattice or (
        map.divides and g.dims == 2 and g.filter.taps <= (1 if g.double_weights else 2)
        and max(g.axis[0].length, g.axis[1].length) < LATTICE_REACH - 8)


cdef inline void locate_on_lattice(
    const Geometry* g, const Lattice* lattice, const Box* box, Range interior, Stencil* stencil
) noexcept nogil:
    """The box lies within the columns that were set. `interior` has those that meet no edge,
    counted from the box's first.
    """
    begin_stencil(stencil, box.rows * box.cols,
                  g.wants_missing and interior.stop - interior.start < box.cols)
    if g.filter.taps == 1 and g.dims == 2:
        locate_rows(g, lattice, box, interior, stencil, 2, 1)
    elif g.filter.taps == 1:
        locate_rows(g, lattice, box, interior, stencil, 3, 1)
    elif g.dims == 2:
        locate_rows(g, lattice, box, interior, stencil, 2, 2)
    else:
        locate_rows(g, lattice, box, interior, stencil, 3, 2)
    end_stencil(stencil)
