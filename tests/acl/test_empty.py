"""Operators whose result is empty succeed, and ask for no workspace."""

import pytest

from tests.acl.calls import output, run

pytestmark = pytest.mark.usefixtures("stream")


def test_deformable_conv_of_no_images():
    x, offset, weight = output((0, 4, 4, 3)), output((0, 4, 4, 2)), output((5, 1, 1, 3))
    window = (1, 1), (1, 1), (0, 0), (1, 1)
    arguments = x, offset, None, weight, None, *window, 1, 1, False, False, output((0, 4, 4, 5))
    assert run("aclnnDeformableConv2dV2", *arguments, None).size == 0


def test_a_stack_of_no_tensors():
    assert run("aclnnStack", [], 0, output((2, 3))).size == 0
