"""Copies a raster to a GeoTIFF with overviews. Needs rasterio and Dask.

    python examples/geotiff_overviews.py dem.tif dem-with-overviews.tif

The raster is read once, in pieces. Its overviews, a third of its size, are held in memory.
"""

import argparse
from pathlib import Path

import dask.array as da
import numpy as np
import poolkit
import rasterio
import rasterio.shutil
from dask.diagnostics import ProgressBar
from rasterio.enums import ColorInterp, Resampling

SMALLEST = 256  # the last overview is no larger than this


def read_piece(path: str, block_info: dict) -> np.ndarray:
    _, rows, columns = block_info[None]["array-location"]
    with rasterio.open(path) as raster:
        return raster.read(window=(rows, columns), masked=True)


def overviews_of(path: str) -> list[np.ndarray]:
    with rasterio.open(path) as raster:
        shape, dtype, nodata = (raster.count, *raster.shape), raster.dtypes[0], raster.nodata
        reduction = "mode" if ColorInterp.palette in raster.colorinterp else "avg"
    chunks = da.core.normalize_chunks((-1, 2048, 2048), shape)
    base = da.map_blocks(read_piece, path, chunks=chunks, meta=np.empty((0, 0, 0), dtype))
    count = max((max(shape[1:]) - 1) // SMALLEST, 1).bit_length()
    levels = poolkit.pyramid(base, 2, count, (1, 2), reduction, nodata=nodata, nan="gap")
    with ProgressBar():
        return [level.filled(nodata or 0) for level in da.compute(*levels)]


def write_copy(source: str, target: Path, levels: list[np.ndarray]) -> None:
    options = {"tiled": True, "compress": "deflate", "bigtiff": "if_safer"}
    rasterio.shutil.copy(source, target, driver="GTiff", **options)
    with rasterio.open(target, "r+") as raster:  # GDAL lays the overviews out
        raster.build_overviews([2 << k for k in range(len(levels))], Resampling.nearest)
    for number, level in enumerate(levels):
        with rasterio.open(target, "r+", overview_level=number) as overview:
            overview.write(level)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("raster", help="any raster that GDAL reads")
    parser.add_argument("output", type=Path, help="the GeoTIFF to create")
    arguments = parser.parse_args()
    if arguments.output.exists():
        parser.error(f"{arguments.output} already exists")
    try:
        write_copy(arguments.raster, arguments.output, overviews_of(arguments.raster))
    except (poolkit.Error, rasterio.RasterioIOError) as problem:
        parser.error(str(problem))


if __name__ == "__main__":
    main()
