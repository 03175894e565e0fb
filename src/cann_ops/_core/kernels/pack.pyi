from typing import Any

import numpy as np

from ..contracts import Array

def pack(
    arrays: tuple[Array, ...], out: Array, axis: int, streams: bool, threads: int
) -> list[tuple[Array, int]]: ...
def types_of(arrays: tuple[Array, ...]) -> list[np.dtype[Any]]: ...
def total_length(
    arrays: tuple[object, ...], axis: int, new_axis: bool, one_type: bool
) -> int | None: ...
