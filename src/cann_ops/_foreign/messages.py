"""Errors for an argument of the wrong class. They name the class and say what to pass."""

import os
from collections.abc import Iterator, Mapping
from numbers import Number

import numpy as np

# How to get an array, by the package that an object's class or one of its bases comes from.
_CONVERSIONS = {
    "nibabel.": "pass its voxels, image.get_fdata() or numpy.asarray(image.dataobj)",
    "SimpleITK.": "pass its pixels, SimpleITK.GetArrayFromImage(image)",
    "PIL.": "pass its pixels, numpy.array(image)",
    "tifffile.": "pass its pixels, series.asarray(), or zarr.open(series.aszarr()) to read lazily",
    "pandas.": "pass frame.to_numpy(float, na_value=numpy.nan)",
    "scipy.sparse.": "pass a dense array, matrix.toarray()",
    "torch.": "pass a dense CPU tensor that needs no gradient, as from tensor.detach().cpu()",
}


def type_name(value: object) -> str:
    """The name of an object's class with its module, since many libraries have a Tensor."""
    kind = type(value)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def comes_from(value: object, packages: str | tuple[str, ...]) -> bool:
    """Whether its class or a base class is from one of the packages, each ending in a dot."""
    return any(f"{kind.__module__}.".startswith(packages) for kind in type(value).__mro__)


def is_known(value: object) -> bool:
    """Whether `conversion` has specific advice for the package that it comes from."""
    return comes_from(value, tuple(_CONVERSIONS))


def conversion(value: object) -> str:
    """Say how to get an array from this object."""
    for package, advice in _CONVERSIONS.items():
        if comes_from(value, package):
            return advice
    if isinstance(value, str | os.PathLike):
        return "pass the numbers themselves as a numpy.ndarray, not text or a file's name"
    if isinstance(value, bytes):
        return "pass numpy.frombuffer(data, dtype) in the right shape"
    if isinstance(value, Number):
        return "pass a float, or an integer that fits in 64 bits"
    if isinstance(value, Mapping):
        return "pass the one of its values that is the array"
    if isinstance(value, Iterator):
        return "pass its items in a list"
    return "pass a numpy.ndarray of numbers"


def wrapping(value: object) -> str:
    """Say how to get a Tensor from this object."""
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        return "wrap it with cann_ops.Tensor.from_dlpack, which shares its memory"
    return "wrap a numpy.ndarray with cann_ops.Tensor.from_numpy"


def wrong_type(name: str, expected: str, value: object, advice: str) -> TypeError:
    return TypeError(f"{name} must be {expected}, got {type_name(value)}; {advice}")


def not_a_tensor(name: str, value: object) -> TypeError:
    return wrong_type(name, "a cann_ops.Tensor", value, wrapping(value))
