"""Jobs of `cann_ops.torch`. The other cases work without PyTorch, so none imports these."""

import numpy as np
import torch

import cann_ops.torch
from benchmarks.cases.base import TOLERANCE, Case, nbytes
from benchmarks.helpers import inputs, transforms


class AffineGrid(Case):
    """`batch` grids of spatial `shape`, each turned a little further."""

    takes_out = False
    tolerance = TOLERANCE["float32"]
    yardstick = "fill"

    def __init__(self, shape, batch=1):
        # A turn about the centre of a single pixel has no shift.
        turns = [transforms.turn((1,) * len(shape), 15 + number)[0] for number in range(batch)]
        self.x, self.size = np.array(turns, np.float32), (batch, 1, *shape)
        self.theta = torch.from_numpy(self.x)

    def run(self):
        return cann_ops.torch.affine_grid(self.theta, self.size, align_corners=False).numpy()

    def scratch_allowed(self, result):
        return 0


class WarpStep(Case):
    """A step of affine registration: the result and the matrix's gradient; if asked, x's too."""

    takes_out = False
    # The matrix's gradient sums over the kinks of every sampled voxel.
    tolerance = 2e-2

    def __init__(self, shape, wrt_x=False):
        rng = np.random.default_rng(0)
        self.x, self.grad_output = inputs.values(rng, shape), inputs.values(rng, shape)
        self.matrix, self.wrt_x = transforms.turn(shape)[0].astype(np.float32), wrt_x

    def step(self, warp):
        x = torch.from_numpy(self.x).requires_grad_(self.wrt_x)
        matrix = torch.from_numpy(self.matrix).requires_grad_()
        y = warp(x, matrix=matrix)
        leaves = [matrix, x] if self.wrt_x else [matrix]
        gradients = torch.autograd.grad(y, leaves, torch.from_numpy(self.grad_output))
        return [result.detach().numpy() for result in (y, *gradients)]

    def run(self):
        return self.step(cann_ops.torch.warp)

    def bytes_read(self, result):
        return 2 * self.x.nbytes + self.grad_output.nbytes

    def scratch_allowed(self, result):
        return nbytes(result[1:])

    def work(self, result):
        return self.x.size
