# Analysis of affine transforms: which axes a matrix mixes, and where positions are integers.

from libc.math cimport ceil, fabs, floor, remainder, rint
from libc.stdint cimport int64_t
from numpy cimport npy_intp

from base.numbers cimport Range
from plan.request cimport AFFINE_FIXED_POINT, Affine1D, AxisPlan
from sampling.coords.transforms cimport FIXED_POINT_STEP, snapped
from sampling.weights.boundaries cimport SNAP
from separable.loops cimport MAX_LOOPS
from simd.vectors cimport Vec

cdef extern from *:
    """constexpr double HALF_PIXEL_LIMIT = 0x1p52;"""
    const double HALF_PIXEL_LIMIT  # From here on a double has no half pixels, and remapping rounds.

cdef enum:
    MIXES = -1
    ALL_ZERO = -2


cdef inline int find_columns(const double* matrix, int dims, int* column) noexcept:
    """For each row of a [dims, dims + 1] matrix, find the one column that only it reads, or MIXES.

    A row of zeros is paired with an unused column, if one is left. Return the number of MIXES rows.
    """
    cdef int readers[MAX_LOOPS]
    cdef int i, j, mixed = 0, spare = 0
    for j in range(dims):
        readers[j] = 0
    for i in range(dims):
        column[i] = ALL_ZERO
        for j in range(dims):
            if matrix[i * (dims + 1) + j] != 0:
                column[i] = j if column[i] == ALL_ZERO else <int>MIXES
                readers[j] += 1
    for i in range(dims):
        if column[i] == ALL_ZERO:
            while spare < dims and readers[spare]:
                spare += 1
            column[i] = spare if spare < dims else <int>MIXES
            spare += 1
        elif column[i] != MIXES and readers[column[i]] > 1:
            column[i] = MIXES
        mixed += column[i] == MIXES
    return mixed


cdef inline Affine1D affine_of(const double* matrix, int dims, int row, int column) noexcept:
    return Affine1D(matrix[row * (dims + 1) + column], matrix[row * (dims + 1) + dims], 0)


cdef inline bint is_whole(double value) noexcept:
    return fabs(value) < HALF_PIXEL_LIMIT and value == floor(value)


cdef inline bint is_whole_affine(Affine1D affine) noexcept:
    return (is_whole(affine.step) and is_whole(affine.pre_offset) and is_whole(affine.offset)
            and is_whole(affine.pre_offset * affine.step))


cdef inline bint round_row(
    double* rounded, const double* row, int dims, const npy_intp* points
) noexcept:
    """Round a matrix row to integers. Return whether every position would have snapped alike."""
    cdef double error = 0
    cdef int j
    for j in range(dims, -1, -1):
        if not fabs(row[j]) < HALF_PIXEL_LIMIT:
            return False
        rounded[j] = rint(row[j])
        error += fabs(row[j] - rounded[j]) * (points[j] if j < dims else 1)
        if error >= SNAP / 2:
            return False
    return True


cdef inline void round_offset(double* row, int dims) noexcept:
    """If the slopes are integers, round the offset too. Away from a tie, nearest is unaffected."""
    cdef int j
    for j in range(dims):
        if row[j] != floor(row[j]):
            return
    if 0.5 - fabs(remainder(row[dims], 1)) > 1e-6:
        row[dims] = rint(row[dims])


cdef inline Range results_inside(Affine1D affine, int64_t results, int64_t length) noexcept:
    """The results that are in bounds, for integer positions with a nonzero step."""
    cdef double start = affine.pre_offset * affine.step + affine.offset
    cdef double first = -start / affine.step, last = (length - 1 - start) / affine.step
    if affine.step < 0:
        first, last = last, first
    first = min(max(ceil(first), 0.0), <double>results)
    return Range(<int64_t>first, <int64_t>max(min(floor(last) + 1, <double>results), first))


cdef inline double position_of(const AxisPlan* axis, int64_t result) noexcept:
    cdef Affine1D affine = axis.affine
    if axis.weighting == AFFINE_FIXED_POINT:
        return (rint(affine.step * result / FIXED_POINT_STEP)
                + rint(affine.offset / FIXED_POINT_STEP) + 0.5) * FIXED_POINT_STEP
    return (result + affine.pre_offset) * affine.step + affine.offset


cdef inline double snap(double position, double step) noexcept nogil:
    cdef Vec[double] near = snapped(Vec[double](position), step)
    return (<double*>&near)[0]


cdef inline double snapped_position(const AxisPlan* axis, int64_t result, double step) noexcept:
    return snap(position_of(axis, result), step)
