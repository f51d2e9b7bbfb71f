"""Turns the totals of whole bins into results: divides, takes roots, rounds, clamps, marks gaps."""

from typing import Any

import numpy as np

from poolkit import _core, _masked, _run
from poolkit._inputs import Array
from poolkit._pooling import Axis, Pooling


def reduce_runs(rule: Pooling, x: Array, axis: int, run: int) -> Array:
    """Has the engine reduce each `run` consecutive cells along an axis."""
    pooling = rule._replace(axes=(Axis(window=run),), trailing_axes=x.ndim - 1 - axis)
    return _run.forward(pooling, x, threads=1).y


def _plan_for_one_cell(pooling: Pooling, dtype: np.dtype[Any]) -> _core.Plan:
    axes = (Axis(sizing=_core.SIZE_WHOLE),)
    whole = pooling._replace(axes=axes, trailing_axes=0, skipped_axes=(0, 0))
    return _run.cached_plan(whole, dtype.name, (1,), None)


def _rounded_average(pooling: Pooling, sums: Array, counts: Array) -> Array:
    """Has the engine round the average of four small cells that stand in for each bin.

    Their average has the bin's sign, its floor is likewise odd or even, and its fraction is
    likewise 0, under, at or over a half.
    """
    is_fixed = pooling.divisor == _core.DIVISOR_FIXED
    divisors = np.array([int(pooling.fixed_divisor)], object) if is_fixed else counts
    if sums.dtype == np.uint64:  # NumPy would divide it by int64 in floats
        sums = sums.astype(np.int64 if sums.max(initial=0) < 2**63 else object)
    floors, twice_rest, whole = sums // divisors, 2 * abs(sums % divisors), abs(divisors)
    small = floors % 2 - 2 * (floors < 0)
    steps = (0, twice_rest > 0, twice_rest >= whole, twice_rest > whole)
    cells = np.stack([(small + step).astype(np.int8).ravel() for step in steps])
    average = Pooling(_core.AVERAGE, (), integer_average=pooling.integer_average)
    rounded: Array = floors + (reduce_runs(average, cells, 0, 4).reshape(sums.shape) - small)
    return rounded


def _float_result(
    pooling: Pooling, y: Array, scales: Array | None, counts: Array, areas: Array
) -> Array:
    y = y.astype(np.float64)
    with np.errstate(all="ignore"):
        if pooling.divides:
            y /= pooling.fixed_divisor if pooling.divisor == _core.DIVISOR_FIXED else counts
            y *= areas if pooling.times_window else 1
        y **= 1 / pooling.power
        return y if scales is None else y * scales


def _clamp(pooling: Pooling, y: Array) -> Array:
    low, high = pooling.clamp_min, pooling.clamp_max
    limits = Pooling(_core.MAX, (), clamp=True, clamp_min=low, clamp_max=high)
    return reduce_runs(limits, y, y.ndim - 1, 1) if pooling.clamp else y


def is_gap(pooling: Pooling, counts: Array) -> Array:
    """Which bins have too few real cells."""
    return counts < max(pooling.min_count, 1)


def from_totals(
    pooling: Pooling,
    input_dtype: np.dtype[Any],
    totals: Array,
    scales: Array | None,
    counts: Array,
    areas: Array,
) -> Array:
    """The arrays are those of a `Summary`."""
    plan = _plan_for_one_cell(pooling, input_dtype)
    dtype, divisors = np.dtype(plan.output_dtype), np.maximum(counts, 1)
    y = totals
    if _masked.is_float(dtype) and not pooling.is_extreme:
        y = _float_result(pooling, totals, scales, divisors, areas)
    elif pooling.divides:
        y = _rounded_average(pooling, totals, divisors)
    y = _clamp(pooling, _masked.narrow(y, dtype, saturate=pooling.clamp))
    gap = np.array(np.nan if _masked.is_float(dtype) else 0, dtype)
    if (nodata := _masked.gap_value(pooling, input_dtype)) is not None:
        gap = np.array(nodata).astype(dtype)
        if (clashes := y == gap).any():
            moved = plan.nodata_replacement
            y[clashes] = moved if _masked.is_float(dtype) else int(moved)
    np.copyto(y, gap, where=is_gap(pooling, counts))
    return y
