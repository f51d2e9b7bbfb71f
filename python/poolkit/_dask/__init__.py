"""Pools Dask arrays lazily, with one poolkit thread for each task.

The graph is planned from the output's chunks. Where windows are small beside the input's chunks,
each output chunk gathers just the cells that it reads and pools them (`halos`). Where they are not,
each input chunk is reduced where it lies, and the partial results meet in a tree (`partials`).
"""

import math
import operator
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from poolkit import _core
from poolkit._core import Error
from poolkit._dask import halos, partials
from poolkit._dask.geometry import resolve_axes
from poolkit._inputs import is_masked
from poolkit._pooling import Axis, Pooling


def shape_of(x: da.Array) -> tuple[int, ...]:
    if any(math.isnan(size) for size in x.shape):
        raise Error("the input's chunk sizes are unknown; call its compute_chunk_sizes() first")
    return tuple(map(int, x.shape))


def _keep_axes(pooling: Pooling, rank: int) -> tuple[Pooling, tuple[int, ...]]:
    """The same pooling with no axis dropped, and the axes to drop from its result."""
    numbered = dict(zip(pooling.pooled_axes(rank), pooling.axes, strict=True))
    dropped = tuple(n for n, axis in numbered.items() if axis.sizing == _core.SIZE_WHOLE_DROPPED)
    numbered |= dict.fromkeys(dropped, Axis(sizing=_core.SIZE_WHOLE))
    return pooling._replace(axes=tuple(numbered.values())), dropped


def _build(pooling: Pooling, x: Any, with_indices: bool) -> Any:
    """With indices, each chunk of the result is a pair of arrays."""
    dtype, shape = _core.pooling_output(pooling, x.dtype.name, x.shape)
    name = f"pool-{tokenize(x.name, repr(pooling), with_indices)}"
    axes = resolve_axes(pooling, x.chunks, shape)
    if not with_indices and partials.are_needed(pooling, axes):
        tasks = partials.build_tasks(name, x.name, pooling, axes)
    else:
        axes = halos.adapt(axes)
        tasks = halos.build_tasks(name, x.name, pooling, axes, with_indices)
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=[x])
    meta = (np.ma if is_masked(x._meta) else np).empty((0,) * x.ndim, dtype)
    return da.Array(graph, name, [axis.output_chunks for axis in axes], meta=meta)


def pool(pooling: Pooling, x: Any) -> Any:
    pooling, dropped = _keep_axes(pooling, x.ndim)
    y = _build(pooling, x, with_indices=False)
    return y.squeeze(dropped) if dropped else y


def pool_with_indices(pooling: Pooling, x: Any) -> tuple[Any, Any]:
    pooling, dropped = _keep_axes(pooling, x.ndim)
    pairs = _build(pooling, x, with_indices=True)
    y, indices = (
        pairs.map_blocks(operator.getitem, item, meta=meta).squeeze(dropped)
        for item, meta in enumerate([pairs._meta, np.empty((0,) * x.ndim, np.int64)])
    )
    return y, indices
