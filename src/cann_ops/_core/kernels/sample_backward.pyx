"""The gradients of grid_sample and warp. The arithmetic is in sampling/grad/."""

cimport numpy as cnp
from libc.stdint cimport int64_t

from base.copies cimport transposed, view2d
from base.numbers cimport Range, ceil_div, range_of
from base.tasks cimport Worker, clear_sums, interrupted, per_task, run_tasks
from base.types cimport real
from base.views cimport View, View2D, same_shape, view_of
from sampling.coords.geometry cimport Geometry, SampleParams, default_params, set_geometry
from sampling.coords.positions cimport (
    Coords, Positions, complete_coords, find_positions, read_coords
)
from sampling.coords.rows cimport Row, rows_view
from sampling.coords.tiles cimport (
    READ_DOUBLES, READ_FLOATS, WRITE_DOUBLES, WRITE_FLOATS, Box, Tiling, box_after, box_of,
    cut_tiles, merge_points, point_view, transfer
)
from sampling.coords.transforms cimport Transform
from sampling.grad.chain cimport add_to_matrix, to_displacement
from sampling.grad.gradients cimport DotProducts, add_dots, blend_dots, clear_dots
from sampling.grad.products cimport Products, weigh
from sampling.grad.scatter cimport (
    Scatter, SlabPoints, find_slab_points, scatter, slab_of, slabs_for
)
from sampling.weights.filters cimport SPLINE
from sampling.weights.locate cimport locate
from sampling.weights.stencil cimport Derivatives, Stencil
from simd.tuning cimport GRADIENT_TILE, GRADIENT_TILES_PER_TASK, STAGED_ROWS
from simd.vectors cimport BYTES, CACHE_LINE, CacheLine

cdef struct Backward:
    Geometry geometry
    Coords coords
    Tiling tiling
    View x  # or, for the input's gradient, the contiguous accumulator
    View grad_output
    View grad_grid  # or absent
    View grad_matrices  # [N, task, row, column], or absent
    bint channel_lanes
    int64_t itemsize  # of the compute type
    int64_t tiles
    int64_t tiles_per_task
    int64_t pixels  # in one channel
    int64_t slabs
    Range* reaches  # the offsets that each tile touches, or NULL if there are few slabs

cdef struct Scratch:
    # This struct is followed by one Row a corner, for the dot products or the weight products.
    Box box
    Positions positions
    const Transform* transform  # These two are saved from `positions`, which locate modifies.
    const char* displacement[3]
    Stencil stencil
    Derivatives derivatives
    SlabPoints hits
    Row grad_grid[3]
    CacheLine staging[4 * GRADIENT_TILE]  # a few channels of the incoming gradient


cdef void locate_tile(
    const Backward* job, int64_t index, Scratch* scratch, Derivatives* derivatives
) noexcept nogil:
    scratch.box = box_of(&job.tiling, index)
    cdef Box following = box_after(&job.tiling, scratch.box, index)
    find_positions(&job.geometry, &job.coords, &scratch.box, &following, &scratch.positions)
    scratch.transform, scratch.displacement = scratch.positions.transform, scratch.positions.field
    locate(&job.geometry, &scratch.positions, &scratch.stencil, derivatives)


cdef int64_t stage_gradient(
    const Backward* job, Scratch* scratch, int64_t first, View2D* gradient
) noexcept nogil:
    """Read the next few channels of the incoming gradient as [point, channel]. Return the count."""
    cdef int64_t count = job.x.shape[1] - first
    if job.channel_lanes:
        # Stage two cache lines of each point. The last group also takes the remainder.
        count = count if count * job.itemsize < 4 * CACHE_LINE else 2 * CACHE_LINE // job.itemsize
        gradient[0] = view2d(scratch.staging, count * job.itemsize, job.itemsize)
    else:
        count = min(count, <int64_t>STAGED_ROWS)
        gradient[0] = view2d(scratch.staging, job.itemsize, sizeof(Row))
    transfer(READ_DOUBLES if job.itemsize == 8 else READ_FLOATS, transposed(gradient[0]),
             &job.grad_output, &scratch.box, first, count)
    return count


cdef void chain_to_transform(
    const Backward* job, Scratch* scratch, double* grad_matrix, const real* precision
) noexcept nogil:
    cdef const double** displacement = <const double**>scratch.displacement
    if job.geometry.dims == 2:
        add_to_matrix(grad_matrix, scratch.grad_grid, &scratch.box, displacement, precision, 2)
    else:
        add_to_matrix(grad_matrix, scratch.grad_grid, &scratch.box, displacement, precision, 3)
    if job.grad_grid.data != NULL:
        to_displacement(scratch.grad_grid, scratch.transform, scratch.stencil.count, precision,
                        job.geometry.dims)


cdef void grid_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef const Geometry* g = &job.geometry
    cdef Scratch* scratch = <Scratch*>worker.scratch
    cdef DotProducts dot = DotProducts(g, &scratch.stencil, job.x.kind, job.x.stride[1],
                                       job.channel_lanes, <Row*>(scratch + 1))
    cdef Range tiles = range_of(task, job.tiles_per_task, job.tiles)
    cdef int64_t index, first, count, tasks = job.grad_matrices.shape[1]
    cdef double* grad_matrix = <double*>job.grad_matrices.data
    cdef View2D gradient
    cdef int a
    if grad_matrix != NULL:
        grad_matrix += task * g.dims * (g.dims + 1)
        tiles = range_of(task % tasks, job.tiles_per_task, job.tiling.tiles)
        first = task // tasks * job.tiling.tiles
        tiles = Range(first + tiles.start, first + tiles.stop)
    for index in range(tiles.start, tiles.stop):
        locate_tile(job, index, scratch, &scratch.derivatives)
        clear_dots(&dot)
        first = 0
        while first < job.x.shape[1]:
            if interrupted(worker):
                return
            count = stage_gradient(job, scratch, first, &gradient)
            add_dots(&dot, job.x.data + scratch.box.n * job.x.stride[0] + first * job.x.stride[1],
                     gradient, count)
            first += count
        for a in range(g.dims):
            blend_dots(&dot, &scratch.derivatives, a, &scratch.grad_grid[a])
        if grad_matrix != NULL and g.double_weights:
            chain_to_transform(job, scratch, grad_matrix, <const double*>NULL)
        elif grad_matrix != NULL:
            chain_to_transform(job, scratch, grad_matrix, <const float*>NULL)
        if job.grad_grid.data != NULL:
            transfer(WRITE_DOUBLES if g.double_weights else WRITE_FLOATS,
                     rows_view(scratch.grad_grid, g.double_weights), &job.grad_grid, &scratch.box,
                     0, g.dims)


cdef Range reach_of(const Geometry* g, const Stencil* stencil) noexcept nogil:
    """A range of offsets that holds all the stencil's corners. The strides must be positive."""
    cdef Range reach = Range(stencil.offset[0], stencil.offset[0])
    cdef int point
    for point in range(stencil.count):
        reach.start = min(reach.start, stencil.offset[point])
        reach.stop = max(reach.stop, stencil.offset[point])
    reach.stop += g.step[g.corners - 1] + 1
    return reach


cdef void reach_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef Scratch* scratch = <Scratch*>worker.scratch
    cdef Range tiles = range_of(task, job.tiles_per_task, job.tiles)
    cdef int64_t index
    for index in range(tiles.start, tiles.stop):
        locate_tile(job, index, scratch, NULL)
        job.reaches[index] = reach_of(&job.geometry, &scratch.stencil)


cdef void slab_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef const Geometry* g = &job.geometry
    cdef Scratch* scratch = <Scratch*>worker.scratch
    cdef int64_t n = task // job.slabs, channels = job.x.shape[1], index, first, count
    cdef Range slab = slab_of(task % job.slabs, job.slabs, job.pixels,
                              job.itemsize * (channels if job.channel_lanes else 1))
    cdef Scatter s = Scatter(g, &scratch.stencil, &scratch.hits, Products(NULL, NULL), slab,
                             job.x.stride[1], job.channel_lanes)
    cdef char* sums = job.x.data + n * job.x.stride[0]
    cdef View2D gradient
    clear_sums(worker, sums + slab.start, job.x.stride[1], 1 if job.channel_lanes else channels,
               slab.stop - slab.start)
    for index in range(n * job.tiling.tiles, (n + 1) * job.tiling.tiles):
        if interrupted(worker):
            return
        if job.reaches != NULL and not (job.reaches[index].start < slab.stop
                                        and slab.start < job.reaches[index].stop):
            continue
        locate_tile(job, index, scratch, NULL)
        if not find_slab_points(g, &scratch.stencil, slab, &scratch.hits):
            continue
        s.products = weigh(g, &scratch.stencil, NULL, <Row*>(scratch + 1))
        first = 0
        while first < channels:
            if interrupted(worker):
                return
            count = stage_gradient(job, scratch, first, &gradient)
            scatter(&s, sums + first * job.x.stride[1], gradient, count)
            first += count


cdef int64_t set_job(
    Backward* job, cnp.ndarray grad_output, cnp.ndarray x, object coords, cnp.ndarray grad_grid,
    object params, int threads
) except -1:
    """Initialise the job, and return the scratch bytes that a worker needs."""
    cdef Geometry* g = &job.geometry
    cdef SampleParams read = default_params(params[0], params[1], params[2], params[3])
    cdef View* views[3]
    job.x, job.grad_matrices = view_of(x), view_of(None)
    job.grad_output, job.grad_grid = point_view(grad_output), point_view(grad_grid)
    assert job.x.rank in (4, 5) and job.x.shape[1] == job.grad_output.shape[1]
    set_geometry(g, &job.x, job.x.rank - 2, &read)
    read_coords(&job.coords, coords)
    complete_coords(&job.coords, g, &job.grad_output)
    assert g.corners in (1, 4, 8, 16) and g.filter.curve != SPLINE
    job.itemsize = 8 if g.double_weights else 4
    job.channel_lanes = job.x.stride[1] == job.x.itemsize and job.x.shape[1] * job.itemsize >= BYTES
    views[0], views[1], views[2] = &job.grad_output, &job.coords.field, &job.grad_grid
    if not job.coords.has_transform:
        merge_points(views, 2 if grad_grid is None else 3, GRADIENT_TILE)
    cut_tiles(&job.tiling, &job.coords.field, &job.grad_output, GRADIENT_TILE)
    job.tiles = job.x.shape[0] * job.tiling.tiles
    job.tiles_per_task = per_task(job.tiles, ceil_div(GRADIENT_TILES_PER_TASK, job.x.shape[1]),
                                  threads)
    return sizeof(Scratch) + (g.corners + 1) * sizeof(Row)


def grid_gradient(
    cnp.ndarray grad_output, cnp.ndarray x, coords, cnp.ndarray grad_grid, params, int threads
):
    """Fill grad_grid, which has the field's shape. The other arguments are as for sample.sample."""
    cdef Backward job
    cdef int64_t scratch = set_job(&job, grad_output, x, coords, grad_grid, params, threads)
    assert job.geometry.filter.taps > 1 and same_shape(&job.coords.field, &job.grad_grid, 0)
    run_tasks(grid_task, &job, ceil_div(job.tiles, job.tiles_per_task), threads, scratch)


def transform_gradient(
    cnp.ndarray grad_output, cnp.ndarray x, coords, cnp.ndarray grad_field, params, int threads
):
    """Return partial sums of the matrices' gradients, [N, part, k, k + 1].

    The parts do not depend on the thread count. Unless grad_field is None, also write the
    displacement's gradient, which needs a batch of one.
    """
    cdef Backward job
    cdef int64_t scratch = set_job(&job, grad_output, x, coords, grad_field, params, threads)
    cdef int dims = job.geometry.dims
    assert job.geometry.filter.taps > 1 and job.geometry.double_positions
    assert coords.order == tuple(range(dims)) and not job.coords.transform.is_projective
    assert grad_field is None or (job.x.shape[0] == 1
                                  and same_shape(&job.coords.field, &job.grad_grid, 0))
    job.tiles_per_task = ceil_div(GRADIENT_TILES_PER_TASK, job.x.shape[1])
    cdef cnp.npy_intp[4] shape = [
        job.x.shape[0], ceil_div(job.tiling.tiles, job.tiles_per_task), dims, dims + 1]
    cdef cnp.ndarray parts = cnp.PyArray_ZEROS(4, shape, cnp.NPY_FLOAT64, 0)
    job.grad_matrices = view_of(parts)
    run_tasks(grid_task, &job, shape[0] * shape[1], threads, scratch)
    return parts


def input_gradient(cnp.ndarray grad_output, cnp.ndarray sums, coords, params, int threads):
    """Fill sums: contiguous float32 or float64, with channels last only if they fill a vector."""
    cdef Backward job
    cdef cnp.npy_intp records
    cdef cnp.ndarray reaches
    cdef int64_t scratch = set_job(&job, grad_output, sums, coords, None, params, threads)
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
