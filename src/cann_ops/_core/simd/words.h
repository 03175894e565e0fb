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
    SIMD_INLINE Words operator-(Words b) const { return {v - b.v}; }
    SIMD_INLINE Words operator*(Words b) const { return {v * b.v}; }
    SIMD_INLINE Words operator&(Words b) const { return {v & b.v}; }
    SIMD_INLINE Words operator|(Words b) const { return {v | b.v}; }
    SIMD_INLINE Words operator^(Words b) const { return {v ^ b.v}; }
    SIMD_INLINE Words operator>>(int bits) const { return {v >> bits}; }
    SIMD_INLINE Words operator<<(int bits) const { return {v << bits}; }
};

SIMD_INLINE Words load_words(const uint32_t* from) { return {read<Native<uint32_t>>(from)}; }
SIMD_INLINE void store_words(uint32_t* to, Words a) { write(to, a.v); }

// Split two vectors of positions, of magnitude below 2^20, into integer parts and 31-bit fractions,
// after adding `bias` times 2^-31. Returns the integer parts. A fraction's top bit is arbitrary.
SIMD_INLINE Words split_fixed(Words* fractions, const Vec<double>* positions, int64_t bias) {
    using V = Native<uint32_t>;
    const Doubles rounder = splat<Doubles>(0x1.8p21);  // its ulp is 2^-31
    const Doubles biased = rounder + bias * 0x1p-31;
    V high;
    cpu::unzip(V(positions[0].v + biased), V(positions[1].v + biased), &fractions->v, &high,
               std::make_index_sequence<LANES<float>>{});
    return {((high + high) | fractions->v >> 31) - 2 * V(rounder)[1]};
}

// The same, storing both parts.
SIMD_INLINE Words store_fixed(uint32_t* wholes, uint32_t* fractions, const Vec<double>* positions) {
    Words fraction;
    const Words whole = split_fixed(&fraction, positions, 0);
    write(wholes, whole.v);
    write(fractions, fraction.v & 0x7fffffff);
    return whole;
}

// All ones where the top bit is set.
SIMD_INLINE Words top_bits(Words a) { return {Native<uint32_t>(Ints<float>(a.v) >> 31)}; }

SIMD_INLINE Vec<float> as_floats(Words bits) { return {Floats(bits.v)}; }
SIMD_INLINE Words bits_of(Vec<float> a) { return {Native<uint32_t>(a.v)}; }

// These two treat the lanes as signed.
SIMD_INLINE Vec<float> to_floats(Words a) {
    return {__builtin_convertvector(Ints<float>(a.v), Floats)};
}
SIMD_INLINE void store_wide(int64_t* to, Words a) { cpu::store_wide(to, Ints<float>(a.v)); }

// A whole vector of the signed integers that are as wide as W. A comparison gives -1 or 0.
template <class W>
struct Labels {
    using V = Native<std::make_signed_t<W>>;
    V v;
    Labels() = default;
    SIMD_INLINE Labels(V lanes) : v(lanes) {}
    SIMD_INLINE explicit Labels(int64_t value) : v(splat<V>(std::make_signed_t<W>(value))) {}
    SIMD_INLINE Labels operator+(Labels b) const { return {v + b.v}; }
    SIMD_INLINE Labels operator&(Labels b) const { return {v & b.v}; }
    SIMD_INLINE Labels operator|(Labels b) const { return {v | b.v}; }
    SIMD_INLINE Labels operator^(Labels b) const { return {v ^ b.v}; }
    SIMD_INLINE Labels operator==(Labels b) const { return {V(v == b.v)}; }
    SIMD_INLINE Labels operator<(Labels b) const { return {V(v < b.v)}; }
    SIMD_INLINE Labels where(Labels mask, Labels b) const { return {mask.v < 0 ? b.v : v}; }
    SIMD_INLINE bool is_zero() const {
        return cpu::bitmask(cpu::equal(Ints<float>(v), Ints<float>{})) == (1u << LANES<float>) - 1;
    }
};

// The even and the odd elements of two vectors.
template <class W>
SIMD_INLINE void unzip_labels(Labels<W>* both, const W* from) {
    using V = Native<W>;
    V even, odd;
    cpu::unzip(read<V>(from), read<V>(from + cpu::COUNT<V>), &even, &odd,
               std::make_index_sequence<cpu::COUNT<V>>{});
    both[0].v = typename Labels<W>::V(even), both[1].v = typename Labels<W>::V(odd);
}

template <class W>
SIMD_INLINE void store_labels(W* to, Labels<W> a) { write(to, a.v); }

SIMD_INLINE void add_to_offsets(int64_t* offsets, int64_t count, int64_t bytes) {
    int64_t at = 0;
    for (; at + LANES<double> <= count; at += LANES<double>)
        write(offsets + at, read<Native<int64_t>>(offsets + at) + bytes);
    for (; at < count; at++) offsets[at] += bytes;
}

}  // namespace simd
