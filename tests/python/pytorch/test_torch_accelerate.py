"""`accelerate` finds the pooling however it is written, and changes nothing else."""

import copy
import gc
import inspect
import subprocess
import sys
import weakref

import pooling_models
import pytest
import torch
import torch.nn.functional as F
from pooling_models import (
    STYLES,
    Counter,
    Holder,
    Net,
    Spellings,
    helper,
    step,
)
from poolkit.torch import accelerate
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


@pytest.mark.parametrize("make", STYLES)
def test_every_style_of_call_is_found(make, x, pytorch_pools):
    model = make()
    untouched = copy.deepcopy(model)
    assert accelerate(accelerate(model)) is model
    with pytorch_pools() as ran:
        result = step(model, x)
    assert not ran
    with pytorch_pools() as ran:
        assert_close(result, step(untouched, x))
    assert ran, "another model of the class must still use PyTorch"


def test_a_users_class_is_neither_subclassed_nor_changed(x):
    registry = []

    class Registered(nn.Module):
        def __init_subclass__(cls):
            registry.append(cls)

    class Down(Registered):
        def forward(self, x):
            return F.max_pool2d(x, 2)

    members = dict(vars(Down))
    assert type(accelerate(Down())) is Down
    assert (registry, dict(vars(Down))) == ([Down], members)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_inside_and_around_a_module(reentrant, x):
    class Checkpointed(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = Net()

        def forward(self, x):
            x = checkpoint(lambda x: F.max_pool2d(x, 2, 1).square(), x, use_reentrant=reentrant)
            return F.max_pool2d(checkpoint(self.net, x, use_reentrant=reentrant), 2)

    model, gradients = Checkpointed(), []
    for each in (model, accelerate(copy.deepcopy(model))):
        x.grad = None
        each(x).sum().backward()
        gradients.append(x.grad)
    assert_close(*gradients)


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_attention_keeps_its_fused_path():
    """It gives zeros at padded places, and the ordinary path does not."""

    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.TransformerEncoder(
                nn.TransformerEncoderLayer(4, 2, batch_first=True), 1
            )

        def forward(self, x):
            padding = torch.arange(5).expand(2, 5) >= torch.tensor([[3], [5]])
            return F.adaptive_avg_pool1d(self.layers(x, src_key_padding_mask=padding).mT, 1)

    model, x = Encoder().eval(), torch.rand(2, 5, 4)
    with torch.no_grad():
        assert_close(model(x), accelerate(model)(x))


def test_tensor_arguments_keep_their_gradients(x, compile_graph):
    class Generalized(nn.Module):
        def __init__(self):
            super().__init__()
            self.order = nn.Parameter(torch.tensor(3.0))
            self.orders = nn.Parameter(torch.tensor([2.0, 3.0, 4.0]).view(3, 1, 1))

        def forward(self, x):
            return F.lp_pool2d(x, self.order, 2) + F.lp_pool2d(
                x, norm_type=self.orders, kernel_size=2
            )

    expected, model = step(Generalized(), x), accelerate(Generalized())
    assert_close(step(model, x), expected)
    assert_close(step(compile_graph(model), x), expected)


def test_an_out_argument_is_filled(x):
    class Filling(nn.Module):
        def forward(self, x, out):
            return F.avg_pool2d(x, 2, out=out)

    out = torch.zeros(2, 3, 5, 5)
    accelerate(Filling())(x.detach(), out)
    assert_close(out, F.avg_pool2d(x, 2))


def test_the_model_looks_the_same(x):
    model, seen = Net(), []
    for module in (model, model.pool):
        module.register_forward_hook(lambda module, args, y: seen.append(module))
    before = repr(model), list(model.state_dict()), inspect.signature(model.forward)
    accelerate(model)
    assert (repr(model), list(model.state_dict()), inspect.signature(model.forward)) == before
    assert isinstance(model, Net)
    assert_close(model.train()(x), 2 * model.eval()(x))
    assert seen == [model.pool, model] * 2
    model.pool.stride = 1
    assert model(x).shape[-1] == 6


def test_a_model_that_does_not_pool_is_left_alone():
    model = nn.Sequential(nn.Upsample(4), nn.TransformerEncoderLayer(4, 2, 4), nn.LSTM(4, 4))
    classes = [type(module) for module in model.modules()]
    assert [type(module) for module in accelerate(model).modules()] == classes


def test_no_reference_cycle_keeps_the_weights_alive():
    gc.disable()
    try:
        model = weakref.ref(accelerate(Net()))
        assert model() is None
    finally:
        gc.enable()


def test_globals_stay_live(x, monkeypatch):
    model, counter = accelerate(Spellings()), accelerate(Counter())
    y, calls = model(x), pooling_models.CALLS
    monkeypatch.setattr(pooling_models, "SCALE", 3.0)
    assert_close(model(x), 3 * y)
    counter(x)
    assert calls + 1 == pooling_models.CALLS


def test_a_model_with_only_pooling_modules_runs_under_no_mode(x):
    model, modes = accelerate(nn.Sequential(nn.ReLU(), nn.MaxPool2d(2))), []
    model[0].register_forward_hook(lambda *_: modes.append(torch._C._len_torch_function_stack()))
    model(x)
    assert modes == [0]


class Outer(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = Net()

    def forward(self, x):
        return F.max_pool2d(self.net(x), 2)


def interrupted(model, layer, x):
    """Gives the exception, whose traceback keeps the call's frames alive as a notebook does."""

    @torch.compiler.disable
    def interrupt(*_):
        raise KeyboardInterrupt

    with layer.register_forward_hook(interrupt), pytest.raises(KeyboardInterrupt) as caught:
        model(x)
    return caught


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])  # written in Python, and built in
def test_an_interrupted_call_affects_nothing_else(name, compiled, x, compile_graph):
    model = accelerate(Outer())
    run = compile_graph(model, fullgraph=False) if compiled else model
    caught = interrupted(run, model.net.conv, x)
    y = getattr(F, name)(x, 2)
    assert torch._C._len_torch_function_stack() == 0
    assert "Pool2D" in y.grad_fn.name()
    assert caught.traceback and sys.getprofile() is None


def test_an_interrupted_call_leaves_a_profiler_in_place(x):
    def profiler(*_):
        pass

    model = accelerate(Outer())
    interrupted(model, model.net.conv, x)
    sys.setprofile(profiler)
    try:
        assert "Pool2D" in F.max_pool2d(x, 2).grad_fn.name()
        assert sys.getprofile() is profiler
        model(x)
        assert torch._C._len_torch_function_stack() == 0
    finally:
        sys.setprofile(None)


def test_nested_modules_run_under_one_mode(x, pytorch_pools):
    model, modes = accelerate(Outer()), []
    model.net.conv.register_forward_hook(
        lambda *_: modes.append(torch._C._len_torch_function_stack())
    )
    with pytorch_pools() as ran:
        model(x)
    assert (modes, ran) == ([1], set())


def test_an_error_leaves_no_mode_behind():
    with pytest.raises(RuntimeError):
        accelerate(Holder())(torch.rand(1, 1, 1, 1))
    assert torch._C._len_torch_function_stack() == 0


def test_only_a_module_can_be_accelerated():
    with pytest.raises(TypeError, match="function"):
        accelerate(helper)


WITHOUT_A_PRIVATE_NAME = """
import torch, torch.nn.functional as F, torch._dynamo
del {}
import poolkit.torch

class Net(torch.nn.MaxPool2d):
    def forward(self, x):
        return poolkit.torch.functional.min_pool2d(super().forward(x), 2)

x = torch.rand(1, 2, 8, 8, requires_grad=True)
y = poolkit.torch.accelerate(torch.nn.Sequential(torch.nn.AvgPool2d(1), Net(2)))(x)
assert torch.equal(y, -F.max_pool2d(-F.max_pool2d(x, 2), 2))
y.sum().backward()
assert x.grad.sum() == y.numel()
"""


@pytest.mark.parametrize(
    "name", ["torch._C._dispatch_keys", "torch._C._functorch.is_gradtrackingtensor"]
)
def test_without_a_private_name_pytorch_does_the_work(name):
    subprocess.run([sys.executable, "-c", WITHOUT_A_PRIVATE_NAME.format(name)], check=True)
