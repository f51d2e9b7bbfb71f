"""Layers as values, their calls and their caches."""

import copy
import gc
import pickle
import sys
import tracemalloc

import numpy as np
import poolkit
import pytest
from numpy.testing import assert_array_equal
from poolkit import Layer, _core
from poolkit._pooling import Axis

STEM = "torch.MaxPool2d(3, 2, 1)"
STORED_PICKLE = (
    b"\x80\x02cpoolkit\n_load_layer\nq\x00K\x01X\x18\x00\x00\x00torch.MaxPool2d(3, 2, 1)"
    b"q\x01\x86q\x02Rq\x03."
)


class CountingLayer(Layer):
    """Counts the calls that reach Python."""

    slow_calls = 0

    def _call(self, *arguments):
        self.slow_calls += 1
        return super()._call(*arguments)


def test_layers_are_values():
    layer, respelled = Layer(STEM), Layer("torch.MaxPool2d(padding=1, stride=2, kernel_size=3)")
    assert layer == respelled
    assert hash(layer) == hash(respelled)
    assert layer != Layer("torch.MaxPool2d(3, 2)")
    assert layer != STEM
    assert layer.name == "torch.MaxPool2d"
    assert Layer(str(layer)) == eval(repr(layer)) == copy.deepcopy(layer) == layer


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickle_round_trip(protocol):
    layer = Layer("poolkit.avg(2, nodata=0.1, clamp=[-inf, 6])")
    assert pickle.loads(pickle.dumps(layer, protocol)) == layer


def test_stored_pickle_loads():
    assert pickle.loads(STORED_PICKLE) == Layer(STEM)
    assert pickle.dumps(Layer(STEM), 2).startswith(STORED_PICKLE[: STORED_PICKLE.index(b"X")])


def test_pickle_from_a_later_format_is_refused():
    with pytest.raises(poolkit.Error, match="format 2"):
        pickle.loads(STORED_PICKLE.replace(b"K\x01", b"K\x02"))


@pytest.mark.parametrize("text", ["", "torch.Pool(2)", STEM + "\0 junk", "\ud800", b"x", None])
def test_bad_text_is_refused(text):
    with pytest.raises(poolkit.Error) as refusal:
        Layer(text)
    assert isinstance(refusal.value, ValueError)
    assert pickle.loads(pickle.dumps(refusal.value)).args == refusal.value.args


def test_output_shape():
    assert Layer(STEM).output_shape(np.array([1, 64, 112, 112])) == (1, 64, 56, 56)
    assert Layer(STEM).output_shape([1, 1, 2**40, 4]) == (1, 1, 2**39, 2)


@pytest.mark.parametrize("shape", [7, "1x3", (1, 3, 2.5, 4), (1, -3, 4, 4), (1, 2**64, 4), [1] * 9])
def test_bad_shapes_are_refused(shape):
    with pytest.raises(poolkit.Error):
        Layer(STEM).output_shape(shape)


def test_ways_to_pass_arguments():
    layer, x, y = Layer("poolkit.max([2])"), np.arange(4.0), np.empty(2)
    for _ in range(2):
        assert layer(x, y) is layer(x, out=y) is layer(out=y, x=x) is y
        assert_array_equal(layer(x=x), [1, 3])
        assert_array_equal(layer(x, out=None), [1, 3])
        for arguments, keywords in [((), {}), ((x,), {"into": y}), ((x, y, y), {})]:
            with pytest.raises(TypeError):
                layer(*arguments, **keywords)


def test_a_repeated_call_stays_in_c():
    layer, x, y = CountingLayer(STEM), np.ones((1, 2, 4, 4), "f"), np.empty((1, 2, 2, 2), "f")
    for value in range(5):
        assert_array_equal(layer(x * value), layer(x * value, out=y))
        assert (y == value).all()
    assert layer.slow_calls == 2


def test_a_repeated_call_tells_types_and_strides_apart():
    layer, x = Layer("poolkit.max(2)"), np.arange(-16, 16, dtype=np.int32).reshape(2, 4, 4)
    views = [x, x.view(np.float32), x.astype(">i4"), x[::-1], x.transpose(2, 1, 0), x[:, ::-1]]
    for view in views * 2:
        assert_array_equal(layer(view), Layer(layer.text)(np.ascontiguousarray(view)))


def test_caches_are_bounded():
    layer, x = Layer("poolkit.max([2])"), np.zeros(4000, "f")

    def memory_after(sizes):
        for size in sizes:
            assert layer(x[:size]).shape == (size // 2,)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before, after = memory_after(range(300, 1500)), memory_after(range(1500, 4000))
    finally:
        tracemalloc.stop()
    assert after - before < 50_000


def test_calls_leak_no_references():
    layer, x, y = Layer("poolkit.max([2])"), np.arange(4, dtype=np.int16), np.empty(2, np.int16)
    layer(x), layer(x, out=y)
    watched = (layer, x, y, x.dtype)
    before = [sys.getrefcount(item) for item in watched]
    for _ in range(100):
        layer(x), layer(x, out=y)
    assert [sys.getrefcount(item) for item in watched] == before


def test_backward_converts_dy():
    layer, x = Layer("poolkit.max([2])"), np.array([1, 5, 7, 2], np.float32)
    dx = layer.backward(x, [10, 20])
    assert dx.dtype == np.float32
    assert_array_equal(dx, [0, 10, 20, 0])


@pytest.mark.parametrize(
    ("x", "dy", "message"),
    [
        (np.ones(4), np.ones(3), r"dy has shape \(3,\)"),
        (np.ones(4), np.ones(2, complex), "dy has type complex128"),
        (np.ones(4), ["a", "b"], "dy has type"),
        (np.ones(4, int), np.ones(2), "no gradient"),
    ],
)
def test_bad_gradients_are_refused(x, dy, message):
    with pytest.raises(poolkit.Error, match=message):
        Layer("poolkit.max([2])").backward(x, dy)


def test_only_extremes_have_indices():
    layer = Layer("poolkit.avg([2])")
    with pytest.raises(poolkit.Error):
        layer.with_indices(np.ones(4))
    with pytest.raises(poolkit.Error, match="no indices"):
        layer.unpool(np.ones(2), [0, 2], (4,))


@pytest.mark.parametrize(
    "text",
    [
        "torch.MaxPool2d(2)",
        "torch.AdaptiveMaxPool2d(2)",
        "onnx.MaxPool(kernel_shape=[2, 2], strides=[2, 2], storage_order=1)",
        "tfjs.maxPoolWithArgmax(2, 2, 'valid')",
    ],
)
def test_unpool_inverts_each_numbering(text):
    layer, x = Layer(text), np.random.default_rng(0).permutation(192.0 * np.arange(1, 193))
    x = x.reshape(2, 4, 6, 4)
    y, indices = layer.with_indices(x)
    assert_array_equal(layer.unpool(y, indices, x.shape), np.where(np.isin(x, y), x, 0))


@pytest.mark.parametrize("shape", [(4, 5), (2, 3, 2, 4, 5)])
def test_pytorch_takes_the_mean_of_any_rank(shape):
    y = poolkit.Layer("torch.AdaptiveAvgPool2d(1)")(np.full(shape, 2.0))
    assert y.shape == (*shape[:-2], 1, 1) and (y == 2).all()
    with pytest.raises(poolkit.Error, match="rank"):
        poolkit.Layer("torch.AdaptiveAvgPool2d(2)")(np.ones(shape))


@pytest.mark.parametrize(
    ("text", "settled"),
    [
        ("poolkit.max([4], 3, 'same')", Axis(4, 3, 1, 1, 2, 4, _core.SIZE_STATED)),
        ("poolkit.max([4], 3, 'same_lower')", Axis(4, 3, 1, 2, 1, 4, _core.SIZE_STATED)),
        ("poolkit.max(output_size=[5])", Axis(2, 2, 1, 0, 0, 5, _core.SIZE_STATED)),
        ("poolkit.max(output_size=[3])", Axis(output=3, sizing=_core.SIZE_ADAPTIVE)),
    ],
)
def test_settled_axes(text, settled):
    assert Layer(text)._pooling_of(np.empty((2, 10))).settled_axes((2, 10)) == (settled,)
