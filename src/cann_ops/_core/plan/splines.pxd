from libc.stdint cimport int64_t, uint64_t
from numpy cimport ndarray

from sampling.coords.geometry cimport Rules, Tails

cdef enum:
    # SciPy extends a spline's input by a constant or by its border for this many pixels only. Its
    # prefilter then mirrors or reflects the padded line.
    PADDING = 12

cdef bint pads(const Rules* rules) noexcept
cdef Tails tails_of(const Rules* rules, int64_t length, bint doubles) except *
cdef ndarray coefficients_of(
    ndarray x, uint64_t axes, const Rules* rules, bint doubles, ndarray fill, ndarray like
)
cdef int prefilter(ndarray x, ndarray fill, ndarray out, uint64_t axes,
                   const Rules* rules) except -1
