# Whole-number arithmetic on counts and ranges.

from libc.stdint cimport int64_t, uint64_t

cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t bits)  # its place; there must be one

cdef extern from "<numeric>" nogil:
    int64_t gcd "std::gcd"(int64_t a, int64_t b)

cdef struct Range:
    int64_t start
    int64_t stop


cdef inline int64_t ceil_div(int64_t a, int64_t b) noexcept nogil:
    """For a >= 0 and b > 0."""
    return (a + b - 1) // b


cdef inline int64_t round_up(int64_t a, int64_t b) noexcept nogil:
    return ceil_div(a, b) * b


cdef inline int64_t bounded(int64_t a, int64_t low, int64_t high) noexcept nogil:
    """The low bound wins if they cross."""
    return max(low, min(a, high))


cdef inline int64_t magnitude(int64_t a) noexcept nogil:
    return -a if a < 0 else a


cdef inline int64_t even_share(int64_t total, int64_t most, int64_t unit) noexcept nogil:
    """The length, in whole units, that cuts total into the fewest near-equal parts of most."""
    return round_up(ceil_div(total, ceil_div(total, most)), unit)


cdef inline Range range_of(int64_t index, int64_t length, int64_t total) noexcept nogil:
    """The index-th run of `length` in 0 to total."""
    return Range(index * length, min((index + 1) * length, total))
