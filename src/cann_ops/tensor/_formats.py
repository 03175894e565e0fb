"""CANN's format labels, and the rank and axis order that each one stands for."""

from enum import IntEnum

from cann_ops._core import Array, Shape


class Format(IntEnum):
    """A layout label, with the name and number it has in CANN's ``aclFormat``.

    DHWCN is not in that enum, and has the number that CANN's graph engine gives it.

    Examples
    --------
    >>> Format.NDC1HWC0
    <Format.NDC1HWC0: 32>
    """

    UNDEFINED = -1
    NCHW = 0
    NHWC = 1
    ND = 2
    NC1HWC0 = 3
    FRACTAL_Z = 4
    NC1HWC0_C04 = 12
    HWCN = 16
    NDHWC = 27
    FRACTAL_NZ = 29
    NCDHW = 30
    DHWCN = 31
    NDC1HWC0 = 32
    FRACTAL_Z_3D = 33
    NC = 35
    NCL = 47
    FRACTAL_NZ_C0_16 = 50
    FRACTAL_NZ_C0_32 = 51
    FRACTAL_NZ_C0_2 = 52
    FRACTAL_NZ_C0_4 = 53
    FRACTAL_NZ_C0_8 = 54


BLOCKED = frozenset(member for member in Format if "C0" in member.name or "FRACTAL" in member.name)

_RANKS = {
    Format.NC: 2,
    Format.NCL: 3,
    Format.NCHW: 4,
    Format.NHWC: 4,
    Format.HWCN: 4,
    Format.FRACTAL_Z: 4,
    Format.FRACTAL_Z_3D: 4,
    Format.NCDHW: 5,
    Format.NDHWC: 5,
    Format.DHWCN: 5,
    Format.NC1HWC0: 5,
    Format.NC1HWC0_C04: 5,
    Format.NDC1HWC0: 6,
}

# The permutation from channels first to each format. Formats not listed are channels first.
PERMUTED = {
    Format.NHWC: (0, 2, 3, 1),
    Format.HWCN: (2, 3, 1, 0),
    Format.NDHWC: (0, 2, 3, 4, 1),
    Format.DHWCN: (2, 3, 4, 1, 0),
}


def check_rank(format: Format, shape: Shape) -> None:
    """Refuse a shape that `format` cannot label."""
    if len(shape) != _RANKS.get(format, len(shape)):
        raise ValueError(f"format {format.name} needs {_RANKS[format]} axes, got shape {shape}")


def shape_in(format: Format, shape: Shape) -> Shape:
    """Put a channels-first shape in the axis order of `format`."""
    check_rank(format, shape)
    return tuple(shape[axis] for axis in PERMUTED.get(format, range(len(shape))))


def channels_first_axes(format: Format, shape: Shape) -> list[int]:
    """Return the transposition that takes a shape in `format` to channels first."""
    check_rank(format, shape)
    order = PERMUTED.get(format, range(len(shape)))
    return [order.index(axis) for axis in range(len(shape))]


def channels_first_shape(format: Format, shape: Shape) -> Shape:
    return tuple(shape[axis] for axis in channels_first_axes(format, shape))


def channels_first(format: Format, array: Array) -> Array:
    """View an array in `format` with its channels first."""
    return array.transpose(channels_first_axes(format, array.shape))
