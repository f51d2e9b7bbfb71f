"""Makes several arrays from one in memory, a tile at a time, so that it is read only once."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from poolkit import _fill_values
from poolkit._inputs import Array, is_masked
from poolkit._pyramid.rule import Window

# A tile stays in the last-level cache, and is worth the Python calls and a few threads.
_TILE_BYTES = 4 << 20
# Up to this size, calls cost more than passes over the cells.
_SMALL_BYTES = 256 << 10


class Output(NamedTuple):
    """An array with one cell for each window of the source, ragged windows included."""

    window: Window
    compute: Callable[[Array, int], Array]  # from a tile and a number of threads


def is_small(source: Array) -> bool:
    return math.prod(source.shape) * source.dtype.itemsize <= _SMALL_BYTES


def count_windows(size: int, window: int) -> int:
    return -(-size // window)


def _tile_shape(source: Array, window: Window) -> list[int]:
    """Whole windows, as many as fit, with the last axes filled first."""
    shape = list(window)
    for axis in reversed(range(source.ndim)):
        fitting = _TILE_BYTES // (source.itemsize * math.prod(shape))
        shape[axis] *= max(min(fitting, count_windows(source.shape[axis], window[axis])), 1)
    return shape


def _allocate(source: Array, window: Window, part: Array) -> Array:
    whole = np.empty(list(map(count_windows, source.shape, window)), part.dtype)
    if is_masked(part):
        return _fill_values.masked(whole, False, _fill_values.fill_value_of(part))
    return whole


def run(source: Array, outputs: Sequence[Output], threads: int) -> list[Array]:
    """The last output's window must hold whole windows of each other output."""
    shape = _tile_shape(source, outputs[-1].window)
    origins = [range(0, size, step) for size, step in zip(source.shape, shape, strict=True)]
    if math.prod(map(len, origins)) <= 1:
        return [output.compute(source, threads) for output in outputs]
    results: list[Array] = []
    for origin in itertools.product(*origins):
        tile = source[_cells(origin, shape)]
        for number, (window, compute) in enumerate(outputs):
            part = compute(tile, threads)
            if number == len(results):
                results.append(_allocate(source, window, part))
            results[number][_cells(list(map(count_windows, origin, window)), part.shape)] = part
    return results


def _cells(origin: Sequence[int], shape: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start, size in zip(origin, shape, strict=True))
