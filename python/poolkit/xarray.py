"""xarray's `coarsen` and `rolling`, with the pooling done by poolkit.

Each gives what the method of its name gives: values, types, coordinates and attributes. A variable
that poolkit cannot pool, such as one of dates or complex numbers, is left to xarray itself.
"""

import math
import operator
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
import xarray as xr

from poolkit._core import Error
from poolkit._functions import avg_pool, max_pool, min_pool, sum_pool
from poolkit._inputs import as_dask_array

__all__ = ["coarsen", "rolling"]

_Labelled = TypeVar("_Labelled", xr.DataArray, xr.Dataset)
_Reduction: TypeAlias = Literal["mean", "sum", "max", "min"]
_Boundary: TypeAlias = Literal["exact", "trim", "pad"]
_Side: TypeAlias = Literal["left", "right"]
_CoordFunc: TypeAlias = str | Callable[..., Any]

_POOLS: dict[str, Callable[..., Any]] = {
    "mean": avg_pool,
    "sum": sum_pool,
    "max": max_pool,
    "min": min_pool,
}
_MOST_AXES = 3
_MOST_DIMS = 8
_NO_CELLS = "poolkit: a dimension of size 0"


def coarsen(
    obj: _Labelled,
    windows: Mapping[Any, int],
    reduction: _Reduction = "mean",
    boundary: _Boundary | Mapping[Any, _Boundary] = "exact",
    skipna: bool | None = None,
    *,
    side: _Side | Mapping[Any, _Side] = "left",
    coord_func: _CoordFunc | Mapping[Any, _CoordFunc] = "mean",
    keep_attrs: bool | None = None,
) -> _Labelled:
    """`obj.coarsen(windows, boundary, side, coord_func).mean(skipna=skipna)`, or another reduction.

    Args:
        obj: A DataArray or a Dataset. Variables on Dask stay lazy.
        windows: The size of a block along each dimension, such as `{"lat": 2, "lon": 2}`.
        reduction: 'mean', 'sum', 'max' or 'min'.
        boundary: If a size is no multiple of its window: 'exact' refuses, 'trim' drops the cells
            left over, and 'pad' fills the block with NaN.
        skipna: False lets a NaN make its block NaN.
        side: 'right' trims or pads at the start, instead of at the end.
        coord_func: How xarray reduces the coordinates.
        keep_attrs: False drops the attributes.

    Raises:
        Error: If an argument breaks a rule.
    """
    windows = _checked_windows(obj, windows, reduction)
    boundaries = _for_each("boundary", boundary, windows, ("exact", "trim", "pad"))
    sides = _for_each("side", side, windows, ("left", "right"))
    for dim, window in windows.items():
        if boundaries[dim] == "exact" and obj.sizes[dim] % window:
            raise Error(
                f"{dim!r} has size {obj.sizes[dim]}, which is no multiple of its window {window}; "
                "use boundary='trim' or boundary='pad'"
            )

    def by_xarray(source: Any) -> Any:
        blocks = source.coarsen(windows, boundary=boundaries, side=sides, coord_func=coord_func)
        options = {} if skipna is None else {"skipna": skipna}
        # Not `blocks.mean`, which in some releases refuses `skipna`.
        return blocks.reduce(reduction, keep_attrs=keep_attrs, **options)

    def filled(variable: xr.Variable, form: xr.Variable) -> xr.Variable:
        own: dict[Hashable, int] = {d: w for d, w in windows.items() if d in variable.dims}
        pads = []
        for dim, window in own.items():
            pad = form.sizes[dim] * window - variable.sizes[dim]  # a negative pad trims
            pads.append((0, pad) if sides[dim] == "left" else (pad, 0))
        axes = tuple(map(variable.dims.index, own))
        data = _coarsen(variable.data, reduction, [*own.values()], pads, axes, skipna, form.dtype)
        return xr.Variable(variable.dims, data, form.attrs, form.encoding)

    def is_pooled(variable: xr.Variable) -> bool:
        dims = [dim for dim in windows if dim in variable.dims]
        # A padded bool becomes an object, and trimming may leave no cell.
        pads = any(boundaries[d] == "pad" and variable.sizes[d] % windows[d] for d in dims)
        empties = any(boundaries[d] == "trim" and variable.sizes[d] < windows[d] for d in dims)
        return _can_pool(variable, dims) and not empties and not (pads and variable.dtype == bool)

    # xarray coarsens stand-ins that have no cells, which settles all but the values.
    if isinstance(obj, xr.Dataset):
        ours = {name: a.variable for name, a in obj.data_vars.items() if is_pooled(a.variable)}
        forms = by_xarray(obj.assign({name: _stand_in(v) for name, v in ours.items()}))
        coarse = forms.assign({name: filled(v, forms.variables[name]) for name, v in ours.items()})
    elif obj.name in obj.coords or not is_pooled(obj.variable):
        coarse = by_xarray(obj)
    else:
        form = by_xarray(xr.DataArray(_stand_in(obj.variable), obj.coords))
        coarse = xr.DataArray(filled(obj.variable, form.variable), form.coords, name=obj.name)
    return _match_chunks(coarse, obj, windows)


def rolling(
    obj: _Labelled,
    windows: Mapping[Any, int],
    reduction: _Reduction = "mean",
    min_periods: int | None = None,
    center: bool | Mapping[Any, bool] = False,
    *,
    keep_attrs: bool | None = None,
) -> _Labelled:
    """`obj.rolling(windows, min_periods, center).mean()`, or another reduction.

    Args:
        obj: A DataArray or a Dataset. Variables on Dask stay lazy, and keep their chunks.
        windows: The size of the moving window along each dimension, such as `{"time": 5}`.
        reduction: 'mean', 'sum', 'max' or 'min'. Each skips NaN.
        min_periods: A window with fewer values gives NaN. The default is the whole window.
        center: Label each window by its middle cell, instead of its last.
        keep_attrs: False drops the attributes.

    Raises:
        Error: If an argument breaks a rule.
    """
    windows = _checked_windows(obj, windows, reduction)
    centers = center if isinstance(center, Mapping) else dict.fromkeys(windows, center)
    least = None if min_periods is None else _positive("min_periods", min_periods)
    if keep_attrs is None:
        keep_attrs = xr.get_options()["keep_attrs"] is not False  # type: ignore[no-untyped-call]

    def roll(array: xr.DataArray) -> xr.DataArray:
        own: dict[Hashable, int] = {d: w for d, w in windows.items() if d in array.dims}
        if not own:
            return array.copy() if keep_attrs else array.copy().drop_attrs(deep=False)
        is_extreme = reduction in ("max", "min")
        if not _can_pool(array.variable, list(own)) or (is_extreme and array.dtype == bool):
            moving = array.rolling(own, min_periods=least, center=centers)
            result: xr.DataArray = getattr(moving, reduction)(keep_attrs=keep_attrs)
            return result
        pads = [(w // 2, (w - 1) // 2) if centers.get(d) else (w - 1, 0) for d, w in own.items()]
        axes = tuple(map(array.dims.index, own))
        data = _roll(array.data, reduction, [*own.values()], pads, axes, least)
        attrs = array.attrs if keep_attrs else None
        return xr.DataArray(data, array.coords, array.dims, array.name, attrs)

    if isinstance(obj, xr.DataArray):
        return _match_chunks(roll(obj), obj, {})
    rolled = {name: roll(array).variable for name, array in obj.data_vars.items()}
    return _match_chunks(xr.Dataset(rolled, obj.coords, obj.attrs if keep_attrs else None), obj, {})


def _variables(obj: xr.DataArray | xr.Dataset) -> Mapping[Hashable, xr.Variable]:
    if isinstance(obj, xr.Dataset):
        return obj.variables
    return {**obj.coords.variables, None: obj.variable}


def _match_chunks(result: Any, source: _Labelled, factors: Mapping[Hashable, int]) -> _Labelled:
    """Gives each lazy variable its source's chunks, or even ones along a coarsened dimension.

    xarray wants variables to agree on their chunks, and Zarr takes only even ones.
    """
    matched: _Labelled = result.copy(deep=False)
    sources = _variables(source)
    for name, variable in _variables(matched).items():
        lazy, sizes = as_dask_array(variable), sources.get(name, variable).chunksizes
        if lazy is not None and sizes and variable.size:
            chunks = [
                math.ceil(max(sizes[dim]) / factors[dim]) if dim in factors else sizes[dim]
                for dim in variable.dims
            ]
            variable.data = lazy.rechunk(tuple(chunks), method="tasks")
    return matched


def _positive(role: str, value: Any) -> int:
    if not isinstance(value, int | np.integer) or value < 1:
        raise Error(f"{role} is {value!r}; it must be a positive integer")
    return operator.index(value)


def _checked_windows(obj: object, windows: object, reduction: object) -> dict[Hashable, int]:
    if not isinstance(obj, xr.DataArray | xr.Dataset):
        raise Error(f"the input is a {type(obj).__name__}; it must be a DataArray or a Dataset")
    if reduction not in tuple(_POOLS):
        raise Error(f"reduction is {reduction!r}; it must be one of {tuple(_POOLS)}")
    if not isinstance(windows, Mapping):
        raise Error(f"windows is {windows!r}; it must map dimensions to sizes, as {{'x': 2}} does")
    for dim in windows:
        if dim not in obj.dims:
            raise Error(f"windows names {dim!r}, but the dimensions are {tuple(obj.dims)}")
    return {dim: _positive(f"the window of {dim!r}", size) for dim, size in windows.items()}


def _for_each(
    role: str, value: object, windows: Mapping[Hashable, int], choices: tuple[str, ...]
) -> dict[Hashable, object]:
    """An option that is given once, or for each dimension."""
    each = {dim: value.get(dim) if isinstance(value, Mapping) else value for dim in windows}
    for dim, choice in each.items():
        if choice not in choices:
            raise Error(f"{role} is {choice!r} for {dim!r}; it must be one of {choices}")
    return each


def _can_pool(variable: xr.Variable, dims: list[Hashable]) -> bool:
    dtype = variable.dtype
    if not (isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8):
        return False
    if not (0 < len(dims) <= _MOST_AXES and variable.ndim <= _MOST_DIMS and variable.size):
        return False
    # Arrays with units, and sparse or GPU arrays, have rules of their own. One cell tells, and
    # spares a file that is opened without a cache from being read twice.
    data = variable[(slice(1),) * variable.ndim].data
    lazy = as_dask_array(data)
    chunk = lazy._meta if lazy is not None and lazy is data else data
    return type(chunk) in (np.ndarray, np.memmap)


def _stand_in(variable: xr.Variable) -> xr.Variable:
    no_cells = np.empty((0, *variable.shape), variable.dtype)
    return xr.Variable((_NO_CELLS, *variable.dims), no_cells, variable.attrs, variable.encoding)


def _zero_gaps(sums: Any, most: Any) -> Any:
    return np.where(np.isnan(most), sums.dtype.type(0), sums)


def _coarsen(
    x: Any,
    reduction: str,
    window: list[int],
    pad: list[tuple[int, int]],
    axes: tuple[int, ...],
    skipna: bool | None,
    dtype: np.dtype[Any],
) -> Any:
    geometry: dict[str, Any] = {"window": window, "pad": pad, "axes": axes}
    pool, is_padded = _POOLS[reduction], max(map(max, pad)) > 0
    if is_padded and skipna is not None and not skipna:  # xarray pads with NaN
        y = pool(x.astype(dtype, copy=False), **geometry, min_count=math.prod(window))
    elif x.dtype.kind == "f" and (skipna or skipna is None):
        y = pool(x, **geometry, nan="gap")
        if reduction == "sum":  # a block of only NaN has no max, but in xarray its sum is 0
            most = max_pool(x, **geometry, nan="gap")
            if isinstance(y, np.ndarray):
                y = _zero_gaps(y, most)
            else:  # under query planning, Dask's arrays do not take np.where
                y = y.map_blocks(_zero_gaps, most, dtype=y.dtype)
    elif reduction == "mean" and x.dtype.itemsize < 4 and dtype == np.float64:
        # The engine would average such narrow cells in float32, but not so their sums.
        y = avg_pool(sum_pool(x, **geometry), 1, axes=-1, divisor=math.prod(window))
    elif reduction == "sum" and x.dtype.kind != "f" and dtype.kind == "f":
        y = pool(x.astype(dtype), **geometry)
    else:
        y = pool(x, **geometry)
    return y.astype(dtype, copy=False)


def _roll(
    x: Any,
    reduction: str,
    window: list[int],
    pad: list[tuple[int, int]],
    axes: tuple[int, ...],
    min_periods: int | None,
) -> Any:
    if x.dtype.kind != "f":  # the result needs room for NaN
        is_narrow = reduction in ("max", "min") and x.dtype.itemsize < 4
        x = x.astype(np.float32 if is_narrow else np.float64)
    least = min_periods or math.prod(window)
    return _POOLS[reduction](x, window, 1, pad, axes, nan="gap", min_count=least)
