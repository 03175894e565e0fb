"""ONNX Runtime: one node or an exported module, with its inputs and output bound in place."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import cann_ops
from benchmarks import cases
from benchmarks.helpers.timing import Contender
from benchmarks.peers import hugging_face, is_plain

onnxruntime.disable_telemetry_events()

OPSETS = [helper.make_opsetid("", 22)]


def contenders(case):
    match case:
        case cases.GridSample() if case.x.itemsize >= 4 and case.x.flags.c_contiguous:
            yield single_node(
                "GridSample",
                case.shape,
                [case.x, case.grid],
                mode=case.mode.removeprefix("bi"),
                padding_mode=case.padding_mode,
                align_corners=int(case.align_corners),
            )
        case cases.DeformConv() if is_plain(case.x):
            yield single_node(
                "DeformConv",
                case.shape,
                [case.x, case.weight, case.offset, case.bias, case.mask],
                constant=(1, 3),
                pads=[case.padding] * 4,
                group=case.groups,
                offset_group=case.offset_groups,
            )
        case cases.Col2im():
            window = case.forward
            yield single_node(
                "Col2Im",
                case.shape,
                [case.x, np.array(case.shape[2:]), np.array([window.kernel] * 2)],
                constant=(1, 2),
                pads=[window.padding] * 4,
                strides=[window.stride] * 2,
                dilations=[window.dilation] * 2,
            )
        case cases.Pack():
            yield single_node("Concat", case.shape, case.arrays, axis=1)
        case cases.Attention() if is_plain(case.x):
            model = hugging_face.exported(case)
            names = [entry.name for entry in model.graph.input]
            fed = dict(zip(names, hugging_face.operands(case), strict=True))
            yield bound(model, fed, np.zeros(case.shape, case.x.dtype))


def describe(name, array):
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element, array.shape)


def single_node(operator, shape, operands, constant=(), **attributes):
    """Operands at the positions in `constant` are part of the model, so they may be packed."""
    out = np.zeros(shape, operands[0].dtype)
    names = [f"input{position}" for position in range(len(operands))]
    fed = {names[i]: operand for i, operand in enumerate(operands) if i not in constant}
    graph = helper.make_graph(
        [helper.make_node(operator, names, ["out"], **attributes)],
        operator,
        [describe(name, array) for name, array in fed.items()],
        [describe("out", out)],
        [numpy_helper.from_array(operands[i], names[i]) for i in constant],
    )
    return bound(helper.make_model_gen_version(graph, opset_imports=OPSETS), fed, out)


def bound(model, fed, out):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cann_ops.get_num_threads()
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    for name, array in fed.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output(model.graph.output[0].name, "cpu", 0, out.dtype, out.shape, out.ctypes.data)

    def call():
        session.run_with_iobinding(binding)
        return out

    return Contender("ONNX Runtime", call, reuses=True)
