// Rearranging bytes in an order that is known only at run time.
#pragma once

#include "level.h"

namespace simd {

constexpr int WINDOW = 16;  // bytes
using WindowBytes = Native<uint8_t, WINDOW>;

// For each byte of a result, its place among the bytes from `at` on; 255 gives 0.
struct Window {
    uint8_t place[WINDOW];
    int64_t at;
};

#if defined(__AVX2__) && CANN_OPS_VECTOR_BYTES >= 32
constexpr bool LOOKS_UP = true;  // whether the level has an instruction for it
SIMD_INLINE WindowBytes bytes_at(WindowBytes v, WindowBytes places) {
    return WindowBytes(
        __builtin_ia32_pshufb128(Native<char, WINDOW>(v), Native<char, WINDOW>(places)));
}
#elif defined(__aarch64__) && CANN_OPS_VECTOR_BYTES == 16
constexpr bool LOOKS_UP = true;
SIMD_INLINE WindowBytes bytes_at(WindowBytes v, WindowBytes places) {
    return WindowBytes(vqtbl1q_u8(uint8x16_t(v), uint8x16_t(places)));
}
#else
constexpr bool LOOKS_UP = false;
SIMD_INLINE WindowBytes bytes_at(WindowBytes v, WindowBytes places) {
    WindowBytes found{};
    for (int i = 0; i < WINDOW; i++) found[i] = places[i] < WINDOW ? v[places[i]] : 0;
    return found;
}
#endif

// Write WINDOW bytes, each from the one window that has it.
SIMD_INLINE void look_up(char* to, const char* from, const Window* windows, int count) {
    WindowBytes all{};
    for (int k = 0; k < count; k++)
        all |= bytes_at(read<WindowBytes>(from + windows[k].at),
                        read<WindowBytes>(windows[k].place));
    write(to, all);
}

}  // namespace simd
