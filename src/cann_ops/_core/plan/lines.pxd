# What a matrix or a line does to each axis: which axes it mixes, and where it hits whole pixels.

from libc.math cimport ceil, fabs, floor, remainder, rint
from libc.stdint cimport int64_t
from numpy cimport npy_intp

from base.numbers cimport Range
from plan.request cimport ON_FIXED_POINT_LINE, AxisPlan, Line
from sampling.coords.maps cimport LATTICE_STEP, snapped
from sampling.weights.edges cimport SNAP
from separable.extents cimport MAX_LOOPS
from simd.vectors cimport Vec

cdef extern from *:
    """
    constexpr double HALVES_REACH = 0x1p52;
    """
    const double HALVES_REACH  # From here a double has no half pixels, and folding it rounds.

cdef enum:
    MIXES = -1
    ALL_ZERO = -2


cdef inline int find_columns(const double* matrix, int dims, int* column) noexcept:
    """For each row of a [dims, dims + 1] matrix, the one column that it alone reads, or MIXES.

    A row of zeros is paired with a column of zeros, while those last. Return how many rows mix.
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


cdef inline Line line_of(const double* matrix, int dims, int row, int column) noexcept:
    return Line(matrix[row * (dims + 1) + column], matrix[row * (dims + 1) + dims], 0)


cdef inline bint is_whole(double value) noexcept:
    return fabs(value) < HALVES_REACH and value == floor(value)


cdef inline bint is_whole_line(Line line) noexcept:
    return (is_whole(line.step) and is_whole(line.before) and is_whole(line.after)
            and is_whole(line.before * line.step))


cdef inline bint round_row(
    double* rounded, const double* row, int dims, const npy_intp* points
) noexcept:
    """Round a matrix's row. Say whether every position would have snapped to the same pixel."""
    cdef double error = 0
    cdef int j
    for j in range(dims, -1, -1):
        if not fabs(row[j]) < HALVES_REACH:
            return False
        rounded[j] = rint(row[j])
        error += fabs(row[j] - rounded[j]) * (points[j] if j < dims else 1)
        if error >= SNAP / 2:
            return False
    return True


cdef inline void round_offset(double* row, int dims) noexcept:
    """With whole slopes, rounding an offset that is not near a tie keeps each nearest pixel."""
    cdef int j
    for j in range(dims):
        if row[j] != floor(row[j]):
            return
    if 0.5 - fabs(remainder(row[dims], 1)) > 1e-6:
        row[dims] = rint(row[dims])


cdef inline Range results_inside(Line line, int64_t results, int64_t length) noexcept:
    """Those whose position is a pixel, for a whole line whose step is not 0."""
    cdef double start = line.before * line.step + line.after
    cdef double first = -start / line.step, last = (length - 1 - start) / line.step
    if line.step < 0:
        first, last = last, first
    first = min(max(ceil(first), 0.0), <double>results)
    return Range(<int64_t>first, <int64_t>max(min(floor(last) + 1, <double>results), first))


cdef inline double position_of(const AxisPlan* axis, int64_t result) noexcept:
    cdef Line line = axis.line
    if axis.weighting == ON_FIXED_POINT_LINE:
        return (rint(line.step * result / LATTICE_STEP) + rint(line.after / LATTICE_STEP)
                + 0.5) * LATTICE_STEP
    return (result + line.before) * line.step + line.after


cdef inline double snap(double position, double step) noexcept nogil:
    cdef Vec[double] near = snapped(Vec[double](position), step)
    return (<double*>&near)[0]


cdef inline double snapped_position(const AxisPlan* axis, int64_t result, double step) noexcept:
    return snap(position_of(axis, result), step)
