"""The taps of positions along one axis, as tables for the separable kernel."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from .._core import Array, kernels
from .._core.contracts import Table
from ._methods import Method

# A position from a matrix is a whole or half pixel if it is this near one, as in maps.pxd.
SNAP = 1.25e-9
MOST_ENTRIES = 1 << 16  # of a table that is held whole; each takes 16 bytes
_TAPS = {"nearest": 1, "linear": 2, "keys": 4} | {f"spline{n}": n + 1 for n in range(2, 6)}


class LongTable(NamedTuple):
    """A table that could outweigh the arrays, and so is made a piece at a time."""

    results: int
    taps: int
    piece: Callable[[int, int], Table]  # of the results from a start to a stop


AnyTable: TypeAlias = Table | LongTable


def table_of(results: int, taps: int, piece: Callable[[int, int], Table]) -> AnyTable:
    return piece(0, results) if results * taps <= MOST_ENTRIES else LongTable(results, taps, piece)


def taps_of(filter: str) -> int:
    return _TAPS[filter]


def snapped(positions: Array, step: float = 0.5) -> Array:
    if not step:
        return positions
    with np.errstate(over="ignore", invalid="ignore"):
        near = np.rint(positions / step) * step
        return np.where(np.abs(positions - near) < SNAP, near, positions)


def taps_at(
    positions: Array, length: int, method: Method, tails: Array | None = None, quantum: bool = False
) -> Table:
    """Positions are snapped first. With `quantum`, linear weights sum to 1 in float32 too."""
    rules = method.rules(True, True, () if tails is None else (tails,))
    dense = np.ascontiguousarray(positions, np.float64)
    return Table(*kernels.taps.tabulate(dense, length, rules, quantum))
