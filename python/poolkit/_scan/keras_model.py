"""Reads a live Keras model by its config. Custom code is traced into a config of its own."""

import importlib
import inspect
import json
from typing import Any

from poolkit._core import Error
from poolkit._objects import packages_of
from poolkit._scan import keras_config, shapes
from poolkit._scan.graph import Graph
from poolkit._scan.keras_config import Config
from poolkit._scan.shapes import Shape


def read(model: Any, graph: Graph) -> None:
    keras = importlib.import_module("tf_keras" if "tf_keras" in packages_of(model) else "keras")
    if not isinstance(model, keras.layers.Layer):
        raise Error(f"the model is a {type(model).__name__}; it must be a keras.Model")
    owners: dict[tuple[str, ...], Any] = {}

    def config_of(owner: Any, path: tuple[str, ...]) -> Config:
        owners[path] = owner
        return dict(json.loads(owner.to_json()))

    def find(path: tuple[str, ...]) -> Any:
        owner = owners[path[:-1]] if path[:-1] in owners else find(path[:-1])
        return owner.get_layer(path[-1]) if isinstance(owner, keras.Model) else owner.layer

    def trace(layer: Any, path: tuple[str, ...], sizes: list[Shape], call: Config) -> Config:
        inputs = [keras.Input(batch_shape=shape) for shape in sizes]
        remaining = iter(inputs)

        def argument(item: Any) -> Any:
            if isinstance(item, list):
                return [argument(part) for part in item]
            if not isinstance(item, dict):
                return item
            if "class_name" not in item:
                return {key: argument(value) for key, value in item.items()}
            is_tensor = item["class_name"] == "__keras_tensor__"
            return next(remaining) if is_tensor else keras.utils.deserialize_keras_object(item)

        keywords = argument({"args": call.get("args", [])} | call)
        args, unplaced = keywords.pop("args"), list(remaining)
        if unplaced:  # a Sequential model, and Keras 2, record no arguments
            args = [unplaced[0] if len(unplaced) == 1 else unplaced]
        # Keras records these for every call, and drops them if the layer does not take them.
        taken = inspect.signature(layer.call).parameters
        keywords = {
            k: v for k, v in keywords.items() if k in taken or k not in ("mask", "training")
        }
        is_builtin = type(layer).__module__.startswith(keras.__name__) and layer is model
        if not layer.built:
            layer(*args, **keywords)
        outputs = (layer if is_builtin else layer.call)(*args, **keywords)
        # A model needs at least one operation.
        outputs = keras.layers.Identity()(outputs) if outputs is inputs[0] else outputs
        return config_of(keras.Model(inputs, outputs), path)

    def open_layer(path: tuple[str, ...], sizes: list[Shape], call: Config) -> Config | None:
        try:
            return trace(find(path), path, sizes, call)
        except Exception:  # it calls its backend directly; the reader reports it as unread
            return None

    if isinstance(model, keras.Sequential) or hasattr(model, "_nodes_by_depth"):
        keras_config.read(config_of(model, ()), graph, opener=open_layer)
        return
    graph.dialect, graph.channels_last = "keras", True
    inputs = graph.undeclared_inputs()
    if graph.needs_input:
        return
    try:
        config = trace(model, (), [x.shape for x in inputs], {})
    except Exception as failure:
        given = ", ".join(shapes.text(x.shape) for x in inputs)
        raise Error(
            f"Keras cannot trace {type(model).__name__} on an input of {given}; convert it to "
            f"TFLite or ONNX, and scan that. Keras says: {failure}"
        ) from failure
    keras_config.read(config, graph, opener=open_layer, inputs=inputs)
