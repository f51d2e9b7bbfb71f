"""Runs the command under test, and pools the slow way to check it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

COMMAND = os.environ["POOLKIT_COMMAND"]
ROOT = Path(__file__).resolve().parents[2]
COPY = "poolkit.max(1, axes=(0, 1))"
MOST_MEMORY = 256_000_000

# A child's peak includes its parent's size at the fork, so a small parent does the measuring.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""

slow = pytest.mark.skipif(
    not os.environ.get("POOLKIT_SLOW_TESTS"), reason="needs 11 GB of disk: set POOLKIT_SLOW_TESTS=1"
)


def attempt(*words, command=COMMAND, **options):
    options.setdefault("stdout", subprocess.PIPE)
    return subprocess.run([command, *words], stderr=subprocess.PIPE, timeout=60, **options)


def poolkit(*words, **options):
    finished = attempt(*words, **options)
    assert (finished.returncode, finished.stderr) == (0, b""), finished.stderr
    return finished.stdout


def peak_memory(*words):
    peak = int(subprocess.check_output([sys.executable, "-c", MEASURE, COMMAND, *words]))
    print(f"{peak // 10**6} MB:", *words)
    return peak


def snapshot():
    return {path.name: path.is_file() and path.read_bytes() for path in Path().iterdir()}


def refusal(*words, status=1, **options):
    """The one line that the command says, having changed no file."""
    before = snapshot()
    finished = attempt(*words, **options)
    message = finished.stderr.decode()
    assert finished.returncode == status, message
    assert message.startswith("poolkit: ") and message.count("\n") == 1, message
    assert not finished.stdout
    assert snapshot() == before
    return message


def pool(layer, x, *options):
    """x is an array or a file's name."""
    if not isinstance(x, str):
        np.save("x.npy", x)
    poolkit("run", layer, x if isinstance(x, str) else "x.npy", "y.npy", *options)
    return np.load("y.npy")


def noise(shape, dtype=np.float32):
    top = 2 if dtype == "bool" else 65536 if dtype == "uint16" else 256 if dtype == "uint8" else 100
    return np.random.default_rng(1).integers(0, top, shape, np.int32).astype(dtype)


def taps(x, window, stride, pad=0, fill=np.nan):
    """Each tap of a square window over the first two axes, as one array."""
    widths = [(pad, pad)] * 2 + [(0, 0)] * (x.ndim - 2)
    x = np.pad(x.astype(np.float64), widths, constant_values=fill)
    windows = np.lib.stride_tricks.sliding_window_view(x, (window, window), (0, 1))
    windows = windows[::stride, ::stride]
    return np.stack([windows[..., i, j] for i in range(window) for j in range(window)])


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
