"""What PyTorch runs faster is left to it, by a rule that gives each call the same answer."""

import copy
import pickle

import poolkit.torch
import pytest
import torch
import torch.nn.functional as F
from poolkit.torch import accelerate
from poolkit.torch import functional as P
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

TINY, SMALL, LARGE = (1, 8, 6, 6), (1, 64, 16, 16), (2, 64, 56, 56)


@pytest.fixture(autouse=True)
def kernels_at_every_size():
    """Replaces the fixture that turns the rule off."""


def sample(shape, last=False):
    x = torch.rand(shape)
    return (x.movedim(1, -1).contiguous().movedim(-1, 1) if last else x).requires_grad_()


def is_poolkits(y):
    return (y[0] if isinstance(y, tuple) else y).grad_fn.name() == "PoolingBackward"


class Calls(nn.Module):
    def __init__(self, steps=0):
        super().__init__()
        self.steps, self.modes = steps, []

    def forward(self, x):
        self.modes.append(torch._C._len_torch_function_stack())
        for _ in range(self.steps):
            x = x.view_as(x)
        return F.avg_pool2d(x, 2)


@pytest.mark.parametrize(
    ("layer", "shape", "last", "gains"),
    [
        (nn.MaxPool2d(2), TINY, False, False),
        (nn.MaxPool2d(2), SMALL, False, False),
        (nn.MaxPool2d(2), LARGE, False, True),
        (nn.MaxPool2d(2), LARGE, True, False),
        (nn.MaxPool2d([9, 9], 1, 4), SMALL, False, True),
        (nn.AvgPool2d(3, 1, 1), LARGE, True, True),
        (nn.AdaptiveAvgPool2d(56), LARGE, False, False),
        (nn.LPPool2d(2, 2), TINY, False, True),
    ],
    ids=str,
)
def test_size_layout_and_kind_decide(layer, shape, last, gains):
    x, ours = sample(shape, last), accelerate(copy.deepcopy(layer))
    assert [is_poolkits(ours(x)) for _ in range(2)] == [gains, gains]


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("MaxPool", (3, 2, 1, 1, False, True)),
        ("MaxPool", (2, 1, 0, 2, True)),
        ("AvgPool", (3, 2, 1)),
        ("AvgPool", (3, 2, 1, True, False)),
        ("AdaptiveAvgPool", (1,)),
        ("AdaptiveAvgPool", (4,)),
        ("AdaptiveMaxPool", (4,)),
        ("AdaptiveMaxPool", (4, True)),
    ],
    ids=str,
)
def test_a_layer_left_to_pytorch_is_unchanged(name, args, axes):
    layer = getattr(nn, f"{name}{axes}d")(*args)
    made = getattr(poolkit.torch.nn, f"{name}{axes}d")(*args)
    for last in (False, True):
        x = sample((2, 3, *[6] * axes), last)
        for ours in (accelerate(copy.deepcopy(layer)), made):
            assert not is_poolkits(ours(x))
            assert_close(ours(x), layer(x), rtol=0, atol=0, check_stride=True)


@pytest.mark.parametrize("size", [(None, 2), [3, 2], (3, 2)])
def test_output_sizes_in_any_spelling(size):
    x = sample(TINY)
    for layer in (nn.AdaptiveAvgPool2d(size), nn.AdaptiveMaxPool2d(size)):
        assert torch.equal(accelerate(copy.deepcopy(layer))(x), layer(x))


@pytest.mark.filterwarnings("ignore:.*quantized tensor creation")
@pytest.mark.parametrize("shape", [TINY, LARGE])
def test_other_tensors_are_unchanged(shape):
    x = torch.rand(shape)
    for other in (x.to("meta"), torch.quantize_per_tensor(x, 0.01, 3, torch.quint8), x.to_mkldnn()):
        for layer in (nn.MaxPool2d(2), Calls()):
            y = accelerate(layer)(other)
            assert (y.dtype, y.device, y.layout) == (other.dtype, other.device, other.layout)


def test_a_module_follows_its_attributes_and_pickles_no_choice():
    x, layer = sample(TINY), accelerate(nn.AvgPool2d(2))
    stored = pickle.dumps(layer)
    layer(x)
    assert pickle.dumps(layer) == stored
    twin = copy.copy(layer)
    layer.divisor_override = 1
    assert_close(layer(x), 4 * twin(x))
    layer.padding = "same"
    assert is_poolkits(layer(x))


def test_a_call_that_names_poolkit_is_left_to_pytorch_only_in_training():
    assert not is_poolkits(P.avg_pool2d(sample(TINY), 2))
    assert is_poolkits(P.pool(sample(TINY), "torch.AvgPool2d(2)"))
    huge = torch.full(TINY, 3e38)
    assert P.avg_pool2d(huge, 2).isfinite().all()
    assert poolkit.torch.nn.AvgPool2d(2)(huge).isfinite().all()


@pytest.mark.parametrize(
    ("steps", "shape", "gains"), [(0, TINY, False), (0, LARGE, True), (2000, LARGE, False)]
)
def test_the_mode_stays_on_only_where_it_pays(steps, shape, gains):
    model, x = accelerate(Calls(steps)), sample(shape)
    first, second = model(x), model(x)
    assert model.modes == [1, gains]
    assert is_poolkits(first) == is_poolkits(second) == gains
    assert torch.equal(first, second)


def test_submodules_after_the_pooling_count_against_the_mode():
    class Stem(nn.Sequential):
        def forward(self, x):
            return super().forward(F.max_pool2d(x, 2))

    for depth, gains in [(1, True), (1000, False)]:
        model = accelerate(Stem(*[nn.Identity() for _ in range(depth)]))
        assert is_poolkits(model(sample(LARGE))) == gains


def test_a_small_input_does_not_decide_for_a_large_one():
    model = accelerate(Calls())
    assert [is_poolkits(model(sample(shape))) for shape in (TINY, LARGE) * 2] == [False, True] * 2


@pytest.mark.parametrize("shape", [TINY, SMALL, LARGE])
def test_a_checkpoint_is_recomputed_with_the_same_choices(shape):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = nn.Sequential(nn.MaxPool2d(3, 1, 1), Calls(), nn.MaxPool2d(2, 1))

        def forward(self, x):
            return F.max_pool2d(checkpoint(self.inner, x, use_reentrant=False), 2)

    x, ours = sample(shape), accelerate(Model())
    expected = torch.autograd.grad(Model()(x).sum(), x)
    for _ in range(2):
        assert_close(torch.autograd.grad(ours(x).sum(), x), expected)
