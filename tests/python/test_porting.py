"""Translations and recipes are run, and checked against a search over small arguments."""

import random
from itertools import product

import numpy as np
import pytest

from poolkit import Error, Layer

LAST = ("keras", "tflite", "tfjs", "loco")


def spellings():
    for k, s, p, flag in product(range(1, 6), range(1, 5), range(3), (0, 1)):
        word = ("valid", "same")[flag]
        yield f"torch.AvgPool2d({k}, {s}, {p}, {bool(flag)}, False)"
        yield f"torch.LPPool2d(2, {k}, {s}, {bool(flag)})"
        yield f"poolkit.min({k}, {s}, {p})"
        for kind, full in (("Max", "Max"), ("Avg", "Average")):
            yield f"torch.{kind}Pool2d({k}, {s}, {p}, ceil_mode={bool(flag)})"
            yield f"torch.Adaptive{kind}Pool2d({k})"
            yield f"keras.{full}Pooling2D({k}, {s}, '{word}')"
            yield f"onnx.{full}Pool(kernel_shape={[k, k]}, strides={[s, s]}, pads={[p, flag] * 2})"
            yield f"tflite.{full}Pool2D({k}, {k}, {s}, {s}, '{word}')"
            yield f"tfjs.{kind.lower()}Pool({k}, {s}, {p}, '{('floor', 'ceil')[flag]}')"
            yield f"megengine.{kind}Pool2d({k}, {s}, {p})"
            yield f"bigdl.Spatial{full}Pooling({k}, {k}, {s}, {s}, {p}, {p}){'.ceil()' * flag}"
            yield f"tinytensor.{kind}Pool2d({k}, {s}, {p})"
        yield f"loco.MaxPool2D({k}, {s}, {[p, flag] * 2})"


def follow(x, step):
    op, value = step["op"], float(step.get("value", 0))
    if op == "pool":
        return Layer(step["layer"])(x)
    if op == "pad":
        return np.pad(x, np.transpose([step["before"], step["after"]]), constant_values=value)
    if op == "crop":
        return x[tuple(map(slice, step["before"], np.subtract(x.shape, step["after"])))]
    if op == "gather":
        filled = np.insert(x, x.shape[step["axis"]], value, step["axis"])
        return filled.take(step["indices"], step["axis"])
    if op == "multiply_along":
        factors = [float(factor) for count, factor in step["runs"] for _ in range(count)]
        return (x.swapaxes(step["axis"], -1) * factors).swapaxes(step["axis"], -1)
    return {"negate": lambda: -x, "multiply": lambda: x * value, "power": lambda: x**value}[op]()


def arranged(x, dialect):
    return x.transpose(0, 2, 3, 1) if dialect in LAST else x


def equal(a, b):
    return a.shape == b.shape and np.allclose(a, b, equal_nan=True)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("sizes", [(6, 6), (7, 4)])
def test_every_pair_of_dialects(sizes):
    x = np.random.default_rng(1).normal(size=(1, 200, *sizes))
    known = {}
    for text in dict.fromkeys(spellings()):
        dialect = text.split(".")[0]
        try:
            layer, own = Layer(text), arranged(x, dialect)
            y, defects = layer(own), layer.explain(own.shape)["defects"]
        except Error:
            continue
        y = y.transpose(0, 3, 1, 2) if dialect in LAST else y
        if y.size:
            known.setdefault(dialect, []).append((layer, y, defects))
    draw = random.Random(1)
    for source, layers in known.items():
        for layer, y, _ in draw.sample(layers, 10):
            for found in layer.translate("all", arranged(x, source).shape)["translations"]:
                target, why = found["dialect"], (layer, found)
                order = source if target == "poolkit" else target
                steps = [{"op": "pool", **found}] if found["exact"] else found["recipe"]
                if not found["exact"]:
                    assert not any(not bad and equal(y, z) for _, z, bad in known[target]), why
                if steps is None:
                    assert not np.isfinite(y).all(), why
                    continue
                result = arranged(x, order)
                for step in steps:
                    result = follow(result, step)
                assert equal(result, arranged(y, order)), why
            other, z, _ = draw.choice(known[draw.choice(list(known))])
            assert layer.diff(other, arranged(x, source).shape)["same"] == equal(y, z)
