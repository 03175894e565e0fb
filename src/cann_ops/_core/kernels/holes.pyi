from ..contracts import Array

def replace(
    values: Array,
    weights: Array | None,
    out: Array,
    mask: Array | None,
    blank: float,
    max_lost: float,
    skips_nan: bool,
    divides: bool,
    threads: int,
) -> None: ...
