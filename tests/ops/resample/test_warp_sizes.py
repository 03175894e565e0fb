"""Paths of warp that only some sizes take, on both sides of each threshold.

The sizes follow the library's constants, so a change to one of those needs a change here.
"""

import numpy as np
import pytest

from tests.cases import covering
from tests.ops.calls import (
    Warp,
)
from tests.routes import forcing
from tests.support import (
    assert_close,
)

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("level")]


@covering(source=Warp.SOURCES, size=[(12, 257), (13, 257), (2, 25, 513)])
def test_a_warp_knows_its_place_in_each_band(source, size, threads):
    threads(3)
    with forcing("sampler"):
        Warp(size, size, source).verify_into()


@pytest.mark.parametrize("points", [(7, 300), (16, 129), (17, 129), (64, 33), (417, 17)], ids=str)
def test_a_warps_transposed_field_is_read_in_square_tiles(points, threads):
    threads(3)
    for source in "displacement", "both", "coordinates":
        call = Warp((2, *points), points, source)
        call.map(np.asfortranarray, ["displacement", "coordinates"]).verify_into()


@pytest.mark.parametrize(("length", "error"), [(2048, 1e-4), (2049, 1e-6)])
def test_displacements_are_added_in_float64_beyond_2048_pixels(length, error):
    # A triangle wave of slope 1, so that an error in position is the same error in value.
    call = Warp((1, length), (1, length), "displacement")
    field = np.random.default_rng(0).uniform(-1, 1, (2, 1, length)).astype(np.float32)
    call = call.replace(x=np.float32([np.arange(length) % 2]), displacement=field)
    assert_close(call.run(), call.define(), error)
