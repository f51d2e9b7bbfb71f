"""Times poolkit against the memory floor and its peers. docs/performance.md gives the method."""

import ctypes
from pathlib import Path

BENCH = Path(__file__).resolve().parent.parent
ROOT = BENCH.parent
BUILD = ROOT / "build" / "bench"


class BenchError(Exception):
    """Ends the run with a one-line message."""


def load_native(name: str) -> ctypes.CDLL:
    """The module built from native/<name>.c."""
    return ctypes.CDLL(str(BUILD / f"lib{name}.so"))
