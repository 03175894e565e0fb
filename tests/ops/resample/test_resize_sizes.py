"""resize at sizes round the kernels' thresholds, and at extreme ones."""

import tracemalloc

import numpy as np
import pytest

from cann_ops import resize
from cann_ops._core.plan import Method, by_scales
from cann_ops._core.plan.splines import MAX_PREFILTER_LINE as LONGEST_LINE
from tests.cases import covering, label
from tests.ops.resample.resizing import ANTIALIASED, FAMILIES, OPTIONS, check
from tests.reference import _resize as reference
from tests.routes import expecting
from tests.support import CHANNEL_COUNTS, assert_same_bits, guarded, overlapping, random

# The separable kernel's limits, and the entries from which a table is made in pieces.
LONGEST_ROW, TRANSPOSED_ROW, MOST_TAPS, MOST_ENTRIES = 2048, 1024, 64, 65536

every_family = pytest.mark.parametrize("options", FAMILIES, ids=label)
averages = pytest.mark.parametrize("options", [*ANTIALIASED, {"mode": "area"}], ids=label)


def engine_of(mode):
    return expecting("pick" if mode == "nearest" else "separable")


@pytest.mark.kernels
@covering(
    mode=["nearest", "bilinear", "bicubic"],
    dtype=["u1", "f4", "f8"],
    count=[*CHANNEL_COUNTS, 31, 32, 48, 49, 63, 64, 127, 128, 129],
)
def test_counts_of_channels_rows_and_columns(level, rng, mode, dtype, count):
    with engine_of(mode):
        check(random(rng, (30, 7, count), dtype), (37, 5), True, mode=mode)
        check(random(rng, (count, 21), dtype), (30,), mode=mode)
        check(random(rng, (5, 20), dtype), (count, count), mode=mode)
        check(random(rng, (3, count, count), dtype), (4, 9, 20), mode=mode)


@pytest.mark.kernels
@covering(
    mode=["nearest", "bilinear", "area"], length=[TRANSPOSED_ROW // 3, TRANSPOSED_ROW, LONGEST_ROW]
)
def test_rows_round_a_tiles_length(level, rng, mode, length):
    for old, new in (length + 1, 700), (length, length - 1), (300, length + 1), (length + 2, 20):
        with engine_of(mode):
            check(random(rng, (2, old)), (new,), mode=mode)
            check(random(rng, (7, old, 3), "u1"), (9, new), True, mode=mode)


@pytest.mark.kernels
@covering(
    mode=["nearest", "bilinear", "bicubic"],
    old=[(2, 2), (8, 8), (32, 32), (32, 33), (3, 4, 5), (10, 10, 11)],
)
def test_many_tiny_items(level, rng, mode, old):
    new = [length // 2 + 3 for length in old]
    for items in 7, 8, 17:
        with engine_of(mode):
            check(random(rng, (items, *old)), new, mode=mode)
            check(random(rng, (items, *old, 3), "u1"), new, True, mode=mode)


@pytest.mark.kernels
@covering(dtype=["u1", "u2", "f4"], channels=[1, 3], new=[15, 16, 17, 33, 50, 67, 100, 333, 8193])
def test_nearest_by_shuffles(level, rng, dtype, channels, new):
    x = random(rng, (120, 200, channels), dtype)
    expected = x[:, reference.nearest_pixels(200, new, False)]
    for at_end in False, True:
        with expecting("pick"):
            actual = resize(
                guarded(x, at_end, [0, 1, 2]), (120, new), "nearest", channels_last=True
            )
        assert_same_bits(actual, expected)


@pytest.mark.kernels
@covering(averages, taps=[MOST_TAPS // 4, MOST_TAPS // 2, MOST_TAPS, MOST_TAPS**2])
def test_windows_round_the_most_taps(level, rng, options, taps):
    for old in 3 * taps - 1, 3 * taps, 3 * taps + 1:
        check(random(rng, (9, old)), (3,), **options)
        check(random(rng, (old, 5, 3), "u1"), (3, 4), True, **options)


@pytest.mark.kernels
@averages
def test_long_windows_on_every_axis(level, rng, options):
    check(random(rng, (64, 70, 130), "f2"), (1, 2, 2), **options)
    check(random(rng, (40, 64, 40)), (2, 1), True, **options)


@pytest.mark.parametrize("options", [o for o in OPTIONS if o["mode"] != "spline"], ids=label)
def test_shrinking_100000_to_3(rng, options):
    check(random(rng, (2, 100_000)), (3,), **options)
    check(random(rng, (100_000, 2), "f8"), (3, 2), **options)


@pytest.mark.kernels
@every_family
def test_growing_1_to_100000(options):
    for shape in (100_000, 2), (2, 100_000):
        np.testing.assert_allclose(resize([[7.0]], shape, **options), np.full(shape, 7.0), 1e-14)


@pytest.mark.kernels
@pytest.mark.parametrize("old", [LONGEST_LINE, LONGEST_LINE + 1, 100_000])
def test_a_long_spline_follows_a_cubic(old):
    def cubic(p):
        return np.polyval([2, -3, 1, 0.5], p / old)

    for new in 3, 50_001:
        at = (np.arange(new) + 0.5) * old / new - 0.5
        inner = (at > 40) & (at < old - 40)
        actual = resize(cubic(np.arange(old)), (new,), "spline")
        np.testing.assert_allclose(actual[inner], cubic(at[inner]), rtol=0, atol=1e-13)


@pytest.mark.kernels
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_an_axis_too_long_for_64_bit_products(mode):
    x = np.broadcast_to(np.float32([[1], [2]]), (2, 2**47))
    assert (resize(x, (70_001,), mode) == [[1], [2]]).all()


@pytest.mark.kernels
def test_nearest_is_exact_on_an_axis_of_any_length():
    old, new = 2**48 - 1, 60_001
    for first in 0, 31_234, new - 1:
        # A tile of one result, and of the three pixels round the one that it should pick.
        pixel, out = (2 * first + 1) * old // (2 * new), np.empty(1)
        tile = [(first, first + 1)], *[[(pixel - 1, pixel + 2)]] * 2
        job = by_scales(Method("nearest", "border"), 0, (old,), (new,), False, False, tile)
        job.run(np.array([1.0, 2, 3]), None, out)
        assert out == 2


@pytest.mark.kernels
@pytest.mark.parametrize("options", OPTIONS, ids=label)
def test_tables_made_in_pieces(rng, options):
    """The reference is a dense matrix, so the long axis is short in x or in the result."""
    taps = {"nearest": 1, "area": 2, "bilinear": 2}.get(options["mode"], 4)
    x, out = overlapping(random(rng, (5, 9)), (3, MOST_ENTRIES // taps + 70), np.float32)
    with engine_of(options["mode"]) as plans:
        check(x, out.shape, out=out, **options)
    assert plans[0].taps[-1] * out.shape[-1] > MOST_ENTRIES
    if options["mode"] != "spline":
        check(random(rng, (2, MOST_ENTRIES * 2 + 70)), (3,), **options)


@pytest.mark.kernels
@every_family
def test_large_arrays_in_different_orders(rng, options):
    x = np.asfortranarray(random(rng, (30, 40, 50)))
    check(x, (35, 30, 60), **options)
    check(x, (35, 30, 40), **options)
    check(x.T, (6, 90, 100), **options)
    check(x.T, (200, 9, 4), **options)


@covering(
    every_family,
    pytest.mark.parametrize(
        ("old", "new"),
        [
            ((100, 120, 140), (120, 150, 170)),
            ((20, 300, 300), (300, 20, 310)),
            ((4_000_000,), (50,)),
            ((50,), (4_000_000,)),
        ],
        ids=str,
    ),
)
def test_memory(old, new, options):
    x, out = np.ones(old, np.float32), np.empty(new, np.float32)
    tracemalloc.start()
    try:
        resize(x, new, out=out, **options)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak <= max(x.nbytes, out.nbytes) + x.nbytes * (options["mode"] == "spline")
