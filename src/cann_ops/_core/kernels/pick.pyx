"""Copying by an index for each axis: out[i, j, ...] = x[a[i], b[j], ...].

Every row picks its pixels from the same offsets, which a task works out once for its tile of the
row. Where 16 bytes of the result come from a few windows of 16 bytes, shuffles make them at once.
"""

from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memset

from base.copies cimport copy_rows
from base.numbers cimport Range, ceil_div, even_share, range_of
from base.tasks cimport Worker, per_task, run_tasks
from cann_ops._core.runtime.dispatch cimport kernels
from plan.calls cimport PickCall, PickedAxes
from separable.extents cimport Extent, Place
from separable.pixels cimport pick_pixels
from simd.tuning cimport PICKED_BYTES, PICK_TASK_BYTES
from simd.vectors cimport LOOKS_UP, WINDOW, Window, look_up, prefetch

cdef enum:
    MAX_WINDOWS = 4
    ROWS_TO_REPAY = 16  # finding the windows, for each byte of a pixel

cdef struct Job:
    const char* x
    char* out
    const PickedAxes* outer
    const PickedAxes* inner
    int64_t pixel  # bytes
    int64_t step  # between pixels in out
    bint plain  # whether a row is consecutive in both arrays
    int64_t tile  # pixels
    int64_t rows_per_task


cdef inline int64_t offset_at(const PickedAxes* axes, int axis, int64_t i) noexcept nogil:
    return (axes.index[axis][i] if axes.index[axis] else i) * axes.loops.axis[axis].step.x


cdef Place place_of(const PickedAxes* axes, int rank, int64_t index) noexcept nogil:
    """Within the first `rank` axes."""
    cdef Place at = Place(0, 0, 0)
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
        base = place_of(axes, last, run).x
        for i in range(max(pixels.start - run * length, 0),
                       min(pixels.stop - run * length, length)):
            offsets[run * length + i - pixels.start] = base + offset_at(axes, last, i)


cdef int find_windows(
    Window* windows, const int64_t* offsets, int64_t count, int64_t pixel, int most
) noexcept nogil:
    """How many windows each block of the tile takes, or 0 if more than `most`."""
    cdef int64_t source[WINDOW]
    cdef int64_t i, block, at, byte, low = INT64_MAX, stop = -INT64_MAX, nbytes = count * pixel
    cdef Window* window
    cdef int k, needed = 0
    for i in range(count):
        low, stop = min(low, offsets[i]), max(stop, offsets[i] + pixel)
    if stop - low < WINDOW or nbytes < WINDOW:
        return 0
    for block in range(ceil_div(nbytes, WINDOW)):
        at = min(block * WINDOW, nbytes - WINDOW)
        at, byte, low = at // pixel, at % pixel, INT64_MAX
        for i in range(WINDOW):
            source[i] = offsets[at] + byte
            low = min(low, source[i])
            byte += 1
            if byte == pixel:
                at, byte = at + 1, 0
        for k in range(most):
            window = &windows[block * MAX_WINDOWS + k]
            window.at = min(low, stop - WINDOW)  # which keeps the load within the row
            memset(window.place, 255, WINDOW)
            if low == INT64_MAX:
                continue
            needed, low = max(needed, k + 1), INT64_MAX
            for i in range(WINDOW):
                if source[i] < window.at + WINDOW:
                    window.place[i], source[i] = source[i] - window.at, INT64_MAX
                low = min(low, source[i])
        if low != INT64_MAX:
            return 0
    return needed


cdef inline void shuffle_row(
    char* target, const char* source, const Window* windows, int64_t nbytes, int64_t ahead,
    const int count
) noexcept nogil:
    """The last block overlaps the one before."""
    cdef int64_t at = 0
    while at < nbytes - WINDOW:
        prefetch(source + windows.at, ahead)
        look_up(target + at, source, windows, count)
        at, windows = at + WINDOW, windows + MAX_WINDOWS
    look_up(target + nbytes - WINDOW, source, windows, count)


cdef void pick_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef int64_t row, ahead, tiles = ceil_div(job.inner.loops.count, job.tile)
    cdef Range pixels = range_of(task % tiles, job.tile, job.inner.loops.count)
    cdef Range rows = range_of(task // tiles, job.rows_per_task, job.outer.loops.count)
    cdef int64_t count = pixels.stop - pixels.start, nbytes = count * job.pixel
    cdef int64_t* offsets = <int64_t*>worker.scratch
    cdef Window* windows = <Window*>(offsets + job.tile)
    cdef char* out = job.out + pixels.start * job.step
    cdef bint dense = job.step == job.pixel
    cdef Place before, at, after = place_of(job.outer, job.outer.loops.rank, rows.start)
    cdef int used = 0
    if not job.plain:
        find_offsets(job.inner, pixels, offsets)
        if (LOOKS_UP and dense and job.pixel < 8
                and rows.stop - rows.start >= ROWS_TO_REPAY * job.pixel):
            used = find_windows(windows, offsets, count, job.pixel,
                                MAX_WINDOWS if job.pixel < 4 else 2)
    at = after
    for row in range(rows.start, rows.stop):
        before, at = at, after
        after = place_of(job.outer, job.outer.loops.rank, min(row + 1, rows.stop - 1))
        ahead = after.x - at.x
        if job.plain:
            copy_rows(out + at.out, 0, job.x + at.x + pixels.start * job.pixel, 0, 1, nbytes)
        elif dense and row > rows.start and at.x == before.x:
            copy_rows(out + at.out, 0, out + before.out, 0, 1, nbytes)
        elif used == 1:
            shuffle_row(out + at.out, job.x + at.x, windows, nbytes, ahead, 1)
        elif used == 2:
            shuffle_row(out + at.out, job.x + at.x, windows, nbytes, ahead, 2)
        elif used:
            shuffle_row(out + at.out, job.x + at.x, windows, nbytes, ahead, MAX_WINDOWS)
        else:
            pick_pixels(out + at.out, job.step, job.x + at.x, offsets, count, job.pixel)


cdef int pick(const PickCall* call, int threads) except -1:
    cdef Job job
    cdef const Extent* last = &call.inner.loops.axis[call.inner.loops.rank - 1]
    cdef int64_t span, tiles
    job.x, job.out, job.pixel, job.step = call.x, call.out, call.pixel, last.step.out
    job.outer, job.inner = &call.outer, &call.inner
    job.plain = (job.inner.loops.rank == 1 and job.inner.index[0] == NULL
                 and last.step.x == job.step == job.pixel)
    job.tile = even_share(job.inner.loops.count, PICKED_BYTES // job.pixel, 1)
    tiles, span = ceil_div(job.inner.loops.count, job.tile), job.tile * job.pixel
    job.rows_per_task = PICK_TASK_BYTES // (span + 64)
    if threads > 1:
        # Fewer tasks than is usual, since each must find its offsets.
        job.rows_per_task = per_task(4 * job.outer.loops.count * tiles, job.rows_per_task, threads)
    return run_tasks(
        pick_task, &job, tiles * ceil_div(job.outer.loops.count, job.rows_per_task), threads,
        job.tile * sizeof(int64_t) + ceil_div(span, WINDOW) * MAX_WINDOWS * sizeof(Window))


def register():
    kernels.pick = pick
