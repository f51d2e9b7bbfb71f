"""Zarr and HDF5 arrays as Dask arrays."""

import math
from typing import Any

import dask.array as da
import numpy as np

_CHUNK_BYTES = 32 << 20
_SHORTEST_READ = 4096  # cells of a row, in a file that has no chunks


def _chunk_shape(x: Any) -> tuple[int, ...]:
    """The stored chunks, doubled while they fit, so that each is decoded by one task only."""
    shape = [max(size, 1) for size in x.shape]
    unit = getattr(x, "chunks", None) or (*[1] * len(shape), _SHORTEST_READ)[1:]
    sizes = list(map(min, unit, shape))
    # The last axes grow first, since a reader of one time or channel should not load the others.
    for axes in (range(len(shape))[-3:], range(len(shape))):
        while short := [axis for axis in reversed(axes) if sizes[axis] < shape[axis]]:
            if 2 * math.prod(sizes) * x.dtype.itemsize > _CHUNK_BYTES:
                break
            axis = min(short, key=sizes.__getitem__)
            sizes[axis] = min(2 * sizes[axis], shape[axis])
    return tuple(sizes)


def wrap(x: Any) -> Any:
    meta = np.empty((0,) * len(x.shape), x.dtype)
    # A new name each time, since the file may have been rewritten under the same path.
    return da.from_array(x, _chunk_shape(x), name=False, fancy=False, meta=meta)
