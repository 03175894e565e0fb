"""grid_sample and warp, over one tile of output points at a time.

    Box --find_positions--> Positions --locate--> Stencil --sample_box--> the output
        (the coordinates)    (the boundary mode and filter)    (blend, then wrapping and fill)

The stages communicate through small buffers, so each is specialised only on its own few choices.
One stencil serves all channels; see Note [Stencil] in sampling/weights/stencil.pxd.
"""

cimport numpy as cnp
from libc.math cimport fabs, llrint
from libc.stdint cimport int64_t

from base.numbers cimport Range, ceil_div, clip, range_of, round_up
from base.tasks cimport Worker, per_task, run_tasks
from base.types cimport FLOAT32, FLOAT64
from base.views cimport View, view_of
from cann_ops._core.runtime.dispatch cimport kernels
from plan.calls cimport SampleCall
from sampling.coords.geometry cimport BLENDED, Geometry, Ties, default_params, picks, set_geometry
from sampling.coords.positions cimport Positions, complete_coords, find_positions, read_coords
from sampling.coords.spans cimport Spans, spans_of
from sampling.coords.tiles cimport Box, box_after, box_of, cut_tiles, merge_points, point_view
from sampling.interp.boxes cimport Sample, Scratch, fill_box, sample_box, start_task
from sampling.interp.gather cimport SampleContext
from sampling.interp.samples cimport sampler_of
from sampling.interp.wrapped cimport WrappedWindows
from sampling.rows.bands cimport sample_by_rows
from sampling.weights.boundaries cimport WRAP
from sampling.weights.byte_weights cimport quantise_weights
from sampling.weights.fixed_point cimport (
    fixed_point_applies, locate_fixed_point, locate_projective, set_columns
)
from sampling.weights.locate cimport locate
from sampling.weights.stencil cimport Stencil, begin_stencil, end_stencil
from simd.tuning cimport (
    CHANNELS_PER_TASK, CHANNEL_GROUP, PREFETCH_SPACING, ROWS_AHEAD, TILE, TILES_PER_TASK, TRIM_FROM
)
from simd.vectors cimport add_to_offsets, noinline


cdef Box columns_of(Box box, Range columns) noexcept nogil:
    box.start[2], box.cols = box.start[2] + columns.start, columns.stop - columns.start
    return box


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


cdef Box locate_box(
    const Sample* job, const Box* box, const Box* following, Range channels, Scratch* scratch,
    Stencil* stencil
) noexcept nogil:
    """Fill the columns that a matrix puts out of bounds. Locate the rest, and return their box."""
    cdef const Geometry* g = &job.geometry
    cdef Positions* positions = &scratch.positions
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
            fill_box(job, &job.out, columns_of(box[0], Range(0, kept.start)), channels, scratch,
                     stencil)
            fill_box(job, &job.out, columns_of(box[0], Range(kept.stop, box.cols)), channels,
                     scratch, stencil)
            positions.box = columns_of(box[0], kept)
            positions.count = box.rows * positions.box.cols
    if positions.transform == &positions.own_transform:
        scratch.fixed.transform = NULL
    if positions.count == 0:
        return positions.box
    if not (matrix_only and fixed_point_applies(g, positions.transform, is_inside, job.picks)):
        noinline(locate)(g, positions, stencil, NULL)
    elif positions.transform.is_projective and g.filter.taps == 1:
        locate_projective(g, &scratch.fixed, positions.transform, &positions.box, stencil, 1)
    elif positions.transform.is_projective:
        locate_projective(g, &scratch.fixed, positions.transform, &positions.box, stencil, 2)
    else:
        set_columns(&scratch.fixed, g, positions.transform, box)
        begin_stencil(stencil, positions.count, g.needs_fill_weight and not is_inside)
        noinline(locate_fixed_point)(g, &scratch.fixed, &positions.box, Range(
            clip(spans.inside.start - kept.start, 0, positions.box.cols),
            clip(spans.inside.stop - kept.start, 0, positions.box.cols)), stencil, 0)
        end_stencil(stencil)
    if g.in_integers:
        noinline(quantise_weights)(stencil, g.dims)
    stencil.has_fill_weight &= not is_inside
    stencil.wraps &= not is_inside
    for row in range(box.rows if job.item_stride else 0):
        add_to_offsets(stencil.offset + row * box.cols, box.cols,
                       (box.start[1] + row) * job.item_stride)
    return positions.box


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
    cdef Box box = box_of(&job.tiling, tiles.start), located
    cdef Box following = box_after(&job.tiling, box, tiles.start)
    cdef SampleContext ctx = start_task(job, scratch)
    cdef Stencil* stencil = &scratch.stencil
    cdef Box next_located = locate_box(job, &box, &following, channels, scratch, stencil)
    for index in range(tiles.start, tiles.stop):
        ctx.stencil, located = stencil, next_located
        if index + 1 < tiles.stop:
            box, following = following, box_after(&job.tiling, following, index + 1)
            stencil = &scratch.other_stencil if stencil == &scratch.stencil else &scratch.stencil
            next_located = locate_box(job, &box, &following, channels, scratch, stencil)
        ctx.next_stencil = stencil if next_located.cols else <Stencil*>ctx.stencil
        ctx.next_x = job.x.data + box.n * job.x.stride[0] + job.ahead
        ctx.phase = index % PREFETCH_SPACING
        if located.cols:
            noinline(sample_box)(job, &ctx, &job.out, &located, channels, scratch)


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
            total += llrint(pixels) * g.axis[a].stride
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
    g.needs_fill_weight = g.axis[0].uses_fill and g.filter.taps > 1 and (
        job.picks or (has_fill and not g.in_integers))
    assert ties == BLENDED or g.filter.taps == 2
    assert not has_fill or job.fill.kind == (
        job.x.kind if ties != BLENDED or g.in_integers or (job.picks and job.x.kind == job.out.kind)
        else FLOAT64 if g.double_weights else FLOAT32)

    views[0], views[1] = &job.out, &job.coords.field
    if not job.coords.has_transform:
        merge_points(views, 2, TILE)
    stack_items(&job, views)
    cut_tiles(&job.tiling, &job.coords.field, &job.out, TILE)
    job.ahead = bytes_ahead(&job, ROWS_AHEAD)
    job.sampler = sampler_of(g, &job.x, &job.out, ties)
    cdef int64_t scratch = sizeof(Scratch) + sizeof(WrappedWindows) * (
        g.axis[0].boundary.extend == WRAP)
    if call.by_rows:
        return sample_by_rows(&job, threads, scratch)
    share_out(&job, threads)
    return run_tasks(sample_task, &job, ceil_div(job.tiles, job.tiles_per_task) * job.groups,
                     threads, scratch)


def sample(cnp.ndarray x not None, coords, cnp.ndarray out not None, params, int threads):
    """Fill out, [N, C, *points], with samples of x, [N, C, *spatial]. Neither may be empty."""
    cdef SampleCall call
    call.x, call.out, call.fill = view_of(x), point_view(out), view_of(None)
    call.params = default_params(params[0], params[1], params[2], params[3])
    call.by_rows = False
    read_coords(&call.coords, coords)
    run_sample(&call, threads)


def register():
    kernels.sample = run_sample
