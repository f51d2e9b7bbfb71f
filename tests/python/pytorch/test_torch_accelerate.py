"""`accelerate` finds the pooling however it is written, and changes nothing else."""

import copy
import functools
import gc
import inspect
import io
import pickle
import subprocess
import sys
import weakref
from pathlib import Path

import poolkit.torch
import pytest
import torch
import torch.nn.functional as F
from poolkit.torch import accelerate, restore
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
        return (lambda x: F.adaptive_avg_pool2d(x, 1))(x)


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


class Backbone(nn.Module):
    def features(self, x):
        return F.max_pool2d(x, 2)


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = Backbone()

    def forward(self, x):
        return self.backbone.features(x)


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.tensor(2.0))

    def forward(self, x):
        return self.scale * F.max_pool2d(x, 2)


def parametrized():
    return nn.utils.parametrize.register_parametrization(Scaled(), "scale", nn.Softplus())


def traced():
    return torch.fx.symbolic_trace(Net())


STYLES = [Net, Spellings, Holder, Table, Decorated, Importer, Counter, Negated, Inheritor, traced]
STYLES += [Head, parametrized]

needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript"
)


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


def test_fx_calls_pooling_modules_and_their_hooks(x):
    modules, seen = poolkit.torch.nn, []
    model = nn.Sequential(nn.MaxPool2d(2), modules.MinPool2d(2), modules.Pool("poolkit.sum(2)"))
    model = saved_and_loaded(accelerate(model))
    for module in model:
        module.register_forward_hook(lambda module, args, y: seen.append(module))
    graph = torch.fx.symbolic_trace(model)
    assert [node.op for node in graph.graph.nodes][1:-1] == ["call_module"] * 3
    graph(x)
    assert seen == list(model)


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
    y, calls = model(x), CALLS
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert_close(model(x), 3 * y)
    counter(x)
    assert calls + 1 == CALLS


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


def test_compile_with_a_checkpoint_around_a_module(x, compile_graph):
    class Outer(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = Holder()

        def forward(self, x):
            return (
                F.max_pool2d(checkpoint(self.inner, x, use_reentrant=False), 2)
                + self.inner(x).sum()
            )

    model = Outer()
    expected = model(x)
    assert_close(compile_graph(accelerate(model))(x), expected)
    assert torch._C._len_torch_function_stack() == 0


def test_a_compiled_part_of_an_eager_model(x, compile_graph):
    model = Net()
    expected = model(x)
    model.conv = compile_graph(model.conv)
    accelerate(model)(x)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_close(model(x), expected)


def exported(model, x, strict=False):
    sizes = ({0: torch.export.Dim("batch")},)
    return torch.export.export(model, (x,), dynamic_shapes=sizes, strict=strict).module()


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
@pytest.mark.parametrize(
    "export",
    [
        exported,
        functools.partial(exported, strict=True),
        pytest.param(lambda model, x: torch.jit.trace(model, x), marks=needs_torchscript),
        pytest.param(lambda model, x: torch.jit.script(model), marks=needs_torchscript),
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
@needs_torchscript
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
    assert type(accelerated) is Inheritor
    assert_close(accelerated(x), Inheritor()(x))


def test_accelerated_models_of_the_first_release_stay_accelerated(x, monkeypatch, pytorch_pools):
    monkeypatch.setitem(sys.modules, "test_torch_accelerate", sys.modules[__name__])
    stored = Path(__file__).with_name("accelerated-0.1.0.pickle").read_bytes()
    for model, make in zip(pickle.loads(stored), (Net, Holder, Negated), strict=True):
        original = make()
        original.load_state_dict(model.state_dict())
        with pytorch_pools() as ran:
            result = step(saved_and_loaded(model), x)
        assert not ran
        assert type(model) is make
        assert_close(result, step(original, x))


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
