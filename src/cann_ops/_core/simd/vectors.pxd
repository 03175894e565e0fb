# Declarations of the primitives in this folder's headers, which document them.
#
# Vec[S] and Real[S] are the vector and scalar in which elements of type S are computed.

from libc.stdint cimport int64_t, uint32_t

cdef extern from "simd/elements.h" namespace "simd" nogil:
    enum:
        BYTES
        CACHE_LINE
        HAS_FMA

    F noinline[F](F function)
    F opaque[F](F value)

    ctypedef struct half:
        pass

    ctypedef struct bfloat:
        pass

    ctypedef struct boolean:
        pass

    ctypedef struct CacheLine:
        pass

    cdef cppclass Real[S]:
        pass

    cdef cppclass Mask[S]:
        Mask operator&(Mask)
        Mask operator|(Mask)
        Mask operator^(Mask)
        Mask operator~()

    cdef cppclass Vec[S]:
        Vec()
        Vec(double value)
        Vec operator+(Vec)
        Vec operator-(Vec)
        Vec operator*(Vec)
        Vec operator/(Vec)
        Vec operator-()
        Mask[S] operator<(Vec)
        Mask[S] operator>(Vec)
        Mask[S] operator==(Vec)
        Mask[S] operator!=(Vec)

    cdef cppclass Strides[S]:
        void set(int axis, int64_t stride)
        void store_offsets(int64_t* target, const Vec[S]* indices, int dims)

    int lanes[S](const S* array)
    bint can_be_nan[S](const S* array)
    Vec[S] iota[S](Vec[S] start)
    Vec[S] broadcast[S](const Real[S]* source)
    Vec[S] load_real[S](const Real[S]* source)

    Vec[S] fma[S](Vec[S] a, Vec[S] b, Vec[S] c)
    Vec[S] floor[S](Vec[S] a)
    Vec[S] round_even[S](Vec[S] a)
    Vec[S] absolute[S](Vec[S] a)
    Vec[S] clamp[S](Vec[S] a, Vec[S] low, Vec[S] high)
    void add_lanes[S](Real[S]* total, Vec[S] a)

    Vec[S] select[S](Mask[S] mask, Vec[S] yes, Vec[S] no)
    Vec[S] keep[S](Mask[S] mask, Vec[S] a)
    unsigned bitmask[S](Mask[S] mask)
    bint all_within[S](Vec[S] a, Vec[S] stop)
    Mask[S] same_bits[S](Vec[S] a, Vec[S] b)
    Mask[S] lower_bits[S](Vec[S] a, Vec[S] b)
    Vec[S] or_bits[S](Vec[S] a, Vec[S] b)

    Vec[S] load[S](const S* source)
    Vec[double] load_doubles(const float* source)
    Vec[double] load_doubles(const double* source)
    Vec[S] load_n[S](const S* source, int64_t count)
    Vec[S] load_up_to[S](const S* source, int64_t count)
    void store[S](S* target, Vec[S] a)
    void store_n[S](S* target, Vec[S] a, int64_t count)
    void store_real[S](Real[S]* target, Vec[S] a)
    void store_n_real[S](Real[S]* target, Vec[S] a, int64_t count)
    void store_reals[S](void* target, bint doubles, Vec[S] a)
    void add_to_pair[R](R* sums, R first, R second, R value)
    void prefetch(const void* base, int64_t offset)

    Vec[S] gather[S](const S* base, const int64_t* at)
    void gather_pairs[S](const S* base, const int64_t* at, Vec[S]* first, Vec[S]* second)
    void gather_runs[S](const S* base, const int64_t* starts, int count, const int64_t* at,
                        int length, Vec[S]* values)
    Vec[S] gather_keys[S](const S* base, const int64_t* at)
    Vec[S] broadcast_key[S](const S* source)
    void store_keys[S](S* target, Vec[S] a, int64_t count)

cdef extern from "simd/words.h" namespace "simd" nogil:
    cdef cppclass Words:
        Words()
        Words(int64_t value)
        Words operator+(Words)
        Words operator-(Words)
        Words operator*(Words)
        Words operator&(Words)
        Words operator|(Words)
        Words operator^(Words)
        Words operator>>(int)
        Words operator<<(int)

    cdef cppclass Labels[W]:
        Labels()
        Labels(int64_t value)
        Labels operator+(Labels)
        Labels operator&(Labels)
        Labels operator|(Labels)
        Labels operator^(Labels)
        Labels operator==(Labels)
        Labels operator<(Labels)
        Labels where(Labels mask, Labels other)
        bint is_zero()

    void unzip_labels[W](Labels[W]* both, const W* source)
    void store_labels[W](W* target, Labels[W] a)
    Words load_words(const uint32_t* source)
    void store_words(uint32_t* target, Words a)
    Words split_fixed(Words* fractions, const Vec[double]* positions, int64_t bias)
    Words store_fixed(uint32_t* wholes, uint32_t* fractions, const Vec[double]* positions)
    Words top_bits(Words a)
    Vec[float] as_floats(Words bits)
    Words bits_of(Vec[float] a)
    Vec[float] to_floats(Words a)
    void store_wide(int64_t* target, Words a)
    void add_to_offsets(int64_t* offsets, int64_t count, int64_t nbytes)

cdef extern from "simd/pairs.h" namespace "simd" nogil:
    Words dot_pairs(Words a, Words b)
    Words pair_up(Words a, int half_of_a, Words b, int half_of_b)
    Words bytes_in_pairs(Words a, int byte)
    Words zip_halves(Words a, Words b, int half)
    void zip_bytes(Words* pairs, Words a, Words b)
    Words pack_halves(Words a, Words b)
    Words pack_bytes(Words a, Words b)
    Words shift_signed(Words a, int bits)
    void transpose_to_bytes(char* target, int64_t pitch, const char* source)
    void gather_words(const char** bases, int count, const int64_t* at, int length, Words* words)
    Words load_bytes(const void* source)
    Words gather_bytes(const char* base, const int64_t* at)
    void store_pixels(char* target, Words pixels, int channels)

cdef extern from "simd/shuffles.h" namespace "simd" nogil:
    void interleave[W](W* target, char** rows, int64_t at, int ways)
    void deinterleave[W](W* target, int64_t pitch, const char* source, int ways, int rows)
    void transpose[W](W* target, int64_t pitch, const char* source, int64_t source_pitch, int width)
    void copy_reversed[W](W* target, const char* source)
    void swap_bytes[W](W* words)
    void stream(void* target, const void* source)
    void finish_streams()
    void move(void* target, const void* source, int size)

    enum:
        HAS_BYTE_SHUFFLE
        SHUFFLE_BYTES

    ctypedef struct ByteShuffle:
        unsigned char index[16]
        int64_t at

    void shuffle_bytes(char* target, const char* source, const ByteShuffle* shuffles, int count)

cdef extern from "simd/denormals.h" namespace "simd" nogil:
    size_t flush_denormals(bint flushes)
    void set_float_modes(size_t modes)

cdef extern from "simd/quads.h" namespace "simd" nogil:
    bint has_quads[S](const S* array)
    Vec[S] gather_quads[S](const S* base, const int64_t* at, bint backwards)
    Vec[S] spread_in_quads[S](Vec[S] a, int lane)
    void transpose_quads[S](Vec[S]* vectors)
    Vec[S] load_six[S](const S* source)
    void transpose_eights[S](Vec[S]* vectors)

cdef extern from "simd/corners.h" namespace "simd" nogil:
    void store_addresses[R](char** target, Vec[R] index, char* base, int64_t pitch, char* elsewhere)
    void add_lanes_of_four[S](Real[S]* totals, const Vec[S]* vectors)
