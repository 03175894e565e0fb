"""The compiled kernels, the choice of CPU level, and the thread policy."""

from .arrays import Array, Shape, bfloat16, check_writable, clear, copy_into, is_float, overlap
from .levels import kernels
from .scalars import integer
from .threads import threads_for, using_threads

__all__ = [
    "Array",
    "Shape",
    "bfloat16",
    "check_writable",
    "clear",
    "copy_into",
    "integer",
    "is_float",
    "kernels",
    "overlap",
    "threads_for",
    "using_threads",
]
