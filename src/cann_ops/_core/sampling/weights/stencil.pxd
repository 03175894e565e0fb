# Note [Stencil]
#
# Sampling is separable. Along each axis a point reads a few consecutive pixels (its taps), each
# with a weight. Together they span a window, whose pixels are called corners. A stencil holds the
# window offset and the tap weights of each point in a tile, and is shared by all channels.
#
# A window never leaves the input, so later stages need no bounds checks, whatever the position. At
# a boundary it slides inside, and its weights move to the pixels that the boundary mode gives. A
# tap that must not be read is masked with the weight -0, which no filter produces. If the mode
# wraps, only the offset is kept inside, and wrapped.pxd samples those points again.
#
#     pixels         | a    b    c  ...       position -0.25, linear
#     taps      0.25 | 0.75
#     zeros          | 0.75 -0                the window is (a, b), and the fill weight is 0.25

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from sampling.coords.rows cimport Row
from sampling.weights.filters cimport MAX_TAPS
from simd.tuning cimport TILE
from simd.vectors cimport BYTES

cdef enum:
    MAX_WEIGHTS = 3 * MAX_TAPS
    OUTSIDE_WORDS = (TILE >> 6) + 1

cdef struct Stencil:
    int64_t offset[TILE + 32]  # bytes from the input's first pixel to each window's
    int count
    bint is_empty  # whether every point is out of bounds; offsets and weights are then unset
    bint has_fill_weight
    bint wraps  # whether some windows may wrap; see wrapped.pxd
    uint64_t outside[OUTSIDE_WORDS]  # a bit for each out-of-bounds point, if there is one tap
    Row fill_weight  # the total weight of the taps that are out of bounds
    Row weight[MAX_WEIGHTS]  # [axis * taps + tap]
    # Only by_axis.pxd fills the rest.
    Row start[3]  # the index of each axis's first tap
    Row axis_fill_weight[3]  # each axis's own fill weight
    Row fraction

cdef struct Derivatives:
    Row gain[3]  # d position / d field, for each axis
    Row slope[MAX_WEIGHTS]  # d weight / d position


cdef inline void begin_stencil(Stencil* stencil, int count, bint has_fill_weight) noexcept nogil:
    stencil.count, stencil.has_fill_weight = count, has_fill_weight
    stencil.is_empty = stencil.wraps = False
    memset(stencil.outside, 0, sizeof(stencil.outside))


cdef inline void mark_outside(
    Stencil* stencil, uint64_t bits, uint64_t at, int64_t count
) noexcept nogil:
    """Mark the points from `at` on whose bits are set. `count` is at most one vector."""
    if not bits:
        return
    bits &= (1 << count) - 1
    stencil.outside[at >> 6] |= bits << (at & 63)
    if at & 63 > 48:
        stencil.outside[(at >> 6) + 1] |= bits >> (64 - (at & 63))


cdef inline void end_stencil(Stencil* stencil) noexcept nogil:
    """Zero the offsets past the last point, so that the spare lanes read inside the input."""
    memset(stencil.offset + stencil.count, 0, 2 * BYTES)
