"""Makes several Dask arrays from one, with a single task that reads each block."""

import itertools
import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from poolkit import _fill_values
from poolkit._dask import partials
from poolkit._inputs import Array, as_array, is_masked
from poolkit._pyramid import tiles
from poolkit._pyramid.rule import Window
from poolkit._pyramid.tiles import Output, count_windows

# Smaller chunks are joined first, or scheduling their tasks would cost more than running them.
_LEAST_BLOCK_BYTES = 2 << 20


def shape_of_chunks(x: Any) -> list[int]:
    return list(map(max, x.chunks))


def regroup(x: Any, shape: Sequence[int]) -> Any:
    """`x` in chunks of one shape. A cluster's own method would drop masks, and wait for all."""
    return x.rechunk(tuple(max(size, 1) for size in shape), method="tasks")


def _block_shape(source: Any, window: Window) -> list[int]:
    """Whole windows, and whole chunks too wherever those hold whole windows."""
    shape = [count_windows(n, w) * w for n, w in zip(shape_of_chunks(source), window, strict=True)]
    while math.prod(shape) * source.dtype.itemsize < _LEAST_BLOCK_BYTES:
        divided = [axis for axis, size in enumerate(shape) if size < source.shape[axis]]
        if not divided:
            break
        shape[min(divided, key=lambda axis: (window[axis] == 1, shape[axis]))] *= 2
    return shape


def count_gathered(source: Any, windows: Sequence[Window]) -> int:
    """How many of these growing windows fit in a block that one task can hold."""
    most = max(partials.MOST_GATHERED_CELLS, 2 * math.prod(shape_of_chunks(source)))
    blocks = (map(min, _block_shape(source, window), source.shape) for window in windows)
    return sum(1 for _ in itertools.takewhile(lambda block: math.prod(block) <= most, blocks))


def _run_block(outputs: Sequence[Output], block: object) -> list[Array]:
    parts = tiles.run(as_array(block, "a chunk"), outputs, threads=1)
    return [_fill_values.serializable(part) for part in parts]


def run(source: Any, outputs: Sequence[Output]) -> list[Any]:
    """As `tiles.run`, lazily."""
    cell = np.zeros((1,) * source.ndim, source.dtype)
    if is_masked(source._meta):
        cell = _fill_values.masked(cell, False, _fill_values.fill_value_of(source._meta))
        source = source.map_blocks(_fill_values.serializable, meta=source._meta)
    samples = _run_block(outputs, cell)

    blocks = regroup(source, _block_shape(source, outputs[-1].window))
    # Each block of this array is a list. Its items get tasks of their own, to be freed separately.
    parts = blocks.map_blocks(partial(_run_block, outputs), meta=source._meta)
    return [
        parts.map_blocks(
            operator.itemgetter(number),
            chunks=tuple(
                tuple(count_windows(size, step) for size in sizes)
                for sizes, step in zip(blocks.chunks, output.window, strict=True)
            ),
            meta=sample[(slice(0),) * source.ndim],
        )
        for number, (output, sample) in enumerate(zip(outputs, samples, strict=True))
    ]
