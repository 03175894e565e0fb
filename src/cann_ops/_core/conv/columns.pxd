# Deformable convolution's bilinear gather, into a panel of [pixel, channel] in the compute type.
#
# It is vectorised over channels or over pixels. Both do the same operations in the same order.

from libc.stdint cimport int64_t

from base.copies cimport subview
from base.numbers cimport ceil_div
from base.types cimport inexact
from base.views cimport View2D
from sampling.coords.geometry cimport Geometry
from sampling.grad.products cimport Products, is_partial
from sampling.interp.gather cimport LoadPattern, gather_corners, is_read, shifted
from sampling.weights.stencil cimport Stencil
from simd.tuning cimport NARROW_BAND, PIXELS_AHEAD, UNROLLED
from simd.vectors cimport (
    BYTES, Real, Vec, broadcast, fma, keep, lanes, load, load_n, prefetch, store_n_real, store_real
)


cdef inline Vec[inexact] sum_corners(
    const Vec[inexact]* values, const Vec[inexact]* weights, const bint nan_safe
) noexcept nogil:
    """With nan_safe, out-of-bounds corners are masked, since 0 times NaN or infinity is NaN."""
    cdef Vec[inexact] zero = Vec[inexact](0), total = zero
    cdef int k
    for k in range(4):
        total = fma(keep(is_read(weights[k], zero), values[k]) if nan_safe else values[k],
                    weights[k], total)
    return total


cdef inline void gather_vectors(
    const inexact* x, const int64_t* step, const Vec[inexact]* weights, Real[inexact]* target,
    const int vectors, const bint nan_safe
) noexcept nogil:
    cdef Vec[inexact] values[4]
    cdef int i, k
    for i in range(vectors):
        for k in range(4):
            values[k] = load(shifted(x, step[k]) + i * lanes(x))
        store_real(target + i * lanes(x), sum_corners(values, weights, nan_safe))


cdef inline void gather_pixel(
    const inexact* x, const int64_t* step, const Vec[inexact]* weights, Real[inexact]* target,
    int64_t channels, const bint nan_safe
) noexcept nogil:
    cdef int64_t at = 0, last = channels - lanes(x)
    cdef Vec[inexact] values[4]
    cdef int k
    if BYTES > NARROW_BAND and last < 0:
        for k in range(4):
            values[k] = load_n(shifted(x, step[k]), channels)
        store_n_real(target, sum_corners(values, weights, nan_safe), channels)
        return
    while at + UNROLLED * lanes(x) <= channels:
        gather_vectors(x + at, step, weights, target + at, UNROLLED, nan_safe)
        at += UNROLLED * lanes(x)
    while at < channels:
        at = min(at, last)  # the last vector overlaps the one before
        gather_vectors(x + at, step, weights, target + at, 1, nan_safe)
        at += lanes(x)


cdef inline void gather_each_pixel(
    const Geometry* g, const Stencil* stencil, Products products, const inexact* x,
    int64_t next_band, int64_t channels, View2D samples
) noexcept nogil:
    cdef Vec[inexact] weights[4]
    cdef int64_t step[4]
    cdef int64_t point, count = stencil.count
    cdef const inexact* pixel
    cdef Real[inexact]* target
    cdef int k
    for k in range(4):
        step[k] = g.step[k] if k else 0
    for point in range(count):
        pixel = shifted(x, stencil.offset[point])
        target = <Real[inexact]*>(samples.data + point * samples.row)
        if channels <= lanes(x):
            prefetch(pixel, next_band + step[2])
        for k in range(4):
            prefetch(shifted(x, step[k]), stencil.offset[point + PIXELS_AHEAD])
            weights[k] = broadcast(<const Real[inexact]*>&products.corner[k] + point)
        if not is_partial(products, point, sizeof(Real[inexact])):
            gather_pixel(pixel, step, weights, target, channels, False)
        else:
            gather_pixel(pixel, step, weights, target, channels, True)


cdef inline void gather_pixels(
    const Geometry* g, const Stencil* stencil, Products products, const inexact* x,
    int64_t next_band, int64_t channels, View2D samples
) noexcept nogil:
    """Vectorised over channels, which must be contiguous."""
    # Bands of one vector or half a vector are common; a constant width removes their loop overhead.
    if channels == lanes(x):
        gather_each_pixel(g, stencil, products, x, next_band, lanes(x), samples)
    elif BYTES > NARROW_BAND and 2 * channels == lanes(x):
        gather_each_pixel(g, stencil, products, x, next_band, lanes(x) // 2, samples)
    else:
        gather_each_pixel(g, stencil, products, x, next_band, channels, samples)


cdef inline void gather_planes(
    const Geometry* g, const Stencil* stencil, Products products, const inexact* x,
    int64_t channel_stride, int64_t channels, View2D samples, const LoadPattern pattern
) noexcept nogil:
    """Vectorised over pixels, one channel at a time."""
    cdef Vec[inexact] values[8]
    cdef Vec[inexact] weights[4]
    cdef int64_t step[4]
    cdef int64_t _, i, vectors = ceil_div(stencil.count, lanes(x))
    cdef int k
    for k in range(4):
        step[k] = g.step[k] if k else 0
    for _ in range(channels):
        for i in range(vectors):
            for k in range(4):
                weights[k] = (<const Vec[inexact]*>&products.corner[k])[i]
            gather_corners(x, step, stencil.offset + i * lanes(x), values, 4, pattern)
            store_real(<Real[inexact]*>samples.data + i * lanes(x),
                       sum_corners(values, weights, True))
        x, samples = shifted(x, channel_stride), subview(samples, 0, 1)
