"""Pools Dask arrays lazily, with one poolkit thread for each task.

The graph is planned from the output's chunks. Where windows are small beside the input's chunks,
each output chunk gathers just the cells that it reads and pools them (`halos`). Where they are not,
each input chunk is reduced where it lies, and the partial results meet in a tree (`partials`).
"""

import math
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
from poolkit._pooling import Pooling


def check_call(x: da.Array, out: object) -> None:
    if out is not None:
        raise Error("out cannot take a lazy result; store the Dask array that is returned instead")
    if any(math.isnan(size) for size in x.shape):
        raise Error("the input's chunk sizes are unknown; call its compute_chunk_sizes() first")


def pool(pooling: Pooling, x: Any) -> Any:
    pooled = pooling.pooled_axes(x.ndim)
    dropped = tuple(
        number
        for number, axis in zip(pooled, pooling.axes, strict=True)
        if axis.sizing == _core.SIZE_WHOLE_DROPPED
    )
    kept = tuple(
        axis._replace(sizing=_core.SIZE_WHOLE) if number in dropped else axis
        for number, axis in zip(pooled, pooling.axes, strict=True)
    )
    pooling = pooling._replace(axes=kept)
    dtype, shape = _core.pooling_output(pooling, x.dtype.name, x.shape)
    meta = (np.ma if is_masked(x._meta) else np).empty((0,) * x.ndim, dtype)

    name = f"pool-{tokenize(x.name, repr(pooling))}"
    axes = resolve_axes(pooling, x.chunks, shape)
    builder = partials if partials.are_needed(pooling, axes[pooled.start : pooled.stop]) else halos
    tasks = builder.build_tasks(name, x.name, pooling, axes)
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=[x])
    y = da.Array(graph, name, [axis.output_chunks for axis in axes], meta=meta)
    return y.squeeze(dropped) if dropped else y
