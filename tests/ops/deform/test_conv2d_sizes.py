"""Paths of deformable convolution that only some sizes take, on both sides of each threshold.

The sizes follow the library's constants, so a change to one of those needs a change here.
"""

import numpy as np
import pytest

from cann_ops._core import kernels
from tests import reference
from tests.cases import covering
from tests.ops.calls import (
    Deform,
    DeformBackward,
    DeformLayer,
)
from tests.routes import calls_of
from tests.support import (
    assert_close,
    assert_nothing_written_around,
    place,
    poisoned,
)

pytestmark = pytest.mark.usefixtures("level")


@pytest.mark.parametrize(("length", "shift"), [(2**23, 0.5), (2**23 + 1, 0.125)])
def test_offsets_are_added_in_float64_beyond_2_to_the_23_pixels(length, shift):
    x = np.zeros((1, 1, 1, length), np.float32)
    x[..., -2:] = 8, 16
    offset = np.float32([0, 0, shift, shift]).reshape(1, 2, 1, 2)
    Deform((1, 1, 1, 2), 1, (1, 1)).replace(x=x, offset=offset, stride=length - 2).verify()


def verify_with_columns(call):
    geometry = call["weight"].shape[2:], 1, 0, 1
    exact = reference.deform_columns(call["x"], call["offset"], *geometry, call["mask"])
    eps, x, _, mask = call.sizes()
    columns = place(poisoned(exact.shape, call["x"].dtype))
    call.verify()
    call.verify_into(columns_out=columns)
    assert_close(columns, exact, 8 * eps * x * mask)
    assert_nothing_written_around(columns)


@pytest.mark.kernels
@covering(band=[288, 289, 577], depthwise=[False, True], stride=[1, 4])
def test_a_band_is_sampled_288_channels_at_a_time(band, depthwise, stride, threads):
    threads(3)
    outputs, groups = (2 * band, 2 * band) if depthwise else (6, 2)
    for dtype in np.float16, np.float64:
        call = Deform((2, 2 * band, 4, 8), outputs, (1, 2), dtype, groups, 2, stride=stride)
        if stride == 1:
            verify_with_columns(call)
        else:
            call.verify()


@pytest.mark.kernels
@pytest.mark.parametrize("outputs", [512, 513, 1025])
@pytest.mark.parametrize("count", [1, 7])
def test_a_task_has_at_most_512_outputs(outputs, count, threads):
    threads(count)
    for dtype in np.float32, np.float64:
        verify_with_columns(Deform((1, 18, 5, 7), 2 * outputs, (2, 2), dtype, groups=2))
    DeformLayer((1, 3, 11, 11), outputs, (2, 2)).verify()


@pytest.mark.kernels
@covering(
    make=[Deform, DeformLayer, DeformBackward],
    width=[16, 17],
    dtype=[np.float16, np.float32, np.float64],
)
def test_x_is_repacked_from_one_sample_in_four_pixels(make, width, dtype):
    for channels, groups in (9, 1), (40, 2), (33, 33):
        make((2, channels, 8, width), 2 * groups, (2, 2), dtype, groups, stride=4).verify()
    call = Deform((2, 40, 8, width), 4, (2, 2), dtype, stride=4)
    with calls_of(kernels.deform, "convolve_all") as calls:
        call.run()
    assert [np.shares_memory(x, call["x"]) for x, *_ in calls] == [width == 17]


@pytest.mark.kernels
@pytest.mark.parametrize("channels", [24, 40, 47, 48, 49, 64, 72, 80, 97, 120])
def test_gradients_in_bands_of_every_width(channels, threads):
    threads(1)
    DeformBackward((1, channels, 5, 6), 5, padding=1).verify()


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("channels", "outputs", "pixels"),
    [
        pytest.param(3, 1365, 97, id="outputs of a whole tile"),
        pytest.param(3, 1366, 97, id="outputs of a shorter tile"),
        pytest.param(1365, 3, 97, id="channels of a whole tile"),
        pytest.param(1366, 3, 97, id="channels of a shorter tile"),
        pytest.param(1, 2**17 + 1, 2, id="more than fit one pixel"),
        pytest.param(511, 256, 5, id="weights of one task"),
        pytest.param(513, 256, 5, id="weights of two tasks"),
    ],
)
def test_a_tile_of_gradients_has_at_most_1_mib(channels, outputs, pixels, threads):
    threads(1)
    DeformBackward((1, channels, 1, pixels), outputs, (1, 1), np.float64).verify()
