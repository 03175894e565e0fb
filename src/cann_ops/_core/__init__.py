"""The compiled kernels, their planner, the choice of CPU level, and the thread policy."""

from . import kernels
from .arrays import (
    FLOAT32,
    FLOAT64,
    bfloat16,
    check_writable,
    clear,
    computed_type,
    copy_into,
    deliver,
    duplicate,
    holds,
    is_below,
    is_float,
    meets_any,
    native,
    native_type,
    needs_doubles,
    overlap,
    readable,
    stand_in,
)
from .contracts import Array, DType, Index, Shape
from .runtime.dispatch import threads_for
from .runtime.threads import using_threads
from .scalars import integer

__all__ = [
    "FLOAT32",
    "FLOAT64",
    "Array",
    "DType",
    "Index",
    "Shape",
    "bfloat16",
    "check_writable",
    "clear",
    "computed_type",
    "copy_into",
    "deliver",
    "duplicate",
    "holds",
    "integer",
    "is_below",
    "is_float",
    "kernels",
    "meets_any",
    "native",
    "native_type",
    "needs_doubles",
    "overlap",
    "readable",
    "stand_in",
    "threads_for",
    "using_threads",
]
