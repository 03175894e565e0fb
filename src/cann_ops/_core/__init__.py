"""The compiled kernels, the choice of CPU level, and the thread policy."""

from . import kernels
from .arrays import (
    bfloat16,
    check_writable,
    clear,
    copy_into,
    duplicate,
    is_below,
    is_float,
    overlap,
)
from .contracts import Array, Index, Shape
from .runtime.threads import threads_for, using_threads
from .scalars import integer

__all__ = [
    "Array",
    "Index",
    "Shape",
    "bfloat16",
    "check_writable",
    "clear",
    "copy_into",
    "duplicate",
    "integer",
    "is_below",
    "is_float",
    "kernels",
    "overlap",
    "threads_for",
    "using_threads",
]
