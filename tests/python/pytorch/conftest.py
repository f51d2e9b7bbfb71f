import contextlib
import math

import pytest

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def kernels_at_every_size(monkeypatch):
    """Small inputs keep the tests quick, and would otherwise be left to PyTorch."""
    from poolkit.torch import _tuning

    monkeypatch.setattr(_tuning, "SMALL_BYTES", 0)
    monkeypatch.setattr(_tuning, "_loses", lambda *_: False)
    monkeypatch.setattr(_tuning, "operations_paid_for", lambda *_: math.inf)


@pytest.fixture
def x():
    return torch.rand(2, 3, 10, 10, requires_grad=True)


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
def compile_graph():
    """torch.compile through tracing, fakes and autograd, but without building C++."""
    from torch._functorch import config as autograd_config
    from torch._inductor import config as inductor_config

    torch.compiler.reset()
    # Graphs cached on disk would hide a change in poolkit's operators.
    with (
        inductor_config.patch(fx_graph_cache=False),
        autograd_config.patch(enable_autograd_cache=False),
    ):
        yield lambda function, **options: torch.compile(
            function, **{"fullgraph": True, "backend": "aot_eager", **options}
        )
