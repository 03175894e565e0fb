"""Correlation along one axis with weights that are symmetric or antisymmetric, as SciPy sums it.

A block of lines is copied to float64, with its ends extended. Its taps are then a fixed distance
apart, however many lines it has, so a narrow block is summed as if it were one long row.
"""

from libc.math cimport fabs
from libc.stdint cimport (
    INT64_MAX, INT64_MIN, UINT64_MAX, int64_t, uint16_t, uint32_t, uint64_t, uint8_t
)
from libc.string cimport memcpy

from base.copies cimport copy_2d, read_block, view2d, write_block
from base.numbers cimport Range, ceil_div, clip, range_of, round_up
from base.tasks cimport Worker, interrupted, per_task, run_tasks
from base.types cimport FLOAT64, INT8, INT64, word
from base.views cimport View2D
from cann_ops._core.runtime.dispatch cimport kernels
from cann_ops._core.runtime.routines cimport routines
from plan.calls cimport CorrelationCall
from sampling.weights.boundaries cimport CONSTANT, REFLECT, WRAP, Boundary
from separable.loops cimport Offsets, advanced, offsets_at
from simd.tuning cimport CORRELATED_AT_ONCE, CORRELATION_TASK, SUMMED_VECTORS
from simd.vectors cimport BYTES, CACHE_LINE, HAS_FMA, Vec, fma, lanes, load, prefetch, store_reals

cdef enum:
    STEP = SUMMED_VECTORS * (BYTES >> 3)  # doubles that are summed at a time
    BUFFERED = CORRELATED_AT_ONCE + STEP  # with the overrun
    WIDE = 64  # lines in a block, from which its rows are aligned and summed one by one

cdef struct Job:
    const CorrelationCall* call
    int64_t blocks
    int64_t segments
    int64_t per_task

cdef struct Block:
    Offsets at  # of its first position
    Range segment
    int64_t width


cdef inline int64_t pitch_of(int64_t width) noexcept nogil:
    return width if width < WIDE else round_up(width, STEP)


cdef inline int64_t remapped(Boundary boundary, int64_t at, int64_t length) noexcept nogil:
    cdef int64_t turn = length - (boundary.margin == 0)
    cdef int64_t period = length if boundary.extend == WRAP else max(2 * turn, 1)
    if boundary.extend != WRAP and boundary.extend != REFLECT:
        return clip(at, 0, length - 1)
    if not -period <= at < period:
        at %= period
    at += period if at < 0 else 0
    return at if at < length else length - 1 + turn - at


cdef void fetch(
    const CorrelationCall* call, double* target, const char* x, int64_t count, int64_t width
) noexcept nogil:
    cdef int64_t i, down = call.along.step.x, across = call.across.step.x, pitch = pitch_of(width)
    if width == 1 or (down == width * across and pitch == width):
        count, width, across = 1, count * width, down if width == 1 else across
    if across != call.x.itemsize or (width < STEP and count > 1):
        read_block(view2d(target, 8 * pitch, 8), True, view2d(x, down, across), &call.x, count,
                   width)
        return
    for i in range(count):
        routines.widen(<char*>(target + i * pitch), True, x + i * down, call.x.kind, width)


cdef void fetch_extended(
    const CorrelationCall* call, double* buffer, const char* x, Range wanted, int64_t width
) noexcept nogil:
    cdef int64_t k, at = wanted.start, source, length = call.along.length, pitch = pitch_of(width)
    cdef Range inside = Range(max(wanted.start, 0), min(wanted.stop, length))
    cdef Boundary boundary = call.boundary
    cdef double* row
    fetch(call, buffer + (inside.start - at) * pitch, x + inside.start * call.along.step.x,
          inside.stop - inside.start, width)
    while True:
        at = inside.stop if at == inside.start else at
        if at == wanted.stop:
            return
        row, source = buffer + (at - wanted.start) * pitch, remapped(boundary, at, length)
        if boundary.extend == CONSTANT:
            for k in range(width):
                row[k] = call.fill
        elif not inside.start <= source < inside.stop:
            fetch(call, row, x + source * call.along.step.x, 1, width)
        elif width == 1:
            row[0] = buffer[source - wanted.start]
        else:
            memcpy(row, buffer + (source - wanted.start) * pitch, 8 * width)
        at += 1


cdef inline void add_pairs(
    Vec[double]* total, Vec[double]* before, Vec[double]* after, const double* low,
    const double* high, int64_t apart, double weight, const bint is_odd, const bint by_rows
) noexcept nogil:
    cdef Vec[double] pair
    cdef int v
    for v in range(SUMMED_VECTORS):
        before[v] = before[v + 1] if by_rows and v + 1 < SUMMED_VECTORS else load(low + v * apart)
    for v in range(SUMMED_VECTORS - 1, -1, -1):
        after[v] = after[v - 1] if by_rows and v else load(high + v * apart)
        if HAS_FMA and v % 2:  # The same sum, on the CPU's other units.
            pair = fma(after[v], Vec[double](-1 if is_odd else 1), before[v])
        else:
            pair = before[v] - after[v] if is_odd else before[v] + after[v]
        total[v] = total[v] + pair * Vec[double](weight)


cdef inline void sum_taps(
    const CorrelationCall* call, char* target, bint doubles, const double* centres, int64_t count,
    int64_t pitch, const char* next_x, const bint is_odd, const bint by_rows
) noexcept nogil:
    """The centre comes first, then pairs from the outside in. No product is fused.

    A step is a few vectors of one row, or `by_rows` one vector of a few rows, which share their
    loads. The last step overlaps the previous one, so at least one whole step is written.
    """
    cdef Vec[double] total[SUMMED_VECTORS]
    cdef Vec[double] before[SUMMED_VECTORS]
    cdef Vec[double] after[SUMMED_VECTORS]
    cdef const double* weights = call.weights
    cdef const double* low
    cdef const double* high
    cdef int _, v, width = lanes(centres), step = width if by_rows else STEP
    cdef int64_t tap, row, at = 0, radius = call.radius, last = max(count - step, 0)
    cdef int64_t x_size = call.x.itemsize, size = 8 if doubles else 4
    cdef int64_t x_row = call.along.step.x, out_row = call.along.step.out
    cdef int64_t apart = pitch if by_rows else width
    cdef int64_t out_apart = out_row if by_rows else width * size
    while True:
        row = <uint64_t>at // width % SUMMED_VECTORS if by_rows else 0
        for v in range(1 if by_rows else 8 * STEP // CACHE_LINE):  # as if both were contiguous
            prefetch(next_x, row * x_row + (at + v * CACHE_LINE // 8) * x_size)
            prefetch(target, (row + SUMMED_VECTORS) * out_row + (at + v * CACHE_LINE // 8) * size)
        low = centres + at - radius * pitch
        high = centres + at + radius * pitch
        for v in range(SUMMED_VECTORS):
            total[v] = load(centres + at + v * apart) * Vec[double](weights[radius])
        for v in range(1, SUMMED_VECTORS if by_rows else 0):
            before[v], after[v - 1] = load(low + (v - 1) * apart), load(high + v * apart)
        tap = 0
        while tap < radius:  # Unrolled, the shared rows change registers without a move.
            for _ in range(SUMMED_VECTORS if by_rows else 2):
                if tap == radius:
                    break
                add_pairs(total, before, after, low, high, apart, weights[tap], is_odd, by_rows)
                tap += 1
                low += pitch
                high -= pitch
        for v in range(SUMMED_VECTORS):
            store_reals(target + at * size + v * out_apart, doubles, total[v])
        if at == last:
            return
        at = min(at + step, last)


cdef inline void truncate(word* target, const double* sums, int64_t count, int kind) noexcept nogil:
    """Round towards 0, and keep the low bits. 64 bits saturate: a double rounds `largest` up."""
    cdef uint64_t largest = <uint64_t>INT64_MAX if kind == INT64 else UINT64_MAX
    cdef double top = <uint64_t>1 << 63
    cdef int64_t i
    for i in range(count):
        if fabs(sums[i]) < top:
            target[i] = <word><int64_t>sums[i]
        elif sizeof(word) == 8 and sums[i] >= <double>largest:
            target[i] = <word>largest
        else:
            target[i] = <word>(<uint64_t>sums[i] if 0 < sums[i] < 2 * top else <uint64_t>INT64_MIN)


cdef void write_sums(
    const CorrelationCall* call, char* out, double* sums, int64_t count, int64_t width
) noexcept nogil:
    cdef int64_t size = call.out.itemsize, total = count * width
    cdef View2D target = view2d(out, call.along.step.out, call.across.step.out)
    cdef char* whole = <char*>(sums + BUFFERED)
    if width == 1 or target.row == width * target.col:
        count, width, target.col = 1, total, target.row if width == 1 else target.col
    if call.out.kind < INT8:
        write_block(view2d(sums, 8 * width, 8), True, target, &call.out, count, width)
        return
    if size == 1:
        truncate(<uint8_t*>whole, sums, total, call.out.kind)
    elif size == 2:
        truncate(<uint16_t*>whole, sums, total, call.out.kind)
    elif size == 4:
        truncate(<uint32_t*>whole, sums, total, call.out.kind)
    else:
        truncate(<uint64_t*>whole, sums, total, call.out.kind)
    copy_2d(target, view2d(whole, size * width, size), count, width, size)


cdef void filter_block(
    const CorrelationCall* call, Worker* worker, Block block, const char* next_x
) noexcept nogil:
    cdef int64_t width = block.width, pitch = pitch_of(width), count, done = 0
    cdef int64_t length = block.segment.stop - block.segment.start
    cdef int64_t together = CORRELATED_AT_ONCE // width if width < WIDE else 1
    cdef double* sums = <double*>worker.scratch
    cdef double* buffer = sums + 2 * BUFFERED
    cdef const double* centres
    cdef const char* ahead
    cdef char* out
    cdef char* target
    cdef bint doubles, is_direct, is_dense = (
        call.out.kind <= FLOAT64 and (width == 1 or call.across.step.out == call.out.itemsize)
        and (together == 1 or call.along.step.out == width * call.out.itemsize))
    fetch_extended(call, buffer, call.x.data + block.at.x - block.segment.start * call.along.step.x,
                   Range(block.segment.start - call.radius, block.segment.stop + call.radius),
                   width)
    while done < length and not interrupted(worker):
        count, centres = min(together, length - done), buffer + (call.radius + done) * pitch
        out = call.out.data + block.at.out + done * call.along.step.out
        ahead = <const char*>(<size_t>next_x + done * call.along.step.x)
        is_direct = is_dense and count * width >= STEP
        target = out if is_direct else <char*>sums
        doubles = call.out.kind == FLOAT64 or not is_direct
        if call.is_odd:
            sum_taps(call, target, doubles, centres, count * width, pitch, ahead, True, False)
        elif is_direct and width >= WIDE and done + SUMMED_VECTORS <= length:
            count = SUMMED_VECTORS
            sum_taps(call, target, doubles, centres, width, pitch, ahead, False, True)
        else:
            sum_taps(call, target, doubles, centres, count * width, pitch, ahead, False, False)
        if not is_direct:
            write_sums(call, out, sums, count, width)
        done += count


cdef inline Block block_at(const Job* job, int64_t index) noexcept nogil:
    cdef const CorrelationCall* call = job.call
    cdef Range lines = range_of(index % job.blocks, call.width, call.across.length)
    cdef Range segment = range_of(index // job.blocks % job.segments, call.segment,
                                  call.along.length)
    cdef Offsets at = offsets_at(&call.loops, index // (job.blocks * job.segments))
    return Block(advanced(advanced(at, &call.across, lines.start), &call.along, segment.start),
                 segment, lines.stop - lines.start)


cdef void correlate_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef Range some = range_of(task, job.per_task, job.call.loops.count * job.blocks * job.segments)
    cdef Block block, following = block_at(job, some.start)
    cdef int64_t index
    for index in range(some.start, some.stop):
        block, following = following, block_at(job, min(index + 1, some.stop - 1))
        filter_block(job.call, worker, block, job.call.x.data + following.at.x)


cdef int correlate(const CorrelationCall* call, int threads) except -1:
    cdef int64_t size = (call.segment + 2 * call.radius) * pitch_of(call.width)
    cdef Job job = Job(call, ceil_div(call.across.length, call.width),
                       ceil_div(call.along.length, call.segment), 0)
    cdef int64_t count = call.loops.count * job.blocks * job.segments
    job.per_task = per_task(count, CORRELATION_TASK // size // (call.radius + 4), threads)
    return run_tasks(correlate_task, &job, ceil_div(count, job.per_task), threads,
                     8 * (3 * BUFFERED + size))


def register():
    kernels.correlate = correlate
