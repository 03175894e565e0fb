"""The checks of deformable convolution, and the layouts that its kernels read."""

import math
from functools import lru_cache
from typing import NamedTuple

from .._core import Array, Shape, copy_into, kernels
from . import _arguments as args
from ._arguments import DType, Input, Pair, PairLike
from ._memory import Scratch, channels_first, native, readable, scratch_bytes
from ._sampling import check_spatial, needs_doubles
from ._windows import Window, windows

# Below this many samples for each pixel, a pass over the whole input costs more than it saves.
_REPACK_FROM = 0.25


class Plan(NamedTuple):
    shape: Shape
    columns_shape: Shape
    dtype: DType
    computed: DType
    channels_last: bool
    x_shape: Shape  # channels first, as is the next
    weight_shape: Shape
    down: Window
    across: Window
    groups: int
    offset_groups: int
    band: int  # channels that share a group and an offset group, or depthwise only the latter
    depthwise: bool
    repacks: bool  # whether bands are made consecutive, if they are not
    nanoseconds: float

    @property
    def workspace(self) -> int:
        size = scratch_bytes(
            packed_shape(self.weight_shape, self.groups, self.band, self.depthwise, self.computed),
            self.computed,
        )
        if self.repacks and not self.channels_last and fills_vector(self.band, self.computed):
            size += scratch_bytes(self.x_shape, self.dtype)
        return size


def _first(shape: Shape, channels_last: bool) -> Shape:
    return (shape[0], shape[3], shape[1], shape[2]) if channels_last else shape


def _arranged(batch: int, channels: int, size: Pair, channels_last: bool) -> Shape:
    return (batch, *size, channels) if channels_last else (batch, channels, *size)


def check_parameters(weight: Shape, bias: Shape | None, channels_last: bool) -> Shape:
    """Check what a layer holds, and give the weight's shape with channels first."""
    if len(weight) != 4 or 0 in weight[1:]:
        layout = "kh, kw, Cin / groups" if channels_last else "Cin / groups, kh, kw"
        raise ValueError(
            f"weight must have shape (Cout, {layout}), the last three at least 1, got {weight}"
        )
    if bias is not None:
        args.check_shape("bias", bias, weight[:1], " for the weight's output channels")
    return _first(weight, channels_last)


@lru_cache(maxsize=256)
def plan(
    x_shape: Shape,
    x_dtype: DType,
    offset_shape: Shape,
    weight_shape: Shape,
    bias_shape: Shape | None,
    mask_shape: Shape | None,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    channels_last: bool,
) -> Plan:
    dtype = args.float_type("x", x_dtype)
    if len(x_shape) != 4:
        layout = "(N, H, W, C)" if channels_last else "(N, C, H, W)"
        raise ValueError(f"x must have shape {layout}, got {x_shape}")
    weight = check_parameters(weight_shape, bias_shape, channels_last)
    batch, channels, height, width = _first(x_shape, channels_last)
    check_spatial((height, width), x_shape)
    down, across = windows((height, width), weight[2:], stride, padding, dilation, ("x", "weight"))
    outputs, taps, size = weight[0], down.taps * across.taps, (down.outputs, across.outputs)

    groups, extra = divmod(channels, weight[1])
    if extra or not groups or outputs % groups:
        raise ValueError(
            f"weight must split x's {channels} channels and its own {outputs} output channels "
            f"into the same number of groups, got shape {weight_shape}"
        )
    given = _first(offset_shape, channels_last)[1] if len(offset_shape) == 4 else 0
    offset_groups = max(1, given // (2 * taps))
    reason = f" for a {down.taps}x{across.taps} kernel and a {size[0]}x{size[1]} output"
    expected = _arranged(batch, 2 * offset_groups * taps, size, channels_last)
    args.check_shape("offset", offset_shape, expected, reason)
    if channels % offset_groups:
        raise ValueError(
            f"offset must have a number of groups that divides x's {channels} channels, "
            f"got {offset_groups} in shape {offset_shape}"
        )
    if mask_shape is not None:
        expected = _arranged(batch, offset_groups * taps, size, channels_last)
        args.check_shape("mask", mask_shape, expected, reason)
    shape = _arranged(batch, outputs, size, channels_last)
    args.check_size(shape, dtype)

    depthwise = groups == channels == outputs
    samples = math.prod(size) * taps
    return Plan(
        shape=shape,
        columns_shape=(batch, math.prod(size), taps, channels),
        dtype=dtype,
        computed=args.computed_type(dtype),
        channels_last=channels_last,
        x_shape=(batch, channels, height, width),
        weight_shape=weight,
        down=down,
        across=across,
        groups=groups,
        offset_groups=offset_groups,
        band=math.gcd(channels if depthwise else weight[1], channels // offset_groups),
        depthwise=depthwise,
        repacks=samples >= _REPACK_FROM * height * width,
        nanoseconds=batch
        * samples
        * (channels * (0.5 + outputs / groups / 32) + 2 * offset_groups),
    )


def plan_call(
    x: Array,
    offset: Array,
    weight: Array,
    bias: Array | None,
    mask: Array | None,
    stride: PairLike,
    padding: PairLike,
    dilation: PairLike,
    channels_last: bool,
) -> Plan:
    """The plan for a caller's arguments, whose geometry may be of any type."""
    return plan(
        x.shape,
        x.dtype,
        offset.shape,
        weight.shape,
        None if bias is None else bias.shape,
        None if mask is None else mask.shape,
        args.pair("stride", stride),
        args.pair("padding", padding),
        args.pair("dilation", dilation),
        channels_last,
    )


def as_optional(name: str, value: Input) -> Array | None:
    return None if value is None else args.as_real_array(name, value)


def _lanes(computed: DType) -> int:
    lanes: int = kernels.deform.VECTOR_BYTES // computed.itemsize
    return lanes


def fills_vector(count: int, computed: DType) -> bool:
    return count >= _lanes(computed)


def panel_width(columns: int, computed: DType) -> int:
    """The register tile's NR: two vectors, or one if that holds all the columns."""
    lanes = _lanes(computed)
    return lanes if columns <= lanes else 2 * lanes


def fill_panels(panels: Array, source: Array, axis: int) -> None:
    """Cut the source's last axis into panels, which are numbered along `axis`; pad with 0."""
    width = panels.shape[-1]
    whole, extra = divmod(source.shape[-1], width)
    before = (slice(None),) * axis
    if whole:
        parts = source[..., : whole * width].reshape(*source.shape[:-1], whole, width)
        order = (*range(axis), source.ndim - 1, *range(axis, source.ndim - 1), source.ndim)
        copy_into(panels[*before, :whole], parts.transpose(order))
    if extra:
        last = panels[*before, whole]
        last.fill(0)
        copy_into(last[..., :extra], source[..., whole * width :])


def packed_shape(weight: Shape, groups: int, band: int, depthwise: bool, computed: DType) -> Shape:
    outputs, inputs, height, width = weight
    if depthwise:
        return outputs // band, height * width, band
    columns = panel_width(outputs // groups, computed)
    return groups, -(-outputs // groups // columns), inputs * height * width, columns


def as_rows(array: Array, channels_last: bool) -> Array:
    """[N, channel, pixel]: a view if the pixels' two axes merge, else a copy."""
    batch, channels, height, width = (
        array := channels_first(array) if channels_last else array
    ).shape
    return array.reshape(batch, channels, height * width)


def read_rows(plan: Plan, array: Array) -> Array:
    return as_rows(readable(array), plan.channels_last)


def as_bands(x: Array, band: int) -> Array:
    """View [N, C, H, W] as [N, bands, H, W, band]."""
    batch, channels, height, width = x.shape
    return x.reshape(batch, channels // band, band, height, width).transpose(0, 1, 3, 4, 2)


def read_bands(plan: Plan, x: Array, band: int, scratch: Scratch) -> Array:
    """x as bands, repacked if that lets lanes be channels and pays."""
    bands = as_bands(channels_first(x) if plan.channels_last else x, band)
    if plan.repacks and bands.strides[4] != x.itemsize and fills_vector(band, plan.computed):
        return scratch.copy(bands, plan.dtype)
    return native(bands)


def settings(plan: Plan, offset: Array, groups: int) -> tuple[object, ...]:
    """What the kernels' set_layer takes."""
    longest = max(plan.down.size + 2 * plan.down.pad, plan.across.size + 2 * plan.across.pad)
    doubles = needs_doubles(offset.dtype, longest)
    return plan.down, plan.across, groups, plan.weight_shape[0], doubles
