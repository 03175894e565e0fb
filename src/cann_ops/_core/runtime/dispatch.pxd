from plan.calls cimport Kernels

cdef Kernels kernels

cpdef int threads_for(double nanoseconds) except -1
