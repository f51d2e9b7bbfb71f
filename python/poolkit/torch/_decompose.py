"""Any pooling, in PyTorch's own operators: for other devices, and for higher derivatives."""

import copy
import functools
import math
import operator

import torch
import torch.nn.functional as F
from torch import Tensor

from poolkit import _core
from poolkit.torch._geometry import Axis, Geometry


def pool(x: Tensor, geometry: Geometry) -> Tensor:
    if x.is_quantized:
        y = pool(x.dequantize(), geometry)
        return torch.quantize_per_tensor(y, x.q_scale(), x.q_zero_point(), x.dtype)
    rules, planes = geometry.rules, _to_planes(x, geometry)
    if rules.reduction == _core.LP and math.isinf(rules.lp_order):
        extreme = copy.copy(geometry)
        extreme.rules = rules._replace(reduction=_core.MAX if rules.lp_order > 0 else _core.MIN)
        y = _choose(planes.to(geometry.output_dtype).abs(), extreme)[0]
    elif not rules.is_extreme:
        y = _accumulate(planes, geometry)
    elif _is_ordinary_extreme(planes, geometry):
        sign = 1 if rules.reduction == _core.MAX else -1
        y = sign * _pad_and_pool("max", sign * planes, -math.inf, geometry.axes)
    else:
        y = _choose(planes, geometry)[0]
    if rules.clamp:
        low, high = rules.clamp_min, rules.clamp_max
        clamped = y.clamp(low, high) if y.is_floating_point() else y.clamp(int(low), int(high))
        y = torch.where(y == rules.nodata, y, clamped) if rules.has_nodata else clamped
    return _from_planes(y, x, geometry)


def indices(x: Tensor, geometry: Geometry) -> Tensor:
    x = x.dequantize() if x.is_quantized else x.detach()
    _, tap, won = _choose(_to_planes(x, geometry), geometry)
    numbers = _to_planes(_numbering(x, geometry), geometry)
    numbers = _windows(*_with_padding_cells(numbers, geometry, -1))
    return _from_planes(torch.where(won, numbers.gather(-1, tap)[..., 0], -1), x, geometry)


def is_empty(geometry: Geometry, device: torch.device) -> Tensor:
    """Which outputs have no real cell in their window, in a shape that broadcasts to them."""
    empty = _count_taps(geometry.axes, device, padded=False) == 0
    if geometry.output_shape != geometry.kept_shape:
        return empty.all()
    return empty.reshape(*empty.shape, *[1] * geometry.rules.trailing_axes)


def _to_planes(x: Tensor, geometry: Geometry) -> Tensor:
    return x.movedim(tuple(geometry.pooled), tuple(range(-len(geometry.axes), 0)))


def _from_planes(y: Tensor, x: Tensor, geometry: Geometry) -> Tensor:
    y = y.movedim(tuple(range(-len(geometry.axes), 0)), tuple(geometry.pooled))
    order = geometry.memory_order(x)
    back = sorted(range(len(order)), key=order.__getitem__)
    return y.permute(order).contiguous().permute(back).reshape(geometry.output_shape)


def _numbering(x: Tensor, geometry: Geometry) -> Tensor:
    numbers, pitch = torch.zeros((), dtype=torch.int64, device=x.device), 1
    for axis in reversed(geometry.rules.indexed_axes(x.dim())):
        steps = pitch * torch.arange(x.shape[axis], device=x.device)
        numbers = numbers + steps.view(-1, *[1] * (x.dim() - 1 - axis))
        pitch *= x.shape[axis]
    return numbers.expand(x.shape)


def _starts(axis: Axis, device: torch.device) -> Tensor:
    window = torch.arange(axis.output, device=device)
    if axis.adaptive:
        return window * axis.input // max(axis.output, 1)
    return window * axis.stride - axis.before


def _taps_before(limit: int, axis: Axis, device: torch.device) -> Tensor:
    """How many taps of each sliding window lie before this cell."""
    return (-((_starts(axis, device) - limit) // axis.dilation)).clamp(0, axis.window)


def _taps(axis: Axis, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each window's cells from its first real one, and which are real. Padding takes no room."""
    start = _starts(axis, device)[:, None]
    tap = torch.arange(max(1, min(axis.window, -(-axis.input // axis.dilation))), device=device)
    if axis.adaptive:
        following = torch.arange(1, axis.output + 1, device=device)[:, None]
        return start + tap, (start + tap) * axis.output < following * axis.input
    tap = tap + _taps_before(0, axis, device)[:, None]
    end = _taps_before(axis.input + min(axis.after, 0), axis, device)[:, None]
    return start + tap * axis.dilation, tap < end


def _outer(factors: list[Tensor]) -> Tensor:
    spread = (f.view(-1, *[1] * (len(factors) - 1 - i)) for i, f in enumerate(factors))
    return functools.reduce(operator.mul, spread)


def _count_taps(axes: tuple[Axis, ...], device: torch.device, padded: bool) -> Tensor:
    """Each window's taps inside the input, or inside the input and its padding."""
    return _outer(
        [
            _taps_before(axis.input + axis.after, axis, device)
            if padded and not axis.adaptive
            else _taps(axis, device)[1].sum(-1)
            for axis in axes
        ]
    )


def _join_taps(split: Tensor, count: int) -> Tensor:
    """[..., output 1, tap 1, output 2, tap 2] to [..., output 1, output 2, tap]."""
    taps_last = split.movedim(tuple(range(1 - 2 * count, 0, 2)), tuple(range(-count, 0)))
    return taps_last.flatten(-count)


def _windows(planes: Tensor, axes: tuple[Axis, ...]) -> Tensor:
    """Each window's cells along a new last axis. Taps outside the input repeat its edge."""
    for dim, axis in reversed(list(enumerate(axes, planes.dim() - len(axes)))):
        cell = _taps(axis, planes.device)[0].clamp(0, axis.input - 1)
        shape = (*planes.shape[:dim], *cell.shape, *planes.shape[dim + 1 :])
        planes = planes.index_select(dim, cell.flatten()).reshape(shape)
    return _join_taps(planes, len(axes))


def _real_taps(axes: tuple[Axis, ...], device: torch.device) -> Tensor:
    masks = [_taps(axis, device)[1] for axis in axes]
    shape = [size for mask in masks for size in mask.shape]
    return _join_taps(_outer([mask.flatten() for mask in masks]).view(shape), len(axes))


def _pad_and_pool(kind: str, planes: Tensor, fill: float, axes: tuple[Axis, ...]) -> Tensor:
    """PyTorch's own kernel over a padded copy, which needs far less memory than `_windows`."""
    given, beyond = [], []
    for axis in reversed(axes):
        reach = (axis.output - 1) * axis.stride + axis.extent
        given += [axis.before, axis.after]
        beyond += [0, reach - (axis.before + axis.input + axis.after)]
    padded = F.pad(F.pad(planes, given, value=fill), beyond, value=fill)
    lead = planes.shape[: -len(axes)]
    dilation = {"dilation": [axis.dilation for axis in axes]} if kind == "max" else {}
    with torch.autocast("cpu", enabled=False):
        y: Tensor = getattr(F, f"{kind}_pool{len(axes)}d")(
            padded.reshape(math.prod(lead), 1, *padded.shape[-len(axes) :]),
            [axis.window for axis in axes],
            [axis.stride for axis in axes],
            **dilation,
        )
    return y.reshape(*lead, *y.shape[2:])


def _slides(axes: tuple[Axis, ...]) -> bool:
    return all(not axis.adaptive and axis.output > 0 for axis in axes)


def _pads_cheaply(planes: Tensor, axes: tuple[Axis, ...]) -> bool:
    modest = all(max(axis.extent, abs(axis.before), abs(axis.after)) <= axis.input for axis in axes)
    return modest and _slides(axes) and planes.is_floating_point()


def _gaps(cells: Tensor, geometry: Geometry) -> Tensor | None:
    rules = geometry.rules
    nans = cells.isnan() if rules.nan == _core.NAN_GAP and cells.is_floating_point() else None
    if not rules.has_nodata:
        return nans
    marked = cells.eq(rules.nodata)
    return marked if nans is None else marked | nans


def _put_gaps(y: Tensor, only_gaps: Tensor, geometry: Geometry) -> Tensor:
    rules = geometry.rules
    return y.masked_fill(only_gaps, rules.nodata if rules.has_nodata else math.nan)


def _is_ordinary_extreme(planes: Tensor, geometry: Geometry) -> bool:
    rules = geometry.rules
    special = rules.has_nodata or rules.zero_padding or rules.infinity_never_wins
    ordinary = (rules.nan, rules.ties) == (
        _core.NAN_PROPAGATE,
        _core.TIES_FIRST,
    ) and rules.empty != _core.EMPTY_ZERO
    return ordinary and not special and _pads_cheaply(planes, geometry.axes)


def _with_padding_cells(
    planes: Tensor, geometry: Geometry, fill: int
) -> tuple[Tensor, tuple[Axis, ...]]:
    """Padding that holds true zeros can tie with real cells, so it has to become cells too."""
    if not geometry.rules.zero_padding:
        return planes, geometry.axes
    sides = [max(side, 0) for axis in reversed(geometry.axes) for side in (axis.before, axis.after)]
    planes = F.pad(planes, sides, value=fill)
    return planes, tuple(
        axis._replace(input=size, before=min(axis.before, 0), after=min(axis.after, 0))
        for axis, size in zip(geometry.axes, planes.shape[-len(geometry.axes) :], strict=True)
    )


def _choose(planes: Tensor, geometry: Geometry) -> tuple[Tensor, Tensor, Tensor]:
    """Each window's extreme, the tap that holds it, and whether any does."""
    rules, largest = geometry.rules, geometry.rules.reduction == _core.MAX
    gaps = _gaps(planes, geometry)
    planes, axes = _with_padding_cells(planes, geometry, 0)
    cells = _windows(planes, axes)
    values = cells.detach()
    real = _real_taps(axes, planes.device)
    known = real if gaps is None else real & ~_windows(*_with_padding_cells(gaps, geometry, 0))
    live = known & ~values.isnan() if rules.nan == _core.NAN_SKIP else known

    worst: float = not largest
    if planes.is_floating_point():
        worst = -math.inf if largest else math.inf
    elif planes.dtype != torch.bool:
        worst = torch.iinfo(planes.dtype).min if largest else torch.iinfo(planes.dtype).max
    contest = values.masked_fill(~live, worst)
    best = contest.amax(-1, keepdim=True) if largest else contest.amin(-1, keepdim=True)

    tied = live & ((values == best) | values.isnan())
    if rules.infinity_never_wins:
        tied = tied & (values != worst)
    rank = torch.arange(1, cells.shape[-1] + 1, device=planes.device)
    last = best.isnan() | (rules.ties == _core.TIES_LAST)
    tap = (tied * torch.where(last, rank, rank.flip(0))).argmax(-1, keepdim=True)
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
    if gaps is not None:
        y = _put_gaps(y, real.any(-1) & ~known.any(-1), geometry)
    return y, tap, won


def _sum_windows(planes: Tensor, axes: tuple[Axis, ...]) -> Tensor:
    if _pads_cheaply(planes, axes) and all(axis.dilation == 1 for axis in axes):
        return _pad_and_pool("avg", planes, 0, axes) * math.prod(axis.window for axis in axes)
    return _windows(planes, axes).masked_fill(~_real_taps(axes, planes.device), 0).sum(-1)


def _scalar(value: float, device: torch.device) -> Tensor:
    dtype = torch.float32 if device.type == "mps" else torch.float64  # it has no doubles
    return torch.full((), float(value), dtype=dtype, device=device)


def _divisor(geometry: Geometry, device: torch.device) -> Tensor:
    rules, axes = geometry.rules, geometry.axes
    if rules.divisor == _core.DIVISOR_FIXED:
        return _scalar(rules.fixed_divisor, device)
    if rules.divisor == _core.DIVISOR_WINDOW and not any(axis.adaptive for axis in axes):
        return _scalar(math.prod(axis.window for axis in axes), device)
    padded = rules.divisor == _core.DIVISOR_PADDED or rules.zero_padding
    if rules.empty != _core.EMPTY_SIGNED or not _slides(axes):
        return _count_taps(axes, device, padded)
    lengths = []
    for axis in axes:
        start = _starts(axis, device)
        low, high = (-axis.before, axis.input + axis.after) if padded else (0, axis.input)
        lengths.append((start + axis.window).clamp(max=high) - start.clamp(min=low))
    return _outer(lengths)


def _accumulate(planes: Tensor, geometry: Geometry) -> Tensor:
    rules, axes, device = geometry.rules, geometry.axes, planes.device
    is_norm, gaps = rules.reduction == _core.LP, _gaps(planes, geometry)
    if planes.is_floating_point() or is_norm:
        terms = planes.to(torch.promote_types(planes.dtype, torch.float32))
    else:
        terms = planes.long()
    if gaps is not None:
        terms = terms.masked_fill(gaps, 1)
    if is_norm:
        terms = (terms if rules.lp_signed else terms.abs()) ** rules.lp_order
    y = _sum_windows(terms if gaps is None else terms.masked_fill(gaps, 0), axes)

    real = _count_taps(axes, device, padded=False)
    missing = None if gaps is None else _sum_windows(gaps.long(), axes)
    if rules.reduction == _core.AVERAGE or (is_norm and rules.lp_mean):
        divisor = _divisor(geometry, device)
        if missing is not None and rules.divisor != _core.DIVISOR_FIXED:
            divisor = divisor - missing
        y = _divide(y, divisor, geometry)
        if rules.times_window:
            y = y * (math.prod(axis.window for axis in axes) if _slides(axes) else real)
    if is_norm:
        vanishes = (y == 0) & (rules.lp_order > 0)  # the root has no derivative there
        y = (y.masked_fill(vanishes, 1) ** (1 / rules.lp_order)).masked_fill(vanishes, 0)
    if rules.empty == _core.EMPTY_ZERO:
        y = y.masked_fill(real == 0, 0)
    y = y.to(geometry.output_dtype)
    if missing is None:
        return y
    filled = _count_taps(axes, device, padded=rules.zero_padding)
    return _put_gaps(y, (missing == filled) & (missing > 0), geometry)


def _divide(total: Tensor, divisor: Tensor, geometry: Geometry) -> Tensor:
    nothing = divisor == 0
    divisor = divisor.masked_fill(nothing, 1)
    if geometry.output_dtype.is_floating_point:
        total = total if total.is_floating_point() else total.float()
        return (total / divisor.to(total.dtype)).masked_fill(nothing, math.nan)
    sign, total, divisor = total.sign() * divisor.long().sign(), total.abs(), divisor.long().abs()
    quotient, twice_rest = total // divisor, 2 * (total % divisor)
    if geometry.rules.integer_average == _core.INTEGER_HALF_AWAY:
        quotient = quotient + (twice_rest >= divisor)
    elif geometry.rules.integer_average == _core.INTEGER_HALF_EVEN:
        quotient = quotient + (twice_rest + quotient % 2 > divisor)
    return sign * quotient
