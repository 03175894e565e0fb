cimport cython
from numpy cimport dtype, ndarray, npy_intp

from cann_ops._core.plan.planner cimport Method, Resampler
from plan.layout cimport Shape

cdef enum:
    ABSENT = -1  # the rank of an argument that is not given


@cython.final
cdef class Checked:
    cdef Shape x, result
    cdef int first, dims  # as in Call
    cdef bint is_resize, is_fortran, infers_type, displaces, align_corners, antialias
    cdef Method method
    cdef dtype out_type
    cdef ndarray matrices, fill
    cdef readonly object field
    cdef object missing

    cdef int find_spatial_axes(self, channels_last, output_shape) except -1
    cdef int shape_result(self, const npy_intp* points, int count) except -1
    cpdef Resampler resampler(self)
    cdef object run_plain(self, ndarray x, out)


cdef bint flag(str name, value) except -1
cdef object optional_flag(str name, value)
cdef object choice(str name, value, dict choices)
cdef int read_shape(Shape* shape, lengths) except -1
cdef int read_sizes(Shape* shape, output_shape) except -1
cdef tuple as_tuple(const Shape* shape, int start=*, int stop=*)
cdef dtype result_type(dtype given, wanted, Method method, mode)
cpdef bint is_in_fortran_order(ndarray array) except -1
cdef Checked start_checking(x, is_fortran)


cdef inline dtype type_of(x):
    if type(x) is ndarray:
        return (<ndarray>x).descr
    return x.dtype


cdef inline bint is_plain(x, skipna, out) noexcept:
    return type(x) is ndarray and skipna is False and (out is None or type(out) is ndarray)
