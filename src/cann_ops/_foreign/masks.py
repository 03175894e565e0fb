"""Masked arrays, which only warp and resize can take."""

import sys
from typing import Any

import numpy as np

from cann_ops._core import Array


def mask_of(value: object) -> Any:
    """The mask of a masked array, which may be one bool; None for anything else."""
    if type(value) is np.ndarray or not isinstance(value, np.ndarray):
        return None
    # Astropy's masked arrays are of another class, but keep their mask where numpy.ma looks.
    return np.ma.getmask(value) if hasattr(value, "_mask") else None


def refuse_masked(name: str, value: object, depth: int = 0) -> None:
    """Raise if `value`, or a member up to `depth` lists down, has masked elements."""
    if np.count_nonzero(mask_of(value)):
        raise ValueError(
            f"{name} has masked elements, whose data would be used as it is; "
            "call .filled() with the value that they should have"
        )
    if depth > 0 and isinstance(value, list | tuple):
        for index, member in enumerate(value):
            refuse_masked(f"{name}[{index}]", member, depth - 1)


def holds_masked(value: object, depth: int) -> bool:
    """Whether `value`, or a member up to `depth` lists down, is a masked array."""
    # Nothing is masked until someone has imported numpy.ma, which is slow to import.
    if depth > 0 and isinstance(value, list | tuple) and "numpy.ma" in sys.modules:
        return any(holds_masked(member, depth - 1) for member in value)
    return mask_of(value) is not None


def stacked(value: Any, depth: int) -> Array:
    """Stack nested lists of arrays into one masked array."""
    if depth > 0 and isinstance(value, list | tuple):
        value = np.ma.stack([stacked(member, depth - 1) for member in value])
    return np.ma.asarray(value)
