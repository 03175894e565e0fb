from ..arrays import Array

def unfold(
    x: Array,
    out: Array,
    down: tuple[int, ...],
    across: tuple[int, ...],
    streams: bool,
    threads: int,
) -> None: ...
