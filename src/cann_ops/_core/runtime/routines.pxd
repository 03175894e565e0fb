from libc.stdint cimport int64_t

from base.types cimport Kind
from base.views cimport View, View2D

cdef struct Routines:  # See base/shuffles.pxd and base/casts.pxd.
    void (*copy_2d)(View2D target, View2D source, int64_t rows, int64_t cols,
                    int64_t itemsize) noexcept nogil
    void (*cast_block)(View2D reals, bint doubles, View2D array, const View* view, int64_t rows,
                       int64_t cols, bint reading) noexcept nogil
    void (*widen)(char* target, bint doubles, const char* source, Kind kind,
                  int64_t count) noexcept nogil
    void (*narrow)(char* target, Kind kind, const char* source, bint doubles,
                   int64_t count) noexcept nogil

cdef Routines routines
