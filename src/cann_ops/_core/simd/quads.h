// Vectors as quads: groups of four lanes that hold four adjacent elements for one point, which may
// be four channels or four taps.
//
// Quad k of vector j belongs to point 4k + j, so that four vectors hold a vector's worth of points
// and become one vector for each element by shuffles within quads. Two lanes make no quad.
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

// Lane i of each quad takes lane First + i * Step of that quad, round and round.
template <int First, int Step, class V, size_t... I>
SIMD_INLINE V permute_quads(V v, std::index_sequence<I...>) {
    return __builtin_shufflevector(v, v, (I / 4 * 4 + (First + I * Step) % 4)...);
}

// Quad k is the four elements at[4k] bytes from base. If backwards, the load starts one element
// earlier instead, and only the first three lanes are meaningful.
template <class S>
SIMD_INLINE Vec<S> gather_quads(const S* base, const int64_t* at, bool backwards) {
    if constexpr (HAS_QUADS<S>) {
        const char* bytes = reinterpret_cast<const char*>(base - backwards);
        const auto v = widen<S>(cpu::gather_quads(bytes, at, cpu::As<Bits<S>>{})).v;
        return {backwards ? permute_quads<1, 1>(v, Lanes<S>{}) : v};
    }
    return {};
}

// Each quad is filled with its own lane `lane`, a constant.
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

// From four vectors of quads to one vector for each of their elements.
template <class S>
SIMD_INLINE void transpose_quads(Vec<S>* vectors) {
    Native<Real<S>> v[] = {vectors[0].v, vectors[1].v, vectors[2].v, vectors[3].v};
    if constexpr (sizeof(Real<S>) == 4) {
        riffle<4>(v, 4);
        for (int k = 0; k < 4; k++) vectors[k].v = v[k];
    } else if constexpr (HAS_QUADS<S>) {
        riffle<2>(v, 2);
        riffle<2>(v + 2, 2);
        for (int k = 0; k < 2; k++) {
            vectors[k].v = join_halves<0>(v[k], v[k + 2], Lanes<S>{});
            vectors[k + 2].v = join_halves<1>(v[k], v[k + 2], Lanes<S>{});
        }
    }
}

}  // namespace simd
