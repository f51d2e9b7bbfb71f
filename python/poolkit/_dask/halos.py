"""Each output chunk gathers exactly the cells that its windows read, and pools them.

A block is told where the array's padding starts and ends, so every rule that depends on the border
gives what it gives in memory.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from poolkit import _core, _masked, _run
from poolkit._dask.geometry import ChunkedAxis, Piece
from poolkit._inputs import Array, as_array, is_masked
from poolkit._pooling import Axis, Pooling


class _Span(NamedTuple):
    """One axis of one output chunk: what it reads, and how it pools that."""

    pieces: list[Piece]
    axis: Axis


def _span(axis: ChunkedAxis, block: range) -> _Span:
    if axis.bins is not None:
        return _Span(axis.pieces(0, axis.size), axis.bins)
    start, stop = axis.start(block.start), axis.stop(block.stop - 1)
    # Windows that lie wholly in the padding still get the nearest cell, to measure from.
    first = max(min(start, axis.real_end - 1), 0)
    end = min(max(stop, first + 1), axis.real_end)
    local = Axis(
        window=axis.window,
        stride=axis.stride,
        dilation=axis.dilation,
        pad_before=first - start,
        pad_after=min(axis.size + axis.pad_after, max(stop, end)) - end,
        output=len(block),
        sizing=_core.SIZE_STATED,
    )
    return _Span(axis.pieces(first, end), local)


def _copy_cells(chunk: object, cells: tuple[slice, ...]) -> Array:
    """A copy, since a view would keep the whole chunk in memory."""
    return as_array(chunk, "a chunk")[cells].copy()


def _join(parts: Sequence[Array], grid: tuple[int, ...]) -> Array:
    """Joins parts that are listed in row-major order, copying each once."""
    if len(parts) == 1:
        return parts[0]
    shapes = np.array([part.shape for part in parts]).reshape(*grid, len(grid))
    edges = [
        [0, *itertools.accumulate(np.moveaxis(shapes[..., axis], axis, 0).reshape(count, -1)[:, 0])]
        for axis, count in enumerate(grid)
    ]
    shape = [axis_edges[-1] for axis_edges in edges]
    whole: Array = (np.ma if any(map(is_masked, parts)) else np).empty(shape, parts[0].dtype)
    places = [list(itertools.starmap(slice, itertools.pairwise(axis))) for axis in edges]
    for part, place in zip(parts, itertools.product(*places), strict=True):
        whole[place] = part
    return whole


@dataclasses.dataclass(frozen=True)
class _Block:
    """A callable rather than arguments, since Dask looks inside tuples."""

    pooling: Pooling
    grid: tuple[int, ...]
    cells: tuple[tuple[slice, ...], ...]

    def __call__(self, *sources: object) -> Array:
        arrays = [as_array(source, "a chunk") for source in sources]
        x = _join([part[cut] for part, cut in zip(arrays, self.cells, strict=True)], self.grid)
        if is_masked(x):
            return _masked.forward(self.pooling, x, threads=1)
        return _run.forward(self.pooling, x, threads=1).y


def build_tasks(
    name: str, source: str, pooling: Pooling, axes: Sequence[ChunkedAxis]
) -> dict[Key, Task]:
    tasks: dict[Key, Task] = {}
    pooled = pooling.pooled_axes(len(axes))
    spans = [[_span(axis, block) for block in axis.blocks] for axis in axes]
    for index in itertools.product(*(range(len(row)) for row in spans)):
        block = [row[i] for row, i in zip(spans, index, strict=True)]
        parts = list(itertools.product(*(span.pieces for span in block)))
        largest = max(parts, key=lambda part: [piece.stop - piece.start for piece in part])
        sources, all_cells = [], []
        for number, part in enumerate(parts):
            key: Key = (source, *(piece.chunk for piece in part))
            cells = tuple(piece.cells for piece in part)
            if part is not largest and not all(piece.is_whole for piece in part):
                # A task of its own, so that only the halo travels between workers.
                halo: Key = (f"halo-{name}", *index, number)
                tasks[halo] = Task(halo, _copy_cells, TaskRef(key), cells)
                key, cells = halo, ()
            sources.append(TaskRef(key))
            all_cells.append(cells)
        local = pooling._replace(axes=tuple(block[number].axis for number in pooled))
        grid = tuple(len(span.pieces) for span in block)
        tasks[name, *index] = Task((name, *index), _Block(local, grid, tuple(all_cells)), *sources)
    return tasks
