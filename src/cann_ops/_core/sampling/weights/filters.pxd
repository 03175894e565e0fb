# A filter gives the number of consecutive pixels (taps) that a position reads along one axis, and
# their weights. It is independent of the boundary mode and of the other axes.

from libc.math cimport M_PI, sin

from base.types cimport real
from simd.vectors cimport Vec, floor, fma, round_even

cdef enum:
    MAX_TAPS = 6

cdef enum Curve:
    HALF_UP, HALF_EVEN, LINEAR, KEYS, SPLINE
    BOX  # the mean over each result's area, for resize only
    LANCZOS  # for resize only

cdef struct Filter:
    Curve curve
    int taps


cdef inline Filter filter_named(str name) except *:
    if name == "nearest":
        return Filter(HALF_UP, 1)
    if name == "nearest-even":
        return Filter(HALF_EVEN, 1)
    if name == "linear":
        return Filter(LINEAR, 2)
    if name == "keys":
        return Filter(KEYS, 4)
    if name in ("spline2", "spline3", "spline4", "spline5"):
        return Filter(SPLINE, int(name[6]) + 1)
    if name == "area":
        return Filter(BOX, 0)
    if name == "lanczos":
        return Filter(LANCZOS, 6)
    raise ValueError(f"no filter is named {name!r}")


cdef inline double keys_at(double d, double a) noexcept nogil:
    """Keys' cubic at a distance of up to 2."""
    return ((a + 2) * d - (a + 3)) * d * d + 1 if d < 1 else a * (d - 1) * ((d - 2) * (d - 2))


cdef inline double lanczos_at(double d) noexcept nogil:
    """sinc(d) * sinc(d / 3) at a distance of up to 3. One sine gives both."""
    cdef double angle = d * (M_PI / 3), sine = sin(angle)
    if d == <int>d:
        return d == 0
    return (1 - sine * sine * (4.0 / 3)) * (sine / angle) * (sine / angle)


cdef inline Vec[real] nearest_pixel(Curve curve, Vec[real] p) noexcept nogil:
    return floor(p + Vec[real](0.5)) if curve == HALF_UP else round_even(p)


cdef inline void linear(Vec[real] t, Vec[real]* weights, Vec[real]* slopes) noexcept nogil:
    weights[0], weights[1] = Vec[real](1) - t, t
    slopes[0], slopes[1] = Vec[real](-1), Vec[real](1)


cdef inline void keys(Vec[real] t, Vec[real]* weights, Vec[real]* slopes) noexcept nogil:
    """Keys' cubic with a = -0.75, at distances 1 + t, t, 1 - t and 2 - t.

    In this factored form no weight can round to 0, which would change whether a NaN is read.
    """
    cdef Vec[real] one = Vec[real](1), a = Vec[real](-0.75), u = one - t
    # Adding 0 turns a weight of -0 into +0.
    weights[0] = a * t * u * u + Vec[real](0)
    weights[1] = u * ((one - Vec[real](1.25) * t) * t + one)
    weights[2] = t * ((one - Vec[real](1.25) * u) * u + one)
    weights[3] = a * t * t * u + Vec[real](0)
    slopes[0] = a * u * (u - t - t)
    slopes[1] = (Vec[real](3.75) * t - Vec[real](4.5)) * t
    slopes[2] = (Vec[real](4.5) - Vec[real](3.75) * u) * u
    slopes[3] = a * t * (u + u - t)


cdef inline void cubic_spline(Vec[real] t, Vec[real]* weights) noexcept nogil:
    """The cubic case of `spline`, in half the operations."""
    cdef Vec[real] half = Vec[real](0.5), one = Vec[real](1), peak = Vec[real](2.0 / 3), u = one - t
    cdef Vec[real] t2 = t * t, u2 = u * u
    weights[0], weights[3] = u2 * (u * Vec[real](1.0 / 6)), t2 * (t * Vec[real](1.0 / 6))
    weights[1], weights[2] = fma(t2, fma(t, half, -one), peak), fma(u2, fma(u, half, -one), peak)


cdef inline void spline(Vec[real] t, Vec[real]* weights, const int taps) noexcept nogil:
    """The B-spline of degree taps - 1, by the recurrence of Cox and de Boor."""
    cdef Vec[real] carried, weight
    cdef int degree, k, factorial = 1
    for degree in range(2, taps):
        factorial *= degree
    weights[0] = Vec[real](1.0 / factorial)
    for degree in range(1, taps):
        carried = Vec[real](0)
        for k in range(degree):
            weight = weights[k]
            weights[k] = fma(Vec[real](k + 1) - t, weight, carried)
            carried = (t + Vec[real](degree - k - 1)) * weight
        weights[degree] = carried


cdef inline void weigh_taps(
    Curve curve, const int taps, Vec[real] t, Vec[real]* weights, Vec[real]* slopes
) noexcept nogil:
    """Compute the weights, which are never -0, and their derivatives for linear and Keys filters.

    t is the fractional position, which runs from 0 to 1 while the taps stay the same.
    """
    cdef int tap
    for tap in range(taps):
        slopes[tap] = Vec[real](0)
    if taps == 2:
        linear(t, weights, slopes)
    elif taps == 4 and curve == KEYS:
        keys(t, weights, slopes)
    elif taps == 4:
        cubic_spline(t, weights)
    else:
        spline(t, weights, taps)  # One tap is the B-spline of degree 0.
