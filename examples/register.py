"""Register a brain scan to a moved copy of itself by gradient descent, and recover the matrix.

Needs the `torch` and `examples` extras. The scan is the MNI152 template, which ships in nilearn.
"""

import itertools

import numpy as np
import torch
from nilearn import datasets

import cann_ops
import cann_ops.torch

MOVE = [  # a rotation of about 8 degrees, some stretch and shear, and a shift in voxels
    [1.03, -0.14, 0.02, 4.0],
    [0.14, 0.97, -0.05, -3.0],
    [-0.01, 0.06, 1.01, 2.5],
]


def load_brain():
    """Return the scan with voxels of 2 mm."""
    scan = datasets.load_mni152_template(resolution=1).get_fdata(dtype=np.float32)
    return torch.nn.functional.avg_pool3d(torch.from_numpy(scan)[None], 2)[0]


def about_centre(linear, shift, shape):
    centre = (torch.tensor(shape, dtype=linear.dtype) - 1) / 2
    return torch.column_stack([linear, centre - linear @ centre + shift])


def register(scan, target):
    """Return the matrix that warps `scan` onto `target`."""
    change = torch.zeros(3, 4, dtype=torch.float64, requires_grad=True)
    radius = max(scan.shape) / 4  # so that each parameter moves the brain about as far

    def matrix():
        return about_centre(torch.eye(3) + change[:, :3], radius * change[:, 3], scan.shape)

    def loss():
        change.grad = None
        error = torch.nn.functional.mse_loss(cann_ops.torch.warp(scan, matrix=matrix()), target)
        error.backward()
        return error

    torch.optim.LBFGS([change], max_iter=40, line_search_fn="strong_wolfe").step(loss)
    return matrix().detach()


def largest_error(matrix, truth, shape):
    """Return how far apart two matrices put any voxel, which is furthest at a corner."""
    corners = torch.tensor([*itertools.product(*[(0, n - 1) for n in shape], [1])]).double()
    return (corners @ (matrix - truth).T).norm(dim=1).max().item()


def main():
    scan, move = load_brain(), torch.tensor(MOVE, dtype=torch.float64)
    truth = about_centre(move[:, :3], move[:, 3], scan.shape)
    # Another filter and some noise keep the copy from matching exactly.
    moved = torch.from_numpy(cann_ops.warp(scan.numpy(), matrix=truth.numpy(), mode="bicubic"))
    moved += 0.02 * torch.randn(moved.shape, generator=torch.Generator().manual_seed(0))

    found = register(scan, moved)
    with np.printoptions(precision=3, suppress=True):
        print(f"True matrix:\n{truth.numpy()}\nFound:\n{found.numpy()}")
    before, after = (largest_error(m, truth, scan.shape) for m in (torch.eye(3, 4), found))
    if not after < 0.1:
        raise SystemExit(f"Failed: a voxel is still {after:.2f} voxels from its place")
    print(f"Recovered the matrix: the largest error fell from {before:.1f} to {after:.3f} voxels")


if __name__ == "__main__":
    main()
