"""What the tests of resize share."""

import numpy as np

import cann_ops
from tests.reference import _resize as reference
from tests.support import assert_close, epsilon, largest

ANTIALIASED = [{"mode": mode, "antialias": True} for mode in ("bilinear", "bicubic")]
_WITH_POSITIONS = [{"mode": mode} for mode in ("bilinear", "bicubic", "nearest", "spline")]
# Every set of options but the vote's.
OPTIONS = [
    *_WITH_POSITIONS,
    *ANTIALIASED,
    {"mode": "area"},
    {"mode": "area", "antialias": True},
    *({**options, "align_corners": True} for options in _WITH_POSITIONS + ANTIALIASED),
]
FAMILIES = OPTIONS[:8]


def label(options):
    return "-".join(value if key == "mode" else key for key, value in options.items())


def assert_rounded(actual, exact, error):
    """As assert_close, for results that saturate or are complex too."""
    if actual.dtype.kind == "c":
        assert_close(actual.real, exact.real, error)
        assert_close(actual.imag, exact.imag, error)
    elif actual.dtype.kind == "b":
        assert_close(actual.view(np.uint8), np.clip(exact, 0, 1), error)
    elif actual.dtype.kind in "iu":
        info = np.iinfo(actual.dtype)
        assert_close(actual, np.clip(exact, float(info.min), float(info.max)), error)
    else:
        assert_close(actual, exact, error)


def check(x, output_shape, channels_last=False, dtype=None, out=None, **options):
    """Resize, compare with the definition, and return the result."""
    given = np.moveaxis(x.copy(), -1, 0) if channels_last else x.copy()
    actual = cann_ops.resize(
        x, output_shape, channels_last=channels_last, dtype=dtype, out=out, **options
    )
    assert actual.dtype == (x.dtype.newbyteorder("=") if dtype is None else dtype)
    exact = reference.resize(given, output_shape, **options)
    # A position is rounded in proportion to its size, which shows only in float64.
    longest = max(given.shape[-len(output_shape) :])
    share = 32 * epsilon(given.real.dtype) + 16 * longest * np.finfo(float).eps
    error = share * max(largest(given.real), largest(np.imag(given)))
    assert_rounded(np.moveaxis(actual, -1, 0) if channels_last else actual, exact, error)
    return actual
