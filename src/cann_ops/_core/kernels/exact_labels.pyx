"""The labels that an argmax gives after SciPy's linear zoom, where its rounding decides ties.

SciPy multiplies each corner's value by its weights one axis at a time, and adds the corners in
C order. The values are a label's indicator, for a vote, or else a class's scores. Where the caller
derives labels in a way of its own, the zoomed scores themselves are written.
"""

from libc.stdint cimport int64_t

from base.copies cimport read_block, view2d, write_block
from base.numbers cimport Range, ceil_div, range_of
from base.tasks cimport Worker, interrupted, per_task, run_tasks
from cann_ops._core.runtime.dispatch cimport kernels
from plan.calls cimport LabelCall
from separable.tables cimport Table
from simd.tuning cimport MAJORITY_TASK
from simd.vectors cimport BYTES, Mask, Vec, keep, lanes, load, store

cdef struct Job:
    const LabelCall* call
    int64_t rows_per_task

cdef struct Row:  # of the result, and the four rows of x that it reads
    const char* x[4]
    double weight[4][2]  # along the first two axes
    int nearest  # which of the four, or -1
    char* out


cdef Row row_at(const LabelCall* call, int64_t index) noexcept nogil:
    cdef int64_t at[2]
    cdef const Table* t
    cdef Row row
    cdef int k, a, tap
    at[0], at[1] = index // call.axis[1].dim.length, index % call.axis[1].dim.length
    row.out, row.nearest = call.out.data, 0 if call.nearest[0] != NULL else -1
    for k in range(4):
        row.x[k] = call.x.data
    for a in range(2):
        t = &call.axis[a]
        row.out += at[a] * t.dim.step.out
        if row.nearest >= 0:
            row.nearest = 2 * row.nearest + (call.nearest[a][at[a]] != t.index[2 * at[a]])
        for k in range(4):
            tap = k >> (1 - a) & 1
            row.x[k] += t.index[2 * at[a] + tap] * t.dim.step.x
            row.weight[k][a] = t.weights[2 * at[a] + tap]
    return row


cdef inline double winner_of(
    const double* labels, const double* weights, int nearest, double sign
) noexcept nogil:
    """Of eight corners. A tie goes to the nearest one's label if that is in it."""
    cdef double totals[8]
    cdef Vec[double] total
    cdef int k, best = 0, at = 0
    while at < 8:
        total = Vec[double](0)
        for k in range(8):
            total = total + keep(load(labels + at) == Vec[double](labels[k]),
                                 Vec[double](weights[k]))
        store(totals + at, total)
        at += lanes(labels)
    for k in range(1, 8):
        if (totals[k] > totals[best]) | ((totals[k] == totals[best])
                                         & (sign * labels[k] < sign * labels[best])):
            best = k
    return labels[nearest if nearest >= 0 and totals[nearest] == totals[best] else best]


cdef void vote(const LabelCall* call, const Row* row, double* scratch) noexcept nogil:
    cdef const Table* t = &call.axis[2]
    cdef int64_t j, at = 0, pitch = t.length + lanes(scratch)
    cdef double* agrees = scratch + 4 * pitch  # 1 where all four rows do
    cdef double* winners = agrees + pitch
    cdef const int64_t* index
    cdef double labels[8]
    cdef double weights[8]
    cdef Mask[double] same
    cdef int k
    for k in range(4):
        read_block(view2d(scratch + k * pitch, 0, 8), True, view2d(row.x[k], 0, t.dim.step.x),
                   &call.x, 1, t.length)
    while at < t.length:
        same = load(scratch + at) == load(scratch + pitch + at)
        for k in range(2, 4):
            same = same & (load(scratch + at) == load(scratch + k * pitch + at))
        store(agrees + at, keep(same, Vec[double](1)))
        at += lanes(scratch)
    for j in range(t.dim.length):
        index = t.index + 2 * j
        winners[j] = scratch[index[0]]
        if agrees[index[0]] + agrees[index[1]] == 2 and winners[j] == scratch[index[1]]:
            continue
        for k in range(8):
            labels[k] = scratch[k // 2 * pitch + index[k % 2]]
            weights[k] = row.weight[k // 2][0] * row.weight[k // 2][1] * t.weights[2 * j + k % 2]
        winners[j] = winner_of(labels, weights, -1 if row.nearest < 0
                               else 2 * row.nearest + (call.nearest[2][j] != index[0]),
                               call.sign)
    write_block(view2d(winners, 0, 8), True, view2d(row.out, 0, t.dim.step.out), &call.out, 1,
                t.dim.length)


cdef inline void blend_rows(
    const Table* t, double* sums, const double* rows, int64_t pitch, const int count
) noexcept nogil:
    cdef const int64_t* index = t.index
    cdef const double* weights = t.weights
    cdef double total
    cdef int64_t j
    cdef int k
    for j in range(t.dim.length):
        total = 0
        for k in range(2 * count):
            total += rows[k // 2 * pitch + index[2 * j + k % 2]] * weights[2 * j + k % 2]
        sums[j] = total


cdef void blend(const LabelCall* call, const Row* row, double* scratch) noexcept nogil:
    cdef const Table* t = &call.axis[2]
    cdef int64_t at, pitch = t.length + lanes(scratch)
    cdef double* sums = scratch + 4 * pitch
    cdef double* values
    cdef int k, count = 0
    for k in range(4):
        if row.weight[k][0] and row.weight[k][1]:
            values, count, at = scratch + count * pitch, count + 1, 0
            read_block(view2d(values, 0, 8), True, view2d(row.x[k], 0, t.dim.step.x), &call.x, 1,
                       t.length)
            while at < t.length:
                store(values + at, load(values + at) * Vec[double](row.weight[k][0])
                      * Vec[double](row.weight[k][1]))
                at += lanes(values)
    if count == 2:
        blend_rows(t, sums, scratch, pitch, 2)
    elif count == 4:
        blend_rows(t, sums, scratch, pitch, 4)
    else:
        blend_rows(t, sums, scratch, pitch, count)
    write_block(view2d(sums, 0, 8), True, view2d(row.out, 0, t.dim.step.out), &call.out, 1,
                t.dim.length)


cdef int64_t best_class(
    const LabelCall* call, const Row* row, int64_t column, double* sums
) noexcept nogil:
    cdef const Table* t = &call.axis[2]
    cdef int64_t c, best = 0, count = call.classes.length
    cdef double* values = sums + count
    cdef double first, second, last
    cdef int k
    for c in range(count):
        sums[c] = 0
    for k in range(8):
        first, second = row.weight[k // 2][0], row.weight[k // 2][1]
        last = t.weights[2 * column + k % 2]
        if first and second and last:
            read_block(view2d(values, 0, 8), True,
                       view2d(row.x[k // 2] + t.index[2 * column + k % 2] * t.dim.step.x, 0,
                              call.classes.step.x), &call.x, 1, count)
            for c in range(count):
                sums[c] += values[c] * first * second * last
    write_block(view2d(sums, 0, 8), True, view2d(values, 0, call.x.itemsize), &call.x, 1, count)
    read_block(view2d(sums, 0, 8), True, view2d(values, 0, call.x.itemsize), &call.x, 1, count)
    for c in range(count):
        best = c if sums[c] > sums[best] else best
    return best


cdef void settle(const LabelCall* call, const Row* row, double* labels) noexcept nogil:
    """Decide the results that the argmax engine has left in doubt."""
    cdef int64_t j, count = call.axis[2].dim.length, step = call.axis[2].dim.step.out
    read_block(view2d(labels, 0, 8), True, view2d(row.out, 0, step), &call.out, 1, count)
    for j in range(count):
        if labels[j] == call.classes.length:
            labels[j] = best_class(call, row, j, labels + count)
            write_block(view2d(labels + j, 0, 8), True, view2d(row.out + j * step, 0, step),
                        &call.out, 1, 1)


cdef void rows_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef const LabelCall* call = job.call
    cdef Range rows = range_of(task, job.rows_per_task,
                               call.axis[0].dim.length * call.axis[1].dim.length)
    cdef int64_t index
    cdef Row row
    for index in range(rows.start, rows.stop):
        if interrupted(worker):
            return
        row = row_at(call, index)
        if call.classes.length:
            settle(call, &row, <double*>worker.scratch)
        elif not call.sign:
            blend(call, &row, <double*>worker.scratch)
        else:
            vote(call, &row, <double*>worker.scratch)


cdef int find_labels(const LabelCall* call, int threads) except -1:
    cdef int64_t rows = call.axis[0].dim.length * call.axis[1].dim.length
    cdef int64_t doubles = (5 * (call.axis[2].length + BYTES) + call.axis[2].dim.length
                            + 2 * call.classes.length)
    cdef Job job = Job(call, per_task(rows, MAJORITY_TASK // doubles, threads))
    return run_tasks(rows_task, &job, ceil_div(rows, job.rows_per_task), threads, 8 * doubles)


def register():
    kernels.exact_labels = find_labels
