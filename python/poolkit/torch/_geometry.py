"""What a layer does to a tensor's shape and layout. Sizes may be symbolic."""

import functools
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import has_static_value

from poolkit import Error, Layer, _core
from poolkit._layer import _pooling
from poolkit._pooling import Pooling
from poolkit._run import cached_plan
from poolkit.torch._calls import TorchError

Order = tuple[int, ...]  # the axes as they lie in memory, slowest first

DTYPE_NAMES = {
    getattr(torch, name): name
    for name in (
        *("float16", "bfloat16", "float32", "float64"),
        *("bool", "uint8", "uint16", "int8", "int16", "int32", "int64", "uint32", "uint64"),
    )
}

_BINS = (_core.SIZE_ADAPTIVE, _core.SIZE_WHOLE, _core.SIZE_WHOLE_DROPPED)
# PyTorch has no channels-last kernels for these, so their outputs and gradients are contiguous.
_ALWAYS_CONTIGUOUS = tuple(
    f"torch.{kind}Pool3d" for kind in ("Avg", "LP", "AdaptiveAvg", "AdaptiveMax")
)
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

    @property
    def is_whole(self) -> bool:
        """Whether there is one window, of all the cells and no padding."""
        sizes = (self.output,) if self.adaptive else (self.output, self.input)
        if not all(map(has_static_value, sizes)) or self.output != 1:
            return False
        is_bare = (self.dilation, self.before, self.after) == (1, 0, 0)
        return self.adaptive or (is_bare and self.window == self.input)

    def overlap_period(self) -> int:
        """Windows that are this many apart share no cell."""
        if self.adaptive:
            return min(self.output, -(-self.output // max(self.input, 1)) + 1)
        return min(self.output, -(-self.extent // self.stride))


def _bins(size: int, output: int) -> Axis:
    return Axis(size, output, size // max(output, 1) + 2, adaptive=True)


def _concrete_axis(settled: Any, size: int) -> Axis:
    if settled.sizing == _core.SIZE_ADAPTIVE:
        return _bins(size, settled.output)
    window = settled.window, settled.stride, settled.dilation
    return Axis(size, settled.output, *window, settled.pad_before, settled.pad_after)


def symbolic_axis(given: Any, size: int, output: int) -> Axis:
    """The library settles an axis only for a number. These are its rules for a symbol."""
    sizing = given.sizing
    if sizing in _BINS:
        return _bins(size, output)
    stride, before, after = given.stride or given.window, given.pad_before, given.pad_after
    axis = Axis(size, output, given.window, stride, given.dilation or 1, before, after)
    if sizing == _core.SIZE_STATED:
        return axis
    if sizing in (_core.SIZE_SAME, _core.SIZE_SAME_LOWER):
        output = (size + stride - 1) // stride
        total = torch.sym_max(0, (output - 1) * stride + axis.extent - size)  # type: ignore[no-untyped-call]
        before = total // 2 if sizing == _core.SIZE_SAME else total - total // 2
        return axis._replace(output=output, before=before, after=total - before)
    # Each rule adds a constant before it divides, so a symbolic size needs no guard.
    extra = {
        _core.SIZE_FLOOR: 0,
        _core.SIZE_ROUND: stride // 2,
        _core.SIZE_CEIL: stride - 1,
        _core.SIZE_CEIL_INSIDE: max(-1, min(stride - 1, axis.extent - after - 1)),
    }[sizing]
    return axis._replace(output=(size + before + after - axis.extent + extra) // stride + 1)


def example_of(size: Any) -> int:
    """A value that the size can have, read without tying the graph to it."""
    if isinstance(size, torch.SymInt):
        return 2 if size.node.hint is None else int(size.node.hint)
    return int(size)


@functools.lru_cache(maxsize=1024)
def describe(
    layer: str, dtype: str, shape: tuple[int, ...], has_where: bool
) -> tuple[Pooling, Any, str]:
    """The layer's rules, its settled axes and its output's type."""
    try:
        rules = _pooling(Layer(layer), dtype, shape, has_where=has_where)
        output_dtype = _core.pooling_output(rules, dtype, shape)[0]
        settled = rules.settled_axes(shape)
    except Error as refusal:
        raise TorchError(*refusal.args) from None
    rules = rules._replace(lp_order=rules.lp_order or 2)
    if rules.has_nodata and math.isnan(rules.nodata):
        rules = rules._replace(has_nodata=False, nan=_core.NAN_GAP)
    if rules.min_count and rules.nan == _core.NAN_SKIP:
        rules = rules._replace(nan=_core.NAN_GAP)
    return rules, settled, output_dtype


class Geometry:
    """One layer on one shape, on a GPU or, with -1, anywhere else."""

    def __init__(
        self,
        layer: str,
        dtype: torch.dtype,
        shape: tuple[int, ...],
        gpu: int,
        has_where: bool = False,
    ) -> None:
        self._layer, self.input_shape, self._gpu = layer, shape, gpu
        self._dtype = DTYPE_NAMES.get(dtype, "float32")
        self._example = tuple(map(example_of, shape))
        self.rules, settled_axes, output_dtype = describe(
            layer, self._dtype, self._example, has_where
        )
        self.output_dtype = getattr(torch, output_dtype)
        self.pooled = self.rules.pooled_axes(len(shape))

        axes = []
        kept, dropped = list(shape), []
        for number, given, settled in zip(self.pooled, self.rules.axes, settled_axes, strict=True):
            size = shape[number] if layer.startswith(_SIZE_BLIND_DIALECTS) else int(shape[number])
            if has_static_value(size):
                axes.append(_concrete_axis(settled, int(size)))
            elif self._keeps_size(number):
                axes.append(Axis(size, size, 1))
            else:
                axes.append(symbolic_axis(given, size, settled.output))
            kept[number] = axes[-1].output
            if given.sizing == _core.SIZE_WHOLE_DROPPED:
                dropped.append(number)
        self.axes = tuple(axes)
        self.kept_shape = tuple(kept)  # the output's, with a 1 for each dropped axis
        self.dropped = tuple(dropped)
        self.output_shape = tuple(size for n, size in enumerate(kept) if n not in dropped)

    @staticmethod
    def of(layer: str, x: Tensor, where: Tensor | None = None) -> "Geometry":
        gpu = x.device.index if x.is_cuda else -1
        return Geometry(layer, x.dtype, tuple(x.shape), gpu, where is not None)

    def _keeps_size(self, number: int) -> bool:
        """Whether the number of bins follows the input, as it does for an output size of None."""
        place = self.pooled.index(number)
        if self.rules.axes[place].sizing != _core.SIZE_ADAPTIVE:
            return False
        larger = tuple(size + (axis == number) for axis, size in enumerate(self._example))
        rules = describe(self._layer, self._dtype, larger, bool(self.rules.where))[0]
        return rules.axes != self.rules.axes

    def memory_order(self, x: Tensor) -> Order:
        """The dense order that x is pooled in, and that the output has."""
        rank, count = x.dim(), len(self.axes)
        name = self._layer.partition("(")[0]
        if (name in _ALWAYS_CONTIGUOUS and not self.is_pytorchs_mean) or (
            name.startswith("torch.LP") and x.is_contiguous()
        ):
            return tuple(range(rank))
        if name == "torch.MaxPool3d" and rank == 4 and not x.is_contiguous():
            return (1, 2, 3, 0) if x.movedim(0, -1).is_contiguous() else (0, 1, 2, 3)
        if any(self.rules.skipped_axes):
            return tuple(range(rank))
        if self.rules.trailing_axes == 0:
            return channels_last_order(x, count)
        is_batch_of_images = self.rules.trailing_axes == 1 and rank == count + 2
        if is_batch_of_images and not x.is_contiguous() and x.movedim(-1, 1).is_contiguous():
            return (0, rank - 1, *range(1, rank - 1))
        return tuple(range(rank))

    @property
    def is_pytorchs_mean(self) -> bool:
        """Whether PyTorch calls `mean` instead of pooling. Its gradient is always contiguous."""
        is_adaptive = self._layer.startswith("torch.AdaptiveAvgPool")
        return is_adaptive and all(axis.output == 1 for axis in self.rules.axes)

    def _plan(self, gpu: int = -1) -> _core.Plan:
        return cached_plan(self.rules, self._dtype, self._example, None, None, gpu)

    def has_kernel(self) -> bool:
        """False for the few poolings that CUDA refuses, and for a GPU it cannot use."""
        try:
            return self._gpu < 0 or self._plan(self._gpu) is not None
        except Error:
            return False

    @property
    def backward_reads_x(self) -> bool:
        """The second order needs x wherever the CPU does, even if a GPU's kernel does not."""
        return self._plan().backward_reads_x or self._plan(self._gpu).backward_reads_x

    @property
    def nodata_replacement(self) -> float:
        """What a real result that equals nodata becomes."""
        return self._plan().nodata_replacement

    def offset_bytes(self) -> int:
        """The room that training needs for each output, at any size that the shape can take."""
        needed = self._plan().saved_bytes // max(1, math.prod(self._plan().output_shape))
        if needed == 0 or all(has_static_value(axis.input) for axis in self.axes):
            return needed
        slides = not any(axis.adaptive for axis in self.axes)
        return 1 if slides and math.prod(axis.window for axis in self.axes) <= 0xFF else 8


def channels_last_order(x: Tensor, pooled_axes: int) -> Order:
    """Channels last where PyTorch's kernels would take x for that, and otherwise row-major."""
    rank = x.dim()
    if rank == pooled_axes + 2 and _is_channels_last(x.unsqueeze(2) if rank == 3 else x):
        return (0, *range(2, rank), 1)
    return tuple(range(rank))


def _is_channels_last(x: Tensor) -> bool:
    """Whether each axis steps over the faster ones in that order, where the strides can tell."""
    sizes, strides = [*map(example_of, x.shape)], [*map(example_of, x.stride())]
    covered = 0
    for axis in (1, *range(x.dim() - 1, 1, -1)):
        if strides[axis] < covered:
            return False
        covered = strides[axis] * sizes[axis]
    return 0 < strides[1] < covered <= strides[0]


def output_order(layer: str, order: Order, shape: tuple[int, ...]) -> Order:
    row_major = tuple(range(len(shape)))
    if layer.startswith("torch.LP"):
        # Its last step is elementwise, and that prefers row-major strides where both fit.
        long = [axis for axis in order if not has_static_value(shape[axis]) or shape[axis] != 1]
        return row_major if long == sorted(long) else order
    return order if len(order) == len(shape) else row_major
