# For each row of a band under a matrix, the columns whose taps are all in bounds, and those that
# may read the input at all. Each bound on a position is a straight line across the band.
#
#     |  outside  |  rim  |      interior      |  rim  |  outside  |
#                 <------------- touching ------------->

from libc.math cimport fabs
from libc.stdint cimport int64_t

from base.numbers cimport Range
from sampling.coords.geometry cimport Geometry
from sampling.coords.spans cimport at_corners
from sampling.coords.tiles cimport Box
from sampling.coords.transforms cimport FIXED_POINT_LIMIT, MatrixRow, Transform, along, row_origin
from sampling.weights.boundaries cimport EVERYWHERE, PIXELS
from simd.tuning cimport BAND_ROWS
from simd.vectors cimport Vec, clamp, iota, lanes, load, store

cdef struct Runs:  # A row's run is the columns strictly between its two limits.
    double low[BAND_ROWS]
    double high[BAND_ROWS]


cdef inline Range run_of(const Runs* runs, int64_t row) noexcept nogil:
    cdef int64_t start = <int64_t>(runs.low[row] + 1)
    return Range(start, max(start, <int64_t>(runs.high[row] + 1)))


cdef inline void set_runs(Runs* runs, const Box* box, int64_t stop) noexcept nogil:
    cdef int64_t row = 0
    while row < box.rows:
        store(&runs.low[0] + row, Vec[double](-1))
        store(&runs.high[0] + row, Vec[double](stop - 1))
        row += lanes(&runs.low[0])


cdef inline void narrow_runs(
    Runs* runs, const Box* box, const MatrixRow* m, const MatrixRow* divisor, double bound, int sign
) noexcept nogil:
    """Keep the columns where sign * (position - bound) > 0."""
    cdef double first = (row_origin(m, box, 0) + along(m, 2, box.start[2])
                         - bound * (row_origin(divisor, box, 0) + along(divisor, 2, box.start[2])))
    cdef double down = m.slope[1] - bound * divisor.slope[1]
    cdef double across = m.slope[2] - bound * divisor.slope[2]
    if fabs(across) < 1e-100:
        across = 1e-100
    cdef double* limits = &runs.low[0] if sign * across > 0 else &runs.high[0]
    cdef Vec[double] scale = Vec[double](-1 / across), limit
    cdef int64_t row = 0
    while row < box.rows:
        limit = (Vec[double](first) + iota(Vec[double](row)) * Vec[double](down)) * scale
        if sign * across > 0:
            store(limits + row, clamp(limit, load(limits + row), Vec[double](box.cols - 1)))
        else:
            store(limits + row, clamp(limit, Vec[double](-1), load(limits + row)))
        row += lanes(limits)


cdef inline bint is_well_conditioned(
    const Geometry* g, const Transform* transform, const Box* box
) noexcept nogil:
    """Whether a projective transform's rounding errors stay far below find_runs' margin."""
    cdef double divisors[4]
    cdef const MatrixRow* m
    cdef double reach
    cdef int a, k
    at_corners(&transform.row[g.dims], box, divisors)
    for a in range(g.dims + 1):
        m = &transform.row[a]
        reach = (fabs(m.constant) + m.rounder + fabs(m.slope[0]) * box.start[0]
                 + fabs(m.slope[1]) * (box.start[1] + box.rows)
                 + fabs(m.slope[2]) * (box.start[2] + box.cols))
        for k in range(4):
            if not (1e-50 < divisors[k] < 1e50
                    and reach < divisors[k] * (1e4 if a == g.dims else 1e10)):
                return False
        if a < g.dims and g.axis[a].length > FIXED_POINT_LIMIT - 8:
            return False
    return True


cdef inline void find_runs(
    Runs* interior, Runs* touching, const Geometry* g, const Transform* transform, const Box* box
) noexcept nogil:
    """A margin of 0.001 pixel covers all rounding. A wild matrix leaves everything to the rim."""
    cdef MatrixRow one
    cdef const MatrixRow* divisor = &one
    cdef bint is_nearest = g.filter.taps == 1
    cdef bint is_tame = transform.is_tame or (
        transform.is_projective and not is_nearest and is_well_conditioned(g, transform, box))
    cdef double last, outer = 0.5 + 1e-3 if is_nearest else g.filter.taps // 2 + 1e-3
    cdef double inner = -1e-3 - (g.filter.taps == 4) + 0.5 * (
        is_nearest and g.axis[0].boundary.domain in (EVERYWHERE, PIXELS))
    cdef int a
    one.constant, one.rounder, one.slope[0], one.slope[1], one.slope[2] = 1, 0, 0, 0, 0
    if transform.is_projective:
        divisor = &transform.row[g.dims]
    set_runs(interior, box, box.cols * is_tame)
    set_runs(touching, box, box.cols)
    for a in range(g.dims * is_tame):
        last = g.axis[a].length - 1
        narrow_runs(interior, box, &transform.row[a], divisor, -inner, 1)
        narrow_runs(interior, box, &transform.row[a], divisor, last + inner, -1)
        if g.axis[a].uses_fill:
            narrow_runs(touching, box, &transform.row[a], divisor,
                        -outer - g.axis[a].extrapolated, 1)
            narrow_runs(touching, box, &transform.row[a], divisor,
                        last + outer + g.axis[a].extrapolated, -1)
