"""Accelerated models under FX, `torch.compile`, `torch.export` and TorchScript."""

import functools

import poolkit.torch
import pytest
import torch
import torch.nn.functional as F
from pooling_models import (
    Holder,
    Negated,
    Net,
    saved_and_loaded,
    step,
)
from poolkit.torch import accelerate
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript"
)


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
