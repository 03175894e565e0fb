# Samples of a label map: the corners of a linear stencil vote for their labels, by weight.

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.stdint cimport int64_t

from base.types cimport stored
from sampling.gather cimport Reading, shifted
from sampling.geometry cimport Geometry, corners_of
from sampling.rows cimport Row
from sampling.stencil cimport Stencil
from simd.vectors cimport (
    Mask, Real, Vec, bitmask, broadcast_key, gather_keys, keep, lanes, load_real, lower_bits,
    same_bits, select, store_keys
)


cdef inline Vec[stored] elect(
    const Vec[stored]* labels, const Vec[stored]* votes, const int count
) noexcept nogil:
    """The label with the largest sum of votes, the smallest on a tie."""
    cdef Vec[stored] winner = labels[0], best = Vec[stored](-1), total
    # Sums that are equal on paper differ by their roundings, which must not break the tie.
    cdef Vec[stored] noise = Vec[stored](2 * (DBL_EPSILON if sizeof(Real[stored]) == 8
                                              else FLT_EPSILON))
    cdef Mask[stored] wins
    cdef int k, other
    for k in range(count):
        # A label's first corner collects all its votes; its later ones get no more, and lose.
        total = votes[k]
        for other in range(k + 1, count):
            total = total + keep(same_bits(labels[other], labels[k]), votes[other])
        wins = (total > best + noise) | ((total > best - noise) & lower_bits(labels[k], winner))
        winner, best = select(wins, labels[k], winner), select(wins, total, best)
    return winner


cdef inline void vote_points(
    const Reading* reading, const stored* x, stored* target, const int dims
) noexcept nogil:
    cdef const Geometry* g = reading.geometry
    cdef const Stencil* stencil = reading.stencil
    cdef int corners = corners_of(dims, 2), k, a
    cdef int64_t at = 0
    cdef Vec[stored] labels[9]
    cdef Vec[stored] votes[9]
    cdef Mask[stored] contested
    cdef const Row* row
    # The outside is one more corner.
    labels[corners] = broadcast_key(<const stored*>reading.fill_bits)
    votes[corners] = Vec[stored](0)
    while at < stencil.count:
        if g.wants_missing:
            votes[corners] = load_real(<const Real[stored]*>&stencil.missing + at)
        contested = votes[corners] > Vec[stored](0)
        for k in range(corners):
            labels[k] = gather_keys(shifted(x, g.step[k]), stencil.offset + at)
            contested = contested | ~same_bits(labels[k], labels[0])
        if bitmask(contested):
            for k in range(corners):
                votes[k] = Vec[stored](1)
                for a in range(dims):
                    row = &stencil.weight[2 * a + (k >> (dims - 1 - a) & 1)]
                    votes[k] = votes[k] * load_real(<const Real[stored]*>row + at)
            labels[0] = elect(labels, votes, corners + 1)
        store_keys(target + at, labels[0], stencil.count - at)
        at += lanes(x)
