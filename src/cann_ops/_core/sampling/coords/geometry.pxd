# What a call settles before its first point: the filter, the edge rule, the input's axes and the
# precision. Every stage reads it, and none changes it.

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from base.numbers cimport magnitude
from base.types cimport FLOAT32, Kind
from base.views cimport View
from sampling.weights.edges cimport Axis, Edge, axis_of, edge_named
from sampling.weights.filters cimport HALF_UP, MAX_TAPS, SPLINE, Filter, filter_named

cdef enum:
    MAX_CORNERS = MAX_TAPS * MAX_TAPS * MAX_TAPS
    FLOAT_ROUNDER = 1 << 29  # a double this large has the last bit of a float32 that is 1

cdef enum Ties:  # If taps vote for their labels, the label that a tie goes to.
    BLENDED, TO_SMALLEST, TO_NEAREST

cdef struct Tails:  # of a spline along one axis; see sampling/weights/slides.pxd
    const double* rows  # or NULL
    int64_t count

cdef struct Rules:  # how a position becomes a sample
    Filter filter
    Edge edge
    Ties ties
    bint has_abstainer
    uint64_t abstainer  # the bits of a label that gets no votes; a narrower label's come first
    # As in warp: a NaN at weight 0 is ignored, and linear weights are rounded to sum to exactly 1.
    bint exact
    bint as_scipy  # whether positions are summed and folded in SciPy's order, so ties fall alike
    double snaps_to  # pixels, or 0; see Note [Exact positions] in maps.pxd
    bint double_positions  # whether float32 would not do for them
    bint double_weights  # whether to blend in float64, however narrow the input's type
    Tails tails[3]
    # Only the planner reads these two.
    bint prefilters  # whether x holds a spline's samples rather than its coefficients
    bint pads_splines  # whether a constant or repeated border ends where SciPy's padding does

cdef struct Geometry:
    Filter filter
    int dims  # 2 or 3
    int corners  # of a window: taps ** dims
    bint double_positions
    bint double_taps  # the type in which by_axis.pxd places and weighs them
    bint double_weights
    bint fits_floats  # whether float32 holds every index, and int32 every offset
    bint exact  # These five are as in Rules.
    bint as_scipy
    double snaps_to
    bint has_abstainer
    uint64_t abstainer
    double weight_rounder  # if exact, adding this rounds a fraction so that 1 minus it is exact
    bint wants_missing  # whether the stencil is to say how much weight fell outside
    Axis axis[3]  # in array order
    int64_t step[MAX_CORNERS]  # bytes from a window's first corner to each, last axis fastest


cdef inline Rules plain_rules(str filter, str edge, bint double_positions, bint exact) except *:
    """The arguments are the fields of Rules in contracts.py."""
    cdef Rules rules
    memset(&rules, 0, sizeof(Rules))
    rules.filter, rules.edge, rules.snaps_to = filter_named(filter), edge_named(edge), 0.5
    rules.double_positions, rules.exact = double_positions, exact
    return rules


cdef inline bint picks(const Rules* rules) noexcept nogil:
    """Whether each sample is one of the input's values, rather than a sum."""
    return rules.filter.taps == 1 or rules.ties != BLENDED


cdef inline bint interpolates(const Rules* rules) noexcept nogil:
    """Whether a whole position gives its pixel."""
    return rules.filter.curve != SPLINE or rules.prefilters


cdef inline int corners_of(const int dims, const int taps) noexcept nogil:
    return taps * (taps if dims > 1 else 1) * (taps if dims > 2 else 1)


cdef inline bint is_narrow(Kind kind, int64_t itemsize) noexcept nogil:
    """Whether float32 holds every value of a type."""
    return itemsize < 4 or kind == FLOAT32


cdef inline void set_geometry(
    Geometry* g, const View* x, int dims, Filter filter, Edge edge, bint double_positions
) noexcept nogil:
    """The spatial axes of x start at its third."""
    cdef int64_t extent = 0, longest = 0, offset
    cdef int a, tap, corner, known = 1
    g.filter, g.dims, g.corners = filter, dims, corners_of(dims, filter.taps)
    for a in range(dims):
        g.axis[a] = axis_of(x.shape[a + 2], x.stride[a + 2], edge, filter.taps,
                            filter.curve == HALF_UP)
        extent += g.axis[a].length * magnitude(g.axis[a].stride)
        longest = max(longest, g.axis[a].length)
    g.step[0] = 0
    for a in range(dims - 1, -1, -1):
        for tap in range(1, filter.taps):
            # On an axis shorter than the window, the dropped taps repeat its last pixel.
            offset = min(tap, g.axis[a].length - 1) * g.axis[a].stride
            for corner in range(known):
                g.step[tap * known + corner] = g.step[corner] + offset
        known *= filter.taps
    g.double_weights, g.wants_missing = not is_narrow(x.kind, x.itemsize), False
    # Offsets are summed in integers as wide as the positions.
    g.double_positions = g.double_weights or double_positions or extent >> 31 != 0
    g.fits_floats, g.exact, g.weight_rounder = extent >> 31 == 0 and longest >> 23 == 0, False, 0
    g.as_scipy, g.snaps_to, g.has_abstainer = False, 0, False
    g.double_taps = g.double_positions and (g.double_weights or not g.fits_floats
                                            or filter.taps <= 2)


cdef inline void follow_rules(Geometry* g, const View* x, int dims, const Rules* rules) noexcept:
    """As set_geometry, with all that warp can ask for."""
    cdef Axis* axis
    cdef int a
    set_geometry(g, x, dims, rules.filter, rules.edge, rules.double_positions)
    g.exact, g.as_scipy, g.snaps_to = rules.exact, rules.as_scipy, rules.snaps_to
    g.has_abstainer, g.abstainer = rules.has_abstainer, rules.abstainer
    if rules.double_weights:
        g.double_weights = g.double_positions = g.double_taps = True
    if g.exact:
        g.weight_rounder = FLOAT_ROUNDER if g.double_positions and not g.double_weights else 1
        g.double_taps &= g.double_weights or not g.fits_floats
    for a in range(dims):
        axis = &g.axis[a]
        axis.tails, axis.tail_length = rules.tails[a].rows, rules.tails[a].count
        axis.low, axis.high = axis.low - axis.tail_length, axis.high + axis.tail_length
