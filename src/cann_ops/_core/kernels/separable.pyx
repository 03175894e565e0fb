"""Separable resampling with one table for each axis, in a single pass through memory.

    x --planes--> cached rows --rows--> a group of rows --transpose, columns, transpose--> out

Every pass is a weighted sum of rows. The vertical passes (planes and rows) read rows as they lie in
memory. A horizontal pass sums pixels; with few channels, a group of rows is transposed first, so
that each element becomes a cache line. A tiny image counts as one row, and all its passes are
horizontal. A task computes one tile of columns, for some rows of some planes.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset
from libcpp.vector cimport vector

from base.copies cimport copy_2d, transposed, view2d, write_block
from base.numbers cimport Range, ceil_div, clip, even_share, range_of, round_up
from base.tasks cimport Worker, interrupted, per_task, run_tasks
from base.types cimport FLOAT32, FLOAT64
from base.views cimport View2D
from cann_ops._core.runtime.dispatch cimport kernels
from plan.calls cimport SeparableCall
from separable.classes cimport keep_largest
from separable.job cimport (
    GROUP_BYTES, MAX_ROW, MAX_TRANSPOSED_ROW, Job, Scratch, lay_out, pitch_for
)
from separable.loops cimport Offsets, advanced, offsets_at
from separable.sums cimport is_summable, sum_columns
from separable.tables cimport Table, Tile, find_columns, tile_from
from separable.vertical cimport spread_fill, start_plane, vertical_pass
from simd.tuning cimport COMPARED_ROW, PLANE_ROWS, SEPARABLE_TASK
from simd.vectors cimport BYTES, CACHE_LINE, flush_denormals, prefetch, set_float_modes


cdef void horizontal_pass(
    const Job* job, const Scratch* scratch, int k, char* target, const char* source, int64_t nbytes
) noexcept nogil:
    cdef const char* fill = scratch.transposed_fill if job.transposes else scratch.fill
    if job.doubles:
        sum_columns(target, <const double*>source, &scratch.columns[k], nbytes, fill)
    else:
        sum_columns(target, <const float*>source, &scratch.columns[k], nbytes, fill)


cdef char* transposed_passes(
    const Job* job, Scratch* scratch, View2D block, int64_t count
) noexcept nogil:
    """Transpose a group of rows and run every horizontal pass. The result is still transposed."""
    cdef int64_t part, parts = 1, columns, length = scratch.tile.pixels
    cdef int64_t nbytes = job.x_pixel * GROUP_BYTES
    cdef int k
    if count < job.group:  # Unused lanes could hold slow denormals.
        memset(scratch.transposed[0], 0, scratch.length * GROUP_BYTES)
    copy_2d(view2d(scratch.transposed[0], GROUP_BYTES, job.size), transposed(block),
            scratch.length, count, job.size)
    for k in range(job.passes):
        columns = scratch.columns[k].count
        if k:
            length = job.horizontal[k].length
            nbytes //= length
        for part in range(parts):
            horizontal_pass(job, scratch, k,
                            scratch.transposed[1 - k % 2] + part * columns * nbytes,
                            scratch.transposed[k % 2] + part * length * nbytes, nbytes)
        parts *= columns
    return scratch.transposed[job.passes % 2]


cdef void write_rows(
    const Job* job, const Scratch* scratch, char* out, View2D block, int64_t count
) noexcept nogil:
    cdef int64_t columns = scratch.tile.stop - scratch.tile.start, length = columns * job.out_pixel
    cdef int64_t i, itemsize = job.out.itemsize, step = job.channels.step.out
    cdef int64_t column_step = job.horizontal[0].dim.step.out, row_step = job.rows.dim.step.out
    cdef bint even = job.out_pixel == 1 or columns == 1 or column_step == job.out_pixel * step
    cdef char* raw
    if block.col != job.size and not (even and job.out.kind == job.kind):
        copy_2d(view2d(scratch.block, job.pitch, job.size), block, count, length, job.size)
        block = view2d(scratch.block, job.pitch, job.size)
    if even:
        write_block(block, job.doubles,
                    view2d(out, row_step, column_step if job.out_pixel == 1 else step), &job.out,
                    count, length)
        return
    for i in range(count):
        raw = block.data + i * block.row
        if job.out.kind != job.kind:
            write_block(view2d(raw, 0, job.size), job.doubles, view2d(scratch.raw, 0, itemsize),
                        &job.out, 1, length)
            raw = scratch.raw
        copy_2d(view2d(out + i * row_step, column_step, step),
                view2d(raw, job.out_pixel * itemsize, itemsize), columns, job.out_pixel, itemsize)


cdef inline void prefetch_output(
    const Job* job, const Scratch* scratch, const char* out
) noexcept nogil:
    """Prefetch an output row. Hardware prefetchers miss writes to several short rows at once."""
    cdef int64_t k, pixel = job.out_pixel * job.out.itemsize
    if job.horizontal[0].dim.step.out == pixel:
        for k in range(ceil_div((scratch.tile.stop - scratch.tile.start) * pixel, CACHE_LINE)):
            prefetch(out, k * CACHE_LINE)


cdef View2D sum_group(
    const Job* job, Worker* worker, const char* x, const char* out, Range group
) noexcept nogil:
    """Return a group's sums, which lie in scratch. Unless `out` is NULL, it is prefetched."""
    cdef Scratch* scratch = <Scratch*>worker.scratch
    cdef int64_t i, count = group.stop - group.start, step = job.rows.dim.step.x
    cdef View2D block = view2d(scratch.block, job.pitch, job.size)
    cdef bint direct = job.passes and not job.transposes
    cdef char* target
    if job.transposes and job.rows.index == NULL and scratch.dense and job.x.kind == job.kind:
        block = view2d(x + group.start * step, step, job.size)
    else:
        for i in range(count):
            if interrupted(worker):
                return block
            if out != NULL:
                prefetch_output(job, scratch, out + i * job.rows.dim.step.out)
            target = scratch.block + i * job.pitch
            vertical_pass(job, scratch, scratch.transposed[0] if direct else target, x,
                          group.start + i)
            if direct:
                horizontal_pass(job, scratch, 0, target, scratch.transposed[0],
                                job.x_pixel * job.size)
    if job.transposes:
        block = view2d(transposed_passes(job, scratch, block, count), job.size, GROUP_BYTES)
    return block


cdef void make_group(
    const Job* job, Worker* worker, Offsets at, int64_t plane, Range group
) noexcept nogil:
    cdef Scratch* scratch = <Scratch*>worker.scratch
    cdef char* out = job.out.data + advanced(at, &job.rows.dim, group.start).out
    cdef int64_t label, count = group.stop - group.start
    cdef int64_t nbytes = count * job.pitch if not job.transposes else (
        (scratch.tile.stop - scratch.tile.start) * job.out_pixel * GROUP_BYTES)
    cdef View2D block
    if not job.classes.count:
        block = sum_group(job, worker, job.x.data + at.x, out, group)
    for label in range(job.classes.count):
        if interrupted(worker):
            return
        start_plane(job, scratch, plane)
        block = sum_group(job, worker, job.x.data + at.x + label * job.classes.step, NULL, group)
        keep_largest(job, scratch, block.data, nbytes, label)
        block.data = scratch.labels
    if not worker.stopped:
        write_rows(job, scratch, out, block, count)


cdef void start_tile(const Job* job, Scratch* scratch, Tile tile) noexcept nogil:
    cdef int64_t itemsize = job.x.itemsize
    cdef int64_t nbytes = job.x_pixel * (<int64_t>GROUP_BYTES if job.transposes else job.size)
    cdef const Table* table
    cdef int k
    scratch.tile, scratch.length, scratch.fill_source = tile, tile.pixels * job.x_pixel, <char*>NULL
    scratch.dense = not tile.gathers and job.channels.step.x == itemsize and (
        tile.pixels == 1 or job.horizontal[0].dim.step.x == job.x_pixel * itemsize)
    scratch.in_place = (scratch.dense and scratch.length >= job.lanes
                        and is_summable(job.x.kind, job.doubles))
    for k in range(job.passes):
        table = &job.horizontal[k]
        if k:
            tile = Tile(0, table.dim.length, 0, table.length, False)
            nbytes //= table.length
        find_columns(&scratch.columns[k], table, tile, nbytes, job.doubles, scratch.offsets)


cdef void resample_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef Scratch* scratch = <Scratch*>worker.scratch
    cdef Tile tile = job.tiles[task % job.tile_count]
    cdef int64_t item, start, planes = job.planes.dim.length
    cdef int64_t parts = ceil_div(job.rows.dim.length, job.rows_per_task)
    cdef Range rows = range_of(task // job.tile_count % parts, job.rows_per_task,
                               job.rows.dim.length)
    cdef Range items = range_of(task // job.tile_count // parts, job.items_per_task,
                                job.loops.count * planes)
    cdef Offsets at
    cdef size_t modes = flush_denormals(job.flushes)
    lay_out(job, scratch)
    start_tile(job, scratch, tile)
    for item in range(items.start, items.stop):
        at = offsets_at(&job.loops, item // planes)
        at.x += tile.first * job.horizontal[0].dim.step.x
        at.fill += tile.first * job.horizontal[0].dim.step.fill
        at.out += tile.start * job.horizontal[0].dim.step.out
        at.out += item % planes * job.planes.dim.step.out
        if job.fill != NULL and job.fill + at.fill != scratch.fill_source:
            spread_fill(job, scratch, job.fill + at.fill)
        start_plane(job, scratch, item % planes)
        start = rows.start
        while start < rows.stop:
            make_group(job, worker, at, item % planes,
                       Range(start, min(start + job.group, rows.stop)))
            start += job.group
    set_float_modes(modes)


cdef void read_route(Job* job, const SeparableCall* call) noexcept:
    cdef int k
    job.loops, job.planes, job.rows = call.loops, call.planes, call.rows
    job.channels, job.classes = call.channels, call.classes
    job.x_pixel = job.out_pixel = job.channels.length
    for k in range(call.horizontal_axes):
        job.horizontal[k] = call.horizontal[k]
        if k:
            job.x_pixel *= job.horizontal[k].length
            job.out_pixel *= job.horizontal[k].dim.length
    job.passes = call.horizontal_axes if job.horizontal[0].index != NULL else 0


cdef int cut_tiles(Job* job, vector[Tile]& tiles) except -1:
    cdef int64_t capacity, pixel = job.channels.length
    cdef Tile tile = Tile(0, 0, 0, 0, False)
    cdef int k
    for k in range(1, job.passes):
        pixel *= max(job.horizontal[k].length, job.horizontal[k].dim.length)
    capacity = (MAX_TRANSPOSED_ROW if job.transposes else MAX_ROW) // pixel
    if job.classes.count:
        capacity = clip(COMPARED_ROW // pixel, min(capacity, 2), capacity)
    assert capacity >= min(job.horizontal[0].taps, job.horizontal[0].length)
    job.widest = job.max_columns = job.tile_count = 0
    while tile.stop < job.horizontal[0].dim.length:
        tile = tile_from(&job.horizontal[0], tile.stop, capacity, pixel)
        tiles.push_back(tile)
        job.tile_count += 1
        job.max_columns = max(job.max_columns, tile.stop - tile.start)
        job.widest = max(job.widest, job.max_columns * pixel, tile.pixels * pixel)
    job.tiles = tiles.data()
    job.pitch = pitch_for(job.widest * max(job.size, job.x.itemsize, job.out.itemsize))
    return 0


cdef int64_t cut_tasks(Job* job, int threads) noexcept:
    cdef int64_t rows = job.rows.dim.length, items = job.loops.count * job.planes.dim.length
    cdef int64_t taps = job.planes.taps * job.rows.taps + job.horizontal[0].taps
    cdef int64_t row_cost = (job.widest + 64) * taps * max(job.classes.count, 1)
    cdef int64_t most = SEPARABLE_TASK // row_cost, parts
    if job.planes.index != NULL:
        most = min(most, <int64_t>PLANE_ROWS)
    if threads > 1:
        most = per_task(rows * items * job.tile_count, most, threads)
    job.rows_per_task = even_share(rows, round_up(max(most, 1), job.group), job.group)
    parts = ceil_div(rows, job.rows_per_task) * job.tile_count
    most = clip(SEPARABLE_TASK // (row_cost * min(rows, job.rows_per_task)), 1, items)
    job.items_per_task = per_task(items * parts, most, threads)
    return ceil_div(items, job.items_per_task) * parts


cdef int resample(const SeparableCall* call, int threads) except -1:
    cdef Job job
    cdef Scratch measured
    cdef vector[Tile] tiles
    job.x, job.out, job.fill = call.x, call.out, call.fill
    job.doubles, job.flushes = call.doubles, call.flushes
    job.kind, job.size = FLOAT64 if job.doubles else FLOAT32, 8 if job.doubles else 4
    job.lanes, job.group = BYTES // job.size, GROUP_BYTES // job.size
    read_route(&job, call)
    job.transposes = job.passes > 1 or (
        job.passes and job.x_pixel < job.lanes and job.rows.dim.length > 2 * job.x_pixel)
    job.slots = 1
    while job.slots < job.rows.taps:
        job.slots *= 2
    cut_tiles(&job, tiles)
    return run_tasks(resample_task, &job, cut_tasks(&job, threads), threads,
                     lay_out(&job, &measured))


def register():
    kernels.separable = resample
