from collections.abc import Sequence

from ..contracts import Array, Table
from ..layouts import Route

def resample(
    x: Array,
    tables: Sequence[Table | None],
    fill: Array | None,
    out: Array,
    route: Route,
    doubles: bool,
    flushes: bool,
    threads: int,
) -> None: ...
