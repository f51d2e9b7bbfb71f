"""Turns the totals of whole bins into results: divides, takes roots, rounds, clamps, marks gaps."""

from typing import Any

import numpy as np

from poolkit import _core, _masked, _run
from poolkit._inputs import Array
from poolkit._pooling import Axis, Pooling

_INT64 = np.dtype(np.int64)


def reduce_runs(rule: Pooling, x: Array, axis: int, run: int) -> Array:
    """Has the engine reduce each `run` consecutive cells along an axis."""
    pooling = rule._replace(axes=(Axis(window=run),), trailing_axes=x.ndim - 1 - axis)
    return _run.forward(pooling, x, threads=1).y


def _output_dtype(pooling: Pooling, input_dtype: np.dtype[Any]) -> np.dtype[Any]:
    whole = pooling._replace(axes=(Axis(sizing=_core.SIZE_WHOLE),), trailing_axes=0)
    return np.dtype(_core.pooling_output(whole, input_dtype.name, (1,))[0])


def _rounded_average(pooling: Pooling, sums: Array, counts: Array) -> Array:
    """Has the engine round the average of four cells that stand in for each bin.

    Their average has the bin's floor, and its fraction is likewise 0, under, at or over a half.
    """
    is_fixed = pooling.divisor == _core.DIVISOR_FIXED
    divisors = np.array([int(pooling.fixed_divisor)], object) if is_fixed else counts
    floors, twice_rest, whole = sums // divisors, 2 * abs(sums % divisors), abs(divisors)
    steps = (0, twice_rest > 0, twice_rest >= whole, twice_rest > whole)
    cells = np.stack([(floors + step).ravel() for step in steps])
    average = Pooling(_core.AVERAGE, (), integer_average=pooling.integer_average)
    return reduce_runs(average, _masked.narrow(cells, _INT64, pooling.clamp), 0, 4).reshape(
        sums.shape
    )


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


def _nearest_other_value(pooling: Pooling, nodata: Array) -> Any:
    """Upward on a tie, and within the type and the clamp. `nodata` is one cell of the output."""
    value, dtype = nodata.item(), nodata.dtype
    if _masked.is_float(dtype):
        with np.errstate(over="ignore"):
            others = np.nextafter(nodata, np.array([np.inf, -np.inf], dtype))
    else:
        others = _masked.narrow(np.array([value + 1, value - 1], object), dtype, saturate=True)
    allowed = others[(others != nodata) & (_clamp(pooling, others) == others)]
    return min(allowed, key=lambda other: abs(other.item() - value), default=value)


def from_totals(
    pooling: Pooling,
    input_dtype: np.dtype[Any],
    totals: Array,
    scales: Array | None,
    counts: Array,
    areas: Array,
) -> Array:
    """The arrays are those of a `Summary`."""
    dtype, divisors = _output_dtype(pooling, input_dtype), np.maximum(counts, 1)
    y = totals
    if _masked.is_float(dtype) and not pooling.is_extreme:
        y = _float_result(pooling, totals, scales, divisors, areas)
    elif pooling.divides:
        y = _rounded_average(pooling, totals, divisors)
    y = _clamp(pooling, _masked.narrow(y, dtype, saturate=pooling.clamp))
    if (gap := _masked.gap_value(pooling, input_dtype)) is not None:
        nodata = np.array([gap]).astype(dtype)
        if (clashes := y == nodata).any():
            y[clashes] = _nearest_other_value(pooling, nodata)
        np.copyto(y, nodata, where=counts == 0)
    return y
