# What a call settles before its first point: the filter, the edge rule, the input's axes and the
# precision. Every stage reads it, and none changes it.

from libc.stdint cimport int64_t

from base.numbers cimport magnitude
from base.types cimport FLOAT32
from base.views cimport View
from sampling.edges cimport Axis, Edge, axis_of
from sampling.filters cimport MAX_TAPS, Filter

cdef enum:
    MAX_CORNERS = MAX_TAPS * MAX_TAPS * MAX_TAPS

cdef struct Geometry:
    Filter filter
    int dims  # 2 or 3
    int corners  # of a window: taps ** dims
    bint double_positions
    bint double_weights
    bint wants_missing  # whether the stencil is to say how much weight fell outside
    Axis axis[3]  # in array order
    int64_t step[MAX_CORNERS]  # bytes from a window's first corner to each, last axis fastest


cdef inline int corners_of(const int dims, const int taps) noexcept nogil:
    return taps * taps * (taps if dims == 3 else 1)


cdef inline void set_geometry(
    Geometry* g, const View* x, int dims, Filter filter, Edge edge, bint double_positions
) noexcept nogil:
    """The spatial axes of x start at its third."""
    cdef int64_t extent = 0
    cdef int a, corner, rest
    g.filter, g.dims, g.corners = filter, dims, corners_of(dims, filter.taps)
    for a in range(dims):
        g.axis[a] = axis_of(x.shape[a + 2], x.stride[a + 2], edge, filter.taps)
        extent += g.axis[a].length * magnitude(g.axis[a].stride)
    for corner in range(g.corners):
        g.step[corner], rest = 0, corner
        for a in range(dims - 1, -1, -1):
            # On an axis shorter than the window, the dropped taps repeat its last pixel.
            g.step[corner] += min(rest % filter.taps, g.axis[a].length - 1) * g.axis[a].stride
            rest //= filter.taps
    g.double_weights, g.wants_missing = x.itemsize >= 4 and x.kind != FLOAT32, False
    # Offsets are summed in integers as wide as the positions.
    g.double_positions = g.double_weights or double_positions or extent >> 31 != 0
