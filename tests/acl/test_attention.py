"""The two calls of deformable attention, and aclnnAffineGrid."""

import re

import numpy as np
import pytest

from cann_ops import acl
from cann_ops.tensor import Tensor
from tests import reference
from tests.acl.calls import output, plan, run, strided, upload
from tests.ops.calls import Attention, AttentionBackward
from tests.support import (
    FLOATS,
    POISON,
    assert_close,
    assert_same_bits,
    poisoned,
    random,
)

pytestmark = pytest.mark.usefixtures("stream")

FORWARD, BACKWARD = (
    "aclnnMultiScaleDeformableAttnFunction",
    "aclnnMultiScaleDeformableAttentionGrad",
)
npu_floats = pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)


def inputs(call, starts=(0, 30), index=np.int32, tensor=strided):
    sizes, starts = np.array(call["spatial_shapes"], index), np.array(starts, index)
    return [tensor(a) for a in (call["value"], sizes, starts, call["locations"], call["weights"])]


def forward_of(call):
    return Attention().replace(**{k: v for k, v in call.arguments.items() if k != "grad_output"})


def check_gradients(call, gradients):
    """They may have any type."""
    exact, error = call.define(), call.error()
    for name, gradient in zip(exact._fields, gradients, strict=True):
        assert_close(gradient, getattr(exact, name), error[name])


def outputs_like(*arrays, tensor=strided):
    return [tensor(poisoned(array.shape, array.dtype)) for array in arrays]


def both_passes(call, tensor=strided, **options):
    given = inputs(call, tensor=tensor, **options)
    results = outputs_like(
        call["grad_output"], call["value"], call["locations"], call["weights"], tensor=tensor
    )
    run(FORWARD, *given, results[0])
    run(BACKWARD, *given, tensor(call["grad_output"]), *results[1:])
    return [result.numpy() for result in results]


@npu_floats
@pytest.mark.parametrize("tensor", [strided, upload])
@pytest.mark.parametrize(("height", "index"), [(5, np.int32), (50, np.int64)])
def test_attention_gives_the_array_functions_bits(dtype, tensor, height, index):
    call = AttentionBackward([(height, 6), (3, 2)], queries=32, channels=24, dtypes=[dtype] * 3)
    results = both_passes(call, tensor, starts=(0, 6 * height), index=index)
    for result, expected in zip(results, [forward_of(call).run(), *call.run()], strict=True):
        assert_same_bits(result, expected)


@pytest.mark.parametrize("starts", [(6, 0), (0, 0), (3, 28)], ids=["swapped", "shared", "gaps"])
def test_levels_lie_where_their_start_indices_say(starts):
    call = AttentionBackward(queries=32)
    result, *gradients = both_passes(call, starts=starts)
    forward_of(call).replace(starts=starts).check(result)
    check_gradients(call.replace(starts=starts), gradients)


def test_the_gradients_types_may_all_differ():
    call = AttentionBackward(queries=3, dtypes=FLOATS[:3])
    likes = call["value"].astype(FLOATS[2]), call["locations"].astype(FLOATS[0]), call["weights"]
    gradients = outputs_like(*likes)
    run(BACKWARD, *inputs(call), strided(call["grad_output"]), *gradients)
    check_gradients(call, [gradient.numpy() for gradient in gradients])


def test_gradients_may_overwrite_their_inputs():
    call = AttentionBackward([(20, 20), (3, 2)], queries=40)
    given = inputs(call, starts=(0, 400), tensor=upload)
    gradients = given[0], given[3], given[4]
    run(BACKWARD, *given, upload(call["grad_output"]), *gradients)
    check_gradients(call, [gradient.numpy() for gradient in gradients])


@pytest.mark.parametrize("operator", [FORWARD, BACKWARD])
@pytest.mark.parametrize(
    ("sizes", "starts"),
    [
        ([(5, 6), (3, 2)], (0, 31)),
        ([(5, 6), (3, 2)], (-1, 30)),
        ([(5, 6), (3, 2)], (0, 2**63 - 1)),
        ([(5, 6), (3, 3)], (0, 30)),
        ([(-5, -6), (3, 2)], (0, 30)),
        ([(2**32, 2**32), (3, 2)], (0, 30)),
    ],
    ids=str,
)
def test_a_level_outside_value_fails_on_the_stream(operator, sizes, starts, stream):
    call = AttentionBackward(queries=32).replace(spatial_shapes=sizes)
    results = outputs_like(call["grad_output"], call["value"], call["locations"], call["weights"])
    rest = results[:1] if operator == FORWARD else [strided(call["grad_output"]), *results[1:]]
    size, executor, _ = plan(operator, *inputs(call, starts, np.int64), *rest)
    assert getattr(acl, operator)(np.empty(size, np.uint8), size, executor, stream) == 0
    assert acl.aclrtSynchronizeStream(stream) == 507015
    assert re.search("lie within value's 36 pixels|negative", acl.aclGetRecentErrMsg())
    for result in results:
        assert set(result.numpy().tobytes()) == {POISON}


def test_a_repeatable_executor_reads_the_levels_anew(stream):
    call = AttentionBackward(queries=32)
    given, (out,) = inputs(call), outputs_like(call["grad_output"])
    size, executor, _ = plan(FORWARD, *given, out)
    assert acl.aclSetAclOpExecutorRepeatable(executor) == 0
    for sizes in [(5, 6), (3, 2)], [(3, 10), (1, 6)]:
        given[1].numpy()[...] = sizes
        assert getattr(acl, FORWARD)(np.empty(size, np.uint8), size, executor, stream) == 0
        assert acl.aclrtSynchronizeStream(stream) == 0
        assert_same_bits(out.numpy(), forward_of(call).run(spatial_shapes=sizes))


@pytest.mark.parametrize("empty", [dict(batch=0), dict(points=0)], ids=str)
def test_empty_inputs_write_nothing(empty):
    for result in both_passes(AttentionBackward(queries=32, **empty), Tensor.from_numpy):
        assert set(result.tobytes()) <= {POISON}


@npu_floats
@pytest.mark.parametrize("size", [(2, 3, 4, 5), (2, 0, 1, 5), (1, 1, 3, 2, 21)], ids=str)
@pytest.mark.parametrize("align_corners", [False, True])
def test_affine_grid(dtype, size, align_corners):
    dims = len(size) - 2
    theta = random(np.random.default_rng(0), (size[0], dims, dims + 1), dtype)
    exact = reference.affine_grid(theta, size, align_corners)
    out = output(exact.shape, dtype)
    run("aclnnAffineGrid", strided(theta), size, align_corners, out)
    assert_close(out.numpy(), exact, 1e-6)
