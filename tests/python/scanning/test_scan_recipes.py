"""A port that follows the recipe of `to=` is the same under `against=`; a spoiled one is not."""

import numpy as np
import onnx
import poolkit
import poolkit.torch
import pytest
import torch
import torch.nn.functional as F
from onnx import helper
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
SHAPE = (1, 2, 12, 70)
LAYERS = [
    "poolkit.max(3, 2, [[2, 0], [0, 2]], pad_value=0)",
    "poolkit.max(4, 4, [[3, 0], [3, 0]])",
    "poolkit.min(3, 2, [[2, 0], [0, 2]])",
    "poolkit.sum(3, 2, [[2, 0], [0, 2]])",
    "poolkit.avg(3, 1, [[2, 0], [0, 1]])",
    "poolkit.avg(3, 1, [[3, 0], [0, 1]], divisor=5)",
    "poolkit.avg(3, 2, 'same')",
    "poolkit.avg(3, 2, 1, dilation=2)",
    "poolkit.lp(3, 2, 1, p=3)",
    "poolkit.lp(3, 2, 1, p=1.5)",
    "torch.AdaptiveAvgPool2d(5)",
    "torch.AdaptiveMaxPool2d((7, 9))",
]


class Code(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def defined(source):
    scope = {}
    exec(source, scope)
    return scope["pool"]


def onnx_model(nodes):
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, SHAPE)
    graph = helper.make_graph(nodes, "g", [x], [helper.make_empty_tensor_value_info("y")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)])


def kinds(original, port):
    return [entry["kind"] for entry in poolkit.scan(original, SHAPE, against=port)["differences"]]


@pytest.mark.parametrize("text", LAYERS)
@pytest.mark.parametrize("shape", [SHAPE, (1, 2, None, None)])
def test_recipes_are_the_same(text, shape):
    original, layer = poolkit.torch.nn.Pool(text), poolkit.Layer(text)
    sources = {to: layer.translate(to, shape)["function"] for to in ("torch", "onnx")}
    assert all(sources.values()) or None in shape
    ports = [onnx_model(defined(sources["onnx"])("x"))] if sources["onnx"] else []
    ports += [Code(defined(sources["torch"]))] if sources["torch"] else []
    for port in ports:
        assert kinds(original, port) == kinds(port, original) == [], sources


@pytest.mark.filterwarnings("ignore:Constant folding", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    ("text", "shape"),
    [(LAYERS[1], SHAPE), (LAYERS[4], SHAPE), (LAYERS[4], (1, 2, None, None)), (LAYERS[7], SHAPE)],
)
def test_exported_recipes_are_the_same(text, shape, tmp_path):
    original = poolkit.torch.nn.Pool(text)
    source = poolkit.Layer(text).translate("torch", shape)["function"]
    port, x = Code(defined(source)), torch.zeros(SHAPE)
    torch.onnx.export(port, (x,), tmp_path / "m.onnx", dynamo=False)
    assert kinds(original, torch.export.export(port, (x,))) == []
    assert kinds(original, tmp_path / "m.onnx") == []


def padded_average(x):
    return F.avg_pool2d(F.pad(x, [1] * 4), 3, 1)


def read_twice(x):
    y = padded_average(x)
    return y / padded_average(torch.ones_like(x)) + y


EDGES = torch.tensor(np.float32([1.5, *[1] * 68, 1.5]))
REAL = nn.AvgPool2d(3, 1, 1, count_include_pad=False)


@pytest.mark.parametrize(
    ("original", "port"),
    [
        (REAL, lambda x: padded_average(x) * EDGES),
        (REAL, lambda x: padded_average(x) * padded_average(torch.ones_like(x))),
        (REAL, lambda x: padded_average(x) / padded_average(x.sign())),
        (REAL, read_twice),
        (lambda x: REAL(x) * 0, lambda x: padded_average(x) * 0),
        (lambda x: REAL(x * 2) * 3, lambda x: padded_average(x * 2) * 3),
        (nn.AvgPool2d(2, divisor_override=1), lambda x: F.avg_pool2d(x, 2) * 4.001),
        (nn.LPPool2d(2, 3), lambda x: F.avg_pool2d(x.pow(2), 3).sqrt()),
        (poolkit.torch.nn.MinPool2d(2), lambda x: F.max_pool2d(-x, 2)),
        (poolkit.torch.nn.MinPool2d(3, 1, 1), lambda x: -F.max_pool2d(F.pad(-x, [1] * 4), 3, 1)),
        (nn.AdaptiveMaxPool2d(1), lambda x: F.adaptive_max_pool2d(x[..., :-1], 1)),
        (nn.AdaptiveMaxPool2d(1), lambda x: F.adaptive_max_pool2d(x[:, :, 1:], 1)),
    ],
)
def test_spoiled_recipes_differ(original, port):
    assert kinds(Code(original), Code(port)) and kinds(Code(port), Code(original))
