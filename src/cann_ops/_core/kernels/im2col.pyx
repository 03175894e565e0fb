"""im2col: each tap's part of the result is a strided copy of the image, padded with zeros.

A task takes a block of channels, output rows and output columns through every tap. For each tap
it finds the rectangle that lies inside the image once, so the copy itself tests no bounds.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t

from base.copies cimport clear_rows, copy_2d, copy_rows, view2d
from base.numbers cimport Range, ceil_div, clip, even_share, range_of
from base.streams cimport PIECE_BYTES, Stream, close_stream, finish_piece, open_stream, start_piece
from base.tasks cimport Worker, interrupted, per_task, run_tasks
from base.views cimport View, View2D, view_of
from conv.windows cimport Window, are_columns, input_at, outputs_reading, window_of
from simd.tuning cimport LONG_ROW, UNFOLD_BLOCK_BYTES, UNFOLD_TASK_BYTES
from simd.vectors cimport CACHE_LINE, SHUFFLE_BYTES, prefetch

cdef enum:
    # The result's axes after the batch.
    CHANNELS, TAPS_DOWN, TAPS_ACROSS, ROWS, COLS, AXES

cdef struct Block:
    int64_t n
    Range span[AXES]

cdef struct Unfold:
    View x  # [N, C, H, W]
    View out  # [N, C, kh, kw, Ho, Wo], each tap's plane dense
    Window down
    Window across
    bint channels_last
    bint patches  # whether windows are wide and far apart, as in a patch embedding
    int64_t block[3]  # channels, rows, columns
    int64_t blocks[3]
    int64_t blocks_per_task
    int64_t total
    bint streams  # whether to use non-temporal stores; see base/streams.pxd
    int piece_axis  # along which the result is split into the pieces that are streamed
    int64_t piece  # slices of that axis in a piece
    int64_t slice_bytes


cdef void clear_box(
    const Unfold* job, char* tap, int64_t channels, Range rows, Range cols
) noexcept nogil:
    cdef int64_t itemsize = job.x.itemsize, pitch = job.across.outputs * itemsize, i
    cdef int64_t height = rows.stop - rows.start, nbytes = (cols.stop - cols.start) * itemsize
    if height == 0 or nbytes == 0:
        return
    tap += rows.start * pitch + cols.start * itemsize
    if nbytes == pitch:
        height, nbytes = 1, height * pitch
    if channels > height:
        for i in range(height):
            clear_rows(tap + i * pitch, job.out.stride[1], channels, nbytes)
    else:
        for i in range(channels):
            clear_rows(tap + i * job.out.stride[1], pitch, height, nbytes)


cdef void copy_box(
    const Unfold* job, char* target, const char* source, int64_t channels, int64_t rows,
    int64_t cols
) noexcept nogil:
    cdef int64_t itemsize = job.x.itemsize, pitch = job.across.outputs * itemsize, i
    # A stride that is used at all is smaller than the image, so these cannot overflow.
    cdef int64_t down = job.down.stride * job.x.stride[2] if rows > 1 else 0
    cdef int64_t across = job.across.stride * job.x.stride[3] if cols > 1 else itemsize
    if across == itemsize and down == pitch and job.blocks[2] == 1:
        # Input and output rows have one pitch, so copy them as one run. Padding is cleared later.
        copy_rows(target, job.out.stride[1], source, job.x.stride[1], channels,
                  (rows - 1) * pitch + cols * itemsize)
    elif job.channels_last or channels > rows:
        for i in range(rows):
            copy_2d(view2d(target + i * pitch, job.out.stride[1], itemsize),
                    view2d(source + i * down, job.x.stride[1], across), channels, cols, itemsize)
    else:
        for i in range(channels):
            copy_2d(view2d(target + i * job.out.stride[1], pitch, itemsize),
                    view2d(source + i * job.x.stride[1], down, across), rows, cols, itemsize)


cdef void copy_patches(
    const Unfold* job, char* taps, const char* image, int64_t channels, int64_t i, Range rows,
    Range cols
) noexcept nogil:
    """Write kernel row i at once, by transposing each input row. `taps` is the first target."""
    cdef int64_t itemsize = job.x.itemsize, channel, row, line
    cdef int64_t nbytes = (cols.stop - cols.start) * job.across.taps * itemsize
    cdef View2D target = view2d(NULL, job.out.stride[3], itemsize)
    cdef View2D source = view2d(NULL, itemsize, job.across.stride * itemsize)
    for channel in range(channels):
        for row in range(rows.stop - rows.start):
            target.data = taps + channel * job.out.stride[1] + row * job.out.stride[4]
            source.data = (<char*>image + channel * job.x.stride[1] + cols.start * source.col
                           + input_at(&job.down, rows.start + row, i) * job.x.stride[2])
            # These runs are too short for the hardware prefetcher, so prefetch the next kernel row.
            for line in range(nbytes // CACHE_LINE + 1):
                prefetch(source.data, job.x.stride[2] + line * CACHE_LINE)
                if not job.streams:
                    prefetch(taps + channel * job.out.stride[1], job.out.stride[2]
                             + row * job.out.stride[4] * job.across.taps + line * CACHE_LINE)
            copy_2d(target, source, job.across.taps, cols.stop - cols.start, itemsize)


cdef void unfold_block(
    const Unfold* job, const Block* block, char* result, Worker* worker
) noexcept nogil:
    """Write the block, starting at `result`. A streamed piece is never left half written."""
    cdef const char* image = (job.x.data + block.n * job.x.stride[0]
                              + block.span[CHANNELS].start * job.x.stride[1])
    cdef int64_t count = block.span[CHANNELS].stop - block.span[CHANNELS].start, i, j, line
    cdef int64_t area = job.down.outputs * job.across.outputs * job.x.itemsize
    cdef int64_t ahead = count * area if area < LONG_ROW and not (job.patches or job.streams) else 0
    cdef Range rows = block.span[ROWS], cols = block.span[COLS], valid_rows, valid_cols
    cdef int64_t height = rows.stop - rows.start, width = cols.stop - cols.start
    cdef Range ys, xs  # the valid rows and columns, relative to the block
    cdef char* taps
    cdef char* tap
    for i in range(block.span[TAPS_DOWN].start, block.span[TAPS_DOWN].stop):
        if not job.streams and interrupted(worker):
            return
        valid_rows = outputs_reading(&job.down, i, Range(0, job.down.length), rows)
        ys = Range(valid_rows.start - rows.start, valid_rows.stop - rows.start)
        taps = result + (i - block.span[TAPS_DOWN].start) * job.out.stride[2]
        if job.patches:
            copy_patches(job, taps + ys.start * job.out.stride[4], image, count, i,
                         valid_rows, cols)
            if ys.stop - ys.start == height:
                continue
        for j in range(block.span[TAPS_ACROSS].start, block.span[TAPS_ACROSS].stop):
            if not job.streams and interrupted(worker):
                return
            valid_cols = outputs_reading(&job.across, j, Range(0, job.across.length), cols)
            xs = Range(valid_cols.start - cols.start, valid_cols.stop - cols.start)
            tap = taps + (j - block.span[TAPS_ACROSS].start) * job.out.stride[3]
            # Small planes are written out of order, so each tap prefetches part of the next block.
            for line in range(ahead // CACHE_LINE):
                prefetch(result, count * job.out.stride[1] + (i * job.across.taps + j) * ahead
                         + line * CACHE_LINE)
            clear_box(job, tap, count, Range(0, ys.start), Range(0, width))
            if not job.patches and ys.start < ys.stop and xs.start < xs.stop:
                copy_box(
                    job, tap + ys.start * job.out.stride[4] + xs.start * job.x.itemsize,
                    image + input_at(&job.down, valid_rows.start, i) * job.x.stride[2]
                    + input_at(&job.across, valid_cols.start, j) * job.x.stride[3],
                    count, ys.stop - ys.start, xs.stop - xs.start)
            clear_box(job, tap, count, ys, Range(0, xs.start))
            clear_box(job, tap, count, ys, Range(xs.stop, width))
            clear_box(job, tap, count, Range(ys.stop, height), Range(0, width))


cdef inline char* block_address(const Unfold* job, const Block* block) noexcept nogil:
    cdef char* address = job.out.data + block.n * job.out.stride[0]
    cdef int axis
    for axis in range(AXES):
        address += block.span[axis].start * job.out.stride[axis + 1]
    return address


cdef void stream_block(
    const Unfold* job, Block block, int axis, Stream* pieces, Worker* worker
) noexcept nogil:
    """Write the block in the result's memory order, one streamed piece at a time."""
    cdef Range whole = block.span[axis]
    cdef int64_t at = whole.start
    while at < whole.stop and not interrupted(worker):
        block.span[axis] = Range(at, min(at + (job.piece if axis == job.piece_axis else 1),
                                         whole.stop))
        if axis < job.piece_axis:
            stream_block(job, block, axis + 1, pieces, worker)
        else:
            unfold_block(job, &block, start_piece(pieces, block_address(job, &block)), worker)
            finish_piece(pieces, (block.span[axis].stop - at) * job.slice_bytes)
        at = block.span[axis].stop


cdef void unfold_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Unfold* job = <const Unfold*>context
    cdef Range blocks = range_of(task, job.blocks_per_task, job.total)
    cdef int64_t index, rest
    cdef Block block
    cdef Stream pieces
    open_stream(&pieces)
    block.span[TAPS_DOWN] = Range(0, job.down.taps)
    block.span[TAPS_ACROSS] = Range(0, job.across.taps)
    for index in range(blocks.start, blocks.stop):
        rest = index // job.blocks[2] // job.blocks[1]
        block.n = rest // job.blocks[0]
        block.span[CHANNELS] = range_of(rest % job.blocks[0], job.block[0], job.x.shape[1])
        block.span[ROWS] = range_of(index // job.blocks[2] % job.blocks[1], job.block[1],
                                    job.down.outputs)
        block.span[COLS] = range_of(index % job.blocks[2], job.block[2], job.across.outputs)
        if job.streams:
            stream_block(job, block, CHANNELS, &pieces, worker)
        else:
            unfold_block(job, &block, block_address(job, &block), worker)
    if job.streams:
        close_stream(&pieces)


cdef bint choose_pieces(Unfold* job) noexcept:
    """Split the outermost axis whose slices fit a piece. Return whether blocks can be streamed."""
    cdef int axis
    job.slice_bytes = job.x.itemsize
    for axis in range(COLS, CHANNELS - 1, -1):
        job.piece_axis, job.piece = axis, PIECE_BYTES // job.slice_bytes
        if job.out.shape[axis + 1] > job.piece or axis == CHANNELS:
            break
        job.slice_bytes *= job.out.shape[axis + 1]
    if job.channels_last or (job.patches and job.piece_axis > TAPS_DOWN):
        return False
    return ((job.blocks[2] == 1 or job.piece_axis >= COLS)
            and (job.blocks[1] == 1 or job.piece_axis >= ROWS))


def unfold(cnp.ndarray x, cnp.ndarray out, down, across, bint streams, int threads):
    """Fill out from x; see the Unfold structure. `streams` allows non-temporal stores."""
    cdef Unfold job
    job.x, job.out = view_of(x), view_of(out)
    job.down, job.across = window_of(down), window_of(across)
    assert are_columns(&job.out, &job.down, &job.across) and job.out.itemsize == job.x.itemsize
    assert job.x.shape[2] == job.down.length and job.x.shape[3] == job.across.length
    cdef int64_t itemsize = job.x.itemsize, channels = job.x.shape[1]
    cdef int64_t taps = job.down.taps * job.across.taps
    cdef int64_t plane_bytes = job.down.outputs * job.across.outputs * itemsize

    job.channels_last = job.x.stride[1] == itemsize and job.x.stride[3] != itemsize
    job.patches = (
        job.x.stride[3] == itemsize and job.across.pad_before == 0 and job.across.dilation == 1
        and job.across.stride > 2 and job.across.taps * itemsize >= SHUFFLE_BYTES
        and job.across.outputs * itemsize >= SHUFFLE_BYTES
        and input_at(&job.across, job.across.outputs - 1, job.across.taps - 1) < job.across.length)

    job.block[0] = clip(UNFOLD_BLOCK_BYTES // (plane_bytes * min(taps, 9)), 1, channels)
    if job.channels_last:
        job.block[0] = clip(CACHE_LINE // itemsize, job.block[0], channels)
    cdef int64_t capacity = max(1, UNFOLD_TASK_BYTES // (job.block[0] * itemsize))
    if job.patches:
        capacity = max(1, capacity // job.across.taps)
    job.block[2] = even_share(job.across.outputs, capacity, 1)
    job.block[1] = even_share(job.down.outputs, max(1, capacity // job.block[2]), 1)

    job.blocks[0] = ceil_div(channels, job.block[0])
    job.blocks[1] = ceil_div(job.down.outputs, job.block[1])
    job.blocks[2] = ceil_div(job.across.outputs, job.block[2])
    job.total = job.x.shape[0] * job.blocks[0] * job.blocks[1] * job.blocks[2]
    job.blocks_per_task = per_task(
        job.total,
        UNFOLD_TASK_BYTES // (job.block[0] * job.block[1] * job.block[2] * taps * itemsize),
        threads)
    job.streams = streams and cnp.PyArray_IS_C_CONTIGUOUS(out) and choose_pieces(&job)
    run_tasks(unfold_task, &job, ceil_div(job.total, job.blocks_per_task), threads, 0)
