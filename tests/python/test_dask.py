"""Dask arrays give what the same data gives in memory."""

import itertools
import os
import subprocess
import sys
from unittest import mock

import numpy as np
import poolkit
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from poolkit import Layer
from poolkit._options import neutral_layer

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

X = np.random.default_rng(5).normal(size=(2, 24, 30, 3)).astype("f4")


def assert_same(lazy, expected, exact=False, scale=1):
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    blocks = dask.get(dict(lazy.dask), list(dask.core.flatten(lazy.__dask_keys__())))
    assert [np.shape(block) for block in blocks] == list(itertools.product(*lazy.chunks))
    actual = lazy.compute(scheduler="sync")
    assert actual.dtype == expected.dtype
    assert_array_equal(np.ma.getmaskarray(actual), np.ma.getmaskarray(expected))
    with np.errstate(over="ignore"):
        actual, expected = np.ma.filled(actual), np.ma.filled(expected)
    if exact or expected.dtype.kind != "f":
        assert_array_equal(actual, expected)
    else:
        tolerance = 8 * float(np.finfo(expected.dtype).eps)
        assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * scale)
    return actual


def one_of(*values):
    return st.sampled_from(values)


@st.composite
def geometries(draw, count):
    def each(low, high):
        return draw(st.lists(st.integers(low, high), min_size=count, max_size=count))

    kind = draw(one_of("windows", "windows", "blocks", "adaptive", "global"))
    if kind == "adaptive":
        return {"output_size": each(1, 9)}
    if kind == "global":
        return {"keepdims": draw(st.booleans())}
    if kind == "blocks":
        return {"window": each(2, 7), "rounding": "ceil", "pad": draw(one_of(0, 1))}
    geometry = {"window": each(1, 5), "stride": each(1, 5), "dilation": each(1, 3)}
    geometry["pad_value"] = draw(one_of(None, None, 0))
    if draw(one_of(True, False, False, False)):
        return {**geometry, "pad": draw(one_of("same", "same_lower"))}
    geometry["pad"] = list(zip(each(-2, 7), each(-2, 7), strict=True))
    return {**geometry, "rounding": draw(one_of("floor", "ceil", "ceil_inside", "round"))}


@st.composite
def layers(draw, reduction, axes):
    choices = {
        "min_count": one_of(1, 2, 5),
        "empty": one_of("natural", "zero", "signed"),
        "nodata": one_of(2, 1, 0),
        "clamp": one_of((0.5, 3.5), (-np.inf, 2), (1, np.inf)),
        "nan": one_of("gap", "skip", "propagate"),
    }
    if reduction in ("max", "min"):
        choices["index_scope"] = one_of("sample", "tensor")
        choices["index_order"] = one_of("column")
        choices["ties"] = one_of("last")
    if reduction == "avg":
        choices["divisor"] = one_of("padded", "window", 4, -2)
        choices["integer"] = one_of("float32", "truncate", "half_away", "half_even")
        choices["times_window"] = st.booleans()
    if reduction == "lp":
        choices |= {
            "p": one_of(1, 3, np.inf, -np.inf),
            "mean": st.booleans(),
            "signed": st.booleans(),
        }
    options = draw(st.fixed_dictionaries({}, optional=choices))
    return reduction, {"axes": axes, **draw(geometries(len(axes))), **options}


@st.composite
def wheres(draw, random, shape):
    """None, or booleans that broadcast to the shape, in memory or in chunks of their own."""
    if draw(st.booleans()):
        return None
    sizes = [draw(one_of(size, size, 1)) for size in shape][draw(one_of(0, 1)) :]
    where = np.asarray(random.random(sizes) < 0.6)
    return da.from_array(where, 5) if draw(st.booleans()) else where


@st.composite
def problems(draw):
    reduction = draw(one_of("max", "min", "avg", "avg", "sum", "lp", "mode"))
    count, shape, axes = draw(one_of(1, 2, 2, 3)), [], []
    for _ in range(count):
        shape += [2] * draw(one_of(0, 0, 1))
        axes.append(len(shape))
        shape.append(draw(st.integers(1, 20 // count + 4)))
    shape += [3] * draw(one_of(0, 1))
    # Repeated cuts make chunks of size 0.
    cuts = [draw(st.lists(st.integers(0, size), max_size=min(size, 6 // count))) for size in shape]
    chunks = [np.diff([0, *sorted(at), n]).tolist() for at, n in zip(cuts, shape, strict=True)]
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    floats = () if reduction == "mode" else ("f4", "f4", "f4", "f8", "f2")
    dtype = draw(one_of(*floats, "i1", "u2", "i4", "u4", "i8", "u8", "?"))
    x = random.integers(0 if dtype == "u8" else -3, 6, shape).astype(dtype)
    if x.dtype.kind == "f":
        x[random.random(shape) < draw(one_of(0, 0.05, 0.7))] = draw(one_of(np.nan, np.nan, -np.inf))
    if draw(one_of(False, False, True)):
        x = np.ma.array(x, mask=random.random(shape) < 0.6, fill_value=draw(one_of(None, 99)))
    where = draw(wheres(random, shape))
    return draw(layers(reduction, axes)), x, tuple(map(tuple, chunks)), where


@st.composite
def extreme_problems(draw):
    """Cells near the limits of their type, in windows that mostly span chunks."""
    random, shape = np.random.default_rng(draw(st.integers(0, 2**16))), (2, 7, 12)
    reduction = draw(one_of("max", "min", "avg", "avg", "sum", "lp", "lp"))
    arguments = {"axes": [1, 2], **draw(one_of({}, {"output_size": [2, 5]}, {"window": [3, 6]}))}
    if draw(st.booleans()):
        dtype, base = draw(
            one_of(
                ("i8", 4 - 2**63),
                ("i8", 2**63 - 4),
                ("i8", 2**53),
                ("i4", 2**31 - 4),
                ("u1", 3),
                ("u4", 2**32 - 4),
                ("u8", 2**64 - 4),
                ("u8", 2**63),
                ("u8", 2**58),
            )
        )
        x = (base + random.integers(-3, 4, shape).astype(object)).astype(dtype)
        reduction = draw(one_of(reduction, reduction, "mode"))
        choices = {"nodata": one_of(base, base + 1), "clamp": one_of((base - 1, base + 1))}
        if reduction == "avg":
            arguments["integer"] = draw(one_of("float", "truncate", "half_away", "half_even"))
        # A float average is accurate relative to the cells' size, so only exact sums may cancel.
        if dtype == "i8" and arguments.get("integer") != "float" and draw(st.booleans()):
            x[..., ::2] *= -1
    else:
        dtype, size = draw(one_of(("f8", 1e308), ("f8", 1e-300), ("f4", 3e38), ("f4", 1e-30)))
        spread = random.uniform(*draw(one_of((-0.3, 0), (-6, 0))), shape)
        x = (size * 10**spread * (random.random(shape) < draw(one_of(1, 0.8)))).astype(dtype)
        choices = {"nodata": one_of(0)}
    if reduction == "lp":
        arguments |= {"p": draw(one_of(1, 2, 3, 128, -2)), "mean": draw(st.booleans())}
    arguments |= draw(st.fixed_dictionaries({}, optional=choices))
    if draw(one_of(False, False, True)):
        x = np.ma.array(x, mask=random.random(shape) < 0.6, fill_value=99)
    chunks = 1, draw(st.integers(2, 7)), draw(st.integers(2, 7))
    return (reduction, arguments), x, chunks, draw(wheres(random, shape))


def counted_modes():
    """Makes small arrays take the way of large ones."""
    return mock.patch.multiple(
        "poolkit._dask.partials", MOST_GATHERED_CELLS=0, _SMALLEST_COUNTED_WINDOW=0
    )


def check(problem, scale):
    (reduction, arguments), x, chunks, where = problem
    layer, lazy = neutral_layer(reduction, arguments), da.from_array(x, chunks, asarray=False)
    try:
        expected = layer(x, where=where)
    except poolkit.Error:
        with pytest.raises(poolkit.Error):
            layer(lazy, where=where).compute(scheduler="sync")
        return
    actual = assert_same(layer(lazy, where=where), expected, reduction in ("max", "min"), scale)
    if reduction == "mode":
        with counted_modes():
            assert_same(layer(lazy, where=where), expected)
    if "nodata" in arguments and not np.ma.isMaskedArray(x):  # a tolerance would hide this
        nodata = np.array(arguments["nodata"]).astype(x.dtype).astype(actual.dtype)
        assert_array_equal(actual == nodata, expected == nodata)
    if reduction in ("max", "min"):
        for pair in zip(*(layer.with_indices(a, where=where) for a in (lazy, x)), strict=True):
            assert_same(*pair, exact=True)


seeded = settings(
    max_examples=500, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)


@seeded
@given(problems())
def test_any_chunking_gives_the_result_in_memory(problem):
    check(problem, scale=1)


@seeded
@given(extreme_problems())
def test_extreme_values_give_the_result_in_memory(problem):
    check(problem, scale=0)


@pytest.mark.parametrize(
    ("cells", "text", "expected"),
    [
        ([1.5e308] * 6, "avg()", 1.5e308),
        ([1e200] * 4, "lp()", 2e200),
        ([0, 3e-200, 0, 4e-200], "lp()", 5e-200),
        ([-1e200, 0, 2e200, 1e200], "lp(p=3, signed=True)", 2e200),
        ([-1e308, -1e308, np.inf, 0], "avg()", np.inf),
        ([2**62] * 4 + [-(2**62)] * 4 + [9], "sum()", 9),
        ([2**62] * 4 + [-(2**62)] * 4 + [9], "avg()", 1.0),
        ([2**63 - 1, 2**63 - 2] * 2, "avg(integer='half_even')", 2**63 - 2),
        ([2**62] * 4, f"sum(nodata={2**60 + 1}, clamp=[{2**60}, {2**60 + 1}])", 2**60),
        ([-1, 1, 3, 2], "sum(nodata=0)", 5),
        ([-1, 1, -2, 2], "sum(nodata=0)", 1),
        ([-1, 1, -2, 2], "sum(nodata=0, clamp=[-5, 0])", -1),
    ],
)
def test_a_window_that_spans_chunks(cells, text, expected):
    layer = Layer(f"poolkit.{text.replace('(', '(axes=[0], ')}")
    result = layer(da.from_array(np.array(cells), 2)).compute().item()
    assert type(result) is type(expected)
    assert result == (pytest.approx(expected, 1e-14, 0) if type(expected) is float else expected)


def test_the_whole_array_decides_what_is_a_picture():
    with pytest.raises(poolkit.Error, match="axes="):
        poolkit.max_pool(da.zeros((8, 8, 3), chunks=2), 2)
    planes = np.random.default_rng(0).random((6, 6, 8))
    for pool in (lambda x: poolkit.max_pool(x, 2), poolkit.global_avg_pool):
        assert_same(pool(da.from_array(planes, (6, 6, 4))), pool(planes))


def test_a_list_of_lazy_masked_bands():
    band = da.ma.masked_equal(da.from_array(np.array([1, -9, -9, -9]), 2), -9)
    assert poolkit.min_pool([band, band], [2]).filled().tolist() == [[1, -9]] * 2


def test_query_planning():
    """Dask reads the setting once, at import."""
    pytest.importorskip("zarr")
    script = """
import dask.array as da, numpy as np, poolkit, zarr
assert da.array_expr_enabled()
x = np.random.default_rng(0).integers(-3, 4, (2, 12, 12))
for data in (x, np.ma.masked_equal(x, -3)):
    lazy = (da.from_array(data, 4) * 1).rechunk((1, 5, 5))
    for text in ("max(3, 2, 1)", "min(keepdims=False)", "max(axes=[0, 1, 2], keepdims=False)"):
        layer = poolkit.Layer("poolkit." + text)
        results = layer(lazy), *layer.with_indices(lazy)
        for y, expected in zip(results, (layer(data), *layer.with_indices(data))):
            assert isinstance(y, da.Array) and y.compute().tolist() == expected.tolist()
    span = poolkit.max_pool(lazy, 2) - poolkit.min_pool(lazy, 2)
    expected = poolkit.max_pool(data, 2) - poolkit.min_pool(data, 2)
    assert span.compute().tolist() == expected.tolist()
    for where in (x[0] > 0, da.from_array(x, 7) > 0):
        y = poolkit.max_pool(lazy, 2, where=where).compute()
        assert y.tolist() == poolkit.max_pool(data, 2, where=where).tolist()
    twice = poolkit.sum_pool(poolkit.sum_pool(lazy, 2), 6) + 1
    assert twice.compute().tolist() == (poolkit.sum_pool(data, 12) + 1).tolist()
assert poolkit.mode_pool(zarr.array(x), 2).compute().tolist() == poolkit.mode_pool(x, 2).tolist()
"""
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


@pytest.mark.parametrize("fill_value", [-9999, None])
def test_masked_chunks_cross_a_cluster(fill_value):
    """Over TCP, so that every chunk that moves is serialized."""
    distributed = pytest.importorskip("distributed")
    cells = np.random.default_rng(0).integers(-9, 2, (16, 16), "i2")
    x = np.ma.array(cells, mask=cells < 0, fill_value=fill_value)
    lazy = da.from_array(cells, 2).map_blocks(
        lambda chunk: np.ma.array(chunk, mask=chunk < 0, fill_value=fill_value), meta=x[:0]
    )
    with (
        distributed.LocalCluster(
            n_workers=2,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        for text in ("max(3)", "min(4, 1)", "max(output_size=5)", "avg(3)", "sum(8)"):
            layer = Layer(f"poolkit.{text}")
            y = client.compute(layer(lazy)).result(timeout=60)
            assert_allclose(y.filled(), layer(x).filled(), rtol=1e-6)
        with counted_modes():
            y = poolkit.mode_pool(da.from_array(cells, 4), 8, where=cells < 0)
        expected = poolkit.mode_pool(cells, 8, where=cells < 0)
        assert_array_equal(client.compute(y).result(timeout=60), expected)


@pytest.mark.parametrize(
    "text",
    [
        "torch.MaxPool2d(3, 2, 1, ceil_mode=True)",
        "torch.AvgPool2d(3, 2, 1, ceil_mode=True)",
        "torch.AdaptiveAvgPool2d((7, None))",
        "torch.LPPool2d(2, 2, ceil_mode=True)",
        "tfjs.avgPool(4, 3, 'same')",
        "tfjs.pool(3, 'max', 'same', 2)",
        "keras.GlobalAveragePooling2D()",
        "onnx.GlobalLpPool(p=3)",
        "bigdl.SpatialAveragePooling(2, 3, 2, 2, 1, 1, divide=false).ceil()",
    ],
)
def test_dialects(text):
    layer = Layer(text)
    assert_same(layer(da.from_array(X, (1, 5, 7, 2))), layer(X))


def test_nothing_is_computed_until_asked():
    def explode(block):
        raise RuntimeError("computed")

    lazy = da.map_blocks(explode, da.zeros((8, 8), chunks=3), meta=np.empty((0, 0)))
    y = poolkit.max_pool(lazy, 2)
    assert y.name == poolkit.max_pool(lazy, 2).name != poolkit.min_pool(lazy, 2).name
    with pytest.raises(RuntimeError, match="computed"):
        y.compute()


@pytest.mark.parametrize(
    "text",
    [
        "poolkit.avg()",
        "poolkit.max(output_size=3)",
        "poolkit.avg(output_size=2)",
        "poolkit.avg(200, rounding='ceil')",
        "poolkit.max(3, 2, 1)",
    ],
)
def test_no_task_gathers_the_array(text):
    graph = dict(Layer(text)(da.ones((320, 320), chunks=20)).dask)
    inputs, _ = dask.core.get_deps(graph)
    assert max(map(len, inputs.values())) == 4


def test_no_task_gathers_a_large_volume_for_its_mode():
    labels = da.zeros((512, 512, 512), dtype="u8", chunks=128)
    inputs, _ = dask.core.get_deps(dict(poolkit.global_mode_pool(labels, (0, 1, 2)).dask))
    assert max(map(len, inputs.values())) == 4


def test_a_chunk_reads_only_its_neighbours():
    read = []

    def note(block, block_id=None):
        read.append(block_id)
        return block

    x = da.ones((40, 40), chunks=10).map_blocks(note, meta=np.empty((0, 0)))
    poolkit.max_pool(x, 2).blocks[1, 2].compute()
    assert read == [(1, 2)]
    poolkit.max_pool(x, (3, 2), 2).blocks[1, 2].compute()
    assert sorted(read[1:]) == [(1, 2), (2, 2)]


@pytest.mark.parametrize("shape", [(0, 6, 6), (2, 0, 6)])
@pytest.mark.parametrize(
    "text", ["poolkit.max(2, pad='same')", "poolkit.sum()", "poolkit.avg(output_size=4)"]
)
def test_empty_arrays(text, shape):
    assert_same(Layer(text)(da.zeros(shape, chunks=2)), Layer(text)(np.zeros(shape)))


def test_overflow_across_chunks_is_an_error():
    with pytest.raises(poolkit.Error):
        poolkit.global_sum_pool(da.full((2, 2), 2**62, chunks=1)).compute()


def test_refusals_come_at_once():
    x = da.ones((4, 4), chunks=2)
    for call, message in [
        (lambda: poolkit.max_pool(x, 5), "window"),
        (lambda: poolkit.max_pool(x, 2, out=np.empty((2, 2))), "lazy"),
        (lambda: poolkit.max_pool(x[x[:, 0] > 0], 2), "compute_chunk_sizes"),
        (lambda: poolkit.max_pool(x, 2, where=x[x > 0] > 0), "compute_chunk_sizes"),
        (lambda: poolkit.max_pool(x.astype(int), 2, min_count=2), "needs nodata"),
        (lambda: poolkit.Layer("poolkit.max(2)").backward(x, np.ones((2, 2))), "compute it first"),
    ]:
        with pytest.raises(poolkit.Error, match=message):
            call()


@pytest.mark.parametrize("mode", ["allowed", "parallelized"])
def test_xarray_apply_ufunc(mode):
    xr = pytest.importorskip("xarray")
    chunks = {"time": 1, "y": 5, "x": 7} if mode == "allowed" else {"time": 1}
    field = xr.DataArray(X[..., 0], dims=("time", "y", "x")).chunk(chunks)
    pooled = xr.apply_ufunc(
        poolkit.max_pool,
        field,
        kwargs={"window": 3, "stride": 2, "pad": 1},
        input_core_dims=[["y", "x"]],
        output_core_dims=[["y", "x"]],
        exclude_dims={"y", "x"},
        dask=mode,
        output_dtypes=[field.dtype],
        dask_gufunc_kwargs={"output_sizes": {"y": 12, "x": 15}},
    )
    expected = poolkit.max_pool(X[..., 0], 3, 2, 1)
    assert_same(pooled.data, expected, exact=True)
    assert_same(poolkit.max_pool(field, 3, 2, 1), expected, exact=True)


@pytest.mark.slow
def test_two_worker_processes():
    distributed = pytest.importorskip("distributed")
    texts = ["keras.MaxPooling2D(3, 2, 'same')", "poolkit.avg(output_size=7, axes=[1, 2])"]
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        x = client.persist(da.from_array(X, (1, 5, 7, 3)))
        for layer in map(Layer, texts):
            assert_allclose(layer(x).compute(), layer(X), atol=1e-6)
        counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
        assert len(counts) == 2
        assert min(counts.values()) > 0
