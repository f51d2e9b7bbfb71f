"""Reduces each input chunk on its own, and merges the partial results in a tree.

This serves windows that are too large to gather, and adaptive bins of uneven size, which the engine
cannot lay over a part of an axis. Here both are called bins.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from poolkit import _core
from poolkit._dask.geometry import ChunkedAxis, Piece
from poolkit._dask.summary import Bins, Reduction
from poolkit._dask.votes import Mode
from poolkit._pooling import Pooling

_FAN_IN = 4
# Counting values is far slower than the engine's mode, so it starts where gathering would not fit.
MOST_GATHERED_CELLS = 1 << 24
_SMALLEST_COUNTED_WINDOW = 128


def _ignores_padding(pooling: Pooling) -> bool:
    counts_cells = pooling.divisor in (_core.DIVISOR_REAL, _core.DIVISOR_FIXED)
    return not pooling.zero_padding and (
        not pooling.divides or (counts_cells and not pooling.times_window)
    )


def _has_bins(pooling: Pooling, axis: ChunkedAxis) -> bool:
    """Whether each window is a run of real cells, with padding only if that has no effect."""
    if axis.real_end == 0 or axis.output == 0 or axis.dilation != 1:
        return False
    last = axis.output - 1
    if _ignores_padding(pooling):
        return axis.stop(0) > 0 and axis.start(last) < axis.real_end
    return axis.start(0) >= 0 and axis.stop(last) <= axis.real_end


def _defeats_halos(axis: ChunkedAxis) -> bool:
    largest_chunk = max(axis.chunks)
    if axis.bins is not None:
        return largest_chunk < axis.size
    return axis.window > largest_chunk


def _overlaps_little(axis: ChunkedAxis) -> bool:
    """Summaries read a cell once for each bin that holds it."""
    return axis.bins is not None or axis.output == 1 or axis.window <= 2 * axis.stride


def _is_worth_counting(axes: Sequence[ChunkedAxis]) -> bool:
    windows = [axis.window if axis.bins is None else axis.size for axis in axes]
    chunks = [max(axis.chunks) for axis in axes]
    gathered = math.prod(map(max, windows, chunks))
    return gathered > MOST_GATHERED_CELLS and math.prod(windows) >= _SMALLEST_COUNTED_WINDOW


def are_needed(pooling: Pooling, axes: Sequence[ChunkedAxis]) -> bool:
    pooled = [axes[number] for number in pooling.pooled_axes(len(axes))]
    possible = all(_has_bins(pooling, axis) and _overlaps_little(axis) for axis in pooled)
    if pooling.reduction == _core.MODE and not _is_worth_counting(axes):
        return False
    return possible and any(map(_defeats_halos, pooled))


def _split(axis: ChunkedAxis, block: range) -> list[tuple[Piece, Bins]]:
    """Each piece that a block reads, with the block's bins clipped to it."""
    starts = np.array([axis.start(output) for output in block], np.int64)
    stops = np.array([axis.stop(output) for output in block], np.int64)
    split = []
    for piece in axis.pieces(max(int(starts[0]), 0), min(int(stops[-1]), axis.real_end)):
        length = piece.stop - piece.start
        clipped = (np.clip(bounds - piece.origin, 0, length) for bounds in (starts, stops))
        split.append((piece, Bins(*clipped)))
    return split


def build_tasks(
    name: str, source: str, pooling: Pooling, axes: Sequence[ChunkedAxis]
) -> dict[Key, Task]:
    tasks: dict[Key, Task] = {}
    reduction = Mode(pooling) if pooling.reduction == _core.MODE else Reduction(pooling)
    pooled = pooling.pooled_axes(len(axes))
    splits: list[Sequence[Sequence[tuple[Piece, Bins | None]]]] = [
        [
            _split(axis, block)
            if number in pooled
            else [(piece, None) for piece in axis.pieces(block.start, block.stop)]
            for block in axis.blocks
        ]
        for number, axis in enumerate(axes)
    ]
    for index in itertools.product(*(range(len(row)) for row in splits)):
        level: list[TaskRef] = []
        for part in itertools.product(*(row[i] for row, i in zip(splits, index, strict=True))):
            chunk: Key = (source, *(piece.chunk for piece, _ in part))
            summarize = functools.partial(
                reduction.summarize,
                cells=tuple(piece.cells for piece, _ in part),
                bins=[bins for _, bins in part if bins is not None],
            )
            key: Key = (f"summarize-{name}", *index, len(level))
            tasks[key] = Task(key, summarize, TaskRef(chunk))
            level.append(TaskRef(key))
        while len(level) > 1:
            groups = [level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN)]
            level = []
            for group in groups:
                key = (f"merge-{name}", *index, len(tasks))
                tasks[key] = Task(key, reduction.merge, *group)
                level.append(TaskRef(key))
        tasks[name, *index] = Task((name, *index), reduction.finish, level[0])
    return tasks
