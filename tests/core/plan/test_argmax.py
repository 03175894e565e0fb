"""resize_argmax and its engine."""

import tracemalloc

import numpy as np
import pytest

from cann_ops import Format, Tensor, resize, resize_argmax
from tests import reference
from tests.cases import seeded
from tests.routes import expecting, tracing
from tests.support import (
    NON_FINITE,
    REALS,
    guarded,
    in_any_layout,
    overlapping,
    pick,
    poisoned,
    random,
    sprinkle,
)

pytestmark = pytest.mark.kernels


def draw(rng):
    """The leading axes, ending in the classes, and the old and new lengths."""
    dims = pick(rng, [1, 2, 2, 3])
    lengths = [[1, 2, 9, 300, 700], [1, 2, 3, 8, 17, 40, 150], [1, 2, 5, 9, 20]][dims - 1]
    leading = (*pick(rng, [(), (), (2,), (17,)][: 5 - dims]), pick(rng, [1, 2, 3, 5, 19]))
    return leading, tuple(rng.choice(lengths, dims).tolist()), tuple(rng.choice(lengths, dims))


@pytest.mark.parametrize("dtype", REALS, ids=str)
@seeded(12)
def test_it_is_the_argmax_of_resize(dtype, level, threads, rng):
    threads(pick(rng, [1, 2, 3]))
    leading, old, new = draw(rng)
    x = random(rng, leading + old, dtype)
    if dtype.kind not in "biu":
        x = pick(rng, [x, (x > 0).astype(dtype), sprinkle(rng, x, NON_FINITE, 0.05)])
    x, options = guarded(x, rng.random() < 0.5, range(x.ndim)), {"channels_last": False}
    options["align_corners"] = rng.random() < 0.3
    resized = resize(x, new, **options)
    expected = (resized if dtype.kind in "biu" else resized.astype(float)).argmax(len(leading) - 1)
    out = guarded(poisoned(expected.shape, np.uint8), True, range(expected.ndim))
    with tracing() as plans:
        assert resize_argmax(x, new, out=out, **options) is out
    assert plans[-1].engine == "argmax" if plans else old == new and dtype.itemsize == 8
    np.testing.assert_array_equal(out, expected)


@seeded(60)
def test_any_layout_gives_the_references_largest_class(level, rng):
    leading, old, new = draw(rng)
    x, last, axis = random(rng, leading + old), rng.random() < 0.5, len(leading) - 1
    given = in_any_layout(rng, np.moveaxis(x, axis, -1) if last else x, rng.random() < 0.2)
    out = in_any_layout(rng, poisoned(leading[:-1] + new, np.uint8))
    with expecting("argmax"):
        resize_argmax(given, new, channels_last=last, out=out)
    exact = reference.resize(x, new)
    chosen = np.take_along_axis(exact, np.expand_dims(out, axis), axis)
    assert (chosen > exact.max(axis, keepdims=True) - 1e-5).all()


@pytest.mark.parametrize(("classes", "dtype"), [(256, "u1"), (257, "u2"), (65537, "u4")])
def test_the_result_has_the_smallest_type(classes, dtype):
    scores = np.zeros((classes, 1, 2), np.float32)
    scores[-1, 0, 1] = 1
    result = resize_argmax(scores, (1, 4), channels_last=False)
    assert result.dtype == dtype and result.tolist() == [[0, *[classes - 1] * 3]]


@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_the_resized_scores_are_never_held(dtype, rng):
    scores = random(rng, (40, 20, 20), dtype)
    tracemalloc.start()
    try:
        result = resize_argmax(scores, (500, 600))
        assert tracemalloc.get_traced_memory()[1] < 5 << 20
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(result, resize(scores, (500, 600)).argmax(0))


@pytest.mark.parametrize(
    ("shape", "new"),
    [
        ((21, 256, 512), (512, 512)),
        ((21, 512, 256), (512, 400)),
        ((21, 400, 400), (400, 400)),
        ((150, 2, 128, 128), (2, 128, 256)),
        ((2, 100, 100), (2, 4200)),
    ],
)
def test_bytes_in_several_tiles(shape, new, rng):
    scores = random(rng, shape, np.uint8)
    np.testing.assert_array_equal(resize_argmax(scores, new), resize(scores, new).argmax(0))


def test_large_integers_that_are_not_resized_stay_apart():
    assert resize_argmax([[2**60] * 5, [2**60 + 1] * 5], (5,)).tolist() == [1] * 5


def test_tensors_empty_arrays_and_an_output_over_the_input(rng):
    x = random(rng, (2, 6, 7, 5))
    expected = resize(x.transpose(0, 3, 1, 2), (9, 8)).argmax(1)
    result = resize_argmax(Tensor.from_numpy(x, Format.NHWC), (9, 8))
    np.testing.assert_array_equal(result.numpy(), expected)
    given, out = overlapping(x, expected.shape, np.uint8)
    resize_argmax(given, (9, 8), channels_last=True, out=out)
    np.testing.assert_array_equal(out, expected)
    assert resize_argmax(x[:0], (3, 4)).shape == (0, 3, 4)
    assert resize_argmax(x, (0, 4)).shape == (2, 0, 4)


@pytest.mark.parametrize(
    ("scores", "options", "error", "message"),
    [
        (np.ones((6, 6)), {}, ValueError, "at least one class"),
        (np.ones((0, 6, 6)), {}, ValueError, "at least one class"),
        (np.ones((3, 0, 6)), {}, ValueError, "spatial axes"),
        (np.ones((9, 6, 3)), {}, ValueError, "two readings"),
        (np.ones((3, 6, 6), complex), {}, TypeError, "scores must hold"),
        (np.ma.masked_equal(np.ones((3, 6, 6)), 1), {}, ValueError, "filled"),
        (np.ones((3, 6, 6)), {"align_corners": "no"}, TypeError, "align_corners"),
        (np.ones((300, 6, 6)), {}, TypeError, "uint16"),
        (np.ones((2, 3, 6, 6)), {}, ValueError, "out must have shape"),
    ],
)
def test_bad_arguments_write_nothing(scores, options, error, message):
    out = np.full((4, 4), 7, np.uint8)
    with pytest.raises(error, match=message):
        resize_argmax(scores, (4, 4), out=out, **options)
    assert (out == 7).all()
