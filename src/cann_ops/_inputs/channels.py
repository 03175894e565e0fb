"""Which axes of x are channels, in warp and resize."""

import itertools
import sys
from typing import Any

from .._core import Shape
from . import arguments as args
from .arguments import Input
from .masked import Pixels, data_of

_MOST_BANDS = 4  # of a colour image


def is_in_fortran_order(pixels: Pixels) -> bool:
    """Whether its first axis is the fastest and its last the slowest, even if it is cropped."""
    array = data_of(pixels)
    if array.flags.c_contiguous:
        return False
    steps = [abs(step) for step, n in zip(array.strides, array.shape, strict=True) if n > 1]
    return len(steps) > 1 and all(a < b for a, b in itertools.pairwise([0, *steps]))


def stated_layout(x: Input, out: Input, channels_last: Any, mode: str) -> bool | None:
    """Whether channels are last, if the argument, a Tensor's format or a Pillow image says so."""
    last = args.stated_layout(channels_last, x=x, out=out)
    # Nothing is an image until someone has imported Pillow.
    image: Any = getattr(sys.modules.get("PIL.Image"), "Image", ())
    if not issubclass(type(x), image):
        return last
    if x.mode in ("P", "PA") and mode not in ("nearest", "vote", "label"):
        raise ValueError(
            "x is a palette image, whose values are indices and cannot be blended; pass "
            "x.convert('RGB') or x.convert('RGBA'), or for labels mode='nearest' or 'vote'"
        )
    return len(x.getbands()) > 1 and last is not False


def check_one_reading(shape: Shape, dims: int, is_fortran: bool) -> None:
    """Refuse a shape whose last axis is as likely to hold channels as the one before the k last."""
    if len(shape) <= dims:
        return
    before = shape[-dims - 1]
    if shape[-1] <= _MOST_BANDS < before:
        likeness = "as in a colour image"
    elif is_fortran and before > 1:
        likeness = "as in a NIfTI series, which is in Fortran order too"
    else:
        return
    raise ValueError(
        f"x of shape {shape} has two readings. Pass channels_last=True if its spatial axes are "
        f"{shape[-dims - 1 : -1]} and the last holds channels, {likeness}; or "
        f"channels_last=False if they are {shape[-dims:]}"
    )
