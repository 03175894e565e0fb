// The primitives for AArch64, where the portable level is NEON.
#pragma once

#include <arm_neon.h>

#include "portable.h"

namespace simd::cpu {

SIMD_INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
SIMD_INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }
SIMD_INLINE Floats floor(Floats v) { return vrndmq_f32(v); }
SIMD_INLINE Doubles floor(Doubles v) { return vrndmq_f64(v); }
SIMD_INLINE Floats round_even(Floats v) { return vrndnq_f32(v); }
SIMD_INLINE Doubles round_even(Doubles v) { return vrndnq_f64(v); }
SIMD_INLINE float sum(Floats v) { return vaddvq_f32(v); }

SIMD_INLINE unsigned bitmask(Ints<float> mask) {
    return vaddvq_u32(uint32x4_t(mask & Ints<float>{1, 2, 4, 8}));
}

SIMD_INLINE Floats from_half(Bits<half> bits) {
    return vcvt_f32_f16(vreinterpret_f16_u16(uint16x4_t(bits)));
}
SIMD_INLINE Bits<half> to_half(Floats v) {
    return Bits<half>(vreinterpret_u16_f16(vcvt_f16_f32(v)));
}

SIMD_INLINE Native<uint32_t> dot_pairs(Native<uint32_t> a, Native<uint32_t> b) {
    const int16x8_t x = int16x8_t(a), y = int16x8_t(b);
    return Native<uint32_t>(
        vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}
SIMD_INLINE Shorts pack(Ints<float> a, Ints<float> b, As<Shorts>) {
    return Shorts(vqmovn_high_s32(vqmovn_s32(int32x4_t(a)), int32x4_t(b)));
}
SIMD_INLINE Native<int8_t> pack(Shorts a, Shorts b, As<Native<int8_t>>) {
    return Native<int8_t>(vqmovn_high_s16(vqmovn_s16(int16x8_t(a)), int16x8_t(b)));
}

}  // namespace simd::cpu
