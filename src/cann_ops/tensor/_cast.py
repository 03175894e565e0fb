"""CANN's Cast: NumPy's conversions, with a defined value wherever NumPy has none."""

from typing import Any

import numpy as np

from cann_ops._core import Array, copy_into

from ._types import FLOATING, data_type

_CHUNK = 1 << 16  # elements, which bounds the size of temporary arrays


def cast_into(destination: Array, source: Array) -> None:
    """Convert `source` into `destination`, which has its shape and does not overlap it."""
    if source.dtype.kind == "c" and destination.dtype.kind not in "cb":
        source = source.real
    floating = data_type(source.dtype) in FLOATING
    needs_temporaries = floating and (source.itemsize == 1 or destination.dtype.kind in "iu")
    if needs_temporaries and source.size > _CHUNK:
        flags: Any = ["external_loop", "buffered"]
        modes: Any = [["writeonly"], ["readonly"]]
        with np.nditer((destination, source), flags, modes, buffersize=_CHUNK) as chunks:
            for chunk in chunks:
                cast_into(*chunk)
        return
    with np.errstate(all="ignore"):
        if floating and source.itemsize == 1:
            # Widening is exact, and ml_dtypes lacks some of the direct casts.
            source = source.astype(np.float32)
        if floating and destination.dtype.kind in "iu":
            _truncate_into(destination, source)
        else:
            copy_into(destination, source)


def _truncate_into(destination: Array, source: Array) -> None:
    """Round toward zero and saturate, with 0 for NaN."""
    limits = np.iinfo(destination.dtype)
    if source.itemsize < 4:
        source = source.astype(np.float32)
    copy_into(destination, source)
    # max + 1 is a power of two, so unlike max it is exact as a float.
    destination[source >= float(limits.max + 1)] = limits.max
    destination[source <= float(limits.min)] = limits.min
    destination[np.isnan(source)] = 0
