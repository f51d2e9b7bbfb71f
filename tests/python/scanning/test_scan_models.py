"""Well-known models, untrained, against their exports and against ports with one mistake."""

import copy
import functools

import onnx
import poolkit
import pytest
import timm
import torch
from known_models import MODELS, pools_that_run
from torch import nn
from torchvision import models

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @functools.cache
    def export(name, dynamo):
        make, size = MODELS[name]
        model, x = make().eval(), torch.zeros(1, 3, size, size)
        path = tmp_path_factory.mktemp("models") / f"{name}.onnx"
        torch.onnx.export(model, (x,), path, dynamo=dynamo)
        return model, x, path

    return export


@pytest.mark.parametrize(
    ("name", "dynamo"),
    [(name, False) for name in MODELS]
    + [("squeezenet1_1", True)]
    + [pytest.param(n, True, marks=pytest.mark.slow) for n in MODELS if n != "squeezenet1_1"],
)
def test_every_pool_is_found_and_the_export_is_the_same(exported, name, dynamo):
    model, x, path = exported(name, dynamo)
    expected = pools_that_run(model, x)
    assert expected
    for first, second in ((model, path), (path, model)):
        report = poolkit.scan(first, x.shape, against=second)
        assert [layer["input_shape"] for layer in report["layers"]] == expected
        assert report["differences"] == []


def test_inception_to_tflite(exported):
    layers = poolkit.scan(exported("inception_v3", False)[2], to="tflite")["layers"]
    assert len(layers) == 14
    assert sum(layer["translation"]["recipe"] is not None for layer in layers) == 9
    assert sum(layer["exact"] for layer in layers) == 5


def with_attribute(path, index, **changes):
    """The ONNX model, with one of its windowed pools changed."""
    model = onnx.load(path)
    node = [node for node in model.graph.node if node.op_type in ("MaxPool", "AveragePool")][index]
    for attribute in node.attribute:
        if attribute.name in changes:
            attribute.CopyFrom(onnx.helper.make_attribute(attribute.name, changes[attribute.name]))
    return model


@pytest.mark.parametrize(
    ("name", "index", "changes", "culprit", "reason"),
    [
        ("inception_v3", 7, {"count_include_pad": 0}, "Mixed_6c.avg_pool2d", "divisor"),
        ("googlenet", 4, {"ceil_mode": 0}, "maxpool3", "outputs"),
        ("squeezenet1_1", 0, {"ceil_mode": 0}, "features.2", "outputs"),
        ("shufflenet_v2", 0, {"pads": [0, 0, 1, 1]}, "maxpool", "shifted"),
    ],
)
def test_a_planted_mistake_is_the_only_difference(exported, name, index, changes, culprit, reason):
    model, x, path = exported(name, False)
    port = with_attribute(path, index, **changes)
    [difference] = poolkit.scan(model, x.shape, against=port)["differences"]
    assert difference["name"] == culprit
    assert reason in difference["reason"]
    fix, original = difference["translation"]["layer"], difference["original"]
    assert poolkit.Layer(original["layer"]).diff(fix, original["input_shape"])["same"]


def test_same_written_as_padding_1():
    original = models.resnet18()
    port = copy.deepcopy(original)
    original.maxpool = timm.layers.pool2d_same.MaxPool2dSame(3, 2)
    [difference] = poolkit.scan(original, (1, 3, 224, 224), against=port)["differences"]
    assert difference["name"] == "maxpool"
    port.maxpool = eval(difference["instead"])
    assert isinstance(port.maxpool, nn.MaxPool2d)
    assert poolkit.scan(original, (1, 3, 224, 224), against=port)["differences"] == []
