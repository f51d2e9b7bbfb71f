"""PyTorch's operators give what the kernels give. Other devices and higher derivatives need it."""

import functools
import itertools
import json
import math
from pathlib import Path

import poolkit
import pytest
import torch
from poolkit import _core
from poolkit.torch import _decompose, _geometry
from poolkit.torch import functional as P
from torch.testing import assert_close


def decomposed(x, layer):
    return _decompose.pool(x, _geometry.Geometry.of(layer, x))


def assert_decomposition_matches(x, layer, **tolerance):
    x = x.detach().requires_grad_(x.is_floating_point())
    ours, composed = P.pool(x, layer), decomposed(x, layer)
    same = functools.partial(
        assert_close, equal_nan=True, msg=f"{layer} {x.dtype} {x.shape}\n{{}}".format
    )
    same(composed, ours, **tolerance)
    if x.requires_grad:
        dy = torch.rand_like(ours)
        loose = {"atol": 0.02, "rtol": 0.02} if x.element_size() == 2 else {}
        same(*(torch.autograd.grad(y, x, dy) for y in (composed, ours)), **loose)
    geometry = _geometry.Geometry.of(layer, x)
    if geometry.rules.is_extreme:
        same(_decompose.indices(x, geometry), torch.ops.poolkit.pool_with_indices(x, layer)[1])


def recorded_problems():
    for path in sorted((Path(__file__).parents[2] / "cases").glob("*.jsonl")):
        cases = [json.loads(line) for line in path.read_text().splitlines()]
        usable = [c for c in cases if "y" in c and 0 < math.prod(c["x"]["shape"]) < 5000]
        spread = usable[:: 1 + len(usable) // 150]
        yield pytest.param(
            [(c["layer"], c["dtype"], c["x"]["shape"]) for c in spread], id=path.stem
        )
    neutral = [
        "poolkit.avg(3, 2, 1, nan='gap')",
        "poolkit.avg(3, 2, 1, nodata=1, divisor='padded')",
        "poolkit.max(2, nodata=1)",
        "poolkit.min(2, 1, 3, nan='gap')",
        "poolkit.sum(3, 1, -1)",
        "poolkit.max(2, 1, 'same', pad_value=0)",
        "poolkit.min(2, 1, [[2, -1], [1, 1]], pad_value=0, ties='shared', nodata=1)",
        "poolkit.max(3, 2, 1, nodata=1, min_count=4)",
        "poolkit.avg(2, axes=(1, 3), pad='same', min_count=3)",
        "poolkit.lp(2, p=inf)",
        "poolkit.lp(2, p=3, mean=True)",
        "onnx.MaxPool(kernel_shape=[2, 3], storage_order=1)",
    ]
    problems = [(n, dtype, (2, 3, 6, 5)) for n in neutral for dtype in ("float32", "int8")]
    for dtype, quantization in [("float32", ""), ("int8", ", scale=2, zero_point=-1")]:
        layer = f"tflite.MaxPool2D(2, 2, 1, 1, 'SAME', 'RELU6'{quantization})"
        problems.append((layer, dtype, (2, 3, 6, 5)))
    yield pytest.param(problems, id="neutral")


@pytest.mark.parametrize("problems", list(recorded_problems()))
def test_every_dialect(problems):
    assert problems
    for layer, dtype, shape in problems:
        x = torch.randint(0 if "u" in dtype else -3, 4, shape).to(getattr(torch, dtype))
        is_float = x.is_floating_point()
        geometry = _geometry.Geometry.of(layer, x)
        if is_float and geometry.rules.nan != _core.NAN_PROPAGATE:
            x[torch.rand(shape) < 0.3] = math.nan
        if geometry.rules.reduction == _core.LP:
            x = x.abs() + 1
        assert_decomposition_matches(x, layer)


@pytest.mark.parametrize("reduction", ["max", "min", "avg", "sum", "lp"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int8, torch.int64], ids=str)
def test_gaps_with_clamps_and_empty_windows(reduction, dtype):
    """Small numbers make results that equal nodata or a bound common, and sums exact."""
    options = itertools.product(
        ["nodata=0", "nodata=2", "nodata=-1", "nan='gap'", "nan='skip'"],
        [None, (-1, 2), (0, 2.5)],
        ["", ", empty='zero'", ", pad_value=0", ", pad_value=0, empty='zero'"],
        {
            "avg": [
                f", integer='{rule}'" for rule in ("float", "truncate", "half_even", "half_away")
            ],
            "lp": [", p=1", ", p=inf", ", p=-inf", ", p=1, mean=True"],
        }.get(reduction, [""]),
    )
    for gaps, clamp, padding, own in options:
        x = torch.randint(-3, 4, (8, 12)).to(dtype)
        if x.is_floating_point():
            x[torch.rand(x.shape) < 0.2] = math.nan
        layer = f"poolkit.{reduction}([2], 1, 3, {gaps}, clamp={clamp}{padding}{own})"
        assert_decomposition_matches(x, layer, rtol=0, atol=0)


FILL, GREATEST = -(2**63) + 2, 2**63 - 1
RIGHT_NUMBERS = [
    (f"min(2, nodata={FILL})", "int64", [FILL, FILL + 1, FILL, FILL], [FILL + 1, FILL]),
    (f"sum(2, nodata={FILL})", "int64", [FILL, 7], [7]),
    (f"max(1, clamp=(None, {GREATEST - 1}))", "int64", [GREATEST, 1], [GREATEST - 1, 1]),
    ("max(2, nodata=16777216)", "int32", [16777217, 16777216], [16777217]),
    ("avg(2, nodata=0, integer='half_away')", "int16", [-1, 1, 0, 0], [1, 0]),
    ("avg(2, nodata=0)", "float32", [-1, 1], [2.0**-149]),
    ("avg(2, nodata=2)", "float32", [1, 3], [2 - 2.0**-23]),
    ("max(1, nodata=6, clamp=(0, 6))", "uint8", [9, 6], [5, 6]),
    ("min(1, 3, 1, rounding='ceil', nodata=-9999)", "int16", [7] * 4, [-9999, 7, -9999]),
    ("avg(2)", "int32", [1_700_000_063] * 2, [1_700_000_063]),
    ("avg(2)", "int64", [GREATEST] * 2, [2.0**63]),
    ("avg(2, integer='half_even')", "int64", [GREATEST, GREATEST - 1], [GREATEST - 1]),
    ("avg(2, integer='truncate')", "int64", [FILL, FILL + 1], [FILL + 1]),
    ("avg(2)", "float32", [2.0**127] * 2, [2.0**127]),
    ("avg(2)", "float64", [2.0**1023] * 2, [2.0**1023]),
]
each_way = pytest.mark.parametrize("pool", [P.pool, decomposed], ids=["kernels", "decomposed"])


@each_way
@pytest.mark.parametrize(("layer", "dtype", "cells", "expected"), RIGHT_NUMBERS)
def test_extreme_values_are_exact(pool, layer, dtype, cells, expected):
    x = torch.tensor(cells, dtype=getattr(torch, dtype))
    assert pool(x, f"poolkit.{layer}").tolist() == expected


@each_way
@pytest.mark.parametrize(
    ("order", "cell", "dtype"),
    [
        (128, 255, torch.float32),
        (2, 1e-30, torch.float32),
        (2, 1e200, torch.float64),
        (3, 1e-200, torch.float64),
        (-200, 1e3, torch.float64),
    ],
)
def test_a_norm_neither_overflows_nor_vanishes(pool, order, cell, dtype):
    x = torch.full((4,), cell, dtype=dtype, requires_grad=True)
    y = pool(x, f"poolkit.lp(4, p={order})")
    assert y.item() == pytest.approx(cell * 4 ** (1 / order), rel=1e-6, abs=0)
    assert_close(torch.autograd.grad(y, x)[0], torch.full_like(x, 4 ** (1 / order) / 4))


@pytest.mark.parametrize("options", ["nodata=5", "nodata=-5", "nan='gap'", "clamp=(0.2, 0.8)"])
@pytest.mark.parametrize("reduction", ["max", "min", "avg", "lp"])
def test_second_derivatives_with_gaps_and_clamps(reduction, options):
    x = torch.rand(3, 12, dtype=torch.float64, requires_grad=True)
    layer = f"poolkit.{reduction}([2], 1, 2, {options})"
    assert torch.autograd.gradgradcheck(lambda x: P.pool(x, layer).nan_to_num(0, 0, 0), x)


@pytest.mark.parametrize("channels", [3, 4])
def test_planes_that_look_like_pictures_are_pooled(channels):
    x = torch.rand(2, 8, 8, channels)
    with pytest.raises(poolkit.Error, match="axes"):
        P.pool(x, "poolkit.min(2)")
    assert_close(P.min_pool2d(x, 2), -P.max_pool2d(-x, 2))
    y, indices = P.max_pool2d(x, 1, padding="same", return_indices=True)
    assert_close(P.max_unpool2d(y, indices, 1), x)
