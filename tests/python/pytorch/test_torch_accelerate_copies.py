"""Copies and pickles of accelerated models, and `restore`."""

import copy
import functools
import pickle
import sys
from pathlib import Path

import pooling_models
import poolkit.torch
import pytest
import torch
import torch.nn.functional as F
from pooling_models import (
    STYLES,
    Holder,
    Inheritor,
    Negated,
    Net,
    saved_and_loaded,
    step,
    traced,
)
from poolkit.torch import accelerate, restore
from torch import nn
from torch.testing import assert_close


@pytest.mark.parametrize("make", [Net, Holder, Negated, traced])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, copy.copy, saved_and_loaded])
def test_a_copy_is_accelerated_too(make, duplicate, x, pytorch_pools):
    model = accelerate(make())
    twin = duplicate(model)
    with pytorch_pools() as ran:
        assert_close(twin(x), model(x))
    assert not ran


def test_a_deep_copy_uses_its_own_weights(x):
    model = accelerate(Net())
    twin = copy.deepcopy(model).requires_grad_(False)
    for parameter in twin.parameters():
        parameter.zero_()
    assert not twin(x).any()
    assert model(x).any()


@pytest.mark.parametrize("duplicate", [copy.copy, nn.Module._replicate_for_data_parallel])
def test_a_shallow_copy_uses_its_own_attributes(duplicate, x):
    twin = duplicate(accelerate(Holder()))
    twin.pool = functools.partial(F.max_pool2d, kernel_size=5)
    assert_close(twin(x), F.max_pool2d(x, 5))


@pytest.mark.parametrize("make", STYLES)
def test_restore_leaves_no_trace(make, x, pytorch_pools):
    def looks(model):
        return [(type(m), set(vars(m)), len(m._forward_hooks)) for m in model.modules()]

    model = make()
    model.register_forward_hook(lambda *_: None)
    before, expected = looks(model), model(x)
    assert restore(accelerate(model)) is model
    assert looks(model) == before
    with pytorch_pools() as ran:
        assert torch.equal(model(x), expected)
    assert ran


def test_a_restored_model_loads_without_poolkit():
    for model in (Net(), Holder(), traced()):
        assert b"poolkit" not in pickle.dumps(restore(saved_and_loaded(accelerate(model))))


def test_restore_keeps_what_pytorch_lacks():
    modules = poolkit.torch.nn
    model = nn.Sequential(
        modules.MinPool2d(2),
        modules.MaxPool2d(3, 1, "same"),
        modules.MaxPool1d(3, 1, (0, 1)),
        modules.AvgPool2d(2, dilation=2),
    )
    classes = [type(module) for module in model]
    assert [type(module) for module in restore(model)] == classes


def test_pickles_of_the_first_release_still_load(x, monkeypatch):
    """These bytes are never to be written again: each later release has to read them."""
    monkeypatch.setitem(sys.modules, "test_torch_accelerate", pooling_models)
    stored = Path(__file__).with_name("modules-0.1.0.pickle").read_bytes()
    maximum, dilated, minimum, dialect, accelerated = pickle.loads(stored)
    functional = poolkit.torch.functional
    assert_close(maximum(x), F.max_pool2d(x, 3, 2, 1))
    assert_close(dilated(x), functional.avg_pool2d(x, 2, 1, "same", dilation=2))
    assert_close(minimum(x), -F.max_pool2d(-x, 2))
    assert_close(dialect(x), functional.pool(x, "tfjs.avgPool(3, 2, 'same')"))
    assert type(accelerated) is Inheritor
    assert_close(accelerated(x), Inheritor()(x))


def test_accelerated_models_of_the_first_release_stay_accelerated(x, monkeypatch, pytorch_pools):
    monkeypatch.setitem(sys.modules, "test_torch_accelerate", pooling_models)
    stored = Path(__file__).with_name("accelerated-0.1.0.pickle").read_bytes()
    for model, make in zip(pickle.loads(stored), (Net, Holder, Negated), strict=True):
        original = make()
        original.load_state_dict(model.state_dict())
        with pytorch_pools() as ran:
            result = step(saved_and_loaded(model), x)
        assert not ran
        assert type(model) is make
        assert_close(result, step(original, x))
