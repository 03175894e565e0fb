# Each corner's own weight, multiplied out: for kernels that use it on many channels.

cdef struct Corners:
    Line row[MAX_CORNERS][ROW_LINES]  # a value for each corner of each point
    Line partial[ROW_LINES]  # not 0 where a point has a dropped corner


cdef inline bint is_partial(const Corners* products, int64_t point, int size) noexcept nogil:
    """Whether the point has a dropped corner. Products are of `size` bytes."""
    if size == 8:
        return (<const uint64_t*>products.partial)[point] != 0
    return (<const uint32_t*>products.partial)[point] != 0


cdef inline void weigh_corners(
    const Tile* tile, bint masked, Corners* products, real* partial, const int dims, const int taps
) noexcept nogil:
    """A dropped corner's product is -0, and no other."""
    cdef Vec[real] zero = Vec[real](0), factor, weight, product
    cdef Mask[real] read, whole
    cdef int i, k, a, rest
    for i in range(vectors_in(tile, partial)):
        factor = (<const Vec[real]*>tile.mask)[i] if masked else Vec[real](1)
        whole = zero == zero
        for k in range(corners_of(dims, taps)):
            product, read, rest = factor, zero == zero, k
            for a in range(dims - 1, -1, -1):
                weight = (<const Vec[real]*>tile.weight[a * taps + rest % taps])[i]
                product, read, rest = product * weight, read & is_read(weight, zero), rest // taps
            (<Vec[real]*>products.row[k])[i] = select(read, product + zero, Vec[real](-0.0))
            whole = whole & read
        (<Vec[real]*>partial)[i] = keep(~whole, Vec[real](1))


cdef void weigh_corners_as(
    const Geometry* g, const Tile* tile, bint masked, Corners* products, real* partial
) noexcept nogil:
    cdef int i
    if g.taps == 4:
        weigh_corners(tile, False, products, partial, 2, 4)
    elif g.taps == 2 and g.dims == 2:
        weigh_corners(tile, masked, products, partial, 2, 2)
    elif g.taps == 2:
        weigh_corners(tile, False, products, partial, 3, 2)
    else:
        for i in range(tile.count):
            (<real*>products.row[0])[i], partial[i] = 1, 0
        for i in range(tile.outside_count):
            (<real*>products.row[0])[tile.outside[i]], partial[tile.outside[i]] = -0.0, 1


cdef inline void weigh(
    const Geometry* g, const Tile* tile, bint masked, Corners* products
) noexcept nogil:
    """If masked, the tile's mask is a factor too."""
    if g.double_weights:
        weigh_corners_as(g, tile, masked, products, <double*>products.partial)
    else:
        weigh_corners_as(g, tile, masked, products, <float*>products.partial)
