"""poolkit.torch on a GPU, against PyTorch's own CUDA kernels and poolkit's CPU ones."""

import copy
import functools

import poolkit
import pytest
import torch
import torch.nn.functional as F
from poolkit import _core
from poolkit.torch import functional as P
from torch import nn
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.skipif(not _core.HAS_CUDA, reason="needs a build of poolkit with CUDA"),
]

GPU = "cuda"
CALLS = [
    ("max_pool1d", (3, 2, 1)),
    ("max_pool2d", (3, 2, 1)),
    ("max_pool2d", (3, 2, 1, 2, True)),
    ("max_pool3d", (2,)),
    ("avg_pool1d", (4, 3)),
    ("avg_pool2d", (3, 2, 1, True, False)),
    ("avg_pool2d", (9, 1, 4)),
    ("avg_pool3d", (3, 2, 1)),
    ("lp_pool2d", (2, 3, 2)),
    ("adaptive_max_pool2d", ((5, 3),)),
    ("adaptive_avg_pool2d", (1,)),
    ("adaptive_avg_pool3d", (4,)),
]
LAYERS = [
    "torch.MaxPool2d(3, 2, 1)",
    "torch.AdaptiveAvgPool2d((None, 2))",
    "torch.LPPool2d(3, 2, 1)",
    "poolkit.min(2, 1, 'same', dilation=2)",
    "poolkit.avg(3, 2, 1, divisor=5, clamp=[0, 1])",
    "tfjs.maxPool(2, 1, 'same')",
    "keras.GlobalMaxPooling2D()",
]
each_layout = pytest.mark.parametrize("last", [False, True], ids=["first", "last"])


@pytest.fixture(autouse=True)
def cuda_kernels():
    poolkit.torch.enable_cuda()
    yield
    poolkit.torch.enable_cuda(False)


def sample(shape=(2, 8, 13, 12), dtype=torch.float32, last=False):
    x = (torch.rand(shape, dtype=torch.float64) + 0.1).to(GPU, dtype)
    return (x.movedim(1, -1).contiguous().movedim(-1, 1) if last else x).requires_grad_()


def sample_for(name, **options):
    return sample((2, 8, *(9, 13, 12)[-int(name[-2]) :]), **options)


def with_gradient(function, x):
    """Small whole numbers make a gradient that is the same in every type and on every device."""
    y = function(x)
    dy = (torch.arange(y.numel(), device=y.device) % 5).to(y.dtype).view(y.shape)
    return y.detach(), torch.autograd.grad(y, x, dy)[0]


def block(space, x):
    y = space.avg_pool2d(space.max_pool2d(x, 3, 2, 1), 3, 1, 1)
    return y + space.adaptive_avg_pool2d(x, 1)


ours, theirs = functools.partial(block, P), functools.partial(block, F)


@each_layout
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("name", "arguments"), CALLS)
def test_values_and_gradients(name, arguments, dtype, last):
    def call(space):
        return lambda x: getattr(space, name)(x, *arguments)

    x = sample_for(name, dtype=dtype, last=last)
    y, dx = with_gradient(call(P), x)
    assert (y.device, y.dtype, dx.stride()) == (x.device, dtype, x.stride())
    assert_close(call(P)(x.detach()), y, rtol=0, atol=0)
    # PyTorch rounds half types at each step, so its doubles are the better judge.
    exact = with_gradient(call(F), x.detach().double().contiguous().requires_grad_())
    rounding = {"rtol": 2 * torch.finfo(dtype).eps, "atol": 1e-3} if dtype.itemsize == 2 else {}
    assert_close((y, dx), tuple(t.to(dtype) for t in exact), **rounding)
    on_cpu = with_gradient(call(P), x.detach().cpu().requires_grad_())
    assert_close((y.cpu(), dx.cpu()), on_cpu, check_stride=True, **rounding)


def test_pytorchs_kernels_do_not_run(pytorch_pools):
    with pytorch_pools() as ran:
        with_gradient(ours, sample())
    assert not ran


def test_switching_off_returns_to_pytorch_and_lets_a_pending_backward_finish(pytorch_pools):
    x = sample()
    y = ours(x)
    poolkit.torch.enable_cuda(False)
    with pytorch_pools() as ran:
        expected = ours(x)
    assert "aten::max_pool2d_with_indices" in ran
    assert_close(torch.autograd.grad(y.sum(), x), torch.autograd.grad(expected.sum(), x))


@each_layout
@pytest.mark.parametrize(("name", "arguments"), [c for c in CALLS if "max" in c[0]])
def test_indices(name, arguments, last):
    x = sample_for(name, last=last)
    results = (getattr(space, name)(x, *arguments, return_indices=True) for space in (P, F))
    assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("layer", LAYERS)
def test_any_dialect_to_the_second_order(layer):
    function, x = functools.partial(P.pool, layer=layer), sample((2, 3, 5, 4), torch.float64)
    assert_close(function(x).cpu(), function(x.cpu()))
    assert gradcheck(function, x, fast_mode=True)
    assert gradgradcheck(function, x, fast_mode=True, nondet_tol=1e-9)  # PyTorch adds atomically
    assert_close(
        torch.func.grad(lambda x: function(x).sum())(x), *torch.autograd.grad(function(x).sum(), x)
    )


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32, torch.int64])
def test_integers_whether_or_not_cuda_has_a_kernel(dtype):
    x = torch.randint(100, (2, 3, 8, 8), dtype=dtype)
    for function in (P.max_pool2d, P.min_pool2d, lambda x, _: P.pool(x, "poolkit.sum(2)")):
        assert_close(function(x.to(GPU), 2).cpu(), function(x, 2))


def test_views_empty_batches_and_refusals():
    x = sample().detach()
    for view in (x[:, 1:, 2:, ::2], x.transpose(2, 3), x[:1].expand_as(x), x[0], x[:0]):
        assert_close(P.max_pool2d(view, 2), F.max_pool2d(view, 2))
    with pytest.raises(poolkit.Error, match="pad"):
        P.max_pool2d(x, 2, padding=5)


def test_unpooling():
    def round_trip(space, padding):
        return lambda x: space.max_unpool2d(
            *space.max_pool2d(x, 2, return_indices=True), 2, 2, padding
        )

    x = sample((2, 3, 8, 8))
    expected = with_gradient(round_trip(F, 0), x)
    for padding in (0, "valid"):
        assert_close(with_gradient(round_trip(P, padding), x), expected)


@pytest.mark.parametrize(("name", "arguments"), CALLS)
def test_autocast_gives_pytorchs_types(name, arguments):
    x = sample_for(name, dtype=torch.float16)
    with torch.autocast(GPU):
        assert getattr(P, name)(x, *arguments).dtype == getattr(F, name)(x, *arguments).dtype


def test_backward_counts_as_deterministic():
    x = sample((2, 8, 9, 13, 12))
    torch.use_deterministic_algorithms(True)
    try:
        for function in (P.adaptive_avg_pool3d, P.adaptive_max_pool3d):
            runs = [with_gradient(functools.partial(function, output_size=5), x) for _ in range(2)]
            assert_close(*runs, rtol=0, atol=0)
            assert runs[0][1].isfinite().all()
    finally:
        torch.use_deterministic_algorithms(False)


def test_work_follows_the_current_stream():
    source = sample()
    expected, x = with_gradient(theirs, source), torch.zeros_like(source)
    with_gradient(ours, source)  # loading a kernel waits for the GPU, which would hide a race
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        result = with_gradient(ours, x.copy_(source.detach()).requires_grad_())
    torch.cuda.synchronize()
    assert_close(result, expected)


@pytest.mark.parametrize("shape", [(2, 8, 13, 12), (1, 2, 600, 700)])
def test_a_graph_captures_training(shape):
    x, graph, stream = sample(shape), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        with_gradient(ours, x)
    with torch.cuda.graph(graph, stream=stream):
        result = with_gradient(ours, x)
    for _ in range(2):
        fresh = sample(shape)
        x.detach().copy_(fresh.detach())
        graph.replay()
        assert_close(result, with_gradient(ours, fresh), rtol=0, atol=0)


def test_a_tensor_on_a_gpu_that_is_not_current():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    x = sample().detach().to("cuda:1").requires_grad_()
    assert_close(with_gradient(ours, x), with_gradient(theirs, x))
    assert torch.cuda.current_device() == 0


@each_layout
def test_opcheck(last):
    x = sample((2, 3, 5, 4), last=last)
    checks = ("test_schema", "test_autograd_registration", "test_faketensor")
    for operator in (torch.ops.poolkit.pool, torch.ops.poolkit.pool_with_indices):
        torch.library.opcheck(operator.default, (x, LAYERS[0]), test_utils=checks)
    order = [0, 2, 3, 1] if last else [0, 1, 2, 3]
    torch.library.opcheck(torch.ops.poolkit._forward_saving.default, (x, LAYERS[0], order, 1))


def test_compile_and_vmap(compile_graph, pytorch_pools):
    compiled = compile_graph(ours, dynamic=True)
    with_gradient(compiled, sample(last=True))
    x = sample((3, 5, 40, 30), last=True)
    with pytorch_pools() as ran:
        results = with_gradient(compiled, x), with_gradient(torch.vmap(ours), x)
    assert not ran
    assert_close(results, (with_gradient(theirs, x.contiguous()),) * 2)


@each_layout
def test_an_accelerated_model(last, pytorch_pools):
    class Head(nn.Module):
        def forward(self, x):
            return F.adaptive_avg_pool2d(x, 1).flatten(1)

    model = nn.Sequential(nn.PReLU(8), nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2), Head()).to(GPU)
    faster, x = poolkit.torch.accelerate(copy.deepcopy(model)), sample(last=last)
    with pytorch_pools() as ran:
        result = with_gradient(faster, x)
    assert not ran
    assert_close(result, with_gradient(model, x))
