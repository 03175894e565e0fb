from libc.stdint cimport int64_t, uint64_t
from numpy cimport ndarray

from sampling.coords.geometry cimport Extrapolation, SampleParams

cdef enum:
    # SciPy pads a spline's input with a constant or its border for only this many pixels. Its
    # prefilter then mirrors or reflects the padded line.
    PADDING = 12

cdef bint pads(const SampleParams* params) noexcept
cdef Extrapolation extrapolation_of(const SampleParams* params, int64_t length,
                                    bint doubles) except *
cdef ndarray coefficients_of(
    ndarray x, uint64_t axes, const SampleParams* params, bint doubles, ndarray fill, ndarray like
)
cdef int prefilter(ndarray x, ndarray fill, ndarray out, uint64_t axes,
                   const SampleParams* params) except -1
