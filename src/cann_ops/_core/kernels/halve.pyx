"""Halving integers along up to three axes, by the exact mean or by vote.

A vote's tie goes to the last pixel's label if that is among the winners, and otherwise to the
smallest, as in majority.pyx. Rows that are interleaved, strided or short go through scratch memory.
"""

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t, uint8_t

from base.copies cimport copy_2d, view2d
from base.numbers cimport Range, ceil_div, even_share, range_of
from base.tasks cimport Worker, per_task, run_tasks
from base.types cimport UINT8, word
from cann_ops._core.runtime.dispatch cimport kernels
from plan.calls cimport HalvingCall
from separable.job cimport pitch_for
from separable.loops cimport Offsets, offsets_at
from simd.tuning cimport HALVED_BYTES, HALVING_TASK
from simd.vectors cimport (
    BYTES, HAS_BYTE_SHUFFLE, Labels, Words, bytes_in_pairs, load_words, prefetch, store_labels,
    top_bits, unzip_labels
)

cdef struct Job:
    const HalvingCall* call
    int64_t tile  # results in a part of a row
    int64_t tiles
    int64_t pitch  # bytes between scratch rows
    int64_t rows_per_task


cdef inline Labels[word] mean_of(
    const word** rows, int64_t at, const int count, bint is_signed
) noexcept nogil:
    """Each pair of neighbours is summed in a lane of twice their width."""
    cdef int half, k, bits = 1 + (count > 1) + (count > 2)
    cdef Words flip = Words(0x10001 * is_signed) << 15, pairs
    cdef Words sums[2]
    cdef Labels[word] both[2]
    for half in range(2):
        sums[half] = Words(count * (0x10001 if word is uint8_t else 1))
        for k in range(count):
            pairs = load_words(<const uint32_t*>(rows[k] + at) + half * (BYTES // 4))
            if word is uint8_t:
                sums[half] = sums[half] + bytes_in_pairs(pairs, 0) + bytes_in_pairs(pairs, 1)
            else:
                pairs = pairs ^ flip
                sums[half] = sums[half] + (pairs & Words(0xffff)) + (pairs >> 16)
        if word is uint16_t:  # A negative half rounds away from zero.
            sums[half] = sums[half] + top_bits(flip & (sums[half] - Words(count * 0x10001)))
        sums[half] = sums[half] >> bits if word is uint8_t else (sums[half] >> bits) ^ flip
    unzip_labels(both, <const word*>sums)
    return both[0]


cdef inline Labels[word] winner_of(
    const word** rows, int64_t at, const int count, bint is_signed
) noexcept nogil:
    cdef Labels[word] labels[8]
    cdef Labels[word] flip = Labels[word](<uint64_t>(not is_signed) << (8 * sizeof(word) - 1))
    cdef Labels[word] differing = Labels[word](0), votes, best, most, wins
    cdef int i, j, last = 2 * count - 1
    for i in range(count):
        unzip_labels(labels + 2 * i, rows[i] + at)
    for i in range(last):
        differing = differing | (labels[i] ^ labels[last])
    if differing.is_zero():
        return labels[last]
    # Counting only earlier pixels gives a label's full count at its last pixel. Counts are negative
    # and doubled, which leaves room for half a vote that breaks ties.
    for i in range(last, -1, -1):
        votes = Labels[word](0)
        for j in range(i):
            votes = votes + (labels[i] == labels[j])
        if i == last:
            best, most = labels[i] ^ flip, votes + votes + Labels[word](-1)
            continue
        votes = votes + votes
        wins = (votes < most) | ((votes == most) & ((labels[i] ^ flip) < best))
        best, most = best.where(wins, labels[i] ^ flip), most.where(wins, votes)
    return best ^ flip


cdef inline void halve_rows(
    word* target, const char** sources, int64_t results, int64_t ahead, bint is_signed,
    const int count, const bint votes
) noexcept nogil:
    """Write at least one vector. The last overlaps the previous one."""
    cdef int64_t at = 0, width = BYTES // sizeof(word), last = max(results - width, 0)
    cdef const word* rows[4]
    cdef int k
    for k in range(count):
        rows[k] = <const word*>sources[k]
    while True:
        for k in range(count):
            prefetch(rows[k] + 2 * at, ahead)
        store_labels(target + at, winner_of(rows, 2 * at, count, is_signed) if votes
                     else mean_of(rows, 2 * at, count, is_signed))
        if at == last:
            return
        at = min(at + width, last)


cdef inline void halve_by(
    const HalvingCall* call, word* target, const char** sources, int64_t results, int64_t ahead,
    const bint votes
) noexcept nogil:
    if call.rows == 4:
        halve_rows(target, sources, results, ahead, call.x.kind < UINT8, 4, votes)
    elif call.rows == 2:
        halve_rows(target, sources, results, ahead, call.x.kind < UINT8, 2, votes)
    else:
        halve_rows(target, sources, results, ahead, call.x.kind < UINT8, 1, votes)


cdef void halve_row(
    const HalvingCall* call, char* target, const char** sources, int64_t results, int64_t ahead
) noexcept nogil:
    if not call.votes and call.x.itemsize == 1:
        halve_by(call, <uint8_t*>target, sources, results, ahead, False)
    elif not call.votes:
        halve_by(call, <uint16_t*>target, sources, results, ahead, False)
    elif call.x.itemsize == 1:
        halve_by(call, <uint8_t*>target, sources, results, ahead, True)
    elif call.x.itemsize == 2:
        halve_by(call, <uint16_t*>target, sources, results, ahead, True)
    elif call.x.itemsize == 4:
        halve_by(call, <uint32_t*>target, sources, results, ahead, True)
    else:
        halve_by(call, <uint64_t*>target, sources, results, ahead, True)


cdef void halve_staged(
    const Job* job, char* target, const char* x, int64_t results, char* scratch
) noexcept nogil:
    """The scratch is [row, channel], and its last row is for the result."""
    cdef const HalvingCall* call = job.call
    cdef int64_t k, c, channels = call.channels.length, size = call.x.itemsize
    cdef char* halved = scratch + call.rows * channels * job.pitch
    cdef const char* sources[4]
    for k in range(call.rows):
        copy_2d(view2d(scratch + k * channels * job.pitch, job.pitch, size),
                view2d(x + call.row[k], call.channels.step.x, call.columns.step.x), channels,
                2 * results, size)
    for c in range(channels):
        for k in range(call.rows):
            sources[k] = scratch + (k * channels + c) * job.pitch
        halve_row(call, halved + c * job.pitch, sources, results, 0)
    copy_2d(view2d(target, call.channels.step.out, call.columns.step.out),
            view2d(halved, job.pitch, size), channels, results, size)


cdef void halve_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef const HalvingCall* call = job.call
    cdef Range columns, rows = range_of(task, job.rows_per_task, call.loops.count * job.tiles)
    cdef int64_t row, results, size = call.x.itemsize
    cdef int64_t ahead = call.loops.axis[call.loops.rank - 1].step.x if call.loops.rank else 0
    cdef const char* sources[4]
    cdef Offsets at
    cdef int k
    for row in range(rows.start, rows.stop):
        at = offsets_at(&call.loops, row // job.tiles)
        columns = range_of(row % job.tiles, job.tile, call.columns.length)
        at.x += 2 * columns.start * call.columns.step.x
        at.out += columns.start * call.columns.step.out
        results = columns.stop - columns.start
        if (call.channels.length == 1 and call.columns.step.x == call.columns.step.out == size
                and results * size >= BYTES):
            for k in range(call.rows):
                sources[k] = call.x.data + at.x + call.row[k]
            halve_row(call, call.out.data + at.out, sources, results, ahead)
        else:
            halve_staged(job, call.out.data + at.out, call.x.data + at.x, results, worker.scratch)


cdef int halve(const HalvingCall* call, int threads) except -1:
    cdef Job job
    cdef int64_t pixel = call.channels.length * call.x.itemsize
    job.call, job.tile = call, even_share(call.columns.length, HALVED_BYTES // pixel, 1)
    job.tiles = ceil_div(call.columns.length, job.tile)
    job.pitch = pitch_for(2 * job.tile * call.x.itemsize)
    cdef int64_t rows = call.loops.count * job.tiles
    job.rows_per_task = per_task(rows, HALVING_TASK // (job.tile * pixel + 256), threads)
    return run_tasks(halve_task, &job, ceil_div(rows, job.rows_per_task), threads,
                     (call.rows + 1) * call.channels.length * job.pitch)


def register():
    kernels.halve, kernels.shuffles_bytes = halve, HAS_BYTE_SHUFFLE
