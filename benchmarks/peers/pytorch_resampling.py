"""PyTorch on warps, affine grids and resizing. A warp builds its grid inside the timing."""

from functools import partial

import numpy as np
import torch
from torch.nn import functional

from benchmarks import cases
from benchmarks.cases.tensors import AffineGrid, WarpStep
from benchmarks.helpers import inputs
from benchmarks.helpers.timing import Contender
from benchmarks.peers.pytorch import contender, tensor

RESIZINGS = {
    (2, "bilinear"): "bilinear",
    (3, "bilinear"): "trilinear",
    (2, "bicubic"): "bicubic",
    (2, "lanczos"): "lanczos",
    **{(rank, "nearest"): "nearest-exact" for rank in (2, 3)},
    **{(rank, "area"): "area" for rank in (2, 3)},
}


def contenders(case):
    match case:
        case cases.Warp() if case.is_common:
            yield contender("PyTorch (per label)" if case.labels else "PyTorch", warp(case))
        case cases.Resize() if (len(case.shape), case.mode) in RESIZINGS:
            yield from resize(case)
        case cases.Resizes() if case.mode != "area":
            yield resize_each(case)
        case cases.ResizeArgmax():
            scores = tensor(case.x)[None]
            resized = partial(functional.interpolate, scores, case.output_shape, mode="bilinear")
            yield contender("PyTorch", lambda: resized()[0].max(0).indices.byte())
        case AffineGrid():
            yield contender(
                "PyTorch", partial(functional.affine_grid, case.theta, case.size, False)
            )
        case WarpStep():
            yield Contender("PyTorch", partial(case.step, affine_warp))


def as_theta(matrix, shape):
    """Return the batch that `affine_grid` takes, for a tensor of one or more matrices in pixels."""
    sizes = torch.tensor(shape, dtype=matrix.dtype)
    centre = (sizes - 1) / 2
    linear, shift = matrix[..., :-1], matrix[..., -1:]
    moved = linear @ centre[:, None] + shift - centre[:, None]
    theta = torch.cat([(linear * sizes).flip(-1), 2 * moved], dim=-1) / sizes[:, None]
    return theta.flip(-2).reshape(-1, len(shape), len(shape) + 1)


def affine_warp(x, matrix):
    grid = functional.affine_grid(as_theta(matrix, x.shape), (1, 1, *x.shape), False)
    return functional.grid_sample(x[None, None], grid, align_corners=False).view(x.shape)


def grid_maker(case):
    """Return a function that builds a warp's normalised grid, which each call must do."""
    if case.displacement is None:
        theta = as_theta(tensor(case.matrix), case.shape).float()
        return partial(functional.affine_grid, theta, (len(theta), 1, *case.shape), False)

    centres = [tensor(axis) for axis in inputs.pixel_centres(case.shape)]
    field = tensor(case.displacement)

    def make():
        grid = torch.empty(1, *case.shape, len(case.shape))
        for axis, size in enumerate(case.shape):
            torch.add(centres[axis], field[axis], alpha=2 / size, out=grid[0, ..., -1 - axis])
        return grid

    return make


def warp(case):
    x, make_grid = tensor(case.x), grid_maker(case)
    mode = "bilinear" if case.labels else case.mode

    def sample(values, grid):
        batch = values.float().reshape(len(grid), -1, *case.shape)
        return functional.grid_sample(batch, grid, mode, align_corners=False).reshape(x.shape)

    def blend():
        y = sample(x, make_grid())
        return (y if x.is_floating_point() else y.round_()).to(x.dtype)

    def vote():
        grid = make_grid()
        winner, most = torch.zeros_like(x), 1 - sample(x != 0, grid)  # the outside is label 0
        for label in range(1, case.labels):
            votes = sample(x == label, grid)
            winner.masked_fill_(votes > most, label)
            torch.maximum(most, votes, out=most)
        return winner

    return vote if case.labels else blend


def resize(case):
    mode = RESIZINGS[len(case.shape), case.mode]
    if case.x.dtype.kind != "f" and (case.x.dtype != np.uint8 or mode in ("area", "trilinear")):
        return
    # The batch axis needs a batch's stride, or PyTorch does not see that channels are last.
    if case.channels_last:
        batch = tensor(case.as_given(case.x))[None].movedim(-1, 1)
    else:
        batch = tensor(case.x).reshape(1, -1, *case.shape)
    options = {"align_corners": case.align_corners or None, "antialias": case.antialias}
    call = partial(functional.interpolate, batch, case.output_shape, mode=mode, **options)
    shape = case.x.shape[: -len(case.shape)] + case.output_shape
    yield Contender("PyTorch", call, answer=lambda result: result.numpy().reshape(shape))


def resize_each(case):
    def resize(x):
        batch = torch.from_numpy(np.atleast_3d(x))[None].permute(0, 3, 1, 2)
        y = functional.interpolate(
            batch, case.output_shape, mode=case.mode, antialias=case.antialias
        )
        return y[0].permute(1, 2, 0).numpy().reshape(*case.output_shape, *x.shape[2:])

    return Contender("PyTorch", partial(case.each, resize))
