# The inner loops of deformable attention, vectorised over channels.
#
# Each query has a row of channels. A few vectors of it stay in registers through all its points:
#
#     BLEND     row += coefficient * pixel             the forward result
#     DOT       dots[point, corner] += row . pixel     for the gradients of locations and weights
#     SCATTER   pixel += coefficient * row             the gradient of value

from libc.stdint cimport int64_t

from attention.points cimport Points
from base.numbers cimport Range
from base.types cimport inexact
from simd.vectors cimport (
    CACHE_LINE, Real, Vec, add_lanes_of_four, broadcast, fma, lanes, load, load_n, load_real,
    prefetch, store_n, store_real
)

cdef enum Op:
    BLEND, DOT, SCATTER

cdef struct PrefetchRows:
    # An array's rows for the queries of the next tile.
    const char* data
    int64_t pitch
    int64_t nbytes

cdef struct Queries:
    const Points* points
    int64_t count
    int64_t query_points
    int64_t channels
    char* rows  # in the compute type, padded with zeros to whole vectors
    int64_t pitch
    char* dots
    PrefetchRows prefetched[3]


cdef inline inexact* corner_address(
    const Points* points, int corner, int64_t point, const inexact* precision
) noexcept nogil:
    return (<inexact**>&points.address[corner])[point]


cdef inline void apply_to_points(
    const Queries* queries, Range span, char* row, int64_t first, const inexact* precision,
    const Op op, const int vectors, const bint partial
) noexcept nogil:
    """Process one query's points on `vectors` vectors from channel `first`, or on the tail."""
    cdef const Points* points = queries.points
    cdef Real[inexact]* dots = <Real[inexact]*>queries.dots
    cdef Real[inexact]* channels = <Real[inexact]*>row + first
    cdef int64_t width = lanes(precision), count = queries.channels - first if partial else width
    cdef Vec[inexact] current[4]
    cdef Vec[inexact] lower[4]  # separate sums of the lower corners, to shorten the FMA chain
    cdef Vec[inexact] dot[4]
    cdef Vec[inexact] coefficient, value
    cdef inexact* pixel
    cdef int64_t point
    cdef int corner, v
    for v in range(vectors):
        current[v], lower[v] = load_real(channels + v * width), Vec[inexact](0)
    for point in range(span.start, span.stop):
        for corner in range(4):
            pixel = corner_address(points, corner, point, precision) + first
            coefficient = broadcast(<const Real[inexact]*>&points.coefficient[corner] + point)
            for v in range(vectors):
                value = load_n(pixel, count) if partial else load(pixel + v * width)
                if op == SCATTER:
                    store_n(pixel + v * width, fma(coefficient, current[v], value), count)
                elif op == DOT:
                    dot[corner] = fma(current[v], value, dot[corner]) if v else current[v] * value
                elif corner < 2:
                    current[v] = fma(coefficient, value, current[v])
                else:
                    lower[v] = fma(coefficient, value, lower[v])
        if op == DOT:
            add_lanes_of_four(dots + 4 * point, dot)
    if op == BLEND:
        for v in range(vectors):
            store_real(channels + v * width, current[v] + lower[v])


cdef inline void prefetch_row(const PrefetchRows* rows, int64_t query) noexcept nogil:
    cdef int64_t at = query * rows.pitch, last = at + rows.nbytes - 1
    while at < last:
        prefetch(rows.data, at)
        at += CACHE_LINE
    prefetch(rows.data, last)


cdef inline void apply_to_queries(
    const Queries* queries, const inexact* precision, const Op op
) noexcept nogil:
    cdef int64_t width = lanes(precision), channels = queries.channels, query, first
    cdef Range span
    cdef char* row
    cdef int i
    for query in range(queries.count):
        # One head's rows are too far apart for the hardware prefetcher.
        for i in range(3):
            prefetch_row(&queries.prefetched[i], query)
        span = Range(query * queries.query_points, (query + 1) * queries.query_points)
        row, first = queries.rows + query * queries.pitch, 0
        while first + 4 * width <= channels:
            apply_to_points(queries, span, row, first, precision, op, 4, False)
            first += 4 * width
        if first + 2 * width <= channels:
            apply_to_points(queries, span, row, first, precision, op, 2, False)
            first += 2 * width
        if first + width <= channels:
            apply_to_points(queries, span, row, first, precision, op, 1, False)
            first += width
        if first < channels:
            apply_to_points(queries, span, row, first, precision, op, 1, True)


cdef inline void apply_op(const Queries* queries, const inexact* precision, Op op) noexcept nogil:
    """`precision` only selects the pixel type. SCATTER is compiled for float and double only."""
    if op == BLEND:
        apply_to_queries(queries, precision, BLEND)
    elif op == DOT:
        apply_to_queries(queries, precision, DOT)
    elif sizeof(inexact) >= 4:
        apply_to_queries(queries, precision, SCATTER)
