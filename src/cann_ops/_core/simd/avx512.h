// The primitives for AVX-512 F, BW, DQ and VL. Comparisons return mask registers.
#pragma once

#include "avx.h"

namespace simd::tuning {
constexpr int MR = 6, NR_VECTORS = 4;  // 24 sums + 4 vectors of B + 1 broadcast, of 32 registers
constexpr int MC = 192;  // with fewer pixels, the product would stall on loading the weights
}

namespace simd::cpu {

using I64 = Ints<double>;

SIMD_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
SIMD_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return _mm512_fmadd_pd(a, b, c); }
SIMD_INLINE Floats min(Floats a, Floats b) { return _mm512_min_ps(a, b); }
SIMD_INLINE Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
SIMD_INLINE Doubles min(Doubles a, Doubles b) { return _mm512_min_pd(a, b); }
SIMD_INLINE Doubles max(Doubles a, Doubles b) { return _mm512_max_pd(a, b); }
SIMD_INLINE Floats floor(Floats v) { return _mm512_floor_ps(v); }
SIMD_INLINE Doubles floor(Doubles v) { return _mm512_floor_pd(v); }
SIMD_INLINE Floats round_even(Floats v) { return _mm512_roundscale_ps(v, _MM_FROUND_NO_EXC); }
SIMD_INLINE Doubles round_even(Doubles v) { return _mm512_roundscale_pd(v, _MM_FROUND_NO_EXC); }
SIMD_INLINE float sum(Floats v) { return _mm512_reduce_add_ps(v); }
SIMD_INLINE double sum(Doubles v) { return _mm512_reduce_add_pd(v); }

SIMD_INLINE __mmask16 less(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
SIMD_INLINE __mmask16 at_most(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
SIMD_INLINE __mmask16 equal(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ); }
SIMD_INLINE __mmask16 differ(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_NEQ_UQ); }
SIMD_INLINE __mmask8 less(Doubles a, Doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
SIMD_INLINE __mmask8 at_most(Doubles a, Doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ); }
SIMD_INLINE __mmask8 equal(Doubles a, Doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ); }
SIMD_INLINE __mmask8 differ(Doubles a, Doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_NEQ_UQ); }
SIMD_INLINE __mmask16 less(I32 a, I32 b) { return _mm512_cmplt_epi32_mask(__m512i(a), __m512i(b)); }
SIMD_INLINE __mmask16 equal(I32 a, I32 b) {
    return _mm512_cmpeq_epi32_mask(__m512i(a), __m512i(b));
}
SIMD_INLINE __mmask8 less(I64 a, I64 b) { return _mm512_cmplt_epi64_mask(__m512i(a), __m512i(b)); }
SIMD_INLINE __mmask8 equal(I64 a, I64 b) { return _mm512_cmpeq_epi64_mask(__m512i(a), __m512i(b)); }

SIMD_INLINE unsigned bitmask(__mmask16 mask) { return mask; }
SIMD_INLINE unsigned bitmask(__mmask8 mask) { return mask; }
SIMD_INLINE Floats keep(__mmask16 mask, Floats v) { return _mm512_maskz_mov_ps(mask, v); }
SIMD_INLINE Doubles keep(__mmask8 mask, Doubles v) { return _mm512_maskz_mov_pd(mask, v); }
SIMD_INLINE Floats select(__mmask16 mask, Floats yes, Floats no) {
    return _mm512_mask_blend_ps(mask, no, yes);
}
SIMD_INLINE Doubles select(__mmask8 mask, Doubles yes, Doubles no) {
    return _mm512_mask_blend_pd(mask, no, yes);
}

SIMD_INLINE Floats from_half(Bits<half> bits) { return _mm512_cvtph_ps(__m256i(bits)); }
SIMD_INLINE Bits<half> to_half(Floats v) { return Bits<half>(_mm512_cvtps_ph(v, 0)); }

SIMD_INLINE Doubles convert(Native<float, 8> v, As<Doubles>) { return _mm512_cvtps_pd(v); }
SIMD_INLINE Doubles convert(Native<int32_t, 8> v, As<Doubles>) {
    return _mm512_cvtepi32_pd(__m256i(v));
}
SIMD_INLINE I32 convert(Native<uint8_t, 16> v, As<I32>) {
    return I32(_mm512_cvtepu8_epi32(__m128i(v)));
}
SIMD_INLINE I32 convert(Native<int8_t, 16> v, As<I32>) {
    return I32(_mm512_cvtepi8_epi32(__m128i(v)));
}
SIMD_INLINE I32 convert(Native<uint16_t, 16> v, As<I32>) {
    return I32(_mm512_cvtepu16_epi32(__m256i(v)));
}
SIMD_INLINE I32 convert(Native<int16_t, 16> v, As<I32>) {
    return I32(_mm512_cvtepi16_epi32(__m256i(v)));
}
SIMD_INLINE Bits<uint16_t> convert(I32 v, As<Bits<uint16_t>>) {
    return Bits<uint16_t>(_mm512_cvtepi32_epi16(__m512i(v)));
}
SIMD_INLINE Bits<uint8_t> convert(I32 v, As<Bits<uint8_t>>) {
    return Bits<uint8_t>(_mm512_cvtepi32_epi8(__m512i(v)));
}

SIMD_INLINE void stream(void* to, Doubles v) { _mm512_stream_pd(static_cast<double*>(to), v); }

SIMD_INLINE unsigned first(int64_t lanes) { return (1u << lanes) - 1; }

SIMD_INLINE U64 read_n(const void* from, int64_t count, As<U64>) {
    return U64(_mm512_maskz_loadu_epi64(first(count), from));
}
SIMD_INLINE U32 read_n(const void* from, int64_t count, As<U32>) {
    return U32(_mm512_maskz_loadu_epi32(first(count), from));
}
SIMD_INLINE Bits<half> read_n(const void* from, int64_t count, As<Bits<half>>) {
    return Bits<half>(_mm256_maskz_loadu_epi16(first(count), from));
}
SIMD_INLINE void write_n(void* to, int64_t count, U64 v) {
    _mm512_mask_storeu_epi64(to, first(count), __m512i(v));
}
SIMD_INLINE void write_n(void* to, int64_t count, U32 v) {
    _mm512_mask_storeu_epi32(to, first(count), __m512i(v));
}
SIMD_INLINE void write_n(void* to, int64_t count, Bits<half> v) {
    _mm256_mask_storeu_epi16(to, first(count), __m256i(v));
}
SIMD_INLINE void write_n(void* to, int64_t count, Bits<uint8_t> v) {
    _mm_mask_storeu_epi8(to, first(count), __m128i(v));
}

SIMD_INLINE void store_wide(int64_t* to, I32 v) {
    write(to, _mm512_cvtepi32_epi64(_mm512_castsi512_si256(__m512i(v))));
    write(to + 8, _mm512_cvtepi32_epi64(_mm512_extracti64x4_epi64(__m512i(v), 1)));
}

SIMD_INLINE __m512 joined(__m256 low, __m256 high) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
}

SIMD_INLINE __m512 joined(__m128 a, __m128 b, __m128 c, __m128 d) {
    return joined(_mm256_set_m128(b, a), _mm256_set_m128(d, c));
}

// The k-th 128-bit part is loaded from base + at[k * step].
SIMD_INLINE __m512 four_parts(const char* base, const int64_t* at, int step) {
    return joined(read<__m128>(base + at[0]), read<__m128>(base + at[step]),
                  read<__m128>(base + at[2 * step]), read<__m128>(base + at[3 * step]));
}

SIMD_INLINE void gather_pairs(const char* base, const int64_t* at, U64* first, U64* second) {
    const __m512i a = __m512i(four_parts(base, at, 2)), b = __m512i(four_parts(base, at + 1, 2));
    *first = U64(_mm512_unpacklo_epi64(a, b));
    *second = U64(_mm512_unpackhi_epi64(a, b));
}

SIMD_INLINE U32 gather_quads(const char* base, const int64_t* at, As<U32>) {
    return U32(four_parts(base, at, 4));
}

SIMD_INLINE Bits<half> gather_quads(const char* base, const int64_t* at, As<Bits<half>>) {
    return Bits<half>(_mm256_set_m128(two_lanes(base + at[8], base + at[12]),
                                      two_lanes(base + at[0], base + at[4])));
}

SIMD_INLINE U64 gather_quads(const char* base, const int64_t* at, As<U64>) {
    return U64(joined(read<__m256>(base + at[0]), read<__m256>(base + at[4])));
}

SIMD_INLINE U32 dot_pairs(U32 a, U32 b) { return U32(_mm512_madd_epi16(__m512i(a), __m512i(b))); }
SIMD_INLINE Shorts pack(Ints<float> a, Ints<float> b, As<Shorts>) {
    return Shorts(_mm512_packs_epi32(__m512i(a), __m512i(b)));
}
SIMD_INLINE Native<int8_t> pack(Shorts a, Shorts b, As<Native<int8_t>>) {
    return Native<int8_t>(_mm512_packs_epi16(__m512i(a), __m512i(b)));
}

SIMD_INLINE U64 read_parts(const char* from, int64_t pitch, As<U64>) {
    const int64_t at[] = {0, pitch, 2 * pitch, 3 * pitch};
    return U64(four_parts(from, at, 1));
}

SIMD_INLINE void write_parts(char* to, int64_t pitch, U64 v) {
    write(to, _mm512_castsi512_si128(__m512i(v)));
    write(to + pitch, _mm512_extracti32x4_epi32(__m512i(v), 1));
    write(to + 2 * pitch, _mm512_extracti32x4_epi32(__m512i(v), 2));
    write(to + 3 * pitch, _mm512_extracti32x4_epi32(__m512i(v), 3));
}

}  // namespace simd::cpu
