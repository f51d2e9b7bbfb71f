"""Arrays past 32 MB, which are mapped and pooled in bands."""

import contextlib
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command import COMMAND, assert_same, pool, poolkit

SIDE = 2100  # of float64, so that one plane is 35 MB
MEGABYTE = 1 << 20

# A child's peak includes its parent's size at the fork, so a small parent does the measuring.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@pytest.fixture(scope="module")
def x():
    """Whole numbers, so that sums are exact, and few, so that windows hold ties."""
    return np.random.default_rng(1).integers(0, 50, (1, 1, SIDE, SIDE)).astype(np.float64)


def taps(x, fill):
    """Of a 3x3 window with stride 2, padding 1 and ceil mode."""
    padded = np.pad(x[0, 0], (1, 2), constant_values=fill)
    return np.stack([padded[i::2, j::2][:1051, :1051] for i in range(3) for j in range(3)])


def peak_memory(*words):
    return int(subprocess.check_output([sys.executable, "-c", MEASURE, COMMAND, *words]))


@pytest.mark.parametrize(("dtype", "order"), [("<f8", "C"), ("<f8", "F"), (">f8", "C")])
def test_values_and_indices(x, dtype, order):
    layer = "torch.MaxPool2d(3, 2, 1, ceil_mode=True)"
    y = pool(layer, x.astype(dtype, order=order), "--indices", "i.npy", "--threads", "3")
    windows = taps(x, -1)
    assert_same(y[0, 0], windows.max(0))
    cells = taps(np.arange(x.size).reshape(x.shape), -1)
    assert_same(np.load("i.npy")[0, 0], np.take_along_axis(cells, windows.argmax(0)[None], 0)[0])


def test_divisors_at_the_edges(x):
    y = pool("torch.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False)", x)
    np.testing.assert_allclose(y[0, 0], np.nanmean(taps(x, np.nan), 0), rtol=1e-14)


@pytest.mark.parametrize("count", [1, 11])
def test_adaptive_and_global(x, count):
    bins = [slice(i * SIDE // count, -(-(i + 1) * SIDE // count)) for i in range(count)]
    expected = [[x[0, 0, rows, columns].mean() for columns in bins] for rows in bins]
    y = pool(f"torch.AdaptiveAvgPool2d({count})", x)
    np.testing.assert_allclose(y[0, 0], expected, rtol=1e-14)


def test_large_output_over_its_input_and_through_pipes(x):
    np.save("x.npy", x)
    layer = "torch.MaxPool2d((1, 2), 1)"
    piped = poolkit("run", layer, "-", "-", input=Path("x.npy").read_bytes())
    poolkit("run", layer, "x.npy", "x.npy")
    assert_same(np.load("x.npy"), np.maximum(x[..., 1:], x[..., :-1]))
    assert piped == Path("x.npy").read_bytes()
    assert os.listdir() == ["x.npy"]


def test_gradient(x):
    layer = "torch.MaxPool2d(3, 2, 1)"
    dy = pool(layer, x, "--indices", "i.npy")
    poolkit("grad", layer, "x.npy", "y.npy", "dx.npy")
    expected = np.bincount(np.load("i.npy").ravel(), dy.ravel(), x.size)
    assert_same(np.load("dx.npy"), expected.reshape(x.shape))


def save_sparse_half_gigabyte():
    np.lib.format.open_memmap("x.npy", "w+", np.float64, (1, 1, 8192, 8192))[0, 0, -1, -1] = 7


@pytest.mark.parametrize("layer", ["torch.MaxPool2d(16)", "onnx.GlobalMaxPool()"])
def test_a_terminal_gets_a_progress_bar(layer):
    save_sparse_half_gigabyte()
    screen, terminal = pty.openpty()
    shown = b""
    words = [COMMAND, "run", layer, "x.npy", "y.npy", "--threads=1"]
    with subprocess.Popen(words, stderr=terminal) as running, contextlib.suppress(OSError):
        os.close(terminal)
        while piece := os.read(screen, 4096):
            shown += piece
    os.close(screen)
    percents = [int(number) for number in re.findall(rb"(\d+)%", shown)]
    assert running.returncode == 0 and percents == sorted(percents)
    assert len(set(percents)) >= 4 and percents[-1] > 50
    assert shown.endswith(b"\r\033[K")


@pytest.mark.parametrize(
    "layer", ["torch.MaxPool2d(16)", "torch.MaxPool2d(4096)", "onnx.GlobalMaxPool()"]
)
def test_memory_stays_below_the_file(layer):
    save_sparse_half_gigabyte()
    assert peak_memory("run", layer, "x.npy", "y.npy") < 256 * MEGABYTE
    y = np.load("y.npy")
    assert y[0, 0, -1, -1] == y.sum() == 7


@pytest.mark.skipif(
    not os.environ.get("POOLKIT_SLOW_TESTS"), reason="needs 11 GB of disk: set POOLKIT_SLOW_TESTS=1"
)
@pytest.mark.parametrize("fortran_order", [False, True])
def test_four_gigabytes_in_256_megabytes(fortran_order):
    side = 32768
    rng = np.random.default_rng(1)
    # Each cell is its row's number plus its column's, so that maxima and means are known.
    rows, columns = rng.integers(0, 1000, (2, side)).astype(np.float32)
    slow, fast = (columns, rows) if fortran_order else (rows, columns)
    with open("x.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": fortran_order, "shape": (1, 1, side, side)}
        np.lib.format.write_array_header_1_0(file, header)
        for value in slow:
            file.write(fast + value)

    def largest(values):
        return np.lib.stride_tricks.sliding_window_view(np.pad(values, (1, 0)), 3)[::2].max(1)

    peaks = [peak_memory("run", "torch.MaxPool2d(3, 2, 1)", "x.npy", "y.npy")]
    across = largest(columns)
    for row, value in zip(np.load("y.npy", "r")[0, 0], largest(rows), strict=True):
        assert np.array_equal(row, across + value)
    peaks.append(peak_memory("run", "onnx.GlobalAveragePool()", "x.npy", "y.npy"))
    mean = rows.mean(dtype=float) + columns.mean(dtype=float)
    assert np.load("y.npy").item() == pytest.approx(mean, rel=2e-6)
    print("peak resident MB:", [peak // MEGABYTE for peak in peaks])
    assert max(peaks) < 256_000_000
