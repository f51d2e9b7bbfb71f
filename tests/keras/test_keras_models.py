"""Keras itself: its layers, its applications, and their exports. `make test-keras` runs these."""

import functools
import json

import keras
import numpy as np
import poolkit
import pytest
import tensorflow as tf
from google.protobuf.json_format import MessageToDict
from keras import layers, ops
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

pytestmark = pytest.mark.filterwarnings("ignore")
SHAPE = (1, 96, 96, 3)
APPLICATIONS = ["ResNet50", "InceptionV3", "MobileNetV3Small"]


@functools.cache
def application(name, size=96):
    make = getattr(keras.applications, name)
    return make(weights=None, input_shape=(size, size, 3), include_top=False, pooling="avg")


def export(model, path):
    if path.suffix == ".keras":
        model.save(path)
    elif path.suffix == ".tflite":
        path.write_bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())
    else:
        signature = [tf.TensorSpec(model.input_shape)]
        model(np.zeros((1, *model.input_shape[1:]), np.float32))
        model.export(path, format="onnx", input_signature=signature, verbose=False)
    return path


def export_to_tfjs(model, folder):
    weights, data = [], []
    function = tf.function(model).get_concrete_function(tf.TensorSpec(model.input_shape))
    graph = convert_variables_to_constants_v2(function).graph.as_graph_def()
    for node in graph.node:
        if node.op == "Const":
            array = tf.make_ndarray(node.attr.pop("value").tensor)
            weights.append({"name": node.name, "shape": array.shape, "dtype": array.dtype.name})
            data.append(array.tobytes())
    (folder / "weights.bin").write_bytes(b"".join(data))
    manifest = [{"paths": ["weights.bin"], "weights": weights}]
    content = {"modelTopology": MessageToDict(graph), "weightsManifest": manifest}
    (folder / "model.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize(
    "layer",
    [
        layers.MaxPooling2D((3, 2), 2, "same", name="stem"),
        layers.AveragePooling2D(3, (1, 2), "same"),
        layers.GlobalMaxPooling2D(keepdims=True),
        layers.AdaptiveAveragePooling2D((5, 3)),
        layers.AdaptiveMaxPooling2D(2, data_format="channels_first"),
        layers.GlobalAveragePooling2D("channels_first"),
    ],
)
def test_a_layer_and_its_config(layer):
    x = np.random.default_rng(0).random((2, 7, 8, 3), np.float32)
    np.testing.assert_allclose(poolkit.Layer(layer)(x), layer(x), rtol=1e-5, strict=True)
    assert poolkit.Layer(layers.serialize(layer)) == poolkit.Layer(layer)


@pytest.mark.parametrize("suffix", [".keras", ".tflite", ".onnx"])
@pytest.mark.parametrize("name", APPLICATIONS)
def test_every_pool_is_found_and_the_export_is_the_same(name, suffix, tmp_path):
    model = application(name)
    path = export(model, tmp_path / f"model{suffix}")
    pools = [layer for layer in model.layers if "Pooling" in type(layer).__name__]
    report = poolkit.scan(model, against=path)
    assert [(entry["name"], entry["output_shape"][1:]) for entry in report["layers"]] == [
        (layer.name, list(layer.output.shape[1:])) for layer in pools
    ]
    assert report["differences"] == []
    report = poolkit.scan(path, against=model)
    assert (len(report["layers"]), report["differences"]) == (len(pools), [])


@pytest.mark.parametrize("name", [*APPLICATIONS, "DenseNet121", "EfficientNetB0"])
def test_inferred_sizes_are_those_of_keras(name, tmp_path):
    path = export(application(name, None), tmp_path / "model.keras")
    inferred, built = (poolkit.scan(m, SHAPE)["layers"] for m in (path, application(name)))
    assert [entry | {"name": ""} for entry in inferred] == [entry | {"name": ""} for entry in built]


def test_same_written_as_padding_1(tmp_path):
    def replace(layer, *args, **kwargs):
        if layer is not culprit:
            return layer(*args, **kwargs)
        return layers.AveragePooling2D(3, 1)(layers.ZeroPadding2D(1)(*args))

    model = application("InceptionV3")
    culprit = [each for each in model.layers if isinstance(each, layers.AveragePooling2D)][4]
    port = keras.models.clone_model(model, clone_function=lambda x: x, call_function=replace)
    report = poolkit.scan(model, against=export(port, tmp_path / "port.tflite"))
    assert [entry["name"] for entry in report["differences"]] == [culprit.name]
    assert "divisor" in report["differences"][0]["reason"]


class Block(layers.Layer):
    def __init__(self, **options):
        super().__init__(**options)
        self.pool = layers.MaxPooling2D(2, name="inner")

    def call(self, x):
        return ops.average_pool(self.pool(x), 3, 1, "same")


class Net(keras.Model):
    def __init__(self):
        super().__init__()
        self.conv, self.block = layers.Conv2D(4, 3), Block(name="block")

    def call(self, x):
        return ops.mean(self.block(self.conv(x)), axis=(1, 2))


def test_custom_code_is_traced():
    found = poolkit.scan(Net(), SHAPE)["layers"]
    assert [entry["input_shape"][1] for entry in found] == [94, 47, 47]
    assert found[0]["name"] == "block/inner"
    raw = layers.Lambda(lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID"))
    model = keras.Sequential(
        [keras.Input(SHAPE[1:]), layers.Lambda(lambda x: ops.max_pool(x, 2)), raw]
    )
    first, second = poolkit.scan(model)["layers"]
    assert first["output_shape"] == [1, 48, 48, 3]
    assert "cannot be read" in second["problem"]


class Merge(layers.Layer):
    def call(self, x, window=2, other=None):
        return ops.max_pool(x if other is None else other, window)


def test_custom_code_is_traced_with_the_arguments_of_its_call():
    x, merge = keras.Input(SHAPE[1:]), Merge()
    y = merge(x, other=merge(merge(x, window=4)), window=(3, 2))
    found = poolkit.scan(keras.Model(x, y))["layers"]
    assert [entry["output_shape"][1:3] for entry in found] == [[24, 24], [12, 12], [4, 6]]


def test_pipelines_and_adaptive_pools(tmp_path):
    x = keras.Input(SHAPE[1:])
    y = ops.adaptive_average_pool(layers.Pipeline([layers.MaxPooling2D()])(x), 7)
    model = keras.Model(x, layers.AdaptiveMaxPooling2D(2)(y))
    report = poolkit.scan(export(model, tmp_path / "model.keras"), against=model)
    assert [entry["output_shape"][1] for entry in report["layers"]] == [48, 7, 2]
    assert report["same"]


def test_a_model_that_is_not_built():
    model = keras.Sequential([layers.Conv2D(4, 3), layers.MaxPooling2D()])
    assert poolkit.scan(model, SHAPE)["layers"][0]["output_shape"] == [1, 47, 47, 4]


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
def test_what_the_converters_rewrite(suffix, tmp_path):
    x = keras.Input((2, 16, 16, 3), batch_size=1)
    y = layers.TimeDistributed(layers.MaxPooling2D(2))(x)[:, 0]
    y = layers.ReLU()(layers.AveragePooling2D(2, 1)(y))
    y = layers.AveragePooling2D(3, 1, "same")(y) + layers.AveragePooling2D(3, 1, "same")(y)
    y = layers.MaxPooling1D(3, 2)(layers.ZeroPadding1D(1)(layers.Reshape((49, 3))(y)))
    model = keras.Model(x, layers.GlobalMaxPooling1D()(y))
    report = poolkit.scan(model, against=export(model, tmp_path / f"model{suffix}"))
    assert (len(report["layers"]), report["differences"]) == (6, []), str(report)


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("poolkit.max(4, 4, [[3, 0], [3, 0]], axes=[1, 2])", 96),
        ("poolkit.min(3, 2, 1, axes=[1, 2])", 96),
        ("poolkit.sum(3, 2, 1, axes=[1, 2])", 96),
        ("poolkit.lp(3, 2, 1, p=3, axes=[1, 2])", 96),
        ("poolkit.avg(3, 2, 1, axes=[1, 2])", 96),
        ("poolkit.avg(3, 2, 1, axes=[1, 2])", None),
        ("poolkit.avg(output_size=5, axes=[1, 2])", 96),
    ],
)
def test_a_port_that_follows_the_recipe_is_the_same(text, size, tmp_path):
    import onnx

    scopes = {"keras": {}, "onnx": {}}
    for to, scope in scopes.items():
        exec(poolkit.Layer(text).translate(to, (1, size, size, 3))["function"], scope)
    x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (1, 3, 96, 96))
    y = onnx.helper.make_empty_tensor_value_info("y")
    original = onnx.helper.make_model(
        onnx.helper.make_graph(scopes["onnx"]["pool"]("x"), "g", [x], [y])
    )
    x = keras.Input(SHAPE[1:], batch_size=1)
    port = keras.Model(x, scopes["keras"]["pool"](x))
    forms = [port, *(export(port, tmp_path / name) for name in ("m.keras", "m.tflite"))]
    if "output_size" not in text:  # gathers are not followed in a graph model
        forms.append(export_to_tfjs(port, tmp_path))
    for form in forms:
        report = poolkit.scan(original, against=form)
        assert report["same"], str(report)


def test_a_quantized_export(tmp_path):
    stack = [layers.Conv2D(4, 3), layers.ZeroPadding2D(1), layers.AveragePooling2D(3, 2)]
    stack += [layers.MaxPooling2D(2), layers.ReLU(6), layers.GlobalAveragePooling2D()]
    model = keras.Sequential([keras.Input(SHAPE[1:]), *stack])
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[np.random.default_rng(0).random(SHAPE, "f")]]
    (tmp_path / "int8.tflite").write_bytes(converter.convert())
    report = poolkit.scan(tmp_path / "int8.tflite", against=model)
    assert (len(report["layers"]), report["differences"]) == (3, [])
    assert "scale=0." in report["layers"][1]["layer"]


@pytest.mark.parametrize("name", ["InceptionV3", "EfficientNetB0"])
def test_tensorflows_graph_as_a_tfjs_graph_model(name, tmp_path):
    model = application(name)
    report = poolkit.scan(export_to_tfjs(model, tmp_path), against=model)
    assert len(report["layers"]) == sum("Pooling" in type(x).__name__ for x in model.layers)
    assert report["differences"] == [], str(report)
