# Giving the outside its share of a tile's samples, once the input has had its own.
#
# The target is [channel, point], consecutive one way. The fill is an element of its type for each
# channel, or NULL for zeros.

from libc.stdint cimport int64_t

from base.copies cimport Plane, clear_rows, copy_rows, moved
from base.numbers cimport ceil_div
from base.types cimport real
from sampling.geometry cimport Geometry
from sampling.maps cimport SNAP
from sampling.rows cimport Row
from sampling.stencil cimport Stencil
from simd.vectors cimport (
    Real, Vec, absolute, bitmask, broadcast, fma, keep, lanes, load, load_real, load_some, select,
    store_some
)


cdef inline void fill_run(
    Plane target, const char* fill, int64_t channels, int64_t points, int64_t itemsize
) noexcept nogil:
    """These points are wholly outside."""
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


cdef inline void fill_dropped(
    const Stencil* stencil, Plane target, const char* fill, int64_t channels, int64_t itemsize
) noexcept nogil:
    """For a stencil of one tap."""
    cdef int start = 0, stop
    while start < stencil.outside_count:
        stop = start + 1
        while (stop < stencil.outside_count
               and stencil.outside[stop] == stencil.outside[stop - 1] + 1):
            stop += 1
        fill_run(moved(target, 0, stencil.outside[start]), fill, channels, stop - start, itemsize)
        start = stop


cdef inline Vec[real] row_at(const Row* row, const real* like, int64_t point, bint one) noexcept nogil:
    cdef const Real[real]* values = <const Real[real]*>row + point
    return broadcast(values) if one else load_real(values)


cdef inline void add_fill(
    const Geometry* g, const Stencil* stencil, int64_t point, real* samples, int64_t count,
    Vec[real] fill, const bint one_point
) noexcept nogil:
    """To a vector of samples, or fewer: of the points from `point` on, or of its channels."""
    cdef Vec[real] zero = Vec[real](0), missing = row_at(&stencil.missing, samples, point, one_point)
    cdef Vec[real] flat = fill, left, right
    cdef Vec[real] value = load(samples) if count >= lanes(samples) else load_some(samples, count)
    cdef Vec[real] result = fma(fill, missing, value)
    cdef int a
    if g.filter.taps == 2:
        # What the blend gives if the input too holds the fill. The sum is then the fill exactly.
        for a in range(g.dims - 1, -1, -1):
            left = row_at(&stencil.weight[2 * a], samples, point, one_point)
            right = row_at(&stencil.weight[2 * a + 1], samples, point, one_point)
            flat = flat * (left + right)
        result = select(value == flat, fill, result)
    # A weight as small as a rounding error of the position must not bring in a NaN.
    store_some(samples, select(absolute(missing) > keep(fill - fill != zero, Vec[real](SNAP)),
                               result, value), count)


cdef inline void fill_missing(
    const Geometry* g, const Stencil* stencil, Plane target, const real* fill, int64_t channels
) noexcept nogil:
    """For a stencil of two taps or more, whose samples are not yet rounded."""
    cdef const real* missing = <const real*>&stencil.missing
    cdef int64_t width = lanes(fill), point, channel, i
    if target.col != sizeof(real):
        for point in range(stencil.count):
            for i in range(ceil_div(channels, width) if missing[point] != 0 else 0):
                channel = i * width
                add_fill(g, stencil, point, <real*>moved(target, channel, point).data,
                         channels - channel,
                         load(fill + channel) if channel + width <= channels
                         else load_some(fill + channel, channels - channel), True)
        return
    for i in range(ceil_div(stencil.count, width)):
        point = i * width
        for channel in range(channels if bitmask(load(missing + point) != Vec[real](0)) else 0):
            add_fill(g, stencil, point, <real*>moved(target, channel, point).data,
                     stencil.count - point, Vec[real](fill[channel]), False)
