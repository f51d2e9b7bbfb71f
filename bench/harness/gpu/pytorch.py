"""PyTorch's CUDA kernels, as the peer and as the judge of poolkit's outputs."""

from collections.abc import Callable
from functools import partial

import torch
from torch.nn import functional

from ..cases import Case

DEVICE = "cuda"
Layer = Callable[[torch.Tensor], torch.Tensor]
# The error allowed in a sum, relative to the largest expected value.
_TOLERANCE = {torch.float32: 2e-5, torch.float64: 1e-12, torch.float16: 2e-3, torch.bfloat16: 1e-2}


def random_input(shape: tuple[int, ...], layout: str, dtype: torch.dtype) -> torch.Tensor:
    """`shape` is channels-first, whatever the order in memory."""
    stored = shape if layout == "first" else (shape[0], *shape[2:], shape[1])
    x = torch.empty(stored, dtype=dtype, device=DEVICE)
    x = x.normal_() if dtype.is_floating_point else x.random_()
    return x if layout == "first" else x.movedim(-1, 1)


def spoiled(array: torch.Tensor) -> torch.Tensor:
    """So that an element that is never written shows."""
    return array.fill_(torch.nan if array.is_floating_point() else 123)


def layers(case: Case) -> list[Layer]:
    """Each way in which PyTorch's users compute the case, the layer itself first."""
    name = f"{'avg' if case.op == 'avg' else 'max'}_pool{case.dimensions}d"
    if case.bins:
        ways = [partial(getattr(functional, f"adaptive_{name}"), output_size=case.bins)]
    else:
        options = {"kernel_size": case.window, "stride": case.stride, "padding": case.pad}
        if case.op == "avg":
            options["count_include_pad"] = not case.exclude_pad
        else:
            options["dilation"] = case.dilation
        ways = [partial(getattr(functional, name), ceil_mode=case.ceil, **options)]
    if case.op == "min":
        ways = [lambda x, greatest=ways[0]: -greatest(-x)]
    if case.bins == 1:
        reduce = {"avg": torch.mean, "max": torch.amax, "min": torch.amin}[case.op]
        ways.append(partial(reduce, dim=list(range(2, len(case.shape))), keepdim=True))
    return ways


def train(layer: Layer, x: torch.Tensor, dy: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    x = x.detach().requires_grad_()
    y = layer(x)
    return y.detach(), torch.autograd.grad(y, x, dy)[0]


def _mismatch(name: str, got: torch.Tensor, expected: torch.Tensor, exact: bool) -> str | None:
    if got.shape != expected.shape:
        return f"{name} has the shape {tuple(got.shape)}, not {tuple(expected.shape)}"
    limit = 0 if exact else _TOLERANCE[got.dtype] * expected.abs().max()
    wrong = ~((got - expected).abs() <= limit)
    if not wrong.any():
        return None
    first = int(wrong.flatten().byte().argmax())
    values = [float(array.flatten()[first]) for array in (got, expected)]
    return f"{name}[{first}] is {values[0]}, not {values[1]} ({int(wrong.sum())} differ)"


def fault(
    case: Case,
    x: torch.Tensor,
    y: torch.Tensor,
    dy: torch.Tensor | None = None,
    dx: torch.Tensor | None = None,
) -> str | None:
    """What is wrong with y and dx, if anything. The judge runs channels-first, in wide floats."""
    wide = torch.promote_types(x.dtype, torch.float32)
    layer, x = layers(case)[0], x.to(wide).contiguous()
    if dy is None or dx is None:
        return _mismatch("y", y, layer(x), exact=case.op != "avg")
    expected_y, expected_dx = train(layer, x, dy.to(wide).contiguous())
    return _mismatch("y", y, expected_y, exact=case.op != "avg") or _mismatch(
        "dx", dx, expected_dx, exact=False
    )
