"""Measures poolkit under Dask: speed against `coarsen`, and workers' memory on a large array.

Prints a table, and writes the same figures as JSON if asked.
"""

import argparse
import json
import math
import statistics
import sys
import time
import timeit
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import poolkit
from distributed import Client, LocalCluster
from harness.processor import processor

CHUNK = 2048
WORKER_LIMIT = 10**9
LARGE_LAYERS = [
    "poolkit.avg(2, nan='gap')",
    "poolkit.avg(3, 2, 1)",
    "poolkit.avg(output_size=7)",
    "poolkit.avg()",
]


def random_raster(gigabytes: float) -> da.Array:
    """A lazy float32 square of at least this size, uniform in [0, 1)."""
    side = 2 * math.ceil(math.sqrt(gigabytes * 1e9 / 4) / 2)
    return da.random.default_rng(0).random((side, side), dtype=np.float32, chunks=CHUNK)


def median_seconds(jobs: Sequence[Callable[[], object]], repeats: int) -> list[float]:
    """The jobs take turns, so that a busy moment slows them alike."""
    rounds = [[timeit.timeit(job, number=1) for job in jobs] for _ in range(repeats)]
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]


def compare_with_coarsen(gigabytes: float, repeats: int) -> dict[str, float]:
    """A 2x2 NaN-skipping mean of data in memory, on Dask's threaded scheduler."""
    x = random_raster(gigabytes)
    x = da.where(x < 0.1, np.float32("nan"), x).persist()
    contenders = {
        "poolkit": lambda: poolkit.avg_pool(x, 2, nan="gap"),
        "coarsen": lambda: da.coarsen(np.nanmean, x, {0: 2, 1: 2}),
    }
    warnings.filterwarnings("ignore", "Mean of empty slice")
    np.testing.assert_allclose(*dask.compute(*(make() for make in contenders.values())), rtol=1e-5)
    jobs = [lambda make=make: make().persist() for make in contenders.values()]
    ours, theirs = median_seconds(jobs, repeats)
    return {"bytes": x.nbytes, "poolkit_s": ours, "coarsen_s": theirs, "speedup": theirs / ours}


def peak_resident_bytes() -> int:
    """From Linux's own record; getrusage would include the peak of the parent process."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def on_two_workers(job: Callable[[], object]) -> dict[str, float]:
    """Times a job on two fresh workers that may not spill to disk."""
    no_spilling = {
        f"distributed.worker.memory.{key}": False for key in ("target", "spill", "pause")
    }
    with (
        dask.config.set(no_spilling),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=WORKER_LIMIT,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        Client(cluster) as client,
    ):
        workers = set(client.nthreads())
        start = time.perf_counter()
        job()
        seconds = time.perf_counter() - start
        peaks = client.run(peak_resident_bytes)
    if set(peaks) != workers:
        sys.exit("a worker was restarted, so it passed its memory limit")
    return {"seconds": seconds, "peak_bytes": max(peaks.values())}


def measure_workers(gigabytes: float, text: str) -> dict[str, float | str]:
    """Pools data that is made on the fly."""
    x = random_raster(gigabytes)

    def job() -> None:
        mean = poolkit.Layer(text)(x).mean(dtype=np.float64).compute()
        np.testing.assert_allclose(mean, 0.5, atol=5 / math.sqrt(x.size))

    return {"layer": text, "bytes": x.nbytes, **on_two_workers(job)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--memory-gb", type=float, default=0.5, help="the array held in memory")
    parser.add_argument("--large-gb", type=float, default=8, help="the array for the workers")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--json", type=Path, help="where to write the figures")
    arguments = parser.parse_args()

    speed = compare_with_coarsen(arguments.memory_gb, arguments.repeats)
    print(
        f"2x2 NaN-skipping mean of {speed['bytes'] / 1e9:.2f} GB in memory: "
        f"poolkit {speed['poolkit_s']:.3f} s, coarsen {speed['coarsen_s']:.3f} s, "
        f"{speed['speedup']:.1f}x\n"
    )
    print("| Layer | Array, GB | Seconds | Largest worker's peak, MB |\n|---|---|---|---|")
    rows = []
    for text in LARGE_LAYERS:
        rows.append(row := measure_workers(arguments.large_gb, text))
        print(
            f"| `{text}` | {row['bytes'] / 1e9:.2f} | {row['seconds']:.1f} "
            f"| {row['peak_bytes'] / 1e6:.0f} |",
            flush=True,
        )
    if arguments.json:
        report = {
            "processor": processor(),
            "poolkit": poolkit.__version__,
            "coarsen": speed,
            "workers": rows,
        }
        arguments.json.parent.mkdir(parents=True, exist_ok=True)
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
