from typing import Literal

from ..contracts import Array

def copy(
    target: Array, source: Array, change: Literal["nothing", "cast", "swap"], threads: int
) -> None: ...
def is_below(array: Array, limit: float, threads: int) -> bool: ...
