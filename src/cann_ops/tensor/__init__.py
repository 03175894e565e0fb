"""CANN's tensor: a strided view with a data type and a format, over borrowed memory."""

from ._formats import Format
from ._promotion import combine_categories, promote_types
from ._tensor import Tensor
from ._tensor import _restore as _restore
from ._types import DataType

__all__ = ["DataType", "Format", "Tensor", "combine_categories", "promote_types"]
