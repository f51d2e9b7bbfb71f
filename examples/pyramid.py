"""Builds an overview pyramid of a Zarr raster, skipping NaN and nodata.

    python examples/pyramid.py raster.zarr overviews.zarr

The last two axes are the height and the width. The output is a group with one array for each level,
named by its factor: 2, 4, 8 and so on. Needs `pip install 'poolkit[dask]' zarr`.
"""

import argparse
import base64
import contextlib
from pathlib import Path

import dask.array as da
import numpy as np
import poolkit
import zarr


def number(value: object) -> float:
    """Keeps every bit of an integer. xarray stores a float's `_FillValue` in base64."""
    for parse in (int, float):
        with contextlib.suppress(ValueError):
            return parse(str(value))
    return np.frombuffer(base64.b64decode(str(value), validate=True), "<f8").item()


def nodata_of(array: zarr.Array) -> float | None:
    for name in ("_FillValue", "nodata", "missing_value"):
        if array.attrs.get(name) is not None:
            return number(array.attrs[name])
    # Zarr's fill value is 0 unless the writer chose another, and 0 is most often data.
    return np.array(array.fill_value).item() or None


def build_pyramid(array: zarr.Array, group: zarr.Group, size: int, nodata: float | None) -> None:
    raster = da.from_zarr(array)
    attributes = {
        name: array.attrs[name] for name in ("scale_factor", "add_offset") if name in array.attrs
    }
    if nodata is not None and np.isfinite(nodata):
        attributes["nodata"] = nodata
    is_integer = raster.dtype.kind in "iu"
    gap = nodata if is_integer or nodata is not None else np.nan
    levels, targets = [], []
    factor = 1
    while max(raster.shape[-2:]) > size * factor:
        factor *= 2
        # From the raster itself: a mean of the previous level's means would overweight the cells
        # that lie beside gaps. 'ceil' keeps the ragged last row and column.
        level = poolkit.avg_pool(
            raster,
            factor,
            axes=(-2, -1),
            rounding="ceil",
            nan="gap",
            nodata=nodata,
            integer="half_away" if is_integer else "float",
        )
        level = level.rechunk(raster.chunksize)  # tasks must not share a Zarr chunk
        levels.append(level)
        targets.append(
            group.create_array(
                str(factor),
                shape=level.shape,
                chunks=level.chunksize,
                dtype=level.dtype,
                fill_value=gap,
                attributes=attributes,
            )
        )
    da.store(levels, targets, lock=False)  # one graph, so the raster is read once


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("raster", type=Path, help="a Zarr array")
    parser.add_argument("output", type=Path, help="the Zarr group to create")
    parser.add_argument("--size", type=int, default=256, help="stop once a level is this small")
    parser.add_argument("--nodata", type=number, help="default: what the raster's metadata says")
    arguments = parser.parse_args()
    if arguments.size < 1:
        parser.error("--size must be at least 1")
    if arguments.output.exists():
        parser.error(f"{arguments.output} already exists")
    try:
        array = zarr.open_array(arguments.raster, mode="r")
    except (OSError, ValueError) as problem:
        parser.error(f"{arguments.raster} is not a Zarr array: {problem}")
    try:
        nodata = nodata_of(array) if arguments.nodata is None else arguments.nodata
        poolkit.avg_pool(
            da.from_zarr(array), 1, axes=(-2, -1), nodata=nodata
        )  # refuses before any write
    except ValueError as problem:
        parser.error(f"cannot pool {arguments.raster}: {problem}")
    build_pyramid(array, zarr.open_group(arguments.output, mode="w-"), arguments.size, nodata)


if __name__ == "__main__":
    main()
