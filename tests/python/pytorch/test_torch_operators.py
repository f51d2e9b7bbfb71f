"""Autograd, transforms, compilation and the tensors that poolkit leaves to PyTorch."""

import ctypes
import functools
import sys
import threading
from pathlib import Path

import poolkit
import pytest
import torch
import torch.nn.functional as F
from poolkit.torch import _kernel
from poolkit.torch import functional as P
from torch.autograd import gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

LAYERS = [
    "torch.MaxPool2d(3, 2, 1, ceil_mode=True)",
    "torch.AvgPool2d(3, 2, 1, count_include_pad=False)",
    "torch.LPPool2d(3, 2, 1)",
    "torch.AdaptiveMaxPool2d((7, 2))",
    "torch.AdaptiveAvgPool2d((None, 2))",
    "poolkit.min(2, 1, 'same', dilation=2)",
    "poolkit.sum(2, 3, [[0, 2], [1, 0]], rounding='round')",
    "poolkit.max((1, 2, 1, 2), 1)",
    "poolkit.avg(2, axes=(1, 3))",
    "megengine.MaxPool2d(3, 1)",
    "tfjs.maxPool(2, 1, 'same')",
    "keras.GlobalMaxPooling2D()",
]
each_layer = pytest.mark.parametrize("layer", LAYERS)


def sample(*shape, dtype=torch.float64):
    return (torch.rand(shape or (2, 3, 5, 4), dtype=dtype) + 0.1).requires_grad_()


def channels_last(x):
    return x.detach().contiguous(memory_format=torch.channels_last).requires_grad_()


def with_gradient(function, x):
    y = function(x)
    return y, torch.autograd.grad(y.square().sum(), x)[0]


@each_layer
def test_gradcheck(layer):
    function = functools.partial(P.pool, layer=layer)
    for x in (sample(), channels_last(sample())):
        assert gradcheck(function, x, check_batched_grad=True, fast_mode=True)
        assert gradgradcheck(function, x, fast_mode=True)
    assert gradcheck(function, sample(), check_forward_ad=True, fast_mode=True)


def test_gradcheck_through_indices():
    def round_trip(x):
        return P.max_unpool2d(*P.max_pool2d(x, 2, return_indices=True), 2)

    assert gradcheck(round_trip, sample())
    assert gradgradcheck(round_trip, sample())


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_a_gradient_penalty_matches_despite_ties(name):
    def penalty(space):
        y = getattr(space, name)(x, 3, 1, 1)
        (dx,) = torch.autograd.grad(y.pow(3).sum(), x, create_graph=True)
        return torch.autograd.grad(dx.square().sum(), x)

    x = torch.randint(3, (2, 3, 7, 7)).double().requires_grad_()
    assert_close(penalty(P), penalty(F))


@pytest.mark.parametrize("layer", [LAYERS[i] for i in (0, 2, 4, 9)])
def test_opcheck(layer):
    for x in (sample(dtype=torch.float32), channels_last(sample()).detach()):
        torch.library.opcheck(torch.ops.poolkit.pool.default, (x, layer))


def test_opcheck_of_the_other_operators():
    ops, x, layer, order = torch.ops.poolkit, channels_last(sample()), LAYERS[0], [0, 2, 3, 1]
    y, saved = ops._forward_saving(x, layer, order, 1)
    y, indices = y.detach().requires_grad_(), ops.pool_with_indices(x, layer)[1]
    for operator, arguments in [
        (ops.pool_with_indices, (x, layer)),
        (ops.unpool, (y, indices, [5, 4])),
        (ops._unpool, (y, indices, [5, 4], order)),
        (ops._forward, (x.detach(), layer, order)),
        (ops._forward_indices, (x.detach(), layer, order)),
        (ops._forward_saving, (x, layer, order, 1)),
        (ops._forward_saving_indices, (x, layer, order, 1)),
    ]:
        torch.library.opcheck(operator.default, arguments)
    # Its own gradient is of the second order, which torch.compile does not trace.
    torch.library.opcheck(ops._backward.default, (y.detach(), None, saved, layer, x.shape, order))


@pytest.mark.parametrize("compiled", [False, True])
def test_training_keeps_one_byte_for_each_maximum(compiled, compile_graph):
    def function(x):
        return P.avg_pool2d(P.max_pool2d(x, 3, 2, 1), 2)

    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
        (compile_graph(function) if compiled else function)(sample(2, 3, 8, 8))
    assert sum(t.nbytes for t in kept) == 2 * 3 * 4 * 4


@pytest.mark.parametrize("compiled", [False, True])
def test_training_with_indices_pools_once(compiled, compile_graph, monkeypatch):
    def function(x, space=P):
        y, indices = space.max_pool2d(x, 3, 2, 1, return_indices=True)
        return y * indices

    def spy(self, run, *rest, **options):
        runs.append(run.__name__)
        original(self, run, *rest, **options)

    x, runs, original = sample(), [], _kernel.Kernel._run
    monkeypatch.setattr(_kernel.Kernel, "_run", spy)
    result = with_gradient(compile_graph(function) if compiled else function, x)
    assert runs == ["forward_saving_indices", "backward"]
    assert_close(result, with_gradient(functools.partial(function, space=F), x))


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_inference_allocates_only_the_output(context):
    x = sample(2, 3, 8, 8)
    with context(), torch.autograd.profiler.profile(profile_memory=True) as profile:
        y = P.max_pool2d(x, 2)
    assert sum(max(0, e.self_cpu_memory_usage) for e in profile.function_events) == y.nbytes
    assert_close(y, F.max_pool2d(x, 2))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant):
    x = sample()
    checkpoint(lambda x: P.max_pool2d(x, 2).square(), x, use_reentrant=reentrant).sum().backward()
    assert_close(x.grad, with_gradient(lambda x: F.max_pool2d(x, 2), x)[1])


def test_a_checkpoint_may_be_recomputed_outside_a_mode():
    def function(x, space=P):
        return space.avg_pool2d(space.max_pool2d(x, 2, 1), 2).square()

    x = sample()
    with torch.overrides.BaseTorchFunctionMode():
        y = checkpoint(function, x, use_reentrant=False)
    assert_close(torch.autograd.grad(y.sum(), x), torch.autograd.grad(function(x, F).sum(), x))


def test_the_output_may_be_changed_in_place():
    x = sample()
    ours, theirs = (with_gradient(lambda x, s=s: s.max_pool2d(x, 2).mul_(2), x) for s in (P, F))
    assert_close(ours, theirs)


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_autocast_gives_pytorchs_types(axes, dtype):
    def outputs(space):
        def get(name):
            return getattr(space, f"{name}{axes}d")

        names = ("max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool")
        pair = get("max_pool")(x, 2, return_indices=True)
        return [
            *(get(n)(x, 2) for n in names),
            get("lp_pool")(x, 1, 2),
            get("max_unpool")(*pair, 2),
        ]

    x = torch.rand(2, 3, *[4] * axes).to(dtype)
    with torch.autocast("cpu"):
        assert_close(outputs(P), outputs(F))


@each_layer
def test_vmap(layer, pytorch_pools):
    function, x = functools.partial(P.pool, layer=layer), sample(2, 3, 3, 5, 4)
    with pytorch_pools() as ran:
        mapped = with_gradient(torch.vmap(function, in_dims=1), x)
    assert not ran
    assert_close(mapped, with_gradient(lambda x: torch.stack([*map(function, x.unbind(1))]), x))


def test_vmap_of_indices_and_of_bare_planes():
    def round_trip(x):
        return P.max_unpool2d(*P.max_pool2d(x, 2, return_indices=True), 2)

    x = sample(3, 2, 4, 4)
    assert_close(torch.vmap(round_trip)(x), round_trip(x))
    assert_close(torch.vmap(P.pool)(x[0], layer="poolkit.max(2)"), F.max_pool2d(x[0], 2))


@pytest.mark.parametrize("transform", [torch.func.grad, torch.func.jacfwd, torch.func.hessian])
def test_torch_func(transform):
    def ours(x):
        return P.avg_pool2d(P.min_pool2d(x, 2, 1), 2).square().sum()

    def theirs(x):
        return F.avg_pool2d(-F.max_pool2d(-x, 2, 1), 2).square().sum()

    x = sample(2, 1, 5, 4)
    assert_close(torch.vmap(transform(ours))(x), torch.vmap(transform(theirs))(x))


def several_poolings(x):
    y, indices = P.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True)
    y = P.avg_pool2d(y, 2, 1, "same", dilation=2) + P.lp_pool2d(y, 2, 1) + indices
    return P.adaptive_max_pool2d(P.min_pool2d(y, [2, 2], 1), (None, 2))


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compile_serves_every_size_with_one_graph(backend, compile_graph, pytorch_pools):
    compiled = compile_graph(several_poolings, dynamic=True, backend=backend)
    with_gradient(compiled, channels_last(sample(2, 3, 9, 12)))
    for shape in [(2, 3, 9, 12), (4, 5, 10, 11), (3, 2, 40, 300)]:
        x = channels_last(sample(*shape))
        with torch.compiler.set_stance("fail_on_recompile"), pytorch_pools() as ran:
            result = with_gradient(compiled, x)
        assert not ran
        assert_close(result, with_gradient(several_poolings, x))


def test_compile_with_the_functions_as_arguments(compile_graph):
    def round_trip(pool, unpool, x):
        return unpool(*pool(x, 2, return_indices=True), 2)

    x, compiled = sample(2, 3, 6, 4), compile_graph(round_trip, dynamic=True)
    expected = round_trip(F.max_pool2d, F.max_unpool2d, x)
    assert_close(compiled(P.max_pool2d, P.max_unpool2d, x), expected)


def test_compile_with_a_window_taken_from_the_shape(compile_graph):
    def function(x):
        return P.avg_pool2d(x, x.shape[2:]) + P.min_pool2d(x, x.shape[2:])

    compiled = compile_graph(function, dynamic=True)
    for x in (sample(2, 3, 5, 4), sample(2, 3, 6, 7)):
        assert_close(compiled(x), function(x))


@each_layer
def test_a_symbolic_output_has_the_real_shape_and_strides(layer):
    function, x = functools.partial(P.pool, layer=layer), channels_last(sample(2, 3, 9, 6)).detach()
    fake = list(make_fx(function, tracing_mode="symbolic")(x).graph.nodes)[-2].meta["val"]
    y = function(x)
    assert [int(n) for n in (*fake.shape, *fake.stride())] == [*y.shape, *y.stride()]


@pytest.mark.parametrize("rounding", ["floor", "ceil", "ceil_inside", "round"])
def test_symbolic_sizes_follow_the_librarys_rules(rounding):
    for window, stride, pad in [(3, 2, [1, 1]), (1, 3, [0, 0]), (2, 3, [0, 4]), (2, 4, [3, 2])]:
        layer = f"poolkit.max([{window}], {stride}, [{pad}], rounding={rounding!r})"
        graph = make_fx(functools.partial(P.pool, layer=layer), tracing_mode="symbolic")
        nodes = list(graph(torch.rand(9)).graph.nodes)
        size, output = (nodes[i].meta["val"].shape[0].node.expr for i in (0, -2))
        for length in range(3, 16):
            assert (output.subs(size, length),) == poolkit.Layer(layer).output_shape((length,))


def test_modes_and_subclasses_see_the_operator():
    class Tagged(torch.Tensor):
        pass

    x = sample().detach()
    assert "poolkit" in make_fx(lambda x: P.max_pool2d(x, 2))(x).code
    y = P.max_pool2d(x.as_subclass(Tagged), 2)
    assert type(y) is Tagged
    assert_close(y.as_subclass(torch.Tensor), F.max_pool2d(x, 2))
    with torch.device("meta"):
        assert_close(P.max_pool2d(x, 2), F.max_pool2d(x, 2))


@each_layer
def test_meta_tensors(layer):
    x = sample().detach()
    y = P.pool(x.to("meta"), layer)
    assert y.is_meta
    assert y.shape == P.pool(x, layer).shape


def test_other_tensors_go_to_pytorch(pytorch_pools):
    x = torch.rand(2, 3, 6, 6)
    quantized = torch.quantize_per_tensor(x, 0.01, 3, torch.quint8)
    for other in (x.to("meta"), quantized, x.to_mkldnn()):
        with pytorch_pools() as ran:
            y = P.max_pool2d(other, 2)
        assert "aten::max_pool2d" in ran
        assert (y.dtype, y.device, y.layout) == (other.dtype, other.device, other.layout)
    assert_close(P.min_pool2d(quantized, 2).int_repr(), P.min_pool2d(quantized.int_repr(), 2))


def test_by_default_cuda_tensors_go_to_pytorch():
    with torch._subclasses.FakeTensorMode():
        graph = make_fx(lambda x: P.max_pool2d(x, 2))(torch.empty(2, 3, 6, 6, device="cuda"))
    assert "aten.max_pool2d" in graph.code and "poolkit" not in graph.code


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@each_layer
def test_cuda_tensors(layer):
    x, function = sample(), functools.partial(P.pool, layer=layer)
    assert_close(with_gradient(lambda x: function(x.cuda()).cpu(), x), with_gradient(function, x))


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
def test_it_runs_on_pytorchs_threads(monkeypatch):
    """A spy stands between the engine and PyTorch's parallel loop, and sees who runs each task."""
    task_type = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
    loop_type = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 3, task_type, ctypes.c_void_p)
    assert _kernel.EXECUTOR != 0
    pytorchs_loop, runners = loop_type(_kernel.EXECUTOR), set()

    @loop_type
    def spy(begin, end, grain, task, context):
        @task_type
        def watched(*arguments):
            runners.add(threading.get_native_id())
            task(*arguments)

        return pytorchs_loop(begin, end, grain, watched, context)

    monkeypatch.setattr(_kernel, "EXECUTOR", ctypes.cast(spy, ctypes.c_void_p).value)
    x, before = torch.randn(4, 32, 96, 96), torch.get_num_threads()
    try:
        torch.set_num_threads(3)
        expected = F.max_pool2d(x, 3, 2)
        existing = {int(task.name) for task in Path("/proc/self/task").iterdir()}
        assert torch.equal(P.max_pool2d(x, 3, 2), expected)
    finally:
        torch.set_num_threads(before)
    assert len(runners) == 3
    assert runners <= existing, "these threads were not PyTorch's"


@pytest.mark.parametrize("start", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_data_loader_workers(start):
    images, pool = list(torch.randn(4, 32, 96, 96)), poolkit.torch.nn.MaxPool2d(3, 2)
    expected = [pool(image) for image in images]  # the parent's threads exist before the fork
    loader = torch.utils.data.DataLoader(
        images, None, num_workers=2, collate_fn=pool, multiprocessing_context=start, timeout=120
    )
    assert_close(list(loader), expected)
