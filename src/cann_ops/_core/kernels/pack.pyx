"""pack: the result is a matrix, and each input is a strip of its columns.

The matrix is split into cache-sized blocks. Within a block the strips are copied one by one, each
with moves of its own width. The loops over the inputs are compiled too, as there may be thousands.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t, uint8_t

from base.copies cimport copy_2d, copy_rows, subview, view2d
from base.numbers cimport Range, ceil_div, even_share, range_of
from base.shuffles cimport interleave_rows
from base.streams cimport (
    PIECE_BYTES, Stream, close_stream, finish_piece, open_stream, start_piece, stream_row
)
from base.tasks cimport Worker, per_task, run_tasks
from base.views cimport View2D
from simd.tuning cimport (
    COPY_TASK_BYTES, PACK_BLOCK_BYTES, PACK_BLOCK_ROWS, PIECE_LINES, SMALL_ARRAY, TRANSPOSED_STRIPS,
    WIDE_STRIP
)
from simd.vectors cimport BYTES, SHUFFLE_BYTES, CacheLine

cdef struct Strip:
    View2D source  # its data is NULL if the input needs a cast or is not a strided matrix
    int64_t start
    int64_t stop

cdef struct Pack:
    Strip* strips
    int64_t count
    View2D out
    int64_t rows
    int64_t cols
    int64_t itemsize
    int64_t word_size  # in bytes, if all strips are dense and one such word wide, else 0
    bint streams
    int64_t block_rows
    int64_t block_cols
    int64_t blocks
    int64_t blocks_per_task


cdef void transpose_block(const Pack* job, View2D target, Range rows, Range cols) noexcept nogil:
    """Interleave many strips: copy each into a row of a buffer, then transpose the buffer."""
    cdef CacheLine buffer[PIECE_LINES]
    cdef int64_t height = rows.stop - rows.start, each = job.word_size // job.itemsize, i
    cdef int64_t first = cols.start // each, count = (cols.stop - cols.start) // each
    cdef int64_t nbytes = height * job.word_size
    for i in range(count):
        copy_rows(<char*>buffer + i * nbytes, 0,
                  job.strips[first + i].source.data + rows.start * job.word_size, 0, 1, nbytes)
    copy_2d(view2d(target.data, target.row, job.word_size), view2d(buffer, job.word_size, nbytes),
            height, count, job.word_size)


cdef void interleave_block(const Pack* job, char* target, Range rows) noexcept nogil:
    cdef char* sources[4]
    cdef int64_t way, height = rows.stop - rows.start
    for way in range(job.count):
        sources[way] = job.strips[way].source.data + rows.start * job.word_size
    if job.word_size == 1:
        interleave_rows(<uint8_t*>target, sources, height, job.count)
    elif job.word_size == 2:
        interleave_rows(<uint16_t*>target, sources, height, job.count)
    elif job.word_size == 4:
        interleave_rows(<uint32_t*>target, sources, height, job.count)
    else:
        interleave_rows(<uint64_t*>target, sources, height, job.count)


cdef inline void copy_strip(
    const Pack* job, View2D target, View2D source, int64_t rows, int64_t cols
) noexcept nogil:
    cdef int64_t row, nbytes = cols * job.itemsize
    if job.streams and nbytes > PACK_BLOCK_BYTES and source.col == job.itemsize:
        for row in range(rows):
            stream_row(target.data + row * target.row, source.data + row * source.row, nbytes)
        return
    copy_2d(target, source, rows, cols, job.itemsize)


cdef void pack_block(const Pack* job, View2D target, Range rows, Range cols) noexcept nogil:
    """`target` points to the block's first element."""
    cdef int64_t low = 0, high = job.count - 1, middle, start, stop
    cdef const Strip* strip
    if job.word_size and job.count > 4:
        transpose_block(job, target, rows, cols)
        return
    if job.word_size and (rows.stop - rows.start) * job.word_size >= BYTES:
        interleave_block(job, target.data, rows)
        return
    while low < high:
        middle = (low + high) // 2
        if job.strips[middle].stop <= cols.start:
            low = middle + 1
        else:
            high = middle
    strip = job.strips + low
    while strip < job.strips + job.count and strip.start < cols.stop:
        start, stop = max(strip.start, cols.start), min(strip.stop, cols.stop)
        if strip.source.data != NULL:
            copy_strip(job, subview(target, 0, start - cols.start),
                       subview(strip.source, rows.start, start - strip.start),
                       rows.stop - rows.start, stop - start)
        strip += 1


cdef void pack_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Pack* job = <const Pack*>context
    cdef Range blocks = range_of(task, job.blocks_per_task, job.blocks)
    cdef int64_t index, across = ceil_div(job.cols, job.block_cols)
    cdef Stream pieces
    cdef int64_t nbytes
    cdef Range rows, cols
    cdef View2D target
    open_stream(&pieces)
    for index in range(blocks.start, blocks.stop):
        rows = range_of(index // across, job.block_rows, job.rows)
        cols = range_of(index % across, job.block_cols, job.cols)
        target = subview(job.out, rows.start, cols.start)
        nbytes = (rows.stop - rows.start) * job.out.row
        if job.streams and across == 1 and nbytes <= PIECE_BYTES:
            target.data = start_piece(&pieces, target.data)
            pack_block(job, target, rows, cols)
            finish_piece(&pieces, nbytes)
        else:
            pack_block(job, target, rows, cols)
    if job.streams:
        close_stream(&pieces)


cdef bint merge_axes(cnp.ndarray array, int start, int stop, int64_t* stride) noexcept:
    """Find the one stride that steps through these axes, if there is one."""
    cdef int64_t count = 1
    cdef int axis
    stride[0] = cnp.PyArray_ITEMSIZE(array)
    for axis in range(stop - 1, start - 1, -1):
        if cnp.PyArray_DIM(array, axis) == 1:
            continue
        if count == 1:
            stride[0] = cnp.PyArray_STRIDE(array, axis)
        elif cnp.PyArray_STRIDE(array, axis) != count * stride[0]:
            return False
        count *= cnp.PyArray_DIM(array, axis)
    return True


cdef bint as_view2d(cnp.ndarray array, int axis, View2D* result) noexcept:
    result.data = cnp.PyArray_BYTES(array)
    return (merge_axes(array, 0, axis, &result.row)
            and merge_axes(array, axis, cnp.PyArray_NDIM(array), &result.col))


cdef inline int64_t elements_from(cnp.ndarray array, int start) noexcept:
    cdef int64_t count = 1
    cdef int axis
    for axis in range(start, cnp.PyArray_NDIM(array)):
        count *= cnp.PyArray_DIM(array, axis)
    return count


cdef int64_t common_word_size(const Pack* job) noexcept:
    cdef int64_t i, width = job.strips[0].stop * job.itemsize
    cdef const Strip* strip
    if job.count < 2 or width not in (1, 2, 4, 8):
        return 0
    if job.count > 4 and min(job.count, job.rows) * width < SHUFFLE_BYTES:
        return 0
    for i in range(job.count):
        strip = &job.strips[i]
        if (strip.source.data == NULL or (strip.stop - strip.start) * job.itemsize != width
                or strip.source.row != width or strip.source.col != job.itemsize):
            return 0
    return width


cdef void choose_blocks(Pack* job, int threads) noexcept:
    cdef bint wide = job.cols * job.itemsize >= job.count * WIDE_STRIP
    cdef int64_t capacity = (COPY_TASK_BYTES if wide else PACK_BLOCK_BYTES) // job.itemsize
    cdef int64_t min_rows = 1 if wide else min(job.rows, <int64_t>PACK_BLOCK_ROWS)
    job.block_cols = even_share(job.cols, capacity // min_rows, 1)
    if job.word_size and job.count > 4:
        capacity = PIECE_BYTES // job.itemsize
        job.block_cols = even_share(job.count, TRANSPOSED_STRIPS, 1) * job.word_size // job.itemsize
    job.block_rows = capacity // job.block_cols
    job.blocks = ceil_div(job.rows, job.block_rows) * ceil_div(job.cols, job.block_cols)
    job.blocks_per_task = per_task(job.blocks, COPY_TASK_BYTES // (capacity * job.itemsize),
                                   threads)


cdef bint equal_types(cnp.ndarray a, cnp.ndarray b) noexcept:
    """Equal dtypes are often distinct objects; each unpickled array has its own, for example."""
    cdef int number = cnp.PyArray_TYPE(a)
    if cnp.PyArray_DESCR(a) == cnp.PyArray_DESCR(b):
        return True
    if number == cnp.PyArray_TYPE(b) and (cnp.PyArray_ISNUMBER(a) or cnp.PyArray_ISUSERDEF(a)):
        return cnp.PyArray_ISNOTSWAPPED(a) == cnp.PyArray_ISNOTSWAPPED(b)
    return cnp.PyArray_EquivArrTypes(a, b)


cdef void copy_axes(
    char* target, const int64_t* steps, const char* source, cnp.ndarray array, int axis
) noexcept:
    """Copy recursively over the axes from `axis` on, of which there must be at least two."""
    cdef int64_t i, length = cnp.PyArray_DIM(array, axis), step = cnp.PyArray_STRIDE(array, axis)
    if axis + 2 < cnp.PyArray_NDIM(array):
        for i in range(length):
            copy_axes(target + i * steps[axis], steps, source + i * step, array, axis + 1)
    else:
        copy_2d(view2d(target, steps[axis], steps[axis + 1]),
                view2d(<char*>source, step, cnp.PyArray_STRIDE(array, axis + 1)), length,
                cnp.PyArray_DIM(array, axis + 1), cnp.PyArray_ITEMSIZE(array))


cdef int copy_small(
    const Pack* job, const Strip* strip, cnp.ndarray array, cnp.ndarray out, int axis
) except -1:
    """Fill the strip of a small input that needs a cast or is not a strided matrix."""
    cdef View2D source, target = subview(job.out, 0, strip.start)
    cdef int64_t steps[64]
    cdef int64_t step = job.itemsize
    cdef int a
    PyErr_CheckSignals()
    if not equal_types(array, out):
        if cnp.PyArray_ISBOOL(array):
            array = array.view("u1").astype(bool)  # ml_dtypes would convert the raw byte.
        array = array.astype(out.dtype, order="C")
    if as_view2d(array, axis, &source):
        copy_2d(target, source, job.rows, strip.stop - strip.start, job.itemsize)
        return 0
    for a in range(cnp.PyArray_NDIM(array) - 1, -1, -1):
        steps[a] = step = job.out.row if a == axis - 1 else step
        step *= cnp.PyArray_DIM(array, a)
    copy_axes(target.data, steps, cnp.PyArray_BYTES(array), array, 0)
    return 0


def pack(tuple arrays, cnp.ndarray out, int axis, bint streams, int threads):
    """Fill the dense, non-empty result, which must not overlap any input.

    The axes before `axis` are the matrix's rows. Returns (array, first column) for the large inputs
    that need a cast or are not strided matrices; the caller copies those.
    """
    cdef Pack job
    cdef Strip* strip
    cdef cnp.ndarray array
    cdef int64_t width, start = 0
    cdef bint any_matrix = False
    assert cnp.PyArray_IS_C_CONTIGUOUS(out) and cnp.PyArray_SIZE(out)
    deferred = []
    job.itemsize, job.count = cnp.PyArray_ITEMSIZE(out), 0
    job.cols = elements_from(out, axis)
    job.rows = elements_from(out, 0) // job.cols
    job.out = view2d(cnp.PyArray_BYTES(out), job.cols * job.itemsize, job.itemsize)
    job.strips = <Strip*>PyMem_Malloc(len(arrays) * sizeof(Strip))
    if job.strips == NULL:
        raise MemoryError
    try:
        for array in arrays:
            width = elements_from(array, axis)
            if width == 0:
                continue
            strip = &job.strips[job.count]
            strip.start, strip.stop = start, start + width
            if equal_types(array, out) and as_view2d(array, axis, &strip.source):
                any_matrix = True
            else:
                strip.source.data = NULL
            start += width
            job.count += 1
        assert start == job.cols
        job.word_size, job.streams = common_word_size(&job), streams
        choose_blocks(&job, threads)
        if any_matrix:
            run_tasks(pack_task, &job, ceil_div(job.blocks, job.blocks_per_task), threads, 0)
        strip = job.strips
        for array in arrays:
            if elements_from(array, axis) == 0:
                continue
            if strip.source.data == NULL:
                if job.rows * (strip.stop - strip.start) * job.itemsize <= SMALL_ARRAY:
                    copy_small(&job, strip, array, out, axis)
                else:
                    deferred.append((array, strip.start))
            strip += 1
    finally:
        PyMem_Free(job.strips)
    return deferred


def types_of(tuple arrays):
    """The distinct types of the arrays."""
    cdef cnp.ndarray array, other
    cdef list found = []
    for array in arrays:
        for other in found:
            if equal_types(array, other):
                break
        else:
            found.append(array)
    return [array.dtype for array in found]


def total_length(tuple arrays, Py_ssize_t axis, bint new_axis, bint one_type):
    """The total length along the axis, if all are plain arrays that fit together.

    Otherwise None, and the Python plan checks each array to report what is wrong.
    """
    cdef cnp.ndarray first, array
    cdef int64_t total = 0
    cdef int rank, other
    for item in arrays:
        if not cnp.PyArray_CheckExact(item):
            return None
    first = arrays[0]
    rank = cnp.PyArray_NDIM(first)
    if axis < 0:
        axis += rank
    if not new_axis and not 0 <= axis < rank:
        return None
    for array in arrays:
        if cnp.PyArray_NDIM(array) != rank or (one_type and not equal_types(array, first)):
            return None
        for other in range(rank):
            if ((new_axis or other != axis)
                    and cnp.PyArray_DIM(array, other) != cnp.PyArray_DIM(first, other)):
                return None
        if not new_axis and cnp.PyArray_DIM(array, axis) >= (1LL << 62) - total:
            return None
        total += 1 if new_axis else cnp.PyArray_DIM(array, axis)
    return total
