// The element types, and the compiler's vector types at this CPU level's width.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#define SIMD_INLINE inline __attribute__((always_inline))

namespace simd {

constexpr int BYTES = CANN_OPS_VECTOR_BYTES;  // in a vector
constexpr int CACHE_LINE = 64;                      // bytes in a cache line

// Hide where an address came from, so that the compiler keeps it in a register as it is.
template <class T>
SIMD_INLINE T opaque(T value) {
    asm("" : "+r"(value));
    return value;
}

// Functions in .pxd files are always inlined. noinline(f)(...) calls one shared copy instead, which
// keeps the code small and gives the function's loops all the registers.
template <class F>
SIMD_INLINE F* noinline(F* function) { return opaque(function); }

struct half { uint16_t bits; };
struct bfloat { uint16_t bits; };
struct boolean { uint8_t bits; };  // Any byte but 0 is true, as in NumPy.

template <class S>
constexpr bool IS_BOOLEAN = std::is_same_v<S, boolean>;
template <class S>
constexpr bool IS_WHOLE = std::is_integral_v<S> || IS_BOOLEAN<S>;

// An array of these is a buffer aligned to a cache line.
struct alignas(CACHE_LINE) CacheLine { char bytes[CACHE_LINE]; };

template <class T, int N>
struct NativeOf { typedef T type __attribute__((vector_size(N * sizeof(T)))); };
template <class T, int N = BYTES / sizeof(T)>
using Native = typename NativeOf<T, N>::type;

template <int Size>
using Word = std::conditional_t<Size == 1, uint8_t, std::conditional_t<Size == 2, uint16_t,
             std::conditional_t<Size == 4, uint32_t, uint64_t>>>;

// The compute type of element type S.
template <class S>
using Real = std::conditional_t<sizeof(S) <= 2 || std::is_same_v<S, float>, float, double>;

template <class S>
constexpr int LANES = BYTES / sizeof(Real<S>);

// Signed integer lanes as wide as R. A comparison gives all ones or all zeros in each.
template <class R>
using Ints = Native<std::make_signed_t<Word<sizeof(R)>>>;

// The bit patterns of one vector's worth of elements of type S.
template <class S>
using Bits = Native<Word<sizeof(S)>, LANES<S>>;

using Floats = Native<float>;
using Doubles = Native<double>;
using Shorts = Native<int16_t>;

// Every array access goes through these two, so no access assumes alignment.
template <class T>
SIMD_INLINE T read(const void* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T>
SIMD_INLINE void write(void* to, T value) { std::memcpy(to, &value, sizeof value); }

// Subtracting zero broadcasts a value and keeps the sign of -0.
template <class V, class T>
SIMD_INLINE V splat(T value) { return value - V{}; }

}  // namespace simd
