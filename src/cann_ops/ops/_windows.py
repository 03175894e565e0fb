"""The sliding window that im2col, col2im and deformable convolution share."""

from .._core.contracts import Shape, Window
from .._inputs.arguments import Padding, Pair

# Keeps every position exact in a double, and every product of two far from wrapping round.
_LIMIT = 2**48


def _check_range(name: str, values: Shape, least: int) -> None:
    if min(values) < least or max(values) > _LIMIT:
        raise ValueError(f"{name} must be from {least} to 2**48 each way, got {values}")


def _sides(padding: Padding) -> list[Pair]:
    return [pad if isinstance(pad, tuple) else (pad, pad) for pad in padding]


def check_geometry(stride: Pair, padding: Padding, dilation: Pair, crops: bool = False) -> None:
    """If `crops`, a padding may be negative."""
    _check_range("stride", stride, 1)
    for pads in zip(*_sides(padding), strict=True):
        _check_range("padding", pads, -_LIMIT if crops else 0)
    _check_range("dilation", dilation, 1)


def windows(
    image: Shape,
    kernel: Shape,
    stride: Pair,
    padding: Padding,
    dilation: Pair,
    names: tuple[str, str],
    crops: bool = False,
) -> tuple[Window, Window]:
    """Check the geometry. The names are those of the arguments that gave the image and kernel."""
    image_name, kernel_name = names
    if min(image) < 1:
        raise ValueError(f"{image_name} must have a height and width of at least 1, got {image}")
    _check_range(kernel_name, kernel, 1)
    check_geometry(stride, padding, dilation, crops)
    sides = _sides(padding)
    padded = tuple(size + sum(pads) for size, pads in zip(image, sides, strict=True))
    spans = tuple((taps - 1) * gap + 1 for taps, gap in zip(kernel, dilation, strict=True))
    if spans[0] > padded[0] or spans[1] > padded[1]:
        raise ValueError(
            f"the window of {kernel_name} {kernel} with dilation {dilation} spans {spans}, "
            f"but must fit in the padded image, {padded}"
        )
    down, across = (
        Window(
            image[a],
            (padded[a] - spans[a]) // stride[a] + 1,
            kernel[a],
            stride[a],
            sides[a][0],
            dilation[a],
        )
        for a in (0, 1)
    )
    return down, across
