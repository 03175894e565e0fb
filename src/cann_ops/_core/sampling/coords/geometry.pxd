# What a call settles before its first point: the filter, the edge rule, the input's axes and the
# precision. Every stage reads it, and none changes it.

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t

from base.numbers cimport magnitude
from base.types cimport FLOAT32, FLOAT64, Kind
from base.views cimport View, kind_of
from sampling.weights.edges cimport EVERYWHERE, Axis, Edge, axis_of
from sampling.weights.filters cimport HALF_UP, MAX_TAPS, Filter
from sampling.weights.slides cimport TAIL_WIDTH

cdef enum:
    MAX_CORNERS = MAX_TAPS * MAX_TAPS * MAX_TAPS
    FLOAT_ROUNDER = 1 << 29  # a double this large has the last bit of a float32 that is 1

cdef struct Geometry:
    Filter filter
    int dims  # 2 or 3
    int corners  # of a window: taps ** dims
    bint double_positions
    bint double_taps  # the type in which by_axis.pxd places and weighs them
    bint double_weights
    bint fits_floats  # whether float32 holds every index, and int32 every offset
    bint exact  # see Rules in contracts.py
    bint as_scipy  # likewise
    double snaps_to  # likewise
    bint has_abstainer
    uint64_t abstainer  # likewise; a narrower label's bits come first
    double weight_rounder  # if exact, adding this rounds a fraction so that 1 minus it is exact
    bint wants_missing  # whether the stencil is to say how much weight fell outside
    Axis axis[3]  # in array order
    int64_t step[MAX_CORNERS]  # bytes from a window's first corner to each, last axis fastest


cdef inline int corners_of(const int dims, const int taps) noexcept nogil:
    return taps * (taps if dims > 1 else 1) * (taps if dims > 2 else 1)


cdef inline bint is_narrow(Kind kind, int64_t itemsize) noexcept nogil:
    """Whether float32 holds every value of a type."""
    return itemsize < 4 or kind == FLOAT32


cdef inline void set_geometry(
    Geometry* g, const View* x, int dims, Filter filter, Edge edge, bint double_positions
) noexcept nogil:
    """The spatial axes of x start at its third."""
    cdef int64_t extent = 0, longest = 0
    cdef int a, corner, rest
    g.filter, g.dims, g.corners = filter, dims, corners_of(dims, filter.taps)
    for a in range(dims):
        g.axis[a] = axis_of(x.shape[a + 2], x.stride[a + 2], edge, filter.taps)
        g.axis[a].rounds_first = (filter.curve == HALF_UP and edge.margin == 0
                                  and edge.domain == EVERYWHERE)  # as SciPy does
        extent += g.axis[a].length * magnitude(g.axis[a].stride)
        longest = max(longest, g.axis[a].length)
    for corner in range(g.corners):
        g.step[corner], rest = 0, corner
        for a in range(dims - 1, -1, -1):
            # On an axis shorter than the window, the dropped taps repeat its last pixel.
            g.step[corner] += min(rest % filter.taps, g.axis[a].length - 1) * g.axis[a].stride
            rest //= filter.taps
    g.double_weights, g.wants_missing = not is_narrow(x.kind, x.itemsize), False
    # Offsets are summed in integers as wide as the positions.
    g.double_positions = g.double_weights or double_positions or extent >> 31 != 0
    g.fits_floats, g.exact, g.weight_rounder = extent >> 31 == 0 and longest >> 23 == 0, False, 0
    g.as_scipy, g.snaps_to, g.has_abstainer = False, 0, False
    g.double_taps = g.double_positions and (g.double_weights or not g.fits_floats
                                            or filter.taps <= 2)


cdef inline int set_rules(Geometry* g, object rules) except -1:
    """What only warp asks for, from the Rules of contracts.py. They must outlive the geometry."""
    cdef cnp.ndarray tails
    cdef Axis* axis
    cdef int a
    g.exact, g.as_scipy, g.snaps_to = rules.exact, rules.as_scipy, rules.snaps_to
    g.has_abstainer, g.abstainer = rules.abstainer is not None, rules.abstainer or 0
    if rules.double_weights:
        g.double_weights = g.double_positions = g.double_taps = True
    if g.exact:
        g.weight_rounder = FLOAT_ROUNDER if g.double_positions and not g.double_weights else 1
        g.double_taps &= g.double_weights or not g.fits_floats
    for a in range(g.dims if rules.tails else 0):
        tails, axis = rules.tails[a], &g.axis[a]
        assert kind_of(tails) == FLOAT64 and cnp.PyArray_ISCARRAY_RO(tails) and g.filter.taps > 2
        assert cnp.PyArray_NDIM(tails) == 2 and cnp.PyArray_DIM(tails, 1) == TAIL_WIDTH
        axis.tails, axis.tail_length = <const double*>cnp.PyArray_DATA(tails), len(tails)
        axis.low, axis.high = axis.low - axis.tail_length, axis.high + axis.tail_length
    return 0
