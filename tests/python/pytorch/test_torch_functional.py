"""The functions and modules against PyTorch's own."""

import inspect
import math
import subprocess
import sys

import numpy as np
import poolkit
import pytest
import torch
import torch.nn.functional as F
from poolkit.torch import functional as P
from poolkit.torch import nn as pnn
from torch.testing import assert_close

CALLS = [
    ("max_pool", (2,), {}),
    ("max_pool", (3, 2, 1), {"ceil_mode": True}),
    ("max_pool", (3, 1, 1, 2), {}),
    ("avg_pool", (2,), {}),
    ("avg_pool", (3, 2, 1, True), {}),
    ("avg_pool", (3, 1, 1), {"count_include_pad": False}),
    ("lp_pool", (2, 3, 2), {}),
    ("lp_pool", (3.0, 2), {"ceil_mode": True}),
    ("lp_pool", (math.inf, 2), {}),
    ("adaptive_max_pool", (3,), {}),
    ("adaptive_max_pool", (1,), {}),
    ("adaptive_avg_pool", (1,), {}),
    ("adaptive_avg_pool", (4,), {}),
    ("adaptive_avg_pool", (11,), {}),
]
each_call = pytest.mark.parametrize(("name", "args", "kwargs"), CALLS)
each_rank = pytest.mark.parametrize("axes", [1, 2, 3])


def sample(axes, layout="first", dtype=torch.float32):
    x = (torch.rand(2, 5, *(9, 8, 7)[:axes]) + 0.1).to(dtype)
    return {
        "first": x,
        "last": x.movedim(1, -1).contiguous().movedim(-1, 1),
        "unbatched": x[0],
        "sliced": x[:, 1:4, 1:],
        "expanded": x[:1].expand_as(x),
    }[layout]


def with_gradient(function, x):
    x = x.detach().requires_grad_()
    y = function(x)
    dy = torch.arange(y.numel()).view(y.shape).to(y.dtype).cos()
    return y, torch.autograd.grad(y, x, dy)[0]


@each_call
@each_rank
@pytest.mark.parametrize("layout", ["first", "last", "unbatched", "sliced", "expanded"])
def test_values_and_gradients_match(name, args, kwargs, axes, layout):
    ours, theirs = (getattr(space, f"{name}{axes}d") for space in (P, F))
    x = sample(axes, layout)
    assert_close(ours(x, *args, **kwargs), theirs(x, *args, **kwargs))
    assert_close(
        with_gradient(lambda x: ours(x, *args, **kwargs), x),
        with_gradient(lambda x: theirs(x, *args, **kwargs), x),
        equal_nan=True,  # an infinite norm's gradient, before PyTorch 2.13
    )


@each_rank
def test_poolkit_does_the_work(axes, pytorch_pools):
    # Older releases take no infinite norm, and poolkit leaves what they do instead to them.
    calls = [call for call in CALLS if math.inf not in call[1] or torch.__version__ >= "2.13"]
    with pytorch_pools() as ran:
        for name, args, kwargs in calls:
            function = getattr(P, f"{name}{axes}d")
            function(sample(axes), *args, **kwargs)
            with_gradient(lambda x: function(x, *args, **kwargs), sample(axes))  # noqa: B023
    assert not ran


@each_call
@each_rank
def test_modules_match(name, args, kwargs, axes):
    title = name.title().replace("_", "").replace("Lp", "LP") + f"{axes}d"
    ours, theirs = (getattr(space, title)(*args, **kwargs) for space in (pnn, torch.nn))
    assert isinstance(ours, type(theirs))
    assert repr(ours) == repr(theirs)
    x = sample(axes)
    assert_close(ours(x), theirs(x))


def test_signatures_are_pytorchs():
    def positional(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind != p.KEYWORD_ONLY]

    for name in set(pnn.__all__) & set(dir(torch.nn)):
        assert positional(getattr(pnn, name)) == positional(getattr(torch.nn, name)), name
    for name in set(P.__all__) & set(dir(F)):
        theirs = getattr(F, f"_{name}", getattr(F, name))
        if inspect.isfunction(theirs):
            assert positional(getattr(P, name)) == positional(theirs), name


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64, torch.int64])
def test_types(dtype):
    x = (100 * torch.randn(2, 3, 8, 8)).to(dtype)
    assert_close(P.max_pool2d(x, 3, 2), F.max_pool2d(x, 3, 2))
    assert_close(P.avg_pool2d(x, 3, 2), F.avg_pool2d(x, 3, 2))


@pytest.mark.parametrize("order", [1, 2, 3, 4, 1.5, 0.5, -1, -2, np.float32(2), torch.tensor(2)])
@pytest.mark.parametrize("cells", [(0, 3), (-2, 3)], ids=["rectified", "signed"])
def test_norms_of_zeros_and_negative_cells(order, cells):
    x = torch.randint(*cells, (2, 3, 16, 16)).double()
    assert_close(
        with_gradient(lambda x: P.lp_pool2d(x, order, 2), x),
        with_gradient(lambda x: F.lp_pool2d(x, order, 2), x),
        equal_nan=True,
    )


def test_a_norm_of_integers_is_truncated_as_in_pytorch():
    x = torch.randint(9, (1, 2, 6, 6))
    assert_close(P.lp_pool2d(x, 2, 2), F.lp_pool2d(x, 2, 2))


def test_a_subclass_sees_pytorchs_function():
    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    seen = []
    P.max_pool2d(sample(2).as_subclass(Watched), 2)
    assert F.max_pool2d in seen


def test_a_mask_can_be_pooled():
    mask = torch.rand(1, 1, 8, 8) > 0.8
    assert_close(P.max_pool2d(mask, 3, 1, 1), F.max_pool2d(mask.float(), 3, 1, 1).bool())


@each_rank
@pytest.mark.parametrize("layout", ["first", "last", "unbatched"])
def test_indices_and_unpooling(axes, layout):
    def round_trip(space, x):
        y, indices = getattr(space, f"max_pool{axes}d")(x, 2, return_indices=True)
        return getattr(space, f"max_unpool{axes}d")(y, indices, 2, output_size=x.shape[-axes:])

    x = sample(axes, layout)
    for name in (f"max_pool{axes}d_with_indices", f"adaptive_max_pool{axes}d_with_indices"):
        assert_close(getattr(P, name)(x, 3), getattr(F, name)(x, 3))
    expected = with_gradient(lambda x: round_trip(F, x), x)
    assert_close(with_gradient(lambda x: round_trip(P, x), x), expected)


@pytest.mark.parametrize("padding", ["same", ((0, 1), (1, 0))])
def test_unpooling_takes_the_pools_padding(padding):
    x = torch.rand(1, 2, 7, 7)
    y, indices = pnn.MaxPool2d(2, padding=padding, return_indices=True)(x)
    back = pnn.MaxUnpool2d(2, padding=padding)(y, indices, x.shape)
    assert_close(back, x * (back != 0))
    assert back.count_nonzero() == y.numel()


def test_ties_and_nan_go_as_in_pytorch():
    x = torch.randint(3, (2, 3, 9, 9)).float()
    x[0, 0, 2:4, 2] = math.nan
    x[1, 1] = -math.inf
    assert_close(
        with_gradient(lambda x: P.max_pool2d(x, 3, 2, 1), x),
        with_gradient(lambda x: F.max_pool2d(x, 3, 2, 1), x),
        equal_nan=True,
    )


@each_rank
def test_min_pool_mirrors_max_pool(axes):
    x, theirs = sample(axes), getattr(F, f"max_pool{axes}d")
    ours = getattr(pnn, f"MinPool{axes}d")(3, 2, 1, ceil_mode=True)
    expected = with_gradient(lambda x: -theirs(-x, 3, 2, 1, ceil_mode=True), x)
    assert_close(with_gradient(ours, x), expected)


@pytest.mark.parametrize(
    ("padding", "sides"),
    [("same", (0, 1, 1, 1)), ("valid", (0, 0, 0, 0)), ([(2, 0), 1], (1, 1, 2, 0))],
)
def test_uneven_padding_equals_a_padded_copy(padding, sides):
    x = sample(2)
    maxima = F.max_pool2d(F.pad(x, sides, value=-math.inf), 3, 2)
    averages = F.avg_pool2d(F.pad(x, sides), 3, 2)
    share = F.avg_pool2d(F.pad(torch.ones_like(x), sides), 3, 2)
    assert_close(pnn.MaxPool2d(3, 2, padding)(x), maxima)
    assert_close(pnn.AvgPool2d(3, 2, padding)(x), averages)
    assert_close(pnn.AvgPool2d(3, 2, padding, count_include_pad=False)(x), averages / share)


@pytest.mark.parametrize(("padding", "sides"), [("same", (1, 1)), ((2, 0), (2, 0))])
def test_uneven_padding_of_one_axis(padding, sides):
    x = sample(1)
    assert_close(pnn.AvgPool1d(3, 1, padding)(x), F.avg_pool1d(F.pad(x, sides), 3, 1))


def test_a_dilated_average_is_a_dilated_convolution():
    x, weight = sample(2), torch.full((5, 1, 3, 3), 1 / 9)
    assert_close(
        with_gradient(pnn.AvgPool2d(3, 1, 2, dilation=2), x),
        with_gradient(lambda x: F.conv2d(x, weight, None, 1, 2, 2, groups=5), x),
    )


def test_pool_runs_a_dialect_and_keeps_a_permuted_layout():
    x = sample(2)
    y = pnn.Pool("tfjs.avgPool(3, 1, 'same')")(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
    assert_close(y, F.avg_pool2d(x, 3, 1, 1, count_include_pad=False))
    assert y.is_contiguous()
    with pytest.raises(poolkit.Error):
        pnn.Pool("tfjs.averagePool(3)")


@pytest.mark.parametrize(
    "size", [[3, 2], (3,), torch.Size([3, 2]), np.int64(3), (np.int32(3), 2), torch.tensor(3)]
)
def test_sizes_may_be_spelled_in_any_usual_way(size, pytorch_pools):
    x = sample(2)
    with pytorch_pools() as ran:
        y = P.max_pool2d(x, size, [])
    assert not ran
    assert_close(y, F.max_pool2d(x, size, []))


def test_empty_batches_and_kept_sizes():
    x = torch.rand(0, 3, 8, 8)
    assert_close(
        with_gradient(lambda x: P.max_pool2d(x, 2), x),
        with_gradient(lambda x: F.max_pool2d(x, 2), x),
    )
    x = sample(2)
    assert_close(P.adaptive_avg_pool2d(x, (None, 3)), F.adaptive_avg_pool2d(x, (None, 3)))


def test_a_lazily_negated_view_is_read_as_negated():
    x = torch.randn(1, 2, 6, 6, dtype=torch.complex64).conj().imag
    assert_close(P.max_pool2d(x, 2), F.max_pool2d(x, 2))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: P.max_pool2d(x, 20),
        lambda x: P.max_pool2d(x, 2, padding=2),
        lambda x: P.max_pool2d(x[0, 0], 2),
        lambda x: P.min_pool2d(x, (2, 2, 2)),
        lambda x: P.avg_pool2d(x.cfloat(), 2, dilation=2),
        lambda x: P.avg_pool2d(x, 2, padding="full"),
        lambda x: P.avg_pool2d(x, 2, padding=[(1, 1, 1), 0]),
        lambda x: P.max_unpool2d(x, torch.full(x.shape, 10**6), 2),
        lambda x: P.max_unpool2d(x, torch.zeros(x.shape, dtype=torch.int32), 2),
        lambda x: P.max_unpool2d(x, torch.zeros(1, dtype=torch.int64), 2),
        lambda x: P.max_unpool2d(x, x.long(), 2, output_size=(99, 99)),
    ],
)
def test_a_refusal_is_both_librarys_error(call):
    with pytest.raises(poolkit.Error) as refusal:
        call(sample(2))
    assert isinstance(refusal.value, RuntimeError)


def test_without_pytorch_the_message_names_the_extra():
    script = "import sys; sys.modules['torch'] = None; import poolkit.torch"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "poolkit[torch]" in result.stderr
