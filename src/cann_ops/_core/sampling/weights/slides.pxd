# Bringing a window that crosses an edge back inside the input. See Note [Stencil] in stencil.pxd.

from libc.stdint cimport int64_t

from base.numbers cimport bounded
from base.types cimport real
from sampling.weights.edges cimport Axis, folded
from sampling.weights.filters cimport MAX_TAPS
from simd.vectors cimport Mask, Vec, clamp, keep, lanes, noinline, select

cdef enum:
    TAIL_WIDTH = 3


cdef inline Vec[real] slide_window(
    const Axis* axis, Vec[real] start, Vec[real]* weights, Vec[real]* slopes, Vec[real]* lost,
    const int taps
) noexcept nogil:
    """Add each tap's weight to the pixel that it lands on, or to `lost`. Give the new start."""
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
            index[tap] = folded(axis, index[tap], &unused)
        first = clamp(index[tap], zero, first)
        lands = clamp(index[tap], zero, Vec[real](axis.length - 1)) == index[tap]
        lost[0] = lost[0] + keep(~lands, weights[tap])
        any_lands = any_lands | lands
    lost[0] = select(any_lands, lost[0], Vec[real](1))  # which the weights sum to only roughly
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


cdef inline void follow_tails(
    const Axis* axis, int taps, real* starts, real* weights, real* lost
) noexcept nogil:
    """slide_window for a spline's coefficients under an edge that does not repeat.

    Outside the input these decay, and each is a weighted sum of the outermost three inside. Row
    k - 1 of the tails has those weights for the one that is k pixels out, so none need be stored.
    The arguments are vectors, taken lane by lane.
    """
    cdef int64_t width = lanes(starts), last = axis.length - 1, start, first, index
    cdef double sums[MAX_TAPS]
    cdef double weight
    cdef const double* tail
    cdef real missing
    cdef int lane, tap, j, terms = min(<int64_t>TAIL_WIDTH, axis.length) if axis.tails[1] else 1
    for lane in range(width):
        start = <int64_t>starts[lane]
        if 0 <= start and start + taps <= axis.length:
            continue
        first, missing = bounded(start, 0, axis.length - taps), lost[lane]
        for tap in range(MAX_TAPS):
            sums[tap] = 0
        for tap in range(taps):
            index, weight = start + tap, weights[tap * width + lane]
            if 0 <= index <= last:
                sums[index - first] += weight
                continue
            tail = axis.tails + TAIL_WIDTH * (min(max(-index, index - last), axis.tail_length) - 1)
            missing += <real>(weight * (1 - tail[0] - tail[1] - tail[2]))
            for j in range(terms):
                sums[(j if index < 0 else last - j) - first] += weight * tail[j]
        starts[lane], lost[lane] = <real>first, missing
        for tap in range(taps):
            weights[tap * width + lane] = <real>sums[tap]


cdef inline Vec[real] bring_inside(
    const Axis* axis, Vec[real] start, Vec[real]* weights, Vec[real]* slopes, Vec[real]* lost,
    const int taps
) noexcept nogil:
    """Give the window's new start."""
    cdef Vec[real] spilled[MAX_TAPS + 2]  # so that the others can stay in registers
    cdef int tap
    if taps <= 2 or axis.tails == NULL:
        return slide_window(axis, start, weights, slopes, lost, taps)
    spilled[0], spilled[1] = start, lost[0]
    for tap in range(taps):
        spilled[2 + tap] = weights[tap]
    noinline(follow_tails[real])(axis, taps, <real*>&spilled[0], <real*>&spilled[2],
                                 <real*>&spilled[1])
    for tap in range(taps):
        weights[tap] = spilled[2 + tap]
    lost[0] = spilled[1]
    return spilled[0]
