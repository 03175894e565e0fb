# Adding the fill value's contribution to a tile's samples, after the input has been blended.
#
# The target is [channel, point], contiguous along one axis. The fill has one element of the
# target's type for each channel, or is NULL for zeros.

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from base.copies cimport clear_rows, copy_rows, subview
from base.numbers cimport ceil_div, lowest_bit
from base.types cimport real
from base.views cimport View2D
from sampling.coords.geometry cimport Geometry
from sampling.coords.rows cimport Row
from sampling.weights.boundaries cimport SNAP
from sampling.weights.stencil cimport Stencil
from simd.vectors cimport (
    Real, Vec, absolute, bitmask, broadcast, fma, keep, lanes, load, load_real, load_up_to, select,
    store_n
)


cdef inline void fill_run(
    View2D target, const char* fill, int64_t channels, int64_t points, int64_t itemsize
) noexcept nogil:
    """Write the fill to a run of points that are wholly out of bounds."""
    cdef int64_t channel
    if target.row == itemsize and target.col == channels * itemsize and fill == NULL:
        clear_rows(target.data, 0, 1, points * target.col)
    elif target.col == itemsize and fill == NULL:
        clear_rows(target.data, target.row, channels, points * itemsize)
    elif fill == NULL:
        clear_rows(target.data, target.col, points, channels * itemsize)
    elif target.row == itemsize:
        copy_rows(target.data, target.col, fill, 0, points, channels * itemsize)
    else:
        for channel in range(channels):
            copy_rows(target.data + channel * target.row, itemsize, fill + channel * itemsize, 0,
                      points, itemsize)


cdef inline void fill_each(
    char* target, int64_t pitch, uint64_t bits, const char* fill, const int nbytes
) noexcept nogil:
    cdef uint64_t pixel = 0
    if fill != NULL:
        memcpy(&pixel, fill, nbytes)
    while bits:
        memcpy(target + lowest_bit(bits) * pitch, &pixel, nbytes)
        bits &= bits - 1


cdef inline void fill_outside(
    const Stencil* stencil, View2D target, const char* fill, int64_t channels, int64_t itemsize
) noexcept nogil:
    """Fill the marked points of a one-tap stencil: singly if a pixel is one word, else in runs."""
    cdef int64_t nbytes = channels * itemsize if channels == 1 or target.row == itemsize else 0
    cdef uint64_t bits, rest
    cdef int word, start
    for word in range(ceil_div(stencil.count, 64)):
        bits = stencil.outside[word]
        if nbytes == 4:
            fill_each(target.data, target.col, bits, fill, 4)
        elif nbytes == 1:
            fill_each(target.data, target.col, bits, fill, 1)
        while bits and nbytes not in (1, 4):
            start = lowest_bit(bits)
            rest = bits + (<uint64_t>1 << start)  # The carry moves to the first bit after the run.
            fill_run(subview(target, 0, start), fill, channels,
                     (lowest_bit(rest) if rest else 64) - start, itemsize)
            bits &= rest
        target = subview(target, 0, 64)


cdef inline Vec[real] row_at(
    const Row* row, const real* like, int64_t point, bint one
) noexcept nogil:
    cdef const Real[real]* values = <const Real[real]*>row + point
    return broadcast(values) if one else load_real(values)


cdef inline void add_fill(
    const Geometry* g, const Stencil* stencil, int64_t point, real* samples, int64_t count,
    Vec[real] fill, const bint one_point
) noexcept nogil:
    """Add the fill to up to one vector: the channels of `point`, or the points from it on."""
    cdef Vec[real] fill_weight = row_at(&stencil.fill_weight, samples, point, one_point)
    cdef Vec[real] zero = Vec[real](0), flat = fill, left, right
    cdef Vec[real] value = load_up_to(samples, count)
    cdef Vec[real] result = fma(fill, fill_weight, value)
    cdef int a
    if g.filter.taps == 2:
        # `flat` is the blend of an input that equals the fill. There the result must be exact.
        for a in range(g.dims):
            left = row_at(&stencil.weight[2 * a], samples, point, one_point)
            right = row_at(&stencil.weight[2 * a + 1], samples, point, one_point)
            flat = flat * (left + right)
        result = select(value == flat, fill, result)
    # A non-finite fill is ignored if its weight is only a rounding error of the position.
    store_n(samples, select(absolute(fill_weight) > keep(fill - fill != zero, Vec[real](SNAP)),
                            result, value), count)


cdef inline void blend_fill(
    const Geometry* g, const Stencil* stencil, View2D target, const real* fill, int64_t channels
) noexcept nogil:
    """Add fill times fill weight to unrounded samples, for a stencil of two or more taps."""
    cdef const real* fill_weight = <const real*>&stencil.fill_weight
    cdef int64_t width = lanes(fill), point, channel, i
    if target.col != sizeof(real):
        for point in range(stencil.count):
            for i in range(ceil_div(channels, width) if fill_weight[point] != 0 else 0):
                channel = i * width
                add_fill(g, stencil, point, <real*>subview(target, channel, point).data,
                         channels - channel, load_up_to(fill + channel, channels - channel), True)
        return
    for i in range(ceil_div(stencil.count, width)):
        point = i * width
        for channel in range(channels if bitmask(load(fill_weight + point) != Vec[real](0)) else 0):
            add_fill(g, stencil, point, <real*>subview(target, channel, point).data,
                     stencil.count - point, Vec[real](fill[channel]), False)
