"""A blocked copy between two strided arrays of one shape, and a magnitude scan of one array.

Axes are sorted by the target's strides, and merged where both arrays allow it. The target's fastest
axis and the source's fastest axis are then split into 2-D blocks that fit the L1 cache.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset
from libcpp.atomic cimport atomic

from base.casts cimport cast_block, narrow, widen
from base.copies cimport copy_2d, read_block, view2d, write_block
from base.numbers cimport ceil_div, clip, magnitude
from base.shuffles cimport copy_any_2d
from base.tasks cimport Worker, per_task, run_tasks
from base.types cimport FLOAT32, FLOAT64, real, word
from base.views cimport View, View2D, elements_of
from cann_ops._core.runtime.routines cimport routines
from simd.tuning cimport COPY_BLOCK_LINES, COPY_TASK_BYTES, MIN_BLOCK_ROWS, SHORT_RUN
from simd.vectors cimport (
    BYTES, CACHE_LINE, CacheLine, Mask, Vec, absolute, bitmask, lanes, load, swap_bytes
)

cdef enum:
    ANY_RANK = 66  # NumPy's limit, plus the two axes of a block

cdef enum Change:
    NOTHING, CAST, SWAP, SCAN  # what happens to each element

cdef struct Dim:
    int64_t count
    int64_t target  # strides
    int64_t source

cdef struct Copy:
    View target  # only the address and the type
    View source
    Change change
    int64_t itemsize
    int rank
    Dim axis[ANY_RANK]  # fastest first: 0 is a block's columns and 1 its rows
    int64_t block[2]
    int64_t blocks
    int64_t blocks_per_task
    double limit  # for SCAN
    atomic[int]* exceeded


cdef void swap_words(word* words, int64_t count) noexcept nogil:
    """Swap bytes in whole vectors, which may run past the last word."""
    cdef int64_t i, width = BYTES // sizeof(word)
    for i in range(ceil_div(count, width)):
        swap_bytes(words + i * width)


cdef void scan_block(const Copy* job, View2D source, int64_t* size, real* buffer) noexcept nogil:
    cdef Vec[real] limit = Vec[real](job.limit)
    cdef Mask[real] within = limit == limit
    cdef int64_t count = size[0] * size[1], i
    cdef bint doubles = real is double
    cdef const real* values = <const real*>source.data
    if (job.source.kind != (FLOAT64 if doubles else FLOAT32) or source.col != sizeof(real)
            or size[1] > 1 or count % lanes(buffer)):
        values = buffer
        read_block(view2d(buffer, sizeof(real) * size[0], sizeof(real)), doubles, source,
                   &job.source, size[1], size[0])
        memset(buffer + count, 0, -<size_t>count * sizeof(real) % BYTES)
    for i in range(ceil_div(count, lanes(buffer))):
        within = within & (absolute(load(values + i * lanes(buffer))) < limit)
    if bitmask(~within):
        job.exceeded.store(True)


cdef void copy_block(const Copy* job, int64_t index) noexcept nogil:
    cdef View2D target = view2d(job.target.data, job.axis[1].target, job.axis[0].target)
    cdef View2D source = view2d(job.source.data, job.axis[1].source, job.axis[0].source)
    cdef CacheLine buffer[COPY_BLOCK_LINES]
    cdef int64_t size[2]
    cdef int64_t count, at
    cdef View2D staged
    cdef int axis
    for axis in range(job.rank):
        count = job.axis[axis].count
        if axis < 2:
            count = ceil_div(count, job.block[axis])
        index, at = index // count, index % count
        if axis < 2:
            at *= job.block[axis]
            size[axis] = min(job.block[axis], job.axis[axis].count - at)
        target.data += at * job.axis[axis].target
        source.data += at * job.axis[axis].source
    if job.change == SCAN and job.itemsize == 8:
        scan_block(job, source, size, <double*>buffer)
    elif job.change == SCAN:
        scan_block(job, source, size, <float*>buffer)
    elif job.change == CAST:
        staged = view2d(buffer, 4 * size[0], 4)
        read_block(staged, False, source, &job.source, size[1], size[0])
        write_block(staged, False, target, &job.target, size[1], size[0])
    elif job.change == SWAP:
        staged = view2d(buffer, job.itemsize * size[0], job.itemsize)
        copy_2d(staged, source, size[1], size[0], job.itemsize)
        if job.itemsize == 2:
            swap_words(<uint16_t*>buffer, size[0] * size[1])
        elif job.itemsize == 4:
            swap_words(<uint32_t*>buffer, size[0] * size[1])
        else:
            swap_words(<uint64_t*>buffer, size[0] * size[1])
        copy_2d(target, staged, size[1], size[0], job.itemsize)
    else:
        copy_2d(target, source, size[1], size[0], job.itemsize)


cdef void copy_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Copy* job = <const Copy*>context
    cdef int64_t index, start = task * job.blocks_per_task
    for index in range(start, min(start + job.blocks_per_task, job.blocks)):
        if job.change == SCAN and job.exceeded.load():
            return
        copy_block(job, index)


cdef void sort_axes(Copy* job, cnp.ndarray target, cnp.ndarray source) noexcept:
    cdef Dim dim
    cdef int axis, place
    job.rank = 0
    for axis in range(cnp.PyArray_NDIM(target)):
        dim = Dim(cnp.PyArray_DIM(target, axis), cnp.PyArray_STRIDE(target, axis),
                  cnp.PyArray_STRIDE(source, axis))
        if dim.count == 1 or (job.change == SCAN and dim.source == 0):
            continue
        if dim.target < 0:
            job.target.data += (dim.count - 1) * dim.target
            job.source.data += (dim.count - 1) * dim.source
            dim.target, dim.source = -dim.target, -dim.source
        place = job.rank
        while place > 0 and job.axis[place - 1].target > dim.target:
            job.axis[place] = job.axis[place - 1]
            place -= 1
        job.axis[place] = dim
        job.rank += 1


cdef void remove_axis(Copy* job, int axis) noexcept:
    job.rank -= 1
    for axis in range(axis, job.rank):
        job.axis[axis] = job.axis[axis + 1]


cdef int64_t row_cost(const Copy* job, int axis) noexcept:
    """Rank an axis as a block's rows. The source's fastest is best, unless it is very short."""
    cdef int64_t stride = magnitude(job.axis[axis].source), count = job.axis[axis].count
    cdef int64_t across = magnitude(job.axis[0].source)
    if stride == 0 or stride >= across:
        return 2 * across
    return across if count < MIN_BLOCK_ROWS and count * stride != across else stride


cdef void choose_block_axes(Copy* job) noexcept:
    cdef Dim* inner
    cdef int axis, fastest = 1
    for axis in range(job.rank - 1, 0, -1):
        inner = &job.axis[axis - 1]
        if (job.axis[axis].target == inner.count * inner.target
                and job.axis[axis].source == inner.count * inner.source):
            inner.count *= job.axis[axis].count
            remove_axis(job, axis)
    inner = &job.axis[0]
    if (job.rank > 2 and job.change == NOTHING and inner.target == inner.source == job.itemsize
            and inner.count * job.itemsize <= SHORT_RUN):
        job.itemsize *= inner.count
        remove_axis(job, 0)
    while job.rank < 2:
        job.axis[job.rank] = Dim(1, 0, 0)
        job.rank += 1
    for axis in range(2, job.rank):
        if row_cost(job, axis) < row_cost(job, fastest):
            fastest = axis
    job.axis[1], job.axis[fastest] = job.axis[fastest], job.axis[1]


cdef void choose_blocks(Copy* job, int threads) noexcept:
    cdef int64_t itemsize = 4 if job.change == CAST else job.itemsize
    if job.change == SCAN:
        itemsize = max(itemsize, 4)
    cdef int64_t capacity = max(1, COPY_BLOCK_LINES * CACHE_LINE // itemsize)
    cdef int64_t cols = job.axis[0].count, rows = job.axis[1].count
    cdef int axis
    if rows > 1 and 0 < magnitude(job.axis[1].source) < magnitude(job.axis[0].source):
        # Shape a transposing block so that it uses whole cache lines of both arrays.
        job.block[0] = clip(capacity // min(rows, max(4, 4 * CACHE_LINE // itemsize)), 1, cols)
    else:
        if job.change == NOTHING:
            capacity = max(1, COPY_TASK_BYTES // itemsize)
        job.block[0] = min(capacity, cols)
    job.block[1] = clip(capacity // job.block[0], 1, rows)
    job.blocks = ceil_div(cols, job.block[0]) * ceil_div(rows, job.block[1])
    for axis in range(2, job.rank):
        job.blocks *= job.axis[axis].count
    job.blocks_per_task = per_task(
        job.blocks, COPY_TASK_BYTES // (job.block[0] * job.block[1] * itemsize), threads)


cdef int run_blocks(Copy* job, cnp.ndarray target, cnp.ndarray source, int threads) except -1:
    sort_axes(job, target, source)
    choose_block_axes(job)
    choose_blocks(job, threads)
    return run_tasks(copy_task, job, ceil_div(job.blocks, job.blocks_per_task), threads, 0)


def copy(cnp.ndarray target not None, cnp.ndarray source not None, str change, int threads):
    """Copy between non-empty arrays of one shape that do not overlap.

    `change` is "nothing", "swap" for the other byte order, or "cast", which goes through float32.
    """
    cdef Copy job
    job.target, job.source = elements_of(target), elements_of(source)
    job.change = CAST if change == "cast" else SWAP if change == "swap" else NOTHING
    assert cnp.PyArray_SAMESHAPE(target, source) and cnp.PyArray_SIZE(target)
    assert job.change == CAST or job.target.itemsize == job.source.itemsize
    job.itemsize = job.target.itemsize
    run_blocks(&job, target, source, threads)


def is_below(cnp.ndarray array not None, double limit, int threads):
    """Whether every magnitude in a non-empty, native-endian array is below the limit. NaN fails.

    Types of up to four bytes are compared as float32.
    """
    cdef Copy job
    cdef atomic[int] exceeded
    assert cnp.PyArray_SIZE(array) and cnp.PyArray_ISNOTSWAPPED(array)
    exceeded.store(False)
    job.target = job.source = elements_of(array)
    job.change, job.itemsize, job.limit, job.exceeded = SCAN, job.source.itemsize, limit, &exceeded
    run_blocks(&job, array, array, threads)
    return not exceeded.load()


def register():
    routines.copy_2d, routines.cast_block = copy_any_2d, cast_block
    routines.widen, routines.narrow = widen, narrow
