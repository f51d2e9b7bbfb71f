"""scan on PyTorch's modules and programs, and the comparison of two models."""

import copy
import random

import numpy as np
import poolkit
import poolkit.torch
import pytest
import torch
import torch.nn.functional as F
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
SHAPE = (1, 6, 12, 12)


class Code(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


def forms(model, shape=SHAPE):
    program = torch.export.export(model, (torch.zeros(shape),))
    return [model, program, program.run_decompositions()]


def names(entries):
    return [entry["name"] for entry in entries]


def differences(first, second, shape=SHAPE):
    return poolkit.scan(Code(first), shape, against=Code(second))["differences"]


def assert_is_one_layer(model, function, shape=SHAPE):
    [entry] = poolkit.scan(model, shape)["layers"]
    x = torch.randn(shape)
    assert entry["input_shape"] == list(shape)
    expected = function(x).numpy()
    assert entry["output_shape"] == list(expected.shape)
    actual = poolkit.Layer(entry["layer"])(x.numpy())
    np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.max_pool2d(x, 3, 2, 1, 2, True),
        lambda x: F.max_pool2d(x, kernel_size=3, return_indices=True)[0],
        lambda x: torch.max_pool2d(x, [3, 2]),
        lambda x: F.avg_pool2d(input=x, kernel_size=3, padding=1, count_include_pad=False),
        lambda x: F.avg_pool3d(x, 2, divisor_override=3),
        lambda x: F.adaptive_avg_pool2d(x, (5, None)),
        lambda x: F.adaptive_max_pool2d(x, 5),
        lambda x: F.interpolate(x, size=5, mode="area"),
        lambda x: x.mean((2, 3)),
        lambda x: torch.amax(x, dim=[-1, -2], keepdim=True),
        lambda x: x.mean(3).mean(2),
        lambda x: x.max(2, True)[0].max(3, True)[0],
        lambda x: x.mean(3, keepdim=True),
        lambda x: F.max_pool2d(F.pad(x, (0, 1, 0, 1)), 3, 2),
        lambda x: F.avg_pool2d(F.pad(F.pad(x, (1, 0)), (0, 0, 2, 1)), 3, 2, 1),
    ],
)
def test_calls_in_modules_and_programs(function):
    for model in forms(Code(function))[:2]:
        assert_is_one_layer(model, function)


def test_padding_is_taken_with_its_pool_or_reported_beside_it():
    draw, taken = random.Random(0), 0
    for _ in range(500):
        pads = [draw.choice([0, 0, 1, 2, 3, -1]) for _ in range(4)]
        filling = draw.choice(
            [("constant", 0), ("constant", -np.inf), ("replicate",), ("reflect",)]
        )
        window, stride, ceil = draw.randint(2, 4), draw.randint(1, 3), draw.random() < 0.4
        own = draw.choice([0, 0, 1])
        pool = draw.choice(
            [
                nn.MaxPool2d(window, stride, own, draw.choice([1, 1, 2]), ceil_mode=ceil),
                nn.AvgPool2d(window, stride, own, ceil, draw.random() < 0.5),
                nn.LPPool2d(2, window, stride, ceil),
            ]
        )
        x = torch.randn(1, 2, 9, 10) - 1
        padded = F.pad(x, pads, *filling)
        model = Code(lambda x: pool(F.pad(x, pads, *filling)))  # noqa: B023
        [entry] = poolkit.scan(model, x.shape)["layers"]
        assert (entry["pad"] is not None) == any(pads)
        is_taken = any(pads) and entry["pad"]["in_layer"]
        taken += is_taken
        actual = poolkit.Layer(entry["layer"])((x if is_taken else padded).numpy())
        np.testing.assert_allclose(actual, pool(padded), atol=1e-5, err_msg=str(entry), strict=True)
    assert taken > 100


@pytest.mark.parametrize(
    ("function", "count"),
    [
        (lambda x: x.mean(1) + x.max(1)[0] + x.mean() + x.mean(0)[:1], 0),
        (lambda x: x.flatten(2).transpose(1, 2).mean(-1, keepdim=True), 0),
        (lambda x: x.permute(0, 2, 3, 1).mean(3), 0),
        (lambda x: torch.max(x, x + 1) * torch.ones(4, 6, 3, 3).mean((2, 3)).sum(), 0),
        (lambda x: x.permute(0, 2, 3, 1).mean((1, 2)), 1),
        (lambda x: x.view(1, 6, -1).mean(-1), 1),
        (lambda x: x.flatten(2).mT.mean(1), 1),
        (lambda x: x.flatten(2).transpose(1, 2).mean(1), 1),
    ],
)
def test_only_reductions_over_spatial_axes_are_pools(function, count):
    for model in forms(Code(function)):
        assert len(poolkit.scan(model, SHAPE)["layers"]) == count


def test_a_write_to_a_view_changes_the_whole_tensor():
    def copied(x):
        y = torch.zeros(SHAPE)
        y[:, :3].copy_(x[:, 3:])
        return y.mean((2, 3))

    def lowered(x):
        y = x.relu()
        y[:, :3].sub_(1)
        return F.max_pool2d(F.pad(y, [1] * 4), 3, 2)

    for model in forms(Code(copied)):
        assert len(poolkit.scan(model, SHAPE)["layers"]) == 1
    for model in forms(Code(lowered)):
        assert not poolkit.scan(model, SHAPE, against=nn.MaxPool2d(3, 2, 1))["same"]


def test_names_order_and_shared_modules():
    shared = nn.MaxPool2d(2)
    model = nn.Sequential(shared, Code(lambda x: F.avg_pool2d(x, 2, 1)), nn.Sequential(shared))
    assert names(poolkit.scan(model, SHAPE)["layers"]) == ["0", "1.avg_pool2d", "0#2"]
    model = Code(lambda x: x.mean(3).mean(2) + x.mean((2, 3)))
    assert names(poolkit.scan(model, SHAPE)["layers"]) == ["mean", "mean#2"]


def test_the_model_is_left_as_it_was():
    model = nn.Sequential(nn.BatchNorm2d(6), nn.Dropout().eval(), Code(torch.randn_like))
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    poolkit.scan(model, torch.ones(SHAPE))
    torch.testing.assert_close(model.state_dict(), before)
    assert [module.training for module in model.modules()] == [True, True, False, True]
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    "change",
    [
        torch.jit.script,
        torch.fx.symbolic_trace,
        torch.compile,
        poolkit.torch.accelerate,
        lambda model: model.to("meta"),
        lambda model: model.double(),
        lambda model: torch.export.export(model, (torch.zeros(SHAPE),)).module(),
    ],
)
def test_other_forms_of_a_module(change):
    pools = nn.MaxPool2d(3, 2), nn.Flatten(2), nn.MaxPool1d(2), nn.AdaptiveAvgPool1d(1)
    model = nn.Sequential(nn.Conv2d(6, 4, 1), *pools)
    report = poolkit.scan(change(copy.deepcopy(model)), SHAPE, against=model)
    assert (len(report["layers"]), report["differences"]) == (3, [])


def test_poolkits_own_modules():
    for module in (
        poolkit.torch.nn.MinPool2d(3, 2, "same"),
        poolkit.torch.nn.Pool("tfjs.maxPool(2, 2, 1)"),
    ):
        assert_is_one_layer(module, module)


def test_example_inputs():
    model = Code(lambda x, scale: F.max_pool2d(x * scale, 2))
    x = torch.zeros(SHAPE)
    for example in ((x, 2), {"x": x, "scale": 2}, [SHAPE, (1, 1, 1, 1)]):
        assert poolkit.scan(model, example)["layers"][0]["output_shape"] == [1, 6, 6, 6]


@pytest.mark.slow
def test_a_program_with_unknown_sizes_and_control_flow():
    def function(x):
        with torch.no_grad():
            y = F.max_pool2d(x, 2)
        return torch.cond(y.sum() > 0, lambda y: y.mean((2, 3)), lambda y: y.amax((2, 3)), (y,))

    size = torch.export.Dim.DYNAMIC
    program = torch.export.export(
        Code(function), (torch.zeros(SHAPE),), dynamic_shapes={"args": ({2: size, 3: size},)}
    )
    assert "give its shape" in poolkit.scan(program)["layers"][0]["problem"]
    layers = poolkit.scan(program, (1, 6, 20, 30))["layers"]
    assert [layer["input_shape"][2:] for layer in layers] == [[20, 30], [10, 15], [10, 15]]


def test_a_pool_that_is_not_understood_is_listed():
    model = nn.Sequential(nn.FractionalMaxPool2d(2, 8), nn.MaxPool2d(2))
    report = poolkit.scan(model, SHAPE, against=model)
    assert "fractional_max_pool2d" in report["layers"][0]["problem"]
    assert report["layers"][1]["output_shape"] == [1, 6, 4, 4]
    assert [(d["name"], d["kind"]) for d in report["differences"]] == [("0", "unknown")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give the whole shape"),
        ({"input": (1, 6, None, None)}, "give the whole shape"),
        ({"input": "1x6x8x8"}, "must be a shape"),
        ({"input": (1, 5, 8, 8)}, "does not run on an input of 1x5x8x8"),
        ({"input": SHAPE, "to": "caffe"}, "no dialect"),
        ({"input": SHAPE, "to": "all"}, "one dialect"),
        ({"input": SHAPE, "against": 3}, "the model is a int"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(poolkit.Error, match=message):
        poolkit.scan(nn.Conv2d(6, 1, 1), **arguments)


def spp(*sizes):
    return lambda x: sum(F.max_pool2d(x, k, 1, k // 2) for k in sizes)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (spp(3, 5, 7), spp(7, 3, 5)),
        (spp(3, 3), spp(3)),
        (nn.AdaptiveAvgPool2d(1), lambda x: x.flatten(2).mean(2)),
        (nn.AdaptiveAvgPool2d(1), lambda x: x.permute(0, 2, 3, 1).mean((1, 2))),
        (nn.AdaptiveAvgPool2d((None, 1)), lambda x: x.mean(3)),
        (nn.AdaptiveAvgPool2d(4), nn.AvgPool2d(3)),
        (nn.AdaptiveAvgPool2d(12), nn.Identity()),
        (lambda x: (F.max_pool2d(x, 2), x + 1)[1], nn.Identity()),
        (nn.AvgPool2d(3, 1, 1), nn.Sequential(nn.ZeroPad2d(1), nn.AvgPool2d(3, 1))),
        (nn.AvgPool2d(2, divisor_override=1), lambda x: F.avg_pool2d(x, 2) * 4),
        (poolkit.torch.nn.MinPool2d(2), lambda x: -F.max_pool2d(-x, 2)),
        (nn.LPPool2d(2, 3), lambda x: (F.avg_pool2d(x.pow(2), 3) * 9).sqrt()),
        (
            lambda x: F.max_pool2d(x.relu(), 3, 2, 1),
            lambda x: F.max_pool2d(F.pad(x.relu(), [1] * 4), 3, 2),
        ),
    ],
)
def test_equal_pools_in_other_words(first, second):
    assert differences(first, second) == differences(second, first) == []


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        (nn.MaxPool2d(3, 2, 1), nn.Sequential(nn.ZeroPad2d(1), nn.MaxPool2d(3, 2)), "zeros"),
        (
            nn.AvgPool2d(3, 1, 1),
            nn.Sequential(nn.ReflectionPad2d(1), nn.AvgPool2d(3, 1)),
            "reflect",
        ),
        (nn.AvgPool2d(3, 1, 1), nn.AvgPool2d(3, 1, 1, count_include_pad=False), "divisor"),
        (nn.AvgPool2d(2, divisor_override=1), lambda x: F.avg_pool2d(x, 2) * 3, "divisor"),
        (nn.MaxPool2d(3, 2), nn.MaxPool2d(3, 2, ceil_mode=True), "6 outputs"),
        (nn.AdaptiveAvgPool2d(5), nn.AvgPool2d(4, 2), "different cells"),
        (nn.AdaptiveAvgPool2d(1), lambda x: x.flatten(2).amax(2), "max"),
        (nn.AdaptiveAvgPool2d(1), lambda x: x.mean(3), "part before"),
        (nn.MaxPool2d(2), lambda x: F.max_pool2d(x[..., 2:], 2), "12x10 in the port"),
        (poolkit.torch.nn.MinPool2d(2), nn.MaxPool2d(2), "min"),
        (spp(3, 5, 7), spp(7, 3), "no pool in its place"),
    ],
)
def test_one_difference(first, second, reason):
    [difference] = differences(first, second)
    assert reason in difference["reason"]
    assert len(differences(second, first)) == 1


def chain(changes=(), length=30):
    layers = {str(i): nn.AvgPool2d(3, 1, 1) for i in range(length)} | dict(changes)
    return nn.Sequential(*layers.values(), nn.AdaptiveAvgPool2d(1))


def test_differences_among_identical_layers_come_earliest_first():
    port = chain({"21": nn.MaxPool2d(3, 1, 1), "7": nn.AvgPool2d(3, 1, 0)})
    found = poolkit.scan(chain(), SHAPE, against=port)["differences"]
    assert names(found) == ["7", "21"]  # the smaller inputs after "7" are not blamed
    assert found[0]["instead"] == "torch.nn.AvgPool2d(kernel_size=3, stride=1, padding=1)"


def test_missing_extra_and_swapped_pools():
    marked = {"4": nn.MaxPool2d(3, 1, 1)}
    for original, port, expected in [
        (chain(marked), chain({"4": nn.Identity()}), [("4", "missing")]),
        (chain({"4": nn.Identity()}), chain(marked), [("4", "extra")]),
        (chain(marked), chain({"5": marked["4"]}), [("4", "differs"), ("5", "differs")]),
    ]:
        found = poolkit.scan(original, SHAPE, against=port)["differences"]
        assert [(entry["name"], entry["kind"]) for entry in found] == expected


@pytest.mark.parametrize("dynamo", [False, True])
def test_what_the_exporters_rewrite(dynamo, tmp_path):
    model = nn.Sequential(
        nn.AdaptiveMaxPool2d(12),
        nn.ConstantPad2d((0, 1, 0, 1), -np.inf),
        nn.MaxPool2d(3, 2),
        nn.ZeroPad2d((1, 0, 1, 0)),
        nn.AvgPool2d(2, 1),
        nn.LPPool2d(2, 2, 1),
        nn.MaxPool2d(2, 2, 1, ceil_mode=True),
        nn.Flatten(2),
        nn.AvgPool1d(3, 2, 1, count_include_pad=False),
        Code(lambda x: x.amax(2)),
    ).eval()
    torch.onnx.export(model, (torch.zeros(SHAPE),), tmp_path / "m.onnx", dynamo=dynamo)
    report = poolkit.scan(model, against=tmp_path / "m.onnx")
    assert (len(report["layers"]), report["differences"]) == (7, []), str(report)
