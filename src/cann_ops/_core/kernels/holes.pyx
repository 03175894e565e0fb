"""The elementwise passes before and after blending data with holes (missing values).

    x --clear--> values with 0 for each hole --blend--> sums --normalise--> out
                 1 for each hole             --blend--> lost weight

All the arrays of a call are 1-D, contiguous and of the same length.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memset

from base.numbers cimport Range, ceil_div, range_of
from base.tasks cimport Worker, per_task, run_tasks
from base.types cimport BOOL, FLOAT32, FLOAT64, fits_float32, real
from base.views cimport View, view_of
from cann_ops._core.runtime.routines cimport routines
from simd.tuning cimport HOLES_BLOCK, HOLES_TASK
from simd.vectors cimport BYTES, Mask, Vec, keep, lanes, load, select, store

cdef struct Job:
    View values
    View weights  # of the holes, or absent
    View out
    View mask  # or absent
    bint doubles
    bint skips_nan
    bint divides
    double max_lost
    double blank
    int64_t blocks_per_task


cdef inline const real* read_reals(real* buffer, const View* array, Range run) noexcept nogil:
    """Return a block padded to whole vectors: in place if possible, otherwise in the buffer."""
    cdef int64_t count = run.stop - run.start
    cdef const char* source = array.data + run.start * array.itemsize
    cdef bint doubles = real is double
    if array.data == NULL:
        memset(buffer, 0, HOLES_BLOCK * sizeof(real))
    elif count == HOLES_BLOCK and array.kind == (FLOAT64 if doubles else FLOAT32):
        return <const real*>source
    else:
        routines.widen(<char*>buffer, doubles, source, array.kind, count)
        memset(buffer + count, 0, -<size_t>count * sizeof(real) % BYTES)
    return buffer


cdef inline void write_reals(const View* array, const real* buffer, Range run) noexcept nogil:
    if array.data != NULL:
        routines.narrow(array.data + run.start * array.itemsize, array.kind, <const char*>buffer,
                        real is double, run.stop - run.start)


cdef inline void pass_block(const Job* job, Range run, real* results) noexcept nogil:
    cdef real* flags = results + HOLES_BLOCK
    cdef const real* values = read_reals(results, &job.values, run)
    cdef const real* weights = read_reals(flags, &job.weights, run)
    cdef Vec[real] one = Vec[real](1), max_lost = Vec[real](job.max_lost), value, weight
    cdef Vec[real] blank = Vec[real](job.blank)
    cdef bint skips_nan = job.skips_nan, divides = job.divides
    cdef Mask[real] is_hole
    cdef int64_t i, at
    for i in range(ceil_div(run.stop - run.start, lanes(results))):
        at = i * lanes(results)
        value, weight = load(values + at), load(weights + at)
        is_hole = weight > max_lost
        if skips_nan:
            is_hole = is_hole | (value != value)
        if divides:
            value = value / (one - weight)
        store(results + at, select(is_hole, blank, value))
        store(flags + at, keep(is_hole, one))
    write_reals(&job.out, results, run)
    write_reals(&job.mask, flags, run)


cdef void holes_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef int64_t block, count = job.values.shape[0]
    cdef Range blocks = range_of(task, job.blocks_per_task, ceil_div(count, HOLES_BLOCK))
    for block in range(blocks.start, blocks.stop):
        if job.doubles:
            pass_block(job, range_of(block, HOLES_BLOCK, count), <double*>worker.scratch)
        else:
            pass_block(job, range_of(block, HOLES_BLOCK, count), <float*>worker.scratch)


cdef View flat(cnp.ndarray array, cnp.ndarray like) except *:
    assert array is None or (cnp.PyArray_NDIM(array) == 1 and cnp.PyArray_SAMESHAPE(array, like)
                             and cnp.PyArray_IS_C_CONTIGUOUS(array))
    return view_of(array)


def replace(
    cnp.ndarray values not None, cnp.ndarray weights, cnp.ndarray out not None, cnp.ndarray mask,
    double blank, double max_lost, bint skips_nan, bint divides, int threads
):
    """Copy the values to out, which may be the same array. Holes get `blank`, and are set in mask.

    A hole is an element whose weight exceeds `max_lost` or, with `skips_nan`, a NaN. With
    `divides`, the other values are divided by 1 - weight.
    """
    cdef Job job
    cdef int64_t blocks = ceil_div(cnp.PyArray_SIZE(values), HOLES_BLOCK)
    job.values, job.weights = flat(values, values), flat(weights, values)
    job.out, job.mask = flat(out, values), flat(mask, values)
    assert blocks and (mask is None or job.mask.kind == BOOL)
    job.doubles = not fits_float32(job.values.kind)
    job.blank, job.max_lost, job.skips_nan, job.divides = blank, max_lost, skips_nan, divides
    job.blocks_per_task = per_task(blocks, HOLES_TASK // HOLES_BLOCK, threads)
    run_tasks(holes_task, &job, ceil_div(blocks, job.blocks_per_task), threads,
              2 * HOLES_BLOCK * sizeof(double))
