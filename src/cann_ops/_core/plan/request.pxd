# A request says where each result reads. choose.pxd turns it into a plan, and run.pxd runs that.

from libc.stdint cimport int64_t, uint64_t

from base.numbers cimport Range
from base.views cimport View
from plan.calls cimport Classes
from sampling.coords.geometry cimport SampleParams
from separable.loops cimport MAX_LOOPS
from separable.tables cimport Table

cdef enum Form:
    BY_TRANSFORM  # matrices, a field of positions, or both
    BY_LINES  # a scale and an offset for each axis
    BY_SCALES  # an old and a new length for each axis
    BY_TABLES  # the pixels and weights of each result along each axis

cdef struct Affine1D:  # Result i reads at (i + pre_offset) * step + offset, rounded in that order.
    double step
    double offset
    double pre_offset

cdef struct Scale:
    int64_t old
    int64_t new
    # Result i reads at (offset + step * i) / divisor, exactly.
    int64_t step
    int64_t offset
    int64_t divisor
    # The arrays may be tiles of the whole result and input.
    int64_t first_result
    int64_t first_pixel
    Range counted  # the pixels that are summed

cdef struct Request:
    Form form
    int first  # x's first spatial axis
    int dims  # the number of spatial axes, which are adjacent; the others are channels
    View matrices  # contiguous doubles, [1 or N, dims or dims + 1, dims + 1], or absent
    View field  # only the address and the type, or absent
    int64_t longest_field_axis
    bint displaces  # whether the field is added to the index, or is the position itself
    uint64_t affine_axes  # a bit for each axis that has an Affine1D
    Affine1D affine[MAX_LOOPS]
    Scale scale[3]
    bint antialias
    Table given[3]  # An axis that is not resampled has no index.

cdef enum Engine:
    ANY_ENGINE  # as a preference: whichever is fastest
    COPY  # a strided copy
    PICK  # a copy by an index for each axis
    SEPARABLE  # weighted sums along one axis after another
    SAMPLER  # all the taps of one point at a time
    MAJORITY  # the label that covers most of each result
    BYTE_SEPARABLE  # SEPARABLE in integers, for an image's bytes
    HALVING  # the mean or the vote of integers, along axes that shrink by exactly 2
    ROW_SAMPLER  # the sampler under a matrix, with a faster loop for each row's interior
    ARGMAX  # SEPARABLE, keeping only which class has the largest sum
    CORRELATION  # This and the next two reproduce another library's arithmetic: see exact.pyx.
    BYTE_PASS
    EXACT_LABELS

cdef enum Role:
    IDENTITY
    SLICE  # a strided view of x
    TABLE  # resampled independently of the other axes
    MIXED  # sampled together with others

cdef enum Weighting:  # how a table's weights are made
    AFFINE  # the filter, at the positions of an Affine1D
    AFFINE_FIXED_POINT  # the same, with positions rounded as in the sampler
    SCALED  # the filter, at the positions of a Scale
    AREA  # the mean of the pixels that a result touches
    OVERLAP  # the same mean, weighted by overlap
    WINDOWED  # the filter at any width, cut off at the boundary and scaled to sum to 1
    GIVEN  # by the caller

cdef struct AxisPlan:
    Role role
    int source  # the axis of x
    int target  # the axis of out, unless this axis is mixed
    Affine1D affine
    Range inside  # the results that read x; the others get the fill
    # The remaining fields are for a table.
    Weighting weighting
    Scale scale
    int64_t width  # a WINDOWED filter's unit of distance, in the scale's 1 / divisor
    int64_t centre  # its first position, in the same
    const Table* given
    int taps
    int64_t parts  # table rows for each result; more than 1 if its taps exceed MAX_TAPS
    Range rows  # the table rows to build
    bint is_piece  # whether `rows` has been narrowed, to bound the table's memory
    int64_t totalled  # the result whose sum of weights is cached in `total`
    double total

cdef struct Plan:
    Engine engine
    bint is_forced  # whether the caller preferred an engine, which is then used at any size
    SampleParams params  # the request's, unless simpler ones give the same result
    bint doubles  # whether samples and spline coefficients are float64
    bint double_sums  # whether the sums over tables are float64
    bint widens_labels  # whether voting needs x as float64, so that the fill is representable
    int rank
    AxisPlan axis[MAX_LOOPS]  # the mixed ones last
    int dims  # the number of mixed axes
    bint has_matrix  # If false, the request's matrices apply.
    double matrix[12]  # [dims, dims + 1]
    Classes classes


cdef inline uint64_t bit(int axis) noexcept:
    return <uint64_t>1 << axis


cdef inline bint is_spatial(const Request* request, int axis) noexcept:
    if request.form == BY_LINES:
        return request.affine_axes >> axis & 1
    return request.first <= axis < request.first + request.dims


cdef inline uint64_t axes_with(const Plan* plan, Role role, int min_taps) noexcept:
    """A bit for each axis that has this role. `min_taps` applies only to tables."""
    cdef uint64_t found = 0
    cdef int a
    for a in range(plan.rank):
        if plan.axis[a].role == role and (role != TABLE or plan.axis[a].taps >= min_taps):
            found |= bit(a)
    return found
