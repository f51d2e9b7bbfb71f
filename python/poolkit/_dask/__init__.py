"""Pools Dask arrays lazily, with one poolkit thread for each task.

The graph is planned from the output's chunks. Where windows are small beside the input's chunks,
each output chunk gathers just the cells that it reads and pools them (`halos`). Where they are not,
each input chunk is reduced on its own, and the partial results merge in a tree (`partials`).
"""

import math
import operator
from collections.abc import Mapping
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from poolkit import _core, _fill_values, _masked
from poolkit._core import Error
from poolkit._dask import halos, partials
from poolkit._dask.geometry import resolve_axes
from poolkit._inputs import Array, as_array, is_masked
from poolkit._pooling import Pooling


def shape_of(x: da.Array) -> tuple[int, ...]:
    if any(math.isnan(size) for size in x.shape):
        raise Error("the input's chunk sizes are unknown; call its compute_chunk_sizes() first")
    return tuple(map(int, x.shape))


def _finish_chunk(chunk: Array, dropped: tuple[int, ...], drops_mask: bool) -> Array:
    chunk = np.ma.getdata(chunk) if drops_mask else _fill_values.serializable(chunk)
    return chunk.squeeze(dropped)


def _hide_in_chunk(chunk: object, where: object) -> Array:
    real = np.ma.filled(as_array(where, "a chunk of where"), False)
    return _fill_values.serializable(_masked.hide_others(as_array(chunk, "a chunk"), real))


def _hide_others(x: Any, where: Any) -> Any:
    """Makes `where` the mask of each chunk, so that it travels with the cells."""
    where = where[(None,) * (x.ndim - where.ndim) + (...,)]
    chunks = tuple((1,) if n == 1 else own for n, own in zip(where.shape, x.chunks, strict=True))
    where = where.rechunk(chunks) if isinstance(where, da.Array) else da.from_array(where, chunks)
    return da.map_blocks(_hide_in_chunk, x, where, chunks=x.chunks, dtype=x.dtype, meta=x._meta)


class _Graph:
    """The tasks that pool an array. With indices, each block is a pair of arrays."""

    def __init__(self, pooling: Pooling, x: Any, where: Any, with_indices: bool) -> None:
        dtype = np.dtype(_core.pooling_output(pooling, x.dtype.name, x.shape)[0])
        self.y_meta = np.empty(0, dtype)
        if is_masked(x._meta):
            self.y_meta = _fill_values.masked(
                self.y_meta, False, _fill_values.fill_value_of(x._meta)
            )
            x = x.map_blocks(_fill_values.serializable, meta=x._meta)
        self.drops_mask = where is not None and not is_masked(x._meta)
        if where is not None:
            x = _hide_others(x, where)
        self.x, self.name = x, f"pool-{tokenize(x.name, repr(pooling), with_indices)}"
        source = next(flatten(x.__dask_keys__()))[0]  # not x.name, under query planning
        axes = resolve_axes(pooling, x.chunks)
        if not with_indices and partials.are_needed(pooling, axes):
            self.tasks = partials.build_tasks(self.name, source, pooling, axes)
        else:
            axes = halos.adapt(axes)
            self.tasks = halos.build_tasks(self.name, source, pooling, axes, with_indices)
        self.dropped = pooling.dropped_axes(x.ndim)
        self.chunks = [axis.output_chunks for n, axis in enumerate(axes) if n not in self.dropped]
        self.blocks = [(self.name, *i) for i in np.ndindex(*[len(axis.blocks) for axis in axes])]

    def as_array(self, role: str, chunks: Mapping[Any, Task], meta: Array) -> Any:
        """`chunks` gives the task for each block."""
        # Array's constructor takes no graph under query planning, but the collection protocol
        # can always give an array of the right form another graph.
        blank = da.empty(tuple(map(sum, self.chunks)), chunks=tuple(self.chunks))
        form = blank.map_blocks(np.asarray, name=f"{role}-{self.name}", meta=meta, dtype=meta.dtype)
        keys = list(flatten(form.__dask_keys__()))
        tasks = self.tasks | {
            key: Task(key, _finish_chunk, chunks[block], self.dropped, self.drops_mask)
            for key, block in zip(keys, self.blocks, strict=True)
        }
        rebuild, arguments = form.__dask_postpersist__()
        return rebuild(HighLevelGraph.from_collections(keys[0][0], tasks, [self.x]), *arguments)


def pool(pooling: Pooling, x: Any, where: Any = None) -> Any:
    graph = _Graph(pooling, x, where, with_indices=False)
    chunks = {block: graph.tasks.pop(block) for block in graph.blocks}
    return graph.as_array("values", chunks, graph.y_meta)


def pool_with_indices(pooling: Pooling, x: Any, where: Any = None) -> tuple[Any, Any]:
    graph = _Graph(pooling, x, where, with_indices=True)
    y, indices = (
        {block: Task(block, operator.getitem, TaskRef(block), item) for block in graph.blocks}
        for item in range(2)
    )
    return (
        graph.as_array("values", y, graph.y_meta),
        graph.as_array("indices", indices, np.empty(0, np.int64)),
    )
