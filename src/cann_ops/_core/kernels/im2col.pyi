from ..contracts import Array, Window

def unfold(
    x: Array, out: Array, down: Window, across: Window, streams: bool, threads: int
) -> None: ...
