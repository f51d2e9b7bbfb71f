"""scan on .keras and TensorFlow.js files, which needs neither framework."""

import base64
import json
import marshal
import zipfile

import numpy as np
import poolkit
import pytest


def layer(kind, name, **config):
    return {"class_name": kind, "config": {"name": name, **config}}


def stem(size=33):
    return [
        layer("InputLayer", "x", batch_input_shape=[None, size, size, 3]),
        layer("Conv2D", "conv", filters=8, kernel_size=[3, 3], strides=[2, 2], padding="valid"),
        layer("ZeroPadding2D", "pad", padding=[[0, 1], [0, 1]]),
        layer("MaxPooling2D", "max", pool_size=[3, 3], strides=[2, 2], padding="valid"),
        layer("BatchNormalization", "norm"),
        layer("AveragePooling2D", "avg", pool_size=[3, 3], strides=[1, 1], padding="same"),
        layer("GlobalAveragePooling2D", "head"),
    ]


EXPECTED = [
    ("max", [1, 16, 16, 8], [1, 8, 8, 8]),
    ("avg", [1, 8, 8, 8], [1, 8, 8, 8]),
    ("head", [1, 8, 8, 8], [1, 8]),
]


def sequential(layers, name="model"):
    return layer("Sequential", name, layers=layers)


def keras_file(path, config):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("config.json", json.dumps(config))
    return path


def layers_model(path, config, encoding="utf-8"):
    path.write_text(json.dumps({"modelTopology": {"model_config": config}}), encoding)
    return path


def summary(report):
    return [(e["name"], e["input_shape"], e["output_shape"]) for e in report["layers"]]


def test_a_keras_file(tmp_path):
    assert summary(poolkit.scan(keras_file(tmp_path / "m.keras", sequential(stem())))) == EXPECTED
    free = keras_file(tmp_path / "free.keras", sequential(stem(None)))
    assert summary(poolkit.scan(free, (1, 33, 33, 3))) == EXPECTED
    assert all("give its shape" in entry["problem"] for entry in poolkit.scan(free)["layers"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_layers_model_has_the_defects_of_tfjs(tmp_path, encoding):
    layers_model(tmp_path / "model.json", sequential(stem()), encoding)
    report = poolkit.scan(tmp_path)
    assert summary(report) == EXPECTED
    assert "the gradient divides by the whole window" in report["layers"][1]["defects"][0]


def test_a_convolutions_padding_is_not_guessed(tmp_path):
    layers = stem()
    layers[1]["config"]["padding"] = "VALID"
    assert summary(poolkit.scan(keras_file(tmp_path / "a", sequential(layers)))) == EXPECTED
    layers[1]["config"]["padding"] = "full"
    with pytest.raises(poolkit.Error, match="has the padding 'full'"):
        poolkit.scan(keras_file(tmp_path / "b", sequential(layers)))


def call(version, *sources):
    """A call of a layer on (name, call) pairs, as Keras 2 or 3 writes it."""
    if version == 2:
        return [[name, index, 0, {}] for name, index in sources]
    tensors = [
        {
            "class_name": "__keras_tensor__",
            "config": {"shape": [None] * 4, "keras_history": [name, index, 0]},
        }
        for name, index in sources
    ]
    return {"args": [tensors] if len(tensors) > 1 else tensors, "kwargs": {}}


@pytest.mark.parametrize("version", [2, 3])
def test_shared_and_nested_layers(tmp_path, version):
    inner = sequential([layer("UpSampling2D", "up", size=[2, 2]), stem()[5]], "inner")
    entries = [
        (layer("InputLayer", "x", batch_shape=[None, 16, 16, 3]), []),
        (layer("MaxPooling2D", "shared", pool_size=2), [[("x", 0)], [("inner", 1)]]),
        (inner, [[("shared", 0)]]),
        (layer("Concatenate", "both", axis=-1), [[("shared", 0), ("shared", 1)]]),
        (
            layer("Mean", "mean", axis={"class_name": "__tuple__", "config": [1, 2]}),
            [[("both", 0)]],
        ),
    ]
    layers = [e | {"inbound_nodes": [call(version, *c) for c in calls]} for e, calls in entries]
    ends = {"input_layers": [["x", 0, 0]], "output_layers": ["mean", 0, 0]}
    path = keras_file(tmp_path / "m.keras", layer("Functional", "m", layers=layers, **ends))
    assert [(name, shape[1:]) for name, shape, _ in summary(poolkit.scan(path))] == [
        ("shared", [16, 16, 3]),
        ("inner/avg", [16, 16, 3]),
        ("shared#2", [16, 16, 3]),
        ("mean", [8, 8, 6]),
    ]


def test_custom_code_is_reported_and_never_run(tmp_path):
    def function(name, source):
        code = base64.encodebytes(marshal.dumps(compile(source, "f", "eval"))).decode()
        return layer(
            "Lambda", name, function={"class_name": "__lambda__", "config": {"code": code}}
        )

    harmless = function("scale", "exit(1)")
    layers = [stem()[0], harmless, function("down", "tf.nn.avg_pool(x, 2)"), stem()[3]]
    report = poolkit.scan(keras_file(tmp_path / "m.keras", sequential(layers)))
    down, last = report["layers"]
    assert "its code cannot be read" in down["problem"]
    assert "the custom layer 'scale'" in last["problem"]
    assert report["notes"] == ["these custom layers were not read, and may hold pools: scale"]
    with pytest.raises(poolkit.Error, match="whose graph is code"):
        poolkit.scan(keras_file(tmp_path / "m.keras", layer("MyModel", "m")))
    with pytest.raises(poolkit.Error, match=r"damaged .* it lacks 'config'"):
        poolkit.scan(keras_file(tmp_path / "m.keras", sequential([{"class_name": "Dense"}])))


def graph_model(folder, average_padding="SAME"):
    """The same model as `stem`, as the converter writes it, with its weights in two files."""

    def node(name, op, *inputs, **attributes):
        def encoded(value):
            if isinstance(value, str):
                return {"s": base64.b64encode(value.encode()).decode()}
            return {"list": {"i": [str(n) for n in value]}} if isinstance(value, list) else value

        attr = {key: encoded(value) for key, value in attributes.items()}
        return {"name": name, "op": op, "input": list(inputs), "attr": attr}

    weights = {
        "kernel": np.zeros((3, 3, 3, 8), np.float32),
        "pads": np.int32([[0, 0], [0, 1], [0, 1], [0, 0]]),
        "axes": np.int32([1, 2]),
    }
    shape = {"shape": {"dim": [{"size": size} for size in ("-1", "33", "33", "3")]}}
    nodes = [
        node("head", "Mean", "avg", "axes"),
        *(node(name, "Const") for name in weights),
        node("x", "Placeholder", shape=shape),
        node("conv", "_FusedConv2D", "x", "kernel", strides=[1, 2, 2, 1], padding="VALID"),
        node("pad", "Pad", "conv:0", "pads", "^x"),
        node("max", "MaxPool", "pad", ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], padding="VALID"),
        node("avg", "AvgPool", "max", ksize=[1, 3, 3, 1], strides=[1] * 4, padding=average_padding),
    ]
    data = b"".join(each.tobytes() for each in weights.values())
    (folder / "1.bin").write_bytes(data[:-18])
    (folder / "2.bin").write_bytes(data[-18:])
    listed = [{"name": k, "shape": v.shape, "dtype": v.dtype.name} for k, v in weights.items()]
    manifest = [{"paths": ["1.bin", "2.bin"], "weights": listed}]
    path = folder / "model.json"
    path.write_text(json.dumps({"modelTopology": {"node": nodes}, "weightsManifest": manifest}))
    return path


def test_a_graph_model(tmp_path):
    original = keras_file(tmp_path / "m.keras", sequential(stem()))
    report = poolkit.scan(graph_model(tmp_path), against=original)
    assert (summary(report), report["differences"]) == (EXPECTED, [])
    [difference] = poolkit.scan(original, against=graph_model(tmp_path, "VALID"))["differences"]
    assert difference["name"] == "avg"
    assert poolkit.Layer(difference["instead"]).diff("tfjs.avgPool(3, 1, 'same')", (8, 8, 8))[
        "same"
    ]


def test_a_graph_model_without_its_weights(tmp_path):
    path = graph_model(tmp_path)
    (tmp_path / "2.bin").unlink()
    layers = poolkit.scan(path)["layers"]
    assert [entry["name"] for entry in layers] == ["max", "avg", "head"]
    assert "padding that feeds it cannot be read" in layers[0]["problem"]
