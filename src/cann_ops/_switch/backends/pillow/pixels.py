"""An image's pixels as an array of [height, width, bytes], through Pillow's Arrow export."""

import ctypes
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from cann_ops._core import Array
from cann_ops._core.mappings import Anonymous
from cann_ops._switch.startup.cann_ops_imports import attempt

LONGEST_SIDE = 1 << 16
_STRIP_BYTES = 1 << 21


class NotInOneBlock(Exception):
    """Pillow's memory settings split or pad even a strip."""


class _ArrowArray(ctypes.Structure):
    """The start of the Arrow C data interface's structure."""

    _fields_ = [
        ("counts", ctypes.c_int64 * 5),
        ("buffers", ctypes.POINTER(ctypes.c_void_p)),
        ("children", ctypes.POINTER(ctypes.c_void_p)),
    ]


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Exported(Anonymous):
    """The capsule keeps the pixels alive, even if the image is closed."""

    def __init__(self, image: Image.Image) -> None:
        self.capsule = Image.Image.__arrow_c_array__(image)[1]
        array = _ArrowArray.from_address(_capsule_pointer(self.capsule, b"arrow_array"))
        if array.children:
            array = _ArrowArray.from_address(array.children[0])
        shape = image.height, image.width, pixel_bytes(image.mode)
        data = array.buffers[1], False
        self.__array_interface__ = {"version": 3, "data": data, "typestr": "|u1", "shape": shape}


def pixel_bytes(mode: str) -> int:
    return 1 if mode in ("1", "L") else 4


def exported(image: Image.Image) -> Array | None:
    """A view, or None if the pixels are not in one block of Pillow's own, as over 16 MB."""
    if image.readonly:  # Some versions export a mapped buffer wrongly.
        return None
    memory = attempt(_Exported, image)
    return None if isinstance(memory, Exception) else np.asarray(memory)


def strips(
    image: Image.Image, region: list[slice], axis: int, writes: bool
) -> Iterator[tuple[Any, Array]]:
    """Cut a region along an axis, and give each part's index in it and its pixels.

    The parts are copies, which with `writes` are pasted into the image afterwards.
    """
    size = [lines.stop - lines.start for lines in region]
    length, line = size[axis], size[1 - axis] * pixel_bytes(image.mode)
    size[axis] = step = min(max(_STRIP_BYTES // line // 32 * 32, 32), length)
    strip = Image.new(image.mode, (size[1], size[0]), None)
    pixels, before = exported(strip), (slice(None),) * axis
    if pixels is None:
        raise NotInOneBlock
    for start in range(0, length, step):
        y, x = (lines.start + start * (a == axis) for a, lines in enumerate(region))
        if not writes:
            strip.paste(image, (-x, -y))
        yield (*before, slice(start, start + step)), pixels[*before, : length - start]
        if writes:
            image.paste(strip, (x, y))
