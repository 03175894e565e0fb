// The primitives for AVX2 with FMA and F16C.
#pragma once

#include "avx.h"

namespace simd::cpu {

SIMD_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
SIMD_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return _mm256_fmadd_pd(a, b, c); }
SIMD_INLINE Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
SIMD_INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
SIMD_INLINE Doubles min(Doubles a, Doubles b) { return _mm256_min_pd(a, b); }
SIMD_INLINE Doubles max(Doubles a, Doubles b) { return _mm256_max_pd(a, b); }
SIMD_INLINE Floats floor(Floats v) { return _mm256_floor_ps(v); }
SIMD_INLINE Doubles floor(Doubles v) { return _mm256_floor_pd(v); }
SIMD_INLINE Floats round_even(Floats v) { return _mm256_round_ps(v, _MM_FROUND_NO_EXC); }
SIMD_INLINE Doubles round_even(Doubles v) { return _mm256_round_pd(v, _MM_FROUND_NO_EXC); }
SIMD_INLINE unsigned bitmask(I32 mask) { return _mm256_movemask_ps(__m256(mask)); }
SIMD_INLINE unsigned bitmask(Ints<double> mask) { return _mm256_movemask_pd(__m256d(mask)); }

SIMD_INLINE Floats select(I32 mask, Floats yes, Floats no) {
    return _mm256_blendv_ps(no, yes, __m256(mask));
}
SIMD_INLINE Doubles select(Ints<double> mask, Doubles yes, Doubles no) {
    return _mm256_blendv_pd(no, yes, __m256d(mask));
}

SIMD_INLINE float sum(Floats v) {
    __m128 s = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    s += _mm_movehl_ps(s, s);
    return s[0] + s[1];
}

SIMD_INLINE Floats from_half(Bits<half> bits) { return _mm256_cvtph_ps(__m128i(bits)); }
SIMD_INLINE Bits<half> to_half(Floats v) { return Bits<half>(_mm256_cvtps_ph(v, 0)); }

SIMD_INLINE Doubles convert(Native<float, 4> v, As<Doubles>) { return _mm256_cvtps_pd(v); }
SIMD_INLINE Doubles convert(Native<int32_t, 4> v, As<Doubles>) {
    return _mm256_cvtepi32_pd(__m128i(v));
}
SIMD_INLINE I32 convert(Native<uint8_t, 8> v, As<I32>) {
    return I32(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(read<int64_t>(&v))));
}
SIMD_INLINE I32 convert(Native<int8_t, 8> v, As<I32>) {
    return I32(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(read<int64_t>(&v))));
}
SIMD_INLINE I32 convert(Native<uint16_t, 8> v, As<I32>) {
    return I32(_mm256_cvtepu16_epi32(__m128i(v)));
}
SIMD_INLINE I32 convert(Native<int16_t, 8> v, As<I32>) {
    return I32(_mm256_cvtepi16_epi32(__m128i(v)));
}
SIMD_INLINE Bits<uint16_t> convert(I32 v, As<Bits<uint16_t>>) {
    const __m256i low = __m256i(v & 0xffff);
    return Bits<uint16_t>(
        _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}
SIMD_INLINE Bits<uint8_t> convert(I32 v, As<Bits<uint8_t>>) {
    const __m256i bytes = _mm256_shuffle_epi8(__m256i(v), _mm256_set1_epi32(0x0c080400));
    const __m128i joined =
        _mm_unpacklo_epi32(_mm256_castsi256_si128(bytes), _mm256_extracti128_si256(bytes, 1));
    return read<Bits<uint8_t>>(&joined);
}

SIMD_INLINE U32 read_six(const void* from, As<U32>) {
    const I32 mask = {-1, -1, -1, -1, -1, -1, 0, 0};
    return U32(_mm256_maskload_ps(static_cast<const float*>(from), __m256i(mask)));
}

SIMD_INLINE void stream(void* to, Doubles v) { _mm256_stream_pd(static_cast<double*>(to), v); }

SIMD_INLINE void store_wide(int64_t* to, I32 v) {
    write(to, _mm256_cvtepi32_epi64(_mm256_castsi256_si128(__m256i(v))));
    write(to + 4, _mm256_cvtepi32_epi64(_mm256_extracti128_si256(__m256i(v), 1)));
}

SIMD_INLINE void unzip(U32 a, U32 b, U32* even, U32* odd, std::make_index_sequence<8>) {
    const __m256 x = __m256(a), y = __m256(b);
    *even = U32(_mm256_permute4x64_pd(__m256d(_mm256_shuffle_ps(x, y, 0x88)), 0xd8));
    *odd = U32(_mm256_permute4x64_pd(__m256d(_mm256_shuffle_ps(x, y, 0xdd)), 0xd8));
}

SIMD_INLINE __m256i two_parts(const char* low, const char* high) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(read<__m128i>(low)),
                                   read<__m128i>(high), 1);
}

SIMD_INLINE void gather_pairs(const char* base, const int64_t* at, U64* first, U64* second) {
    const __m256i a = two_parts(base + at[0], base + at[2]);
    const __m256i b = two_parts(base + at[1], base + at[3]);
    *first = U64(_mm256_unpacklo_epi64(a, b));
    *second = U64(_mm256_unpackhi_epi64(a, b));
}

SIMD_INLINE U32 gather_quads(const char* base, const int64_t* at, As<U32>) {
    return U32(two_parts(base + at[0], base + at[4]));
}

SIMD_INLINE Bits<half> gather_quads(const char* base, const int64_t* at, As<Bits<half>>) {
    return Bits<half>(two_lanes(base + at[0], base + at[4]));
}

SIMD_INLINE U64 gather_quads(const char* base, const int64_t* at, As<U64>) {
    return read<U64>(base + at[0]);
}

SIMD_INLINE U32 dot_pairs(U32 a, U32 b) { return U32(_mm256_madd_epi16(__m256i(a), __m256i(b))); }
SIMD_INLINE U32 blend_pairs(U32 a, U32 b) {
    return U32(_mm256_blend_epi16(__m256i(a), __m256i(b), 0xaa));
}
SIMD_INLINE Shorts pack(Ints<float> a, Ints<float> b, As<Shorts>) {
    return Shorts(_mm256_packs_epi32(__m256i(a), __m256i(b)));
}
SIMD_INLINE Native<int8_t> pack(Shorts a, Shorts b, As<Native<int8_t>>) {
    return Native<int8_t>(_mm256_packs_epi16(__m256i(a), __m256i(b)));
}

SIMD_INLINE void write_triples(char* to, U32 v) {
    const __m128i order = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0);
    const __m256i parts = _mm256_shuffle_epi8(__m256i(v), _mm256_set_m128i(order, order));
    const __m128i high = _mm256_extracti128_si256(parts, 1);
    write(to, _mm256_castsi256_si128(parts));
    write(to + 12, high[0]);
    write(to + 20, _mm_extract_epi32(high, 2));
}

SIMD_INLINE U64 read_parts(const char* from, int64_t pitch, As<U64>) {
    return U64(two_parts(from, from + pitch));
}

SIMD_INLINE void write_parts(char* to, int64_t pitch, U64 v) {
    write(to, _mm256_castsi256_si128(__m256i(v)));
    write(to + pitch, _mm256_extracti128_si256(__m256i(v), 1));
}

}  // namespace simd::cpu
