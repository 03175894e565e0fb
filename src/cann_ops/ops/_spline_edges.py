"""What the edge rules mean for a B-spline's coefficients, with no padding.

The prefilter is linear, so whatever it would have made of the endless extension of a line is a
weighted sum of the line's own elements, and of the fill.
"""

from functools import lru_cache

import numpy as np

from .._core import Array
from .._inputs.arguments import DType

# The roots, within the unit circle, of the polynomial of each B-spline's values at whole numbers.
POLES = {
    2: (-0.171572875253809902,),
    3: (-0.267949192431122706,),
    4: (-0.361341225900220177, -0.0137254292973391214),
    5: (-0.430575347099973792, -0.0430962882032646538),
}
REACH = 48  # pixels, beyond which even the slowest pole leaves nothing in a float64
# Under "padded zeros" and "padded border", as in SciPy, the edge rule holds for this many pixels
# only. The prefilter mirrors or reflects what lies beyond.
PADDING = 12


def extended(index: Array, length: int, edge: str) -> Array:
    """The element that stands at each index, or `length` where the fill does."""
    if edge.startswith("padded"):
        edge = edge.removeprefix("padded ")
        beyond = "mirror" if edge == "zeros" else "reflection"
        index = extended(index + PADDING, length + 2 * PADDING, beyond) - PADDING
    if edge == "zeros":
        return np.where((index >= 0) & (index < length), index, length)
    if edge == "border":
        return np.clip(index, 0, length - 1)
    if edge == "wrap":
        return index % length
    period = {"mirror": max(2 * length - 2, 1), "reflection": 2 * length}[edge]
    index = index % period
    return np.where(index < length, index, period - index - (edge == "reflection"))


@lru_cache
def _responses(order: int) -> Array:
    """[forward or back, pole, k]: the weight of x[i + k - REACH] in that recursion's value at i."""
    poles, steps = np.array(POLES[order]), np.arange(-REACH, REACH + 1)
    responses = np.empty((2, len(poles), len(steps)))
    response = (steps == 0) * 1.0
    for back, side in enumerate([steps <= 0, steps >= 0]):
        response = response * np.prod((1 - poles) ** 2) if back else response
        for k, pole in enumerate(poles):
            response = responses[back, k] = np.convolve(response, side * pole ** abs(steps), "same")
    return responses


@lru_cache(maxsize=256)
def starting_states(order: int, edge: str, length: int, dtype: DType) -> tuple[Array, Array]:
    """The index and weights of a `Sweep`."""
    responses = _responses(order)
    window = extended(np.arange(-REACH, REACH + 1) + np.array([[-1], [length]]), length, edge)
    elements, places = np.unique(np.append(window, length), return_inverse=True)
    sums = np.zeros((2, len(elements), responses.shape[1]))
    for end, place in enumerate(places[:-1].reshape(2, -1)):
        np.add.at(sums[end], place, responses[end].T)
    sizes = abs(sums[:, :-1]).max(axis=2)
    terms = (sizes > np.finfo(dtype).eps / 16).sum(axis=1).max()
    # The smallest first, which rounds least.
    kept = np.argsort(sizes, axis=1, kind="stable")[:, sizes.shape[1] - terms :]
    weights = np.concatenate([np.take_along_axis(sums, kept[..., None], 1), sums[:, -1:]], axis=1)
    return elements[kept].astype(np.int64, order="C"), weights.astype(dtype, order="C")


def tails(order: int, edge: str, length: int, dtype: DType | None = None) -> Array:
    """[rows, 3]: the coefficients outside an axis, under "zeros" with a fill of 0, or "border".

    Row k - 1 gives the one k pixels out, as weights on the three nearest inside, outermost first.
    The last row is the limit, and follows as soon as this type could not tell the difference.
    """
    # Where the signal is constant, the coefficients are that constant plus a power of each pole.
    # So as many of them as there are unknowns settle the rest, however long the axis is.
    unknowns = len(POLES[order]) + edge.endswith("border")
    return _tails(order, edge, min(length, unknowns), np.dtype(dtype))


@lru_cache
def _tails(order: int, edge: str, length: int, dtype: DType) -> Array:
    window = np.arange(-REACH, REACH + 1) + np.arange(-REACH, length)[:, None]
    reads = extended(window, length, edge)[..., None] == np.arange(length)
    of_elements = np.einsum("k,ike->ie", _responses(order)[-1, -1], reads * 1.0)
    of_elements[0] = np.eye(length)[0] * (edge == "border")
    rows = np.zeros((REACH, 3))
    rows[:, :length] = of_elements[REACH - 1 :: -1] @ np.linalg.inv(of_elements[REACH:])
    rows[-1] *= edge == "border"
    if edge.startswith("padded"):
        rows[PADDING:] = rows[PADDING - 1] * edge.endswith("border")
    matter = np.flatnonzero(abs(rows - rows[-1]).max(axis=1) > np.finfo(dtype).eps / 64)
    rows = np.concatenate([rows[: matter.max(initial=-1) + 1], rows[-1:]])
    rows.flags.writeable = False
    return rows
