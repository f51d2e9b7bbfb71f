"""Reads .tflite files through LiteRT's schema. The file is mapped, so weights stay on disk."""

import math
import mmap
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from poolkit._core import Error
from poolkit._objects import call_text
from poolkit._scan import shapes
from poolkit._scan.graph import ELEMENTWISE, Graph, Tensor
from poolkit._scan.shapes import Sizes


def _names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if isinstance(value, int)}


_OPERATORS, _TYPES = _names(schema.BuiltinOperator), _names(schema.TensorType)
_ACTIVATIONS, _PADDINGS = _names(schema.ActivationFunctionType), _names(schema.Padding)
_POOLS = {"AVERAGE_POOL_2D": "AveragePool2D", "MAX_POOL_2D": "MaxPool2D", "L2_POOL_2D": "L2Pool2D"}
_REDUCTIONS = {"MEAN": "avg", "REDUCE_MAX": "max", "REDUCE_MIN": "min"}
_RECTIFIERS = ("RELU", "RELU6", "RELU_0_TO_1")
_RANK_MASKS = ("ellipsisMask", "newAxisMask", "shrinkAxisMask", "offset")
_LARGEST_CONSTANT = 64


def read(path: Path, graph: Graph) -> None:
    graph.dialect, graph.channels_last = "tflite", True
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    reader = _Reader(data, graph)
    main = reader.model.Subgraphs(0)
    numbers = _numbers(main, "Inputs")
    inputs = [graph.input(_name(main.Tensors(n)), _shape(main.Tensors(n))) for n in numbers]
    if any(x.shape != _shape(main.Tensors(n)) for n, x in zip(numbers, inputs, strict=True)):
        reader.resized = _resize(path, numbers, inputs)
    outputs = reader.read_subgraph(0, inputs)
    for index in range(reader.model.SubgraphsLength()):
        if index not in reader.seen:  # another signature
            outputs += reader.read_subgraph(index, [])
    graph.finish(outputs)


def _numbers(table: Any, field: str) -> list[int]:
    length = getattr(table, f"{field}Length")()
    return list(getattr(table, f"{field}AsNumpy")().tolist()) if length else []


def _name(tensor: Any) -> str:
    """The converter joins the names of the operations that it has fused."""
    parts: list[str] = (tensor.Name() or b"").decode(errors="replace").split(";")
    return next((part for part in parts if "pool" in part.lower()), parts[0])


def _shape(tensor: Any) -> Sizes:
    return shapes.with_batch(_numbers(tensor, "ShapeSignature") or _numbers(tensor, "Shape"))


def _resize(path: Path, numbers: list[int], inputs: list[Tensor]) -> dict[int, list[int]]:
    """The shapes that LiteRT prepares for these inputs. No operator is run."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    if not all(shapes.is_known(x.shape) for x in inputs):
        return {}
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        interpreter = Interpreter(str(path), experimental_op_resolver_type=kernels)
        for number, x in zip(numbers, inputs, strict=True):
            interpreter.resize_tensor_input(number, x.shape)
        interpreter.allocate_tensors()
    except RuntimeError as refusal:
        raise Error(f"LiteRT cannot infer the sizes for this input: {refusal}") from None
    return {each["index"]: each["shape"].tolist() for each in interpreter.get_tensor_details()}


class _Reader:
    def __init__(self, data: mmap.mmap, graph: Graph) -> None:
        self.data, self.graph = data, graph
        self.model = schema.Model.GetRootAs(data)
        self.resized: dict[int, list[int]] = {}
        self.seen: set[int] = set()
        for index in range(self.model.BuffersLength()):  # this fails on a file that is cut short
            self._bytes(index)

    def _bytes(self, index: int) -> Any:
        buffer = self.model.Buffers(index)
        if buffer.Offset() > 1:  # past 2 GB, weights follow the flatbuffer
            return np.frombuffer(self.data, np.uint8, buffer.Size(), buffer.Offset())
        return buffer.DataAsNumpy() if buffer.DataLength() else None

    def _array(self, tensor: Any) -> Any:
        """A constant's real values. The least quantized one can win no max."""
        type, quantized = _TYPES[tensor.Type()].lower(), _quantization(tensor)
        values = np.frombuffer(self._bytes(tensor.Buffer()), type)
        if quantized and values.dtype.kind != "f":
            scale, zero, least = quantized["scale"], quantized["zero_point"], np.iinfo(type).min
            is_least = (values == least) & (least != zero)
            values = np.where(is_least, -math.inf, (values.astype(float) - zero) * scale)
        return values.reshape(_numbers(tensor, "Shape"))

    def _constant(self, tensor: Any) -> list[Any] | None:
        is_small = math.prod(_numbers(tensor, "Shape")) <= _LARGEST_CONSTANT
        is_plain = _TYPES.get(tensor.Type(), "").lower() in np.sctypeDict
        if self._bytes(tensor.Buffer()) is None or not (is_small and is_plain):
            return None
        return list(self._array(tensor).ravel().tolist())

    def read_subgraph(self, index: int, inputs: list[Tensor]) -> list[Tensor]:
        if not 0 <= index < self.model.SubgraphsLength():
            raise ValueError(f"it has no subgraph {index}")
        self.seen.add(index)
        body = self.model.Subgraphs(index)
        numbers = _numbers(body, "Inputs")
        values = dict(zip(numbers, inputs, strict=False)) if index == 0 else {}
        for place, number in enumerate(numbers if index else ()):
            # Control flow may pass a condition first, so inputs are matched from the end.
            sources = inputs[place - len(numbers) :][:1] if len(inputs) >= len(numbers) else inputs
            values[number] = self.graph.operation(sources, _shape(body.Tensors(number)))
            values[number].varies |= not inputs

        def value(number: int) -> Tensor:
            if number not in values:
                shape, tensor = self._shape_of(body, index, number), body.Tensors(number)
                values[number] = Tensor(shape)
                if self._bytes(tensor.Buffer()) is not None:
                    values[number] = Tensor.stored(shape, lambda: self._array(tensor))
            return values[number]

        for place in range(body.OperatorsLength()):
            operator = body.Operators(place)
            sources = [value(number) for number in _numbers(operator, "Inputs") if number >= 0]
            for order, number in enumerate(_numbers(operator, "Outputs")):
                shape = self._shape_of(body, index, number)
                if order == 0:
                    name = _name(body.Tensors(number)) or f"operator {place}"
                    values[number] = first = self._convert(body, operator, name, sources, shape)
                else:
                    values[number] = self.graph.sibling(first, shape)
        return [value(number) for number in _numbers(body, "Outputs")]

    def _shape_of(self, body: Any, index: int, number: int) -> Sizes:
        if not 0 <= number < body.TensorsLength():
            raise ValueError(f"it has no tensor {number}")
        tensor = body.Tensors(number)
        prepared = self.resized.get(number) if index == 0 else None
        # LiteRT leaves a shape as it is stored if only a run could tell it.
        is_stale = prepared is None or prepared == _numbers(tensor, "Shape")
        return _shape(tensor) if is_stale else tuple(prepared or ())

    def _convert(
        self, body: Any, operator: Any, name: str, inputs: list[Tensor], shape: Sizes
    ) -> Tensor:
        graph, code = self.graph, self.model.OperatorCodes(operator.OpcodeIndex())
        kind = _OPERATORS.get(max(code.BuiltinCode(), code.DeprecatedBuiltinCode()), "an operator")
        if kind == "CUSTOM":
            kind = (code.CustomCode() or b"").decode(errors="replace")
        options = schema.BuiltinOptionsCreator(
            operator.BuiltinOptionsType(), operator.BuiltinOptions()
        ) or schema.BuiltinOptions2Creator(
            operator.BuiltinOptions2Type(), operator.BuiltinOptions2()
        )
        fields, blamed = vars(options) if options else {}, f"the {kind} operator {name!r:.80}"
        called = [n for key, n in fields.items() if key.lower().endswith("subgraphindex")]
        pools = len(graph.pools)
        inputs = inputs + [y for index in called for y in self.read_subgraph(index, inputs)]
        if not inputs:
            return graph.operation([], shape, blamed)
        x, numbers = inputs[0], _numbers(operator, "Inputs")
        activation = _ACTIVATIONS.get(fields.get("fusedActivationFunction", 0))

        def constant(position: int) -> Any:
            return self._constant(body.Tensors(numbers[position]))

        label = f"{kind} {(fields.get('name') or b'').decode(errors='replace')}".strip()
        is_pool = "pool" in label.lower() and "unpool" not in label.lower()
        if kind in _POOLS:
            arguments = {
                "filter_height": options.filterHeight,
                "filter_width": options.filterWidth,
                "stride_h": options.strideH,
                "stride_w": options.strideW,
                "padding": _PADDINGS.get(options.padding),
                "fused_activation_function": activation,
                **_quantization(body.Tensors(numbers[0])),
            }
            text = call_text(f"tflite.{_POOLS[kind]}", arguments)
            result = graph.pool(name, x, lambda: text, shape)
        elif (is_pool or "REDUCE_WINDOW" in kind) and len(graph.pools) == pools:
            result = graph.unknown_pool(name, x, f"poolkit has no layer for {label}", shape)
        elif kind in _REDUCTIONS:
            axes = constant(1)
            result = graph.reduce(name, x, _REDUCTIONS[kind], axes, bool(fields.get("keepDims")))
            result.shape = shapes.merged(result.shape, shape)
        elif kind in ("PAD", "PADV2", "MIRROR_PAD"):
            pads, value = constant(1), constant(2) if len(numbers) > 2 else [0]
            mode = (
                ("reflect", "symmetric")[fields.get("mode", 0)] if "MIRROR" in kind else "constant"
            )
            pairs = list(zip(pads[::2], pads[1::2], strict=True)) if pads and value else None
            result = graph.pad(x, pairs, mode, value[0] if value else 0, blamed)
            result.shape = shapes.merged(result.shape, shape)
        elif kind == "TRANSPOSE" and constant(1):
            result = graph.transpose(x, constant(1))
        elif kind in ("RESHAPE", "SQUEEZE", "EXPAND_DIMS"):
            result = graph.reshape(x, shape, blamed)
        elif kind in ("QUANTIZE", "DEQUANTIZE", "CAST"):
            result = x
        elif kind in _RECTIFIERS:
            result = graph.rectifier(x)
        elif kind == "CONCATENATION":
            result = graph.concatenation(inputs, shape, blamed)
        elif activation == "NONE" and (function := _function(kind, fields)):
            result = graph.apply(function, inputs, shape, blamed)
        else:
            result = graph.operation(inputs, shape, blamed)
            if "CONV_" in kind or kind == "TRANSPOSE_CONV":
                result.channel_axis = len(shape) - 1
        result.nonnegative |= activation in _RECTIFIERS
        return result


def _function(kind: str, fields: dict[str, Any]) -> Any:
    """What a simple operator does to the arrays of its inputs, or None."""
    if kind == "GATHER" and not fields.get("batchDims"):
        return lambda x, indices: np.take(x, indices, fields.get("axis", 0))
    if kind == "STRIDED_SLICE" and not any(map(fields.get, _RANK_MASKS)):
        masks = fields.get("beginMask", 0), fields.get("endMask", 0)
        return lambda x, *limits: x[shapes.slices(limits, *masks)]
    return ELEMENTWISE.get(kind.lower())


def _quantization(tensor: Any) -> dict[str, Any]:
    found = tensor.Quantization()
    if found is None or found.ScaleLength() != 1 or found.ZeroPointLength() != 1:
        return {}
    return {"scale": found.Scale(0), "zero_point": found.ZeroPoint(0)}
