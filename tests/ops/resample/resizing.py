"""What the tests of resize share."""

import numpy as np

from tests.ops.calls import Resize

ANTIALIASED = [{"mode": mode, "antialias": True} for mode in ("bilinear", "bicubic", "lanczos")]
_WITH_POSITIONS = [{"mode": m} for m in ("bilinear", "bicubic", "nearest", "spline", "lanczos")]
# Every set of options but the vote's.
OPTIONS = [
    *_WITH_POSITIONS,
    *ANTIALIASED,
    {"mode": "area"},
    {"mode": "area", "antialias": True},
    *({**options, "align_corners": True} for options in _WITH_POSITIONS + ANTIALIASED),
]
FAMILIES = OPTIONS[:10]


def check(x, output_shape, channels_last=False, dtype=None, out=None, **options):
    """Resize this very array, compare with the definition, and return the result."""
    planar = np.moveaxis(x.copy(), -1, 0) if channels_last else x.copy()
    call = Resize((), output_shape).replace(x=planar, **options)
    call = call if dtype is None else call.replace(dtype=dtype)
    result = call.run(x=x, channels_last=channels_last, out=out)
    call.check(np.moveaxis(result, -1, 0) if channels_last else result)
    return result
