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
from libc.string cimport memset

from base.types cimport real
from sampling.edges cimport WRAP, Axis, confined, folded, tamed
from sampling.filters cimport MAX_TAPS, Curve, weigh_taps
from sampling.geometry cimport Geometry
from sampling.rows cimport Row, put, vectors_in
from sampling.slides cimport bring_inside
from sampling.sources cimport Positions, Scaling, in_pixels
from simd.tuning cimport TILE
from simd.vectors cimport (
    BYTES, Mask, Strides, Vec, all_within, bitmask, clamp, floor, lanes, load, prefetch, select,
    store
)

cdef enum:
    MAX_WEIGHTS = 3 * MAX_TAPS

cdef struct Stencil:
    int count
    bint is_empty  # whether every point is dropped; nothing else is then set
    bint has_missing
    bint wraps  # whether some windows may: see seams.pxd
    int outside_count
    int64_t offset[TILE + 16]  # bytes from the input's first pixel to each window's
    int16_t outside[TILE + 16]  # with one tap there are no weights, only the dropped points
    Row missing  # the weight that fell outside the input
    Row weight[MAX_WEIGHTS]  # [axis * taps + tap]
    Row start[3]  # only by axis: the index of the first tap, as a position
    Row lost[3]  # and that axis's part in what is missing

cdef struct Derivatives:
    Row gain[3]  # of each axis's position, by the field
    Row slope[MAX_WEIGHTS]  # of each weight, by the position


cdef inline void begin_stencil(Stencil* stencil, int count, bint has_missing) noexcept nogil:
    stencil.count, stencil.has_missing = count, has_missing
    stencil.is_empty, stencil.wraps, stencil.outside_count = False, False, 0


cdef inline void list_outside(
    Stencil* stencil, unsigned dropped, int64_t at, int64_t count
) noexcept nogil:
    """Note those of `count` points, from `at` on, whose bits are set."""
    cdef int found = stencil.outside_count, lane
    if dropped:
        for lane in range(count):
            stencil.outside[found] = at + lane
            found += dropped >> lane & 1
        stencil.outside_count = found


cdef inline void end_stencil(Stencil* stencil) noexcept nogil:
    """Lanes past the last point must read inside the input too."""
    memset(stencil.offset + stencil.count, 0, 2 * BYTES)


cdef inline void place_taps(
    const Geometry* g, const Positions* positions, int a, Stencil* stencil,
    Derivatives* derivatives, real* precision, const int taps
) noexcept nogil:
    """One axis: position, edge rule, filter."""
    cdef Axis axis = g.axis[a]
    cdef Scaling scaling = positions.scaling[a]
    cdef const real* field = <const real*>positions.field[a]
    cdef Vec[real] zero = Vec[real](0), rounder = Vec[real](g.rounder)
    cdef Vec[real] lead = Vec[real]((taps - 1) // 2), middle = Vec[real](taps % 2 * 0.5)
    cdef Vec[real] starts = Vec[real](axis.length - taps + 1), p, t, start, gain, lost
    cdef Vec[real] weights[MAX_TAPS]
    cdef Vec[real] slopes[MAX_TAPS]
    cdef Mask[real] cut
    cdef Curve curve = g.filter.curve
    cdef bint doubles = real is double and g.double_weights, wants_missing = g.wants_missing, clear
    cdef int i, at, tap
    for i in range(vectors_in(precision, positions.count)):
        at, lost, cut = i * lanes(precision), zero, zero != zero
        prefetch(positions.upcoming[a], at * positions.upcoming_itemsize)
        p, gain = in_pixels(&scaling, load(field + at)), Vec[real](scaling.scale)
        clear = taps > 2 and all_within(p + middle - lead, starts)
        if not clear:
            p = confined(&axis, p)
            if axis.cuts:
                cut = p != p
            p = tamed(&axis, p if axis.folds_taps else folded(&axis, p, &gain), &gain)
        if taps % 2:
            p = p + middle
        t, start = p - floor(p), floor(p) - lead
        weigh_taps(curve, taps, (t + rounder) - rounder if taps == 2 else t, weights, slopes)
        if not clear and not all_within(start, starts):
            start = bring_inside(&axis, start, weights, slopes, &lost, taps)
        if not clear and bitmask(cut):
            lost = select(cut, Vec[real](1), lost)
            for tap in range(taps):
                weights[tap] = select(cut, Vec[real](-0.0), weights[tap])
        store(<real*>&stencil.start[a] + at, start)
        if wants_missing:
            store(<real*>&stencil.lost[a] + at, lost)
        for tap in range(taps):
            put(&stencil.weight[taps * a + tap], at, weights[tap], doubles)
        if derivatives != NULL:
            put(&derivatives.gain[a], at, gain, doubles)
            for tap in range(taps):
                put(&derivatives.slope[taps * a + tap], at, slopes[tap], doubles)


cdef inline void locate_by_axis(
    const Geometry* g, const Positions* positions, Stencil* stencil, Derivatives* derivatives,
    real* precision
) noexcept nogil:
    """Any filter of two or more taps under any edge rule. The positions must have no map."""
    cdef Strides[real] strides
    cdef Vec[real] one = Vec[real](1), inside
    cdef Vec[real] first[3]
    cdef Vec[real] last[3]
    cdef int a, i
    stencil.wraps = g.axis[0].edge.fold == WRAP
    for a in range(3):
        strides.set(a, g.axis[a].stride if a < g.dims else 0)
        first[a] = last[a] = Vec[real](max(g.axis[a].length - g.filter.taps, 0) if a < g.dims else 0)
    for a in range(g.dims):
        # The usual counts of taps are made constants, so that the loops over them unroll.
        if g.filter.taps == 2:
            place_taps(g, positions, a, stencil, derivatives, precision, 2)
        elif g.filter.taps == 4:
            place_taps(g, positions, a, stencil, derivatives, precision, 4)
        elif real is double:
            place_taps(g, positions, a, stencil, NULL, precision, g.filter.taps)
    for i in range(vectors_in(precision, positions.count)):
        for a in range(3):
            if a < g.dims:
                # Only a window that wraps starts later.
                first[a] = clamp((<Vec[real]*>&stencil.start[a])[i], Vec[real](0), last[a])
        strides.store_offsets(stencil.offset + i * lanes(precision), first, 3)
        if stencil.has_missing:
            inside = one
            for a in range(g.dims):
                inside = inside * (one - (<Vec[real]*>&stencil.lost[a])[i])
            put(&stencil.missing, i * lanes(precision), one - inside,
                real is double and g.double_weights)
