"""Random calls of scipy.ndimage, on the kinds of input where two implementations part ways."""

from functools import partial

import numpy as np
from scipy import ndimage

from tests.ndimage.definition import MODES
from tests.support import IS_X86_64
from tests.switch.promise import Drawn, assert_close, pick, shape_of, spoil

NAMES = ["affine_transform", "map_coordinates", "rotate", "shift", "zoom"] * 2
NAMES += ["spline_filter", "spline_filter1d", "gaussian_filter", "gaussian_filter1d"]
TYPES = "f4 f4 f4 f8 f8 f8 u1 u1 i2 u2 i1 i4 u4 i8 u8 ? c8 c16 >f4 >i2".split()  # noqa: SIM905
# SciPy itself may crash on a position that is not finite, or run out of memory.
BAD_GEOMETRY = ["x", -1, 2.5, [], [[1]], [1, 2, 3, 4, 5], object()]
BAD = [*BAD_GEOMETRY, None, 7, np.nan, 1j, 2**70]


def _data(rng, shape, dtype):
    kind = pick(rng, *["noise"] * 5, "flat", "labels", "tiny", "huge", "holes")
    if dtype.kind == "b":
        return ((rng.random(shape) < 0.7) * pick(rng, 1, 255)).astype("u1").view(bool), "mask"
    if kind == "flat":
        return np.full(shape, 10, dtype), kind
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        top = {"huge": limits.max, "labels": 4}.get(kind, min(limits.max, 30000))
        return rng.integers(max(limits.min, -top), top, shape, dtype.name).astype(dtype), kind
    x, limits = rng.standard_normal(shape), np.finfo(dtype)
    x = x + 1j * rng.standard_normal(shape) if dtype.kind == "c" else x
    x = {"tiny": x * float(limits.tiny) * pick(rng, 100, 0.01), "labels": x.round()}.get(
        kind, x * 99
    )
    if kind in ("huge", "holes"):
        values = [limits.min, 1e30, 1e14] if kind == "huge" else [np.nan, np.inf, -np.inf]
        x = spoil(rng, x, values)
    return x.astype(dtype), kind


def _laid_out(rng, x):
    layout = pick(rng, "C", "C", "F", "reversed", "sparse")
    if layout == "sparse":
        return np.repeat(x, 2, -1)[..., ::2]
    return np.flip(np.flip(x).copy()) if layout == "reversed" else x.copy(layout[0])


def _numbers(rng, size, scale):
    """Often round ones, whose sums fall on ties and on edges, or a rounding error beside them."""
    step = pick(rng, 1, 0.5, 0.1, 0.1, 1 / 3, 1e-9)
    return np.round(rng.uniform(-scale, scale, size) / step) * step


def _matrix(rng, rank):
    matrix, mixed = np.eye(rank), rng.permutation(rank)[: pick(rng, 0, 2, 3, 3)]
    matrix[np.ix_(mixed, mixed)] += _numbers(rng, (len(mixed),) * 2, 0.7)
    form = pick(rng, "plain", "plain", "scaled", "permuted", "diagonal")
    if form in ("scaled", "diagonal"):
        matrix = matrix * rng.choice([0.5, 0.7, -1, 1.5, 2], rank)
    return {
        "permuted": matrix[rng.permutation(rank)],
        "diagonal": np.where(np.diag(matrix), np.diag(matrix), 1),
    }.get(form, matrix)


def _geometry(rng, name, shape, size, mode):
    rank = len(shape)
    if name == "affine_transform":
        call = {"matrix": _matrix(rng, rank), "offset": _numbers(rng, rank, pick(rng, 0, 3, 30))}
        if call["matrix"].ndim == 2 and rng.random() < 0.2:
            call = {"matrix": np.column_stack(list(call.values())).tolist()}
        return call | pick(
            rng, {}, {}, {"output_shape": shape_of(rng, rank, size / pick(rng, 1, 50))}
        )
    if name == "map_coordinates":
        points = shape_of(rng, pick(rng, 1, 2, rank), size / pick(rng, 1, 1, 1, 50))
        reach = pick(rng, 0.5, 0.7, 3)
        field = np.array([n // 2 + _numbers(rng, points, n * reach) for n in shape])
        if rng.random() < 0.1:
            far = [np.nan, np.inf, -1e30] if mode == "constant" else [1e8, -1e10]
            return {"coordinates": spoil(rng, field, far)}
        field = field.astype(pick(rng, "f8", "f8", "f4", "i4"))
        return {"coordinates": pick(rng, field, field, list(field))}
    if name == "rotate":
        angle = pick(rng, 30, 45, -60, 90, 180, 270, 0, np.float32(12.5), rng.uniform(-400, 400))
        axes = tuple(rng.permutation(rank)[:2].tolist())
        return {"angle": angle, "axes": axes, "reshape": rng.random() < 0.5}
    if name == "shift":
        return {"shift": _numbers(rng, rank, pick(rng, 2, 20, 200))}
    if name == "zoom":
        factors = rng.choice([0.5, 1, 1.2, 1.5, 2, 0.8, 2 / 3, rng.uniform(0.3, 2)], rank)
        return {"zoom": pick(rng, factors, factors[0]), "grid_mode": rng.random() < 0.4}
    return {"axis": int(rng.integers(-rank, rank))} if name == "spline_filter1d" else {}


def _gaussian(rng, name, rank):
    count = 1 if name.endswith("1d") else rng.integers(1, rank + 1)
    axes = rng.permutation(rank)[:count].tolist()
    each = {
        "sigma": [pick(rng, 0, 0.3, 1, 2.5, np.float32(1.1), *rng.uniform(0, 9, 5)) for _ in axes],
        "order": [pick(rng, 0, 0, 0, 0, 0, 1, 2, 3) for _ in axes],
        "mode": [pick(rng, *MODES) for _ in axes],
    } | pick(rng, {}, {}, {}, {"radius": rng.integers(0, 6, count).tolist()})
    call = {key: v[0] if name.endswith("1d") else pick(rng, v, v[0]) for key, v in each.items()}
    call |= {"truncate": pick(rng, 4.0, 4.0, 2, 0.7), "cval": pick(rng, 0.0, 0.0, 1, -3.5, np.nan)}
    if name.endswith("1d"):
        return call | {"axis": axes[0] - pick(rng, 0, rank)}
    return call | {"axes": axes if count < rank else pick(rng, axes, None)}


def _run(name, x, call, in_place):
    if in_place:
        x = call["output"] = x.copy()
    return (getattr(ndimage, name)(x, **call),)


def _judge(name, x, call, ours, theirs):
    (ours,), (theirs,) = ours, theirs
    assert (type(ours), ours.dtype, ours.shape) == (type(theirs), theirs.dtype, theirs.shape)
    assert ours.strides == theirs.strides
    if ours.tobytes() == theirs.tobytes():
        return
    assert ours.dtype.kind != "b"
    if name.startswith("gaussian"):
        if (IS_X86_64 and np.max(call["order"]) == 0) or ours.dtype.kind not in "fc":
            return np.testing.assert_array_equal(ours, theirs)
        sizes = np.abs(np.append(x, call["cval"]).astype(complex))
        # A derivative's weights differ in their last bits, and are large if sigma is small.
        gain = np.prod(np.clip(call["sigma"], 0.01, 1) ** (-2.0 * np.array(call["order"]))) ** (
            1 if np.ndim(call["sigma"]) + np.ndim(call["order"]) else x.ndim
        )
        limits = np.finfo(ours.dtype)
        error = 100 * gain * (limits.eps * sizes[np.isfinite(sizes)].max() + limits.tiny)
        return assert_close(ours, theirs, error)
    if call["order"] == 0:
        return np.testing.assert_array_equal(ours, theirs)
    if ours.dtype.kind in "iu":
        unrounded = getattr(ndimage, name)(x.view(np.ma.MaskedArray), **call | {"output": float})
        may_differ = np.abs(unrounded % 1 - 0.5) < 1e-7
        return assert_close(ours.astype(float), theirs.astype(float), may_differ)
    limits, cval = np.finfo(ours.dtype), np.nan_to_num(call.get("cval", 0))
    values = x.view("u1") if x.dtype.kind == "b" else x
    largest = max(
        np.abs(values.astype(complex)).max(), abs(cval) * (call["mode"] == "grid-constant")
    )
    # A position carries a rounding error that grows with it, and a subnormal has few digits.
    error = 2e-12 * largest + 2000 * np.finfo(float).smallest_subnormal + limits.smallest_subnormal
    if "coordinates" in call and np.abs(call["coordinates"]).max() > 1e6:
        error += 1e-7 * largest
    if name == "spline_filter":  # which stores each axis's result in the output's type
        error += 100 * (limits.eps * np.abs(theirs).max() + limits.smallest_subnormal)
    return assert_close(ours, theirs, error + 2 * limits.eps * np.abs(theirs))


def draw(seed, sizes=(2_000, 60_000), bad_share=0.08):
    rng = np.random.default_rng(seed)
    name, dtype = NAMES[seed % len(NAMES)], np.dtype(pick(rng, *TYPES))
    size, rank = np.exp(rng.uniform(*np.log(sizes))), pick(rng, 2, 2, 2, 2, 3, 3, 3, 1, 4)
    order = pick(rng, 0, 0, 1, 1, 3, 3, 2, 4, 5)
    if name.startswith("spline"):
        order, size = max(order, 2), size * 3
    elif order > 1 and rank > 2:
        size = min(size, sizes[1] * 16 / (order + 1) ** rank)
    x, kind = _data(rng, shape_of(rng, rank, size), dtype)
    x = _laid_out(rng, x)
    geometry = _geometry(rng, name, x.shape, size, mode := pick(rng, *MODES))
    call = geometry | {"order": order, "mode": mode}
    wider = "c16" if dtype.kind == "c" else pick(rng, float, np.float32, "f8", np.int16, "u1", bool)
    if name.startswith("gaussian"):
        call = geometry = _gaussian(rng, name, rank)
        call = call | {"output": pick(rng, None, None, None, wider)}
    elif name.startswith("spline"):
        call["output"] = pick(rng, wider, np.result_type(x, 1.0), np.result_type(x, np.float32))
    else:
        call["output"] = pick(rng, None, None, None, wider)
        call["cval"] = pick(rng, *[0.0] * 5, 1, -1024, 0.1, np.nan, -np.inf, 300, -3.4e38)
        call["prefilter"] = rng.random() < 0.9
    in_place = rng.random() < 0.04
    if rng.random() < bad_share:
        key = pick(rng, *call)
        call[key] = pick(rng, *BAD_GEOMETRY if key in geometry else BAD)
    shown = {
        key: np.shape(v) if key == "coordinates" and not np.isscalar(v) else v
        for key, v in call.items()
    }
    text = f"seed {seed}: {kind} {x.dtype} {x.shape} {x.strides} {shown}" + " in place" * in_place
    run = lambda: _run(name, x, dict(call), in_place)  # noqa: E731
    return Drawn(
        f"scipy.ndimage.{name}", " ".join(text.split()), run, partial(_judge, name, x, call)
    )
