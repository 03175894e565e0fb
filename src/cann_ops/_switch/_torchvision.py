"""Serve torchvision, once it has put its own kernels into PyTorch's dispatcher."""

from types import ModuleType

import torch

from ._libraries import Undo
from ._torch import override
from ._torch_calls import TORCHVISION


def serve(module: ModuleType, undo: Undo) -> None:
    # It imports even if its compiled part does not load.
    if hasattr(torch.ops.torchvision, "deform_conv2d"):
        override("torchvision", TORCHVISION, undo)
