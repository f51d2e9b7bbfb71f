"""Gaps and clamps in PyTorch's operators, exact in every type."""

import math

import torch
from torch import Tensor

from poolkit import _core
from poolkit._pooling import Pooling
from poolkit.torch import _taps
from poolkit.torch._geometry import Geometry


def _widest_float(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64  # it has no doubles


def widened(x: Tensor) -> Tensor:
    return x.to(_widest_float(x.device))


def real_number(value: float, device: torch.device) -> Tensor:
    return torch.full((), float(value), dtype=_widest_float(device), device=device)


def _nearest_integer(value: float, dtype: torch.dtype) -> int:
    """A whole or infinite value, limited to what the type holds."""
    low, high = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    return int(min(max(value, low), high))


def _stored(value: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    if dtype.is_floating_point:
        return real_number(value, device).to(dtype)
    return torch.full((), _nearest_integer(value, dtype), dtype=dtype, device=device)


def find_gaps(planes: Tensor, rules: Pooling) -> Tensor | None:
    """Which cells are gaps, or None if the layer has no gaps."""
    skips_nan = rules.nan == _core.NAN_GAP and planes.is_floating_point()
    if not rules.has_nodata:
        return planes.isnan() if skips_nan else None
    marked = planes == _stored(rules.nodata, planes.dtype, planes.device)
    return marked | planes.isnan() if skips_nan else marked


def finish(y: Tensor, gaps: Tensor | None, geometry: Geometry) -> Tensor:
    """The results, clamped and in the output's type, with a gap only where no cell is real."""
    rules, axes, dtype = geometry.rules, geometry.axes, geometry.output_dtype
    y = (_clamped(y, rules, dtype) if rules.clamp else y).to(dtype)
    if gaps is None:
        return y
    real = _taps.count_taps(axes, y.device, padded=False)
    has_zeros = _taps.count_taps(axes, y.device, padded=rules.zero_padding) > real
    stays_zero = (real == 0) & ~has_zeros & (rules.empty == _core.EMPTY_ZERO)
    is_gap = (_taps.sum_windows((~gaps).long(), axes) == 0) & ~has_zeros & ~stays_zero
    if not rules.has_nodata:
        return y.masked_fill(is_gap, math.nan)
    nodata = _stored(rules.nodata, dtype, y.device)
    moved = _neighbour(nodata, rules)
    if dtype.is_floating_point:
        moved = moved + (y - y.detach()).nan_to_num()  # zeros that carry the gradient
    y = torch.where((y == nodata) & ~stays_zero, moved, y)
    return torch.where(is_gap, nodata, y)


def _bounds(rules: Pooling, dtype: torch.dtype) -> tuple[float, float]:
    low, high = (rules.clamp_min, rules.clamp_max) if rules.clamp else (-math.inf, math.inf)
    if dtype.is_floating_point:
        return low, high
    low, high = (b if math.isinf(b) else f(b) for f, b in ((math.ceil, low), (math.floor, high)))
    return _nearest_integer(low, dtype), _nearest_integer(high, dtype)


def _clamped(y: Tensor, rules: Pooling, dtype: torch.dtype) -> Tensor:
    low, high = _bounds(rules, dtype)
    if not dtype.is_floating_point:
        return y.long().clamp(low, high)
    # A result at a bound keeps its gradient, which `clamp` denies it from PyTorch 2.16 on.
    y = widened(y)
    return y.masked_fill(y < float(low), float(low)).masked_fill(y > float(high), float(high))


def _neighbour(nodata: Tensor, rules: Pooling) -> Tensor:
    """The nearest other value inside the type and the clamp, and the upper one on a tie."""
    low, high = (_stored(b, nodata.dtype, nodata.device) for b in _bounds(rules, nodata.dtype))
    if not nodata.is_floating_point():
        number = nodata.long()
        return torch.where(number < high.long(), number + 1, number - 1).to(nodata.dtype)
    below, above = nodata.nextafter(low), nodata.nextafter(high)
    is_nearer = widened(nodata) - widened(below) < widened(above) - widened(nodata)
    return torch.where((low < nodata) & ((high <= nodata) | is_nearer), below, above)
