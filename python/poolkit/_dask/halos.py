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

from poolkit import _core, _fill_values, _masked, _run
from poolkit._dask.geometry import ChunkedAxis, Piece
from poolkit._inputs import Array, as_array, is_masked
from poolkit._pooling import Axis, Pooling


class _Span(NamedTuple):
    """One axis of one output chunk: what it reads, and how it pools that."""

    pieces: list[Piece]
    axis: Axis


def adapt(axes: Sequence[ChunkedAxis]) -> list[ChunkedAxis]:
    """The engine lays uneven bins only over a whole axis, so one block must take them all."""
    return [dataclasses.replace(axis, undivided=axis.bins is not None) for axis in axes]


def _span(axis: ChunkedAxis, block: range) -> _Span:
    if axis.bins is not None:
        return _Span(axis.pieces(0, axis.size), axis.bins)
    start, stop = axis.start(block.start), axis.stop(block.stop - 1)
    # Windows that lie wholly in the padding still read the nearest cell, which the padding abuts.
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
    return _fill_values.serializable(as_array(chunk, "a chunk")[cells].copy())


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
    # In the chunks' own memory order, since a copy that transposes is many times slower.
    whole: Array = np.empty_like(max(parts, key=np.size), subok=False, shape=shape)
    if any(map(is_masked, parts)):
        whole = _fill_values.masked(whole, False, _fill_values.first_fill_value(parts))
    places = [list(itertools.starmap(slice, itertools.pairwise(axis))) for axis in edges]
    for part, place in zip(parts, itertools.product(*places), strict=True):
        whole[place] = part
    return whole


@dataclasses.dataclass(frozen=True)
class _Block:
    """One chunk of the output. Its methods take the chunks and halos that it reads."""

    pooling: Pooling
    grid: tuple[int, ...]
    cells: tuple[tuple[slice, ...], ...]
    origin: tuple[int, ...]  # of the cells that it reads, in the array
    array_shape: tuple[int, ...]

    def _gather(self, sources: Sequence[object]) -> Array:
        arrays = [as_array(source, "a chunk") for source in sources]
        x = _join([part[cut] for part, cut in zip(arrays, self.cells, strict=True)], self.grid)
        return np.ma.asanyarray(x) if self.pooling.where else x  # some chunks may have no mask

    def pool(self, *sources: object) -> Array:
        x = self._gather(sources)
        if is_masked(x):
            return _masked.forward(self.pooling, x, threads=1)
        return _run.forward(self.pooling, x, threads=1).y

    def pool_with_indices(self, *sources: object) -> tuple[Array, Array]:
        x = self._gather(sources)
        plain = self.pooling._replace(index_scope=_core.INDEX_TENSOR, index_column_major=False)
        run = _masked.forward_indices if is_masked(x) else _run.forward_indices
        y, indices = run(plain, x, 1)
        won = indices >= 0
        if won.any():
            local = np.unravel_index(indices[won], x.shape)
            counted = self.pooling.indexed_axes(x.ndim)
            indices[won] = np.ravel_multi_index(
                [local[axis] + self.origin[axis] for axis in counted],
                [self.array_shape[axis] for axis in counted],
            )
        return y, indices


def build_tasks(
    name: str, source: str, pooling: Pooling, axes: Sequence[ChunkedAxis], with_indices: bool
) -> dict[Key, Task]:
    """Each task that bears the name gives a chunk of y, or a pair of chunks of y and indices."""
    tasks: dict[Key, Task] = {}
    pooled = pooling.pooled_axes(len(axes))
    spans = [[_span(axis, block) for block in axis.blocks] for axis in axes]
    for index in itertools.product(*(range(len(row)) for row in spans)):
        block_spans = [row[i] for row, i in zip(spans, index, strict=True)]
        parts = list(itertools.product(*(span.pieces for span in block_spans)))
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
        block = _Block(
            pooling._replace(axes=tuple(block_spans[number].axis for number in pooled)),
            grid=tuple(len(span.pieces) for span in block_spans),
            cells=tuple(all_cells),
            origin=tuple(piece.origin for piece in parts[0]),
            array_shape=tuple(axis.size for axis in axes),
        )
        run = block.pool_with_indices if with_indices else block.pool
        tasks[name, *index] = Task((name, *index), run, *sources)
    return tasks
