"""DeformConv2d."""

from typing import Any

from ..._core import Array, kernels
from ..._inputs import arguments as args
from ..._inputs.arguments import Input, Output, PaddingLike, PairLike, Result
from .._memory import Scratch
from .._windows import check_geometry
from ._conv2d import pack_weight, run_packed
from ._conv2d_plan import Plan, as_optional, check_parameters, plan_call


class DeformConv2d:
    """A deformable convolution whose weights are copied and packed once.

    It may be pickled, and called from several threads at a time.

    Parameters
    ----------
    weight, bias, stride, padding, dilation, channels_last
        As for `deform_conv2d`.

    Examples
    --------
    >>> layer = DeformConv2d([[[[1.0]]]], bias=[10.0])
    >>> layer([[[[2.0, 4.0]]]], [[[[0.0, 0.0]], [[0.5, 0.5]]]])
    array([[[[13., 12.]]]])
    """

    def __init__(
        self,
        weight: Input,
        bias: Input | None = None,
        stride: PairLike = 1,
        padding: PaddingLike = 0,
        dilation: PairLike = 1,
        *,
        channels_last: bool = False,
    ) -> None:
        self._channels_last = args.is_channels_last(channels_last, weight=weight)
        self._weight = args.as_real_array("weight", weight).copy()
        self._bias = None if bias is None else args.as_real_array("bias", bias).copy()
        self._stride = args.pair("stride", stride)
        self._padding = args.padding(padding)
        self._dilation = args.pair("dilation", dilation)
        bias_shape = None if self._bias is None else self._bias.shape
        check_parameters(self._weight.shape, bias_shape, self._channels_last)
        check_geometry(self._stride, self._padding, self._dilation)
        # The packing depends on the input, so the weights are packed at the first call.
        self._packed: tuple[object, Array, Array | None] | None = None

    def __call__(
        self, x: Input, offset: Input, mask: Input | None = None, *, out: Output | None = None
    ) -> Result:
        """Apply the layer. The arguments and the result are those of `deform_conv2d`."""
        array, offsets = args.as_array("x", x), args.as_real_array("offset", offset, kinds="iuf")
        masks = as_optional("mask", mask)
        last = args.is_channels_last(self._channels_last, x=x, offset=offset, mask=mask, out=out)
        geometry = self._stride, self._padding, self._dilation
        planned = plan_call(array, offsets, self._weight, self._bias, masks, *geometry, last)
        result = args.output("out", out, planned.shape, planned.dtype)
        if result.size:
            weight, bias = self._parameters(planned)
            run_packed(planned, array, offsets, weight, bias, masks, result, None, Scratch())
        return args.result(result, out, x, like=x)

    def _parameters(self, plan: Plan) -> tuple[Array, Array | None]:
        key = plan.groups, plan.band, plan.computed, kernels.level
        packed = self._packed  # read once, as another thread may replace it
        if packed is None or packed[0] != key:
            bias = None if self._bias is None else self._bias.astype(plan.computed)
            packed = self._packed = key, pack_weight(plan, self._weight, Scratch()), bias
        return packed[1:]

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the constructor's arguments, so it loads on any CPU and later release."""
        names = "weight", "bias", "stride", "padding", "dilation", "channels_last"
        return {name: getattr(self, f"_{name}") for name in names}

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        DeformConv2d.__init__(self, **arguments)

    def __repr__(self) -> str:
        return (
            f"DeformConv2d(weight={self._weight.shape}, bias={self._bias is not None}, "
            f"stride={self._stride}, padding={self._padding}, dilation={self._dilation}, "
            f"channels_last={self._channels_last})"
        )


# Pickles record the module, so use the public one, which stays valid if this file moves.
DeformConv2d.__module__ = "cann_ops"
