"""Outputs, gradients, types and strides are those of the installed PyTorch, in every layout."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from poolkit.torch import _geometry
from poolkit.torch import functional as P
from torch.testing import assert_close

CALLS = [
    ("max_pool{}d", (1,)),
    ("max_pool{}d", (2, 2, 1)),
    ("max_pool{}d", (3,)),
    ("max_pool{}d_with_indices", (2, 2, 1)),
    ("max_pool{}d_with_indices", (3,)),
    ("avg_pool{}d", (1,)),
    ("avg_pool{}d", (2, 2, 1)),
    ("avg_pool{}d", (3,)),
    *[("lp_pool{}d", (order, size)) for order in (2, math.inf, -math.inf) for size in (1, 3)],
    *[(f"adaptive_{kind}_pool{{}}d", (size,)) for kind in ("max", "avg") for size in (0, 1, 2)],
    ("adaptive_max_pool{}d_with_indices", (1,)),
    ("adaptive_max_pool{}d_with_indices", (2,)),
]


def inputs(axes):
    """Every mix of long axes and axes of one cell, in the usual layouts and some odd ones."""
    planes = {(4, 3, 5)[:axes], (1,) * axes, (1, 4, 3)[:axes], (4, 1, 1)[:axes]}
    for lead, plane in itertools.product([(2, 3), (1, 3), (2, 1), (1, 1), (0, 3)], sorted(planes)):
        shape = (*lead, *plane)
        rank = len(shape)
        orders = [range(rank), (0, *range(2, rank), 1), (1, 0, *range(2, rank))]
        orders += [range(rank)[::-1], (0, *range(rank - 1, 0, -1))]
        for order in orders:
            x = torch.empty_permuted(shape, list(order), dtype=torch.float64).uniform_(0.1, 1)
            yield x
            if lead == (2, 3):
                yield from (x[0], x[:, 1:], x[:, :1], x[:1].expand(shape), x[:, :1].expand(shape))
                yield x[..., ::2]


def long_strides(x):
    return [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1]


def observe(function, x, args, trains):
    x = x.detach().requires_grad_(trains)
    result = function(x, *args)
    tensors = list(result) if isinstance(result, tuple) else [result]
    if trains and x.numel() and tensors[0].numel():
        dy = torch.empty_like(tensors[0])
        dy.copy_(torch.arange(dy.numel()).view(dy.shape).cos())
        (dx,) = torch.autograd.grad(tensors[0], x, dy)
        return tensors, dx
    return tensors, None


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize(("name", "args"), CALLS, ids=str)
def test_every_layout(name, args, axes):
    ours, theirs = (getattr(space, name.format(axes)) for space in (P, F))
    compared = 0
    for x, trains in itertools.product(inputs(axes), (False, True)):
        try:
            expected, expected_dx = observe(theirs, x, args, trains)
        except (RuntimeError, ValueError, IndexError):
            continue
        found, dx = observe(ours, x, args, trains)
        case = f"{tuple(x.shape)} {x.stride()} {trains=}"
        assert [y.stride() for y in found] == [y.stride() for y in expected], case
        assert_close(
            (found, dx), (expected, expected_dx), equal_nan=True, msg=f"{case}\n{{}}".format
        )
        # An Lp gradient's layout comes from elementwise steps, and a mean's may be a broadcast.
        if (
            dx is not None
            and x.dim() == axes + 2
            and "lp" not in name
            and all(expected_dx.stride())
        ):
            assert long_strides(dx) == long_strides(expected_dx), case
        compared += 1
    assert compared > 20


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("window", [1, 2])
def test_unpooling_in_every_layout(axes, window):
    for x in inputs(axes):
        indices = torch.arange(math.prod(x.shape[-axes:])).view(x.shape[-axes:]).expand(x.shape)
        found, expected = (
            getattr(space, f"max_unpool{axes}d")(x, indices, window) for space in (P, F)
        )
        assert_close(found, expected, check_stride=True, msg=f"{x.shape} {x.stride()}\n{{}}".format)


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("dtype", _geometry.DTYPE_NAMES, ids=str)
def test_every_type(dtype, axes):
    x = torch.randint(1, 3, (2, 3, *[4] * axes)).to(dtype)
    compared = 0
    for (name, args), each in itertools.product(CALLS, (x, x.mT.contiguous().mT, x.movedim(-1, 1))):
        ours, theirs = (getattr(space, name.format(axes)) for space in (P, F))
        try:
            expected = theirs(each, *args)
        except RuntimeError:
            continue
        rounding = {"rtol": 0.03, "atol": 0} if x.is_floating_point() else {}
        assert_close(
            ours(each, *args),
            expected,
            check_stride=True,
            msg=f"{name} {args}\n{{}}".format,
            **rounding,
        )
        compared += 1
    assert compared or not x.is_floating_point()
