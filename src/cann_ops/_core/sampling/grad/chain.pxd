# The chain rule from a tile's position gradients to those of the matrix and the displacement.
#
#     position = matrix @ [index + displacement, 1]
#
# The points' axes must be in the order of the matrix's columns.

from libc.stdint cimport int64_t

from base.types cimport real
from sampling.coords.rows cimport Row, vectors_in
from sampling.coords.tiles cimport Box
from sampling.coords.transforms cimport Transform
from simd.vectors cimport Real, Vec, add_lanes, fma, iota, keep, lanes, load, load_doubles


cdef inline void add_to_matrix(
    double* sums, const Row* gradient, const Box* box, const double** displacement,
    const real* precision, const int dims
) noexcept nogil:
    """Add to the matrix's gradient, `sums`. `displacement` has a row for each axis, or NULLs."""
    cdef Vec[double] zero = Vec[double](0), stop = Vec[double](box.start[2] + box.cols)
    cdef Vec[double] column, part
    cdef Vec[double] totals[3][4]
    cdef Vec[double] index[3]
    cdef int64_t width = lanes(sums), row, at
    cdef int a, j
    for a in range(dims):
        for j in range(dims + 1):
            totals[a][j] = zero
    for row in range(box.rows):
        column, at = iota(Vec[double](box.start[2])), row * box.cols
        while at < (row + 1) * box.cols:
            index[0], index[dims - 1] = Vec[double](box.start[0]), column
            index[dims - 2] = Vec[double](box.start[1] + row)
            for j in range(dims if displacement[0] != NULL else 0):
                part = load(displacement[j] + at)
                index[j] = index[j] + keep(part - part == zero, part)  # unless it is not finite
            for a in range(dims):
                part = keep(column < stop, load_doubles(<const real*>&gradient[a] + at))
                for j in range(dims):
                    totals[a][j] = fma(part, index[j], totals[a][j])
                totals[a][dims] = totals[a][dims] + part
            column, at = column + Vec[double](width), at + width
    for a in range(dims):
        for j in range(dims + 1):
            add_lanes(<Real[double]*>sums + a * (dims + 1) + j, totals[a][j])


cdef inline void to_displacement(
    Row* gradient, const Transform* transform, int count, const real* precision, const int dims
) noexcept nogil:
    """Multiply by the transposed matrix, in place."""
    cdef Vec[real] zero = Vec[real](0), total
    cdef Vec[real] parts[3]
    cdef int i, a, j
    for i in range(vectors_in(precision, count)):
        for a in range(dims):
            parts[a] = (<Vec[real]*>&gradient[a])[i]
        for j in range(dims):
            total = zero
            for a in range(dims):
                total = total + keep(parts[a] != zero,
                                     parts[a] * Vec[real](transform.row[a].mix[j]))
            (<Vec[real]*>&gradient[j])[i] = total
