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

}  // namespace simd::cpu
