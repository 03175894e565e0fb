# The geometry of deformable attention. Lanes are points.
#
# The points of one vector lie on levels of different sizes, so the sizes are vectors too. That is
# why this is no stencil of sampling/, whose points share one image.
#
# Each of a point's four corners gets an address and a share: its bilinear weight times the point's
# weight. A corner outside its level gets the address of a spare pixel and a share of 0. So whatever
# a location holds, the loops over channels test no bounds, and read no NaN that they should not.

from libc.stdint cimport int64_t

from base.numbers cimport ceil_div
from base.types cimport real
from simd.tuning cimport ATTENTION_TILE
from simd.vectors cimport (
    BYTES, Line, Mask, Vec, clamp, deinterleave, floor, fma, interleave, keep, lanes, load, select,
    store, store_addresses, store_reals
)

cdef struct Numbers:
    Line lines[(ATTENTION_TILE >> 3) + 1]  # a double for each point, and no power of two

cdef struct Levels:
    # Of each point of a tile, in the type of the positions.
    const char* length[2]  # its level's width and height
    const char* start  # its level's first pixel

cdef struct Pixels:
    char* first
    int64_t pitch
    char* spare

cdef struct Points:
    Numbers locations[2]  # (x, y) for each point, in the type of the positions, as is the next
    Numbers weights
    Numbers address[4]  # [corner][point], x fastest among the corners
    Numbers share[4]  # in the type of the computation
    Levels levels
    int64_t count


cdef inline Vec[real] find_windows(
    const Points* points, const real* locations, int64_t at, Vec[real]* length, Vec[real]* taps,
    Mask[real]* inside
) noexcept nogil:
    """Give each window's first pixel, its weights as [2 * axis + tap], and its corners' masks."""
    cdef Vec[real] one = Vec[real](1), below = Vec[real](-2), p
    cdef Vec[real] location[2]
    cdef Vec[real] whole[2]
    cdef Mask[real] within[4]
    cdef int a, corner
    deinterleave(<real*>location, BYTES, <const char*>(locations + 2 * at), 2, 2)
    for a in range(2):
        length[a] = load(<const real*>points.levels.length[a] + at)
        # Rounded as by a grid from -1 to 1, so that a slope on a pixel is from PyTorch's side.
        p = (location[a] - Vec[real](0.5)) + Vec[real](0.5)
        p = clamp(fma(p, length[a], Vec[real](-0.5)), below, length[a])
        whole[a] = floor(p)
        taps[2 * a + 1] = p - whole[a]
        taps[2 * a] = one - taps[2 * a + 1]
        within[2 * a] = (whole[a] > -one) & (whole[a] < length[a])
        within[2 * a + 1] = (whole[a] > below) & (whole[a] < length[a] - one)
    for corner in range(4):
        inside[corner] = within[corner % 2] & within[2 + corner // 2]
    return fma(whole[1], length[0], whole[0]) + load(<const real*>points.levels.start + at)


cdef inline void place_corners(
    Points* points, const real* locations, Pixels pixels, bint double_shares
) noexcept nogil:
    """From the locations and weights to the addresses and shares."""
    cdef Vec[real] first, pixel, weight, share
    cdef Vec[real] length[2]
    cdef Vec[real] taps[4]
    cdef Mask[real] inside[4]
    cdef bint doubles = real is double and double_shares
    cdef int64_t i, at
    cdef int corner
    for i in range(ceil_div(points.count, lanes(locations))):
        at = i * lanes(locations)
        first = find_windows(points, locations, at, length, taps, inside)
        weight = load(<const real*>&points.weights + at)
        for corner in range(4):
            pixel = first + length[0] if corner // 2 else first
            if corner % 2:
                pixel = pixel + Vec[real](1)
            store_addresses(<char**>&points.address[corner] + at,
                            select(inside[corner], pixel, Vec[real](-1)), pixels.first,
                            pixels.pitch, pixels.spare)
            share = weight * taps[2 + corner // 2] * taps[corner % 2]
            store_reals(<char*>&points.share[corner] + at * (8 if doubles else 4), doubles,
                        keep(inside[corner], share))


cdef inline void differentiate(Points* points, const real* dots) noexcept nogil:
    """Replace the locations and weights by their gradients.

    dots[point, corner] is that corner's pixel times the incoming gradient, summed over channels.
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
        find_windows(points, <const real*>locations, at, length, taps, inside)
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
