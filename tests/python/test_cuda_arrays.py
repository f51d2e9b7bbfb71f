"""CUDA arrays through DLPack, against the results on the CPU."""

import contextlib
import gc
import sys
import types
import weakref

import numpy as np
import poolkit
import pytest
from cuda_libraries import LIBRARIES, Emulated, OnlyDLPack, load
from numpy.testing import assert_allclose, assert_array_equal
from poolkit import Layer, _core

MAX, AVERAGE = Layer("torch.MaxPool2d(3, 2, 1)"), Layer("torch.AvgPool2d(3, 2, 1)")
VIEWS = {
    "channels last": lambda x, space: space.moveaxis(x, -1, 1),
    "crop": lambda x, space: x[:, 1:, 1:-1, 2:],
    "steps": lambda x, space: x[:, :, ::2, ::3],
    "transposed": lambda x, space: space.swapaxes(x, 2, 3),
    "broadcast": lambda x, space: space.broadcast_to(x[:1, :, :1], x.shape),
    "one cell": lambda x, space: space.broadcast_to(x[1:, 2:3, 3:4, 4:5], x.shape),
    "reversed": lambda x, space: x[::-1, :, ::-1, ::-1],
}


@pytest.fixture(params=LIBRARIES)
def library(request):
    return load(request.param)


def sample(shape=(2, 6, 11, 12), dtype="float32"):
    """Whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(0).integers(0, 16, shape).astype(dtype)


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    rounding = {"bfloat16": 2**-7, "float16": 2**-10}.get(expected.dtype.name, 2e-6)
    assert_allclose(actual.astype(float), expected.astype(float), rtol=rounding)


@pytest.mark.parametrize(
    "dtype", ["float32", "float64", "float16", "bfloat16", "uint8", "int8", "uint32"]
)
def test_results_are_of_the_callers_kind(library, dtype):
    x = sample(dtype=dtype)
    array = library.put(x)
    results = [*MAX.with_indices(array), MAX(array), poolkit.avg_pool(array, 2)]
    expected = [*MAX.with_indices(x), MAX(x), poolkit.avg_pool(x, 2)]
    if "float" in dtype:
        dy = sample(MAX.output_shape(x.shape), dtype)
        results += [layer.backward(array, library.put(dy)) for layer in (MAX, AVERAGE)]
        expected += [layer.backward(x, dy) for layer in (MAX, AVERAGE)]
    for result, wanted in zip(results, expected, strict=True):
        assert isinstance(result, library.kind)
        assert_same(library.get(result), wanted)


def test_a_picture_needs_its_axes(library):
    x = sample((6, 8, 3))
    with pytest.raises(poolkit.Error, match="axes="):
        poolkit.max_pool(library.put(x), 2)
    y = poolkit.max_pool(library.put(x), 2, axes=(0, 1))
    assert_same(library.get(y), poolkit.max_pool(x, 2, axes=(0, 1)))


@pytest.mark.parametrize("shape", [(700, 900), (0, 3, 4)])
def test_a_result_of_one_cell_or_none(library, shape):
    x, layer = sample(shape), Layer("poolkit.avg(keepdims=False)")
    y = layer(library.put(x))
    assert_same(library.get(y), layer(x))
    assert_same(library.get(layer.backward(library.put(x), y)), layer.backward(x, layer(x)))


@pytest.mark.parametrize("name", VIEWS)
def test_any_strides(library, name):
    if not (library.has_negative_strides if name == "reversed" else library.has_views):
        pytest.skip("the library has no such views")
    change, x = VIEWS[name], sample()
    array, x = library.view(library.put(x), change), change(x, np)
    for result, wanted in zip(MAX.with_indices(array), MAX.with_indices(x), strict=True):
        assert_same(library.get(result), wanted)
    same_size = Layer("torch.MaxPool2d(3, 1, 1)")  # so that the view can be dy too
    assert_same(library.get(same_size.backward(array, array)), same_size.backward(x, x))


def test_out(library):
    x, wide = sample(), np.zeros((2, 9, 6, 6), "float32")
    array, target = library.put(x), library.put(wide)
    if not library.is_mutable:
        with pytest.raises(poolkit.Error, match="read-only"):
            MAX(array, out=library.put(MAX(x)))
        return
    out = library.view(target, lambda x, _: x[:, 2:8])
    assert MAX(array, out=out) is out
    wide[:, 2:8] = MAX(x)
    assert_array_equal(library.get(target), wide)

    for bad, message in [
        (target, r"float32 \(2, 9, 6, 6\)"),
        (library.put(MAX(x).astype("float16")), "float16"),
        (library.view(array, lambda x, _: x[:, :, 1:7, 1:7]), "overlaps the input"),
        (library.view(out, VIEWS["broadcast"]), "overlap|read-only"),
        (library.view(out, VIEWS["one cell"]), "overlap|read-only"),
    ]:
        with pytest.raises(poolkit.Error, match=message):
            MAX(array, out=bad)
    assert_array_equal(library.get(array), x)


def test_refusals(library):
    x = sample()
    array, y = library.put(x), MAX(x)
    for call, message in [
        (lambda: MAX(array, out=y), "out is no CUDA array"),
        (lambda: MAX.backward(array, y), "dy is no CUDA array"),
        (lambda: MAX(x, out=library.put(y)), "must be a NumPy array"),
        (lambda: MAX.backward(x, library.put(y)), "not in the CPU's memory"),
        (lambda: MAX.backward(array, array), r"dy is float32 \(2, 6, 11, 12\)"),
        (lambda: MAX.backward(library.put(x.astype("int8")), array), "no gradient"),
        (lambda: MAX.unpool(*MAX.with_indices(array), x.shape), "not in the CPU's memory"),
        (lambda: AVERAGE.with_indices(array), "no indices"),
        (lambda: MAX(poolkit.sum_pool(library.put(x.astype("int8")), 2)), "CUDA"),
    ]:
        with pytest.raises(poolkit.Error, match=message):
            call()


def test_an_array_with_nothing_but_dlpack(library):
    x = sample()
    array = OnlyDLPack(library.put(x))
    y, indices = MAX.with_indices(array)
    assert y.__dlpack_device__() == indices.__dlpack_device__() == (2, 0)
    assert_same(library.get(y), MAX(x))
    assert_array_equal(library.get(indices), MAX.with_indices(x)[1])
    assert_same(library.get(MAX.backward(array, y)), MAX.backward(x, MAX(x)))
    with pytest.raises(BufferError, match="GPU 0"):
        y.__dlpack__(dl_device=(1, 0))


def test_an_empty_result_has_a_null_pointer(library):
    y = MAX(OnlyDLPack(library.put(sample((0, 2, 6, 6)))))
    address, _, _, shape, _, _ = _core.read_dlpack(y.__dlpack__())
    assert (address, shape) == (0, (0, 2, 3, 3))


def test_jax_is_handed_results_and_allocates_none(monkeypatch):
    library, x = load("emulated"), sample()
    jax = types.SimpleNamespace(
        Array=Emulated,
        enable_x64=contextlib.nullcontext,
        numpy=types.SimpleNamespace(from_dlpack=library.get),
    )
    array, dy = library.put(x), library.put(MAX(x))
    monkeypatch.setitem(sys.modules, "jax", jax)
    monkeypatch.delattr(Emulated, "empty")
    results = [MAX(array), *MAX.with_indices(array), MAX.backward(array, dy)]
    expected = [MAX(x), *MAX.with_indices(x), MAX.backward(x, MAX(x))]
    for result, wanted in zip(results, expected, strict=True):
        assert_same(result, wanted)


def test_the_protocol():
    library, x = load("emulated"), sample()
    array, out = library.put(x), library.put(MAX(x))
    MAX(array, out=out)
    assert array.streams == out.streams == [1]

    class BeforeVersions(OnlyDLPack):
        def __dlpack__(self, stream=None):
            return self.array.__dlpack__(stream=stream)

    assert_same(library.get(MAX(BeforeVersions(array))), MAX(x))
    with pytest.raises(poolkit.Error, match="out is on GPU 1, but the input is on GPU 0"):
        MAX(array, out=Emulated(out.view, out.owner, gpu=1))
    out.view.flags.writeable = False
    with pytest.raises(poolkit.Error, match="read-only"):
        MAX(array, out=out)
    with pytest.raises(poolkit.Error, match="complex64"):
        MAX(library.put(x.astype("complex64")))
    borrowed = weakref.ref(array.view)
    del array
    gc.collect()
    assert borrowed() is None


def test_pytorchs_current_stream_and_graphs():
    library, x = load("torch"), sample()
    torch, source = library.torch, library.put(x)
    array, graph = torch.zeros_like(source), torch.cuda.CUDAGraph()
    MAX(array)  # loading a kernel waits for the GPU, which would hide a race
    with torch.cuda.graph(graph):
        captured = MAX(array)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        y = MAX(array.copy_(source))
    torch.cuda.synchronize()
    graph.replay()
    for result in (y, captured):
        assert_same(library.get(result), MAX(x))


def test_pytorchs_flags_are_respected():
    library, x = load("torch"), sample()
    array = library.put(x)
    assert_same(library.get(MAX(array._neg_view())), MAX(-x))
    out = MAX(array)
    loss = (out * library.torch.ones_like(out).requires_grad_()).sum()
    MAX(array, out=out)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
    with pytest.raises(poolkit.Error, match="detach"):
        MAX(array.requires_grad_())


def test_cupys_current_stream_and_another_librarys_out():
    ours, other, x = load("cupy"), load("torch"), sample()
    torch, source = other.torch, ours.put(x)
    array, out = ours.put(np.zeros_like(x)), other.put(MAX(x) * 0)
    MAX(array)
    torch.cuda.synchronize()
    stream = ours.cupy.cuda.Stream(non_blocking=True)
    with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
        torch.cuda._sleep(100_000_000)
    with stream:
        array.data.copy_from_device_async(source.data, x.nbytes, stream)
        y = MAX(array)
        MAX(array, out=out)
    assert stream.done
    assert_same(other.get(out), MAX(x))
    assert_same(ours.get(y), MAX(x))
