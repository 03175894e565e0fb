// SSE2 overrides for primitives that compile poorly from generic vector types.
#pragma once

#include <emmintrin.h>

#include "portable.h"

namespace simd::cpu {

SIMD_INLINE Floats min(Floats a, Floats b) { return _mm_min_ps(a, b); }
SIMD_INLINE Floats max(Floats a, Floats b) { return _mm_max_ps(a, b); }
SIMD_INLINE Doubles min(Doubles a, Doubles b) { return _mm_min_pd(a, b); }
SIMD_INLINE Doubles max(Doubles a, Doubles b) { return _mm_max_pd(a, b); }
SIMD_INLINE unsigned bitmask(Ints<float> mask) { return _mm_movemask_ps(__m128(mask)); }
SIMD_INLINE unsigned bitmask(Ints<double> mask) { return _mm_movemask_pd(__m128d(mask)); }

SIMD_INLINE Doubles convert(Native<float, 2> v, As<Doubles>) {
    return _mm_cvtps_pd(__m128(_mm_cvtsi64_si128(read<int64_t>(&v))));
}

SIMD_INLINE Native<uint32_t> dot_pairs(Native<uint32_t> a, Native<uint32_t> b) {
    return Native<uint32_t>(_mm_madd_epi16(__m128i(a), __m128i(b)));
}
SIMD_INLINE Shorts pack(Ints<float> a, Ints<float> b, As<Shorts>) {
    return Shorts(_mm_packs_epi32(__m128i(a), __m128i(b)));
}
SIMD_INLINE Native<int8_t> pack(Shorts a, Shorts b, As<Native<int8_t>>) {
    return Native<int8_t>(_mm_packs_epi16(__m128i(a), __m128i(b)));
}

}  // namespace simd::cpu
