"""Resizing a label map by area: each result is the label that covers most of its footprint.

Along an axis that goes from `old` pixels to `new`, a pixel is `new` units long and a footprint
`old`, so overlaps are whole numbers and ties are exact. A tie goes to the label at the footprint's
centre if that is among the winners, and else to the smallest.
"""

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from base.numbers cimport Range, bounded, ceil_div, range_of
from base.tasks cimport Worker, interrupted, per_task, run_tasks
from base.types cimport BOOL, INT8, UINT8, Kind, word
from base.views cimport View
from cann_ops._core.runtime.dispatch cimport kernels
from plan.calls cimport MajorityCall, VotedAxis
from separable.extents cimport Loops, Place, place_of
from simd.tuning cimport FEW_LABELS, MAJORITY_COLUMNS, MAJORITY_TASK

cdef struct Footprint:  # along one axis
    int64_t offset  # in bytes, of its first pixel
    int64_t centre  # likewise
    int64_t count
    int64_t first  # the overlaps of its first pixel and its last
    int64_t last

cdef struct Job:
    View x
    View out
    Loops channels
    VotedAxis axis[3]
    bint has_abstainer
    uint64_t abstainer
    int64_t most_pixels  # in a footprint
    int64_t most_labels
    int64_t columns_per_task
    int64_t rows_per_task

cdef struct Candidate:
    uint64_t label
    int64_t votes

cdef struct Tally:
    Candidate* candidates
    int64_t count
    # With more than FEW_LABELS, a hash table with open addressing. A slot is 0, or a place plus 1.
    int64_t* slots
    int bits


cdef inline Footprint footprint_of(const VotedAxis* axis, int64_t index) noexcept nogil:
    cdef int64_t start = (axis.first_result + index) * axis.old, stop = start + axis.old
    cdef int64_t low = start // axis.new, high = (stop - 1) // axis.new, step = axis.extent.step.x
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
    """Every true byte is one label, and so are a float's two zeros."""
    if kind == BOOL:
        return bits != 0
    return 0 if kind < INT8 and bits == sign else bits


cdef inline uint64_t rank_of(Kind kind, uint64_t label, uint64_t sign) noexcept nogil:
    """A number that orders labels as their values do."""
    if kind >= UINT8:
        return label
    return 2 * sign - label if kind < INT8 and label & sign else label ^ sign


cdef inline int64_t* slot_of(const Tally* tally, uint64_t label) noexcept nogil:
    cdef uint64_t at = label * <uint64_t>0x9E3779B97F4A7C15ULL >> (64 - tally.bits)
    while tally.slots[at] and tally.candidates[tally.slots[at] - 1].label != label:
        at = (at + 1) & ((<uint64_t>1 << tally.bits) - 1)
    return tally.slots + at


cdef int64_t hashed_place(Tally* tally, uint64_t label, Worker* worker) noexcept nogil:
    """The table grows with the labels that are met, and is never over half full."""
    cdef int64_t place
    cdef int64_t* slot
    if 2 * tally.count >= <int64_t>1 << tally.bits:
        while 2 * tally.count >= <int64_t>1 << tally.bits:
            tally.bits += 1
        memset(tally.slots, 0, sizeof(int64_t) << tally.bits)
        for place in range(tally.count):
            if place % 4096 == 4095 and interrupted(worker):
                break
            slot_of(tally, tally.candidates[place].label)[0] = place + 1
    slot = slot_of(tally, label)
    if not slot[0]:
        slot[0] = tally.count + 1
    return slot[0] - 1


cdef inline void add_votes(
    Tally* tally, uint64_t label, int64_t votes, Worker* worker
) noexcept nogil:
    cdef int64_t place = 0
    if tally.count > FEW_LABELS:
        place = hashed_place(tally, label, worker)
    else:
        while place < tally.count and tally.candidates[place].label != label:
            place += 1
    if place == tally.count:
        tally.candidates[place] = Candidate(label, 0)
        tally.count += 1
    tally.candidates[place].votes += votes


cdef inline bint is_uniform(
    const Job* job, const word* x, const Footprint* box, uint64_t bits
) noexcept nogil:
    """x is the footprint's first pixel."""
    cdef uint64_t differing = 0
    cdef int64_t i, j, k, row
    for i in range(box[0].count):
        for j in range(box[1].count):
            row = i * job.axis[0].extent.step.x + j * job.axis[1].extent.step.x
            for k in range(box[2].count):
                differing |= bits ^ bits_at(x, row + k * job.axis[2].extent.step.x)
    return differing == 0


cdef uint64_t winner_of(
    const Job* job, const word* x, const Footprint* box, uint64_t favourite, Tally* tally,
    Worker* worker
) noexcept nogil:
    cdef uint64_t sign = <uint64_t>1 << (8 * sizeof(word) - 1), label
    cdef Kind kind = job.x.kind
    cdef int64_t i, j, k, row, area, pixels = 0
    cdef Candidate best, each
    tally.count, tally.bits = 0, 0
    for i in range(box[0].count):
        for j in range(box[1].count):
            row = i * job.axis[0].extent.step.x + j * job.axis[1].extent.step.x
            area = overlap(&job.axis[0], &box[0], i) * overlap(&job.axis[1], &box[1], j)
            for k in range(box[2].count):
                pixels += 1
                if pixels % 4096 == 0 and interrupted(worker):
                    return favourite
                label = canonical(kind, bits_at(x, row + k * job.axis[2].extent.step.x), sign)
                add_votes(tally, label, area * overlap(&job.axis[2], &box[2], k), worker)
    favourite = canonical(kind, favourite, sign)
    best = Candidate(favourite, 0)
    for i in range(tally.count):
        each = tally.candidates[i]
        if each.votes < best.votes or (job.has_abstainer and each.label == job.abstainer):
            continue
        if each.votes > best.votes or each.label == favourite or (
                best.label != favourite
                and rank_of(kind, each.label, sign) < rank_of(kind, best.label, sign)):
            best = each
    return best.label


cdef inline void vote_rows(
    const Job* job, const word* like, Range rows, Range columns, Worker* worker
) noexcept nogil:
    """Rows count through the channels and the planes too."""
    cdef Footprint* across = <Footprint*>worker.scratch
    cdef Candidate* candidates = <Candidate*>(across + job.columns_per_task)
    cdef Tally tally = Tally(candidates, 0, <int64_t*>(candidates + job.most_labels), 0)
    cdef int64_t row, j, index, planes = job.axis[0].extent.length
    cdef int64_t height = job.axis[1].extent.length
    cdef Footprint box[3]
    cdef const word* corner
    cdef word label
    cdef Place at
    for j in range(columns.start, columns.stop):
        across[j - columns.start] = footprint_of(&job.axis[2], j)
    for row in range(rows.start, rows.stop):
        at, index = place_of(&job.channels, row // height // planes), row // height % planes
        box[0], box[1] = footprint_of(&job.axis[0], index), footprint_of(&job.axis[1], row % height)
        at.out += index * job.axis[0].extent.step.out + row % height * job.axis[1].extent.step.out
        for j in range(columns.start, columns.stop):
            box[2] = across[j - columns.start]
            label = <word>bits_at(like, at.x + box[0].centre + box[1].centre + box[2].centre)
            corner = <const word*>(job.x.data + at.x + box[0].offset + box[1].offset
                                   + box[2].offset)
            if job.most_pixels > MAJORITY_TASK or not is_uniform(job, corner, box, label):
                label = <word>winner_of(job, corner, box, label, &tally, worker)
            memcpy(job.out.data + at.out + j * job.axis[2].extent.step.out, &label, sizeof(word))


cdef inline int64_t count_rows(const Job* job) noexcept nogil:
    return job.channels.count * job.axis[0].extent.length * job.axis[1].extent.length


cdef void vote_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef int64_t width = job.axis[2].extent.length, parts = ceil_div(width, job.columns_per_task)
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
    cdef int64_t width, parts
    cdef int a
    job.x, job.out, job.channels, job.most_pixels = call.x, call.out, call.channels, 1
    job.has_abstainer, job.abstainer = call.rules.has_abstainer, call.rules.abstainer
    for a in range(3):
        job.axis[a] = call.axis[a]
        job.most_pixels *= longest_footprint(&job.axis[a])
    job.most_labels = min(job.most_pixels, <int64_t>1 << min(8 * job.x.itemsize, 56))
    width = job.axis[2].extent.length
    job.columns_per_task = bounded(MAJORITY_TASK // job.most_pixels, 1,
                                   min(width, <int64_t>MAJORITY_COLUMNS))
    parts = ceil_div(width, job.columns_per_task)
    job.rows_per_task = per_task(count_rows(&job) * parts,
                                 MAJORITY_TASK // job.most_pixels // job.columns_per_task, threads)
    return run_tasks(vote_task, &job, parts * ceil_div(count_rows(&job), job.rows_per_task),
                     threads,
                     job.columns_per_task * sizeof(Footprint)
                     + job.most_labels * (sizeof(Candidate) + 4 * sizeof(int64_t)))


def register():
    kernels.majority = vote
