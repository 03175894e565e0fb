"""grid_sample and warp: coordinates, geometry, blend and store, over one tile of points at a time.

The stages meet in small buffers, so each is specialised on its own few choices only.
"""

include "views.pxi"

from libc.math cimport fmod

ctypedef fused stored:
    half
    bfloat
    float
    double
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    boolean

cdef enum:
    TILE = 512

include "tasks.pxi"
include "planes.pxi"
include "casts.pxi"
include "geometry.pxi"
include "points.pxi"
include "coordinates.pxi"
include "corners.pxi"
include "blend.pxi"
include "labels.pxi"

cdef enum:
    TILES_PER_TASK = 128
    STAGED_ROWS = 8  # channels staged at a time, when lanes are points
    QUADS_BELOW = 16  # channels

cdef struct Sample:
    Geometry geometry
    Points points
    View x  # [N, C, *spatial]
    View out
    bint channel_lanes
    Pairing pairing
    double fill
    char fill_bits[8]
    int64_t tiles
    int64_t tiles_per_task


cdef void sample_points(
    const Sample* job, Blend* blend, const stored* x, char* target, int64_t pitch, Pairing pairing
) noexcept nogil:
    cdef const Geometry* g = &job.geometry
    if g.mode == NEAREST:
        pick_channel(blend, <const char*>x, target, job.fill_bits, sizeof(stored))
    elif g.mode == LABEL and g.dims == 2:
        vote_points(g, blend.tile, x, <stored*>target, <const stored*>job.fill_bits, 2)
    elif g.mode == LABEL:
        vote_points(g, blend.tile, x, <stored*>target, <const stored*>job.fill_bits, 3)
    elif can_be_nan(x) and g.mode == CUBIC:
        blend_points(blend, x, target, pitch, pairing, 2, 4)
    elif g.dims == 2:
        blend_points(blend, x, target, pitch, pairing, 2, 2)
    else:
        blend_points(blend, x, target, pitch, pairing, 3, 2)


cdef void sample_channels(
    const Sample* job, Blend* blend, const stored* x, char* target, int64_t pitch, int64_t channels
) noexcept nogil:
    cdef const Geometry* g = &job.geometry
    if g.mode == NEAREST:
        pick_pixels(blend.tile, <const char*>x, target, pitch, channels, job.fill_bits,
                    sizeof(stored))
    elif can_be_nan(x) and g.mode == CUBIC:
        blend_channels(blend, x, target, pitch, channels, 2, 4)
    elif g.dims == 2:
        blend_channels(blend, x, target, pitch, channels, 2, 2)
    else:
        blend_channels(blend, x, target, pitch, channels, 3, 2)


cdef inline Pairing pairing_for(const Sample* job, const stored* x, int64_t left) noexcept nogil:
    """Take as many of the channels that are left as one load can fetch."""
    if job.pairing != TWO_CHANNELS:
        return job.pairing
    if has_quads(x) and left >= 4:
        return FOUR_CHANNELS
    if has_quads(x) and left == 3 and has_last_corner(&job.geometry, sizeof(stored)):
        return THREE_CHANNELS
    if sizeof(stored) == 1 and left not in (1, 2, 4):
        return THREE_CHANNELS
    return TWO_CHANNELS if left > 1 else ALONE


cdef void sample_box(
    const Sample* job, Blend* blend, const Box* box, const stored* x
) noexcept nogil:
    """Results go straight to the output if it is consecutive along the lanes, else by a buffer."""
    cdef Line staging[2 * TILE]
    cdef const View* out = &job.out
    cdef int64_t size = sizeof(stored), channels = out.shape[1], first = 0, count, channel
    cdef bint direct = is_one_run(out, box) and out.stride[1 if job.channel_lanes else 4] == size
    cdef Plane target = plane(box_in(out, box, 0), out.stride[1], out.stride[4])
    cdef const Tile* next_tile = blend.next_tile
    cdef const char* next_x = blend.next_x
    cdef Pairing pairing
    while first < channels:
        count = channels - first
        if job.channel_lanes:
            if not direct:
                # A cache line of each point at a time; the last group takes the rest too.
                count = count if count * size < 2 * LINE else LINE // size
                target = plane(staging, size, count * size)
            sample_channels(job, blend, x + first, target.data, target.col, count)
        else:
            if not direct:
                count = min(count, <int64_t>STAGED_ROWS)
                target = plane(staging, TILE * size + LINE, size)
            channel = 0
            while channel < count:
                pairing = pairing_for(job, x, count - channel)
                if first + channel + 1 < channels and job.pairing != TWO_CHANNELS:
                    blend.next_tile = blend.tile
                    blend.next_x = <const char*>x + (first + channel + 1) * job.x.stride[1]
                else:
                    blend.next_tile, blend.next_x = next_tile, next_x
                sample_points(job, blend, shifted(x, (first + channel) * job.x.stride[1]),
                              target.data + channel * target.row, target.row, pairing)
                channel += channels_of(pairing)
        if not direct:
            transfer(WRITE_BITS, target, out, box, first, count)
        first += count


cdef void sample_task(const void* context, int64_t task, int worker) noexcept nogil:
    cdef const Sample* job = <const Sample*>context
    cdef int64_t index, start = task * job.tiles_per_task
    cdef Kind kind = job.x.kind
    cdef const char* x
    cdef int64_t stop = min(start + job.tiles_per_task, job.tiles)
    cdef Tile tiles[2]
    cdef Box box, second = box_of(&job.points, start)
    cdef Box third = box_after(&job.points, second, start)
    cdef Blend blend = Blend(&job.geometry, NULL, job.geometry.units == PIXELS, False, job.fill,
                             &tiles[0], NULL)
    # Geometry runs one tile ahead of the blend, which can then fetch that tile's input.
    locate_box(&job.geometry, &job.points, &second, &third, tiles)
    for index in range(start, stop):
        box, second, blend.tile = second, third, blend.next_tile
        if index + 1 < stop:
            third = box_after(&job.points, second, index + 1)
            blend.next_tile = &tiles[(index + 1 - start) % 2]
            locate_box(&job.geometry, &job.points, &second, &third, <Tile*>blend.next_tile)
        blend.next_x = job.x.data + (second if index + 1 < stop else box).n * job.x.stride[0]
        x = job.x.data + box.n * job.x.stride[0]
        if kind == FLOAT32:
            sample_box(job, &blend, &box, <const float*>x)
        elif kind == FLOAT64:
            sample_box(job, &blend, &box, <const double*>x)
        elif kind == FLOAT16:
            sample_box(job, &blend, &box, <const half*>x)
        elif kind == BFLOAT16:
            sample_box(job, &blend, &box, <const bfloat*>x)
        elif kind == INT8:
            sample_box(job, &blend, &box, <const int8_t*>x)
        elif kind == INT16:
            sample_box(job, &blend, &box, <const int16_t*>x)
        elif kind == INT32:
            sample_box(job, &blend, &box, <const int32_t*>x)
        elif kind == INT64:
            sample_box(job, &blend, &box, <const int64_t*>x)
        elif kind == UINT8:
            sample_box(job, &blend, &box, <const uint8_t*>x)
        elif kind == UINT16:
            sample_box(job, &blend, &box, <const uint16_t*>x)
        elif kind == BOOL:
            sample_box(job, &blend, &box, <const boolean*>x)
        elif kind == UINT32:
            sample_box(job, &blend, &box, <const uint32_t*>x)
        else:
            sample_box(job, &blend, &box, <const uint64_t*>x)


cdef bint is_whole(list matrix) except -1:
    cdef double value
    for row in matrix:
        for value in row:
            if fmod(value, 1) != 0:
                return False
    return True


def sample(
    cnp.ndarray x, cnp.ndarray field, cnp.ndarray out, rules, int threads, tuple order=None,
    list matrix=None, cnp.ndarray fill=None
):
    """Sample x at the points of out, both [N, C, ...], which is not empty.

    The field is [N, axis, ...]. `rules` are the mode, the padding, the units, and whether positions
    need doubles. With an order, a point's index plus any field goes through the matrix, if there is
    one: see set_map. The fill is one element of x's type.
    """
    cdef Sample job
    cdef Geometry* g = &job.geometry
    cdef View* views[2]
    job.x, job.out, job.points.field = view_of(x), point_view(out), point_view(field)
    # If every position is a whole pixel, copying gives the blend's result, and keeps every bit.
    cdef Mode mode = NEAREST if field is None and is_whole(matrix) else rules[0]
    set_geometry(g, job.x.rank - 2, job.x.shape + 2, job.x.stride + 2, mode, rules[1], rules[2])
    set_precision(g, job.x.size >= 4 and job.x.kind != FLOAT32, rules[3])

    job.fill = 0
    memset(job.fill_bits, 0, 8)
    if fill is not None:
        memcpy(job.fill_bits, cnp.PyArray_DATA(fill), job.x.size)
        widen(<char*>&job.fill, True, job.fill_bits, job.x.kind, 1)
    g.wants_missing = g.padding == ZEROS and (g.mode == LABEL or job.fill != 0)

    if order is None:
        job.points.affine = False
        views[0], views[1] = &job.out, &job.points.field
        merge_points(views, 2)
    else:
        set_map(&job.points, order, matrix)
    cut_tiles(&job.points, &job.out)

    cdef bint interleaved = job.x.stride[1] == job.x.size
    job.channel_lanes = (interleaved and g.mode != LABEL
                         and job.x.shape[1] >= BYTES // (8 if g.double_weights else 4))
    job.pairing = pairing_of(g, job.x.size)
    if interleaved and g.mode == LINEAR and can_pair(g, job.x.size, -1):
        job.pairing = TWO_CHANNELS
        # Quads give rows of points, which spares an output of planes a transposition.
        if (job.x.kind in (FLOAT32, FLOAT16, BFLOAT16) and job.x.shape[1] < QUADS_BELOW
                and job.out.stride[1] != job.x.size):
            job.channel_lanes = False
    job.tiles = job.out.shape[0] * job.points.tiles
    job.tiles_per_task = task_size(job.tiles, ceil_div(TILES_PER_TASK, job.x.shape[1]), threads)
    run_tasks(sample_task, &job, ceil_div(job.tiles, job.tiles_per_task), threads)
