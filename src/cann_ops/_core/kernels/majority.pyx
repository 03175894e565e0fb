"""Resizing a label map by area: each result is the label that covers most of its footprint.

Along an axis resized from `old` pixels to `new`, a pixel is `new` units long and a footprint is
`old` units, so overlaps are integers and ties are exact. A tie goes to the label at the footprint's
centre if that is among the winners, and otherwise to the smallest.
"""

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from base.numbers cimport Range, ceil_div, clip, range_of
from base.tasks cimport Worker, interrupted, per_task, run_tasks
from base.types cimport BOOL, INT8, UINT8, Kind, word
from base.views cimport View
from cann_ops._core.runtime.dispatch cimport kernels
from plan.calls cimport MajorityCall, VotedAxis
from separable.loops cimport Loops, Offsets, offsets_at
from simd.tuning cimport FEW_LABELS, MAJORITY_COLUMNS, MAJORITY_TASK

cdef struct Footprint:  # the input pixels under one result, along one axis
    int64_t offset  # the byte offset of the first pixel
    int64_t centre  # the byte offset of the central pixel
    int64_t count
    int64_t first  # the overlaps of the first and last pixels
    int64_t last

cdef struct Job:
    View x
    View out
    Loops channels
    VotedAxis axis[3]
    bint has_ignore_label
    uint64_t ignore_label
    int64_t max_pixels  # in a footprint
    int64_t max_labels
    int64_t columns_per_task
    int64_t rows_per_task

cdef struct Candidate:
    uint64_t label
    int64_t votes

cdef struct Tally:
    Candidate* candidates
    int64_t count
    # Beyond FEW_LABELS, an open-addressing hash table. A slot is a candidate's index + 1, or 0.
    int64_t* slots
    int bits


cdef inline Footprint footprint_of(const VotedAxis* axis, int64_t index) noexcept nogil:
    cdef int64_t start = (axis.first_result + index) * axis.old, stop = start + axis.old
    cdef int64_t low = start // axis.new, high = (stop - 1) // axis.new, step = axis.dim.step.x
    return Footprint(offset=(low - axis.first_pixel) * step,
                     centre=((start + stop) // (2 * axis.new) - axis.first_pixel) * step,
                     count=high - low + 1, first=min((low + 1) * axis.new, stop) - start,
                     last=stop - max(high * axis.new, start))


cdef inline int64_t overlap(const VotedAxis* axis, const Footprint* along,
                            int64_t i) noexcept nogil:
    return along.first if i == 0 else along.last if i == along.count - 1 else axis.new


cdef inline uint64_t bits_at(const word* x, int64_t offset) noexcept nogil:
    cdef word bits
    memcpy(&bits, <const char*>x + offset, sizeof(word))
    return bits


cdef inline uint64_t canonical(Kind kind, uint64_t bits, uint64_t sign) noexcept nogil:
    """Treat all true bytes as one label, and likewise +0 and -0."""
    if kind == BOOL:
        return bits != 0
    return 0 if kind < INT8 and bits == sign else bits


cdef inline uint64_t rank_of(Kind kind, uint64_t label, uint64_t sign) noexcept nogil:
    """An unsigned sort key for a label."""
    if kind >= UINT8:
        return label
    return 2 * sign - label if kind < INT8 and label & sign else label ^ sign


cdef inline int64_t* slot_of(const Tally* tally, uint64_t label) noexcept nogil:
    cdef uint64_t at = label * <uint64_t>0x9E3779B97F4A7C15ULL >> (64 - tally.bits)
    while tally.slots[at] and tally.candidates[tally.slots[at] - 1].label != label:
        at = (at + 1) & ((<uint64_t>1 << tally.bits) - 1)
    return tally.slots + at


cdef int64_t hashed_index(Tally* tally, uint64_t label, Worker* worker) noexcept nogil:
    """Find or reserve a label's index among the candidates. The table stays at most half full."""
    cdef int64_t index
    cdef int64_t* slot
    if 2 * tally.count >= <int64_t>1 << tally.bits:
        while 2 * tally.count >= <int64_t>1 << tally.bits:
            tally.bits += 1
        memset(tally.slots, 0, sizeof(int64_t) << tally.bits)
        for index in range(tally.count):
            if index % 4096 == 4095 and interrupted(worker):
                break
            slot_of(tally, tally.candidates[index].label)[0] = index + 1
    slot = slot_of(tally, label)
    if not slot[0]:
        slot[0] = tally.count + 1
    return slot[0] - 1


cdef inline void add_votes(
    Tally* tally, uint64_t label, int64_t votes, Worker* worker
) noexcept nogil:
    cdef int64_t index = 0
    if tally.count > FEW_LABELS:
        index = hashed_index(tally, label, worker)
    else:
        while index < tally.count and tally.candidates[index].label != label:
            index += 1
    if index == tally.count:
        tally.candidates[index] = Candidate(label, 0)
        tally.count += 1
    tally.candidates[index].votes += votes


cdef inline bint is_uniform(
    const Job* job, const word* x, const Footprint* box, uint64_t bits
) noexcept nogil:
    """Whether the footprint that starts at x holds only one label."""
    cdef uint64_t differing = 0
    cdef int64_t i, j, k, row
    for i in range(box[0].count):
        for j in range(box[1].count):
            row = i * job.axis[0].dim.step.x + j * job.axis[1].dim.step.x
            for k in range(box[2].count):
                differing |= bits ^ bits_at(x, row + k * job.axis[2].dim.step.x)
    return differing == 0


cdef uint64_t winner_of(
    const Job* job, const word* x, const Footprint* box, uint64_t preferred, Tally* tally,
    Worker* worker
) noexcept nogil:
    cdef uint64_t sign = <uint64_t>1 << (8 * sizeof(word) - 1), label
    cdef Kind kind = job.x.kind
    cdef int64_t i, j, k, row, area, pixels = 0
    cdef Candidate best, each
    tally.count, tally.bits = 0, 0
    for i in range(box[0].count):
        for j in range(box[1].count):
            row = i * job.axis[0].dim.step.x + j * job.axis[1].dim.step.x
            area = overlap(&job.axis[0], &box[0], i) * overlap(&job.axis[1], &box[1], j)
            for k in range(box[2].count):
                pixels += 1
                if pixels % 4096 == 0 and interrupted(worker):
                    return preferred
                label = canonical(kind, bits_at(x, row + k * job.axis[2].dim.step.x), sign)
                add_votes(tally, label, area * overlap(&job.axis[2], &box[2], k), worker)
    preferred = canonical(kind, preferred, sign)
    best = Candidate(preferred, 0)
    for i in range(tally.count):
        each = tally.candidates[i]
        if each.votes < best.votes or (job.has_ignore_label and each.label == job.ignore_label):
            continue
        if each.votes > best.votes or each.label == preferred or (
                best.label != preferred
                and rank_of(kind, each.label, sign) < rank_of(kind, best.label, sign)):
            best = each
    return best.label


cdef inline void vote_rows(
    const Job* job, const word* like, Range rows, Range columns, Worker* worker
) noexcept nogil:
    """`rows` indexes channels, planes and rows together."""
    cdef Footprint* across = <Footprint*>worker.scratch
    cdef Candidate* candidates = <Candidate*>(across + job.columns_per_task)
    cdef Tally tally = Tally(candidates, 0, <int64_t*>(candidates + job.max_labels), 0)
    cdef int64_t row, j, index, planes = job.axis[0].dim.length
    cdef int64_t height = job.axis[1].dim.length
    cdef Footprint box[3]
    cdef const word* corner
    cdef word label
    cdef Offsets at
    for j in range(columns.start, columns.stop):
        across[j - columns.start] = footprint_of(&job.axis[2], j)
    for row in range(rows.start, rows.stop):
        at, index = offsets_at(&job.channels, row // height // planes), row // height % planes
        box[0], box[1] = footprint_of(&job.axis[0], index), footprint_of(&job.axis[1], row % height)
        at.out += index * job.axis[0].dim.step.out + row % height * job.axis[1].dim.step.out
        for j in range(columns.start, columns.stop):
            box[2] = across[j - columns.start]
            label = <word>bits_at(like, at.x + box[0].centre + box[1].centre + box[2].centre)
            corner = <const word*>(job.x.data + at.x + box[0].offset + box[1].offset
                                   + box[2].offset)
            if job.max_pixels > MAJORITY_TASK or not is_uniform(job, corner, box, label):
                label = <word>winner_of(job, corner, box, label, &tally, worker)
            memcpy(job.out.data + at.out + j * job.axis[2].dim.step.out, &label, sizeof(word))


cdef inline int64_t count_rows(const Job* job) noexcept nogil:
    return job.channels.count * job.axis[0].dim.length * job.axis[1].dim.length


cdef void vote_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef int64_t width = job.axis[2].dim.length, parts = ceil_div(width, job.columns_per_task)
    cdef Range columns = range_of(task % parts, job.columns_per_task, width)
    cdef Range rows = range_of(task // parts, job.rows_per_task, count_rows(job))
    if job.x.itemsize == 1:
        vote_rows(job, <const uint8_t*>job.x.data, rows, columns, worker)
    elif job.x.itemsize == 2:
        vote_rows(job, <const uint16_t*>job.x.data, rows, columns, worker)
    elif job.x.itemsize == 4:
        vote_rows(job, <const uint32_t*>job.x.data, rows, columns, worker)
    else:
        vote_rows(job, <const uint64_t*>job.x.data, rows, columns, worker)


cdef int64_t longest_footprint(const VotedAxis* axis) noexcept:
    return ceil_div(axis.old - 1, axis.new) + 1 if axis.new > 1 else axis.old


cdef int vote(const MajorityCall* call, int threads) except -1:
    cdef Job job
    cdef int64_t width, parts, scratch_bytes
    cdef int a
    job.x, job.out, job.channels, job.max_pixels = call.x, call.out, call.channels, 1
    job.has_ignore_label, job.ignore_label = call.params.has_ignore_label, call.params.ignore_label
    for a in range(3):
        job.axis[a] = call.axis[a]
        job.max_pixels *= longest_footprint(&job.axis[a])
    job.max_labels = min(job.max_pixels, <int64_t>1 << min(8 * job.x.itemsize, 56))
    width = job.axis[2].dim.length
    job.columns_per_task = clip(MAJORITY_TASK // job.max_pixels, 1,
                                min(width, <int64_t>MAJORITY_COLUMNS))
    parts = ceil_div(width, job.columns_per_task)
    job.rows_per_task = per_task(count_rows(&job) * parts,
                                 MAJORITY_TASK // job.max_pixels // job.columns_per_task, threads)
    scratch_bytes = (job.columns_per_task * sizeof(Footprint)
                     + job.max_labels * (sizeof(Candidate) + 4 * sizeof(int64_t)))
    return run_tasks(vote_task, &job, parts * ceil_div(count_rows(&job), job.rows_per_task),
                     threads, scratch_bytes)


def register():
    kernels.majority = vote
