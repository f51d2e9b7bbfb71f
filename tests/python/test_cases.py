"""Replays every recorded case through `Layer`."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import poolkit
import pytest

CASES = Path(__file__).parents[1] / "cases"
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}


def read_tensor(tensor, dtype):
    name = tensor.get("dtype", dtype)
    values = tensor["data"] if "data" in tensor else [tensor["fill"]]
    values = [float(value) if isinstance(value, str) else value for value in values]
    array = np.array(values, ml_dtypes.bfloat16 if name == "bfloat16" else name)
    return (
        array.reshape(tensor["shape"]) if "data" in tensor else np.full(tensor["shape"], array[0])
    )


def assert_matches(actual, expected, exact=False):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    tolerance = 0 if exact else TOLERANCES.get(expected.dtype.name, 0)
    if expected.dtype.name in TOLERANCES:
        actual, expected = actual.astype(float), expected.astype(float)
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)


def assert_adjoint(layer, x, dy):
    """sum(y dy) equals sum(x dx). NaN would hide a difference, so it is left out."""
    x = np.where(np.isfinite(x), x, np.ones_like(x))
    y, dx = layer(x).astype(float), layer.backward(x, dy).astype(float)
    forward = (y * dy)[np.isfinite(y)]  # an empty window's result comes from no cell
    slack = TOLERANCES[x.dtype.name] * (1 + abs(forward).sum())
    assert forward.sum() == pytest.approx((x * dx).sum(), abs=slack)


def replay(case):
    dtype = case["dtype"]
    x = read_tensor(case["x"], dtype)
    if "error" in case:
        with pytest.raises(poolkit.Error):
            poolkit.Layer(case["layer"])(x)
        return
    layer = poolkit.Layer(case["layer"])
    y = layer(x)
    is_extreme = "max" in layer.name.lower() or "min" in layer.name.lower()
    assert_matches(y, read_tensor(case["y"], dtype), exact=is_extreme)
    assert_matches(layer(x), y, exact=True)  # a repeated call takes another path
    assert layer.output_shape(x.shape) == y.shape
    if "indices" in case:
        values, indices = layer.with_indices(x)
        assert_matches(values, y, exact=True)
        assert_matches(indices, read_tensor(case["indices"], "int64").astype(np.int64))
    if "dy" in case:
        dy = read_tensor(case["dy"], dtype)
        if "dx" in case:
            assert_matches(layer.backward(x, dy), read_tensor(case["dx"], dtype))
        else:
            assert_adjoint(layer, x, dy)


@pytest.mark.parametrize("path", sorted(CASES.rglob("*.jsonl")), ids=lambda path: path.stem)
def test_recorded_cases(path):
    cases = [json.loads(line) for line in path.read_text().splitlines()]
    failures = []
    for case in cases:
        try:
            replay(case)
        except (AssertionError, poolkit.Error, pytest.fail.Exception) as failure:
            failures.append(f"{case['id']} {case['layer']}: {failure}")
    assert cases
    assert not failures, f"{len(failures)} of {len(cases)} failed:\n" + "\n".join(failures[:10])
