"""The constants of the B-spline prefilter, which depend on no array."""

from typing import Any

import numpy as np

from ..contracts import Array

# For each order, the roots inside the unit circle of the sampled B-spline's z-transform.
POLES = {
    2: (-0.171572875253809902,),
    3: (-0.267949192431122706,),
    4: (-0.361341225900220177, -0.0137254292973391214),
    5: (-0.430575347099973792, -0.0430962882032646538),
}


def responses(order: int, reach: int) -> Array:
    """[causal or anticausal, pole, k]: the weight of x[i + k - reach] in that recursion at i."""
    poles, steps = np.array(POLES[order]), np.arange(-reach, reach + 1)
    found = np.empty((2, len(poles), len(steps)))
    response = (steps == 0) * 1.0
    for back, side in enumerate([steps <= 0, steps >= 0]):
        response = response * np.prod((1 - poles) ** 2) if back else response
        for k, pole in enumerate(poles):
            response = found[back, k] = np.convolve(response, side * pole ** abs(steps), "same")
    return found


def extrapolation(
    responses: Array, elements: Array, length: int, clamps: bool, padding: int, dtype: np.dtype[Any]
) -> Array:
    """[rows, 3]: the coefficients outside an axis, under a fill of 0 or a clamped border.

    Row k - 1 gives the coefficient k pixels out, as weights on the three nearest inside, outermost
    first. The last row is the limit; rows that `dtype` cannot tell from it are omitted. `elements`
    gives the input index at each position, starting 2 * reach before the axis.
    """
    reach = responses.shape[-1] // 2
    windows = np.arange(2 * reach + 1) + np.arange(reach + length)[:, None]
    reads = elements[windows][..., None] == np.arange(length)
    of_elements = np.einsum("k,ike->ie", responses[-1, -1], reads * 1.0)
    of_elements[0] = np.eye(length)[0] * clamps
    rows = np.zeros((reach, 3))
    rows[:, :length] = of_elements[reach - 1 :: -1] @ np.linalg.inv(of_elements[reach:])
    rows[-1] *= clamps
    if padding:
        rows[padding:] = rows[padding - 1] * clamps
    matter = np.flatnonzero(abs(rows - rows[-1]).max(axis=1) > np.finfo(dtype).eps / 64)
    return np.concatenate([rows[: matter.max(initial=-1) + 1], rows[-1:]])
