from ..contracts import Array
from ..layouts import Extent, Scaling

def vote(
    x: Array,
    out: Array,
    channels: tuple[Extent, ...],
    axes: tuple[Scaling, ...],
    abstainer: int | None,
    threads: int,
) -> None: ...
