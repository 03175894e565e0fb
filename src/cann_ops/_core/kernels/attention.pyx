"""Multi-scale deformable attention and its gradients. The two stages are in attention/.

A task takes a range of queries of one head, so that the head's pixels stay in the cache. It works
in tiles, each of as many whole queries as fit, or of some of one query's points.

For the gradient of value, a task owns some channels of one head and adds to them in query order,
so no sum depends on the thread count.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memset

from attention.channels cimport BLEND, DOT, SCATTER, Op, PrefetchRows, Queries, apply_op
from attention.points cimport HeadPixels, PointArray, Points, differentiate, locate_corners
from base.copies cimport view2d
from base.numbers cimport Range, ceil_div, clip, range_of, round_up
from base.tasks cimport Worker, interrupted, per_task, run_tasks
from base.types cimport FLOAT16, FLOAT32, FLOAT64
from base.views cimport View, same_shape, view_of
from cann_ops._core.runtime.routines cimport routines
from simd.tuning cimport (
    ATTENTION_PREFETCH, ATTENTION_ROWS_BYTES, ATTENTION_TASK, ATTENTION_TILE, POINT_CHANNELS
)
from simd.vectors cimport CACHE_LINE, bfloat, half, noinline

cdef struct Attention:
    Op op
    View value  # [B, S, heads, D], or its gradient for SCATTER
    View locations  # [B, Q, heads, 2 * K], for K points on all levels together
    View weights  # [B, Q, heads, K]
    View rows  # [B, Q, heads, D]: the result, or its gradient
    View grad_locations
    View grad_weights
    View levels  # [width | height | start, point], in the position type
    int64_t itemsize  # of the compute type
    int64_t pitch  # of a tile's rows
    int64_t tile_queries
    int64_t task_queries
    int64_t task_channels
    int64_t query_blocks
    int64_t channel_blocks

cdef struct Tile:
    int64_t n
    int64_t head
    Range queries
    Range points  # of each query
    Range channels

cdef struct Scratch:
    # Followed by the dummy pixel, and then by the tile's rows.
    PointArray dots[4]  # [point, corner]
    PointArray double_dots[4]
    Points points


cdef inline char* row_address(const View* view, const Tile* tile, int64_t column) noexcept nogil:
    return (view.data + tile.n * view.stride[0] + tile.queries.start * view.stride[1]
            + tile.head * view.stride[2] + column * view.stride[3])


cdef void transfer(
    bint reading, void* reals, int64_t itemsize, int64_t pitch, const View* view, const Tile* tile,
    Range columns
) noexcept nogil:
    """Copy and cast columns of the tile's queries between `reals` and a view, if it is present."""
    if view.data != NULL:
        routines.cast_block(view2d(reals, pitch, itemsize), itemsize == 8,
                            view2d(row_address(view, tile, columns.start), view.stride[1],
                                   view.stride[3]), view, tile.queries.stop - tile.queries.start,
                            columns.stop - columns.start, reading)


cdef void transfer_points(
    bint reading, Points* points, int64_t itemsize, const View* locations, const View* weights,
    const Tile* tile
) noexcept nogil:
    cdef int64_t pitch = (tile.points.stop - tile.points.start) * itemsize
    transfer(reading, points.locations, itemsize, 2 * pitch, locations, tile,
             Range(2 * tile.points.start, 2 * tile.points.stop))
    transfer(reading, &points.weights, itemsize, pitch, weights, tile, tile.points)


cdef inline PrefetchRows next_rows(
    const Attention* job, const View* view, const Tile* tile, Range columns
) noexcept nogil:
    cdef int64_t nbytes = clip((columns.stop - columns.start) * view.stride[3], 1,
                               ATTENTION_PREFETCH)
    cdef size_t row = <size_t>row_address(view, tile, columns.start)
    return PrefetchRows(<const char*>(row + job.tile_queries * view.stride[1]), view.stride[1],
                        nbytes)


cdef void locate_tile(
    const Attention* job, const Tile* tile, Points* points, char* dummy
) noexcept nogil:
    cdef const View* value = &job.value
    cdef const char* levels = job.levels.data + tile.points.start * job.levels.itemsize
    cdef char* head = value.data + tile.n * value.stride[0] + tile.head * value.stride[2]
    cdef HeadPixels pixels = HeadPixels(head + tile.channels.start * value.itemsize,
                                        value.stride[1], dummy)
    points.count = (tile.queries.stop - tile.queries.start) * (tile.points.stop - tile.points.start)
    points.levels.length[0], points.levels.length[1] = levels, levels + job.levels.stride[0]
    points.levels.start = levels + 2 * job.levels.stride[0]
    transfer_points(True, points, job.levels.itemsize, &job.locations, &job.weights, tile)
    if job.levels.itemsize == 8:
        locate_corners(points, <const double*>points.locations, pixels, job.itemsize == 8)
    else:
        locate_corners(points, <const float*>points.locations, pixels, False)


cdef void apply_to_tile(
    const Attention* job, const Tile* tile, Scratch* scratch, char* rows
) noexcept nogil:
    cdef Queries queries
    queries.points, queries.dots = &scratch.points, <char*>scratch.dots
    queries.rows, queries.pitch = rows, job.pitch
    queries.count = tile.queries.stop - tile.queries.start
    queries.query_points = tile.points.stop - tile.points.start
    queries.channels = tile.channels.stop - tile.channels.start
    queries.prefetched[0] = next_rows(job, &job.locations, tile, Range(0, job.locations.shape[3]))
    queries.prefetched[1] = next_rows(job, &job.weights, tile, Range(0, job.weights.shape[3]))
    queries.prefetched[2] = next_rows(job, &job.rows, tile, tile.channels)
    if job.value.kind == FLOAT32:
        noinline(apply_op[float])(&queries, NULL, job.op)
    elif job.value.kind == FLOAT64:
        noinline(apply_op[double])(&queries, NULL, job.op)
    elif job.value.kind == FLOAT16:
        noinline(apply_op[half])(&queries, NULL, job.op)
    else:
        noinline(apply_op[bfloat])(&queries, NULL, job.op)


cdef void write_gradients(const Attention* job, const Tile* tile, Scratch* scratch) noexcept nogil:
    cdef Points* points = &scratch.points
    if job.levels.itemsize == 4:
        differentiate(points, <const float*>scratch.dots)
    else:
        routines.widen(<char*>scratch.double_dots, True, <char*>scratch.dots,
                       FLOAT64 if job.itemsize == 8 else FLOAT32, 4 * points.count)
        differentiate(points, <const double*>scratch.double_dots)
    transfer_points(False, points, job.levels.itemsize, &job.grad_locations, &job.grad_weights,
                    tile)


cdef void run_tile(const Attention* job, Tile* tile, Worker* worker) noexcept nogil:
    cdef Scratch* scratch = <Scratch*>worker.scratch
    cdef char* dummy = <char*>(scratch + 1)
    cdef char* rows = dummy + job.pitch
    cdef int64_t points = job.weights.shape[3], part
    memset(dummy, 0, (1 + tile.queries.stop - tile.queries.start) * job.pitch)
    if job.op != BLEND:
        transfer(True, rows, job.itemsize, job.pitch, &job.rows, tile, tile.channels)
    for part in range(ceil_div(points, ATTENTION_TILE)):
        if interrupted(worker):
            return
        tile.points = range_of(part, ATTENTION_TILE, points)
        locate_tile(job, tile, &scratch.points, dummy)
        if job.op == DOT:
            memset(scratch.dots, 0, 4 * scratch.points.count * job.itemsize)
        apply_to_tile(job, tile, scratch, rows)
        if job.op == DOT:
            write_gradients(job, tile, scratch)
    if job.op == BLEND:
        transfer(False, rows, job.itemsize, job.pitch, &job.rows, tile, tile.channels)


cdef void attention_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Attention* job = <const Attention*>context
    cdef Range left = range_of(task % job.query_blocks, job.task_queries, job.rows.shape[1])
    cdef Tile tile
    task //= job.query_blocks
    tile.channels = range_of(task % job.channel_blocks, job.task_channels, job.value.shape[3])
    task //= job.channel_blocks
    tile.n, tile.head = task // job.value.shape[2], task % job.value.shape[2]
    while left.start < left.stop and not interrupted(worker):
        tile.queries = Range(left.start, min(left.start + job.tile_queries, left.stop))
        run_tile(job, &tile, worker)
        left.start = tile.queries.stop


cdef int run(Attention* job, int threads) except -1:
    cdef int64_t heads = job.value.shape[0] * job.value.shape[2]
    job.query_blocks = ceil_div(job.rows.shape[1], job.task_queries)
    job.channel_blocks = ceil_div(job.value.shape[3], job.task_channels)
    return run_tasks(attention_task, job, heads * job.channel_blocks * job.query_blocks,
                     threads, sizeof(Scratch) + (1 + job.tile_queries) * job.pitch)


cdef cnp.ndarray level_table(object levels, int64_t points, int64_t pixels, bint doubles):
    """Tabulate each point's width, height and start, repeated to cover a tile of many queries."""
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
    Attention* job, Op op, cnp.ndarray value, object params, cnp.ndarray rows, int threads
):
    """Fill the job from an AttentionParams. Keep the returned table alive: the job points to it."""
    job.op, job.value, job.rows = op, view_of(value), view_of(rows)
    job.locations, job.weights = view_of(params.locations), view_of(params.weights)
    job.grad_locations = job.grad_weights = view_of(None)
    cdef int64_t count = job.weights.shape[3], channels = job.value.shape[3], tiles, most
    cdef int axis
    for axis in range(3):
        assert job.rows.shape[axis] == job.weights.shape[axis] == job.locations.shape[axis]
    assert job.value.shape[0] == job.rows.shape[0] and same_shape(&job.value, &job.rows, 2)
    assert cnp.PyArray_SIZE(rows) and job.locations.shape[3] == 2 * count > 0
    assert channels == 1 or job.value.stride[3] == job.value.itemsize
    job.itemsize = 8 if job.value.kind == FLOAT64 else 4
    cdef cnp.ndarray table = level_table(params.levels, count, job.value.shape[1],
                                         job.itemsize == 8 or params.double_positions)
    job.levels = view_of(table)
    job.pitch = round_up(channels * job.itemsize, CACHE_LINE)
    job.tile_queries = clip(ATTENTION_TILE // count, 1, ATTENTION_ROWS_BYTES // job.pitch)
    tiles = job.rows.shape[0] * job.rows.shape[2] * ceil_div(job.rows.shape[1], job.tile_queries)
    most = ATTENTION_TASK // (job.tile_queries * count) // (channels + POINT_CHANNELS)
    job.task_queries = job.tile_queries * per_task(tiles, most, threads)
    job.task_channels = channels
    return table


def attend(cnp.ndarray value, params, cnp.ndarray out, int threads):
    """See the Attention structure for the shapes. value's channels must be contiguous."""
    cdef Attention job
    _table = set_job(&job, BLEND, value, params, out, threads)
    run(&job, threads)


def point_gradients(
    cnp.ndarray grad_output, cnp.ndarray value, params, cnp.ndarray grad_locations,
    cnp.ndarray grad_weights, int threads
):
    """Fill the two gradients, of which one may be None."""
    cdef Attention job
    _table = set_job(&job, DOT, value, params, grad_output, threads)
    job.grad_locations, job.grad_weights = view_of(grad_locations), view_of(grad_weights)
    assert grad_locations is None or same_shape(&job.grad_locations, &job.locations, 0)
    assert grad_weights is None or same_shape(&job.grad_weights, &job.weights, 0)
    run(&job, threads)


def add_value_gradient(cnp.ndarray grad_output, cnp.ndarray sums, params, int threads):
    """Add to sums, which has value's shape, the compute type and contiguous channels."""
    cdef Attention job
    _table = set_job(&job, SCATTER, sums, params, grad_output, threads)
    assert job.value.itemsize == job.itemsize
    # With fewer heads than threads, a head's channels are split among tasks in whole cache lines.
    cdef int64_t parts = ceil_div(threads, job.value.shape[0] * job.value.shape[2])
    job.task_channels = round_up(ceil_div(job.value.shape[3], parts), CACHE_LINE // job.itemsize)
    job.task_queries = job.rows.shape[1]
    run(&job, threads)
