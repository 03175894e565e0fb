"""The gradients of grid_sample. See dots.pxi and scatter.pxi."""

include "views.pxi"
include "floats.pxi"

cdef enum:
    TILE = 256

include "tasks.pxi"
include "planes.pxi"
include "casts.pxi"
include "windows.pxi"
include "geometry.pxi"
include "points.pxi"
include "coordinates.pxi"
include "corners.pxi"
include "products.pxi"
include "dots.pxi"
include "scatter.pxi"

cdef enum:
    TILES_PER_TASK = 16
    STAGED_ROWS = 8  # channels of the incoming gradient at a time, when lanes are points

cdef struct Backward:
    Geometry geometry
    Points points
    View x  # or, for the input's gradient, its dense sums
    View grad_output
    View grad_grid
    bint channel_lanes
    int64_t size  # of the type that is computed in
    int64_t tiles
    int64_t tiles_per_task
    int64_t pixels  # of one channel
    int64_t slabs
    Run* reaches  # of each tile, if there are many slabs

cdef struct Staging:
    Line memory[4 * TILE]
    Plane gradient  # [point, channel]
    int64_t channels


cdef void locate_index(const Backward* job, int64_t index, Box* box, Tile* tile) noexcept nogil:
    box[0] = box_of(&job.points, index)
    cdef Box following = box_after(&job.points, box[0], index)
    locate_box(&job.geometry, &job.points, box, &following, tile)


cdef void stage_gradient(
    const Backward* job, const Box* box, int64_t first, Staging* staging
) noexcept nogil:
    """Read the next few channels of the incoming gradient."""
    cdef int64_t count = job.x.shape[1] - first
    if job.channel_lanes:
        # Two cache lines of each point; the last group takes the rest too.
        count = count if count * job.size < 4 * LINE else 2 * LINE // job.size
        staging.gradient = plane(staging.memory, count * job.size, job.size)
    else:
        count = min(count, <int64_t>STAGED_ROWS)
        staging.gradient = plane(staging.memory, job.size, ROW_BYTES)
    staging.channels = count
    transfer(READ_DOUBLES if job.size == 8 else READ_FLOATS, flipped(staging.gradient),
             &job.grad_output, box, first, count)


cdef void grid_task(const void* context, int64_t task, int worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef const Geometry* g = &job.geometry
    cdef Run tiles = run_of(task, job.tiles_per_task, job.tiles)
    cdef int64_t index, first
    cdef Tile tile
    cdef Corners dots
    cdef Staging staging
    cdef Box box
    cdef int a
    for index in range(tiles.start, tiles.stop):
        locate_index(job, index, &box, &tile)
        clear_dots(g, &tile, &dots)
        first = 0
        while first < job.x.shape[1]:
            stage_gradient(job, &box, first, &staging)
            add_dots(g, &tile, job.x.data + box.n * job.x.stride[0] + first * job.x.stride[1],
                     job.x.kind, job.x.stride[1], staging.gradient, staging.channels,
                     job.channel_lanes, &dots)
            first += staging.channels
        for a in range(g.dims):
            blend_dots(g, &tile, &dots, a, tile.position[a])
        transfer(WRITE_DOUBLES if job.size == 8 else WRITE_FLOATS,
                 plane(tile.position, ROW_BYTES, job.size), &job.grad_grid, &box, 0, g.dims)


cdef Run reach_of(const Geometry* g, const Tile* tile) noexcept nogil:
    """A range of offsets that holds all the tile's corners. The strides must be positive."""
    cdef Run reach = Run(tile.offset[0], tile.offset[0])
    cdef int point
    for point in range(tile.count):
        reach.start = min(reach.start, tile.offset[point])
        reach.stop = max(reach.stop, tile.offset[point])
    reach.stop += g.step[g.corners - 1] + 1
    return reach


cdef inline bint meet(Run a, Run b) noexcept nogil:
    return a.start < b.stop and b.start < a.stop


cdef void reach_task(const void* context, int64_t task, int worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef Run tiles = run_of(task, job.tiles_per_task, job.tiles)
    cdef int64_t index
    cdef Tile tile
    cdef Box box
    for index in range(tiles.start, tiles.stop):
        locate_index(job, index, &box, &tile)
        job.reaches[index] = reach_of(&job.geometry, &tile)


cdef void slab_task(const void* context, int64_t task, int worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef const Geometry* g = &job.geometry
    cdef int64_t n = task // job.slabs, part = task % job.slabs, channels = job.x.shape[1]
    cdef int64_t pixel_bytes = job.size * (channels if job.channel_lanes else 1), index, first
    cdef Run slab = Run(job.pixels * part // job.slabs * pixel_bytes,
                        job.pixels * (part + 1) // job.slabs * pixel_bytes)
    cdef char* sums = job.x.data + n * job.x.stride[0]
    cdef Tile tile
    cdef Touching touching
    cdef Staging staging
    cdef Box box
    clear_rows(sums + slab.start, job.x.stride[1], 1 if job.channel_lanes else channels,
               slab.stop - slab.start)
    for index in range(n * job.points.tiles, (n + 1) * job.points.tiles):
        if job.reaches != NULL and not meet(job.reaches[index], slab):
            continue
        locate_index(job, index, &box, &tile)
        if not find_touching(g, &tile, slab, &touching):
            continue
        weigh(g, &tile, False, &touching.products)
        first = 0
        while first < channels:
            stage_gradient(job, &box, first, &staging)
            scatter(g, &tile, &touching, sums + first * job.x.stride[1], job.x.stride[1], slab,
                    staging.gradient, staging.channels, job.channel_lanes)
            first += staging.channels


cdef void set_job(
    Backward* job, cnp.ndarray grad_output, cnp.ndarray x, cnp.ndarray grid, cnp.ndarray grad_grid,
    object rules, int threads
) except *:
    cdef Geometry* g = &job.geometry
    cdef View* views[3]
    job.x, job.points.field = view_of(x), point_view(grid)
    job.grad_output, job.grad_grid = point_view(grad_output), point_view(grad_grid)
    set_geometry(g, job.x.rank - 2, job.x.shape + 2, job.x.stride + 2, rules[0], rules[1], rules[2])
    set_precision(g, job.x.kind == FLOAT64, rules[3])
    job.size = 8 if g.double_weights else 4
    job.channel_lanes = job.x.stride[1] == job.x.size and job.x.shape[1] * job.size >= BYTES
    job.points.affine = False
    views[0], views[1], views[2] = &job.grad_output, &job.points.field, &job.grad_grid
    merge_points(views, 2 if grad_grid is None else 3)
    cut_tiles(&job.points, &job.grad_output)
    job.tiles = job.x.shape[0] * job.points.tiles
    job.tiles_per_task = task_size(job.tiles, ceil_div(TILES_PER_TASK, job.x.shape[1]), threads)


def grid_gradient(
    cnp.ndarray grad_output, cnp.ndarray x, cnp.ndarray grid, cnp.ndarray grad_grid, rules,
    int threads
):
    """Arrays and rules are as for sample.sample; the mode is linear or cubic."""
    cdef Backward job
    set_job(&job, grad_output, x, grid, grad_grid, rules, threads)
    job.geometry.wants_slopes = True
    run_tasks(grid_task, &job, ceil_div(job.tiles, job.tiles_per_task), threads)


def input_gradient(
    cnp.ndarray grad_output, cnp.ndarray sums, cnp.ndarray grid, rules, int threads
):
    """Fill sums, of float32 or float64: dense, and channels last only if they fill a vector."""
    cdef Backward job
    cdef cnp.npy_intp records
    cdef cnp.ndarray reaches
    set_job(&job, grad_output, sums, grid, None, rules, threads)
    job.pixels = cnp.PyArray_SIZE(sums) // job.x.shape[0] // job.x.shape[1]
    job.slabs = slabs_for(job.x.shape[0], job.pixels, threads)
    job.reaches = NULL
    # With two slabs, the extra pass would cost what it saves.
    if job.slabs > 2:
        records = 2 * job.tiles
        reaches = cnp.PyArray_EMPTY(1, &records, cnp.NPY_INT64, 0)
        job.reaches = <Run*>cnp.PyArray_DATA(reaches)
        run_tasks(reach_task, &job, ceil_div(job.tiles, job.tiles_per_task), threads)
    run_tasks(slab_task, &job, job.x.shape[0] * job.slabs, threads)
