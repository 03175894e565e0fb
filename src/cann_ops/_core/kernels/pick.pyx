"""Copying by an index for each axis: out[i, j, ...] = x[a[i], b[j], ...].

Every row picks its pixels from the same offsets, which a task computes once for its tile. Where
each 16 bytes of output come from a few 16-byte loads, byte shuffles replace the single moves.
"""

from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memset

from base.copies cimport copy_rows
from base.numbers cimport Range, ceil_div, even_share, range_of
from base.picks cimport pick_elements
from base.tasks cimport Worker, per_task, run_tasks
from cann_ops._core.runtime.dispatch cimport kernels
from plan.calls cimport PickCall, PickedAxes
from separable.loops cimport Dim, Offsets
from simd.tuning cimport PICKED_BYTES, PICK_TASK_BYTES
from simd.vectors cimport HAS_BYTE_SHUFFLE, SHUFFLE_BYTES, ByteShuffle, prefetch, shuffle_bytes

cdef enum:
    MAX_SHUFFLES = 4
    ROWS_TO_REPAY = 16  # rows, for each byte of a pixel, that make building shuffles worthwhile

cdef struct Job:
    const char* x
    char* out
    const PickedAxes* outer
    const PickedAxes* inner
    int64_t pixel  # bytes
    int64_t step  # bytes between pixels in out
    bint plain  # whether a row is contiguous in both arrays
    int64_t tile  # pixels in a tile
    int64_t rows_per_task


cdef inline int64_t offset_at(const PickedAxes* axes, int axis, int64_t i) noexcept nogil:
    return (axes.index[axis][i] if axes.index[axis] else i) * axes.loops.axis[axis].step.x


cdef Offsets offsets_at(const PickedAxes* axes, int rank, int64_t index) noexcept nogil:
    """The offsets of a flat index into the first `rank` axes."""
    cdef Offsets at = Offsets(0, 0, 0)
    cdef int64_t i
    cdef int axis
    for axis in range(rank - 1, -1, -1):
        index, i = index // axes.loops.axis[axis].length, index % axes.loops.axis[axis].length
        at.x += offset_at(axes, axis, i)
        at.out += i * axes.loops.axis[axis].step.out
    return at


cdef void find_offsets(const PickedAxes* axes, Range pixels, int64_t* offsets) noexcept nogil:
    cdef int last = axes.loops.rank - 1
    cdef int64_t run, i, base, length = axes.loops.axis[last].length
    for run in range(pixels.start // length, ceil_div(pixels.stop, length)):
        base = offsets_at(axes, last, run).x
        for i in range(max(pixels.start - run * length, 0),
                       min(pixels.stop - run * length, length)):
            offsets[run * length + i - pixels.start] = base + offset_at(axes, last, i)


cdef int build_shuffles(
    ByteShuffle* shuffles, const int64_t* offsets, int64_t count, int64_t pixel, int most
) noexcept nogil:
    """Build each output block's shuffles. Return how many a block needs, or 0 if over `most`."""
    cdef int64_t source[SHUFFLE_BYTES]
    cdef int64_t i, block, at, byte, low = INT64_MAX, stop = -INT64_MAX, nbytes = count * pixel
    cdef ByteShuffle* shuffle
    cdef int k, needed = 0
    for i in range(count):
        low, stop = min(low, offsets[i]), max(stop, offsets[i] + pixel)
    if stop - low < SHUFFLE_BYTES or nbytes < SHUFFLE_BYTES:
        return 0
    for block in range(ceil_div(nbytes, SHUFFLE_BYTES)):
        at = min(block * SHUFFLE_BYTES, nbytes - SHUFFLE_BYTES)
        at, byte, low = at // pixel, at % pixel, INT64_MAX
        for i in range(SHUFFLE_BYTES):
            source[i] = offsets[at] + byte
            low = min(low, source[i])
            byte += 1
            if byte == pixel:
                at, byte = at + 1, 0
        for k in range(most):
            shuffle = &shuffles[block * MAX_SHUFFLES + k]
            shuffle.at = min(low, stop - SHUFFLE_BYTES)  # The load must stay within the row.
            memset(shuffle.index, 255, SHUFFLE_BYTES)
            if low == INT64_MAX:
                continue
            needed, low = max(needed, k + 1), INT64_MAX
            for i in range(SHUFFLE_BYTES):
                if source[i] < shuffle.at + SHUFFLE_BYTES:
                    shuffle.index[i], source[i] = source[i] - shuffle.at, INT64_MAX
                low = min(low, source[i])
        if low != INT64_MAX:
            return 0
    return needed


cdef inline void shuffle_row(
    char* target, const char* source, const ByteShuffle* shuffles, int64_t nbytes, int64_t ahead,
    const int count
) noexcept nogil:
    """The last block overlaps the previous one."""
    cdef int64_t at = 0
    while at < nbytes - SHUFFLE_BYTES:
        prefetch(source + shuffles.at, ahead)
        shuffle_bytes(target + at, source, shuffles, count)
        at, shuffles = at + SHUFFLE_BYTES, shuffles + MAX_SHUFFLES
    shuffle_bytes(target + nbytes - SHUFFLE_BYTES, source, shuffles, count)


cdef void pick_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef int64_t row, ahead, tiles = ceil_div(job.inner.loops.count, job.tile)
    cdef Range pixels = range_of(task % tiles, job.tile, job.inner.loops.count)
    cdef Range rows = range_of(task // tiles, job.rows_per_task, job.outer.loops.count)
    cdef int64_t count = pixels.stop - pixels.start, nbytes = count * job.pixel
    cdef int64_t* offsets = <int64_t*>worker.scratch
    cdef ByteShuffle* shuffles = <ByteShuffle*>(offsets + job.tile)
    cdef char* out = job.out + pixels.start * job.step
    cdef bint dense = job.step == job.pixel
    cdef Offsets before, at, after = offsets_at(job.outer, job.outer.loops.rank, rows.start)
    cdef int used = 0
    if not job.plain:
        find_offsets(job.inner, pixels, offsets)
        if (HAS_BYTE_SHUFFLE and dense and job.pixel < 8
                and rows.stop - rows.start >= ROWS_TO_REPAY * job.pixel):
            used = build_shuffles(shuffles, offsets, count, job.pixel,
                                  MAX_SHUFFLES if job.pixel < 4 else 2)
    at = after
    for row in range(rows.start, rows.stop):
        before, at = at, after
        after = offsets_at(job.outer, job.outer.loops.rank, min(row + 1, rows.stop - 1))
        ahead = after.x - at.x
        if job.plain:
            copy_rows(out + at.out, 0, job.x + at.x + pixels.start * job.pixel, 0, 1, nbytes)
        elif dense and row > rows.start and at.x == before.x:
            copy_rows(out + at.out, 0, out + before.out, 0, 1, nbytes)
        elif used == 1:
            shuffle_row(out + at.out, job.x + at.x, shuffles, nbytes, ahead, 1)
        elif used == 2:
            shuffle_row(out + at.out, job.x + at.x, shuffles, nbytes, ahead, 2)
        elif used:
            shuffle_row(out + at.out, job.x + at.x, shuffles, nbytes, ahead, MAX_SHUFFLES)
        else:
            pick_elements(out + at.out, job.step, job.x + at.x, offsets, count, job.pixel, NULL,
                          NULL)


cdef int pick(const PickCall* call, int threads) except -1:
    cdef Job job
    cdef const Dim* last = &call.inner.loops.axis[call.inner.loops.rank - 1]
    cdef int64_t span, tiles
    job.x, job.out, job.pixel, job.step = call.x, call.out, call.pixel, last.step.out
    job.outer, job.inner = &call.outer, &call.inner
    job.plain = (job.inner.loops.rank == 1 and job.inner.index[0] == NULL
                 and last.step.x == job.step == job.pixel)
    job.tile = even_share(job.inner.loops.count, PICKED_BYTES // job.pixel, 1)
    tiles, span = ceil_div(job.inner.loops.count, job.tile), job.tile * job.pixel
    job.rows_per_task = PICK_TASK_BYTES // (span + 64)
    if threads > 1:
        # Use fewer tasks than usual, since each must compute its own offsets.
        job.rows_per_task = per_task(4 * job.outer.loops.count * tiles, job.rows_per_task, threads)
    cdef int64_t shuffles = ceil_div(span, SHUFFLE_BYTES) * MAX_SHUFFLES
    return run_tasks(pick_task, &job, tiles * ceil_div(job.outer.loops.count, job.rows_per_task),
                     threads, job.tile * sizeof(int64_t) + shuffles * sizeof(ByteShuffle))


def register():
    kernels.pick = pick
