"""scan on small .tflite files, which LiteRT also runs."""

import random

import flatbuffers
import numpy as np
import poolkit
import pytest
import torch.nn.functional as F
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from torch import nn


def options(name, **fields):
    table = getattr(schema, f"{name}OptionsT")()
    vars(table).update(fields)
    return getattr(schema.BuiltinOptions, f"{name}Options"), table


def pool(kind, size, window, stride, padding="VALID", activation="NONE"):
    fields = {"filterHeight": window, "filterWidth": window, "strideH": stride, "strideW": stride}
    fields["padding"] = getattr(schema.Padding, padding)
    fields["fusedActivationFunction"] = getattr(schema.ActivationFunctionType, activation)
    return f"{kind}_POOL_2D", [1, size, size, 3], [], options("Pool2D", **fields)


def pad(size, *value):
    constants = [np.int32([[0, 0], [1, 1], [1, 1], [0, 0]]), *map(np.float32, value)]
    return "PADV2" if value else "PAD", [1, size, size, 3], constants, (0, None)


MEAN = "MEAN", [1, 3], [np.int32([1, 2])], options("Reducer")


def write(path, *steps, dynamic=False):
    """A chain of (operator, output shape, constants, options) on an input of 1x8x8x3."""
    model, body = schema.ModelT(), schema.SubGraphT()
    model.version, model.subgraphs, model.buffers = 3, [body], [schema.BufferT()]
    model.operatorCodes, body.tensors, body.operators = [], [], []

    def tensor(name, shape, data=None):
        item = schema.TensorT()
        item.name, item.shape = name, list(shape)
        if data is not None:
            item.type = getattr(schema.TensorType, data.dtype.name.upper())
            item.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT(np.frombuffer(data.tobytes(), np.uint8)))
        elif dynamic and len(shape) == 4:
            item.shape, item.shapeSignature = [1, 1, 1, 3], [-1, -1, -1, 3]
        body.tensors.append(item)
        return len(body.tensors) - 1

    body.inputs = body.outputs = [tensor("x", [1, 8, 8, 3])]
    for index, (kind, shape, constants, (options_type, table)) in enumerate(steps):
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode, code.customCode = min(code.builtinCode, 127), kind
        operator.opcodeIndex = index
        operator.builtinOptionsType, operator.builtinOptions = options_type, table
        operator.inputs = body.outputs + [tensor("c", each.shape, each) for each in constants]
        body.outputs = operator.outputs = [tensor(f"step{index}", shape)]
        model.operatorCodes.append(code)
        body.operators.append(operator)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


STEPS = [
    pad(10, -np.inf),
    pool("MAX", 8, 3, 1),
    pad(10),
    pool("AVERAGE", 4, 3, 2, activation="RELU6"),
    pool("L2", 2, 3, 2, "SAME"),
    MEAN,
]


def test_the_listed_layers_give_litert_its_numbers(tmp_path):
    path = write(tmp_path / "m.tflite", *STEPS)
    x = np.random.default_rng(0).normal(2, 9, (1, 8, 8, 3)).astype(np.float32)
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    layers = poolkit.scan(path)["layers"]
    assert [layer["name"] for layer in layers] == ["step1", "step3", "step4", "step5"]
    for layer in layers:
        x = poolkit.Layer(layer["layer"])(x)
    expected = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    np.testing.assert_allclose(x, expected, rtol=1e-5, strict=True)


def test_unknown_sizes(tmp_path):
    path = write(tmp_path / "m.tflite", *STEPS, dynamic=True)
    assert all("give its shape" in layer["problem"] for layer in poolkit.scan(path)["layers"])
    layers = poolkit.scan(path, (1, 20, 20, 3))["layers"]
    assert [layer["input_shape"][1] for layer in layers] == [20, 20, 10, 5]


class Head(nn.Module):
    def forward(self, x):
        return F.adaptive_avg_pool2d(x, 1).flatten(1)


def test_against_pytorch(tmp_path):
    original = nn.Sequential(nn.AvgPool2d(3, 2, 1), nn.ReLU(), Head())
    good = write(tmp_path / "a.tflite", pad(10), pool("AVERAGE", 4, 3, 2, activation="RELU"), MEAN)
    assert poolkit.scan(original, against=good)["same"]
    assert poolkit.scan(good, against=original)["same"]
    bad = write(tmp_path / "b.tflite", pool("AVERAGE", 4, 3, 2, "SAME", "RELU"), MEAN)
    [difference] = poolkit.scan(original, against=bad)["differences"]
    assert (difference["name"], difference["port"]["name"]) == ("0", "step0")
    assert [step["op"] for step in difference["translation"]["recipe"]] == ["pad", "pool"]
    del original[1]
    [difference] = poolkit.scan(original, against=good)["differences"]
    assert "0 to inf" in difference["reason"]


@pytest.mark.parametrize("edge", [1.5, 1.4])
def test_a_recipes_factors(edge, tmp_path):
    factors = np.float32([edge, 1, 1, 1])
    steps = [
        ("MUL", [1, 4, 4, 3], [factors.reshape(shape)], options("Mul"))
        for shape in ((4, 1, 1), (4, 1))
    ]
    port = write(tmp_path / "m.tflite", pad(10), pool("AVERAGE", 4, 3, 2), *steps)
    original = nn.AvgPool2d(3, 2, 1, count_include_pad=False)
    assert poolkit.scan(original, against=port)["same"] == (edge == 1.5)


def test_a_flex_pool_is_listed(tmp_path):
    path = write(tmp_path / "m.tflite", ("FlexMaxPool3D", [1, 4, 4, 3], [], (0, None)), MEAN)
    first, second = poolkit.scan(path)["layers"]
    assert "FlexMaxPool3D" in first["problem"]
    assert second["input_shape"] == [1, 4, 4, 3]


def test_damage_gives_a_report_or_an_error(tmp_path):
    whole, draw = write(tmp_path / "m.tflite", *STEPS).read_bytes(), random.Random(0)
    (tmp_path / "cut").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(poolkit.Error, match="damaged TFLite model"):
        poolkit.scan(tmp_path / "cut")
    refused = 0
    for trial in range(100):
        content = bytearray(whole)
        content[draw.randrange(len(whole))] = draw.choice([0, 1, 9, 127, 255])
        (tmp_path / str(trial)).write_bytes(content)
        try:
            poolkit.scan(tmp_path / str(trial), to="onnx", against=tmp_path / "m.tflite")
        except poolkit.Error:
            refused += 1
    assert 0 < refused < 100
