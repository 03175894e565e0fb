"""Resampling by a table for each axis, in one trip through memory.

    x --planes--> kept rows --rows--> a group of lines --turn, across, turn back--> out

Every pass is a weighted sum of rows. Down the planes and the rows these lie in memory as they are
needed. Across a row they are pixels: with few channels a group of lines is first transposed, so
that each element becomes a cache line. Tiny images are lines themselves, and have all their
axes taken across. A task makes one tile of columns, for some rows of some planes.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset
from libcpp.vector cimport vector

from base.casts cimport write_block
from base.copies cimport Plane, copy_plane, flipped, plane
from base.numbers cimport Range, bounded, ceil_div, even_share, range_of, round_up
from base.tasks cimport Worker, interrupted, per_task, run_tasks
from base.types cimport FLOAT32, FLOAT64
from cann_ops._core.runtime.dispatch cimport kernels
from plan.calls cimport SeparableCall
from separable.down cimport make_line, spread_fill, start_plane
from separable.extents cimport Place, advanced, place_of
from separable.job cimport LONGEST_ROW, TURNED, TURNED_ROW, Job, Room, lay_out, pitch_for
from separable.sums cimport is_summable, sum_columns
from separable.tables cimport Table, Tile, find_columns, tile_from
from simd.tuning cimport PLANE_ROWS, SEPARABLE_TASK
from simd.vectors cimport BYTES, LINE, flush_denormals, prefetch, set_float_modes


cdef void pass_across(
    const Job* job, const Room* room, int k, char* target, const char* source, int64_t nbytes
) noexcept nogil:
    cdef const char* fill = room.turned_fill if job.turns else room.fill
    if job.doubles:
        sum_columns(target, <const double*>source, &room.columns[k], nbytes, fill)
    else:
        sum_columns(target, <const float*>source, &room.columns[k], nbytes, fill)


cdef char* pass_turned(const Job* job, Room* room, Plane lines, int64_t count) noexcept nogil:
    """Transpose a group of lines and take every pass across. The result is still transposed."""
    cdef int64_t slab, slabs = 1, length = room.tile.pixels, nbytes = job.x_pixel * TURNED
    cdef int k
    if count < job.group:
        memset(room.turned[0], 0, room.length * TURNED)  # idle lanes could be slow denormals
    copy_plane(plane(room.turned[0], TURNED, job.size), flipped(lines), room.length, count,
               job.size)
    for k in range(job.passes):
        if k:
            length = job.across[k].length
            nbytes //= length
        for slab in range(slabs):
            pass_across(job, room, k,
                        room.turned[1 - k % 2] + slab * room.columns[k].count * nbytes,
                        room.turned[k % 2] + slab * length * nbytes, nbytes)
        slabs *= room.columns[k].count
    return room.turned[job.passes % 2]


cdef void write_lines(
    const Job* job, const Room* room, char* out, Plane lines, int64_t count
) noexcept nogil:
    cdef int64_t columns = room.tile.stop - room.tile.start, length = columns * job.out_pixel
    cdef int64_t line, itemsize = job.out.itemsize, step = job.channels.step.out
    cdef int64_t column_step = job.across[0].extent.step.out, row_step = job.rows.extent.step.out
    cdef bint even = job.out_pixel == 1 or columns == 1 or column_step == job.out_pixel * step
    cdef char* raw
    if lines.col != job.size and not (even and job.out.kind == job.kind):
        copy_plane(plane(room.lines, job.pitch, job.size), lines, count, length, job.size)
        lines = plane(room.lines, job.pitch, job.size)
    if even:
        write_block(lines, job.doubles,
                    plane(out, row_step, column_step if job.out_pixel == 1 else step), &job.out,
                    count, length)
        return
    for line in range(count):
        raw = lines.data + line * lines.row
        if job.out.kind != job.kind:
            write_block(plane(raw, 0, job.size), job.doubles, plane(room.raw, 0, itemsize),
                        &job.out, 1, length)
            raw = room.raw
        copy_plane(plane(out + line * row_step, column_step, step),
                   plane(raw, job.out_pixel * itemsize, itemsize), columns, job.out_pixel, itemsize)


cdef inline void fetch_line(const Job* job, const Room* room, const char* out) noexcept nogil:
    """A group is written several short rows at a time, which no hardware sees coming."""
    cdef int64_t k, pixel = job.out_pixel * job.out.itemsize
    if job.across[0].extent.step.out == pixel:
        for k in range(ceil_div((room.tile.stop - room.tile.start) * pixel, LINE)):
            prefetch(out, k * LINE)


cdef void make_group(const Job* job, Worker* worker, Place at, Range group) noexcept nogil:
    cdef Room* room = <Room*>worker.scratch
    cdef const char* x = job.x.data + at.x
    cdef char* out = job.out.data + advanced(at, &job.rows.extent, group.start).out
    cdef int64_t line, count = group.stop - group.start, step = job.rows.extent.step.x
    cdef Plane lines = plane(room.lines, job.pitch, job.size)
    cdef bint straight = job.passes and not job.turns
    cdef char* target
    if job.turns and job.rows.index == NULL and room.dense and job.x.kind == job.kind:
        lines = plane(x + group.start * step, step, job.size)
    else:
        for line in range(count):
            if interrupted(worker):
                return
            fetch_line(job, room, out + line * job.rows.extent.step.out)
            target = room.lines + line * job.pitch
            make_line(job, room, room.turned[0] if straight else target, x, group.start + line)
            if straight:
                pass_across(job, room, 0, target, room.turned[0], job.x_pixel * job.size)
    if job.turns:
        lines = plane(pass_turned(job, room, lines, count), job.size, TURNED)
    write_lines(job, room, out, lines, count)


cdef void start_tile(const Job* job, Room* room, Tile tile) noexcept nogil:
    cdef int64_t itemsize = job.x.itemsize
    cdef int64_t nbytes = job.x_pixel * (<int64_t>TURNED if job.turns else job.size)
    cdef const Table* table
    cdef int k
    room.tile, room.length, room.fill_source = tile, tile.pixels * job.x_pixel, <char*>NULL
    room.dense = not tile.listed and job.channels.step.x == itemsize and (
        tile.pixels == 1 or job.across[0].extent.step.x == job.x_pixel * itemsize)
    room.in_place = room.dense and room.length >= job.lanes and is_summable(job.x.kind, job.doubles)
    for k in range(job.passes):
        table = &job.across[k]
        if k:
            tile = Tile(0, table.extent.length, 0, table.length, False)
            nbytes //= table.length
        find_columns(&room.columns[k], table, tile, nbytes, job.doubles, room.offsets)


cdef void resample_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef Room* room = <Room*>worker.scratch
    cdef Tile tile = job.tiles[task % job.tile_count]
    cdef int64_t item, start, planes = job.planes.extent.length
    cdef int64_t parts = ceil_div(job.rows.extent.length, job.rows_per_task)
    cdef Range rows = range_of(task // job.tile_count % parts, job.rows_per_task,
                               job.rows.extent.length)
    cdef Range items = range_of(task // job.tile_count // parts, job.items_per_task,
                                job.loops.count * planes)
    cdef Place at
    cdef size_t modes = flush_denormals(job.flushes)
    lay_out(job, room)
    start_tile(job, room, tile)
    for item in range(items.start, items.stop):
        at = place_of(&job.loops, item // planes)
        at.x += tile.first * job.across[0].extent.step.x
        at.fill += tile.first * job.across[0].extent.step.fill
        at.out += tile.start * job.across[0].extent.step.out
        at.out += item % planes * job.planes.extent.step.out
        if job.fill != NULL and job.fill + at.fill != room.fill_source:
            spread_fill(job, room, job.fill + at.fill)
        start_plane(job, room, item % planes)
        start = rows.start
        while start < rows.stop:
            make_group(job, worker, at, Range(start, min(start + job.group, rows.stop)))
            start += job.group
    set_float_modes(modes)


cdef void read_route(Job* job, const SeparableCall* call) noexcept:
    cdef int k
    job.loops, job.planes, job.rows = call.loops, call.planes, call.rows
    job.channels = call.channels
    job.x_pixel = job.out_pixel = job.channels.length
    for k in range(call.axes_across):
        job.across[k] = call.across[k]
        if k:
            job.x_pixel *= job.across[k].length
            job.out_pixel *= job.across[k].extent.length
    job.passes = call.axes_across if job.across[0].index != NULL else 0


cdef int cut_tiles(Job* job, vector[Tile]& tiles) except -1:
    cdef int64_t room, pixel = job.channels.length
    cdef Tile tile = Tile(0, 0, 0, 0, False)
    cdef int k
    for k in range(1, job.passes):
        pixel *= max(job.across[k].length, job.across[k].extent.length)
    room = (TURNED_ROW if job.turns else LONGEST_ROW) // pixel
    assert room >= min(job.across[0].taps, job.across[0].length)
    job.widest = job.most_columns = job.tile_count = 0
    while tile.stop < job.across[0].extent.length:
        tile = tile_from(&job.across[0], tile.stop, room, pixel)
        tiles.push_back(tile)
        job.tile_count += 1
        job.most_columns = max(job.most_columns, tile.stop - tile.start)
        job.widest = max(job.widest, job.most_columns * pixel, tile.pixels * pixel)
    job.tiles = tiles.data()
    job.pitch = pitch_for(job.widest * max(job.size, job.x.itemsize, job.out.itemsize))
    return 0


cdef int64_t cut_tasks(Job* job, int threads) noexcept:
    cdef int64_t rows = job.rows.extent.length, items = job.loops.count * job.planes.extent.length
    cdef int64_t line = (job.widest + 64) * (job.planes.taps * job.rows.taps + job.across[0].taps)
    cdef int64_t most = SEPARABLE_TASK // line, parts
    if job.planes.index != NULL:
        most = min(most, <int64_t>PLANE_ROWS)
    if threads > 1:
        most = per_task(rows * items * job.tile_count, most, threads)
    job.rows_per_task = even_share(rows, round_up(max(most, 1), job.group), job.group)
    parts = ceil_div(rows, job.rows_per_task) * job.tile_count
    most = bounded(SEPARABLE_TASK // (line * min(rows, job.rows_per_task)), 1, items)
    job.items_per_task = per_task(items * parts, most, threads) if threads > 1 else most
    return ceil_div(items, job.items_per_task) * parts


cdef int resample(const SeparableCall* call, int threads) except -1:
    cdef Job job
    cdef Room measured
    cdef vector[Tile] tiles
    job.x, job.out, job.fill = call.x, call.out, call.fill
    job.doubles, job.flushes = call.doubles, call.flushes
    job.kind, job.size = FLOAT64 if job.doubles else FLOAT32, 8 if job.doubles else 4
    job.lanes, job.group = BYTES // job.size, TURNED // job.size
    read_route(&job, call)
    job.turns = job.passes > 1 or (
        job.passes and job.x_pixel < job.lanes and job.rows.extent.length > 2 * job.x_pixel)
    job.slots = 1
    while job.slots < job.rows.taps:
        job.slots *= 2
    cut_tiles(&job, tiles)
    return run_tasks(resample_task, &job, cut_tasks(&job, threads), threads, lay_out(&job,
                                                                                     &measured))


def register():
    kernels.separable = resample
