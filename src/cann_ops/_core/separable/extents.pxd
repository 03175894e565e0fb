# Going through any number of axes of x, out and a fill together. The planner chooses their order.

cimport numpy as cnp
from libc.stdint cimport int64_t

from base.views cimport View, kind_of, view_of

cdef enum:
    MAX_LOOPS = 64  # NumPy's limit

cdef struct Place:  # byte offsets
    int64_t x
    int64_t out
    int64_t fill

cdef struct Extent:
    int64_t length
    Place step

cdef struct Loops:
    int rank
    int64_t count
    Extent axis[MAX_LOOPS]  # slowest first


cdef inline View elements_of(cnp.ndarray array) except *:
    """Only the address and the type, since the rank may be any."""
    cdef View view = view_of(None)
    assert cnp.PyArray_ISNOTSWAPPED(array)
    view.data = cnp.PyArray_BYTES(array)
    view.kind, view.itemsize = kind_of(array), cnp.PyArray_ITEMSIZE(array)
    return view


cdef inline Place advanced(Place at, const Extent* e, int64_t steps) noexcept nogil:
    return Place(at.x + steps * e.step.x, at.out + steps * e.step.out,
                 at.fill + steps * e.step.fill)


cdef inline Place place_of(const Loops* loops, int64_t index) noexcept nogil:
    cdef Place at = Place(0, 0, 0)
    cdef int axis
    for axis in range(loops.rank - 1, 0, -1):
        at = advanced(at, &loops.axis[axis], index % loops.axis[axis].length)
        index //= loops.axis[axis].length
    return advanced(at, &loops.axis[0], index) if loops.rank else at
