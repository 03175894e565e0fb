"""The entry point to the resampling kernels.

    by_transform, by_lines, by_scales or by_tables --> Resampler --run--> choose --> run_plan

A Resampler holds a request, which says where each result reads, but no pixels. Each run plans anew.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t
from numpy cimport ndarray, npy_intp

from base.numbers cimport Range
from base.types cimport INT64, UINT64
from base.views cimport elements_of, kind_of, view_of
from cann_ops._core.arrays cimport copy_into, may_alias, native, readable
from cann_ops._core.plan.observer cimport preferred, report
from cann_ops._core.plan.splines cimport prefilter
from plan.affine cimport find_columns
from plan.calls cimport Classes
from plan.choose cimport choose
from plan.engines.separable cimport with_classes_outside
from plan.given cimport table_of
from plan.layout cimport Shape, allocate, cropped, shape_of
from plan.request cimport (
    ARGMAX, BY_LINES, BY_SCALES, BY_TABLES, BY_TRANSFORM, SEPARABLE, TABLE, Affine1D, Plan, Request,
    Scale, axes_with, bit, is_spatial
)
from plan.run cimport run_plan
from sampling.coords.geometry cimport (
    BLENDED, TO_NEAREST, TO_SMALLEST, SampleParams, default_params, interpolates, picks
)
from sampling.weights.boundaries cimport CONSTANT, has_fill
from sampling.weights.filters cimport SPLINE
from separable.loops cimport MAX_LOOPS
from separable.sums cimport MAX_TAPS

from functools import partial

import numpy as np

from cann_ops._core.plan import rewrites

cdef extern from "numpy/arrayobject.h":
    npy_intp PyArray_CountNonzero(ndarray array) except -1


@cython.final
cdef class Method:
    """How a position becomes a sample. See the stub for the arguments."""

    def __init__(
        self, str filter, str boundary="zeros", str ties=None, bint prefilters=True,
        str dialect="warp", ignore_label=None
    ):
        self.filter, self.boundary, self.ties = filter, boundary, ties
        self.prefilters, self.dialect, self.ignore_label = prefilters, dialect, ignore_label
        cdef SampleParams params = default_params(filter, boundary, True, True)
        params.ties = BLENDED if ties is None else TO_NEAREST if ties == "nearest" else TO_SMALLEST
        params.has_ignore_label, params.ignore_label = ignore_label is not None, ignore_label or 0
        params.prefilters = prefilters and params.filter.curve == SPLINE
        params.as_scipy, params.pads_splines = dialect != "warp", dialect == "scipy"
        params.snaps_to = 0.5 if dialect == "warp" else 1 if dialect == "ndimage" else 0
        self.params, self.taps, self.picks = params, params.filter.taps, picks(&params)
        self.is_spline, self.has_fill = params.filter.curve == SPLINE, has_fill(params.boundary)
        self.is_cubic = params.filter.taps > 2 and interpolates(&params)

    def __reduce__(self):
        return Method, (self.filter, self.boundary, self.ties, self.prefilters, self.dialect,
                        self.ignore_label)

    def __repr__(self):
        return f"Method{self.__reduce__()[1]}"

    def replace(self, **changes):
        names = "filter", "boundary", "ties", "prefilters", "dialect", "ignore_label"
        return Method(**dict(zip(names, self.__reduce__()[1]), **changes))

    cdef bint blends_fill_by_cubic(self) noexcept:
        return self.params.boundary.extend == CONSTANT and self.is_cubic

    cpdef Method with_fill(self, ndarray fill):
        if fill is None or not self.blends_fill_by_cubic() or count_finite(fill):
            return self
        return self.replace(boundary="hard" if self.params.prefilters else "interior")


cdef npy_intp count_finite(ndarray array) except -1:
    return PyArray_CountNonzero(np.asarray(np.isfinite(array)))


@cython.final
@cython.no_gc
cdef class Resampler:
    @property
    def axes(self):
        cdef const Request* r = &self.request
        return tuple([a for a in range(r.first, r.first + r.dims) if is_spatial(r, a) and (
            r.form != BY_SCALES or r.scale[a - r.first].old != r.scale[a - r.first].new)])

    cpdef run(self, ndarray x, ndarray fill, ndarray out, Method method=None):
        assert x is not None and out is not None
        if out.size:
            self.rewrite(self.method if method is None else method, x, self.fill_like(x, fill), out)

    def argmax(self, ndarray x not None, ndarray out not None, double doubt=0):
        cdef int axis = self.request.first - 1
        cdef Plan plan
        assert axis >= 0 and not self.method.picks and not cnp.PyArray_ISCOMPLEX(x)
        assert self.request.form in (BY_SCALES, BY_TABLES) and self.method.taps == 2
        assert not self.request.antialias and x.shape[axis] and not may_alias(out, x)
        self.check_shapes(cropped(x, axis, Range(0, 1)), out)
        x = with_classes_outside(native(x), axis, out)
        choose(&plan, &self.request, &self.method.params, SEPARABLE, x, None, out)
        plan.engine, plan.classes = ARGMAX, Classes(x.shape[axis], axis, 0, elements_of(x), doubt)
        run_plan(&plan, x, None, out, None, None, False)
        report(&plan, False)

    def run_rewritten(self, Method method, ndarray x, ndarray fill, ndarray out):
        self.rewrite(method, x, fill, out)

    cdef ndarray fill_like(self, ndarray x, ndarray fill):
        """Reshape a fill that broadcasts over the channels to the rank of x."""
        if fill is None:
            return None
        cdef cnp.PyArray_Dims dims
        cdef Shape shape = shape_of(x)
        cdef int a, left = fill.ndim
        for a in range(x.ndim - 1, -1, -1):
            shape.length[a] = 1
            if left and not is_spatial(&self.request, a):
                left -= 1
                assert fill.shape[left] in (1, x.shape[a])
                shape.length[a] = fill.shape[left]
        dims.ptr, dims.len = shape.length, shape.rank
        return cnp.PyArray_Newshape(fill, &dims, cnp.NPY_CORDER)

    cdef int rewrite(self, Method method, ndarray x, ndarray fill, ndarray out) except -1:
        """Reduce unusual input (complex data, non-finite fills) to calls that can be planned."""
        cdef const Request* r = &self.request
        if fill is not None and method.blends_fill_by_cubic() and count_finite(fill) < fill.size:
            if count_finite(fill):
                shape, points = (<object>fill).shape, (1,) * (out.ndim - x.ndim + r.dims)
                shape = shape[:r.first] + points + shape[r.first + r.dims:]
                finite = np.isfinite(fill).reshape(shape)
                rewrites.by_kind_of_fill(partial(self.run_rewritten, method), x, fill, out, finite)
                return 0
            method = method.with_fill(fill)
        x = native(x)
        if cnp.PyArray_ISCOMPLEX(x):
            rewrites.by_parts(partial(self.run_rewritten, method), x, fill, out)
        elif (picks(&method.params) and kind_of(x) != kind_of(out)
              and kind_of(x) in (INT64, UINT64) and kind_of(out) in (INT64, UINT64)
              and (fill is None or 0 <= fill.min() <= fill.max() <= rewrites.BOTH_SIGNS_HOLD)):
            rewrites.across_signs(partial(self.run_rewritten, method), x, fill, out)
        elif r.form == BY_SCALES and method.params.ties != BLENDED and not r.antialias:
            self.vote_by_transform(method, x, out)
        else:
            self.plan_and_run(&method.params, x, fill, out)
        return 0

    cdef int vote_by_transform(self, Method method, ndarray x, ndarray out) except -1:
        """Resize by voting, which is not separable. The sampler does it, on at least two axes."""
        cdef const Request* r = &self.request
        cdef int k, row, dims = max(r.dims, 2)
        cdef npy_intp[3] shape = [1, dims, dims + 1]
        cdef ndarray matrices = cnp.PyArray_ZEROS(3, shape, cnp.NPY_FLOAT64, 0)
        cdef double* matrix = <double*>matrices.data
        cdef const Scale* s
        for k in range(r.dims):
            s = &r.scale[k]
            row = dims - r.dims + k
            # Python's integers hold the products exactly, and the quotient is rounded once.
            offset = s.offset + <object>s.step * s.first_result - <object>s.divisor * s.first_pixel
            matrix[row * (dims + 1) + row] = <object>s.step / s.divisor
            matrix[row * (dims + 1) + dims] = offset / s.divisor
        if r.dims == 1:
            index = (slice(None),) * r.first + (None,)
            x, out = x[index], out[index]
        cdef Resampler voter = by_transform(method, r.first, dims, matrices, None, False)
        return voter.plan_and_run(&method.params, x, None, out)

    cdef int plan_and_run(
        self, const SampleParams* params, ndarray x, ndarray fill, ndarray out
    ) except -1:
        cdef Plan plan
        cdef ndarray written = out
        self.check_shapes(x, out)
        choose(&plan, &self.request, params, preferred, x, fill, out)
        cdef bint prefilters = plan.params.prefilters and (plan.dims or axes_with(&plan, TABLE, 2))
        if (not prefilters and may_alias(out, x)) or may_alias(out, self.field):
            written = allocate(shape_of(out), out.descr, None, 0)
        try:
            run_plan(&plan, x, fill, written, self.matrices, self.field, self.request.displaces)
        finally:  # Only now is it known whether the layout suited the row sampler.
            report(&plan, prefilters)
        return 0 if written is out else copy_into(out, written)

    cdef int check_shapes(self, ndarray x, ndarray out) except -1:
        """Assert everything that the kernels rely on to stay within the arrays."""
        cdef const Request* r = &self.request
        cdef int a, k, extra = out.ndim - x.ndim
        cdef const Scale* s
        assert x.size and 0 <= r.first <= x.ndim - r.dims and cnp.PyArray_ISNOTSWAPPED(out)
        assert extra == (0 if self.field is None else self.field.ndim - 1 - r.dims)
        assert self.matrices is None or not extra and self.matrices.shape[0] in (
            1, x.shape[0] if r.first else x.shape[r.dims] if x.ndim > r.dims else 1)
        for a in range(self.field.ndim - 1 if self.field is not None else 0):
            assert self.field.shape[1 + a] == out.shape[r.first + a]
        for a in range(x.ndim):
            k = a - r.first
            if not is_spatial(r, a):
                assert x.shape[a] == out.shape[a + extra * (k > 0)]
            elif r.form == BY_TABLES:
                assert (r.given[k].length, r.given[k].dim.length) == (x.shape[a], out.shape[a]) if (
                    r.given[k].index != NULL) else x.shape[a] == out.shape[a]
            elif r.form == BY_SCALES:
                s = &r.scale[k]
                assert 0 <= s.first_pixel <= s.counted.start < s.counted.stop
                assert s.counted.stop <= s.first_pixel + x.shape[a] <= s.old
                assert s.first_result + out.shape[a] <= s.new
                assert s.old != s.new or x.shape[a] == out.shape[a]
        return 0


cdef Resampler new_resampler(Method method, int first, int dims):
    cdef Resampler made = Resampler.__new__(Resampler)
    made.method, made.request.first, made.request.dims = method, first, dims
    return made


cpdef Resampler by_transform(
    Method method, int first, int dims, ndarray matrices, ndarray field, bint displaces
):
    cdef Resampler made = new_resampler(method, first, dims)
    cdef Request* r = &made.request
    cdef int a
    r.form, r.displaces = BY_TRANSFORM, displaces
    r.matrices, made.matrices = view_of(matrices), matrices
    if matrices is not None:
        assert cnp.PyArray_ISCARRAY_RO(matrices) and cnp.PyArray_TYPE(matrices) == cnp.NPY_FLOAT64
        assert matrices.ndim == 3 and matrices.shape[2] == dims + 1
        assert matrices.shape[1] - dims in (0, 1)
    if field is not None:
        made.field = readable(field)
        r.field = elements_of(made.field)
        assert field.ndim and field.shape[0] == dims
        for a in range(field.ndim):
            r.longest_field_axis = max(r.longest_field_axis, field.shape[a])
    if dims not in (2, 3):
        assert method.params.as_scipy and field is None and matrices.shape[0] == 1
        assert matrices.shape[1] == dims and count_mixed_axes(matrices[0]) <= 3
    return made


def by_lines(Method method not None, lines):
    cdef Resampler made = new_resampler(method, 0, len(lines))
    cdef int a
    assert len(lines) <= MAX_LOOPS and method.params.ties == BLENDED
    made.request.form = BY_LINES
    for a, affine in enumerate(lines):
        if affine is not None:
            made.request.affine_axes |= bit(a)
            made.request.affine[a] = Affine1D(affine[0], affine[1], affine[2])
    return made


def by_tables(Method method not None, int first, lengths, tables):
    cdef Resampler made = new_resampler(method, first, len(tables))
    cdef int k
    made.request.form, made.tables = BY_TABLES, list(tables)
    assert 1 <= len(made.tables) == made.request.dims <= 3 and not method.has_fill
    assert method.ties is None and not method.is_spline
    for k, table in enumerate(made.tables):
        if table is not None:
            made.request.given[k] = table_of(table[0], table[1], lengths[k])
            assert made.request.given[k].taps <= MAX_TAPS
    return made


cdef Scale scale_of(int64_t old, int64_t new, bint align_corners) except *:
    if new >> 60:
        raise ValueError(f"an axis of the result must have fewer than 2**60 elements, got {new}")
    cdef Range counted = Range(0, old)
    if not align_corners:
        return Scale(old, new, 2 * old, old - new, 2 * new, 0, 0, counted)
    return Scale(old, new, 2 * old - 2 if new > 1 else 0, 0, max(2 * new - 2, 2), 0, 0, counted)


def position_terms(int64_t old, int64_t new, bint align_corners):
    cdef Scale scale = scale_of(old, new, align_corners)
    return scale.step, scale.offset, scale.divisor


cdef Resampler by_lengths(
    Method method, int first, int dims, const npy_intp* old, const npy_intp* new,
    bint align_corners, bint antialias
):
    """by_scales for whole arrays. The lengths are those of the spatial axes."""
    cdef Resampler made = new_resampler(method, first, dims)
    cdef int k
    made.request.form, made.request.antialias = BY_SCALES, antialias
    for k in range(dims):
        made.request.scale[k] = scale_of(old[k], new[k], align_corners)
    return made


def by_scales(
    Method method not None, int first, tuple old not None, tuple new not None, bint align_corners,
    bint antialias, tile
):
    cdef npy_intp lengths[2][3]
    cdef int k, dims = len(old)
    assert 1 <= dims <= 3
    for k in range(dims):
        lengths[0][k], lengths[1][k] = old[k], new[k]
    cdef Resampler made = by_lengths(method, first, dims, lengths[0], lengths[1], align_corners,
                                     antialias)
    cdef Scale* s = made.request.scale
    for k in range(dims):
        s[k].first_result, s[k].first_pixel = tile[0][first + k][0], tile[1][first + k][0]
        s[k].counted.start, s[k].counted.stop = tile[2][first + k]
    return made


cpdef int count_mixed_axes(ndarray matrix) except -1:
    cdef int column[MAX_LOOPS]
    assert cnp.PyArray_ISCARRAY_RO(matrix) and cnp.PyArray_TYPE(matrix) == cnp.NPY_FLOAT64
    assert matrix.ndim == 2 and matrix.shape[1] - 1 == matrix.shape[0] <= MAX_LOOPS
    return find_columns(<const double*>matrix.data, matrix.shape[0], column)


def spline_filter(Method method not None, ndarray x not None, axes, ndarray out not None,
                  fill=None):
    cdef uint64_t bits = 0
    assert method.params.prefilters and cnp.PyArray_SAMESHAPE(x, out)
    assert cnp.PyArray_ISNOTSWAPPED(out) and cnp.PyArray_TYPE(out) in (
        cnp.NPY_FLOAT32, cnp.NPY_FLOAT64, cnp.NPY_COMPLEX64, cnp.NPY_COMPLEX128)
    for axis in axes:
        bits |= bit(range(x.ndim)[axis])
    x = native(x)
    if cnp.PyArray_ISCOMPLEX(x):
        x, out = rewrites.parts_of(x), rewrites.parts_of(out)
    if out.size:
        prefilter(x, None if fill is None else np.broadcast_to(fill, (<object>x).shape), out, bits,
                  &method.params)


def convert(ndarray x not None, ndarray out not None):
    by_lines(Method("nearest"), ()).run(x, None, out)
