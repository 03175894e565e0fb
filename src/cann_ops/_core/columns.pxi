# Deformable convolution's bilinear gather, into a panel of [pixel, channel] in the computed type.
#
# Lanes are channels or pixels. Both do the same operations in the same order.

cdef enum:
    UNROLLED = 4  # vectors of channels
    LOOK_AHEAD = 6  # pixels


cdef inline Vec[stored] sum_corners(
    const Vec[stored]* values, const Vec[stored]* weights, const bint careful
) noexcept nogil:
    """Only with care may a dropped corner hold NaN or an infinity."""
    cdef Vec[stored] zero = Vec[stored](0), total = zero
    cdef int k
    for k in range(4):
        total = fma(keep(is_read(weights[k], zero), values[k]) if careful else values[k],
                    weights[k], total)
    return total


cdef inline void gather_vectors(
    const stored* x, const int64_t* step, const Vec[stored]* weights, Real[stored]* target,
    const int vectors, const bint careful
) noexcept nogil:
    cdef Vec[stored] values[4]
    cdef int i, k
    for i in range(vectors):
        for k in range(4):
            values[k] = load(shifted(x, step[k]) + i * lanes(x))
        store_real(target + i * lanes(x), sum_corners(values, weights, careful))


cdef inline void gather_pixel(
    const stored* x, const int64_t* step, const Vec[stored]* weights, Real[stored]* target,
    int64_t channels, const bint careful
) noexcept nogil:
    cdef int64_t at = 0, last = channels - lanes(x)
    while at + UNROLLED * lanes(x) <= channels:
        gather_vectors(x + at, step, weights, target + at, UNROLLED, careful)
        at += UNROLLED * lanes(x)
    while at < channels:
        at = min(at, last)  # the last vector overlaps the one before
        gather_vectors(x + at, step, weights, target + at, 1, careful)
        at += lanes(x)


cdef inline void gather_each_pixel(
    const Geometry* g, const Tile* tile, const Corners* products, const stored* x,
    int64_t next_band, int64_t channels, Plane samples
) noexcept nogil:
    cdef Vec[stored] weights[4]
    cdef int64_t step[4]
    cdef int64_t point, count = tile.count
    cdef const stored* pixel
    cdef Real[stored]* target
    cdef int k
    for k in range(4):
        step[k] = g.step[k] if k else 0
    for point in range(count):
        pixel = shifted(x, tile.offset[point])
        target = <Real[stored]*>(samples.data + point * samples.row)
        if channels == lanes(x):
            prefetch(pixel, next_band + step[2])
        for k in range(4):
            prefetch(shifted(x, step[k]), tile.offset[point + LOOK_AHEAD])
            weights[k] = broadcast(<const Real[stored]*>products.row[k] + point)
        if not is_partial(products, point, sizeof(Real[stored])):
            gather_pixel(pixel, step, weights, target, channels, False)
        else:
            gather_pixel(pixel, step, weights, target, channels, True)


cdef inline void gather_pixels(
    const Geometry* g, const Tile* tile, const Corners* products, const stored* x,
    int64_t next_band, int64_t channels, Plane samples
) noexcept nogil:
    """Lanes are channels, which are consecutive and fill at least a vector."""
    # A band of one vector is common, and would spend its time on the loops' tests.
    if channels == lanes(x):
        gather_each_pixel(g, tile, products, x, next_band, lanes(x), samples)
    else:
        gather_each_pixel(g, tile, products, x, next_band, channels, samples)


cdef inline void gather_planes(
    const Geometry* g, const Tile* tile, const Corners* products, const stored* x,
    int64_t channel_stride, int64_t channels, Plane samples, const Pairing pairing
) noexcept nogil:
    """Lanes are pixels."""
    cdef Vec[stored] values[8]
    cdef Vec[stored] weights[4]
    cdef int64_t step[4]
    cdef int64_t channel, i, vectors = ceil_div(tile.count, lanes(x))
    cdef int k
    for k in range(4):
        step[k] = g.step[k] if k else 0
    for channel in range(channels):
        for i in range(vectors):
            for k in range(4):
                weights[k] = (<const Vec[stored]*>products.row[k])[i]
            gather_corners(x, step, tile.offset + i * lanes(x), values, 4, pairing)
            store_real(<Real[stored]*>samples.data + i * lanes(x),
                       sum_corners(values, weights, True))
        x, samples = shifted(x, channel_stride), moved(samples, 0, 1)
