"""Runs a pooling on plain NumPy arrays. A `mask` has x's shape, and `pooling.where` its meaning."""

import functools
from typing import Any, NamedTuple

import numpy as np

from poolkit import _layout
from poolkit._core import Error, Plan, address, pooling_output
from poolkit._inputs import Array
from poolkit._pooling import Pooling

_INDEX_TYPE = np.dtype(np.int64)
_OWN_EXECUTOR = 0
_NOTHING_SAVED = 0

cached_plan = functools.lru_cache(maxsize=256)(Plan)


def _plan(pooling: Pooling, x: Array, output_strides: tuple[int, ...] | None = None) -> Plan:
    name, strides = _layout.name_of(x.dtype), _layout.strides_of(x)
    return cached_plan(pooling, name, x.shape, strides, output_strides)


def _with_mask(pooling: Pooling, mask: Array | None) -> tuple[Pooling, int]:
    """The pooling that reads the mask in place, and the mask's address."""
    if mask is None:
        return pooling, 0
    return pooling._replace(where_strides=mask.strides), address(mask)


def output_of(pooling: Pooling, x: Array) -> tuple[tuple[int, ...], np.dtype[Any]]:
    name, shape = pooling_output(pooling, x.dtype.name, x.shape)
    return shape, np.dtype(name)


def _allocate_output(plan: Plan, dtype: np.dtype[Any] | None = None) -> Array:
    dtype = np.dtype(plan.output_dtype) if dtype is None else dtype
    return _layout.allocate(plan.output_shape, dtype, plan.output_strides)


def _like_output(plan: Plan, array: Array, dtype: np.dtype[Any], role: str) -> Array:
    if array.shape != plan.output_shape:
        raise Error(f"{role} has shape {array.shape}, but the output has shape {plan.output_shape}")
    through = np.float64 if dtype.name == "bfloat16" else dtype  # its casting rules are its own
    if not np.can_cast(array.dtype, through, "same_kind") and not (
        array.dtype.name == "bfloat16" and dtype.kind == "f"
    ):
        raise Error(f"{role} has type {array.dtype}, which does not convert to {dtype}")
    return _layout.conform(array, dtype, plan.output_strides)


class Result(NamedTuple):
    y: Array
    direct_plan: Plan | None  # set if the plan ran on the caller's own arrays, with no copy


def forward(
    pooling: Pooling, x: Array, threads: int, out: Array | None = None, mask: Array | None = None
) -> Result:
    if (order := _layout.faster_order(x, pooling)) is not None:
        return Result(_forward_transposed(order, pooling, x, threads, out, mask), None)
    pooling, where = _with_mask(pooling, mask)
    source = _layout.for_reading(x, pooling)
    plan = _plan(pooling, source)
    target = None
    if out is not None:
        _layout.check_out(out, x, plan.output_shape, np.dtype(plan.output_dtype))
        is_apart = mask is None or not _layout.overlap(mask, out)
        if is_apart and _layout.can_write_directly(out, plan.output_strides):
            plan, target = _plan(pooling, source, _layout.strides_of(out)), out
    if target is None:
        target = _allocate_output(plan)
    plan.forward(address(source), address(target), threads, _OWN_EXECUTOR, where)
    if out is None or out is target:
        return Result(target, plan if source is x and mask is None else None)
    out[...] = target
    return Result(out, None)


def _forward_transposed(
    order: list[int],
    pooling: Pooling,
    x: Array,
    threads: int,
    out: Array | None,
    mask: Array | None,
) -> Array:
    dropped = pooling.dropped_axes(x.ndim)
    back = np.argsort([axis for axis in order if axis not in dropped])
    target = None
    if out is not None:
        _layout.check_out(out, x, *output_of(pooling, x))
        target = out.transpose(np.argsort(back))
    mask = None if mask is None else mask.transpose(order)
    y = forward(pooling.transposed(order), x.transpose(order), threads, target, mask).y
    return y.transpose(back) if out is None else out


def forward_indices(
    pooling: Pooling, x: Array, threads: int, mask: Array | None = None
) -> tuple[Array, Array]:
    pooling, where = _with_mask(pooling, mask)
    x = _layout.for_reading(x, pooling)
    plan = _plan(pooling, x)
    y, indices = _allocate_output(plan), _allocate_output(plan, _INDEX_TYPE)
    plan.forward_indices(address(x), address(y), address(indices), threads, _OWN_EXECUTOR, where)
    return y, indices


def backward(
    pooling: Pooling, x: Array, dy: Array, threads: int, mask: Array | None = None
) -> Array:
    if x.dtype.kind in "biu":
        raise Error(f"the input is {x.dtype.name}, which has no gradient; use floats")
    pooling, where = _with_mask(pooling, mask)
    x = _layout.packed(_layout.for_reading(x, pooling))
    plan = _plan(pooling, x)
    dy = _like_output(plan, dy, x.dtype, "dy")
    dx = _layout.allocate(x.shape, x.dtype, _layout.strides_of(x))
    arrays = address(x), _NOTHING_SAVED, address(dy), address(dx)
    plan.backward(*arrays, threads, _OWN_EXECUTOR, where)
    return dx


def unpool(pooling: Pooling, y: Array, indices: Array, shape: tuple[int, ...]) -> Array:
    unplaced, indices = np.ma.getmask(indices), np.ma.filled(indices, 0)
    if indices.dtype.kind not in "iu" and indices.size > 0:
        raise Error(f"indices has type {indices.dtype}; it must hold integers")
    if indices.dtype.kind == "u" and (largest := int(indices.max(initial=0))) >= 2**63:
        raise Error(f"index {largest} is outside the cells that it numbers")
    if np.any(unplaced):
        indices = np.where(unplaced, -1, indices.astype(_INDEX_TYPE))
    x = np.empty(shape, y.dtype.newbyteorder("="))
    plan = _plan(pooling, x)
    y = _like_output(plan, y, x.dtype, "y")
    indices = _like_output(plan, indices.astype(_INDEX_TYPE, copy=False), _INDEX_TYPE, "indices")
    plan.unpool(address(y), address(indices), address(x))
    return x
