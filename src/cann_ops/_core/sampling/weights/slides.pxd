# Sliding a window that crosses the boundary back inside. See Note [Stencil] in stencil.pxd.

from libc.stdint cimport int64_t

from base.numbers cimport clip
from base.types cimport real
from sampling.weights.boundaries cimport Axis, remapped
from sampling.weights.filters cimport MAX_TAPS
from simd.vectors cimport Mask, Vec, clamp, keep, lanes, noinline, select

cdef enum:
    EDGE_TERMS = 3  # coefficients inside the input from which those outside are extrapolated


cdef inline Vec[real] slide_window(
    const Axis* axis, Vec[real] start, Vec[real]* weights, Vec[real]* slopes, Vec[real]* outside,
    const int taps
) noexcept nogil:
    """Move each tap's weight to its remapped pixel, or to `outside`. Return the new start."""
    cdef Vec[real] zero = Vec[real](0), first = Vec[real](max(axis.length - taps, 0)), unused = zero
    cdef Vec[real] index[MAX_TAPS]
    cdef Vec[real] tap_weights[MAX_TAPS]
    cdef Vec[real] tap_slopes[MAX_TAPS]
    cdef Mask[real] lands, used, any_lands = zero != zero
    cdef int tap, slot
    for tap in range(taps):
        tap_weights[tap], tap_slopes[tap] = weights[tap], slopes[tap]
        index[tap] = start + Vec[real](tap)
        if taps > 2:
            index[tap] = remapped(axis, index[tap], &unused)
        first = clamp(index[tap], zero, first)
        lands = clamp(index[tap], zero, Vec[real](axis.length - 1)) == index[tap]
        outside[0] = outside[0] + keep(~lands, weights[tap])
        any_lands = any_lands | lands
    outside[0] = select(any_lands, outside[0], Vec[real](1))  # The sum is only roughly 1.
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


cdef inline void extrapolate_taps(
    const Axis* axis, int taps, real* starts, real* weights, real* outside
) noexcept nogil:
    """slide_window for spline coefficients under a CONSTANT or CLAMP boundary, one lane at a time.

    The coefficients outside the input are not stored. Each is a weighted sum of the outermost three
    inside, and row k - 1 of axis.extrapolation holds those weights for the one k pixels out.
    """
    cdef int64_t width = lanes(starts), last = axis.length - 1, start, first, index
    cdef double sums[MAX_TAPS]
    cdef double weight
    cdef const double* row
    cdef real fill_weight
    cdef int lane, tap, j, terms = min(<int64_t>EDGE_TERMS,
                                       axis.length) if axis.extrapolation[1] else 1
    for lane in range(width):
        start = <int64_t>starts[lane]
        if 0 <= start and start + taps <= axis.length:
            continue
        first, fill_weight = clip(start, 0, axis.length - taps), outside[lane]
        for tap in range(MAX_TAPS):
            sums[tap] = 0
        for tap in range(taps):
            index, weight = start + tap, weights[tap * width + lane]
            if 0 <= index <= last:
                sums[index - first] += weight
                continue
            row = axis.extrapolation + EDGE_TERMS * (min(max(-index, index - last),
                                                         axis.extrapolated) - 1)
            fill_weight += <real>(weight * (1 - row[0] - row[1] - row[2]))
            for j in range(terms):
                sums[(j if index < 0 else last - j) - first] += weight * row[j]
        starts[lane], outside[lane] = <real>first, fill_weight
        for tap in range(taps):
            weights[tap * width + lane] = <real>sums[tap]


cdef inline Vec[real] bring_inside(
    const Axis* axis, Vec[real] start, Vec[real]* weights, Vec[real]* slopes, Vec[real]* outside,
    const int taps
) noexcept nogil:
    """Slide the window inside the input, and return its new start."""
    cdef Vec[real] spilled[MAX_TAPS + 2]  # copies, so that the originals can stay in registers
    cdef int tap
    if taps <= 2 or axis.extrapolation == NULL:
        return slide_window(axis, start, weights, slopes, outside, taps)
    spilled[0], spilled[1] = start, outside[0]
    for tap in range(taps):
        spilled[2 + tap] = weights[tap]
    noinline(extrapolate_taps[real])(axis, taps, <real*>&spilled[0], <real*>&spilled[2],
                                     <real*>&spilled[1])
    for tap in range(taps):
        weights[tap] = spilled[2 + tap]
    outside[0] = spilled[1]
    return spilled[0]
