"""PyTorch's pooling functions, run by poolkit, and a few that PyTorch lacks.

Names and signatures are those of torch.nn.functional. Beyond them, `padding` may be "same",
"valid" or a (before, after) pair for each axis, and averages take a `dilation`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from poolkit import Layer
from poolkit.torch import _calls, _ops, _unpool
from poolkit.torch._dispatch import run

_Size = int | Sequence[int]
_Padding = int | str | Sequence[int | Sequence[int]]
_OutputSize = int | Sequence[int | None] | None
_Function = TypeVar("_Function", bound=Callable[..., Any])

_HAS_INFINITE_NORMS = torch.__version__ >= "2.13"

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool1d_with_indices",
    "adaptive_max_pool2d",
    "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d",
    "adaptive_max_pool3d_with_indices",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "global_avg_pool",
    "global_max_pool",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool1d",
    "max_pool1d_with_indices",
    "max_pool2d",
    "max_pool2d_with_indices",
    "max_pool3d",
    "max_pool3d_with_indices",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "min_pool1d",
    "min_pool2d",
    "min_pool3d",
    "pool",
]


def pool(input: Tensor, layer: str | Layer, *, where: Tensor | None = None) -> Tensor:
    """Runs any dialect's layer, such as "tfjs.avgPool(3, 2, 'same')", in that dialect's axes.

    `where` is broadcast to the input, and is true or nonzero at the real cells. The others are left
    out and get no gradient. A window without a real cell gives NaN.
    """
    text = layer if isinstance(layer, str) else layer.text
    if where is not None and not hasattr(where, "__torch_function__"):
        raise TypeError(f"where must be a Tensor, not a {type(where).__name__}")
    y: Tensor = run(input, "layer", 0, (text,)) if where is None else _ops.run(input, text, where)
    return y


def global_avg_pool(
    input: Tensor, axes: _Size | None = None, *, keepdims: bool = True, where: Tensor | None = None
) -> Tensor:
    """The average over whole `axes`, by default the last two, of the cells that `where` selects."""
    return pool(input, _calls.global_text("avg", axes, keepdims), where=where)


def global_max_pool(
    input: Tensor, axes: _Size | None = None, *, keepdims: bool = True, where: Tensor | None = None
) -> Tensor:
    """The maximum over whole `axes`, by default the last two, of the cells that `where` selects."""
    return pool(input, _calls.global_text("max", axes, keepdims), where=where)


def avg_pool1d(
    input: Tensor,
    kernel_size: _Size,
    stride: _Size | None = None,
    padding: _Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    dilation: _Size = 1,
) -> Tensor:
    """The average of each window."""
    arguments = (kernel_size, stride, padding, dilation, ceil_mode, count_include_pad, None)
    y: Tensor = run(input, "avg", 1, arguments)
    return y


def _named(function: _Function, name: str) -> _Function:
    """Gives a function its public name, and code of its own for torch.compile to cache by."""
    function.__name__ = function.__qualname__ = name
    function.__code__ = function.__code__.replace(co_name=name, co_qualname=name)
    return function


def _extreme_values(input: Tensor, kind: str, axes: int, arguments: tuple[Any, ...]) -> Any:
    y = run(input, kind, axes, arguments)
    if axes == 1 and type(y) is Tensor and y.is_cpu and not y.requires_grad:
        return y.flatten().view(y.shape)  # PyTorch has a row-major kernel for this case alone
    return y


def _extreme(kind: str, axes: int, suffix: str = "") -> Callable[..., Any]:
    def function(
        input: Tensor,
        kernel_size: _Size,
        stride: _Size | None = None,
        padding: _Padding = 0,
        dilation: _Size = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The extreme of each window, and with `return_indices` its place in the plane."""
        arguments = (kernel_size, stride, padding, dilation, ceil_mode)
        if return_indices or suffix:
            return run(input, kind, axes, arguments, True)
        return _extreme_values(input, kind, axes, arguments)

    return _named(function, f"{kind}_pool{axes}d{suffix}")


def _average(axes: int) -> Callable[..., Tensor]:
    def function(
        input: Tensor,
        kernel_size: _Size,
        stride: _Size | None = None,
        padding: _Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        dilation: _Size = 1,
    ) -> Any:
        """The average of each window."""
        window = (kernel_size, stride, padding, dilation, ceil_mode)
        return run(input, "avg", axes, (*window, count_include_pad, divisor_override))

    return _named(function, f"avg_pool{axes}d")


def _is_ordinary_norm(input: Any, order: Any) -> bool:
    """False where the result comes from the steps that PyTorch takes, and not from a norm.

    An order that is a tensor may be learned, one below 1 has no derivative at zero, and powers of
    integers wrap and are truncated.
    """
    if not (isinstance(order, (int, float)) and isinstance(input, Tensor)):
        return False
    is_infinite = order in (math.inf, -math.inf)
    return input.is_floating_point() and (_HAS_INFINITE_NORMS if is_infinite else order >= 1)


def _as_after_power(input: Tensor) -> Tensor:
    """The input in the layout that PyTorch pools its powers in, which decides the output's."""
    if input.dim() < 3 or input.is_contiguous():
        return input
    is_channels_last = input.movedim(1, -1).is_contiguous() and 1 not in input.shape[1:]
    return input if is_channels_last else input.pow(1)


def _norm(axes: int) -> Callable[..., Tensor]:
    def function(
        input: Tensor,
        norm_type: float,
        kernel_size: _Size,
        stride: _Size | None = None,
        ceil_mode: bool = False,
    ) -> Any:
        """The root of each window's sum of powers."""
        arguments = (norm_type, kernel_size, stride, ceil_mode)
        if not _is_ordinary_norm(input, norm_type):
            return _calls.run_in_pytorch(input, "lp", axes, arguments, False)
        if norm_type in (math.inf, -math.inf):
            window = (kernel_size, stride, 0, 1, ceil_mode)
            if norm_type > 0:
                return _extreme_values(input.abs(), "max", axes, window)
            return -_extreme_values(-input.abs(), "max", axes, window)
        return run(_as_after_power(input), "lp", axes, arguments)

    return _named(function, f"lp_pool{axes}d")


def _adaptive_max(axes: int, suffix: str = "") -> Callable[..., Any]:
    def function(input: Tensor, output_size: _OutputSize, return_indices: bool = False) -> Any:
        """The maximum of each bin, and with `return_indices` its place in the plane."""
        return run(input, "adaptive_max", axes, (output_size,), bool(return_indices or suffix))

    return _named(function, f"adaptive_max_pool{axes}d{suffix}")


def _adaptive_average(axes: int) -> Callable[..., Tensor]:
    def function(input: Tensor, output_size: _OutputSize) -> Any:
        """The average of each bin."""
        return run(input, "adaptive_avg", axes, (output_size,))

    return _named(function, f"adaptive_avg_pool{axes}d")


def _unpooling(axes: int) -> Callable[..., Tensor]:
    def function(
        input: Tensor,
        indices: Tensor,
        kernel_size: _Size,
        stride: _Size | None = None,
        padding: _Padding = 0,
        output_size: Sequence[int] | None = None,
    ) -> Any:
        """Zeros, with each value put back at its index."""
        return _unpool.run(input, indices, axes, kernel_size, stride, padding, output_size)

    return _named(function, f"max_unpool{axes}d")


_AXES = (1, 2, 3)
max_pool1d, max_pool2d, max_pool3d = (_extreme("max", axes) for axes in _AXES)
min_pool1d, min_pool2d, min_pool3d = (_extreme("min", axes) for axes in _AXES)
max_pool1d_with_indices, max_pool2d_with_indices, max_pool3d_with_indices = (
    _extreme("max", axes, "_with_indices") for axes in _AXES
)
avg_pool2d, avg_pool3d = _average(2), _average(3)
lp_pool1d, lp_pool2d, lp_pool3d = map(_norm, _AXES)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(_adaptive_max, _AXES)
adaptive_max_pool1d_with_indices = _adaptive_max(1, "_with_indices")
adaptive_max_pool2d_with_indices = _adaptive_max(2, "_with_indices")
adaptive_max_pool3d_with_indices = _adaptive_max(3, "_with_indices")
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_average, _AXES)
max_unpool1d, max_unpool2d, max_unpool3d = map(_unpooling, _AXES)
