# Arrays as the kernels see them: a pointer, byte strides and a type code.

cimport numpy as cnp
from libc.stdint cimport int64_t

from base.types cimport BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INT8, UINT8, Kind

cdef enum:
    MAX_RANK = 6

cdef struct View:
    char* data  # NULL for an absent array
    Kind kind
    int rank
    int64_t itemsize
    int64_t shape[MAX_RANK]
    int64_t stride[MAX_RANK]

cdef struct View2D:
    char* data
    int64_t row  # byte strides
    int64_t col


cdef inline Kind kind_of(cnp.ndarray array) noexcept:
    cdef int64_t itemsize = cnp.PyArray_ITEMSIZE(array)
    cdef int doublings = (itemsize >= 2) + (itemsize >= 4) + (itemsize >= 8)
    if cnp.PyArray_ISSIGNED(array):
        return <Kind>(<int>INT8 + doublings)
    if cnp.PyArray_TYPE(array) == cnp.NPY_BOOL:
        return BOOL
    if cnp.PyArray_ISUNSIGNED(array):
        return <Kind>(<int>UINT8 + doublings)
    if cnp.PyArray_ISFLOAT(array):
        return FLOAT16 if itemsize == 2 else FLOAT32 if itemsize == 4 else FLOAT64
    return BFLOAT16  # the only other type that kernels compute with


cdef inline View elements_of(cnp.ndarray array) noexcept:
    """A view with only the address and the type of an array of any rank, or of None."""
    cdef View view
    cdef int axis
    view.data, view.kind, view.rank, view.itemsize = <char*>NULL, FLOAT32, 0, 0
    for axis in range(MAX_RANK):
        view.shape[axis], view.stride[axis] = 1, 0
    if array is not None:
        view.data = cnp.PyArray_BYTES(array)
        view.kind, view.itemsize = kind_of(array), cnp.PyArray_ITEMSIZE(array)
    return view


cdef inline View view_of(cnp.ndarray array) except *:
    """Describe an array, or None."""
    cdef View view = elements_of(array)
    cdef int axis
    if array is not None:
        assert cnp.PyArray_NDIM(array) <= MAX_RANK and cnp.PyArray_ISNOTSWAPPED(array)
        view.rank = cnp.PyArray_NDIM(array)
        for axis in range(view.rank):
            view.shape[axis] = cnp.PyArray_DIM(array, axis)
            # NumPy allows any stride on an axis of length 1, so normalise it to 0.
            if view.shape[axis] > 1:
                view.stride[axis] = cnp.PyArray_STRIDE(array, axis)
    return view


cdef inline bint same_shape(const View* a, const View* b, int first_axis) noexcept:
    cdef int axis
    for axis in range(first_axis, MAX_RANK):
        if a.shape[axis] != b.shape[axis]:
            return False
    return True


cdef inline void find_bounds(cnp.ndarray array, size_t* low, size_t* high) noexcept:
    cdef int64_t reach
    cdef int axis
    low[0] = <size_t>cnp.PyArray_DATA(array)
    high[0] = low[0] + cnp.PyArray_ITEMSIZE(array)
    for axis in range(cnp.PyArray_NDIM(array)):
        reach = (cnp.PyArray_DIM(array, axis) - 1) * cnp.PyArray_STRIDE(array, axis)
        low[0] += min(reach, 0)
        high[0] += max(reach, 0)


cdef inline bint may_overlap(cnp.ndarray a, cnp.ndarray b) noexcept:
    """Whether the address ranges intersect: numpy.may_share_memory without a Python call."""
    cdef size_t a_low, a_high, b_low, b_high
    find_bounds(a, &a_low, &a_high)
    find_bounds(b, &b_low, &b_high)
    return a_low < b_high and b_low < a_high
