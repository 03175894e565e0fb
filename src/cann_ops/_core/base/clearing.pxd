# Clearing a task's sums, which may be gigabytes that nothing has touched yet.

from libc.stdint cimport int64_t

from base.copies cimport clear_rows
from base.numbers cimport Range, ceil_div, range_of
from base.tasks cimport Worker, interrupted

cdef enum:
    CLEARED_AT_ONCE = 1048576  # bytes


cdef inline void clear_sums(
    Worker* worker, char* target, int64_t step, int64_t rows, int64_t nbytes
) noexcept nogil:
    """As clear_rows, but it stops if the call is interrupted."""
    cdef int64_t together = ceil_div(CLEARED_AT_ONCE, max(nbytes, 1)), i, j
    cdef Range some, part
    for i in range(ceil_div(rows, together)):
        some = range_of(i, together, rows)
        for j in range(ceil_div(nbytes, CLEARED_AT_ONCE)):
            if interrupted(worker):
                return
            part = range_of(j, CLEARED_AT_ONCE, nbytes)
            clear_rows(target + some.start * step + part.start, step, some.stop - some.start,
                       part.stop - part.start)
