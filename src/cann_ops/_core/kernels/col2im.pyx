"""col2im: a task owns a block of the image and adds every tap's values to it, in a fixed order.

During the summation, each row of the block is deinterleaved by column modulo the stride (its
phase). One tap's values are then contiguous, so they are added in whole vectors at any stride.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memset

from base.copies cimport copy_2d, copy_rows, subview, view2d, write_block
from base.numbers cimport Range, ceil_div, even_share, range_of
from base.tasks cimport Worker, interrupted, run_tasks
from base.types cimport FLOAT16, FLOAT32, FLOAT64, inexact
from base.views cimport View, View2D, view_of
from conv.windows cimport Window, are_columns, input_at, outputs_reading, window_of
from simd.tuning cimport FOLD_PIXELS, PREFETCH_BYTES
from simd.vectors cimport (
    BYTES, CacheLine, Real, Vec, bfloat, half, lanes, load, load_n, load_real, prefetch, store_real
)

cdef struct Block:
    CacheLine sums[(FOLD_PIXELS >> 2) + 1]  # of doubles, plus the rows' padding
    CacheLine pixels[FOLD_PIXELS >> 3]

cdef struct Fold:
    View columns  # [N, C, kh, kw, Ho, Wo], the last axis contiguous
    View out  # [N, C, H, W]
    Window down
    Window across
    int64_t block[3]  # channels, rows, columns
    int64_t blocks[3]


cdef inline void add_row(Real[inexact]* sums, const inexact* values, int64_t count) noexcept nogil:
    """A row shorter than a vector adds 0 to the sums in the remaining lanes."""
    cdef int64_t width = lanes(values), at = 0
    cdef Vec[inexact] last
    if count < width:
        store_real(sums, load_real(sums) + load_n(values, count))
        return
    # The last vector overlaps the one before, so it is computed first and stored last.
    last = load_real(sums + count - width) + load(values + count - width)
    while at + width < count:
        prefetch(values + at, PREFETCH_BYTES)
        store_real(sums + at, load_real(sums + at) + load(values + at))
        at += width
    store_real(sums + count - width, last)


cdef inline int64_t row_padding(const Fold* job, int64_t cols) noexcept nogil:
    """Pad short rows: a load that partly overlaps an earlier store defeats store forwarding."""
    return BYTES // 4 if cols < min(2 * BYTES // 4 * job.across.stride, FOLD_PIXELS // 2) else 0


cdef void fold_block(
    const Fold* job, Worker* worker, const inexact* columns, char* image, int64_t channels,
    Range rows, Range cols
) noexcept nogil:
    cdef Block* block = <Block*>worker.scratch
    cdef Real[inexact]* sums = <Real[inexact]*>block.sums
    cdef int64_t itemsize = sizeof(Real[inexact])
    cdef int64_t height = rows.stop - rows.start, width = cols.stop - cols.start
    cdef int64_t phases = min(job.across.stride, width), length = ceil_div(width, phases)
    cdef int64_t pitch = phases * length + row_padding(job, width), whole = width // phases
    cdef int64_t i, j, channel, row, col
    cdef Range from_rows, from_cols
    cdef const char* source
    cdef View2D pixels = view2d(sums, pitch * itemsize, itemsize)

    memset(sums, 0, channels * height * pitch * itemsize + BYTES)
    for i in range(job.down.taps):
        if interrupted(worker):
            return
        from_rows = outputs_reading(&job.down, i, rows, Range(0, job.down.outputs))
        if from_rows.start == from_rows.stop:
            continue
        for j in range(job.across.taps):
            if interrupted(worker):
                return
            from_cols = outputs_reading(&job.across, j, cols, Range(0, job.across.outputs))
            if from_cols.start == from_cols.stop:
                continue
            col = input_at(&job.across, from_cols.start, j) - cols.start
            col = col % phases * length + col // phases
            source = (<const char*>(columns + from_cols.start) + i * job.columns.stride[2]
                      + j * job.columns.stride[3])
            for channel in range(channels):
                for row in range(from_rows.start, from_rows.stop):
                    add_row(
                        sums + (channel * height + input_at(&job.down, row, i) - rows.start) * pitch
                        + col,
                        <const inexact*>(source + channel * job.columns.stride[1]
                                         + row * job.columns.stride[4]),
                        from_cols.stop - from_cols.start)

    if phases > 1:
        pixels = view2d(block.pixels, width * itemsize, itemsize)
        for row in range(channels * height):
            copy_2d(view2d(subview(pixels, row, 0).data, phases * itemsize, itemsize),
                    view2d(sums + row * pitch, itemsize, length * itemsize), whole, phases,
                    itemsize)
            copy_rows(subview(pixels, row, whole * phases).data, itemsize,
                      <char*>(sums + row * pitch + whole), length * itemsize, width % phases,
                      itemsize)
    for channel in range(channels):
        write_block(subview(pixels, channel * height, 0), itemsize == 8,
                    view2d(image + channel * job.out.stride[1], job.out.stride[2],
                           job.out.stride[3]), &job.out, height, width)


cdef void fold_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Fold* job = <const Fold*>context
    cdef int64_t rest = task // job.blocks[2] // job.blocks[1], n = rest // job.blocks[0]
    cdef Range channels = range_of(rest % job.blocks[0], job.block[0], job.out.shape[1])
    cdef Range rows = range_of(task // job.blocks[2] % job.blocks[1], job.block[1], job.down.length)
    cdef Range cols = range_of(task % job.blocks[2], job.block[2], job.across.length)
    cdef int64_t count = channels.stop - channels.start
    cdef const char* columns = (job.columns.data + n * job.columns.stride[0]
                                + channels.start * job.columns.stride[1])
    cdef char* image = (job.out.data + n * job.out.stride[0] + channels.start * job.out.stride[1]
                        + rows.start * job.out.stride[2] + cols.start * job.out.stride[3])
    if job.columns.kind == FLOAT32:
        fold_block(job, worker, <const float*>columns, image, count, rows, cols)
    elif job.columns.kind == FLOAT64:
        fold_block(job, worker, <const double*>columns, image, count, rows, cols)
    elif job.columns.kind == FLOAT16:
        fold_block(job, worker, <const half*>columns, image, count, rows, cols)
    else:
        fold_block(job, worker, <const bfloat*>columns, image, count, rows, cols)


def fold(cnp.ndarray columns, cnp.ndarray out, down, across, int threads):
    """Fill out from the columns; see the Fold structure."""
    cdef Fold job
    cdef int axis
    cdef int64_t capacity = FOLD_PIXELS, tasks
    job.columns, job.out = view_of(columns), view_of(out)
    job.down, job.across = window_of(down), window_of(across)
    assert are_columns(&job.columns, &job.down, &job.across) and job.out.kind == job.columns.kind
    assert job.out.shape[2] == job.down.length and job.out.shape[3] == job.across.length
    tasks = job.out.shape[0]
    for axis in range(2, -1, -1):
        job.block[axis] = even_share(job.out.shape[axis + 1], capacity, 1)
        job.blocks[axis] = ceil_div(job.out.shape[axis + 1], job.block[axis])
        capacity //= job.block[axis] + (row_padding(&job, job.block[2]) if axis == 2 else 0)
        tasks *= job.blocks[axis]
    run_tasks(fold_task, &job, tasks, threads, sizeof(Block))
