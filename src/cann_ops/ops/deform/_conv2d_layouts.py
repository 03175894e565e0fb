"""The views and repacked copies that deformable convolution's kernels read."""

from ..._core import Array, copy_into
from ..._core.contracts import Taps, Window
from ..._inputs.sampling import needs_doubles
from .._memory import Scratch, channels_first, native, readable
from ._conv2d_plan import Plan, is_wide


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


def as_rows(array: Array, channels_last: bool) -> Array:
    """[N, channel, pixel]: a view if the pixels' two axes merge, else a copy."""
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


def read_bands(plan: Plan, x: Array, band: int, scratch: Scratch, forward: bool) -> Array:
    """x as bands, repacked if that lets lanes be channels and pays."""
    bands = as_bands(channels_first(x) if plan.channels_last else x, band)
    if plan.repacks and bands.strides[4] != x.itemsize and is_wide(band, plan.computed, forward):
        return scratch.copy(bands, plan.dtype)
    return native(bands)


def _extent(window: Window) -> int:
    """A bound on the positions of the taps, before their offsets."""
    swept = (window.outputs - 1) * window.stride + (window.taps - 1) * window.dilation + 1
    return max(window.length + 2 * abs(window.pad), swept - min(window.pad, 0))


def read_taps(plan: Plan, offset: Array, mask: Array | None, groups: int) -> Taps:
    down, across = plan.down, plan.across
    return Taps(
        down,
        across,
        read_rows(plan, offset),
        None if mask is None else read_rows(plan, mask),
        groups,
        plan.weight_shape[0],
        needs_doubles(offset.dtype, max(_extent(down), _extent(across))),
    )
