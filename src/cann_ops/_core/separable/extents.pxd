# Going through any number of axes of x, out and a fill together. Python has chosen their order.

cimport numpy as cnp
from libc.stdint cimport int64_t

from base.views cimport View, find_bounds, kind_of, view_of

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

cdef struct Reach:  # the offsets that a job's extents can add up to
    Place low
    Place high


cdef inline Extent extent_of(extent, Reach* reach) except *:
    cdef Extent e = Extent(extent.length, Place(extent.x, extent.out, extent.fill))
    assert e.length >= 1
    return e if reach == NULL else reached(e, e.length, reach)


cdef inline Extent reached(Extent e, int64_t x_length, Reach* reach) noexcept:
    """Count in an axis, which may have another length in x."""
    reach.low.x += min(0, (x_length - 1) * e.step.x)
    reach.high.x += max(0, (x_length - 1) * e.step.x)
    reach.low.out += min(0, (e.length - 1) * e.step.out)
    reach.high.out += max(0, (e.length - 1) * e.step.out)
    reach.low.fill += min(0, (e.length - 1) * e.step.fill)
    reach.high.fill += max(0, (e.length - 1) * e.step.fill)
    return e


cdef inline Reach no_reach() noexcept:
    return Reach(Place(0, 0, 0), Place(0, 0, 0))


cdef inline bint holds(cnp.ndarray array, int64_t low, int64_t high) noexcept:
    """Whether elements at these offsets lie within the array."""
    cdef size_t start, stop, data = <size_t>cnp.PyArray_DATA(array)
    find_bounds(array, &start, &stop)
    return (cnp.PyArray_SIZE(array) > 0 and start <= data + low
            and data + high + cnp.PyArray_ITEMSIZE(array) <= stop)


cdef inline int read_loops(Loops* loops, tuple extents, Reach* reach) except -1:
    cdef int axis
    assert len(extents) <= MAX_LOOPS
    loops.rank, loops.count = len(extents), 1
    for axis in range(loops.rank):
        loops.axis[axis] = extent_of(extents[axis], reach)
        loops.count *= loops.axis[axis].length
    return 0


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
