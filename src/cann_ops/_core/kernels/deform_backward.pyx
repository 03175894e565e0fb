"""The gradients of deformable convolution, none of which builds the whole columns buffer.

Each gradient is a separate pass, partitioned so that no two tasks add to the same sum: offsets and
masks by pixels, the input by bands and slabs, and weights by bands, taps and output channels. See
sampling/grad/, and Note [Deformable convolution] in conv/layer.pxd.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memset

from base.copies cimport copy_2d, subview, transposed, view2d, write_block
from base.gemm cimport NR_BYTES, multiply
from base.numbers cimport Range, ceil_div, clip, even_share, range_of
from base.tasks cimport Worker, clear_sums, interrupted, run_tasks
from base.types cimport real
from base.views cimport View, View2D, view_of
from cann_ops._core.runtime.routines cimport routines
from conv.layer cimport (
    Buffer, Layer, PixelTile, band_origin, buffer_at, corner_weights, locate_tap, matrix_in,
    sample_tap, set_layer, start_tile, transfer_pixels
)
from sampling.coords.geometry cimport Geometry
from sampling.coords.rows cimport Row, rows_view, vectors_in
from sampling.grad.gradients cimport DotProducts, add_dots, blend_dots, clear_dots
from sampling.grad.products cimport Products
from sampling.grad.scatter cimport (
    Scatter, SlabPoints, find_slab_points, scatter, slab_of, slabs_for
)
from sampling.weights.stencil cimport Derivatives
from simd.tuning cimport (
    BIAS_PIXELS, GRADIENT_PIXELS, GRADIENT_TILE_BYTES, MR, TASK_COLUMNS, TASK_OUTPUTS
)
from simd.vectors cimport BYTES, Real, Vec, add_lanes, noinline, store

cdef struct Backward:
    Layer layer
    View grad_output  # [N, Cout, Ho * Wo]
    View weights  # [bands, taps, panels, Cout / groups, NR]; one panel unless channel_lanes
    View grad_offset
    View grad_mask
    View grad_weight  # [Cout, Cin / groups, taps]
    View grad_bias
    int64_t tile_pixels
    int64_t slabs
    int64_t task_taps
    int64_t task_outputs
    Buffer gradient  # [output channel, pixel], a tile of grad_output
    Buffer samples  # [pixel, channel], the samples or their gradient
    Buffer columns  # the samples in row-major order, for the weight gradient
    Buffer sums  # [output channel, tap and channel], for the weight gradient

cdef struct Scratch:
    # The job's buffers follow this in each worker's scratch memory.
    PixelTile tile
    Derivatives derivatives
    SlabPoints hits
    Row dots[4]
    Row results[2]


cdef void read_gradient(
    const Backward* job, const PixelTile* tile, View2D gradient, int64_t first, int64_t outputs
) noexcept nogil:
    transfer_pixels(&job.layer, tile.pixels, True, gradient, job.layer.itemsize == 8,
                    &job.grad_output, first, outputs)


cdef void backpropagate_tap(
    const Backward* job, View2D gradient, int64_t band, int64_t tap, int64_t count, View2D samples
) noexcept nogil:
    """Multiply a group's output gradient by the weights, for the gradient of one tap's samples."""
    cdef const Layer* layer = &job.layer
    cdef const View* w = &job.weights
    cdef const char* weights = w.data + band * w.stride[0] + tap * w.stride[1]
    if layer.channel_lanes:
        noinline(multiply)(samples, transposed(gradient), view2d(weights, w.stride[3], w.stride[2]),
                           count, layer.band, layer.group_outputs, False)
    else:
        noinline(multiply)(transposed(samples), view2d(weights, w.stride[4], w.stride[3]),
                           view2d(gradient.data, gradient.row, NR_BYTES), layer.band, count,
                           layer.group_outputs, False)


cdef inline void apply_mask(const PixelTile* tile, real* row) noexcept nogil:
    cdef Vec[real]* values = <Vec[real]*>row
    cdef int i
    for i in range(vectors_in(row, tile.count)):
        values[i] = values[i] * (<const Vec[real]*>&tile.mask)[i]


cdef void write_tap_gradients(
    const Backward* job, Scratch* scratch, const DotProducts* dot, int64_t channel
) noexcept nogil:
    cdef const Layer* layer = &job.layer
    cdef bint doubles = layer.itemsize == 8
    cdef Range pixels = scratch.tile.pixels
    cdef View2D rows = rows_view(scratch.results, doubles)
    cdef int a
    if job.grad_mask.data != NULL:
        blend_dots(dot, NULL, -1, scratch.results)
        transfer_pixels(layer, pixels, False, rows, doubles, &job.grad_mask, channel, 1)
    if job.grad_offset.data == NULL:
        return
    for a in range(2):
        blend_dots(dot, &scratch.derivatives, a, &scratch.results[a])
        if layer.mask.data != NULL and doubles:
            apply_mask(&scratch.tile, <double*>&scratch.results[a])
        elif layer.mask.data != NULL:
            apply_mask(&scratch.tile, <float*>&scratch.results[a])
    transfer_pixels(layer, pixels, False, rows, doubles, &job.grad_offset, 2 * channel, 2)


cdef void offset_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef const Layer* layer = &job.layer
    cdef Scratch* scratch = <Scratch*>worker.scratch
    cdef PixelTile* tile = &scratch.tile
    cdef DotProducts dot = DotProducts(&layer.geometry, &tile.stencil, layer.x.kind,
                                       layer.x.stride[4], layer.channel_lanes, &scratch.dots[0])
    cdef int64_t bands = layer.bands_per_offset_group, channel, first, tap, band
    cdef View2D gradient = matrix_in(worker.scratch, job.gradient)
    cdef View2D samples = matrix_in(worker.scratch, job.samples)
    cdef const char* x
    start_tile(layer, tile, range_of(task, job.tile_pixels, layer.pixels))
    read_gradient(job, tile, gradient, 0, job.grad_output.shape[1])
    for channel in range(layer.offset.shape[1] // 2):
        first, tap = channel // layer.taps * bands, channel % layer.taps
        locate_tap(layer, tile, first, tap, &scratch.derivatives)
        x = band_origin(layer, tile, 0)
        clear_dots(&dot)
        for band in range(first, first + bands):
            if interrupted(worker):
                return
            backpropagate_tap(
                job, subview(gradient, band // layer.bands_per_group * layer.group_outputs, 0),
                band, tap, tile.count, samples)
            add_dots(&dot, x + band * layer.x.stride[1], samples, layer.band)
        write_tap_gradients(job, scratch, &dot, channel)


cdef void input_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    """Scatter into one slab of one band. In this pass, layer.x is the gradient being summed."""
    cdef const Backward* job = <const Backward*>context
    cdef const Layer* layer = &job.layer
    cdef const Geometry* g = &layer.geometry
    cdef Scratch* scratch = <Scratch*>worker.scratch
    cdef PixelTile* tile = &scratch.tile
    cdef int64_t band = task // job.slabs % layer.x.shape[1], index, tap
    cdef int64_t n = task // job.slabs // layer.x.shape[1]
    cdef Range slab = slab_of(task % job.slabs, job.slabs, g.axis[0].length * g.axis[1].length,
                              layer.itemsize * (layer.band if layer.channel_lanes else 1))
    cdef Scatter s = Scatter(g, &tile.stencil, &scratch.hits, Products(NULL, NULL), slab,
                             layer.x.stride[4], layer.channel_lanes)
    cdef char* sums = layer.x.data + n * layer.x.stride[0] + band * layer.x.stride[1]
    cdef View2D gradient = matrix_in(worker.scratch, job.gradient)
    cdef View2D samples = matrix_in(worker.scratch, job.samples)
    cdef bint has_gradient
    cdef Range pixels
    clear_sums(worker, sums + slab.start, layer.x.stride[4],
               1 if layer.channel_lanes else layer.band, slab.stop - slab.start)
    for index in range(ceil_div(layer.image_pixels, job.tile_pixels)):
        pixels = range_of(index, job.tile_pixels, layer.image_pixels)
        start_tile(layer, tile, Range(n * layer.image_pixels + pixels.start,
                                      n * layer.image_pixels + pixels.stop))
        has_gradient = False
        for tap in range(layer.taps):
            if interrupted(worker):
                return
            locate_tap(layer, tile, band, tap, NULL)
            if not find_slab_points(g, &tile.stencil, slab, &scratch.hits):
                continue
            if not has_gradient:
                read_gradient(job, tile, gradient,
                              band // layer.bands_per_group * layer.group_outputs,
                              layer.group_outputs)
                has_gradient = True
            backpropagate_tap(job, gradient, band, tap, tile.count, samples)
            s.products = corner_weights(layer, tile)
            scatter(&s, sums, samples, layer.band)


cdef void weight_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef const Layer* layer = &job.layer
    cdef const View* result = &job.grad_weight
    cdef int64_t blocks = ceil_div(layer.group_outputs, job.task_outputs)
    cdef int64_t tap_sets = ceil_div(layer.taps, job.task_taps), band = task // blocks // tap_sets
    cdef Range outputs = range_of(task % blocks, job.task_outputs, layer.group_outputs)
    cdef Range taps = range_of(task // blocks % tap_sets, job.task_taps, layer.taps)
    cdef int64_t first = band // layer.bands_per_group * layer.group_outputs + outputs.start
    cdef int64_t rows = outputs.stop - outputs.start, cols = (taps.stop - taps.start) * layer.band
    cdef int64_t index, tap
    cdef PixelTile* tile = &(<Scratch*>worker.scratch).tile
    cdef View2D gradient = matrix_in(worker.scratch, job.gradient)
    cdef View2D samples = matrix_in(worker.scratch, job.samples)
    cdef View2D columns = matrix_in(worker.scratch, job.columns)
    cdef View2D sums = matrix_in(worker.scratch, job.sums)
    # The columns are cleared too, since the product reads their padding.
    memset(columns.data, 0, job.sums.stop - job.columns.start)
    for index in range(ceil_div(layer.pixels, job.tile_pixels)):
        if interrupted(worker):
            return
        start_tile(layer, tile, range_of(index, job.tile_pixels, layer.pixels))
        read_gradient(job, tile, gradient, first, rows)
        for tap in range(taps.start, taps.stop):
            noinline(sample_tap)(layer, tile, band, tap, Range(0, layer.band),
                                 subview(samples, 0, (tap - taps.start) * layer.band))
        if not layer.channel_lanes:
            copy_2d(columns, samples, tile.count, cols, layer.itemsize)
        noinline(multiply)(sums, gradient, view2d(columns.data, columns.row, NR_BYTES), rows, cols,
                           tile.count, True)
    for tap in range(taps.start, taps.stop):
        write_block(subview(sums, 0, (tap - taps.start) * layer.band), layer.itemsize == 8,
                    view2d(result.data + first * result.stride[0] + tap * result.stride[2]
                           + band % layer.bands_per_group * layer.band * result.stride[1],
                           result.stride[0], result.stride[1]), result, rows, layer.band)


cdef void bias_task(const void* context, int64_t channel, Worker* worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef Row row
    cdef Vec[double] totals = Vec[double](0)
    cdef double total = 0
    cdef int64_t index, i
    cdef Range pixels
    for index in range(ceil_div(job.layer.pixels, BIAS_PIXELS)):
        if interrupted(worker):
            return
        pixels = range_of(index, BIAS_PIXELS, job.layer.pixels)
        transfer_pixels(&job.layer, pixels, True, rows_view(&row, True), True, &job.grad_output,
                        channel, 1)
        store(<double*>&row + pixels.stop - pixels.start, Vec[double](0))
        for i in range(ceil_div(pixels.stop - pixels.start, BYTES // 8)):
            totals = totals + (<Vec[double]*>&row)[i]
    add_lanes(<Real[double]*>&total, totals)
    routines.narrow(job.grad_bias.data + channel * job.grad_bias.stride[0], job.grad_bias.kind,
                    <char*>&total, True, 1)


cdef void set_job(
    Backward* job, cnp.ndarray grad_output, cnp.ndarray x, bint channel_lanes, object params
) except *:
    cdef Layer* layer = &job.layer
    set_layer(layer, x, channel_lanes, params)
    job.grad_output = view_of(grad_output)
    assert job.grad_output.shape[2] == layer.image_pixels
    job.tile_pixels = clip(
        GRADIENT_TILE_BYTES // (layer.itemsize * max(job.grad_output.shape[1], layer.band)), 1,
        min(<int64_t>GRADIENT_PIXELS, layer.pixels))


cdef void plan_buffers(Backward* job, int64_t outputs, int64_t channels) noexcept:
    """Lay out the two buffers that every pass but the bias's uses."""
    job.gradient = buffer_at(&job.layer, sizeof(Scratch), outputs, job.tile_pixels, True)
    job.samples = buffer_at(&job.layer, job.gradient.stop, job.tile_pixels, channels,
                            job.layer.channel_lanes)


def offset_gradients(
    cnp.ndarray grad_output, cnp.ndarray x, bint channel_lanes, params, cnp.ndarray weights,
    cnp.ndarray grad_offset, cnp.ndarray grad_mask, int threads
):
    """See the Layer and Backward structures for the shapes. Either result may be None."""
    cdef Backward job
    set_job(&job, grad_output, x, channel_lanes, params)
    job.weights = view_of(weights)
    job.grad_offset, job.grad_mask = view_of(grad_offset), view_of(grad_mask)
    plan_buffers(&job, job.grad_output.shape[1], job.layer.band)
    run_tasks(offset_task, &job, ceil_div(job.layer.pixels, job.tile_pixels), threads,
              job.samples.stop)


def input_gradient(
    cnp.ndarray grad_output, cnp.ndarray sums, bint channel_lanes, params, cnp.ndarray weights,
    int threads
):
    """Fill sums, which has x's shape and the compute type. Each band of it must be dense."""
    cdef Backward job
    set_job(&job, grad_output, sums, channel_lanes, params)
    job.weights = view_of(weights)
    cdef int64_t bands = job.layer.x.shape[0] * job.layer.x.shape[1]
    job.slabs = slabs_for(bands, job.layer.x.shape[2], threads)
    plan_buffers(&job, job.layer.group_outputs, job.layer.band)
    run_tasks(input_task, &job, bands * job.slabs, threads, job.samples.stop)


def weight_gradient(
    cnp.ndarray grad_output, cnp.ndarray x, bint channel_lanes, params, cnp.ndarray grad_weight,
    int threads
):
    cdef Backward job
    cdef Layer* layer = &job.layer
    set_job(&job, grad_output, x, channel_lanes, params)
    job.grad_weight = view_of(grad_weight)
    cdef int64_t bands = layer.x.shape[1], tasks, cols
    job.task_taps = even_share(layer.taps, clip(bands * layer.taps // (3 * threads), 1,
                                                TASK_COLUMNS // layer.band), 1)
    tasks = bands * ceil_div(layer.taps, job.task_taps)
    job.task_outputs = even_share(
        layer.group_outputs,
        clip(min(layer.group_outputs // ceil_div(threads, tasks),
                 GRADIENT_TILE_BYTES // (layer.itemsize * layer.band)), MR, TASK_OUTPUTS), 1)
    cols = job.task_taps * layer.band
    plan_buffers(&job, job.task_outputs, cols)
    job.columns = (job.samples if channel_lanes
                   else buffer_at(layer, job.samples.stop, job.tile_pixels, cols, True))
    job.sums = buffer_at(layer, job.columns.stop, job.task_outputs, cols, True)
    run_tasks(weight_task, &job, tasks * ceil_div(layer.group_outputs, job.task_outputs), threads,
              job.sums.stop)


def bias_gradient(cnp.ndarray grad_output, cnp.ndarray grad_bias, int threads):
    cdef Backward job
    job.grad_output, job.grad_bias = view_of(grad_output), view_of(grad_bias)
    job.layer.image_pixels = job.grad_output.shape[2]
    job.layer.pixels = job.grad_output.shape[0] * job.layer.image_pixels
    run_tasks(bias_task, &job, job.grad_output.shape[1], threads, 0)
