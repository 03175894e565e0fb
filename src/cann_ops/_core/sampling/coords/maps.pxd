# A matrix as a map from the index of a point, (P0, P1, P2), to its position.
#
# Note [Exact positions]
#
# A position is a sum of terms, one for each axis of the points, and those axes come in the order of
# the output's memory. So that this order cannot show, each term is first rounded to a grid on which
# all their sums are exact. A position within SNAP of a whole or half pixel is then that value,
# since a rounding error must not decide a tie, or whether a point is outside.
#
# Where float32 weights will do, the grid is 2^-FRACTION_BITS pixel, and lattice.pxd can add the
# terms as integers. Positions then lie half a step off that grid, so that no later rounding of
# them is a tie, and both ways agree to the bit.
#
# Under Rules.as_scipy there is no grid. The terms are added in the order of the matrix's columns,
# and only whole pixels, if any, are snapped to.

from libc.math cimport fabs, ilogb, ldexp
from libc.stdint cimport int64_t

from base.types cimport real
from sampling.coords.geometry cimport Geometry
from sampling.coords.tiles cimport Box
from sampling.weights.edges cimport SNAP
from simd.vectors cimport Vec, absolute, select

cdef extern from *:
    """
    constexpr double LATTICE_STEP = 0x1p-31, LATTICE_REACH = 0x1p20;
    """
    const double LATTICE_STEP  # 2^-FRACTION_BITS
    const double LATTICE_REACH  # of positions that leave a double room for it

cdef enum:
    FRACTION_BITS = 31

cdef struct Term:
    # One axis's position, or the divisor of them all.
    double slope[3]  # by P0, P1 and P2
    double constant
    double rounder  # adding this rounds a number to the grid
    double mix[3]  # by each component of a displacement

cdef struct Map:
    Term term[4]  # each axis's, and then any divisor's
    int axis_of_column[3]  # of the points
    bint divides
    bint on_lattice


cdef inline double rounded(const Term* term, double value) noexcept nogil:
    return (value + term.rounder) - term.rounder


cdef inline double along(const Term* term, int axis, int64_t index) noexcept nogil:
    return rounded(term, term.slope[axis] * index)


cdef inline double row_origin(const Term* term, const Box* box, int64_t row) noexcept nogil:
    """The position at column 0 of one of the box's rows."""
    return along(term, 0, box.start[0]) + along(term, 1, box.start[1] + row) + term.constant


cdef inline Vec[real] snapped(Vec[real] p, double step) noexcept nogil:
    """For doubles. The step is a power of two, or 0 for none."""
    cdef Vec[real] rounder = Vec[real](3 * step * (<int64_t>1 << 51))
    cdef Vec[real] near = (p + rounder) - rounder
    return select(absolute(p - near) < Vec[real](SNAP), near, p)


cdef inline void set_map(
    Map* map, const Geometry* g, const double* matrix, bint divides, const int* order,
    const int64_t* shape
) noexcept nogil:
    """The matrix is dense, or NULL for the identity. The points' axis j is its column order[j]."""
    cdef int dims = g.dims, a, j
    cdef double reach[4]
    cdef Term* term
    map.divides = divides
    map.on_lattice = (matrix != NULL and not divides and g.filter.taps <= 2 and not g.as_scipy
                      and (g.filter.taps == 1 or not g.double_weights))
    for j in range(dims):
        map.axis_of_column[order[j]] = 3 - dims + j
    for a in range(dims + divides):
        term = &map.term[a]
        term.constant, term.slope[0] = 0 if matrix == NULL else matrix[a * (dims + 1) + dims], 0
        for j in range(dims):
            term.mix[j] = (a == j) if matrix == NULL else matrix[a * (dims + 1) + j]
        for j in range(dims):
            term.slope[3 - dims + j] = term.mix[order[j]]
        reach[a] = fabs(term.constant)
        for j in range(3):
            reach[a] = max(fabs(term.slope[j]) * shape[j], reach[a])
        reach[a] = 4 * reach[a] if term.constant - term.constant == 0 else LATTICE_REACH
        for j in range(dims):
            reach[a] += term.mix[j] - term.mix[j]  # NaN unless it is finite
        map.on_lattice &= reach[a] < LATTICE_REACH
    for a in range(dims + divides):
        term = &map.term[a]
        if map.on_lattice:
            term.rounder = 3 * LATTICE_REACH
        elif g.as_scipy:
            term.rounder = 0
        else:
            # A grid for far larger positions would be too coarse for the small ones among them.
            term.rounder = (ldexp(1.5, ilogb(reach[a]))
                            if matrix != NULL and 0 < reach[a] < LATTICE_REACH else 0)
        term.constant = rounded(term, term.constant) + map.on_lattice * LATTICE_STEP / 2
