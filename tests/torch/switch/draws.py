"""Random calls of everything that the switch serves on PyTorch, with their gradients."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
import torchvision
from transformers.models.deformable_detr import modeling_deformable_detr

from tests.switch.promise import Drawn, assert_close, pick, shape_of, spoil

HALF_TYPES = torch.float16, torch.bfloat16
NOT_FINITE = np.nan, np.inf, -np.inf


def _values(rng, *shape):
    x, kind = rng.standard_normal(shape), pick(rng, *["noise"] * 16, "tiny", "huge", "holes")
    if kind in ("huge", "holes"):
        return spoil(rng, x, [-3e38, 1e20] if kind == "huge" else NOT_FINITE)
    return x * 1e-40 if kind == "tiny" else x


def _positions(rng, shape, reach, step, far=(*NOT_FINITE, 1e30, 1e6)):
    """Often multiples of the step, which fall on pixels and halfway between them."""
    positions = rng.uniform(-reach, reach, shape)
    positions = np.round(positions / step) * step if rng.random() < 0.6 else positions
    return spoil(rng, positions, far) if rng.random() < 0.1 else positions


def _grid_sample(rng, size):
    dims, batch, channels = pick(rng, 2, 2, 3), pick(rng, 1, 1, 2, 7), pick(rng, 1, 1, 3, 8, 64)
    size = size / batch / channels / (dims - 1) ** 2
    lengths, align = shape_of(rng, dims, size * pick(rng, 1, 1, 0.1, 20)), rng.random() < 0.5
    step = 1 / np.maximum(np.array(lengths[::-1]) - align, 1)
    grid = _positions(rng, (batch, *shape_of(rng, dims, size), dims), pick(rng, 1, 1.2, 4), step)
    options = {
        "mode": pick(rng, "bilinear", "bilinear", "nearest", "nearest", "bicubic"),
        "padding_mode": pick(rng, "zeros", "border", "reflection"),
        "align_corners": align,
    }
    return partial(F.grid_sample, **options), [_values(rng, batch, channels, *lengths), grid]


def _affine_grid(rng, size):
    dims, batch = pick(rng, 2, 3), pick(rng, 1, 1, 3)
    options = {"size": (batch, 1, *shape_of(rng, dims, size / batch / 2))}
    theta = _positions(rng, (batch, dims, dims + 1), 2, 0.1)
    if rng.random() < 0.7:  # On some CPUs, only such a change of spacing can be served.
        theta[..., :dims] = np.where(rng.permutation(np.eye(dims)), theta[..., :dims], 0)
    return partial(F.affine_grid, **options, align_corners=rng.random() < 0.5), [theta]


def _interpolate(rng, size):
    dims, batch, channels = pick(rng, 1, 2, 2, 2, 3), pick(rng, 1, 1, 3), pick(rng, 1, 2, 3, 4, 20)
    lengths = shape_of(rng, dims, 4 * size / batch / channels)
    modes = ["nearest", "nearest-exact", "area", ["linear", "bilinear", "trilinear"][dims - 1]]
    options = {"mode": pick(rng, *modes, *["bilinear", "bicubic", "bicubic"] * (dims == 2))}
    if options["mode"] not in modes[:3]:
        options |= {"align_corners": rng.random() < 0.3, "antialias": dims == 2 > rng.random() * 4}
    if options["mode"] == "bicubic" and rng.random() < 0.3:
        options = {"mode": "lanczos", "antialias": True}
    factors = rng.choice([0.2, 0.5, 2 / 3, 1, 1.00001, 1.5, 2, 2.05, rng.uniform(0.1, 2.5)], dims)
    if rng.random() < 0.4:
        options["scale_factor"] = pick(rng, factors.tolist(), float(factors[0]))
    else:
        options["size"] = np.ceil(factors * lengths).astype(int).tolist()
    return partial(F.interpolate, **options), [_values(rng, batch, channels, *lengths)]


def _window(rng):
    return {
        "kernel_size": pick(rng, 1, 2, 3, 3, (1, 5), 7),
        "stride": pick(rng, 1, 1, 2, (3, 1)),
        "padding": pick(rng, 0, 1, (0, 3)),
        "dilation": pick(rng, 1, 1, 2),
    }


def _windows(lengths, window):
    """The kernel's lengths, and the count of windows along each axis."""
    kernel, stride, padding, dilation = (np.broadcast_to(value, 2) for value in window.values())
    counts = (lengths + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1
    return kernel.tolist(), np.maximum(counts, 1).tolist()


def _unfold(rng, size):
    leading = pick(rng, (1, 3), (4, 8), (1,), (1, 64))
    x = _values(rng, *leading, *shape_of(rng, 2, size / np.prod(leading)))
    return partial(F.unfold, **_window(rng)), [x]


def _fold(rng, size):
    batch, channels, window = pick(rng, 1, 4), pick(rng, 1, 3, 16), _window(rng)
    lengths = shape_of(rng, 2, size / batch / channels)
    kernel, counts = _windows(lengths, window)
    columns = _values(rng, batch, channels * np.prod(kernel), np.prod(counts))
    return partial(F.fold, output_size=lengths, **window), [columns]


def _deform_conv2d(rng, size):
    batch, groups, offset_groups = pick(rng, 1, 2), pick(rng, 1, 1, 2), pick(rng, 1, 1, 2)
    channels, window = pick(rng, 2, 4, 16), _window(rng)
    lengths = shape_of(rng, 2, size / batch / channels / 16)
    kernel, counts = _windows(lengths, window)
    del window["kernel_size"]
    taps = offset_groups * np.prod(kernel)
    arrays = [
        _values(rng, batch, channels, *lengths),
        # torchvision itself would crash on a NaN here.
        _positions(rng, (batch, 2 * taps, *counts), pick(rng, 0.1, 2, 9), 0.5, [1e4]),
        _values(rng, 6, channels // groups, *kernel),
        _values(rng, 6),
        _values(rng, batch, taps, *counts),
    ]
    return partial(_deform, **window), arrays[: pick(rng, 3, 4, 5)]


def _deform(x, offset, weight, bias=None, mask=None, **window):
    return torchvision.ops.deform_conv2d(x, offset, weight, bias, mask=mask, **window)


def _attention(rng, size):
    batch, heads, channels, points = pick(rng, 1, 2), pick(rng, 1, 4), pick(rng, 2, 32), 3
    levels = [shape_of(rng, 2, rng.uniform(1, 300)) for _ in range(pick(rng, 1, 3))]
    shape = batch, 1 + int(size / batch / heads / channels / 2), heads, len(levels), points
    step = 0.5 / np.array(levels)[:, None, ::-1]
    arrays = [
        _values(rng, batch, np.prod(levels, 1).sum(), heads, channels),
        0.5 + _positions(rng, (*shape, 2), 0.7, step),
        _values(rng, *shape),
    ]
    return partial(_attend, levels=levels), arrays


def _attend(value, locations, weights, levels):
    module = modeling_deformable_detr.MultiScaleDeformableAttention()
    return module(value, torch.tensor(levels), levels, None, locations, weights, 64)


KINDS = {
    "torch.grid_sample": _grid_sample,
    "torch.affine_grid": _affine_grid,
    "torch.interpolate": _interpolate,
    "torch.unfold": _unfold,
    "torch.fold": _fold,
    "torchvision.deform_conv2d": _deform_conv2d,
    "transformers.deformable_attention": _attention,
}
NAMES = [*KINDS, *["torch.grid_sample"] * 4, *["torch.interpolate"] * 2]


def _tensor(rng, array, dtype):
    tensor = torch.from_numpy(array).to(dtype)
    layout = pick(rng, "C", "C", "C", "last", "last", "cropped", "sparse")
    if dtype in HALF_TYPES:
        return tensor  # PyTorch's grid_sample gives noise for any other layout.
    if layout == "last" and tensor.dim() > 3:
        return tensor.movedim(1, -1).contiguous().movedim(-1, 1)
    if layout == "cropped" and tensor.dim() > 3:
        return F.pad(tensor, (0, 1)).movedim(1, -1).contiguous().movedim(-1, 1)[..., :-1]
    return tensor.repeat_interleave(2, -1)[..., ::2] if layout == "sparse" else tensor


def _run(function, tensors, wanted, seed, incoming):
    leaves = [t.detach().requires_grad_(want) for t, want in zip(tensors, wanted, strict=True)]
    result = function(*leaves)
    if not any(wanted):
        return (result,)
    if not incoming:
        rng = np.random.default_rng(seed)
        incoming.append(_tensor(rng, _values(rng, *result.shape), result.dtype))
    leaves = [leaf for leaf in leaves if leaf.requires_grad]
    return result.detach(), *torch.autograd.grad(result, leaves, incoming[0].to(result.dtype))


def _judge(name, eps, is_exact, in_float32, ours, theirs):
    for index, (our, their) in enumerate(zip(ours, theirs, strict=True)):
        assert (our.dtype, our.shape) == (their.dtype, their.shape), index
        lengths = zip(our.shape, our.stride(), their.stride(), strict=True)
        # Attention's gradients are views there, which autograd copies into a leaf's own layout.
        assert all(a == b for n, a, b in lengths if n > 1) or (index and "attention" in name), index
        assert our.untyped_storage().resizable() == their.untyped_storage().resizable()
        if our.dtype is torch.uint8:
            assert torch.equal(our, their)
            continue
        limits, our, their = torch.finfo(our.dtype), our.double().numpy(), their.double().numpy()
        if np.array_equal(our, their, equal_nan=True):
            continue
        assert index or not is_exact
        if limits.bits == 16:
            # PyTorch rounds at each step, even to infinity, so the reference is float32's result.
            their = in_float32()[index].to(theirs[index].dtype).double().numpy()
        sizes = np.abs(their[np.isfinite(their)])
        # A gradient of 0, as on an input of one pixel, is what is left of larger terms.
        scale = sizes.max(initial=float(index > 0) or limits.tiny)
        error = (4 * limits.eps if limits.bits == 16 else 256 * eps) * scale
        assert_close(our, their, error)


def draw(seed, sizes=(4_000, 400_000), bad_share=0.05):
    rng = np.random.default_rng(seed)
    name = NAMES[seed % len(NAMES)]
    function, arrays = KINDS[name](rng, np.exp(rng.uniform(*np.log(sizes))))
    dtype = pick(rng, *[torch.float32] * 7, *[torch.float64] * 2, pick(rng, *HALF_TYPES))
    if dtype in HALF_TYPES and name == "torch.grid_sample" and max(arrays[0].shape[2:]) > 100:
        dtype = torch.float32  # PyTorch would round its positions out of the array.
    if dtype in HALF_TYPES and "attention" in name:
        dtype = (
            torch.float32
        )  # If it is passed on, its grids are rounded, so there is no reference.
    tensors = [_tensor(rng, array, dtype) for array in arrays]
    wanted = (rng.random(len(tensors)) < pick(rng, 0, 0.5, 1)).tolist()
    if (
        function.keywords.get("padding_mode", "zeros") != "zeros"
        and not tensors[1].abs().max() < 99
    ):
        wanted = [False, False]  # PyTorch itself would crash.
    if rng.random() < bad_share:
        index = rng.integers(len(tensors))
        bad = tensors[index]
        tensors[index] = pick(rng, bad.double(), bad.half(), bad[..., 1:], bad[:0], bad[None])
    incoming, eps = [], max(torch.finfo(tensor.dtype).eps for tensor in tensors)
    if name == "torch.interpolate" and function.keywords["mode"] != "area" and rng.random() < 0.4:
        bytes = rng.choice(pick(rng, 256, [0, 255]), arrays[0].shape)
        tensors, wanted = [_tensor(rng, bytes, torch.uint8)], [False]
    run = partial(_run, function, wanted=wanted, seed=seed, incoming=incoming)
    is_exact = name in ("torch.affine_grid", "torch.unfold") or "nearest" in function.keywords.get(
        "mode", ""
    )
    judge = partial(
        _judge, name, eps, is_exact, lambda: run([tensor.float() for tensor in tensors])
    )
    shapes = " ".join(f"{tuple(t.shape)}{'' if t.is_contiguous() else 's'}" for t in tensors)
    text = f"seed {seed}: {dtype} {shapes} gradients {wanted} {function.keywords}"
    return Drawn(name, text, partial(run, tensors), judge)
