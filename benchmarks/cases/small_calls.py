"""Calls from tiny up to the sizes at which the switch begins to serve them."""

from functools import partial

import numpy as np
import torch
import torchvision
from PIL import Image
from scipy import ndimage
from torch.nn import functional

SIDES = 4, 16, 32, 63, 64, 128


def calls(side):
    """By name, the calls on images of this side."""
    torch.manual_seed(0)
    x, theta = torch.rand(1, 3, side, side), torch.tensor([[[0.9, 0.2, 0.0], [-0.2, 0.9, 0.0]]])
    grid, columns = functional.affine_grid(theta, x.shape, False), functional.unfold(x, 3)
    depth = max(side // 4, 2)
    volume = torch.rand(1, 1, depth, depth, depth)
    coarse_grid = functional.affine_grid(0.9 * torch.eye(3, 4)[None], volume.shape, False)
    offset, weight = torch.rand(1, 18, side - 2, side - 2), torch.rand(3, 3, 3, 3)
    sample = partial(functional.grid_sample, align_corners=False)
    backward = torch.ops.aten.grid_sampler_2d_backward.default
    image, points = x[0, 0].numpy(), np.indices((side, side)) * 0.93
    return {
        "grid_sample": partial(sample, x, grid),
        "grid_sample, nearest": partial(sample, x, grid, "nearest"),
        "grid_sample, backward": lambda: backward(x, x, grid, 0, 0, False, [True, True])[0],
        "grid_sample, a cube of a quarter the side": partial(sample, volume, coarse_grid),
        "affine_grid": partial(functional.affine_grid, theta, x.shape, False),
        "interpolate": partial(functional.interpolate, x, scale_factor=1.5, mode="bilinear"),
        "interpolate, nearest": partial(functional.interpolate, x, scale_factor=2),
        "unfold": partial(functional.unfold, x, 3),
        "fold": partial(functional.fold, columns, side, 3),
        "deform_conv2d": partial(torchvision.ops.deform_conv2d, x, offset, weight),
        "zoom, order 0": partial(ndimage.zoom, image, 1.5, order=0, mode="nearest"),
        "zoom, order 3": partial(ndimage.zoom, image, 1.5, mode="mirror"),
        "shift, order 1": partial(ndimage.shift, image, 0.3, order=1),
        "rotate, order 1": partial(ndimage.rotate, image, 17, order=1),
        "affine_transform, order 1": partial(
            ndimage.affine_transform, image, [[0.91, 0.13], [0.07, 0.93]], 0.003, order=1
        ),
        "map_coordinates, order 1": partial(ndimage.map_coordinates, image, points, order=1),
        "spline_filter": partial(ndimage.spline_filter, image),
        "gaussian_filter": partial(ndimage.gaussian_filter, image, 1),
        "Image.resize": partial(Image.fromarray(np.uint8(255 * image)).resize, (side + 3, side)),
    }
