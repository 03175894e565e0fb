// Flushing denormals to zero. On many CPUs an operation on one takes over a hundred cycles.
//
// The modes are per thread, so a task that changes them must restore them before it returns.
#pragma once

#include "types.h"

namespace simd {

#if defined(__x86_64__)

constexpr uint64_t FLUSHES_DENORMALS = 0x8040;  // the FTZ and DAZ bits of MXCSR

SIMD_INLINE uint64_t float_modes() {
    uint32_t control;
    asm volatile("stmxcsr %0" : "=m"(control));
    return control;
}

SIMD_INLINE void set_float_modes(uint64_t modes) {
    const uint32_t control = modes;
    asm volatile("ldmxcsr %0" : : "m"(control) : "memory");
}

#elif defined(__aarch64__)

constexpr uint64_t FLUSHES_DENORMALS = 1 << 24;

SIMD_INLINE uint64_t float_modes() {
    uint64_t control;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    return control;
}

SIMD_INLINE void set_float_modes(uint64_t modes) {
    asm volatile("msr fpcr, %0" : : "r"(modes) : "memory");
}

#else

constexpr uint64_t FLUSHES_DENORMALS = 0;

SIMD_INLINE uint64_t float_modes() { return 0; }
SIMD_INLINE void set_float_modes(uint64_t) {}

#endif

// Returns the previous modes, for the caller to restore.
SIMD_INLINE uint64_t flush_denormals(bool flushes) {
    const uint64_t modes = float_modes();
    if (flushes) set_float_modes(modes | FLUSHES_DENORMALS);
    return modes;
}

}  // namespace simd
