"""CANN's Cast: NumPy's conversions, with a defined value wherever NumPy has none."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cann_ops._core import copy_into

from ._types import FLOATING, data_type

if TYPE_CHECKING:
    from numpy.typing import NDArray


def cast_into(destination: NDArray[Any], source: NDArray[Any]) -> None:
    """Convert `source` into `destination`, which has its shape and does not overlap it."""
    if source.dtype.kind == "c" and destination.dtype.kind not in "cb":
        source = source.real
    floating = data_type(source.dtype) in FLOATING
    with np.errstate(all="ignore"):
        if floating and source.itemsize == 1:
            # Exact, and ml_dtypes lacks some of the direct casts.
            source = source.astype(np.float32)
        if floating and destination.dtype.kind in "iu":
            _truncate_into(destination, source)
        else:
            copy_into(destination, source)


def _truncate_into(destination: NDArray[Any], source: NDArray[Any]) -> None:
    """Round toward zero and saturate, with 0 for NaN."""
    limits = np.iinfo(destination.dtype)
    if source.itemsize < 4:
        source = source.astype(np.float32)
    copy_into(destination, source)
    # max + 1 is a power of two, so unlike max it is exact as a float.
    destination[source >= float(limits.max + 1)] = limits.max
    destination[source <= float(limits.min)] = limits.min
    destination[np.isnan(source)] = 0
