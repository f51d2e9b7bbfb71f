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
from dask.task_spec import Task
from dask.typing import Key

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


class _Output:
    """The layout of a result. Axes that the pooling drops are kept until the last step."""

    def __init__(self, pooling: Pooling, x: Any, label: str) -> None:
        numbered = dict(zip(pooling.pooled_axes(x.ndim), pooling.axes, strict=True))
        self.dropped = tuple(
            number for number, axis in numbered.items() if axis.sizing == _core.SIZE_WHOLE_DROPPED
        )
        numbered |= dict.fromkeys(self.dropped, Axis(sizing=_core.SIZE_WHOLE))
        self.pooling = pooling._replace(axes=tuple(numbered.values()))
        dtype, shape = _core.pooling_output(self.pooling, x.dtype.name, x.shape)
        self.axes = resolve_axes(self.pooling, x.chunks, shape)
        self.meta = (np.ma if is_masked(x._meta) else np).empty((0,) * x.ndim, dtype)
        self.name = f"{label}-{tokenize(x.name, repr(pooling))}"
        self.input = x

    def array_of(self, tasks: dict[Key, Task]) -> Any:
        graph = HighLevelGraph.from_collections(self.name, tasks, dependencies=[self.input])
        return da.Array(
            graph, self.name, [axis.output_chunks for axis in self.axes], meta=self.meta
        )


def pool(pooling: Pooling, x: Any) -> Any:
    output = _Output(pooling, x, "pool")
    arguments = (output.name, x.name, output.pooling, output.axes)
    if partials.are_needed(output.pooling, output.axes):
        tasks = partials.build_tasks(*arguments)
    else:
        tasks = halos.build_tasks(*arguments, with_indices=False)
    return output.array_of(tasks).squeeze(output.dropped)


def pool_with_indices(pooling: Pooling, x: Any) -> tuple[Any, Any]:
    output = _Output(pooling, x, "pool-with-indices")
    tasks = halos.build_tasks(output.name, x.name, output.pooling, output.axes, with_indices=True)
    pairs = output.array_of(tasks)
    y, indices = (
        pairs.map_blocks(operator.getitem, item, meta=meta).squeeze(output.dropped)
        for item, meta in enumerate([output.meta, np.empty(output.meta.shape, np.int64)])
    )
    return y, indices
