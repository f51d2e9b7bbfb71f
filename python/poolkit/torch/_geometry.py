"""What a layer does to a tensor's shape and layout. Sizes may be symbolic."""

import functools
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.fx.experimental.symbolic_shapes import has_static_value

from poolkit import Error, Layer, _core
from poolkit._layer import _pooling
from poolkit._run import cached_plan
from poolkit.torch._calls import TorchError

Order = tuple[int, ...]  # the axes as they lie in memory, slowest first

DTYPE_NAMES = {
    getattr(torch, name): name
    for name in (
        *("float16", "bfloat16", "float32", "float64"),
        *("bool", "uint8", "uint16", "int8", "int16", "int32", "int64"),
    )
}

# The enums of poolkit.h, in its order.
_SIZINGS = (
    *("floor", "ceil", "ceil_inside", "round", "same", "same_lower"),
    *("stated", "adaptive", "whole", "dropped"),
)
_CHOICES = {
    "reduction": ("max", "min", "average", "sum", "lp"),
    "divisor": ("real", "padded", "window", "fixed"),
    "nan": ("propagate", "skip", "gap"),
    "ties": ("first", "last", "all", "shared"),
    "index_scope": ("plane", "sample", "tensor"),
    "empty": ("natural", "zero", "refuse", "signed"),
    "integer_average": ("float32", "refuse", "truncate", "half_away", "half_even"),
}
# Other dialects may work out a window or a padding from the input's size.
_SIZE_BLIND_DIALECTS = ("torch.", "poolkit.")


class Axis(NamedTuple):
    input: int
    output: int
    window: int  # for adaptive bins, a bound on their size
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    adaptive: bool = False

    @property
    def extent(self) -> int:
        return (self.window - 1) * self.dilation + 1

    def overlap_period(self) -> int:
        """Windows that are this many apart share no cell."""
        if self.adaptive:
            return min(self.output, -(-self.output // max(self.input, 1)) + 1)
        return min(self.output, -(-self.extent // self.stride))


def _resolve_axis(given: Any, size: int, output: int) -> Axis:
    """`output` is the library's answer for one size; the rules here hold for a symbol too."""
    sizing = _SIZINGS[given.sizing]
    if sizing in ("adaptive", "whole", "dropped"):
        return Axis(size, output, size // max(output, 1) + 2, adaptive=True)
    stride, before, after = given.stride or given.window, given.pad_before, given.pad_after
    axis = Axis(size, output, given.window, stride, given.dilation or 1, before, after)
    if sizing in ("same", "same_lower"):
        output = (size + stride - 1) // stride
        total = torch.sym_max(0, (output - 1) * stride + axis.extent - size)  # type: ignore[no-untyped-call]
        before = total // 2 if sizing == "same" else total - total // 2
        return axis._replace(output=output, before=before, after=total - before)
    if has_static_value(size) or sizing == "stated":
        return axis
    # Each rule adds a constant before it divides, so a symbolic size needs no guard.
    extra = {
        "floor": 0,
        "round": stride // 2,
        "ceil": stride - 1,
        "ceil_inside": max(-1, min(stride - 1, axis.extent - after - 1)),
    }[sizing]
    return axis._replace(output=(size + before + after - axis.extent + extra) // stride + 1)


def _example(size: Any) -> int:
    """A value that the size can have, read without tying the graph to it."""
    if isinstance(size, torch.SymInt):
        return 2 if size.node.hint is None else int(size.node.hint)
    return int(size)


@functools.lru_cache(maxsize=1024)
def _describe(layer: str, dtype: str, shape: tuple[int, ...]) -> tuple[Any, str, tuple[int, ...]]:
    """The layer's rules, with names for its choices, and its output's type and shape."""
    try:
        pooling: Any = _pooling(Layer(layer), dtype, shape)
        output = _core.pooling_output(pooling, dtype, shape)
    except Error as refusal:
        raise TorchError(*refusal.args) from None
    settled = {name: names[getattr(pooling, name)] for name, names in _CHOICES.items()}
    rules = pooling._replace(**settled, lp_order=pooling.lp_order or 2)
    if rules.has_nodata and math.isnan(rules.nodata):
        rules = rules._replace(has_nodata=False, nan="gap")
    return rules, *output


class Geometry:
    """One layer on one shape, on a GPU or, with -1, anywhere else."""

    def __init__(self, layer: str, dtype: torch.dtype, shape: tuple[int, ...], gpu: int) -> None:
        self._layer, self.input_shape, self._gpu = layer, shape, gpu
        self._dtype = DTYPE_NAMES.get(dtype, "float32")
        self._example = tuple(map(_example, shape))
        self.rules, output_dtype, sizes = _describe(layer, self._dtype, self._example)
        self.output_dtype = getattr(torch, output_dtype) if dtype in DTYPE_NAMES else dtype
        end = len(shape) - self.rules.trailing_axes
        self.pooled = range(end - len(self.rules.axes), end)

        axes, outputs = [], iter(sizes[self.pooled.start :])
        kept, left = list(shape), list(shape[: self.pooled.start])
        for number, given in zip(self.pooled, self.rules.axes, strict=True):
            is_dropped = _SIZINGS[given.sizing] == "dropped"
            output = 1 if is_dropped else next(outputs)
            size = shape[number] if layer.startswith(_SIZE_BLIND_DIALECTS) else int(shape[number])
            if not has_static_value(size) and self._keeps_size(number):
                axes.append(Axis(size, size, 1))
            else:
                axes.append(_resolve_axis(given, size, output))
            kept[number] = axes[-1].output
            left += [] if is_dropped else [axes[-1].output]
        self.axes = tuple(axes)
        self.kept_shape = tuple(kept)  # the output's, with a 1 for each dropped axis
        self.output_shape = (*left, *shape[end:])

    @staticmethod
    def of(layer: str, x: Tensor) -> "Geometry":
        return Geometry(layer, x.dtype, tuple(x.shape), x.device.index if x.is_cuda else -1)

    def _keeps_size(self, number: int) -> bool:
        """Whether the number of bins follows the input, as it does for an output size of None."""
        place = number - self.pooled.start
        if _SIZINGS[self.rules.axes[place].sizing] != "adaptive":
            return False
        larger = tuple(size + (axis == number) for axis, size in enumerate(self._example))
        return bool(_describe(self._layer, self._dtype, larger)[0].axes != self.rules.axes)

    def memory_order(self, x: Tensor) -> Order:
        """The dense order that x is pooled in, and that the output has."""
        rank, count = x.dim(), len(self.axes)
        if self.rules.trailing_axes == 0:
            return channels_last_order(x, count)
        is_batch_of_images = self.rules.trailing_axes == 1 and rank == count + 2
        if is_batch_of_images and not x.is_contiguous() and x.movedim(-1, 1).is_contiguous():
            return (0, rank - 1, *range(1, rank - 1))
        return tuple(range(rank))

    def _plan(self, gpu: int = -1) -> _core.Plan:
        return cached_plan(self._layer, self._dtype, self._example, None, None, gpu)

    def has_kernel(self) -> bool:
        """False for the few integer poolings that CUDA refuses, and for a GPU it cannot use."""
        try:
            return self._gpu < 0 or self._plan(self._gpu) is not None
        except Error:
            return False

    @property
    def backward_reads_x(self) -> bool:
        """The second order needs x wherever the CPU does, even if a GPU's kernel does not."""
        return self._plan().backward_reads_x or self._plan(self._gpu).backward_reads_x

    def offset_bytes(self) -> int:
        """The room that training needs for each output, at any size that the shape can take."""
        needed = self._plan().saved_bytes // max(1, math.prod(self._plan().output_shape))
        if needed == 0 or all(has_static_value(axis.input) for axis in self.axes):
            return needed
        slides = not any(axis.adaptive for axis in self.axes)
        return 1 if slides and math.prod(axis.window for axis in self.axes) <= 0xFF else 8


def channels_last_order(x: Tensor, pooled_axes: int) -> Order:
    """Channels last where PyTorch would take x for that, and otherwise row-major."""
    rank = x.dim()
    if rank == pooled_axes + 2:
        images = x.unsqueeze(2) if rank == 3 else x
        if suggest_memory_format(images) != torch.contiguous_format:
            return (0, *range(2, rank), 1)
    return tuple(range(rank))


def output_order(order: Order, output_rank: int) -> Order:
    return order if len(order) == output_rank else tuple(range(output_rank))
