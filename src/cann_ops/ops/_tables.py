"""The taps of positions along one axis."""

import numpy as np

from .._core import Array, kernels
from .._core.contracts import Rules, Table

# A position from a matrix is a whole or half pixel if it is this near one, as in sampling/maps.pxd.
SNAP = 1.25e-9


def snapped(positions: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        near = np.rint(2 * positions) / 2
        return np.where(np.abs(positions - near) < SNAP, near, positions)


def taps_at(
    positions: Array,
    length: int,
    filter: str,
    edge: str,
    tails: Array | None = None,
    skips_zero_weights: bool = True,
    quantum: bool = False,
) -> Table:
    """Positions are snapped first. With `quantum`, linear weights sum to 1 in float32 too."""
    rules = Rules(filter, edge, True, exact=True, tails=() if tails is None else (tails,))
    dense = snapped(np.asarray(positions, np.float64))
    table = Table(*kernels.taps.tabulate(dense, length, rules, quantum))
    if skips_zero_weights:
        table.weights[table.weights == 0] = -0.0
    return table
