# An edge rule says what lies outside the input, by folding a position or an index back into it.
#
#     zeros        0 0 | a b c | 0 0        reflection   b a | a b c | c b
#     border       a a | a b c | c c        mirror       c b | a b c | b a
#     wrap         b c | a b c | a b
#
# A rule may also have a domain, which is applied to the position before any fold:
#
#     CENTRES      beyond the outermost pixels' centres, the point is dropped
#     PIXELS       the same, beyond their outer edges
#     INTERIOR     the same, if a tap of a cubic that has any weight lies outside
#     LOOP         the first centre and the last are one place

from libc.math cimport NAN
from libc.stdint cimport int64_t

from base.types cimport real
from simd.vectors cimport Mask, Vec, absolute, clamp, floor, keep, select

cdef extern from *:
    """
    constexpr double SNAP = 1.25e-9;
    """
    const double SNAP  # pixels; see Note [Exact positions] in maps.pxd

cdef enum Fold:
    OPEN, CLAMP, REFLECT, WRAP

cdef enum Domain:
    EVERYWHERE, CENTRES, PIXELS, INTERIOR, LOOP

cdef struct Edge:
    Fold fold
    double margin  # from the outermost pixels' centres to where the fold lies
    Domain domain

cdef struct Axis:
    int64_t length
    int64_t stride
    Edge edge
    bint cuts  # whether the domain drops points
    bint drops  # whether anything is dropped, by that or by an open fold
    bint folds_taps  # or else the position, which is cheaper where it gives the same
    bint rounds_first  # as in SciPy, a half just past the last pixel rounds up before mirroring
    double span  # from one fold to the other
    double period  # after which a position's taps repeat, or else 0
    double low  # without a period, positions beyond these have the same taps as these
    double high
    const double* tails  # or NULL; see follow_tails in slides.pxd
    int64_t tail_length


cdef inline Edge edge_named(str name) except *:
    if name == "zeros":
        return Edge(OPEN, 0, EVERYWHERE)
    if name == "border":
        return Edge(CLAMP, 0, EVERYWHERE)
    if name == "reflection":
        return Edge(REFLECT, 0.5, EVERYWHERE)
    if name == "mirror":
        return Edge(REFLECT, 0, EVERYWHERE)
    if name == "wrap":
        return Edge(WRAP, 0.5, EVERYWHERE)
    if name == "hard":
        return Edge(REFLECT, 0, CENTRES)
    if name == "extent":
        return Edge(CLAMP, 0, PIXELS)
    if name == "extent-mirror":
        return Edge(REFLECT, 0, PIXELS)
    if name == "interior":
        return Edge(CLAMP, 0, INTERIOR)
    if name == "loop":
        return Edge(REFLECT, 0, LOOP)
    raise ValueError(f"no edge rule is named {name!r}")


cdef inline bint has_fill(Edge edge) noexcept nogil:
    return edge.fold == OPEN or edge.domain in (CENTRES, PIXELS, INTERIOR)


cdef inline Axis axis_of(
    int64_t length, int64_t stride, Edge edge, int taps, bint rounds_half_up
) noexcept nogil:
    cdef double span = length - 1 + 2 * edge.margin
    cdef bint drops = has_fill(edge), cuts = drops and edge.fold != OPEN
    cdef bint rounds_first = rounds_half_up and edge.margin == 0 and edge.domain == EVERYWHERE
    cdef bint folds_taps = taps > 2 or (taps == 2 and edge.fold == WRAP)
    cdef double period = 2 * span if edge.fold == REFLECT else span if edge.fold == WRAP else 0
    cdef int reach = taps + 1 if folds_taps or drops else 0
    return Axis(length=length, stride=stride, edge=edge, cuts=cuts, drops=drops,
                folds_taps=folds_taps, rounds_first=rounds_first, span=span,
                period=period if folds_taps else 0, low=-reach, high=length - 1 + reach, tails=NULL,
                tail_length=0)


cdef inline Vec[real] confined(const Axis* axis, Vec[real] p) noexcept nogil:
    """Apply the domain. A point that is dropped becomes NaN."""
    cdef Vec[real] zero = Vec[real](0), last = Vec[real](axis.length - 1), margin = Vec[real](0.5)
    cdef Vec[real] whole
    if axis.edge.domain == CENTRES:
        return select((p < zero) | (p > last), Vec[real](NAN), p)
    if axis.edge.domain == PIXELS:
        return select(~(p < -margin) & (p < last + margin), p, Vec[real](NAN))
    if axis.edge.domain == INTERIOR:
        whole = clamp(floor(p + margin), zero, last)
        return select(absolute(p - whole) < Vec[real](SNAP), whole,
                      select((p > Vec[real](1)) & (p < last - Vec[real](1)), p, Vec[real](NAN)))
    if axis.edge.domain == LOOP:
        return select(p < zero, p + (floor(-p / last) + Vec[real](1)) * last,
                      select(p > last, p - floor(p / last) * last, p))
    return p


cdef inline Vec[real] reflect(const Axis* axis, Vec[real] p, Vec[real]* slope) noexcept nogil:
    """A non-finite position, or a span of 0, gives NaN."""
    cdef Vec[real] start = Vec[real](0 - axis.edge.margin), span = Vec[real](axis.span)
    cdef Vec[real] distance = absolute(p - start)
    cdef Vec[real] flips = floor(distance / span)
    cdef Vec[real] rest = distance - flips * span, pairs = flips * Vec[real](0.5)
    cdef Mask[real] odd = floor(pairs) != pairs
    if axis.rounds_first:
        rest = select(odd & (p > start) & (rest == Vec[real](0.5)), Vec[real](1), rest)
    slope[0] = select(odd ^ (p < start), -slope[0], slope[0])
    return select(odd, span - rest, rest) + start


cdef inline Vec[real] folded(const Axis* axis, Vec[real] p, Vec[real]* slope) noexcept nogil:
    """Apply the fold, and turn the slope where it turns the axis. NaN is folded to 0."""
    cdef Vec[real] span = Vec[real](axis.span)
    if axis.edge.fold == OPEN:
        return p
    if axis.edge.fold == REFLECT:
        p = reflect(axis, p, slope)
    elif axis.edge.fold == WRAP:
        p = p - floor((p + Vec[real](axis.edge.margin)) / span) * span
    return clamp(p, Vec[real](0), Vec[real](axis.length - 1))


cdef inline Vec[real] nearest_as_scipy(const Axis* axis, Vec[real] p) noexcept nogil:
    """Under a fold that repeats, the pixel that SciPy picks. Each step rounds as its own does."""
    cdef Vec[real] zero = Vec[real](0), one = Vec[real](1), length = Vec[real](axis.length)
    cdef Vec[real] last = length - one, gap = Vec[real](2 * axis.edge.margin)
    cdef Vec[real] period = Vec[real](axis.span if axis.edge.fold == WRAP else 2 * axis.span)
    cdef Vec[real] below, above, pixel
    if axis.edge.domain != EVERYWHERE or axis.edge.fold not in (REFLECT, WRAP):
        return p
    above = p - floor(p / period) * period
    if axis.edge.fold == WRAP:
        below = p + (floor(clamp(-one - p, zero, absolute(p)) / period) + one) * period
        pixel = floor(select(p < zero, below, above) + Vec[real](0.5))
        return select(pixel < length, pixel, pixel - length)
    below = p + floor(-p / period) * period
    below = select(below < -Vec[real](axis.span), below + period, -below - gap)
    above = select(above < length, above, (period - above) - gap)
    pixel = floor(select(p < zero, below, above) + Vec[real](0.5))
    return select(pixel > last, last - one + gap, select(pixel < zero, zero, pixel))


cdef inline Vec[real] tamed(const Axis* axis, Vec[real] p, Vec[real]* slope) noexcept nogil:
    """A finite position with the same taps. The slope is 0 where the position has no effect."""
    cdef Vec[real] low = Vec[real](axis.low), high = Vec[real](axis.high)
    cdef Mask[real] stays = p - p == Vec[real](0) if axis.folds_taps else (p > low) & (p < high)
    slope[0] = keep(stays, slope[0])
    if axis.period:
        return keep(stays, p)
    return clamp(p if axis.edge.fold == OPEN else keep(p == p, p), low, high)
