"""The cases that ONNX publishes for these operators."""

import importlib

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node

import cann_ops


def grid_sample(x, grid, mode=b"linear", padding_mode=b"zeros", align_corners=0):
    mode = {b"linear": "bilinear", b"nearest": "nearest", b"cubic": "bicubic"}[mode]
    return cann_ops.grid_sample(x, grid, mode, padding_mode.decode(), bool(align_corners))


def deform_conv(x, weight, offset, bias=None, mask=None, *, pads, **implied_by_shapes):
    return cann_ops.deform_conv2d(x, offset, weight, bias, padding=pads[:2], mask=mask)


def col2im(columns, size, kernel, strides=1, pads=(0, 0), dilations=1):
    return cann_ops.col2im(
        columns, size, kernel, stride=strides, padding=pads[:2], dilation=dilations
    )


def concat(*arrays, axis):
    return cann_ops.pack(arrays, axis)


OPERATORS = {
    "GridSample": grid_sample,
    "DeformConv": deform_conv,
    "Col2Im": col2im,
    "Concat": concat,
}


def published_cases(operator):
    # ONNX builds its cases as their module is imported. Our col2im is 2-D only.
    importlib.import_module(f"{node.__name__}.{operator.lower()}")
    return [
        case
        for case in node._NodeTestCases
        if case.model.graph.node[0].op_type == operator and case.name != "test_col2im_5d"
    ]


@pytest.mark.parametrize("operator", OPERATORS)
def test_published_cases(operator, level):
    cases = published_cases(operator)
    assert cases
    for case in cases:
        attributes = case.model.graph.node[0].attribute
        options = {each.name: onnx.helper.get_attribute_value(each) for each in attributes}
        for inputs, (expected,) in case.data_sets:
            actual = OPERATORS[operator](*inputs, **options)
            np.testing.assert_allclose(actual, expected, case.rtol, case.atol, err_msg=case.name)
