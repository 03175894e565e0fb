// The CPU-dependent primitives, in the compiler's generic vector types of any width.
//
// All are templates, so that a CPU level's header can override one with a plain function.
#pragma once

#include "types.h"

// Defaults for the level-dependent constants of tuning.pxd. A level overrides them in simd::tuning.
namespace simd::defaults {
constexpr int MR = 6, NR_VECTORS = 2;  // 12 sums + 2 vectors of B + 1 broadcast, of 16 registers
constexpr int MC = 96, KC = 288, NC = 512;
}
namespace simd::tuning {
using namespace defaults;
}

namespace simd::cpu {

template <class V>
using Element = std::remove_reference_t<decltype(V{}[0])>;
template <class V>
constexpr int COUNT = sizeof(V) / sizeof(Element<V>);
template <class V>
struct As {};  // A tag for the result type, so that a CPU level can overload on it.

template <class V>
SIMD_INLINE V fma(V a, V b, V c) { return a * b + c; }

// Both return b if either argument is NaN.
template <class V>
SIMD_INLINE V min(V a, V b) { return a < b ? a : b; }
template <class V>
SIMD_INLINE V max(V a, V b) { return a > b ? a : b; }

// A mask has a lane of all ones where the comparison holds.
template <class V>
SIMD_INLINE auto less(V a, V b) { return Ints<Element<V>>(a < b); }
template <class V>
SIMD_INLINE auto at_most(V a, V b) { return Ints<Element<V>>(a <= b); }
template <class V>
SIMD_INLINE auto equal(V a, V b) { return Ints<Element<V>>(a == b); }
template <class V>
SIMD_INLINE auto differ(V a, V b) { return Ints<Element<V>>(a != b); }

template <class M, class V>
SIMD_INLINE V keep(M mask, V v) { return V(mask & M(v)); }
template <class M, class V>
SIMD_INLINE V select(M mask, V yes, V no) { return V((mask & M(yes)) | (~mask & M(no))); }

// Bit i is set if lane i of the mask is.
template <class M>
SIMD_INLINE unsigned bitmask(M mask) {
    unsigned bits = 0;
    for (int i = 0; i < COUNT<M>; i++) bits |= unsigned(mask[i] & 1) << i;
    return bits;
}

// Adding and subtracting 1/epsilon rounds off the fraction. Larger values are integers already.
template <class V>
SIMD_INLINE V round_even(V v) {
    using R = Element<V>;
    const V big = splat<V>(1 / std::numeric_limits<R>::epsilon());
    const Ints<R> sign = Ints<R>(v) & Ints<R>(splat<V>(R(-0.0)));
    const V size = V(Ints<R>(v) ^ sign);
    const V shift = V(Ints<R>(big) & (size < big));
    return V(Ints<R>((size + shift) - shift) | sign);
}

template <class V>
SIMD_INLINE V floor(V v) {
    using R = Element<V>;
    const V nearest = round_even(v);
    return nearest - V(Ints<R>(splat<V>(R(1))) & (nearest > v));
}

template <class V>
SIMD_INLINE Element<V> sum(V v) {
    Element<V> total = v[0];
    for (int i = 1; i < COUNT<V>; i++) total += v[i];
    return total;
}

// Convert each lane, as a C cast does.
template <class To, class From>
SIMD_INLINE To convert(From v, As<To>) { return __builtin_convertvector(v, To); }

template <class V>
SIMD_INLINE void stream(void* to, V v) { write(to, v); }

// Copy fewer than 2 * Size bytes with at most two moves.
template <int Size>
SIMD_INLINE void copy_few(char* to, const char* from, size_t bytes) {
    if (bytes >= Size) {
        std::memcpy(to, from, Size);
        std::memcpy(to + bytes - Size, from + bytes - Size, Size);
    } else if constexpr (Size > 1) {
        copy_few<Size / 2>(to, from, bytes);
    }
}

// These two access only the first `count` lanes, which must be fewer than a vector.
template <class V>
SIMD_INLINE V read_n(const void* from, int64_t count, As<V>) {
    V v{};
    for (int i = 0; i < COUNT<V> - 1; i++)
        if (i < count) v[i] = read<Element<V>>(static_cast<const Element<V>*>(from) + i);
    return v;
}

template <class V>
SIMD_INLINE V read_six(const void* from, As<V>) { return read_n(from, 6, As<V>{}); }

template <class V>
SIMD_INLINE void write_n(void* to, int64_t count, V v) {
    copy_few<sizeof v / 2>(static_cast<char*>(to), reinterpret_cast<const char*>(&v),
                           count * sizeof(Element<V>));
}

template <class I>
SIMD_INLINE void store_wide(int64_t* to, I v) {
    write(to, __builtin_convertvector(v, Native<int64_t, COUNT<I>>));
}

template <class H>
SIMD_INLINE Floats from_half(H bits) {
    using I = Ints<float>;
    const I wide = __builtin_convertvector(bits, I);
    const I size = (wide & 0x7fff) << 13, exponent = size & (31 << 23);
    const I normal = size + (112 << 23) + ((exponent == (31 << 23)) & (112 << 23));
    // Decode a subnormal as if it had an implicit leading one, and then subtract that one.
    const I tiny = I(Floats(size + (113 << 23)) - 0x1p-14f);
    const I sign = (wide > 0x7fff) & std::numeric_limits<int32_t>::min();
    return Floats(select(exponent == 0, tiny, normal) | sign);
}

template <class V>
SIMD_INLINE Bits<half> to_half(V v) {
    using I = Ints<float>;
    const I all = I(v) & 0x7fffffff;
    const I size = min(all, splat<I>(143 << 23));  // 65536 and up become infinity
    const I normal = (size - (112 << 23) + 0xfff + ((size >> 13) & 1)) >> 13;
    // After adding 0.5, one ulp of the float equals one ulp of a subnormal half.
    const I tiny = I(V(size) + 0.5f) - (126 << 23);
    const I bits = select(size < (113 << 23), tiny, normal) | ((all > (255 << 23)) & 0x200);
    return __builtin_convertvector(bits | ((I(v) >> 16) & 0x8000), Bits<half>);
}

template <class V, size_t... I>
SIMD_INLINE V gather_each(const char* base, const int64_t* at, std::index_sequence<I...>) {
    return V{read<Element<V>>(base + at[I])...};
}

// Lane i is the word at base + at[i].
template <class V>
SIMD_INLINE V gather(const char* base, const int64_t* at, As<V>) {
    return gather_each<V>(base, at, std::make_index_sequence<COUNT<V>>{});
}

template <class V, size_t... I>
SIMD_INLINE void unzip(V a, V b, V* even, V* odd, std::index_sequence<I...>) {
    *even = __builtin_shufflevector(a, b, (2 * I)...);
    *odd = __builtin_shufflevector(a, b, (2 * I + 1)...);
}

// Lane i of first and second are the two adjacent 64-bit words at base + at[i].
template <class V>
SIMD_INLINE void gather_pairs(const char* base, const int64_t* at, V* first, V* second) {
    *first = gather(base, at, As<V>{});
    *second = gather(base + 8, at, As<V>{});
}

constexpr int MAX_BASES = 4;

// Gather one vector of 32-bit words from each of several bases.
template <class V>
SIMD_INLINE void gather_words(const char* const* bases, int count, const int64_t* at, V* words) {
    for (int i = 0; i < count; i++) words[i] = gather(bases[i], at, As<V>{});
}

// As gather_words, but each vector is followed by a vector of the next words in memory.
template <class V>
SIMD_INLINE void gather_word_pairs(const char* const* bases, int count, const int64_t* at,
                                   V* words) {
    for (int i = 0; i < count; i++) {
        const V low = V(gather(bases[i], at, As<Native<uint64_t>>{}));
        const V high = V(gather(bases[i], at + COUNT<V> / 2, As<Native<uint64_t>>{}));
        unzip(low, high, &words[2 * i], &words[2 * i + 1], std::make_index_sequence<COUNT<V>>{});
    }
}

// Lanes 4k to 4k + 3 are the four adjacent words at base + at[4k].
template <class V>
SIMD_INLINE V gather_quads(const char* base, const int64_t* at, As<V>) {
    V v;
    for (int i = 0; i < COUNT<V>; i += 4)
        std::memcpy(reinterpret_cast<Element<V>*>(&v) + i, base + at[i], 4 * sizeof(Element<V>));
    return v;
}

// Each 32-bit lane is a pair of signed 16-bit numbers. The result is the dot product of the pairs.
template <class V>
SIMD_INLINE V dot_pairs(V a, V b) {
    using I = Ints<float>;
    return V((I(a << 16) >> 16) * (I(b << 16) >> 16)) + V((I(a) >> 16) * (I(b) >> 16));
}

// The low half of each lane of a, and the high half of b's.
template <class V>
SIMD_INLINE V blend_pairs(V a, V b) { return (a & 0xffff) | (b & 0xffff0000); }

// Narrow signed lanes to half their width, saturating. Each 128-bit part has a's lanes, then b's.
template <class To, class V>
SIMD_INLINE To pack(V a, V b, As<To>) {
    using Limits = std::numeric_limits<Element<To>>;
    constexpr int N = 16 / sizeof(Element<V>);
    To narrow{};
    for (int i = 0; i < COUNT<To>; i++) {
        const int wide = (i / N % 2 ? b : a)[i / (2 * N) * N + i % N];
        narrow[i] = min<int>(max<int>(wide, Limits::min()), Limits::max());
    }
    return narrow;
}

// Write the low three bytes of each lane, contiguously.
template <class V>
SIMD_INLINE void write_triples(char* to, V v) {
    const auto wide = Native<uint64_t>(v);
    const auto six = (wide & 0xffffff) | (wide >> 32 << 24);
    for (int i = 0; i < COUNT<V> / 2; i++) {
        const uint64_t bytes = six[i];
        std::memcpy(to + 6 * i, &bytes, i + 1 < COUNT<V> / 2 ? 8 : 6);
    }
}

// Load a vector whose k-th 128-bit part lies at from + k * pitch.
template <class V>
SIMD_INLINE V read_parts(const char* from, int64_t pitch, As<V>) {
    V v;
    for (size_t k = 0; k < sizeof(V) / 16; k++)
        std::memcpy(reinterpret_cast<char*>(&v) + 16 * k, from + int64_t(k) * pitch, 16);
    return v;
}

template <class V>
SIMD_INLINE void write_parts(char* to, int64_t pitch, V v) {
    for (size_t k = 0; k < sizeof(V) / 16; k++)
        std::memcpy(to + int64_t(k) * pitch, reinterpret_cast<char*>(&v) + 16 * k, 16);
}

}  // namespace simd::cpu
