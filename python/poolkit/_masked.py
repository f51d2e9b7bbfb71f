"""Masked arrays: the engine reads the data and the mask in place, and masked cells are gaps."""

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
        if not is_float(dtype):  # a power of two stands for the greatest 64-bit integer
            return dtype.type(min(int(pooling.nodata), integer_limits(dtype)[1]))
        with np.errstate(over="ignore"):
            return dtype.type(float(pooling.nodata))
    return dtype.type(np.nan) if _nan_is_gap(pooling, dtype) else None


def _nan_is_gap(pooling: Pooling, dtype: np.dtype[Any]) -> bool:
    nodata_is_nan = pooling.has_nodata and math.isnan(pooling.nodata)
    is_uncounted = pooling.nan == _core.NAN_SKIP and pooling.min_count > 0
    return is_float(dtype) and (pooling.nan == _core.NAN_GAP or nodata_is_nan or is_uncounted)


def find_gaps(pooling: Pooling, x: Array) -> Array:
    """The cells that are masked, or are gaps by their value."""
    data, gaps = np.ma.getdata(x), np.ma.getmaskarray(x)
    if _nan_is_gap(pooling, x.dtype):
        gaps = gaps | np.isnan(data)
    if pooling.has_nodata:
        gaps = gaps | (data == gap_value(pooling, x.dtype))
    return gaps


def hide_others(x: Array, where: Array) -> Array:
    """`x` as a masked array, in which the cells that `where` does not select are masked too."""
    mask = np.ma.getmask(x)
    gaps = ~where if mask is np.ma.nomask else mask | ~where
    return _masked_like(x, np.ma.getdata(x), np.broadcast_to(gaps, x.shape))


def _split(pooling: Pooling, x: Array) -> tuple[Pooling, Array, Array | None]:
    """The pooling, the data and the mask to run with. A mask that changes nothing is left out."""
    data, mask = np.asarray(np.ma.getdata(x)), np.ma.getmask(x)
    if not (pooling.where or mask.any()):
        return pooling, data, None
    return pooling._replace(where=_core.WHERE_GAP), data, np.broadcast_to(mask, x.shape)


def narrow(values: Array, dtype: np.dtype[Any], saturate: bool) -> Array:
    """Integers that do not fit are an error, unless a clamp holds results within their type."""
    if not is_float(dtype):
        low, high = integer_limits(dtype)
        # NumPy 1 would clip int64 to the limits of uint64 in floats.
        limited = np.clip(values, low, min(high, 2**63 - 1) if values.dtype == np.int64 else high)
        if not saturate and (limited != values).any():
            raise Error(f"a result does not fit {dtype}")
        values = np.asarray(limited)
    with np.errstate(over="ignore"):
        return values.astype(dtype)


def _output_mask(pooling: Pooling, data: Array, mask: Array | None, threads: int) -> Array:
    """The windows that hold only gaps and ignored padding, or too few real cells."""
    empty = _core.EMPTY_ZERO if pooling.empty == _core.EMPTY_ZERO else _core.EMPTY_NATURAL
    gap = gap_value(pooling, data.dtype)
    zeros_count = pooling.zero_padding and not (pooling.reduction == _core.MODE and gap == 0)
    all_of = pooling.with_only(_core.MIN)._replace(
        zero_padding=zeros_count, empty=empty, min_count=pooling.min_count
    )
    if gap is None:
        gaps = np.zeros(data.shape, bool) if mask is None else mask
        counts = pooling.min_count > 0
        return _run.forward(all_of._replace(has_nodata=counts, nodata=1), gaps, threads).y
    # The least real cell is no gap, so this finds gaps by value with no array of the input's size.
    least = all_of._replace(
        nan=_core.NAN_GAP if _nan_is_gap(pooling, data.dtype) else _core.NAN_PROPAGATE,
        has_nodata=pooling.has_nodata,
        nodata=pooling.nodata,
        where=pooling.where,
    )
    y = _run.forward(least, data, threads, mask=mask).y
    is_gap = np.asarray(y == gap if gap == gap else np.isnan(y))
    # The 0 of a window of only padding is no gap.
    if gap == 0 and empty == _core.EMPTY_ZERO and not pooling.min_count:
        plane = [n if a in pooling.pooled_axes(data.ndim) else 1 for a, n in enumerate(data.shape)]
        is_gap &= _run.forward(all_of, np.ones(plane, bool), threads).y
    return is_gap


def _masked_like(x: Array, data: Array, mask: Array) -> Array:
    return _fill_values.masked(data, mask, _fill_values.fill_value_of(x))


def forward(pooling: Pooling, x: Array, threads: int, out: Array | None = None) -> Array:
    """For calls in which `x` or `out` is masked."""
    if out is not None:
        _layout.check_out(out, x, *_run.output_of(pooling, x))
        if not isinstance(out, np.ma.MaskedArray):
            raise Error("the input is a masked array, so out must be one too")
    pooling, data, mask = _split(pooling, x)
    values = _run.forward(pooling, data, threads, mask=mask).y
    y = _masked_like(x, values, _output_mask(pooling, data, mask, threads))
    if out is None:
        return y
    out[...] = y
    if _fill_values.is_default(out) and not _fill_values.is_default(y):
        out.fill_value = _fill_values.fill_value_of(y)
    return out


def forward_indices(pooling: Pooling, x: Array, threads: int) -> tuple[Array, Array]:
    pooling, data, mask = _split(pooling, x)
    y, indices = _run.forward_indices(pooling, data, threads, mask)
    return _masked_like(x, y, _output_mask(pooling, data, mask, threads)), indices


def backward(pooling: Pooling, x: Array, dy: Array, threads: int) -> Array:
    pooling, data, mask = _split(pooling, x)
    dx = _run.backward(pooling, data, dy, threads, mask)
    return _masked_like(x, dx, np.ma.getmaskarray(x).copy())


def zero_filled(array: Array) -> Array:
    return np.asarray(np.ma.filled(array, 0)) if type(array) is not np.ndarray else array
