"""Which engine the planner chooses, and how little Python a call runs."""

import doctest
import sys

import numpy as np
import pytest

from cann_ops import ndimage, resize, warp
from cann_ops._core.plan import explain
from cann_ops._core.plan.explain import tracing

IMAGE, VOLUME = np.ones((400, 400), np.float32), np.ones((40, 40, 40), np.float32)
SMALL, BYTES = IMAGE[:20, :20], np.ones((3, 60, 60), np.uint8)
SCALE, SHEAR, SHIFT = [[0.9, 0, 0], [0, 0.9, 0]], [[1, 0.1, 0], [0, 1, 0]], [[1, 0, 5], [0, -1, 99]]
IN_PLANES = [[1, 0, 0, 0], [0, 0.9, 0.2, 0], [0, -0.2, 0.9, 0]]
MIXED = "sampler in float32: mixed of 2 taps, mixed of 2 taps"


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: warp(IMAGE, matrix=SHEAR), f"row {MIXED}"),
        (lambda: warp(IMAGE[:, :95], matrix=SHEAR), MIXED),
        (lambda: warp(IMAGE[:, :96], matrix=SHEAR), f"row {MIXED}"),
        (lambda: warp(IMAGE[:, ::2], matrix=SHEAR), MIXED),
        (lambda: warp(BYTES[0], matrix=SHEAR), MIXED.replace("float32", "integers")),
        (lambda: warp(BYTES[0], matrix=SHEAR, dtype="f4"), MIXED),
        (
            lambda: warp(BYTES[0], matrix=SCALE, output_shape=(400, 400)),
            "byte separable in integers: table of 2 taps, table of 2 taps",
        ),
        (
            lambda: resize(BYTES, (20, 60), "area"),
            "byte separable in integers: identity, table of 3 taps, table of 1 tap",
        ),
        (
            lambda: resize(BYTES, (2, 20, 60), "area"),
            "separable in float32: table of 2 taps, table of 3 taps, identity",
        ),
        (
            lambda: resize(np.ones((2, 64), "u2"), (1, 32)),
            "halving: table of 2 taps, table of 2 taps",
        ),
        (
            lambda: resize(np.ones((2, 62), "u2"), (1, 31)),
            "separable in float32: table of 2 taps, table of 2 taps",
        ),
        (
            lambda: ndimage.zoom(BYTES[0], 0.5, order=1),
            "separable in float64: table of 2 taps, table of 2 taps",
        ),
        (lambda: warp(SMALL, matrix=SCALE), MIXED),
        (lambda: warp(IMAGE, matrix=SCALE, mode="vote"), MIXED),
        (lambda: warp(IMAGE, matrix=[[np.nan, 0, 0], [0, 0.9, 0]]), f"row {MIXED}"),
        (
            lambda: warp(IMAGE, matrix=SCALE),
            "separable in float32: table of 2 taps, table of 2 taps",
        ),
        (lambda: warp(IMAGE, matrix=SHIFT, mode="spline"), "copy: slice, slice"),
        (
            lambda: warp(IMAGE, matrix=SHIFT, padding_mode="wrap"),
            "pick: table of 1 tap, table of 1 tap",
        ),
        (lambda: warp(SMALL, matrix=SHIFT), "sampler in float32: mixed of 1 tap, mixed of 1 tap"),
        (
            lambda: warp(VOLUME, matrix=IN_PLANES, mode="spline", dtype="f8"),
            "prefilter, then sampler in float64: slice, mixed of 4 taps, mixed of 4 taps",
        ),
        (lambda: resize(BYTES, (60, 60)), "copy: identity, identity, identity"),
        (lambda: resize(BYTES, (60, 7), "nearest"), "pick: identity, identity, table of 1 tap"),
        (
            lambda: resize(BYTES, (20, 60), "area", dtype="i4"),
            "separable in float64: identity, table of 3 taps, identity",
        ),
        (
            lambda: resize(BYTES, (20,), "vote", antialias=True),
            "majority: identity, identity, table of 3 taps",
        ),
        (lambda: resize(SMALL, (7, 7), "vote"), MIXED),
        (lambda: ndimage.shift(SMALL, (2, 0)), "copy: slice, identity"),
        (lambda: ndimage.rotate(SMALL, 90), "copy: identity, slice"),
        (
            lambda: ndimage.zoom(SMALL, (1, 2)),
            "prefilter, then separable in float64: identity, table of 4 taps",
        ),
        (
            lambda: ndimage.affine_transform(
                VOLUME[:4, :4, :4, None], np.diag([0.5, 1, 1, 1]) + np.diag([0, 0.3, 0], 1), order=1
            ),
            "sampler in float64: table of 2 taps, mixed of 2 taps, mixed of 2 taps, slice",
        ),
    ],
)
def test_the_plan_of_a_call(call, expected):
    with tracing() as plans:
        call()
    assert [str(plan) for plan in plans] == [expected]


@pytest.mark.parametrize(
    ("matrix", "mode", "below", "enough", "plan"),
    [
        (SHIFT, "bilinear", (128, 255), (128, 256), "copy: slice, slice"),
        (SCALE, "nearest", (512, 1023), (512, 1024), "pick: "),
        (SCALE, "bilinear", (256, 511), (256, 512), "separable"),
        (SCALE, "bicubic", (128, 255), (128, 256), "separable"),
        (SCALE, "bicubic", (32, 4096), (33, 4096), "separable"),
        (IN_PLANES, "vote", (32, 32, 31), (32, 32, 32), "sampler in float32: slice"),
    ],
)
def test_the_size_at_which_a_shortcut_starts(matrix, mode, below, enough, plan):
    with tracing() as plans:
        for size in below, enough:
            warp(IMAGE if len(size) == 2 else VOLUME, matrix=matrix, output_shape=size, mode=mode)
    assert plans[0].engine.endswith("sampler") and set(plans[0].axes) == {"mixed"}
    assert str(plans[1]).startswith(plan)


def test_explain():
    assert doctest.testmod(explain) == (0, 2)


def test_a_preferred_engine_ends_with_its_block():
    with tracing() as outer:
        with tracing("separable") as inner:
            warp(SMALL, matrix=SCALE)
        warp(SMALL, matrix=SCALE)
    assert [inner[0].engine, *[plan.engine for plan in outer]] == ["separable", "sampler"]


@pytest.mark.parametrize(
    "call",
    [
        lambda: warp(SMALL, matrix=SHEAR),
        lambda: warp(IMAGE, matrix=SHIFT, fill=-1),
        lambda: warp(IMAGE, matrix=np.eye(3) + 0.01, mode="spline", fill=0.5, out=IMAGE.copy()),
        lambda: warp(BYTES, matrix=SCALE, fill=[1, 2, 3], output_shape=[300, 300]),
        lambda: warp(VOLUME, displacement=VOLUME[None].repeat(3, 0), mode="vote"),
        lambda: resize(BYTES, (33, 21), "bicubic", antialias=True),
    ],
)
def test_a_call_enters_at_most_six_python_functions(call):
    call()
    entered = []
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code.co_name))
    try:
        call()
    finally:
        sys.setprofile(None)
    assert 1 < len(entered) <= 1 + 6, entered
