# Classifies a box's columns under a transform, from the box's corners alone: which columns have
# all their taps in bounds, and which may read the input at all.
#
#     |  outside  | partly |       inside       | partly |  outside  |
#                 <----------------- touching ----------->

from libc.stdint cimport int64_t

from base.numbers cimport Range
from sampling.coords.geometry cimport Geometry
from sampling.coords.tiles cimport Box
from sampling.coords.transforms cimport FIXED_POINT_LIMIT, MatrixRow, Transform, along, row_origin
from simd.tuning cimport FEW_POINTS
from simd.vectors cimport HAS_FMA

cdef struct Spans:
    # Columns, counted from the box's first. A range with stop <= start is empty.
    Range inside
    Range touching


cdef inline void at_corners(const MatrixRow* m, const Box* box, double* values) noexcept nogil:
    """Evaluate a matrix row at the top left, bottom left, top right and bottom right."""
    cdef double top = row_origin(m, box, 0), bottom = row_origin(m, box, box.rows - 1)
    cdef double left = along(m, 2, box.start[2])
    cdef double right = along(m, 2, box.start[2] + box.cols - 1)
    values[0], values[1] = top + left, bottom + left
    values[2], values[3] = top + right, bottom + right


cdef inline void keep_side(
    Range* run, int64_t cols, const double* values, const double* divisors, double bound,
    const int sign, const bint everywhere
) noexcept nogil:
    """Narrow `run` to the columns where sign * (position - bound) >= 0: certainly in every row if
    `everywhere`, otherwise possibly in some row.
    """
    cdef double excess[4]
    cdef double first, last, crossing
    cdef int k
    for k in range(4):
        excess[k] = sign * (values[k] - bound * divisors[k])
    first = min(excess[0], excess[1]) if everywhere else max(excess[0], excess[1])
    last = min(excess[2], excess[3]) if everywhere else max(excess[2], excess[3])
    if first >= 0 and last >= 0:
        return
    if first < 0 and last < 0:
        run.stop = 0
        return
    # A margin of 0.001 pixel covers the rounding errors of the points between the corners.
    crossing = (first - everywhere * 1e-3 * max(divisors[0], divisors[3])) / (first - last)
    if not 0 <= crossing <= 1:
        run.stop = 0 if everywhere else run.stop
    elif first < 0:
        run.start = max(run.start, <int64_t>(crossing * (cols - 1)) + everywhere)
    else:
        run.stop = min(run.stop, <int64_t>(crossing * (cols - 1)) + 2 - everywhere)


cdef inline Spans spans_of(
    const Geometry* g, const Transform* transform, const Box* box
) noexcept nogil:
    cdef Spans spans = Spans(Range(0, box.cols), Range(0, box.cols))
    cdef double margin = (g.filter.taps - 1) // 2
    cdef double values[4]
    cdef double[4] divisors = [1, 1, 1, 1]
    cdef int a, k
    # Without FMA, blending masked taps gives -0, so a tile that lies outside must be found.
    if HAS_FMA and box.rows * box.cols <= FEW_POINTS and not transform.is_projective:
        return Spans(Range(0, 0), spans.touching)
    if transform.is_projective:
        at_corners(&transform.row[g.dims], box, divisors)
        for k in range(4):
            if not 1 / FIXED_POINT_LIMIT < divisors[k] < FIXED_POINT_LIMIT:
                return Spans(Range(0, 0), spans.touching)
    for a in range(g.dims):
        at_corners(&transform.row[a], box, values)
        keep_side(&spans.inside, box.cols, values, divisors, margin, 1, True)
        # Exclude the last pixel, since a position just below it may still be rounded up.
        keep_side(&spans.inside, box.cols, values, divisors, g.axis[a].length - 1.001 - margin, -1,
                  True)
        if g.axis[a].uses_fill and spans.inside.stop - spans.inside.start < box.cols:
            keep_side(&spans.touching, box.cols, values, divisors, g.axis[a].low, 1, False)
            keep_side(&spans.touching, box.cols, values, divisors, g.axis[a].high, -1, False)
    return spans
