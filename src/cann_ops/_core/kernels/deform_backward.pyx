"""The gradients of deformable convolution, none of which builds the whole columns buffer.

Each is a pass of its own, cut so that one task owns every sum: offsets and masks by pixels, the
input by bands and slabs, weights by bands, taps and output channels. See gradients.pxd and
scatter.pxd in sampling/, and Note [Deformable convolution] in conv/layer.pxd.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memset

from base.casts cimport narrow, write_block
from base.clearing cimport clear_sums
from base.copies cimport Plane, copy_plane, flipped, moved, plane
from base.gemm cimport NR_BYTES, multiply
from base.numbers cimport Range, bounded, ceil_div, even_share, range_of
from base.tasks cimport Worker, interrupted, run_tasks
from base.types cimport real
from base.views cimport View, view_of
from conv.layer cimport (
    Layer, Pixels, band_of, locate_tap, odd_lines, panel_bytes, sample_panel, sample_tap, set_layer,
    start_pixels, transfer_pixels, weigh_tap
)
from sampling.coords.geometry cimport Geometry
from sampling.coords.rows cimport Row, rows_plane, vectors_in
from sampling.grad.gradients cimport Dotting, add_dots, blend_dots, clear_dots
from sampling.grad.products cimport Products
from sampling.grad.scatter cimport Scatter, Touching, find_touching, scatter, slab_of, slabs_for
from sampling.weights.stencil cimport Derivatives
from simd.tuning cimport (
    BIAS_PIXELS, GRADIENT_PIXELS, GRADIENT_TILE_BYTES, MR, TASK_COLUMNS, TASK_OUTPUTS
)
from simd.vectors cimport BYTES, Real, Vec, add_lanes, noinline, store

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

cdef struct Room:
    # Each pass's matrices follow it.
    Pixels pixels
    Derivatives derivatives
    Touching touching
    Row dots[4]
    Row results[2]


cdef Plane read_gradient(
    const Backward* job, const Pixels* pixels, char* memory, int64_t first, int64_t outputs
) noexcept nogil:
    """Read the incoming gradient as [output channel, pixel]."""
    cdef Plane gradient = plane(memory, job.pitch, job.layer.itemsize)
    transfer_pixels(&job.layer, pixels.run, True, gradient, job.layer.itemsize == 8,
                    &job.grad_output, first, outputs)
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
        noinline(multiply)(samples, flipped(gradient), plane(weights, w.stride[3], w.stride[2]),
                           count,
                           layer.band, layer.group_outputs, False)
    else:
        noinline(multiply)(flipped(samples), plane(weights, w.stride[4], w.stride[3]),
                           plane(gradient.data, gradient.row, NR_BYTES), layer.band, count,
                           layer.group_outputs, False)
    return samples


cdef inline void apply_mask(const Pixels* pixels, real* row) noexcept nogil:
    cdef Vec[real]* values = <Vec[real]*>row
    cdef int i
    for i in range(vectors_in(row, pixels.count)):
        values[i] = values[i] * (<const Vec[real]*>&pixels.mask)[i]


cdef void write_tap_gradients(
    const Backward* job, Room* room, const Dotting* dotting, int64_t channel
) noexcept nogil:
    cdef const Layer* layer = &job.layer
    cdef bint doubles = layer.itemsize == 8
    cdef Plane rows = rows_plane(room.results, doubles)
    cdef int a
    if job.grad_mask.data != NULL:
        blend_dots(dotting, NULL, -1, room.results)
        transfer_pixels(layer, room.pixels.run, False, rows, doubles, &job.grad_mask, channel, 1)
    if job.grad_offset.data == NULL:
        return
    for a in range(2):
        blend_dots(dotting, &room.derivatives, a, &room.results[a])
        if layer.mask.data != NULL and doubles:
            apply_mask(&room.pixels, <double*>&room.results[a])
        elif layer.mask.data != NULL:
            apply_mask(&room.pixels, <float*>&room.results[a])
    transfer_pixels(layer, room.pixels.run, False, rows, doubles, &job.grad_offset, 2 * channel, 2)


cdef void offset_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef const Layer* layer = &job.layer
    cdef Room* room = <Room*>worker.scratch
    cdef Pixels* pixels = &room.pixels
    cdef Dotting dotting = Dotting(&layer.geometry, &pixels.stencil, layer.x.kind,
                                   layer.x.stride[4], layer.channel_lanes, &room.dots[0])
    cdef int64_t outputs = job.grad_output.shape[1], bands = layer.bands_per_offset_group
    cdef int64_t channel, first, tap, band
    cdef char* memory = <char*>(room + 1)
    cdef const char* x
    cdef Plane samples
    start_pixels(layer, pixels, range_of(task, job.tile_pixels, layer.pixels))
    cdef Plane gradient = read_gradient(job, pixels, memory, 0, outputs)
    for channel in range(layer.offset.shape[1] // 2):
        first, tap = channel // layer.taps * bands, channel % layer.taps
        locate_tap(layer, pixels, first, tap, &room.derivatives)
        x = band_of(layer, pixels, 0)
        clear_dots(&dotting)
        for band in range(first, first + bands):
            if interrupted(worker):
                return
            samples = sample_gradient(
                job, moved(gradient, band // layer.bands_per_group * layer.group_outputs, 0),
                band, tap, pixels.count, memory + outputs * job.pitch)
            add_dots(&dotting, x + band * layer.x.stride[1], samples, layer.band)
        write_tap_gradients(job, room, &dotting, channel)


cdef void input_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    """Here the layer's x holds the sums."""
    cdef const Backward* job = <const Backward*>context
    cdef const Layer* layer = &job.layer
    cdef const Geometry* g = &layer.geometry
    cdef Room* room = <Room*>worker.scratch
    cdef Pixels* pixels = &room.pixels
    cdef int64_t band = task // job.slabs % layer.x.shape[1], index, tap
    cdef int64_t n = task // job.slabs // layer.x.shape[1]
    cdef Range slab = slab_of(task % job.slabs, job.slabs, g.axis[0].length * g.axis[1].length,
                              layer.itemsize * (layer.band if layer.channel_lanes else 1))
    cdef Scatter s = Scatter(g, &pixels.stencil, &room.touching, Products(NULL, NULL), slab,
                             layer.x.stride[4], layer.channel_lanes)
    cdef char* sums = layer.x.data + n * layer.x.stride[0] + band * layer.x.stride[1]
    cdef char* memory = <char*>(room + 1)
    cdef Plane gradient, samples
    cdef Range run
    clear_sums(worker, sums + slab.start, layer.x.stride[4],
               1 if layer.channel_lanes else layer.band, slab.stop - slab.start)
    for index in range(ceil_div(layer.image_pixels, job.tile_pixels)):
        run = range_of(index, job.tile_pixels, layer.image_pixels)
        start_pixels(layer, pixels, Range(n * layer.image_pixels + run.start,
                                          n * layer.image_pixels + run.stop))
        gradient.data = NULL
        for tap in range(layer.taps):
            if interrupted(worker):
                return
            locate_tap(layer, pixels, band, tap, NULL)
            if not find_touching(g, &pixels.stencil, slab, &room.touching):
                continue
            if gradient.data == NULL:
                gradient = read_gradient(job, pixels, memory,
                                         band // layer.bands_per_group * layer.group_outputs,
                                         layer.group_outputs)
            samples = sample_gradient(job, gradient, band, tap, pixels.count,
                                      memory + layer.group_outputs * job.pitch)
            s.products = weigh_tap(layer, pixels)
            scatter(&s, sums, samples, layer.band)


cdef void weight_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef const Layer* layer = &job.layer
    cdef const View* result = &job.grad_weight
    cdef int64_t blocks = ceil_div(layer.group_outputs, job.task_outputs)
    cdef int64_t tap_runs = ceil_div(layer.taps, job.task_taps), band = task // blocks // tap_runs
    cdef Range outputs = range_of(task % blocks, job.task_outputs, layer.group_outputs)
    cdef Range taps = range_of(task // blocks % tap_runs, job.task_taps, layer.taps)
    cdef int64_t first = band // layer.bands_per_group * layer.group_outputs + outputs.start
    cdef int64_t rows = outputs.stop - outputs.start, cols = (taps.stop - taps.start) * layer.band
    cdef int64_t pitch = odd_lines(cols * layer.itemsize), index, tap
    cdef Pixels* pixels = &(<Room*>worker.scratch).pixels
    cdef Plane sums = plane(worker.scratch + sizeof(Room), pitch, layer.itemsize)
    cdef Plane columns = moved(sums, rows, 0)
    cdef char* memory = moved(columns, job.tile_pixels, 0).data
    cdef Plane samples = columns, gradient
    if not layer.channel_lanes:
        samples = sample_panel(layer, memory + rows * job.pitch, job.tile_pixels, cols)
    memset(sums.data, 0, (rows + job.tile_pixels) * pitch)
    for index in range(ceil_div(layer.pixels, job.tile_pixels)):
        if interrupted(worker):
            return
        start_pixels(layer, pixels, range_of(index, job.tile_pixels, layer.pixels))
        gradient = read_gradient(job, pixels, memory, first, rows)
        for tap in range(taps.start, taps.stop):
            noinline(sample_tap)(layer, pixels, band, tap, Range(0, layer.band),
                                 moved(samples, 0, (tap - taps.start) * layer.band))
        if not layer.channel_lanes:
            copy_plane(columns, samples, pixels.count, cols, layer.itemsize)
        noinline(multiply)(sums, gradient, plane(columns.data, pitch, NR_BYTES), rows, cols,
                           pixels.count, True)
    for tap in range(taps.start, taps.stop):
        write_block(moved(sums, 0, (tap - taps.start) * layer.band), layer.itemsize == 8,
                    plane(result.data + first * result.stride[0]
                          + band % layer.bands_per_group * layer.band * result.stride[1]
                          + tap * result.stride[2], result.stride[0], result.stride[1]),
                    result, rows, layer.band)


cdef void bias_task(const void* context, int64_t channel, Worker* worker) noexcept nogil:
    cdef const Backward* job = <const Backward*>context
    cdef Row row
    cdef Vec[double] totals = Vec[double](0)
    cdef double total = 0
    cdef int64_t index, i
    cdef Range run
    for index in range(ceil_div(job.layer.pixels, BIAS_PIXELS)):
        if interrupted(worker):
            return
        run = range_of(index, BIAS_PIXELS, job.layer.pixels)
        transfer_pixels(&job.layer, run, True, rows_plane(&row, True), True, &job.grad_output,
                        channel, 1)
        store(<double*>&row + run.stop - run.start, Vec[double](0))
        for i in range(ceil_div(run.stop - run.start, BYTES // 8)):
            totals = totals + (<Vec[double]*>&row)[i]
    add_lanes(<Real[double]*>&total, totals)
    noinline(narrow)(job.grad_bias.data + channel * job.grad_bias.stride[0], job.grad_bias.kind,
                     <char*>&total, True, 1)


cdef void set_job(Backward* job, cnp.ndarray grad_output, cnp.ndarray x, object taps) except *:
    cdef Layer* layer = &job.layer
    set_layer(layer, x, taps, False)
    job.grad_output = view_of(grad_output)
    assert job.grad_output.shape[2] == layer.image_pixels
    job.tile_pixels = bounded(
        GRADIENT_TILE_BYTES // (layer.itemsize * max(job.grad_output.shape[1], layer.band)), 1,
        min(<int64_t>GRADIENT_PIXELS, layer.pixels))
    job.pitch = odd_lines(job.tile_pixels * layer.itemsize)


def offset_gradients(
    cnp.ndarray grad_output, cnp.ndarray x, taps, cnp.ndarray weights, cnp.ndarray grad_offset,
    cnp.ndarray grad_mask, int threads
):
    """See the Layer and Backward structures for the shapes. Either result may be None."""
    cdef Backward job
    cdef Layer* layer = &job.layer
    set_job(&job, grad_output, x, taps)
    job.weights = view_of(weights)
    job.grad_offset, job.grad_mask = view_of(grad_offset), view_of(grad_mask)
    run_tasks(offset_task, &job, ceil_div(layer.pixels, job.tile_pixels), threads,
              sizeof(Room) + job.grad_output.shape[1] * job.pitch
              + panel_bytes(layer, job.tile_pixels, layer.band))


def input_gradient(
    cnp.ndarray grad_output, cnp.ndarray sums, taps, cnp.ndarray weights, int threads
):
    """Fill sums, shaped like x, of float32 or float64, with each band dense."""
    cdef Backward job
    cdef Layer* layer = &job.layer
    set_job(&job, grad_output, sums, taps)
    job.weights = view_of(weights)
    cdef int64_t owners = layer.x.shape[0] * layer.x.shape[1]
    job.slabs = slabs_for(owners, layer.x.shape[2], threads)
    run_tasks(input_task, &job, owners * job.slabs, threads,
              sizeof(Room) + layer.group_outputs * job.pitch
              + panel_bytes(layer, job.tile_pixels, layer.band))


def weight_gradient(
    cnp.ndarray grad_output, cnp.ndarray x, taps, cnp.ndarray grad_weight, int threads
):
    cdef Backward job
    cdef Layer* layer = &job.layer
    set_job(&job, grad_output, x, taps)
    job.grad_weight = view_of(grad_weight)
    cdef int64_t bands = layer.x.shape[1], tasks, cols
    job.task_taps = even_share(layer.taps, bounded(bands * layer.taps // (3 * threads), 1,
                                                   TASK_COLUMNS // layer.band), 1)
    tasks = bands * ceil_div(layer.taps, job.task_taps)
    job.task_outputs = even_share(
        layer.group_outputs,
        bounded(min(layer.group_outputs // ceil_div(threads, tasks),
                    GRADIENT_TILE_BYTES // (layer.itemsize * layer.band)), MR, TASK_OUTPUTS), 1)
    cols = job.task_taps * layer.band
    run_tasks(weight_task, &job, tasks * ceil_div(layer.group_outputs, job.task_outputs), threads,
              sizeof(Room) + (job.task_outputs + job.tile_pixels) * odd_lines(cols * layer.itemsize)
              + (job.task_outputs + (0 if layer.channel_lanes else cols)) * job.pitch)


def bias_gradient(cnp.ndarray grad_output, cnp.ndarray grad_bias, int threads):
    cdef Backward job
    job.grad_output, job.grad_bias = view_of(grad_output), view_of(grad_bias)
    job.layer.image_pixels = job.grad_output.shape[2]
    job.layer.pixels = job.grad_output.shape[0] * job.layer.image_pixels
    run_tasks(bias_task, &job, job.grad_output.shape[1], threads, 0)
