# Note [Byte weights]
#
# Linear sampling of bytes is integer arithmetic, which every layout and CPU level does alike. A
# stencil's first rows then hold pairs of 16-bit weights, in units of 1 / ONE:
#
#     weight[0], weight[1]     (top, bottom) of the window's left column, and of its right one
#     weight[2]                (first, second) plane, in 3-D
#
# Only the bottom right weight is a rounded product. The others are differences, so the four sum to
# exactly ONE, less the fill's share. A sample is within 0.048 of exact before it is rounded: 0.008
# for each axis's fraction, 0.016 for the product, and 0.008 for the bits dropped between planes.

from libc.stdint cimport int64_t, uint32_t

from sampling.weights.stencil cimport Stencil
from simd.vectors cimport BYTES, Vec, Words, bits_of, dot_pairs, load, store_words

cdef enum:
    WEIGHT_BITS = 14
    ONE = 1 << WEIGHT_BITS


cdef inline Words product_of(Words a, Words b) noexcept nogil:
    return (dot_pairs(a, b) + Words(ONE // 2)) >> WEIGHT_BITS


cdef inline Words split(Words total, Words second) noexcept nogil:
    """The pair (total - second, second)."""
    return (second << 16) + (total - second)


cdef inline void pair_weights(
    Words* pairs, const Words* seconds, const Words* totals, const int dims
) noexcept nogil:
    """Takes the weight of each axis's second tap, and of both: NULL if that is always ONE."""
    cdef Words down = seconds[dims - 2], across = seconds[dims - 1], whole = Words(ONE)
    cdef Words corner = product_of(down, across)
    if totals != NULL:
        down, across = product_of(down, totals[dims - 1]), product_of(across, totals[dims - 2])
        whole = product_of(totals[dims - 2], totals[dims - 1])
    pairs[1] = split(across, corner)
    pairs[0] = split(whole, down) - pairs[1]
    pairs[2] = split(Words(ONE) if totals == NULL else totals[0], seconds[0])


cdef inline Words quantised(Vec[float] weight) noexcept nogil:
    """A weight is a multiple of 2^-23 up to 1, so adding 1 leaves it in the low bits."""
    return (bits_of(weight + Vec[float](1)) - Words(0x3f800000 - 256)) >> (23 - WEIGHT_BITS)


cdef inline void quantise_axes(Stencil* stencil, const int dims) noexcept nogil:
    cdef Words seconds[3]
    cdef Words totals[3]
    cdef Words pairs[3]
    cdef Vec[float] second
    cdef int64_t at = 0, count = stencil.count
    cdef int a
    while at < count:
        for a in range(dims):
            second = load(<const float*>&stencil.weight[2 * a + 1] + at)
            seconds[a] = quantised(second)
            totals[a] = quantised(second + load(<const float*>&stencil.weight[2 * a] + at))
        pair_weights(pairs, seconds, totals, dims)
        for a in range(dims):
            store_words(<uint32_t*>&stencil.weight[a] + at, pairs[a])
        at += BYTES // 4


cdef inline void quantise_weights(Stencil* stencil, int dims) noexcept nogil:
    """Replace a stencil's float weights."""
    if dims == 2:
        quantise_axes(stencil, 2)
    else:
        quantise_axes(stencil, 3)
