# The argmax over classes: each class's sums are compared with the largest so far.

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from base.copies cimport read_block, view2d, write_block
from base.types cimport real
from base.views cimport View2D
from separable.job cimport Job, Scratch
from simd.vectors cimport Mask, Vec, absolute, fma, lanes, load, select, store


cdef inline void compare(
    real* best, real* labels, const real* sums, int64_t count, int64_t label, const Job* job,
    const bint doubts
) noexcept nogil:
    """As in NumPy, the first NaN wins, or else the first of the largest."""
    cdef Vec[real] own = Vec[real](label), undecided = Vec[real](job.classes.count)
    cdef Vec[real] share = Vec[real](job.classes.doubt), value, largest, winner
    cdef Mask[real] wins
    cdef int64_t at = 0
    while at < count:
        value, largest = load(sums + at), load(best + at)
        wins = value > largest
        if not doubts:
            wins = wins | ((value != value) & (largest == largest))
        winner = select(wins, own, load(labels + at))
        if doubts:
            winner = select(absolute(value - largest) < fma(absolute(value), share,
                                                            Vec[real](1e-7)),
                            undecided, winner)
        store(best + at, select(wins, value, largest))
        store(labels + at, winner)
        at += lanes(sums)


cdef inline void keep_largest(
    const Job* job, Scratch* scratch, char* sums, int64_t nbytes, int64_t label
) noexcept nogil:
    """The sums are whole vectors, and may be changed."""
    cdef int64_t count = nbytes // job.size
    cdef View2D values = view2d(sums, 0, job.size)
    cdef View2D rounded = view2d(scratch.rounded, 0, job.classes.scores.itemsize)
    if job.classes.scores.kind != job.kind and not job.classes.doubt:
        write_block(values, job.doubles, rounded, &job.classes.scores, 1, count)
        read_block(values, job.doubles, rounded, &job.classes.scores, 1, count)
    if label == 0:
        memcpy(scratch.best, sums, nbytes)
        memset(scratch.labels, 0, nbytes)
    elif not job.doubles:
        compare(<float*>scratch.best, <float*>scratch.labels, <const float*>sums, count, label, job,
                False)
    elif job.classes.doubt:
        compare(<double*>scratch.best, <double*>scratch.labels, <const double*>sums, count, label,
                job, True)
    else:
        compare(<double*>scratch.best, <double*>scratch.labels, <const double*>sums, count, label,
                job, False)
