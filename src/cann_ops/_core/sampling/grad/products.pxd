# The product of each corner's tap weights, for kernels that reuse it over many channels.

from libc.stdint cimport int64_t, uint32_t, uint64_t

from base.types cimport real
from sampling.coords.geometry cimport Geometry, corners_of
from sampling.coords.rows cimport Row, vectors_in
from sampling.interp.gather cimport is_read
from sampling.weights.stencil cimport Stencil
from simd.vectors cimport Mask, Vec, keep, noinline, select

cdef struct Products:
    Row* partial  # nonzero where a point has a masked corner
    Row* corner  # one Row a corner; a product is -0 exactly if the corner is masked


cdef inline bint is_partial(Products products, int64_t point, int itemsize) noexcept nogil:
    if itemsize == 8:
        return (<const uint64_t*>products.partial)[point] != 0
    return (<const uint32_t*>products.partial)[point] != 0


cdef inline void multiply_weights(
    const Stencil* stencil, const real* factors, Products products, const int dims, const int taps
) noexcept nogil:
    """Form the outer product of the tap weights, from the last axis to the first."""
    cdef Vec[real] zero = Vec[real](0), weight
    cdef Vec[real] product[16]  # enough for a trilinear or a bicubic window
    cdef Mask[real] read[16]
    cdef Mask[real] whole
    cdef int i, k, a, tap, done
    for i in range(vectors_in(factors, stencil.count)):
        product[0] = Vec[real](1) if factors == NULL else (<const Vec[real]*>factors)[i]
        read[0] = whole = zero == zero
        for a in range(dims):
            done = corners_of(a, taps) if a else 1
            for tap in range(taps - 1, -1, -1):
                weight = (<const Vec[real]*>&stencil.weight[(dims - 1 - a) * taps + tap])[i]
                whole = whole & is_read(weight, zero)
                for k in range(done):
                    product[tap * done + k] = product[k] * weight
                    read[tap * done + k] = read[k] & is_read(weight, zero)
        for k in range(corners_of(dims, taps)):
            (<Vec[real]*>&products.corner[k])[i] = select(read[k], product[k] + zero,
                                                          Vec[real](-0.0))
        (<Vec[real]*>products.partial)[i] = keep(~whole, Vec[real](1))


cdef inline void weigh_as(
    const Geometry* g, const Stencil* stencil, const real* factors, Products products
) noexcept nogil:
    cdef real* corner = <real*>products.corner
    cdef real* partial = <real*>products.partial
    cdef int i
    if g.filter.taps > 2:
        multiply_weights(stencil, factors, products, g.dims, g.filter.taps)
    elif g.filter.taps == 2 and g.dims == 2:
        multiply_weights(stencil, factors, products, 2, 2)
    elif g.filter.taps == 2:
        multiply_weights(stencil, factors, products, 3, 2)
    else:
        for i in range(stencil.count):
            partial[i] = stencil.outside[i >> 6] >> (i & 63) & 1
            corner[i] = -0.0 if partial[i] else 1


cdef inline Products weigh(
    const Geometry* g, const Stencil* stencil, const Row* factors, Row* rows
) noexcept nogil:
    """Fill g.corners + 1 rows. Unless NULL, `factors` scales each point's products."""
    cdef Products products = Products(rows, rows + 1)
    if g.double_weights:
        noinline(weigh_as[double])(g, stencil, <const double*>factors, products)
    else:
        noinline(weigh_as[float])(g, stencil, <const float*>factors, products)
    return products
