# Turning a request into a plan: each axis's role, the engine, and the compute type.
#
# Nothing here reads the input's pixels, or writes anything but the plan.

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, floor, ldexp
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy
from numpy cimport ndarray

from base.numbers cimport Range
from base.types cimport BOOL, FLOAT32, FLOAT64, INT8, UINT8, Kind, fits_float32
from base.views cimport kind_of
from cann_ops._core.arrays cimport needs_doubles_for
from cann_ops._core.plan.splines cimport PADDING, pads
from plan.affine cimport (
    HALF_PIXEL_LIMIT, MIXES, affine_of, find_columns, is_whole, is_whole_affine, results_inside,
    round_offset, round_row, snapped_position
)
from plan.averaging cimport size_table
from plan.engines.byte_separable cimport resizes_bytes, samples_bytes, suits_byte_tables
from plan.engines.halving cimport find_columns_to_halve
from plan.engines.sampler cimport suits_rows
from plan.request cimport (
    AFFINE, AFFINE_FIXED_POINT, ANY_ENGINE, AREA, BYTE_SEPARABLE, BY_LINES, BY_SCALES, BY_TABLES,
    COPY, GIVEN, HALVING, IDENTITY, MAJORITY, MIXED, OVERLAP, PICK, ROW_SAMPLER, SAMPLER, SCALED,
    SEPARABLE, SLICE, TABLE, WINDOWED, Affine1D, AxisPlan, Engine, Plan, Request, Weighting,
    axes_with, is_spatial
)
from sampling.coords.geometry cimport BLENDED, SampleParams, interpolates, picks
from sampling.coords.transforms cimport FIXED_POINT_LIMIT
from sampling.weights.boundaries cimport (
    CENTRES, CLAMP, CONSTANT, EVERYWHERE, INTERIOR, REFLECT, Boundary, has_fill
)
from sampling.weights.filters cimport BOX, HALF_UP, LANCZOS, LINEAR, Filter
from separable.loops cimport MAX_LOOPS
from separable.tables cimport Table

cdef enum:
    WORTH_TABLES = 1 << 19  # Below this many output taps, tables cost more than direct sampling.
    RESULTS_PER_POSITION = 32  # One row of a table costs as much as sampling this many results.
    WORTH_SLICES = 1 << 15  # Below this many results, the sampler is as fast as a copy.
    HALVED_ROW = 32  # results in a row from which the halving kernel is the fastest for a mean
    VOTED_ROW = 8  # the same for a vote
    FLOAT32_SUMS = 2048  # Up to this index, adding a displacement in float32 is good to 1e-4 pixel.


cdef inline int plan_affine_axis(
    AxisPlan* axis, Affine1D affine, Weighting weighting, const SampleParams* params, ndarray x,
    ndarray out
) except -1:
    """Give an axis a table. Integer positions need only one tap, and the identity needs none."""
    cdef int64_t i = 0, length = x.shape[axis.source], results = out.shape[axis.target]
    cdef int64_t skip = max(results - 1, 1) if is_whole_affine(affine) else 1
    cdef double position, low = -HALF_PIXEL_LIMIT, high = HALF_PIXEL_LIMIT
    cdef bint whole = interpolates(params), unmoved = results == length
    axis.affine, axis.weighting, axis.rows, axis.parts = affine, weighting, Range(0, results), 1
    if pads(params):  # Further out, a tap may lie beyond SciPy's padding.
        low, high = 1 - PADDING, length + PADDING - 2
    while whole and i < results:
        if i & 0xfffff == 0xfffff:
            PyErr_CheckSignals()
        position = snapped_position(axis, i, params.snaps_to)
        whole, unmoved = low < position < high and is_whole(position), unmoved and position == i
        i += skip
    axis.role = IDENTITY if whole and unmoved else TABLE
    axis.taps = 1 if whole else params.filter.taps
    return 0


cdef inline bint take_slice(
    AxisPlan* axis, Affine1D affine, bint may_overhang, ndarray x, ndarray out
) noexcept:
    """Make the axis a slice if all its positions are integers. Return whether it is one."""
    cdef int64_t results = out.shape[axis.target]
    if not (affine.step and is_whole_affine(affine)):
        return False
    axis.affine, axis.inside = affine, results_inside(affine, results, x.shape[axis.source])
    if axis.inside.stop - axis.inside.start < results and not may_overhang:
        return False
    axis.role = SLICE
    return True


cdef inline bint take_tables(
    Plan* plan, const Request* request, const double* matrix, bint is_cheap, ndarray x, ndarray out
) except -1:
    """Give tables to all remaining mixed axes, if they are independent and tables are faster."""
    cdef AxisPlan* axes = plan.axis + request.first
    cdef int column[3]
    cdef int i, dims = request.dims
    cdef double work = out.size, positions = 0, reach
    cdef int64_t results
    cdef Weighting weighting[3]
    cdef Affine1D affine
    if plan.params.ties != BLENDED or find_columns(matrix, dims, column):
        return False
    for i in range(dims):
        affine = affine_of(matrix, dims, i, column[i])
        results = out.shape[request.first + column[i]]
        weighting[i], reach = AFFINE, HALF_PIXEL_LIMIT
        if plan.params.filter.taps == 1 and not is_whole_affine(affine):
            # Ties must round as in the sampler, so nearest uses its fixed-point positions.
            weighting[i], reach = AFFINE_FIXED_POINT, FIXED_POINT_LIMIT / 4
        if not (affine.step and fabs(affine.step) * results < reach
                and fabs(affine.offset) < reach):
            return False
        if axes[i].role == MIXED:
            work, positions = work * plan.params.filter.taps, positions + results
    if not is_cheap and (work < WORTH_TABLES or out.size < RESULTS_PER_POSITION * positions):
        return False
    for i in range(dims):
        if axes[i].role == MIXED:
            axes[i].target = request.first + column[i]
            affine = affine_of(matrix, dims, i, column[i])
            plan_affine_axis(&axes[i], affine, weighting[i], &plan.params, x, out)
    return True


cdef inline void keep_mixed_part(Plan* plan, const Request* request, const double* matrix) noexcept:
    """Copy the matrix rows and columns of the remaining mixed axes into the plan."""
    cdef const AxisPlan* axes = plan.axis + request.first
    cdef bint is_taken[MAX_LOOPS + 1]
    cdef int i, j, count = 0, dims = request.dims
    for j in range(dims + 1):
        is_taken[j] = False
    for i in range(dims):
        if axes[i].role != MIXED:
            is_taken[axes[i].target - request.first] = True
    for i in range(dims):
        for j in range(dims + 1 if axes[i].role == MIXED else 0):
            if not is_taken[j]:
                plan.matrix[count] = matrix[i * (dims + 1) + j]
                count += 1
    plan.has_matrix = (count < dims * (dims + 1)
                       or memcmp(plan.matrix, request.matrices.data, count * sizeof(double)))


cdef inline int simplify_affine(
    Plan* plan, const Request* request, Engine preferred, ndarray x, ndarray fill, ndarray out
) except -1:
    """Find warp's fast paths for one affine matrix. Near-integer positions count as integers."""
    cdef int dims = request.dims, width = dims + 1, i, whole_rows = 0
    cdef size_t size = dims * width * sizeof(double)
    cdef AxisPlan* axes = plan.axis + request.first
    cdef SampleParams* params = &plan.params
    cdef double matrix[12]
    cdef double rounded[12]
    cdef double trial[12]
    cdef bint row_is_whole[3]
    cdef int column[3]
    cdef bint is_forced = plan.is_forced, is_large = is_forced or out.size >= WORTH_SLICES
    memcpy(matrix, request.matrices.data, size)
    for i in range(dims):
        if params.filter.taps == 1 and params.boundary.extend == CONSTANT:
            round_offset(matrix + i * width, dims)
        row_is_whole[i] = interpolates(params) and round_row(
            rounded + i * width, matrix + i * width, dims, out.shape + request.first)
        whole_rows += row_is_whole[i]
    if whole_rows == dims:  # A copy gives the same result, and preserves every bit.
        memcpy(matrix, rounded, size)
        params.filter, params.ties, params.prefilters = Filter(HALF_UP, 1), BLENDED, False
        if params.boundary.domain == INTERIOR:
            params.boundary = Boundary(REFLECT, 0, CENTRES)
        is_forced |= is_large and kind_of(x) == kind_of(out)
    # Sampling an image's bytes is faster than applying tables in float32.
    cdef bint samples = preferred in (SAMPLER, ROW_SAMPLER) or (
        preferred == ANY_ENGINE and dims == 2 and samples_bytes(params, x, out)
        and not (suits_byte_tables(params, fill) and matrix[1] == 0))
    if not samples and take_tables(plan, request, matrix, is_forced, x, out):
        return 0
    # If planes along one axis of a volume map to whole planes, treat that axis as channels.
    for i in range(3 if dims == 3 and whole_rows < 3 and is_large and not samples else 0):
        if not row_is_whole[i]:
            continue
        memcpy(trial, matrix, size)
        memcpy(trial + i * width, rounded + i * width, width * sizeof(double))
        find_columns(trial, dims, column)
        axes[i].target = request.first + column[i]
        if column[i] != MIXES and take_slice(&axes[i], affine_of(trial, dims, i, column[i]), False,
                                             x, out):
            take_tables(plan, request, trial, is_forced, x, out)
            break
    keep_mixed_part(plan, request, matrix)
    return 0


cdef inline int separate_as_scipy(
    Plan* plan, const Request* request, ndarray x, ndarray out
) except -1:
    """Split off the independent axes of one affine matrix of any rank, without rounding it."""
    cdef const double* matrix = <const double*>request.matrices.data
    cdef AxisPlan* axes = plan.axis + request.first
    cdef int column[MAX_LOOPS]
    cdef int i, dims = request.dims, mixed = find_columns(matrix, dims, column), slices = 0
    cdef Affine1D affine
    for i in range(dims):
        if column[i] != MIXES:
            axes[i].target = request.first + column[i]
            affine = affine_of(matrix, dims, i, column[i])
            if mixed and interpolates(&plan.params) and take_slice(&axes[i], affine, False, x, out):
                slices += 1
            else:
                plan_affine_axis(&axes[i], affine, AFFINE, &plan.params, x, out)
    # Tables before the sampler need a temporary array, so let the sampler take all axes if it can.
    if mixed and dims <= 3 and mixed + slices < dims:
        for i in range(dims):
            axes[i].role = MIXED
    keep_mixed_part(plan, request, matrix)
    return 0


cdef inline void plan_resized_axis(Plan* plan, const Request* request, int k, ndarray out) noexcept:
    cdef AxisPlan* axis = &plan.axis[request.first + k]
    cdef bint is_lanczos = plan.params.filter.curve == LANCZOS
    axis.scale = request.scale[k]
    if axis.scale.old == axis.scale.new:
        return
    axis.role = TABLE
    if plan.params.filter.curve == BOX:
        axis.weighting = OVERLAP if request.antialias else AREA
    else:
        axis.weighting = WINDOWED if request.antialias or is_lanczos else SCALED
    axis.width = max(axis.scale.step * request.antialias, axis.scale.divisor)
    # As in PyTorch, align_corners changes an antialiased filter's scale and nothing else.
    axis.centre = ((axis.scale.step - axis.scale.divisor) // 2 if request.antialias
                   else axis.scale.offset)
    size_table(axis, plan.params.filter.taps, out.shape[axis.target])


cdef inline void plan_given_axis(AxisPlan* axis, const Table* given) noexcept:
    if given.index != NULL:
        axis.role, axis.weighting, axis.given, axis.taps = TABLE, GIVEN, given, given.taps
        axis.rows, axis.parts = Range(0, given.dim.length), 1


cdef inline bint holds_exactly(Kind kind, int64_t itemsize, double value) noexcept:
    """Whether a type holds the value. False for 16-bit floats, since float64 is always safe."""
    cdef double span = 2 if kind == BOOL else ldexp(1, 8 * itemsize)
    cdef double low = -span / 2 if INT8 <= kind < UINT8 else 0
    if kind >= INT8:
        return value == floor(value) and low <= value < low + span
    return kind == FLOAT64 or (kind == FLOAT32 and (
        value - value != 0 or (fabs(value) < ldexp(1, 127) and <float>value == value)))


cdef inline bint fill_survives(const SampleParams* params, ndarray x, ndarray fill) except -1:
    """Whether the type that picked values have before their conversion also holds the fill."""
    cdef bint votes = params.ties != BLENDED
    cdef ndarray values = cnp.PyArray_FROM_OTF(
        fill, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST)
    cdef int64_t i
    for i in range(values.size):
        if not holds_exactly(kind_of(x) if votes else FLOAT32, cnp.PyArray_ITEMSIZE(x),
                             (<double*>values.data)[i]):
            return False
    return True


cdef inline int choose_types(
    Plan* plan, const Request* request, ndarray x, ndarray fill, ndarray out
) except -1:
    cdef SampleParams* params = &plan.params
    cdef int64_t longest = 0
    cdef int a
    plan.doubles = not fits_float32(kind_of(x))
    plan.widens_labels = False
    if not plan.dims or not picks(params):
        plan.doubles |= params.as_scipy or kind_of(out) == FLOAT64
    elif fill is not None and kind_of(x) != kind_of(out) and not fill_survives(params, x, fill):
        plan.doubles, plan.widens_labels = True, params.ties != BLENDED
    plan.double_sums = (plan.doubles or params.as_scipy or not fits_float32(kind_of(out)))
    for a in range(plan.rank - plan.dims, plan.rank):
        longest = max(longest, x.shape[plan.axis[a].source])
    # float32 positions suffice only for linear blends, with no rounding or long-range remapping.
    params.double_weights, params.double_positions = plan.doubles, (
        request.field.data == NULL or request.matrices.data != NULL
        or params.filter.curve != LINEAR or params.ties != BLENDED
        or params.boundary.extend not in (CONSTANT, CLAMP) or params.boundary.domain != EVERYWHERE
        or needs_doubles_for(request.field.kind >= INT8, request.field.itemsize, longest)
        or (request.displaces and max(longest, request.longest_field_axis) > FLOAT32_SUMS))
    return 0


cdef inline void choose_engine(
    Plan* plan, const Request* request, Engine preferred, ndarray x, ndarray fill, ndarray out
) noexcept:
    cdef AxisPlan* axis
    cdef int a
    if plan.dims:
        plan.params.in_integers = samples_bytes(&plan.params, x, out)
        plan.engine = ROW_SAMPLER if preferred != SAMPLER and suits_rows(
            plan, request, x, out) else SAMPLER
    elif request.form == BY_SCALES and preferred in (ANY_ENGINE, HALVING) and find_columns_to_halve(
            plan, 0 if preferred == HALVING else HALVED_ROW if plan.params.ties == BLENDED
            else VOTED_ROW, x, out) >= 0:
        plan.engine = HALVING
    elif plan.params.ties != BLENDED:
        plan.engine = MAJORITY
    elif preferred != SEPARABLE and resizes_bytes(plan, request, x, fill, out):
        plan.engine, plan.params.in_integers = BYTE_SEPARABLE, True
        for a in range(request.dims - 2, request.dims):
            axis = &plan.axis[request.first + a]
            if axis.role == IDENTITY:  # The kernel always makes both passes.
                axis.role, axis.affine, axis.taps = TABLE, Affine1D(1, 0, 0), 1
                axis.rows, axis.parts = Range(0, out.shape[axis.target]), 1
    elif axes_with(plan, TABLE, 2) or kind_of(x) != kind_of(out):
        plan.engine = SEPARABLE
    else:
        for a in range(plan.rank if preferred != PICK else 0):
            axis = &plan.axis[a]
            if axis.role == TABLE and axis.weighting == AFFINE:
                take_slice(axis, axis.affine, has_fill(plan.params.boundary), x, out)
        plan.engine = PICK if axes_with(plan, TABLE, 1) else COPY


cdef inline void move_mixed_last(Plan* plan) noexcept:
    cdef AxisPlan mixed[3]
    cdef int a
    plan.dims = 0
    for a in range(plan.rank):
        if plan.axis[a].role == MIXED:
            mixed[plan.dims] = plan.axis[a]
            plan.dims += 1
        elif plan.dims:
            plan.axis[a - plan.dims] = plan.axis[a]
    for a in range(plan.dims):
        plan.axis[plan.rank - plan.dims + a] = mixed[a]


cdef inline int choose(
    Plan* plan, const Request* request, const SampleParams* params, Engine preferred, ndarray x,
    ndarray fill, ndarray out
) except -1:
    """A `preferred` engine is used at any size, if it can serve the request."""
    cdef bint is_affine = (request.field.data == NULL and request.matrices.shape[0] == 1
                           and request.matrices.shape[1] == request.dims)
    cdef AxisPlan* axis
    cdef int a
    plan.params, plan.rank, plan.has_matrix = params[0], x.ndim, False
    plan.is_forced, plan.classes.count = preferred != ANY_ENGINE, 0
    for a in range(plan.rank):
        axis = &plan.axis[a]
        axis.role, axis.source, axis.weighting, axis.is_piece = IDENTITY, a, AFFINE, False
        axis.target = a if a < request.first + request.dims else a + out.ndim - x.ndim
        if not is_spatial(request, a):
            continue
        if request.form == BY_LINES:
            plan_affine_axis(axis, request.affine[a], AFFINE, params, x, out)
        elif request.form == BY_SCALES:
            plan_resized_axis(plan, request, a - request.first, out)
        elif request.form == BY_TABLES:
            plan_given_axis(axis, &request.given[a - request.first])
        else:
            axis.role = MIXED
    if is_affine and params.as_scipy:
        separate_as_scipy(plan, request, x, out)
    elif is_affine:
        simplify_affine(plan, request, preferred, x, fill, out)
    move_mixed_last(plan)
    choose_engine(plan, request, preferred, x, fill, out)
    return choose_types(plan, request, x, fill, out)
