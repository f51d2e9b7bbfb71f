"""Records Paddle's layers on its CPU kernels."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import paddle
from recording import OMITTED, Call, Case, Draw, LeftOut, Refused, per_axis, record

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


def propose_padding(draw: Draw, axes: int, last: bool) -> Any:
    pairs = [[draw.size(0, 2), draw.size(0, 2)] for _ in range(axes)]
    every = [[0, 0], *pairs, [0, 0]] if last else [[0, 0], [0, 0], *pairs]
    if draw.chance(0.03):
        return draw.one("full", [1] * (2 * axes + 1), [[0, 1]] * (axes + 2))
    word = draw.one("SAME", "same", "SAME", "VALID")
    flat = [pad for pair in pairs for pad in pair]
    return draw.one(OMITTED, flat[0], flat[0], flat[::2], flat, every, word, word)


def propose_call(draw: Draw, kind: str, axes: int, last: bool) -> Call:
    name, layout = f"{kind}{axes}D", FORMATS[axes][1] if last else OMITTED
    mask = draw.optional(draw.chance(0.8), 0.4)
    if kind.startswith("Adaptive"):
        bins = draw.sizes(axes, 1, 9 - 2 * axes)
        if isinstance(bins, tuple):
            bins = bins[0] if axes == 1 else [None if draw.chance(0.15) else size for size in bins]
        rest = {"return_mask": mask} if "Max" in kind else {"data_format": layout}
        return draw.call(name, output_size=bins, **rest)
    geometry = {
        "kernel_size": draw.sizes(axes, 1, 6 - axes),
        "stride": draw.one(draw.one(OMITTED, None), *[draw.sizes(axes, 1, 3)] * 3),
        "padding": propose_padding(draw, axes, last),
    }
    ceil_mode, exclusive = draw.optional(draw.chance(0.6)), draw.optional(draw.chance(0.3))
    if kind == "LPPool":
        order = draw.one(1, 2, 2.0, 3, 4, 0, math.inf)
        return draw.call(name, norm_type=order, **geometry, ceil_mode=ceil_mode, data_format=layout)
    if kind == "MaxPool":
        return draw.call(
            name, **geometry, return_mask=mask, ceil_mode=ceil_mode, data_format=layout
        )
    if axes == 1:
        return draw.call(name, **geometry, exclusive=exclusive, ceil_mode=ceil_mode)
    divisor = draw.optional(draw.one(None, 1, 1, 3, 2.5, -2), 0.3)
    rules = {"ceil_mode": ceil_mode, "exclusive": exclusive, "divisor_override": divisor}
    return draw.call(name, **geometry, **rules, data_format=layout)


def propose(draw: Draw) -> Case:
    kind = draw.one(
        *["MaxPool"] * 3, *["AvgPool"] * 4, "LPPool", "AdaptiveMaxPool", "AdaptiveAvgPool"
    )
    axes = draw.one(1, 2, 2, 2 if kind == "LPPool" else 3)
    has_format = kind == "LPPool" or (axes > 1 and kind != "AdaptiveMaxPool")
    last = has_format and draw.chance(0.25)
    call = propose_call(draw, kind, axes, last)
    # Paddle takes norms, and an average's gradient, in float32 whatever the type.
    dtype = draw.one("float32", "float32", "float64" if "Max" in kind else "float32")
    return draw.case(call, draw.shape(axes, last), dtype)


def forward(call: Call, x: paddle.Tensor) -> tuple[Any, Any]:
    try:
        result = getattr(paddle.nn, call.name)(*call.args, **call.kwargs)(x)
    except (ValueError, AssertionError, IndexError, RuntimeError) as error:
        raise Refused(error) from error
    return tuple(result) if isinstance(result, (tuple, list)) else (result, None)


def leave_out_defects(case: Case, is_max: bool) -> None:
    arguments, axes = case.call.arguments, int(case.call.name[-2])
    if case.x.size == 0 and case.x.shape[0] > 0:
        raise LeftOut("an axis without cells gives zeros or NaN")
    if 0 in per_axis(arguments.get("kernel_size"), axes) + per_axis(arguments.get("stride"), axes):
        raise LeftOut("a window or stride of 0 may crash")
    if arguments.get("return_mask") and str(arguments.get("padding")).upper() == "SAME":
        raise LeftOut("return_mask ignores 'SAME' padding")
    scans_strictly = arguments.get("return_mask") or "Adaptive" in case.call.name
    if is_max and not scans_strictly and np.isnan(case.x).any():
        raise LeftOut("a NaN discards the cells before it")
    if arguments.get("divisor_override") not in (None, 1) and is_clipped(case):
        raise LeftOut("divisor_override scales an average of fewer cells, which poolkit refuses")


def is_clipped(case: Case) -> bool:
    """Whether an average may divide some window by less than its size."""
    arguments = case.call.arguments
    padding = arguments.get("padding", 0)
    pads_are_counted = padding == 0 or (
        isinstance(padding, int) and arguments.get("exclusive") is False
    )
    first = 1 if arguments.get("data_format") else 2
    window = per_axis(arguments["kernel_size"], int(case.call.name[-2]))
    too_small = any(size < taps for size, taps in zip(case.x.shape[first:], window, strict=False))
    return bool(arguments.get("ceil_mode")) or not pads_are_counted or too_small


def observe(case: Case, draw: Draw) -> None:
    is_max = "Max" in case.call.name or case.call.arguments.get("norm_type") == math.inf
    leave_out_defects(case, is_max)
    x = paddle.to_tensor(case.x, stop_gradient=False)
    y, mask = forward(case.call, x)
    case.y = y.numpy()
    # A mask's max starts from the lowest float32, whatever the type.
    case.y[case.y == np.finfo(np.float32).min] = np.finfo(case.y.dtype).min
    case.replace_sentinels()
    case.indices = None if mask is None else mask.numpy()
    # Backward writes outside the input for a window that no cell won.
    if case.y.size == 0 or not np.isfinite(case.y).all() or np.isnan(case.x).any():
        return
    dy = draw.gradient(case.y)
    dx = paddle.grad(y, x, paddle.to_tensor(dy))[0].numpy()
    if np.isfinite(dx).all():
        case.dy, case.dx = dy, dx


if __name__ == "__main__":
    record("paddle", f"paddle {paddle.__version__} cpu", 400, propose, observe)
