# The geometry of bicubic sampling. See Note [Geometry].


cdef inline void cubic_weights(Vec[real] t, Vec[real]* weights, Vec[real]* slopes) noexcept nogil:
    """Keys's kernel with A = -0.75, at distances 1 + t, t, 1 - t and 2 - t."""
    cdef Vec[real] one = Vec[real](1), a = Vec[real](-0.75), u = one - t
    # Adding 0 turns a weight of -0 into +0.
    weights[0] = a * t * u * u + Vec[real](0)
    weights[1] = (Vec[real](1.25) * t - Vec[real](2.25)) * t * t + one
    weights[2] = (Vec[real](1.25) * u - Vec[real](2.25)) * u * u + one
    weights[3] = a * t * t * u + Vec[real](0)
    slopes[0] = a * u * (u - t - t)
    slopes[1] = (Vec[real](3.75) * t - Vec[real](4.5)) * t
    slopes[2] = (Vec[real](4.5) - Vec[real](3.75) * u) * u
    slopes[3] = a * t * (u + u - t)


cdef Vec[real] fold_taps(
    const Geometry* g, const Axis* axis, Vec[real] whole, Vec[real]* weights, Vec[real]* slopes
) noexcept nogil:
    """Pad each cubic tap, add its weight to the pixel it lands on, and give the first index."""
    cdef Vec[real] zero = Vec[real](0), first = Vec[real](max(axis.size - 4, 0)), gain
    cdef Vec[real] index[4]
    cdef Vec[real] tap_weights[4]
    cdef Vec[real] tap_slopes[4]
    cdef Mask[real] lands, used
    cdef int tap, slot
    for tap in range(4):
        tap_weights[tap], tap_slopes[tap] = weights[tap], slopes[tap]
        index[tap] = whole + Vec[real](tap - 1)
        if g.padding == REFLECTION:
            index[tap] = mirror(axis, index[tap], &gain)
        if g.padding != ZEROS:
            index[tap] = clamp(index[tap], zero, Vec[real](axis.size - 1))
        first = clamp(index[tap], zero, first)
    for slot in range(4):
        weights[slot] = slopes[slot] = zero
        used = zero != zero
        for tap in range(4 if slot < axis.size else 0):
            lands = index[tap] == first + Vec[real](slot)
            weights[slot] = weights[slot] + keep(lands, tap_weights[tap])
            slopes[slot] = slopes[slot] + keep(lands, tap_slopes[tap])
            used = used | lands
        weights[slot] = select(used, weights[slot], Vec[real](-0.0))
    return first


cdef void locate_cubic(const Geometry* g, int a, Tile* tile, real* row) noexcept nogil:
    cdef Vec[real]* points = <Vec[real]*>row
    cdef Axis axis = g.axis[a]
    cdef Vec[real] zero = Vec[real](0), one = Vec[real](1), last = Vec[real](axis.size - 3)
    cdef Vec[real] low = Vec[real](axis.low), high = Vec[real](axis.high)
    cdef Vec[real] period = Vec[real](2 * axis.mirror_span), p, whole
    cdef Vec[real] weights[4]
    cdef Vec[real] slopes[4]
    cdef Mask[real] moves
    cdef int i, at, tap
    for i in range(vectors_in(tile, row)):
        at = i * lanes(row)
        p = in_pixels(&axis, points[i])
        moves = p - p == zero  # finite
        if g.padding == REFLECTION:
            p = keep(moves, p)
        else:
            p = clamp(keep(p == p, p) if g.padding == BORDER else p, low, high)
        whole = floor(p)
        cubic_weights(p - whole, weights, slopes)
        if g.padding == REFLECTION:
            # Within one period the four taps are distinct numbers, however far out the point is.
            whole = clamp(whole - floor(whole / period) * period, zero, period)
        if bitmask((whole < one) | (whole > last)):
            points[i] = fold_taps(g, &axis, whole, weights, slopes)
        else:
            points[i] = whole - one
        for tap in range(4):
            put(tile.weight[4 * a + tap], at, weights[tap], g.double_weights)
        if g.wants_slopes:
            put(tile.gain[a], at, keep(moves, Vec[real](axis.scale)), g.double_weights)
            for tap in range(4):
                put(tile.slope[4 * a + tap], at, slopes[tap], g.double_weights)


cdef void locate_bicubic(const Geometry* g, Tile* tile, real* first_row) noexcept nogil:
    cdef Strides[real] strides
    cdef Vec[real] first[2]
    cdef int a, i
    for a in range(2):
        locate_cubic(g, a, tile, <real*>tile.position[a])
        strides.set(a, g.axis[a].stride)
    for i in range(vectors_in(tile, first_row)):
        for a in range(2):
            first[a] = (<Vec[real]*>tile.position[a])[i]
        strides.store_offsets(tile.offset + i * lanes(first_row), first, 2)
