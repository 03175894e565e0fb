# Sampling a label map: the corners of a linear stencil vote for their labels, by weight.

from libc.float cimport FLT_EPSILON
from libc.stdint cimport int64_t

from base.copies cimport ZERO_ROW
from base.types cimport stored
from sampling.coords.geometry cimport Geometry, corners_of
from sampling.interp.gather cimport SampleContext, shifted
from sampling.weights.boundaries cimport SNAP
from sampling.weights.stencil cimport Stencil
from simd.vectors cimport (
    Mask, Real, Vec, bitmask, broadcast_key, gather_keys, keep, lanes, load_real, lower_bits,
    same_bits, select, store_keys
)


cdef inline Vec[stored] nearest_label(
    const Vec[stored]* labels, const Vec[stored]* weights, const int dims
) noexcept nogil:
    """The label that nearest sampling would give: a corner's, or the fill if out of bounds."""
    cdef Vec[stored] middle = Vec[stored](0.5), left, right
    cdef Vec[stored] near[8]
    cdef Mask[stored] upper, inside = middle == middle
    cdef int corners = corners_of(dims, 2), a, k
    for k in range(corners):
        near[k] = labels[k]
    for a in range(dims - 1, -1, -1):
        left, right = weights[2 * a], weights[2 * a + 1]
        # Ties round up. If only the second tap has weight, it has slid and lies below the point.
        upper = (right > middle) | ((right == middle) & (left == middle))
        inside = inside & (upper | ~(left < middle))
        for k in range(1 << a):
            near[k] = select(upper, near[2 * k + 1], near[2 * k])
    return select(inside, near[0], labels[corners])


cdef inline Vec[stored] majority_label(
    const Vec[stored]* labels, const Vec[stored]* votes, const int count,
    const Vec[stored]* preferred
) noexcept nogil:
    """The label with the most votes. A tie goes to `preferred` if given, else to the smallest."""
    cdef Vec[stored] winner = labels[0], best = Vec[stored](-1), total
    # Mathematically equal sums may differ by rounding, which must not break a tie.
    cdef Vec[stored] noise = Vec[stored](SNAP if sizeof(Real[stored]) == 8 else 4 * FLT_EPSILON)
    cdef Mask[stored] wins
    cdef int k, other
    for k in range(count):
        # A label's first corner collects all its votes. Its later corners get fewer, and lose.
        total = votes[k]
        for other in range(k + 1, count):
            total = total + keep(same_bits(labels[other], labels[k]), votes[other])
        wins = (total > best + noise) | ((total > best - noise) & lower_bits(labels[k], winner))
        winner, best = select(wins, labels[k], winner), select(wins, total, best)
    if preferred == NULL:
        return winner
    total = Vec[stored](0)
    for k in range(count):
        total = total + keep(same_bits(labels[k], preferred[0]), votes[k])
    return select(total > best - noise, preferred[0], winner)


cdef inline void vote_points(
    const SampleContext* ctx, const stored* x, const char* fill, bint prefers_nearest,
    stored* target, const int dims
) noexcept nogil:
    cdef const Geometry* g = ctx.geometry
    cdef const Stencil* stencil = ctx.stencil
    cdef int corners = corners_of(dims, 2), k, a
    cdef int64_t at = 0
    cdef Vec[stored] labels[9]
    cdef Vec[stored] votes[9]
    cdef Mask[stored] contested
    cdef Vec[stored] weights[6]
    cdef Vec[stored] near
    if fill == NULL:
        fill = ZERO_ROW
    # The fill votes as one extra corner.
    labels[corners] = broadcast_key(<const stored*>fill)
    votes[corners] = Vec[stored](0)
    while at < stencil.count:
        if stencil.has_fill_weight:
            votes[corners] = load_real(<const Real[stored]*>&stencil.fill_weight + at)
        contested = votes[corners] > Vec[stored](0)
        for k in range(corners):
            labels[k] = gather_keys(shifted(x, g.step[k]), stencil.offset + at)
            contested = contested | ~same_bits(labels[k], labels[0])
        if bitmask(contested):
            for k in range(2 * dims):
                weights[k] = load_real(<const Real[stored]*>&stencil.weight[k] + at)
            for k in range(corners):
                votes[k] = Vec[stored](1)
                for a in range(dims):
                    votes[k] = votes[k] * weights[2 * a + (k >> (dims - 1 - a) & 1)]
            for k in range(corners + 1 if g.has_ignore_label else 0):
                votes[k] = keep(~same_bits(labels[k],
                                           broadcast_key(<const stored*>&g.ignore_label)), votes[k])
            near = nearest_label(labels, weights, dims)
            labels[0] = majority_label(labels, votes, corners + 1,
                                       &near if prefers_nearest else <Vec[stored]*>NULL)
        store_keys(target + at, labels[0], stencil.count - at)
        at += lanes(x)
