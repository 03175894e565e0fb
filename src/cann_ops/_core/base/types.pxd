# Element types. A function may use one fused type, and is compiled for each of its members.

from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t

from simd.vectors cimport bfloat, boolean, half

ctypedef fused real:  # the compute types
    float
    double

ctypedef fused inexact:  # the floating-point element types
    half
    bfloat
    float
    double

ctypedef fused stored:  # every element type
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

ctypedef fused word:  # for copying elements without interpreting them
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum Kind:  # the run-time code of a stored type
    FLOAT32, FLOAT64, FLOAT16, BFLOAT16, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64
    BOOL


cdef inline bint fits_float32(Kind kind) noexcept nogil:
    """Whether float32 holds every value of a type."""
    return kind not in (FLOAT64, INT32, INT64, UINT32, UINT64)
