"""Translations and recipes are run, and checked against a search over small arguments."""

import json
import pickle
import random
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from poolkit import Error, Layer

LAST = ("keras", "tflite", "tfjs", "loco", "tf.nn", "flax")
KINDS = (("Max", "Max"), ("Avg", "Average"))


def any_rank_spellings(k, s, p, flag):
    """k, s and p have an item for each axis."""
    n, word, ceil = len(k), ("valid", "same")[flag], bool(flag)
    onnx = f"kernel_shape={k}, strides={s}"
    yield f"torch.AvgPool{n}d({k}, {s}, {p}, {ceil}, False)"
    yield f"torch.MaxPool{n}d({k}, {s}, {p}, dilation=2, ceil_mode={ceil})"
    yield f"torch.LPPool{n}d(2, {k}, {s}, {ceil})"
    yield f"onnx.LpPool({onnx}, p={1 + flag})"
    yield f"onnx.AveragePool({onnx}, pads={p + p}, ceil_mode={flag}, count_include_pad=1)"
    yield f"poolkit.min({k}, {s}, {p})"
    yield f"poolkit.sum({k}, {s}, {p}, dilation={1 + flag})"
    pairs = [[before, flag] for before in p]
    flat = np.ravel(pairs).tolist()
    yield f"paddle.AvgPool{n}D({k}, {s}, {p}, ceil_mode={ceil}, exclusive=False)"
    yield f"flax.avg_pool({k}, {s}, {pairs}, False)"
    yield f"tf.nn.max_pool{n}d({k}, {s}, {[[0, 0], *pairs, [0, 0]]})"
    for kind, full in KINDS:
        yield f"paddle.{kind}Pool{n}D({k}, {s}, {flat}, ceil_mode={bool(p[0] % 2)})"
        yield f"flax.{kind.lower()}_pool({k}, {s}, {pairs if p[0] else repr(word)})"
        yield f"tf.nn.{kind.lower()}_pool{n}d({k}, {s}, '{word.upper()}')"
        yield f"torch.{kind}Pool{n}d({k}, {s}, {p}, ceil_mode={ceil})"
        yield f"torch.Adaptive{kind}Pool{n}d({k})"
        yield f"keras.{full}Pooling{n}D({k}, {s}, '{word}')"
        yield f"keras.Global{full}Pooling{n}D(keepdims=True)"
        yield f"onnx.{full}Pool({onnx}, pads={p + [flag] * n})"
        yield f"onnx.{full}Pool({onnx}, auto_pad='SAME_LOWER')"
        if n > 1:
            name = f"tfjs.{kind.lower()}Pool{'3d' * (n - 2)}"
            yield f"{name}({k}, {s}, {p[0]}, '{('floor', 'ceil')[flag]}')"
            yield f"{name}({k}, {s}, '{word}')"


def planar_spellings(k, s, p, flag):
    word, activation = ("VALID", "SAME")[flag], ("NONE", "NONE", "RELU6")[p[0]]
    sizes = f"{k[1]}, {k[0]}, {s[1]}, {s[0]}, {p[1]}, {p[0]}"
    yield f"loco.MaxPool2D({k}, {s}, {[p[0], flag, p[1], flag]})"
    yield f"loco.AvgPool2D({k}, {s}, {[p[0], flag, p[1], flag]}, 'Valid')"
    yield f"bigdl.SpatialAveragePooling({sizes}, countIncludePad=false, divide={bool(flag)})"
    for kind, full in KINDS:
        yield f"tflite.{full}Pool2D({k[0]}, {k[1]}, {s[0]}, {s[1]}, '{word}', '{activation}')"
        yield f"tfjs.pool({k}, '{kind.lower()}', '{word.lower()}', 2)"
        yield f"megengine.{kind}Pool2d({k}, {s}, {p})"
        yield f"bigdl.Spatial{full}Pooling({sizes}){'.ceil()' * flag}"
        yield f"tinytensor.{kind}Pool2d({k[0]}, {s[0]}, {p[0]})"


def spellings(axes):
    """Every small square layer, and as many with sizes that differ by axis."""
    draw = random.Random(axes)
    for *square, flag in product(range(1, 6), range(1, 5), range(3), (0, 1)):
        uneven = [draw.choices(range(*ends), k=axes) for ends in ((1, 6), (1, 5), (0, 3))]
        for sizes in ([[size] * axes for size in square], uneven):
            yield from any_rank_spellings(*sizes, flag)
            if axes == 2:
                yield from planar_spellings(*sizes, flag)


def follow(x, step):
    value = float(step.get("value", 0))
    match step["op"]:
        case "pool":
            return Layer(step["layer"])(x)
        case "reshape":
            return x.reshape(step["shape"])
        case "pad":
            return np.pad(x, np.transpose([step["before"], step["after"]]), constant_values=value)
        case "crop":
            return x[tuple(map(slice, step["before"], np.subtract(x.shape, step["after"])))]
        case "gather":
            filled = np.insert(x, x.shape[step["axis"]], value, step["axis"])
            return filled.take(step["indices"], step["axis"])
        case "multiply_along":
            factors = [float(factor) for count, factor in step["runs"] for _ in range(count)]
            return (x.swapaxes(step["axis"], -1) * factors).swapaxes(step["axis"], -1)
        case "clamp":
            return x.clip(float(step["low"]), float(step["high"]))
        case "expand_dims":
            return np.expand_dims(x, step["axes"])
        case "squeeze":
            return x.squeeze(tuple(step["axes"]))
        case "reduce":
            return getattr(x, step["reduction"])(tuple(step["axes"]), keepdims=True)
        case "pad_same":
            total = np.maximum(
                0, np.subtract(step["spans"], 1) - np.subtract(x.shape, 1) % step["strides"]
            )
            before = (total + (step["odd_cell"] == "before")) // 2
            return np.pad(x, np.transpose([before, total - before]), constant_values=value)
        case "power":
            return x**value
    return {"negate": -x, "abs": abs(x), "multiply": x * value}[step["op"]]


def arranged(x, dialect):
    return np.moveaxis(x, 1, -1) if dialect in LAST else x


def equal(a, b):
    return a.shape == b.shape and np.allclose(a, b, equal_nan=True)


def results_by_dialect(x):
    """Each layer that takes x, its channels-first result, and whether its framework gets that."""
    known = {}
    for text in dict.fromkeys(spellings(x.ndim - 2)):
        dialect = text.split("(")[0].rpartition(".")[0]
        try:
            layer, own = Layer(text), arranged(x, dialect)
            y, sound = layer(own), layer.explain(own.shape)["forward_works"]
        except Error:
            continue
        if y.size:
            y = np.moveaxis(y, -1, 1) if dialect in LAST else y
            known.setdefault(dialect, []).append((layer, y, sound))
    return known


def check_translation(found, source, layer, x, y, rivals):
    target, why = found["dialect"], (layer, found)
    order = source if target == "poolkit" else target
    if not found["exact"]:
        assert found["differences"], why
        assert not [other for other, z, sound in rivals if sound and equal(y, z)], why
    steps = [{"op": "pool", **found}] if found["exact"] else found["recipe"]
    if steps is None:
        assert not np.isfinite(y).all() or (x.ndim == 5 and not rivals), why
        return
    result = arranged(x, order)
    for step in steps:
        if step["op"] == "pool":
            assert Layer(step["layer"]).explain(result.shape)["forward_works"], why
        result = follow(result, step)
    assert equal(result, arranged(y, order)), why
    if found["any_size"]:
        larger = np.random.default_rng(2).normal(size=(1, 2, *(n + 13 for n in x.shape[2:])))
        theirs = Layer(found["layer"])(arranged(larger, order))
        own = layer(arranged(larger, source))
        assert equal(theirs, arranged(np.moveaxis(own, -1, 1) if source in LAST else own, order))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("sizes", [(6, 6), (4, 7), (3, 9), (8,), (5,), (4, 5, 6)])
def test_every_pair_of_dialects(sizes):
    x = 8 * np.random.default_rng(1).normal(size=(1, 300, *sizes))
    x[:, :10] = -abs(x[:, :10])  # where the zeros of padding win
    known = results_by_dialect(x)
    assert len(known) == {1: 7, 2: 13, 3: 8}[len(sizes)]
    draw = random.Random(1)
    for source, layers in known.items():
        shape = arranged(x, source).shape
        for layer, y, _ in draw.sample(layers, 12):
            for found in layer.translate("all", shape)["translations"]:
                check_translation(found, source, layer, x, y, known.get(found["dialect"], []))
            twins = [rival for rivals in known.values() for rival in rivals if equal(y, rival[1])]
            for other, z, _ in (draw.choice(known[draw.choice(list(known))]), draw.choice(twins)):
                assert layer.diff(other, shape)["same"] == equal(y, z), (layer, other)


def holds_a_window(layer, shape):
    axes = layer.explain(shape)["axes"]
    return all(a["window"] <= a["pad_before"] + a["input"] + a["pad_after"] for a in axes)


def run_translation(found, x):
    steps, inputs = found["recipe"] or [{"op": "pool", **found}], []
    for step in steps:
        inputs.append(x)
        if step["op"] == "pool":
            assert Layer(step["layer"]).explain(x.shape)["forward_works"], (found, x.shape)
        if step["op"] == "divide_by_ones":
            pad, pool = steps[len(inputs) - 3 : len(inputs) - 1]
            x = x / follow(follow(np.ones_like(inputs[-3]), pad), pool)
        else:
            x = follow(x, step)
    return x


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_an_answer_for_unknown_sizes_holds_at_every_size(axes):
    draw, rng, answers = random.Random(axes), np.random.default_rng(4), []
    for text in draw.sample(list(spellings(axes)), 60):
        source = text.split("(")[0].rpartition(".")[0]
        given = [None if draw.random() < 0.85 else 7 for _ in range(axes)]
        try:
            layer = Layer(text)
            shape = (None, *given, None) if source in LAST else (None, None, *given)
            translations = layer.translate("all", shape)["translations"]
        except Error:
            continue
        answered = [found for found in translations if found["exact"] or found["recipe"]]
        assert all(found["differences"] for found in translations if not found["exact"]), text
        answers += [bool(found["recipe"]) for found in answered]
        for most in (2, 4, 6, 9, 14, 14):
            x = rng.normal(size=(2, 3, *(size or draw.randint(1, most) for size in given)))
            try:
                y = layer(arranged(x, source))
            except Error:
                continue
            if source == "paddle" and not holds_a_window(layer, x.shape):
                continue
            y = np.moveaxis(y, -1, 1) if source in LAST else y
            for found in answered if y.size else []:
                order = source if found["dialect"] == "poolkit" else found["dialect"]
                result = run_translation(found, arranged(x, order))
                assert equal(result, arranged(y, order)), (text, x.shape, found)
    assert min(answers.count(True), answers.count(False)) > 50


def test_same_padding_at_an_unknown_size():
    same = Layer("keras.MaxPooling2D(3, 2, 'same')")
    found = same.translate("torch", (None, None, None, 64))
    assert (
        not found["exact"] and found["any_size"] and found["input_shape"] == [None, 64, None, None]
    )
    assert [step["op"] for step in found["recipe"]] == ["pad_same", "pool"]
    assert same.translate("onnx", (None, None, None, 64))["exact"]
    assert same.translate("torch", (None, 112, 112, 64))["input_shape"] == [1, 64, 112, 112]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("torch.AdaptiveAvgPool2d(7)", "grow with the input"),
        ("megengine.AdaptiveMaxPool2d(2)", "grow with the input"),
        ("torch.MaxPool2d(3, dilation=2)", "dilated"),
    ],
)
def test_where_no_answer_holds_at_every_size_the_report_says_why(text, cause):
    found = Layer(text).translate("keras", (1, 3, None, None))
    assert found["function"] is None and cause in found["differences"][0]
    assert Layer(text).translate("keras", (1, 3, 20, 20))["function"]


def test_a_printed_average_needs_its_sizes():
    with pytest.raises(Error, match="ceil_mode"):
        Layer("AvgPool2d(kernel_size=2, stride=2, padding=0)").translate("keras", (1, 3, None, 8))


@pytest.mark.parametrize("target", ["onnx", "tfjs", "tf.nn", "paddle", "flax", "torch", "keras"])
def test_code_is_layer_text_too(target):
    found = Layer("torch.AvgPool2d(3, 2)").translate(target, (1, 1, 8, 8))
    assert Layer(found["code"]) == Layer(found["layer"])


def gap_rules():
    for start, pad, rules in product(
        ("avg(", "avg(divisor=9, ", "avg(divisor='window', ", "max(", "sum("),
        ("pad=0", "pad=1", "pad=1, pad_value=0"),
        (
            "",
            "nodata=2",
            *(f"min_count={n}{gaps}" for n in (3, 5, 6, 7) for gaps in ("", ", nodata=2")),
        ),
    ):
        yield Layer(f"poolkit.{start}window=3, stride=1, {pad}, {rules})")


def test_diff_follows_min_count_and_nodata():
    rng = np.random.default_rng(5)
    x = rng.normal(size=(600, 5, 5))
    x[rng.random(x.shape) < np.linspace(0, 1, 600)[:, None, None]] = 2
    results = [(layer, layer(x)) for layer in gap_rules()]
    for number, (layer, y) in enumerate(results):
        for other, z in results[number % 3 : number : 3]:
            assert layer.diff(other, x.shape)["same"] == equal(y, z), (layer, other)


def test_min_count_translates_only_where_every_window_has_enough():
    shape = (1, 1, 8, 8)
    assert Layer("poolkit.max(3, 2, 1, min_count=4)").translate("keras", shape)["recipe"]
    layer = Layer("poolkit.max(3, 2, 1, min_count=5)")
    assert layer.explain(shape)["min_count"] == 5
    for found in layer.translate("all", shape)["translations"]:
        assert bool(found["function"]) == (found["dialect"] == "poolkit")
    assert "torch has no min_count" in layer.translate("torch", shape)["differences"]
    large = Layer("poolkit.avg(200, 1, 100, min_count=15000)")
    assert not large.diff("poolkit.avg(200, 1, 100, min_count=15001)", (500, 500))["same"]


def test_reports_on_a_mode():
    mode, shape = Layer("poolkit.mode(2, nodata=9007199254740993)"), (1, 1, 6, 6)
    assert mode.explain(shape)["reduction"] == "mode"
    assert not mode.diff("poolkit.mode(2, nodata=9007199254740992)", shape)["same"]
    found = Layer("poolkit.mode(2)").diff("poolkit.avg(2)", shape)
    assert not found["same"] and found["example"]
    assert not Layer("poolkit.mode(2, pad=1)").diff("poolkit.mode(2, pad=1, pad_value=0)", shape)[
        "same"
    ]
    for found in mode.translate("all", shape)["translations"]:
        assert found["exact"] == (found["dialect"] == "poolkit") and not found["recipe"]


def test_reports_on_axes_that_are_not_adjacent():
    x = np.random.default_rng(6).normal(size=(4, 3, 6, 8))
    layer = Layer("poolkit.avg((2, 3, 2), axes=(0, 2, 3))")
    report = layer.explain(x.shape)
    assert [axis["axis"] for axis in report["axes"]] == [0, 2, 3] and report["axis_order"] == "DCHW"
    assert equal(Layer(layer.translate("poolkit", x.shape)["layer"])(x), layer(x))
    found = layer.translate("torch", x.shape)
    assert equal(Layer(found["layer"])(x.swapaxes(0, 1)[None])[0].swapaxes(0, 1), layer(x))
    assert layer.diff("poolkit.avg((2, 1, 3, 2))", x.shape)["same"]
    assert not Layer("poolkit.max(2, axes=(0, 2))").diff("poolkit.max(2, axes=(0, 3))", (6,) * 4)[
        "same"
    ]
    assert not Layer("torch.MaxPool2d(2)").diff("poolkit.max((1, 2, 2, 1))", (6,) * 4)["same"]


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("keras.MaxPooling2D(2)", (None, 1, 8, 8)),
        ("keras.AveragePooling1D(4, 3, data_format='channels_first')", (None, 8, 2)),
        ("keras.GlobalMaxPooling2D()", (None, 0, 8, 8)),
        ("tflite.AveragePool2D(2, 2, 2, 2, 'VALID')", (1, 1, 8, 8)),
        ("tflite.MaxPool2D(2, 2, 2, 2, 'VALID')", (1, 4, 4, 0)),
        ("onnx.MaxPool(kernel_shape=[2, 2])", (1, 8, 1, 8)),
        ("onnx.GlobalAveragePool()", (1, 1, 0, 8)),
    ],
)
def test_frameworks_that_fail_without_cells(text, shape):
    assert not Layer(text).explain(shape)["forward_works"]
    assert Layer(text).explain((1, 8, 8, 8)[: len(shape)])["forward_works"]


def wasm_spoils_output(report):
    ours = [text for text in report["defects"] if "wasm" in text]
    return any("NaN" not in text and "gradient" not in text for text in ours)


def test_wasm_defects_are_those_of_the_real_backend():
    lines = (Path(__file__).parents[1] / "porting" / "tfjs_wasm.jsonl").read_text().splitlines()
    seen = []
    for case in map(json.loads, lines):
        report = Layer(case["layer"]).explain(case["shape"])
        if report["forward_works"]:
            assert wasm_spoils_output(report) != case["agrees"], case
            seen.append(case["agrees"])
    assert min(seen.count(True), seen.count(False)) > 50


@pytest.mark.parametrize("size", [55, 56])
@pytest.mark.parametrize(
    "text",
    [
        "torch.MaxPool2d(3, 2, ceil_mode=True)",
        "torch.MaxPool2d(2, 3, 1, ceil_mode=True)",
        "torch.AvgPool2d(9, 7, 2, True, False)",
        "tfjs.maxPool(3, 3, 0, 'round')",
    ],
)
def test_translation_to_tfjs_pads_instead_of_rounding(text, size):
    shape = (1, size, size, 2) if text.startswith("tfjs") else (1, 2, size, size)
    found = Layer(text).translate("tfjs", shape)
    assert found["any_size"] and "'ceil'" not in found["code"] and "'round'" not in found["code"]
    assert not wasm_spoils_output(Layer(found["layer"]).explain(found["input_shape"]))


def test_reports_on_a_quantized_layer_are_of_real_values():
    layer = Layer("tflite.MaxPool2D(2, 2, 2, 2, 'VALID', 'RELU6', scale=0.05, zero_point=-10)")
    assert layer.explain((1, 4, 4, 1))["clamp"] == "0 to 6"
    found = layer.translate("torch", (1, 4, 4, 1))
    assert found["recipe"][-1] == {"op": "clamp", "low": 0, "high": 6}
    assert any("zero_point" in text for text in found["differences"])


def test_a_printed_average_is_exact_only_at_sizes_that_hide_nothing():
    layer = pickle.loads(pickle.dumps(Layer("AvgPool2d(kernel_size=2, stride=2, padding=0)")))
    found = layer.translate("keras", (1, 3, 8, 8))
    assert found["exact"] and not found["any_size"]
    with pytest.raises(Error, match="ceil_mode"):
        layer.translate("keras", (1, 3, 8, 9))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("gaps", ["nan='gap'", "nodata=-9", "nan='gap', empty='zero'"])
@pytest.mark.parametrize("start", ["max(", "min(clamp=(0, 6), ", "sum(", "avg(", "lp("])
def test_reports_know_that_a_window_of_padding_is_a_gap(start, gaps):
    layer = Layer(f"poolkit.{start}window=2, pad=2, {gaps})")
    x = np.random.default_rng(3).normal(size=(1, 2, 6, 6))
    y = layer(x)
    assert equal(np.array(float(layer.explain(x.shape)["empty_value"])), y[0, 0, 0, 0])
    for found in layer.translate("all", x.shape)["translations"]:
        if found["exact"] or found["recipe"]:
            check_translation(found, "poolkit", layer, x, y, [])
