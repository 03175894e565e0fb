"""The table of workloads. Shapes come from real models.

A ratio is a peer's time over ours. Each row has two targets for it: the least that is acceptable,
and the goal of tuning.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from importlib import import_module

from benchmarks import transforms
from benchmarks.cases import (
    Attention,
    AttentionStep,
    Case,
    Col2im,
    DeformConv,
    DeformStep,
    GridSample,
    GridSampleBackward,
    Im2col,
    MapCoordinates,
    Pack,
    Resize,
    ToFormat,
    Warp,
)


@dataclass(frozen=True)
class Row:
    name: str
    first: float | None
    tuned: float | None
    make: Callable[..., Case]  # keywords override the row's own
    twin: str | None = None  # the row with the same job on a clean array, which this should match
    within: float | None = None  # the most that it may take, in times its yardstick

    @property
    def needs_torch(self):
        return self.make.func is with_torch


def with_torch(module, kind, **arguments):
    # Imported late, so that every other row works without PyTorch.
    return getattr(import_module(f"benchmarks.{module}"), kind)(**arguments)


MODEL, TENSORS = partial(with_torch, "models"), partial(with_torch, "cases.tensors")


def row(name, first, tuned, kind, twin=None, **arguments):
    return Row(name, first, tuned, partial(kind, **arguments), twin)


MI = 2**20
MOTION = (22, 4, 16, 64, 64)
FEATURES = (1, 32, 16, 64, 64)
FLOW = (1, 3, 80, 96, 112)
CUBE = (128, 128, 128)
BRAIN = (160, 192, 224)
FRAME = (1088, 1920)
CENTERNET = (1, 64, 128, 128)
STAGE = (8, 64, 56, 56)
BLOCK = (1, 32, 64, 128, 128)
FULL_HD = (1080, 1920)
ZOOM = {"shape": BRAIN, "output_shape": (200, 240, 280), "align_corners": True}
PIXELS = {"dtype": "uint8", "layout": "channels-last"}

# fmt: off
SECTIONS = {
    "3-D sampling": [
        row("portrait-motion", 1.5, 3.5, GridSample, shape=MOTION),
        row("portrait-warp", 1, 2, GridSample, shape=FEATURES),
        row("brain", 3.5, 8, GridSample, shape=(1, 1, *BRAIN)),
        row("flow-field", 2, 6, GridSample, shape=FLOW),
        row("scattered", 1, 1.7, GridSample, shape=(2, 64, 32, 32, 32), scattered=True),
        row("nearest", 2, 5, GridSample, shape=(1, 1, *CUBE), mode="nearest"),
        row("channels-last", 8, 25, GridSample, shape=FEATURES, layout="channels-last"),
        row("float16", 4, 10, GridSample, shape=MOTION, dtype="float16"),
        row("bfloat16", 8, 18, GridSample, shape=FEATURES, dtype="bfloat16"),
        row("float64-border", 4, 8, GridSample, shape=(1, 1, *CUBE), dtype="float64",
            padding_mode="border"),
    ],
    "Deformable convolution": [
        row("resnet-c3", 1.2, 1.8, DeformConv, shape=(1, 128, 100, 168)),
        row("resnet-c4", 0.95, 1.25, DeformConv, shape=(1, 256, 50, 84)),
        row("resnet-c5", 0.85, 1.05, DeformConv, shape=(1, 512, 25, 42)),
        row("centernet", 1.3, 2.1, DeformConv, shape=CENTERNET),
        row("basicvsr", 1.1, 2.3, DeformConv, shape=(1, 128, 180, 320), out_channels=64,
            offset_groups=16),
        row("birefnet", 0.95, 1.3, DeformConv, shape=(1, 64, 64, 64), out_channels=256, kernel=7),
    ],
    "im2col": [
        row("im2col-3x3", 1.5, 2.5, Im2col, shape=STAGE),
        row("im2col-stem", 1.5, 3, Im2col, shape=(8, 3, 224, 224), kernel=7, stride=2, padding=3),
        row("im2col-patches", 2, 4, Im2col, shape=(32, 3, 224, 224), kernel=16, stride=16,
            padding=0),
        row("im2col-7x7", 2, 5, Im2col, shape=(32, 512, 7, 7)),
    ],
    "pack": [
        row("pack-rgba", 1.3, 2, Pack, shapes=[(4 * MI, 3), (4 * MI, 1)]),
        row("pack-pairs", 1.2, 1.7, Pack, shapes=[(8 * MI, 1)] * 2),
        row("pack-channels", 0.9, 1, Pack, shapes=[(8, 64, 112, 112)] * 2),
    ],
    "2-D sampling and gradients": [
        row("sample2d-frame", 2.5, 5, GridSample, shape=(1, 3, *FRAME)),
        row("sample2d-raft", 1, 1.5, GridSample, shape=(7040, 1, 55, 128), points=(9, 9),
            scattered=True),
        row("col2im-3x3", 4, 8, Col2im, shape=STAGE),
        row("sample3d-backward", 3, 6, GridSampleBackward, shape=FLOW),
        row("deform-step", 10, 25, DeformStep, shape=CENTERNET),
    ],
    "warp": [
        row("affine", 2, 4, Warp, shape=BRAIN),
        row("affine-fortran", None, None, Warp, "affine", shape=BRAIN, layout="fortran"),
        row("affine-uint8", 2, 4, Warp, shape=BRAIN, dtype="uint8"),
        row("displacement", 15, 30, Warp, shape=BRAIN, field=True),
        row("displacement-fortran", None, None, Warp, "displacement", shape=BRAIN, field=True,
            layout="fortran"),
        row("displacement-2d", 1, 1.5, Warp, shape=FRAME, field=True),
        row("image-planes", None, None, Warp, shape=FRAME, channels=3, dtype="uint8"),
        row("image-hwc", None, None, Warp, "image-planes", shape=FRAME, channels=3, dtype="uint8",
            layout="channels-last"),
        row("labels", 30, 30, Warp, shape=CUBE, labels=20),
    ],
    "Images": [
        row("turn-grey", 1, 1.3, Warp, shape=FULL_HD, dtype="uint8"),
        row("turn-rgb", 1, 1.3, Warp, shape=FULL_HD, channels=3, **PIXELS),
        row("turn-float", 1, 1.3, Warp, shape=FULL_HD),
        row("turn-nearest", 1, 1.3, Warp, shape=FULL_HD, channels=4, mode="nearest", **PIXELS),
        row("shift-rgb", 0.8, 1, Warp, shape=FULL_HD, channels=3, transform=transforms.shift,
            **PIXELS),
        row("perspective", 1, 1.3, Warp, shape=FULL_HD, channels=3,
            transform=transforms.perspective, **PIXELS),
        row("deskew", 1, 1.3, Warp, shape=(200, 256, 512), transform=transforms.deskew,
            dtype="uint16"),
    ],
    "Small items": [
        row("digits-backward", 1, 1.5, GridSampleBackward, shape=(512, 1, 28, 28)),
        row("patches-nearest", 1, 1.5, GridSample, shape=(4096, 1, 8, 8), mode="nearest"),
    ],
    "Splines and resizing": [
        row("affine-spline", 5, 10, Warp, shape=BRAIN, mode="spline", padding_mode="mirror"),
        row("elastic-spline", 20, 40, MapCoordinates, shape=CUBE),
        row("zoom-spline", 2, 4, Resize, mode="spline", **ZOOM),
        row("zoom-linear", 2, 3, Resize, **ZOOM),
        row("resize-photo", 1, 1.5, Resize, shape=(2160, 3840), output_shape=(540, 960),
            channels=3, antialias=True, **PIXELS),
    ],
    "Attention": [
        row("attention-encoder", 1, 2, Attention, levels=(64, 32, 16)),
        row("attention-decoder", 1.5, 3, Attention, levels=(80, 40, 20), queries=300),
        row("attention-backward", 8, 15, AttentionStep, levels=(64, 32, 16)),
    ],
    "Affine transforms in PyTorch": [
        Row("affine-grid", None, None, partial(TENSORS, "AffineGrid", shape=BRAIN), within=2),
        Row("warp-step", 8, 8, partial(TENSORS, "WarpStep", shape=BRAIN)),
    ],
    "Layouts": [
        row("layout-ndhwc", 1.5, 1.5, ToFormat, shape=BLOCK, format="NDHWC"),
        row("layout-ndc1hwc0", 1.5, 1.5, ToFormat, shape=BLOCK, format="NDC1HWC0"),
    ],
    "Whole models": [
        Row("model-centernet", None, None, partial(MODEL, "CenterNet", shape=(1, 512, 16, 16))),
        Row("model-voxelmorph", None, None, partial(MODEL, "VoxelMorph", shape=(64, 80, 96))),
    ],
}
# fmt: on

ROWS = {row.name: row for rows in SECTIONS.values() for row in rows}
ARRAY_ROWS = {name: row for name, row in ROWS.items() if not row.needs_torch}


def select(table, patterns):
    """Return the names in `table` that match a shell-style pattern, or all if there is none."""
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in table):
            raise SystemExit(f"{pattern!r} matches none of: {', '.join(table)}")
    return [name for name in table if any(fnmatchcase(name, p) for p in patterns or ["*"])]
