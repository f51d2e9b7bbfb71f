"""`max_pool` and its siblings."""

import numpy as np
import poolkit
import pytest
from numpy.testing import assert_allclose, assert_array_equal

X = np.random.default_rng(2).normal(size=(2, 6, 8))
REDUCTIONS = {
    "max": np.max,
    "min": np.min,
    "avg": np.mean,
    "sum": np.sum,
    "lp": lambda x, axis: np.sqrt(np.square(x).sum(axis)),
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_each_family(name):
    reduce = REDUCTIONS[name]
    windowed, adaptive, whole = (
        getattr(poolkit, f"{prefix}{name}_pool") for prefix in ("", "adaptive_", "global_")
    )
    blocks = reduce(X.reshape(2, 3, 2, 4, 2), axis=(2, 4))
    assert_allclose(windowed(X, 2), blocks)
    assert_allclose(adaptive(X, (3, 4)), blocks)
    uneven = [reduce(X[..., start:stop], axis=-1) for start, stop in [(0, 3), (2, 6), (5, 8)]]
    assert_allclose(adaptive(X, [3]), np.stack(uneven, -1))
    assert whole(X).shape == (2, 1, 1)
    assert_allclose(whole(X, keepdims=False), reduce(X, axis=(1, 2)))
    assert_allclose(whole(X, 1, keepdims=False), reduce(X, axis=1))
    assert_allclose(whole(X, (0, 1, 2), keepdims=False), reduce(X, axis=None))


def test_axes():
    assert poolkit.max_pool(X, [2]).shape == (2, 6, 4)
    assert poolkit.max_pool(X, (2, 3), axes=(2, 1)).shape == (2, 2, 4)
    assert poolkit.max_pool(X, 2, axes=1).shape == (2, 3, 8)
    assert poolkit.max_pool(X, 2, axes=(0, 1)).shape == (1, 3, 8)
    assert poolkit.max_pool(X, (2, 3, 4)).shape == (1, 2, 2)


@pytest.mark.parametrize("window", [np.int64(2), np.array([2, 2]), (np.uint8(2), 2), np.array(2)])
def test_numpy_numbers_are_numbers(window):
    assert_array_equal(poolkit.max_pool(X, window), poolkit.max_pool(X, 2))


def test_options():
    row = [1.0, np.nan, 3.0, 5.0, -9.0]
    assert_array_equal(poolkit.avg_pool(row, [2], nan="gap", rounding="ceil"), [1, 4, -9])
    assert_array_equal(poolkit.avg_pool(row, [2], nodata=np.nan), [1, 4])
    assert_array_equal(poolkit.avg_pool(row, [2], pad=[(-2, 1)], divisor="window"), [4, -4.5])
    assert_array_equal(poolkit.max_pool(row, [2], nan="skip", clamp=(-np.inf, 4)), [1, 4])
    assert_array_equal(poolkit.min_pool(row, [2], 2, dilation=2), [1, -9])
    assert_allclose(poolkit.lp_pool(row[3:], [2], p=np.float32(1)), [14])
    assert_array_equal(poolkit.avg_pool([1, 2, 2, 3], [2], integer="half_even"), [2, 2])
    lowest = np.finfo("f4").min
    assert_array_equal(poolkit.avg_pool(np.array([lowest, 2], "f4"), [2], nodata=lowest), [2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"window": 0}, "window"),
        ({"window": 2.5}, "window"),
        ({"window": 7}, "window"),
        ({"window": 2**70}, "window|number|integer"),
        ({"window": {2}}, "window is a set"),
        ({"window": 2, "pad": "full"}, "full"),
        ({"window": 2, "pad": "same', nan='gap"}, "pad"),
        ({"window": 2, "pad": 'same", nan="gap'}, "pad"),
        ({"window": 2, "strides": 1}, "strides"),
        ({"window": 2, "axes": (1, 3)}, "axes"),
        ({"window": 2, "out": np.empty((2, 3, 4)), "return_indices": True}, "return_indices"),
    ],
)
def test_refusals_name_the_argument(arguments, message):
    with pytest.raises(poolkit.Error, match=message):
        poolkit.max_pool(X, **arguments)


@pytest.mark.parametrize("number", [int, np.int64, np.array])
@pytest.mark.parametrize("value", [2 - 2**63, 2**63 - 2, 2**53 + 1])
def test_64_bit_arguments_keep_every_bit(value, number):
    x = np.array([value, value, value, value - 1, value + 1, value + 1])
    assert poolkit.max_pool(x, [2], nodata=number(value)).tolist() == [value, value - 1, value + 1]
    assert poolkit.max_pool(x, [2], nodata=number(value + 1)).tolist() == [value, value, value + 1]
    limits = (number(value - 1), number(value))
    assert poolkit.min_pool(x, [2], clamp=limits).tolist() == [value, value - 1, value]


@pytest.mark.parametrize(
    ("dtype", "result"), [("u1", "f4"), ("i2", "f4"), ("i4", "f8"), ("i8", "f8")]
)
def test_type_of_an_average_of_integers(dtype, result):
    x = np.full(4, np.iinfo(dtype).max, dtype)
    assert_array_equal(poolkit.avg_pool(x, [4]), x[:1].astype(result), strict=True)
    assert poolkit.avg_pool(x, [4], integer="float32").dtype == "f4"


@pytest.mark.parametrize(
    "call",
    [
        lambda x: poolkit.max_pool(x, 2),
        lambda x: poolkit.max_pool(x.tolist(), 2),
        lambda x: poolkit.avg_pool(np.ma.array(x), 2),
        lambda x: poolkit.adaptive_sum_pool(x, 2),
        lambda x: poolkit.global_lp_pool(x[None]),
        lambda x: poolkit.max_unpool(x[:, :4, :1], np.zeros((6, 4, 1), int), x.shape, 2),
        lambda x: poolkit.Layer("poolkit.max(2)").with_indices(x),
        lambda x: poolkit.Layer("poolkit.max(2)").backward(x, x[:, :4, :1]),
        lambda x: poolkit.Layer("poolkit.max(2)").output_shape(x.shape),
    ],
)
def test_a_picture_needs_its_axes(call):
    with pytest.raises(poolkit.Error, match="axes="):
        call(np.zeros((6, 8, 3)))


def test_max_unpool():
    geometry = {"window": 3, "stride": 2, "pad": 1, "axes": (0, 1), "index_scope": "tensor"}
    y, indices = poolkit.max_pool(X, return_indices=True, **geometry)
    assert_array_equal(X.flat[indices], y)
    unpooled = poolkit.max_unpool(y, indices, X.shape, **geometry)
    assert_array_equal(unpooled, np.where(np.isin(X, y), X, 0))


@pytest.mark.parametrize(
    ("indices", "shape", "message"),
    [
        ([0, 4], [4], "index 4"),
        ([0, -2], [4], "index -2"),
        (np.array([0, 2**64 - 1], np.uint64), [4], "index 18446744073709551615"),
        ([0.0, 2.0], [4], "integers"),
        ([0], [4], "indices has shape"),
        ([0, 2], [6], "y has shape"),
        ([0, 2], [-4], "negative"),
    ],
)
def test_bad_unpooling_is_refused(indices, shape, message):
    with pytest.raises(poolkit.Error, match=message):
        poolkit.max_unpool([1.0, 2.0], indices, shape, [2])
