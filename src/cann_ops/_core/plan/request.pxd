# A request says where each result reads. choose.pxd turns it into a plan, and run.pxd runs that.

from libc.stdint cimport int64_t, uint64_t

from base.numbers cimport Range
from base.views cimport View
from sampling.coords.geometry cimport Rules
from separable.extents cimport MAX_LOOPS

cdef enum Form:
    BY_TRANSFORM  # matrices, a field of positions, or both
    BY_LINES  # a scale and an offset for each axis
    BY_SCALES  # an old and a new length for each axis

cdef struct Line:  # Result i reads at (i + before) * step + after, rounded in that order.
    double step
    double after
    double before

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
    int dims  # how many it has, in a row; all its other axes are channels
    View matrices  # dense doubles, [1 or N, dims or dims + 1, dims + 1], or absent
    View field  # only the address and the type, or absent
    int64_t longest_field_axis
    bint displaces  # whether the field is added to the index, or is the position itself
    uint64_t lined  # a bit for each axis that has a line
    Line line[MAX_LOOPS]
    Scale scale[3]
    bint antialias

cdef enum Engine:
    ANY_ENGINE  # as a preference: whichever is fastest
    COPY  # a strided copy
    PICK  # a copy by an index for each axis
    SEPARABLE  # weighted sums along one axis after another
    SAMPLER  # all the taps of one point at a time
    MAJORITY  # the label that covers most of each result

cdef enum Role:
    IDENTITY
    SLICE  # a strided view of x
    TABLE  # resampled independently of the other axes
    MIXED  # sampled together with others

cdef enum Weighting:  # how a table is made
    ON_LINE  # the filter at a line's positions
    ON_FIXED_POINT_LINE  # the same, at positions rounded as the sampler's are
    SCALED  # the filter at a scale's positions
    AREA  # the mean of the pixels that a result touches
    OVERLAP  # their mean weighted by overlap
    ANTIALIASED  # the filter, widened by the factor of shrinking

cdef struct AxisPlan:
    Role role
    int source  # the axis of x
    int target  # and of out, unless it is mixed
    Line line
    Range inside  # the results that read x; the others get the fill
    # The rest is for a table.
    Weighting weighting
    Scale scale
    int taps
    int64_t parts  # rows of the table for each result, if one cannot hold all its taps
    Range rows  # those that are wanted
    bint is_piece  # whether the rows have been narrowed, to bound the table's memory
    int64_t totalled  # the last result whose parts' weights were added up
    double total

cdef struct Plan:
    Engine engine
    Rules rules  # the request's, unless simpler ones give the same result
    bint doubles  # whether samples and spline coefficients are float64
    bint double_sums  # and the sums over tables
    bint widens_labels  # whether a vote needs x as float64, for the sake of the fill
    int rank
    AxisPlan axis[MAX_LOOPS]  # the mixed ones last
    int dims  # how many are mixed
    bint has_matrix  # or else the request's matrices apply
    double matrix[12]  # [dims, dims + 1]


cdef inline uint64_t bit(int axis) noexcept:
    return <uint64_t>1 << axis


cdef inline bint is_spatial(const Request* request, int axis) noexcept:
    if request.form == BY_LINES:
        return request.lined >> axis & 1
    return request.first <= axis < request.first + request.dims


cdef inline uint64_t axes_with(const Plan* plan, Role role, int fewest_taps) noexcept:
    """A bit for each axis that has this role. The count of taps matters only for tables."""
    cdef uint64_t found = 0
    cdef int a
    for a in range(plan.rank):
        if plan.axis[a].role == role and (role != TABLE or plan.axis[a].taps >= fewest_taps):
            found |= bit(a)
    return found
