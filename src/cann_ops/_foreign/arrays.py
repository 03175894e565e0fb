"""Reading other libraries' objects as NumPy arrays."""

from numbers import Number
from typing import Any

import numpy as np

from cann_ops._core import Array

from .dlpack import from_producer
from .masks import holds_masked, refuse_masked, stacked
from .messages import conversion, is_known, type_name, wrong_type
from .stores import as_store, is_dask_array, unwrap_xarray

_EXPECTED = "an array of numbers"


def read_array(name: str, value: Any, keeps_mask: bool = False) -> Array:
    """View or convert whatever NumPy or DLPack can read. Masked elements are kept or refused."""
    if type(value) is np.ndarray:
        return value
    source = unwrap_xarray(value)
    if (store := as_store(source)) is not None:
        source = store.whole()  # outside the try block, so that its errors pass through
    elif is_dask_array(source):  # whose shape is unknown, so it is not a store
        source = source.compute()
    try:
        array = _read(source)
    except ValueError as error:
        raise ValueError(
            f"{name} must be a regular array, got {type_name(value)}: {error}"
        ) from error
    except (TypeError, RuntimeError, BufferError) as error:
        raise TypeError(
            f"{name} must be something that NumPy or DLPack can read, got {type_name(value)} "
            f"({error}); {conversion(value)}"
        ) from error
    if array.dtype.kind in "OSU" and not isinstance(value, np.ndarray):
        raise not_numbers(name, value, array)
    # Lists are searched down to their rows only, since NumPy itself warns of a masked scalar.
    source, depth = (value, array.ndim - 1) if isinstance(value, list | tuple) else (array, 0)
    if holds_masked(source, depth):
        if keeps_mask:
            return array if source is array else stacked(source, depth)
        refuse_masked(name, source, depth)
    return array.view(np.ndarray)


def _read(value: object) -> Array:
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        try:
            return np.asanyarray(value)
        except TypeError:  # PyTorch raises this for bfloat16.
            if not hasattr(value, "__dlpack__"):
                raise
    if hasattr(value, "__dlpack__"):
        return from_producer(value)
    if hasattr(value, "GetPixelID"):  # A SimpleITK image that lacks the array interface.
        raise TypeError("NumPy would read this image as one flat row")
    return np.asanyarray(value)


def not_numbers(name: str, value: object, array: Array) -> TypeError:
    """The error for an object that NumPy could only read as text, or as Python objects."""
    if not array.ndim or not array.size or is_known(value):
        return wrong_type(name, _EXPECTED, value, conversion(value))
    members = np.asarray(value, object).ravel()
    member = next((item for item in members if not isinstance(item, Number)), members[0])
    return TypeError(
        f"{name} must be {_EXPECTED} of one fixed-size type, got {type_name(value)} "
        f"holding {type_name(member)}; {conversion(member)}"
    )
