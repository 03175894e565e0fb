"""im2col: each tap's part of the result is a strided copy of the image, framed with zeros.

A task takes a block of channels, output rows and output columns through every tap. For each tap
it finds the rectangle that lies inside the image once, so the copy itself tests no bounds.
"""

include "views.pxi"
include "tasks.pxi"
include "planes.pxi"
include "windows.pxi"

cdef enum:
    TASK_BYTES = 131072
    BLOCK_BYTES = 24576  # of small planes that are taken through the taps together

cdef struct Unfold:
    View x  # [N, C, H, W]
    View out  # [N, C, kh, kw, Ho, Wo], each tap's plane dense
    Window down
    Window across
    bint channels_inner
    bint patches
    int64_t block[3]  # channels, rows, columns
    int64_t blocks[3]
    int64_t blocks_per_task
    int64_t total


cdef void clear_box(
    const Unfold* job, char* tap, int64_t channels, Run rows, Run cols
) noexcept nogil:
    cdef int64_t size = job.x.size, pitch = job.across.outputs * size, i
    cdef int64_t high = rows.stop - rows.start, length = (cols.stop - cols.start) * size
    if high == 0 or length == 0:
        return
    tap += rows.start * pitch + cols.start * size
    if length == pitch:
        high, length = 1, high * pitch
    if channels > high:
        for i in range(high):
            clear_rows(tap + i * pitch, job.out.stride[1], channels, length)
    else:
        for i in range(channels):
            clear_rows(tap + i * job.out.stride[1], pitch, high, length)


cdef void copy_box(
    const Unfold* job, char* target, const char* source, int64_t channels, int64_t rows,
    int64_t cols
) noexcept nogil:
    cdef int64_t size = job.x.size, pitch = job.across.outputs * size, i
    # A stride that is used at all is smaller than the image, so these cannot overflow.
    cdef int64_t down = job.down.stride * job.x.stride[2] if rows > 1 else 0
    cdef int64_t across = job.across.stride * job.x.stride[3] if cols > 1 else size
    if across == size and down == pitch and job.blocks[2] == 1:
        # The rectangle is the image, shifted: one run, whose margins are cleared afterwards.
        copy_rows(target, job.out.stride[1], source, job.x.stride[1], channels,
                  (rows - 1) * pitch + cols * size)
    elif job.channels_inner or channels > rows:
        for i in range(rows):
            copy_plane(plane(target + i * pitch, job.out.stride[1], size),
                       plane(source + i * down, job.x.stride[1], across), channels, cols, size)
    else:
        for i in range(channels):
            copy_plane(plane(target + i * job.out.stride[1], pitch, size),
                       plane(source + i * job.x.stride[1], down, across), rows, cols, size)


cdef void copy_patches(
    const Unfold* job, char* taps, const char* image, int64_t channels, int64_t i, Run rows,
    Run cols
) noexcept nogil:
    """Serve a whole row of taps at once, by transposing each input row."""
    cdef int64_t size = job.x.size, channel, row, line
    cdef int64_t length = (cols.stop - cols.start) * job.across.taps * size
    cdef Plane target = plane(NULL, job.out.stride[3], size)
    cdef Plane source = plane(NULL, size, job.across.stride * size)
    for channel in range(channels):
        for row in range(rows.start, rows.stop):
            target.data = taps + channel * job.out.stride[1] + row * job.out.stride[4]
            source.data = (<char*>image + channel * job.x.stride[1]
                           + input_at(&job.down, row, i) * job.x.stride[2])
            # The pieces are too short for the CPU to foresee, so fetch the next row of taps'.
            for line in range(length // LINE + 1):
                prefetch(source.data + cols.start * source.col, job.x.stride[2] + line * LINE)
                prefetch(taps + channel * job.out.stride[1], job.out.stride[2]
                         + (row * job.out.stride[4] * job.across.taps) + line * LINE)
            copy_plane(moved(target, 0, cols.start), moved(source, 0, cols.start),
                       job.across.taps, cols.stop - cols.start, size)


cdef void unfold_block(
    const Unfold* job, int64_t n, Run channels, Run rows, Run cols
) noexcept nogil:
    cdef const char* image = job.x.data + n * job.x.stride[0] + channels.start * job.x.stride[1]
    cdef char* result = job.out.data + n * job.out.stride[0] + channels.start * job.out.stride[1]
    cdef int64_t count = channels.stop - channels.start, i, j
    cdef int64_t area = job.down.outputs * job.across.outputs * job.x.size, line
    cdef int64_t share = count * area if area < LONG_ROW and not job.patches else 0
    cdef Run inside_rows, inside_cols
    cdef char* tap
    for i in range(job.down.taps):
        inside_rows = outputs_reading(&job.down, i, Run(0, job.down.size), rows)
        if job.patches:
            copy_patches(job, result + i * job.out.stride[2], image, count, i, inside_rows, cols)
            if inside_rows.start == rows.start and inside_rows.stop == rows.stop:
                continue
        for j in range(job.across.taps):
            inside_cols = outputs_reading(&job.across, j, Run(0, job.across.size), cols)
            tap = result + i * job.out.stride[2] + j * job.out.stride[3]
            # Small planes are written out of order, so fetch the next block's, a share each tap.
            for line in range(share // LINE):
                prefetch(result, count * job.out.stride[1] + (i * job.across.taps + j) * share
                         + line * LINE)
            clear_box(job, tap, count, Run(rows.start, inside_rows.start), cols)
            if (not job.patches and inside_rows.start < inside_rows.stop
                    and inside_cols.start < inside_cols.stop):
                copy_box(
                    job,
                    tap + inside_rows.start * job.out.stride[4] + inside_cols.start * job.x.size,
                    image + input_at(&job.down, inside_rows.start, i) * job.x.stride[2]
                    + input_at(&job.across, inside_cols.start, j) * job.x.stride[3],
                    count, inside_rows.stop - inside_rows.start,
                    inside_cols.stop - inside_cols.start)
            clear_box(job, tap, count, inside_rows, Run(cols.start, inside_cols.start))
            clear_box(job, tap, count, inside_rows, Run(inside_cols.stop, cols.stop))
            clear_box(job, tap, count, Run(inside_rows.stop, rows.stop), cols)


cdef void unfold_task(const void* context, int64_t task, int worker) noexcept nogil:
    cdef const Unfold* job = <const Unfold*>context
    cdef Run blocks = run_of(task, job.blocks_per_task, job.total)
    cdef int64_t index, rest
    for index in range(blocks.start, blocks.stop):
        rest = index // job.blocks[2] // job.blocks[1]
        unfold_block(
            job, rest // job.blocks[0],
            run_of(rest % job.blocks[0], job.block[0], job.x.shape[1]),
            run_of(index // job.blocks[2] % job.blocks[1], job.block[1], job.down.outputs),
            run_of(index % job.blocks[2], job.block[2], job.across.outputs))


def unfold(cnp.ndarray x, cnp.ndarray out, down, across, int threads):
    cdef Unfold job
    job.x, job.out = view_of(x), view_of(out)
    job.down, job.across = window_of(down), window_of(across)
    cdef int64_t size = job.x.size, channels = job.x.shape[1]
    cdef int64_t taps = job.down.taps * job.across.taps
    cdef int64_t plane_bytes = job.down.outputs * job.across.outputs * size

    job.channels_inner = job.x.stride[1] == size and job.x.stride[3] != size
    job.patches = (
        job.x.stride[3] == size and job.across.pad == 0 and job.across.dilation == 1
        and job.across.stride > 2 and job.across.taps * size >= PART
        and job.across.outputs * size >= PART)

    job.block[0] = bounded(BLOCK_BYTES // (plane_bytes * min(taps, 9)), 1, channels)
    if job.channels_inner:
        job.block[0] = bounded(LINE // size, job.block[0], channels)
    cdef int64_t room = max(1, TASK_BYTES // (job.block[0] * size))
    if job.patches:
        room = max(1, room // job.across.taps)
    job.block[2] = even_share(job.across.outputs, room, 1)
    job.block[1] = even_share(job.down.outputs, max(1, room // job.block[2]), 1)

    job.blocks[0] = ceil_div(channels, job.block[0])
    job.blocks[1] = ceil_div(job.down.outputs, job.block[1])
    job.blocks[2] = ceil_div(job.across.outputs, job.block[2])
    job.total = job.x.shape[0] * job.blocks[0] * job.blocks[1] * job.blocks[2]
    job.blocks_per_task = task_size(
        job.total, TASK_BYTES // (job.block[0] * job.block[1] * job.block[2] * taps * size),
        threads)
    run_tasks(unfold_task, &job, ceil_div(job.total, job.blocks_per_task), threads)
