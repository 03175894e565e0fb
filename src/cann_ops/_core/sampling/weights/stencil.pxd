# Note [Stencil]
#
# Sampling is separable. Along each axis a point reads a few consecutive pixels (its taps), each
# with a weight. Together they span a window, whose pixels are its corners. A stencil holds, for
# each point of a tile, the offset of its window and its taps' weights: once for all channels.
#
# A window never leaves the input. At an edge it is slid inside, and its weights move to the pixels
# that the edge rule gives. A pixel that the point must not read is dropped: it gets the weight -0,
# which no filter gives. So whatever a position holds, later stages test no bounds. Under a wrapping
# edge only the offset is kept inside, and seams.pxd samples those points again.
#
#     pixels         | a    b    c  ...       position -0.25, linear
#     taps      0.25 | 0.75
#     zeros          | 0.75 -0                the window is (a, b), and 0.25 is missing

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from sampling.coords.rows cimport Row
from sampling.weights.filters cimport MAX_TAPS
from simd.tuning cimport TILE
from simd.vectors cimport BYTES

cdef enum:
    MAX_WEIGHTS = 3 * MAX_TAPS
    DROPPED_WORDS = (TILE >> 6) + 1

cdef struct Stencil:
    int64_t offset[TILE + 32]  # bytes from the input's first pixel to each window's
    int count
    bint is_empty  # whether to write only the fill; there are then no offsets or weights
    bint has_missing
    bint wraps  # whether some windows may: see seams.pxd
    uint64_t dropped[DROPPED_WORDS]  # with one tap there are no weights, only a bit for each point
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
    stencil.is_empty = stencil.wraps = False
    memset(stencil.dropped, 0, sizeof(stencil.dropped))


cdef inline void drop_points(
    Stencil* stencil, uint64_t bits, uint64_t at, int64_t count
) noexcept nogil:
    """Drop those of `count` points, from `at` on, whose bits are set. They are at most a vector."""
    if not bits:
        return
    bits &= (1 << count) - 1
    stencil.dropped[at >> 6] |= bits << (at & 63)
    if at & 63 > 48:
        stencil.dropped[(at >> 6) + 1] |= bits >> (64 - (at & 63))


cdef inline void end_stencil(Stencil* stencil) noexcept nogil:
    """Lanes past the last point must read inside the input too."""
    memset(stencil.offset + stencil.count, 0, 2 * BYTES)
