"""grid_sample and warp, over one tile of output points at a time.

    Box --find_positions--> Positions --locate--> Stencil --sample_box--> the output
           (the source)       (the edge rule and the filter)     (samples, then seams and fills)

The stages meet in small buffers, so each is specialised on its own few choices only. The stencil
serves all channels; see Note [Stencil] in sampling/weights/stencil.pxd.
"""

cimport numpy as cnp
from libc.math cimport fabs, lrint
from libc.stdint cimport int64_t

from base.copies cimport Plane, moved, plane
from base.numbers cimport Range, bounded, ceil_div, range_of, round_up
from base.tasks cimport Worker, per_task, run_tasks
from base.types cimport BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from base.views cimport View, view_of
from cann_ops._core.runtime.dispatch cimport kernels
from plan.calls cimport SampleCall
from sampling.coords.geometry cimport (
    BLENDED, Geometry, Ties, follow_rules, is_narrow, picks, plain_rules
)
from sampling.coords.rows cimport Row
from sampling.coords.sources cimport Positions, Source, complete_source, find_positions, read_source
from sampling.coords.spans cimport Spans, spans_of
from sampling.coords.tiles cimport (
    WRITE_BITS, WRITE_DOUBLES, WRITE_FLOATS, Box, Tiling, box_after, box_in, box_of, cut_tiles,
    is_one_run, merge_points, point_view, transfer
)
from sampling.interp.fills cimport fill_dropped, fill_missing, fill_run
from sampling.interp.gather cimport ALONE, LAST_AXIS, Reading
from sampling.interp.samples cimport Sampler, sample_any, sampler_of
from sampling.interp.seams cimport Seam, copy_corners, find_seam, place_samples
from sampling.weights.edges cimport WRAP
from sampling.weights.lattice cimport (
    Lattice, lattice_serves, locate_in_perspective, locate_on_lattice, set_columns
)
from sampling.weights.locate cimport locate
from sampling.weights.stencil cimport Stencil, begin_stencil
from simd.tuning cimport (
    CHANNELS_PER_TASK, CHANNEL_GROUP, FETCH_SPACING, ROWS_AHEAD, STAGED_ROWS, TILE, TILES_PER_TASK,
    TRIM_FROM
)
from simd.vectors cimport FUSES, LINE, Line, add_to_offsets, noinline

cdef struct Sample:
    Geometry geometry
    Source source
    Sampler sampler
    Tiling tiling
    View x  # [N, C, *spatial]
    View out  # [N, C, P0, P1, P2]
    View fill  # [N, C], or absent for zeros
    bint picks  # whether each sample is one of the elements, rather than a sum
    int64_t item_stride  # of x, if the rows of points are batch items; else 0
    int64_t ahead  # bytes of x from what the next tile reads to what is fetched for it
    int64_t tiles
    int64_t tiles_per_task
    int64_t groups  # of channels, each of which is a task of its own

cdef struct Tile:
    Stencil stencil
    Box box  # what is left to sample

cdef struct Room:
    # A Seam follows, if the edge wraps.
    Tile tiles[2]
    Lattice lattice
    Positions positions
    Row picked
    Line staging[2 * TILE]  # samples on their way to an output of another type or layout


cdef void mend_seams(
    const Sample* job, const Reading* whole, const char* x, Range channels, Plane target,
    int64_t itemsize, Seam* seam
) noexcept nogil:
    cdef Sampler sampler = Sampler(job.x.kind, job.x.itemsize, 1, 0, job.sampler.ties, False,
                                   LAST_AXIS if job.x.itemsize > 1 else ALONE)
    cdef Reading reading = whole[0]
    cdef int64_t channel
    cdef int point = 0
    reading.geometry, reading.next_x = &seam.geometry, <char*>seam.corners
    reading.stencil = reading.next_stencil = &seam.stencil
    while point < whole.stencil.count:
        point = find_seam(seam, &job.geometry, whole.stencil, point, job.x.itemsize)
        for channel in range(channels.start, channels.stop if seam.stencil.count else 0):
            copy_corners(seam, x + channel * job.x.stride[1], job.x.itemsize)
            noinline(sample_any)(&sampler, &reading, <char*>seam.corners, NULL, Range(0, 1),
                                 plane(&seam.samples, 0, itemsize))
            place_samples(seam, moved(target, channel - channels.start, 0), itemsize)


cdef void sample_some(
    const Sample* job, Reading* reading, int64_t n, Range channels, Plane target, int64_t itemsize,
    Room* room
) noexcept nogil:
    """Write these channels of one batch item to the target, which is [channel, point]."""
    cdef const Geometry* g = &job.geometry
    cdef const Stencil* stencil = reading.stencil
    cdef const char* x = job.x.data + n * job.x.stride[0]
    cdef const char* fill = job.fill.data
    cdef int64_t count = channels.stop - channels.start
    if fill != NULL:
        fill += n * job.fill.stride[0] + channels.start * job.fill.itemsize
    if stencil.is_empty:
        fill_run(target, fill, count, stencil.count, itemsize)
        return
    noinline(sample_any)(&job.sampler, reading, x, fill, channels, target)
    if stencil.wraps:
        mend_seams(job, reading, x, channels, target, itemsize, <Seam*>(room + 1))
    if g.filter.taps == 1:
        fill_dropped(stencil, target, fill, count, itemsize)
    elif stencil.has_missing and not job.picks and g.double_weights:
        fill_missing(g, stencil, target, <const double*>fill, count)
    elif stencil.has_missing and not job.picks:
        fill_missing(g, stencil, target, <const float*>fill, count)


cdef bint writes_final_type(const Sample* job, const Stencil* stencil) noexcept nogil:
    """Whether samples are made in the output's type, rather than in that of the computation."""
    cdef const Geometry* g = &job.geometry
    if job.out.kind == (FLOAT64 if g.double_weights else FLOAT32):
        return True
    if stencil.is_empty and job.fill.data == NULL:
        return True
    if job.out.kind != job.x.kind or job.picks:
        return job.out.kind == job.x.kind
    if g.double_weights and is_narrow(job.x.kind, job.x.itemsize):
        return False
    return g.filter.taps == 2 and not (stencil.has_missing or stencil.wraps) and (
        job.sampler.channel_lanes or job.x.itemsize <= 2)


cdef void sample_box(
    const Sample* job, Reading* reading, const Box* box, Range channels, Room* room
) noexcept nogil:
    """Samples go straight to the output if it is consecutive along the lanes, else by staging."""
    cdef const View* out = &job.out
    cdef bint final = writes_final_type(job, reading.stencil), doubles = job.geometry.double_weights
    cdef bint channel_lanes = job.sampler.channel_lanes or (
        reading.stencil.is_empty and final and out.stride[1] == out.itemsize)
    cdef int64_t itemsize = out.itemsize if final else 8 if doubles else 4
    cdef int64_t first = channels.start, count
    cdef Plane staged
    reading.narrows = final and out.kind == job.x.kind
    if final and is_one_run(out, box) and out.stride[1 if channel_lanes else 4] == itemsize:
        sample_some(job, reading, box.n, channels,
                    plane(box_in(out, box, first), out.stride[1], out.stride[4]), itemsize, room)
        return
    while first < channels.stop:
        count = channels.stop - first
        if channel_lanes:
            # A cache line of each point at a time; the last group takes the rest too.
            count = count if count * itemsize < 2 * LINE else LINE // itemsize
            staged = plane(room.staging, itemsize, count * itemsize)
        else:
            count = min(count, <int64_t>STAGED_ROWS)
            staged = plane(room.staging, TILE * itemsize + LINE, itemsize)
        sample_some(job, reading, box.n, Range(first, first + count), staged, itemsize, room)
        transfer(WRITE_BITS if final else WRITE_DOUBLES if doubles else WRITE_FLOATS, staged, out,
                 box, first, count)
        first += count


cdef Box columns_of(Box box, Range columns) noexcept nogil:
    box.start[2], box.cols = box.start[2] + columns.start, columns.stop - columns.start
    return box


cdef void fill_box(
    const Sample* job, Box box, Range channels, Room* room, Stencil* spare
) noexcept nogil:
    cdef Reading reading
    reading.stencil = spare
    begin_stencil(spare, box.rows * box.cols, job.geometry.wants_missing)
    spare.is_empty = True
    if box.cols:
        sample_box(job, &reading, &box, channels, room)


cdef Range columns_to_sample(const Sample* job, const Box* box, Range touching) noexcept nogil:
    """Those of a box that touch the input, and any that are too few to repay leaving them out."""
    cdef int64_t fewest = TRIM_FROM // (job.geometry.corners * job.x.shape[1])
    # The fill of a vote is a label of the input's type, which the vote itself converts.
    if job.sampler.ties != BLENDED and job.x.kind != job.out.kind:
        return Range(0, box.cols)
    if touching.stop <= touching.start:
        return Range(0, 0)
    if box.rows > 1:
        fewest = max(fewest // box.rows, box.cols // 4)  # what is left is no longer one run
    touching = Range(touching.start // 16 * 16, round_up(touching.stop, 16))
    return Range(touching.start if touching.start > fewest else 0,
                 touching.stop if box.cols - touching.stop > fewest else box.cols)


cdef void locate_box(
    const Sample* job, const Box* box, const Box* following, Range channels, Room* room, Tile* tile
) noexcept nogil:
    """Make a box's stencil. Columns that a map puts outside are filled at once, and left out."""
    cdef const Geometry* g = &job.geometry
    cdef Positions* positions = &room.positions
    cdef Stencil* stencil = &tile.stencil
    cdef bint only_mapped = job.source.field.data == NULL, is_inside = False
    cdef Spans spans
    cdef Range kept
    cdef int64_t row
    find_positions(g, &job.source, box, following, positions)
    if only_mapped:
        spans = spans_of(g, positions.map, box)
        # In SciPy's order a sum may round to outside what the corners span.
        is_inside = spans.inside.stop - spans.inside.start == box.cols and not g.as_scipy
        kept = columns_to_sample(job, box, spans.touching)
        if kept.stop - kept.start < box.cols:
            fill_box(job, columns_of(box[0], Range(0, kept.start)), channels, room, stencil)
            fill_box(job, columns_of(box[0], Range(kept.stop, box.cols)), channels, room, stencil)
            positions.box = columns_of(box[0], kept)
            positions.count = box.rows * positions.box.cols
    tile.box = positions.box
    if positions.map == &positions.own_map:
        room.lattice.map = NULL
    if positions.count == 0:
        return
    if not (only_mapped and lattice_serves(g, positions.map, is_inside, job.picks)):
        locate(g, positions, stencil, NULL)
    elif positions.map.divides and g.filter.taps == 1:
        locate_in_perspective(g, &room.lattice, positions.map, &tile.box, stencil, 1)
    elif positions.map.divides:
        locate_in_perspective(g, &room.lattice, positions.map, &tile.box, stencil, 2)
    else:
        set_columns(&room.lattice, g, positions.map, box)
        locate_on_lattice(g, &room.lattice, &tile.box, Range(
            bounded(spans.inside.start - kept.start, 0, tile.box.cols),
            bounded(spans.inside.stop - kept.start, 0, tile.box.cols)), stencil)
    stencil.has_missing &= not is_inside
    stencil.wraps &= not is_inside
    for row in range(box.rows if job.item_stride else 0):
        add_to_offsets(stencil.offset + row * box.cols, box.cols,
                       (box.start[1] + row) * job.item_stride)


cdef void sample_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    """Each stage fetches for the next tile: so while one is sampled, the next has its stencil
    already, and the field of the one after that is on its way.
    """
    cdef const Sample* job = <const Sample*>context
    cdef Room* room = <Room*>worker.scratch
    cdef int64_t group = task % job.groups, index
    cdef Range channels = Range(job.x.shape[1] * group // job.groups,
                                job.x.shape[1] * (group + 1) // job.groups)
    cdef Range tiles = range_of(task // job.groups, job.tiles_per_task, job.tiles)
    cdef Box box = box_of(&job.tiling, tiles.start)
    cdef Box following = box_after(&job.tiling, box, tiles.start)
    cdef Tile* tile
    cdef Tile* next_tile = &room.tiles[0]
    cdef Reading reading = Reading(
        geometry=&job.geometry, stencil=NULL, exact=job.geometry.exact, narrows=False,
        picked=&room.picked,
        nan_safe=(job.geometry.exact and not FUSES
                  and job.x.kind in (FLOAT32, FLOAT64, FLOAT16, BFLOAT16)),
        next_stencil=NULL, next_x=NULL, phase=0)
    room.lattice.map = NULL
    locate_box(job, &box, &following, channels, room, next_tile)
    for index in range(tiles.start, tiles.stop):
        tile = next_tile
        if index + 1 < tiles.stop:
            box, following = following, box_after(&job.tiling, following, index + 1)
            next_tile = &room.tiles[(index + 1 - tiles.start) % 2]
            locate_box(job, &box, &following, channels, room, next_tile)
        reading.stencil = &tile.stencil
        reading.next_stencil = &next_tile.stencil if next_tile.box.cols else &tile.stencil
        reading.next_x = job.x.data + box.n * job.x.stride[0] + job.ahead
        reading.phase = index % FETCH_SPACING
        if tile.box.cols:
            sample_box(job, &reading, &tile.box, channels, room)


cdef void stack_items(Sample* job, View** views) noexcept:
    """If batch items are too small to fill a tile, make them its rows."""
    cdef int i
    job.item_stride = 0
    if (job.source.has_map or job.fill.stride[0] or job.geometry.axis[0].edge.fold == WRAP
            or job.out.shape[2] * job.out.shape[3] > 1 or 2 * job.out.shape[4] > TILE):
        return
    job.item_stride = job.x.stride[0]
    for i in range(2):
        views[i].shape[3], views[i].stride[3] = job.out.shape[0], views[i].stride[0]
    job.out.shape[0] = 1


cdef int64_t bytes_ahead(const Sample* job, int rows) noexcept:
    """How far a few rows of points move in x. A field is taken to keep the rows as they are."""
    cdef const Geometry* g = &job.geometry
    cdef int64_t total = 0
    cdef double pixels
    cdef int a
    for a in range(g.dims):
        pixels = rows * (job.source.map.term[a].slope[1] if job.source.has_map else a == g.dims - 2)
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
    cdef Ties ties = call.rules.ties
    cdef bint has_fill = call.fill.data != NULL
    job.x, job.out, job.fill, job.source = call.x, call.out, call.fill, call.source
    assert job.x.rank in (4, 5) and call.rules.filter.taps
    assert job.x.shape[0] == job.out.shape[0] and job.x.shape[1] == job.out.shape[1]
    follow_rules(g, &job.x, job.x.rank - 2, &call.rules)
    complete_source(&job.source, g, &job.out)
    job.picks = picks(&call.rules)
    g.wants_missing = g.axis[0].drops and g.filter.taps > 1 and (job.picks or has_fill)
    assert ties == BLENDED or g.filter.taps == 2
    assert not has_fill or job.fill.kind == (
        job.x.kind if ties != BLENDED or (job.picks and job.x.kind == job.out.kind)
        else FLOAT64 if g.double_weights else FLOAT32)

    views[0], views[1] = &job.out, &job.source.field
    if not job.source.has_map:
        merge_points(views, 2, TILE)
    stack_items(&job, views)
    cut_tiles(&job.tiling, &job.source.field, &job.out, TILE)
    job.ahead = bytes_ahead(&job, ROWS_AHEAD)
    job.sampler = sampler_of(g, &job.x, &job.out, ties)
    share_out(&job, threads)
    return run_tasks(sample_task, &job, ceil_div(job.tiles, job.tiles_per_task) * job.groups,
                     threads,
                     sizeof(Room) + (sizeof(Seam) if g.axis[0].edge.fold == WRAP else 0))


def sample(cnp.ndarray x not None, source, cnp.ndarray out not None, rules, int threads):
    """Fill out, [N, C, *points], with samples of x, [N, C, *spatial]. Neither is empty."""
    cdef SampleCall call
    call.x, call.out, call.fill = view_of(x), point_view(out), view_of(None)
    call.rules = plain_rules(rules[0], rules[1], rules[2], rules[3])
    read_source(&call.source, source)
    run_sample(&call, threads)


def register():
    kernels.sample = run_sample
