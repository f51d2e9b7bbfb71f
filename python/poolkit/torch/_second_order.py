"""The gradient of a backward pass, for gradient penalties and Hessians."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from poolkit import _core
from poolkit.torch import _decompose
from poolkit.torch._geometry import Geometry


def from_input(
    ddx: Tensor, dy: Tensor, x: Tensor, layer: str, where: Tensor | None
) -> tuple[Tensor | None, ...]:
    """The gradients for dy and x, where the backward pass reads x."""
    higher_order = torch.is_grad_enabled()
    with torch.enable_grad():
        # dy often depends on x. Fresh views keep each derivative a partial one.
        dy, x = (t.view_as(t) if t.requires_grad else t.detach().requires_grad_() for t in (dy, x))
        y = _decompose.pool(x, Geometry.of(layer, x, where), where)
        (dx,) = torch.autograd.grad(y, x, dy, create_graph=True)
        return torch.autograd.grad(dx, (dy, x), ddx, create_graph=higher_order, allow_unused=True)


def from_offsets(ddx: Tensor, saved: Tensor, layer: str, order: Sequence[int]) -> Tensor:
    """The gradient for dy, where the backward pass is linear and x is gone."""
    geometry = Geometry.of(layer, ddx)
    if not geometry.rules.is_extreme:
        pooled: Tensor = torch.ops.poolkit.pool(ddx, layer)
        return torch.where(_decompose.is_empty(geometry, ddx.device), 0, pooled)
    winners = _winners(geometry, ddx.dtype, saved, layer, order)
    cells = torch.nn.functional.pad(ddx.reshape(-1), (1, 0))
    return cells[winners]


def _winners(
    geometry: Geometry, dtype: torch.dtype, saved: Tensor, layer: str, order: Sequence[int]
) -> Tensor:
    """The cell that won each window, counted from 1 in row-major order; 0 where none did.

    The offsets are opaque, but a backward pass marks the winners, and among windows that do not
    overlap each mark has one owner. Pooling the marked cells' numbers hands them to their windows.
    """
    shape, kept = geometry.input_shape, geometry.kept_shape
    sign = 1 if geometry.rules.reduction == _core.MAX else -1
    count = torch.Size(shape).numel()
    # Doubles count exactly, and CUDA has no kernels for int64.
    numbers = sign * torch.arange(1, count + 1, dtype=torch.float64, device=saved.device).view(
        shape
    )
    winners = numbers.new_zeros(kept)
    periods = [axis.overlap_period() for axis in geometry.axes]
    kept_sizes = [axis.output for axis in geometry.axes]
    for phases in itertools.product(*map(range, periods)):
        apart = dict(zip(geometry.pooled, map(slice, phases, kept_sizes, periods), strict=True))
        chosen = tuple(apart.get(axis, slice(None)) for axis in range(len(kept)))
        dy = numbers.new_zeros(kept, dtype=dtype)
        dy[chosen] = 1
        marks = torch.ops.poolkit._backward(
            dy.view(geometry.output_shape), None, saved, layer, shape, order
        )
        found = torch.ops.poolkit.pool(torch.where(marks != 0, numbers, 0), layer)
        winners[chosen] = found.reshape(kept)[chosen].clamp(*sorted((0, sign * count)))
    return (sign * winners).long().view(geometry.output_shape)
