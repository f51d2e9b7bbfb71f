"""Masked arrays: each masked cell is given a value that the pooling treats as a gap."""

import math
from typing import Any

import numpy as np

from poolkit import _core, _fill_values, _layout, _run
from poolkit._core import Error
from poolkit._inputs import Array
from poolkit._pooling import Pooling


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind not in "biu"  # bfloat16's kind is not "f"


def integer_limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def gap_value(pooling: Pooling, dtype: np.dtype[Any]) -> Any | None:
    """A value that already is a gap to this pooling, if there is one."""
    if pooling.has_nodata and not math.isnan(pooling.nodata):
        if not is_float(dtype):  # 2^63 stands for the greatest int64
            return dtype.type(min(int(pooling.nodata), integer_limits(dtype)[1]))
        with np.errstate(over="ignore"):
            return dtype.type(float(pooling.nodata))
    return dtype.type(np.nan) if _nan_is_gap(pooling, dtype) else None


def _nan_is_gap(pooling: Pooling, dtype: np.dtype[Any]) -> bool:
    nodata_is_nan = pooling.has_nodata and math.isnan(pooling.nodata)
    return is_float(dtype) and (pooling.nan == _core.NAN_GAP or nodata_is_nan)


def find_gaps(pooling: Pooling, x: Array) -> Array:
    """The cells that are masked, or are gaps by their value."""
    data, gaps = np.ma.getdata(x), np.ma.getmaskarray(x)
    if _nan_is_gap(pooling, x.dtype):
        gaps = gaps | np.isnan(data)
    if pooling.has_nodata:
        gaps = gaps | (data == gap_value(pooling, x.dtype))
    return gaps


def _find_unused_value(values: Array) -> tuple[np.dtype[Any], float]:
    """A value that no cell holds, and a type that holds it and them: a wider one if need be."""
    dtype = values.dtype.newbyteorder("=")
    low, high = (-60000, 60000) if is_float(dtype) else integer_limits(dtype)
    for candidate in (low, high):
        if not (values == dtype.type(candidate)).any():
            return dtype, candidate
    if dtype.itemsize == 8:
        return dtype, np.setdiff1d(np.arange(values.size + 1, dtype=dtype), values)[0].item()
    if is_float(dtype):
        return np.dtype(np.float64), -1e300
    return np.dtype(f"i{2 * dtype.itemsize}"), high + 1


def _fill(pooling: Pooling, x: Array) -> tuple[Pooling, Array]:
    """A plain array and a pooling that sees gaps in it just where `x` has them."""
    data, mask = np.asarray(np.ma.getdata(x)), np.ma.getmaskarray(x)
    if not mask.any():
        return pooling, data
    dtype, filler = x.dtype, gap_value(pooling, x.dtype)
    if filler is None and is_float(dtype) and not (np.isnan(data) & ~mask).any():
        pooling, filler = pooling._replace(nan=_core.NAN_GAP), np.nan
    elif filler is None:
        dtype, filler = _find_unused_value(data[~mask])
        pooling = pooling._replace(has_nodata=True, nodata=filler, keep_nodata_results=True)
    filled = data.astype(dtype)
    filled[mask] = filler
    return pooling, filled


def narrow(values: Array, dtype: np.dtype[Any], saturate: bool) -> Array:
    """Integers that do not fit are an error, unless a clamp holds results within their type."""
    if not is_float(dtype):
        limited = np.clip(values, *integer_limits(dtype))
        if not saturate and (limited != values).any():
            raise Error(f"a result does not fit {dtype}")
        values = np.asarray(limited)
    with np.errstate(over="ignore"):
        return values.astype(dtype)


def _output_of(pooling: Pooling, x: Array) -> tuple[tuple[int, ...], np.dtype[Any]]:
    name, shape = _core.pooling_output(pooling, x.dtype.name, x.shape)
    return shape, np.dtype(name)


def _mask_output(pooling: Pooling, x: Array, y: Array, threads: int) -> Array:
    """Masks the windows that hold only gaps and ignored padding, and undoes any widening."""
    empty = _core.EMPTY_ZERO if pooling.empty == _core.EMPTY_ZERO else _core.EMPTY_NATURAL
    all_of = Pooling(_core.MIN, pooling.axes, pooling.trailing_axes, pooling.zero_padding, empty)
    mask = _run.forward(all_of, find_gaps(pooling, x), threads).y
    _, dtype = _output_of(pooling, x)
    if y.dtype != dtype:
        y[mask] = 0
        y = narrow(y, dtype, saturate=pooling.clamp)
    return _fill_values.masked(y, mask, _fill_values.fill_value_of(x))


def forward(pooling: Pooling, x: Array, threads: int, out: Array | None = None) -> Array:
    """For calls in which `x` or `out` is masked."""
    shape, dtype = _output_of(pooling, x)
    if out is not None:
        _layout.check_out(out, x, shape, dtype)
        if not isinstance(out, np.ma.MaskedArray):
            raise Error("the input is a masked array, so out must be one too")
    y = _mask_output(pooling, x, _run.forward(*_fill(pooling, x), threads).y, threads)
    if out is None:
        return y
    out[...] = y
    if _fill_values.is_default(out) and not _fill_values.is_default(y):
        out.fill_value = _fill_values.fill_value_of(y)
    return out


def forward_indices(pooling: Pooling, x: Array, threads: int) -> tuple[Array, Array]:
    y, indices = _run.forward_indices(*_fill(pooling, x), threads)
    return _mask_output(pooling, x, y, threads), indices


def backward(pooling: Pooling, x: Array, dy: Array, threads: int) -> Array:
    dx = _run.backward(*_fill(pooling, x), dy, threads)
    dx = dx.astype(x.dtype.newbyteorder("="), copy=False)
    return _fill_values.masked(dx, np.ma.getmaskarray(x).copy(), _fill_values.fill_value_of(x))


def zero_filled(array: Array) -> Array:
    return np.asarray(np.ma.filled(array, 0)) if type(array) is not np.ndarray else array
