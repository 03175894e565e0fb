# The arithmetic of deformable attention. Lanes are channels.
#
# Each query has a row of channels, of which a few vectors stay in registers through all its points:
#
#     BLEND     row += share * pixel                   the result
#     DOT       dots[point, corner] += row . pixel     toward the points' gradients
#     SCATTER   pixel += share * row                   the values' gradient

from libc.stdint cimport int64_t

from attention.points cimport Points
from base.numbers cimport Range
from base.types cimport inexact
from simd.vectors cimport (
    LINE, Real, Vec, add_lanes_of_four, broadcast, fma, lanes, load, load_real, load_some, prefetch,
    store_real, store_some
)

cdef enum Step:
    BLEND, DOT, SCATTER

cdef struct Upcoming:
    # An array's rows for the queries of the next tile.
    const char* data
    int64_t pitch
    int64_t nbytes

cdef struct Queries:
    const Points* points
    int64_t count
    int64_t points_each
    int64_t channels
    char* rows  # in the type of the computation, and padded with zeros to whole vectors
    int64_t pitch
    char* dots
    Upcoming upcoming[3]


cdef inline inexact* corner_of(
    const Points* points, int corner, int64_t point, const inexact* kind
) noexcept nogil:
    return (<inexact**>&points.address[corner])[point]


cdef inline void visit_points(
    const Queries* queries, Range run, char* row, int64_t first, const inexact* kind,
    const Step step, const int vectors, const bint partial
) noexcept nogil:
    """One query's points, for these vectors from channel `first` on, or for the last channels."""
    cdef const Points* points = queries.points
    cdef Real[inexact]* dots = <Real[inexact]*>queries.dots
    cdef Real[inexact]* channels = <Real[inexact]*>row + first
    cdef int64_t width = lanes(kind), count = queries.channels - first if partial else width, point
    cdef Vec[inexact] held[4]
    cdef Vec[inexact] lower[4]  # the lower corners' sums, apart so that fewer wait on one another
    cdef Vec[inexact] dot[4]
    cdef Vec[inexact] share, value
    cdef inexact* pixel
    cdef int corner, v
    for v in range(vectors):
        held[v], lower[v] = load_real(channels + v * width), Vec[inexact](0)
    for point in range(run.start, run.stop):
        for corner in range(4):
            pixel = corner_of(points, corner, point, kind) + first
            share = broadcast(<const Real[inexact]*>&points.share[corner] + point)
            for v in range(vectors):
                value = load_some(pixel, count) if partial else load(pixel + v * width)
                if step == SCATTER:
                    store_some(pixel + v * width, fma(share, held[v], value), count)
                elif step == DOT:
                    dot[corner] = fma(held[v], value, dot[corner]) if v else held[v] * value
                elif corner < 2:
                    held[v] = fma(share, value, held[v])
                else:
                    lower[v] = fma(share, value, lower[v])
        if step == DOT:
            add_lanes_of_four(dots + 4 * point, dot)
    if step == BLEND:
        for v in range(vectors):
            store_real(channels + v * width, held[v] + lower[v])


cdef inline void fetch_row(const Upcoming* rows, int64_t query) noexcept nogil:
    cdef int64_t at = query * rows.pitch, last = at + rows.nbytes - 1
    while at < last:
        prefetch(rows.data, at)
        at += LINE
    prefetch(rows.data, last)


cdef inline void visit_queries(
    const Queries* queries, const inexact* kind, const Step step
) noexcept nogil:
    cdef int64_t width = lanes(kind), channels = queries.channels, query, first
    cdef Range run
    cdef char* row
    cdef int i
    for query in range(queries.count):
        # One head's rows lie too far apart for the CPU to fetch them of its own accord.
        for i in range(3):
            fetch_row(&queries.upcoming[i], query)
        run = Range(query * queries.points_each, (query + 1) * queries.points_each)
        row, first = queries.rows + query * queries.pitch, 0
        while first + 4 * width <= channels:
            visit_points(queries, run, row, first, kind, step, 4, False)
            first += 4 * width
        if first + 2 * width <= channels:
            visit_points(queries, run, row, first, kind, step, 2, False)
            first += 2 * width
        if first + width <= channels:
            visit_points(queries, run, row, first, kind, step, 1, False)
            first += width
        if first < channels:
            visit_points(queries, run, row, first, kind, step, 1, True)


cdef inline void take_step(const Queries* queries, const inexact* kind, Step step) noexcept nogil:
    """`kind` only names the type of the pixels. Those of a scatter are floats or doubles."""
    if step == BLEND:
        visit_queries(queries, kind, BLEND)
    elif step == DOT:
        visit_queries(queries, kind, DOT)
    elif sizeof(inexact) >= 4:
        visit_queries(queries, kind, SCATTER)
