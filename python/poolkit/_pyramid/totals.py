"""Each window's sum and count of real cells, from which coarser averages follow unrounded.

A sum is `high * unit + low`, so that it cannot overflow. Totals are one structured array, which
can be cut and joined like any other.
"""

import functools
from typing import Any

import numpy as np

from poolkit import _fill_values, _masked, _results
from poolkit._inputs import Array, is_masked
from poolkit._pyramid.rule import Rule, Window

_INTEGER_UNIT_BITS = 32
_LOW_BITS = (1 << _INTEGER_UNIT_BITS) - 1
_FLOAT_UNIT = 2.0**64
_SAFE_FLOAT = 2.0**900  # any number of smaller sums can be added

# What the base was. Only its chunks can tell: Dask does not always know that they are masked.
_PLAIN, _MASKED, _MASKED_WITH_FILL_VALUE = range(3)


def _add(rule: Rule, window: Window, x: Array, threads: int) -> Array:
    return Rule("sum", rule.factors, {"rounding": "ceil"}).pool(window, x, threads)


def _pack(high: Array | int, low: Array, count: Array, base: int, fill: Any) -> Array:
    if low.dtype.kind == "i":
        high, low = high + (low >> _INTEGER_UNIT_BITS), low & _LOW_BITS
    fields = {"high": high, "low": low, "count": count, "fill": fill, "base": base}
    types = [low.dtype, low.dtype, np.int64, low.dtype, np.uint8]
    totals = np.empty(low.shape, list(zip(fields, types, strict=True)))
    for name, values in fields.items():
        totals[name] = values
    return totals


def _base_of(totals: Array) -> tuple[int, Any]:
    first = totals.flat[totals["base"].argmax()] if totals.size else np.zeros((), totals.dtype)
    return int(first["base"]), first["fill"]


def _areas(shape: tuple[int, ...], window: Window) -> Array:
    lengths = [np.minimum(n - np.arange(0, n, w), w) for n, w in zip(shape, window, strict=True)]
    return functools.reduce(np.multiply.outer, lengths)


def _integer_sums(rule: Rule, window: Window, x: Array, threads: int) -> tuple[Array | int, Array]:
    if x.itemsize < 8:
        return 0, _add(rule, window, x, threads).astype(np.int64)
    halves = x >> _INTEGER_UNIT_BITS, x & _LOW_BITS
    high, low = (_add(rule, window, half.view(np.int64), threads) for half in halves)
    return high, low


def _float_sums(rule: Rule, window: Window, x: Array, threads: int) -> tuple[Array | int, Array]:
    x = x.astype(np.float32) if x.itemsize < 4 else x
    low = _add(rule, window, x, threads).astype(np.float64)
    if (safe := abs(low) < _SAFE_FLOAT).all():
        return 0, low
    in_units = Rule("avg", rule.factors, {"rounding": "ceil", "divisor": _FLOAT_UNIT})
    return np.where(safe, 0, in_units.pool(window, x, threads)), np.where(safe, low, 0)


def of(rule: Rule, window: Window, x: Array, threads: int) -> Array:
    """The totals of a tile of the base."""
    pooling = rule.layer(window)._pooling_of(x)
    cells, count = np.asarray(np.ma.getdata(x)), _areas(x.shape, window)
    if is_masked(x) or _masked.gap_value(pooling, x.dtype) is not None:
        real = ~_masked.find_gaps(pooling, x)
        count = _add(rule, window, real, threads)
        # Clearing a gap's bits is several times faster than choosing between it and zero.
        cells = (cells.view(f"u{x.itemsize}") * real).view(x.dtype)
    sums = _float_sums if _masked.is_float(x.dtype) else _integer_sums
    high, low = sums(rule, window, cells, threads)
    if (fill := _fill_values.fill_value_of(x)) is None:
        return _pack(high, low, count, _MASKED if is_masked(x) else _PLAIN, 0)
    return _pack(high, low, count, _MASKED_WITH_FILL_VALUE, np.array(fill).astype(low.dtype))


def coarsen(rule: Rule, totals: Array, threads: int) -> Array:
    """The next level's totals."""
    high, low, count = (
        _add(rule, rule.factors, totals[name], threads) for name in ("high", "low", "count")
    )
    return _pack(high, low, count, *_base_of(totals))


def finish(rule: Rule, dtype: np.dtype[Any], totals: Array, threads: int) -> Array:
    """The level that these totals give, for a base of this type."""
    high, low, count, scales = totals["high"], totals["low"], totals["count"], None
    if _masked.is_float(dtype):
        scales = np.where(high == 0, 1, _FLOAT_UNIT)
        sums = high + low / scales
    else:
        fits = abs(high).max(initial=0) < 1 << (62 - _INTEGER_UNIT_BITS)
        sums = (high.astype(np.int64 if fits else object) << _INTEGER_UNIT_BITS) + low
    pooling = rule.layer(rule.factors)._pooling_of(np.empty((1,) * totals.ndim, dtype))
    level = _results.from_totals(pooling, dtype, sums, scales, count, count)
    base, fill = _base_of(totals)
    if base == _PLAIN:
        return level
    fill_value = None if base == _MASKED else np.array(fill).astype(dtype)
    return _fill_values.masked(level, count == 0, fill_value)
