# Note [Stencil]
#
# Sampling is separable. Along each axis a point reads a few consecutive pixels (its taps), each
# with a weight. Together they span a window, whose pixels are its corners. A stencil holds, for
# each point of a tile, the offset of its window and its taps' weights: once for all channels.
#
# A window never leaves the input. At an edge it is slid inside, and its weights move to the pixels
# that the edge rule gives. A pixel that the point must not read is dropped: it gets the weight -0,
# which no filter gives. So whatever a position holds, later stages test no bounds.
#
#     pixels         | a    b    c  ...       position -0.25, linear
#     taps      0.25 | 0.75
#     zeros          | 0.75 -0                the window is (a, b), and 0.25 is missing

from libc.stdint cimport int16_t, int64_t

from base.types cimport real
from sampling.edges cimport Axis, folded, tamed
from sampling.filters cimport MAX_TAPS, weigh_taps
from sampling.geometry cimport Geometry
from sampling.rows cimport Row, put, vectors_in
from sampling.sources cimport Positions, Scaling, in_pixels
from simd.tuning cimport TILE
from simd.vectors cimport (
    Mask, Strides, Vec, all_within, clamp, floor, keep, lanes, load, prefetch, select, store
)

cdef enum:
    MAX_WEIGHTS = 3 * MAX_TAPS

cdef struct Stencil:
    int count
    int outside_count
    int64_t offset[TILE + 16]  # bytes from the input's first pixel to each window's
    int16_t outside[TILE + 16]  # with one tap there are no weights, only the dropped points
    Row missing  # the weight that fell outside the input, if the geometry wants it
    Row weight[MAX_WEIGHTS]  # [axis * taps + tap]

cdef struct Derivatives:
    Row gain[3]  # of each axis's position, by the field
    Row slope[MAX_WEIGHTS]  # of each weight, by the position


cdef inline Vec[real] slide_window(
    const Axis* axis, Vec[real] start, Vec[real]* weights, Vec[real]* slopes, const int taps
) noexcept nogil:
    """Add each tap's weight to the pixel that it lands on, and give the window's new start."""
    cdef Vec[real] zero = Vec[real](0), first = Vec[real](max(axis.length - taps, 0)), unused = zero
    cdef Vec[real] index[MAX_TAPS]
    cdef Vec[real] tap_weights[MAX_TAPS]
    cdef Vec[real] tap_slopes[MAX_TAPS]
    cdef Mask[real] lands, used
    cdef int tap, slot
    for tap in range(taps):
        tap_weights[tap], tap_slopes[tap] = weights[tap], slopes[tap]
        index[tap] = start + Vec[real](tap)
        if taps > 2:
            index[tap] = folded(axis, index[tap], &unused)
        first = clamp(index[tap], zero, first)
    for slot in range(taps):
        weights[slot] = slopes[slot] = zero
        used = zero != zero
        for tap in range(taps if slot < axis.length else 0):
            lands = index[tap] == first + Vec[real](slot)
            weights[slot] = weights[slot] + keep(lands, tap_weights[tap])
            slopes[slot] = slopes[slot] + keep(lands, tap_slopes[tap])
            used = used | lands
        weights[slot] = select(used, weights[slot], Vec[real](-0.0))
    return first


cdef inline void place_taps(
    const Geometry* g, const Positions* positions, int a, Stencil* stencil,
    Derivatives* derivatives, real* starts, const int taps
) noexcept nogil:
    """One axis: position, edge rule, filter. The index of each first tap goes to `starts`."""
    cdef Axis axis = g.axis[a]
    cdef Scaling scaling = positions.scaling[a]
    cdef const real* field = <const real*>positions.field[a]
    cdef Vec[real] period = Vec[real](axis.period), p, whole, start, gain
    cdef Vec[real] weights[MAX_TAPS]
    cdef Vec[real] slopes[MAX_TAPS]
    cdef bint doubles = real is double and g.double_weights
    cdef int i, at, tap
    for i in range(vectors_in(starts, positions.count)):
        at = i * lanes(starts)
        prefetch(positions.upcoming[a], at * positions.upcoming_itemsize)
        p, gain = in_pixels(&scaling, load(field + at)), Vec[real](scaling.scale)
        if taps <= 2:
            p = folded(&axis, p, &gain)
        p = tamed(&axis, p, &gain)
        whole = floor(p)
        weigh_taps(g.filter.curve, taps, p - whole, weights, slopes)
        if taps > 2 and axis.period:
            # Within one period the taps are distinct numbers, however far out the point is.
            whole = clamp(whole - floor(whole / period) * period, Vec[real](0), period)
        start = whole - Vec[real]((taps - 1) // 2)
        if not all_within(start, Vec[real](axis.length - taps + 1)):
            start = slide_window(&axis, start, weights, slopes, taps)
        store(starts + at, start)
        for tap in range(taps):
            put(&stencil.weight[taps * a + tap], at, weights[tap], doubles)
        if derivatives != NULL:
            put(&derivatives.gain[a], at, gain, doubles)
            for tap in range(taps):
                put(&derivatives.slope[taps * a + tap], at, slopes[tap], doubles)


cdef inline void locate_by_axis(
    const Geometry* g, Positions* positions, Stencil* stencil, Derivatives* derivatives,
    real* precision
) noexcept nogil:
    """Any filter of two or more taps under any edge rule. The positions must have no map."""
    cdef Row* starts = positions.written
    cdef Strides[real] strides
    cdef Vec[real] first[3]
    cdef int a, i
    for a in range(g.dims):
        strides.set(a, g.axis[a].stride)
        # The count of taps is made a constant, so that the loops over them unroll.
        if g.filter.taps == 2:
            place_taps(g, positions, a, stencil, derivatives, <real*>&starts[a], 2)
        else:
            place_taps(g, positions, a, stencil, derivatives, <real*>&starts[a], 4)
    for i in range(vectors_in(precision, positions.count)):
        for a in range(g.dims):
            first[a] = (<Vec[real]*>&starts[a])[i]
        strides.store_offsets(stencil.offset + i * lanes(precision), first, g.dims)
