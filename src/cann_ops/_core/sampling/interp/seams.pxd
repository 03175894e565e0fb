# Windows that wrap round an edge, whose corners are therefore not where the steps lead.
#
# Such points are sampled a second time, a few at once, from a dense copy of their corners. That
# copy is an input like any other, so no other stage need know of seams.

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from base.copies cimport Plane, moved
from sampling.coords.geometry cimport MAX_CORNERS, Geometry
from sampling.coords.rows cimport Row
from sampling.interp.nearest cimport pick_elements
from sampling.weights.stencil cimport Stencil, begin_stencil, end_stencil
from simd.vectors cimport Line

cdef enum:
    SEAM_POINTS = 32

cdef struct Seam:
    Geometry geometry  # of the copy
    Stencil stencil
    int point[SEAM_POINTS]  # in the tile
    int64_t source[SEAM_POINTS * MAX_CORNERS]  # the offset of each corner in the input
    Line corners[SEAM_POINTS * MAX_CORNERS >> 3]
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


cdef inline int find_seam(
    Seam* seam, const Geometry* g, const Stencil* stencil, int point, int64_t itemsize
) noexcept nogil:
    """Take the next few points that wrap, from `point` on, and say where to go on from."""
    cdef int taps = g.filter.taps, count = 0, a, k
    cdef int64_t width = 8 if g.double_weights else 4
    cdef bint wraps
    while point < stencil.count and count < SEAM_POINTS:
        wraps = False
        for a in range(g.dims):
            wraps |= start_of(g, stencil, a, point) + taps > g.axis[a].length
        if wraps:
            list_corners(g, stencil, point, seam.source + count * g.corners)
            seam.point[count], seam.stencil.offset[count] = point, count * g.corners * itemsize
            for k in range(g.dims * taps):
                memcpy(<char*>&seam.stencil.weight[k] + count * width,
                       <const char*>&stencil.weight[k] + point * width, 8)
            count += 1
        point += 1
    begin_stencil(&seam.stencil, count, False)
    end_stencil(&seam.stencil)
    if count:
        seam.geometry = g[0]
        for k in range(g.corners):
            seam.geometry.step[k] = k * itemsize
    return point


cdef inline void copy_corners(Seam* seam, const char* x, int64_t itemsize) noexcept nogil:
    pick_elements(<char*>seam.corners, itemsize, x, seam.source,
                  seam.stencil.count * seam.geometry.corners, itemsize, x, seam.source)


cdef inline void place_samples(const Seam* seam, Plane target, int64_t itemsize) noexcept nogil:
    cdef int i
    for i in range(seam.stencil.count):
        memcpy(moved(target, 0, seam.point[i]).data, <const char*>&seam.samples + i * itemsize,
               itemsize)
