# Windows that wrap round the boundary, whose corners are therefore not at Geometry.step.
#
# Such points are sampled a second time, a few at once, from a contiguous copy of their corners.
# That copy is an ordinary input, so no other stage has to handle wrapping.

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from base.copies cimport subview
from base.picks cimport pick_elements
from base.views cimport View2D
from sampling.coords.geometry cimport MAX_CORNERS, Geometry
from sampling.coords.rows cimport Row
from sampling.weights.stencil cimport Stencil, begin_stencil, end_stencil
from simd.vectors cimport CacheLine

cdef enum:
    WRAPPED_POINTS = 32

cdef struct WrappedWindows:
    Geometry geometry  # of the copy
    Stencil stencil
    int point[WRAPPED_POINTS]  # the index of each point in the tile
    int64_t source[WRAPPED_POINTS * MAX_CORNERS]  # the offset of each corner in the input
    CacheLine corners[WRAPPED_POINTS * MAX_CORNERS >> 3]
    Row samples


cdef inline int64_t start_of(
    const Geometry* g, const Stencil* stencil, int a, int point
) noexcept nogil:
    if g.double_taps:
        return <int64_t>(<const double*>&stencil.start[a])[point]
    return <int64_t>(<const float*>&stencil.start[a])[point]


cdef inline void list_corners(
    const Geometry* g, const Stencil* stencil, int point, int64_t* offsets
) noexcept nogil:
    cdef int64_t index, count = 1, k
    cdef int a, tap
    offsets[0] = 0
    for a in range(g.dims - 1, -1, -1):
        for tap in range(g.filter.taps - 1, -1, -1):
            index = start_of(g, stencil, a, point) + tap
            while index >= g.axis[a].length:
                index -= g.axis[a].length
            for k in range(count):
                offsets[tap * count + k] = offsets[k] + index * g.axis[a].stride
        count *= g.filter.taps


cdef inline int find_wrapped(
    WrappedWindows* wrapped, const Geometry* g, const Stencil* stencil, int point, int64_t itemsize
) noexcept nogil:
    """Collect the next few points that wrap, from `point` on. Return where to resume."""
    cdef int taps = g.filter.taps, count = 0, a, k
    cdef int64_t width = 8 if g.double_weights else 4
    cdef bint wraps
    while point < stencil.count and count < WRAPPED_POINTS:
        wraps = False
        for a in range(g.dims):
            wraps |= start_of(g, stencil, a, point) + taps > g.axis[a].length
        if wraps:
            list_corners(g, stencil, point, wrapped.source + count * g.corners)
            wrapped.point[count] = point
            wrapped.stencil.offset[count] = count * g.corners * itemsize
            for k in range(g.dims * taps):
                memcpy(<char*>&wrapped.stencil.weight[k] + count * width,
                       <const char*>&stencil.weight[k] + point * width, 8)
            count += 1
        point += 1
    begin_stencil(&wrapped.stencil, count, False)
    end_stencil(&wrapped.stencil)
    if count:
        wrapped.geometry = g[0]
        for k in range(g.corners):
            wrapped.geometry.step[k] = k * itemsize
    return point


cdef inline void copy_corners(
    WrappedWindows* wrapped, const char* x, int64_t itemsize
) noexcept nogil:
    pick_elements(<char*>wrapped.corners, itemsize, x, wrapped.source,
                  wrapped.stencil.count * wrapped.geometry.corners, itemsize, NULL, NULL)


cdef inline void place_samples(
    const WrappedWindows* wrapped, View2D target, int64_t itemsize
) noexcept nogil:
    cdef int i
    for i in range(wrapped.stencil.count):
        memcpy(subview(target, 0, wrapped.point[i]).data,
               <const char*>&wrapped.samples + i * itemsize, itemsize)
