// The gathers that AVX2 and AVX-512 share.
//
// They use scalar loads into single lanes, which issue at up to two a cycle. The gather instruction
// is slower than that on AMD cores, and on Intel cores with current microcode.
#pragma once

#include <immintrin.h>

#include "portable.h"

namespace simd::cpu {

using I32 = Ints<float>;
using U32 = Native<uint32_t>;
using U64 = Native<uint64_t>;

// Keeps the loads in program order. Otherwise the compiler hoists all the offsets and spills them.
SIMD_INLINE __m128 in_order(__m128 part) {
    asm volatile("" : "+v"(part));
    return part;
}

SIMD_INLINE __m128 four_lanes(const char* base, const int64_t* at) {
    __m128i part = _mm_cvtsi32_si128(read<int32_t>(base + at[0]));
    part = _mm_insert_epi32(part, read<int32_t>(base + at[1]), 1);
    part = _mm_insert_epi32(part, read<int32_t>(base + at[2]), 2);
    return in_order(__m128(_mm_insert_epi32(part, read<int32_t>(base + at[3]), 3)));
}

SIMD_INLINE __m128 two_lanes(const char* a, const char* b) {
    return __m128(__m128d{read<double>(a), read<double>(b)});
}

// Sets the k-th 128-bit part. Part 0 must be set before the others.
SIMD_INLINE void set_part(__m256* v, int k, __m128 part) {
    *v = k == 0 ? _mm256_castps128_ps256(part) : _mm256_insertf128_ps(*v, part, 1);
}

#if CANN_OPS_VECTOR_BYTES == 64
using Parts = __m512;
SIMD_INLINE void set_part(__m512* v, int k, __m128 part) {
    *v = k == 0   ? _mm512_castps128_ps512(part)
         : k == 1 ? _mm512_insertf32x4(*v, part, 1)
         : k == 2 ? _mm512_insertf32x4(*v, part, 2)
                  : _mm512_insertf32x4(*v, part, 3);
}
#define SIMD_SHUFFLE_PARTS _mm512_shuffle_ps
#else
using Parts = __m256;
#define SIMD_SHUFFLE_PARTS _mm256_shuffle_ps
#endif

// These two apply a few offsets at a time to all the bases, so that each offset is loaded once.
SIMD_INLINE void gather_words(const char* const* bases, int count, const int64_t* at, U32* words) {
    Parts v[MAX_BASES];
    for (int k = 0; k < BYTES / 16; k++)
        for (int i = 0; i < count; i++) set_part(&v[i], k, four_lanes(bases[i], at + 4 * k));
    for (int i = 0; i < count; i++) words[i] = U32(v[i]);
}

SIMD_INLINE void gather_word_pairs(const char* const* bases, int count, const int64_t* at,
                                   U32* words) {
    Parts v[MAX_BASES][2];
    for (int k = 0; k < BYTES / 8; k++)
        for (int i = 0; i < count; i++)
            set_part(&v[i][k % 2], k / 2,
                     in_order(two_lanes(bases[i] + at[2 * k], bases[i] + at[2 * k + 1])));
    for (int i = 0; i < count; i++) {
        words[2 * i] = U32(SIMD_SHUFFLE_PARTS(v[i][0], v[i][1], 0x88));
        words[2 * i + 1] = U32(SIMD_SHUFFLE_PARTS(v[i][0], v[i][1], 0xdd));
    }
}

SIMD_INLINE U32 gather(const char* base, const int64_t* at, As<U32>) {
    U32 words;
    gather_words(&base, 1, at, &words);
    return words;
}

SIMD_INLINE U64 gather(const char* base, const int64_t* at, As<U64>) {
    Parts v;
    for (int k = 0; k < BYTES / 16; k++)
        set_part(&v, k, two_lanes(base + at[2 * k], base + at[2 * k + 1]));
    return U64(v);
}

}  // namespace simd::cpu
