"""Whole PyTorch models. Our call is the unchanged model inside `accelerate()`."""

import itertools

import numpy as np
import torch
import torchvision
from torch import nn
from torch.nn import functional

from benchmarks.cases.base import TOLERANCE, Case
from benchmarks.helpers import inputs
from cann_ops.torch import accelerate


class Model(Case):
    """Subclasses define `step`, in plain PyTorch."""

    takes_out = False
    tolerance = TOLERANCE["float32"]
    yardstick = None

    def run(self):
        with accelerate():
            return self.step()


class DeformableBlock(nn.Module):
    """A deformable layer with the convolution that predicts its offsets and mask."""

    def __init__(self, channels, out_channels):
        super().__init__()
        self.predict = nn.Conv2d(channels, 27, 3, padding=1)
        self.deform = torchvision.ops.DeformConv2d(channels, out_channels, 3, padding=1)
        self.norm = nn.BatchNorm2d(out_channels)

    def forward(self, x):
        offset, mask = self.predict(x).split([18, 9], dim=1)
        return self.norm(self.deform(x, offset, mask.sigmoid())).relu()


class CenterNet(Model):
    """Inference through CenterNet's neck and heat-map head, from a backbone's features."""

    def __init__(self, shape):
        torch.manual_seed(0)
        layers = []
        for channels, width in itertools.pairwise([shape[1], 256, 128, 64]):
            enlarge = nn.ConvTranspose2d(width, width, 4, stride=2, padding=1, bias=False)
            layers += [DeformableBlock(channels, width), enlarge, nn.BatchNorm2d(width), nn.ReLU()]
        head = [nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, 80, 1)]
        self.network = nn.Sequential(*layers, *head)
        self.features = torch.randn(shape)
        # With untrained statistics the signal would fade, and the offsets with it.
        with torch.no_grad():
            torch.optim.swa_utils.update_bn([self.features], self.network)
        self.network.eval()

    @torch.inference_mode()
    def step(self):
        return self.network(self.features).numpy()


class VoxelMorph(Model):
    """A training step of diffeomorphic registration, up to the gradients of the weights.

    A U-Net predicts a velocity at half size, seven squarings integrate it, and the flow warps
    the moving volume. The weights stay as they are, so that every step does the same work.
    """

    SQUARINGS = 7
    # Gradients sum over the kinks of every sampled voxel.
    tolerance = 2e-2

    def __init__(self, shape):
        torch.manual_seed(0)

        def block(channels, width, stride=1):
            return nn.Sequential(nn.Conv3d(channels, width, 3, stride, 1), nn.LeakyReLU(0.2))

        self.down = nn.ModuleList([block(2, 16, 2), block(16, 32, 2), block(32, 32, 2)])
        self.up = nn.ModuleList([block(64, 32), block(48, 16)])
        self.velocity = nn.Conv3d(16, 3, 3, padding=1)
        self.network = nn.ModuleList([self.down, self.up, self.velocity])
        self.pair = torch.from_numpy(inputs.smooth_noise(np.random.default_rng(0), 2, shape))[None]
        self.identity = {
            size: functional.affine_grid(torch.eye(3, 4)[None], (1, 1, *size), align_corners=False)
            for size in (shape, tuple(size // 2 for size in shape))
        }

    def warp(self, volume, flow):
        grid = self.identity[flow.shape[2:]] + flow.movedim(1, -1)
        return functional.grid_sample(volume, grid, align_corners=False)

    def predict_flow(self):
        features, skips = self.pair, []
        for block in self.down:
            skips.append(features)
            features = block(features)
        for block in self.up:
            enlarged = functional.interpolate(features, scale_factor=2)
            features = block(torch.cat([enlarged, skips.pop()], dim=1))
        flow = self.velocity(features) / 2**self.SQUARINGS
        for _ in range(self.SQUARINGS):
            flow = flow + self.warp(flow, flow)
        return flow

    def step(self):
        moving, fixed = self.pair.split(1, dim=1)
        flow = self.predict_flow()
        moved = self.warp(moving, functional.interpolate(flow, scale_factor=2, mode="trilinear"))
        roughness = sum(flow.diff(dim=axis).square().mean() for axis in (2, 3, 4))
        loss = functional.mse_loss(moved, fixed) + 0.01 * roughness
        gradients = torch.autograd.grad(loss, list(self.network.parameters()))
        return [gradient.numpy() for gradient in gradients]
