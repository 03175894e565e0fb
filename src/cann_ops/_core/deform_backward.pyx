"""The gradients of deformable convolution, none of which builds the whole columns buffer.

Each is a pass of its own, cut so that one task owns every sum: offsets and masks by pixels, the
input by bands and slabs, weights by bands, taps and output channels. See dots.pxi, scatter.pxi,
and Note [Deformable convolution] in taps.pxi.
"""

include "views.pxi"
include "floats.pxi"
include "tasks.pxi"
include "planes.pxi"
include "casts.pxi"
include "windows.pxi"
include "taps.pxi"
include "gemm.pxi"
include "dots.pxi"
include "scatter.pxi"

cdef enum:
    TILE_PIXELS = 96  # at most TILE
    TILE_BYTES = 1048576  # at most, so tiles of very many channels have fewer pixels
    TASK_COLUMNS = 96  # (tap, channel) pairs of the weights' gradient, if tasks are plenty
    TASK_OUTPUTS = 256

cdef struct Backward:
    Layer layer
    View grad_output  # [N, Cout, Ho * Wo]
    View weights  # [bands, taps, panels, Cout / groups, NR]; one panel if lanes are pixels
    View grad_offset
    View grad_mask
    View grad_weight  # [Cout, Cin / groups, taps]
    View grad_bias
    int64_t tile_pixels
    int64_t pitch  # of a row of a tile's pixels
    int64_t slabs
    int64_t task_taps
    int64_t task_outputs


cdef inline Plane read_gradient(
    const Backward* job, const Pixels* pixels, char* memory, int64_t first, int64_t outputs
) noexcept nogil:
    """Read the incoming gradient as [output channel, pixel]."""
    cdef Plane gradient = plane(memory, job.pitch, job.layer.size)
    transfer_pixels(&job.layer, pixels.run, True, gradient, job.layer.size == 8, &job.grad_output,
                    first, outputs)
    return gradient


cdef Plane sample_gradient(
    const Backward* job, Plane gradient, int64_t band, int64_t tap, int64_t count, char* memory
) noexcept nogil:
    """The gradient of one tap's samples, [pixel, channel], from that of the band's group."""
    cdef const Layer* layer = &job.layer
    cdef const View* w = &job.weights
    cdef const char* weights = w.data + band * w.stride[0] + tap * w.stride[1]
    cdef Plane samples = sample_panel(layer, memory, job.tile_pixels, layer.band)
    if layer.channel_lanes:
        multiply(samples, flipped(gradient), plane(weights, w.stride[3], w.stride[2]), count,
                 layer.band, layer.group_outputs, False)
    else:
        multiply(flipped(samples), plane(weights, w.stride[4], w.stride[3]),
                 plane(gradient.data, gradient.row, NR_BYTES), layer.band, count,
                 layer.group_outputs, False)
    return samples


cdef inline void scale_row(const Tile* tile, real* row) noexcept nogil:
    cdef Vec[real]* values = <Vec[real]*>row
    cdef int i
    for i in range(vectors_in(tile, row)):
        values[i] = values[i] * (<const Vec[real]*>tile.mask)[i]


cdef void write_tap_gradients(
    const Backward* job, Pixels* pixels, const Corners* dots, int64_t channel
) noexcept nogil:
    cdef const Layer* layer = &job.layer
    cdef Tile* tile = &pixels.tile
    cdef Plane rows = plane(tile.position, ROW_BYTES, layer.size)
    cdef int a
    if job.grad_mask.data != NULL:
        blend_dots(&layer.geometry, tile, dots, -1, tile.position[0])
        transfer_pixels(layer, pixels.run, False, rows, layer.size == 8, &job.grad_mask, channel, 1)
    if job.grad_offset.data == NULL:
        return
    for a in range(2):
        blend_dots(&layer.geometry, tile, dots, a, tile.position[a])
        if layer.mask.data != NULL and layer.size == 8:
            scale_row(tile, <double*>tile.position[a])
        elif layer.mask.data != NULL:
            scale_row(tile, <float*>tile.position[a])
    transfer_pixels(layer, pixels.run, False, rows, layer.size == 8, &job.grad_offset,
                    2 * channel, 2)


cdef void offset_task(const void* context, int64_t task, int worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef const Layer* layer = &job.layer
    cdef const Geometry* g = &layer.geometry
    cdef int64_t outputs = job.grad_output.shape[1], bands = layer.bands_per_offset_group
    cdef int64_t channel, first, tap, band
    cdef char* memory = layer.scratch + worker * layer.scratch_bytes
    cdef const char* x
    cdef Plane samples
    cdef Pixels pixels
    cdef Corners dots
    start_pixels(layer, &pixels, run_of(task, job.tile_pixels, layer.pixels))
    cdef Plane gradient = read_gradient(job, &pixels, memory, 0, outputs)
    for channel in range(layer.offset.shape[1] // 2):
        first, tap = channel // layer.taps * bands, channel % layer.taps
        locate_tap(layer, g, &pixels, first, tap)
        x = band_of(layer, &pixels, 0)
        clear_dots(g, &pixels.tile, &dots)
        for band in range(first, first + bands):
            samples = sample_gradient(
                job, moved(gradient, band // layer.bands_per_group * layer.group_outputs, 0),
                band, tap, pixels.tile.count, memory + outputs * job.pitch)
            add_dots(g, &pixels.tile, x + band * layer.x.stride[1], layer.x.kind,
                     layer.x.stride[4], samples, layer.band, layer.channel_lanes, &dots)
        write_tap_gradients(job, &pixels, &dots, channel)


cdef void input_task(const void* context, int64_t task, int worker) noexcept nogil:
    """Here the layer's x holds the sums."""
    cdef const Backward* job = <const Backward*>context
    cdef const Layer* layer = &job.layer
    cdef const Geometry* g = &layer.geometry
    cdef int64_t part = task % job.slabs, band = task // job.slabs % layer.x.shape[1]
    cdef int64_t n = task // job.slabs // layer.x.shape[1], area = g.axis[0].size * g.axis[1].size
    cdef int64_t pixel_bytes = layer.size * (layer.band if layer.channel_lanes else 1), index, tap
    cdef Run slab = Run(area * part // job.slabs * pixel_bytes,
                        area * (part + 1) // job.slabs * pixel_bytes)
    cdef char* sums = layer.x.data + n * layer.x.stride[0] + band * layer.x.stride[1]
    cdef char* memory = layer.scratch + worker * layer.scratch_bytes
    cdef Plane gradient, samples
    cdef Run run
    cdef Pixels pixels
    cdef Touching touching
    clear_rows(sums + slab.start, layer.x.stride[4], 1 if layer.channel_lanes else layer.band,
               slab.stop - slab.start)
    for index in range(ceil_div(layer.image_pixels, job.tile_pixels)):
        run = run_of(index, job.tile_pixels, layer.image_pixels)
        start_pixels(layer, &pixels, Run(n * layer.image_pixels + run.start,
                                         n * layer.image_pixels + run.stop))
        gradient.data = NULL
        for tap in range(layer.taps):
            locate_tap(layer, g, &pixels, band, tap)
            if not find_touching(g, &pixels.tile, slab, &touching):
                continue
            if gradient.data == NULL:
                gradient = read_gradient(job, &pixels, memory,
                                         band // layer.bands_per_group * layer.group_outputs,
                                         layer.group_outputs)
            samples = sample_gradient(job, gradient, band, tap, pixels.tile.count,
                                      memory + layer.group_outputs * job.pitch)
            weigh(g, &pixels.tile, layer.mask.data != NULL, &touching.products)
            scatter(g, &pixels.tile, &touching, sums, layer.x.stride[4], slab, samples, layer.band,
                    layer.channel_lanes)


cdef void weight_task(const void* context, int64_t task, int worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef const Layer* layer = &job.layer
    cdef const View* result = &job.grad_weight
    cdef int64_t blocks = ceil_div(layer.group_outputs, job.task_outputs)
    cdef int64_t tap_runs = ceil_div(layer.taps, job.task_taps), band = task // blocks // tap_runs
    cdef Run outputs = run_of(task % blocks, job.task_outputs, layer.group_outputs)
    cdef Run taps = run_of(task // blocks % tap_runs, job.task_taps, layer.taps)
    cdef int64_t first = band // layer.bands_per_group * layer.group_outputs + outputs.start
    cdef int64_t rows = outputs.stop - outputs.start, cols = (taps.stop - taps.start) * layer.band
    cdef int64_t pitch = odd_lines(cols * layer.size), index, tap
    cdef Plane sums = plane(layer.scratch + worker * layer.scratch_bytes, pitch, layer.size)
    cdef Plane columns = moved(sums, rows, 0)
    cdef char* memory = moved(columns, job.tile_pixels, 0).data
    cdef Plane samples = columns, gradient
    cdef Pixels pixels
    if not layer.channel_lanes:
        samples = sample_panel(layer, memory + rows * job.pitch, job.tile_pixels, cols)
    memset(sums.data, 0, (rows + job.tile_pixels) * pitch)
    for index in range(ceil_div(layer.pixels, job.tile_pixels)):
        start_pixels(layer, &pixels, run_of(index, job.tile_pixels, layer.pixels))
        gradient = read_gradient(job, &pixels, memory, first, rows)
        for tap in range(taps.start, taps.stop):
            sample_tap(layer, &pixels, band, tap, Run(0, layer.band),
                       moved(samples, 0, (tap - taps.start) * layer.band))
        if not layer.channel_lanes:
            copy_plane(columns, samples, pixels.tile.count, cols, layer.size)
        multiply(sums, gradient, plane(columns.data, pitch, NR_BYTES), rows, cols,
                 pixels.tile.count, True)
    for tap in range(taps.start, taps.stop):
        write_block(moved(sums, 0, (tap - taps.start) * layer.band), layer.size == 8,
                    plane(result.data + first * result.stride[0]
                          + band % layer.bands_per_group * layer.band * result.stride[1]
                          + tap * result.stride[2], result.stride[0], result.stride[1]),
                    result, rows, layer.band)


cdef void bias_task(const void* context, int64_t channel, int worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef Line row[ROW_LINES]
    cdef Vec[double] totals = Vec[double](0)
    cdef double total = 0
    cdef int64_t index, i
    cdef Run run
    for index in range(ceil_div(job.layer.pixels, TILE)):
        run = run_of(index, TILE, job.layer.pixels)
        transfer_pixels(&job.layer, run, True, plane(row, ROW_BYTES, 8), True, &job.grad_output,
                        channel, 1)
        store(<double*>row + run.stop - run.start, Vec[double](0))
        for i in range(ceil_div(run.stop - run.start, BYTES // 8)):
            totals = totals + (<Vec[double]*>row)[i]
    add_lanes(<Real[double]*>&total, totals)
    narrow(job.grad_bias.data + channel * job.grad_bias.stride[0], job.grad_bias.kind,
           <char*>&total, True, 1)


cdef void set_job(
    Backward* job, cnp.ndarray grad_output, cnp.ndarray x, cnp.ndarray offset, cnp.ndarray mask,
    tuple settings
) except *:
    cdef Layer* layer = &job.layer
    set_layer(layer, x, offset, mask, settings)
    job.grad_output = view_of(grad_output)
    job.tile_pixels = bounded(
        TILE_BYTES // (layer.size * max(job.grad_output.shape[1], layer.band)), 1,
        min(<int64_t>TILE_PIXELS, layer.pixels))
    job.pitch = odd_lines(job.tile_pixels * layer.size)


def offset_gradients(
    cnp.ndarray grad_output, cnp.ndarray x, cnp.ndarray offset, cnp.ndarray mask,
    cnp.ndarray weights, cnp.ndarray grad_offset, cnp.ndarray grad_mask, tuple settings, int threads
):
    """See the Layer and Backward structures for the shapes. Either result may be None."""
    cdef Backward job
    cdef Layer* layer = &job.layer
    set_job(&job, grad_output, x, offset, mask, settings)
    job.weights = view_of(weights)
    job.grad_offset, job.grad_mask = view_of(grad_offset), view_of(grad_mask)
    layer.geometry.wants_slopes = grad_offset is not None
    scratch = reserve_scratch(layer, job.grad_output.shape[1] * job.pitch
                              + panel_bytes(layer, job.tile_pixels, layer.band), threads)
    run_tasks(offset_task, &job, ceil_div(layer.pixels, job.tile_pixels), threads)
    del scratch


def input_gradient(
    cnp.ndarray grad_output, cnp.ndarray sums, cnp.ndarray offset, cnp.ndarray mask,
    cnp.ndarray weights, tuple settings, int threads
):
    """Fill sums, shaped like x, of float32 or float64, with each band dense."""
    cdef Backward job
    cdef Layer* layer = &job.layer
    set_job(&job, grad_output, sums, offset, mask, settings)
    job.weights = view_of(weights)
    cdef int64_t owners = layer.x.shape[0] * layer.x.shape[1]
    job.slabs = slabs_for(owners, layer.x.shape[2], threads)
    scratch = reserve_scratch(layer, layer.group_outputs * job.pitch
                              + panel_bytes(layer, job.tile_pixels, layer.band), threads)
    run_tasks(input_task, &job, owners * job.slabs, threads)
    del scratch


def weight_gradient(
    cnp.ndarray grad_output, cnp.ndarray x, cnp.ndarray offset, cnp.ndarray mask,
    cnp.ndarray grad_weight, tuple settings, int threads
):
    cdef Backward job
    cdef Layer* layer = &job.layer
    set_job(&job, grad_output, x, offset, mask, settings)
    job.grad_weight = view_of(grad_weight)
    cdef int64_t bands = layer.x.shape[1], tasks, cols
    job.task_taps = even_share(layer.taps, bounded(bands * layer.taps // (3 * threads), 1,
                                                   TASK_COLUMNS // layer.band), 1)
    tasks = bands * ceil_div(layer.taps, job.task_taps)
    job.task_outputs = even_share(
        layer.group_outputs,
        bounded(min(layer.group_outputs // ceil_div(threads, tasks),
                    TILE_BYTES // (layer.size * layer.band)), MR, TASK_OUTPUTS), 1)
    cols = job.task_taps * layer.band
    scratch = reserve_scratch(
        layer, (job.task_outputs + job.tile_pixels) * odd_lines(cols * layer.size)
        + (job.task_outputs + (0 if layer.channel_lanes else cols)) * job.pitch, threads)
    run_tasks(weight_task, &job, tasks * ceil_div(layer.group_outputs, job.task_outputs), threads)
    del scratch


def bias_gradient(cnp.ndarray grad_output, cnp.ndarray grad_bias, int threads):
    cdef Backward job
    job.grad_output, job.grad_bias = view_of(grad_output), view_of(grad_bias)
    job.layer.image_pixels = job.grad_output.shape[2]
    job.layer.pixels = job.grad_output.shape[0] * job.layer.image_pixels
    run_tasks(bias_task, &job, job.grad_output.shape[1], threads)
