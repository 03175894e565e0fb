"""The reshaping and filling helpers that CANN's normalisation operators are built from.

Each has the arguments of its C++ namesake without the executor, and raises where that one returns
a null pointer.
"""

from collections.abc import Sequence

import numpy as np

from cann_ops._foreign.messages import not_a_tensor
from cann_ops.tensor import DataType, Format, Tensor, combine_categories, promote_types

__all__ = [
    "combine_categories",
    "fill_scalar",
    "fill_vector",
    "get_all_dims",
    "process_empty_tensor_with_value",
    "promote_types",
    "resize_from_1d",
    "resize_from_5d",
    "resize_from_nd",
    "resize_to_1d",
    "resize_to_5d",
    "resize_to_nd",
]

_SWAP_C_AND_D = (0, 2, 1, 3, 4)
# These helpers block float32 with TransDataSpecial, whose blocks hold 16 values rather than 8.
_SPECIAL_C0 = 16


def get_all_dims(self: Tensor) -> tuple[int, ...]:
    """Return the number of every axis.

    Examples
    --------
    >>> get_all_dims(Tensor.full((2, 3, 4), 0, DataType.FLOAT))
    (0, 1, 2)
    """
    _check_tensors(self=self)
    return tuple(range(len(self.view_shape)))


def resize_from_1d(cdim: Tensor, input: Tensor, is_support_ncdhw: bool) -> Tensor:
    """Reshape per-channel values, as float32, so that they broadcast against `input`.

    Parameters
    ----------
    cdim : Tensor, [C]
    input : Tensor
        Only its rank is read.
    is_support_ncdhw : bool
        If false, a 5-D result is stored as NDC1HWC0 with C0 = 16.

    Returns
    -------
    Tensor
        NCDHW [1, C, 1, 1, 1] for a 5-D `input`, else NCHW [1, C, 1, 1]. Unless it is blocked,
        it is an alias of a contiguous float32 `cdim`.

    Examples
    --------
    >>> volume = Tensor.full((2, 20, 3, 4, 5), 0, DataType.FLOAT16)
    >>> resize_from_1d(fill_scalar(20, 1), volume, False).storage_shape
    (1, 1, 2, 1, 1, 16)
    """
    _check_tensors(cdim=cdim, input=input)
    values = cdim.contiguous().cast(DataType.FLOAT)
    if len(input.view_shape) != 5:
        return values.unsqueeze((0, 2, 3)).reformat(Format.NCHW)
    volume = values.unsqueeze((0, 2, 3, 4)).reformat(Format.NCDHW)
    return volume if is_support_ncdhw else volume.to_format(Format.NDC1HWC0, _SPECIAL_C0)


def resize_to_1d(result: Tensor, output: Tensor, is_support_ncdhw: bool) -> Tensor:
    """Undo `resize_from_1d`: cast `result` and write it to `output`, which is returned.

    Parameters
    ----------
    result : Tensor, [1, C, 1, 1] or [1, C, 1, 1, 1]
    output : Tensor, [C]
    is_support_ncdhw : bool
        If false, a 5-D `result` is converted to NCDHW first.

    Examples
    --------
    >>> mean = Tensor.full((1, 2, 1, 1), 0.5, DataType.FLOAT)
    >>> resize_to_1d(mean, Tensor.full((2,), 0, DataType.FLOAT16), True).numpy().tolist()
    [0.5, 0.5]
    """
    _check_tensors(result=result, output=output)
    if len(result.view_shape) >= 5 and not is_support_ncdhw:
        result = result.to_format(Format.NCDHW)
    units = (0, 2, 3, 4) if len(result.view_shape) == 5 else (0, 2, 3)
    values = result.contiguous().squeeze(units).reformat(Format.ND)
    return output.copy_from(values.cast(output.dtype))


def resize_from_nd(input: Tensor) -> Tensor:
    """Give a non-empty tensor four axes, adding or dropping last axes of size 1, as NCHW.

    Examples
    --------
    >>> resize_from_nd(Tensor.full((2, 3), 0, DataType.FLOAT))
    Tensor(view_shape=(2, 3, 1, 1), dtype=FLOAT, format=NCHW)
    """
    _check_tensors(input=input)
    shape = (*input.view_shape, 1, 1, 1, 1)[:4]
    return input.contiguous().reshape(shape).reformat(Format.NCHW)


def resize_to_nd(output: Tensor, input: Tensor) -> Tensor:
    """Undo `resize_from_nd`: give `output` the shape and format of `input`.

    Examples
    --------
    >>> x = Tensor.full((2, 3, 4), 0, DataType.FLOAT).reformat(Format.NCL)
    >>> resize_to_nd(resize_from_nd(x), x)
    Tensor(view_shape=(2, 3, 4), dtype=FLOAT, format=NCL)
    """
    _check_tensors(output=output, input=input)
    return output.contiguous().reshape(input.view_shape).reformat(input.view_format)


def resize_from_5d(input: Tensor) -> Tensor:
    """Copy a volume [N, C, D, H, W] to a batch of its slices, NCHW [N * D, C, H, W].

    Examples
    --------
    >>> resize_from_5d(Tensor.full((2, 3, 4, 5, 6), 0, DataType.FLOAT)).view_shape
    (8, 3, 5, 6)
    """
    _check_tensors(input=input)
    n, c, d, h, w = _volume_shape(input)
    return input.transpose(_SWAP_C_AND_D).reshape((n * d, c, h, w)).reformat(Format.NCHW)


def resize_to_5d(output: Tensor, input: Tensor) -> Tensor:
    """Undo `resize_from_5d`: copy slices [N * D, C, H, W] to an NCDHW volume shaped like `input`.

    Examples
    --------
    >>> x = Tensor.full((2, 3, 4, 5, 6), 0, DataType.FLOAT)
    >>> resize_to_5d(resize_from_5d(x), x)
    Tensor(view_shape=(2, 3, 4, 5, 6), dtype=FLOAT, format=NCDHW)
    """
    _check_tensors(output=output, input=input)
    n, c, d, h, w = _volume_shape(input)
    slices = output.contiguous().reshape((n, d, c, h, w))
    return slices.transpose(_SWAP_C_AND_D).reformat(Format.NCDHW)


def fill_scalar(dim: int, value: int) -> Tensor:
    """Return a float32 tensor [dim] of one value.

    Examples
    --------
    >>> fill_scalar(3, 1).numpy().tolist()
    [1.0, 1.0, 1.0]
    """
    return Tensor.full((dim,), value, DataType.FLOAT)


def fill_vector(dst_shape: Sequence[int], src: Tensor, value: float) -> Tensor:
    """Return an ND tensor of shape `dst_shape` and of `src`'s type, full of one value.

    Examples
    --------
    >>> fill_vector((2, 2), Tensor.full((1, 1), 0, DataType.FLOAT16), 0.5)
    Tensor(view_shape=(2, 2), dtype=FLOAT16, format=ND)
    """
    # Only the type is read, and anything with a NumPy dtype is accepted too.
    if not isinstance(getattr(src, "dtype", None), np.dtype):
        _check_tensors(src=src)
    return Tensor.full(dst_shape, value, src.dtype)


def process_empty_tensor_with_value(src: Tensor, init_value: float) -> int:
    """Overwrite `src` with one value, as an operator does to its statistics of an empty input.

    Returns
    -------
    int
        0, which is ``ACLNN_SUCCESS``.

    Examples
    --------
    >>> mean = fill_scalar(2, 7)
    >>> process_empty_tensor_with_value(mean, 0), mean.numpy().tolist()
    (0, [0.0, 0.0])
    """
    _check_tensors(src=src)
    src.copy_from(fill_vector(src.view_shape, src, init_value))
    return 0


def _check_tensors(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, Tensor):
            raise not_a_tensor(name, value)


def _volume_shape(input: Tensor) -> tuple[int, ...]:
    if len(input.view_shape) != 5:
        raise ValueError(f"input must have shape [N, C, D, H, W], got {input.view_shape}")
    return input.view_shape
