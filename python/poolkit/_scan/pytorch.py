"""Reads PyTorch's models. A module is watched as it runs, and an exported program is only read.

Functions, methods and operators share their names and the order of their arguments, so one
function serves them all.
"""

import functools
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten
from torch.utils.weak import WeakIdKeyDictionary

from poolkit._core import Error
from poolkit._objects import call_text
from poolkit._scan import shapes
from poolkit._scan.graph import Graph, Tensor
from poolkit._scan.models import given_shapes
from poolkit._scan.shapes import Shape

_POOL = re.compile(r"(?:quantized_)?((?:adaptive_)?(?:max|avg|lp))_pool([123])d(_with_indices)?")
_LAYERS = {
    "max": ("MaxPool", "kernel_size stride padding dilation ceil_mode"),
    "avg": ("AvgPool", "kernel_size stride padding ceil_mode count_include_pad divisor_override"),
    "lp": ("LPPool", "norm_type kernel_size stride ceil_mode"),
    "adaptive_max": ("AdaptiveMaxPool", "output_size"),
    "adaptive_avg": ("AdaptiveAvgPool", "output_size"),
}
_REDUCTIONS = {"mean": "avg", "max": "max", "amax": "max", "min": "min", "amin": "min"}
_PADS = {"pad": None, "constant_pad_nd": "constant"}
_PADS |= {f"reflection_pad{n}d": "reflect" for n in "123"}
_PADS |= {f"replication_pad{n}d": "replicate" for n in "123"}
_COPIES = {"contiguous", "clone", "detach", "to", "to_copy", "float", "half", "alias", "dropout"}
_COPIES |= {"lift_fresh_copy"}
_STEPS = {"mul", "div", "pow", "neg", "abs", "sqrt", "square", "getitem", "slice", "index"}
_STEPS |= {"index_select"}
# These may pool inside, so their operators are watched instead.
_HOLD_POOLS = {"interpolate", "local_response_norm"}
_RESHAPES = {"view", "unsafe_view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze"}


def read(model: Any, input: Any, like: Graph | None) -> Graph:
    is_example = any(isinstance(leaf, torch.Tensor) for leaf in tree_leaves(input))
    tensors = [leaf for leaf in tree_leaves(input) if isinstance(leaf, torch.Tensor)]
    graph = Graph([tuple(x.shape) for x in tensors] if is_example else given_shapes(input), like)
    graph.dialect = "torch"
    if isinstance(model, torch.export.ExportedProgram):
        _read_program(model, graph)
        return graph
    if not isinstance(model, torch.nn.Module):
        raise Error(f"the model is a {type(model).__name__}; it must be a torch.nn.Module")
    inputs = graph.undeclared_inputs()
    if graph.needs_input:
        return graph
    if not is_example:
        weights = (p for p in (*model.parameters(), *model.buffers()) if p.is_floating_point())
        like_weights = next(weights, torch.empty(0))
        input = tensors = [like_weights.new_zeros(shapes.filled(x.shape or ())) for x in inputs]
    _Watcher(model, graph, zip(tensors, inputs, strict=True)).run(input)
    return graph


def _shape(value: Any) -> Shape:
    value = value[0] if isinstance(value, (tuple, list)) and value else value
    if not isinstance(value, torch.Tensor) or value.is_nested:
        return None
    return tuple(size if isinstance(size, int) else None for size in value.shape)


def _function_name(function: Any) -> str:
    """Both `Tensor.relu_` and `aten.relu.default` are "relu"."""
    if getattr(function, "__name__", "") == "__get__":  # a property, such as mT
        function = function.__self__
    return str(getattr(function, "__name__", "")).partition(".")[0].strip("_")


def _convert(
    graph: Graph,
    function: Any,
    call: tuple[Any, dict[str, Any]],
    inputs: list[Tensor],
    shape: Shape,
    place: Callable[[str], str],
) -> Tensor:
    """The first result of one call. `place` names it, given the function's name."""
    kind, (args, kwargs) = _function_name(function), call
    if kind in ("ones", "ones_like", "new_ones"):
        return Tensor.ones(shape)
    if not inputs or kind == "new_tensor":
        return graph.operation(inputs[1:], shape)
    x = inputs[0]

    def argument(position: int, *names: str, default: Any = None) -> Any:
        named = [kwargs[name] for name in names if name in kwargs]
        return named[0] if named else args[position] if position < len(args) else default

    if match := _POOL.fullmatch(kind):
        layer, names = _LAYERS[match[1]]
        given = dict(zip(names.split(), args[1:], strict=False))
        given |= {name: value for name, value in kwargs.items() if name in names.split()}
        if isinstance(given.get("stride"), (list, tuple)) and not given["stride"]:
            del given["stride"]
        return graph.pool(
            place(kind), x, lambda: call_text(f"torch.{layer}{match[2]}d", given), shape
        )
    if getattr(function, "__module__", "").endswith("ops.poolkit") and kind.startswith("pool"):
        return graph.pool(place(kind), x, lambda: args[1], shape)
    if "pool" in kind and "unpool" not in kind:
        return graph.unknown_pool(place(kind), x, f"poolkit has no layer for {kind}", shape)
    if kind in _REDUCTIONS and len(inputs) == 1:
        axes = argument(1, "dim", "axis")
        axes = [] if axes is None else list(axes) if isinstance(axes, (list, tuple)) else [axes]
        keepdims = bool(argument(2, "keepdim", "keepdims"))
        if axes and x.shape:
            return graph.reduce(place(kind), x, _REDUCTIONS[kind], [*map(int, axes)], keepdims)
    if kind in _PADS and x.shape:
        pads, mode = argument(1, "pad", "padding"), _PADS[kind] or argument(2, "mode") or "constant"
        value = argument(2 if _PADS[kind] else 3, "value") or 0
        if any(isinstance(n, (torch.fx.Node, torch.SymInt)) for n in (*pads, value)):
            result = graph.pad(x, None)
            result.shape = shape
            return result
        pairs = [(int(pads[i]), int(pads[i + 1])) for i in range(0, len(pads), 2)][::-1]
        pairs = [(0, 0)] * (len(x.shape) - len(pairs)) + pairs
        return graph.pad(x, pairs, {"replicate": "edge", "circular": "wrap"}.get(mode, mode), value)
    if kind == "permute" and x.shape:
        order = argument(1, "dims")
        return graph.transpose(x, order if isinstance(order, (list, tuple)) else args[1:])
    if kind in ("transpose", "swapaxes", "movedim", "moveaxis") and x.shape:
        a, b = argument(1, "dim0", "axis0", "source"), argument(2, "dim1", "axis1", "destination")
        if isinstance(a, int) and isinstance(b, int):
            axes = tuple(range(len(x.shape)))
            is_move = kind.startswith("move")
            order = shapes.moved(axes, a, b) if is_move else shapes.replaced(axes, (a, b), (b, a))
            return graph.transpose(x, shapes.filled(order))
    if kind == "mT" and x.shape:
        return graph.transpose(x, [*range(len(x.shape) - 2), -1, -2])
    if kind in _RESHAPES:
        return graph.reshape(x, shape)
    if kind in _COPIES and shape == x.shape:
        return x
    if kind.startswith("conv") and shape and len(shape) > 2:
        return graph.convolution(x, shape, 0 if kind.endswith(f"{len(shape) - 1}d") else 1)
    if kind in ("cat", "concat", "concatenate"):
        return graph.concatenation(inputs, shape)
    low = argument(1, "min_val", "min") if kind in ("hardtanh", "clamp") else None
    if kind in ("relu", "relu6") or (isinstance(low, (int, float)) and low == 0):
        return graph.rectifier(x)
    if kind not in _STEPS:
        return graph.operation(inputs, shape, kind)
    result = graph.apply(_on_arrays(function, call), inputs, shape, kind)
    if kind == "pow" and isinstance(exponent := argument(1, "exponent"), (int, float)):
        result.exponent = exponent
    return result


def _on_arrays(function: Any, call: Any) -> Callable[..., Any]:
    """The same call, with arrays in place of its tensors, which are not kept."""
    leaves, structure = tree_flatten(call)
    places = [i for i, x in enumerate(leaves) if isinstance(x, (torch.Tensor, torch.fx.Node))]
    others = [None if i in places else leaf for i, leaf in enumerate(leaves)]

    def run(*arrays: Any) -> Any:
        given = {i: torch.from_numpy(x.copy()) for i, x in zip(places, arrays, strict=True)}
        args, kwargs = tree_unflatten([given.get(i, x) for i, x in enumerate(others)], structure)
        return function(*args, **kwargs).numpy()

    return run


def _stored(value: Any) -> Tensor:
    return Tensor.stored(_shape(value), lambda: value.numpy(force=True))


def _name(path: str, class_name: str, function: str) -> str:
    """A pooling module goes by its path, and a call by its module's path and the function."""
    return path if path and "Pool" in class_name else f"{path}.{function}".lstrip(".")


class _Watcher(TorchFunctionMode):
    def __init__(self, model: Any, graph: Graph, inputs: Iterator[tuple[Any, Tensor]]) -> None:
        super().__init__()
        self.model, self.graph = model, graph
        self.paths = {id(module): path for path, module in model.named_modules()}
        self.values = WeakIdKeyDictionary(dict(inputs))
        self.is_in_call = False

    def run(self, input: Any) -> None:
        """Runs the model as in inference, and leaves it and the random state as they were."""
        args = (
            ()
            if isinstance(input, dict)
            else input
            if isinstance(input, (tuple, list))
            else (input,)
        )
        modes = [(module, module.training) for module in self.model.modules()]
        try:
            for module, _ in modes:
                module.training = False
            with (
                torch.no_grad(),
                torch.random.fork_rng([]),
                torch.compiler.set_stance("force_eager"),
                _OperatorWatcher(self),
                self,
            ):
                output = self.model(*args, **input if isinstance(input, dict) else {})
        except Exception as failure:
            given = ", ".join(shapes.text(x.shape) for x in self.graph.inputs)
            raise Error(
                f"the model does not run on an input of {given}: {failure} (a shape stands for "
                "zeros of the weights' type; for anything else, give example inputs)"
            ) from failure
        finally:
            for module, training in modes:
                module.training = training
        self.graph.finish(self._known(output))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _function_name(func) in _HOLD_POOLS:
            return func(*args, **kwargs or {})
        return self.watch(func, args, kwargs or {})

    def watch(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if self.is_in_call:
            return function(*args, **kwargs)
        self.is_in_call = True
        try:
            inputs = self._known((args, kwargs))
            if _function_name(function) in _STEPS:
                tensors = [x for x in _flat((args, kwargs)) if isinstance(x, torch.Tensor)]
                for known, value in zip(inputs, tensors, strict=True):
                    if not (known.varies or known.constant):
                        known.constant = _stored(value).constant
            result = function(*args, **kwargs)
            changed = args[0] if _function_name(function) == "setitem" else result
            outputs = [leaf for leaf in _flat(changed) if isinstance(leaf, torch.Tensor)]
            if outputs:
                call, shape = (args, kwargs), _shape(outputs[0])
                first = _convert(self.graph, function, call, inputs, shape, self._place)
                for output in outputs[1:]:
                    self.values[output] = self.graph.sibling(first, _shape(output))
                base = outputs[0]._base
                if base is not None and self.values.get(outputs[0], first) is not first:  # type: ignore[no-untyped-call]
                    # A write to a view also changes the tensor that it is part of.
                    sources = [*self._known(base), first]
                    self.values[base] = self.graph.operation(sources, _shape(base))
                self.values[outputs[0]] = first
            return result
        finally:
            self.is_in_call = False

    def _known(self, tree: Any) -> list[Tensor]:
        tensors = [leaf for leaf in _flat(tree) if isinstance(leaf, torch.Tensor)]
        return [self.values.get(x) or Tensor(_shape(x)) for x in tensors]  # type: ignore[no-untyped-call]

    def _place(self, function: str) -> str:
        """Finds the running module on the stack, so that the model needs no hooks."""
        frame = inspect.currentframe()
        while frame is not None:
            module = frame.f_locals.get("self") if "self" in frame.f_code.co_varnames else None
            if id(module) in self.paths:
                return _name(self.paths[id(module)], type(module).__name__, function)
            frame = frame.f_back
        return function


class _OperatorWatcher(TorchDispatchMode):
    """Sees the operators that pass no function mode, such as those of TorchScript."""

    supports_higher_order_operators = True

    def __init__(self, watcher: _Watcher) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.watcher = watcher

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.watcher.watch(func, args, kwargs or {})


def _flat(tree: Any) -> list[Any]:
    return [tree] if isinstance(tree, torch.Tensor) else list(tree_leaves(tree))


def _read_program(program: Any, graph: Graph) -> None:
    names, values = program.graph_signature.user_inputs, {}
    stored = program.state_dict | program.constants
    targets = {spec.arg.name: spec.target for spec in program.graph_signature.input_specs}
    for node in program.graph.find_nodes(op="placeholder"):
        shape = _shape(node.meta.get("val"))
        is_input = node.name in names and shape is not None
        values[node] = graph.input(node.name, shape) if is_input else Tensor(shape)
        values[node].constant = _stored(stored.get(targets.get(node.name))).constant
    # The given sizes settle the program's symbols, and through them every other size.
    symbols = {
        size.node.expr: known
        for node, tensor in values.items()
        for size, known in zip(
            getattr(node.meta.get("val"), "shape", ()), tensor.shape or (), strict=False
        )
        if isinstance(size, torch.SymInt) and known is not None
    }
    graph.finish(_read_nodes(program.graph_module, graph, values, symbols))


def _written_through_views(node: Any) -> Iterator[Any]:
    if getattr(getattr(node.target, "_schema", None), "is_mutable", False):
        node = node.args[0]
        while isinstance(node, torch.fx.Node) and getattr(node.target, "is_view", False):
            node = node.args[0]
            yield node


def _read_nodes(module: Any, graph: Graph, values: dict[Any, Tensor], symbols: Any) -> list[Tensor]:
    def number(value: Any) -> Any:
        if not isinstance(value, torch.SymInt):
            return value
        result = value.node.expr.xreplace(symbols)
        return int(result) if isinstance(result, int) or result.is_number else None

    def plain(node: Any) -> Any:
        value = node.meta.get("val")
        return (
            number(value)
            if isinstance(value, (int, torch.SymInt)) and number(value) is not None
            else node
        )

    for node in module.graph.nodes:
        tensors = [n for n in node.all_input_nodes if _shape(n.meta.get("val")) is not None]
        inputs = [values[each] for each in tensors]
        if node.op == "output":
            return inputs
        value = next(iter(tree_leaves(node.meta.get("val"))), None)
        if node.op == "placeholder" and node in values:
            continue
        shape = tuple(map(number, value.shape)) if isinstance(value, torch.Tensor) else None
        for part in node.all_input_nodes:  # the bodies of control flow, and of no_grad blocks
            body = getattr(module, part.target, None) if part.op == "get_attr" else None
            if isinstance(body, torch.fx.GraphModule):
                holders = [
                    n
                    for n in body.graph.find_nodes(op="placeholder")
                    if _shape(n.meta.get("val")) is not None
                ]
                passed = zip(holders[::-1], [values[n] for n in tensors[::-1]], strict=False)
                same = {n: x for n, x in passed if len(x.shape or ()) == n.meta["val"].dim()}
                inputs += _read_nodes(body, graph, same, symbols)
        if node.op != "call_function":
            values[node] = Tensor(shape, varies=node.op == "placeholder")
        elif _function_name(node.target) == "getitem" and inputs:
            values[node] = inputs[0] if node.args[1] == 0 else graph.sibling(inputs[0], shape)
        else:
            path, class_name = [("", ""), *node.meta.get("nn_module_stack", {}).values()][-1]
            call = torch.fx.node.map_arg((node.args, node.kwargs), plain)
            place = functools.partial(_name, path, str(class_name).rpartition(".")[2])
            values[node] = _convert(graph, node.target, call, inputs, shape, place)
            for base in _written_through_views(node):
                values[base] = graph.operation([values[base], values[node]], values[base].shape)
    return []
