"""poolkit against the installed PyTorch: values, indices, gradients and refusals.

The layers, inputs and known departures are those of tests/record/from_torch.py, with Hypothesis
making the choices so that a failure shrinks. POOLKIT_LIVE_EXAMPLES and POOLKIT_LIVE_SEED vary it.
"""

import math
import os
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import poolkit
import pytest
import torch
from hypothesis import HealthCheck, event, given, note, reject, seed, settings
from hypothesis import strategies as st

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "record"))

import from_torch
from recording import Draw, LeftOut, Refused

EXAMPLES = int(os.environ.get("POOLKIT_LIVE_EXAMPLES", "500"))
SEED = int(os.environ.get("POOLKIT_LIVE_SEED", "0"))
# Relative, and absolute for sums that cancel. A half type may be one unit in the last place off.
TOLERANCE = {"float64": 1e-12, "float32": 1e-5, "float16": 1e-3, "bfloat16": 8e-3}


class ShrinkingDraw(Draw):
    """Large enough for the vector kernels' main loops and tails, in either layout."""

    most_cells = 4000
    longest_axes = (70, 36, 10)
    channel_counts = (1, 2, 3, 8, 19, 33)

    def __init__(self, data):
        super().__init__(0)
        self.data = data

    def randint(self, low, high):
        return self.data.draw(st.integers(low, high))

    def choice(self, options):
        return options[self.randint(0, len(options) - 1)]

    def chance(self, probability):
        return self.randint(0, 99) >= 100 - 100 * probability


def stored(array, dtype, channel_axis):
    """The array in its true type; with `channel_axis`, that axis is innermost in memory."""
    array = array.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    if channel_axis is None:
        return array
    return np.moveaxis(np.moveaxis(array, channel_axis, -1).copy(), -1, channel_axis)


def assert_matches(result, expected, dtype, tolerance):
    assert result.dtype.name == dtype
    np.testing.assert_allclose(
        result.astype(expected.dtype), expected, rtol=tolerance, atol=tolerance, strict=True
    )


@seed(SEED)
@settings(
    max_examples=EXAMPLES, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(st.data())
def test_poolkit_agrees_with_torch(data):
    draw = ShrinkingDraw(data)
    case = from_torch.propose(draw)
    text = case.call.text("torch")
    note(f"{text} on {case.dtype} {case.x.shape}")
    if torch.__version__ < "2.13" and math.isinf(case.call.arguments.get("norm_type", 1)):
        reject()  # the dialect has the infinite norms of later releases
    try:
        from_torch.observe(case, draw)
    except LeftOut:
        reject()
    except Refused as refusal:
        event("refused")
        note(f"PyTorch refuses: {refusal}")
        with pytest.raises(poolkit.Error):
            poolkit.Layer(text)(stored(case.x, case.dtype, None))
        return
    if case.call.name == "AdaptiveAvgPool3d" and case.dtype.endswith("float16"):
        reject()  # PyTorch rounds this sum to 16 bits after each cell
    event(case.call.name)
    layer = poolkit.Layer(text)
    tolerance = 0 if "Max" in text else TOLERANCE.get(case.dtype, 0)
    axes = int(case.call.name[-2])
    for channel_axis in (None, -1 - axes) if case.x.ndim > axes else (None,):
        x = stored(case.x, case.dtype, channel_axis)
        assert_matches(layer(x), case.y, case.dtype, tolerance)
        if case.indices is not None:
            y, indices = layer.with_indices(x)
            assert_matches(y, case.y, case.dtype, 0)
            assert_matches(indices, case.indices, "int64", 0)
        if case.dx is not None:
            event("with a gradient")
            dx = layer.backward(x, stored(case.dy, case.dtype, channel_axis))
            assert_matches(dx, case.dx, case.dtype, tolerance)
