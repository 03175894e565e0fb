"""Phase 2 takes all that is large from the workspace, whatever the tensors' strides and overlap."""

import re
import tracemalloc

import numpy as np
import pytest

from cann_ops import acl
from cann_ops.tensor import Format, Tensor
from tests.acl.calls import INVALID, plan, strided

pytestmark = pytest.mark.usefixtures("stream")

IMAGE, LAST = (1, 32, 128, 128), (1, 128, 128, 32)
VOLUME, GRID = (1, 32, 16, 32, 32), (1, 16, 32, 32, 3)
PAIRS, QUADS = ((3, 3), (1, 1), (1, 1), (1, 1)), ((3, 3), *[(1, 1, 1, 1)] * 3)
OFFSET, SPREAD, WEIGHT = (1, 27, 128, 128), (1, 32, 384, 384), (32, 32, 3, 3)
OFFSETS, MASK, FILTERS = (1, 128, 128, 18), (1, 128, 128, 9), (32, 3, 3, 32)
VALUE, POINTS = (1, 4096, 8, 16), (1, 4096, 8, 1, 4)


def attention(t):
    levels = [Tensor.from_numpy(np.array(a)) for a in ([[64, 64]], [0])]
    return t(VALUE), *levels, t((*POINTS, 2)), t(POINTS), t((1, 4096, 128))


def sampler(t, shape, grid, format=Format.ND):
    return (
        t(shape, format),
        t(shape, format),
        t(grid),
        0,
        0,
        False,
        [1, 1],
        t(shape, format),
        t(grid),
    )


# The arguments of each operator, given a function that makes a tensor of a shape.
# fmt: off
CALLS = {
    "Im2Col": lambda t: (t(IMAGE), 3, 3, 1, 1, 1, 1, 1, 1, t((1, 288, 128**2))),
    "Im2col": lambda t: (t(IMAGE), *PAIRS, t((1, 288, 128**2), dtype="i2")),
    "Im2colBackward": lambda t: (t((1, 288, 128**2)), (128, 128), *PAIRS, t(IMAGE, dtype="f4")),
    "GridSampler2D": lambda t: (t(IMAGE), t((1, 128, 128, 2)), 0, 0, False, t(IMAGE)),
    "GridSampler3D": lambda t: (t(VOLUME), t(GRID), 0, 0, False, t(VOLUME)),
    "GridSampler2DBackward": lambda t: sampler(t, IMAGE, (1, 128, 128, 2)),
    "GridSampler3DBackward": lambda t: sampler(t, (*GRID[:4], 32), GRID, Format.NDHWC),
    "DeformableConv2d": lambda t: (
        t(IMAGE), t(WEIGHT), t(OFFSET), None, *QUADS, 1, 1, True, t(IMAGE), t(SPREAD)),
    "DeformableConv2dBackward": lambda t: (
        t(IMAGE), t(IMAGE), t(SPREAD), t(WEIGHT), t(OFFSET), *QUADS, 1, 1, True,
        t(IMAGE), t(WEIGHT), t(OFFSET), t((32,))),
    "DeformableConv2dV2": lambda t: (
        t(LAST), t(OFFSETS), t(MASK), t(FILTERS), None, *PAIRS, 1, 1, True, False,
        t(LAST), t((1, 128**2, 9, 32))),
    "DeformableConv2dGradV2": lambda t: (
        t(LAST), t(FILTERS), None, t(OFFSETS), t(MASK), t(LAST), *PAIRS, 1, 1, True, False,
        t(LAST), t(FILTERS), None, t(OFFSETS), t(MASK)),
    "AffineGrid": lambda t: (t((4, 2, 3)), (4, 1, 256, 256), False, t((4, 256, 256, 2))),
    "MultiScaleDeformableAttnFunction": attention,
    "MultiScaleDeformableAttentionGrad": lambda t: (
        *attention(t), t(VALUE), t((*POINTS, 2)), t(POINTS)),
    "PackV2": lambda t: (t(IMAGE), t(IMAGE), 1, t((1, 64, 128, 128))),
    "Cat": lambda t: ([t((32, 64), dtype="i2") for _ in range(200)] + [t((32, 64))], 0,
                      t((201 * 32, 64))),
    "Stack": lambda t: ([t(IMAGE)] * 2, 0, t((2, *IMAGE), dtype="f8")),
}
# fmt: on


def test_every_operator_is_listed():
    suffix = "GetWorkspaceSize"
    assert {f"aclnn{name}{suffix}" for name in CALLS} == {n for n in dir(acl) if n.endswith(suffix)}


def allocated(operator, arguments):
    size, executor, status = plan(operator, *arguments)
    assert status == 0, acl.aclGetRecentErrMsg()
    workspace = np.empty(size, np.uint8)
    tracemalloc.start()
    statuses = getattr(acl, operator)(workspace, size, executor, None), acl.aclrtSynchronizeDevice()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert statuses == (0, 0), acl.aclGetRecentErrMsg()
    return peak


def transposed(array, format):
    return Tensor.from_numpy(np.asfortranarray(array), format)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    ("usual", "wrap"),
    # Every tensor that is not dense is staged in the same way, so each layout takes one type.
    [("f4", Tensor.from_numpy), ("f2", Tensor.from_numpy), ("f2", strided), ("f4", transposed)],
)
def test_phase_2_allocates_nothing_large(name, usual, wrap):
    def tensor(shape, format=Format.ND, dtype=usual):
        return wrap(np.zeros(shape, dtype), format)

    assert allocated(f"aclnn{name}", CALLS[name](tensor)) < 1 << 19


def test_an_output_over_an_input_is_staged_in_the_workspace():
    x, grid = (Tensor.full(shape, 0.5, "f4") for shape in (VOLUME, GRID))
    assert allocated("aclnnGridSampler3D", (x, grid, 0, 0, False, x)) < 1 << 19


@pytest.mark.parametrize("name", [n for n in CALLS if re.search("Conv|DBackward|Grad", n)])
def test_two_outputs_in_one_memory_are_refused(name):
    memory = np.zeros(5_000_000, np.float32)

    def tensor(shape, format=Format.ND):
        return Tensor(memory, shape, "f4", format=format)

    assert plan(f"aclnn{name}", *CALLS[name](tensor))[2] == INVALID
    assert "must not overlap" in acl.aclGetRecentErrMsg()
