"""OpenCV, with its maps made beforehand. Except in a loader's jobs, it writes into `dst`."""

from functools import partial
from itertools import repeat

import cv2
import numpy as np

import cann_ops
from benchmarks import cases
from benchmarks.helpers.timing import Contender

use_threads = cv2.setNumThreads
use_threads(cann_ops.get_num_threads())

INTERPOLATIONS = {"bilinear": cv2.INTER_LINEAR, "nearest": cv2.INTER_NEAREST}
RESIZINGS = {
    "bilinear": cv2.INTER_LINEAR,
    "nearest": cv2.INTER_NEAREST_EXACT,
    "bicubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,  # the same as ours when it shrinks by a whole factor
}


def is_image(case):
    """Tell whether OpenCV can take the array as it lies in memory."""
    return case.as_given(case.x).flags.c_contiguous


def is_precise(case):
    """With other counts of channels, OpenCV's linear warps round positions to 1/32 pixel."""
    return case.mode == "nearest" or not case.channels_last or len(case.x) in (1, 3, 4)


def contenders(case):
    match case:
        case cases.Warp() if case.mode in INTERPOLATIONS and case.padding_mode == "zeros":
            yield from warps(case) if is_image(case) and is_precise(case) else ()
        case cases.Resize() if case.mode in RESIZINGS and len(case.shape) == 2:
            if is_image(case) and not case.align_corners and not case.antialias:
                size, interpolation = case.output_shape[::-1], RESIZINGS[case.mode]
                resize = partial(cv2.resize, dsize=size, interpolation=interpolation)
                yield each_image("OpenCV", repeat(resize), case)
        case cases.Resizes() if not case.antialias:
            size, interpolation = case.output_shape[::-1], RESIZINGS[case.mode]
            resize = partial(cv2.resize, dsize=size, interpolation=interpolation)
            yield Contender("OpenCV", partial(case.each, resize))
        case cases.Gaussian() if case.x.ndim == 2:
            blur = partial(cv2.GaussianBlur, case.x, (0, 0), case.sigma)
            yield Contender("OpenCV", partial(blur, borderType=cv2.BORDER_REFLECT))
        case cases.Rotations():
            size, flags = case.x.shape[1::-1], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            matrices = [matrix[np.ix_([1, 0], [1, 0, 2])] for matrix in case.items]
            rotate = partial(cv2.warpAffine, case.x, dsize=size, flags=flags)
            yield Contender("OpenCV", partial(case.each, rotate, matrices))
        case cases.Pack() if all(array.shape[1:] == (1,) for array in case.arrays):
            out = np.zeros(case.shape, case.x.dtype)
            planes = [array.reshape(1, -1) for array in case.arrays]
            merge = partial(cv2.merge, planes, out[None])
            yield Contender("OpenCV", merge, reuses=True, answer=lambda result: result[0])


def affine(case, matrix):
    """Return the call that warps one image by a matrix in our order of axes."""
    function = cv2.warpPerspective if case.perspective else cv2.warpAffine
    swapped = [1, 0, 2]  # x comes first
    return partial(
        function,
        M=matrix[np.ix_(swapped[: len(matrix)], swapped)],
        dsize=case.output_shape[:-3:-1],
        flags=INTERPOLATIONS[case.mode] | cv2.WARP_INVERSE_MAP,
    )


def keeps_planes(case):
    """Tell whether each plane of a warped volume reads only the same plane of the input."""
    return case.x.ndim == 3 and np.array_equal(case.matrix[0], [1, 0, 0, 0])


def warps(case):
    if case.displacement is None and len(case.shape) == 2 and case.matrix.ndim == 3:
        yield each_image("OpenCV", [affine(case, matrix) for matrix in case.matrix], case)
    elif case.displacement is None and len(case.shape) == 2:
        yield each_image("OpenCV", repeat(affine(case, case.matrix)), case)
    elif case.displacement is None and keeps_planes(case):
        step, first = case.matrix[1:, :1] * [0, 0, 1], case.matrix[1:, 1:]
        calls = [affine(case, first + plane * step) for plane in range(len(case.x))]
        yield each_image("OpenCV (plane by plane)", calls, case)
    elif len(case.shape) == 2:
        rows, columns = np.indices(case.shape, np.float32) + case.displacement
        remap = partial(cv2.remap, interpolation=INTERPOLATIONS[case.mode])
        yield each_image("OpenCV", repeat(partial(remap, map1=columns, map2=rows)), case)
        interleaved = partial(remap, map1=np.stack([columns, rows], axis=-1), map2=None)
        yield each_image("OpenCV (interleaved map)", repeat(interleaved), case)


def each_image(name, calls, case):
    """Give each plane to one of `calls`, or with channels last the whole image to the first."""

    def images(array):
        if case.channels_last:
            return [case.as_given(array)]
        return array.reshape(-1, *array.shape[-2:])

    out = np.zeros_like(case.x, shape=case.x.shape[: -len(case.shape)] + case.output_shape)
    jobs = list(zip(calls, images(case.x), images(out), strict=False))

    def call():
        for function, source, destination in jobs:
            function(source, dst=destination)
        return out

    return Contender(name, call, reuses=True)
