# An affine or projective transform from a point's index, (P0, P1, P2), to its position.
#
# Note [Exact positions]
#
# A position is a sum of one term for each axis of the points, and those axes are ordered by the
# output's memory layout. To make the result independent of that order, each term is first rounded
# to a grid on which all sums are exact. A position within SNAP of a whole or half pixel is then
# snapped to it, so that rounding error cannot decide a tie or whether a point is out of bounds.
#
# Where float32 weights suffice, the grid is 2^-FRACTION_BITS pixel, and fixed_point.pxd can add the
# terms as integers. Positions are then offset by half a grid step, so that no later rounding meets
# a tie, and the fixed-point and floating-point paths give the same bits.
#
# With `as_scipy` there is no grid. The terms are added in the order of the matrix's columns, and
# positions are snapped to whole pixels only, or not at all.

from libc.math cimport fabs, ilogb, ldexp
from libc.stdint cimport int64_t

from base.types cimport real
from sampling.coords.geometry cimport Geometry
from sampling.coords.tiles cimport Box
from sampling.weights.boundaries cimport SNAP
from simd.vectors cimport Vec, absolute, select

cdef extern from *:
    """constexpr double FIXED_POINT_STEP = 0x1p-31, FIXED_POINT_LIMIT = 0x1p20;"""
    const double FIXED_POINT_STEP  # 2^-FRACTION_BITS
    const double FIXED_POINT_LIMIT  # Below this, a double still resolves that step.

cdef enum:
    FRACTION_BITS = 31

cdef struct MatrixRow:  # gives the position on one axis, or the projective divisor
    double slope[3]  # the coefficients of P0, P1 and P2
    double constant
    double rounder  # Adding and subtracting this rounds a number to the grid.
    double mix[3]  # the coefficients of a displacement's components

cdef struct Transform:
    MatrixRow row[4]  # one for each axis, then the divisor's if projective
    int axis_of_column[3]  # the axis of the points that each matrix column multiplies
    bint is_projective
    bint is_fixed_point
    bint is_tame  # whether it is affine, and its positions stay below FIXED_POINT_LIMIT


cdef inline double rounded(const MatrixRow* m, double value) noexcept nogil:
    return (value + m.rounder) - m.rounder


cdef inline double along(const MatrixRow* m, int axis, int64_t index) noexcept nogil:
    return rounded(m, m.slope[axis] * index)


cdef inline double row_origin(const MatrixRow* m, const Box* box, int64_t row) noexcept nogil:
    """The position at column 0 of one of the box's rows."""
    return along(m, 0, box.start[0]) + along(m, 1, box.start[1] + row) + m.constant


cdef inline Vec[real] snapped(Vec[real] p, double step) noexcept nogil:
    """Snap doubles to nearby multiples of `step`, which is a power of two, or 0 for no effect."""
    cdef Vec[real] rounder = Vec[real](3 * step * (<int64_t>1 << 51))
    cdef Vec[real] near = (p + rounder) - rounder
    return select(absolute(p - near) < Vec[real](SNAP), near, p)


cdef inline void set_transform(
    Transform* transform, const Geometry* g, const double* matrix, bint is_projective,
    const int* order, const int64_t* shape
) noexcept nogil:
    """The matrix is contiguous, or NULL for the identity. Point axis j is column order[j]."""
    cdef int dims = g.dims, a, j
    cdef double reach[4]
    cdef MatrixRow* m
    transform.is_projective = is_projective
    transform.is_tame = matrix != NULL and not is_projective
    for j in range(dims):
        transform.axis_of_column[order[j]] = 3 - dims + j
    for a in range(dims + is_projective):
        m = &transform.row[a]
        m.constant, m.slope[0] = 0 if matrix == NULL else matrix[a * (dims + 1) + dims], 0
        for j in range(dims):
            m.mix[j] = (a == j) if matrix == NULL else matrix[a * (dims + 1) + j]
        for j in range(dims):
            m.slope[3 - dims + j] = m.mix[order[j]]
        reach[a] = fabs(m.constant)
        for j in range(3):
            reach[a] = max(fabs(m.slope[j]) * shape[j], reach[a])
        reach[a] = 4 * reach[a] if m.constant - m.constant == 0 else FIXED_POINT_LIMIT
        for j in range(dims):
            reach[a] += m.mix[j] - m.mix[j]  # makes the reach NaN if a coefficient is not finite
        transform.is_tame &= reach[a] < FIXED_POINT_LIMIT
    transform.is_fixed_point = transform.is_tame and not g.as_scipy and (
        g.filter.taps <= (1 if g.double_weights else 2))
    for a in range(dims + is_projective):
        m = &transform.row[a]
        if transform.is_fixed_point:
            m.rounder = 3 * FIXED_POINT_LIMIT
        elif g.as_scipy:
            m.rounder = 0
        else:
            # A grid sized for huge positions would be too coarse for the small ones, so use none.
            m.rounder = (ldexp(1.5, ilogb(reach[a])) if matrix != NULL
                         and 0 < reach[a] < FIXED_POINT_LIMIT else 0)
        m.constant = rounded(m, m.constant) + transform.is_fixed_point * FIXED_POINT_STEP / 2
