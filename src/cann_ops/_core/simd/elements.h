// Loads, gathers and stores that convert between an array's elements and vectors.
#pragma once

#include "vector.h"

namespace simd {

template <class S>
SIMD_INLINE Vec<S> widen(Bits<S> bits) {
    using I = Ints<float>;
    if constexpr (std::is_floating_point_v<S>) {
        return {Native<S>(bits)};
    } else if constexpr (std::is_same_v<S, half>) {
        return {cpu::from_half(bits)};
    } else if constexpr (std::is_same_v<S, bfloat>) {
        return {Floats(Native<uint32_t>(cpu::convert(bits, cpu::As<I>{})) << 16)};
    } else if constexpr (IS_BOOLEAN<S>) {
        return {cpu::min(widen<uint8_t>(bits).v, splat<Floats>(1.0f))};
    } else if constexpr (sizeof(S) <= 2) {
        const I whole = cpu::convert(Native<S, LANES<S>>(bits), cpu::As<I>{});
        return {__builtin_convertvector(whole, Floats)};
    } else {
        return {cpu::convert(Native<S, LANES<S>>(bits), cpu::As<Doubles>{})};
    }
}

// Floats round to nearest even. Integers round half away from zero and saturate.
template <class S>
SIMD_INLINE Bits<S> narrow(Vec<S> a) {
    using R = Real<S>;
    using V = Native<R>;
    using I = Ints<R>;
    if constexpr (std::is_floating_point_v<S>) {
        return Bits<S>(a.v);
    } else if constexpr (std::is_same_v<S, half>) {
        return cpu::to_half(a.v);
    } else if constexpr (std::is_same_v<S, bfloat>) {
        const auto bits = Native<uint32_t>(a.v);
        const I rounded = I((bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
        const I quiet = I(bits >> 16) | 0x40;
        return cpu::convert(cpu::select(I(a.v != a.v), quiet, rounded), cpu::As<Bits<S>>{});
    } else if constexpr (IS_BOOLEAN<S>) {
        return narrow<uint8_t>({cpu::min(splat<V>(R(1)), a.v)});
    } else {
        using Limits = std::numeric_limits<S>;
        // Add just under 0.5, so that the addition itself cannot round up to the next integer.
        V nudge = splat<V>(R(0.5) - std::numeric_limits<R>::epsilon() / 4);
        if constexpr (Limits::is_signed) nudge = V(I(nudge) | (I(a.v) & I(splat<V>(R(-0.0)))));
        const V low = splat<V>(R(Limits::min())), high = splat<V>(R(Limits::max()));
        const V v = cpu::min(cpu::max(a.v + nudge, low), high);
        if constexpr (sizeof(S) <= 2) {
            return cpu::convert(__builtin_convertvector(v, I), cpu::As<Bits<S>>{});
        } else if constexpr (sizeof(S) == 4) {
            return Bits<S>(__builtin_convertvector(v, Native<S, LANES<S>>));
        } else {
            // The largest 64-bit integer rounds up as a double, and would overflow on conversion.
            const I top = I(v == high);
            const I rest = I(__builtin_convertvector(V(I(v) & ~top), Native<S>));
            return Bits<S>(rest | (top & int64_t(Limits::max())));
        }
    }
}

template <class S>
SIMD_INLINE Vec<S> load(const S* from) { return widen<S>(read<Bits<S>>(from)); }
template <class S>
SIMD_INLINE void store(S* to, Vec<S> a) { write(to, narrow<S>(a)); }

// Load the first `count` lanes, which must be fewer than a vector. The rest are 0.
template <class S>
SIMD_INLINE Vec<S> load_n(const S* from, int64_t count) {
    return widen<S>(cpu::read_n(from, count, cpu::As<Bits<S>>{}));
}

// The same for any count.
template <class S>
SIMD_INLINE Vec<S> load_up_to(const S* from, int64_t count) {
    return count >= LANES<S> ? load(from) : load_n(from, count);
}

template <class S>
SIMD_INLINE void write_n(S* to, Bits<S> bits, int64_t count) {
    if (__builtin_expect(count >= LANES<S>, 1)) write(to, bits);
    else cpu::write_n(to, count, bits);
}

// Store the first `count` lanes, or all of them if count is larger.
template <class S>
SIMD_INLINE void store_n(S* to, Vec<S> a, int64_t count) { write_n(to, narrow<S>(a), count); }

template <class S>
SIMD_INLINE void store_n_real(Real<S>* to, Vec<S> a, int64_t count) { store_n(to, a, count); }

template <class S>
SIMD_INLINE Bits<S> gather_bits(const S* base, const int64_t* at) {
    return cpu::gather(reinterpret_cast<const char*>(base), at, cpu::As<Bits<S>>{});
}

// Lane i is the element at byte offset at[i] from base.
template <class S>
SIMD_INLINE Vec<S> gather(const S* base, const int64_t* at) {
    return widen<S>(gather_bits(base, at));
}

// Extract the index-th 8- or 16-bit element of each 32-bit lane.
template <class S>
SIMD_INLINE Vec<S> unpack(Native<uint32_t> words, int index) {
    using I = Ints<float>;
    constexpr int WIDTH = 8 * sizeof(S);
    const auto top = words << (32 - WIDTH * (index + 1));
    const I low = I((words >> (WIDTH * index)) & ((1u << WIDTH) - 1));
    if constexpr (std::is_same_v<S, half>) return widen<S>(cpu::convert(low, cpu::As<Bits<S>>{}));
    else if constexpr (std::is_same_v<S, bfloat>) return {Floats(index ? top & 0xffff0000 : top)};
    else if constexpr (IS_BOOLEAN<S>) return {__builtin_convertvector(I(low != 0) & 1, Floats)};
    else if constexpr (std::is_signed_v<S>)
        return {__builtin_convertvector(I(top) >> (32 - WIDTH), Floats)};
    else return {__builtin_convertvector(low, Floats)};
}

// Gather each element and its successor. For 64-bit elements this takes one load a lane.
template <class S>
SIMD_INLINE void gather_pairs(const S* base, const int64_t* at, Vec<S>* first, Vec<S>* second) {
    if constexpr (sizeof(S) == 8) {
        Bits<S> a, b;
        cpu::gather_pairs(reinterpret_cast<const char*>(base), at, &a, &b);
        *first = widen<S>(a);
        *second = widen<S>(b);
    } else {
        *first = gather(base, at);
        *second = gather(base + 1, at);
    }
}

// Gather `length` adjacent elements (at most 8 bytes) with one load a lane, from each of `count`
// byte offsets in `starts`, into values[length * start + element]. Only for types computed in
// float.
//
// Loads are 4 or 8 bytes wide, which may be more than is needed. The excess lies after the run for
// the first start and before it for the others, so no load leaves the range between them.
template <class S>
SIMD_INLINE void gather_runs(const S* base, const int64_t* starts, int count, const int64_t* at,
                             int length, Vec<S>* values) {
    if constexpr (sizeof(Real<S>) == 4) {
        constexpr int EACH = 4 / sizeof(S);  // elements in a word
        const int width = length > EACH ? 2 : 1, spare = width * EACH - length;
        const char* bases[8];
        Native<uint32_t> words[16];
        for (int i = 0; i < count; i++)
            bases[i] = reinterpret_cast<const char*>(base - (i ? spare : 0)) + starts[i];
        for (int i = 0; i < count; i += cpu::MAX_BASES) {
            const int some = count - i < cpu::MAX_BASES ? count - i : cpu::MAX_BASES;
            if (width == 1) cpu::gather_words(bases + i, some, at, words + i);
            else cpu::gather_word_pairs(bases + i, some, at, words + 2 * i);
        }
        for (int i = 0; i < count * length; i++) {
            const int place = i / length * width * EACH + i % length + (i < length ? 0 : spare);
            if constexpr (EACH == 1) values[i] = {Floats(words[place])};
            else values[i] = unpack<S>(words[place / EACH], place % EACH);
        }
    }
}

// A key is a signed integer lane that represents an element exactly and sorts in the same order.
template <class S>
SIMD_INLINE Vec<S> to_key(Bits<S> bits) {
    using I = Ints<Real<S>>;
    using Signed = std::make_signed_t<Word<sizeof(S)>>;
    I key;
    if constexpr (IS_BOOLEAN<S>) {
        key = I(cpu::convert(bits, cpu::As<I>{}) != 0) & 1;
    } else if constexpr (std::is_unsigned_v<S>) {
        key = cpu::convert(bits, cpu::As<I>{});
        if constexpr (sizeof(S) == 8) key ^= std::numeric_limits<int64_t>::min();
    } else {
        key = cpu::convert(Native<Signed, LANES<S>>(bits), cpu::As<I>{});
        if constexpr (!std::is_integral_v<S>) {
            const I size = key & std::numeric_limits<Signed>::max();
            key = cpu::select(I(key < 0), -size, size);
        }
    }
    return {Native<Real<S>>(key)};
}

template <class S>
SIMD_INLINE Vec<S> gather_keys(const S* base, const int64_t* at) {
    return to_key<S>(gather_bits(base, at));
}

template <class S>
SIMD_INLINE Vec<S> broadcast_key(const S* from) {
    return to_key<S>(splat<Bits<S>>(read<Word<sizeof(S)>>(from)));
}

template <class S>
SIMD_INLINE void store_keys(S* to, Vec<S> a, int64_t count) {
    using I = Ints<Real<S>>;
    constexpr auto SIGN = std::numeric_limits<std::make_signed_t<Word<sizeof(S)>>>::min();
    I key = I(a.v);
    if constexpr (std::is_same_v<S, uint64_t>) key ^= SIGN;
    if constexpr (!IS_WHOLE<S>) key = cpu::select(I(key < 0), -key | SIGN, key);
    write_n(to, cpu::convert(key, cpu::As<Bits<S>>{}), count);
}

}  // namespace simd
