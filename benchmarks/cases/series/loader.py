"""Series on a data loader's terms: one thread, bytes, and no size or matrix twice."""

from benchmarks.cases import Resizes, Rotations
from benchmarks.cases.series.base import Series

CALLS = 40
SIDES = (32, 64, 128, 256, 512, 1024)
KINDS = {"grey": 1, "RGB": 3, "RGBA": 4}
FILTERS = {
    "linear": {},
    "antialiased": {"antialias": True},
    "antialiased bicubic": {"mode": "bicubic", "antialias": True},
}


def crops(title, kind):
    def make(side):
        return Resizes((side, 4 * side // 3), (224, 224), CALLS, KINDS[kind], **FILTERS[title])

    return Series(f"side, crops to 224x224, {title}, {kind}", SIDES, make, threads=1)


def rotations(kind):
    return Series(
        f"side, rotations, {kind}", SIDES, lambda n: Rotations(n, CALLS, KINDS[kind]), threads=1
    )


GROUPS = {
    "loader": [*(crops(title, kind) for title in FILTERS for kind in KINDS), *map(rotations, KINDS)]
}
