"""The switch, limited to PyTorch and the libraries built on it."""

# This must be the package's first import. Under the switch, importing torch loads a backend, which
# imports our operator modules, so none of those may be half imported yet.
import torch  # noqa: F401

from cann_ops._switch.state import PYTORCH, Blocks
from cann_ops.torch._private import falls_back


def accelerate() -> Blocks:
    """Run an unchanged model's CPU calls to our operators here, as a context manager or decorator.

    It covers ``grid_sample``, ``affine_grid``, ``unfold``, ``fold``, torchvision's
    ``deform_conv2d`` and the deformable attention of transformers, their modules and their
    gradients, so ``backward()`` belongs inside the block. Results have PyTorch's types and strides,
    and small calls and those that we don't serve go to PyTorch. It acts on every thread of the
    process and nests: PyTorch's kernels are back once the last open block is left.

    Examples
    --------
    >>> with accelerate():
    ...     torch.nn.Unfold(2)(torch.ones(1, 3, 64, 64)).shape
    torch.Size([1, 12, 3969])
    """
    falls_back()
    return PYTORCH
