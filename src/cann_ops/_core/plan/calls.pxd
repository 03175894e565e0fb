# The planner's arguments to each kernel. No array is empty, and no output overlaps an input.

from libc.stdint cimport int64_t, uint32_t

from base.views cimport View
from sampling.coords.geometry cimport SampleParams
from sampling.coords.positions cimport Coords
from sampling.weights.boundaries cimport Boundary
from separable.loops cimport MAX_LOOPS, Dim, Loops
from separable.tables cimport Table

cdef enum:
    BYTE_HEADER = 2  # words before a result's pairs in a ByteTable
    SPLIT_BITS = 11
    SPLINE_REACH = 48  # pixels after which the slowest pole has decayed below float64 precision
    STATE_TERMS = 2 * SPLINE_REACH + 1

cdef enum:  # flags for what the prefilter found among its coefficients
    NOT_FINITE = 1
    NOT_TINY = 2  # a magnitude of at least 2^-95

cdef struct SampleCall:
    View x  # [N, C, *spatial]
    View out  # [N, C, P0, P1, P2]
    # [N, C] with contiguous channels, or absent for 0. It has x's type for voting, or if samples
    # are copied unchanged. Otherwise it has the compute type.
    View fill
    SampleParams params
    Coords coords
    bint by_rows  # whether the row sampler serves it; see has_plain_rows

cdef struct Classes:  # an axis of x, along which only the index of the largest sum is written
    int64_t count  # 0 if there is none
    int axis
    int64_t step
    View scores  # the type to which sums are rounded before they are compared
    # Unless this is 0, nothing is rounded. Instead `count` is written wherever the two largest sums
    # differ by less than this share of their magnitude, plus 1e-7.
    double doubt

cdef struct SeparableCall:
    View x  # only the address and the type, as in the calls below
    View out
    const char* fill  # doubles, or NULL for 0
    bint doubles  # whether sums are in float64
    bint flushes  # whether denormals count as 0
    Loops loops
    Table planes  # resampled only if the rows are too
    Table rows
    int horizontal_axes
    Table horizontal[3]  # the columns, then up to two axes that are contiguous within a column
    Dim channels
    Classes classes

cdef struct ByteTable:
    Dim dim  # with the output's length
    int64_t taps
    const int64_t* index  # [results, taps], ascending by tap
    bint descends  # whether later results read earlier pixels
    # For each result: the bits of its weights' fractions, the fill's weight, and a pair of 16-bit
    # weights for every two taps. They sum to exactly 1.
    const uint32_t* weights

cdef struct ByteSeparableCall:
    const char* x
    const char* x_stop  # just past its highest byte
    char* out
    Loops loops
    int fill
    ByteTable rows
    ByteTable columns
    Dim channels  # that lie between the columns in x

cdef struct PickedAxes:
    Loops loops
    const int64_t* index[MAX_LOOPS]  # NULL for an axis that is copied as it is

cdef struct PickCall:
    const char* x
    char* out
    PickedAxes outer
    PickedAxes inner  # These axes form one row, whose pixels are evenly spaced in out.
    int64_t pixel  # bytes in a pixel

cdef struct InitialState:
    # The recursions' state just outside one end of a line, as a weighted sum of its elements.
    int terms
    int64_t index[STATE_TERMS]
    double weight[STATE_TERMS][2]  # for each pole
    double fill_weight[2]

cdef struct Sweep:  # the prefilter along one axis
    View source
    Dim lines
    Dim along
    Dim ways  # channels that are interleaved along the axis, and are filtered separately
    InitialState before
    InitialState after

cdef struct PrefilterCall:
    View out  # float32 or float64; the second sweep's source, and possibly the first's
    const char* fill  # doubles, or NULL for 0
    Loops slices
    int sweeps
    Sweep sweep[2]
    int poles
    double pole[2]

cdef struct VotedAxis:
    Dim dim  # with the output's length
    int64_t old  # only the ratio of these two matters
    int64_t new
    int64_t first_result  # where out starts in the whole result
    int64_t first_pixel  # where x starts in the whole input

cdef struct MajorityCall:
    View x
    View out  # of x's type
    const SampleParams* params
    Loops channels
    VotedAxis axis[3]

cdef struct HalvingCall:
    View x
    View out  # of x's type
    bint votes  # or else takes the mean
    Loops loops  # Along a halved axis, x's step is two pixels.
    Dim columns  # the fastest axis that is halved; x's step is one pixel
    Dim channels  # up to four, which are faster still
    int rows  # that one row of the result reads: 1, 2 or 4
    int64_t row[4]  # their offsets, with the highest indices last

cdef struct CorrelationCall:  # x and out may be the same memory, if a segment is a whole line
    View x
    View out
    Loops loops
    Dim along
    Dim across  # the lines that are filtered together
    int64_t width  # how many, at most
    int64_t segment  # positions in a task
    int64_t radius
    const double* weights  # from -radius to 0; the others mirror them
    bint is_odd  # whether they do so with the opposite sign
    Boundary boundary
    double fill

cdef struct BytePassCall:
    const char* x
    char* out
    Loops loops
    Dim along  # with the output's length
    Dim lanes
    Dim channels  # that fill the space between x's positions along the axis
    uint32_t kept  # a mask for every four bytes of the result
    int64_t taps
    int bits  # of the weights' fractions
    bint splits  # whether a weight has two parts, the second of SPLIT_BITS
    const int64_t* first  # each result's first tap, ascending
    const uint32_t* weights  # for each result and every two taps, a 16-bit pair for each part

cdef struct LabelCall:
    View x
    View out
    Table axis[3]  # of two taps
    const int64_t* nearest[3]  # the pixels whose label wins a tie, or NULL
    double sign  # Otherwise the label wins whose product with this is the smallest. 0 blends.
    Dim classes  # of length 0 if x holds labels

cdef struct Kernels:  # of one CPU level
    bint shuffles_bytes  # whether it splits triples of bytes quickly
    int (*halve)(const HalvingCall* call, int threads) except -1
    int (*sample)(const SampleCall* call, int threads) except -1
    int (*separable)(const SeparableCall* call, int threads) except -1
    int (*byte_separable)(const ByteSeparableCall* call, int threads) except -1
    int (*byte_pass)(const BytePassCall* call, int threads) except -1
    int (*correlate)(const CorrelationCall* call, int threads) except -1
    int (*exact_labels)(const LabelCall* call, int threads) except -1
    int (*pick)(const PickCall* call, int threads) except -1
    int (*prefilter)(const PrefilterCall* call, int threads) except -1
    int (*majority)(const MajorityCall* call, int threads) except -1
    int (*tabulate)(const SampleParams* params, bint float_weights, Table* table,
                    int threads) except -1
