"""OpenCV, writing into `dst`, with its maps made beforehand."""

from functools import partial

import cv2
import numpy as np

import cann_ops
from benchmarks import cases
from benchmarks.timing import Contender

cv2.setNumThreads(cann_ops.get_num_threads())


def contenders(case):
    match case:
        case cases.Warp() if len(case.shape) == 2:
            yield from warps(case)
        case cases.Pack() if all(array.shape[1:] == (1,) for array in case.arrays):
            out = np.zeros(case.shape, case.x.dtype)
            planes = [array.reshape(1, -1) for array in case.arrays]
            merge = partial(cv2.merge, planes, out[None])
            yield Contender("OpenCV", merge, reuses=True, answer=lambda result: result[0])


def warps(case):
    if case.displacement is None:
        transform = partial(
            cv2.warpAffine,
            M=case.matrix[::-1, [1, 0, 2]],  # x comes first
            dsize=case.shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        )
        yield warp("OpenCV", transform, case)
    else:
        rows, columns = np.indices(case.shape, np.float32) + case.displacement
        remap = partial(cv2.remap, interpolation=cv2.INTER_LINEAR)
        yield warp("OpenCV", partial(remap, map1=columns, map2=rows), case)
        pairs = np.stack([columns, rows], axis=-1)
        yield warp("OpenCV (interleaved map)", partial(remap, map1=pairs, map2=None), case)


def warp(name, transform, case):
    def images(array):
        return [np.moveaxis(array, 0, -1)] if case.channels_last else array.reshape(-1, *case.shape)

    out = np.zeros_like(case.x)
    pairs = list(zip(images(case.x), images(out), strict=True))

    def call():
        for source, destination in pairs:
            transform(source, dst=destination)
        return out

    return Contender(name, call, reuses=True)
