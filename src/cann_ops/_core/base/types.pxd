# Element types. A function over a fused type is compiled for each member, and has at most one.

from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t

from simd.vectors cimport bfloat, boolean, half

ctypedef fused real:  # what is computed in
    float
    double

ctypedef fused inexact:  # the four floats
    half
    bfloat
    float
    double

ctypedef fused stored:  # whatever an array may hold
    half
    bfloat
    float
    double
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    boolean

ctypedef fused word:  # bits that are only moved
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum Kind:  # a stored type, known at run time
    FLOAT32, FLOAT64, FLOAT16, BFLOAT16, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64
    BOOL
