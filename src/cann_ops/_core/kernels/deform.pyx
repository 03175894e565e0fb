"""Deformable convolution, in which the bilinear gather is the matrix product's packing step.

A task owns MC output pixels by at most NC output channels. It samples up to KC (tap, channel)
columns for its pixels into a panel that stays in the cache, multiplies that at once with the packed
weights, and goes on to the next columns. The reduction is never split, and its order does not
depend on MC or NC. See Note [Deformable convolution] in conv/layer.pxd.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memset

from base.copies cimport Plane, copy_plane, flipped, moved, plane
from base.gemm cimport NR_BYTES, multiply
from base.numbers cimport Range, ceil_div, even_share, range_of, round_up
from base.tasks cimport Worker, interrupted, run_tasks
from base.types cimport real
from base.views cimport View, view_of
from conv.layer cimport (
    Layer, Pixels, is_wide, odd_lines, panel_bytes, sample_panel, sample_tap, set_layer,
    start_pixels, transfer_pixels
)
from simd.tuning cimport FEWEST_PIXELS, KC, MC, MR, NC
from simd.vectors cimport BYTES, Vec, fma, lanes, load, load_some, noinline, store

cdef struct Deform:
    Layer layer
    View weights  # [groups, panels, depth, NR]; if depthwise, [bands, taps, band]
    View bias  # [Cout], in the type that is computed in
    View out  # [N, Cout, Ho * Wo]
    View columns  # [N, taps * Cin, Ho * Wo]
    bint depthwise
    int64_t tile_pixels
    int64_t block_outputs
    int64_t blocks  # of outputs in a group
    int64_t groups
    int64_t depth  # of a full panel


cdef inline Range piece_of(const Layer* layer, int64_t piece) noexcept nogil:
    """A band deeper than a panel is sampled in near-equal pieces."""
    cdef int64_t pieces = ceil_div(layer.band, KC)
    return Range(layer.band * piece // pieces, layer.band * (piece + 1) // pieces)


cdef void sample_columns(
    const Deform* job, Pixels* pixels, int64_t band, int64_t tap, Range channels, Plane samples,
    bint reports
) noexcept nogil:
    cdef const Layer* layer = &job.layer
    cdef int64_t first = (tap * layer.x.shape[1] + band) * layer.band
    noinline(sample_tap)(layer, pixels, band, tap, channels, samples)
    if reports and job.columns.data != NULL:
        transfer_pixels(layer, pixels.run, False, flipped(samples), layer.itemsize == 8,
                        &job.columns, first + channels.start, channels.stop - channels.start)


cdef bint convolve(
    const Deform* job, Worker* worker, int64_t group, Range outputs, Plane panel, Plane sums
) noexcept nogil:
    """Say whether the sums are complete."""
    cdef Pixels* pixels = <Pixels*>worker.scratch
    cdef const Layer* layer = &job.layer
    cdef Plane weights = plane(
        job.weights.data + group * job.weights.stride[0]
        + outputs.start * layer.itemsize // NR_BYTES * job.weights.stride[1],
        job.weights.stride[2], job.weights.stride[1])
    cdef int64_t band, tap, piece, filled = 0, width = outputs.stop - outputs.start
    cdef Range channels
    for band in range(group * layer.bands_per_group, (group + 1) * layer.bands_per_group):
        for tap in range(layer.taps):
            for piece in range(ceil_div(layer.band, KC)):
                channels = piece_of(layer, piece)
                if filled + channels.stop - channels.start > KC:
                    if interrupted(worker):
                        return False
                    noinline(multiply)(sums, panel, weights, pixels.count, width, filled, True)
                    weights, filled = moved(weights, filled, 0), 0
                sample_columns(job, pixels, band, tap, channels, moved(panel, 0, filled),
                               outputs.start == 0)
                filled += channels.stop - channels.start
    noinline(multiply)(sums, panel, weights, pixels.count, width, filled, True)
    return True


cdef void scale_and_add(
    Plane sums, Plane panel, const real* weights, int64_t rows, int64_t cols
) noexcept nogil:
    cdef int64_t i, j, width = lanes(weights)
    cdef Vec[real] weight
    cdef bint channel_lanes = panel.col == sizeof(real)
    cdef int64_t high = 1 if channel_lanes else width, wide = width if channel_lanes else 1
    cdef real* total
    for j in range(ceil_div(cols, wide)):
        if not channel_lanes:
            weight = Vec[real](weights[j])
        elif (j + 1) * width <= cols:
            weight = load(weights + j * width)
        else:
            weight = load_some(weights + j * width, cols % width)
        for i in range(ceil_div(rows, high)):
            total = <real*>moved(sums, i * high, j * wide).data
            store(total, fma(load(<real*>moved(panel, i * high, j * wide).data), weight,
                             load(total)))


cdef bint convolve_depthwise(
    const Deform* job, Worker* worker, int64_t band, Range channels, Plane panel, Plane sums
) noexcept nogil:
    """With one channel in and out of each group, the product is taken lane by lane."""
    cdef Pixels* pixels = <Pixels*>worker.scratch
    cdef int64_t tap, width = channels.stop - channels.start
    cdef const char* weights
    for tap in range(job.layer.taps):
        if interrupted(worker):
            return False
        sample_columns(job, pixels, band, tap, channels, panel, True)
        weights = (job.weights.data + band * job.weights.stride[0] + tap * job.weights.stride[1]
                   + channels.start * job.layer.itemsize)
        if job.layer.itemsize == 8:
            scale_and_add(sums, panel, <const double*>weights, pixels.count, width)
        else:
            scale_and_add(sums, panel, <const float*>weights, pixels.count, width)
    return True


cdef inline Plane sums_at(const Deform* job, char* memory) noexcept nogil:
    """[pixel, output channel]. Depthwise sums have the lanes that the samples have."""
    if job.depthwise:
        return sample_panel(&job.layer, memory, job.tile_pixels, job.block_outputs)
    return plane(memory, odd_lines(job.block_outputs * job.layer.itemsize), job.layer.itemsize)


cdef inline int64_t sums_bytes(const Deform* job) noexcept nogil:
    cdef Plane sums = sums_at(job, NULL)
    return max(job.tile_pixels * sums.row, job.block_outputs * sums.col)


cdef void deform_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Deform* job = <const Deform*>context
    cdef const Layer* layer = &job.layer
    cdef int64_t block = task % job.blocks, group = task // job.blocks % job.groups
    cdef Pixels* pixels = <Pixels*>worker.scratch
    cdef char* memory = <char*>(pixels + 1)
    cdef Plane panel = sample_panel(layer, memory, job.tile_pixels, job.depth)
    cdef Plane sums = sums_at(job, memory + panel_bytes(layer, job.tile_pixels, job.depth))
    cdef Range outputs = (piece_of(layer, block) if job.depthwise
                          else range_of(block, job.block_outputs, layer.group_outputs))
    cdef int64_t first = group * layer.group_outputs + outputs.start
    cdef int64_t width = outputs.stop - outputs.start
    start_pixels(layer, pixels,
                 range_of(task // job.blocks // job.groups, job.tile_pixels, layer.pixels))
    memset(sums.data, 0, sums_bytes(job))
    if job.bias.data != NULL:
        copy_plane(sums, plane(job.bias.data + first * job.bias.stride[0], 0, job.bias.stride[0]),
                   pixels.count, width, layer.itemsize)
    if (convolve_depthwise(job, worker, group, outputs, panel, sums) if job.depthwise
            else convolve(job, worker, group, outputs, panel, sums)):
        transfer_pixels(layer, pixels.run, False, flipped(sums), layer.itemsize == 8, &job.out,
                        first, width)


cdef void choose_tasks(Deform* job, int threads) noexcept:
    cdef const Layer* layer = &job.layer
    cdef int64_t panel = NR_BYTES // layer.itemsize, tiles, units
    job.depth = min(<int64_t>KC, layer.band * layer.taps * layer.bands_per_group)
    if job.depthwise:
        job.depth = job.block_outputs = min(<int64_t>KC, layer.band)
    else:
        job.block_outputs = even_share(layer.group_outputs, NC, panel)
    job.blocks = ceil_div(layer.group_outputs, job.block_outputs)
    # Equal tiles, as many as divide evenly among the threads.
    units = job.groups * job.blocks
    tiles = ceil_div(round_up(ceil_div(layer.pixels, MC) * units, threads), units)
    job.tile_pixels = round_up(max(ceil_div(layer.pixels, tiles), FEWEST_PIXELS), MR)
    job.tile_pixels = min(job.tile_pixels, layer.pixels)
    tiles = ceil_div(layer.pixels, job.tile_pixels) * job.groups
    if tiles * job.blocks < threads and not job.depthwise:
        job.block_outputs = round_up(ceil_div(layer.group_outputs, ceil_div(threads, tiles)), panel)
        job.blocks = ceil_div(layer.group_outputs, job.block_outputs)


def panel_width(int64_t columns, int64_t itemsize):
    """How many of a matrix's columns a panel of packed weights holds: NR, or fewer if it can."""
    return min(round_up(max(columns, 1) * itemsize, BYTES), <int64_t>NR_BYTES) // itemsize


def lanes_can_be_channels(int64_t band, int64_t itemsize, bint forward):
    """Whether a band this wide is read faster if its channels are consecutive."""
    return is_wide(band, itemsize, forward)


def convolve_all(
    cnp.ndarray x, taps, cnp.ndarray weights, cnp.ndarray bias, cnp.ndarray out,
    cnp.ndarray columns, int threads
):
    """See the Layer and Deform structures for the shapes. A depthwise layer's groups are bands."""
    cdef Deform job
    cdef Layer* layer = &job.layer
    set_layer(layer, x, taps, True)
    job.weights, job.bias = view_of(weights), view_of(bias)
    job.out, job.columns = view_of(out), view_of(columns)
    job.depthwise, job.groups = job.weights.rank == 3, job.weights.shape[0]
    assert job.out.shape[2] == layer.image_pixels and job.weights.itemsize == layer.itemsize
    assert job.depthwise or job.weights.shape[3] == panel_width(layer.group_outputs, layer.itemsize)
    choose_tasks(&job, threads)
    run_tasks(deform_task, &job, ceil_div(layer.pixels, job.tile_pixels) * job.groups * job.blocks,
              threads,
              sizeof(Pixels) + panel_bytes(layer, job.tile_pixels, job.depth) + sums_bytes(&job))
