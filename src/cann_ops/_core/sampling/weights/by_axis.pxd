# The general path from a tile's positions to its stencil, for any filter of two or more taps and
# any boundary mode. Each axis takes two steps:
#
#     position --split_positions--> first tap, and fraction --place_taps--> window, and weights
#
# Only the first step needs the positions' precision, so the second often has twice the lanes.

from libc.math cimport NAN
from libc.stdint cimport int64_t
from libc.string cimport memset

from base.types cimport real
from sampling.coords.geometry cimport Geometry
from sampling.coords.positions cimport Positions, Scaling, in_pixels
from sampling.coords.rows cimport put, vectors_in
from sampling.weights.boundaries cimport (
    REFLECT, WRAP, Axis, apply_domain, made_finite, reflect, remapped
)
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
    """A finite position with the same sample. Unless the axis has a period, it is near x."""
    cdef Vec[real] margin = Vec[real](axis.boundary.margin)
    p = made_finite(axis, p if axis.remaps_taps else remapped(axis, p, gain), gain)
    if reflects:
        return clamp(reflect(axis, p, gain), -margin, Vec[real](axis.length - 1) + margin)
    return p


cdef inline Vec[real] modulo(Vec[real] index, Vec[real] period) noexcept nogil:
    index = clamp(index - floor(index / period) * period, Vec[real](0), period)
    return keep(index < period, index)


cdef inline Vec[real] in_first_period(const Axis* axis, Filter filter, Vec[real] p) noexcept:
    """Under a periodic boundary mode, an equivalent position near the input, for warp."""
    cdef Vec[real] unused = Vec[real](0), period = Vec[real](axis.period)
    cdef Vec[real] lead = Vec[real]((filter.taps - 1) // 2)
    if filter.taps == 1:
        return nearest_pixel(filter.curve, remapped(axis, p, &unused))
    cdef bint reflects = axis.period and axis.boundary.extend == REFLECT
    p = near_input(axis, p, &unused, reflects)
    if axis.boundary.extend != WRAP:
        return p
    p = modulo(floor(p) - lead, period) + lead + (p - floor(p))  # Wrap by the window's first tap.
    return select(p < period, p, p - period)


cdef inline void split_positions(
    const Geometry* g, const Positions* positions, int a, Stencil* stencil,
    Derivatives* derivatives, real* precision
) noexcept nogil:
    """Split one axis's positions into first tap and fraction. Outside the domain, that is NaN."""
    cdef Axis axis = g.axis[a]
    cdef Scaling scaling = positions.scaling[a]
    cdef const real* field = <const real*>positions.field[a]
    cdef int taps = g.filter.taps, i, at
    cdef Vec[real] rounder = Vec[real](g.weight_rounder if g.filter.curve in (LINEAR, KEYS) else 0)
    cdef Vec[real] period = Vec[real](axis.period)
    cdef Vec[real] lead = Vec[real]((taps - 1) // 2), middle = Vec[real](taps % 2 * 0.5)
    cdef Vec[real] starts = Vec[real](axis.length - taps + 1), p, t, start, gain
    cdef Mask[real] is_outside
    # Reflecting a position equals reflecting its taps, except for which tap gets weight 0.
    # grid_sample propagates a NaN from that tap, so only warp may reflect the position.
    cdef bint reflects = axis.period and axis.boundary.extend == REFLECT and g.exact_weights
    cdef bint doubles = real is double and g.double_taps
    for i in range(vectors_in(precision, positions.count)):
        at = i * lanes(precision)
        prefetch(positions.next_field[a], at * positions.next_itemsize)
        p, gain = in_pixels(&scaling, load(field + at)), Vec[real](scaling.scale)
        start = floor(p + middle)
        t, start = (p + middle) - start, start - lead
        if taps <= 2 or not all_within(start, starts):
            p = apply_domain(&axis, p)
            is_outside = p != p
            p = near_input(&axis, p, &gain, reflects) + middle
            t, start = p - floor(p), floor(p) - lead
            if axis.period and not reflects:
                start = modulo(start, period)
            if axis.checks_bounds:
                t, start = select(is_outside, Vec[real](NAN), t), keep(~is_outside, start)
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
    cdef Vec[real] starts = Vec[real](axis.length - taps + 1), t, outside
    cdef Vec[real]* start = <Vec[real]*>&stencil.start[a]
    cdef Vec[real] weights[MAX_TAPS]
    cdef Vec[real] slopes[MAX_TAPS]
    cdef Curve curve = g.filter.curve
    cdef bint doubles = real is double and g.double_weights
    cdef bint has_fill_weight = stencil.has_fill_weight
    cdef int i, tap
    for i in range(vectors_in(precision, stencil.count)):
        t, outside = (<Vec[real]*>&stencil.fraction)[i], Vec[real](0)
        weigh_taps(curve, taps, t, weights, slopes)
        # A window that wraps is left crossing the boundary; see wrapped.pxd.
        if axis.boundary.extend != WRAP and not all_within(start[i], starts):
            start[i] = bring_inside(&axis, start[i], weights, slopes, &outside, taps)
        if axis.checks_bounds and bitmask(t != t):
            outside = select(t != t, Vec[real](1), outside)
            for tap in range(taps):
                weights[tap] = select(t != t, Vec[real](-0.0), weights[tap])
        if has_fill_weight:
            (<Vec[real]*>&stencil.axis_fill_weight[a])[i] = outside
        for tap in range(taps):
            put(&stencil.weight[taps * a + tap], i * lanes(precision), weights[tap], doubles)
            if derivatives != NULL:
                put(&derivatives.slope[taps * a + tap], i * lanes(precision), slopes[tap], doubles)


cdef inline void place_taps(
    const Geometry* g, int a, Stencil* stencil, Derivatives* derivatives, real* precision
) noexcept nogil:
    """Pass the usual tap counts as constants, so that the loops over taps unroll."""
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
    """Combine the axes into each window's offset and fill weight."""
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
                # The clamp affects only windows that wrap.
                first[a] = clamp((<Vec[real]*>&stencil.start[a])[i], Vec[real](0), last[a])
        strides.store_offsets(stencil.offset + i * lanes(precision), first, 3)
        if stencil.has_fill_weight:
            inside = one
            for a in range(dims):
                inside = inside * (one - (<Vec[real]*>&stencil.axis_fill_weight[a])[i])
            put(&stencil.fill_weight, i * lanes(precision), one - inside,
                real is double and g.double_weights)


cdef inline void locate_by_axis(
    const Geometry* g, const Positions* positions, Stencil* stencil, Derivatives* derivatives
) noexcept nogil:
    """The positions must have no pending transform."""
    cdef int a
    stencil.wraps = g.axis[0].boundary.extend == WRAP
    for a in range(g.dims):
        locate_axis(g, positions, a, stencil, derivatives)
    if g.double_taps:
        join_axes(g, stencil, <double*>NULL)
    else:
        join_axes(g, stencil, <float*>NULL)
