"""The checks of deformable convolution, and the sizes that follow from them."""

import math
from functools import lru_cache
from typing import NamedTuple

from ..._core import Array, DType, Shape, computed_type, kernels
from ..._core.contracts import Window
from ..._inputs import arguments as args
from ..._inputs.arguments import Input, Padding, PaddingLike, Pair, PairLike
from ..._inputs.sampling import check_spatial
from .._memory import scratch_bytes
from .._windows import windows

# Below this many samples for each input pixel, repacking the input costs more than it saves.
_REPACK_FROM = 0.25


class Plan(NamedTuple):
    shape: Shape
    columns_shape: Shape
    dtype: DType
    computed: DType
    channels_last: bool
    x_shape: Shape  # channels first
    weight_shape: Shape  # channels first
    down: Window
    across: Window
    extent: int  # a bound on the positions of the taps, before their offsets
    groups: int
    offset_groups: int
    band: int  # channels that share an offset group and, unless depthwise, a weight group
    depthwise: bool
    repacks: bool  # whether it pays to copy x so that each band's channels are contiguous
    nanoseconds: float

    @property
    def repacked_bytes(self) -> int:
        """The bytes for the repacked copy of a dense x."""
        repacked = self.repacks and not self.channels_last
        return scratch_bytes(self.x_shape, self.dtype) if repacked else 0

    @property
    def workspace(self) -> int:
        """The bytes for the packed weights and the repacked x."""
        return scratch_bytes(packed_shape(self), self.computed) + self.repacked_bytes


def _channels_first(shape: Shape, channels_last: bool) -> Shape:
    return (shape[0], shape[3], shape[1], shape[2]) if channels_last else shape


def _layout_shape(batch: int, channels: int, size: Pair, channels_last: bool) -> Shape:
    return (batch, *size, channels) if channels_last else (batch, channels, *size)


def _extent(window: Window) -> int:
    swept = (window.outputs - 1) * window.stride + (window.taps - 1) * window.dilation + 1
    return max(window.length + 2 * abs(window.pad_before), swept - min(window.pad_before, 0))


def check_parameters(weight: Shape, bias: Shape | None, channels_last: bool) -> Shape:
    """Check the shapes of the weight and the bias, and return the weight's, channels first."""
    if len(weight) != 4 or 0 in weight[1:]:
        layout = "kh, kw, Cin / groups" if channels_last else "Cin / groups, kh, kw"
        raise ValueError(
            f"weight must have shape (Cout, {layout}), the last three at least 1, got {weight}"
        )
    if bias is not None:
        args.check_shape("bias", bias, weight[:1], " for the weight's output channels")
    return _channels_first(weight, channels_last)


@lru_cache(maxsize=256)
def plan(
    x_shape: Shape,
    x_dtype: DType,
    offset_shape: Shape,
    weight_shape: Shape,
    bias_shape: Shape | None,
    mask_shape: Shape | None,
    stride: Pair,
    padding: Padding,
    dilation: Pair,
    channels_last: bool,
    crops: bool = False,
) -> Plan:
    dtype = args.float_type("x", x_dtype)
    if len(x_shape) != 4:
        layout = "(N, H, W, C)" if channels_last else "(N, C, H, W)"
        raise ValueError(f"x must have shape {layout}, got {x_shape}")
    weight = check_parameters(weight_shape, bias_shape, channels_last)
    batch, channels, height, width = _channels_first(x_shape, channels_last)
    check_spatial((height, width), x_shape)
    down, across = windows(
        (height, width), weight[2:], stride, padding, dilation, ("x", "weight"), crops
    )
    outputs, taps, size = weight[0], down.taps * across.taps, (down.outputs, across.outputs)

    groups, extra = divmod(channels, weight[1])
    if extra or not groups or outputs % groups:
        raise ValueError(
            f"weight must split x's {channels} channels and its own {outputs} output channels "
            f"into the same number of groups, got shape {weight_shape}"
        )
    given = _channels_first(offset_shape, channels_last)[1] if len(offset_shape) == 4 else 0
    offset_groups = max(1, given // (2 * taps))
    reason = f" for a {down.taps}x{across.taps} kernel and a {size[0]}x{size[1]} output"
    expected = _layout_shape(batch, 2 * offset_groups * taps, size, channels_last)
    args.check_shape("offset", offset_shape, expected, reason)
    if channels % offset_groups:
        raise ValueError(
            f"offset must have a number of groups that divides x's {channels} channels, "
            f"got {offset_groups} in shape {offset_shape}"
        )
    if mask_shape is not None:
        expected = _layout_shape(batch, offset_groups * taps, size, channels_last)
        args.check_shape("mask", mask_shape, expected, reason)
    shape = _layout_shape(batch, outputs, size, channels_last)
    args.check_size(shape, dtype)

    depthwise = groups == channels == outputs
    samples = math.prod(size) * taps
    sample_nanoseconds = channels * (0.5 + outputs / groups / 32) + 2 * offset_groups
    return Plan(
        shape=shape,
        columns_shape=(batch, math.prod(size), taps, channels),
        dtype=dtype,
        computed=computed_type(dtype),
        channels_last=channels_last,
        x_shape=(batch, channels, height, width),
        weight_shape=weight,
        down=down,
        across=across,
        extent=max(_extent(down), _extent(across)),
        groups=groups,
        offset_groups=offset_groups,
        band=math.gcd(channels if depthwise else weight[1], channels // offset_groups),
        depthwise=depthwise,
        repacks=samples >= _REPACK_FROM * height * width,
        nanoseconds=batch * samples * sample_nanoseconds,
    )


def plan_call(
    x: Array,
    offset: Array,
    weight: Array,
    bias: Array | None,
    mask: Array | None,
    stride: PairLike,
    padding: PaddingLike,
    dilation: PairLike,
    channels_last: bool,
) -> Plan:
    """Plan from a caller's arrays and unparsed stride, padding and dilation."""
    return plan(
        x.shape,
        x.dtype,
        offset.shape,
        weight.shape,
        None if bias is None else bias.shape,
        None if mask is None else mask.shape,
        args.pair("stride", stride),
        args.padding(padding),
        args.pair("dilation", dilation),
        channels_last,
    )


def as_optional(name: str, value: Input) -> Array | None:
    return None if value is None else args.as_real_array(name, value)


def packed_shape(plan: Plan) -> Shape:
    """The shape of the weights as the forward kernel reads them."""
    outputs, inputs, height, width = plan.weight_shape
    if plan.depthwise:
        return outputs // plan.band, height * width, plan.band
    group_outputs = outputs // plan.groups
    columns = kernels.deform.panel_width(group_outputs, plan.computed.itemsize)
    return plan.groups, -(-group_outputs // columns), inputs * height * width, columns
