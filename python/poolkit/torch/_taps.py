"""The cells of each window, gathered, counted and summed with PyTorch's operators.

`planes` is a tensor whose last axes are the pooled ones.
"""

import functools
import math
import operator

import torch
import torch.nn.functional as F
from torch import Tensor

from poolkit.torch._geometry import Axis


def floor_divide(dividend: Tensor, divisor: Tensor | int) -> Tensor:
    """The TorchScript exporter to ONNX would make `//` round toward zero."""
    return dividend.div(divisor, rounding_mode="floor")


def starts(axis: Axis, device: torch.device) -> Tensor:
    window = torch.arange(axis.output, device=device)
    if axis.adaptive:
        return window * axis.input // max(axis.output, 1)
    return window * axis.stride - axis.before


def _taps_before(limit: int, axis: Axis, device: torch.device) -> Tensor:
    """How many taps of each sliding window lie before this cell."""
    return (-floor_divide(starts(axis, device) - limit, axis.dilation)).clamp(0, axis.window)


def _taps(axis: Axis, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each window's cells from its first real one, and which are real. Padding takes no room."""
    start = starts(axis, device)[:, None]
    tap = torch.arange(max(1, min(axis.window, -(-axis.input // axis.dilation))), device=device)
    if axis.adaptive:
        following = torch.arange(1, axis.output + 1, device=device)[:, None]
        return start + tap, (start + tap) * axis.output < following * axis.input
    tap = tap + _taps_before(0, axis, device)[:, None]
    end = _taps_before(axis.input + min(axis.after, 0), axis, device)[:, None]
    return start + tap * axis.dilation, tap < end


def outer(factors: list[Tensor]) -> Tensor:
    spread = (f.view(-1, *[1] * (len(factors) - 1 - i)) for i, f in enumerate(factors))
    return functools.reduce(operator.mul, spread)


def count_taps(axes: tuple[Axis, ...], device: torch.device, padded: bool) -> Tensor:
    """Each window's taps inside the input, or inside the input and its padding."""
    return outer(
        [
            _taps_before(axis.input + axis.after, axis, device)
            if padded and not axis.adaptive
            else _taps(axis, device)[1].sum(-1)
            for axis in axes
        ]
    )


def _join_taps(split: Tensor, count: int) -> Tensor:
    """[..., output 1, tap 1, output 2, tap 2] to [..., output 1, output 2, tap]."""
    lead, rank = split.dim() - 2 * count, split.dim()
    order = *range(lead), *range(lead, rank, 2), *range(lead + 1, rank, 2)
    return split.permute(order).flatten(rank - count)


def windows(planes: Tensor, axes: tuple[Axis, ...]) -> Tensor:
    """Each window's cells along a new last axis. Taps outside the input repeat its edge."""
    if all(axis.is_whole for axis in axes):
        return planes.flatten(-len(axes))[(..., *[None] * len(axes), slice(None))]
    for dim, axis in reversed(list(enumerate(axes, planes.dim() - len(axes)))):
        cell = _taps(axis, planes.device)[0].clamp(0, axis.input - 1)
        shape = (*planes.shape[:dim], *cell.shape, *planes.shape[dim + 1 :])
        planes = planes.index_select(dim, cell.flatten()).reshape(shape)
    return _join_taps(planes, len(axes))


def real_taps(axes: tuple[Axis, ...], device: torch.device) -> Tensor:
    masks = [_taps(axis, device)[1] for axis in axes]
    shape = [size for mask in masks for size in mask.shape]
    return _join_taps(outer([mask.flatten() for mask in masks]).view(shape), len(axes))


def pad_and_pool(kind: str, planes: Tensor, fill: float, axes: tuple[Axis, ...]) -> Tensor:
    """PyTorch's own kernel over a padded copy, which needs far less memory than `windows`."""
    given, beyond = [], []
    for axis in reversed(axes):
        reach = (axis.output - 1) * axis.stride + axis.extent
        given += [axis.before, axis.after]
        beyond += [0, reach - (axis.before + axis.input + axis.after)]
    padded = F.pad(F.pad(planes, given, value=fill), beyond, value=fill)
    lead = planes.shape[: -len(axes)]
    dilation = {"dilation": [axis.dilation for axis in axes]} if kind == "max" else {}
    with torch.autocast("cpu", enabled=False):
        y: Tensor = getattr(F, f"{kind}_pool{len(axes)}d")(
            padded.reshape(math.prod(lead), 1, *padded.shape[-len(axes) :]),
            [axis.window for axis in axes],
            [axis.stride for axis in axes],
            **dilation,
        )
    return y.reshape(*lead, *y.shape[2:])


def slides(axes: tuple[Axis, ...]) -> bool:
    return all(not axis.adaptive and axis.output > 0 for axis in axes)


def pads_cheaply(planes: Tensor, axes: tuple[Axis, ...]) -> bool:
    modest = all(max(axis.extent, abs(axis.before), abs(axis.after)) <= axis.input for axis in axes)
    return modest and slides(axes) and planes.is_floating_point()


def sum_windows(planes: Tensor, axes: tuple[Axis, ...]) -> Tensor:
    if all(axis.is_whole for axis in axes):
        return windows(planes, axes).sum(-1)
    if pads_cheaply(planes, axes) and all(axis.dilation == 1 for axis in axes):
        return pad_and_pool("avg", planes, 0, axes) * math.prod(axis.window for axis in axes)
    return windows(planes, axes).masked_fill(~real_taps(axes, planes.device), 0).sum(-1)
