"""Records PyTorch's modules. The live test in tests/python/live draws from here too."""

from __future__ import annotations

import math

import numpy as np
import torch
from recording import OMITTED, Call, Case, Draw, LeftOut, Refused, per_axis, record

FLOATS = ["float32"] * 5 + ["float64", "float16", "bfloat16"]


def propose_call(draw: Draw, kind: str, axes: int) -> Call:
    name = f"{kind}{axes}d"
    if kind.startswith("Adaptive"):
        bins = draw.sizes(axes, 1, 9 - 2 * axes)
        if axes > 1 and isinstance(bins, tuple):
            bins = tuple(None if draw.chance(0.15) else size for size in bins)
        indices = draw.optional(True) if kind == "AdaptiveMaxPool" else OMITTED
        return draw.call(name, output_size=bins, return_indices=indices)
    window = draw.sizes(axes, 1, 6 - axes)
    stride = draw.one(draw.one(OMITTED, None, (2,)), *[draw.sizes(axes, 1, 3)] * 3)
    ceil_mode = draw.optional(draw.chance(0.7))
    if kind == "LPPool":
        order = draw.one(1, 2, 2, 2.0, 3, 4, 1.5, 0.5, -2, 0, math.inf, -math.inf)
        window = window[0] if axes == 1 and isinstance(window, tuple) else window
        return draw.call(
            name, norm_type=order, kernel_size=window, stride=stride, ceil_mode=ceil_mode
        )
    pads = tuple(draw.randint(0, size // 2) for size in per_axis(window, axes))
    padding = draw.one(OMITTED, pads, pads, pads, min(pads), draw.sizes(axes, 0, 2))
    geometry = {"kernel_size": window, "stride": stride, "padding": padding}
    if kind == "MaxPool":
        dilation = draw.optional(draw.sizes(axes, 1, 3), 0.5)
        indices = draw.optional(True)
        return draw.call(
            name, **geometry, dilation=dilation, return_indices=indices, ceil_mode=ceil_mode
        )
    return draw.call(
        name,
        **geometry,
        ceil_mode=ceil_mode,
        count_include_pad=draw.optional(draw.chance(0.3)),
        divisor_override=draw.optional(draw.one(None, 1, 3, 5, -2, 0), 0.3 * (axes > 1)),
    )


def propose(draw: Draw) -> Case:
    kind = draw.one(*["MaxPool", "AvgPool"] * 3, "LPPool", "AdaptiveMaxPool", "AdaptiveAvgPool")
    axes = draw.one(1, 2, 2, 3)
    integers = {"MaxPool": ["int8", "uint8", "int16", "int32", "int64"], "AvgPool": ["int64"]}
    if kind == "LPPool":  # PyTorch would round a half type after each step
        dtype = draw.one("float32", "float32", "float64")
    else:
        dtype = draw.choice(integers[kind] if kind in integers and draw.chance(0.15) else FLOATS)
    call = propose_call(draw, kind, axes)
    return draw.case(call, draw.shape(axes, batched=draw.chance(0.8)), dtype)


def to_array(tensor: torch.Tensor) -> np.ndarray:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().numpy()


def forward(call: Call, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
    try:
        result = getattr(torch.nn, call.name)(*call.args, **call.kwargs)(x)
    except (RuntimeError, ValueError, IndexError, ZeroDivisionError) as error:
        if "not implemented for" in str(error):
            raise LeftOut("PyTorch lacks a kernel for the type") from error
        raise Refused(error) from error
    return result if isinstance(result, tuple) else (result, None)


def observe(case: Case, draw: Draw) -> None:
    if case.call.arguments.get("norm_type") == 0.5 and np.isneginf(case.x).any():
        raise LeftOut("-inf to the power 0.5 is NaN, where every other fraction gives inf")
    x = torch.from_numpy(case.x).to(getattr(torch, case.dtype)).requires_grad_(case.is_float)
    y, indices = forward(case.call, x)
    case.y = to_array(y)
    case.indices = None if indices is None else indices.numpy()
    if case.call.name.startswith("MaxPool"):
        empty = (forward(case.call, torch.zeros(x.shape))[0] == -math.inf).numpy()
        if empty.any():
            if case.indices is not None:
                case.indices = np.where(empty, -1, case.indices)
                case.differs.append("a window with no real cell has index -1, not one outside it")
            return  # backward would follow that index, even out of the plane
    is_max = "Max" in case.call.name
    if not case.is_float or y.numel() == 0 or x.numel() == 0 or (case.is_half and not is_max):
        return  # a half type's average gradient is summed in that type
    dy = draw.gradient(case.y)
    dx = to_array(torch.autograd.grad(y, x, torch.from_numpy(dy).to(y.dtype))[0])
    # Where an Lp norm has no derivative, the chain of PyTorch's steps gives an arbitrary NaN.
    if "LP" not in case.call.name or all(np.isfinite(part).all() for part in (case.x, case.y, dx)):
        case.dy, case.dx = dy, dx


if __name__ == "__main__":
    record("torch", f"torch {torch.__version__} cpu", 400, propose, observe)
