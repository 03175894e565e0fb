from libc.stdint cimport int64_t
from numpy cimport dtype, ndarray

cpdef bint is_float(dtype type) except -1
cpdef bint can_hold(dtype type, value) except -1
cdef bint needs_doubles_for(bint is_integer, int64_t itemsize, int64_t longest_axis) noexcept
cdef bint may_alias(ndarray out, ndarray array) except -1
cpdef int copy_into(ndarray destination, ndarray source) except -1
cpdef bint is_below(ndarray array, double limit) except -1
cpdef ndarray native(ndarray array)
cpdef ndarray readable(ndarray array)
