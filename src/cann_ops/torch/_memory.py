"""Allocate result tensors, and view tensors as NumPy arrays without a copy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cann_ops._core import Array, Shape, bfloat16, is_below
from cann_ops._core.mappings import Anonymous
from cann_ops._core.runtime.platform import ask_for_huge_pages
from cann_ops._inputs.arguments import check_shape

_HUGE_PAGES_FROM = 4 << 20  # bytes
# The supported dtypes, with their codes in the array interface. That has no code for bfloat16.
FLOAT_TYPES = {
    torch.float16: "=f2",
    torch.bfloat16: "=i2",
    torch.float32: "=f4",
    torch.float64: "=f8",
}


class _TensorMemory(Anonymous):
    """Exposes a tensor through the array interface, and keeps it alive as the array's base.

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
            "typestr": FLOAT_TYPES.get(tensor.dtype, "|u1"),
            "shape": tensor.shape,
            "strides": strides,
        }


def as_array(tensor: Tensor, or_bytes: bool = False) -> Array:
    """View a strided CPU tensor as an array.

    Only kernels may call this: by then the dispatcher has turned lazy negations, lazy zeros and
    the wrappers of ``torch.func`` into real memory.
    """
    if tensor.dtype not in FLOAT_TYPES and not (or_bytes and tensor.dtype is torch.uint8):
        raise TypeError(
            f"a tensor must be float16, bfloat16, float32 or float64, got {tensor.dtype}"
        )
    array = np.asarray(_TensorMemory(tensor))
    return array.view(bfloat16()) if tensor.dtype is torch.bfloat16 else array


def as_result(tensor: Tensor) -> Array:
    """View a new tensor that a kernel will fill, and ask for huge pages, as NumPy would have."""
    array = as_array(tensor, or_bytes=True)
    if array.nbytes >= _HUGE_PAGES_FROM:
        ask_for_huge_pages(tensor.data_ptr(), array.nbytes)
    return array


def all_below(limit: float, *tensors: Tensor | None) -> bool:
    """Whether every magnitude is below the limit. NaN is not."""
    return all(tensor is None or is_below(as_array(tensor), limit) for tensor in tensors)


def as_optional_array(tensor: Tensor | None) -> Array | None:
    return None if tensor is None else as_array(tensor)


def empty(like: Tensor, *shape: int) -> Tensor:
    """Allocate a result. It is contiguous whatever the input's layout, as PyTorch's results are.

    Bad arguments may give a negative size. It is clamped, so the array function reports the error.
    """
    return like.new_empty([max(size, 0) for size in shape])


def empty_gradients(grad_output: Tensor, wanted: Sequence[bool], *args: Any) -> tuple[Tensor, ...]:
    """Allocate the results of a backward operator, whose `args` start with a tensor for each flag.

    An unwanted gradient is an empty tensor, since vmap cannot batch optional results.
    """
    return tuple(
        empty(tensor, *tensor.shape) if want and tensor is not None else empty(grad_output, 0)
        for want, tensor in zip(wanted, args, strict=False)
    )


def gradient_buffers(
    grad_output: Tensor, shape: Shape | None, wanted: Sequence[bool], *inputs: Tensor | None
) -> tuple[tuple[Tensor, ...], list[Array | None]]:
    """Return new gradients, and array views of those wanted. `shape` is the forward result's."""
    if shape is not None:  # None if the caller has already checked it.
        check_shape("grad_output", tuple(grad_output.shape), shape, " like the forward result")
    gradients = empty_gradients(grad_output, wanted, *inputs)
    return gradients, [
        as_result(gradient) if want and tensor is not None else None
        for gradient, want, tensor in zip(gradients, wanted, inputs, strict=True)
    ]
