"""Measures poolkit.xarray against xarray, and poolkit.pyramid against xarray-multiscale.

Needs poolkit and the packages of environments/rasters.pip. Prints tables, and exits with status 1
if a target is missed.
"""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import poolkit
import xarray as xr
import zarr
from dask_bench import WORKER_LIMIT, median_seconds, on_two_workers
from harness.processor import processor
from xarray_multiscale import multiscale, windowed_mean

# The least speed-up over the peer.
TARGETS = {"coarsen": 5, "rolling": 1, "pyramid": 3}

XARRAY_ROWS = [
    ("coarsen", "float32", {"y": 4000, "x": 4000}, {"y": 2, "x": 2}),
    ("coarsen", "float32", {"time": 24, "y": 720, "x": 1440}, {"y": 4, "x": 4}),
    ("coarsen", "float64", {"time": 360, "y": 180, "x": 360}, {"time": 3, "x": 2}),
    ("rolling", "float32", {"time": 365, "y": 180, "x": 360}, {"time": 5}),
    ("rolling", "float64", {"time": 365, "y": 90, "x": 180}, {"time": 30}),
    ("rolling", "float32", {"station": 64, "time": 50000}, {"time": 7}),
    ("rolling", "float64", {"station": 64, "time": 50000}, {"time": 30}),
    ("rolling", "float64", {"time": 4000000}, {"time": 365}),
]
PLANE = (1024, 1024)


def random_field(dtype: str, sizes: dict[str, int]) -> xr.DataArray:
    """A tenth of the cells are NaN."""
    cells = np.random.default_rng(0).random(tuple(sizes.values()), dtype)
    cells[cells < 0.1] = np.nan
    return xr.DataArray(cells, {dim: np.arange(size, dtype=float) for dim, size in sizes.items()})


def xarray_mean(name: str, field: xr.DataArray, windows: dict, **options: int) -> xr.DataArray:
    with xr.set_options(use_bottleneck=True):
        return getattr(field, name)(windows, **options).mean()


def compare_with_xarray(repeats: int) -> Iterator[bool]:
    """Yields whether each row meets its target."""
    print("| Mean | Input | poolkit, ms | xarray, ms | Speed-up |\n|---|---|--:|--:|--:|")
    warnings.filterwarnings("ignore", "Mean of empty slice")
    poolkit.set_num_threads(1)
    for name, dtype, sizes, windows in XARRAY_ROWS:
        field = random_field(dtype, sizes)
        options = {"min_periods": sum(windows.values()) // 2} if name == "rolling" else {}
        jobs = [
            partial(getattr(poolkit.xarray, name), field, windows, **options),
            partial(xarray_mean, name, field, windows, **options),
        ]
        xr.testing.assert_allclose(*(job() for job in jobs), rtol=1e-3)  # Bottleneck's sums drift
        ours, theirs = median_seconds(jobs, repeats)
        print(
            f"| `{name}({windows})` | {dtype} {'x'.join(map(str, field.shape))} "
            f"| {ours * 1e3:.1f} | {theirs * 1e3:.1f} | {theirs / ours:.1f}x |",
            flush=True,
        )
        yield theirs / ours >= TARGETS[name]


def write_volume(path: Path, gigabytes: float, chunk: int) -> zarr.Array:
    """12-bit noise, under Zarr's default compression."""
    depth = 256 * max(round(gigabytes * 2**30 / (2 * 256 * PLANE[0] * PLANE[1])), 1)
    shape, chunks = (depth, *PLANE), (chunk,) * 3
    volume = zarr.create_array(path, shape=shape, chunks=chunks, dtype="uint16")
    noise = da.random.default_rng(0).integers(0, 4096, shape, "uint16", chunks=chunks)
    da.store(noise, volume, lock=False)
    return volume


def store_pyramid(build: Callable[[], list[da.Array]], volume: zarr.Array, path: Path) -> None:
    levels = build()
    targets = [
        zarr.create_array(path / str(k), shape=y.shape, chunks=volume.chunks, dtype=y.dtype)
        for k, y in enumerate(levels)
    ]
    da.store(levels, targets, lock=False)


def compare_with_multiscale(folder: Path, gigabytes: float, chunk: int) -> bool:
    """Zarr to Zarr, with the same levels and chunks."""
    volume = write_volume(folder / "volume", gigabytes, chunk)

    def by_multiscale() -> list[da.Array]:
        levels = multiscale(da.from_zarr(volume), windowed_mean, 2, chunks=volume.chunks)
        return [level.data for level in levels[1:]]

    by_poolkit = partial(poolkit.pyramid, volume, (2, 2, 2), len(by_multiscale()))
    rows = {
        name: on_two_workers(partial(store_pyramid, build, volume, folder / name))
        for name, build in [("poolkit", by_poolkit), ("xarray-multiscale", by_multiscale)]
    }
    for k in range(len(by_poolkit())):  # the peer truncates, and averages those averages
        ours, theirs = (da.from_zarr(folder / name / str(k)).astype("int32") for name in rows)
        if abs(ours - theirs).max().compute() > k + 1:
            sys.exit(f"level {k + 1} differs from xarray-multiscale's by more than its rounding")

    print(f"\nThe pyramid of {volume.nbytes / 1e9:.1f} GB, in chunks of {volume.chunks}:\n")
    print("| Library | Seconds | Largest worker's peak, MB |\n|---|--:|--:|")
    for name, row in rows.items():
        print(f"| {name} | {row['seconds']:.1f} | {row['peak_bytes'] / 1e6:.0f} |")
    speedup = rows["xarray-multiscale"]["seconds"] / rows["poolkit"]["seconds"]
    print(f"\npoolkit is {speedup:.1f}x faster.")
    return speedup >= TARGETS["pyramid"] and rows["poolkit"]["peak_bytes"] < WORKER_LIMIT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["xarray", "pyramid"])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--volume-gb", type=float, default=4, help="in GiB; stored in TMPDIR")
    parser.add_argument("--chunk", type=int, default=128, help="the side of the volume's chunks")
    arguments = parser.parse_args()

    print(f"poolkit {poolkit.__version__} on {processor()}\n")
    met = [] if arguments.only == "pyramid" else list(compare_with_xarray(arguments.repeats))
    if arguments.only != "xarray":
        with tempfile.TemporaryDirectory() as folder:
            met.append(compare_with_multiscale(Path(folder), arguments.volume_gb, arguments.chunk))
    if not all(met):
        sys.exit(f"Missed {met.count(False)} of {len(met)} targets, which are {TARGETS}")


if __name__ == "__main__":
    main()
