"""Any pooling, in PyTorch's own operators: for other devices, and for higher derivatives."""

import copy
import math

import torch
import torch.nn.functional as F
from torch import Tensor

from poolkit import _core
from poolkit.torch import _taps, _values
from poolkit.torch._calls import TorchError
from poolkit.torch._geometry import DTYPE_NAMES, Axis, Geometry

_HEADROOM = 2.0**40  # more than the cells of any window
_HALF = 2**32
_SELDOM_SUPPORTED = (torch.bool, torch.int16, torch.uint16, torch.uint32)  # by PyTorch or ONNX


def pool(x: Tensor, geometry: Geometry, where: Tensor | None = None) -> Tensor:
    if x.is_quantized:
        y = pool(x.dequantize(), geometry, where)
        return torch.quantize_per_tensor(y, x.q_scale(), x.q_zero_point(), x.dtype)
    if x.dtype not in DTYPE_NAMES:
        raise TorchError(f"poolkit cannot pool {x.dtype}")
    if x.dtype == torch.uint64 or geometry.rules.reduction == _core.MODE:
        subject = "uint64" if x.dtype == torch.uint64 else "the mode"
        raise TorchError(f"{subject} needs poolkit's own kernels, and a plain tensor on the CPU")
    rules, planes = geometry.rules, _to_planes(x, geometry)
    gaps = _values.find_gaps(planes, rules)
    if where is not None:
        hidden = _to_planes(where[(None,) * (x.dim() - where.dim())], geometry) == 0
        count = len(geometry.axes)
        hidden = hidden.expand(*hidden.shape[:-count], *planes.shape[-count:])
        gaps = hidden if gaps is None else gaps | hidden
    if rules.sums_powers:
        y = _norm(planes, gaps, geometry)
    elif rules.reduction == _core.LP:
        extreme = copy.copy(geometry)
        extreme.rules = rules._replace(reduction=_core.MAX if rules.lp_order > 0 else _core.MIN)
        y = _choose(planes.to(geometry.output_dtype).abs(), gaps, extreme)[0]
    elif not rules.is_extreme:
        add = _add_floats if planes.is_floating_point() else _add_integers
        y = add(planes if gaps is None else planes.masked_fill(gaps, 0), gaps, geometry)
    elif gaps is None and _is_ordinary_extreme(planes, geometry):
        sign = 1 if rules.reduction == _core.MAX else -1
        y = sign * _taps.pad_and_pool("max", sign * planes, -math.inf, geometry.axes)
    else:
        y = _choose(planes, gaps, geometry)[0]
    return _from_planes(_values.finish(y, gaps, geometry), x, geometry)


def indices(x: Tensor, geometry: Geometry) -> Tensor:
    x = x.dequantize() if x.is_quantized else x.detach()
    planes = _to_planes(x, geometry)
    gaps = _values.find_gaps(planes, geometry.rules)
    _, tap, won = _choose(planes, gaps, geometry)
    if gaps is not None:
        won = won & ~_values.gap_windows(gaps, geometry)
    numbers = _to_planes(_numbering(x, geometry), geometry)
    numbers = _taps.windows(*_with_padding_cells(numbers, geometry, -1))
    return _from_planes(torch.where(won, numbers.gather(-1, tap)[..., 0], -1), x, geometry)


def is_empty(geometry: Geometry, device: torch.device) -> Tensor:
    """Which outputs have no real cell in their window, in a shape that broadcasts to them."""
    empty = _taps.count_taps(geometry.axes, device, padded=False) == 0
    if geometry.output_shape != geometry.kept_shape:
        return empty.all()
    kept = enumerate(geometry.kept_shape)
    return empty.reshape([size if axis in geometry.pooled else 1 for axis, size in kept])


def _last_axes(x: Tensor, geometry: Geometry) -> tuple[int, ...]:
    """Counted from the front, as the TorchScript exporter to ONNX needs them."""
    return tuple(range(x.dim() - len(geometry.axes), x.dim()))


def _to_planes(x: Tensor, geometry: Geometry) -> Tensor:
    x = x.long() if x.dtype in _SELDOM_SUPPORTED else x
    return x.movedim(tuple(geometry.pooled), _last_axes(x, geometry))


def _from_planes(y: Tensor, x: Tensor, geometry: Geometry) -> Tensor:
    y = y.movedim(_last_axes(y, geometry), tuple(geometry.pooled))
    order = geometry.memory_order(x)
    back = sorted(range(len(order)), key=order.__getitem__)
    y = y.permute(order).contiguous().permute(back)
    for axis in reversed(geometry.dropped):  # with no sizes, which a trace would make constants
        y = y.select(axis, 0)
    return y.contiguous() if geometry.dropped else y


def _numbering(x: Tensor, geometry: Geometry) -> Tensor:
    numbers, pitch = torch.zeros((), dtype=torch.int64, device=x.device), 1
    for axis in reversed(geometry.rules.indexed_axes(x.dim())):
        steps = pitch * torch.arange(x.shape[axis], device=x.device)
        numbers = numbers + steps.view(-1, *[1] * (x.dim() - 1 - axis))
        pitch *= x.shape[axis]
    return numbers.expand(x.shape)


def _is_ordinary_extreme(planes: Tensor, geometry: Geometry) -> bool:
    rules = geometry.rules
    special = rules.zero_padding or rules.infinity_never_wins
    ordinary = (rules.nan, rules.ties) == (
        _core.NAN_PROPAGATE,
        _core.TIES_FIRST,
    ) and rules.empty != _core.EMPTY_ZERO
    return ordinary and not special and _taps.pads_cheaply(planes, geometry.axes)


def _with_padding_cells(
    planes: Tensor, geometry: Geometry, fill: int
) -> tuple[Tensor, tuple[Axis, ...]]:
    """Padding that holds true zeros can tie with real cells, so it has to become cells too."""
    if not geometry.rules.zero_padding:
        return planes, geometry.axes
    sides = [max(side, 0) for axis in reversed(geometry.axes) for side in (axis.before, axis.after)]
    planes = F.pad(planes, sides, value=fill)
    return planes, tuple(
        axis._replace(
            input=axis.input + max(axis.before, 0) + max(axis.after, 0),
            before=min(axis.before, 0),
            after=min(axis.after, 0),
        )
        for axis in geometry.axes
    )


def _choose(
    planes: Tensor, gaps: Tensor | None, geometry: Geometry
) -> tuple[Tensor, Tensor, Tensor]:
    """Each window's extreme, the tap that holds it, and whether any does."""
    rules, largest = geometry.rules, geometry.rules.reduction == _core.MAX
    planes, axes = _with_padding_cells(planes, geometry, 0)
    cells = _taps.windows(planes, axes)
    values = cells.detach()
    real = _taps.real_taps(axes, planes.device)
    known = real if gaps is None else real & ~_taps.windows(*_with_padding_cells(gaps, geometry, 0))
    is_nan = values != values
    live = known & ~is_nan if rules.nan == _core.NAN_SKIP else known

    worst = -math.inf if largest else math.inf
    if not planes.is_floating_point():
        worst = _values.nearest_integer(worst, geometry.output_dtype)
    contest = values.masked_fill(~live, worst)
    best = contest.amax(-1, keepdim=True) if largest else contest.amin(-1, keepdim=True)

    tied = live & ((values == best) | is_nan)
    if rules.infinity_never_wins:
        tied = tied & (values != worst)
    rank = torch.arange(1, cells.shape[-1] + 1, device=planes.device)
    if rules.ties != _core.TIES_LAST:
        rank = torch.where(best != best, rank, rank.flip(0))
    tap = (tied * rank).argmax(-1, keepdim=True)
    won = tied.any(-1)
    if rules.ties in (_core.TIES_ALL, _core.TIES_SHARED) and planes.is_floating_point():
        # These are zeros whose only job is to carry the gradient.
        carried = torch.where(tied & values.isfinite(), cells - values, 0).sum(-1)
        y = best[..., 0] + carried / (
            tied.sum(-1).clamp(min=1) if rules.ties == _core.TIES_SHARED else 1
        )
    else:
        y = torch.where(won, cells.gather(-1, tap)[..., 0], best[..., 0])
    if rules.empty == _core.EMPTY_ZERO:
        y = y.masked_fill(~real.any(-1), 0)
    return y, tap, won


def _divisor(gaps: Tensor | None, geometry: Geometry, device: torch.device) -> Tensor:
    divisor = _divisor_without_gaps(geometry, device)
    if gaps is None or geometry.rules.divisor == _core.DIVISOR_FIXED:
        return divisor
    return divisor - _taps.sum_windows(gaps.long(), geometry.axes)


def _divisor_without_gaps(geometry: Geometry, device: torch.device) -> Tensor:
    rules, axes = geometry.rules, geometry.axes
    if rules.divisor == _core.DIVISOR_FIXED:
        return _values.real_number(rules.fixed_divisor, device)
    if rules.divisor == _core.DIVISOR_WINDOW and not any(axis.adaptive for axis in axes):
        return _values.real_number(math.prod(axis.window for axis in axes), device)
    padded = rules.divisor == _core.DIVISOR_PADDED or rules.zero_padding
    if rules.empty != _core.EMPTY_SIGNED or not _taps.slides(axes):
        return _taps.count_taps(axes, device, padded)
    lengths = []
    for axis in axes:
        start = _taps.starts(axis, device)
        low, high = (-axis.before, axis.input + axis.after) if padded else (0, axis.input)
        lengths.append((start + axis.window).clamp(max=high) - start.clamp(min=low))
    return _taps.outer(lengths)


def _zero_if_empty(y: Tensor, geometry: Geometry) -> Tensor:
    if geometry.rules.empty != _core.EMPTY_ZERO:
        return y
    return y.masked_fill(_taps.count_taps(geometry.axes, y.device, padded=False) == 0, 0)


def _divide(total: Tensor, gaps: Tensor | None, geometry: Geometry) -> Tensor:
    """Each window's result from its floating-point sum."""
    rules, axes = geometry.rules, geometry.axes
    if not rules.divides:
        return total
    divisor = _divisor(gaps, geometry, total.device).to(total.dtype)
    y = total / divisor.masked_fill(divisor == 0, 1)
    if rules.times_window and _taps.slides(axes):
        y = y * math.prod(axis.window for axis in axes)
    elif rules.times_window:
        y = y * _taps.count_taps(axes, y.device, padded=False)
    return y.masked_fill(divisor == 0, math.nan)


def _add_floats(terms: Tensor, gaps: Tensor | None, geometry: Geometry) -> Tensor:
    terms = terms.to(torch.promote_types(terms.dtype, torch.float32))
    y, scaled = (
        _divide(_taps.sum_windows(each, geometry.axes), gaps, geometry)
        for each in (terms, terms / _HEADROOM)
    )
    return _zero_if_empty(torch.where(y.isfinite(), y, scaled * _HEADROOM), geometry)


def _add_integers(terms: Tensor, gaps: Tensor | None, geometry: Geometry) -> Tensor:
    """The halves of each integer are summed apart, since a sum may not fit in 64 bits."""
    rules, terms = geometry.rules, terms.long()
    halves = _taps.floor_divide(terms, _HALF), terms % _HALF
    high, low = (_taps.sum_windows(t, geometry.axes) for t in halves)
    high, low = high + low // _HALF, low % _HALF
    if not rules.divides:
        return high * _HALF + low
    if geometry.output_dtype.is_floating_point:
        total = _values.widened(high) * _HALF + _values.widened(low)
        return _zero_if_empty(_divide(total, gaps, geometry), geometry)
    divisor = _divisor(gaps, geometry, terms.device).long()
    high, low, divisor = high * divisor.sign(), low * divisor.sign(), divisor.abs().clamp(min=1)
    low = high.fmod(divisor) * _HALF + low
    floor = high.div(divisor, rounding_mode="trunc") * _HALF + _taps.floor_divide(low, divisor)
    twice_rest = 2 * (low % divisor)
    if rules.integer_average == _core.INTEGER_HALF_AWAY:
        return floor + (twice_rest + (floor >= 0) > divisor)
    if rules.integer_average == _core.INTEGER_HALF_EVEN:
        return floor + (twice_rest + floor % 2 > divisor)
    return floor + ((twice_rest > 0) & (floor < 0))


def _norm(planes: Tensor, gaps: Tensor | None, geometry: Geometry) -> Tensor:
    """Each window is scaled by its dominant cell, so that no power overflows or vanishes."""
    rules, axes, order = geometry.rules, geometry.axes, geometry.rules.lp_order
    cells = _taps.windows(_values.widened(planes), axes)
    cells = cells if rules.lp_signed else cells.abs()
    unused = ~_taps.real_taps(axes, planes.device)
    if gaps is not None:
        unused = unused | _taps.windows(gaps, axes)
    if 0 < order < 1 and not rules.lp_signed:
        unused = unused | (cells == 0)  # the power has no derivative there
    sizes = cells.detach().abs().masked_fill(unused, 0 if order > 0 else math.inf)
    scale = sizes.amax(-1) if order > 0 else sizes.amin(-1)
    scale = torch.where(scale.isfinite() & (scale > 0), scale, 1)
    powers = (cells / scale[..., None]).masked_fill(unused, 1) ** order
    y = _divide(powers.masked_fill(unused, 0).sum(-1), gaps, geometry)
    # Nor has the root there.
    vanishes = y == 0 if order > 0 else torch.zeros_like(y, dtype=torch.bool)
    y = (y.masked_fill(vanishes, 1) ** (1 / order)).masked_fill(vanishes, 0)
    return _zero_if_empty(scale * y, geometry)
