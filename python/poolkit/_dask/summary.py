"""What a part of a bin contributes to its result, and how the parts become that result.

The engine does every reduction over cells. Only the last step, a division or a root for each
output, is taken here, because it needs the totals of all parts.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from poolkit import _core, _masked, _run
from poolkit._core import Error
from poolkit._inputs import Array, as_array, is_masked
from poolkit._pooling import Axis, Pooling


@dataclass(frozen=True)
class Bins:
    """Runs of cells along one axis. A bin with no cell in this part is an empty run."""

    starts: Array
    stops: Array


@dataclass(frozen=True)
class Summary:
    totals: Array  # the extreme, or the sum of the cells or their powers
    counts: Array  # the cells that are not gaps; this and `areas` broadcast against `totals`
    areas: Array  # all the cells
    input_dtype: np.dtype[Any]
    masked: bool

    def __sizeof__(self) -> int:
        """Lets Dask's scheduler weigh a summary."""
        return self.totals.nbytes + self.counts.nbytes + self.areas.nbytes


def _identity(reduction: int, dtype: np.dtype[Any]) -> float:
    low, high = (-np.inf, np.inf) if _masked.is_float(dtype) else _masked.integer_limits(dtype)
    return {_core.MAX: low, _core.MIN: high}.get(reduction, 0)


def _reduce_runs(rule: Pooling, x: Array, axis: int, run: int) -> Array:
    """Reduces each `run` consecutive cells along an axis."""
    pooling = rule._replace(axes=(Axis(window=run),), trailing_axes=x.ndim - 1 - axis)
    return _run.forward(pooling, x, threads=1).y


def _reduce_bins(rule: Pooling, x: Array, axes: range, all_bins: Sequence[Bins]) -> Array:
    """One axis at a time: lines the bins up as runs of one length, and has the engine pool them."""
    for axis, bins in zip(axes, all_bins, strict=True):
        run = max(int((bins.stops - bins.starts).max()), 1)
        cells = bins.starts[:, None] + np.arange(run)
        spare = (cells >= bins.stops[:, None]).ravel()
        if spare.any() or not np.array_equal(cells.ravel(), np.arange(x.shape[axis])):
            x = np.take(x, cells.ravel(), axis, mode="clip")
            np.moveaxis(x, axis, 0)[spare] = _identity(rule.reduction, x.dtype)
        x = _reduce_runs(rule, x, axis, run)
    return x


def _divide_and_round(totals: Array, divisors: Array, rule: int) -> Array:
    negative = (totals < 0) != (divisors < 0)
    divisors = np.abs(divisors).astype(np.uint64)
    quotients, remainders = np.divmod(np.abs(totals).astype(np.uint64), divisors)
    if rule == _core.INTEGER_HALF_AWAY:
        quotients += 2 * remainders >= divisors
    elif rule == _core.INTEGER_HALF_EVEN:
        quotients += 2 * remainders + quotients % 2 > divisors
    signed: Array = quotients.astype(np.int64)
    return np.where(negative, -signed, signed)


@dataclass(frozen=True)
class Reduction:
    pooling: Pooling

    @property
    def _rule(self) -> Pooling:
        """How totals combine. Gaps hold its identity by then."""
        pooling = self.pooling
        nan = _core.NAN_SKIP if pooling.nan == _core.NAN_SKIP else 0
        if pooling.is_extreme:
            return Pooling(pooling.reduction, (), nan=nan)
        if pooling.reduction == _core.LP and not pooling.sums_powers:
            return Pooling(_core.MAX if pooling.lp_order > 0 else _core.MIN, (), nan=nan)
        return Pooling(_core.SUM, ())

    def _output_dtype(self, input_dtype: np.dtype[Any]) -> np.dtype[Any]:
        whole = self.pooling._replace(axes=(Axis(sizing=_core.SIZE_WHOLE),), trailing_axes=0)
        return np.dtype(_core.pooling_output(whole, input_dtype.name, (1,))[0])

    def _terms(self, x: Array) -> Array:
        pooling = self.pooling
        if pooling.is_extreme or not _masked.is_float(self._output_dtype(x.dtype)):
            return x
        terms = x.astype(np.float64, copy=False)
        if pooling.reduction != _core.LP:
            return terms
        if not pooling.sums_powers:
            return abs(terms)
        with np.errstate(all="ignore"):
            powers: Array = (terms if pooling.lp_signed else abs(terms)) ** (pooling.lp_order or 2)
        return powers

    def summarize(self, chunk: object, cells: tuple[slice, ...], bins: Sequence[Bins]) -> Summary:
        x = as_array(chunk, "a chunk")[cells]
        axes = self.pooling.pooled_axes(x.ndim)
        lengths = functools.reduce(np.multiply.outer, [axis.stops - axis.starts for axis in bins])
        counts = areas = lengths.reshape(lengths.shape + (1,) * self.pooling.trailing_axes)
        terms, gaps = self._terms(np.ma.getdata(x)), _masked.find_gaps(self.pooling, x)
        if gaps.any():
            terms = np.where(
                gaps, terms.dtype.type(_identity(self._rule.reduction, terms.dtype)), terms
            )
            counts = areas - _reduce_bins(Pooling(_core.SUM, ()), gaps, axes, bins)
        totals = _reduce_bins(self._rule, terms, axes, bins)
        return Summary(totals, counts, areas, x.dtype, is_masked(x))

    def merge(self, *parts: Summary) -> Summary:
        stacked = np.stack([part.totals.ravel() for part in parts])
        return Summary(
            _reduce_runs(self._rule, stacked, 0, len(parts)).reshape(parts[0].totals.shape),
            functools.reduce(np.add, [part.counts for part in parts]),
            functools.reduce(np.add, [part.areas for part in parts]),
            parts[0].input_dtype,
            any(part.masked for part in parts),
        )

    def _divide(self, summary: Summary) -> Array:
        pooling, totals = self.pooling, summary.totals
        is_fixed = pooling.divisor == _core.DIVISOR_FIXED
        divisors = np.array(pooling.fixed_divisor) if is_fixed else np.maximum(summary.counts, 1)
        if not _masked.is_float(totals.dtype):
            return _divide_and_round(totals, divisors, pooling.integer_average)
        averages: Array = totals / divisors * (summary.areas if pooling.times_window else 1)
        return averages

    def _clamp(self, y: Array) -> Array:
        pooling = self.pooling
        limits = Pooling(
            _core.MAX, (), clamp=True, clamp_min=pooling.clamp_min, clamp_max=pooling.clamp_max
        )
        return _reduce_runs(limits, y, y.ndim - 1, 1) if pooling.clamp else y

    def finish(self, summary: Summary) -> Array:
        pooling, y = self.pooling, summary.totals
        dtype = self._output_dtype(summary.input_dtype)
        with np.errstate(all="ignore"):
            if pooling.divides:
                y = self._divide(summary)
            if pooling.sums_powers:
                y = y ** (1 / (pooling.lp_order or 2))
            y = self._clamp(y)
            result = y.astype(dtype)
        if not _masked.is_float(dtype) and (result != y).any():
            raise Error(f"a result does not fit {dtype}")
        gaps = np.broadcast_to(summary.counts == 0, y.shape)
        if (gap := _masked.gap_value(pooling, summary.input_dtype)) is not None:
            result[gaps] = gap
        return np.ma.MaskedArray(result, gaps.copy()) if summary.masked else result
