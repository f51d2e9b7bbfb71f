"""How `where`, `min_count`, the mode and any axes are called, and what they refuse."""

import numpy as np
import poolkit
import pytest
from allocations import peak_bytes
from numpy.testing import assert_allclose, assert_array_equal
from poolkit import Layer

X = np.array([1, 2, 3, 4], "f4")
REAL = np.array([True, False, False, False])


def test_padded_sequences():
    x = np.random.default_rng(0).random((3, 5, 4), np.float32)
    valid = np.arange(5) < np.array([[5], [2], [1]])
    x[~valid] = np.nan
    for name, reference in (("avg", np.nanmean), ("max", np.nanmax)):
        pool = getattr(poolkit, f"global_{name}_pool")
        assert_allclose(pool(x, 1, keepdims=False, where=valid[..., None]), reference(x, 1), 1e-6)
    with pytest.raises(poolkit.Error, match=r"give where\[\.\.\., None\]"):
        poolkit.global_avg_pool(x, 1, where=valid)


def test_calls_with_and_without_where_share_no_shortcut():
    layer = Layer("poolkit.max([2])")
    for _ in range(2):
        assert_array_equal(layer(X, where=REAL), [1, np.nan])
        assert_array_equal(layer(X), [2, 4])
        assert_array_equal(layer(X, where=None), [2, 4])


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (True, [2, 4]),
        (False, [np.nan, np.nan]),
        (REAL.tolist(), [1, np.nan]),
        (REAL[::-1], [np.nan, 4]),
        (np.ma.array([True] * 4, mask=~REAL), [1, np.nan]),
    ],
)
def test_spellings_of_where(where, expected):
    assert_array_equal(Layer("torch.MaxPool1d(2)")(X[None], where=where), [expected])


@pytest.mark.parametrize(
    ("where", "message"),
    [
        (X, "where has type float32; it must be bool"),
        ([0, 2], "it must be bool"),
        (REAL[:3], "does not broadcast"),
        (REAL[None], "does not broadcast"),
        ([[True], [True, False]], "where is not an array"),
    ],
)
def test_a_bad_where_is_refused(where, message):
    with pytest.raises(poolkit.Error, match=message):
        poolkit.max_pool(X, 2, where=where)


def test_the_repeats_of_a_broadcast_where_are_not_stored():
    da = pytest.importorskip("dask.array")
    x = da.ones((64, 256, 256), dtype="u1", chunks=128)
    where = np.broadcast_to(np.arange(256) > 0, x.shape)
    assert poolkit.sum_pool(x, 32, where=where)[0, 0, 0].compute() == 31 * 32
    assert peak_bytes(lambda: poolkit.max_pool(x, 32, where=where)) < x.size / 4


def test_out():
    assert_array_equal(poolkit.max_pool(X, 2, out=np.empty(2, "f4"), where=REAL), [1, np.nan])
    assert poolkit.max_pool(X, 2, out=np.ma.empty(2, "f4"), where=REAL).tolist() == [1, None]
    real = np.arange(5000) % 3 == 0
    expected = poolkit.max_pool(~real, 1, where=real[::-1])
    assert_array_equal(poolkit.max_pool(~real, 1, out=real, where=real[::-1]), expected)


def test_integers_need_a_way_to_mark_a_gap():
    x, layer = X.astype("u4"), Layer("poolkit.max([3], rounding='ceil', min_count=2)")
    with pytest.raises(poolkit.Error, match="min_count needs nodata"):
        layer(x)
    assert layer(np.ma.array(x)).tolist() == [3, None]
    y, indices = layer.with_indices(x, where=True)
    assert (y.tolist(), indices.tolist()) == ([3, 0], [2, -1])
    assert layer.unpool(y, indices, x.shape).tolist() == [0, 0, 3, 0]


def test_a_skipped_nan_is_not_counted():
    x = np.ma.array([1, np.nan, 2, 3])
    assert poolkit.max_pool(x, 2, nan="skip", min_count=2).tolist() == [None, 3]


def test_zeros_in_the_padding_do_not_vote_if_they_are_nodata():
    y = poolkit.mode_pool(np.ma.array([0, 0, 5, 0]), 3, pad=2, pad_value=0, nodata=0)
    assert y.tolist() == [None, 5]


def test_what_the_mode_lacks():
    with pytest.raises(poolkit.Error, match="integers or bool"):
        poolkit.mode_pool(X, 2)
    with pytest.raises(poolkit.Error, match="mode has no gradient"):
        Layer("poolkit.mode(2)").backward(X.astype(int), [1, 1])
    with pytest.raises(poolkit.Error, match="no indices"):
        Layer("poolkit.mode(2)").with_indices(X.astype(int))


@pytest.mark.parametrize("options", ["", "nodata=-1", f"nodata={2**64 - 1}", "min_count=2"])
def test_the_output_shape_of_a_mode(options):
    assert Layer(f"poolkit.mode((2, 1, 2, 2), {options})").output_shape([4] * 4) == (2, 4, 2, 2)


def test_four_axes_that_pool_are_refused():
    for arguments in ({"window": (2, 2, 1, 2, 2)}, {"window": 2, "axes": (0, 1, 3, 4)}):
        with pytest.raises(poolkit.Error, match="3 axes"):
            poolkit.avg_pool(np.zeros([2] * 5), **arguments)


@pytest.mark.parametrize(
    ("order", "call"),
    [
        ("C", lambda x: poolkit.max_pool(x, 4, axes=(0, 2, 3))),
        ("C", lambda x: poolkit.avg_pool(x, (4, 1, 4, 4), where=np.arange(64) % 3 > 0)),
        ("F", lambda x: poolkit.mode_pool(x, (4, 1, 4, 4))),
    ],
)
def test_nothing_of_the_inputs_size_is_made(order, call):
    x = np.zeros((64, 4, 64, 64), "u4", order)
    assert peak_bytes(call, x) < x.size / 4
