"""poolkit.xarray, against xarray's own methods."""

import os
import subprocess
import sys

import numpy as np
import poolkit
import pytest

xr = pytest.importorskip("xarray")
dask = pytest.importorskip("dask")

TYPES = ["f4", "f4", "f8", "f8", "f2", ">f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?"]
REDUCTIONS = ["mean", "sum", "max", "min"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # xarray's, on NaN and inf


@pytest.fixture(autouse=True)
def plain_xarray():
    with (
        xr.set_options(use_bottleneck=False, use_numbagg=False),
        dask.config.set(scheduler="synchronous"),
    ):
        yield


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_variable(rng, sizes, dims):
    shape, dtype = [sizes[dim] for dim in dims], np.dtype(pick(rng, TYPES))
    if dtype.kind == "f":
        cells = rng.uniform(1, 9, shape)
        for rare, share in [(np.nan, pick(rng, [0, 0.1, 0.8])), (np.inf, 0.01), (-np.inf, 0.01)]:
            cells[rng.random(shape) < share] = rare
    else:
        cells = rng.integers(0, 2 if dtype.kind == "b" else 120, shape) - 20 * (dtype.kind == "i")
    return xr.Variable(dims, cells.astype(dtype), {"units": "K"}, {"zlib": True})


def random_object(rng):
    sizes = {dim: int(rng.integers(1, 10)) for dim in ("time", "level", "lat", "lon")}
    coords = {
        "time": np.datetime64("2020-01-01", "ns") + np.arange(sizes["time"]) * 86400 * 10**9,
        "lat": ("lat", np.linspace(50, 40, sizes["lat"]), {"units": "degrees_north"}),
        "area": (("lon", "lat"), rng.random((sizes["lon"], sizes["lat"])), {"units": "m2"}),
        "crs": ((), 0, {"name": "WGS 84"}),
    }
    variables = {
        name: random_variable(rng, sizes, rng.permutation(list(sizes))[:rank].tolist())
        for name, rank in [("a", 4), ("b", 2), ("c", 1)]
    }
    obj = xr.Dataset(variables, coords, {"title": "random"})
    obj = obj if rng.random() < 0.4 else obj[pick(rng, ["a", "a", "b"])]
    dims = rng.permutation(list(obj.dims))[: pick(rng, [1, 1, 2, 2, 3, 3, 4])].tolist()
    return obj, {dim: int(rng.integers(1, 6)) for dim in dims}


def variables_of(obj):
    return (obj.to_dataset(name="data") if isinstance(obj, xr.DataArray) else obj).variables


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    assert list(getattr(actual, "data_vars", [])) == list(getattr(expected, "data_vars", []))
    actual = actual.compute().copy()
    for name, wanted in variables_of(expected).items():
        found = variables_of(actual)[name]
        assert found.dtype.name == wanted.dtype.name
        assert found.encoding == wanted.encoding
        if name not in expected.coords and wanted.dtype.kind == "f":
            tolerance = 20 * np.finfo(wanted.dtype).eps
            np.testing.assert_allclose(found.values, wanted.values, rtol=tolerance)
            found.values[...] = wanted.values
    xr.testing.assert_identical(actual, expected)


def check(rng, obj, function, expected, *arguments, **options):
    before = obj.copy(deep=True)
    assert_same(function(obj, *arguments, **options), expected)
    xr.testing.assert_identical(obj, before)
    if rng.random() < 0.4:
        chunks = {dim: int(rng.integers(size // 3, size)) + 1 for dim, size in obj.sizes.items()}
        lazy = function(obj.chunk(chunks).assign_coords(obj.coords), *arguments, **options)
        assert dask.is_dask_collection(lazy)
        assert_same(lazy, expected)


@pytest.mark.parametrize("seed", range(150))
def test_coarsen_equals_xarray(seed):
    rng = np.random.default_rng(seed)
    obj, windows = random_object(rng)
    boundary = {
        dim: pick(rng, ["pad", "pad" if size > obj.sizes[dim] else "trim"])
        if obj.sizes[dim] % size
        else "exact"
        for dim, size in windows.items()
    }
    blocks = {
        "boundary": pick(rng, [boundary, boundary, "pad"]),
        "side": pick(rng, ["left", "right", {d: pick(rng, ["left", "right"]) for d in windows}]),
        "coord_func": pick(rng, ["mean", "min"]),
    }
    options = {"skipna": pick(rng, [None, True, False]), "keep_attrs": pick(rng, [None, False])}
    reduction = pick(rng, REDUCTIONS)
    if options["skipna"] is None:
        method = getattr(obj.coarsen(windows, **blocks), reduction)
        expected = method(keep_attrs=options["keep_attrs"])
    else:  # the methods of xarray 2026.9 refuse skipna
        expected = obj.coarsen(windows, **blocks).reduce(reduction, **options)
    check(rng, obj, poolkit.xarray.coarsen, expected, windows, reduction, **blocks, **options)


@pytest.mark.parametrize("seed", range(100))
def test_rolling_equals_xarray(seed):
    rng = np.random.default_rng(1000 + seed)
    obj, windows = random_object(rng)
    moving = {
        "min_periods": pick(rng, [None, 1, 2, 4]),
        "center": pick(rng, [False, True, {next(iter(windows)): True}]),
    }
    reduction, keep = pick(rng, REDUCTIONS), pick(rng, [None, False])
    expected = getattr(obj.rolling(windows, **moving), reduction)(keep_attrs=keep)
    check(rng, obj, poolkit.xarray.rolling, expected, windows, reduction, **moving, keep_attrs=keep)


@pytest.mark.parametrize("function", ["coarsen", "rolling"])
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_the_engine_does_the_pooling(function, reduction, monkeypatch):
    field = xr.Dataset({"a": (("y", "x"), np.ones((4, 4), "f4"))})
    monkeypatch.setitem(poolkit.xarray._POOLS, reduction, lambda *_, **__: 1 / 0)
    for obj in (field, field.a, field.chunk(2)):
        with pytest.raises(ZeroDivisionError):
            getattr(poolkit.xarray, function)(obj, {"x": 2}, reduction)


@pytest.mark.parametrize("function", ["coarsen", "rolling"])
def test_a_file_without_a_cache_is_read_once(function):
    cells, sizes = np.arange(48.0).reshape(6, 8), []

    class Counted(xr.backends.BackendArray):
        shape, dtype = cells.shape, cells.dtype

        def __getitem__(self, key):
            sizes.append(cells[key.tuple].size)
            return cells[key.tuple]

    stored = xr.Dataset({"a": (("y", "x"), xr.core.indexing.LazilyIndexedArray(Counted()))})
    expected = getattr(xr.Dataset({"a": (("y", "x"), cells)}), function)(x=2).mean()
    for obj, wanted in ((stored, expected), (stored.a, expected.a)):
        sizes.clear()
        assert_same(getattr(poolkit.xarray, function)(obj, {"x": 2}), wanted)
        assert cells.size <= sum(sizes) < 2 * cells.size


def test_variables_that_are_left_to_xarray():
    days = np.arange("2020-01-01", "2020-01-07", dtype="M8[D]").astype("M8[ns]")
    variables = {"start": ("t", days), "wave": ("t", np.arange(6) * 1j), "note": ("n", ["a", "b"])}
    obj = xr.Dataset({"rain": ("t", np.arange(6.0)), **variables}, {"t": np.arange(6.0)})
    for source in (obj, obj.t, obj.wave):
        assert_same(poolkit.xarray.coarsen(source, {"t": 2}), source.coarsen(t=2).mean())
    for source in (obj.drop_vars("start"), obj.t, obj.wave):
        assert_same(poolkit.xarray.rolling(source, {"t": 2}), source.rolling(t=2).mean())
    nothing = obj.rain.coarsen(t=7, boundary="trim").mean()
    assert_same(poolkit.xarray.coarsen(obj.rain, {"t": 7}, boundary="trim"), nothing)


def test_a_stacked_dimension_and_the_global_option():
    cells = np.arange(24.0).reshape(4, 2, 3)
    field = xr.DataArray(cells, dims=("t", "y", "x"), attrs={"a": 1}).stack(cell=("y", "x"))
    with xr.set_options(keep_attrs=False):
        assert_same(poolkit.xarray.coarsen(field, {"t": 2}), field.coarsen(t=2).mean())
        assert_same(poolkit.xarray.rolling(field, {"t": 2}), field.rolling(t=2).mean())


def test_variables_and_coordinates_agree_on_even_chunks():
    cells = (("t", "x"), np.arange(240.0).reshape(40, 6))
    obj = xr.Dataset({"a": cells, "wave": (cells[0], cells[1] * 1j)}, {"lon": cells})
    obj = obj.chunk(t=10, x=4)
    for source in (obj, obj.a, obj.wave):
        coarse = poolkit.xarray.coarsen(source, {"t": 3}, boundary="trim")
        assert coarse.chunksizes == {"t": (4, 4, 4, 1), "x": (4, 2)}
        assert_same(coarse, source.compute().coarsen(t=3, boundary="trim").mean())
        assert poolkit.xarray.rolling(source, {"t": 9}).chunksizes == source.chunksizes
        assert source.chunksizes == {"t": (10,) * 4, "x": (4, 2)}


def test_query_planning():
    """Dask reads the setting once, at import. xarray's own methods do not all work under it."""
    script = """
import numpy as np, poolkit, xarray as xr
cells = np.arange(48.0).reshape(12, 4)
field = xr.Dataset({"i": (("t", "x"), cells.astype("i2"))})
field["f"] = field.i.where(field.i > 20)
for reduction in ("mean", "sum", "max"):
    for pool, option in [(poolkit.xarray.coarsen, "pad"), (poolkit.xarray.rolling, 2)]:
        lazy = pool(field.chunk(t=7), {"t": 5}, reduction, option)
        xr.testing.assert_allclose(lazy.compute(), pool(field, {"t": 5}, reduction, option))
"""
    environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        ("coarsen", {"windows": {"x": 4}}, "size 6, which is no multiple of its window 4"),
        ("coarsen", {"boundary": "wrap"}, "boundary is 'wrap'"),
        ("coarsen", {"side": "middle"}, "side is 'middle'"),
        ("coarsen", {"windows": {"lon": 2}}, "names 'lon'"),
        ("coarsen", {"windows": 2}, "must map dimensions"),
        ("coarsen", {"obj": np.ones(6)}, "DataArray or a Dataset"),
        ("rolling", {"windows": {"x": 0}}, "window of 'x' is 0"),
        ("rolling", {"windows": {"x": 2.5}}, "window of 'x' is 2.5"),
        ("rolling", {"min_periods": 0}, "min_periods is 0"),
        ("rolling", {"reduction": "std"}, "reduction is 'std'"),
    ],
)
def test_refusals(function, arguments, message):
    valid = {"obj": xr.DataArray(np.ones(6), dims="x"), "windows": {"x": 2}}
    with pytest.raises(poolkit.Error, match=message):
        getattr(poolkit.xarray, function)(**valid | arguments)
