"""Zarr and HDF5 arrays are read only when, and only where, a result is asked for."""

import sys

import numpy as np
import poolkit
import pytest
from numpy.testing import assert_array_equal
from poolkit._inputs import as_dask_array

da = pytest.importorskip("dask.array")

X = np.random.default_rng(0).integers(0, 5, (3, 40, 50), "u2")
FUNCTIONS = [name for name in poolkit.__all__ if name.endswith("_pool")]


@pytest.fixture(params=["zarr", "sharded zarr", "hdf5", "contiguous hdf5"])
def store(request, tmp_path):
    """A function that stores an array."""
    if "zarr" in request.param:
        group = pytest.importorskip("zarr").open_group(tmp_path, mode="w")
        create, chunking = group.create_array, {"chunks": (1, 8, 10)}
        chunking |= {"shards": (1, 16, 20)} if "sharded" in request.param else {}
    else:
        group = pytest.importorskip("h5py").File(tmp_path / "arrays.h5", "w")
        request.addfinalizer(group.close)
        create = group.create_dataset
        chunking = {} if "contiguous" in request.param else {"chunks": (1, 8, 10)}

    def stored(data):
        array = create(str(len(group)), shape=data.shape, dtype=data.dtype, **chunking)
        array[...] = data
        return array

    stored.group = group
    return stored


@pytest.fixture
def reads(monkeypatch):
    """Watches an array's class, and gives the list that each read's size goes into."""

    def watch(array):
        sizes, read = [], type(array).__getitem__

        def noting(self, *key):
            cells = read(self, *key)
            sizes.append(cells.size)
            return cells

        monkeypatch.setattr(type(array), "__getitem__", noting)
        monkeypatch.setattr(type(array), "__array__", None)
        return sizes

    return watch


def test_every_function_is_lazy(store, reads):
    x = store(X)
    sizes = reads(x)
    for name in FUNCTIONS:
        pool, arguments = getattr(poolkit, name), () if "global" in name else (2,)
        y = pool(x, *arguments)
        assert isinstance(y, da.Array) and not sizes, name
        assert_array_equal(y.compute(), pool(X, *arguments), strict=True)
        sizes.clear()


def test_a_part_of_the_result_reads_a_part_of_the_file(store, reads, monkeypatch):
    monkeypatch.setattr("poolkit._dask.stored._CHUNK_BYTES", 1000)
    x, where = store(X.astype(">u4")), store(X > 0)
    sizes = reads(x)
    lazy = poolkit.max_pool(x, 2, where=where, return_indices=True)
    assert not sizes
    lazy[0][0, 0, 0].compute()
    assert 0 < sum(sizes) <= X.size / 4
    expected = poolkit.max_pool(X, 2, where=X > 0, return_indices=True)
    for actual, wanted in zip(lazy, expected, strict=True):
        assert_array_equal(actual.compute(), wanted)


def test_a_stored_where_serves_an_array_in_memory(store):
    assert_array_equal(poolkit.min_pool(X, 2, where=store(X > 0)), poolkit.min_pool(X, 2, nodata=0))


def test_an_xarray_object_without_chunks_is_read_once(tmp_path, reads):
    xr, zarr = pytest.importorskip("xarray"), pytest.importorskip("zarr")
    xr.Dataset({"a": (("t", "y", "x"), X)}).to_zarr(tmp_path, consolidated=False)
    field = xr.open_dataset(tmp_path, engine="zarr", cache=False, consolidated=False).a
    sizes = reads(zarr.open_array(tmp_path / "a"))
    assert_array_equal(poolkit.max_pool(field, 2), poolkit.max_pool(X, 2), strict=True)
    assert sum(sizes) == X.size


def test_chunks_are_whole_stored_chunks_of_a_modest_size():
    x = pytest.importorskip("zarr").zeros((9, 2, 500, 500, 500), chunks=(1, 1, 50, 50, 50))
    assert as_dask_array(x).chunksize == (1, 1, 100, 200, 200)


def test_what_cannot_be_lazy_is_refused(store, monkeypatch):
    x, layer = store(X.astype("f4")), poolkit.Layer("poolkit.max(1)")
    for call, message in [
        (lambda: layer.backward(x, X), "read it first"),
        (lambda: layer.unpool(x, X, X.shape), "read it first"),
        (lambda: layer(x, out=np.empty(X.shape, "f4")), "lazy result"),
        (lambda: layer(store.group), "is no array"),
    ]:
        with pytest.raises(poolkit.Error, match=message):
            call()
    monkeypatch.setitem(sys.modules, "dask", None)
    with pytest.raises(poolkit.Error, match="needs Dask"):
        layer(x)
