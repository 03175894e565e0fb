"""The sampler's own adjustments of positions, for finding the pixels that a tile will read."""

from libc.stdint cimport int64_t
from numpy cimport ndarray

from cann_ops._core.plan.planner cimport Method
from plan.given cimport doubles_of
from sampling.coords.transforms cimport snapped
from sampling.weights.boundaries cimport Axis, axis_of
from sampling.weights.by_axis cimport in_first_period
from sampling.weights.filters cimport Filter
from simd.vectors cimport lanes, load_up_to, store_n


def snap_positions(ndarray positions not None):
    cdef double* p = doubles_of(positions)
    cdef int64_t at = 0, size = positions.size
    while at < size:
        store_n(p + at, snapped(load_up_to(p + at, size - at), 0.5), size - at)
        at += lanes(p)


def remap_positions(ndarray positions not None, int64_t length, Method method not None):
    cdef double* p = doubles_of(positions)
    cdef Filter filter = method.params.filter
    cdef Axis axis = axis_of(length, 0, method.params.boundary, filter.taps, filter.taps == 1)
    cdef int64_t at = 0, size = positions.size
    while at < size:
        store_n(p + at, in_first_period(&axis, filter, load_up_to(p + at, size - at)), size - at)
        at += lanes(p)
