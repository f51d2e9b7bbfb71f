"""The hardware and software that a run used."""

import datetime
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from . import BUILD, BenchError, own
from .processor import processor


def cores() -> int:
    return len(os.sched_getaffinity(0))


def _compiler() -> str:
    path = re.search(r"^CMAKE_C_COMPILER:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]
    return subprocess.check_output([path, "--version"], text=True).splitlines()[0]


def _openmp() -> str:
    """Two runtimes would each keep threads spinning, and ignore each other's thread count."""
    maps = Path("/proc/self/maps").read_text()
    runtimes = sorted(set(re.findall(r"/\S*/lib[gi]?omp5?[-.]\S*", maps)))
    if len(runtimes) > 1:
        raise BenchError(f"two OpenMP runtimes are loaded: {' and '.join(runtimes)}")
    return Path(runtimes[0]).name


def describe(peers: Sequence[ModuleType], rounds: int) -> dict[str, str]:
    return {
        "Date": datetime.date.today().isoformat(),
        "Processor": f"{processor()}, {cores()} logical cores",
        "poolkit": own.CURRENT.describe(),
        "Rounds": str(rounds),
        "Compiler": _compiler(),
        "OpenMP": _openmp(),
        **{peer.NAME: peer.version() for peer in peers},
    }
