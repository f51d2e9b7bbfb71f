"""Masked cells are gaps."""

import ml_dtypes
import numpy as np
import poolkit
import pytest
from allocations import peak_bytes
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
        np.array([-(2**63), 2**63 - 2, 0, 1]),
        np.array([-(2**63), 2**63 - 1, 0, 1]),
        np.arange(2**16, dtype="u2").view("f2"),
        np.array([-60000, 60000, 0, np.nan]),
    ],
    ids=lambda values: values.dtype.name,
)
def test_no_value_is_mistaken_for_a_gap(values):
    x = np.ma.array(np.stack([values, values], 1), mask=[[False, True]] * len(values))
    y = poolkit.min_pool(x, [2], pad=[(0, 2)])
    assert y.mask.tolist() == [[False, True]] * len(values)
    assert_array_equal(y.data[:, 0], values, strict=True)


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


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", ml_dtypes.bfloat16, "i1", "u2", "i4", "i8"])
@pytest.mark.parametrize("reduction", ["max", "min", "avg", "sum", "lp"])
def test_fill_value_is_kept(reduction, dtype):
    x = np.ma.array(np.array([99, 99, 99, 2]).astype(dtype), mask=[1, 1, 1, 0], fill_value=99)
    layer = Layer(f"poolkit.{reduction}([2])")
    y = layer(x)
    assert y.filled().tolist() == [99, 2]
    assert layer(x, out=np.ma.empty(2, y.dtype)).filled().tolist() == [99, 2]
    assert layer(x, out=np.ma.empty(2, y.dtype, fill_value=7)).filled().tolist() == [7, 2]
    if reduction in ("max", "min"):
        assert layer.with_indices(x)[0].filled().tolist() == [99, 2]
    if x.dtype.kind not in "iu":
        assert layer.backward(x, [1.0, 1.0]).filled().tolist() == [99, 99, 99, 1]


def test_fill_values_at_the_limits():
    x = np.ma.masked_equal([2 - 2**63, 2 - 2**63, 1, 2], 2 - 2**63)
    assert poolkit.sum_pool(x, [2]).filled().tolist() == [2 - 2**63, 3]
    x = np.ma.array([1.0, 2.0], mask=True, fill_value=np.nan)
    assert np.isnan(poolkit.max_pool(x, [2]).filled()).all()


@pytest.mark.parametrize("dtype", ["u1", "i2", "?", "f2"])
def test_a_default_fill_value_does_not_turn_into_data(dtype):
    x = masked([_, _, 1, 1], dtype)
    assert poolkit.max_pool(x, [2]).fill_value == x.fill_value
    with np.errstate(over="ignore"):
        for array in (x, x[:]):  # a view wraps the default around
            assert poolkit.avg_pool(array, [2]).filled()[0] >= 1e19


def test_results_move_only_off_the_users_nodata():
    x = masked([200, 55, _, 1, _, _], "u1")
    assert poolkit.sum_pool(masked([-127, -1, _], "i1"), [3]).tolist() == [-128]
    assert poolkit.avg_pool(x, [3], divisor=4, integer="truncate").tolist() == [63, 0]
    assert poolkit.avg_pool(x, [3], divisor=4, integer="truncate", nodata=0).tolist() == [63, 1]


@pytest.mark.parametrize("cells", [[7, 7, 7, 7], [_, 7, 7, 7]])
@pytest.mark.parametrize("reduction", ["max", "min", "avg", "sum", "lp"])
def test_a_window_of_only_padding_is_masked(reduction, cells):
    pool, x = getattr(poolkit, f"{reduction}_pool"), masked(cells, "i2")
    assert pool(x, [1], 3, pad=1, rounding="ceil").tolist() == [_, 7, _]
    assert pool(x, [1], 3, pad=1, rounding="ceil", empty="zero").tolist() == [0, 7, 0]
    assert pool(x, [1], 3, pad=[(1, 2)], pad_value=0).tolist() == [0, 7, 0]


class Variable:
    """Gives a masked array when it is read, as netCDF4's do."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


def test_sequences_keep_masks_and_fill_value():
    band = np.ma.masked_equal(np.array([-9, -9, 4, -9], "i2"), -9)
    plain = np.array([1, 2, 3, 4], "i2")
    for nested in ([(plain, band)], ((plain.view(np.ma.MaskedArray), Variable(band)),)):
        y = poolkit.max_pool(nested, [2])
        assert (y.dtype, y.filled().tolist()) == ("i2", [[[2, 4], [-9, 4]]])
    assert poolkit.max_pool(Variable(band), [2]).tolist() == [_, 4]
    assert poolkit.min_pool([2**62 + 1, np.ma.masked], [2]).tolist() == [2**62 + 1]
    assert type(poolkit.max_pool([plain, Variable(plain)], [2])) is np.ndarray


def test_every_argument_keeps_its_masks():
    layer, x = Layer("poolkit.max([2])"), [masked([1, _, 3, 4])]
    assert layer.with_indices(x)[1].tolist() == [[0, 3]]
    assert layer.backward(x, [masked([5, _])]).tolist() == [[5, _, 0, 0]]
    assert layer.unpool([masked([5, _])], [[0, 3]], (1, 4)).tolist() == [[5, 0, 0, 0]]
    assert layer.unpool([[5, 6]], [masked([_, 3], "u1")], (1, 4)).tolist() == [[0, 0, 0, 6]]


def test_bad_sequences_are_refused():
    endless = []
    endless.append(endless)
    for x in ([masked([1, _]), masked([1])], endless):
        with pytest.raises(poolkit.Error, match="not an array"):
            poolkit.max_pool(x, [1])


def test_out():
    x, out = masked([1, _, _, _]), masked([_, 5])
    assert poolkit.max_pool(x, [2], out=out).tolist() == out.tolist() == [1, _]
    assert poolkit.max_pool(x.data, [2], out=out).tolist() == [77, 77]
    with pytest.raises(poolkit.Error, match="out must be one too"):
        poolkit.max_pool(x, [2], out=np.empty(2, "f4"))


@pytest.mark.parametrize("dtype", ["f4", "i2"])
@pytest.mark.parametrize("options", ["", "nodata=3", "nan='gap'"])
def test_the_input_is_not_copied(options, dtype):
    x = np.ma.masked_equal(np.arange(2**20).reshape(1024, -1).astype(dtype) % 7, 0)
    for call in (
        Layer(f"poolkit.avg(16, {options})"),
        Layer(f"poolkit.max(16, {options})").with_indices,
    ):
        assert peak_bytes(call, x) < x.size / 4


@pytest.mark.parametrize(
    "arrange",
    [np.asfortranarray, lambda m: m[::-1].copy()[::-1], lambda m: np.broadcast_to(m[:1], m.shape)],
)
def test_a_mask_need_not_have_the_layout_of_its_data(arrange):
    random = np.random.default_rng(5)
    data, mask = random.random((8, 12)), arrange(random.random((8, 12)) < 0.6)
    x, plain, layer = np.ma.array(data, mask=mask), np.where(mask, np.nan, data), "poolkit.max(2{})"
    ours, reference = Layer(layer.format("")), Layer(layer.format(", nan='gap'"))
    assert x.mask.strides == mask.strides
    assert_array_equal(ours(x).filled(np.nan), reference(plain))
    assert_array_equal(ours.with_indices(x)[1], reference.with_indices(plain)[1])
    dy = random.random((4, 6))
    assert_array_equal(ours.backward(x, dy).data, reference.backward(plain, dy))


def test_a_zero_of_only_padding_is_not_taken_for_nodata():
    y = poolkit.max_pool(masked([0, _, 7], "i2"), [1], pad=1, nodata=0, empty="zero")
    assert y.tolist() == [0, _, _, 7, 0]
