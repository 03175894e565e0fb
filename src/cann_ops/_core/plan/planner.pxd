cimport cython
from numpy cimport ndarray, npy_intp

from plan.request cimport Request
from sampling.coords.geometry cimport SampleParams


@cython.final
cdef class Method:
    cdef readonly str filter, boundary, ties, dialect
    cdef readonly bint prefilters, is_spline, is_cubic, picks, has_fill
    cdef readonly int taps
    cdef readonly object ignore_label
    cdef SampleParams params

    cdef bint blends_fill_by_cubic(self) noexcept
    cpdef Method with_fill(self, ndarray fill)


@cython.final
cdef class Resampler:
    cdef readonly Method method
    cdef Request request
    cdef ndarray matrices, field
    cdef list tables

    cpdef run(self, ndarray x, ndarray fill, ndarray out, Method method=*)
    cdef ndarray fill_like(self, ndarray x, ndarray fill)
    cdef int rewrite(self, Method method, ndarray x, ndarray fill, ndarray out) except -1
    cdef int vote_by_transform(self, Method method, ndarray x, ndarray out) except -1
    cdef int plan_and_run(self, const SampleParams* params, ndarray x, ndarray fill,
                          ndarray out) except -1
    cdef int check_shapes(self, ndarray x, ndarray out) except -1


cpdef Resampler by_transform(
    Method method, int first, int dims, ndarray matrices, ndarray field, bint displaces
)
cdef Resampler by_lengths(
    Method method, int first, int dims, const npy_intp* old, const npy_intp* new,
    bint align_corners, bint antialias
)
