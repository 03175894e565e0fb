"""Paths of im2col and col2im that only some sizes take, on both sides of each threshold.

The sizes follow the library's constants, so a change to one of those needs a change here.
"""

import numpy as np
import pytest

from cann_ops._core import kernels
from tests.cases import covering
from tests.ops.calls import (
    Col2im,
    Im2col,
    Pack,
)
from tests.routes import calls_of
from tests.support import (
    LAYOUTS,
)

pytestmark = pytest.mark.usefixtures("level")


@pytest.mark.kernels
@pytest.mark.parametrize("over", [0, 1])
@pytest.mark.parametrize(
    ("channels", "windows", "kernel", "geometry", "layout"),
    [
        pytest.param(1, 16384, 3, {"padding": 1}, "dense", id="shifted"),
        pytest.param(1, 16384, 3, {"padding": 1, "stride": 2}, "dense", id="strided"),
        pytest.param(1, 4096, 4, {"stride": 4}, "dense", id="patches"),
        pytest.param(9, 2048, 3, {"padding": 1}, "channels-last", id="channels-last"),
    ],
)
def test_im2col_cuts_rows_of_over_128_kib(channels, windows, kernel, geometry, layout, over):
    width = (windows + over - 1) * geometry.get("stride", 1) + kernel
    width -= 2 * geometry.get("padding", 0)
    call = Im2col((1, channels, kernel + 1, width), kernel, np.float64, **geometry)
    call.verify_into(x=LAYOUTS[layout](call["x"]))


@pytest.mark.kernels
@pytest.mark.parametrize("height", [128, 129, 257])
def test_im2col_cuts_planes_of_over_128_kib(height, threads):
    threads(3)
    Im2col((2, 2, height, 128), 3, np.float64, padding=1).verify_into()
    Im2col((1, 1, 4 * height - 2, 128), 4, np.float64, stride=4, padding=(1, 0)).verify_into()


@pytest.mark.kernels
@pytest.mark.parametrize("width", [511, 512, 513])
def test_rows_and_margins_of_2_kib(width):
    Im2col((1, 2, 3, width), 1, padding=(1, 0)).verify_into()
    Im2col((1, 2, 3, width), 1, padding=(0, width)).verify_into()
    Pack([(3, width), (3, 1), (3, width)], axis=1).verify_into()


@pytest.mark.parametrize(
    ("height", "layout", "out"),
    [
        pytest.param(383, "dense", "dense", id="under 24 MiB"),
        pytest.param(384, "dense", "unaligned", id="24 MiB"),
        pytest.param(384, "channels-last", "dense", id="channels-last"),
        pytest.param(384, "dense", "gaps-between-rows", id="gaps in out"),
        pytest.param(683, "dense", "dense", id="a new result of 32 MiB"),
    ],
)
def test_a_large_im2col_bypasses_the_cache(height, layout, out, threads):
    threads(3)
    call = Im2col((1, 2, height, 512), (1, 3), np.complex128, padding=(0, 1))
    with calls_of(kernels.im2col, "unfold") as calls:
        call.verify_into([out], x=LAYOUTS[layout](call["x"]))
    # A new result of 32 MiB is cleared in the cache as its pages are first touched.
    expected = [False, False] if kernels.level == "portable" else [height == 384, height >= 384]
    assert [streams for *_, streams, _ in calls] == expected


@pytest.mark.kernels
@covering(dtype=[np.float16, np.float64], width=[2047, 2048, 4096, 4097, 8195])
def test_col2im_cuts_rows_of_over_4096_pixels(width, dtype, threads):
    threads(3)
    # The last stride leaves a block with the most room unused between its columns.
    for stride in 1, 2, 3, 300, min(width, 4096) - 1:
        geometry = {"stride": (1, stride), "padding": (1, 3), "dilation": (1, 2)}
        Col2im((1, 2, 3, width), (2, 3), dtype, **geometry).verify_into()


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(2, 64, 64), (2, 65, 64), (8, 8, 64), (9, 8, 64), (700, 2, 3)])
@pytest.mark.parametrize("stride", [1, 2])
def test_col2im_cuts_images_of_over_4096_pixels(shape, stride):
    Col2im((2, *shape), 3, stride=stride, padding=1).verify_into(["dense", "channels-last"])
