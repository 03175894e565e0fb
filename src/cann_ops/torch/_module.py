"""The DeformConv2d layer. Saved models name this module in their pickles, so it must not move."""

import math

import torch
from torch import Tensor, nn

from cann_ops.torch._deform_conv2d import deform_conv2d
from cann_ops.torch._dispatch import Pair, as_pair


class DeformConv2d(nn.Module):
    """A drop-in for ``torchvision.ops.DeformConv2d``, with the same state dict.

    Parameters
    ----------
    in_channels, out_channels : int
    kernel_size, stride, padding, dilation : int or (int, int)
    groups : int
        Divides both channel counts. Offset groups follow from the offset's shape at each call.
    bias : bool

    Attributes
    ----------
    weight : Parameter
        ``[out_channels, in_channels/groups, kh, kw]``.
    bias : Parameter or None
        ``[out_channels]``.

    Examples
    --------
    >>> layer = DeformConv2d(4, 6, 3, padding=1)
    >>> layer(torch.ones(1, 4, 8, 8), torch.zeros(1, 18, 8, 8)).shape
    torch.Size([1, 6, 8, 8])
    """

    bias: nn.Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Pair,
        stride: int | Pair = 1,
        padding: int | Pair = 0,
        dilation: int | Pair = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups must be positive and divide in_channels ({in_channels}) and "
                f"out_channels ({out_channels}), got {groups}"
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.padding, self.dilation = map(
            as_pair, (kernel_size, stride, padding, dilation)
        )
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = nn.Parameter(torch.empty(shape))
        self.register_parameter("bias", nn.Parameter(torch.empty(out_channels)) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Initialise the parameters as ``nn.Conv2d`` does: uniform within 1/sqrt(fan_in)."""
        bound = 1 / math.sqrt(math.prod(self.weight.shape[1:]))
        nn.init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            nn.init.uniform_(self.bias, -bound, bound)

    def forward(self, input: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        """Apply the layer. The shapes are those of `deform_conv2d`."""
        return deform_conv2d(
            input, offset, self.weight, self.bias, self.stride, self.padding, self.dilation, mask
        )

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"stride={self.stride}, padding={self.padding}, dilation={self.dilation}, "
            f"groups={self.groups}, bias={self.bias is not None}"
        )
