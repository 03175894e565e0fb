# Loops over any number of axes of x, out and the fill together. The planner chooses their order.

from libc.stdint cimport int64_t

cdef enum:
    MAX_LOOPS = 64  # NumPy's limit

cdef struct Offsets:  # byte offsets
    int64_t x
    int64_t out
    int64_t fill

cdef struct Dim:  # one axis of a loop
    int64_t length
    Offsets step  # the byte stride in each array

cdef struct Loops:
    int rank
    int64_t count
    Dim axis[MAX_LOOPS]  # slowest first


cdef inline Offsets advanced(Offsets at, const Dim* e, int64_t steps) noexcept nogil:
    return Offsets(at.x + steps * e.step.x, at.out + steps * e.step.out,
                   at.fill + steps * e.step.fill)


cdef inline Offsets offsets_at(const Loops* loops, int64_t index) noexcept nogil:
    cdef Offsets at = Offsets(0, 0, 0)
    cdef int axis
    for axis in range(loops.rank - 1, 0, -1):
        at = advanced(at, &loops.axis[axis], index % loops.axis[axis].length)
        index //= loops.axis[axis].length
    return advanced(at, &loops.axis[0], index) if loops.rank else at
