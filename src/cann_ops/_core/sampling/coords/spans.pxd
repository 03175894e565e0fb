# Where a box of points lies under a map, found from its corners: which of its columns meet no
# edge, and which may read the input at all.
#
#     |  outside  | across |       inside       | across |  outside  |
#                 <----------------- touching ----------->

from libc.stdint cimport int64_t

from base.numbers cimport Range
from sampling.coords.geometry cimport Geometry
from sampling.coords.maps cimport LATTICE_REACH, Map, Term, along, row_origin
from sampling.coords.tiles cimport Box
from simd.tuning cimport FEW_POINTS


cdef struct Spans:
    # Of columns, from the box's first. Either is empty if it stops at or before its start.
    Range inside
    Range touching


cdef inline void at_corners(const Term* term, const Box* box, double* values) noexcept nogil:
    """In the first column, top and bottom, and then in the last."""
    cdef double top = row_origin(term, box, 0), bottom = row_origin(term, box, box.rows - 1)
    cdef double left = along(term, 2, box.start[2])
    cdef double right = along(term, 2, box.start[2] + box.cols - 1)
    values[0], values[1] = top + left, bottom + left
    values[2], values[3] = top + right, bottom + right


cdef inline void keep_side(
    Range* run, int64_t cols, const double* values, const double* divisors, double bound,
    const int sign, const bint everywhere
) noexcept nogil:
    """Keep the columns in which sign * (position - bound) >= 0: surely in every row, or else
    possibly in any.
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
    # A thousandth of a pixel covers the roundings in between.
    crossing = (first - everywhere * 1e-3 * max(divisors[0], divisors[3])) / (first - last)
    if not 0 <= crossing <= 1:
        run.stop = 0 if everywhere else run.stop
    elif first < 0:
        run.start = max(run.start, <int64_t>(crossing * (cols - 1)) + everywhere)
    else:
        run.stop = min(run.stop, <int64_t>(crossing * (cols - 1)) + 2 - everywhere)


cdef inline Spans spans_of(const Geometry* g, const Map* map, const Box* box) noexcept nogil:
    cdef Spans spans = Spans(Range(0, box.cols), Range(0, box.cols))
    cdef double margin = (g.filter.taps - 1) // 2
    cdef double values[4]
    cdef double[4] divisors = [1, 1, 1, 1]
    cdef int a, k
    if box.rows * box.cols <= FEW_POINTS and not map.divides:
        return Spans(Range(0, 0), spans.touching)
    if map.divides:
        at_corners(&map.term[g.dims], box, divisors)
        for k in range(4):
            if not 1 / LATTICE_REACH < divisors[k] < LATTICE_REACH:
                return Spans(Range(0, 0), spans.touching)
    for a in range(g.dims):
        at_corners(&map.term[a], box, values)
        keep_side(&spans.inside, box.cols, values, divisors, margin, 1, True)
        # The last pixel is left out, since a position may yet be rounded up to it.
        keep_side(&spans.inside, box.cols, values, divisors, g.axis[a].length - 1.001 - margin, -1,
                  True)
        if g.axis[a].drops and spans.inside.stop - spans.inside.start < box.cols:
            keep_side(&spans.touching, box.cols, values, divisors, g.axis[a].low, 1, False)
            keep_side(&spans.touching, box.cols, values, divisors, g.axis[a].high, -1, False)
    return spans
