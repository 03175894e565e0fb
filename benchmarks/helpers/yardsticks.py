"""Familiar jobs of a row's size, which give its time a scale.

A yardstick is no lower bound: a kernel with streaming stores can beat a copy, and a deformable
layer can beat PyTorch's plain convolution.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.cases import as_arrays, nbytes
from benchmarks.helpers.timing import Contender


def plain_copy(case, result, threads):
    """Return a threaded copy that reads and writes, in all, as many bytes as the case does."""
    moved = case.bytes_read(result) + nbytes(as_arrays(result))
    sources = np.ones((threads, moved // (2 * threads)), np.uint8)
    destinations = sources.copy()
    pool = ThreadPoolExecutor(threads)
    return Contender("copy", lambda: list(pool.map(np.copyto, destinations, sources)), reuses=True)
