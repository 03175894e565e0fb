from ..arrays import Array

VECTOR_BYTES: int

def convolve_all(
    x: Array,
    offset: Array,
    mask: Array | None,
    weights: Array,
    bias: Array | None,
    out: Array,
    columns: Array | None,
    settings: tuple[object, ...],
    threads: int,
) -> None: ...
