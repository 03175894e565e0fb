// Integer vectors, for fixed-point positions and for offsets.
#pragma once

#include "vector.h"

namespace simd {

// As many 32-bit lanes as a Vec<float> has. Arithmetic wraps on overflow.
struct Words {
    Native<uint32_t> v;
    Words() = default;
    SIMD_INLINE Words(Native<uint32_t> lanes) : v(lanes) {}
    SIMD_INLINE explicit Words(int64_t value) : v(splat<Native<uint32_t>>(uint32_t(value))) {}
    SIMD_INLINE Words operator+(Words b) const { return {v + b.v}; }
    SIMD_INLINE Words operator*(Words b) const { return {v * b.v}; }
    SIMD_INLINE Words operator&(Words b) const { return {v & b.v}; }
    SIMD_INLINE Words operator|(Words b) const { return {v | b.v}; }
    SIMD_INLINE Words operator>>(int bits) const { return {v >> bits}; }
};

SIMD_INLINE Words load_words(const uint32_t* from) { return {read<Native<uint32_t>>(from)}; }
SIMD_INLINE void store_words(uint32_t* to, Words a) { write(to, a.v); }

// Split two vectors of positions, of magnitude below 2^20, into integer parts and 31-bit fractions.
// Stores both, and returns the integer parts.
SIMD_INLINE Words store_fixed(uint32_t* wholes, uint32_t* fractions, const Vec<double>* positions) {
    using V = Native<uint32_t>;
    const Doubles rounder = splat<Doubles>(0x1.8p21);  // its ulp is 2^-31
    const auto steps = [&](int k) __attribute__((always_inline)) {
        return V(Ints<double>(positions[k].v + rounder) - Ints<double>(rounder));
    };
    V low, high;
    cpu::unzip(steps(0), steps(1), &low, &high, std::make_index_sequence<LANES<float>>{});
    const V whole = high << 1 | low >> 31;
    write(wholes, whole);
    write(fractions, low & 0x7fffffff);
    return {whole};
}

// All ones where the top bit is set.
SIMD_INLINE Words top_bits(Words a) { return {Native<uint32_t>(Ints<float>(a.v) >> 31)}; }

SIMD_INLINE Vec<float> as_floats(Words bits) { return {Floats(bits.v)}; }

// These two treat the lanes as signed.
SIMD_INLINE Vec<float> to_floats(Words a) {
    return {__builtin_convertvector(Ints<float>(a.v), Floats)};
}
SIMD_INLINE void store_wide(int64_t* to, Words a) { cpu::store_wide(to, Ints<float>(a.v)); }

SIMD_INLINE void add_to_offsets(int64_t* offsets, int64_t count, int64_t bytes) {
    int64_t at = 0;
    for (; at + LANES<double> <= count; at += LANES<double>)
        write(offsets + at, read<Native<int64_t>>(offsets + at) + bytes);
    for (; at < count; at++) offsets[at] += bytes;
}

}  // namespace simd
