# An edge rule says what lies outside the input, by folding a position or an index back into it.
#
#     zeros        0 0 | a b c | 0 0        reflection   b a | a b c | c b
#     border       a a | a b c | c c        mirror       c b | a b c | b a
#
# With one or two taps, folding the position gives the same as folding each tap, and is cheaper.

from libc.stdint cimport int64_t

from base.types cimport real
from simd.vectors cimport Mask, Vec, absolute, clamp, floor, keep, select

cdef enum Fold:
    OPEN, CLAMP, REFLECT

cdef struct Edge:
    Fold fold
    double margin  # from the outermost pixels' centres to where the fold lies

cdef struct Axis:
    int64_t length
    int64_t stride
    Edge edge
    double span  # from one fold to the other
    double period  # after which a position's taps repeat, or else 0
    double low  # without a period, positions beyond these have the same taps as these
    double high


cdef inline Edge edge_named(str name) except *:
    if name == "zeros":
        return Edge(OPEN, 0)
    if name == "border":
        return Edge(CLAMP, 0)
    if name == "reflection":
        return Edge(REFLECT, 0.5)
    if name == "mirror":
        return Edge(REFLECT, 0)
    raise ValueError(f"no edge rule is named {name!r}")


cdef inline Axis axis_of(int64_t length, int64_t stride, Edge edge, int taps) noexcept nogil:
    cdef double span = length - 1 + 2 * edge.margin
    cdef double period = 2 * span if taps > 2 and edge.fold == REFLECT else 0
    cdef int reach = taps + 1 if taps > 2 or edge.fold == OPEN else 0
    return Axis(length, stride, edge, span, period, -reach, length - 1 + reach)


cdef inline Vec[real] reflect(const Axis* axis, Vec[real] p, Vec[real]* slope) noexcept nogil:
    """A non-finite position, or a span of 0, gives NaN."""
    cdef Vec[real] start = Vec[real](0 - axis.edge.margin), span = Vec[real](axis.span)
    cdef Vec[real] distance = absolute(p - start)
    cdef Vec[real] flips = floor(distance / span)
    cdef Vec[real] rest = distance - flips * span, pairs = flips * Vec[real](0.5)
    cdef Mask[real] odd = floor(pairs) != pairs
    slope[0] = select(odd ^ (p < start), -slope[0], slope[0])
    return select(odd, span - rest, rest) + start


cdef inline Vec[real] folded(const Axis* axis, Vec[real] p, Vec[real]* slope) noexcept nogil:
    """Apply the edge rule, and turn the slope where it turns the axis. NaN is folded to 0."""
    if axis.edge.fold == OPEN:
        return p
    if axis.edge.fold == REFLECT:
        p = reflect(axis, p, slope)
    return clamp(p, Vec[real](0), Vec[real](axis.length - 1))


cdef inline Vec[real] tamed(const Axis* axis, Vec[real] p, Vec[real]* slope) noexcept nogil:
    """A finite position with the same taps. Where that is another one, the slope becomes 0."""
    cdef Vec[real] low = Vec[real](axis.low), high = Vec[real](axis.high)
    cdef Mask[real] stays = p - p == Vec[real](0) if axis.period else (p > low) & (p < high)
    slope[0] = keep(stays, slope[0])
    if axis.period:
        return keep(stays, p)
    return clamp(p if axis.edge.fold == OPEN else keep(p == p, p), low, high)
