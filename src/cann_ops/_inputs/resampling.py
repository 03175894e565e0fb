"""The modes of warp and resize, and the description of a call that checks.pyx produces."""

import sys
from typing import Any, NamedTuple

from .._core import Array, DType, Shape
from .._core.plan import Method
from .._foreign.messages import comes_from, type_name
from . import arguments as args
from . import sampling
from .arguments import Input
from .masked import Missing

_LINEAR = dict.fromkeys(["bilinear", "linear", "trilinear"], Method("linear"))
WARP_MODES = _LINEAR | {
    "nearest": Method("nearest"),
    "spline": Method("spline3"),
    "bicubic": Method("keys"),
    "vote": Method("linear", ties="nearest"),
    "label": Method("linear", ties="smallest"),
}
PADDINGS = (*sampling.PADDINGS, "mirror", "wrap", "hard", "extent")
RESIZE_MODES = dict.fromkeys(_LINEAR, Method("linear", "border")) | {
    "bicubic": Method("keys", "border"),
    "lanczos": Method("lanczos", "border"),
    "area": Method("area", "border"),
    "nearest": Method("nearest", "border"),
    "spline": Method("spline3", "reflection"),
    "vote": Method("linear", "border", ties="nearest"),
}
_IN_XY_ORDER = "skimage.", "matplotlib.", "affine."  # packages whose transforms convert to arrays


class Call(NamedTuple):
    """A call of warp or resize, without x, the field and out."""

    shape: Shape  # of the result
    dtype: DType
    method: Method
    dims: int  # the number of spatial axes
    leading: int  # the number of channel axes before them
    x_shape: Shape
    channels: Shape  # the lengths of all channel axes
    spatial: Shape
    points: Shape
    infers_type: bool  # whether the result's type was taken from x
    missing: Missing
    fill: Array | None
    matrices: Array | None  # as `by_transform` takes them
    displaces: bool
    align_corners: bool
    antialias: bool


def stated_layout(x: Input, out: Input, channels_last: Any, mode: str) -> bool | None:
    """Whether channels are last, if the argument, a Tensor's format or a Pillow image says so."""
    last = args.stated_layout(channels_last, x=x, out=out)
    # x cannot be a Pillow image unless Pillow has been imported.
    image: Any = getattr(sys.modules.get("PIL.Image"), "Image", ())
    if not issubclass(type(x), image):
        return last
    if x.mode in ("P", "PA") and mode not in ("nearest", "vote", "label"):
        raise ValueError(
            "x is a palette image, whose values are indices and cannot be blended; pass "
            "x.convert('RGB') or x.convert('RGBA'), or for labels mode='nearest' or 'vote'"
        )
    return len(x.getbands()) > 1 and last is not False


def refuse_transforms(matrix: Input) -> None:
    """Reject transform objects in (x, y) order, which would be read with their axes swapped."""
    for each in matrix if isinstance(matrix, list | tuple) else [matrix]:
        if type(each) is not list and comes_from(each, _IN_XY_ORDER):
            raise TypeError(
                f"matrix must be an array in the order of x's axes, got {type_name(each)}, which "
                "is in (x, y) order; for the 3x3 array m that maps the output to the input, pass "
                "m[[1, 0, 2]][:, [1, 0, 2]]"
            )
