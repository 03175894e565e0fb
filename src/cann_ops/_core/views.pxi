# Arrays as the kernels see them: a pointer, byte strides and a type code.

cimport numpy as cnp
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)

from simd cimport *

cnp.import_array()

ctypedef fused real:
    float
    double

cdef enum Kind:
    FLOAT32, FLOAT64, FLOAT16, BFLOAT16, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64
    BOOL

cdef enum:
    LINE = 64  # bytes in a cache line
    MAX_RANK = 6

cdef struct View:
    char* data  # NULL for an absent array
    Kind kind
    int rank
    int64_t size  # of one element
    int64_t shape[MAX_RANK]
    int64_t stride[MAX_RANK]


cdef inline int64_t ceil_div(int64_t a, int64_t b) noexcept nogil:
    """For a >= 0 and b > 0."""
    return (a + b - 1) // b


cdef inline int64_t round_up(int64_t a, int64_t b) noexcept nogil:
    return ceil_div(a, b) * b


cdef inline int64_t bounded(int64_t a, int64_t low, int64_t high) noexcept nogil:
    """The low bound wins if they cross."""
    return max(low, min(a, high))


cdef inline int64_t magnitude(int64_t a) noexcept nogil:
    return -a if a < 0 else a


cdef inline int64_t even_share(int64_t total, int64_t most, int64_t unit) noexcept nogil:
    """The size, in whole units, that cuts total into the fewest near-equal parts of most."""
    return round_up(ceil_div(total, ceil_div(total, most)), unit)


cdef Kind kind_of(cnp.ndarray array) noexcept:
    cdef int64_t size = cnp.PyArray_ITEMSIZE(array)
    cdef int doublings = (size >= 2) + (size >= 4) + (size >= 8)
    if cnp.PyArray_ISSIGNED(array):
        return <Kind>(<int>INT8 + doublings)
    if cnp.PyArray_TYPE(array) == cnp.NPY_BOOL:
        return BOOL
    if cnp.PyArray_ISUNSIGNED(array):
        return <Kind>(<int>UINT8 + doublings)
    if cnp.PyArray_ISFLOAT(array):
        return FLOAT16 if size == 2 else FLOAT32 if size == 4 else FLOAT64
    return BFLOAT16  # the only other type that is computed with


cdef View view_of(cnp.ndarray array) noexcept:
    """Describe a native-endian array of at most MAX_RANK axes, or None."""
    cdef View view
    cdef int axis
    view.data = NULL
    view.kind, view.rank, view.size = FLOAT32, 0, 0
    for axis in range(MAX_RANK):
        view.shape[axis], view.stride[axis] = 1, 0
    if array is not None:
        view.data = cnp.PyArray_BYTES(array)
        view.kind = kind_of(array)
        view.rank = cnp.PyArray_NDIM(array)
        view.size = cnp.PyArray_ITEMSIZE(array)
        for axis in range(view.rank):
            view.shape[axis] = cnp.PyArray_DIM(array, axis)
            # The stride of an axis of one element can be anything, so it is never kept.
            if view.shape[axis] > 1:
                view.stride[axis] = cnp.PyArray_STRIDE(array, axis)
    return view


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
    """Whether the spans of two arrays meet: numpy.may_share_memory, without a call's cost."""
    cdef size_t a_low, a_high, b_low, b_high
    find_bounds(a, &a_low, &a_high)
    find_bounds(b, &b_low, &b_high)
    return a_low < b_high and b_low < a_high
