from ..contracts import Array, DeformParams

def panel_width(columns: int, itemsize: int) -> int: ...
def is_wide_band(band: int, itemsize: int, forward: bool) -> bool: ...
def convolve_all(
    x: Array,
    channel_lanes: bool,
    params: DeformParams,
    weights: Array,
    bias: Array | None,
    out: Array,
    columns: Array | None,
    threads: int,
) -> None: ...
