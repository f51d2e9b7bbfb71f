"""CUDA tensors stay with PyTorch until `enable_cuda`. Fake tensors show that without a GPU."""

import poolkit
import pytest
import torch
import torch.nn.functional as F
from poolkit import _core
from poolkit.torch import _geometry, _gpus, _ops, _private, accelerate, cuda_enabled, enable_cuda
from poolkit.torch import functional as P
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx


class Calls(nn.Module):
    def forward(self, x):
        return F.avg_pool2d(x, 2)


@pytest.fixture
def usable_gpu(monkeypatch):
    """Lets the switch be turned on, and afterwards puts it back."""
    monkeypatch.setattr(_gpus, "_obstacle", lambda: None)
    monkeypatch.setattr(_gpus, "_enabled", cuda_enabled())
    monkeypatch.setattr(_geometry.Geometry, "has_kernel", lambda _: True)


def fake_cuda_tensor():
    with FakeTensorMode():
        return torch.empty(2, 3, 8, 8, device="cuda")


def reaches_a_kernel(function):
    x = fake_cuda_tensor()
    with x.fake_mode:
        return "poolkit._forward" in make_fx(function)(x).code


@pytest.mark.parametrize(
    "function",
    [accelerate(nn.MaxPool2d(2)), accelerate(Calls()), lambda x: P.min_pool2d(x, 2)],
    ids=["module", "call", "addition"],
)
def test_cuda_tensors_reach_the_kernels_only_when_asked(function, usable_gpu):
    assert not cuda_enabled() and not reaches_a_kernel(function)
    enable_cuda()
    assert cuda_enabled() and reaches_a_kernel(function)
    enable_cuda(False)
    assert not cuda_enabled() and not reaches_a_kernel(function)


def test_direct_calls_on_plain_tensors_follow_the_switch(usable_gpu, monkeypatch):
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CUDA)
    monkeypatch.setattr(_private, "_dispatch_keys", lambda _: keys)
    assert not _ops.is_plain(torch.empty(1))
    enable_cuda()
    assert _ops.is_plain(torch.empty(1))


@pytest.mark.parametrize("function", [P.max_pool2d, P.min_pool2d])
def test_compiled_code_follows_the_switch(function, usable_gpu, compile_graph, monkeypatch):
    graphs = []

    def backend(graph, _):
        graphs.append(graph.code)
        return lambda x: (x,)

    # The compiler sees a CPU tensor, so give those the treatment of CUDA ones.
    monkeypatch.setattr(_gpus, "DEVICE", "cpu")
    compiled = compile_graph(lambda x: function(x, 2), backend=backend)
    for enabled in (False, True, False):
        enable_cuda(enabled)
        compiled(torch.empty(2, 3, 8, 8))
    off, on = graphs
    assert off != on, "the cache on disk tells graphs apart by their code"
    assert "poolkit" in on and ("poolkit" in off) == (function is P.min_pool2d)


@pytest.mark.parametrize(
    ("has_cuda", "version", "gpus", "cause"),
    [
        (False, "13.0", 1, "POOLKIT_CUDA=ON"),
        (True, None, 1, "PyTorch .* is not built for it"),
        (True, "13.0", 0, "finds no GPU"),
        pytest.param(
            *(True, "13.0", 1, "no CUDA"),
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="needs there to be no GPU"),
        ),
    ],
)
def test_asking_in_vain_names_the_cause(has_cuda, version, gpus, cause, monkeypatch):
    monkeypatch.setattr(_core, "HAS_CUDA", has_cuda)
    monkeypatch.setattr(torch.version, "cuda", version)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    with pytest.raises(poolkit.Error, match=f"cannot enable CUDA: .*{cause}"):
        enable_cuda()
    assert not cuda_enabled()
    enable_cuda(False)


def test_a_device_is_not_taken_for_a_truth_value():
    with pytest.raises(TypeError, match="True or False"):
        enable_cuda(0)
