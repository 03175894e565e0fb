# Sampling that copies an input element instead of blending: "nearest" and "label".

from libc.float cimport DBL_EPSILON, FLT_EPSILON


cdef inline void pick_points(
    const Blend* blend, const word* x, word* target, const char* fill
) noexcept nogil:
    cdef const Tile* tile = blend.tile
    cdef const int64_t* next_offset = &blend.next_tile.offset[0]
    cdef const char* next_x = blend.next_x
    cdef int64_t point, count = tile.count, at = 0
    while at + 4 <= count:
        prefetch(next_x, next_offset[at])
        prefetch(next_x, next_offset[at + 2])
        for point in range(at, at + 4):
            move(target + point, <const char*>x + tile.offset[point], sizeof(word))
        at += 4
    for point in range(at, count):
        move(target + point, <const char*>x + tile.offset[point], sizeof(word))
    for point in range(tile.outside_count):
        move(target + tile.outside[point], fill, sizeof(word))


cdef void pick_channel(
    const Blend* blend, const char* x, char* target, const char* fill, int64_t size
) noexcept nogil:
    if size == 4:
        pick_points(blend, <const uint32_t*>x, <uint32_t*>target, fill)
    elif size == 8:
        pick_points(blend, <const uint64_t*>x, <uint64_t*>target, fill)
    elif size == 2:
        pick_points(blend, <const uint16_t*>x, <uint16_t*>target, fill)
    else:
        pick_points(blend, <const uint8_t*>x, <uint8_t*>target, fill)


cdef void pick_pixels(
    const Tile* tile, const char* x, char* target, int64_t pitch, int64_t channels,
    const char* fill, int64_t size
) noexcept nogil:
    """Copy each point's consecutive channels."""
    cdef int64_t point
    for point in range(tile.count):
        copy_rows(target + point * pitch, 0, x + tile.offset[point], 0, 1, channels * size)
    for point in range(tile.outside_count):
        copy_rows(target + tile.outside[point] * pitch, size, fill, 0, channels, size)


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
    const Geometry* g, const Tile* tile, const stored* x, stored* target, const stored* fill,
    const int dims
) noexcept nogil:
    cdef int corners = corners_of(dims, 2), k, a
    cdef int64_t at = 0
    cdef Vec[stored] labels[9]
    cdef Vec[stored] votes[9]
    cdef Mask[stored] contested
    labels[corners], votes[corners] = broadcast_key(fill), Vec[stored](0)
    while at < tile.count:
        if g.wants_missing:
            votes[corners] = load_real(<const Real[stored]*>tile.missing + at)
        contested = votes[corners] > Vec[stored](0)
        for k in range(corners):
            labels[k] = gather_keys(shifted(x, g.step[k]), tile.offset + at)
            contested = contested | ~same_bits(labels[k], labels[0])
        if bitmask(contested):
            for k in range(corners):
                votes[k] = Vec[stored](1)
                for a in range(dims):
                    votes[k] = votes[k] * load_real(
                        <const Real[stored]*>tile.weight[2 * a + (k >> (dims - 1 - a) & 1)] + at)
            labels[0] = elect(labels, votes, corners + 1)
        store_keys(target + at, labels[0], tile.count - at)
        at += lanes(x)
