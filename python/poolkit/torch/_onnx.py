"""Any pooling as standard ONNX operators, for both of PyTorch's exporters.

A pooling that ONNX has becomes its node, and holds at every size. The rest are composed from
PyTorch's operators, for the example's sizes along the pooled axes.
"""

import contextlib
import functools
import json
import math
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from poolkit import Error, _core
from poolkit._pooling import Axis, Pooling
from poolkit.torch import _calls, _decompose
from poolkit.torch._geometry import DTYPE_NAMES, Geometry, describe, example_of, symbolic_axis

_AUTO_PADS = {_core.SIZE_SAME: "SAME_UPPER", _core.SIZE_SAME_LOWER: "SAME_LOWER"}
_WHOLE = (_core.SIZE_WHOLE, _core.SIZE_WHOLE_DROPPED)
_CEILS = (_core.SIZE_CEIL, _core.SIZE_CEIL_INSIDE)
_PROBED_SIZES = 16
_OLDEST_OPSET = 10  # the first with ceil_mode and dilations


def is_exporting() -> bool:
    return "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export()


def pool(x: Tensor, layer: str, where: Tensor | None) -> Tensor:
    rules, y = _rules(x, layer, where), None
    if _is_plain(rules, x):
        cells = x if _follows_sizes(rules, x, layer) else _pinned(x, rules)
        if all(map(_is_whole, rules.axes)):
            y = _reduce_whole_axes(cells, rules, where)
        elif where is None:
            y = _slide(cells, rules)
    if y is None:
        return _decompose.pool(_pinned(x, rules), _geometry(x, layer, where), where)
    return y.clamp(float(rules.clamp_min), float(rules.clamp_max)) if rules.clamp else y


def indices(x: Tensor, layer: str) -> Tensor:
    return _decompose.indices(_pinned(x, _rules(x, layer, None)), _geometry(x, layer, None))


# ---- Sizes. The TorchScript exporter gives them as tensors, and the other as ints or symbols. ----


@contextlib.contextmanager
def reading_sizes() -> Iterator[None]:
    """The tracer warns that a size which is read becomes a constant. `_pinned` sees to that."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", torch.jit.TracerWarning)  # type: ignore[attr-defined]
        yield


def _rules(x: Tensor, layer: str, where: Tensor | None) -> Pooling:
    shape = tuple(map(example_of, x.shape))
    return describe(layer, DTYPE_NAMES.get(x.dtype, "float32"), shape, where is not None)[0]


def _geometry(x: Tensor, layer: str, where: Tensor | None) -> Geometry:
    return Geometry(layer, x.dtype, tuple(map(example_of, x.shape)), -1, where is not None)


def _follows_sizes(rules: Pooling, x: Tensor, layer: str) -> bool:
    """False if the dialect worked out a window or a padding from this input's size."""
    dtype, pooled = DTYPE_NAMES.get(x.dtype, "float32"), rules.pooled_axes(x.dim())
    for more in range(1, _PROBED_SIZES):
        shape = tuple(example_of(size) + more * (n in pooled) for n, size in enumerate(x.shape))
        with contextlib.suppress(Error):
            if describe(layer, dtype, shape, bool(rules.where))[0] != rules:
                return False
    return True


def _pinned(x: Tensor, rules: Pooling) -> Tensor:
    """Makes a graph that holds only at these pooled sizes fail at others, rather than be wrong."""
    for axis in rules.pooled_axes(x.dim()):
        (x,) = x.split_with_sizes([int(x.shape[axis])], axis)
    return x


# ---- What ONNX has ----


def _is_plain(rules: Pooling, x: Tensor) -> bool:
    has_gaps = rules.has_nodata or rules.nan == _core.NAN_GAP or rules.min_count
    is_known = rules.is_extreme or rules.reduction in (_core.AVERAGE, _core.SUM)
    return is_known and not has_gaps and x.is_floating_point()


def _is_whole(axis: Axis) -> bool:
    return axis.sizing in _WHOLE or (axis.sizing == _core.SIZE_ADAPTIVE and axis.output == 1)


def _reduce_whole_axes(x: Tensor, rules: Pooling, where: Tensor | None) -> Tensor | None:
    axes, keeps = rules.pooled_axes(x.dim()), rules.axes[0].sizing != _core.SIZE_WHOLE_DROPPED
    if rules.times_window or (rules.divides and rules.divisor == _core.DIVISOR_FIXED):
        return None
    reduce, identity = {
        _core.MAX: (torch.amax, -math.inf),
        _core.MIN: (torch.amin, math.inf),
        _core.SUM: (torch.sum, 0),
        _core.AVERAGE: (torch.mean if where is None else torch.sum, 0),
    }[rules.reduction]
    cells = x if where is None else x.masked_fill(~where, identity)
    y: Tensor = reduce(cells, axes, keeps)  # type: ignore[operator]
    if where is None:
        return y
    real = where[(None,) * (x.dim() - where.dim())].float()
    sizes = [x.shape[n] if n in axes else size for n, size in enumerate(real.shape)]
    counts = real.expand(sizes).sum(axes, keeps)
    return (y / counts if rules.divides else y).to(x.dtype).masked_fill(counts == 0, math.nan)


def _padding_attributes(axes: Sequence[Axis], counts_padding: bool) -> dict[str, Any] | None:
    """None where ONNX lacks this padding, or ONNX Runtime is known to get it wrong."""
    sizing = axes[0].sizing
    if sizing in _AUTO_PADS:
        is_safe = all(axis.dilation == 1 and axis.stride <= axis.window for axis in axes)
        return {"auto_pad": _AUTO_PADS[sizing]} if is_safe else None
    pads = [axis.pad_before for axis in axes] + [axis.pad_after for axis in axes]
    if not all(0 <= pad < axis.window for pad, axis in zip(pads, [*axes] * 2, strict=True)):
        return None
    if sizing == _core.SIZE_FLOOR:
        return {"pads": pads}
    # Older opsets keep a last window that starts in the padding, so there must never be one.
    starts_inside = all(axis.stride + axis.pad_after <= _extent(axis) for axis in axes)
    is_safe = starts_inside and not (counts_padding and any(pads))
    return {"pads": pads, "ceil_mode": 1} if is_safe else None


def _extent(axis: Axis) -> int:
    return (axis.window - 1) * axis.dilation + 1


def _padding(axis: Axis, size: Any) -> tuple[Any, Any]:
    if axis.sizing not in _AUTO_PADS:
        return axis.pad_before, axis.pad_after
    total = _extent(axis) - 1 - (size - 1) % axis.stride
    if axis.stride > _extent(axis):
        total = (total + abs(total)) // 2  # max(total, 0), for numbers, symbols and tensors alike
    before = total // 2 if axis.sizing == _core.SIZE_SAME else total - total // 2
    return before, total - before


def _padded(images: Tensor, axes: Sequence[Axis], fill: float) -> Tensor:
    pairs = [_padding(axis, size) for axis, size in zip(axes, images.shape[2:], strict=True)]
    return F.pad(images, [side for pair in reversed(pairs) for side in pair], value=fill)


def _unpadded(axes: Sequence[Axis]) -> list[Axis]:
    return [axis._replace(pad_before=0, pad_after=0, sizing=_core.SIZE_FLOOR) for axis in axes]


def _maxima(images: Tensor, axes: Sequence[Axis]) -> Tensor | None:
    dilations = {"dilations": [axis.dilation for axis in axes]}
    if (padding := _padding_attributes(axes, counts_padding=False)) is not None:
        return _node("MaxPool", images, axes, dilations | padding)
    if axes[0].sizing in _CEILS:
        return None
    return _node("MaxPool", _padded(images, axes, -math.inf), _unpadded(axes), dilations)


def _padded_means(images: Tensor, axes: Sequence[Axis]) -> Tensor:
    """Adds shifted slices for a dilation, which AveragePool lacks before opset 19."""
    y = _padded(images, axes, 0)
    if all(axis.dilation == 1 for axis in axes):
        return _node("AveragePool", y, _unpadded(axes), {})
    for number, axis in enumerate(axes, 2):
        starts = range(0, _extent(axis), axis.dilation)
        length = y.shape[number] - starts[-1]
        total = functools.reduce(torch.add, [y.narrow(number, start, length) for start in starts])
        y = total[(*[slice(None)] * number, slice(None, None, axis.stride))] / axis.window
    return y


def _means(images: Tensor, axes: Sequence[Axis], counts_padding: bool) -> Tensor | None:
    ceils = axes[0].sizing in _CEILS
    padding = _padding_attributes(axes, counts_padding)
    if padding is not None and all(axis.dilation == 1 for axis in axes):
        counting = {"count_include_pad": int(counts_padding and not ceils)}
        return _node("AveragePool", images, axes, padding | counting)
    if ceils:
        return None
    y = _padded_means(images, axes)
    return y if counts_padding else y / _padded_means(torch.ones_like(images[:1, :1]), axes)


def _pool_images(images: Tensor, rules: Pooling, axes: Sequence[Axis]) -> Tensor | None:
    if rules.is_extreme and rules.zero_padding:  # ONNX Runtime would fold the Pad into the MaxPool
        return None
    if rules.reduction == _core.MAX:
        return _maxima(images, axes)
    if rules.reduction == _core.MIN:
        return None if (y := _maxima(-images, axes)) is None else -y
    divisor = rules.divisor if rules.divides else _core.DIVISOR_FIXED
    if axes[0].sizing in _CEILS and divisor in (_core.DIVISOR_WINDOW, _core.DIVISOR_FIXED):
        return None  # AveragePool never counts what overhangs the padding
    y = _means(images, axes, divisor != _core.DIVISOR_REAL or rules.zero_padding)
    taps = math.prod(axis.window for axis in axes)
    scale: float = taps if rules.times_window and rules.divides else 1
    if divisor == _core.DIVISOR_FIXED:
        scale *= taps / (rules.fixed_divisor if rules.divides else 1)
    return y if y is None or scale == 1 else y * scale


def _slide(x: Tensor, rules: Pooling) -> Tensor | None:
    """ONNX pools the axes that follow a batch and a channel axis, so x is given that form."""
    axes = [a._replace(stride=a.stride or a.window, dilation=a.dilation or 1) for a in rules.axes]
    sizing, pooled = axes[0].sizing, rules.pooled_axes(x.dim())
    is_known = sizing in (_core.SIZE_FLOOR, *_CEILS, *_AUTO_PADS)
    if not is_known or any(axis.sizing != sizing for axis in axes):
        return None
    # A rule for empty windows matters only if padding can fill one.
    is_padded_widely = _padding_attributes(axes, counts_padding=False) is None
    may_be_empty = is_padded_widely or any(axis.dilation != 1 for axis in axes)
    if may_be_empty and rules.empty in (_core.EMPTY_ZERO, _core.EMPTY_SIGNED):
        return None
    others = [axis for axis in range(x.dim()) if axis not in pooled]
    order = others + pooled
    images = x if order == sorted(order) else x.permute(order)
    images = images.flatten(1, len(others) - 1) if len(others) > 2 else images
    for _ in range(2 - len(others)):
        images = images.unsqueeze(0)
    if (y := _pool_images(images, rules, axes)) is None:
        return None
    for _ in range(2 - len(others)):
        y = y.select(0, 0)
    y = y.reshape(*[x.shape[axis] for axis in others], *y.shape[2:]) if len(others) > 2 else y
    return y if order == sorted(order) else y.permute([order.index(n) for n in sorted(order)])


# ---- Nodes ----


def _node(operator: str, x: Tensor, axes: Sequence[Axis], attributes: dict[str, Any]) -> Tensor:
    window = {"kernel_shape": [a.window for a in axes], "strides": [a.stride for a in axes]}
    if isinstance(x.shape[0], Tensor):
        return _traced_node(x, operator, window | attributes)
    sizes = [symbolic_axis(a, size, 0).output for a, size in zip(axes, x.shape[2:], strict=True)]
    shape = *x.shape[:2], *sizes
    return torch.onnx.ops.symbolic(operator, [x], window | attributes, dtype=x.dtype, shape=shape)


def _node_values(x: Tensor, operator: str, attributes: str) -> Tensor:
    """The tracer goes on with real values."""
    layer = _calls.call_text(f"onnx.{operator}", **json.loads(attributes))
    return _decompose.pool(x, Geometry.of(layer, x))


def _traced_node(x: Tensor, operator: str, attributes: dict[str, Any]) -> Tensor:
    """One node for the TorchScript exporter."""
    from torch.onnx.symbolic_helper import parse_args

    @parse_args("v", "s", "s")
    def write(graph: Any, x: Any, operator: str, text: str) -> Any:
        items = json.loads(text).items()
        return graph.op(
            operator, x, **{f"{k}_{'s' if type(v) is str else 'i'}": v for k, v in items}
        )

    torch.onnx.register_custom_op_symbolic("poolkit::_onnx_node", write, _OLDEST_OPSET)  # type: ignore[attr-defined]
    y: Tensor = torch.ops.poolkit._onnx_node(x, operator, json.dumps(attributes))
    return y


_library = torch.library.Library("poolkit", "FRAGMENT")  # type: ignore[no-untyped-call]
_library.define("_onnx_node(Tensor x, str op_type, str attributes) -> Tensor")  # type: ignore[no-untyped-call]
_library.impl("_onnx_node", _node_values, "CompositeImplicitAutograd")  # type: ignore[no-untyped-call]
