"""Series of the affine transforms in `cann_ops.torch`."""

from benchmarks.cases.series.base import Series, vary
from benchmarks.cases.tensors import AffineGrid, WarpStep

GROUPS = {
    "affine": [
        Series("grid, side", (32, 128, 512), lambda side: AffineGrid((side, side))),
        vary("grid, batch", AffineGrid, "batch", (10, 100, 1000), shape=(14, 14)),
        Series("step, 2-D side", (32, 128, 256), lambda side: WarpStep((side,) * 2, wrt_x=True)),
        Series("step, 3-D side", (8, 16, 40), lambda side: WarpStep((side,) * 3, wrt_x=True)),
    ],
}
