"""poolkit.pyramid: in memory against NumPy and SciPy, and lazily against memory."""

import collections
import os
import subprocess
import sys
import tracemalloc
from fractions import Fraction

import ml_dtypes
import numpy as np
import poolkit
import pytest
from allocations import peak_bytes
from numpy.testing import assert_allclose, assert_array_equal
from poolkit import _pyramid
from poolkit._pyramid import tiles

INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
FLOATS = ["f2", "f4", "f8", ml_dtypes.bfloat16]
TOLERANCES = {"float16": 1e-3, "bfloat16": 8e-3, "float32": 2e-6, "float64": 1e-13}


@pytest.fixture
def da():
    pytest.importorskip("dask")
    import dask.array

    with dask.config.set(scheduler="synchronous"):
        yield dask.array


def shrink(monkeypatch, rng):
    """Has small arrays take the tiles and totals of large ones."""
    monkeypatch.setattr(tiles, "_SMALL_BYTES", 0)
    monkeypatch.setattr(tiles, "_TILE_BYTES", int(rng.choice([256, 2048, 1 << 20])))
    monkeypatch.setattr(_pyramid, "_CELLS_WORTH_A_TOTAL", int(rng.choice([1, 5, 20])))


def random_case(rng):
    """An array, a factor for every axis, and the other arguments."""
    reduction = str(rng.choice(["avg", "avg", "avg", "sum", "max", "min", "mode"]))
    types = (
        INTEGERS + ([] if reduction == "mode" else FLOATS) + ([] if reduction == "avg" else ["?"])
    )
    dtype = np.dtype(types[rng.integers(len(types))])
    rank = rng.integers(1, 6)
    pooled = rng.permutation(rank)[: rng.integers(1, 4)]
    longest = [0, 70, 26, 11][len(pooled)]
    factors = tuple(int(rng.choice([2, 2, 3])) if a in pooled else 1 for a in range(rank))
    shape = [rng.integers(1, longest if factor > 1 else 3) for factor in factors]
    options = {"reduction": reduction}
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if (
            rng.random() < 0.4
            or reduction == "mode"
            or (reduction == "sum" and dtype.itemsize == 8)
        ):
            low, high = max(low, -3), 3
        x = rng.integers(low, high, shape, dtype, endpoint=True)
        nodata = [0, 1, int(np.iinfo(dtype).max)][rng.integers(3)]
    else:
        x, nodata = rng.uniform(1, 9, shape).astype(dtype), -64
    if dtype.kind == "b":
        x = rng.random(shape) < 0.5
    elif rng.random() < 0.5:
        x[rng.random(shape) < rng.choice([0.2, 0.95])] = options["nodata"] = nodata
    if dtype.name in TOLERANCES and rng.random() < 0.5:
        x[rng.random(shape) < rng.choice([0.01, 0.9])] = np.nan
        options["nan"] = str(rng.choice(["gap", "gap", "propagate"]))
    if rng.random() < 0.3:
        x = np.asfortranarray(x)
    if rng.random() < 0.3 and dtype.name != "bfloat16":
        gaps = rng.random(shape) < rng.choice([0.2, 0.95])
        x = np.ma.MaskedArray(x, gaps, fill_value=0 if dtype.kind == "b" else 7)
    return x, factors, options


def reduce_cells(cells, reduction):
    """Exactly, for integers."""
    if reduction == "mode":
        values, counts = np.unique(cells, return_counts=True)
        return values[counts.argmax()]
    if cells.dtype.name in TOLERANCES:
        return getattr(np, reduction.replace("avg", "mean"))(cells.astype("f8"))
    if reduction != "avg":
        return {"sum": sum, "max": max, "min": min}[reduction](cells.tolist())
    mean = Fraction(sum(cells.tolist()), cells.size)
    return int(mean + Fraction(1 if mean > 0 else -1, 2))


def reference(x, window, reduction, nodata=None, nan=None):
    data, gaps = np.ma.getdata(x), np.ma.getmaskarray(x)
    is_float = x.dtype.name in TOLERANCES
    gaps = gaps | (data == nodata if nodata is not None else False)
    gaps = gaps | (np.isnan(data) if nan == "gap" else False)
    widens = reduction == "sum" and not is_float and x.dtype != "u8"
    shape = [-(-size // step) for size, step in zip(x.shape, window, strict=True)]
    y, empty = np.zeros(shape, "i8" if widens else x.dtype), np.zeros(shape, bool)
    for index in np.ndindex(*shape):
        block = tuple(slice(i * w, (i + 1) * w) for i, w in zip(index, window, strict=True))
        cells = data[block][~gaps[block]]
        empty[index] = cells.size == 0
        if cells.size == 0:
            y[index] = nodata if nodata is not None else np.nan if is_float else 0
            continue
        value = reduce_cells(cells, reduction)
        if not is_float and value == nodata:
            value += 1 if value < np.iinfo(y.dtype).max else -1
        y[index] = value
    return np.ma.MaskedArray(y, empty, fill_value=x.fill_value) if np.ma.isMaskedArray(x) else y


def assert_same(actual, expected):
    assert (type(actual), actual.dtype) == (type(expected), expected.dtype)
    if np.ma.isMaskedArray(expected):
        assert_array_equal(np.ma.getmaskarray(actual), np.ma.getmaskarray(expected))
        actual, expected = actual.filled(), expected.filled()
    if tolerance := TOLERANCES.get(expected.dtype.name):
        assert_allclose(actual.astype("f8"), expected.astype("f8"), rtol=tolerance, strict=True)
    else:
        assert_array_equal(actual, expected, strict=True)


def assert_equal_to_pooling(levels, x, factors, reduction="avg", **options):
    assert levels
    pool = getattr(poolkit, f"{reduction}_pool")
    options |= {"integer": "half_away"} if reduction == "avg" else {}
    for k, level in enumerate(levels, 1):
        assert_same(level, pool(x, [f**k for f in factors], rounding="ceil", **options))


@pytest.mark.parametrize("seed", range(300))
def test_levels_equal_numpy(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    x, factors, options = random_case(rng)
    if seed % 8:
        shrink(monkeypatch, rng)
    axes = [int(a) for a in rng.permutation(x.ndim) if factors[a] > 1]
    if seed % 2:
        levels = poolkit.pyramid(x, [factors[a] for a in axes], axes=axes, **options)
    else:
        levels = poolkit.pyramid(x, factors, **options)
    longest = [max(level.shape[a] for a in axes) for level in [x, *levels]]
    assert longest.index(1) == len(levels)
    for k, level in enumerate(levels, 1):
        assert_same(level, reference(x, [factor**k for factor in factors], **options))


@pytest.mark.parametrize("seed", range(60))
def test_dask_equals_memory(seed, monkeypatch, da):
    rng = np.random.default_rng(1000 + seed)
    x, factors, options = random_case(rng)
    expected = poolkit.pyramid(x, factors, **options)
    shrink(monkeypatch, rng)
    monkeypatch.setattr("poolkit._pyramid.chunks._LEAST_BLOCK_BYTES", int(rng.choice([1, 300])))
    monkeypatch.setattr("poolkit._dask.partials.MOST_GATHERED_CELLS", int(rng.choice([1, 9999])))
    lazy = da.from_array(x, [rng.integers(size // 4, size) + 1 for size in x.shape], asarray=False)
    if seed % 3 == 0:  # as from_delayed does, hide from Dask that the chunks are masked
        lazy = lazy.map_blocks(lambda chunk: chunk, meta=np.empty((0,) * x.ndim, x.dtype))
    levels = poolkit.pyramid(lazy, factors, **options)
    for level, actual, wanted in zip(levels, da.compute(*levels), expected, strict=True):
        assert (level.shape, level.dtype) == (wanted.shape, wanted.dtype)
        assert level.chunks == da.core.normalize_chunks(lazy.chunksize, level.shape)
        assert_same(actual, wanted)


def test_labels_equal_scipy():
    pytest.importorskip("scipy")
    from scipy import stats

    labels = np.random.default_rng(0).integers(0, 4, (32, 32, 64), "u8") + np.uint64(2**63)
    for k, level in enumerate(poolkit.pyramid(labels, (2, 2, 2), 5, reduction="mode"), 1):
        blocks = np.lib.stride_tricks.sliding_window_view(labels, (2**k,) * 3)
        blocks = blocks[:: 2**k, :: 2**k, :: 2**k].reshape(*level.shape, -1)
        assert_array_equal(level - 2**63, stats.mode(blocks - 2**63, axis=-1).mode)


@pytest.mark.parametrize("reduction", ["avg", "sum", "max"])
@pytest.mark.parametrize(
    ("dtype", "shape", "factors"),
    [
        ("i2", (1501, 1777), (2, 2)),
        (">f4", (90, 131, 101), (2, 2, 2)),
        ("i4", (700, 801, 3), (5, 3, 1)),
        ("u1", (2100, 2100), (40, 40)),
    ],
)
def test_arrays_of_several_tiles(dtype, shape, factors, reduction):
    x = np.random.default_rng(1).integers(0, 9, shape).astype(dtype)
    x[:70, :70] = 4
    levels = poolkit.pyramid(x, factors, reduction=reduction, nodata=4)
    assert_equal_to_pooling(levels, x, factors, reduction, nodata=4)


def test_averages_are_rounded_once():
    x = np.tile(
        np.array([[1, 1, 1, 1], [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0]], "u1"), (256, 256)
    )
    assert [level.max() for level in poolkit.pyramid(x)] == [1] + [0] * 9


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_huge_tiny_and_infinite_cells_affect_only_their_windows(dtype):
    x = np.full((512, 512), np.finfo(dtype).tiny * 4, dtype)
    x[:128, :128], x[300, 300], x[300, 400] = np.finfo(dtype).max, np.inf, -np.inf
    levels = poolkit.pyramid(x)
    assert np.isfinite(levels[7][0, 0])
    assert_equal_to_pooling(levels, x, (2, 2))


def test_a_sum_that_overflows_is_refused():
    with pytest.raises(poolkit.Error, match=r"fit|overflow"):
        poolkit.pyramid(np.full((256, 256), 2**50), reduction="sum")


def test_levels_and_memory_order():
    x = np.zeros((3, 5, 9), "u1", order="F")
    assert [y.shape for y in poolkit.pyramid(x)] == [(3, 3, 5), (3, 2, 3), (3, 1, 2), (3, 1, 1)]
    assert [y.shape for y in poolkit.pyramid(x, 4, levels=3, axes=0)] == [(1, 5, 9)] * 3
    assert poolkit.pyramid(x)[0].flags.f_contiguous
    assert poolkit.pyramid(x, levels=0) == poolkit.pyramid([[7]]) == []
    assert poolkit.pyramid(x[:0])[0].shape == (0, 3, 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"factor": 1}, "factor is 1"),
        ({"factor": None}, "factor is None"),
        ({"factor": (2, 0)}, "factor is .2, 0.; it must be a positive integer"),
        ({"factor": 1.5}, "factor is 1.5"),
        ({"factor": {0: 2}}, "factor is .0: 2."),
        ({"levels": -1}, "levels is -1"),
        ({"levels": 2.0}, "levels is 2.0"),
        ({"levels": 10**12}, "from 0 to 64"),
        ({"reduction": "median"}, "reduction is 'median'"),
        ({"nodata": -1}, "nodata is -1"),
        ({"x": np.zeros((8, 8, 3), "u1")}, "axes"),
        ({"x": np.zeros((8, 8), bool)}, "use 'mode'"),
        ({"x": np.zeros((8, 8)), "reduction": "mode"}, "float64"),
        ({"x": np.zeros((2, 2, 2, 2)), "factor": (2, 2, 2, 2)}, "axes"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(poolkit.Error, match=message):
        poolkit.pyramid(**{"x": np.zeros((8, 8), "u1"), **arguments})


@pytest.mark.parametrize("masked", [False, True])
def test_extra_memory_is_a_small_part_of_the_base(masked, monkeypatch):
    monkeypatch.setattr(tiles, "_TILE_BYTES", 1 << 17)
    x = np.ones((2000, 2000), "u2")
    x = np.ma.MaskedArray(x, np.eye(2000, dtype=bool)) if masked else x
    tracemalloc.start()
    levels = poolkit.pyramid(x, nodata=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - sum(level.size for level in levels) * (2 + masked) < x.nbytes / 10


def test_a_lazy_mode_holds_a_small_part_of_the_base(da, monkeypatch):
    monkeypatch.setattr("poolkit._pyramid.chunks._LEAST_BLOCK_BYTES", 1)
    monkeypatch.setattr("poolkit._dask.partials.MOST_GATHERED_CELLS", 64**3)
    base = da.ones((64, 256, 256), dtype="u8", chunks=(8, 64, 64)) * 3
    tops = [level.max() for level in poolkit.pyramid(base, (2, 2, 2), reduction="mode")]
    assert peak_bytes(lambda: da.compute(*tops, scheduler="synchronous")) < base.nbytes / 2


def test_memory_needs_no_dask():
    code = (
        "import sys, numpy, poolkit; poolkit.pyramid(numpy.ones((600, 600))); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert not {b"dask", b"xarray"} & set(modules.split())


@pytest.mark.parametrize("reduction", ["avg", "sum", "max", "min", "mode"])
@pytest.mark.parametrize("chunks", [(32, 64, 64), (1, 200, 200), (25, 90, 70)])
def test_each_chunk_is_read_once(da, chunks, reduction):
    x = np.random.default_rng(2).integers(0, 5, (50, 200, 200), "i4")
    reads = collections.Counter()

    def read(chunk, block_id):
        reads[block_id] += 1
        return chunk

    lazy = da.from_array(x, chunks).map_blocks(read, meta=x[:0, :0, :0])
    levels = poolkit.pyramid(lazy, (2, 2, 2), reduction=reduction, nodata=0)
    assert not reads
    assert_equal_to_pooling(da.compute(*levels), x, (2, 2, 2), reduction, nodata=0)
    assert list(reads.values()) == [1] * lazy.npartitions


def test_query_planning(da):
    """Dask reads the setting once, at import."""
    code = """
import dask.array, numpy, poolkit
x = numpy.random.default_rng(0).integers(0, 9, (400, 500), "u2")
lazy = poolkit.pyramid(dask.array.from_array(x, 150))
assert [y.tolist() for y in dask.compute(*lazy)] == [y.tolist() for y in poolkit.pyramid(x)]
"""
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


@pytest.mark.parametrize("library", ["zarr", "h5py"])
def test_stored_arrays_stay_lazy(da, tmp_path, library):
    module = pytest.importorskip(library)
    x = np.random.default_rng(3).integers(-5, 5, (2, 300, 500), "i2")
    if library == "zarr":
        stored = module.create_array(tmp_path / "x", shape=x.shape, dtype="i2", chunks=(1, 64, 64))
    else:
        file = module.File(tmp_path / "x", "w")
        stored = file.create_dataset("x", x.shape, "i2", chunks=(1, 64, 64))
    levels = poolkit.pyramid(stored, nodata=-5)
    stored[...] = x  # the levels see these cells only if nothing has been read yet
    assert_equal_to_pooling(da.compute(*levels), x, (1, 2, 2), nodata=-5)


@pytest.mark.parametrize("fill_value", [None, -9999])
def test_masked_chunks_cross_a_cluster(da, monkeypatch, fill_value):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("poolkit._pyramid.chunks._LEAST_BLOCK_BYTES", 1)
    x = np.ma.masked_less(np.random.default_rng(4).integers(-90, 2, (150, 170), "i2"), 0)
    x[:64, :64], x.fill_value = np.ma.masked, fill_value
    lazy = da.ma.masked_array(da.from_array(x.data, 50), x.mask, fill_value=fill_value)
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, processes=False, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        levels = client.gather(client.compute(poolkit.pyramid(lazy)))
    assert_equal_to_pooling(levels, x, (2, 2))
