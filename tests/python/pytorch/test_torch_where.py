"""`where` leaves cells out of the result and of every gradient."""

import math

import poolkit
import pytest
import torch
from poolkit.torch import Pool, _decompose, _geometry
from poolkit.torch import functional as P
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

VALID = (torch.arange(6) < torch.tensor([[6], [2], [1]]))[..., None]


def idiom_mean(x, valid):
    return (x * valid).sum(1) / valid.sum(1)


def idiom_max(x, valid):
    return x.masked_fill(~valid, -math.inf).max(1).values


def our_mean(x, valid):
    return P.global_avg_pool(x, 1, keepdims=False, where=valid)


def our_max(x, valid):
    return P.global_max_pool(x, 1, keepdims=False, where=valid)


each_reduction = pytest.mark.parametrize(
    ("ours", "idiom"), [(our_mean, idiom_mean), (our_max, idiom_max)], ids=["mean", "max"]
)


def step(function, x, *arguments):
    x = x.detach().requires_grad_()
    y = function(x, *arguments)
    return y, torch.autograd.grad(y.nan_to_num().square().sum(), x)[0]


@each_reduction
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
def test_padded_sequences(ours, idiom, dtype):
    x = torch.rand(3, 6, 40).to(dtype)
    expected = [result.to(dtype) for result in step(idiom, x.double(), VALID)]
    spoiled = x.masked_fill(~VALID, math.nan)
    for cells in (spoiled, spoiled.mT.contiguous().mT):
        for valid in (VALID, VALID.long(), VALID.expand(x.shape).contiguous()):
            assert_close(step(ours, cells, valid), expected)
    with torch.inference_mode():
        assert_close(ours(spoiled, VALID), expected[0])


@each_reduction
def test_a_sequence_of_only_padding_gives_nan_and_no_gradient(ours, idiom):
    y, dx = step(ours, torch.rand(3, 6, 4), VALID & torch.tensor([True, False, True]).view(3, 1, 1))
    assert y.isnan().all(1).tolist() == [False, True, False]
    assert dx.isfinite().all() and not dx[1].any()


@each_reduction
def test_higher_derivatives(ours, idiom):
    x = torch.rand(3, 6, 2, dtype=torch.float64, requires_grad=True)
    assert gradcheck(lambda x: ours(x, VALID), x, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(lambda x: ours(x, VALID), x)


@each_reduction
def test_transforms(ours, idiom, compile_graph):
    x, masks = torch.rand(2, 3, 6, 4), torch.stack([VALID, VALID.flip(0)])
    for dims, arguments in [
        ((0, 0), (x, masks)),
        ((0, None), (x, VALID)),
        ((None, 0), (x[0], masks)),
    ]:
        assert_close(torch.vmap(ours, dims)(*arguments), torch.vmap(idiom, dims)(*arguments))
    compiled = compile_graph(ours, dynamic=True)
    for length in (6, 5):
        arguments = x[0, :, :length].clone(), VALID[:, :length].clone()
        assert_close(step(compiled, *arguments), step(idiom, *arguments))
    assert ours(x[0].to("meta"), VALID.to("meta")).shape == (3, 4)


def test_the_module_exports_with_any_length():
    length, x = torch.export.Dim("length"), torch.rand(3, 6, 4)
    module = Pool("poolkit.avg(axes=1, keepdims=False)")
    program = torch.export.export(module, (x, VALID), dynamic_shapes=({1: length}, {1: length}))
    shorter = x[:, :4], VALID[:, :4]
    assert_close(program.module()(*shorter), idiom_mean(*shorter))


@pytest.mark.parametrize("reduction", ["max", "min", "avg", "sum", "lp"])
@pytest.mark.parametrize(
    "arguments",
    [
        "axes=(0, 2)",
        "axes=(1, 3), keepdims=False, min_count=9",
        "(2, 1, 3, 1), 1, 1, nodata=1",
        "(2, 1, 1, 2), pad='same', pad_value=0, min_count=3",
        "2, 1, 2, axes=(1, 3), empty='zero'",
        "output_size=(2, 3), axes=(3, 1), nan='skip', min_count=2",
    ],
)
def test_kernels_and_pytorchs_operators_give_numpys_result(reduction, arguments):
    layer, where = f"poolkit.{reduction}({arguments})", torch.rand(4, 1, 6) < 0.6
    for dtype in (torch.float64, torch.uint32):
        x = torch.randint(1, 5, (3, 4, 5, 6)).to(dtype)
        expected = torch.from_numpy(poolkit.Layer(layer)(x, where=where))

        def composed(x):
            return _decompose.pool(x, _geometry.Geometry.of(layer, x, where), where)

        for y in (P.pool(x, layer, where=where), composed(x)):
            assert y.dtype == expected.dtype
            assert_close(y.double(), expected.double(), equal_nan=True, rtol=1e-6, atol=0)
        if dtype.is_floating_point:
            ours = step(lambda x: P.pool(x, layer, where=where), x)
            assert_close(ours, step(composed, x), equal_nan=True)


def test_the_mode_runs_only_on_the_kernels():
    x = torch.tensor([[7, 7, 2**40, 3, 3, 3]]).to(torch.uint64)
    assert P.pool(x, "poolkit.mode([6])", where=torch.arange(6) < 4).tolist() == [[7]]
    with pytest.raises(poolkit.Error, match="on the CPU"):
        P.pool(x.long().to("meta"), "poolkit.mode([6])")


def test_an_expanded_attention_mask_is_kept_without_its_repeats():
    x, kept = torch.rand(3, 6, 40, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
        y = our_mean(x, VALID.long().expand(x.shape))
    assert_close(y, idiom_mean(x, VALID))
    assert [t.shape for t in kept if t.dtype == torch.bool] == [VALID.shape]


def test_a_bad_where_is_refused():
    x = torch.rand(3, 6, 4)
    for where, message in [
        (VALID[..., 0], r"give where\[\.\.\., None\]"),
        (VALID.float(), "must be bool"),
        (VALID.to("meta"), "on meta"),
    ]:
        with pytest.raises(poolkit.Error, match=message):
            our_mean(x, where)
    with pytest.raises(TypeError, match="ndarray"):
        our_mean(x, VALID.numpy())
