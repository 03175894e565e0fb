"""grid_sample and warp, over one tile of output points at a time.

    Box --find_positions--> Positions --locate--> Stencil --sample_box--> the output
           (the source)       (the edge rule and the filter)     (nearest, blend, wide or labels)

The stages meet in small buffers, so each is specialised on its own few choices only. The stencil
serves all channels; see Note [Stencil] in sampling/stencil.pxd.
"""

cimport numpy as cnp
from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from base.casts cimport widen
from base.copies cimport Plane, moved, plane
from base.numbers cimport Run, ceil_div, run_of
from base.tasks cimport Worker, per_task, run_tasks
from base.types cimport (
    BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT16, INT32, INT64, INT8, UINT16, UINT32, UINT64, UINT8,
    Kind, stored
)
from base.views cimport View, kind_of, same_shape, view_of
from sampling.blend cimport blend_channels, blend_points, channel_pairing
from sampling.edges cimport OPEN, Edge, edge_named
from sampling.filters cimport filter_named
from sampling.gather cimport (
    TWO_CHANNELS, Pairing, Reading, can_pair, channels_of, pairing_of, shifted
)
from sampling.geometry cimport Geometry, set_geometry
from sampling.labels cimport vote_points
from sampling.locate cimport locate
from sampling.nearest cimport pick_channel, pick_pixels
from sampling.sources cimport Positions, Source, find_positions, set_source
from sampling.stencil cimport Stencil
from sampling.tiles cimport (
    WRITE_BITS, Box, Tiling, box_after, box_in, box_of, cut_tiles, is_one_run, merge_points,
    point_view, transfer
)
from sampling.wide cimport blend_wide_channels, blend_wide_points
from simd.tuning cimport QUADS_BELOW, STAGED_ROWS, TILE, TILES_PER_TASK
from simd.vectors cimport BYTES, LINE, Line, apart, bfloat, boolean, can_be_nan, half

cdef struct Sample:
    Geometry geometry
    Source source
    Tiling tiling
    View x  # [N, C, *spatial]
    View out  # [N, C, P0, P1, P2]
    bint votes
    bint skips_zero_weights
    bint channel_lanes
    Pairing pairing  # when lanes are points; TWO_CHANNELS stands for as many as can be had
    double fill
    char fill_bits[8]
    int64_t tiles
    int64_t tiles_per_task

cdef struct Room:
    Positions positions
    Stencil stencils[2]
    Line staging[2 * TILE]  # samples on their way to an output that is not consecutive


cdef void sample_points(
    const Sample* job, Reading* reading, const stored* x, char* target, int64_t pitch,
    Pairing pairing
) noexcept nogil:
    """Lanes are points: write a row for each channel of the pairing, `pitch` bytes apart."""
    cdef const Geometry* g = &job.geometry
    if g.filter.taps == 1:
        apart(pick_channel)(reading, <const char*>x, target, sizeof(stored))
    elif can_be_nan(x) and g.filter.taps > 2:
        apart(blend_wide_points[stored])(reading, x, <stored*>target, pairing)
    elif job.votes and g.dims == 2:
        vote_points(reading, x, <stored*>target, 2)
    elif job.votes:
        vote_points(reading, x, <stored*>target, 3)
    elif g.dims == 2:
        blend_points(reading, x, target, pitch, pairing, 2)
    else:
        blend_points(reading, x, target, pitch, pairing, 3)


cdef void sample_channels(
    const Sample* job, Reading* reading, const stored* x, char* target, int64_t pitch,
    int64_t channels
) noexcept nogil:
    """Lanes are channels: write a row for each point, `pitch` bytes apart."""
    cdef const Geometry* g = &job.geometry
    if g.filter.taps == 1:
        apart(pick_pixels)(reading, <const char*>x, target, pitch, channels, sizeof(stored))
    elif can_be_nan(x) and g.filter.taps > 2:
        apart(blend_wide_channels[stored])(reading, x, target, pitch, channels)
    elif g.dims == 2:
        blend_channels(reading, x, target, pitch, channels, 2)
    else:
        blend_channels(reading, x, target, pitch, channels, 3)


cdef void sample_rows(
    const Sample* job, Reading* reading, const stored* x, Run channels, Plane target
) noexcept nogil:
    """Take these channels through sample_points, each fetching the input of the one after."""
    cdef const Stencil* next_stencil = reading.next_stencil
    cdef const char* next_x = reading.next_x
    cdef int64_t channel = channels.start, stride = job.x.stride[1]
    cdef Pairing pairing = job.pairing
    while channel < channels.stop:
        if job.pairing == TWO_CHANNELS:
            pairing = channel_pairing(&job.geometry, x, channels.stop - channel)
        elif channel + 1 < job.x.shape[1]:
            reading.next_stencil = reading.stencil
            reading.next_x = <const char*>x + (channel + 1) * stride
        sample_points(job, reading, shifted(x, channel * stride),
                      moved(target, channel - channels.start, 0).data, target.row, pairing)
        reading.next_stencil, reading.next_x = next_stencil, next_x
        channel += channels_of(pairing)


cdef void sample_typed(
    const Sample* job, Reading* reading, const stored* x, Run channels, Plane target
) noexcept nogil:
    if job.channel_lanes:
        sample_channels(job, reading, x + channels.start, target.data, target.col,
                        channels.stop - channels.start)
    else:
        sample_rows(job, reading, x, channels, target)


cdef void sample_some(
    const Sample* job, Reading* reading, const char* x, Run channels, Plane target
) noexcept nogil:
    """Write these channels of one batch item to the target, which is [channel, point]."""
    cdef Kind kind = job.x.kind
    if kind == FLOAT32:
        sample_typed(job, reading, <const float*>x, channels, target)
    elif kind == FLOAT64:
        sample_typed(job, reading, <const double*>x, channels, target)
    elif kind == FLOAT16:
        sample_typed(job, reading, <const half*>x, channels, target)
    elif kind == BFLOAT16:
        sample_typed(job, reading, <const bfloat*>x, channels, target)
    elif kind == INT8:
        sample_typed(job, reading, <const int8_t*>x, channels, target)
    elif kind == INT16:
        sample_typed(job, reading, <const int16_t*>x, channels, target)
    elif kind == INT32:
        sample_typed(job, reading, <const int32_t*>x, channels, target)
    elif kind == INT64:
        sample_typed(job, reading, <const int64_t*>x, channels, target)
    elif kind == UINT8:
        sample_typed(job, reading, <const uint8_t*>x, channels, target)
    elif kind == UINT16:
        sample_typed(job, reading, <const uint16_t*>x, channels, target)
    elif kind == UINT32:
        sample_typed(job, reading, <const uint32_t*>x, channels, target)
    elif kind == UINT64:
        sample_typed(job, reading, <const uint64_t*>x, channels, target)
    else:
        sample_typed(job, reading, <const boolean*>x, channels, target)


cdef void sample_box(
    const Sample* job, Reading* reading, const Box* box, Room* room
) noexcept nogil:
    """Samples go straight to the output if it is consecutive along the lanes, else by staging."""
    cdef const View* out = &job.out
    cdef const char* x = job.x.data + box.n * job.x.stride[0]
    cdef int64_t itemsize = out.itemsize, channels = out.shape[1], first = 0, count
    cdef Plane staged
    if is_one_run(out, box) and out.stride[1 if job.channel_lanes else 4] == itemsize:
        sample_some(job, reading, x, Run(0, channels),
                    plane(box_in(out, box, 0), out.stride[1], out.stride[4]))
        return
    while first < channels:
        count = channels - first
        if job.channel_lanes:
            # A cache line of each point at a time; the last group takes the rest too.
            count = count if count * itemsize < 2 * LINE else LINE // itemsize
            staged = plane(room.staging, itemsize, count * itemsize)
        else:
            count = min(count, <int64_t>STAGED_ROWS)
            staged = plane(room.staging, TILE * itemsize + LINE, itemsize)
        sample_some(job, reading, x, Run(first, first + count), staged)
        transfer(WRITE_BITS, staged, out, box, first, count)
        first += count


cdef void locate_box(
    const Sample* job, const Box* box, const Box* following, Room* room, Stencil* stencil
) noexcept nogil:
    find_positions(&job.geometry, &job.source, box, following, &room.positions)
    locate(&job.geometry, &room.positions, stencil, NULL)


cdef void sample_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    """Each stage fetches for the next tile: so while one is sampled, the next has its stencil
    already, and the field of the one after that is on its way.
    """
    cdef const Sample* job = <const Sample*>context
    cdef Room* room = <Room*>worker.scratch
    cdef Run tiles = run_of(task, job.tiles_per_task, job.tiles)
    cdef Box box, next_box = box_of(&job.tiling, tiles.start)
    cdef Box after_next = box_after(&job.tiling, next_box, tiles.start)
    cdef Stencil* next_stencil = &room.stencils[0]
    cdef Reading reading = Reading(
        geometry=&job.geometry, stencil=NULL, fill_bits=&job.fill_bits[0], fill=job.fill,
        skips_zero_weights=job.skips_zero_weights, careful=False, next_stencil=NULL, next_x=NULL)
    cdef int64_t index
    locate_box(job, &next_box, &after_next, room, next_stencil)
    for index in range(tiles.start, tiles.stop):
        box, reading.stencil = next_box, next_stencil
        if index + 1 < tiles.stop:
            next_box, after_next = after_next, box_after(&job.tiling, after_next, index + 1)
            next_stencil = &room.stencils[(index + 1 - tiles.start) % 2]
            locate_box(job, &next_box, &after_next, room, next_stencil)
        reading.next_stencil = next_stencil
        reading.next_x = job.x.data + next_box.n * job.x.stride[0]
        sample_box(job, &reading, &box, room)


cdef void choose_lanes(Sample* job) noexcept:
    cdef const Geometry* g = &job.geometry
    cdef const View* x = &job.x
    cdef bint interleaved = x.stride[1] == x.itemsize and not job.votes
    job.channel_lanes = interleaved and x.shape[1] >= BYTES // (8 if g.double_weights else 4)
    job.pairing = pairing_of(g, x.itemsize)
    if interleaved and g.filter.taps == 2 and can_pair(g, x.itemsize, -1):
        job.pairing = TWO_CHANNELS
        # Quads give rows of points, which spares an output of planes a transposition.
        if (x.kind in (FLOAT32, FLOAT16, BFLOAT16) and x.shape[1] < QUADS_BELOW
                and job.out.stride[1] != x.itemsize):
            job.channel_lanes = False


def sample(
    cnp.ndarray x not None, source, cnp.ndarray out not None, rules, int threads,
    cnp.ndarray fill=None
):
    """Fill out, [N, C, *points], with samples of x, [N, C, *spatial], of the same type.

    Neither is empty. contracts.py has Source and Rules. The fill is one element, or None for 0.
    """
    cdef Sample job
    cdef Geometry* g = &job.geometry
    cdef Edge edge = edge_named(rules.edge)
    cdef View* views[2]
    job.x, job.out = view_of(x), point_view(out)
    assert job.x.rank in (4, 5) and job.x.kind == job.out.kind
    assert job.x.shape[0] == job.out.shape[0] and job.x.shape[1] == job.out.shape[1]
    set_geometry(g, &job.x, job.x.rank - 2, filter_named(rules.filter), edge,
                 rules.double_positions)
    set_source(&job.source, g, source)
    assert job.source.field.data == NULL or same_shape(&job.source.field, &job.out, 2)
    job.votes, job.skips_zero_weights = rules.votes, rules.skips_zero_weights

    job.fill = 0
    memset(job.fill_bits, 0, 8)
    if fill is not None:
        assert kind_of(fill) == job.x.kind
        memcpy(job.fill_bits, cnp.PyArray_DATA(fill), job.x.itemsize)
        apart(widen)(<char*>&job.fill, True, job.fill_bits, job.x.kind, 1)
    g.wants_missing = edge.fold == OPEN and (job.votes or job.fill != 0)

    if not job.source.has_map:
        views[0], views[1] = &job.out, &job.source.field
        merge_points(views, 2, TILE)
    cut_tiles(&job.tiling, &job.source.field, &job.out, TILE)
    choose_lanes(&job)
    job.tiles = job.out.shape[0] * job.tiling.tiles
    job.tiles_per_task = per_task(job.tiles, ceil_div(TILES_PER_TASK, job.x.shape[1]), threads)
    run_tasks(sample_task, &job, ceil_div(job.tiles, job.tiles_per_task), threads, sizeof(Room))
