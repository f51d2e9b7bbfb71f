"""Builds an overview pyramid of a Zarr raster, skipping NaN.

    python examples/pyramid.py raster.zarr overviews.zarr

The last two axes are the height and the width. The output is a group with one array for each level,
named by its factor: 2, 4, 8 and so on. Needs `pip install 'poolkit[dask]' zarr`.
"""

import argparse
from pathlib import Path

import dask.array as da
import numpy as np
import poolkit
import zarr


def build_pyramid(raster: da.Array, group: zarr.Group, size: int) -> None:
    levels, targets = [], []
    factor = 1
    while max(raster.shape[-2:]) > size * factor:
        factor *= 2
        # From the raster itself: a mean of the previous level's means would overweight the cells
        # that lie beside gaps. 'ceil' keeps the ragged last row and column.
        level = poolkit.avg_pool(raster, factor, nan="gap", rounding="ceil")
        level = level.rechunk(raster.chunksize)  # tasks must not share a Zarr chunk
        levels.append(level)
        targets.append(
            group.create_array(
                str(factor),
                shape=level.shape,
                chunks=level.chunksize,
                dtype=level.dtype,
                fill_value=np.nan,
            )
        )
    da.store(levels, targets, lock=False)  # one graph, so the raster is read once


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("raster", type=Path, help="a Zarr array")
    parser.add_argument("output", type=Path, help="the Zarr group to create")
    parser.add_argument("--size", type=int, default=256, help="stop once a level is this small")
    arguments = parser.parse_args()
    if arguments.size < 1:
        parser.error("--size must be at least 1")
    if arguments.output.exists():
        parser.error(f"{arguments.output} already exists")
    try:
        raster = da.from_zarr(zarr.open_array(arguments.raster, mode="r"))
    except (OSError, ValueError) as problem:
        parser.error(f"{arguments.raster} is not a Zarr array: {problem}")
    if raster.ndim < 2:
        parser.error(f"{arguments.raster} has shape {raster.shape}; it needs two axes or more")
    build_pyramid(raster, zarr.open_group(arguments.output, mode="w-"), arguments.size)


if __name__ == "__main__":
    main()
