"""Every pooling node test that the onnx package ships."""

import importlib
import pkgutil
import re

import numpy as np
import onnx
import poolkit
import pytest
from onnx.backend.test.case import node

OPERATORS = re.compile("(Global)?(Max|Average|Lp)Pool", re.IGNORECASE)
# Releases expect different values for this test, so no implementation can pass it in all of them.
COUNTS_OVERHANG = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def node_tests():
    """Importing a module registers its tests; the public loader would import all operators."""
    for module in pkgutil.iter_modules(node.__path__):
        if OPERATORS.fullmatch(module.name):
            importlib.import_module(f"{node.__name__}.{module.name}")
    return [test for test in node._NodeTestCases if OPERATORS.fullmatch(operator(test).op_type)]


def operator(test):
    return test.model.graph.node[0]


def layer_text(operator):
    attributes = []
    for attribute in operator.attribute:
        value = onnx.helper.get_attribute_value(attribute)
        attributes.append(
            f"{attribute.name}={value.decode() if isinstance(value, bytes) else value!r}"
        )
    return f"onnx.{operator.op_type}({', '.join(attributes)})"


NODE_TESTS = node_tests()


def test_all_six_operators_have_node_tests():
    assert len({operator(test).op_type for test in NODE_TESTS}) == 6


@pytest.mark.parametrize("test", NODE_TESTS, ids=lambda test: test.name)
def test_node(test, request):
    if test.name == COUNTS_OVERHANG and onnx.__version__ == "1.24.0":
        reason = "onnx 1.24.0 counts the ceil overhang, unlike 1.23 and ONNX Runtime"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
    layer = poolkit.Layer(layer_text(operator(test)))
    [([x], expected)] = test.data_sets
    results = layer.with_indices(x) if len(expected) == 2 else [layer(x)]
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=test.rtol, atol=test.atol, strict=True)
