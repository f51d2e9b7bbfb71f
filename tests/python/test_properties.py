"""Seeded problems that mix every rule, against each window reduced by NumPy or SciPy."""

import dataclasses
import itertools
import math
from fractions import Fraction

import numpy as np
import poolkit
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from poolkit._options import neutral_layer

INTEGERS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", ">u4", "i8", "u8"]
FLOATS = ["f4", "f8", ">f4"]
SEEDS = 250


@dataclasses.dataclass
class Problem:
    x: np.ndarray
    where: np.ndarray | None
    function: str
    arguments: dict
    taps: dict  # for each pooled axis and each window, its cells and its count of padding

    def real_cells(self):
        data = np.ma.getdata(self.x)
        real = ~np.ma.getmaskarray(self.x) & (True if self.where is None else self.where)
        if "nodata" in self.arguments:
            real &= data.astype(object) != self.arguments["nodata"]
        return real & (data == data) if self.arguments["nan"] == "gap" else real

    def shape(self):
        return tuple(len(self.taps.get(n, range(size))) for n, size in enumerate(self.x.shape))

    def windows(self):
        """Each output's place, the places of its real cells, and how many true zeros it has."""
        real = self.real_cells()
        for place in np.ndindex(self.shape()):
            taps = [self.taps[n][i] if n in self.taps else ([i], 0) for n, i in enumerate(place)]
            cells = list(itertools.product(*(inside for inside, _ in taps)))
            padded = math.prod(len(inside) + padding for inside, padding in taps)
            zeros = padded - len(cells) if "pad_value" in self.arguments else 0
            yield place, [cell for cell in cells if real[cell]], zeros

    def is_gap(self, cells, zeros):
        return len(cells) + zeros < max(self.arguments.get("min_count", 0), 1)


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def draw_windows(random, shape, axes):
    ceil, taps, columns = random.random() < 0.4, {}, {}
    for axis in axes:
        size, window = shape[axis], int(random.integers(2, 4))
        stride, dilation = int(random.integers(1, 4)), pick(random, 1, 1, 2)
        extent = (window - 1) * dilation + 1
        before = int(random.integers(0, 2))
        after = max(int(random.integers(0, 2)), extent - size - before)
        count = (size + before + after - extent + (stride - 1) * ceil) // stride + 1
        starts = [i * stride - before for i in range(count)]
        spans = [range(start, start + extent, dilation) for start in starts]
        taps[axis] = [
            (
                [i for i in span if 0 <= i < size],
                sum(i < 0 or size <= i < size + after for i in span),
            )
            for span in spans
        ]
        columns[axis] = window, stride, dilation, (before, after)
    # A size for every axis, where no shorter list could be meant.
    is_full = len(shape) > 3 and random.random() < 0.5
    listed = range(len(shape)) if is_full else axes
    rows = zip(*(columns.get(axis, (1, 1, 1, (0, 0))) for axis in listed), strict=True)
    arguments = dict(zip(("window", "stride", "dilation", "pad"), rows, strict=True))
    arguments["rounding"] = "ceil" if ceil else "floor"
    return arguments | ({"axes": None} if is_full else {}), taps


def draw_bins(random, shape, axes, is_global):
    counts = [1 if is_global else int(random.integers(1, 5)) for _ in axes]
    taps = {
        axis: [(range(i * shape[axis] // m, -(-(i + 1) * shape[axis] // m)), 0) for i in range(m)]
        for axis, m in zip(axes, counts, strict=True)
    }
    return {} if is_global else {"output_size": counts}, taps


def draw_cells(random, shape, reduction, dtype):
    """Few values, so that ties are common, and for wide integers some that doubles cannot hold."""
    dtype, base = np.dtype(dtype), 0
    if dtype.kind in "iu" and random.random() < 0.5 and reduction != "lp":
        base = np.iinfo(dtype).max - 4
        base = base // 256 if reduction == "sum" and dtype.itemsize == 8 else base
    values = random.integers(0, 2 if dtype.kind == "b" else 5, shape).astype(object) + base
    x = values.astype(dtype, order=pick(random, "C", "C", "F"))
    if dtype.kind == "f":
        x[random.random(shape) < pick(random, 0, 0.2)] = np.nan
    return x, base + 1


def draw(seed, reduction, dtypes):
    random = np.random.default_rng(seed)
    rank = int(random.integers(1, 6))
    shape = tuple(map(int, random.integers(1, 4 + 8 // rank, rank)))
    axes = random.permutation(rank)[: random.integers(1, 4)].tolist()
    x, nodata = draw_cells(random, shape, reduction, pick(random, *dtypes))
    kind = pick(random, "", "", "", "adaptive_", "global_")
    geometry, taps = (
        draw_bins(random, shape, axes, kind == "global_")
        if kind
        else draw_windows(random, shape, axes)
    )
    arguments = {"axes": [axis - rank * pick(random, 0, 1) for axis in axes], **geometry}
    arguments["nan"] = pick(random, "gap", "propagate")
    where = None
    if random.random() < 0.6:
        sizes = [pick(random, size, size, 1) for size in shape][random.integers(0, 2) :]
        where = np.asarray(random.random(sizes) < 0.6)
    if random.random() < 0.3:
        x = np.ma.array(x, mask=pick(random, np.ma.nomask, random.random(shape) < 0.3))
    if random.random() < 0.4 or (where is None and not np.ma.isMaskedArray(x)):
        arguments["nodata"] = nodata
    if random.random() < 0.5:
        arguments["min_count"] = int(random.integers(0, 5))
    if not kind and random.random() < 0.2:
        arguments["pad_value"] = 0
    if reduction == "avg" and x.dtype != bool:
        arguments["integer"] = pick(random, "float", "half_even")
    return Problem(x, where, f"{kind}{reduction}_pool", arguments, taps)


def numpy_mode(values):
    distinct, counts = np.unique(np.array(values, object), return_counts=True)
    return distinct[counts.argmax()]


def numpy_result(reduction, values, dtype):
    if any(value != value for value in values):
        return np.nan
    if reduction == "avg":
        mean = Fraction(sum(map(Fraction, values)), len(values))
        return float(mean) if dtype.kind == "f" else round(mean)
    reduce = {"max": max, "min": min, "sum": sum, "lp": lambda cells: math.hypot(*cells)}
    return reduce.get(reduction, numpy_mode)(values)


def check_forward(problem, result_of):
    y = getattr(poolkit, problem.function)(problem.x, **problem.arguments, where=problem.where)
    assert np.ma.isMaskedArray(y) == np.ma.isMaskedArray(problem.x)
    data, nodata = np.ma.getdata(problem.x), problem.arguments.get("nodata")
    is_float = y.dtype.kind == "f"
    expected, gaps = np.zeros(problem.shape(), y.dtype), np.zeros(problem.shape(), bool)
    for place, cells, zeros in problem.windows():
        gaps[place] = problem.is_gap(cells, zeros)
        if gaps[place]:
            expected[place] = nodata if nodata is not None else np.nan if is_float else 0
            continue
        result = result_of([data[cell].item() for cell in cells] + [0] * zeros, y.dtype)
        if not is_float and result == nodata:
            result = 0 if y.dtype == bool else nodata + 1
        expected[place] = result
    note = f"{problem.function}({problem.arguments}) of {data.dtype} {data.shape}"
    if np.ma.isMaskedArray(y):
        assert_array_equal(y.mask, gaps, note)
        y, expected = y.data[~gaps], expected[~gaps]
    elif nodata is not None:
        assert_array_equal(y == y.dtype.type(nodata), gaps, note)
    if is_float:
        assert_allclose(y, expected, rtol=1e-6, err_msg=note)
    else:
        assert_array_equal(y, expected, note)


@pytest.mark.parametrize("reduction", ["max", "min", "avg", "sum", "lp", "mode"])
def test_results_are_numpys(reduction):
    dtypes = INTEGERS if reduction == "mode" else INTEGERS + FLOATS * 2
    for seed in range(SEEDS):
        problem = draw(seed, reduction, dtypes)
        check_forward(problem, lambda values, dtype: numpy_result(reduction, values, dtype))


def test_modes_are_scipys():
    stats = pytest.importorskip("scipy.stats")
    for seed in range(SEEDS, SEEDS + 10):
        problem = draw(seed, "mode", INTEGERS[1:])
        check_forward(
            problem, lambda values, dtype: stats.mode(np.array(values, dtype)).mode.item()
        )


@pytest.mark.parametrize("dtype", ["u1", "u4", "i8", "u8"])
@pytest.mark.parametrize("factors", [(1, 1, 2, 2), (2, 1, 2, 2), (3, 1, 1, 5), (6, 1, 12, 30)])
def test_modes_of_blocks_are_scipys(factors, dtype):
    stats = pytest.importorskip("scipy.stats")
    x = np.iinfo(dtype).max - np.random.default_rng(0).integers(0, 4, (6, 2, 12, 90)).astype(dtype)
    blocks = x.reshape(
        [n for size, f in zip(x.shape, factors, strict=True) for n in (size // f, f)]
    )
    rows = blocks.transpose(0, 2, 4, 6, 1, 3, 5, 7).reshape(*blocks.shape[::2], -1)
    for labels in (x, np.asfortranarray(x)):
        assert_array_equal(
            poolkit.mode_pool(labels, factors), stats.mode(rows, -1).mode, strict=True
        )


@pytest.mark.parametrize("reduction", ["max", "min", "avg", "sum", "lp"])
def test_gradients_and_indices_reach_only_real_cells(reduction):
    for seed in range(SEEDS // 2):
        problem = draw(seed, reduction, FLOATS)
        problem.arguments["nan"] = "gap"
        problem.arguments.pop("pad_value", None)
        is_extreme, data = reduction in ("max", "min"), np.ma.getdata(problem.x)
        layer = neutral_layer(
            reduction, problem.arguments | ({"index_scope": "tensor"} if is_extreme else {})
        )
        dy = np.random.default_rng(seed).random(problem.shape())
        dx, indices = np.zeros(data.shape), np.full(dy.shape, -1)
        for place, cells, zeros in problem.windows():
            if problem.is_gap(cells, zeros):
                continue
            values = np.array([data[cell] for cell in cells], float)
            if is_extreme:
                winner = getattr(values, f"arg{reduction}")()
                indices[place] = np.ravel_multi_index(cells[winner], data.shape)
                slopes = np.arange(len(cells)) == winner
            elif reduction == "lp":
                slopes = values / (np.linalg.norm(values) or 1)
            else:
                slopes = np.ones(len(cells)) / (len(cells) if reduction == "avg" else 1)
            dx[tuple(np.transpose(cells))] += dy[place] * slopes
        note = f"{layer} of {data.shape}"
        actual = layer.backward(problem.x, dy, where=problem.where)
        assert_allclose(np.ma.getdata(actual), dx, rtol=1e-5, err_msg=note)
        if is_extreme:
            assert_array_equal(layer.with_indices(problem.x, where=problem.where)[1], indices, note)
