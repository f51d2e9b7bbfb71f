"""Reads ONNX models. ONNX infers each node's shapes; weights are never looked at."""

import contextlib
import functools
import itertools
import math
from collections import ChainMap
from collections.abc import Iterable, MutableMapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import external_data_helper, helper, numpy_helper

from poolkit._core import Error
from poolkit._objects import layer_text
from poolkit._scan import shapes
from poolkit._scan.graph import Constant, Graph, Tensor
from poolkit._scan.shapes import Shape

_POOLS = {f"{scope}{kind}Pool" for scope in ("", "Global") for kind in ("Max", "Average", "Lp")}
_REDUCTIONS = {"ReduceMean": "avg", "ReduceMax": "max", "ReduceMin": "min"}
_COPIES = {"Identity", "Cast", "CastLike", "Dropout", "QuantizeLinear", "DequantizeLinear"}
_RESHAPES = {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}
# Exporters work out pads, axes and shapes with these, on a few numbers.
_ARITHMETIC = {"Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "Ceil", "Floor", "Max", "Min"}
_ARITHMETIC |= {"Equal", "Less", "Greater", "Not", "Where", "Clip", "ReduceProd", "Range"}
_ARITHMETIC |= {"Concat", "Gather", "Slice", "Split", "Transpose", "Expand", "ConstantOfShape"}
_ARITHMETIC |= {"Identity", "Cast", "CastLike", *_RESHAPES}
_STEPS = {"Mul", "Div", "Pow", "Neg", "Abs", "Sqrt", "Slice", "Gather", "Expand", "ConstantOfShape"}
_LARGEST_CONSTANT = 64


@dataclass
class _Value:
    tensor: Tensor
    type: onnx.TypeProto | None = None
    constant: Any = None


@dataclass
class _Scope:
    values: MutableMapping[str, _Value]
    prefix: str
    opsets: dict[str, int]
    arguments: dict[str, onnx.AttributeProto]  # the attributes of the function's call
    callers: tuple[object, ...] = ()


def read_file(path: Path, graph: Graph) -> None:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise ValueError("it is cut short, or is another kind of file") from None
    read(model, graph, path.parent)


def read(model: onnx.ModelProto, graph: Graph, folder: Path | None = None) -> None:
    if not (model.HasField("graph") and model.opset_import):
        raise Error("is not a whole ONNX model: it has no graph, or names no opset")
    graph.dialect = "onnx"
    weights = {tensor.name for tensor in model.graph.initializer}
    scope = _Scope({}, "", _opsets(model), {})
    for info in model.graph.input:
        if info.name not in weights:
            tensor = graph.input(info.name, _shape_of(info.type))
            scope.values[info.name] = _Value(tensor, _with_shape(info.type, tensor.shape))
    outputs = _Reader(model, graph, folder).read_graph(model.graph, scope)
    graph.finish([value.tensor for value in outputs])


def _opsets(owner: Any) -> dict[str, int]:
    return {"" if o.domain == "ai.onnx" else o.domain: o.version for o in owner.opset_import}


def _shape_of(type: onnx.TypeProto | None) -> Shape:
    if type is None or not type.tensor_type.HasField("shape"):
        return None
    sizes = (d.dim_value if d.HasField("dim_value") else -1 for d in type.tensor_type.shape.dim)
    return tuple(None if size < 0 else size for size in sizes)


def _with_shape(type: onnx.TypeProto | None, shape: Shape) -> onnx.TypeProto | None:
    if type is None or not type.HasField("tensor_type"):
        return type
    return helper.make_tensor_type_proto(type.tensor_type.elem_type, shape)


def _scalar(value: _Value | None) -> float | None:
    is_scalar = value is not None and value.constant is not None and value.constant.size == 1
    return float(value.constant.item()) if value and is_scalar else None


class _Reader:
    def __init__(self, model: onnx.ModelProto, graph: Graph, folder: Path | None) -> None:
        self.graph, self.folder = graph, folder
        self.functions = {(f.domain, f.name, f.overload): f for f in model.functions}

    def read_graph(self, body: onnx.GraphProto, scope: _Scope) -> list[_Value]:
        for tensor in body.initializer:
            scope.values[tensor.name] = self._stored(tensor)
        for sparse in body.sparse_initializer:
            scope.values[sparse.values.name] = _Value(Tensor(tuple(sparse.dims)))
        self._read_nodes(body.node, [*body.value_info, *body.output], scope)
        return [scope.values[info.name] for info in body.output]

    def _stored(self, tensor: onnx.TensorProto) -> _Value:
        shape = tuple(tensor.dims)
        value = _Value(Tensor(shape), helper.make_tensor_type_proto(tensor.data_type, shape))
        if self.folder is None and external_data_helper.uses_external_data(tensor):
            return value
        read = functools.partial(numpy_helper.to_array, tensor, str(self.folder))
        value.tensor = Tensor.stored(shape, read)
        if math.prod(shape) <= _LARGEST_CONSTANT:
            # The weights' file may not be there.
            with contextlib.suppress(onnx.checker.ValidationError, OSError):
                value.constant = read()
        return value

    def _read_nodes(self, nodes: Iterable[Any], infos: Iterable[Any], scope: _Scope) -> None:
        declared = {info.name: info.type for info in infos}
        for node in nodes:
            if missing := [name for name in node.input if name and name not in scope.values]:
                raise Error(f"is damaged: no earlier node gives {missing[0]!r:.80}")
            results = self._read_node(
                _bound(node, scope) if scope.callers else node, declared, scope
            )
            scope.values.update(zip(node.output, results, strict=False))

    def _read_node(self, node: Any, declared: dict[str, Any], scope: _Scope) -> list[_Value]:
        name = scope.prefix + (node.name or next(iter(node.output), node.op_type))
        inputs = [scope.values[each] if each else None for each in node.input]
        if function := self.functions.get((node.domain, node.op_type, node.overload)):
            return self._call(function, node, inputs, replace(scope, prefix=f"{name}/"))
        is_standard = node.domain in ("", "ai.onnx")
        kind = node.op_type if is_standard else f"{node.domain}.{node.op_type}"
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if kind == "Constant" and "sparse_value" not in attributes:
            [(key, value)] = attributes.items()
            if key != "value":
                value = numpy_helper.from_array(np.array(value, "f" if "float" in key else None))
            return [self._stored(value)]
        present = [value for value in inputs if value]
        bodies = {k: v for k, v in attributes.items() if isinstance(v, onnx.GraphProto)}
        if bodies:
            types, sources = self._read_bodies(kind, bodies, present, name, scope)
        else:
            types, sources = _infer(node, scope) if is_standard else [], []
        results = []
        for index, output in enumerate(node.output):
            inferred, stated = types[index] if index < len(types) else None, declared.get(output)
            shape = shapes.merged(_shape_of(inferred), _shape_of(stated))
            tensor = (
                self._convert(node, kind, name, inputs, attributes, shape) if index == 0 else None
            )
            if tensor is None and kind in _STEPS:
                run = functools.partial(_run_step, node, scope.opsets)
                tensors = [value.tensor for value in present]
                tensor = self.graph.apply(run, tensors, shape, f"the {kind} node {name!r:.80}")
                tensor.exponent = _scalar(inputs[-1]) if kind == "Pow" else None
            elif tensor is None:
                tensors = [value.tensor for value in present] + sources
                tensor = self.graph.operation(tensors, shape, f"the {kind} node {name!r:.80}")
            results.append(_Value(tensor, _with_shape(inferred or stated, tensor.shape)))
        if kind == "Shape" and shapes.is_known(sizes := present[0].tensor.shape) and sizes:
            part = slice(attributes.get("start"), attributes.get("end"))
            results[0].constant = np.array(sizes[part], np.int64)
        elif kind in _ARITHMETIC:
            _evaluate(node, present, results, scope)
        for value in results:
            if value.constant is not None and kind not in _COPIES:
                value.tensor.constant = Constant(value.constant.copy)
        return results

    def _call(self, function: Any, node: Any, inputs: list[Any], scope: _Scope) -> list[_Value]:
        if id(function) in scope.callers:
            raise Error(f"is damaged: the function {function.name!r:.80} calls itself")
        arguments = {each.name: each for each in (*function.attribute_proto, *node.attribute)}
        values: Any = dict(itertools.zip_longest(function.input, inputs))
        opsets, callers = scope.opsets | _opsets(function), (*scope.callers, id(function))
        inner = _Scope(values, scope.prefix, opsets, arguments, callers)
        self._read_nodes(function.node, [], inner)
        return [inner.values[name] for name in function.output]

    def _read_bodies(
        self, kind: str, bodies: dict[str, Any], inputs: list[_Value], name: str, scope: _Scope
    ) -> tuple[list[onnx.TypeProto | None], list[Tensor]]:
        """The types of a control-flow node's outputs, and the tensors that they come from."""
        results = {}
        for label, body in sorted(bodies.items(), reverse=True):  # "then" before "else"
            values: ChainMap[str, _Value] = ChainMap({}, scope.values)
            for index, info in enumerate(body.input):
                shape = _shape_of(info.type)
                place = index - len(body.input)  # the inputs that a node may omit come first
                outer = inputs[place] if -place <= len(inputs) else None
                sources = [value.tensor for value in ([outer] if outer else inputs)]
                if outer and outer.tensor.shape and kind in ("Loop", "Scan"):
                    is_sliced = shape is not None and len(shape) < len(outer.tensor.shape)
                    shape = shapes.merged(shape, outer.tensor.shape[is_sliced:])
                tensor = self.graph.operation(sources, shape, f"the {kind} node {name!r:.80}")
                type = info.type if info.HasField("type") else outer.type if outer else None
                values[info.name] = _Value(tensor, _with_shape(type, shape))
            inner = replace(scope, values=values, prefix=f"{name}/{label}/")
            first_pool = len(self.graph.pools)
            results[label] = self.read_graph(body, inner)
            carried = zip(body.input[2:], results[label][1:], strict=False)
            if kind == "Loop" and any(
                values[i.name].tensor.shape != o.tensor.shape for i, o in carried
            ):
                if len(self.graph.pools) > first_pool:
                    self.graph.notes.append(f"sizes change in {name!r}; its first turn is shown")
                return [], [value.tensor for value in results[label]]
        sources = [value.tensor for outputs in results.values() for value in outputs]
        if kind == "If":
            taken = _scalar(inputs[0])
            first = results["else_branch" if taken == 0 else "then_branch"]
            second = results["else_branch"] if taken is None else first
            pairs = zip(first, second, strict=True)
            both = [(a.type, shapes.common(a.tensor.shape, b.tensor.shape)) for a, b in pairs]
            return [_with_shape(type, shape) for type, shape in both], sources
        if kind == "Loop":
            return [v.type for v in results["body"][1 : len(bodies["body"].input) - 1]], sources
        return [], sources

    def _convert(
        self,
        node: Any,
        kind: str,
        name: str,
        inputs: list[_Value | None],
        attributes: dict[str, Any],
        shape: Shape,
    ) -> Tensor | None:
        """The first output, for the operators that the graph knows."""
        if not inputs or inputs[0] is None:
            return None
        graph, x, blamed = self.graph, inputs[0].tensor, f"the {kind} node {name!r:.80}"

        def argument(key: str, position: int, default: Any) -> Any:
            """An attribute, or in later opsets an input. None if that is not constant."""
            given = inputs[position] if position < len(inputs) else None
            if given is None:
                return attributes.get(key, default)
            return None if given.constant is None else given.constant.reshape(-1).tolist()

        if kind in _POOLS:
            return graph.pool(name, x, lambda: layer_text(node), shape)
        label = f"{kind} {attributes.get('operator', '')}".lower()  # ATen names its operator so
        if "pool" in label and "unpool" not in label:
            return graph.unknown_pool(name, x, f"poolkit has no layer for {kind}", shape)
        if kind in _REDUCTIONS:
            axes = argument("axes", 1, [])
            if axes == [] and attributes.get("noop_with_empty_axes"):
                return x
            return graph.reduce(name, x, _REDUCTIONS[kind], axes, attributes.get("keepdims") != 0)
        if kind == "Pad":
            pads, value = argument("pads", 1, attributes.get("paddings")), argument("value", 2, 0)
            rank = len(x.shape) if x.shape else len(pads or ()) // 2
            axes = argument("axes", 3, range(rank))
            if pads is None or value is None or axes is None:
                return replace(graph.pad(x, None, name=blamed), shape=shape)
            ends = {a % rank: (pads[i], pads[i + len(axes)]) for i, a in enumerate(axes)}
            pairs = [ends.get(axis, (0, 0)) for axis in range(rank)]
            mode = attributes.get("mode", b"constant").decode()
            return graph.pad(x, pairs, mode, float(np.sum(value)), blamed)
        if kind == "Transpose" and x.shape:
            return graph.transpose(x, attributes.get("perm") or range(len(x.shape))[::-1])
        if kind in _RESHAPES:
            return graph.reshape(x, shape, blamed)
        if kind in _COPIES:
            return x
        if "Conv" in kind and "Nhwc" not in kind:
            return graph.convolution(x, shape, 1, blamed)
        if kind == "Concat":
            return graph.concatenation([value.tensor for value in inputs if value], shape, blamed)
        if kind == "Relu" or (kind == "Clip" and argument("min", 1, None) in (0, [0])):
            return graph.rectifier(x)
        return None


def _bound(node: onnx.NodeProto, scope: _Scope) -> onnx.NodeProto:
    """A function's node, with its caller's attributes, and without the inputs that it omits."""
    result = onnx.NodeProto()
    result.CopyFrom(node)
    result.input[:] = [name if scope.values.get(name) else "" for name in node.input]
    del result.attribute[:]
    for attribute in node.attribute:
        reference = attribute.ref_attr_name
        source = scope.arguments.get(reference) if reference else attribute
        if source is not None:
            result.attribute.append(source)
            result.attribute[-1].name = attribute.name
    return result


def _infer(node: onnx.NodeProto, scope: _Scope) -> list[onnx.TypeProto | None]:
    inputs = {name: scope.values[name] for name in node.input if name}
    types = {name: value.type for name, value in inputs.items() if value.type is not None}
    if len(types) < len(inputs):
        return []
    data = {
        n: numpy_helper.from_array(v.constant) for n, v in inputs.items() if v.constant is not None
    }
    try:
        schema = onnx.defs.get_schema(node.op_type, scope.opsets[""])
        opsets = [helper.make_opsetid(*opset) for opset in scope.opsets.items()]
        found = onnx.shape_inference.infer_node_outputs(schema, node, types, data, None, opsets)
    except (
        onnx.defs.SchemaError,
        onnx.shape_inference.InferenceError,
        onnx.checker.ValidationError,
    ):
        return []
    if not found and "Normalization" in node.op_type:  # some have no rule of their own
        return [types[node.input[0]]]
    return [found.get(name) for name in node.output]


def _run(node: Any, opsets: dict[str, int], arrays: Iterable[Any]) -> Any:
    from onnx.reference import ReferenceEvaluator  # here, because it takes a while to import

    feeds = dict(zip(filter(None, node.input), arrays, strict=True))
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(node, opsets=opsets).run(None, feeds)


def _run_step(node: Any, opsets: dict[str, int], *arrays: Any) -> Any:
    return _run(node, opsets, arrays)[0]


def _evaluate(node: Any, inputs: list[_Value], results: list[_Value], scope: _Scope) -> None:
    """Gives the results their values, if they are a few numbers that depend on no data."""
    counts = [None if r.tensor.shape is None else shapes.count(r.tensor.shape) for r in results]
    if any(value.constant is None for value in inputs) or any(
        count is None or count > _LARGEST_CONSTANT for count in counts
    ):
        return
    found = _run(node, scope.opsets, [value.constant for value in inputs])
    for result, constant in zip(results, found, strict=False):
        result.constant = np.asarray(constant)
