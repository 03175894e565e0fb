"""im2col: each tap's part of the result is a strided copy of the image, framed with zeros.

A task takes a block of channels, output rows and output columns through every tap. For each tap
it finds the rectangle that lies inside the image once, so the copy itself tests no bounds.
"""

include "views.pxi"
include "tasks.pxi"
include "planes.pxi"
include "streams.pxi"
include "windows.pxi"

cdef enum:
    TASK_BYTES = 131072
    BLOCK_BYTES = 24576  # of small planes that are taken through the taps together

cdef enum:
    # The result's axes after the batch.
    CHANNELS, TAPS_DOWN, TAPS_ACROSS, ROWS, COLS, AXES

cdef struct Block:
    int64_t n
    Run run[AXES]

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
    bint streams
    int piece_axis
    int64_t piece  # slices of that axis
    int64_t slice_bytes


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
    """Serve a whole row of taps at once, by transposing each input row.

    The result's address is that of the first of the rows and columns.
    """
    cdef int64_t size = job.x.size, channel, row, line
    cdef int64_t length = (cols.stop - cols.start) * job.across.taps * size
    cdef Plane target = plane(NULL, job.out.stride[3], size)
    cdef Plane source = plane(NULL, size, job.across.stride * size)
    for channel in range(channels):
        for row in range(rows.stop - rows.start):
            target.data = taps + channel * job.out.stride[1] + row * job.out.stride[4]
            source.data = (<char*>image + channel * job.x.stride[1] + cols.start * source.col
                           + input_at(&job.down, rows.start + row, i) * job.x.stride[2])
            # The pieces are too short for the CPU to foresee, so fetch the next row of taps'.
            for line in range(length // LINE + 1):
                prefetch(source.data, job.x.stride[2] + line * LINE)
                if not job.streams:
                    prefetch(taps + channel * job.out.stride[1], job.out.stride[2]
                             + (row * job.out.stride[4] * job.across.taps) + line * LINE)
            copy_plane(target, source, job.across.taps, cols.stop - cols.start, size)


cdef void unfold_block(const Unfold* job, const Block* block, char* result) noexcept nogil:
    """Write the block, whose first element belongs at `result`."""
    cdef const char* image = (job.x.data + block.n * job.x.stride[0]
                              + block.run[CHANNELS].start * job.x.stride[1])
    cdef int64_t count = block.run[CHANNELS].stop - block.run[CHANNELS].start, i, j, line
    cdef int64_t area = job.down.outputs * job.across.outputs * job.x.size
    cdef int64_t share = count * area if area < LONG_ROW and not (job.patches or job.streams) else 0
    cdef Run rows = block.run[ROWS], cols = block.run[COLS], inside_rows, inside_cols
    cdef int64_t high = rows.stop - rows.start, wide = cols.stop - cols.start
    cdef Run middle, center
    cdef char* taps
    cdef char* tap
    for i in range(block.run[TAPS_DOWN].start, block.run[TAPS_DOWN].stop):
        inside_rows = outputs_reading(&job.down, i, Run(0, job.down.size), rows)
        middle = Run(inside_rows.start - rows.start, inside_rows.stop - rows.start)
        taps = result + (i - block.run[TAPS_DOWN].start) * job.out.stride[2]
        if job.patches:
            copy_patches(job, taps + middle.start * job.out.stride[4], image, count, i,
                         inside_rows, cols)
            if middle.stop - middle.start == high:
                continue
        for j in range(block.run[TAPS_ACROSS].start, block.run[TAPS_ACROSS].stop):
            inside_cols = outputs_reading(&job.across, j, Run(0, job.across.size), cols)
            center = Run(inside_cols.start - cols.start, inside_cols.stop - cols.start)
            tap = taps + (j - block.run[TAPS_ACROSS].start) * job.out.stride[3]
            # Small planes are written out of order, so fetch the next block's, a share each tap.
            for line in range(share // LINE):
                prefetch(result, count * job.out.stride[1] + (i * job.across.taps + j) * share
                         + line * LINE)
            clear_box(job, tap, count, Run(0, middle.start), Run(0, wide))
            if not job.patches and middle.start < middle.stop and center.start < center.stop:
                copy_box(
                    job, tap + middle.start * job.out.stride[4] + center.start * job.x.size,
                    image + input_at(&job.down, inside_rows.start, i) * job.x.stride[2]
                    + input_at(&job.across, inside_cols.start, j) * job.x.stride[3],
                    count, middle.stop - middle.start, center.stop - center.start)
            clear_box(job, tap, count, middle, Run(0, center.start))
            clear_box(job, tap, count, middle, Run(center.stop, wide))
            clear_box(job, tap, count, Run(middle.stop, high), Run(0, wide))


cdef inline char* corner_of(const Unfold* job, const Block* block) noexcept nogil:
    cdef char* corner = job.out.data + block.n * job.out.stride[0]
    cdef int axis
    for axis in range(AXES):
        corner += block.run[axis].start * job.out.stride[axis + 1]
    return corner


cdef void stream_block(const Unfold* job, Block block, int axis, Stream* pieces) noexcept nogil:
    """Go through the block in the result's order, a piece at a time."""
    cdef Run whole = block.run[axis]
    cdef int64_t at = whole.start
    while at < whole.stop:
        block.run[axis] = Run(at, min(at + (job.piece if axis == job.piece_axis else 1),
                                      whole.stop))
        if axis < job.piece_axis:
            stream_block(job, block, axis + 1, pieces)
        else:
            unfold_block(job, &block, start_piece(pieces, corner_of(job, &block)))
            finish_piece(pieces, (block.run[axis].stop - at) * job.slice_bytes)
        at = block.run[axis].stop


cdef void unfold_task(const void* context, int64_t task, int worker) noexcept nogil:
    cdef const Unfold* job = <const Unfold*>context
    cdef Run blocks = run_of(task, job.blocks_per_task, job.total)
    cdef int64_t index, rest
    cdef Block block
    cdef Stream pieces
    open_stream(&pieces)
    block.run[TAPS_DOWN], block.run[TAPS_ACROSS] = Run(0, job.down.taps), Run(0, job.across.taps)
    for index in range(blocks.start, blocks.stop):
        rest = index // job.blocks[2] // job.blocks[1]
        block.n = rest // job.blocks[0]
        block.run[CHANNELS] = run_of(rest % job.blocks[0], job.block[0], job.x.shape[1])
        block.run[ROWS] = run_of(index // job.blocks[2] % job.blocks[1], job.block[1],
                                 job.down.outputs)
        block.run[COLS] = run_of(index % job.blocks[2], job.block[2], job.across.outputs)
        if job.streams:
            stream_block(job, block, CHANNELS, &pieces)
        else:
            unfold_block(job, &block, corner_of(job, &block))
    if job.streams:
        close_stream(&pieces)


cdef bint choose_pieces(Unfold* job) noexcept:
    """Cut the slowest axis whose slices fit a piece. Say whether blocks are made of such slices."""
    cdef int axis
    job.slice_bytes = job.x.size
    for axis in range(COLS, CHANNELS - 1, -1):
        job.piece_axis, job.piece = axis, PIECE_BYTES // job.slice_bytes
        if job.out.shape[axis + 1] > job.piece or axis == CHANNELS:
            break
        job.slice_bytes *= job.out.shape[axis + 1]
    if job.channels_inner or (job.patches and job.piece_axis > TAPS_DOWN):
        return False
    return ((job.blocks[2] == 1 or job.piece_axis >= COLS)
            and (job.blocks[1] == 1 or job.piece_axis >= ROWS))


def unfold(cnp.ndarray x, cnp.ndarray out, down, across, bint streams, int threads):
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
    job.streams = streams and cnp.PyArray_IS_C_CONTIGUOUS(out) and choose_pieces(&job)
    run_tasks(unfold_task, &job, ceil_div(job.total, job.blocks_per_task), threads)
