"""Deformable convolution, in which the bilinear gather is the matrix product's packing step.

A task owns MC output pixels by at most NC output channels. It samples up to KC (tap, channel)
columns for its pixels into a panel that stays in the cache, multiplies that at once with the packed
weights, and goes on to the next columns. The reduction is never split, and its order does not
depend on MC or NC. See Note [Deformable convolution] in conv/layer.pxd.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memset

from base.copies cimport copy_2d, subview, transposed, view2d
from base.gemm cimport NR_BYTES, multiply
from base.numbers cimport Range, ceil_div, even_share, range_of, round_up
from base.tasks cimport Worker, interrupted, run_tasks
from base.types cimport real
from base.views cimport View, View2D, view_of
from conv.layer cimport (
    Buffer, Layer, PixelTile, buffer_at, matrix_in, sample_tap, set_layer, start_tile,
    transfer_pixels
)
from simd.tuning cimport KC, MC, MIN_TASK_PIXELS, MR, NARROW_BAND, NC
from simd.vectors cimport BYTES, Vec, fma, lanes, load, load_n, noinline, store

cdef struct Deform:
    Layer layer
    View weights  # [groups, panels, depth, NR]; if depthwise, [bands, taps, band]
    View bias  # [Cout], in the compute type
    View out  # [N, Cout, Ho * Wo]
    View columns  # [N, taps * Cin, Ho * Wo]
    bint depthwise
    int64_t tile_pixels
    int64_t block_outputs
    int64_t blocks  # of outputs in a group
    int64_t groups
    Buffer panel  # [pixel, column], the packed left operand
    Buffer sums  # [pixel, output channel]


cdef inline Range channel_block(const Layer* layer, int64_t block) noexcept nogil:
    """A band of more than KC channels is split into near-equal blocks that each fit a panel."""
    cdef int64_t blocks = ceil_div(layer.band, KC)
    return Range(layer.band * block // blocks, layer.band * (block + 1) // blocks)


cdef void sample_columns(
    const Deform* job, PixelTile* tile, int64_t band, int64_t tap, Range channels, View2D samples,
    bint writes_columns
) noexcept nogil:
    cdef const Layer* layer = &job.layer
    cdef int64_t first = (tap * layer.x.shape[1] + band) * layer.band
    noinline(sample_tap)(layer, tile, band, tap, channels, samples)
    if writes_columns and job.columns.data != NULL:
        transfer_pixels(layer, tile.pixels, False, transposed(samples), layer.itemsize == 8,
                        &job.columns, first + channels.start, channels.stop - channels.start)


cdef bint convolve(
    const Deform* job, Worker* worker, int64_t group, Range outputs, View2D panel, View2D sums
) noexcept nogil:
    """Accumulate one group's product into the sums. Return False if interrupted."""
    cdef PixelTile* tile = <PixelTile*>worker.scratch
    cdef const Layer* layer = &job.layer
    cdef View2D weights = view2d(
        job.weights.data + group * job.weights.stride[0]
        + outputs.start * layer.itemsize // NR_BYTES * job.weights.stride[1],
        job.weights.stride[2], job.weights.stride[1])
    cdef int64_t band, tap, block, filled = 0, width = outputs.stop - outputs.start
    cdef Range channels
    for band in range(group * layer.bands_per_group, (group + 1) * layer.bands_per_group):
        for tap in range(layer.taps):
            for block in range(ceil_div(layer.band, KC)):
                channels = channel_block(layer, block)
                if filled + channels.stop - channels.start > KC:
                    if interrupted(worker):
                        return False
                    noinline(multiply)(sums, panel, weights, tile.count, width, filled, True)
                    weights, filled = subview(weights, filled, 0), 0
                sample_columns(job, tile, band, tap, channels, subview(panel, 0, filled),
                               outputs.start == 0)
                filled += channels.stop - channels.start
    noinline(multiply)(sums, panel, weights, tile.count, width, filled, True)
    return True


cdef void scale_and_add(
    View2D sums, View2D panel, const real* weights, int64_t rows, int64_t cols
) noexcept nogil:
    cdef int64_t i, j, width = lanes(weights)
    cdef Vec[real] weight
    cdef bint channel_lanes = panel.col == sizeof(real)
    cdef int64_t row_step = 1 if channel_lanes else width, col_step = width if channel_lanes else 1
    cdef real* total
    for j in range(ceil_div(cols, col_step)):
        if not channel_lanes:
            weight = Vec[real](weights[j])
        elif (j + 1) * width <= cols:
            weight = load(weights + j * width)
        else:
            weight = load_n(weights + j * width, cols % width)
        for i in range(ceil_div(rows, row_step)):
            total = <real*>subview(sums, i * row_step, j * col_step).data
            store(total, fma(load(<real*>subview(panel, i * row_step, j * col_step).data), weight,
                             load(total)))


cdef bint convolve_depthwise(
    const Deform* job, Worker* worker, int64_t band, Range channels, View2D panel, View2D sums
) noexcept nogil:
    """Each group has one input and one output channel, so the product is elementwise."""
    cdef PixelTile* tile = <PixelTile*>worker.scratch
    cdef int64_t tap, width = channels.stop - channels.start
    cdef const char* weights
    for tap in range(job.layer.taps):
        if interrupted(worker):
            return False
        sample_columns(job, tile, band, tap, channels, panel, True)
        weights = (job.weights.data + band * job.weights.stride[0] + tap * job.weights.stride[1]
                   + channels.start * job.layer.itemsize)
        if job.layer.itemsize == 8:
            scale_and_add(sums, panel, <const double*>weights, tile.count, width)
        else:
            scale_and_add(sums, panel, <const float*>weights, tile.count, width)
    return True


cdef void deform_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Deform* job = <const Deform*>context
    cdef const Layer* layer = &job.layer
    cdef int64_t block = task % job.blocks, group = task // job.blocks % job.groups
    cdef PixelTile* tile = <PixelTile*>worker.scratch
    cdef View2D panel = matrix_in(worker.scratch, job.panel)
    cdef View2D sums = matrix_in(worker.scratch, job.sums)
    cdef Range outputs = (channel_block(layer, block) if job.depthwise
                          else range_of(block, job.block_outputs, layer.group_outputs))
    cdef int64_t first = group * layer.group_outputs + outputs.start
    cdef int64_t width = outputs.stop - outputs.start
    start_tile(layer, tile,
               range_of(task // job.blocks // job.groups, job.tile_pixels, layer.pixels))
    memset(sums.data, 0, job.sums.stop - job.sums.start)
    if job.bias.data != NULL:
        copy_2d(sums, view2d(job.bias.data + first * job.bias.stride[0], 0, job.bias.stride[0]),
                tile.count, width, layer.itemsize)
    if (convolve_depthwise(job, worker, group, outputs, panel, sums) if job.depthwise
            else convolve(job, worker, group, outputs, panel, sums)):
        transfer_pixels(layer, tile.pixels, False, transposed(sums), layer.itemsize == 8, &job.out,
                        first, width)


cdef void plan_tasks(Deform* job, int threads) noexcept:
    """Choose the block sizes, and lay out the scratch memory."""
    cdef const Layer* layer = &job.layer
    cdef int64_t panel = NR_BYTES // layer.itemsize, tiles, units
    cdef int64_t depth = min(<int64_t>KC, layer.band * layer.taps * layer.bands_per_group)
    if job.depthwise:
        depth = job.block_outputs = min(<int64_t>KC, layer.band)
    else:
        job.block_outputs = even_share(layer.group_outputs, NC, panel)
    job.blocks = ceil_div(layer.group_outputs, job.block_outputs)
    # Use equal tiles, and round their number up so that the tasks divide evenly among the threads.
    units = job.groups * job.blocks
    tiles = ceil_div(round_up(ceil_div(layer.pixels, MC) * units, threads), units)
    job.tile_pixels = round_up(max(ceil_div(layer.pixels, tiles), MIN_TASK_PIXELS), MR)
    job.tile_pixels = min(job.tile_pixels, layer.pixels)
    tiles = ceil_div(layer.pixels, job.tile_pixels) * job.groups
    if tiles * job.blocks < threads and not job.depthwise:
        job.block_outputs = round_up(ceil_div(layer.group_outputs, ceil_div(threads, tiles)), panel)
        job.blocks = ceil_div(layer.group_outputs, job.block_outputs)
    job.panel = buffer_at(layer, sizeof(PixelTile), job.tile_pixels, depth, layer.channel_lanes)
    # The elementwise product needs its sums laid out as its samples are.
    job.sums = buffer_at(layer, job.panel.stop, job.tile_pixels, job.block_outputs,
                         layer.channel_lanes or not job.depthwise)


def panel_width(int64_t columns, int64_t itemsize):
    """The width of a panel of packed weights: NR, or fewer whole vectors for a narrow matrix."""
    return min(round_up(max(columns, 1) * itemsize, BYTES), <int64_t>NR_BYTES) // itemsize


def is_wide_band(int64_t band, int64_t itemsize, bint forward):
    """Whether a band has enough channels to vectorise over them."""
    return band * itemsize >= BYTES or (forward and band * itemsize >= NARROW_BAND)


def convolve_all(
    cnp.ndarray x, bint channel_lanes, params, cnp.ndarray weights, cnp.ndarray bias,
    cnp.ndarray out, cnp.ndarray columns, int threads
):
    """See the Layer and Deform structures for the shapes. A depthwise layer's groups are bands."""
    cdef Deform job
    cdef Layer* layer = &job.layer
    set_layer(layer, x, channel_lanes, params)
    job.weights, job.bias = view_of(weights), view_of(bias)
    job.out, job.columns = view_of(out), view_of(columns)
    job.depthwise, job.groups = job.weights.rank == 3, job.weights.shape[0]
    assert job.out.shape[2] == layer.image_pixels and job.weights.itemsize == layer.itemsize
    assert job.depthwise or job.weights.shape[3] == panel_width(layer.group_outputs, layer.itemsize)
    plan_tasks(&job, threads)
    run_tasks(deform_task, &job, ceil_div(layer.pixels, job.tile_pixels) * job.groups * job.blocks,
              threads, job.sums.stop)
