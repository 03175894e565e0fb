# Linear interpolation of bytes, in integers. See Note [Byte weights] in weights/byte_weights.pxd.
#
# Lanes are points, and up to four adjacent channels share each load. A load is 4 or 8 bytes, which
# may be more than is needed. It is then moved back until it ends within the window.

from libc.stdint cimport int64_t, uint32_t, uint8_t

from base.copies cimport copy_2d, copy_rows, subview, view2d
from base.numbers cimport Range, magnitude
from base.views cimport View2D
from sampling.coords.geometry cimport Geometry, corners_of
from sampling.interp.gather cimport SampleContext
from sampling.weights.byte_weights cimport ONE, WEIGHT_BITS, product_of
from sampling.weights.stencil cimport Stencil
from simd.vectors cimport (
    BYTES, Words, bytes_in_pairs, dot_pairs, gather_bytes, gather_words, load_bytes, load_words,
    pair_up, prefetch, store_pixels
)

cdef enum:
    WIDTH = BYTES >> 2  # points in a vector
    DROPPED_BITS = 7  # of a plane's sum, so that it fits 16 bits

cdef enum:  # flags for the turns that put a window's corners in the order of their addresses
    FLIPS_ROWS = 1
    FLIPS_COLUMNS = 2
    TRANSPOSES = 4

cdef enum Fetch:  # what one load fetches
    ROW  # every channel of two neighbouring pixels
    PIXEL
    PLANES  # one channel of a pixel, and of the pixel in the next plane
    CHANNELS  # a vector of one pixel's channels, which are then the lanes
    BYTE  # for windows that span fewer than four bytes

cdef struct Group:  # up to four adjacent channels, in the order of their addresses
    const char* x
    int channels
    Fetch fetch
    bint is_reversed  # whether the result has them in the opposite order
    int turns  # how a ROW's window differs from the stencil's
    bint has_fill
    int fill[4]
    int64_t step[8]  # from x to each corner's load
    int skipped[8]  # the bits that such a load fetches before the corner


cdef inline void blend_plane(
    const Group* group, const int64_t* offsets, int plane, const Words* weights, Words* sums,
    const Fetch fetch, const int channels
) noexcept nogil:
    cdef int pitch = channels if fetch == ROW else 4, length = 1 + (pitch > 2), k, c, byte
    cdef int spare = 4 * length - 2 * pitch  # bytes before the bottom row's first
    cdef const char* bases[4]
    cdef Words words[4]
    cdef Words pairs
    for k in range(4):
        bases[k] = group.x + group.step[4 * plane + k]
    if fetch == ROW:
        bases[1] = bases[2] - spare
        gather_words(bases, 2, offsets, length, words)
    elif fetch in (PIXEL, PLANES):
        gather_words(bases, 4, offsets, 1, words)
    for k in range(4 if fetch != ROW else 0):
        words[k] = (gather_bytes(bases[k], offsets) if fetch == BYTE
                    else load_bytes(bases[k] + offsets[0]) if fetch == CHANNELS
                    else words[k] >> group.skipped[4 * plane + k])
    for c in range(channels):
        for k in range(2):
            byte = k * pitch + c
            pairs = pair_up(words[byte // 4], byte // 2 % 2, words[length + (byte + spare) // 4],
                            (byte + spare) // 2 % 2)
            pairs = dot_pairs(words[k] | (words[k + 2] << 16) if fetch in (BYTE, CHANNELS)
                              else bytes_in_pairs(pairs, byte % 2), weights[k])
            sums[c] = sums[c] + pairs if k else pairs


cdef inline void turn_weights(Words* weights, int turns) noexcept nogil:
    cdef Words left = weights[0], right = weights[1]
    if turns & FLIPS_ROWS:
        left, right = pair_up(left, 1, left, 0), pair_up(right, 1, right, 0)
    if turns & FLIPS_COLUMNS:
        left, right = right, left
    if turns & TRANSPOSES:
        left, right = pair_up(left, 0, right, 0), pair_up(left, 1, right, 1)
    weights[0], weights[1] = left, right


cdef inline Words packed(
    const Words* sums, const int bits, const int channels, const bint is_reversed
) noexcept nogil:
    """Round each channel's sums, which have `bits` fraction bits, to one byte of a pixel."""
    cdef Words pixels, rounded
    cdef int c
    for c in range(channels):
        rounded = sums[channels - 1 - c if is_reversed else c] + Words(1 << (bits - 1))
        rounded = rounded >> (bits - 8 * c) if bits > 8 * c else rounded << (8 * c - bits)
        pixels = pixels | (rounded & Words(<int64_t>255 << (8 * c))) if c else rounded
    return pixels


cdef inline Words blend_vector(
    const Group* group, const int64_t* offsets, Words* weights, const Words* fills, const int dims,
    const Fetch fetch, const int channels
) noexcept nogil:
    """A vector of pixels. `fills` has a vector for each channel."""
    cdef int c, bits = WEIGHT_BITS if dims == 2 else 2 * WEIGHT_BITS - DROPPED_BITS
    cdef Words sums[8]
    cdef Words ones = Words(0x10001), inside
    if fetch == ROW and dims == 2 and group.turns:
        turn_weights(weights, group.turns)
    blend_plane(group, offsets, 0, weights, sums, fetch, 2 if fetch == PLANES else channels)
    if dims == 3 and fetch != PLANES:
        blend_plane(group, offsets, 1, weights, sums + channels, fetch, channels)
    for c in range(channels if dims == 3 else 0):
        sums[c] = dot_pairs(weights[2], pair_up(sums[c] >> DROPPED_BITS, 0,
                                                sums[channels + c] << (16 - DROPPED_BITS), 1))
    if fills != NULL and group.has_fill:
        inside = dot_pairs(weights[0] + weights[1], ones)
        if dims == 3:
            inside = product_of(inside, dot_pairs(weights[2], ones))
        for c in range(channels):
            sums[c] = sums[c] + dot_pairs(Words(ONE) - inside, fills[c] << (bits - WEIGHT_BITS))
    if channels > 1 and group.is_reversed:
        return packed(sums, bits, channels, True) >> (8 * (channels - group.channels))
    return packed(sums, bits, channels, False)


cdef inline void blend_run(
    const SampleContext* ctx, Group group, char* target, const int dims, const Fetch fetch,
    const int channels
) noexcept nogil:
    """Write interleaved pixels."""
    cdef const Stencil* stencil = ctx.stencil
    cdef const int64_t* next_offset = &ctx.next_stencil.offset[ctx.phase]
    cdef const char* next_x = ctx.next_x + group.step[corners_of(dims, 2) - 2]
    cdef int k, size = group.channels if fetch == PIXEL and channels > 1 else channels
    cdef int64_t at = 0, count = stencil.count
    cdef Words weights[3]
    cdef Words pixels
    cdef Words fills[4]
    cdef char last[BYTES]
    for k in range(channels):
        fills[k] = Words(group.fill[k])
    while at < count:
        for k in range(WIDTH // 4):
            prefetch(next_x, next_offset[at + 4 * k])
        for k in range(dims):
            weights[k] = load_words(<const uint32_t*>&stencil.weight[k] + at)
        pixels = blend_vector(&group, stencil.offset + at, weights, fills, dims, fetch, channels)
        store_pixels(target + at * size if at + WIDTH <= count else last, pixels, size)
        at += WIDTH
    if at > count:
        at -= WIDTH
        copy_rows(target + at * size, 0, last, 0, 1, (count - at) * size)


cdef inline void blend_channel_lanes(
    const SampleContext* ctx, const char* x, const char* fill, int64_t channels, View2D target,
    const int dims
) noexcept nogil:
    """The channels fill at least one vector. The last vector overlaps the previous one."""
    cdef const Stencil* stencil = ctx.stencil
    cdef int64_t point, at, offset, last = channels - WIDTH
    cdef Words weights[3]
    cdef Words fills[1]
    cdef Group group
    cdef int k
    group.x, group.has_fill = x, fill != NULL
    for k in range(corners_of(dims, 2)):
        group.step[k] = ctx.geometry.step[k]
    for point in range(stencil.count):
        prefetch(ctx.next_x + group.step[corners_of(dims, 2) - 1], ctx.next_stencil.offset[point])
        for k in range(dims):
            weights[k] = Words((<const uint32_t*>&stencil.weight[k])[point])
        at = 0
        while True:
            offset = stencil.offset[point] + at
            if fill != NULL:
                fills[0] = load_bytes(fill + at)
            store_pixels(target.data + at,
                         blend_vector(&group, &offset, weights, fills, dims, CHANNELS, 1), 1)
            if at == last:
                break
            at = min(at + WIDTH, last)
        target.data += target.col


cdef inline Group group_of(
    const Geometry* g, const char* x, int64_t stride, const char* fill, int channels
) noexcept nogil:
    cdef int64_t low = 0, high = 0
    cdef Group group
    cdef int k, own
    for k in range(4):
        own = channels - 1 - k if stride < 0 and k < channels else k
        group.fill[k] = <uint8_t>fill[own] if fill != NULL and k < channels else 0
    group.x, group.is_reversed = x + min(stride, 0) * (channels - 1), stride < 0
    group.channels, group.has_fill = channels, fill != NULL
    for k in range(g.corners):
        low, high = min(low, g.step[k]), max(high, g.step[k])
    cdef int64_t across = magnitude(g.step[1]), down = magnitude(g.step[2])
    if g.dims == 2 and min(across, down) == channels and max(across, down) > 1:
        group.fetch, group.step[0], group.step[1] = ROW, low, low
        group.step[2] = group.step[3] = high - channels
        group.turns = (FLIPS_ROWS * (g.step[2] < 0) + FLIPS_COLUMNS * (g.step[1] < 0)
                       + TRANSPOSES * (down < across))
        return group
    if g.dims == 3 and g.step[1] == channels == 1 and g.step[2] > 1:
        group.fetch = ROW
    elif high + channels - low < 4:
        group.fetch = BYTE
    else:
        group.fetch = PLANES if g.dims == 3 and g.step[4] == channels == 1 else PIXEL
    for k in range(g.corners):
        group.step[k] = g.step[k] if group.fetch in (ROW, BYTE) else min(g.step[k],
                                                                         high + channels - 4)
        group.skipped[k] = 8 * (g.step[k] - group.step[k])
    return group


cdef inline void blend_group(
    const SampleContext* ctx, const Group* group, char* target, const int dims
) noexcept nogil:
    if group.fetch == ROW and group.channels == 1:
        blend_run(ctx, group[0], target, dims, ROW, 1)
    elif dims == 2 and group.fetch == ROW and group.channels == 2:
        blend_run(ctx, group[0], target, dims, ROW, 2)
    elif dims == 2 and group.fetch == ROW and group.channels == 3:
        blend_run(ctx, group[0], target, dims, ROW, 3)
    elif dims == 2 and group.fetch == ROW:
        blend_run(ctx, group[0], target, dims, ROW, 4)
    elif dims == 3 and group.fetch == PLANES:
        blend_run(ctx, group[0], target, dims, PLANES, 1)
    elif group.fetch == BYTE:
        blend_run(ctx, group[0], target, dims, BYTE, 1)
    elif group.channels == 1:
        blend_run(ctx, group[0], target, dims, PIXEL, 1)
    else:
        blend_run(ctx, group[0], target, dims, PIXEL, 4)


cdef inline void blend_bytes(
    SampleContext* ctx, const char* x, int64_t stride, const char* fill, Range channels,
    View2D target
) noexcept nogil:
    """Write these channels, which are `stride` apart in x, to a target of [channel, point]."""
    cdef const Geometry* g = ctx.geometry
    cdef bint are_adjacent = magnitude(stride) == 1 and magnitude(g.step[g.corners - 1]) > 1
    cdef int64_t done = 0, count = channels.stop - channels.start
    cdef const char* next_x = ctx.next_x
    cdef Group group
    cdef bint is_direct
    cdef char* pixels
    if stride == target.row == 1 and count >= WIDTH and g.dims == 2:
        blend_channel_lanes(ctx, x + channels.start, fill, count, target, 2)
        return
    if stride == target.row == 1 and count >= WIDTH:
        blend_channel_lanes(ctx, x + channels.start, fill, count, target, 3)
        return
    while done < count:
        group = group_of(g, x + (channels.start + done) * stride, stride,
                         fill if fill == NULL else fill + done,
                         min(count - done, 4 if are_adjacent else 1))
        ctx.next_x = next_x + (channels.start + done) * stride
        is_direct = target.col == group.channels and (target.row == 1 or group.channels == 1)
        pixels = subview(target, done, 0).data if is_direct else <char*>ctx.picked
        if g.dims == 2:
            blend_group(ctx, &group, pixels, 2)
        else:
            blend_group(ctx, &group, pixels, 3)
        if not is_direct:
            copy_2d(subview(target, done, 0), view2d(pixels, 1, group.channels), group.channels,
                    ctx.stencil.count, 1)
        done += group.channels
    ctx.next_x = next_x
