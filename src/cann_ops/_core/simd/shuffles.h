// Transposes and (de)interleaving of unsigned words W.
//
// Every shuffle stays within a 128-bit part of the vector, where it is cheapest. Wider vectors
// process several parts in parallel, and only the loads and stores move data between parts.
#pragma once

#include "level.h"

namespace simd {

template <class W>
constexpr int PART = 16 / sizeof(W);

template <class V>
using Order = std::make_index_sequence<cpu::COUNT<V>>;

template <class V>
SIMD_INLINE V read_parts(const char* from, int64_t pitch) {
    return V(cpu::read_parts(from, pitch, cpu::As<Native<uint64_t, sizeof(V) / 8>>{}));
}

// Interleave the words of the low (Half = 0) or high halves of each part of a and b.
template <int Half, class V, size_t... I>
SIMD_INLINE V zip(V a, V b, std::index_sequence<I...>) {
    constexpr int N = PART<cpu::Element<V>>;
    return __builtin_shufflevector(
        a, b, (I / N * N + Half * N / 2 + I % N / 2 + I % 2 * sizeof...(I))...);
}

// Each round is a perfect shuffle of all the words, which rotates the bits of their indices by
// one. Rotating by log2(factor) therefore transposes a matrix of `factor` rows.
template <int Ways, class V>
SIMD_INLINE void perfect_shuffle(V* v, int factor) {
#pragma GCC unroll 4
    for (; factor > 1; factor /= 2) {
        V next[Ways];
#pragma GCC unroll 8
        for (int k = 0; k < Ways / 2; k++) {
            next[2 * k] = zip<0>(v[k], v[k + Ways / 2], Order<V>{});
            next[2 * k + 1] = zip<1>(v[k], v[k + Ways / 2], Order<V>{});
        }
#pragma GCC unroll 16
        for (int k = 0; k < Ways; k++) v[k] = next[k];
    }
}

// The part size is coprime with 3, so the words of one row occupy distinct positions in three
// interleaved parts. Two blends and one permutation are therefore enough to move them.
template <class V, size_t... I>
SIMD_INLINE V blend_thirds(const V* v, int rotation, int scale, std::index_sequence<I...>) {
    using W = cpu::Element<V>;
    const V source = {W((rotation + scale * int(I % PART<W>)) % 3)...};
    return source == 0 ? v[0] : source == 1 ? v[1] : v[2];
}

constexpr int third_source(int place, int way, int n) {
    while (place % 3 != way) place += n;
    return place / 3;
}

template <int Way, bool Spread, class V, size_t... I>
SIMD_INLINE V permute_thirds(V v, std::index_sequence<I...>) {
    constexpr int N = PART<cpu::Element<V>>;
    return __builtin_shufflevector(
        v, v, (I / N * N + (Spread ? third_source(I % N, Way, N) : (3 * (I % N) + Way) % N))...);
}

// Interleave one vector from each of Ways rows, read at byte offset `at`.
template <class W, int Ways>
SIMD_INLINE void interleave_ways(char* to, char* const* rows, int64_t at) {
    using V = Native<W>;
    V v[Ways];
    for (int k = 0; k < Ways; k++) v[k] = read<V>(rows[k] + at);
    if constexpr (Ways == 3) {
        const V spread[] = {permute_thirds<0, true>(v[0], Order<V>{}),
                            permute_thirds<1, true>(v[1], Order<V>{}),
                            permute_thirds<2, true>(v[2], Order<V>{})};
        for (int k = 0; k < 3; k++) v[k] = blend_thirds(spread, k * PART<W>, 1, Order<V>{});
    } else {
        perfect_shuffle<Ways>(v, Ways);
    }
    for (int k = 0; k < Ways; k++) cpu::write_parts(to + 16 * k, 16 * Ways, Native<uint64_t>(v[k]));
}

// The inverse of interleave_ways. Only the first `rows` rows are written.
template <class W, int Ways>
SIMD_INLINE void deinterleave_ways(char* to, int64_t pitch, const char* from, int rows) {
    using V = Native<W>;
    V v[Ways];
    for (int k = 0; k < Ways; k++) v[k] = read_parts<V>(from + 16 * k, 16 * Ways);
    if constexpr (Ways == 3) {
        // Modulo 3, the size of a part is its own inverse.
        constexpr int N = PART<W>;
        const V mixed[] = {blend_thirds(v, 0, 2 * N, Order<V>{}),
                           blend_thirds(v, N, 2 * N, Order<V>{}),
                           blend_thirds(v, 2 * N, 2 * N, Order<V>{})};
        v[0] = permute_thirds<0, false>(mixed[0], Order<V>{});
        v[1] = permute_thirds<1, false>(mixed[1], Order<V>{});
        v[2] = permute_thirds<2, false>(mixed[2], Order<V>{});
    } else {
        perfect_shuffle<Ways>(v, PART<W>);
    }
    for (int k = 0; k < rows; k++) write(to + k * pitch, v[k]);
}

template <class W, int Bytes>
SIMD_INLINE void transpose_parts(char* to, int64_t to_pitch, const char* from, int64_t pitch) {
    using V = Native<W, Bytes / sizeof(W)>;
    V v[PART<W>];
#pragma GCC unroll 16
    for (int k = 0; k < PART<W>; k++) v[k] = read_parts<V>(from + k * pitch, PART<W> * pitch);
    perfect_shuffle<PART<W>>(v, PART<W>);
#pragma GCC unroll 16
    for (int k = 0; k < PART<W>; k++) write(to + k * to_pitch, v[k]);
}

// Cython has no integer template arguments, so these take constants that inlining resolves.
template <class W>
SIMD_INLINE void interleave(W* to, char* const* rows, int64_t at, int ways) {
    char* bytes = reinterpret_cast<char*>(to);
    if (ways == 2) interleave_ways<W, 2>(bytes, rows, at);
    else if (ways == 3) interleave_ways<W, 3>(bytes, rows, at);
    else interleave_ways<W, 4>(bytes, rows, at);
}

template <class W>
SIMD_INLINE void deinterleave(W* to, int64_t pitch, const char* from, int ways, int rows) {
    char* bytes = reinterpret_cast<char*>(to);
    if (ways == 2) deinterleave_ways<W, 2>(bytes, pitch, from, rows);
    else if (ways == 3) deinterleave_ways<W, 3>(bytes, pitch, from, rows);
    else deinterleave_ways<W, 4>(bytes, pitch, from, rows);
}

// Write 16 / sizeof(W) rows of `width` bytes, which is 16 or BYTES.
template <class W>
SIMD_INLINE void transpose(W* to, int64_t to_pitch, const char* from, int64_t pitch, int width) {
    char* bytes = reinterpret_cast<char*>(to);
    if (width == BYTES) transpose_parts<W, BYTES>(bytes, to_pitch, from, pitch);
    else transpose_parts<W, 16>(bytes, to_pitch, from, pitch);
}

template <class V, size_t... I>
SIMD_INLINE V reverse_parts(V v, std::index_sequence<I...>) {
    return __builtin_shufflevector(v, v, (I ^ (PART<cpu::Element<V>> - 1))...);
}

// Copy one vector of words, reading downwards through memory from `from`.
template <class W>
SIMD_INLINE void copy_reversed(W* to, const char* from) {
    using V = Native<W>;
    write(to, reverse_parts(read_parts<V>(from + sizeof(W) - 16, -16), Order<V>{}));
}

// Reverse the bytes of each word.
template <class W>
SIMD_INLINE void swap_bytes(W* words) {
    auto v = read<Native<W>>(words);
    for (int shift = 8; shift < int(8 * sizeof(W)); shift *= 2) {
        const W low = W(W(-1) / ((W(1) << shift) + 1));  // the low half of each 2 * shift bits
        v = (v >> shift & low) | (v & low) << shift;
    }
    write(words, v);
}

// Copy a constant number of bytes. A whole vector takes one move, which memcpy does not guarantee.
SIMD_INLINE void move(void* to, const void* from, int size) {
    if (size == BYTES) write(to, read<Native<uint64_t>>(from));
    else std::memcpy(to, from, size);
}

// Copy one vector to an aligned address, with a non-temporal store if the CPU has one.
SIMD_INLINE void stream(void* to, const void* from) { cpu::stream(to, read<Doubles>(from)); }
SIMD_INLINE void finish_streams() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

// The rest is for byte shuffles whose pattern is known only at run time (pshufb or tbl).
constexpr int SHUFFLE_BYTES = 16;  // one 128-bit register
using ByteVector = Native<uint8_t, SHUFFLE_BYTES>;

// Output byte i is input byte at + index[i]. An index of 255 gives 0.
struct ByteShuffle {
    uint8_t index[SHUFFLE_BYTES];
    int64_t at;
};

#if defined(__AVX2__) && CANN_OPS_VECTOR_BYTES >= 32
constexpr bool HAS_BYTE_SHUFFLE = true;  // whether this CPU level has the instruction
SIMD_INLINE ByteVector bytes_at(ByteVector v, ByteVector indices) {
    using Chars = Native<char, SHUFFLE_BYTES>;
    return ByteVector(__builtin_ia32_pshufb128(Chars(v), Chars(indices)));
}
#elif defined(__aarch64__) && CANN_OPS_VECTOR_BYTES == 16
constexpr bool HAS_BYTE_SHUFFLE = true;
SIMD_INLINE ByteVector bytes_at(ByteVector v, ByteVector indices) {
    return ByteVector(vqtbl1q_u8(uint8x16_t(v), uint8x16_t(indices)));
}
#else
constexpr bool HAS_BYTE_SHUFFLE = false;
SIMD_INLINE ByteVector bytes_at(ByteVector v, ByteVector indices) {
    ByteVector found{};
    for (int i = 0; i < SHUFFLE_BYTES; i++)
        found[i] = indices[i] < SHUFFLE_BYTES ? v[indices[i]] : 0;
    return found;
}
#endif

// Write SHUFFLE_BYTES bytes: the OR of `count` shuffles, of which one supplies each byte.
SIMD_INLINE void shuffle_bytes(char* to, const char* from, const ByteShuffle* shuffles, int count) {
    ByteVector all{};
    for (int k = 0; k < count; k++)
        all |= bytes_at(read<ByteVector>(from + shuffles[k].at),
                        read<ByteVector>(shuffles[k].index));
    write(to, all);
}

}  // namespace simd
