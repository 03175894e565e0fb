// Byte shuffles whose pattern is known only at run time (pshufb on x86, tbl on AArch64).
#pragma once

#include "level.h"

namespace simd {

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
