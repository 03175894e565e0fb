"""Show a tensor's memory to NumPy, and an array's to PyTorch, without a copy."""

import numpy as np
import torch
from torch import Tensor

from cann_ops._core import Array, bfloat16, is_below
from cann_ops._core.mappings import Anonymous
from cann_ops._core.runtime.machine import ask_for_huge_pages

_HUGE_PAGES_FROM = 4 << 20  # bytes
# The types that we serve, as the array interface spells them. It has no name for bfloat16.
FLOAT_TYPES = {
    torch.float16: "=f2",
    torch.bfloat16: "=i2",
    torch.float32: "=f4",
    torch.float64: "=f8",
}


class _Loan(Anonymous):
    """Describes a tensor's memory, and keeps it alive as the base of the array.

    ``Tensor.numpy()`` would forbid the caller ever to resize that tensor again, and DLPack gives
    read-only arrays in the older NumPy releases that we support. Kernels write only new tensors.
    """

    __slots__ = ("__array_interface__", "tensor")

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, strides = tensor, None
        if not tensor.is_contiguous():
            strides = tuple([stride * tensor.itemsize for stride in tensor.stride()])
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data_ptr(), False),
            "typestr": FLOAT_TYPES[tensor.dtype],
            "shape": tensor.shape,
            "strides": strides,
        }


def as_array(tensor: Tensor) -> Array:
    """View a strided CPU tensor as an array.

    Only kernels may call this: by then the dispatcher has turned lazy negations, lazy zeros and
    the wrappers of ``torch.func`` into real memory.
    """
    if tensor.dtype not in FLOAT_TYPES:
        raise TypeError(
            f"a tensor must be float16, bfloat16, float32 or float64, got {tensor.dtype}"
        )
    array = np.asarray(_Loan(tensor))
    return array.view(bfloat16()) if tensor.dtype is torch.bfloat16 else array


def as_result(tensor: Tensor) -> Array:
    """View a new tensor that is to be filled. Unlike NumPy, PyTorch asks for no huge pages."""
    array = as_array(tensor)
    if array.nbytes >= _HUGE_PAGES_FROM:
        ask_for_huge_pages(tensor.data_ptr(), array.nbytes)
    return array


def all_below(limit: float, *tensors: Tensor | None) -> bool:
    """Whether every magnitude is below the limit. NaN is not."""
    return all(tensor is None or is_below(as_array(tensor), limit) for tensor in tensors)


def as_optional_array(tensor: Tensor | None) -> Array | None:
    return None if tensor is None else as_array(tensor)


def as_autocast(tensor: Tensor) -> Tensor:
    """A CPU tensor as autocast would hand it to a matrix product."""
    lowered = tensor.dtype in FLOAT_TYPES and tensor.dtype is not torch.float64
    if lowered and torch.is_autocast_enabled("cpu"):
        return tensor.to(torch.get_autocast_dtype("cpu"))
    return tensor
