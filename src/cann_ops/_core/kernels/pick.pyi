from collections.abc import Sequence

from ..contracts import Array
from ..layouts import Picking

def survey(index: Array, missing: Array) -> tuple[int, int, bool, bool]: ...
def pick(
    x: Array, indices: Sequence[Array | None], out: Array, picking: Picking, threads: int
) -> None: ...
