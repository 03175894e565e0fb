"""What each operator writes, from strided inputs to strided outputs."""

import numpy as np
import pytest

from cann_ops.tensor import Format, Tensor
from tests import reference
from tests.acl.calls import output, run, strided
from tests.support import (
    BFLOAT16,
    FLOATS,
    INTEGERS,
    PADDINGS,
    POISON,
    SAMPLERS,
    assert_close,
    assert_nothing_written_around,
    assert_same_bits,
    fractions,
    poisoned,
    random,
)

pytestmark = pytest.mark.usefixtures("stream")

MODES = ["bilinear", "nearest", "bicubic"]
# All different, so that any two arguments in the wrong order change the result.
KERNEL, STRIDE, PADDING, DILATION = (3, 2), (2, 1), (1, 3), (1, 2)
GEOMETRY = {"stride": STRIDE, "padding": PADDING, "dilation": DILATION}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def last(array):
    return np.moveaxis(array, 1, -1)


def assert_untouched(tensor):
    assert_same_bits(tensor.numpy(), poisoned(tensor.view_shape, tensor.numpy().dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("shape", "leading"),
    [((2, 3, 6, 5), (2, 18)), ((3, 6, 5), (18,)), ((3, 6, 5), (1, 18)), ((3, 6, 5), (3, 6))],
)
def test_im2col_of_scalar_attributes(rng, dtype, shape, leading):
    x = random(rng, shape, dtype)
    expected = reference.im2col(x, KERNEL, **GEOMETRY).reshape(*leading, -1)
    out = output(expected.shape, dtype)
    run("aclnnIm2Col", strided(x), *KERNEL, *STRIDE, *PADDING, *DILATION, out)
    assert_same_bits(out.numpy(), expected)
    assert_nothing_written_around(out.numpy())


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, np.dtype(bool), np.dtype("c8")], ids=str)
@pytest.mark.parametrize("shape", [(2, 3, 6, 5), (3, 6, 5)])
def test_im2col_ignores_the_label(rng, dtype, shape):
    x = random(rng, shape, dtype)
    expected = reference.im2col(x, KERNEL, **GEOMETRY)
    out = output(expected.shape, dtype)
    run("aclnnIm2col", strided(x, Format.NHWC), KERNEL, DILATION, PADDING, STRIDE, out)
    assert_same_bits(out.numpy(), expected)


def test_a_result_that_is_cast_passes_through_the_workspace(rng):
    x = 100 * random(rng, (2, 3, 6, 5))
    columns = reference.im2col(x, KERNEL, **GEOMETRY)
    out = output(columns.shape, np.int16)
    workspace = run("aclnnIm2col", strided(x), KERNEL, DILATION, PADDING, STRIDE, out)
    assert_same_bits(out.numpy(), columns.astype(np.int16))
    assert columns.tobytes() in workspace.tobytes()


@pytest.mark.parametrize(("source", "target"), [("f4", "f4"), ("f2", "f4"), ("f4", BFLOAT16)])
@pytest.mark.parametrize("batch", [(2,), ()])
def test_im2col_backward(rng, source, target, batch):
    columns = fractions(rng, (*batch, 18, 27), -4, 4, 4).astype(source)
    out = output((*batch, 3, 6, 5), target)
    run("aclnnIm2colBackward", strided(columns), (6, 5), KERNEL, DILATION, PADDING, STRIDE, out)
    assert_close(out.numpy(), reference.col2im(columns, (6, 5), KERNEL, **GEOMETRY))


def sampling_case(rng, dims, dtype, channels_last):
    x = random(rng, (2, 3, *(4, 5, 6)[-dims:]), dtype)
    grid = fractions(rng, (2, *(2, 3, 7)[-dims:], dims), -1.5, 1.5, 16).astype(dtype)
    if channels_last:
        return x, grid, last, Format.NDHWC
    return x, grid, np.asarray, Format.ND


SAMPLINGS = [(*sampler, False) for sampler in SAMPLERS] + [(3, mode, True) for mode in MODES[:2]]


@pytest.mark.parametrize(("dims", "mode", "channels_last"), SAMPLINGS)
@pytest.mark.parametrize("padding", range(3))
@pytest.mark.parametrize(("dtype", "align"), [("f4", False), ("f2", True), (BFLOAT16, False)])
def test_grid_sampler(rng, dims, mode, channels_last, padding, dtype, align):
    x, grid, arrange, label = sampling_case(rng, dims, dtype, channels_last)
    expected = arrange(reference.grid_sample(x, grid, mode, PADDINGS[padding], align))
    # The label of the input decides the layout of both.
    out = output(expected.shape, dtype, Format.NCDHW)
    tensors = strided(arrange(x), label), strided(grid)
    run(f"aclnnGridSampler{dims}D", *tensors, MODES.index(mode), padding, align, out)
    assert_close(out.numpy(), expected, 1e-5)
    assert_nothing_written_around(out.numpy())


@pytest.mark.parametrize(("dims", "mode", "channels_last"), SAMPLINGS)
@pytest.mark.parametrize("mask", [(True, True), (True, False), (False, True), (False, False)])
def test_grid_sampler_backward(rng, dims, mode, channels_last, mask):
    x, grid, arrange, label = sampling_case(rng, dims, "f8", channels_last)
    grad = random(rng, (*x.shape[:2], *grid.shape[1:-1]), "f8")
    grad_x, grad_grid = reference.grid_sample_backward(grad, x, grid, mode, "reflection", True)
    expected = arrange(grad_x), grad_grid
    outs = [output(array.shape, "f8") for array in expected]
    tensors = strided(arrange(grad)), strided(arrange(x), label), strided(grid)
    run(f"aclnnGridSampler{dims}DBackward", *tensors, MODES.index(mode), 2, True, mask, *outs)
    for wanted, out, values in zip(mask, outs, expected, strict=True):
        if wanted:
            assert_close(out.numpy(), values, 1e-11)
        else:
            assert_untouched(out)


def test_sampling_an_empty_input_writes_nothing():
    x, grid = output((1, 2, 0, 3, 3)), output((1, 2, 2, 2, 3))
    out, grad_grid = output((1, 2, 2, 2, 2)), output(grid.view_shape)
    assert run("aclnnGridSampler3D", x, grid, 0, 0, False, out).size == 0
    run("aclnnGridSampler3DBackward", out, x, grid, 0, 0, False, (True, True), x, grad_grid)
    assert_untouched(out)
    assert_untouched(grad_grid)


def test_a_null_output_mask_checks_nothing():
    assert run("aclnnGridSampler2DBackward", None, None, None, 9, 9, 0, None, None, None).size == 0


@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 1), (2, 4)])
@pytest.mark.parametrize(("modulated", "with_bias"), [(True, False), (False, True)])
@pytest.mark.parametrize("with_columns", [True, False])
def test_deformable_conv(rng, dtype, groups, offset_groups, modulated, with_bias, with_columns):
    x, weight = random(rng, (2, 8, 6, 5), dtype), random(rng, (6, 8 // groups, *KERNEL), dtype)
    offset = fractions(rng, (2, 12 * offset_groups, 3, 9), -2, 2, 8).astype(dtype)
    mask, bias = random(rng, (2, 6 * offset_groups, 3, 9), dtype), random(rng, 6, dtype)
    y, columns = output((2, 3, 9, 6), dtype), output((2, 27, 6, 8), dtype)
    workspace = run(
        "aclnnDeformableConv2dV2",
        *(strided(last(array)) for array in (x, offset, mask, weight)),
        *(strided(bias), KERNEL, STRIDE, PADDING, DILATION),
        *(groups, offset_groups, modulated, with_bias, y, columns if with_columns else None),
    )
    options = GEOMETRY | {"mask": mask if modulated else None}
    expected = reference.deform_conv2d(x, offset, weight, bias if with_bias else None, **options)
    assert_close(y.numpy(), last(expected), 1e-4)
    if with_columns:
        assert_close(columns.numpy(), reference.deform_columns(x, offset, KERNEL, **options), 1e-5)
    assert (workspace != POISON).any() or workspace.size == 0


@pytest.mark.parametrize("dtype", ["f4", "f2", "i4", "i2"])
@pytest.mark.parametrize(
    ("join", "axis"),
    [(np.concatenate, axis) for axis in range(-3, 3)] + [(np.stack, axis) for axis in range(-4, 4)],
)
def test_pack_joins_as_the_shape_of_z_says(rng, dtype, join, axis):
    x, y = random(rng, (2, 3, 4), dtype), random(rng, (2, 3, 4), dtype)
    if join is np.concatenate:
        y = y.take([0], axis)
    expected = join([x, y], axis)
    z = output(expected.shape, dtype)
    run("aclnnPackV2", strided(x), strided(y), axis, z)
    assert_same_bits(z.numpy(), expected)
    assert_nothing_written_around(z.numpy())


@pytest.mark.parametrize(
    ("operator", "join"), [("aclnnCat", np.concatenate), ("aclnnStack", np.stack)]
)
@pytest.mark.parametrize(
    ("types", "promoted", "target"),
    [
        (["i2", "i2", "i2"], "i2", "i2"),
        (["u1", "i1", "?"], "i2", "i8"),
        # 2049 and its like round in float16, though NumPy and `out` would keep them.
        (["i2", "f2", "i4"], "f2", "f8"),
        (["f2", BFLOAT16], "f4", "f2"),
        (["u2", "c8"], "c8", "c8"),
    ],
)
def test_cat_and_stack_promote_as_cann_does(rng, operator, join, types, promoted, target):
    arrays = [random(rng, (2, 5), dtype) for dtype in types]
    with np.errstate(over="ignore"):
        expected = join([array.astype(promoted) for array in arrays], -1).astype(target)
    out = output(expected.shape, target)
    run(operator, [strided(array) for array in arrays], -1, out)
    assert_same_bits(out.numpy(), expected)


def test_cat_of_8_bit_floats(rng):
    x = random(rng, (2, 3), "float8_e4m3fn")
    out = output((2, 6), x.dtype)
    run("aclnnCat", [strided(x)] * 2, 1, out)
    assert_same_bits(out.numpy(), np.hstack([x, x]))


def test_empty_members_of_cat_count_in_the_type_unless_their_shape_is_0():
    x, out = np.array([[2049]]), output((1, 1), "f8")
    run("aclnnCat", [output((0,), "f2"), strided(x)], 0, out)
    assert out.numpy().item() == 2049
    run("aclnnCat", [output((0, 1), "f2"), strided(x)], 0, out)
    assert out.numpy().item() == 2048


def test_an_output_may_overlap_an_input(rng):
    x = strided(random(rng, (4, 3)))
    expected = np.vstack([x.numpy()[2:], x.numpy()[:2]])
    halves = [Tensor.from_numpy(half) for half in (x.numpy()[2:], x.numpy()[:2])]
    run("aclnnPackV2", *halves, 0, x)
    assert_same_bits(x.numpy(), expected)
