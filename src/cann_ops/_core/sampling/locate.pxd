# From a tile's positions to its stencil. See Note [Stencil] in stencil.pxd, which has the general
# way. Here is also a faster one for nearest and linear sampling, with the same results: all axes
# in one pass, so that a position stays in registers until it is an offset.

from libc.stdint cimport int64_t
from libc.string cimport memset

from base.types cimport real
from sampling.edges cimport CLAMP, OPEN, Axis, folded
from sampling.filters cimport Curve, linear, nearest_pixel
from sampling.geometry cimport Geometry
from sampling.rows cimport put, vectors_in
from sampling.sources cimport Positions, apply_map, in_pixels, row_origin, use_written
from sampling.stencil cimport Derivatives, Stencil, locate_by_axis
from simd.vectors cimport (
    BYTES, Mask, Strides, Vec, all_within, apart, bitmask, clamp, count_from, floor, lanes, load,
    prefetch, select
)


cdef inline void fold_positions(
    const Geometry* g, Positions* positions, real* precision
) noexcept nogil:
    """Apply the edge rule beforehand, for the pass below, which can only clamp."""
    cdef Vec[real] p, unused = Vec[real](0)
    cdef Axis axis
    cdef int a, i
    for a in range(g.dims):
        axis = g.axis[a]
        for i in range(vectors_in(precision, positions.count)):
            p = load(<const real*>positions.field[a] + i * lanes(precision))
            (<Vec[real]*>&positions.written[a])[i] = folded(
                &axis, in_pixels(&positions.scaling[a], p), &unused)
    use_written(positions, g.dims)


cdef inline Vec[real] linear_window(
    const Axis* axis, Vec[real] p, Vec[real] last, Vec[real]* weights, Vec[real]* inside
) noexcept nogil:
    """Give the window's start and its two weights, and multiply `inside` by their sum."""
    cdef Vec[real] one = Vec[real](1), dropped = Vec[real](-0.0), whole, first, left, right
    cdef Vec[real] slopes[2]
    if all_within(p, last):
        whole = floor(p)
        linear(p - whole, weights, slopes)
        return whole
    p = clamp(p, Vec[real](axis.low), Vec[real](axis.high))
    whole = floor(p)
    linear(p - whole, weights, slopes)
    left, right = weights[0], weights[1]
    first = clamp(whole, Vec[real](0), Vec[real](max(axis.length - 2, 0)))
    weights[0] = select(whole == first, left, select(whole + one == first, right, dropped))
    weights[1] = select(whole == first, right, select(whole - one == first, left, dropped))
    if axis.length == 1:
        weights[1] = dropped
    inside[0] = inside[0] * (weights[0] + weights[1])  # exactly 1 where nothing is dropped
    return first


cdef inline void locate_fused(
    const Geometry* g, const Positions* positions, Stencil* stencil, real* precision,
    const int dims, const bint has_field, const bint has_map, const int taps, const bint doubles
) noexcept nogil:
    cdef Vec[real] zero = Vec[real](0), p, inside, column
    cdef Vec[real] add[3]  # with a map, each axis's position at column 0
    cdef Vec[real] scale[3]  # and its growth by column
    cdef Vec[real] shift[3]
    cdef Vec[real] last[3]
    cdef Vec[real] first[3]
    cdef Vec[real] weights[2]
    cdef Mask[real] stays
    cdef Strides[real] strides
    cdef const real* field[3]
    cdef const char* upcoming[3]
    cdef int64_t width = lanes(precision), advance = positions.upcoming_itemsize, row, at, stop
    cdef int64_t cols = positions.box.cols if has_map else positions.count
    cdef Curve curve = g.filter.curve
    cdef bint drops = g.axis[0].edge.fold == OPEN, wants_missing = g.wants_missing
    cdef int a, lane, found = 0
    for a in range(dims):
        field[a], upcoming[a] = <const real*>positions.field[a], positions.upcoming[a]
        add[a] = Vec[real](positions.scaling[a].add)
        shift[a] = Vec[real](positions.scaling[a].shift)
        scale[a] = Vec[real](positions.mapped.map[a][2] if has_map else positions.scaling[a].scale)
        last[a] = Vec[real](g.axis[a].length - 1)
        strides.set(a, g.axis[a].stride)
    for row in range(positions.box.rows if has_map else 1):
        if has_map:
            column = count_from(Vec[real](positions.box.start[2]))
            for a in range(dims):
                add[a] = Vec[real](row_origin(positions, a, row))
        at, stop = row * cols, (row + 1) * cols
        while at < stop:
            inside, stays = Vec[real](1), zero == zero
            for a in range(dims):
                if has_field:
                    prefetch(upcoming[a], at * advance)
                if not has_map:
                    p = (load(field[a] + at) + add[a]) * scale[a] - shift[a]
                elif has_field:
                    p = column * scale[a] + add[a] + load(field[a] + at)
                else:
                    p = column * scale[a] + add[a]
                if taps == 1:
                    p = nearest_pixel(curve, p)
                    first[a] = clamp(p, zero, last[a])
                    stays = (first[a] == p) & stays
                else:
                    first[a] = linear_window(&g.axis[a], p, last[a], weights, &inside)
                    put(&stencil.weight[2 * a], at, weights[0], doubles)
                    put(&stencil.weight[2 * a + 1], at, weights[1], doubles)
            if taps == 1 and drops and bitmask(~stays):
                for lane in range(min(width, stop - at)):
                    stencil.outside[found] = at + lane
                    found += bitmask(~stays) >> lane & 1
            if taps == 2 and wants_missing:
                put(&stencil.missing, at, Vec[real](1) - inside, doubles)
            strides.store_offsets(stencil.offset + at, first, dims)
            if has_map:
                column = column + Vec[real](width)
            at += width
    stencil.outside_count = found


# These three turn what is known at run time into the constants of locate_fused.

cdef inline void locate_filter(
    const Geometry* g, const Positions* positions, Stencil* stencil, real* precision,
    const int dims, const bint has_field, const bint has_map
) noexcept nogil:
    if g.filter.taps == 1:
        locate_fused(g, positions, stencil, precision, dims, has_field, has_map, 1, False)
    elif real is double and g.double_weights:
        locate_fused(g, positions, stencil, precision, dims, has_field, has_map, 2, True)
    else:
        locate_fused(g, positions, stencil, precision, dims, has_field, has_map, 2, False)


cdef inline void locate_source(
    const Geometry* g, const Positions* positions, Stencil* stencil, real* precision, const int dims
) noexcept nogil:
    if positions.mapped == NULL:
        locate_filter(g, positions, stencil, precision, dims, True, False)
    elif real is double and positions.field[0] == NULL:
        locate_filter(g, positions, stencil, precision, dims, False, True)
    else:
        locate_filter(g, positions, stencil, precision, dims, True, True)


cdef inline void locate_rank(
    const Geometry* g, Positions* positions, Stencil* stencil, real* precision
) noexcept nogil:
    if g.axis[0].edge.fold not in (OPEN, CLAMP):
        apply_map(g, positions)
        fold_positions(g, positions, precision)
    if g.dims == 2:
        locate_source(g, positions, stencil, precision, 2)
    else:
        locate_source(g, positions, stencil, precision, 3)


cdef inline void locate(
    const Geometry* g, Positions* positions, Stencil* stencil, Derivatives* derivatives
) noexcept nogil:
    """Fill the stencil, and the derivatives unless they are NULL. The positions are used up."""
    if g.filter.taps > 2 or derivatives != NULL:
        apply_map(g, positions)
        if g.double_positions:
            apart(locate_by_axis[double])(g, positions, stencil, derivatives, NULL)
        else:
            apart(locate_by_axis[float])(g, positions, stencil, derivatives, NULL)
    elif g.double_positions:
        apart(locate_rank[double])(g, positions, stencil, NULL)
    else:
        apart(locate_rank[float])(g, positions, stencil, NULL)
    stencil.count = positions.count
    # Lanes past the last point must read inside the input too.
    memset(stencil.offset + stencil.count, 0, 2 * BYTES)
