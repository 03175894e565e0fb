# Integer arithmetic on counts and ranges.

from libc.stdint cimport int64_t, uint64_t

cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t bits)  # the index of the lowest set bit; bits != 0

cdef extern from "<numeric>" nogil:
    int64_t gcd "std::gcd"(int64_t a, int64_t b)

cdef struct Range:
    int64_t start
    int64_t stop


cdef inline int64_t ceil_div(int64_t a, int64_t b) noexcept nogil:
    """Requires a >= 0 and b > 0."""
    return (a + b - 1) // b


cdef inline int64_t round_up(int64_t a, int64_t b) noexcept nogil:
    return ceil_div(a, b) * b


cdef inline int64_t clip(int64_t a, int64_t low, int64_t high) noexcept nogil:
    """Clamp to [low, high]. If low > high, the result is low."""
    return max(low, min(a, high))


cdef inline int64_t magnitude(int64_t a) noexcept nogil:
    return -a if a < 0 else a


cdef inline int64_t even_share(int64_t total, int64_t most, int64_t unit) noexcept nogil:
    """The part size, a multiple of `unit`, that splits `total` evenly into parts of <= `most`."""
    return round_up(ceil_div(total, ceil_div(total, most)), unit)


cdef inline Range range_of(int64_t index, int64_t length, int64_t total) noexcept nogil:
    """Part number `index`, when [0, total) is split into parts of `length`."""
    return Range(index * length, min((index + 1) * length, total))
