# Note [Stencil]
#
# Sampling is separable. Along each axis a point reads a few consecutive pixels (its taps), each
# with a weight. Together they span a window, whose pixels are its corners. A stencil holds, for
# each point of a tile, the offset of its window and its taps' weights: once for all channels.
#
# A window never leaves the input. At an edge it is slid inside, and its weights move to the pixels
# that the edge rule gives. A pixel that the point must not read is dropped: it gets the weight -0,
# which no filter gives. So whatever a position holds, later stages test no bounds.
#
#     pixels         | a    b    c  ...       position -0.25, linear
#     taps      0.25 | 0.75
#     zeros          | 0.75 -0                the window is (a, b), and 0.25 is missing

from libc.stdint cimport int16_t, int64_t
from libc.string cimport memset

from sampling.filters cimport MAX_TAPS
from sampling.rows cimport Row
from simd.tuning cimport TILE
from simd.vectors cimport BYTES

cdef enum:
    MAX_WEIGHTS = 3 * MAX_TAPS

cdef struct Stencil:
    int64_t offset[TILE + 32]  # bytes from the input's first pixel to each window's
    int count
    bint is_empty  # whether every point is dropped; nothing else is then set
    bint has_missing
    bint wraps  # whether some windows may: see seams.pxd
    int outside_count
    int16_t outside[TILE + 16]  # with one tap there are no weights, only the dropped points
    Row missing  # the weight that fell outside the input
    Row weight[MAX_WEIGHTS]  # [axis * taps + tap]
    # Only by_axis.pxd fills the rest.
    Row start[3]  # the index of each axis's first tap
    Row lost[3]  # and that axis's part in what is missing
    Row fraction

cdef struct Derivatives:
    Row gain[3]  # of each axis's position, by the field
    Row slope[MAX_WEIGHTS]  # of each weight, by the position


cdef inline void begin_stencil(Stencil* stencil, int count, bint has_missing) noexcept nogil:
    stencil.count, stencil.has_missing = count, has_missing
    stencil.is_empty, stencil.wraps, stencil.outside_count = False, False, 0


cdef inline void list_outside(
    Stencil* stencil, unsigned dropped, int64_t at, int64_t count
) noexcept nogil:
    """Note those of `count` points, from `at` on, whose bits are set."""
    cdef int found = stencil.outside_count, lane
    if dropped:
        for lane in range(count):
            stencil.outside[found] = at + lane
            found += dropped >> lane & 1
        stencil.outside_count = found


cdef inline void end_stencil(Stencil* stencil) noexcept nogil:
    """Lanes past the last point must read inside the input too."""
    memset(stencil.offset + stencil.count, 0, 2 * BYTES)
