// A quad is a group of four lanes that holds four adjacent elements (channels or taps) of one
// point.
//
// Quad k of vector j belongs to point 4k + j. Four such vectors are therefore transposed to one
// vector per element by shuffles within quads. A vector of two lanes has no quads.
#pragma once

#include "elements.h"
#include "shuffles.h"

namespace simd {

template <class S>
constexpr bool HAS_QUADS = LANES<S> >= 4;
template <class S>
constexpr bool has_quads(const S*) { return HAS_QUADS<S>; }

template <class S>
using Lanes = std::make_index_sequence<LANES<S>>;

// Lane i of each quad takes lane (First + i * Step) % 4 of that quad.
template <int First, int Step, class V, size_t... I>
SIMD_INLINE V permute_quads(V v, std::index_sequence<I...>) {
    return __builtin_shufflevector(v, v, (I / 4 * 4 + (First + I * Step) % 4)...);
}

// Quad k is the four elements at byte offset at[4k]. If `backwards`, the load starts one element
// earlier to stay inside the array, and only the first three lanes are valid.
template <class S>
SIMD_INLINE Vec<S> gather_quads(const S* base, const int64_t* at, bool backwards) {
    if constexpr (HAS_QUADS<S>) {
        const char* bytes = reinterpret_cast<const char*>(base - backwards);
        const auto v = widen<S>(cpu::gather_quads(bytes, at, cpu::As<Bits<S>>{})).v;
        return {backwards ? permute_quads<1, 1>(v, Lanes<S>{}) : v};
    }
    return {};
}

// Broadcast lane `lane`, which must be a constant, within each quad.
template <class S>
SIMD_INLINE Vec<S> spread_in_quads(Vec<S> a, int lane) {
    if constexpr (HAS_QUADS<S>) {
        if (lane == 0) return {permute_quads<0, 0>(a.v, Lanes<S>{})};
        if (lane == 1) return {permute_quads<1, 0>(a.v, Lanes<S>{})};
        if (lane == 2) return {permute_quads<2, 0>(a.v, Lanes<S>{})};
        return {permute_quads<3, 0>(a.v, Lanes<S>{})};
    }
    return a;
}

// The lower (Half = 0) or upper halves of each quad of a and b.
template <int Half, class V, size_t... I>
SIMD_INLINE V join_halves(V a, V b, std::index_sequence<I...>) {
    return __builtin_shufflevector(
        a, b, (I / 4 * 4 + 2 * Half + I % 2 + I / 2 % 2 * sizeof...(I))...);
}

// Transpose four vectors of quads into one vector for each of the four elements.
template <class S>
SIMD_INLINE void transpose_quads(Vec<S>* vectors) {
    Native<Real<S>> v[] = {vectors[0].v, vectors[1].v, vectors[2].v, vectors[3].v};
    if constexpr (sizeof(Real<S>) == 4) {
        perfect_shuffle<4>(v, 4);
        for (int k = 0; k < 4; k++) vectors[k].v = v[k];
    } else if constexpr (HAS_QUADS<S>) {
        perfect_shuffle<2>(v, 2);
        perfect_shuffle<2>(v + 2, 2);
        for (int k = 0; k < 2; k++) {
            vectors[k].v = join_halves<0>(v[k], v[k + 2], Lanes<S>{});
            vectors[k + 2].v = join_halves<1>(v[k], v[k + 2], Lanes<S>{});
        }
    }
}

// These two are only for vectors of eight floats. The first reads no more than six elements.
template <class S>
SIMD_INLINE Vec<S> load_six(const S* from) {
    if constexpr (LANES<S> == 8) return widen<S>(cpu::read_six(from, cpu::As<Bits<S>>{}));
    return {};
}

template <class S>
SIMD_INLINE void transpose_eights(Vec<S>* a) {
    if constexpr (LANES<S> == 8) {
        for (int k = 0; k < 4; k++) {
            const auto low = __builtin_shufflevector(a[k].v, a[k + 4].v, 0, 1, 2, 3, 8, 9, 10, 11);
            a[k + 4].v = __builtin_shufflevector(a[k].v, a[k + 4].v, 4, 5, 6, 7, 12, 13, 14, 15);
            a[k].v = low;
        }
        transpose_quads<S>(a);
        transpose_quads<S>(a + 4);
    }
}

}  // namespace simd
