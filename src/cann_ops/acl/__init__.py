"""CANN's runtime and aclnn calls, under their C names and in their C argument order.

Output parameters are returned, with the status last, and are None on failure. No call raises:
`aclGetRecentErrMsg` gives the reason for a status.
"""
# ruff: noqa: F403

from ._attention import *
from ._constants import *
from ._deform_conv2d import *
from ._deform_conv2d_nchw import *
from ._executor import *
from ._grid_sampler import *
from ._im2col import *
from ._memory import *
from ._pack import *
from ._runtime import *
from ._status import *
from ._tensors import *

__all__ = [name for name in dir() if not name.startswith("_")]
