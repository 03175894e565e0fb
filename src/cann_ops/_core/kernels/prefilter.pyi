from ..contracts import Array
from ..layouts import Extent, Sweep

def sweep(
    x: Array,
    out: Array,
    slices: tuple[Extent, ...],
    sweeps: tuple[Sweep, ...],
    poles: tuple[float, ...],
    fill: float,
    threads: int,
) -> int: ...
