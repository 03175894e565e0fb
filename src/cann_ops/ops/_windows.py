"""The sliding window that im2col, col2im and deformable convolution share."""

from .._core.contracts import Shape, Window
from .._inputs.arguments import Padding, Pair

# This bound keeps every position exact in a double, and far from overflowing an int64.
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


def sliding_window(length: int, taps: int, stride: int, dilation: int, pads: Pair) -> Window:
    """Nothing is checked: if the kernel does not fit, the number of outputs is 0 or less."""
    outputs = (length + sum(pads) - (taps - 1) * dilation - 1) // stride + 1
    return Window(length, outputs, taps, stride, dilation, *pads)


def windows(
    image: Shape,
    kernel: Shape,
    stride: Pair,
    padding: Padding,
    dilation: Pair,
    names: tuple[str, str],
    crops: bool = False,
) -> tuple[Window, Window]:
    """Check and return both axes' windows. Errors call the image and the kernel by `names`."""
    image_name, kernel_name = names
    if min(image) < 1:
        raise ValueError(f"{image_name} must have a height and width of at least 1, got {image}")
    _check_range(kernel_name, kernel, 1)
    check_geometry(stride, padding, dilation, crops)
    down, across = map(sliding_window, image, kernel, stride, dilation, _sides(padding))
    if min(down.outputs, across.outputs) < 1:
        spans = tuple((axis.taps - 1) * axis.dilation + 1 for axis in (down, across))
        raise ValueError(
            f"the window of {kernel_name} {kernel} with dilation {dilation} spans {spans}, "
            f"but must fit in the padded image, {down.padded_length, across.padded_length}"
        )
    return down, across
