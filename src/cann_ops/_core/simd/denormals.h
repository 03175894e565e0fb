// Taking denormal numbers as 0. On many CPUs each operation on one costs over a hundred cycles.
//
// The setting is the thread's own, so a task that changes it restores it before it returns.
#pragma once

#include "types.h"

namespace simd {

#if defined(__x86_64__)

SIMD_INLINE void restore_denormals(uint64_t state) {
    const uint32_t control = state;
    asm volatile("ldmxcsr %0" : : "m"(control) : "memory");
}

SIMD_INLINE uint64_t flush_denormals() {
    uint32_t control;
    asm volatile("stmxcsr %0" : "=m"(control));
    restore_denormals(control | 0x8040);  // for results, and for operands
    return control;
}

#elif defined(__aarch64__)

SIMD_INLINE void restore_denormals(uint64_t state) {
    asm volatile("msr fpcr, %0" : : "r"(state) : "memory");
}

SIMD_INLINE uint64_t flush_denormals() {
    uint64_t control;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    restore_denormals(control | 1 << 24);
    return control;
}

#else

SIMD_INLINE void restore_denormals(uint64_t) {}
SIMD_INLINE uint64_t flush_denormals() { return 0; }

#endif

}  // namespace simd
