"""OpenVINO: a model of one node, compiled for latency in float32, sharing its inputs."""

import numpy as np
import openvino
from openvino import opset15 as ops

import cann_ops
from benchmarks import cases
from benchmarks.helpers.timing import Contender
from benchmarks.peers import is_plain

CORE = openvino.Core()


def contenders(case):
    match case:
        case cases.GridSample() if case.x.ndim == 4 and is_plain(case.x):
            yield compiled(
                lambda x, grid: ops.grid_sample(x, grid, case.options), case.x, case.grid
            )
        case cases.DeformConv() if is_plain(case.x):
            yield compiled(deformable(case), case.x, case.offset, case.mask)
        case cases.DeformConv() if is_plain(case.as_given(case.x)):
            yield deformable_channels_last(case)
        case cases.Col2im():
            yield compiled(col2im(case), case.x)
        case cases.Pack():
            yield compiled(lambda *arrays: ops.concat(list(arrays), 1), *case.arrays)


def deformable(case):
    def build(x, offset, mask):
        y = ops.deformable_convolution(
            x,
            offset,
            ops.constant(case.weight),
            strides=[1, 1],
            pads_begin=[case.padding] * 2,
            pads_end=[case.padding] * 2,
            dilations=[1, 1],
            mask=mask,
            group=case.groups,
            deformable_group=case.offset_groups,
            bilinear_interpolation_pad=True,
        )
        return ops.add(y, ops.constant(case.bias.reshape(1, -1, 1, 1)))

    return build


def deformable_channels_last(case):
    """Its kernel reads and writes channels last, so the compiler drops these transposes.

    That kernel takes the offsets and the mask as planes.
    """

    def build(x, offset, mask):
        y = deformable(case)(ops.transpose(x, [0, 3, 1, 2]), offset, mask)
        return ops.transpose(y, [0, 2, 3, 1])

    planes = map(np.ascontiguousarray, (case.offset, case.mask))
    peer = compiled(build, case.as_given(case.x), *planes)
    peer.answer = case.channels_first
    return peer


def col2im(case):
    window = case.forward
    return lambda columns: ops.col2im(
        columns,
        np.array(case.shape[2:]),
        np.array([window.kernel] * 2),
        strides=[window.stride] * 2,
        dilations=[window.dilation] * 2,
        pads_begin=[window.padding] * 2,
        pads_end=[window.padding] * 2,
    )


def compiled(build, *operands):
    parameters = [ops.parameter(operand.shape, operand.dtype) for operand in operands]
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": cann_ops.get_num_threads(),
    }
    model = CORE.compile_model(openvino.Model(build(*parameters), parameters), "CPU", settings)
    request = model.create_infer_request()
    for position, operand in enumerate(operands):
        request.set_input_tensor(position, openvino.Tensor(operand, shared_memory=True))

    def call(_kept=operands):  # the request shares their memory without owning it
        return request.infer(share_outputs=True)[0]

    return Contender("OpenVINO", call, reuses=True)
