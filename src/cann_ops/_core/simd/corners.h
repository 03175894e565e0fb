// For kernels whose lanes are channels, and which visit a point's corners one by one.
#pragma once

#include "shuffles.h"
#include "vector.h"

namespace simd {

// Each lane's base + index * pitch, or `elsewhere` if its index is negative.
template <class R>
SIMD_INLINE void store_addresses(char** to, Vec<R> index, char* base, int64_t pitch,
                                 char* elsewhere) {
    using Words = Native<uint64_t>;
    // A whole number under 2^51 in size, added to this, stands in the sum's low bits.
    const Doubles bias = filled<Doubles>(0x1.8p52);
    const Words origin = filled<Words>(uint64_t(base)) - Words(bias);
    const Doubles other = Doubles(filled<Words>(uint64_t(elsewhere)));
    for (int i = 0; i < LANES<R>; i += LANES<double>) {
        const Doubles part = load_doubles(reinterpret_cast<const R*>(&index) + i).v;
        const Words address = Words(cpu::fma(part, filled<Doubles>(double(pitch)), bias)) + origin;
        write(to + i, cpu::select(cpu::less(part, Doubles{}), other, Doubles(address)));
    }
}

template <class V, size_t... I>
SIMD_INLINE auto add_halves(V v, std::index_sequence<I...>) {
    return __builtin_shufflevector(v, v, I...) +
           __builtin_shufflevector(v, v, (I + sizeof...(I))...);
}

// Add all the 16-byte parts of v to the 16 bytes at totals.
template <class V>
SIMD_INLINE void add_parts(void* totals, V v) {
    if constexpr (sizeof(V) == 16) write(totals, read<V>(totals) + v);
    else add_parts(totals, add_halves(v, std::make_index_sequence<cpu::COUNT<V> / 2>{}));
}

// Half as many partial sums of each, alternating.
template <class V>
SIMD_INLINE V add_zipped(V a, V b) { return zip<0>(a, b, Order<V>{}) + zip<1>(a, b, Order<V>{}); }

// add_lanes for four vectors and four consecutive totals, in far fewer shuffles.
template <class S>
SIMD_INLINE void add_lanes_of_four(Real<S>* totals, const Vec<S>* a) {
    if constexpr (sizeof(Real<S>) == 4) {
        add_parts(totals, add_zipped(add_zipped(a[0].v, a[2].v), add_zipped(a[1].v, a[3].v)));
    } else {
        add_parts(totals, add_zipped(a[0].v, a[1].v));
        add_parts(totals + 2, add_zipped(a[2].v, a[3].v));
    }
}

}  // namespace simd
