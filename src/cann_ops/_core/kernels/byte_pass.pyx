"""One pass of resampling along an axis of bytes, in the integers of Pillow and of PyTorch.

The lanes run along another axis. If that is not contiguous, a tile is transposed first.
"""

from libc.stdint cimport int64_t, uint32_t

from base.copies cimport clear_rows, copy_2d, view2d
from base.numbers cimport Range, ceil_div, clip, range_of
from base.tasks cimport Worker, interrupted, per_task, run_tasks
from cann_ops._core.runtime.dispatch cimport kernels
from plan.calls cimport SPLIT_BITS, BytePassCall
from separable.loops cimport Offsets, advanced, offsets_at
from simd.tuning cimport PASS_ROW, SEPARABLE_TASK, STAGED_BYTES
from simd.vectors cimport (
    BYTES, Words, dot_pairs, load_words, pack_bytes, pack_halves, shift_signed, store_words,
    zip_bytes
)

cdef struct Job:
    const BytePassCall* call
    bint transposes
    int64_t tile  # results
    int64_t tiles
    int64_t width  # lanes in a part; the last part also takes those that are left over
    int64_t parts
    int64_t per_task

cdef struct Taps:
    int64_t count
    int64_t pitch
    int64_t words  # of each result's weights
    int bits


cdef inline void add_pair(
    Words* sums, const char* first, const char* second, const uint32_t* weights, const bint splits
) noexcept nogil:
    cdef Words values[4]
    cdef int k
    zip_bytes(values, load_words(<const uint32_t*>first), load_words(<const uint32_t*>second))
    for k in range(4):
        sums[k] = sums[k] + dot_pairs(values[k], Words(weights[splits]))
        if splits:
            sums[4 + k] = sums[4 + k] + dot_pairs(values[k], Words(weights[0]))


cdef inline Words sum_vector(
    const char* source, const uint32_t* weights, Taps taps, const bint splits
) noexcept nogil:
    cdef Words sums[8]
    cdef int64_t _
    cdef int k
    for k in range(4):
        sums[k], sums[4 + k] = Words(-(<int64_t>255 << (taps.bits - 1))), Words(0)  # 0.5 - 128
    for _ in range(taps.count >> 1):
        add_pair(sums, source, source + taps.pitch, weights, splits)
        source += 2 * taps.pitch
        weights += 1 + splits
    if taps.count & 1:
        add_pair(sums, source, source, weights, splits)
    for k in range(4):
        sums[k] = shift_signed(sums[k] + (sums[4 + k] << SPLIT_BITS), taps.bits)
    return pack_bytes(pack_halves(sums[0], sums[1]), pack_halves(sums[2], sums[3]))


cdef inline Taps taps_of(const BytePassCall* call, int64_t count, int64_t pitch,
                         const bint splits) noexcept nogil:
    return Taps(count, pitch, (count + 1) // 2 * (1 + splits), call.bits)


cdef inline void sum_in_place(
    const BytePassCall* call, Offsets at, Range results, int64_t lanes, int64_t count,
    const bint splits
) noexcept nogil:
    """The last vector overlaps the previous one."""
    cdef Taps taps = taps_of(call, count, call.along.step.x, splits)
    cdef Words kept = Words(call.kept)
    cdef const uint32_t* weights = call.weights + results.start * taps.words
    cdef char* target = call.out + at.out + results.start * call.along.step.out
    cdef const char* source
    cdef int64_t i, lane
    for i in range(results.start, results.stop):
        source, lane = call.x + at.x + call.first[i] * taps.pitch, 0
        while lane < lanes:
            lane = min(lane, lanes - BYTES)
            store_words(<uint32_t*>(target + lane),
                        sum_vector(source + lane, weights, taps, splits) & kept)
            lane += BYTES
        weights += taps.words
        target += call.along.step.out


cdef inline void sum_staged(
    const BytePassCall* call, char* target, const char* staged, Range results, int64_t count,
    const bint splits
) noexcept nogil:
    """Each channel of a position is a vector, here and in the target."""
    cdef int64_t i, c, channels = call.channels.length
    cdef const int64_t* first = call.first
    cdef Taps taps = taps_of(call, count, channels * BYTES, splits)
    cdef int64_t origin = first[results.start]
    cdef Words mask = Words(call.kept if channels == 1 else 0xffffffff)
    cdef const uint32_t* weights
    cdef char* out
    for c in range(channels):
        weights, out = call.weights + results.start * taps.words, target + c * BYTES
        if not call.kept >> (8 * (c & 3)) & 1:
            clear_rows(out, taps.pitch, results.stop - results.start, BYTES)
            continue
        for i in range(results.start, results.stop):
            store_words(<uint32_t*>out, mask & sum_vector(
                staged + (first[i] - origin) * taps.pitch + c * BYTES, weights, taps, splits))
            weights += taps.words
            out += taps.pitch


cdef inline void sum_part(
    const Job* job, char* scratch, Offsets at, Range results, int64_t lanes, int64_t count,
    const bint splits
) noexcept nogil:
    if job.transposes:
        sum_staged(job.call, scratch, scratch + job.tile * job.call.channels.length * BYTES,
                   results,
                   count, splits)
    else:
        sum_in_place(job.call, at, results, lanes, count, splits)


cdef void sum_any(
    const Job* job, char* scratch, Offsets at, Range results, int64_t lanes
) noexcept nogil:
    cdef int64_t count = job.call.taps
    if job.call.splits:
        sum_part(job, scratch, at, results, lanes, count, True)
    elif count == 2:
        sum_part(job, scratch, at, results, lanes, 2, False)
    elif count == 3:
        sum_part(job, scratch, at, results, lanes, 3, False)
    elif count == 4:
        sum_part(job, scratch, at, results, lanes, 4, False)
    else:
        sum_part(job, scratch, at, results, lanes, count, False)


cdef void sum_transposed(
    const Job* job, char* scratch, Offsets at, Range results, int64_t lanes
) noexcept nogil:
    """At most one vector of lanes."""
    cdef const BytePassCall* call = job.call
    cdef int64_t c, channels = call.channels.length, first = call.first[results.start]
    cdef int64_t count = (results.stop - results.start) * channels
    cdef int64_t step = call.along.step.out, apart = call.channels.step.out
    cdef char* target = call.out + at.out + results.start * step
    copy_2d(view2d(scratch + job.tile * channels * BYTES, BYTES, 1),
            view2d(call.x + at.x + first * call.along.step.x, call.along.step.x // channels,
                   call.lanes.step.x),
            (call.first[results.stop - 1] + call.taps - first) * channels, lanes, 1)
    sum_any(job, scratch, at, results, lanes)
    if step == channels * apart:
        step, channels = apart, 1
    for c in range(channels):
        copy_2d(view2d(target + c * apart, step, call.lanes.step.out),
                view2d(scratch + c * BYTES, channels * BYTES, 1), count // channels, lanes, 1)


cdef void pass_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef const BytePassCall* call = job.call
    cdef Range some = range_of(task, job.per_task, call.loops.count * job.parts * job.tiles)
    cdef Range results
    cdef Offsets at
    cdef int64_t index, k, part, lanes
    for index in range(some.start, some.stop):
        if interrupted(worker):
            return
        results = range_of(index % job.tiles, job.tile, call.along.length)
        part = index // job.tiles % job.parts
        lanes = job.width if part + 1 < job.parts else call.lanes.length - part * job.width
        at = advanced(offsets_at(&call.loops, index // (job.tiles * job.parts)), &call.lanes,
                      part * job.width)
        if not job.transposes:
            sum_any(job, worker.scratch, at, results, lanes)
        for k in range(ceil_div(lanes, BYTES) if job.transposes else 0):
            sum_transposed(job, worker.scratch,
                           advanced(at, &call.lanes, clip(k * BYTES, 0, lanes - BYTES)), results,
                           min(lanes, <int64_t>BYTES))


cdef int run_pass(const BytePassCall* call, int threads) except -1:
    cdef Job job
    cdef Range results
    cdef int64_t k, staged = 0, length = call.along.length
    cdef int64_t read = call.first[length - 1] - call.first[0] + 1
    job.call, job.transposes = call, not (
        call.lanes.step.x == call.lanes.step.out == 1 == call.channels.length
        and call.lanes.length >= BYTES)
    job.width = BYTES if job.transposes else <int64_t>PASS_ROW
    job.tile = 16
    if job.transposes:
        job.tile = ceil_div(max(STAGED_BYTES * length // max(read, length), 16),
                            call.channels.length)
    job.tiles, job.parts = ceil_div(length, job.tile), max(call.lanes.length // job.width, 1)
    job.tile = ceil_div(length, job.tiles)
    for k in range(job.tiles if job.transposes else 0):
        results = range_of(k, job.tile, length)
        staged = max(staged, call.first[results.stop - 1] + call.taps - call.first[results.start])
    cdef int64_t count = call.loops.count * job.parts * job.tiles
    job.per_task = per_task(count, 4 * SEPARABLE_TASK // (
        job.tile * call.channels.length * min(job.width, call.lanes.length) * (call.taps + 4)),
                            threads)
    return run_tasks(pass_task, &job, ceil_div(count, job.per_task), threads,
                     (staged + job.tile) * call.channels.length * BYTES)


def register():
    kernels.byte_pass = run_pass
