"""Multi-scale deformable attention and its gradients. The two stages are in attention/.

A task is a run of queries of one head, whose pixels so stay in the cache. It goes tile by tile: as
many whole queries as fit, or some of the points of one.

A scatter's task owns some channels of one head's sums, and adds to them in the queries' order. So
no sum depends on the thread count.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memset

from attention.channels cimport BLEND, DOT, SCATTER, Queries, Step, Upcoming, take_step
from attention.points cimport Numbers, Pixels, Points, differentiate, place_corners
from base.casts cimport cast_block, widen
from base.copies cimport plane
from base.numbers cimport Range, bounded, ceil_div, range_of, round_up
from base.tasks cimport Worker, interrupted, per_task, run_tasks
from base.types cimport FLOAT16, FLOAT32, FLOAT64
from base.views cimport View, same_shape, view_of
from simd.tuning cimport (
    ATTENTION_FETCHED, ATTENTION_ROWS_BYTES, ATTENTION_TASK, ATTENTION_TILE, POINT_CHANNELS
)
from simd.vectors cimport LINE, bfloat, half, noinline

cdef struct Attention:
    Step step
    View value  # [B, S, heads, D], or for a scatter the sums of its gradient
    View locations  # [B, Q, heads, 2 * K], for K points on all levels together
    View weights  # [B, Q, heads, K]
    View rows  # [B, Q, heads, D]: the result, or its gradient
    View grad_locations
    View grad_weights
    View levels  # [width | height | start, point], in the type of the positions
    int64_t itemsize  # of the type that is computed in
    int64_t pitch  # of a tile's rows
    int64_t tile_queries
    int64_t task_queries
    int64_t task_channels

cdef struct Tile:
    int64_t n
    int64_t head
    Range queries
    Range points  # of each query
    Range channels

cdef struct Room:
    # The spare pixel follows it, and then the tile's rows.
    Numbers dots[4]  # [point, corner]
    Numbers wide_dots[4]
    Points points


cdef inline char* row_of(const View* view, const Tile* tile, int64_t column) noexcept nogil:
    return (view.data + tile.n * view.stride[0] + tile.queries.start * view.stride[1]
            + tile.head * view.stride[2] + column * view.stride[3])


cdef void transfer(
    bint reading, void* reals, int64_t itemsize, int64_t pitch, const View* view, const Tile* tile,
    Range columns
) noexcept nogil:
    """Move some columns of the tile's queries between a view, if it is present, and reals."""
    if view.data != NULL:
        noinline(cast_block)(plane(reals, pitch, itemsize), itemsize == 8,
                             plane(row_of(view, tile, columns.start), view.stride[1],
                                   view.stride[3]),
                             view, tile.queries.stop - tile.queries.start,
                             columns.stop - columns.start, reading)


cdef void transfer_points(
    bint reading, Points* points, int64_t itemsize, const View* locations, const View* weights,
    const Tile* tile
) noexcept nogil:
    cdef int64_t pitch = (tile.points.stop - tile.points.start) * itemsize
    transfer(reading, points.locations, itemsize, 2 * pitch, locations, tile,
             Range(2 * tile.points.start, 2 * tile.points.stop))
    transfer(reading, &points.weights, itemsize, pitch, weights, tile, tile.points)


cdef inline Upcoming upcoming(
    const Attention* job, const View* view, const Tile* tile, Range columns
) noexcept nogil:
    cdef int64_t nbytes = bounded((columns.stop - columns.start) * view.stride[3], 1,
                                  ATTENTION_FETCHED)
    cdef size_t row = <size_t>row_of(view, tile, columns.start) + job.tile_queries * view.stride[1]
    return Upcoming(<const char*>row, view.stride[1], nbytes)


cdef void locate_tile(
    const Attention* job, const Tile* tile, Points* points, char* spare
) noexcept nogil:
    cdef const View* value = &job.value
    cdef const char* levels = job.levels.data + tile.points.start * job.levels.itemsize
    cdef Pixels pixels = Pixels(value.data + tile.n * value.stride[0] + tile.head * value.stride[2]
                                + tile.channels.start * value.itemsize, value.stride[1], spare)
    points.count = (tile.queries.stop - tile.queries.start) * (tile.points.stop - tile.points.start)
    points.levels.length[0], points.levels.length[1] = levels, levels + job.levels.stride[0]
    points.levels.start = levels + 2 * job.levels.stride[0]
    transfer_points(True, points, job.levels.itemsize, &job.locations, &job.weights, tile)
    if job.levels.itemsize == 8:
        place_corners(points, <const double*>points.locations, pixels, job.itemsize == 8)
    else:
        place_corners(points, <const float*>points.locations, pixels, False)


cdef void visit_tile(const Attention* job, const Tile* tile, Room* room, char* rows) noexcept nogil:
    cdef Queries queries
    queries.points, queries.dots = &room.points, <char*>room.dots
    queries.rows, queries.pitch = rows, job.pitch
    queries.count = tile.queries.stop - tile.queries.start
    queries.points_each = tile.points.stop - tile.points.start
    queries.channels = tile.channels.stop - tile.channels.start
    queries.upcoming[0] = upcoming(job, &job.locations, tile, Range(0, job.locations.shape[3]))
    queries.upcoming[1] = upcoming(job, &job.weights, tile, Range(0, job.weights.shape[3]))
    queries.upcoming[2] = upcoming(job, &job.rows, tile, tile.channels)
    if job.value.kind == FLOAT32:
        noinline(take_step[float])(&queries, NULL, job.step)
    elif job.value.kind == FLOAT64:
        noinline(take_step[double])(&queries, NULL, job.step)
    elif job.value.kind == FLOAT16:
        noinline(take_step[half])(&queries, NULL, job.step)
    else:
        noinline(take_step[bfloat])(&queries, NULL, job.step)


cdef void write_gradients(const Attention* job, const Tile* tile, Room* room) noexcept nogil:
    cdef Points* points = &room.points
    if job.levels.itemsize == 4:
        differentiate(points, <const float*>room.dots)
    else:
        noinline(widen)(<char*>room.wide_dots, True, <char*>room.dots,
                        FLOAT64 if job.itemsize == 8 else FLOAT32, 4 * points.count)
        differentiate(points, <const double*>room.wide_dots)
    transfer_points(False, points, job.levels.itemsize, &job.grad_locations, &job.grad_weights,
                    tile)


cdef void run_tile(const Attention* job, Tile* tile, Worker* worker) noexcept nogil:
    cdef Room* room = <Room*>worker.scratch
    cdef char* spare = <char*>(room + 1)
    cdef char* rows = spare + job.pitch
    cdef int64_t points = job.weights.shape[3], part
    memset(spare, 0, (1 + tile.queries.stop - tile.queries.start) * job.pitch)
    if job.step != BLEND:
        transfer(True, rows, job.itemsize, job.pitch, &job.rows, tile, tile.channels)
    for part in range(ceil_div(points, ATTENTION_TILE)):
        if interrupted(worker):
            return
        tile.points = range_of(part, ATTENTION_TILE, points)
        locate_tile(job, tile, &room.points, spare)
        if job.step == DOT:
            memset(room.dots, 0, 4 * room.points.count * job.itemsize)
        visit_tile(job, tile, room, rows)
        if job.step == DOT:
            write_gradients(job, tile, room)
    if job.step == BLEND:
        transfer(False, rows, job.itemsize, job.pitch, &job.rows, tile, tile.channels)


cdef inline int64_t runs_of_queries(const Attention* job) noexcept nogil:
    return ceil_div(job.rows.shape[1], job.task_queries)


cdef inline int64_t runs_of_channels(const Attention* job) noexcept nogil:
    return ceil_div(job.value.shape[3], job.task_channels)


cdef void attention_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Attention* job = <const Attention*>context
    cdef Range left = range_of(task % runs_of_queries(job), job.task_queries, job.rows.shape[1])
    cdef Tile tile
    task //= runs_of_queries(job)
    tile.channels = range_of(task % runs_of_channels(job), job.task_channels, job.value.shape[3])
    task //= runs_of_channels(job)
    tile.n, tile.head = task // job.value.shape[2], task % job.value.shape[2]
    while left.start < left.stop and not interrupted(worker):
        tile.queries = Range(left.start, min(left.start + job.tile_queries, left.stop))
        run_tile(job, &tile, worker)
        left.start = tile.queries.stop


cdef int run(const Attention* job, int threads) except -1:
    cdef int64_t heads = job.value.shape[0] * job.value.shape[2]
    return run_tasks(attention_task, job, heads * runs_of_channels(job) * runs_of_queries(job),
                     threads, sizeof(Room) + (1 + job.tile_queries) * job.pitch)


cdef cnp.ndarray tabulate(object levels, int64_t points, int64_t pixels, bint doubles):
    """The level of each of a query's points, repeated so that any tile reads it in vectors."""
    cdef cnp.npy_intp shape[2]
    cdef int64_t row, at, stop = 0
    cdef double entry[3]
    shape[0], shape[1] = 3, round_up(points, ATTENTION_TILE)
    cdef cnp.ndarray table = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
    cdef double* entries = <double*>cnp.PyArray_DATA(table)
    for level in levels:
        assert min(level) >= 0 and level.start + level.height * level.width <= pixels
        assert stop + level.points <= points
        entry[0], entry[1], entry[2] = level.width, level.height, level.start
        at, stop = stop, stop + level.points
        for at in range(at, stop):
            for row in range(3):
                entries[row * shape[1] + at] = entry[row]
    assert stop == points and (doubles or pixels <= 1 << 23)
    for row in range(3):
        for at in range(row * shape[1] + points, (row + 1) * shape[1]):
            entries[at] = entries[at - points]
    return table if doubles else cnp.PyArray_Cast(table, cnp.NPY_FLOAT32)


cdef cnp.ndarray set_job(
    Attention* job, Step step, cnp.ndarray value, object points, cnp.ndarray rows, int threads
):
    """From the Attending of contracts.py. The job points into the array that this returns."""
    job.step, job.value, job.rows = step, view_of(value), view_of(rows)
    job.locations, job.weights = view_of(points.locations), view_of(points.weights)
    job.grad_locations = job.grad_weights = view_of(None)
    cdef int64_t count = job.weights.shape[3], channels = job.value.shape[3], tiles, most
    cdef int axis
    for axis in range(3):
        assert job.rows.shape[axis] == job.weights.shape[axis] == job.locations.shape[axis]
    assert job.value.shape[0] == job.rows.shape[0] and same_shape(&job.value, &job.rows, 2)
    assert cnp.PyArray_SIZE(rows) and job.locations.shape[3] == 2 * count > 0
    assert channels == 1 or job.value.stride[3] == job.value.itemsize
    job.itemsize = 8 if job.value.kind == FLOAT64 else 4
    cdef cnp.ndarray table = tabulate(points.levels, count, job.value.shape[1],
                                      job.itemsize == 8 or points.double_positions)
    job.levels = view_of(table)
    job.pitch = round_up(channels * job.itemsize, LINE)
    job.tile_queries = bounded(ATTENTION_TILE // count, 1, ATTENTION_ROWS_BYTES // job.pitch)
    tiles = job.rows.shape[0] * job.rows.shape[2] * ceil_div(job.rows.shape[1], job.tile_queries)
    most = ATTENTION_TASK // (job.tile_queries * count) // (channels + POINT_CHANNELS)
    job.task_queries = job.tile_queries * per_task(tiles, most, threads)
    job.task_channels = channels
    return table


def attend(cnp.ndarray value, points, cnp.ndarray out, int threads):
    """See the Attention structure for the shapes. value's channels must be consecutive."""
    cdef Attention job
    _table = set_job(&job, BLEND, value, points, out, threads)
    run(&job, threads)


def point_gradients(
    cnp.ndarray grad_output, cnp.ndarray value, points, cnp.ndarray grad_locations,
    cnp.ndarray grad_weights, int threads
):
    """Fill the two gradients, of which one may be None."""
    cdef Attention job
    _table = set_job(&job, DOT, value, points, grad_output, threads)
    job.grad_locations, job.grad_weights = view_of(grad_locations), view_of(grad_weights)
    assert grad_locations is None or same_shape(&job.grad_locations, &job.locations, 0)
    assert grad_weights is None or same_shape(&job.grad_weights, &job.weights, 0)
    run(&job, threads)


def add_value_gradient(cnp.ndarray grad_output, cnp.ndarray sums, points, int threads):
    """Add to sums, of float32 or float64, shaped like value and with consecutive channels."""
    cdef Attention job
    _table = set_job(&job, SCATTER, sums, points, grad_output, threads)
    assert job.value.itemsize == job.itemsize
    # With fewer heads than threads, a head's channels are shared out in whole cache lines.
    cdef int64_t parts = ceil_div(threads, job.value.shape[0] * job.value.shape[2])
    job.task_channels = round_up(ceil_div(job.value.shape[3], parts), LINE // job.itemsize)
    job.task_queries = job.rows.shape[1]
    run(&job, threads)
