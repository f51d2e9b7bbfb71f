"""Which arrays the engine can use in place, and copies for the others."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from poolkit._core import Error
from poolkit._inputs import Array
from poolkit._pooling import Pooling

# Bounds NumPy's exact test for overlap, whose worst case is exponential.
_OVERLAP_EFFORT = 100_000


@functools.lru_cache(maxsize=64)
def name_of(dtype: np.dtype[Any]) -> str:
    """`dtype.name`, which NumPy takes microseconds to work out."""
    return dtype.name


def strides_of(array: Array) -> tuple[int, ...]:
    """In elements."""
    size = array.itemsize
    return tuple([stride // size for stride in array.strides])


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any], strides: tuple[int, ...]) -> Array:
    return np.ndarray(shape, dtype, strides=[stride * dtype.itemsize for stride in strides])


def is_addressable(array: Array) -> bool:
    return array.flags.aligned and array.dtype.isnative


def long_axes(shape: tuple[int, ...], strides: tuple[int, ...]) -> dict[int, int]:
    """The strides of the axes that are longer than 1."""
    return {axis: stride for axis, stride in enumerate(strides) if shape[axis] > 1}


def dense_strides(shape: tuple[int, ...], order: Sequence[int]) -> tuple[int, ...]:
    """`order` lists the axes as they lie in memory, slowest first."""
    strides, stride = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = stride
        stride *= max(1, shape[axis])
    return tuple(strides)


def _is_fast(x: Array, pooling: Pooling) -> bool:
    """Whether the pooled axes are in order in memory, and the last of them or another is dense."""
    if x.flags.c_contiguous:
        return True
    strides = long_axes(x.shape, strides_of(x))
    pooled = [abs(strides[axis]) for axis in pooling.pooled_axes(x.ndim) if axis in strides]
    in_order = all(slow > fast > 0 for slow, fast in itertools.pairwise(pooled))
    return in_order and 1 in strides.values()


def memory_order(x: Array) -> list[int]:
    """The axes, slowest first."""
    return sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))


def faster_order(x: Array, pooling: Pooling) -> list[int] | None:
    """The transposition that spares `x` a reordering copy, if it needs one, as in Fortran order."""
    if _is_fast(x, pooling):
        return None
    order = memory_order(x)
    return order if _is_fast(x.transpose(order), pooling.transposed(order)) else None


def for_reading(x: Array, pooling: Pooling) -> Array:
    if is_addressable(x) and _is_fast(x, pooling):
        return x
    return x.astype(x.dtype.newbyteorder("="), order="C")


def packed(x: Array) -> Array:
    """`x` without holes, repeats or reversals, so that a new array can take its strides."""
    expected = x.itemsize
    for stride, size in sorted(zip(x.strides, x.shape, strict=True)):
        if size > 1 and stride != expected:
            return x.copy(order="K")
        expected *= size
    return x


def conform(array: Array, dtype: np.dtype[Any], strides: tuple[int, ...]) -> Array:
    """`array` with exactly this type and these dense strides."""
    if (
        array.dtype == dtype
        and array.flags.aligned
        and long_axes(array.shape, strides_of(array)) == long_axes(array.shape, strides)
    ):
        return array
    copy = allocate(array.shape, dtype, strides)
    copy[...] = array
    return copy


def can_write_directly(out: Array, natural_strides: tuple[int, ...]) -> bool:
    """Whether `out` is dense along the axis that the kernels write along."""
    strides = long_axes(out.shape, strides_of(out))
    return out.flags.aligned and all(
        stride == 1 for axis, stride in strides.items() if natural_strides[axis] == 1
    )


def _axes_nest(array: Array) -> bool:
    """Whether each axis steps over all the faster ones, so that no two elements share a byte."""
    covered = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < covered:
            return False
        covered += stride * (size - 1)
    return True


def overlap(a: Array, b: Array) -> bool:
    try:
        return np.shares_memory(a, b, max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type]
    except RuntimeError:  # TooHardError, whose module depends on NumPy's version
        return True


def check_out(out: object, x: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if not isinstance(out, np.ndarray):
        raise Error(f"out is a {type(out).__name__}; it must be a NumPy array")
    if out.shape != shape:
        raise Error(f"out has shape {out.shape}, but the result has shape {shape}")
    if out.dtype != dtype:
        raise Error(f"out has type {out.dtype}, but the result has type {dtype}")
    if not out.flags.writeable:
        raise Error("out is read-only")
    if out.size > 0 and not _axes_nest(out):
        raise Error("out's strides make its elements overlap")
    if overlap(x, out):
        raise Error("out overlaps the input; pooling cannot be done in place")
