"""The gradients of grid_sample and warp. See gradients, chain and scatter.pxd in sampling/."""

cimport numpy as cnp
from libc.stdint cimport int64_t

from base.clearing cimport clear_sums
from base.copies cimport Plane, flipped, plane
from base.numbers cimport Range, ceil_div, range_of
from base.tasks cimport Worker, interrupted, per_task, run_tasks
from base.types cimport real
from base.views cimport View, same_shape, view_of
from sampling.coords.geometry cimport Geometry, Rules, follow_rules, plain_rules
from sampling.coords.maps cimport Map
from sampling.coords.rows cimport Row, rows_plane
from sampling.coords.sources cimport Positions, Source, complete_source, find_positions, read_source
from sampling.coords.tiles cimport (
    READ_DOUBLES, READ_FLOATS, WRITE_DOUBLES, WRITE_FLOATS, Box, Tiling, box_after, box_of,
    cut_tiles, merge_points, point_view, transfer
)
from sampling.grad.chain cimport add_to_matrix, to_displacement
from sampling.grad.gradients cimport Dotting, add_dots, blend_dots, clear_dots
from sampling.grad.products cimport Products, weigh
from sampling.grad.scatter cimport Scatter, Touching, find_touching, scatter, slab_of, slabs_for
from sampling.weights.filters cimport SPLINE
from sampling.weights.locate cimport locate
from sampling.weights.stencil cimport Derivatives, Stencil
from simd.tuning cimport GRADIENT_TILE, GRADIENT_TILES_PER_TASK, STAGED_ROWS
from simd.vectors cimport BYTES, LINE, Line

cdef struct Backward:
    Geometry geometry
    Source source
    Tiling tiling
    View x  # or, for the input's gradient, its dense sums
    View grad_output
    View grad_grid  # or absent
    View grad_matrices  # [N, task, row, column], or absent
    bint channel_lanes
    int64_t itemsize  # of the type that is computed in
    int64_t tiles
    int64_t tiles_per_task
    int64_t pixels  # of one channel
    int64_t slabs
    Range* reaches  # of each tile, if there are many slabs

cdef struct Room:
    # Rows for the dots or the products follow it, as many as the filter needs.
    Box box
    Positions positions
    const Map* map  # these two are kept from the positions, which get used up
    const char* displacement[3]
    Stencil stencil
    Derivatives derivatives
    Touching touching
    Row grad_grid[3]
    Line staging[4 * GRADIENT_TILE]  # a few channels of the incoming gradient


cdef void locate_tile(
    const Backward* job, int64_t index, Room* room, Derivatives* derivatives
) noexcept nogil:
    room.box = box_of(&job.tiling, index)
    cdef Box following = box_after(&job.tiling, room.box, index)
    find_positions(&job.geometry, &job.source, &room.box, &following, &room.positions)
    room.map, room.displacement = room.positions.map, room.positions.field
    locate(&job.geometry, &room.positions, &room.stencil, derivatives)


cdef int64_t stage_gradient(
    const Backward* job, Room* room, int64_t first, Plane* gradient
) noexcept nogil:
    """Read the next few channels of the incoming gradient as [point, channel], and say how many."""
    cdef int64_t count = job.x.shape[1] - first
    if job.channel_lanes:
        # Two cache lines of each point; the last group takes the rest too.
        count = count if count * job.itemsize < 4 * LINE else 2 * LINE // job.itemsize
        gradient[0] = plane(room.staging, count * job.itemsize, job.itemsize)
    else:
        count = min(count, <int64_t>STAGED_ROWS)
        gradient[0] = plane(room.staging, job.itemsize, sizeof(Row))
    transfer(READ_DOUBLES if job.itemsize == 8 else READ_FLOATS, flipped(gradient[0]),
             &job.grad_output, &room.box, first, count)
    return count


cdef void pass_through_map(
    const Backward* job, Room* room, double* grad_matrix, const real* precision
) noexcept nogil:
    cdef const double** displacement = <const double**>room.displacement
    if job.geometry.dims == 2:
        add_to_matrix(grad_matrix, room.grad_grid, &room.box, displacement, precision, 2)
    else:
        add_to_matrix(grad_matrix, room.grad_grid, &room.box, displacement, precision, 3)
    if job.grad_grid.data != NULL:
        to_displacement(room.grad_grid, room.map, room.stencil.count, precision, job.geometry.dims)


cdef void grid_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef const Geometry* g = &job.geometry
    cdef Room* room = <Room*>worker.scratch
    cdef Dotting dotting = Dotting(g, &room.stencil, job.x.kind, job.x.stride[1], job.channel_lanes,
                                   <Row*>(room + 1))
    cdef Range tiles = range_of(task, job.tiles_per_task, job.tiles)
    cdef int64_t index, first, count, tasks = job.grad_matrices.shape[1]
    cdef double* grad_matrix = <double*>job.grad_matrices.data
    cdef Plane gradient
    cdef int a
    if grad_matrix != NULL:
        grad_matrix += task * g.dims * (g.dims + 1)
        tiles = range_of(task % tasks, job.tiles_per_task, job.tiling.tiles)
        first = task // tasks * job.tiling.tiles
        tiles = Range(first + tiles.start, first + tiles.stop)
    for index in range(tiles.start, tiles.stop):
        locate_tile(job, index, room, &room.derivatives)
        clear_dots(&dotting)
        first = 0
        while first < job.x.shape[1]:
            if interrupted(worker):
                return
            count = stage_gradient(job, room, first, &gradient)
            add_dots(&dotting, job.x.data + room.box.n * job.x.stride[0] + first * job.x.stride[1],
                     gradient, count)
            first += count
        for a in range(g.dims):
            blend_dots(&dotting, &room.derivatives, a, &room.grad_grid[a])
        if grad_matrix != NULL and g.double_weights:
            pass_through_map(job, room, grad_matrix, <const double*>NULL)
        elif grad_matrix != NULL:
            pass_through_map(job, room, grad_matrix, <const float*>NULL)
        if job.grad_grid.data != NULL:
            transfer(WRITE_DOUBLES if g.double_weights else WRITE_FLOATS,
                     rows_plane(room.grad_grid, g.double_weights), &job.grad_grid, &room.box, 0,
                     g.dims)


cdef Range reach_of(const Geometry* g, const Stencil* stencil) noexcept nogil:
    """A range of offsets that holds all the stencil's corners. The strides must be positive."""
    cdef Range reach = Range(stencil.offset[0], stencil.offset[0])
    cdef int point
    for point in range(stencil.count):
        reach.start = min(reach.start, stencil.offset[point])
        reach.stop = max(reach.stop, stencil.offset[point])
    reach.stop += g.step[g.corners - 1] + 1
    return reach


cdef inline bint meet(Range a, Range b) noexcept nogil:
    return a.start < b.stop and b.start < a.stop


cdef void reach_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef Room* room = <Room*>worker.scratch
    cdef Range tiles = range_of(task, job.tiles_per_task, job.tiles)
    cdef int64_t index
    for index in range(tiles.start, tiles.stop):
        locate_tile(job, index, room, NULL)
        job.reaches[index] = reach_of(&job.geometry, &room.stencil)


cdef void slab_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef const Geometry* g = &job.geometry
    cdef Room* room = <Room*>worker.scratch
    cdef int64_t n = task // job.slabs, channels = job.x.shape[1], index, first, count
    cdef Range slab = slab_of(task % job.slabs, job.slabs, job.pixels,
                              job.itemsize * (channels if job.channel_lanes else 1))
    cdef Scatter s = Scatter(g, &room.stencil, &room.touching, Products(NULL, NULL), slab,
                             job.x.stride[1], job.channel_lanes)
    cdef char* sums = job.x.data + n * job.x.stride[0]
    cdef Plane gradient
    clear_sums(worker, sums + slab.start, job.x.stride[1], 1 if job.channel_lanes else channels,
               slab.stop - slab.start)
    for index in range(n * job.tiling.tiles, (n + 1) * job.tiling.tiles):
        if interrupted(worker):
            return
        if job.reaches != NULL and not meet(job.reaches[index], slab):
            continue
        locate_tile(job, index, room, NULL)
        if not find_touching(g, &room.stencil, slab, &room.touching):
            continue
        s.products = weigh(g, &room.stencil, NULL, <Row*>(room + 1))
        first = 0
        while first < channels:
            if interrupted(worker):
                return
            count = stage_gradient(job, room, first, &gradient)
            scatter(&s, sums + first * job.x.stride[1], gradient, count)
            first += count


cdef int64_t set_job(
    Backward* job, cnp.ndarray grad_output, cnp.ndarray x, object source, cnp.ndarray grad_grid,
    object rules, int threads
) except -1:
    """Return the scratch memory that a worker needs."""
    cdef Geometry* g = &job.geometry
    cdef Rules read = plain_rules(rules[0], rules[1], rules[2], rules[3])
    cdef View* views[3]
    job.x, job.grad_matrices = view_of(x), view_of(None)
    job.grad_output, job.grad_grid = point_view(grad_output), point_view(grad_grid)
    assert job.x.rank in (4, 5) and job.x.shape[1] == job.grad_output.shape[1]
    follow_rules(g, &job.x, job.x.rank - 2, &read)
    read_source(&job.source, source)
    complete_source(&job.source, g, &job.grad_output)
    assert g.corners in (1, 4, 8, 16) and g.filter.curve != SPLINE
    job.itemsize = 8 if g.double_weights else 4
    job.channel_lanes = job.x.stride[1] == job.x.itemsize and job.x.shape[1] * job.itemsize >= BYTES
    views[0], views[1], views[2] = &job.grad_output, &job.source.field, &job.grad_grid
    if not job.source.has_map:
        merge_points(views, 2 if grad_grid is None else 3, GRADIENT_TILE)
    cut_tiles(&job.tiling, &job.source.field, &job.grad_output, GRADIENT_TILE)
    job.tiles = job.x.shape[0] * job.tiling.tiles
    job.tiles_per_task = per_task(job.tiles, ceil_div(GRADIENT_TILES_PER_TASK, job.x.shape[1]),
                                  threads)
    return sizeof(Room) + (g.corners + 1) * sizeof(Row)


def grid_gradient(
    cnp.ndarray grad_output, cnp.ndarray x, source, cnp.ndarray grad_grid, rules, int threads
):
    """Fill grad_grid, shaped like the source's field. The rest is as for sample.sample."""
    cdef Backward job
    cdef int64_t scratch = set_job(&job, grad_output, x, source, grad_grid, rules, threads)
    assert job.geometry.filter.taps > 1 and same_shape(&job.source.field, &job.grad_grid, 0)
    run_tasks(grid_task, &job, ceil_div(job.tiles, job.tiles_per_task), threads, scratch)


def map_gradient(
    cnp.ndarray grad_output, cnp.ndarray x, source, cnp.ndarray grad_field, rules, int threads
):
    """Return the matrices' gradients in parts, [N, part, k, k + 1], which no thread count changes.

    Unless grad_field is None, fill it with the displacement's. There is then one batch item.
    """
    cdef Backward job
    cdef int64_t scratch = set_job(&job, grad_output, x, source, grad_field, rules, threads)
    cdef int dims = job.geometry.dims
    assert job.geometry.filter.taps > 1 and job.geometry.double_positions
    assert source.order == tuple(range(dims)) and not job.source.map.divides
    assert grad_field is None or (job.x.shape[0] == 1
                                  and same_shape(&job.source.field, &job.grad_grid, 0))
    job.tiles_per_task = ceil_div(GRADIENT_TILES_PER_TASK, job.x.shape[1])
    cdef cnp.npy_intp[4] shape = [
        job.x.shape[0], ceil_div(job.tiling.tiles, job.tiles_per_task), dims, dims + 1]
    cdef cnp.ndarray parts = cnp.PyArray_ZEROS(4, shape, cnp.NPY_FLOAT64, 0)
    job.grad_matrices = view_of(parts)
    run_tasks(grid_task, &job, shape[0] * shape[1], threads, scratch)
    return parts


def input_gradient(cnp.ndarray grad_output, cnp.ndarray sums, source, rules, int threads):
    """Fill sums, of float32 or float64: dense, and channels last only if they fill a vector."""
    cdef Backward job
    cdef cnp.npy_intp records
    cdef cnp.ndarray reaches
    cdef int64_t scratch = set_job(&job, grad_output, sums, source, None, rules, threads)
    assert job.x.itemsize == job.itemsize
    job.pixels = cnp.PyArray_SIZE(sums) // job.x.shape[0] // job.x.shape[1]
    job.slabs = slabs_for(job.x.shape[0], job.pixels, threads)
    job.reaches = NULL
    # With two slabs, the extra pass would cost what it saves.
    if job.slabs > 2:
        records = 2 * job.tiles
        reaches = cnp.PyArray_EMPTY(1, &records, cnp.NPY_INT64, 0)
        job.reaches = <Range*>cnp.PyArray_DATA(reaches)
        run_tasks(reach_task, &job, ceil_div(job.tiles, job.tiles_per_task), threads, scratch)
    run_tasks(slab_task, &job, job.x.shape[0] * job.slabs, threads, scratch)
