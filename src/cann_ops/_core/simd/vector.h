// Vector arithmetic as the kernels see it.
//
// Vec<S> is the vector in which elements of type S are computed, so that a kernel needs only one
// fused type. For example, Vec<half> and Vec<float> are the same C++ type.
#pragma once

#include "level.h"

namespace simd {

#if defined(__FMA__) || defined(__aarch64__)
constexpr bool HAS_FMA = true;  // whether fma rounds only once
#else
constexpr bool HAS_FMA = false;
#endif

template <class R>
struct MaskOf {
    using Bits = decltype(cpu::less(Native<R>{}, Native<R>{}));
    Bits v;
    SIMD_INLINE MaskOf operator&(MaskOf b) const { return {Bits(v & b.v)}; }
    SIMD_INLINE MaskOf operator|(MaskOf b) const { return {Bits(v | b.v)}; }
    SIMD_INLINE MaskOf operator^(MaskOf b) const { return {Bits(v ^ b.v)}; }
    SIMD_INLINE MaskOf operator~() const { return {Bits(~v)}; }
};

template <class R>
struct VecOf {
    Native<R> v;
    VecOf() = default;
    SIMD_INLINE VecOf(Native<R> lanes) : v(lanes) {}
    SIMD_INLINE explicit VecOf(double value) : v(splat<Native<R>>(R(value))) {}
    SIMD_INLINE VecOf operator+(VecOf b) const { return {v + b.v}; }
    SIMD_INLINE VecOf operator-(VecOf b) const { return {v - b.v}; }
    SIMD_INLINE VecOf operator*(VecOf b) const { return {v * b.v}; }
    SIMD_INLINE VecOf operator/(VecOf b) const { return {v / b.v}; }
    SIMD_INLINE VecOf operator-() const { return {-v}; }
    SIMD_INLINE MaskOf<R> operator<(VecOf b) const { return {cpu::less(v, b.v)}; }
    SIMD_INLINE MaskOf<R> operator>(VecOf b) const { return {cpu::less(b.v, v)}; }
    SIMD_INLINE MaskOf<R> operator==(VecOf b) const { return {cpu::equal(v, b.v)}; }
    SIMD_INLINE MaskOf<R> operator!=(VecOf b) const { return {cpu::differ(v, b.v)}; }
};

template <class S> using Vec = VecOf<Real<S>>;
template <class S> using Mask = MaskOf<Real<S>>;

template <class S>
constexpr int lanes(const S*) { return LANES<S>; }
template <class S>
constexpr bool can_be_nan(const S*) { return !IS_WHOLE<S>; }

template <class S>
SIMD_INLINE Vec<S> broadcast(const Real<S>* from) { return {splat<Native<Real<S>>>(*from)}; }
template <class S>
SIMD_INLINE Vec<S> load_real(const Real<S>* from) { return {read<Native<Real<S>>>(from)}; }
template <class S>
SIMD_INLINE void store_real(Real<S>* to, Vec<S> a) { write(to, a.v); }

// start, start + 1, start + 2, ...
template <class S>
SIMD_INLINE Vec<S> iota(Vec<S> start) {
    Vec<S> steps{};
    for (int i = 0; i < LANES<S>; i++) steps.v[i] = i;
    return start + steps;
}

template <class S>
SIMD_INLINE Vec<S> fma(Vec<S> a, Vec<S> b, Vec<S> c) { return {cpu::fma(a.v, b.v, c.v)}; }
template <class S>
SIMD_INLINE Vec<S> floor(Vec<S> a) { return {cpu::floor(a.v)}; }
template <class S>
SIMD_INLINE Vec<S> round_even(Vec<S> a) { return {cpu::round_even(a.v)}; }
template <class S>
SIMD_INLINE Vec<S> absolute(Vec<S> a) { return {cpu::max(a.v, -a.v)}; }
template <class S>
SIMD_INLINE void add_lanes(Real<S>* total, Vec<S> a) { *total += cpu::sum(a.v); }

// A NaN is clamped to `low`.
template <class S>
SIMD_INLINE Vec<S> clamp(Vec<S> a, Vec<S> low, Vec<S> high) {
    return {cpu::min(cpu::max(a.v, low.v), high.v)};
}

template <class S>
SIMD_INLINE Vec<S> select(Mask<S> mask, Vec<S> yes, Vec<S> no) {
    return {cpu::select(mask.v, yes.v, no.v)};
}

// The value where the mask is set, else +0.
template <class S>
SIMD_INLINE Vec<S> keep(Mask<S> mask, Vec<S> a) { return {cpu::keep(mask.v, a.v)}; }

template <class S>
SIMD_INLINE unsigned bitmask(Mask<S> mask) { return cpu::bitmask(mask.v); }

// Whether 0 <= a < stop in every lane. A NaN fails the test.
template <class S>
SIMD_INLINE bool all_within(Vec<S> a, Vec<S> stop) {
    const Mask<S> from_zero{cpu::at_most(Native<Real<S>>{}, a.v)};
    return bitmask<S>((a < stop) & from_zero) == (1u << LANES<S>) - 1;
}

// These three treat the lanes as signed integers.
template <class S>
SIMD_INLINE Mask<S> same_bits(Vec<S> a, Vec<S> b) {
    return {cpu::equal(Ints<Real<S>>(a.v), Ints<Real<S>>(b.v))};
}
template <class S>
SIMD_INLINE Mask<S> lower_bits(Vec<S> a, Vec<S> b) {
    return {cpu::less(Ints<Real<S>>(a.v), Ints<Real<S>>(b.v))};
}
template <class S>
SIMD_INLINE Vec<S> or_bits(Vec<S> a, Vec<S> b) {
    return {Native<Real<S>>(Ints<Real<S>>(a.v) | Ints<Real<S>>(b.v))};
}

// Load as many floats or doubles as a Vec<double> has lanes.
template <class R>
SIMD_INLINE Vec<double> load_doubles(const R* from) {
    return {cpu::convert(read<Native<R, LANES<double>>>(from), cpu::As<Doubles>{})};
}

// Store every lane, converted to double or to float.
template <class S>
SIMD_INLINE void store_reals(void* to, bool doubles, Vec<S> a) {
    if (!doubles) return write(to, __builtin_convertvector(a.v, Native<float, LANES<S>>));
    const auto* from = reinterpret_cast<const Real<S>*>(&a);
    for (int i = 0; i < LANES<S>; i += LANES<double>)
        write(static_cast<double*>(to) + i, load_doubles(from + i));
}

// Converts indices to byte offsets. With float indices, the offsets must fit in 32 bits.
template <class R>
struct Strides {
    static constexpr bool WIDE = sizeof(R) == 8;
    std::conditional_t<WIDE, Doubles, Ints<float>> stride[3];

    SIMD_INLINE void set(int axis, int64_t bytes) {
        if constexpr (WIDE) stride[axis] = splat<Doubles>(double(bytes));
        else stride[axis] = splat<Ints<float>>(int32_t(bytes));
    }

    SIMD_INLINE void store_offsets(int64_t* to, const Vec<R>* indices, int dims) const {
        if constexpr (WIDE) {
            // Adding this bias to an integer of magnitude below 2^51 leaves it in the low bits.
            const Doubles bias = splat<Doubles>(0x1.8p52);
            Doubles total = bias;
            for (int a = 0; a < dims; a++) total = cpu::fma(indices[a].v, stride[a], total);
            write(to, Ints<double>(total) - Ints<double>(bias));
        } else {
            Ints<float> total{};
            for (int a = 0; a < dims; a++)
                total += __builtin_convertvector(indices[a].v, Ints<float>) * stride[a];
            cpu::store_wide(to, total);
        }
    }
};

// sums[0..1] += {first, second} * value. The product is rounded, to match the scalar code.
template <class R>
SIMD_INLINE void add_to_pair(R* sums, R first, R second, R value) {
    write(sums, read<Native<R, 2>>(sums) + Native<R, 2>{first, second} * value);
}

// The address may be anything: a prefetch never faults.
SIMD_INLINE void prefetch(const void* base, int64_t offset) {
#ifdef __x86_64__
    // Use indexed addressing. GCC would spend a separate instruction on the addition.
    if (!__builtin_constant_p(offset)) {
        asm volatile("prefetcht0 (%0,%1)" : : "r"(base), "r"(offset));
        return;
    }
#endif
    __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(base) + offset));
}

}  // namespace simd
