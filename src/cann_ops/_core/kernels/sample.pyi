from ..contracts import Array, Rules, Source

def sample(
    x: Array, source: Source, out: Array, rules: Rules, threads: int, fill: Array | None = None
) -> None: ...
