# A boundary mode defines the values outside the input. Its Extend says how it remaps an index:
#
#     zeros        0 0 | a b c | 0 0        reflection   b a | a b c | c b
#     border       a a | a b c | c c        mirror       c b | a b c | b a
#     wrap         b c | a b c | a b
#
# A mode may also have a Domain, which is applied to the position before it is remapped:
#
#     CENTRES      a point beyond the outermost pixels' centres is out of bounds, and gets the fill
#     PIXELS       the same, beyond their outer edges
#     INTERIOR     the same, if any cubic tap with a nonzero weight lies outside
#     LOOP         positions wrap, with the first and last centres coinciding (SciPy's "wrap")

from libc.math cimport NAN
from libc.stdint cimport int64_t

from base.types cimport real
from simd.vectors cimport Mask, Vec, absolute, clamp, floor, keep, select

cdef extern from *:
    """constexpr double SNAP = 1.25e-9;"""
    const double SNAP  # pixels; see Note [Exact positions] in transforms.pxd

cdef enum Extend:
    CONSTANT, CLAMP, REFLECT, WRAP

cdef enum Domain:
    EVERYWHERE, CENTRES, PIXELS, INTERIOR, LOOP

cdef struct Boundary:
    Extend extend
    double margin  # from the outermost pixels' centres to the line of reflection or wrapping
    Domain domain

cdef struct Axis:
    int64_t length
    int64_t stride
    Boundary boundary
    bint checks_bounds  # whether the domain can put a point out of bounds
    bint uses_fill  # whether the fill is ever used, through the domain or a CONSTANT extension
    bint remaps_taps  # otherwise the position is remapped, which is cheaper where it is equivalent
    bint rounds_first  # as in SciPy, a tie just past the last pixel rounds up before mirroring
    double span  # the distance between the two lines of reflection or wrapping
    double period  # of the taps as the position moves, or 0 if they do not repeat
    double low  # Without a period, clamping a position to [low, high] keeps its taps.
    double high
    const double* extrapolation  # or NULL; see extrapolate_taps in slides.pxd
    int64_t extrapolated  # its rows, one for each pixel outside


cdef inline Boundary boundary_named(str name) except *:
    if name == "zeros":
        return Boundary(CONSTANT, 0, EVERYWHERE)
    if name == "border":
        return Boundary(CLAMP, 0, EVERYWHERE)
    if name == "reflection":
        return Boundary(REFLECT, 0.5, EVERYWHERE)
    if name == "mirror":
        return Boundary(REFLECT, 0, EVERYWHERE)
    if name == "wrap":
        return Boundary(WRAP, 0.5, EVERYWHERE)
    if name == "hard":
        return Boundary(REFLECT, 0, CENTRES)
    if name == "extent":
        return Boundary(CLAMP, 0, PIXELS)
    if name == "extent-mirror":
        return Boundary(REFLECT, 0, PIXELS)
    if name == "interior":
        return Boundary(CLAMP, 0, INTERIOR)
    if name == "loop":
        return Boundary(REFLECT, 0, LOOP)
    raise ValueError(f"no boundary mode is named {name!r}")


cdef inline bint has_fill(Boundary boundary) noexcept nogil:
    return boundary.extend == CONSTANT or boundary.domain in (CENTRES, PIXELS, INTERIOR)


cdef inline Axis axis_of(
    int64_t length, int64_t stride, Boundary boundary, int taps, bint rounds_half_up
) noexcept nogil:
    cdef Extend extend = boundary.extend
    cdef double span = length - 1 + 2 * boundary.margin
    cdef bint uses_fill = has_fill(boundary), remaps_taps = taps > (1 if extend == WRAP else 2)
    cdef double period = 2 * span if extend == REFLECT else span if extend == WRAP else 0
    cdef int reach = taps + 1 if remaps_taps or uses_fill else 0
    return Axis(
        length=length, stride=stride, boundary=boundary, uses_fill=uses_fill, span=span,
        checks_bounds=uses_fill and extend != CONSTANT, remaps_taps=remaps_taps,
        rounds_first=rounds_half_up and boundary.margin == 0 and boundary.domain == EVERYWHERE,
        period=period if remaps_taps else 0, low=-reach, high=length - 1 + reach,
        extrapolation=NULL, extrapolated=0)


cdef inline Vec[real] apply_domain(const Axis* axis, Vec[real] p) noexcept nogil:
    """Apply the domain. A position that is out of bounds becomes NaN."""
    cdef Vec[real] zero = Vec[real](0), last = Vec[real](axis.length - 1), margin = Vec[real](0.5)
    cdef Vec[real] whole
    if axis.boundary.domain == CENTRES:
        return select((p < zero) | (p > last), Vec[real](NAN), p)
    if axis.boundary.domain == PIXELS:
        return select(~(p < -margin) & (p < last + margin), p, Vec[real](NAN))
    if axis.boundary.domain == INTERIOR:
        whole = clamp(floor(p + margin), zero, last)
        return select(absolute(p - whole) < Vec[real](SNAP), whole,
                      select((p > Vec[real](1)) & (p < last - Vec[real](1)), p, Vec[real](NAN)))
    if axis.boundary.domain == LOOP:
        p = select(p < zero, p + (floor(-p / last) + Vec[real](1)) * last,
                   select(p > last, p - floor(p / last) * last, p))
        return clamp(p, zero, last)  # Rounding can leave a huge position outside.
    return p


cdef inline Vec[real] reflect(const Axis* axis, Vec[real] p, Vec[real]* slope) noexcept nogil:
    """A non-finite position, or a span of 0, gives NaN."""
    cdef Vec[real] start = Vec[real](0 - axis.boundary.margin), span = Vec[real](axis.span)
    cdef Vec[real] distance = absolute(p - start)
    cdef Vec[real] flips = floor(distance / span)
    cdef Vec[real] rest = distance - flips * span, pairs = flips * Vec[real](0.5)
    cdef Mask[real] odd = floor(pairs) != pairs
    if axis.rounds_first:
        rest = select(odd & (p > start) & (rest == Vec[real](0.5)), Vec[real](1), rest)
    slope[0] = select(odd ^ (p < start), -slope[0], slope[0])
    return select(odd, span - rest, rest) + start


cdef inline Vec[real] remapped(const Axis* axis, Vec[real] p, Vec[real]* slope) noexcept nogil:
    """Remap a position into the input, negating the slope where it is mirrored. NaN gives 0."""
    cdef Vec[real] span = Vec[real](axis.span)
    if axis.boundary.extend == CONSTANT:
        return p
    if axis.boundary.extend == REFLECT:
        p = reflect(axis, p, slope)
    elif axis.boundary.extend == WRAP:
        p = p - floor((p + Vec[real](axis.boundary.margin)) / span) * span
    return clamp(p, Vec[real](0), Vec[real](axis.length - 1))


cdef inline Vec[real] nearest_as_scipy(const Axis* axis, Vec[real] p) noexcept nogil:
    """The pixel that SciPy picks when reflecting or wrapping, with the same roundings."""
    cdef Vec[real] zero = Vec[real](0), one = Vec[real](1), length = Vec[real](axis.length)
    cdef Vec[real] last = length - one, gap = Vec[real](2 * axis.boundary.margin)
    cdef Vec[real] period = Vec[real](axis.span if axis.boundary.extend == WRAP else 2 * axis.span)
    cdef Vec[real] below, above, pixel
    if axis.boundary.domain != EVERYWHERE or axis.boundary.extend not in (REFLECT, WRAP):
        return p
    above = p - floor(p / period) * period
    if axis.boundary.extend == WRAP:
        below = p + (floor(clamp(-one - p, zero, absolute(p)) / period) + one) * period
        pixel = floor(select(p < zero, below, above) + Vec[real](0.5))
        return select(pixel < length, pixel, pixel - length)
    below = p + floor(-p / period) * period
    below = select(below < -Vec[real](axis.span), below + period, -below - gap)
    above = select(above < length, above, (period - above) - gap)
    pixel = floor(select(p < zero, below, above) + Vec[real](0.5))
    return select(pixel > last, last - one + gap, select(pixel < zero, zero, pixel))


cdef inline Vec[real] made_finite(const Axis* axis, Vec[real] p, Vec[real]* slope) noexcept nogil:
    """A finite position with the same taps. The slope is 0 where the position has no effect."""
    cdef Vec[real] low = Vec[real](axis.low), high = Vec[real](axis.high)
    cdef Mask[real] stays = p - p == Vec[real](0) if axis.remaps_taps else (p > low) & (p < high)
    slope[0] = keep(stays, slope[0])
    if axis.period:
        return keep(stays, p)
    return clamp(p if axis.boundary.extend == CONSTANT else keep(p == p, p), low, high)
