"""Copying by an index for each axis: out[i, j, ...] = x[a[i], b[j], ...].

Every row picks its pixels from the same offsets, which a task works out once for its tile of the
row. Where 16 bytes of the result come from a few windows of 16 bytes, shuffles make them at once.
"""

cimport numpy as cnp
from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memset

from base.copies cimport copy_rows
from base.numbers cimport Range, ceil_div, even_share, range_of
from base.tasks cimport Worker, per_task, run_tasks
from separable.extents cimport MAX_LOOPS, Extent, Place, Reach, extent_of, holds, no_reach, reached
from separable.pixels cimport pick_pixels
from separable.tables cimport numbers_of
from simd.tuning cimport PICKED_BYTES, PICK_TASK_BYTES
from simd.vectors cimport LOOKS_UP, WINDOW, Window, look_up, prefetch

cdef enum:
    MAX_WINDOWS = 4
    ROWS_TO_REPAY = 16  # finding the windows, for each byte of a pixel

cdef struct Axes:
    int rank
    int64_t count
    Extent extent[MAX_LOOPS]
    const int64_t* index[MAX_LOOPS]  # NULL for an untouched axis

cdef struct Job:
    const char* x
    char* out
    Axes outer
    Axes inner
    int64_t pixel  # bytes
    int64_t step  # between pixels in out
    bint plain  # whether a row is consecutive in both arrays
    int64_t tile  # pixels
    int64_t rows_per_task


cdef inline int64_t offset_at(const Axes* axes, int axis, int64_t i) noexcept nogil:
    return (axes.index[axis][i] if axes.index[axis] else i) * axes.extent[axis].step.x


cdef Place place_of(const Axes* axes, int rank, int64_t index) noexcept nogil:
    """Within the first `rank` axes."""
    cdef Place at = Place(0, 0, 0)
    cdef int64_t i
    cdef int axis
    for axis in range(rank - 1, -1, -1):
        index, i = index // axes.extent[axis].length, index % axes.extent[axis].length
        at.x += offset_at(axes, axis, i)
        at.out += i * axes.extent[axis].step.out
    return at


cdef void find_offsets(const Axes* axes, Range pixels, int64_t* offsets) noexcept nogil:
    cdef int last = axes.rank - 1
    cdef int64_t run, i, base, length = axes.extent[last].length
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
    cdef int64_t row, ahead, tiles = ceil_div(job.inner.count, job.tile)
    cdef Range pixels = range_of(task % tiles, job.tile, job.inner.count)
    cdef Range rows = range_of(task // tiles, job.rows_per_task, job.outer.count)
    cdef int64_t count = pixels.stop - pixels.start, nbytes = count * job.pixel
    cdef int64_t* offsets = <int64_t*>worker.scratch
    cdef Window* windows = <Window*>(offsets + job.tile)
    cdef char* out = job.out + pixels.start * job.step
    cdef bint dense = job.step == job.pixel
    cdef Place before, at, after = place_of(&job.outer, job.outer.rank, rows.start)
    cdef int used = 0
    if not job.plain:
        find_offsets(&job.inner, pixels, offsets)
        if (LOOKS_UP and dense and job.pixel < 8
                and rows.stop - rows.start >= ROWS_TO_REPAY * job.pixel):
            used = find_windows(windows, offsets, count, job.pixel,
                                MAX_WINDOWS if job.pixel < 4 else 2)
    at = after
    for row in range(rows.start, rows.stop):
        before, at = at, after
        after = place_of(&job.outer, job.outer.rank, min(row + 1, rows.stop - 1))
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


cdef const int64_t* indices_of(cnp.ndarray index) except NULL:
    assert cnp.PyArray_ISCARRAY_RO(index) and cnp.PyArray_NDIM(index) == 1
    assert cnp.PyArray_ISSIGNED(index) and cnp.PyArray_ITEMSIZE(index) == 8
    return <const int64_t*>cnp.PyArray_DATA(index)


cdef int read_axes(Axes* axes, tuple passes, indices, x, Reach* reach) except -1:
    cdef int64_t i, length
    cdef int k
    assert len(passes) <= MAX_LOOPS
    axes.rank, axes.count = len(passes), 1
    for k in range(axes.rank):
        extent, axis = passes[k]
        axes.extent[k], axes.index[k] = extent_of(extent, NULL), <int64_t*>NULL
        length = axes.extent[k].length
        axes.count *= length
        if axis is not None:
            assert len(indices[axis]) == length
            axes.index[k], length = indices_of(indices[axis]), x.shape[axis]
            for i in range(axes.extent[k].length):
                assert 0 <= axes.index[k][i] < length
        reached(axes.extent[k], length, reach)
    return 0


def survey(cnp.ndarray index not None, cnp.ndarray missing not None):
    """The range of results that are kept; whether any is not, and if its index counts up."""
    cdef const int64_t* values = indices_of(index)
    cdef int64_t i, start = 0, stop = cnp.PyArray_SIZE(index)
    cdef const double* lost = <const double*>numbers_of(missing, cnp.NPY_FLOAT64, stop)
    cdef bint drops = False, counts = True
    for i in range(stop):
        drops |= lost[i] != 0
    while start < stop and lost[start]:
        start += 1
    while start < stop and lost[stop - 1]:
        stop -= 1
    for i in range(start, stop):
        counts &= values[i] - (i - start) == values[start]
    return start, stop, drops, counts


def pick(cnp.ndarray x not None, indices, cnp.ndarray out not None, picking, int threads):
    """The arrays do not meet and are not empty. Every index is within its axis."""
    cdef Job job
    cdef Reach reach = no_reach()
    cdef int64_t span, tiles, itemsize = cnp.PyArray_ITEMSIZE(x)
    cdef int k
    job.x, job.out, job.pixel = cnp.PyArray_BYTES(x), cnp.PyArray_BYTES(out), picking.pixel
    read_axes(&job.outer, picking.outer, indices, x, &reach)
    read_axes(&job.inner, picking.inner, indices, x, &reach)
    assert job.inner.rank and itemsize == cnp.PyArray_ITEMSIZE(out) <= job.pixel <= PICKED_BYTES
    assert holds(x, reach.low.x, reach.high.x + job.pixel - itemsize)
    assert holds(out, reach.low.out, reach.high.out + job.pixel - itemsize)
    span = job.step = job.inner.extent[job.inner.rank - 1].step.out
    for k in range(job.inner.rank - 1, -1, -1):
        assert job.inner.extent[k].step.out == span
        span *= job.inner.extent[k].length
    job.plain = (job.inner.rank == 1 and job.inner.index[0] == NULL
                 and job.inner.extent[0].step.x == job.step == job.pixel)
    job.tile = even_share(job.inner.count, PICKED_BYTES // job.pixel, 1)
    tiles, span = ceil_div(job.inner.count, job.tile), job.tile * job.pixel
    job.rows_per_task = PICK_TASK_BYTES // (span + 64)
    if threads > 1:
        # Fewer tasks than is usual, since each must find its offsets.
        job.rows_per_task = per_task(4 * job.outer.count * tiles, job.rows_per_task, threads)
    run_tasks(pick_task, &job, tiles * ceil_div(job.outer.count, job.rows_per_task), threads,
              job.tile * sizeof(int64_t) + ceil_div(span, WINDOW) * MAX_WINDOWS * sizeof(Window))
