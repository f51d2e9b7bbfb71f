"""poolkit.Layer on a framework's own objects."""

import numpy as np
import onnx
import poolkit
import poolkit.torch
import pytest
import timm
import torch
from poolkit import Layer
from torch import nn

MODULES = [
    nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
    nn.AvgPool2d((3, 2), divisor_override=5),
    nn.AvgPool1d(3, 2, 1, True, False),
    nn.AvgPool3d(2, [1, 2, 1]),
    nn.MaxPool2d(np.int64(3), 2, 1, 2, ceil_mode=True),
    nn.MaxPool1d(2),
    nn.LPPool2d(1.5, 3, 2, True),
    nn.AdaptiveAvgPool2d((3, None)),
    nn.AdaptiveMaxPool3d(2),
    type("Renamed", (nn.MaxPool2d,), {})(3),
    poolkit.torch.nn.AvgPool1d(3, 2, 1),
    poolkit.torch.nn.AvgPool2d(3, 2, "same", dilation=2),
    poolkit.torch.nn.MinPool2d(3, 2, 1),
    poolkit.torch.nn.Pool("tfjs.avgPool(3, 2, 'same')"),
]


@pytest.mark.parametrize("module", MODULES, ids=str)
def test_a_module_gives_its_own_numbers(module):
    x = torch.rand((2, 8, 10) if "1d" in type(module).__name__ else (2, 4, 8, 10))
    np.testing.assert_allclose(Layer(module)(x.numpy()), module(x), rtol=1e-5, strict=True)


def test_return_indices_is_read():
    assert Layer(nn.MaxPool2d(2, return_indices=True)) == Layer("nn.MaxPool2d(2, 2, 0, 1, True)")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (timm.layers.pool2d_same.MaxPool2dSame(3, 2), "has its own forward"),
        (nn.Sequential(nn.MaxPool2d(2)), "poolkit.scan"),
        (nn.FractionalMaxPool2d(2, 3), "no layer torch.FractionalMaxPool2d"),
        (nn.MaxPool2d, "must be text"),
        ({"name": "pool1", "pool_size": [2, 2]}, "max or an average"),
        ({"class_name": "MaxPooling2D", "config": {"pool_size": 2, "rate": 2}}, "rate"),
        ({"class_name": "MaxPooling2D(3) #", "config": {}}, "not the name"),
        ({"class_name": "MaxPooling2D", "config": {"strides=3, pool_size": 2}}, "not the name"),
        (onnx.helper.make_node("MaxPool", [], [], domain="mine", kernel_shape=[2]), "'mine'"),
        (onnx.helper.make_node("Relu", [], []), "no layer"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(poolkit.Error, match=message):
        Layer(source)


def test_keras_configs():
    config = {
        "name": "average_pooling2d_3",
        "trainable": True,
        "dtype": {"class_name": "DTypePolicy", "config": {"name": "float32"}},
        "pool_size": {"class_name": "__tuple__", "config": [3, 2]},
        "padding": "same",
        "strides": (2, 1),
        "data_format": "channels_first",
    }
    expected = Layer("keras.AveragePooling2D((3, 2), (2, 1), 'same', 'channels_first')")
    assert Layer(config) == expected
    assert Layer({"class_name": "AveragePooling2D", "config": config | {"name": "p"}}) == expected


def test_onnx_node():
    node = onnx.helper.make_node(
        "AveragePool", ["x"], ["y"], "p", kernel_shape=[3, 2], auto_pad="SAME_LOWER"
    )
    assert Layer(node) == Layer("onnx.AveragePool(kernel_shape=[3, 2], auto_pad='SAME_LOWER')")
