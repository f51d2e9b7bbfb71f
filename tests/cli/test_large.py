"""Arrays past 32 MB, which stay in their files."""

import contextlib
import os
import pty
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import COMMAND, MOST_MEMORY, assert_same, noise, peak_memory, pool, poolkit, slow

SIDE = 2100  # of float64, so that one plane is 35 MB


@pytest.fixture(scope="module")
def x():
    """Whole numbers, so that sums are exact, and few, so that windows hold ties."""
    return np.random.default_rng(1).integers(0, 50, (1, 1, SIDE, SIDE)).astype(np.float64)


def taps(x, fill):
    """Of a 3x3 window with stride 2, padding 1 and ceil mode."""
    padded = np.pad(x[0, 0], (1, 2), constant_values=fill)
    return np.stack([padded[i::2, j::2][:1051, :1051] for i in range(3) for j in range(3)])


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


@pytest.mark.parametrize("shape", [(3, 5, 601, 1001), (1, 1, 3000001, 3), (2, 4500001, 1)])
@pytest.mark.parametrize(("dtype", "order"), [(">i4", "F"), (">i4", "C")])
def test_reordering(shape, dtype, order):
    x = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    assert_same(pool("poolkit.max(1, axes=-1)", x.astype(dtype, order=order)), x)


def test_large_results_of_a_small_input():
    x = noise((2100, 2100), "uint8")
    assert_same(pool("poolkit.max(1)", x, "--indices", "i.npy"), x)
    assert_same(np.load("i.npy"), np.arange(x.size).reshape(x.shape))


def test_a_large_dy_is_converted(x):
    np.save("x.npy", x)
    np.save("dy.npy", x.astype(np.int64))
    poolkit("grad", "torch.MaxPool2d(1)", "x.npy", "dy.npy", "dx.npy")
    assert_same(np.load("dx.npy"), x)


def test_bits_do_not_depend_on_threads():
    x = np.random.default_rng(1).random((300, 30000), np.float32)
    results = [pool("poolkit.avg(101, 1, 'same')", x, f"--threads={count}") for count in (1, 3)]
    assert_same(*results)


def test_an_input_that_shrinks_in_use(x):
    np.save("x.npy", x)
    os.mkfifo("dy.npy")
    words = [COMMAND, "grad", "onnx.GlobalMaxPool()", "x.npy", "dy.npy", "dx.npy"]
    with subprocess.Popen(words, stderr=subprocess.PIPE) as running:
        with open("dy.npy", "wb") as pipe:  # this waits until the command has opened x
            os.truncate("x.npy", 1000)
            np.lib.format.write_array_header_1_0(
                pipe, {"descr": "<f8", "fortran_order": False, "shape": (1, 1, 1, 1)}
            )
            pipe.write(bytes(8))
        assert running.stderr.read().count(b"a file shrank") == 1
    assert running.returncode == 1 and not Path("dx.npy").exists()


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
    assert peak_memory("run", layer, "x.npy", "y.npy") < MOST_MEMORY
    y = np.load("y.npy")
    assert y[0, 0, -1, -1] == y.sum() == 7


@slow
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
    assert max(peaks) < MOST_MEMORY
