# The bilinear geometry of deformable attention, vectorised over sampling points.
#
# The points in one vector lie on feature levels of different sizes, so the sizes are vectors too.
# That is why the stencils of sampling/, whose points share one image, cannot be used.
#
# Each of a point's four corners gets an address and a coefficient: its bilinear weight times the
# attention weight. An out-of-bounds corner gets a dummy pixel's address and a coefficient of 0, so
# the loops over channels need no bounds checks, and never multiply a NaN in the data by that 0.

from libc.stdint cimport int64_t

from base.numbers cimport ceil_div
from base.types cimport real
from simd.tuning cimport ATTENTION_TILE
from simd.vectors cimport (
    BYTES, CacheLine, Mask, Vec, clamp, deinterleave, floor, fma, interleave, keep, lanes, load,
    select, store, store_addresses, store_reals
)

cdef struct PointArray:
    CacheLine lines[(ATTENTION_TILE >> 3) + 1]  # a double a point, padded against cache aliasing

cdef struct Levels:
    # The feature level of each point of a tile, in the position type.
    const char* length[2]  # width and height
    const char* start  # the index of the first pixel

cdef struct HeadPixels:
    char* first
    int64_t pitch
    char* dummy

cdef struct Points:
    PointArray locations[2]  # (x, y) for each point, in the position type
    PointArray weights  # in the position type
    PointArray address[4]  # [corner][point], x fastest among the corners
    PointArray coefficient[4]  # in the compute type
    Levels levels
    int64_t count


cdef inline Vec[real] bilinear_taps(
    const Points* points, const real* locations, int64_t at, Vec[real]* length, Vec[real]* taps,
    Mask[real]* inside
) noexcept nogil:
    """Return the top-left pixel's index. Fill taps[2 * axis + tap] and each corner's mask."""
    cdef Vec[real] one = Vec[real](1), minus_two = Vec[real](-2), p
    cdef Vec[real] location[2]
    cdef Vec[real] floored[2]
    cdef Mask[real] within[4]
    cdef int a, corner
    deinterleave(<real*>location, BYTES, <const char*>(locations + 2 * at), 2, 2)
    for a in range(2):
        length[a] = load(<const real*>points.levels.length[a] + at)
        # Round as PyTorch's [-1, 1] grid does, to get the same one-sided gradient at pixel centres.
        p = (location[a] - Vec[real](0.5)) + Vec[real](0.5)
        p = clamp(fma(p, length[a], Vec[real](-0.5)), minus_two, length[a])
        floored[a] = floor(p)
        taps[2 * a + 1] = p - floored[a]
        taps[2 * a] = one - taps[2 * a + 1]
        within[2 * a] = (floored[a] > -one) & (floored[a] < length[a])
        within[2 * a + 1] = (floored[a] > minus_two) & (floored[a] < length[a] - one)
    for corner in range(4):
        inside[corner] = within[corner % 2] & within[2 + corner // 2]
    return fma(floored[1], length[0], floored[0]) + load(<const real*>points.levels.start + at)


cdef inline void locate_corners(
    Points* points, const real* locations, HeadPixels pixels, bint double_coefficients
) noexcept nogil:
    """Compute the corners' addresses and coefficients from the locations and weights."""
    cdef Vec[real] first, pixel, weight, coefficient
    cdef Vec[real] length[2]
    cdef Vec[real] taps[4]
    cdef Mask[real] inside[4]
    cdef bint doubles = real is double and double_coefficients
    cdef int64_t i, at
    cdef int corner
    for i in range(ceil_div(points.count, lanes(locations))):
        at = i * lanes(locations)
        first = bilinear_taps(points, locations, at, length, taps, inside)
        weight = load(<const real*>&points.weights + at)
        for corner in range(4):
            pixel = first + length[0] if corner // 2 else first
            if corner % 2:
                pixel = pixel + Vec[real](1)
            store_addresses(<char**>&points.address[corner] + at,
                            select(inside[corner], pixel, Vec[real](-1)), pixels.first,
                            pixels.pitch, pixels.dummy)
            coefficient = weight * taps[2 + corner // 2] * taps[corner % 2]
            store_reals(<char*>&points.coefficient[corner] + at * (8 if doubles else 4), doubles,
                        keep(inside[corner], coefficient))


cdef inline void differentiate(Points* points, const real* dots) noexcept nogil:
    """Replace the locations and weights by their gradients.

    dots[point, corner] is the dot product of that corner's pixel with the output's gradient.
    """
    cdef real* locations = <real*>points.locations
    cdef real* weights = <real*>&points.weights
    cdef Vec[real] upper, lower, weight
    cdef Vec[real] length[2]
    cdef Vec[real] taps[4]
    cdef Vec[real] dot[4]
    cdef Vec[real] slope[2]
    cdef Mask[real] inside[4]
    cdef char* slopes[2]
    cdef int64_t i, at
    cdef int corner
    slopes[0], slopes[1] = <char*>&slope[0], <char*>&slope[1]
    for i in range(ceil_div(points.count, lanes(dots))):
        at = i * lanes(dots)
        bilinear_taps(points, <const real*>locations, at, length, taps, inside)
        deinterleave(<real*>dot, BYTES, <const char*>(dots + 4 * at), 4, 4)
        for corner in range(4):
            dot[corner] = keep(inside[corner], dot[corner])
        weight = keep(inside[0] | inside[1] | inside[2] | inside[3], load(weights + at))
        upper = fma(dot[0], taps[0], dot[1] * taps[1])
        lower = fma(dot[2], taps[0], dot[3] * taps[1])
        slope[0] = fma(dot[1] - dot[0], taps[2], (dot[3] - dot[2]) * taps[3]) * length[0] * weight
        slope[1] = (lower - upper) * length[1] * weight
        store(weights + at, fma(upper, taps[2], lower * taps[3]))
        interleave(locations + 2 * at, slopes, 0, 2)
