from typing import Any

from .._core import Array
from .._core.plan import Resampler
from .resampling import Call

class Checked:
    """A call of warp or resize whose arguments have been checked."""

    call: Call
    field: Any  # the displacement or the coordinates as they were read, or None

    def resampler(self) -> Resampler: ...

def is_in_fortran_order(array: Array) -> bool:
    """Whether its first axis is the fastest and its last the slowest, even if it is cropped."""
