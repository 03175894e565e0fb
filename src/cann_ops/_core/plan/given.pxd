# Weights and tables that a caller brings, checked before a kernel trusts them.

cimport numpy as cnp
from libc.stdint cimport int64_t
from numpy cimport ndarray

from plan.layout cimport unit_dim
from separable.tables cimport Table


cdef inline double* doubles_of(ndarray array) except NULL:
    assert cnp.PyArray_ISCARRAY(array) and cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT64
    return <double*>array.data


cdef inline Table table_of(ndarray index, ndarray weights, int64_t length) except *:
    """Check a caller's table. It stays in their arrays, and its strides are not set."""
    assert cnp.PyArray_ISCARRAY_RO(index) and index.descr.kind == b"i" and index.itemsize == 8
    assert index.ndim == 2 and index.size and cnp.PyArray_SAMESHAPE(index, weights)
    cdef Table t = Table(unit_dim(), length, index.shape[1], <int64_t*>index.data,
                         doubles_of(weights), NULL, True)
    cdef int64_t i, tap
    cdef const int64_t* row = t.index
    t.dim.length = index.shape[0]
    for i in range(t.dim.length):
        for tap in range(t.taps):
            assert 0 <= row[tap] < length
            t.ascends &= not (tap and row[tap] < row[tap - 1] or i and row[tap] < row[tap - t.taps])
        row += t.taps
    return t
