"""Masked cells are gaps."""

import ml_dtypes
import numpy as np
import poolkit
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from poolkit import Layer

_ = None


def masked(values, dtype="f4"):
    data = np.array([77 if value is None else value for value in values]).astype(dtype)
    return np.ma.array(data, mask=[value is None for value in values])


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1", "u1", ">i2", "i4", "i8", "?"])
@pytest.mark.parametrize(
    ("pool", "method"),
    [
        (poolkit.max_pool, "max"),
        (poolkit.min_pool, "min"),
        (poolkit.sum_pool, "sum"),
        (poolkit.avg_pool, "mean"),
    ],
)
def test_agrees_with_numpy(pool, method, dtype):
    random = np.random.default_rng(3)
    x = np.ma.array(random.integers(0, 4, (9, 12)).astype(dtype), mask=random.random((9, 12)) < 0.6)
    original = x.copy()
    y, expected = pool(x, [3]), getattr(x.astype(float).reshape(9, 4, 3), method)(axis=2)
    assert y.dtype == pool(x.data, [3]).dtype
    assert_array_equal(y.mask, expected.mask)
    assert_allclose(y.compressed(), expected.compressed(), rtol=1e-3)
    assert_array_equal(x.data, original.data)


def test_bfloat16():
    y = poolkit.avg_pool(masked([1, _, _, _, np.nan, _], ml_dtypes.bfloat16), [2])
    assert y.dtype == ml_dtypes.bfloat16
    assert y.mask.tolist() == [False, True, False]
    assert_array_equal(y.data[::2].astype(float), [1, np.nan])


@pytest.mark.parametrize(
    "values",
    [
        np.arange(256, dtype="u1"),
        np.arange(-(2**15), 2**15, dtype="i2"),
        np.array([-(2**31), 2**31 - 1], "i4"),
        np.array([-(2**52), 2**52, 0, 1, 2**63 - 1]),
        np.arange(2**16, dtype="u2").view("f2"),
        np.array([-60000, 60000, 0, np.nan]),
    ],
    ids=lambda values: values.dtype.name,
)
def test_no_value_is_mistaken_for_a_gap(values):
    x = np.ma.array(np.stack([values, values], 1), mask=[[False, True]] * len(values))
    y = poolkit.min_pool(x, [2], pad=[(0, 2)])
    assert not y.mask.any()
    assert_array_equal(y.data[:, 0], values, strict=True)
    assert (y[:, 1] == (np.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).max)).all()


def test_unmasked_nan_keeps_its_rule():
    x = masked([np.nan, 1, _, 2, _, _, np.nan, _, _])
    assert_array_equal(poolkit.max_pool(x, [3]).filled(-1), [np.nan, 2, np.nan])
    assert_array_equal(poolkit.avg_pool(x, [3], nan="gap").filled(-1), [1, 2, -1])
    assert_array_equal(
        poolkit.avg_pool(x, [3], nodata=2, nan="propagate").filled(-1), [np.nan, -1, np.nan]
    )


def test_any_dialect_indices_and_gradient():
    x = masked([1, _, _, _, 4, 2])[None]
    y, indices = Layer("torch.MaxPool1d(2)").with_indices(x)
    assert (y.tolist(), indices.tolist()) == ([[1, _, 4]], [[0, -1, 4]])
    assert Layer("torch.MaxPool1d(2)").unpool(y, indices, x.shape).tolist() == [[1, 0, 0, 0, 4, 0]]
    assert Layer("torch.AvgPool1d(2)").backward(x, y).tolist() == [[1, _, _, _, 2, 2]]


def test_a_plain_call_leaves_no_shortcut_for_a_masked_one():
    layer, x = Layer("poolkit.max([2])"), masked([1, _])
    assert (layer(x.data).tolist(), layer(x).tolist()) == ([77], [1])


def test_fill_value_is_kept():
    x = np.ma.masked_equal(np.array([-9, -9, 1, 2], "i2"), -9)
    assert poolkit.max_pool(x, [2]).filled().tolist() == [-9, 2]


def test_out():
    x, out = masked([1, _, _, _]), masked([_, 5])
    assert poolkit.max_pool(x, [2], out=out).tolist() == out.tolist() == [1, _]
    assert poolkit.max_pool(x.data, [2], out=out).tolist() == [77, 77]
    with pytest.raises(poolkit.Error, match="out must be one too"):
        poolkit.max_pool(x, [2], out=np.empty(2, "f4"))
