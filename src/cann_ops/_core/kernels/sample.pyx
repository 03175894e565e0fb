"""grid_sample and warp, over one tile of output points at a time.

    Box --find_positions--> Positions --locate--> Stencil --sample_box--> the output
        (the coordinates)    (the boundary mode and filter)    (blend, then wrapping and fill)

The stages communicate through small buffers, so each is specialised only on its own few choices.
One stencil serves all channels; see Note [Stencil] in sampling/weights/stencil.pxd.
"""

cimport numpy as cnp
from libc.math cimport fabs, lrint
from libc.stdint cimport int64_t

from base.copies cimport View2D, subview, view2d
from base.numbers cimport Range, ceil_div, clip, range_of, round_up
from base.tasks cimport Worker, per_task, run_tasks
from base.types cimport BFLOAT16, FLOAT16, FLOAT32, FLOAT64, fits_float32
from base.views cimport View, view_of
from cann_ops._core.runtime.dispatch cimport kernels
from plan.calls cimport SampleCall
from sampling.coords.geometry cimport BLENDED, Geometry, Ties, default_params, picks, set_geometry
from sampling.coords.positions cimport (
    Coords, Positions, complete_coords, find_positions, read_coords
)
from sampling.coords.rows cimport Row
from sampling.coords.spans cimport Spans, spans_of
from sampling.coords.tiles cimport (
    WRITE_BITS, WRITE_DOUBLES, WRITE_FLOATS, Box, Tiling, box_after, box_in, box_of, cut_tiles,
    is_one_run, merge_points, point_view, transfer
)
from sampling.interp.fills cimport blend_fill, fill_outside, fill_run
from sampling.interp.gather cimport LAST_AXIS, SINGLE, SampleContext
from sampling.interp.samples cimport Sampler, sample_any, sampler_of
from sampling.interp.wrapped cimport WrappedWindows, copy_corners, find_wrapped, place_samples
from sampling.weights.boundaries cimport WRAP
from sampling.weights.fixed_point cimport (
    FixedPoint, fixed_point_applies, locate_fixed_point, locate_projective, set_columns
)
from sampling.weights.locate cimport locate
from sampling.weights.stencil cimport Stencil, begin_stencil
from simd.tuning cimport (
    CHANNELS_PER_TASK, CHANNEL_GROUP, PREFETCH_SPACING, ROWS_AHEAD, STAGED_ROWS, TILE,
    TILES_PER_TASK, TRIM_FROM
)
from simd.vectors cimport CACHE_LINE, HAS_FMA, CacheLine, add_to_offsets, noinline

cdef struct Sample:
    Geometry geometry
    Coords coords
    Sampler sampler
    Tiling tiling
    View x  # [N, C, *spatial]
    View out  # [N, C, P0, P1, P2]
    View fill  # [N, C], or absent for zeros
    bint picks  # whether each sample is one of the input's values, rather than a sum
    int64_t item_stride  # x's batch stride if the rows of points are batch items, else 0
    int64_t ahead  # the prefetch distance in x, in bytes beyond what the next tile reads
    int64_t tiles
    int64_t tiles_per_task
    int64_t groups  # channel groups, each with its own tasks

cdef struct Tile:
    Stencil stencil
    Box box  # the part that remains to be sampled

cdef struct Scratch:
    # A WrappedWindows follows this struct if the boundary mode wraps.
    Tile tiles[2]
    FixedPoint fixed
    Positions positions
    Row picked
    CacheLine staging[2 * TILE]  # samples that still need a cast or another layout


cdef void resample_wrapped(
    const Sample* job, const SampleContext* whole, const char* x, Range channels, View2D target,
    int64_t itemsize, WrappedWindows* wrapped
) noexcept nogil:
    cdef Sampler sampler = Sampler(job.x.kind, job.x.itemsize, 1, 0, job.sampler.ties, False,
                                   LAST_AXIS if job.x.itemsize > 1 else SINGLE)
    cdef SampleContext ctx = whole[0]
    cdef int64_t channel
    cdef int point = 0
    ctx.geometry, ctx.next_x = &wrapped.geometry, <char*>wrapped.corners
    ctx.stencil = ctx.next_stencil = &wrapped.stencil
    while point < whole.stencil.count:
        point = find_wrapped(wrapped, &job.geometry, whole.stencil, point, job.x.itemsize)
        for channel in range(channels.start, channels.stop if wrapped.stencil.count else 0):
            copy_corners(wrapped, x + channel * job.x.stride[1], job.x.itemsize)
            noinline(sample_any)(&sampler, &ctx, <char*>wrapped.corners, NULL, Range(0, 1),
                                 view2d(&wrapped.samples, 0, itemsize))
            place_samples(wrapped, subview(target, channel - channels.start, 0), itemsize)


cdef void sample_some(
    const Sample* job, SampleContext* ctx, int64_t n, Range channels, View2D target,
    int64_t itemsize, Scratch* scratch
) noexcept nogil:
    """Write these channels of one batch item to the target, which is [channel, point]."""
    cdef const Geometry* g = &job.geometry
    cdef const Stencil* stencil = ctx.stencil
    cdef const char* x = job.x.data + n * job.x.stride[0]
    cdef const char* fill = job.fill.data
    cdef int64_t count = channels.stop - channels.start
    if fill != NULL:
        fill += n * job.fill.stride[0] + channels.start * job.fill.itemsize
    if stencil.is_empty:
        fill_run(target, fill, count, stencil.count, itemsize)
        return
    noinline(sample_any)(&job.sampler, ctx, x, fill, channels, target)
    if stencil.wraps:
        resample_wrapped(job, ctx, x, channels, target, itemsize, <WrappedWindows*>(scratch + 1))
    if g.filter.taps == 1:
        fill_outside(stencil, target, fill, count, itemsize)
    elif stencil.has_fill_weight and not job.picks and g.double_weights:
        blend_fill(g, stencil, target, <const double*>fill, count)
    elif stencil.has_fill_weight and not job.picks:
        blend_fill(g, stencil, target, <const float*>fill, count)


cdef bint writes_final_type(const Sample* job, const Stencil* stencil) noexcept nogil:
    """Whether samples are produced in the output's type, rather than in the compute type."""
    cdef const Geometry* g = &job.geometry
    if job.out.kind == (FLOAT64 if g.double_weights else FLOAT32):
        return True
    if stencil.is_empty and job.fill.data == NULL:
        return True
    if job.out.kind != job.x.kind or job.picks:
        return job.out.kind == job.x.kind
    if g.double_weights and fits_float32(job.x.kind):
        return False
    return g.filter.taps == 2 and not (stencil.has_fill_weight or stencil.wraps) and (
        job.sampler.channel_lanes or job.x.itemsize <= 2)


cdef void sample_box(
    const Sample* job, SampleContext* ctx, const Box* box, Range channels, Scratch* scratch
) noexcept nogil:
    """Write directly to the output if it is contiguous along the lanes, else through staging."""
    cdef const View* out = &job.out
    cdef bint final = writes_final_type(job, ctx.stencil), doubles = job.geometry.double_weights
    cdef bint channel_lanes = job.sampler.channel_lanes or (
        ctx.stencil.is_empty and final and out.stride[1] == out.itemsize)
    cdef int64_t itemsize = out.itemsize if final else 8 if doubles else 4
    cdef int64_t first = channels.start, count
    cdef View2D staged
    ctx.narrows = final and out.kind == job.x.kind
    if final and is_one_run(out, box) and out.stride[1 if channel_lanes else 4] == itemsize:
        staged = view2d(box_in(out, box, first), out.stride[1], out.stride[4])
        sample_some(job, ctx, box.n, channels, staged, itemsize, scratch)
        return
    while first < channels.stop:
        count = channels.stop - first
        if channel_lanes:
            # Stage one cache line of each point at a time. The last group also takes the remainder.
            count = count if count * itemsize < 2 * CACHE_LINE else CACHE_LINE // itemsize
            staged = view2d(scratch.staging, itemsize, count * itemsize)
        else:
            count = min(count, <int64_t>STAGED_ROWS)
            staged = view2d(scratch.staging, TILE * itemsize + CACHE_LINE, itemsize)
        sample_some(job, ctx, box.n, Range(first, first + count), staged, itemsize, scratch)
        transfer(WRITE_BITS if final else WRITE_DOUBLES if doubles else WRITE_FLOATS, staged, out,
                 box, first, count)
        first += count


cdef Box columns_of(Box box, Range columns) noexcept nogil:
    box.start[2], box.cols = box.start[2] + columns.start, columns.stop - columns.start
    return box


cdef void fill_box(
    const Sample* job, Box box, Range channels, Scratch* scratch, Stencil* spare
) noexcept nogil:
    cdef SampleContext ctx
    ctx.stencil = spare
    begin_stencil(spare, box.rows * box.cols, job.geometry.needs_fill_weight)
    spare.is_empty = True
    if box.cols:
        sample_box(job, &ctx, &box, channels, scratch)


cdef Range columns_to_sample(const Sample* job, const Box* box, Range touching) noexcept nogil:
    """The columns that touch the input, widened where trimming would not pay."""
    cdef int64_t fewest = TRIM_FROM // (job.geometry.corners * job.x.shape[1])
    # A vote's fill has the input's type, and only the voting path converts it.
    if job.sampler.ties != BLENDED and job.x.kind != job.out.kind:
        return Range(0, box.cols)
    if touching.stop <= touching.start:
        return Range(0, 0)
    if box.rows > 1:
        fewest = max(fewest // box.rows, box.cols // 4)  # Trimmed rows are no longer one run.
    touching = Range(touching.start // 16 * 16, round_up(touching.stop, 16))
    return Range(touching.start if touching.start > fewest else 0,
                 touching.stop if box.cols - touching.stop > fewest else box.cols)


cdef void locate_box(
    const Sample* job, const Box* box, const Box* following, Range channels, Scratch* scratch,
    Tile* tile
) noexcept nogil:
    """Make a box's stencil. Columns that a matrix puts out of bounds are filled and trimmed."""
    cdef const Geometry* g = &job.geometry
    cdef Positions* positions = &scratch.positions
    cdef Stencil* stencil = &tile.stencil
    cdef bint matrix_only = job.coords.field.data == NULL, is_inside = False
    cdef Spans spans
    cdef Range kept
    cdef int64_t row
    find_positions(g, &job.coords, box, following, positions)
    if matrix_only:
        spans = spans_of(g, positions.transform, box)
        # Summed in SciPy's order, a position may round to outside the range of the corners.
        is_inside = spans.inside.stop - spans.inside.start == box.cols and not g.as_scipy
        kept = columns_to_sample(job, box, spans.touching)
        if kept.stop - kept.start < box.cols:
            fill_box(job, columns_of(box[0], Range(0, kept.start)), channels, scratch, stencil)
            fill_box(job, columns_of(box[0], Range(kept.stop, box.cols)), channels, scratch,
                     stencil)
            positions.box = columns_of(box[0], kept)
            positions.count = box.rows * positions.box.cols
    tile.box = positions.box
    if positions.transform == &positions.own_transform:
        scratch.fixed.transform = NULL
    if positions.count == 0:
        return
    if not (matrix_only and fixed_point_applies(g, positions.transform, is_inside, job.picks)):
        locate(g, positions, stencil, NULL)
    elif positions.transform.is_projective and g.filter.taps == 1:
        locate_projective(g, &scratch.fixed, positions.transform, &tile.box, stencil, 1)
    elif positions.transform.is_projective:
        locate_projective(g, &scratch.fixed, positions.transform, &tile.box, stencil, 2)
    else:
        set_columns(&scratch.fixed, g, positions.transform, box)
        locate_fixed_point(g, &scratch.fixed, &tile.box, Range(
            clip(spans.inside.start - kept.start, 0, tile.box.cols),
            clip(spans.inside.stop - kept.start, 0, tile.box.cols)), stencil)
    stencil.has_fill_weight &= not is_inside
    stencil.wraps &= not is_inside
    for row in range(box.rows if job.item_stride else 0):
        add_to_offsets(stencil.offset + row * box.cols, box.cols,
                       (box.start[1] + row) * job.item_stride)


cdef void sample_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    """A software pipeline: while one tile is sampled, the next tile's stencil drives prefetching of
    x, and the field of the tile after that is prefetched too.
    """
    cdef const Sample* job = <const Sample*>context
    cdef Scratch* scratch = <Scratch*>worker.scratch
    cdef int64_t group = task % job.groups, index
    cdef Range channels = Range(job.x.shape[1] * group // job.groups,
                                job.x.shape[1] * (group + 1) // job.groups)
    cdef Range tiles = range_of(task // job.groups, job.tiles_per_task, job.tiles)
    cdef Box box = box_of(&job.tiling, tiles.start)
    cdef Box following = box_after(&job.tiling, box, tiles.start)
    cdef Tile* tile
    cdef Tile* next_tile = &scratch.tiles[0]
    cdef bint is_float = job.x.kind in (FLOAT32, FLOAT64, FLOAT16, BFLOAT16)
    cdef SampleContext ctx = SampleContext(
        geometry=&job.geometry, stencil=NULL, exact_weights=job.geometry.exact_weights,
        narrows=False, picked=&scratch.picked, next_stencil=NULL, next_x=NULL, phase=0,
        nan_safe=job.geometry.exact_weights and not HAS_FMA and is_float)
    scratch.fixed.transform = NULL
    locate_box(job, &box, &following, channels, scratch, next_tile)
    for index in range(tiles.start, tiles.stop):
        tile = next_tile
        if index + 1 < tiles.stop:
            box, following = following, box_after(&job.tiling, following, index + 1)
            next_tile = &scratch.tiles[(index + 1 - tiles.start) % 2]
            locate_box(job, &box, &following, channels, scratch, next_tile)
        ctx.stencil = &tile.stencil
        ctx.next_stencil = &next_tile.stencil if next_tile.box.cols else &tile.stencil
        ctx.next_x = job.x.data + box.n * job.x.stride[0] + job.ahead
        ctx.phase = index % PREFETCH_SPACING
        if tile.box.cols:
            sample_box(job, &ctx, &tile.box, channels, scratch)


cdef void stack_items(Sample* job, View** views) noexcept:
    """If batch items are too small to fill a tile, treat them as the rows of one item."""
    cdef int i
    job.item_stride = 0
    if (job.coords.has_transform or job.geometry.axis[0].boundary.extend == WRAP
            or job.fill.stride[0] or job.out.shape[2] * job.out.shape[3] > 1
            or 2 * job.out.shape[4] > TILE):
        return
    job.item_stride = job.x.stride[0]
    for i in range(2):
        views[i].shape[3], views[i].stride[3] = job.out.shape[0], views[i].stride[0]
    job.out.shape[0] = 1


cdef int64_t bytes_ahead(const Sample* job, int rows) noexcept:
    """The bytes of x that `rows` output rows cover. A field is assumed to be the identity."""
    cdef const Geometry* g = &job.geometry
    cdef int64_t total = 0
    cdef double pixels
    cdef int a
    for a in range(g.dims):
        pixels = rows * (job.coords.transform.row[a].slope[1] if job.coords.has_transform
                         else a == g.dims - 2)
        if fabs(pixels) < g.axis[a].length and not job.item_stride:
            total += lrint(pixels) * g.axis[a].stride
    return total


cdef void share_out(Sample* job, int threads) noexcept:
    cdef int64_t channels = job.x.shape[1]
    cdef int64_t most = ceil_div(TILES_PER_TASK * 8, channels * max(job.geometry.corners, 8))
    job.tiles = job.out.shape[0] * job.tiling.tiles
    job.tiles_per_task = per_task(job.tiles, most, threads)
    job.groups = max(1, channels // max(per_task(channels * job.tiles, CHANNELS_PER_TASK, threads),
                                        <int64_t>CHANNEL_GROUP))


cdef int run_sample(const SampleCall* call, int threads) except -1:
    cdef Sample job
    cdef Geometry* g = &job.geometry
    cdef View* views[2]
    cdef Ties ties = call.params.ties
    cdef bint has_fill = call.fill.data != NULL
    job.x, job.out, job.fill, job.coords = call.x, call.out, call.fill, call.coords
    assert job.x.rank in (4, 5) and call.params.filter.taps
    assert job.x.shape[0] == job.out.shape[0] and job.x.shape[1] == job.out.shape[1]
    set_geometry(g, &job.x, job.x.rank - 2, &call.params)
    complete_coords(&job.coords, g, &job.out)
    job.picks = picks(&call.params)
    g.needs_fill_weight = g.axis[0].uses_fill and g.filter.taps > 1 and (job.picks or has_fill)
    assert ties == BLENDED or g.filter.taps == 2
    assert not has_fill or job.fill.kind == (
        job.x.kind if ties != BLENDED or (job.picks and job.x.kind == job.out.kind)
        else FLOAT64 if g.double_weights else FLOAT32)

    views[0], views[1] = &job.out, &job.coords.field
    if not job.coords.has_transform:
        merge_points(views, 2, TILE)
    stack_items(&job, views)
    cut_tiles(&job.tiling, &job.coords.field, &job.out, TILE)
    job.ahead = bytes_ahead(&job, ROWS_AHEAD)
    job.sampler = sampler_of(g, &job.x, &job.out, ties)
    share_out(&job, threads)
    cdef bint wraps = g.axis[0].boundary.extend == WRAP
    return run_tasks(sample_task, &job, ceil_div(job.tiles, job.tiles_per_task) * job.groups,
                     threads, sizeof(Scratch) + wraps * sizeof(WrappedWindows))


def sample(cnp.ndarray x not None, coords, cnp.ndarray out not None, params, int threads):
    """Fill out, [N, C, *points], with samples of x, [N, C, *spatial]. Neither may be empty."""
    cdef SampleCall call
    call.x, call.out, call.fill = view_of(x), point_view(out), view_of(None)
    call.params = default_params(params[0], params[1], params[2], params[3])
    read_coords(&call.coords, coords)
    run_sample(&call, threads)


def register():
    kernels.sample = run_sample
