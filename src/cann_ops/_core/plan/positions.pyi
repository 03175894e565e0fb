from ..contracts import Array
from .planner import Method

def snap_positions(positions: Array) -> None: ...
def remap_positions(positions: Array, length: int, method: Method) -> None:
    """For a periodic boundary mode, move contiguous float64 positions to the first period."""
