"""The warning for masked arrays, of which we read only the data."""

import sys
import warnings
from types import FrameType
from typing import Any

import numpy as np


def warn_if_masked(name: str, value: object, depth: int = 0) -> None:
    """Warn if `value`, or a member up to `depth` lists down, has masked elements."""
    # Nothing is masked until someone has imported numpy.ma, which is slow to import.
    masked_type = getattr(sys.modules.get("numpy.ma"), "MaskedArray", None)
    place = None if masked_type is None else _first_masked(value, masked_type, depth)
    if place is not None:
        warnings.warn(
            f"{name}{place} has masked elements, but the mask is ignored and the data under it "
            "is used as it is; call .filled() with the value that they should have",
            stacklevel=_callers_level(),
        )


def _first_masked(value: Any, masked_type: Any, depth: int) -> str | None:
    """The subscripts that lead to the first array with masked elements."""
    if isinstance(value, masked_type):
        return "" if np.count_nonzero(np.ma.getmask(value)) else None
    if depth > 0 and isinstance(value, list | tuple):
        for index, member in enumerate(value):
            place = _first_masked(member, masked_type, depth - 1)
            if place is not None:
                return f"[{index}]{place}"
    return None


def _callers_level() -> int:
    """The stack level, for the function that asks, of the nearest frame outside this package."""
    level = 1
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith("cann_ops."):
        frame, level = frame.f_back, level + 1
    return level
