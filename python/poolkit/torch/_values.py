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


def nearest_integer(value: float, dtype: torch.dtype) -> int:
    """A whole or infinite value, limited to what the type holds."""
    low, high = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    return int(min(max(value, low), high))


def _stored(value: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    if dtype.is_floating_point:
        return real_number(value, device).to(dtype)
    return torch.full((), nearest_integer(value, dtype), dtype=dtype, device=device)


def find_gaps(planes: Tensor, rules: Pooling) -> Tensor | None:
    """Which cells are gaps by their value, or None if neither a cell nor a window can be one."""
    skips_nan = rules.nan == _core.NAN_GAP and planes.is_floating_point()
    if rules.has_nodata:
        marked = planes == _stored(rules.nodata, planes.dtype, planes.device)
        return marked | planes.isnan() if skips_nan else marked
    if skips_nan:
        return planes.isnan()
    return torch.zeros_like(planes, dtype=torch.bool) if rules.min_count else None


def _padding_zeros(geometry: Geometry, device: torch.device) -> Tensor:
    axes, padded = geometry.axes, geometry.rules.zero_padding
    return _taps.count_taps(axes, device, padded) - _taps.count_taps(axes, device, padded=False)


def _stays_zero(geometry: Geometry, device: torch.device) -> Tensor:
    """The windows of only padding, if `empty` makes them 0."""
    rules = geometry.rules
    is_empty = _taps.count_taps(geometry.axes, device, rules.zero_padding) == 0
    applies = rules.empty == _core.EMPTY_ZERO and not rules.min_count
    return is_empty if applies else torch.zeros_like(is_empty)


def gap_windows(gaps: Tensor, geometry: Geometry) -> Tensor:
    """The windows that have too few real cells."""
    cells = _taps.sum_windows((~gaps).long(), geometry.axes) + _padding_zeros(geometry, gaps.device)
    return (cells < max(geometry.rules.min_count, 1)) & ~_stays_zero(geometry, gaps.device)


def finish(y: Tensor, gaps: Tensor | None, geometry: Geometry) -> Tensor:
    """The results, clamped and in the output's type, with a gap only where too few are real."""
    rules, dtype = geometry.rules, geometry.output_dtype
    y = _clamped(y, rules, dtype) if rules.clamp else y
    if gaps is None:
        return y.to(dtype)
    y, is_gap = y.to(dtype if dtype.is_floating_point else torch.int64), gap_windows(gaps, geometry)
    if not rules.has_nodata:
        return y.masked_fill(is_gap, math.nan if dtype.is_floating_point else 0).to(dtype)
    nodata = _stored(rules.nodata, y.dtype, y.device)
    moved = _stored(geometry.nodata_replacement, y.dtype, y.device)
    if dtype.is_floating_point:
        moved = moved + (y - y.detach()).nan_to_num()  # zeros that carry the gradient
    y = torch.where((y == nodata) & ~_stays_zero(geometry, y.device), moved, y)
    return torch.where(is_gap, nodata, y).to(dtype)


def _bounds(rules: Pooling, dtype: torch.dtype) -> tuple[float, float]:
    low, high = rules.clamp_min, rules.clamp_max
    if dtype.is_floating_point:
        return low, high
    low, high = (b if math.isinf(b) else f(b) for f, b in ((math.ceil, low), (math.floor, high)))
    return nearest_integer(low, dtype), nearest_integer(high, dtype)


def _clamped(y: Tensor, rules: Pooling, dtype: torch.dtype) -> Tensor:
    low, high = _bounds(rules, dtype)
    if not dtype.is_floating_point:
        return y.long().clamp(low, high)
    # A result at a bound keeps its gradient, which `clamp` denies it from PyTorch 2.16 on.
    y = widened(y)
    return y.masked_fill(y < float(low), float(low)).masked_fill(y > float(high), float(high))
