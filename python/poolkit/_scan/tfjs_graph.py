"""Reads TensorFlow.js's graph models. Of the weights, only pads, axes and shapes are read."""

import base64
import functools
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from poolkit._objects import call_text
from poolkit._scan import shapes
from poolkit._scan.graph import ELEMENTWISE, Graph, Tensor
from poolkit._scan.order import in_order
from poolkit._scan.shapes import Shape, Sizes

_POOLS = {"MaxPool": "maxPool", "AvgPool": "avgPool", "MaxPoolWithArgmax": "maxPoolWithArgmax"}
_POOLS |= {"MaxPool3D": "maxPool3d", "AvgPool3D": "avgPool3d"}
_REDUCTIONS = {"Mean": "avg", "Max": "max", "Min": "min"}
_COPIES = {"Identity", "Cast", "StopGradient", "Snapshot", "FakeQuantWithMinMaxVars"}
_KEEPS_SHAPE = re.compile(
    r"BiasAdd|FusedBatchNorm.*|LRN|Prelu|LeakyRelu|Elu|Selu|Sigmoid|Tanh|Soft(max|plus)|Erfc?"
    r"|Neg|Abs|Square|R?[sS]qrt|Exp|Log|ClipByValue|OnesLike"
)
_BROADCASTS = re.compile(r"Add(V2|N)?|Sub|Mul|(Real)?Div|Maximum|Minimum|Pow|SquaredDifference")
_CONVOLUTION = re.compile(r"_?(Fused)?(Conv[23]D|DepthwiseConv2dNative)")
_ITEM_BYTES = {"float32": 4, "int32": 4, "uint16": 2, "float16": 2, "uint8": 1, "bool": 1}
_LARGEST_CONSTANT = 64


def read(model: dict[str, Any], folder: Path, graph: Graph) -> None:
    graph.dialect, graph.channels_last = "tfjs", True
    topology = model["modelTopology"]
    reader = _Reader(graph, _Weights(model.get("weightsManifest") or [], folder))
    reader.read_nodes(topology["node"], "")
    for function in (topology.get("library") or {}).get("function", []):
        reader.read_nodes(function.get("nodeDef", []), function["signature"]["name"] + "/")
    graph.finish([])


class _Weights:
    """The weights of a group follow each other, across the ends of its files."""

    def __init__(self, manifest: list[Any], folder: Path) -> None:
        self.shapes: dict[str, Sizes] = {}
        self._places: dict[str, tuple[list[Path], int, Any]] = {}
        for group in manifest:
            files = [folder / Path(name).name for name in group["paths"]]
            offset: int | None = 0
            for weight in group["weights"]:
                self.shapes[weight["name"]] = tuple(weight["shape"])
                stored = (weight.get("quantization") or weight)["dtype"]
                if offset is None or stored not in _ITEM_BYTES:  # strings have no fixed size
                    offset = None
                    continue
                self._places[weight["name"]] = files, offset, weight
                offset += math.prod(weight["shape"]) * _ITEM_BYTES[stored]

    def values(self, name: str) -> list[Any] | None:
        if name not in self._places or (shapes.count(self.shapes[name]) or 0) > _LARGEST_CONSTANT:
            return None
        found = self.array(name)
        return None if found is None else list(found.ravel().tolist())

    def array(self, name: str) -> Any:
        files, offset, weight = self._places[name]
        quantization = weight.get("quantization") or {}
        stored = np.dtype((quantization or weight)["dtype"])
        size, data = math.prod(weight["shape"]) * stored.itemsize, b""
        for path in files:
            if len(data) == size:
                break
            if not path.is_file():
                return None
            with path.open("rb") as file:
                file.seek(offset)
                data += file.read(size - len(data))
            offset = max(offset - path.stat().st_size, 0)
        if len(data) < size:
            return None
        values = np.frombuffer(data, stored).astype(float)
        values = values * quantization.get("scale", 1) + quantization.get("min", 0)
        values = values.round().astype(int) if weight["dtype"] == "int32" else values
        return values.reshape(weight["shape"])


def _attribute(value: Any) -> Any:
    if "list" in value:
        [(key, items)] = [pair for pair in value["list"].items() if pair[1]] or [("i", [])]
        return [_attribute({key: item}) for item in items]
    if "s" in value:  # early converters wrote the bytes as numbers
        text = value["s"]
        return (bytes(text) if isinstance(text, list) else base64.b64decode(text)).decode("latin-1")
    if "shape" in value:
        sizes = [int(each.get("size", 0)) for each in value["shape"].get("dim", [])]
        return None if value["shape"].get("unknownRank") else tuple(sizes)
    return int(value["i"]) if "i" in value else value.get("b", value.get("f"))


class _Reader:
    def __init__(self, graph: Graph, weights: _Weights) -> None:
        self.graph, self.weights = graph, weights
        self.computed: dict[str, list[Any]] = {}  # shapes that the model takes apart and rebuilds

    def read_nodes(self, listed: list[Any], prefix: str) -> None:
        nodes = {node["name"]: node for node in listed}

        def origin(source: str) -> str:
            name, _, output = source.partition(":")
            if name in nodes and nodes[name]["op"] == "IdentityN":  # it copies each of its inputs
                return origin(nodes[name]["input"][int(output.rpartition(":")[2] or 0)])
            return name

        sources = {
            name: [origin(each) for each in node.get("input", []) if each[0] != "^"]
            for name, node in nodes.items()
        }
        # A loop of TensorFlow 1 feeds its last node back to its first.
        earlier = {
            name: [
                s for s in found if (not prefix or s in nodes) and nodes[s]["op"] != "NextIteration"
            ]
            for name, found in sources.items()
        }
        values: dict[str, Tensor] = {}
        unknown = Tensor(varies=True, why_unknown="sizes are not inferred through control flow")
        for name in in_order(earlier):
            kind = nodes[name]["op"]
            attributes = {k: _attribute(v) for k, v in (nodes[name].get("attr") or {}).items()}
            inputs = [values.get(source, unknown) for source in sources[name]]
            if kind == "Placeholder":
                values[name] = self.graph.input(name, attributes.get("shape"))
            elif not inputs:
                values[name] = Tensor.stored(
                    self.weights.shapes.get(name), functools.partial(self.weights.array, name)
                )
            else:
                values[name] = self._convert(kind, prefix + name, attributes, inputs, sources[name])

    def _convert(
        self, kind: str, name: str, attributes: Any, inputs: list[Tensor], sources: list[str]
    ) -> Tensor:
        graph, x, blamed = self.graph, inputs[0], f"the {kind} node {name!r:.80}"

        def constant(position: int) -> Any:
            return self.computed.get(sources[position]) or self.weights.values(sources[position])

        if kind == "Shape" and x.shape and shapes.is_known(x.shape):
            self.computed[name] = list(x.shape)
        elif kind == "StridedSlice" and sources[0] in self.computed and constant(1):
            if attributes.get("shrink_axis_mask"):
                self.computed[name] = [constant(0)[constant(1)[0]]]
        elif kind == "Pack" and all(items := [constant(i) for i in range(len(sources))]):
            self.computed[name] = [item[0] for item in items]
        elif kind in _COPIES and constant(0):
            self.computed[name] = constant(0)
        is_channels_last = attributes.get("data_format", "C").endswith("C")
        if kind in _POOLS and is_channels_last:
            arguments = {
                "filterSize": attributes["ksize"][1:-1],
                "strides": attributes["strides"][1:-1],
                "pad": attributes["padding"].lower(),
            }
            if arguments["pad"] == "explicit":
                arguments["pad"] = _pairs(attributes["explicit_paddings"])
            return graph.pool(name, x, lambda: call_text(f"tfjs.{_POOLS[kind]}", arguments))
        if "pool" in kind.lower() and "unpool" not in kind.lower():
            order = "" if is_channels_last else " with channels first"
            return graph.unknown_pool(name, x, f"poolkit has no layer for {kind}{order}")
        if kind in _REDUCTIONS:
            keepdims = bool(attributes.get("keep_dims"))
            return graph.reduce(name, x, _REDUCTIONS[kind], constant(1), keepdims)
        if kind in ("Pad", "PadV2", "MirrorPad"):
            pads, value = constant(1), constant(2) if kind == "PadV2" else [0]
            if not (pads and value):
                return graph.pad(x, None, name=blamed)
            return graph.pad(x, _pairs(pads), attributes.get("mode", "constant").lower(), value[0])
        if kind in _COPIES:
            return x
        if kind in ("Relu", "Relu6"):
            return graph.rectifier(x)
        if kind == "Transpose" and constant(1):
            return graph.transpose(x, constant(1))
        if kind == "ConcatV2":
            axis, parts = constant(-1), inputs[:-1]
            shape = axis and shapes.concatenated([part.shape for part in parts], axis[0])
            return graph.concatenation(parts, shape, blamed)
        if _CONVOLUTION.fullmatch(kind) and is_channels_last:
            shape = _convolved(x.shape, inputs[1].shape, attributes, "Depthwise" in kind)
            result = graph.convolution(x, shape, -1, blamed)
            result.nonnegative = bool({"Relu", "Relu6"} & set(attributes.get("fused_ops", [])))
            return result
        if kind in ("Reshape", "ExpandDims", "Squeeze") and x.shape is not None:
            numbers = attributes.get("squeeze_dims", []) if kind == "Squeeze" else constant(1)
            return graph.reshape(x, _reshaped(kind, x.shape, numbers), blamed)
        shape = None
        if _KEEPS_SHAPE.fullmatch(kind):
            shape = x.shape
        elif _BROADCASTS.fullmatch(kind):
            shape = shapes.broadcast([each.shape for each in inputs])
        elif kind.startswith("Resize") and x.shape and constant(1):
            shape = shapes.replaced(x.shape, (1, 2), constant(1))
        elif kind == "Conv2DBackpropInput" and constant(0):
            shape = shapes.with_batch(constant(0))
        elif kind.endswith("MatMul") and x.shape and inputs[1].shape:
            shape = (*x.shape[:-1], inputs[1].shape[-2 if attributes.get("transpose_b") else -1])
        elif kind == "Fill" and constant(0) and constant(1) == [1]:
            return Tensor.ones(tuple(constant(0)))
        elif kind == "StridedSlice" and x.shape:
            cuts = _slices([constant(position) for position in (1, 2, 3)], attributes)
            if cuts is not None:
                sliced = zip(x.shape, cuts, strict=False)
                shape = (*(n and len(range(n)[cut]) for n, cut in sliced), *x.shape[len(cuts) :])
                return graph.apply(lambda array, *_: array[cuts], inputs, shape, blamed)
        if function := ELEMENTWISE.get(kind.lower()):
            return graph.apply(function, inputs, shape, blamed)
        return graph.operation(inputs, shape, blamed)


def _pairs(numbers: list[int]) -> list[tuple[int, int]]:
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def _convolved(shape: Shape, weights: Shape, attributes: Any, is_depthwise: bool) -> Shape:
    if not (shape and weights):
        return None
    pad = attributes["padding"].lower()
    return shapes.convolved(
        shape,
        -1,
        shapes.count(weights[-2:]) if is_depthwise else weights[-1],
        window=weights[:-2],
        stride=attributes["strides"][1:-1],
        dilation=(attributes.get("dilations") or [1] * len(shape))[1:-1],
        pad=_pairs(attributes["explicit_paddings"])[1:-1] if pad == "explicit" else pad,
    )


def _reshaped(kind: str, shape: Sizes, numbers: list[int] | None) -> Shape:
    if numbers is None:
        return None
    if kind == "Reshape":
        return shapes.reshaped(shape, numbers)
    if kind == "ExpandDims":
        return shapes.moved((1, *shape), 0, numbers[0])
    return shapes.reduced(shape, numbers or [a for a, n in enumerate(shape) if n == 1], False)


def _slices(limits: list[Any], attributes: Any) -> tuple[slice, ...] | None:
    """Only slices that keep every axis, such as those of Keras's Cropping."""
    masks = ("ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
    if None in limits or any(attributes.get(mask) for mask in masks):
        return None
    return shapes.slices(limits, attributes.get("begin_mask", 0), attributes.get("end_mask", 0))
