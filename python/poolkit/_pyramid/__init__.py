"""Pyramids: every level of an image or a volume, from one pass over it."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, SupportsIndex

import numpy as np

from poolkit import _core
from poolkit._core import Error
from poolkit._inputs import as_array, as_dask_array
from poolkit._layer import _pooling
from poolkit._layout import memory_order
from poolkit._options import Sizes, neutral_layer
from poolkit._pyramid import tiles, totals
from poolkit._pyramid.rule import Rule, Window
from poolkit._pyramid.tiles import Output

_REDUCTIONS = ("avg", "sum", "max", "min", "mode")
_MOST_LEVELS = 64  # enough to halve any axis down to one cell

# Smaller windows pool each tile of the base while it is in cache. From this size on, it is cheaper
# to keep each window's total, and to add those up for the later levels.
_CELLS_WORTH_A_TOTAL = 512

_Run = Callable[[Any, Sequence[Output]], list[Any]]


def pyramid(
    x: object,
    factor: Sizes = 2,
    levels: SupportsIndex | None = None,
    axes: Sizes | None = None,
    reduction: Literal["avg", "sum", "max", "min", "mode"] = "avg",
    nodata: float | None = None,
    nan: Literal["propagate", "skip", "gap"] | None = None,
) -> list[Any]:
    """Ever coarser copies of `x`, without `x` itself.

    Level k, counted from 1, is `x` pooled over windows of `factor ** k` with `rounding='ceil'`, so
    ragged edges are kept. Levels have the type of `x`: an average of integers rounds halves away
    from zero, once. Only sums of integers are wider, as in `sum_pool`.

    Args:
        x: A NumPy or masked array. A Dask, Zarr or HDF5 array gives lazy Dask arrays. Compute or
            store those in one call, so that `x` is read once.
        factor: One for all pooled axes, or one for each, as `window` is in `max_pool`.
        levels: How many. The default goes on until each pooled axis has one cell.
        axes: The axes to pool. The default is the last `len(factor)`, or the last two.
        reduction: 'avg', 'sum', 'max', 'min', or for labels 'mode'.
        nodata: A value that marks gaps, as in `max_pool`.
        nan: 'gap' leaves NaN out. That is the default only with `nodata`.

    Raises:
        Error: If an argument breaks a rule.
    """
    if reduction not in _REDUCTIONS:
        raise Error(f"reduction is {reduction!r}; it must be one of {_REDUCTIONS}")
    options: dict[str, object] = {"rounding": "ceil", "nodata": nodata, "nan": nan}
    if reduction == "avg":
        options["integer"] = "half_away"

    if (lazy := as_dask_array(x)) is not None:
        from poolkit._dask import shape_of
        from poolkit._pyramid import chunks

        factors = _factors(lazy.dtype.name, shape_of(lazy), reduction, factor, axes, options)
        rule = Rule(reduction, factors, options)
        windows = _windows(lazy.shape, factors, levels)
        if reduction == "mode":
            # Were each level to gather chunks on its own, Dask would hold them for the others.
            found = _modes(chunks.run, lazy, rule, windows, chunks.count_gathered(lazy, windows))
        else:
            found = _build(chunks.run, lazy, rule, windows)
        return [chunks.regroup(level, chunks.shape_of_chunks(lazy)) for level in found]

    array = as_array(x, "the input")
    factors = _factors(array.dtype.name, array.shape, reduction, factor, axes, options)
    # Tiles are cut, and levels laid out, in the order in which the axes lie in memory.
    order = memory_order(array)
    base, rule = array.transpose(order), Rule(reduction, tuple(factors[a] for a in order), options)
    run = partial(tiles.run, threads=_core.get_threads())
    found = _build(run, base, rule, _windows(base.shape, rule.factors, levels))
    return [level.transpose([order.index(axis) for axis in range(array.ndim)]) for level in found]


def _is_factor(size: object) -> bool:
    if isinstance(size, SupportsIndex):
        return operator.index(size) >= 1
    return isinstance(size, float | np.floating) and bool(size >= 1) and float(size).is_integer()


def _factors(
    dtype: str,
    shape: tuple[int, ...],
    reduction: str,
    factor: object,
    axes: object,
    options: dict[str, object],
) -> Window:
    """One for every axis. The first level's layer checks the arguments, and chooses the axes."""
    if dtype == "bool" and reduction == "avg":
        raise Error("the input is bool, which has no average of its type; use 'mode' or 'max'")
    if not all(map(_is_factor, np.asarray(factor, object).flat)):
        raise Error(f"factor is {factor!r}; it must be a positive integer, or a list of them")
    first = neutral_layer(reduction, {"window": factor, "axes": axes, **options})
    pooling = _pooling(first, dtype, shape)
    pooled = dict(zip(pooling.pooled_axes(len(shape)), pooling.axes, strict=True))
    factors = tuple(max(pooled[a].window, 1) if a in pooled else 1 for a in range(len(shape)))
    if max(factors) == 1:
        raise Error(f"factor is {factor!r}; it must be 2 or more along some axis")
    return factors


def _windows(shape: tuple[int, ...], factors: Window, levels: Any) -> list[Window]:
    """Each level's window on the base. None is larger than the base."""
    axes = list(zip(factors, shape, strict=True))
    windows = [
        tuple(min(factor**level, max(size, 1)) for factor, size in axes)
        for level in range(_MOST_LEVELS + 1)
    ]
    if levels is None:
        return windows[1 : windows.index(windows[-1]) + 1]
    is_integer = isinstance(levels, SupportsIndex) and not isinstance(levels, bool)
    if not (is_integer and 0 <= operator.index(levels) <= _MOST_LEVELS):
        raise Error(f"levels is {levels!r}; it must be None or an integer from 0 to {_MOST_LEVELS}")
    return windows[1 : operator.index(levels) + 1]


def _modes(run: _Run, base: Any, rule: Rule, windows: list[Window], near: int) -> list[Any]:
    """A majority cannot be worked out from its parts' majorities, so each level pools the base.

    The first `near` levels share one pass.
    """
    outputs = [Output(window, partial(rule.pool, window)) for window in windows[:near]]
    levels = run(base, outputs) if near else []
    return levels + [rule.layer(window)(base) for window in windows[near:]]


def _build(run: _Run, base: Any, rule: Rule, windows: list[Window]) -> list[Any]:
    if not windows:
        return []
    if rule.reduction in ("max", "min"):  # the extreme of extremes is exact
        levels = [base]
        for _ in windows:
            levels += run(levels[-1], [Output(rule.factors, partial(rule.pool, rule.factors))])
        return levels[1:]

    outputs = [Output(window, partial(rule.pool, window)) for window in windows]
    near = sum(math.prod(window) < _CELLS_WORTH_A_TOTAL for window in windows)
    if near + 1 >= len(windows) or tiles.is_small(base):
        return run(base, outputs)
    if rule.reduction == "mode":
        return _modes(run, base, rule, windows, near)

    window = windows[near]
    *levels, sums = run(base, [*outputs[:near], Output(window, partial(totals.of, rule, window))])
    finish = Output((1,) * base.ndim, partial(totals.finish, rule, base.dtype))
    coarsen = Output(rule.factors, partial(totals.coarsen, rule))
    for _ in windows[near:]:
        level, sums = run(sums, [finish, coarsen])
        levels.append(level)
    return levels
