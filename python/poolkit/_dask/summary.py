"""What a part of a bin contributes to its result, and how the parts become that result.

The engine does every reduction over cells. `_results` takes the last step, which needs all parts.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from poolkit import _core, _fill_values, _masked, _results
from poolkit._core import Error
from poolkit._inputs import Array, as_array, is_masked
from poolkit._pooling import Pooling
from poolkit._results import reduce_runs

# Sums of powers between 2^-400 and 2^400 need no scale, however many of them are added.
_SAFE_EXPONENT = 400
_SUM = Pooling(_core.SUM, ())


@dataclass(frozen=True)
class Bins:
    """Runs of cells along one axis. A bin with no cell in this part is an empty run."""

    starts: Array
    stops: Array


class Totals(NamedTuple):
    """Extremes, or sums of cells or of their powers. Sums past 64 bits are Python integers."""

    values: Array
    scales: Array | None = None  # what the cells were divided by, to keep a sum within float64


@dataclass(frozen=True)
class Summary:
    totals: Totals
    counts: Array  # the cells that are not gaps; this and `areas` broadcast against the totals
    areas: Array  # all the cells
    empty_input: Array  # has the input's type and, if that is masked, its fill value

    def __sizeof__(self) -> int:
        """Lets Dask's scheduler weigh a summary."""
        arrays = (*self.totals, self.counts, self.areas)
        return sum(array.nbytes for array in arrays if array is not None)


def _identity(reduction: int, dtype: np.dtype[Any]) -> float:
    low, high = (-np.inf, np.inf) if _masked.is_float(dtype) else _masked.integer_limits(dtype)
    return {_core.MAX: low, _core.MIN: high}.get(reduction, 0)


def line_up(x: Array, axis: int, bins: Bins, filler: float) -> tuple[Array, int]:
    """Lays the bins end to end as runs of one length, which it also returns."""
    run = max(int((bins.stops - bins.starts).max()), 1)
    cells = bins.starts[:, None] + np.arange(run)
    spare = (cells >= bins.stops[:, None]).ravel()
    if spare.any() or not np.array_equal(cells.ravel(), np.arange(x.shape[axis])):
        x = np.take(x, cells.ravel(), axis, mode="clip")
        np.moveaxis(x, axis, 0)[spare] = filler
    return x, run


def _areas(bins: dict[int, Bins], rank: int) -> Array:
    lengths = functools.reduce(np.multiply.outer, [run.stops - run.starts for run in bins.values()])
    return np.expand_dims(lengths, [axis for axis in range(rank) if axis not in bins])


def _reduce_bins(rule: Pooling, x: Array, bins: dict[int, Bins]) -> Array:
    for axis, axis_bins in bins.items():
        x, run = line_up(x, axis, axis_bins, _identity(rule.reduction, x.dtype))
        x = reduce_runs(rule, x, axis, run)
    return x


def _reduce_exactly(reduce: Callable[[Array], Array], x: Array) -> Array:
    try:
        return reduce(x)
    except Error:  # a sum overflowed 64 bits, but the sums of the cells' halves will not
        x = x.astype(np.uint64 if x.dtype.kind == "u" else np.int64, copy=False)
        sums: Array = (reduce(x >> 32).astype(object) << 32) + reduce(x & 0xFFFFFFFF)
        return sums


@dataclass(frozen=True)
class Reduction:
    pooling: Pooling

    @property
    def _rule(self) -> Pooling:
        """How totals combine. Gaps hold its identity by then."""
        pooling = self.pooling
        nan = _core.NAN_SKIP if pooling.nan == _core.NAN_SKIP else _core.NAN_PROPAGATE
        if pooling.is_extreme:
            return Pooling(pooling.reduction, (), nan=nan)
        if pooling.reduction == _core.LP and not pooling.sums_powers:
            return Pooling(_core.MAX if pooling.lp_order > 0 else _core.MIN, (), nan=nan)
        return _SUM

    def _bases(self, x: Array) -> Array:
        """The cells as they are compared, or raised and added."""
        pooling = self.pooling
        if pooling.reduction == _core.LP:
            x = x.astype(np.float64, copy=False)
            return x if pooling.lp_signed and pooling.sums_powers else abs(x)
        if pooling.is_extreme or not _masked.is_float(x.dtype):
            return x
        return x.astype(np.float64, copy=False)

    def _terms(self, bases: Array, gaps: Array) -> Array:
        terms = bases if self.pooling.power == 1 else bases**self.pooling.power
        identity = terms.dtype.type(_identity(self._rule.reduction, terms.dtype))
        return np.where(gaps, identity, terms) if gaps.any() else terms

    def _needs_scales(self, totals: Array) -> bool:
        if self._rule != _SUM or totals.dtype != np.float64:
            return False
        least = 0 if self.pooling.power == 1 else 2.0**-_SAFE_EXPONENT
        return not ((abs(totals) >= least) & (abs(totals) <= 2.0**_SAFE_EXPONENT)).all()

    def _add_scaled(self, sums: Array, scales: Array, axis: int, run: int) -> tuple[Array, Array]:
        """Each run takes the scale of its greatest term."""
        power, counted = self.pooling.power, sums != 0
        rule = Pooling(_core.MAX if power > 0 else _core.MIN, ())
        scales = np.where(counted, scales, _identity(rule.reduction, scales.dtype))
        common = reduce_runs(rule, scales, axis, run)
        common[np.isinf(common)] = 1
        terms = np.where(counted, sums * (scales / np.repeat(common, run, axis)) ** power, 0)
        return reduce_runs(_SUM, terms, axis, run), common

    def _sum_with_scales(self, bases: Array, gaps: Array, bins: dict[int, Bins]) -> Totals:
        limits = np.finfo(np.float64)
        sizes = np.clip(abs(bases), limits.smallest_subnormal, limits.max)
        scales = np.where(abs(np.log2(sizes) * self.pooling.power) > _SAFE_EXPONENT, sizes, 1)
        sums = self._terms(bases / scales, gaps)
        for axis, axis_bins in bins.items():
            sums, run = line_up(sums, axis, axis_bins, 0)
            sums, scales = self._add_scaled(sums, line_up(scales, axis, axis_bins, 1)[0], axis, run)
        return Totals(sums, scales)

    def summarize(self, chunk: object, cells: tuple[slice, ...], bins: Sequence[Bins]) -> Summary:
        x = as_array(chunk, "a chunk")[cells]
        numbered = dict(zip(self.pooling.pooled_axes(x.ndim), bins, strict=True))
        counts = areas = _areas(numbered, x.ndim)
        with np.errstate(all="ignore"):
            bases, gaps = self._bases(np.ma.getdata(x)), _masked.find_gaps(self.pooling, x)
            reduce = functools.partial(_reduce_bins, self._rule, bins=numbered)
            totals = Totals(_reduce_exactly(reduce, self._terms(bases, gaps)))
            if self._needs_scales(totals.values):
                totals = self._sum_with_scales(bases, gaps, numbered)
        if gaps.any():
            counts = areas - _reduce_bins(_SUM, gaps, numbered)
        return Summary(totals, counts, areas, _fill_values.serializable(x[:0].copy()))

    def _merge_totals(self, parts: Sequence[Totals]) -> Totals:
        count, shape = len(parts), parts[0].values.shape
        values = np.stack([part.values.ravel() for part in parts])
        if values.dtype == object:
            return Totals(values.sum(axis=0).reshape(shape))
        if all(part.scales is None for part in parts):
            reduce = functools.partial(reduce_runs, self._rule, axis=0, run=count)
            return Totals(_reduce_exactly(reduce, values).reshape(shape))
        scales = np.stack(
            [np.ones(shape) if part.scales is None else part.scales for part in parts]
        )
        with np.errstate(all="ignore"):
            merged = self._add_scaled(values, scales.reshape(values.shape), 0, count)
        return Totals(*(array.reshape(shape) for array in merged))

    def merge(self, *parts: Summary) -> Summary:
        return Summary(
            self._merge_totals([part.totals for part in parts]),
            functools.reduce(np.add, [part.counts for part in parts]),
            functools.reduce(np.add, [part.areas for part in parts]),
            max([part.empty_input for part in parts], key=_fill_values.precedence),
        )

    def finish(self, summary: Summary) -> Array:
        x, counts = summary.empty_input, summary.counts
        y = _results.from_totals(self.pooling, x.dtype, *summary.totals, counts, summary.areas)
        if not is_masked(x):
            return y
        gaps = np.broadcast_to(_results.is_gap(self.pooling, counts), y.shape).copy()
        return _fill_values.masked(y, gaps, _fill_values.fill_value_of(x))
