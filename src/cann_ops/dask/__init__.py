"""warp and resize for arrays larger than memory, as lazy Dask arrays. Needs the `dask` extra."""

from cann_ops.dask._functions import resize, warp

__all__ = ["resize", "warp"]
