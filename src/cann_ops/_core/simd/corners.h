// Primitives for kernels whose lanes are channels, and which visit a point's corners one by one.
#pragma once

#include "shuffles.h"
#include "vector.h"

namespace simd {

// Store base + index * pitch for each lane, or `elsewhere` where the index is negative.
template <class R>
SIMD_INLINE void store_addresses(char** to, Vec<R> index, char* base, int64_t pitch,
                                 char* elsewhere) {
    using Words = Native<uint64_t>;
    // Adding this bias to an integer of magnitude below 2^51 leaves it in the low mantissa bits.
    const Doubles bias = splat<Doubles>(0x1.8p52);
    const Words origin = splat<Words>(uint64_t(base)) - Words(bias);
    const Doubles other = Doubles(splat<Words>(uint64_t(elsewhere)));
    for (int i = 0; i < LANES<R>; i += LANES<double>) {
        const Doubles part = load_doubles(reinterpret_cast<const R*>(&index) + i).v;
        const Words address = Words(cpu::fma(part, splat<Doubles>(double(pitch)), bias)) + origin;
        write(to + i, cpu::select(cpu::less(part, Doubles{}), other, Doubles(address)));
    }
}

template <class V, size_t... I>
SIMD_INLINE auto add_halves(V v, std::index_sequence<I...>) {
    return __builtin_shufflevector(v, v, I...) +
           __builtin_shufflevector(v, v, (I + sizeof...(I))...);
}

// Add all the 128-bit parts of v to the 16 bytes at totals.
template <class V>
SIMD_INLINE void add_parts(void* totals, V v) {
    if constexpr (sizeof(V) == 16) write(totals, read<V>(totals) + v);
    else add_parts(totals, add_halves(v, std::make_index_sequence<cpu::COUNT<V> / 2>{}));
}

// One step of two horizontal sums: half as many partial sums of a and of b, interleaved.
template <class V>
SIMD_INLINE V add_zipped(V a, V b) { return zip<0>(a, b, Order<V>{}) + zip<1>(a, b, Order<V>{}); }

// Equivalent to add_lanes on four vectors and four consecutive totals, with far fewer shuffles.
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
