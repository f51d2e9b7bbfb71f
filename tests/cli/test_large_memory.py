"""Each kind of layer keeps the command under 256 MB, on 64 MB files and on ten times that."""

import math

import numpy as np
import pytest
from command import MOST_MEMORY, peak_memory, slow

CELLS = 1 << 24
GAP = 7

REFERENCES = {
    "max": lambda cells: cells.max(),
    "avg": lambda cells: cells.mean(dtype=float),
    "lp": lambda cells: math.sqrt(np.square(cells).sum(dtype=float)),
}


def cases(scale):
    """A reduction, the shape, the window and stride of its first axes, and other arguments."""
    cells = scale * CELLS
    square, wide, line = (cells // 4096, 4096), (640, cells // 640), (cells,)
    gaps, shared = f"nodata={GAP}", "ties='shared'"
    return {
        "global max": ("max", square, square, square, ""),
        "global max with gaps": ("max", square, square, square, gaps),
        "global ties": ("max", square, square, square, shared),
        "global average with gaps": ("avg", square, square, square, gaps),
        "global norm": ("lp", square, square, square, ""),
        "global with channels": ("max", square, square[:1], square[:1], gaps),
        "large windows with gaps": ("max", square, (2001, 2001), (1000, 1000), gaps),
        "small windows with gaps": ("max", square, (3, 3), (1, 1), gaps),
        "long max": ("max", line, (cells // 8 + 1,), (1,), ""),
        "long average": ("avg", line, (cells // 8 + 1,), (1,), ""),
        "long strided norm": ("lp", line, (cells // 4 + 1,), (cells // 16,), gaps),
        "long ties": ("max", line, (cells // 4 + 1,), (cells // 16,), shared),
        "tall average": ("avg", wide, (301, 301), (1, 1), ""),
        "tall max": ("max", wide, (301, 301), (1, 1), ""),
        "tall with channels": ("avg", wide, (301,), (1,), gaps),
        "overlapping ties": ("max", square, (31, 31), (4, 4), shared),
    }


def save(name, shape, draw, order="C"):
    """Fills a file piece by piece, and maps it."""
    array = np.lib.format.open_memmap(name, "w+", np.float32, shape, fortran_order=order == "F")
    flat = array.reshape(-1, order=order)
    for start in range(0, flat.size, CELLS):
        piece = flat[start : start + CELLS]
        piece[:] = draw(piece.size)
    return array


def dot(a, b):
    return np.einsum(a, range(a.ndim), b, range(a.ndim), [], dtype=float)


def check_windows(x, y, indices, reduction, window, stride, pad, has_gaps):
    """The first and last outputs, and some between."""
    count = min(200, 4 * CELLS // math.prod(window))
    chosen = np.random.default_rng(2).integers(0, y.size, count if y.size > 1 else 0)
    for number in {0, y.size - 1, *chosen}:
        output = np.unravel_index(number, y.shape)
        starts = [o * s - p for o, s, p in zip(output, stride, pad, strict=False)]
        box = [slice(max(0, start), start + w) for start, w in zip(starts, window, strict=True)]
        cells = np.asarray(x[(*box, *output[len(window) :])])
        expected = REFERENCES[reduction](cells[cells != GAP] if has_gaps else cells)
        assert y[output] == (expected if reduction == "max" else pytest.approx(expected, rel=2e-6))
        if indices is not None:
            winner = np.unravel_index(np.argmax(cells == expected), cells.shape)
            place = [side.start + at for side, at in zip(box, winner, strict=True)]
            assert indices[output] == np.ravel_multi_index(place, x.shape[: len(window)])


def check_case(reduction, shape, window, stride, rest, *options, order="C"):
    rng = np.random.default_rng(1)
    x = save("x.npy", shape, lambda count: rng.integers(1, 250, count, np.uint8), order)
    pad = tuple(w // 2 if s == 1 else 0 for w, s in zip(window, stride, strict=True))
    axes = tuple(range(len(window)))
    layer = f"poolkit.{reduction}({window}, {stride}, {[(p, p) for p in pad]}, {axes}, {rest})"
    with_indices = ["--indices", "i.npy"] if reduction == "max" else []

    assert peak_memory("run", layer, "x.npy", "y.npy", *options, *with_indices) < MOST_MEMORY
    y = np.load("y.npy", "r")
    indices = np.load("i.npy", "r") if with_indices else None
    check_windows(x, y, indices, reduction, window, stride, pad, "nodata" in rest)

    # Each reduction scales with its input, so that x . dx = y . dy.
    dy = save("dy.npy", y.shape, lambda count: rng.integers(1, 4, count, np.uint8))
    assert peak_memory("grad", layer, "x.npy", "dy.npy", "dx.npy", *options) < MOST_MEMORY
    assert dot(x, np.load("dx.npy", "r")) == pytest.approx(dot(y, dy), rel=1e-5)


@pytest.fixture(params=[1, pytest.param(10, marks=slow)])
def scale(request):
    return request.param


@pytest.mark.parametrize("name", cases(1))
def test_layers(name, scale):
    check_case(*cases(scale)[name])


def test_fortran_order(scale):
    check_case(*cases(scale)["tall average"], order="F")


def test_many_threads(scale):
    check_case(*cases(scale)["tall with channels"], "--threads=256")
