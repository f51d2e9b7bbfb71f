"""`accelerate` finds the pooling however it is written, and changes nothing else."""

import copy
import functools
import gc
import inspect
import io
import pickle
import sys
import weakref
from pathlib import Path

import poolkit.torch
import pytest
import torch
import torch.nn.functional as F
from poolkit.torch import accelerate
from torch import nn
from torch.nn.functional import avg_pool2d as imported_pool
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

SCALE = 1.0
CALLS = 0
POOLS = {"max": F.max_pool2d}


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3)
        self.pool = nn.MaxPool2d(2)

    def forward(self, x):
        x = F.avg_pool2d(self.pool(self.conv(x)), 2, 1)
        return x * 2 if self.training else x


def helper(x):
    return torch.max_pool2d(x, 2)


class Spellings(nn.Module):
    def forward(self, x):
        pooled = [nn.functional.max_pool2d(x, size) for size in (2, 2)]
        by_name = getattr(F, "lp_pool2d")(x, 2, 2)  # noqa: B009
        return SCALE * (sum(pooled) + by_name + imported_pool(x, 2) + helper(x) + self.rest(x))

    @staticmethod
    def rest(x):
        return checkpoint(lambda x: F.adaptive_avg_pool2d(x, 1), x, use_reentrant=False)


class Holder(nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = functools.partial(F.avg_pool2d, kernel_size=2)

    def forward(self, x):
        return self.pool(x)


class Table(nn.Module):
    def forward(self, x):
        return POOLS["max"](x, 2)


class Decorated(nn.Module):
    @torch.enable_grad()
    def forward(self, x):
        return F.max_pool2d(x, 2)


class Importer(nn.Module):
    def forward(self, x):
        from torch.nn.functional import max_pool2d

        return max_pool2d(x, 2)


class Counter(nn.Module):
    def forward(self, x):
        global CALLS
        CALLS += 1
        return F.max_pool2d(x, 2)


class Negated(nn.MaxPool2d):
    def __init__(self):
        super().__init__(2)

    def forward(self, x):
        return -super().forward(-x)


class Inheritor(nn.AvgPool2d):
    def __init__(self):
        super().__init__(3, 1, 1)


def traced():
    return torch.fx.symbolic_trace(Net())


STYLES = [Net, Spellings, Holder, Table, Decorated, Importer, Counter, Negated, Inheritor, traced]


@pytest.fixture
def x():
    return torch.rand(2, 3, 10, 10, requires_grad=True)


def step(model, x):
    y = model(x)
    return y, torch.autograd.grad(y.square().sum(), [x, *model.parameters()])


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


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


@pytest.mark.parametrize("make", [Net, Holder, Negated])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, copy.copy, saved_and_loaded])
def test_a_copy_is_accelerated_too(make, duplicate, x, pytorch_pools):
    model = accelerate(make())
    twin = duplicate(model)
    with pytorch_pools() as ran:
        assert_close(twin(x), model(x))
    assert not ran
    assert type(twin) is type(model)


def test_a_deep_copy_uses_its_own_weights(x):
    model = accelerate(Net())
    twin = copy.deepcopy(model).requires_grad_(False)
    for parameter in twin.parameters():
        parameter.zero_()
    assert not twin(x).any()
    assert model(x).any()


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
    y, calls = model(x), CALLS
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert_close(model(x), 3 * y)
    counter(x)
    assert calls + 1 == CALLS


def test_other_operations_pass_through_no_mode(x):
    model, modes = accelerate(Net()), []
    model.conv.register_forward_hook(lambda *_: modes.append(torch._C._len_torch_function_stack()))
    model(x)
    assert modes == [0]


def test_an_error_leaves_no_mode_behind():
    with pytest.raises(RuntimeError):
        accelerate(Holder())(torch.rand(1, 1, 1, 1))
    assert torch._C._len_torch_function_stack() == 0


@pytest.mark.parametrize("make", [Net, Holder, Negated])
def test_compile(make, x, compile_graph, pytorch_pools):
    model = accelerate(make())
    compiled = compile_graph(model)
    step(compiled, x)
    with pytorch_pools() as ran:
        result = step(compiled, x)
    assert not ran
    assert_close(result, step(model, x))


@pytest.mark.parametrize("in_loop", [False, True])
def test_compile_with_a_graph_break(in_loop, x, compile_graph):
    class Broken(nn.Module):
        def forward(self, x):
            for _ in range(2 if in_loop else 0):
                torch._dynamo.graph_break()
                x = F.avg_pool2d(x, 2, 1)
            torch._dynamo.graph_break()
            return F.max_pool2d(x, 2).sin()

    assert_close(compile_graph(accelerate(Broken()), fullgraph=False)(x), Broken()(x))


def exported(model, x, strict=False):
    sizes = ({0: torch.export.Dim("batch")},)
    return torch.export.export(model, (x,), dynamic_shapes=sizes, strict=strict).module()


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
@pytest.mark.parametrize(
    "export",
    [
        exported,
        functools.partial(exported, strict=True),
        torch.jit.trace,
        lambda model, x: torch.jit.script(model),
        lambda model, x: torch.fx.symbolic_trace(model),
    ],
    ids=["export", "strict export", "trace", "script", "fx"],
)
def test_an_exported_model_does_not_need_poolkit(export, x):
    model, other = accelerate(Net().eval()), torch.rand(5, 3, 10, 10)
    result = export(model, x)
    assert "poolkit::" not in str(getattr(result, "inlined_graph", result.graph))
    assert "ops.poolkit" not in str(result.graph)
    assert_close(result(other), model(other))


def test_what_pytorch_lacks_is_exported_as_an_operator(x):
    model = nn.Sequential(poolkit.torch.nn.MinPool2d(2), poolkit.torch.Pool("poolkit.sum(2)"))
    other = torch.rand(5, 3, 10, 10, requires_grad=True)
    assert_close(step(exported(model, x), other), step(model, other))


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
def test_torchscript_refuses_what_pytorch_lacks():
    modules = poolkit.torch.nn
    for module in (modules.MinPool2d(2), modules.MaxPool2d(3, 1, "same")):
        with pytest.raises(torch.jit.Error, match="trace or export it instead"):
            torch.jit.script(module)


def test_only_a_module_can_be_accelerated():
    with pytest.raises(TypeError, match="function"):
        accelerate(helper)


def test_pickles_of_the_first_release_still_load(x, monkeypatch):
    """These bytes are never to be written again: each later release has to read them."""
    monkeypatch.setitem(sys.modules, "test_torch_accelerate", sys.modules[__name__])
    stored = Path(__file__).with_name("modules-0.1.0.pickle").read_bytes()
    maximum, dilated, minimum, dialect, accelerated = pickle.loads(stored)
    functional = poolkit.torch.functional
    assert_close(maximum(x), F.max_pool2d(x, 3, 2, 1))
    assert_close(dilated(x), functional.avg_pool2d(x, 2, 1, "same", dilation=2))
    assert_close(minimum(x), -F.max_pool2d(-x, 2))
    assert_close(dialect(x), functional.pool(x, "tfjs.avgPool(3, 2, 'same')"))
    assert type(accelerated) is type(accelerate(Inheritor()))
    assert_close(accelerated(x), Inheritor()(x))
