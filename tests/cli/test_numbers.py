"""The library's rules for numbers hold through files."""

import numpy as np
import pytest
from command import assert_same, pool, poolkit
from pictures import samples


def test_nodata_and_clamp_keep_every_bit():
    fill, large = -(2**63) + 2, 2**62 + 1
    x = np.array([[fill, 7], [5, 6]])
    assert pool(f"poolkit.min(2, nodata={fill})", x).item() == 5
    assert pool(f"poolkit.sum(2, nodata={fill})", x).item() == 18
    assert pool(f"poolkit.max(2, clamp=({large}, {large + 1}))", x).item() == large


def test_real_cells_never_give_nodata():
    x = np.int16([[-1, 1, 0, 0], [-2, 2, 0, 0]])
    assert pool("poolkit.avg(2, nodata=0, integer='half_away')", x).tolist() == [[1, 0]]


def test_real_cells_are_never_rounded_to_nodata_in_a_png():
    np.save("x.npy", np.float32([[0.2, 0.3, 0, 0], [-0.1, 0.1, 0, 90]]))
    assert samples("poolkit.avg((1, 2), nodata=0)", "x.npy").tolist() == [[1, 0], [1, 90]]


def test_a_window_of_only_padding_is_a_gap():
    y = pool("poolkit.min(1, 3, 1, rounding='ceil', nodata=-9999)", np.full(4, 7, np.int16))
    assert y.tolist() == [-9999, 7, -9999]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_an_average_of_wide_integers_keeps_its_digits(dtype):
    x = np.full((2, 2), 1_700_000_063, dtype)
    assert_same(pool("poolkit.avg(2)", x), np.float64([[1_700_000_063]]))
    assert pool("poolkit.avg(2, integer='float32')", x).dtype == np.float32


def test_large_cells_have_a_finite_average_and_norm():
    x = np.full((8, 8), 9.96921e36, np.float32)
    assert pool("poolkit.avg(8)", x).item() == pytest.approx(9.96921e36, rel=2e-6)
    y = pool("poolkit.lp(2, p=128)", np.full((2, 2), 255, np.float32))
    assert y.item() == pytest.approx(255 * 4 ** (1 / 128), rel=1e-6)


def test_the_gradient_of_a_cell_that_wins_a_million_windows():
    x = np.zeros((1, 1, 1001, 1001), np.float32)
    x[0, 0, 500, 500] = 1
    np.save("x.npy", x)
    np.save("dy.npy", np.full_like(x, 0.01))
    poolkit("grad", "torch.MaxPool2d(1001, 1, 500)", "x.npy", "dy.npy", "dx.npy")
    assert np.load("dx.npy").max() == pytest.approx(10020.01, rel=1e-5)
