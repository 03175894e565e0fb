# The row sampler: sampling under a matrix, one row of a band at a time.
#
# A row's interior is sampled at once, and what lies outside is filled. The few points between are
# the rim. They are collected from a band's rows, and go through the stages together.

from libc.stdint cimport int64_t

from base.copies cimport copy_rows
from base.numbers cimport Range, ceil_div, even_share, range_of
from base.tasks cimport Worker, per_task, run_tasks
from base.views cimport View
from sampling.coords.geometry cimport Geometry
from sampling.coords.positions cimport Positions, find_positions, use_written, write_transformed
from sampling.coords.tiles cimport Box, box_in
from sampling.coords.transforms cimport Transform
from sampling.interp.boxes cimport Sample, Scratch, fill_box, sample_box, start_task
from sampling.interp.bytes cimport Group, group_of
from sampling.interp.gather cimport SampleContext
from sampling.rows.interior cimport (
    Interior, blend_pixels, blend_plane, locate_run, pick_pixels, set_terms, to_stencil
)
from sampling.rows.runs cimport Runs, find_runs, run_of
from sampling.weights.byte_weights cimport quantise_weights
from sampling.weights.fixed_point cimport locate_fixed_point, set_columns
from sampling.weights.locate cimport locate, remaps_first
from sampling.weights.stencil cimport begin_stencil, end_stencil
from simd.tuning cimport BAND_PLANES, BAND_ROWS, BAND_TASK, SHORTEST_RUN, TILE, VOLUME_BAND_ROWS
from simd.vectors cimport CacheLine, noinline

cdef struct Bands:
    const Sample* job
    int64_t scratch  # bytes before the Rows
    int64_t together  # channels that are interleaved in a pixel
    int64_t pixel  # its bytes in the output
    int64_t rows  # of a full band
    int64_t cols
    int64_t counts[5]  # of batch items, groups of channels, bands down, bands across, and planes
    int64_t count
    int64_t per_task

cdef struct Piece:  # of the rim
    char* target
    int64_t count

cdef struct Rows:  # a worker's state
    Interior run
    CacheLine staging[BAND_PLANES * TILE >> 3]  # [plane, point], for the rim's samples
    CacheLine fills[BAND_PLANES * TILE >> 3]  # the same, holding the fill
    Runs interior
    Runs touching
    Group groups[BAND_PLANES]
    Piece pieces[TILE]
    int64_t piece_count
    int64_t rim_points
    bint in_fixed_point  # whether the rim is located as it is collected, or else kept as positions
    Scratch* scratch
    SampleContext ctx
    int64_t n
    Range channels
    int64_t planes  # pixels at each point


cdef inline View view_of_buffer(const Bands* bands, const Rows* rows, void* data) noexcept nogil:
    """A stand-in for the output, which holds one row of the current channels."""
    cdef View view = bands.job.out
    view.stride[0] = view.stride[2] = view.stride[3] = 0
    view.stride[1] = view.itemsize if bands.together > 1 else TILE * bands.pixel
    view.data = <char*>(<size_t>data - rows.channels.start * view.stride[1])
    return view


cdef inline Box row_of_points(int64_t n, int64_t count) noexcept nogil:
    cdef Box box
    box.n, box.start[0], box.start[1], box.start[2], box.rows, box.cols = n, 0, 0, 0, 1, count
    return box


cdef inline void copy_points(
    const Bands* bands, const Rows* rows, char* target, const void* source, int64_t count
) noexcept nogil:
    if count:
        copy_rows(target, bands.job.out.stride[1], <const char*>source, TILE * bands.pixel,
                  rows.planes, count * bands.pixel)


cdef inline void sample_rim(const Bands* bands, Rows* rows) noexcept nogil:
    cdef const Geometry* g = &bands.job.geometry
    cdef Scratch* scratch = rows.scratch
    cdef const Transform* transform = scratch.positions.transform
    cdef View staging = view_of_buffer(bands, rows, rows.staging)
    cdef Box box = row_of_points(rows.n, rows.rim_points)
    cdef int64_t k
    if not rows.rim_points:
        return
    scratch.positions.count = scratch.stencil.count = rows.rim_points
    if rows.in_fixed_point:
        end_stencil(&scratch.stencil)
    else:
        use_written(&scratch.positions, g.dims)
        noinline(locate)(g, &scratch.positions, &scratch.stencil, NULL)
    if g.in_integers:
        noinline(quantise_weights)(&scratch.stencil, g.dims)
    rows.ctx.next_x = bands.job.x.data + rows.n * bands.job.x.stride[0]
    noinline(sample_box)(bands.job, &rows.ctx, &staging, &box, rows.channels, scratch)
    staging.data = <char*>rows.staging
    for k in range(rows.piece_count):
        copy_points(bands, rows, rows.pieces[k].target, staging.data, rows.pieces[k].count)
        staging.data += rows.pieces[k].count * bands.pixel
    rows.piece_count = rows.rim_points = 0
    scratch.positions.transform = transform
    for k in range(g.dims):
        scratch.positions.field[k] = <const char*>NULL


cdef inline void add_to_rim(
    const Bands* bands, Rows* rows, const Box* band, int64_t row, Range columns, char* target
) noexcept nogil:
    cdef Positions* positions = &rows.scratch.positions
    cdef int64_t count = columns.stop - columns.start
    cdef const Geometry* g = &bands.job.geometry
    cdef int a
    if rows.rim_points + count > TILE:
        noinline(sample_rim)(bands, rows)
    positions.box.start[1], positions.box.rows = band.start[1] + row, 1
    positions.box.start[2] = band.start[2] + columns.start
    positions.count = positions.box.cols = count
    if positions.transform.is_projective:
        write_transformed(positions, g.dims, g.dims, <double*>&positions.scale)
    for a in range(0 if rows.in_fixed_point else g.dims):
        write_transformed(positions, g.dims, a, <double*>&positions.written[a] + rows.rim_points)
    if rows.in_fixed_point:
        if not rows.rim_points:
            begin_stencil(&rows.scratch.stencil, 0, g.needs_fill_weight)
        noinline(locate_fixed_point)(g, &rows.scratch.fixed, &positions.box, Range(0, 0),
                                     &rows.scratch.stencil, rows.rim_points)
    rows.pieces[rows.piece_count] = Piece(target + columns.start * bands.pixel, count)
    rows.piece_count, rows.rim_points = rows.piece_count + 1, rows.rim_points + count


cdef inline void sample_cubic(
    const Bands* bands, Rows* rows, Box box, int64_t row, Range columns
) noexcept nogil:
    """A cubic's rim is never in fixed point, so the stencil is free."""
    cdef const Sample* job = bands.job
    to_stencil(&rows.run, &job.geometry, &rows.scratch.stencil)
    box.start[1], box.start[2] = box.start[1] + row, box.start[2] + columns.start
    box.rows, box.cols = 1, rows.run.count
    rows.ctx.next_x = job.x.data + rows.n * job.x.stride[0] + job.ahead
    noinline(sample_box)(job, &rows.ctx, &job.out, &box, rows.channels, rows.scratch)


cdef inline void sample_interior(const Bands* bands, Rows* rows, char* target) noexcept nogil:
    cdef const Sample* job = bands.job
    cdef const char* x = (job.x.data + rows.n * job.x.stride[0]
                          + rows.channels.start * job.x.stride[1])
    cdef int64_t plane
    for plane in range(rows.planes):
        if job.geometry.in_integers:
            noinline(blend_pixels)(&rows.run, &rows.groups[plane], target, job.geometry.dims)
        elif job.picks:
            noinline(pick_pixels)(&rows.run, x, target, bands.pixel)
        else:
            noinline(blend_plane)(&rows.run, &rows.ctx, x, job.x.kind, target,
                                  job.out.kind == job.x.kind)
        x, target = x + job.x.stride[1], target + job.out.stride[1]


cdef inline void sample_band(const Bands* bands, Rows* rows, const Box* band) noexcept nogil:
    cdef const Sample* job = bands.job
    cdef const Geometry* g = &job.geometry
    cdef Scratch* scratch = rows.scratch
    cdef char* target = box_in(&job.out, band, rows.channels.start)
    cdef Range touching, interior
    cdef int64_t row
    find_positions(g, &job.coords, band, band, &scratch.positions)
    cdef const Transform* transform = scratch.positions.transform
    rows.in_fixed_point = transform.is_fixed_point and not remaps_first(g)
    find_runs(&rows.interior, &rows.touching, g, transform, band)
    if transform.is_tame:
        set_columns(&scratch.fixed, g, transform, band)
    elif transform.is_projective and g.dims == 2:
        set_terms(&rows.run, transform, band)
    for row in range(band.rows):
        touching, interior = run_of(&rows.touching, row), run_of(&rows.interior, row)
        copy_points(bands, rows, target, rows.fills, touching.start)
        if interior.stop - interior.start >= SHORTEST_RUN:
            locate_run(&rows.run, g, &scratch.fixed, transform, band, row, interior)
            if g.filter.taps == 4:
                sample_cubic(bands, rows, band[0], row, interior)
            else:
                sample_interior(bands, rows, target + interior.start * bands.pixel)
        else:
            interior = Range(touching.stop, touching.stop)
        if touching.start < interior.start:
            noinline(add_to_rim)(bands, rows, band, row, Range(touching.start, interior.start),
                                 target)
        if interior.stop < touching.stop:
            noinline(add_to_rim)(bands, rows, band, row, Range(interior.stop, touching.stop),
                                 target)
        copy_points(bands, rows, target + touching.stop * bands.pixel, rows.fills,
                    band.cols - touching.stop)
        target += job.out.stride[3]


cdef inline void start_channels(
    const Bands* bands, Rows* rows, int64_t n, int64_t group
) noexcept nogil:
    cdef const Sample* job = bands.job
    cdef int64_t plane
    rows.n, rows.scratch.fixed.transform = n, <const Transform*>NULL
    rows.channels = range_of(group, max(bands.together, <int64_t>BAND_PLANES), job.x.shape[1])
    rows.planes = (rows.channels.stop - rows.channels.start) // bands.together
    cdef View fills = view_of_buffer(bands, rows, rows.fills)
    fill_box(job, &fills, row_of_points(n, bands.cols), rows.channels, rows.scratch,
             &rows.scratch.stencil)
    for plane in range(rows.planes if job.geometry.in_integers else 0):
        rows.groups[plane] = group_of(
            &job.geometry, job.x.data + n * job.x.stride[0]
            + (rows.channels.start + plane) * job.x.stride[1], job.x.stride[1], NULL,
            bands.together)


cdef inline void bands_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Bands* bands = <const Bands*>context
    cdef Rows* rows = <Rows*>(worker.scratch + bands.scratch)
    cdef Range some = range_of(task, bands.per_task, bands.count)
    cdef const int64_t* shape = &bands.job.out.shape[2]
    cdef int64_t index, rest
    cdef int64_t at[5]
    cdef Box band
    cdef int k
    rows.scratch, rows.run.ahead = <Scratch*>worker.scratch, bands.job.ahead
    rows.ctx, rows.piece_count, rows.rim_points = start_task(bands.job, rows.scratch), 0, 0
    for index in range(some.start, some.stop):
        rest = index
        for k in range(4, -1, -1):
            rest, at[k] = rest // bands.counts[k], rest % bands.counts[k]
        if index == some.start or at[2] + at[3] + at[4] == 0:
            start_channels(bands, rows, at[0], at[1])
        band.n, band.start[0] = at[0], at[4]
        band.start[1], band.start[2] = at[2] * bands.rows, at[3] * bands.cols
        band.rows = min(bands.rows, shape[1] - band.start[1])
        band.cols = min(bands.cols, shape[2] - band.start[2])
        sample_band(bands, rows, &band)
        # Which points share a vector can affect their last bits, so it must not depend on tasks.
        noinline(sample_rim)(bands, rows)


cdef inline int sample_by_rows(const Sample* job, int threads, int64_t scratch) except -1:
    cdef Bands bands
    cdef const int64_t* shape = &job.out.shape[2]
    cdef int k
    bands.job, bands.scratch, bands.pixel = job, scratch, job.out.stride[4]
    bands.together = bands.pixel // job.out.itemsize
    bands.rows = even_share(shape[1], VOLUME_BAND_ROWS if shape[0] > 1 else BAND_ROWS, 1)
    bands.cols = min(shape[2], even_share(shape[2], TILE, 16))
    bands.counts[0] = job.out.shape[0]
    bands.counts[1] = 1 if bands.together > 1 else ceil_div(job.x.shape[1], BAND_PLANES)
    bands.counts[2], bands.counts[3] = ceil_div(shape[1], bands.rows), ceil_div(shape[2],
                                                                                bands.cols)
    bands.counts[4], bands.count = shape[0], 1
    for k in range(5):
        bands.count *= bands.counts[k]
    bands.per_task = per_task(bands.count, BAND_TASK // (bands.rows * bands.cols), threads)
    return run_tasks(bands_task, &bands, ceil_div(bands.count, bands.per_task), threads,
                     scratch + sizeof(Rows))
