from ..contracts import Array, Taps

def panel_width(columns: int, itemsize: int) -> int: ...
def lanes_can_be_channels(band: int, itemsize: int, forward: bool) -> bool: ...
def convolve_all(
    x: Array,
    taps: Taps,
    weights: Array,
    bias: Array | None,
    out: Array,
    columns: Array | None,
    threads: int,
) -> None: ...
