"""The table of workloads. Shapes come from real models."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from importlib import import_module

from benchmarks.cases import (
    Aclnn,
    Attention,
    AttentionStep,
    Blocking,
    Case,
    Col2im,
    DeformColumns,
    DeformConv,
    DeformStep,
    Gaussian,
    GridSample,
    GridSampleBackward,
    Halving,
    Im2col,
    MapCoordinates,
    Pack,
    Resize,
    ResizeArgmax,
    Resizes,
    Rotations,
    ToFormat,
    Warp,
    cann,
)
from benchmarks.helpers import transforms


@dataclass(frozen=True)
class Row:
    name: str
    make: Callable[..., Case]  # keywords override the row's own
    twin: str | None = None  # the row with the same job on a clean array, which this should match
    threads: int | None = None  # for us and for the peers; None is all

    @property
    def needs_torch(self):
        return self.make.func is with_torch


def with_torch(module, kind, **arguments):
    # Imported late, so that every other row works without PyTorch.
    return getattr(import_module(f"benchmarks.cases.{module}"), kind)(**arguments)


MODEL, TENSORS = partial(with_torch, "models"), partial(with_torch, "tensors")


def row(name, kind, twin=None, **arguments):
    return Row(name, partial(kind, **arguments), twin)


def on_one_thread(name, kind, **arguments):
    return Row(name, partial(kind, **arguments), threads=1)


def aclnn(name, operator, call, shape):
    return row(f"aclnn-{name}", Aclnn, operator=operator, call=call, shape=shape)


MI = 2**20
MOTION = (22, 4, 16, 64, 64)
FEATURES = (1, 32, 16, 64, 64)
FLOW = (1, 3, 80, 96, 112)
CUBE = (128, 128, 128)
BRAIN = (160, 192, 224)
FRAME = (1088, 1920)
CENTERNET = (1, 64, 128, 128)
CENTERNET_LAST = (1, 128, 128, 64)
STAGE = (8, 64, 56, 56)
BLOCK = (1, 32, 64, 128, 128)
FULL_HD = (1080, 1920)
ZOOM = {"shape": BRAIN, "output_shape": (200, 240, 280), "align_corners": True}
CROPS = {"shape": (375, 500), "output_shape": (224, 224), "crops": 300}
STACK = (128, 512, 512)
PIXELS = {"dtype": "uint8", "layout": "channels-last"}

# fmt: off
SECTIONS = {
    "3-D sampling": [
        row("portrait-motion", GridSample, shape=MOTION),
        row("portrait-warp", GridSample, shape=FEATURES),
        row("brain", GridSample, shape=(1, 1, *BRAIN)),
        row("flow-field", GridSample, shape=FLOW),
        row("scattered", GridSample, shape=(2, 64, 32, 32, 32), scattered=True),
        row("nearest", GridSample, shape=(1, 1, *CUBE), mode="nearest"),
        row("channels-last", GridSample, shape=FEATURES, layout="channels-last"),
        row("float16", GridSample, shape=MOTION, dtype="float16"),
        row("bfloat16", GridSample, shape=FEATURES, dtype="bfloat16"),
        row("float64-border", GridSample, shape=(1, 1, *CUBE), dtype="float64",
            padding_mode="border"),
    ],
    "Deformable convolution": [
        row("resnet-c3", DeformConv, shape=(1, 128, 100, 168)),
        row("resnet-c4", DeformConv, shape=(1, 256, 50, 84)),
        row("resnet-c5", DeformConv, shape=(1, 512, 25, 42)),
        row("centernet", DeformConv, shape=CENTERNET),
        row("basicvsr", DeformConv, shape=(1, 128, 180, 320), out_channels=64,
            offset_groups=16),
        row("birefnet", DeformConv, shape=(1, 64, 64, 64), out_channels=256, kernel=7),
        row("nhwc-columns", DeformColumns, shape=CENTERNET_LAST),
    ],
    "im2col": [
        row("im2col-3x3", Im2col, shape=STAGE),
        row("im2col-stem", Im2col, shape=(8, 3, 224, 224), kernel=7, stride=2, padding=3),
        row("im2col-patches", Im2col, shape=(32, 3, 224, 224), kernel=16, stride=16,
            padding=0),
        row("im2col-7x7", Im2col, shape=(32, 512, 7, 7)),
    ],
    "pack": [
        row("pack-rgba", Pack, shapes=[(4 * MI, 3), (4 * MI, 1)]),
        row("pack-pairs", Pack, shapes=[(8 * MI, 1)] * 2),
        row("pack-short-rows", Pack, shapes=[(20000, 32)] * 2),
        row("pack-channels", Pack, shapes=[(8, 64, 112, 112)] * 2),
    ],
    "2-D sampling and gradients": [
        row("sample2d-frame", GridSample, shape=(1, 3, *FRAME)),
        row("sample2d-raft", GridSample, shape=(7040, 1, 55, 128), points=(9, 9),
            scattered=True),
        row("col2im-3x3", Col2im, shape=STAGE),
        row("sample3d-backward", GridSampleBackward, shape=FLOW),
        row("deform-step", DeformStep, shape=CENTERNET),
    ],
    "warp": [
        row("affine", Warp, shape=BRAIN),
        row("affine-fortran", Warp, "affine", shape=BRAIN, layout="fortran"),
        row("affine-uint8", Warp, shape=BRAIN, dtype="uint8"),
        row("displacement", Warp, shape=BRAIN, field=True),
        row("displacement-fortran", Warp, "displacement", shape=BRAIN, field=True,
            layout="fortran"),
        row("displacement-2d", Warp, shape=FRAME, field=True),
        row("image-planes", Warp, shape=FRAME, channels=3, dtype="uint8"),
        row("image-hwc", Warp, "image-planes", shape=FRAME, channels=3, dtype="uint8",
            layout="channels-last"),
        row("labels", Warp, shape=CUBE, labels=20),
    ],
    "Images": [
        row("turn-grey", Warp, shape=FULL_HD, dtype="uint8"),
        row("turn-rgb", Warp, shape=FULL_HD, channels=3, **PIXELS),
        row("turn-float", Warp, shape=FULL_HD),
        row("turn-nearest", Warp, shape=FULL_HD, channels=4, mode="nearest", **PIXELS),
        row("shift-rgb", Warp, shape=FULL_HD, channels=3, transform=transforms.shift,
            **PIXELS),
        row("perspective", Warp, shape=FULL_HD, channels=3,
            transform=transforms.perspective, **PIXELS),
        row("deskew", Warp, shape=(200, 256, 512), transform=transforms.deskew,
            dtype="uint16"),
    ],
    "A data loader, on one thread": [
        on_one_thread("crops-antialiased", Resizes, antialias=True, **CROPS),
        on_one_thread("crops-linear", Resizes, **CROPS),
        on_one_thread("turns-224", Rotations, side=224, count=300),
        on_one_thread("turns-32", Rotations, side=32, count=300),
        on_one_thread("shrink-photo", Resizes, shape=(2160, 3840), output_shape=(540, 960),
                      antialias=True),
        on_one_thread("enlarge-cubic", Resizes, shape=(540, 960), output_shape=FULL_HD,
                      mode="bicubic", antialias=True),
        on_one_thread("letterbox", Resizes, shape=FULL_HD, output_shape=(640, 640)),
        on_one_thread("halve-frame", Resizes, shape=(720, 1280), output_shape=(360, 640),
                      mode="area"),
        on_one_thread("halve-volume", Halving, shape=STACK, dtype="uint16"),
        on_one_thread("halve-labels", Halving, shape=STACK, dtype="uint32", labels=20),
    ],
    "Small items": [
        row("digits-backward", GridSampleBackward, shape=(512, 1, 28, 28)),
        row("patches-nearest", GridSample, shape=(4096, 1, 8, 8), mode="nearest"),
    ],
    "Splines and resizing": [
        row("affine-spline", Warp, shape=BRAIN, mode="spline", padding_mode="mirror"),
        row("elastic-spline", MapCoordinates, shape=CUBE),
        row("zoom-spline", Resize, mode="spline", **ZOOM),
        row("zoom-linear", Resize, **ZOOM),
        row("resize-photo", Resize, shape=(2160, 3840), output_shape=(540, 960),
            channels=3, antialias=True, **PIXELS),
        row("resize-lanczos", Resize, shape=(2160, 3840), output_shape=(540, 960),
            channels=3, mode="lanczos", antialias=True, **PIXELS),
        row("resize-argmax", ResizeArgmax, shape=(150, 128, 128), output_shape=(512, 512)),
        row("gaussian-volume", Gaussian, shape=BRAIN, sigma=2),
        row("gaussian-image", Gaussian, shape=(1080, 1920), sigma=2),
    ],
    "Attention": [
        row("attention-encoder", Attention, levels=(64, 32, 16)),
        row("attention-decoder", Attention, levels=(80, 40, 20), queries=300),
        row("attention-backward", AttentionStep, levels=(64, 32, 16)),
    ],
    "Affine transforms in PyTorch": [
        Row("affine-grid", partial(TENSORS, "AffineGrid", shape=BRAIN)),
        Row("warp-step", partial(TENSORS, "WarpStep", shape=BRAIN)),
    ],
    "Layouts": [
        row("layout-ndhwc", ToFormat, shape=BLOCK, format="NDHWC"),
        row("layout-ndc1hwc0", ToFormat, shape=BLOCK, format="NDC1HWC0"),
        row("layout-from-nc1hwc0", Blocking, shape=(16, 64, 112, 112), plain="NHWC",
            blocked="NC1HWC0", back=True),
        row("layout-fractal-nz", Blocking, shape=(4096, 4096), plain="ND", blocked="FRACTAL_NZ"),
        row("layout-fractal-z", Blocking, shape=(1024, 1024, 3, 3), plain="NCHW",
            blocked="FRACTAL_Z"),
        row("layout-fractal-z-3d", Blocking, shape=(512, 512, 3, 3, 3), plain="NCDHW",
            blocked="FRACTAL_Z_3D"),
        row("layout-grouped", Blocking, shape=(4096, 8, 7, 7), plain="NCHW", blocked="FRACTAL_Z",
            groups=512),
    ],
    "CANN's calls": [
        aclnn("im2-col", "Im2Col", cann.im2_col, STAGE),
        aclnn("im2col", "Im2col", cann.im2col, STAGE),
        aclnn("col2im", "Im2colBackward", cann.col2im, STAGE),
        aclnn("sample2d", "GridSampler2D", cann.sample, (1, 3, *FRAME)),
        aclnn("sample2d-backward", "GridSampler2DBackward", cann.sample_backward, (1, 3, *FRAME)),
        aclnn("sample3d", "GridSampler3D", cann.sample, FLOW),
        aclnn("sample3d-backward", "GridSampler3DBackward", cann.sample_backward, FLOW),
        aclnn("deform", "DeformableConv2d", cann.deform, CENTERNET),
        aclnn("deform-backward", "DeformableConv2dBackward", cann.deform_backward, CENTERNET),
        aclnn("deform-v2", "DeformableConv2dV2", cann.deform_v2, CENTERNET_LAST),
        aclnn("deform-v2-backward", "DeformableConv2dGradV2", cann.deform_v2_backward,
              CENTERNET_LAST),
        aclnn("affine-grid", "AffineGrid", cann.affine_grid, (1, 1, *CUBE)),
        aclnn("attention", "MultiScaleDeformableAttnFunction", cann.attention, (64, 32, 16)),
        aclnn("attention-backward", "MultiScaleDeformableAttentionGrad", cann.attention_backward,
              (64, 32, 16)),
        aclnn("pack", "PackV2", cann.pack, (8, 64, 112, 112)),
        aclnn("cat", "Cat", cann.cat, (8, 64, 112, 112)),
        aclnn("stack", "Stack", cann.stack, (2 * MI,)),
    ],
    "Whole models": [
        Row("model-centernet", partial(MODEL, "CenterNet", shape=(1, 512, 16, 16))),
        Row("model-voxelmorph", partial(MODEL, "VoxelMorph", shape=(64, 80, 96))),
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
