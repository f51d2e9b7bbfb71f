"""Reads the JSON that describes a model of Keras 3, Keras 2 or TensorFlow.js's layers.

Keras is not used for this, because it builds every weight, and runs a custom layer's code.
"""

import base64
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from poolkit._core import Error
from poolkit._objects import call_text, layer_text
from poolkit._scan import keras_shapes, shapes
from poolkit._scan.graph import ELEMENTWISE, Graph, Tensor
from poolkit._scan.order import in_order
from poolkit._scan.shapes import Shape

Config = dict[str, Any]
# Gives a custom layer's code as a model's config, from its path, its inputs' shapes and its call.
Opener = Callable[[tuple[str, ...], list[Shape], Config], Config | None]

_POOL = re.compile(r"(Global|Adaptive)?(Max|Average|Avg)Pool(?:ing)?([123])D")
_REDUCTIONS = {"Mean": "avg", "Max": "max", "Amax": "max", "Min": "min", "Amin": "min"}
# Keras 2 wraps TensorFlow's functions in one layer, and Keras 3 has a class for each.
_FUNCTIONS = {"reduce_mean": "Mean", "reduce_max": "Max", "reduce_min": "Min", "pad": "Pad"}
_FUNCTIONS |= {"relu": "Relu", "relu6": "Relu6", "transpose": "Transpose", "add": "Add"}
_FUNCTIONS |= {"multiply": "Multiply", "subtract": "Subtract", "truediv": "Divide"}
_FUNCTIONS |= {"concat": "Concatenate", "sigmoid": "Sigmoid"}
_WRAPPERS = {"Lambda", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer"}
_RESHAPES = {"Reshape", "Flatten", "Squeeze", "ExpandDims"}


class _Source(NamedTuple):
    layer: str
    call: int
    output: int
    shape: Shape = None


def read(
    model: Config,
    graph: Graph,
    dialect: str = "keras",
    opener: Opener | None = None,
    inputs: list[Tensor] | None = None,
) -> None:
    graph.dialect, graph.channels_last = dialect, True
    model = _without_tuples(model)
    if not _is_model(model):
        raise Error(
            f"is a model of the class {model['class_name']!r:.80}, whose graph is code and not in "
            "the file; load it yourself, and give it to poolkit.scan with its input's shape"
        )
    reader = _Reader(graph, opener)
    graph.finish(reader.read_model(model, inputs, ()))
    if reader.unread:
        names = ", ".join(reader.unread[:3]) + (", ..." if len(reader.unread) > 3 else "")
        graph.notes.append(f"these custom layers were not read, and may hold pools: {names}")


def _without_tuples(item: Any) -> Any:
    if isinstance(item, dict) and item.get("class_name") == "__tuple__":
        item = item.get("config", item.get("items"))
    if isinstance(item, dict):
        return {key: _without_tuples(value) for key, value in item.items()}
    return [_without_tuples(value) for value in item] if isinstance(item, list) else item


def _is_model(entry: Config) -> bool:
    config, is_chain = entry["config"], entry["class_name"] in ("Sequential", "Pipeline")
    return is_chain or {"layers", "output_layers"} <= set(config)


def _sources(item: Any) -> list[_Source]:
    """The tensors that a call's arguments name."""
    if isinstance(item, dict):
        if item.get("class_name") != "__keras_tensor__":
            return _sources(list(item.values()))
        tensor = item["config"]
        return [
            _Source(*tensor["keras_history"])._replace(shape=shapes.with_batch(tensor["shape"]))
        ]
    if not isinstance(item, list):
        return []
    if [type(part) for part in item[:3]] == [str, int, int] and item[1] >= 0:
        return [_Source(*item[:3]), *_sources(item[3:])]
    return [source for part in item for source in _sources(part)]


def _keywords(call: Any) -> Config:
    while isinstance(call, list) and call:
        call = call[0] if isinstance(call[0], list) else {"kwargs": (call[3:] or [{}])[0]}
    if not isinstance(call, dict):
        return {}
    return {**call.get("kwargs", {}), "args": call.get("args", [])}


def _literal(item: Any) -> Any:
    """An argument as Python has it. A tensor of the model gives None."""
    if isinstance(item, list):
        return [_literal(part) for part in item]
    if not isinstance(item, dict):
        return item
    config = item.get("config") or {}
    if item.get("class_name") == "__slice__":
        return slice(config["start"], config["stop"], config["step"])
    return ... if item.get("class_name") == "__ellipsis__" else config.get("value")


def _function(kind: str, config: Config) -> Callable[..., Any] | None:
    """What a simple layer or operation does to the arrays of its tensors."""
    args = config.get("args") or [None]
    rest = [*args[1:], *(config[k] for k in ("x2", "y", "indices", "key") if k in config)]
    if kind == "Rescaling":
        return lambda x: x * config["scale"] + config.get("offset", 0)
    if kind == "Take":
        return lambda x: np.take(x, _literal(rest[0]), config["axis"])
    if kind == "GetItem":
        return lambda x: x[tuple(_literal(rest[0]))]
    function = ELEMENTWISE.get(kind.lower())
    if function is None or not rest:
        return function

    def run(*arrays: Any) -> Any:
        tensors = iter(arrays)
        operands = map(_literal, [args[0], *rest])
        return function(*(next(tensors) if each is None else each for each in operands))

    return run


def _declared_shape(entry: Config) -> Shape:
    config = entry["config"]
    shape = config.get("batch_shape") or config.get("batch_input_shape")
    return None if shape is None else shapes.with_batch(shape)


def _names_a_pool(entry: Config) -> bool:
    """Looks for words in a custom layer's config, and among the names in a Lambda's bytecode."""
    code = entry["config"].get("function", "")
    while isinstance(code, (dict, list)):
        code = code[0] if isinstance(code, list) else code.get("config", code.get("code", ""))
    names = base64.b64decode(code) if "\n" in code else code.encode()
    words = json.dumps([entry["class_name"], entry["config"]])
    return bool(re.search("(?i)(?<!un)pool", words) or re.search(b"(?i)pool|mean|max", names))


class _Reader:
    def __init__(self, graph: Graph, opener: Opener | None) -> None:
        self.graph, self.opener = graph, opener
        self.unread: list[str] = []

    def read_model(
        self, model: Config, inputs: list[Tensor] | None, path: tuple[str, ...]
    ) -> list[Tensor]:
        """`inputs` is None for the outermost model."""
        config = model["config"]
        if isinstance(config, dict) and "output_layers" in config:
            return self._read_functional(config, inputs, path)
        layers = config if isinstance(config, list) else config["layers"]
        if inputs is None:
            built = (model.get("build_config") or {}).get("input_shape")
            declared = _declared_shape(layers[0]) if layers else None
            inputs = [self.graph.input("input", declared or (built and tuple(built)))]
        for entry, after in itertools.zip_longest(layers, layers[1:]):
            built = ((after or {}).get("build_config") or {}).get("input_shape")
            shape = shapes.with_batch(built) if built and not isinstance(built[0], list) else None
            if entry["class_name"] != "InputLayer":
                inputs = self._read_layer(entry, {}, inputs, [shape], path)
        return inputs

    def _read_functional(
        self, config: Config, inputs: list[Tensor] | None, path: tuple[str, ...]
    ) -> list[Tensor]:
        layers = {entry.get("name") or entry["config"]["name"]: entry for entry in config["layers"]}
        calls = {
            (name, index): call
            for name, entry in layers.items()
            for index, call in enumerate(entry["inbound_nodes"] or [None])
        }
        sources = {key: _sources(call) for key, call in calls.items()}
        outputs = _sources(config["output_layers"])
        # A layer's calls may be numbered with gaps, for those that it has in other models.
        named = [*outputs, *(each for some in sources.values() for each in some)]
        numbers = defaultdict(set)
        for source in named:
            numbers[source.layer].add(source.call)
        keys = {
            (name, n): (name, i) for name in numbers for i, n in enumerate(sorted(numbers[name]))
        }
        recorded: dict[tuple[str, int], dict[int, Shape]] = defaultdict(dict)
        for source in named:
            recorded[keys[source.layer, source.call]][source.output] = source.shape
        values: dict[tuple[str, int], list[Tensor]] = {}
        for place, source in enumerate(_sources(config["input_layers"])):
            if inputs is None:
                x = self.graph.input(source.layer, _declared_shape(layers[source.layer]))
            else:
                x = inputs[place]
            values[source.layer, 0] = [x]

        def value(source: _Source) -> Tensor:
            found = values[keys[source.layer, source.call]]
            return found[min(source.output, len(found) - 1)]

        for key in in_order({k: [keys[s.layer, s.call] for s in sources[k]] for k in calls}):
            if key not in values:
                known = recorded.get(key, {})
                results = [known.get(index) for index in range(min(max(known, default=0), 255) + 1)]
                given = [value(source) for source in sources[key]]
                values[key] = self._read_layer(
                    layers[key[0]], _keywords(calls[key]), given, results, path
                )
        return [value(source) for source in outputs]

    def _read_layer(
        self,
        entry: Config,
        keywords: Config,
        inputs: list[Tensor],
        recorded: list[Shape],
        outer: tuple[str, ...],
    ) -> list[Tensor]:
        """`recorded` has what the config says of each output's shape."""
        kind, config, graph = entry["class_name"], entry["config"], self.graph
        own_name = config.get("name") if isinstance(config, dict) else None
        path = (*outer, str(entry.get("name") or own_name or kind))
        name = "/".join(path)
        if _is_model(entry):
            return self.read_model(entry, inputs, path)
        if kind == "TimeDistributed" and inputs[0].shape:
            batch, steps, *sizes = inputs[0].shape
            frames = graph.reshape(inputs[0], (batch and steps and batch * steps, *sizes))
            earlier = len(graph.pools)
            [y, *_] = self._read_layer(config["layer"], {}, [frames], [None], path)
            for pool in graph.pools[earlier:]:
                pool.is_per_step = True
            shape = shapes.merged(y.shape and (batch, steps, *y.shape[1:]), recorded[0])
            return [graph.reshape(y, shape)]
        if kind == "TFOpLambda":
            kind = _FUNCTIONS.get(config["function"].rpartition(".")[2], config["function"])
        is_custom = kind in _WRAPPERS or not str(entry.get("module", "keras")).startswith(
            ("keras", "tf_keras")
        )
        is_custom |= "module" not in entry and ">" in kind
        if is_custom and inputs:
            opened = self.opener and self.opener(path, [x.shape for x in inputs], keywords)
            if opened:
                return self.read_model(_without_tuples(opened), inputs, path)
            first = self._unread(entry, name, inputs, recorded[0])
        elif inputs:
            first = self._convert(kind, config | keywords, name, inputs, recorded[0], config)
        else:
            first = Tensor()
        first.shape = shapes.merged(first.shape, recorded[0])
        return [first, *(graph.sibling(first, shape, repr(name)) for shape in recorded[1:])]

    def _unread(self, entry: Config, name: str, inputs: list[Tensor], shape: Shape) -> Tensor:
        """A custom layer is listed if its names, or its smaller output, suggest a pool."""
        x, is_suspect = inputs[0], _names_a_pool(entry)
        if x.shape and shape and len(x.shape) > 2 and x.shape[-1] == shape[-1]:
            is_suspect |= (shapes.count(shape) or 0) < (shapes.count(x.shape) or 0)
        result = self.graph.operation(inputs, shape, f"the custom layer {name!r:.80}")
        if not is_suspect:
            self.unread.append(name)
            return result
        problem = f"this {entry['class_name']} may pool, but its code cannot be read"
        return self.graph.unknown_pool(name, replace(result, shape=x.shape), problem, shape)

    def _convert(
        self, kind: str, config: Config, name: str, inputs: list[Tensor], shape: Shape, own: Config
    ) -> Tensor:
        graph, x, blamed = self.graph, inputs[0], f"the {kind} layer {name!r:.80}"
        if (
            kind.removeprefix("Adaptive") in ("MaxPool", "AveragePool") and x.shape
        ):  # from keras.ops
            kind += f"ing{len(x.shape) - 2}D"
        if _POOL.fullmatch(kind):
            return graph.pool(name, x, lambda: self._pool_text(kind, own), shape)
        if "pool" in kind.lower() and "unpool" not in kind.lower():
            return graph.unknown_pool(name, x, f"poolkit has no layer for {kind}", shape)
        if kind in _REDUCTIONS:
            axes = config.get("axis")
            axes = [] if axes is None else axes if isinstance(axes, list) else [axes]
            return graph.reduce(name, x, _REDUCTIONS[kind], axes, bool(config.get("keepdims")))
        if kind.startswith("ZeroPadding"):
            return graph.pad(x, keras_shapes.border_pairs(kind, config["padding"], config))
        if kind == "Pad":
            pads = config.get("pad_width", config.get("paddings"))
            if len(inputs) > 1 or pads is None or x.shape is None:
                return graph.pad(x, None, name=blamed)
            pairs = [keras_shapes.per_axis(p, 2) for p in keras_shapes.per_axis(pads, len(x.shape))]
            mode, value = config.get("mode", "constant").lower(), config.get("constant_values")
            return graph.pad(x, pairs, mode, value or 0)
        if kind in ("Permute", "Transpose") and x.shape:
            order = (
                [0, *config["dims"]]
                if kind == "Permute"
                else config.get("axes", config.get("perm"))
            )
            return graph.transpose(x, order or range(len(x.shape))[::-1])
        if kind in ("Identity", "Cast") or "Dropout" in kind:
            return x
        rectifies = config.get("activation") in ("relu", "relu6")
        is_relu = kind in ("ReLU", "Relu", "Relu6") and not config.get("negative_slope")
        if (is_relu and (config.get("threshold") or 0) >= 0) or (
            kind == "Activation" and rectifies
        ):
            return graph.rectifier(x)
        shape = shapes.merged(
            keras_shapes.output_shape(kind, config, [x.shape for x in inputs]), shape
        )
        if function := _function(kind, config):
            return graph.apply(function, inputs, shape, blamed)
        if kind in _RESHAPES:
            return graph.reshape(x, shape, blamed)
        if kind == "Concatenate":
            return graph.concatenation(inputs, shape, blamed)
        if keras_shapes.CONVOLUTION.fullmatch(kind):
            result = graph.convolution(x, shape, keras_shapes.channel_axis(config), blamed)
        else:
            result = graph.operation(inputs, shape, blamed)
        result.nonnegative = rectifies
        return result

    def _pool_text(self, kind: str, config: Config) -> str:
        match: Any = _POOL.fullmatch(kind)
        is_channels_last = keras_shapes.channel_axis(config) == -1
        if self.graph.dialect != "tfjs" or match[1] or match[3] == "1" or not is_channels_last:
            return layer_text({"class_name": kind, "config": config})
        # TensorFlow.js runs these layers as its own operators, defects included.
        name = f"tfjs.{'max' if match[2] == 'Max' else 'avg'}Pool{'3d' if match[3] == '3' else ''}"
        window = config.get("pool_size") or 2
        arguments = {"filterSize": window, "strides": config.get("strides") or window}
        return call_text(name, arguments | {"pad": config.get("padding") or "valid"})
