"""resize_argmax."""

import math
from collections.abc import Sequence
from itertools import starmap

import numpy as np

from ..._core import Array, Shape, safe_output, write_back
from ..._core.plan import Method, by_scales
from ..._foreign.stores import as_store, unwrap_xarray
from ..._inputs import arguments as args
from ..._inputs.arguments import Input, Output, Result
from ..._inputs.checks import is_in_fortran_order
from ..._inputs.resize_checks import check_resize

_LINEAR = Method("linear", "border")
_TILE_BYTES = 1 << 21  # of resized uint8 scores that are held at once


def resize_argmax(
    scores: Input,
    output_shape: Sequence[int],
    *,
    align_corners: bool = False,
    channels_last: bool | None = None,
    out: Output | None = None,
) -> Result:
    """Resize each class's scores linearly, and give the class with the largest.

    The result equals ``argmax`` over the classes of `resize`, but the resized scores are never held
    whole. The first class wins a tie, and NaN counts as the largest score.

    Parameters
    ----------
    scores : array_like or Tensor
        ``[..., classes, *spatial]``, of any real type.
    output_shape : sequence of int
        The new lengths of the one, two or three spatial axes.
    align_corners : bool
        As in `resize`.
    channels_last : bool, optional
        Whether `scores` is ``[..., *spatial, classes]``. It is needed where `resize` needs it.
    out : ndarray or Tensor, optional
        Takes the result.

    Returns
    -------
    ndarray or Tensor
        ``[..., *output_shape]``, in the smallest unsigned type that holds the last class's index.

    Examples
    --------
    >>> resize_argmax([[[9.0, 0.0]], [[5.0, 5.0]], [[0.0, 9.0]]], (1, 5), channels_last=False)
    array([[0, 0, 1, 2, 2]], dtype=uint8)
    """
    store = as_store(unwrap_xarray(scores))
    x = args.as_real_array("scores", store.whole() if store else scores)
    is_fortran = is_in_fortran_order(x) or bool(store and store.is_fortran)
    last = args.stated_layout(channels_last, scores=scores)
    checked = check_resize(
        x, is_fortran, output_shape, "linear", align_corners, False, False, last, None
    )
    call = checked.call
    axis = x.ndim - call.dims - 1
    if axis < 0 or not x.shape[-1 if last else axis]:
        raise ValueError(
            f"scores must have an axis of at least one class besides its {call.dims} spatial ones, "
            f"got shape {x.shape}"
        )
    x = np.moveaxis(x, -1, axis) if last else x
    dtype = np.min_scalar_type(x.shape[axis] - 1)
    labels = args.output("out", out, x.shape[:axis] + call.points, dtype)
    if labels.size:
        target = safe_output(labels, x)
        spatial, wide = x.shape[axis + 1 :], np.expand_dims(target, axis)
        if spatial == call.points and x.dtype.kind in "iu" and x.itemsize == 8:
            target[...] = x.argmax(axis)  # resize copies these, and float64 would not hold them.
        elif x.dtype == np.uint8 and _is_in_integers(spatial, call.points):
            _by_tiles(x, wide, axis, call.align_corners)
        else:
            _argmax(x, wide, axis, call.align_corners)
        write_back(labels, target)
    return args.result(labels, out, scores)


def _argmax(x: Array, out: Array, axis: int, aligns: bool) -> None:
    boxes = [[(0, length) for length in array.shape] for array in (out, x, x)]
    old, new = x.shape[axis + 1 :], out.shape[axis + 1 :]
    by_scales(_LINEAR, axis + 1, old, new, aligns, False, boxes).argmax(x, out)


def _is_in_integers(old: Shape, new: Shape) -> bool:
    """As resizes_bytes in the planner."""
    return len(new) > 1 and old != new and old[:-2] == new[:-2] and (new[-2] >= 4 or new[-1] < 4096)


def _by_tiles(x: Array, out: Array, axis: int, aligns: bool) -> None:
    """resize blends an image's bytes in integers, which only that engine rounds alike."""
    classes, (height, width) = x.shape[axis], out.shape[-2:]
    x, out = np.moveaxis(x, axis, -3), np.moveaxis(out, axis, -3)
    old, side = x.shape[-2:], max(math.isqrt(_TILE_BYTES // classes), 8)
    columns = min(width, side, 2048)
    rows = side * side // columns
    for *item, down, across in np.ndindex(*x.shape[:-3], -(-height // rows), -(-width // columns)):
        top, left = down * rows, across * columns
        tile = [(0, classes), (top, min(top + rows, height)), (left, min(left + columns, width))]
        # Along an axis that keeps its length, a tile reads only its own part.
        read = [tile[a] if x.shape[a] == out.shape[a] else (0, x.shape[a]) for a in (-2, -1)]
        labels = out[*item, :, *starmap(slice, tile[1:])]
        resized = np.empty((classes, *labels.shape[1:]), np.uint8)
        boxes = tile, [tile[0], *read], [tile[0], *read]
        op = by_scales(_LINEAR, 1, old, (height, width), aligns, False, boxes)
        op.run(x[*item, :, *starmap(slice, read)], None, resized)
        _argmax(resized, labels, 0, False)
