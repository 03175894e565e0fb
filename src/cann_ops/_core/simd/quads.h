// Vectors of floats as quads: groups of four lanes that hold four channels of one point.
//
// Quad k of vector j belongs to point 4k + j, so that four vectors hold a vector's worth of points
// and become one vector for each channel by shuffles within quads. For doubles, these do nothing.
#pragma once

#include "elements.h"
#include "shuffles.h"

namespace simd {

template <class S>
constexpr bool HAS_QUADS = sizeof(Real<S>) == 4;

// Lane i of each quad takes lane First + i * Step of that quad, round and round.
template <int First, int Step, size_t... I>
SIMD_INLINE Floats permute_quads(Floats v, std::index_sequence<I...>) {
    return __builtin_shufflevector(v, v, (I / 4 * 4 + (First + I * Step) % 4)...);
}

// Quad k is the four elements at[4k] bytes from base. If backwards, the load starts one element
// earlier instead, and only the first three lanes are meaningful.
template <class S>
SIMD_INLINE Vec<S> gather_quads(const S* base, const int64_t* at, bool backwards) {
    if constexpr (HAS_QUADS<S>) {
        const char* bytes = reinterpret_cast<const char*>(base - backwards);
        const Floats v = widen<S>(cpu::gather_quads(bytes, at, cpu::As<Bits<S>>{})).v;
        return {backwards ? permute_quads<1, 1>(v, Order<Floats>{}) : v};
    }
    return {};
}

// Each quad is filled with its own lane `lane`, a constant.
template <class S>
SIMD_INLINE Vec<S> spread_in_quads(Vec<S> a, int lane) {
    if constexpr (HAS_QUADS<S>) {
        if (lane == 0) return {permute_quads<0, 0>(a.v, Order<Floats>{})};
        if (lane == 1) return {permute_quads<1, 0>(a.v, Order<Floats>{})};
        if (lane == 2) return {permute_quads<2, 0>(a.v, Order<Floats>{})};
        return {permute_quads<3, 0>(a.v, Order<Floats>{})};
    }
    return a;
}

// From four vectors of quads to one vector for each channel.
template <class S>
SIMD_INLINE void transpose_quads(Vec<S>* vectors) {
    if constexpr (HAS_QUADS<S>) {
        Floats v[] = {vectors[0].v, vectors[1].v, vectors[2].v, vectors[3].v};
        riffle<4>(v, 4);
        for (int k = 0; k < 4; k++) vectors[k].v = v[k];
    }
}

}  // namespace simd
