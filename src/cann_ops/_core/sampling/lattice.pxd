# The stencil of an affine map, in integers: a faster way to what locate.pxd gives for nearest and
# linear sampling. See Note [Exact positions] in maps.pxd.
#
# A position is its row's origin plus its column's term. Both are split into whole pixels and a
# fraction beforehand, so a point costs one addition of fractions for each axis. The top bit of that
# sum carries into the whole pixels, and the bits below it are the weight.

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memset

from base.numbers cimport Run, round_up
from sampling.geometry cimport Geometry
from sampling.locate cimport folds_first, slide_pair
from sampling.maps cimport FRACTION_BITS, LATTICE_STEP, Map, along, row_origin
from sampling.rows cimport put
from sampling.stencil cimport Stencil, begin_stencil, end_stencil, list_outside
from sampling.tiles cimport Box
from simd.tuning cimport TILE
from simd.vectors cimport (
    BYTES, Mask, Strides, Vec, Words, all_within, as_floats, bitmask, clamp, keep, load_words,
    store_wide, to_floats, top_bits
)

cdef enum:
    WIDTH = BYTES >> 2  # points in a vector
    FRACTION = 0x7fffffff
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
    cdef int64_t column, steps
    cdef int a
    if lattice.map == map and lattice.start == box.start[2]:
        return
    lattice.map, lattice.start = map, box.start[2]
    memset(lattice.offset, 0, box.cols * 4)
    for a in range(g.dims):
        for column in range(box.cols):
            steps = in_steps(along(&map.term[a], 2, box.start[2] + column))
            lattice.whole[a][column] = <uint32_t>(steps >> FRACTION_BITS)
            lattice.fraction[a][column] = steps & FRACTION
            lattice.offset[column] += lattice.whole[a][column] * <uint32_t>g.axis[a].stride


cdef inline Vec[float] weight_in(Words fraction) noexcept nogil:
    """The carry falls on a bit that the exponent of 1 has set."""
    return as_floats((fraction >> SPARE_BITS) | Words(0x3f800000)) - Vec[float](1)


cdef inline void locate_inside(
    const Geometry* g, const Lattice* lattice, const int64_t* origin, Stencil* stencil, int64_t at,
    Run columns, const int dims, const int taps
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
    Run columns, const int dims, const int taps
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
            list_outside(stencil, bitmask(~stays), at + column,
                         min(columns.stop - column, <int64_t>WIDTH))
        if taps == 2 and stencil.has_missing:
            put(&stencil.missing, at + column, Vec[float](1) - inside, False)
        strides.store_offsets(stencil.offset + (at + column), first, dims)
        column += WIDTH


cdef inline void locate_rows(
    const Geometry* g, const Lattice* lattice, const Box* box, Run inside, Stencil* stencil,
    const int dims, const int taps
) noexcept nogil:
    # Rounds to the nearest pixel, with SNAP on the side of a tie; or to the weights' precision.
    cdef int64_t bias = (1 << (FRACTION_BITS - 1)) + 3 if taps == 1 else 1 << (SPARE_BITS - 1)
    cdef int64_t origin[3]
    cdef int64_t row, at, start = box.start[2] - lattice.start, stop = start + box.cols
    cdef int a
    # Whole vectors of the lattice's columns.
    inside.start = min(start + round_up(inside.start, WIDTH), stop)
    inside.stop = stop if inside.stop == box.cols else start + inside.stop // WIDTH * WIDTH
    inside.stop = max(inside.start, inside.stop)
    for row in range(box.rows):
        for a in range(dims):
            origin[a] = in_steps(row_origin(&lattice.map.term[a], box, row)
                                 - LATTICE_STEP / 2) + bias
        at = row * box.cols - start
        locate_across(g, lattice, origin, stencil, at, Run(start, inside.start), dims, taps)
        locate_inside(g, lattice, origin, stencil, at, inside, dims, taps)
        locate_across(g, lattice, origin, stencil, at, Run(inside.stop, stop), dims, taps)


cdef inline bint lattice_serves(const Geometry* g, const Map* map, bint inside) noexcept nogil:
    return map.on_lattice and g.fits_floats and (inside or not folds_first(g))


cdef inline void locate_on_lattice(
    const Geometry* g, const Lattice* lattice, const Box* box, Run inside, Stencil* stencil
) noexcept nogil:
    """The box lies within the columns that were set. These of its own meet no edge."""
    begin_stencil(stencil, box.rows * box.cols,
                  g.wants_missing and inside.stop - inside.start < box.cols)
    if g.filter.taps == 1 and g.dims == 2:
        locate_rows(g, lattice, box, inside, stencil, 2, 1)
    elif g.filter.taps == 1:
        locate_rows(g, lattice, box, inside, stencil, 3, 1)
    elif g.dims == 2:
        locate_rows(g, lattice, box, inside, stencil, 2, 2)
    else:
        locate_rows(g, lattice, box, inside, stencil, 3, 2)
    end_stencil(stencil)
