// Integer arithmetic on bytes. Each lane of a Words is then a pair of 16-bit halves, low one first.
#pragma once

#include "shuffles.h"
#include "words.h"

namespace simd {

SIMD_INLINE Words dot_pairs(Words a, Words b) { return {cpu::dot_pairs(a.v, b.v)}; }

// Pair one half of a with one half of b.
SIMD_INLINE Words pair_up(Words a, int half_of_a, Words b, int half_of_b) {
    return {cpu::blend_pairs(half_of_a ? a.v >> 16 : a.v, half_of_b ? b.v : b.v << 16)};
}

// The low (0) or high byte of each half.
SIMD_INLINE Words bytes_in_pairs(Words a, int byte) {
    return {byte ? Native<uint32_t>(Native<uint16_t>(a.v) >> 8) : a.v & 0x00ff00ff};
}

// The next three work within each 128-bit part.
//
// Pair each 16-bit lane of a with b's: those of the part's first half, or of its second.
SIMD_INLINE Words zip_halves(Words a, Words b, int half) {
    const Shorts x = Shorts(a.v), y = Shorts(b.v);
    return {Native<uint32_t>(half ? zip<1>(x, y, Order<Shorts>{}) : zip<0>(x, y, Order<Shorts>{}))};
}

// The same for bytes, which are widened, so that there are four vectors of pairs.
SIMD_INLINE void zip_bytes(Words* pairs, Words a, Words b) {
    using V = Native<uint8_t>;
    const V x = V(a.v), y = V(b.v);
    const V both[] = {zip<0>(x, y, Order<V>{}), zip<1>(x, y, Order<V>{})};
    for (int k = 0; k < 2; k++) {
        pairs[2 * k].v = Native<uint32_t>(zip<0>(both[k], V{}, Order<V>{}));
        pairs[2 * k + 1].v = Native<uint32_t>(zip<1>(both[k], V{}, Order<V>{}));
    }
}

// Saturate signed lanes to 16 bits. This restores the order that zip_halves took apart.
SIMD_INLINE Words pack_halves(Words a, Words b) {
    return {Native<uint32_t>(cpu::pack(Ints<float>(a.v), Ints<float>(b.v), cpu::As<Shorts>{}))};
}

// The same from 16 bits to 8. Each value then gains 128.
SIMD_INLINE Words pack_bytes(Words a, Words b) {
    const auto bytes = cpu::pack(Shorts(a.v), Shorts(b.v), cpu::As<Native<int8_t>>{});
    return {Native<uint32_t>(bytes ^ -128)};
}

SIMD_INLINE Words shift_signed(Words a, int bits) {
    return {Native<uint32_t>(Ints<float>(a.v) >> bits)};
}

// Transpose 16 vectors of 16-bit lanes to rows of 16 bytes. Each value gains 128, and saturates.
SIMD_INLINE void transpose_to_bytes(char* to, int64_t pitch, const char* from) {
    Native<int8_t> v[8];
    for (int k = 0; k < 8; k++, from += 2 * BYTES)
        v[k] = Native<int8_t>(pack_bytes(read<Native<uint32_t>>(from),
                                         read<Native<uint32_t>>(from + BYTES)).v);
    perfect_shuffle<8>(v, 16);
    for (int k = 0; k < 8; k++) cpu::write_parts(to + k * pitch, 8 * pitch, Native<uint64_t>(v[k]));
}

// Gather 1 or 2 adjacent words from each of up to four bases, into words[length * base + word].
SIMD_INLINE void gather_words(const char** bases, int count, const int64_t* at, int length,
                              Words* words) {
    Native<uint32_t> v[2 * cpu::MAX_BASES];
    for (int i = 0; i < count; i++) bases[i] = opaque(bases[i]);
    if (length == 1) cpu::gather_words(bases, count, at, v);
    else cpu::gather_word_pairs(bases, count, at, v);
    for (int i = 0; i < count * length; i++) words[i].v = v[i];
}

// These two put one byte in each lane.
SIMD_INLINE Words load_bytes(const void* from) {
    return {Native<uint32_t>(cpu::convert(read<Bits<uint8_t>>(from), cpu::As<Ints<float>>{}))};
}
SIMD_INLINE Words gather_bytes(const char* base, const int64_t* at) {
    const auto bytes = cpu::gather(base, at, cpu::As<Bits<uint8_t>>{});
    return load_bytes(&bytes);
}

// Store the first 1 to 4 bytes of each lane, contiguously.
SIMD_INLINE void store_pixels(char* to, Words pixels, int channels) {
    const auto v = Ints<float>(pixels.v);
    if (channels == 1) write(to, cpu::convert(v, cpu::As<Bits<uint8_t>>{}));
    else if (channels == 2) write(to, cpu::convert(v, cpu::As<Bits<uint16_t>>{}));
    else if (channels == 3) cpu::write_triples(to, pixels.v);
    else write(to, v);
}

}  // namespace simd
