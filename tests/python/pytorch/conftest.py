import contextlib

import pytest

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def pytorch_pools():
    """A context manager that gives the set of PyTorch's pooling operators which ran inside it."""

    @contextlib.contextmanager
    def watch():
        names = set()
        with torch.autograd.profiler.profile() as profile:
            yield names
        events = (event.name for event in profile.function_events)
        names.update(name for name in events if name.startswith("aten::") and "_pool" in name)

    return watch


@pytest.fixture
def compile_graph(monkeypatch):
    """torch.compile through tracing, fakes and autograd, but without building C++."""
    torch.compiler.reset()
    # Graphs cached on disk would hide a change in poolkit's operators.
    monkeypatch.setattr("torch._inductor.config.fx_graph_cache", False)
    monkeypatch.setattr("torch._functorch.config.enable_autograd_cache", False)
    return lambda function, **options: torch.compile(
        function, **{"fullgraph": True, "backend": "aot_eager", **options}
    )
