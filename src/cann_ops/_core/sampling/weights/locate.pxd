# From a tile's positions to its stencil. See Note [Stencil] in stencil.pxd.
#
# by_axis.pxd has the general way. Here is a faster one for nearest and linear sampling, with the
# same results: all axes in one pass, so that a position stays in registers until it is an offset.

from libc.stdint cimport int64_t

from base.types cimport real
from sampling.coords.geometry cimport Geometry
from sampling.coords.maps cimport row_origin
from sampling.coords.rows cimport put, vectors_in
from sampling.coords.sources cimport Positions, apply_map, in_pixels, use_written
from sampling.weights.by_axis cimport locate_by_axis
from sampling.weights.edges cimport (
    CLAMP, EVERYWHERE, OPEN, Axis, confined, folded, nearest_as_scipy
)
from sampling.weights.filters cimport Curve, linear, nearest_pixel
from sampling.weights.stencil cimport Derivatives, Stencil, begin_stencil, drop_points, end_stencil
from simd.vectors cimport (
    Mask, Strides, Vec, all_within, bitmask, clamp, count_from, floor, fma, lanes, load, noinline,
    prefetch, select
)


cdef inline bint folds_first(const Geometry* g) noexcept nogil:
    """Whether the edge rule is more than the single pass can do, which is to drop or to clamp."""
    return g.axis[0].edge.fold not in (OPEN, CLAMP) or g.axis[0].edge.domain != EVERYWHERE


cdef inline void fold_positions(
    const Geometry* g, Positions* positions, real* precision
) noexcept nogil:
    """Apply the edge rule beforehand. A point that it drops stays NaN."""
    cdef Vec[real] p, q, unused = Vec[real](0)
    cdef Axis axis
    cdef int a, i
    for a in range(g.dims):
        axis = g.axis[a]
        if axis.edge.domain != EVERYWHERE:
            axis.edge.fold = CLAMP  # within a domain, the folds agree on a position
        for i in range(vectors_in(precision, positions.count)):
            p = load(<const real*>positions.field[a] + i * lanes(precision))
            p = confined(&axis, in_pixels(&positions.scaling[a], p))
            q = nearest_as_scipy(&axis, p) if g.as_scipy and g.filter.taps == 1 else p
            q = folded(&axis, q, &unused)
            (<Vec[real]*>&positions.written[a])[i] = select(p == p, q, p) if axis.cuts else q
    use_written(positions, g.dims)


cdef inline Vec[real] slide_pair(
    const Axis* axis, Vec[real] whole, Vec[real] t, Vec[real]* weights, Vec[real]* inside
) noexcept nogil:
    """Give a linear window's start and its two weights, and multiply `inside` by their sum."""
    cdef Vec[real] one = Vec[real](1), dropped = Vec[real](-0.0), left = one - t
    cdef Vec[real] first = clamp(whole, Vec[real](0), Vec[real](max(axis.length - 2, 0)))
    if axis.length == 1:
        # Both taps are the one pixel. As elsewhere, it is the second when the point is beyond it.
        weights[0] = select(whole + one == first, t, dropped)
        weights[1] = select(whole == first, left, dropped)
    else:
        weights[0] = select(whole == first, left, select(whole + one == first, t, dropped))
        weights[1] = select(whole == first, t, select(whole - one == first, left, dropped))
    inside[0] = inside[0] * (weights[0] + weights[1])  # exactly 1 where nothing is dropped
    return first


cdef inline Vec[real] linear_window(
    const Axis* axis, Vec[real] p, Vec[real] last, Vec[real] rounder, Vec[real]* weights,
    Vec[real]* inside
) noexcept nogil:
    """As slide_pair, for any position. Geometry says what the rounder is for."""
    cdef Vec[real] slopes[2]
    if all_within(p, last):
        linear((p - floor(p) + rounder) - rounder, weights, slopes)
        return floor(p)
    p = clamp(p, Vec[real](axis.low), Vec[real](axis.high))
    return slide_pair(axis, floor(p), (p - floor(p) + rounder) - rounder, weights, inside)


cdef inline void locate_fused(
    const Geometry* g, const Positions* positions, Stencil* stencil, real* precision,
    const int dims, const bint has_map, const int taps, const bint doubles
) noexcept nogil:
    """A map must be the identity, so that the field is a displacement."""
    cdef Vec[real] zero = Vec[real](0), rounder = Vec[real](g.weight_rounder), p, inside, column
    cdef Vec[real] add[3]  # with a map, each axis's position at column 0
    cdef Vec[real] scale[3]  # and its growth by column
    cdef Vec[real] fused[3]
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
    cdef bint drops = g.axis[0].drops, wants_missing = g.wants_missing
    cdef int a
    for a in range(dims):
        field[a], upcoming[a] = <const real*>positions.field[a], positions.upcoming[a]
        add[a] = Vec[real](positions.scaling[a].add)
        fused[a] = Vec[real](positions.scaling[a].fused)
        shift[a] = Vec[real](positions.scaling[a].shift)
        scale[a] = Vec[real](positions.map.term[a].slope[2] if has_map
                             else positions.scaling[a].scale)
        last[a] = Vec[real](g.axis[a].length - 1)
        strides.set(a, g.axis[a].stride)
    for row in range(positions.box.rows if has_map else 1):
        if has_map:
            column = count_from(Vec[real](positions.box.start[2]))
            for a in range(dims):
                add[a] = Vec[real](row_origin(&positions.map.term[a], &positions.box, row))
        at, stop = row * cols, (row + 1) * cols
        while at < stop:
            inside, stays = Vec[real](1), zero == zero
            for a in range(dims):
                prefetch(upcoming[a], at * advance)
                if has_map:
                    p = column * scale[a] + add[a] + load(field[a] + at)
                else:
                    p = fma(load(field[a] + at) + add[a], scale[a], fused[a]) - shift[a]
                if taps == 1:
                    p = nearest_pixel(curve, p)
                    first[a] = clamp(p, zero, last[a])
                    stays = (first[a] == p) & stays
                else:
                    first[a] = linear_window(&g.axis[a], p, last[a], rounder, weights, &inside)
                    put(&stencil.weight[2 * a], at, weights[0], doubles)
                    put(&stencil.weight[2 * a + 1], at, weights[1], doubles)
            if taps == 1 and drops:
                drop_points(stencil, bitmask(~stays), at, min(width, stop - at))
            if taps == 2 and wants_missing:
                put(&stencil.missing, at, Vec[real](1) - inside, doubles)
            strides.store_offsets(stencil.offset + at, first, dims)
            if has_map:
                column = column + Vec[real](width)
            at += width


# These two turn what is known at run time into the constants of locate_fused.

cdef inline void locate_filter(
    const Geometry* g, const Positions* positions, Stencil* stencil, real* precision,
    const int dims, const bint has_map
) noexcept nogil:
    if g.filter.taps == 1:
        locate_fused(g, positions, stencil, precision, dims, has_map, 1, False)
    elif real is double and g.double_weights:
        locate_fused(g, positions, stencil, precision, dims, has_map, 2, True)
    else:
        locate_fused(g, positions, stencil, precision, dims, has_map, 2, False)


cdef inline void locate_at_once(
    const Geometry* g, Positions* positions, Stencil* stencil, real* precision
) noexcept nogil:
    if folds_first(g):
        fold_positions(g, positions, precision)
    if positions.map == NULL and g.dims == 2:
        locate_filter(g, positions, stencil, precision, 2, False)
    elif positions.map == NULL:
        locate_filter(g, positions, stencil, precision, 3, False)
    elif g.dims == 2:
        locate_filter(g, positions, stencil, precision, 2, True)
    else:
        locate_filter(g, positions, stencil, precision, 3, True)


cdef inline void locate(
    const Geometry* g, Positions* positions, Stencil* stencil, Derivatives* derivatives
) noexcept nogil:
    """Fill the stencil, and the derivatives unless they are NULL. The positions are used up."""
    cdef bint by_axis = g.axis[0].folds_taps or derivatives != NULL
    if positions.map != NULL and (by_axis or positions.has_matrix or folds_first(g)):
        apply_map(g, positions)
    begin_stencil(stencil, positions.count, g.wants_missing)
    if by_axis:
        noinline(locate_by_axis)(g, positions, stencil, derivatives)
    elif g.double_positions:
        noinline(locate_at_once[double])(g, positions, stencil, NULL)
    else:
        noinline(locate_at_once[float])(g, positions, stencil, NULL)
    end_stencil(stencil)
