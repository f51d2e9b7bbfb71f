"""What every reader builds: a model's pools, and what is known of the tensors between them.

A reader walks its format in running order, and tells the graph of each operation.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from poolkit._core import Error
from poolkit._layer import Layer
from poolkit._objects import call_text
from poolkit._scan import shapes
from poolkit._scan.neutral import Neutral
from poolkit._scan.shapes import Shape, Sizes

# Nested calls let a small file stand for any number of operations.
_MOST_OPERATIONS = 1_000_000
_MOST_CONSTANT_OPERATIONS = 32

# By each format's name for them, in lower case.
ELEMENTWISE: dict[str, Any] = {"sqrt": np.sqrt, "square": np.square, "oneslike": np.ones_like}
ELEMENTWISE |= dict.fromkeys(("mul", "multiply"), np.multiply)
ELEMENTWISE |= dict.fromkeys(("div", "divide", "truedivide", "realdiv"), np.divide)
ELEMENTWISE |= dict.fromkeys(("pow", "power"), np.power)
ELEMENTWISE |= dict.fromkeys(("neg", "negative"), np.negative)
ELEMENTWISE |= dict.fromkeys(("abs", "absolute"), np.abs)


class Step(NamedTuple):
    """How a tensor follows from one other. It is run only where two pools seem to differ."""

    source: "Tensor"
    function: Callable[[Any], Any]
    is_pool: bool = False


class Constant(NamedTuple):
    """A tensor's values, which are read only if a step needs them."""

    read: Callable[[], Any]
    operations: int = 1

    def array(self) -> Any:
        values = np.asarray(self.read())
        return values.astype(float) if values.dtype.kind == "f" else values


class Pad(NamedTuple):
    source: "Tensor"
    pairs: tuple[tuple[int, int], ...] | None  # None if the model works them out as it runs
    mode: str = "constant"
    value: float = 0


@dataclass(eq=False)
class Tensor:
    shape: Shape = None
    channel_axis: int | None = None
    why_unknown: str | None = None
    varies: bool = False  # with the model's input
    upstream: int = 0  # a bit for each pool that it depends on
    depth: int = 0  # the longest chain of those pools
    nonnegative: bool = False
    pad: Pad | None = None  # if it has just been padded
    exponent: float | None = None  # if it has just been raised to a power
    constant: Constant | None = None
    step: Step | None = None
    follower: "Tensor | None" = None  # a step from this one
    producer: "Pool | None" = None
    rectified: "Tensor | None" = None
    uses: int = 0

    @classmethod
    def stored(cls, shape: Shape, read: Callable[[], Any]) -> "Tensor":
        return cls(shape, constant=Constant(read) if shapes.is_small(shape) else None)

    @classmethod
    def ones(cls, shape: Shape) -> "Tensor":
        return cls.stored(shape, lambda: np.ones(shapes.filled(shape or ())))


@dataclass(eq=False)
class Pool:
    name: str
    source: Tensor  # before any padding
    bit: int
    shape: Shape
    layer: Layer | None = None
    output_shape: Shape = None
    explanation: dict[str, Any] | None = None  # None if there is a problem
    problem: str | None = None
    pad: Pad | None = None
    holds_pad: bool = False  # whether the layer and the shape account for it
    is_used: bool = True
    is_per_step: bool = False  # it runs on each step of a sequence, which converters unroll
    is_rectified: bool = False
    reduction: tuple[str, list[int], bool] | None = None
    result: Tensor = field(default_factory=Tensor)

    @property
    def is_constant(self) -> bool:
        return self.source.constant is not None or not self.source.varies

    @property
    def changes_nothing(self) -> bool:
        """Whether it is a max or an average of single cells, which exporters remove."""
        found = self.explanation
        return (
            found is not None
            and found["reduction"] in ("max", "average")
            and found["clamp"] is None
            and (found["divisor"] is None or found["divisor"]["first"] == 1)
            and all(a["window"] == 1 and a["input"] == a["output"] for a in found["axes"])
            and not any(a["pad_before"] for a in found["axes"])
        )


class Graph:
    """`given` are the caller's input shapes. `like` is a model to take unknown sizes from."""

    def __init__(self, given: Sequence[Sizes] = (), like: "Graph | None" = None) -> None:
        self.dialect, self.channels_last = "", False
        self.inputs: list[Tensor] = []
        self.pools: list[Pool] = []
        self.notes: list[str] = []
        self.needs_input = False  # nothing could be read without its shape
        self._given, self._like = list(given), list(like.inputs) if like else []
        self._declared: list[str] = []
        self._operations = 0
        self._continued: list[tuple[Pool, Pool]] = []

    def input(self, name: str, declared: Shape) -> Tensor:
        shape = declared = None if declared is None else shapes.with_batch(declared)
        self._declared.append(f"{name!r:.80} is {shapes.text(declared)}")
        for candidate in self._given:
            if _fits(candidate, declared):
                self._given.remove(candidate)
                shape = shapes.merged(declared, candidate)
                break
        else:
            shape = self._borrow(declared)
        tensor = Tensor(shape, self._guess_channel_axis(shape), varies=True)
        if not shapes.is_known(shape):
            tensor.why_unknown = f"the input {name!r:.80} is {shapes.text(shape)}; give its shape"
        self.inputs.append(tensor)
        return tensor

    def undeclared_inputs(self) -> list[Tensor]:
        """The inputs of a model that does not say what it takes."""
        inputs = [self.input("input", None) for _ in range(len(self._given or self._like))]
        self.needs_input = not inputs or not all(shapes.is_known(x.shape) for x in inputs)
        return inputs

    def _borrow(self, declared: Shape) -> Shape:
        for other in self._like:
            if other.shape is None:
                continue
            orders = [other.shape]
            if other.channel_axis is not None or len(other.shape) == 3:
                axis = other.channel_axis or 1
                usual = -1 if self.channels_last else 1
                orders = [shapes.moved(other.shape, axis, to) for to in (usual, -usual)]
            for order in orders:
                if _fits(order, declared):
                    self._like.remove(other)
                    return shapes.merged(declared, order)
        return declared

    def _guess_channel_axis(self, shape: Shape) -> int | None:
        """The framework's usual axis, unless the sizes show a picture in the other order."""
        if shape is None or len(shape) < 3 or (len(shape) == 3 and not self.channels_last):
            return None
        sizes, last = shapes.filled(shape), len(shape) - 1
        usual, other = (last, 1) if self.channels_last else (1, last)
        return other if len(shape) > 3 and sizes[other] in (1, 3) and sizes[usual] > 4 else usual

    def operation(self, inputs: Sequence[Tensor], shape: Shape, name: str = "") -> Tensor:
        """Any operation that has no method of its own. `name` is blamed for an unknown size."""
        self._operations += 1
        if self._operations > _MOST_OPERATIONS:
            raise Error(f"the model has more than {_MOST_OPERATIONS} operations")
        result = Tensor(shape)
        for x in inputs:
            x.uses += 1
            result.varies |= x.varies
            result.upstream |= x.upstream
            result.depth = max(result.depth, x.depth)
            if result.channel_axis is None and shape and x.shape and len(shape) == len(x.shape):
                result.channel_axis = x.channel_axis
        if not shapes.is_known(shape):
            causes = (x.why_unknown for x in inputs if not shapes.is_known(x.shape))
            own = f"the size of what {name or 'an earlier layer'} gives cannot be inferred"
            result.why_unknown = next(filter(None, causes), own)
        return result

    def sibling(self, first: Tensor, shape: Shape, name: str = "") -> Tensor:
        """A further result of the operation that gave `first`, such as a max's indices."""
        return self.operation([replace(first)], shape, name)

    def convolution(self, x: Tensor, shape: Shape, channel_axis: int, name: str = "") -> Tensor:
        result = self.operation([x], shape, name)
        result.channel_axis = channel_axis % len(shape) if shape else None
        return result

    def concatenation(self, inputs: Sequence[Tensor], shape: Shape, name: str = "") -> Tensor:
        result = self.operation(inputs, shape, name)
        result.nonnegative = all(x.nonnegative for x in inputs)
        return result

    def rectifier(self, x: Tensor) -> Tensor:
        """ReLU and its kin. Converters merge those of one tensor, so they count as one here."""
        if x.producer:
            x.producer.is_rectified = True
        x.rectified = x.rectified or replace(self.operation([x], x.shape), nonnegative=True)
        return x.rectified

    def apply(
        self, function: Callable[..., Any], inputs: Sequence[Tensor], shape: Shape, name: str = ""
    ) -> Tensor:
        """A simple operation, which `function` does to an array for each input."""
        if function is np.ones_like:
            return Tensor.ones(inputs[0].shape)
        return _link(self.operation(inputs, shape, name), function, inputs)

    def transpose(self, x: Tensor, order: Sequence[int]) -> Tensor:
        order = [axis % len(order) for axis in order]
        result = self._rearranged(x, x.shape and tuple(x.shape[axis] for axis in order))
        _link(result, lambda array: array.transpose(order), [x])
        channel = None if x.channel_axis is None else order.index(x.channel_axis)
        result.channel_axis = channel if channel in (1, len(order) - 1) else None
        if x.pad and x.pad.pairs:
            result.pad = x.pad._replace(pairs=tuple(x.pad.pairs[axis] for axis in order))
        return result

    def reshape(self, x: Tensor, shape: Shape, name: str = "") -> Tensor:
        result = self._rearranged(x, shape, name)
        result.channel_axis = None
        if not (x.shape and shape):
            return result
        old, new = shapes.filled(x.shape), shapes.filled(shape)
        _link(result, lambda array: array.reshape(-1, *new[1:]), [x])
        # An axis survives if it keeps its size and the number of cells before it.
        places = {(math.prod(new[:axis]), size): axis for axis, size in enumerate(new)}
        kept = [places.get((math.prod(old[:axis]), size)) for axis, size in enumerate(old)]
        if x.channel_axis is not None and kept[x.channel_axis] in (1, len(new) - 1):
            result.channel_axis = kept[x.channel_axis]
        if x.pad and x.pad.pairs:
            pairs = {to: pair for to, pair in zip(kept, x.pad.pairs, strict=True) if any(pair)}
            if None not in pairs:
                result.pad = x.pad._replace(
                    pairs=tuple(pairs.get(a, (0, 0)) for a in range(len(new)))
                )
        return result

    def _rearranged(self, x: Tensor, shape: Shape, name: str = "") -> Tensor:
        return replace(
            self.operation([x], shape, name),
            nonnegative=x.nonnegative,
            exponent=x.exponent,
            producer=x.producer,
        )

    def pad(
        self,
        x: Tensor,
        pairs: Sequence[Sequence[int]] | None,
        mode: str = "constant",
        value: float = 0,
        name: str = "",
    ) -> Tensor:
        """`pairs` has (before, after) for every axis."""
        if pairs is None:
            return replace(self.operation([x], None, name), pad=Pad(x, None))
        if not any(any(pair) for pair in pairs):
            return x
        result = self.operation([x], x.shape and shapes.padded(x.shape, pairs), name)
        added = [(int(before), int(after)) for before, after in pairs]
        result.pad = Pad(x, tuple(added), mode, float(value))
        _link(result, functools.partial(_padded, added, mode, value), [x])
        earlier = x.pad
        if earlier and earlier.pairs and earlier[2:] == ("constant", value) == (mode, value):
            both = [(*a, *b) for a, b in zip(earlier.pairs, added, strict=True)]
            if min(map(min, both)) >= 0:
                result.pad = earlier._replace(pairs=tuple((a + c, b + d) for a, b, c, d in both))
        return result

    def pool(self, name: str, x: Tensor, text: Callable[[], str], shape: Shape = None) -> Tensor:
        """`text` gives the layer or raises Error. `shape` is the output's, if the model says."""
        pool = Pool(name, x, 1 << len(self.pools), x.shape)
        self.pools.append(pool)
        bare = None
        try:
            pool.layer = bare = Layer(text())
            pool.output_shape = x.shape and shapes.pooled(pool.layer, x.shape)
            _settle(pool, pool.layer, x)
        except Error as refusal:
            pool.problem, pool.explanation = str(refusal), None
        pool.output_shape = shapes.merged(pool.output_shape, shape)
        result = pool.result = self.operation([x], pool.output_shape, repr(name))
        if bare and pool.problem is None:
            _link(result, functools.partial(_pooled, bare), [x], is_pool=True)
        result.upstream |= pool.bit
        result.depth += not pool.changes_nothing
        result.producer = pool
        result.nonnegative = x.nonnegative and pool.problem is None
        return result

    def unknown_pool(self, name: str, x: Tensor, problem: str, shape: Shape = None) -> Tensor:
        def refuse() -> str:
            raise Error(problem)

        return self.pool(name, x, refuse, shape)

    def reduce(
        self, name: str, x: Tensor, kind: str, axes: Sequence[int] | None, keepdims: bool
    ) -> Tensor:
        """A mean ("avg"), max or min. `axes` is None if they cannot be read, and empty for all."""
        if axes is None or x.shape is None:
            if not x.varies or (axes is not None and len(axes) == 0):
                return self.operation([x], None, repr(name))
            cause = "its axes cannot be read" if axes is None else x.why_unknown
            return self.unknown_pool(name, x, f"this reduction may be a pool, but {cause}")
        rank = len(x.shape)
        axes = sorted({axis % rank for axis in axes} or range(rank))
        shape = shapes.reduced(x.shape, axes, keepdims)
        channel = self._pooled_channel_axis(x, axes, keepdims)
        if channel is None:
            return self.operation([x], shape, repr(name))
        spatial = shapes.spatial_axes(rank, channel)
        arguments: dict[str, object] = {"axes": axes, "keepdims": keepdims}
        if keepdims and axes != spatial:
            arguments = {
                "axes": spatial,
                "output_size": [1 if a in axes else None for a in spatial],
            }
        earlier = x.producer if x.producer and x.producer.result is x else None
        if earlier and earlier.reduction and earlier.reduction[::2] == (kind, keepdims):
            # x.mean(3).mean(2) is one pool.
            done, rank = earlier.reduction[1], len(earlier.source.shape or ())
            left = [axis for axis in range(rank) if keepdims or axis not in done]
            x.uses += 1
            result = self.reduce(
                name, earlier.source, kind, done + [left[a] for a in axes], keepdims
            )
            self._continued.append((earlier, self.pools[-1]))
            return result
        result = self.pool(name, x, lambda: call_text(f"poolkit.{kind}", arguments), shape)
        if x.pad is None:
            self.pools[-1].reduction = kind, axes, keepdims
        result.channel_axis = (1 if channel == 1 else len(shape) - 1) if len(shape) > 2 else None
        return result

    def _pooled_channel_axis(self, x: Tensor, axes: list[int], keepdims: bool) -> int | None:
        """The channel axis, if `axes` are spatial. Normalisation and softmax reduce the others."""
        rank = len(x.shape or ())
        if not (x.varies and 3 <= rank <= 5) or 0 in axes:
            return None
        if x.channel_axis is not None:
            return None if x.channel_axis in axes else x.channel_axis
        if rank == 3 and axes == [2] and (keepdims or self.channels_last):
            return None
        return next((c for c in (1, rank - 1) if axes == shapes.spatial_axes(rank, c)), None)

    def finish(self, outputs: Sequence[Tensor]) -> None:
        if self._given:
            raise Error(
                f"the shape {shapes.text(self._given[0])} fits none of the model's inputs: "
                + ", ".join(self._declared[:8])
            )
        used = self.operation(outputs, ()).upstream
        for step, whole in self._continued:
            if step.result.uses == 1:
                self.pools.remove(step)
                whole.name = step.name
        calls: Counter[str] = Counter()
        for pool in self.pools:
            pool.is_used = not pool.is_constant and bool(used & pool.bit or not outputs)
            calls[pool.name] += 1
            pool.name += f"#{calls[pool.name]}" if calls[pool.name] > 1 else ""


def _link(
    result: Tensor, function: Callable[..., Any], inputs: Sequence[Tensor], is_pool: bool = False
) -> Tensor:
    """Makes `result` a constant, or a step from the one input that is not constant."""
    constants = [x.constant for x in inputs]
    sources = [x for x in inputs if x.constant is None]

    def run(array: Any = None) -> Any:
        return function(*(each.array() if each else array for each in constants))

    operations = 1 + sum(each.operations for each in constants if each)
    if not sources and shapes.is_small(result.shape) and operations <= _MOST_CONSTANT_OPERATIONS:
        result.constant = Constant(run, operations)
    elif len(set(sources)) == 1 and result.shape and shapes.is_small(result.shape[1:]):
        result.step = Step(sources[0], run, is_pool)
        sources[0].follower = None if is_pool else result
    return result


def _padded(pairs: list[tuple[int, int]], mode: Any, value: float, array: Any) -> Any:
    ends = zip(pairs, array.shape, strict=True)
    kept = array[tuple(slice(max(-a, 0), size + min(b, 0)) for (a, b), size in ends)]
    filling: Any = {"constant_values": value} if mode == "constant" else {}
    return np.pad(kept, np.maximum(pairs, 0), mode, **filling)


def _pooled(layer: Layer, array: Any) -> Any:
    """In poolkit's dialect, which takes float64 even if the layer is quantized."""
    return Layer(layer.translate("poolkit", array.shape)["layer"])(array)


def _fits(shape: Sizes, declared: Shape) -> bool:
    """The batch does not matter to a pool."""
    return declared is None or (
        len(shape) == len(declared)
        and all(a == b or None in (a, b) for a, b in zip(shape[1:], declared[1:], strict=True))
    )


def _settle(pool: Pool, layer: Layer, x: Tensor) -> None:
    """Explains the layer on its input, together with the padding that feeds it."""
    if x.pad and x.pad.pairs is None:
        raise Error("the padding that feeds it cannot be read")
    if x.shape is None:
        raise Error(x.why_unknown or "the size of its input cannot be inferred")
    axes = [axis["axis"] for axis in layer.explain(shapes.filled(x.shape))["axes"]]
    if x.pad and x.pad.pairs and any(any(x.pad.pairs[axis]) for axis in axes):
        pool.pad = x.pad._replace(pairs=tuple(x.pad.pairs[axis] for axis in axes))
        pool.source = x.pad.source
    if any(x.shape[axis] is None for axis in axes):
        raise Error(x.why_unknown or "the size of its input cannot be inferred")
    shape = shapes.filled(x.shape, 1)
    if pool.pad and pool.pad.pairs and 0 not in layer.output_shape(shape):
        both = Neutral.of(layer, shape)
        # A layer that drops axes has no windows to pad.
        keeps_axes = len(layer.output_shape(shape)) == len(shape)
        if keeps_axes and both.absorb_padding(pool.pad.pairs, pool.pad.mode, pool.pad.value):
            pool.shape = shapes.replaced(x.shape, axes, both.inputs)
            shape = shapes.filled(pool.shape, 1)
            pool.layer = layer = both.layer(shape)
            pool.holds_pad = True
    pool.explanation = layer.explain(shape)
