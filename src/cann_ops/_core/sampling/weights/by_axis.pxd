# The general way from a tile's positions to its stencil: any filter of two or more taps, under any
# edge rule. Each axis takes two steps.
#
#     position --split_positions--> first tap, and fraction --place_taps--> window, and weights
#
# Only the first step needs the positions' precision. The second then often has twice the lanes.

from libc.math cimport NAN
from libc.stdint cimport int64_t
from libc.string cimport memset

from base.types cimport real
from sampling.coords.geometry cimport Geometry
from sampling.coords.rows cimport put, vectors_in
from sampling.coords.sources cimport Positions, Scaling, in_pixels
from sampling.weights.edges cimport REFLECT, WRAP, Axis, confined, folded, reflect, tamed
from sampling.weights.filters cimport (
    KEYS, LINEAR, MAX_TAPS, Curve, Filter, nearest_pixel, weigh_taps
)
from sampling.weights.slides cimport bring_inside
from sampling.weights.stencil cimport Derivatives, Stencil
from simd.vectors cimport (
    BYTES, Mask, Strides, Vec, all_within, bitmask, clamp, floor, keep, lanes, load, noinline,
    prefetch, select
)


cdef inline Vec[real] near_input(
    const Axis* axis, Vec[real] p, Vec[real]* gain, bint reflects
) noexcept nogil:
    """A finite position with the same sample: near the input, unless a period is yet to do that."""
    cdef Vec[real] margin = Vec[real](axis.edge.margin)
    p = tamed(axis, p if axis.folds_taps else folded(axis, p, gain), gain)
    if reflects:
        return clamp(reflect(axis, p, gain), -margin, Vec[real](axis.length - 1) + margin)
    return p


cdef inline Vec[real] modulo(Vec[real] index, Vec[real] period) noexcept nogil:
    index = clamp(index - floor(index / period) * period, Vec[real](0), period)
    return keep(index < period, index)


cdef inline Vec[real] in_first_period(const Axis* axis, Filter filter, Vec[real] p) noexcept:
    """Under a fold that repeats, a position near the input with the same sample in warp."""
    cdef Vec[real] unused = Vec[real](0), period = Vec[real](axis.period)
    cdef Vec[real] lead = Vec[real]((filter.taps - 1) // 2)
    if filter.taps == 1:
        return nearest_pixel(filter.curve, folded(axis, p, &unused))
    cdef bint reflects = axis.period and axis.edge.fold == REFLECT
    p = near_input(axis, p, &unused, reflects)
    if axis.edge.fold != WRAP:
        return p
    p = modulo(floor(p) - lead, period) + lead + (p - floor(p))  # A window wraps by its first tap.
    return select(p < period, p, p - period)


cdef inline void split_positions(
    const Geometry* g, const Positions* positions, int a, Stencil* stencil,
    Derivatives* derivatives, real* precision
) noexcept nogil:
    """A point that the domain drops gets the fraction NaN."""
    cdef Axis axis = g.axis[a]
    cdef Scaling scaling = positions.scaling[a]
    cdef const real* field = <const real*>positions.field[a]
    cdef int taps = g.filter.taps, i, at
    cdef Vec[real] rounder = Vec[real](g.weight_rounder if g.filter.curve in (LINEAR, KEYS) else 0)
    cdef Vec[real] period = Vec[real](axis.period)
    cdef Vec[real] lead = Vec[real]((taps - 1) // 2), middle = Vec[real](taps % 2 * 0.5)
    cdef Vec[real] starts = Vec[real](axis.length - taps + 1), p, t, start, gain
    cdef Mask[real] cut
    # Reflecting a position is the same as reflecting its taps, except for which tap has weight 0.
    # grid_sample spreads a NaN from that one, so only warp does this.
    cdef bint reflects = axis.period and axis.edge.fold == REFLECT and g.exact
    cdef bint doubles = real is double and g.double_taps
    for i in range(vectors_in(precision, positions.count)):
        at = i * lanes(precision)
        prefetch(positions.upcoming[a], at * positions.upcoming_itemsize)
        p, gain = in_pixels(&scaling, load(field + at)), Vec[real](scaling.scale)
        start = floor(p + middle)
        t, start = (p + middle) - start, start - lead
        if taps <= 2 or not all_within(start, starts):
            p = confined(&axis, p)
            cut = p != p
            p = near_input(&axis, p, &gain, reflects) + middle
            t, start = p - floor(p), floor(p) - lead
            if axis.period and not reflects:
                start = modulo(start, period)
            if axis.cuts:
                t, start = select(cut, Vec[real](NAN), t), keep(~cut, start)
        put(&stencil.start[a], at, start, doubles)
        put(&stencil.fraction, at, (t + rounder) - rounder, doubles)
        if derivatives != NULL:
            put(&derivatives.gain[a], at, gain, real is double and g.double_weights)
    if real is double and not doubles:
        memset(<float*>&stencil.start[a] + positions.count, 0, BYTES)
        memset(<float*>&stencil.fraction + positions.count, 0, BYTES)


cdef inline void weigh_windows(
    const Geometry* g, int a, Stencil* stencil, Derivatives* derivatives, real* precision,
    const int taps
) noexcept nogil:
    cdef Axis axis = g.axis[a]
    cdef Vec[real] starts = Vec[real](axis.length - taps + 1), t, lost
    cdef Vec[real]* start = <Vec[real]*>&stencil.start[a]
    cdef Vec[real] weights[MAX_TAPS]
    cdef Vec[real] slopes[MAX_TAPS]
    cdef Curve curve = g.filter.curve
    cdef bint doubles = real is double and g.double_weights, has_missing = stencil.has_missing
    cdef int i, tap
    for i in range(vectors_in(precision, stencil.count)):
        t, lost = (<Vec[real]*>&stencil.fraction)[i], Vec[real](0)
        weigh_taps(curve, taps, t, weights, slopes)
        # A window that wraps goes on crossing the edge: see seams.pxd.
        if axis.edge.fold != WRAP and not all_within(start[i], starts):
            start[i] = bring_inside(&axis, start[i], weights, slopes, &lost, taps)
        if axis.cuts and bitmask(t != t):
            lost = select(t != t, Vec[real](1), lost)
            for tap in range(taps):
                weights[tap] = select(t != t, Vec[real](-0.0), weights[tap])
        if has_missing:
            (<Vec[real]*>&stencil.lost[a])[i] = lost
        for tap in range(taps):
            put(&stencil.weight[taps * a + tap], i * lanes(precision), weights[tap], doubles)
            if derivatives != NULL:
                put(&derivatives.slope[taps * a + tap], i * lanes(precision), slopes[tap], doubles)


cdef inline void place_taps(
    const Geometry* g, int a, Stencil* stencil, Derivatives* derivatives, real* precision
) noexcept nogil:
    """The usual counts of taps are made constants, so that the loops over them unroll."""
    if g.filter.taps == 2:
        weigh_windows(g, a, stencil, derivatives, precision, 2)
    elif g.filter.taps != 4:
        weigh_windows(g, a, stencil, NULL, precision, g.filter.taps)
    elif derivatives == NULL:
        weigh_windows(g, a, stencil, NULL, precision, 4)
    else:
        weigh_windows(g, a, stencil, derivatives, precision, 4)


cdef inline void locate_axis(
    const Geometry* g, const Positions* positions, int a, Stencil* stencil, Derivatives* derivatives
) noexcept nogil:
    if g.double_positions:
        noinline(split_positions[double])(g, positions, a, stencil, derivatives, NULL)
    else:
        noinline(split_positions[float])(g, positions, a, stencil, derivatives, NULL)
    if g.double_taps:
        noinline(place_taps[double])(g, a, stencil, derivatives, NULL)
    else:
        noinline(place_taps[float])(g, a, stencil, derivatives, NULL)


cdef inline void join_axes(const Geometry* g, Stencil* stencil, real* precision) noexcept nogil:
    """Give each window's offset, and the weight that is missing."""
    cdef Strides[real] strides
    cdef Vec[real] one = Vec[real](1), inside
    cdef Vec[real] first[3]
    cdef Vec[real] last[3]
    cdef int dims = g.dims, a, i
    cdef int64_t length
    for a in range(3):
        strides.set(a, g.axis[a].stride if a < dims else 0)
        length = g.axis[a].length if a < dims else 0
        first[a] = last[a] = Vec[real](max(length - g.filter.taps, 0))
    for i in range(vectors_in(precision, stencil.count)):
        for a in range(3):
            if a < dims:
                # Only a window that wraps starts later.
                first[a] = clamp((<Vec[real]*>&stencil.start[a])[i], Vec[real](0), last[a])
        strides.store_offsets(stencil.offset + i * lanes(precision), first, 3)
        if stencil.has_missing:
            inside = one
            for a in range(dims):
                inside = inside * (one - (<Vec[real]*>&stencil.lost[a])[i])
            put(&stencil.missing, i * lanes(precision), one - inside,
                real is double and g.double_weights)


cdef inline void locate_by_axis(
    const Geometry* g, const Positions* positions, Stencil* stencil, Derivatives* derivatives
) noexcept nogil:
    """The positions must have no map."""
    cdef int a
    stencil.wraps = g.axis[0].edge.fold == WRAP
    for a in range(g.dims):
        locate_axis(g, positions, a, stencil, derivatives)
    if g.double_taps:
        join_axes(g, stencil, <double*>NULL)
    else:
        join_axes(g, stencil, <float*>NULL)
