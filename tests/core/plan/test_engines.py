"""Every engine, forced on small data, against the float64 reference.

Each draw asserts the plan that it took. An engine is covered by naming, in REQUESTS, functions that
draw the calls it can serve.
"""

import numpy as np
import pytest

from cann_ops._core.plan.explain import ENGINES
from tests.cases import seeded
from tests.core.plan import test_argmax, test_exact, test_halving, test_row_sampler
from tests.ndimage.definition import FUNCTIONS, MODES, assert_agrees, exact, mapped
from tests.ops.calls import BLENDS, EDGES, EDGES_WITH_FILL, PICKS, Resize, Warp
from tests.ops.resample.resizing import OPTIONS
from tests.ops.ways import verify_in_every_way
from tests.reference import converted
from tests.routes import expecting, forcing
from tests.support import (
    FLOATS,
    NON_FINITE,
    NUMBERS,
    REALS,
    assert_same_bits,
    fractions,
    guarded,
    in_any_layout,
    pick,
    random,
    sprinkle,
)

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("level")]

CHANNELS = [(), (1,), (3,), (1, 2), (2, 3), (1, 4), (1, 5), (2, 8), (1, 17), (2, 1, 2)]
WIDEST = [np.dtype(np.int64), np.dtype(np.uint64)]


def some_size(rng, k, shortest=1):
    """Only the last axis gets long enough for several vectors, and it has at least two pixels."""
    return (*rng.integers(shortest, 7, k - 1).tolist(), pick(rng, [2, 3, 5, 8, 16, 17, 35]))


def some_type(rng, mode):
    usual = [np.dtype(np.uint8), np.dtype(np.float32)] * 3
    return pick(rng, usual + (REALS if mode in ("label", "vote") else NUMBERS))


def into_another_type(rng, call):
    given = pick(rng, REALS)
    # Between int64 and uint64, values are picked as bits, as if the type stayed.
    alike = [given, *(WIDEST if given in WIDEST else [])]
    wanted = pick(rng, [dtype for dtype in REALS if dtype not in alike])
    # Past the range of the narrow types, but not so far that nothing else is seen.
    x = rng.choice([-200.25, -3, 0, 1, 77.5, 300], call["x"].shape)
    return call.replace(x=converted(x, given), dtype=wanted)


def some_warp(rng, matrix, old, new, modes, edges=EDGES, converts=False):
    mode, channels = pick(rng, modes), pick(rng, CHANNELS)
    call = Warp((*channels, *old), new, "matrix", some_type(rng, mode), mode)
    call = call.replace(matrix=np.asarray(matrix, float), padding_mode=pick(rng, edges))
    if converts:
        call = into_another_type(rng, call)
    elif call["x"].dtype in FLOATS and mode in ("bilinear", "bicubic", "nearest"):
        call = call.replace(x=sprinkle(rng, call["x"], NON_FINITE, pick(rng, [0, 0.02])))
    fills = [0, 1, rng.integers(0, 2 if call.result_type.kind == "b" else 99, channels).tolist()]
    if call.result_type in FLOATS and not converts:
        fills += [np.nan, -2.5, rng.choice([np.inf, 3], channels).tolist()]
    return call.replace(fill=pick(rng, fills))


def independent(rng, old, new, steps, offsets):
    """A matrix in which each axis of x follows one axis of the result, and the result's size."""
    order = rng.permutation(len(old)) if rng.random() < 0.4 else np.arange(len(old))
    matrix = np.column_stack([np.diag(steps)[:, order], offsets])
    return matrix, old, tuple(np.take(new, order).tolist())


def whole_pixels(rng, overhangs):
    """Shifts, flips, transposes and strides. The last axis never stays as it is."""
    k = pick(rng, [2, 3])
    new, steps = np.array(some_size(rng, k)), rng.choice([1, 1, -1, 2, -3], k)
    before, after = rng.integers(-3 if overhangs else 0, 4, (2, k))
    before[-1] = before[-1] or 1
    span = abs(steps) * (new - 1)
    old = np.maximum(before + span + 1 + after, 1)
    return independent(rng, old.tolist(), new, steps, before + span * (steps < 0))


def scaled_axes(rng):
    """Zooms and shifts, of which at least the last axis's falls between pixels."""
    k = pick(rng, [2, 3])
    old, new = some_size(rng, k), some_size(rng, k)
    steps = rng.choice([1, 1, -1, 0.5, 0.375, 1.25, -2.5], k)
    offsets = fractions(rng, k, -3, 3, pick(rng, [1, 2, 8])) + np.multiply(old, steps < 0)
    offsets[-1] += 0.5 * (offsets[-1] % 1 == 0)
    return independent(rng, old, new, steps, offsets)


def mixing(rng, k):
    """Every entry is an odd number of sixteenths."""
    return np.eye(k, k + 1) + (2 * rng.integers(-5, 5, (k, k + 1)) + 1) / 16


def crop(rng):
    return some_warp(rng, *whole_pixels(rng, overhangs=False), BLENDS + PICKS)


def crop_into_the_fill(rng):
    return some_warp(rng, *whole_pixels(rng, overhangs=True), BLENDS + PICKS, EDGES_WITH_FILL)


def whole_shift(rng):
    return some_warp(rng, *whole_pixels(rng, overhangs=True), BLENDS + PICKS)


def whole_shift_into_another_type(rng):
    return some_warp(rng, *whole_pixels(rng, overhangs=True), BLENDS + PICKS, converts=True)


def nearest_zoom(rng):
    matrix, old, new = scaled_axes(rng)
    matrix[-1, :-1] *= 0.75  # or else rounding might leave every axis as it is
    return some_warp(rng, matrix, old, new, ["nearest"])


def blended_zoom(rng):
    return some_warp(rng, *scaled_axes(rng), BLENDS)


def zoom_into_another_type(rng):
    return some_warp(rng, *scaled_axes(rng), [*BLENDS, "nearest"], converts=True)


def voted_zoom(rng):
    return some_warp(rng, *scaled_axes(rng), ["label", "vote"], converts=rng.random() < 0.3)


def shear(rng):
    k = pick(rng, [2, 3])
    old, new = some_size(rng, k), some_size(rng, k)
    return some_warp(rng, mixing(rng, k), old, new, BLENDS + PICKS, converts=rng.random() < 0.3)


def some_resize(rng, options, converts=False, changes=True, channels=CHANNELS):
    """If anything changes, the last axis does, and not by a whole factor."""
    k = pick(rng, [1, 2, 3])
    old, new = (*some_size(rng, k)[:-1], pick(rng, [5, 7, 17, 35])), some_size(rng, k)
    new = (*new[:-1], new[-1] + (new[-1] % old[-1] == 0)) if changes else old
    call = Resize((*pick(rng, channels), *old), new, some_type(rng, options["mode"]), **options)
    return into_another_type(rng, call) if converts else call


def resize_to_the_same_size(rng):
    return some_resize(rng, pick(rng, OPTIONS), changes=False)


def nearest_resize(rng):
    return some_resize(rng, {"mode": "nearest", "align_corners": rng.random() < 0.5})


def blended_resize(rng):
    return some_resize(rng, pick(rng, [each for each in OPTIONS if each["mode"] != "nearest"]))


def resize_into_another_type(rng):
    return some_resize(rng, pick(rng, OPTIONS), converts=True)


def voted_resize(rng):
    """The reference takes a point at a time, so this one is tiny."""
    k = pick(rng, [1, 2, 3])
    old, new = rng.integers(1, 12 // k + 1, (2, k)).tolist()
    shape, dtype = (*pick(rng, CHANNELS[:4]), *old), some_type(rng, "vote")
    return Resize(shape, new, dtype, "vote", align_corners=rng.random() < 0.5)


def resize_by_majority(rng):
    return some_resize(rng, {"mode": "vote", "antialias": True}, converts=rng.random() < 0.3)


def image_bytes(rng, make):
    """Two spatial axes of uint8, with at least one blended."""
    while True:
        call = make(rng)
        x = call["x"]
        call = call.replace(x=random(rng, x.shape, np.uint8))
        if len(call["output_shape"]) == 2 and call["mode"] != "spline":
            return call


def resize_of_bytes(rng):
    call = image_bytes(rng, blended_resize)
    is_windowed = call.arguments.get("antialias") or call["mode"] == "lanczos"
    return call.replace(align_corners=False) if is_windowed else call


def zoom_of_bytes(rng):
    call = image_bytes(rng, blended_zoom)
    steps = np.abs(call["matrix"][:, :2]).sum(axis=1) * rng.choice([1, -1], 2)
    offsets = fractions(rng, 2, -3, 3, 8) + np.multiply(call["x"].shape[-2:], steps < 0)
    return call.replace(
        matrix=np.column_stack([np.diag(steps), offsets + 1 / 16]),
        padding_mode=pick(rng, ["zeros", "border", "extent"][: 2 + (call["mode"] == "bilinear")]),
        fill=pick(rng, [0, 255, 90]),
    )


ZOOMS = [blended_zoom, zoom_into_another_type, whole_shift_into_another_type]
REQUESTS = {
    "copy": [crop, crop_into_the_fill, resize_to_the_same_size],
    "pick": [whole_shift, nearest_zoom, nearest_resize],
    "separable": [*ZOOMS, blended_resize, resize_into_another_type],
    "sampler": [*ZOOMS, whole_shift, nearest_zoom, voted_zoom, shear, voted_resize],
    "majority": [resize_by_majority],
    "byte separable": [resize_of_bytes, zoom_of_bytes],
}
# These serve only some layouts, so they have files of their own.
BY_LAYOUT = {"row sampler": test_row_sampler, "halving": test_halving}
OWN_ENTRY = dict.fromkeys(["correlation", "byte pass", "exact labels"], test_exact)
OWN_ENTRY["argmax"] = test_argmax
# Whole positions need no spline, and so no prefilter.
UNFILTERED = [
    crop,
    crop_into_the_fill,
    whole_shift,
    whole_shift_into_another_type,
    resize_to_the_same_size,
]


def test_every_engine_has_requests():
    assert {*REQUESTS, *BY_LAYOUT, *OWN_ENTRY} == set(ENGINES) and all(REQUESTS.values())


@pytest.mark.parametrize(
    ("engine", "draw"), [(engine, draw) for engine, draws in REQUESTS.items() for draw in draws]
)
@seeded(30)
def test_an_engine_gives_the_reference(engine, draw, threads, rng):
    threads(pick(rng, [1, 2, 3]))
    call = draw(rng)
    with forcing(engine) as plans:
        verify_in_every_way(rng, call)
    prefilters = call["mode"] == "spline" and draw not in UNFILTERED
    assert {plan.prefilters for plan in plans} == {prefilters}


@pytest.mark.parametrize("engine", ["copy", "pick", "sampler"])
@seeded(30)
def test_whole_positions_keep_every_bit_in_any_mode(engine, rng):
    call = crop_into_the_fill(rng)
    with forcing(engine):
        assert_same_bits(call.run(), call.replace(mode="nearest").define())


@pytest.mark.parametrize("engine", ["separable", "sampler"])
@pytest.mark.parametrize("edge", EDGES)
@seeded(4)
def test_the_prefilter_before_an_engine(engine, edge, rng):
    call = some_warp(rng, *scaled_axes(rng), ["spline"], [edge])
    with forcing(engine) as plans:
        verify_in_every_way(rng, call)
    assert all(plan.prefilters for plan in plans)


@pytest.mark.parametrize("mode", BLENDS + PICKS)
@seeded(12)
def test_a_volumes_planes_are_sliced_and_sampled_as_images(mode, threads, rng):
    threads(pick(rng, [1, 2, 3]))
    old, new = np.array(some_size(rng, 3)), np.array(some_size(rng, 3))
    step, before = pick(rng, [1, 1, -1, 2]), rng.integers(3)
    span = abs(step) * (new[0] - 1)
    old[0] = before + span + rng.integers(1, 3)
    matrix = np.zeros((3, 4))
    matrix[0, [0, 3]], matrix[1:, 1:] = (step, before + span * (step < 0)), mixing(rng, 2)
    rows, columns = rng.permutation(3), rng.permutation(3)
    geometry = matrix[rows][:, [*columns, 3]], old[rows].tolist(), new[columns].tolist()
    call = some_warp(rng, *geometry, [mode], converts=rng.random() < 0.2)
    with expecting("sampler", preferred="copy") as plans:
        verify_in_every_way(rng, call)
    for plan in plans:
        roles = [role for role in plan.axes if role != "identity"]
        assert roles == ["mixed" if row else "slice" for row in rows]
        assert plan.prefilters == (mode == "spline")


def check_affine_transform(rng, matrix, offset, old, new, order, modes=MODES):
    """Return whether a spline was to be prefiltered."""
    x = random(rng, old, pick(rng, ["u1", "i2", "u4", "f4", "f8", "c8"]))
    x = x * 50 if x.dtype.kind in "fc" else x
    prefilter = rng.random() < 0.7
    options = {"order": order, "mode": pick(rng, modes), "cval": pick(rng, [0, 7])}
    expected = exact(x, mapped(matrix, offset, new), prefilter=prefilter, **options)
    for given in in_any_layout(rng, x), guarded(x, rng.random() < 0.5, rng.permutation(x.ndim)):
        result = FUNCTIONS["affine_transform"](
            given, matrix, offset, new, prefilter=prefilter, **options
        )
        assert_agrees(result, expected, x, options["cval"])
    return order > 1 and prefilter


@pytest.mark.parametrize("engine", ["copy", "pick", "separable", "sampler"])
@seeded(24)
def test_ndimage_takes_an_engine(engine, rng):
    order, modes = pick(rng, range(2 if engine in ("copy", "pick") else 6)), MODES
    if engine == "sampler":
        k = pick(rng, [2, 3])
        matrix, old, new = mixing(rng, k), some_size(rng, k), some_size(rng, k)
    elif engine == "separable":
        (matrix, old, new), order = scaled_axes(rng), max(order, 1)
    else:
        matrix, old, new = whole_pixels(rng, overhangs=True)
        modes = ["constant", "grid-constant"] if engine == "copy" else MODES
    with forcing(engine) as plans:
        prefilters = check_affine_transform(
            rng, matrix[:, :-1], matrix[:, -1], old, new, order, modes
        )
    assert {plan.prefilters for plan in plans} == {prefilters}


@pytest.mark.parametrize("order", range(6))
@seeded(8)
def test_ndimage_applies_tables_and_then_samples_above_rank_3(order, rng):
    rank, mixed = pick(rng, [4, 4, 5]), pick(rng, [2, 3])
    matrix = np.diag(rng.choice([0.75, -0.5, 1.25], rank))
    matrix[:mixed, :mixed] = mixing(rng, mixed)[:, :-1]
    rows, columns = rng.permutation(rank), rng.permutation(rank)
    old, new = rng.integers(2, 5, (2, rank)).tolist()
    matrix, offset = matrix[rows][:, columns], fractions(rng, rank, -1, 2, 4)
    with expecting("sampler") as plans:
        prefilters = check_affine_transform(rng, matrix, offset, old, new, order)
    for plan in plans:
        assert list(plan.axes[:rank]) == ["mixed" if row < mixed else "table" for row in rows]
        assert plan.prefilters == prefilters
