"""The views and repacked copies that deformable convolution's kernels read."""

from ..._core import Array, copy_into, native, needs_doubles, readable
from ..._core.contracts import DeformParams
from .._memory import Scratch, channels_first
from ._conv2d_plan import Plan


def fill_panels(panels: Array, source: Array, axis: int) -> None:
    """Split the source's last axis into zero-padded panels, which are numbered along `axis`."""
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


def as_rows(array: Array, channels_last: bool) -> Array:
    """Reshape to [N, channel, pixel]. This copies unless the two spatial axes can be merged."""
    if channels_last:
        array = channels_first(array)
    batch, channels, height, width = array.shape
    return array.reshape(batch, channels, height * width)


def read_rows(plan: Plan, array: Array) -> Array:
    return as_rows(readable(array), plan.channels_last)


def as_bands(x: Array, band: int) -> Array:
    """View [N, C, H, W] as [N, bands, H, W, band]."""
    batch, channels, height, width = x.shape
    return x.reshape(batch, channels // band, band, height, width).transpose(0, 1, 3, 4, 2)


def read_bands(plan: Plan, x: Array, band: int, wide: bool, scratch: Scratch) -> tuple[Array, bool]:
    """Return x as bands, repacked if that pays, and whether to vectorise over their channels."""
    bands = as_bands(channels_first(x) if plan.channels_last else x, band)
    if wide and plan.repacks and bands.strides[4] != x.itemsize:
        return scratch.copy(bands, plan.dtype), True
    bands = native(bands)
    return bands, wide and bands.strides[4] == x.itemsize


def read_params(plan: Plan, offset: Array, mask: Array | None, groups: int) -> DeformParams:
    offsets, masks = read_rows(plan, offset), None if mask is None else read_rows(plan, mask)
    outputs, doubles = plan.weight_shape[0], needs_doubles(offset.dtype, plan.extent)
    return DeformParams(plan.down, plan.across, offsets, masks, groups, outputs, doubles)
