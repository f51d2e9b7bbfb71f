"""Chooses who runs each call.

A plain tensor goes straight to its kernel. Whatever watches or transforms tensors gets the
registered operator. What poolkit cannot take, what has to run without it, and what PyTorch
trains faster, goes to PyTorch.
"""

import operator
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import has_static_value
from torch.overrides import has_torch_function_unary

from poolkit.torch import _calls, _gpus, _ops, _private, _training, _tuning
from poolkit.torch._calls import Arguments, TorchError
from poolkit.torch._geometry import DTYPE_NAMES, Geometry
from poolkit.torch._kernel import Kernel, kernel_for

_MOST_KERNELS = 4096
_kernels: dict[tuple[Any, ...], Kernel] = {}


# The calls that autocast runs in float32, by kind, axes and whether they return indices.
_WIDENED = {
    call: devices
    for call, operators in {
        ("max", 3, False): ["max_pool3d"],
        ("max", 3, True): ["max_pool3d_with_indices"],
        ("min", 3, False): ["max_pool3d"],
        ("min", 3, True): ["max_pool3d_with_indices"],
        ("avg", 3, False): ["avg_pool3d"],
        ("lp", 1, False): ["pow.Tensor_Scalar"],
        ("lp", 2, False): ["pow.Tensor_Scalar"],
        ("lp", 3, False): ["pow.Tensor_Scalar", "avg_pool3d"],
        ("adaptive_max", 3, False): ["adaptive_max_pool3d"],
        ("adaptive_max", 3, True): ["adaptive_max_pool3d"],
        ("adaptive_avg", 3, False): ["adaptive_avg_pool3d"],
    }.items()
    if (devices := _private.autocast_widens(*operators))
}


def widen_under_autocast(x: Tensor, devices: tuple[str, ...]) -> Tensor:
    for device in devices:
        if torch.is_autocast_enabled(device) and isinstance(x, Tensor) and x.device.type == device:
            return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x
    return x


def run(x: Tensor, kind: str, axes: int, arguments: Arguments, with_indices: bool = False) -> Any:
    if has_torch_function_unary(x) and _private.is_only_under_own_modes(x):
        return _private.without_modes(run, x, kind, axes, arguments, with_indices)
    axes = operator.index(axes)  # torch.compile may have made a symbol of it
    trains = isinstance(x, Tensor) and x.requires_grad and torch.is_grad_enabled()
    if trains and _tuning.pytorch_is_faster(x, kind, axes, arguments, with_indices, trains):
        return _calls.run_in_pytorch(x, kind, axes, arguments, with_indices)
    if (kind, axes, with_indices) in _WIDENED:
        x = widen_under_autocast(x, _WIDENED[kind, axes, with_indices])
    if torch.compiler.is_compiling() or not _ops.is_plain(x) or x.dtype not in DTYPE_NAMES:
        return _run_watched(x, kind, axes, arguments, with_indices)
    kernel: Kernel | None
    try:
        kernel = _kernels[kind, axes, arguments, x.dtype, x.shape, x.stride(), x.get_device()]
    except (KeyError, TypeError):  # new, or spelled with lists
        try:
            kernel = _find_kernel(x, kind, axes, arguments)
        except TorchError as refusal:
            return _run_refused(refusal, x, kind, axes, arguments, with_indices)
    if kernel is None:
        return _calls.run_in_pytorch(x, kind, axes, arguments, with_indices)
    if trains:
        return _training.pool(x, kernel, with_indices)
    return kernel.forward_indices(x) if with_indices else kernel.forward(x)


def _find_kernel(x: Tensor, kind: str, axes: int, arguments: Arguments) -> Kernel | None:
    arguments = _calls.freeze(arguments)
    key = (kind, axes, arguments, x.dtype, x.shape, x.stride(), x.get_device())
    kernel = _kernels.get(key)
    if kernel is None:
        layer = _calls.layer_text(kind, axes, arguments)
        kernel = kernel_for(layer, x, x.shape, Geometry.of(layer, x).memory_order(x))
        if 0 in (*x.shape, *kernel.y_shape) and _calls.pytorch_has(kind, axes, arguments):
            return None  # there is no work, and PyTorch's strides for it follow no one rule
        if len(_kernels) >= _MOST_KERNELS:
            _kernels.clear()
        _kernels[key] = kernel
    return kernel


def _run_refused(
    refusal: TorchError, x: Tensor, kind: str, axes: int, arguments: Arguments, with_indices: bool
) -> Any:
    """Whatever the installed PyTorch accepts must keep working, so it has the last word."""
    if _calls.pytorch_has(kind, axes, arguments):
        try:
            return _calls.run_in_pytorch(x, kind, axes, arguments, with_indices)
        except (RuntimeError, ValueError, TypeError, IndexError):
            pass
    if x.is_cuda:  # the operator composes what only the GPU refuses, and repeats other refusals
        return _run_operator(x, kind, axes, arguments, with_indices)
    raise refusal from None


def _is_static(value: Any) -> bool:
    if _calls.is_sequence(value):
        return all(_is_static(item) for item in value)
    if isinstance(value, (int, torch.SymInt)):
        return has_static_value(value)
    return not hasattr(value, "__torch_function__")  # a tensor or FX's proxy


def prefers_pytorch(x: Any) -> bool:
    """Whether x should go to PyTorch's function, where there is one."""
    if not isinstance(x, Tensor) or _calls.is_recording():
        return True
    is_ordinary = type(x) in _private.ORDINARY_TYPES  # a subclass may know only PyTorch's
    if torch.compiler.is_dynamo_compiling():
        # The operator sorts out the rest, beyond the reach of the bytecode tracer.
        return not (is_ordinary and _ops.is_readable(x))
    if is_ordinary and any(getattr(x, "names", ())):
        return True  # named tensors, which older releases have
    return not ((is_ordinary or _private.is_tracing_tensor(x)) and _ops.can_run(x))


def _run_watched(x: Any, kind: str, axes: int, arguments: Arguments, with_indices: bool) -> Any:
    if _calls.pytorch_has(kind, axes, arguments) and (
        prefers_pytorch(x) or not _is_static(arguments)
    ):
        return _calls.run_in_pytorch(x, kind, axes, arguments, with_indices)
    if not hasattr(x, "__torch_function__"):
        raise TypeError(f"the input must be a Tensor, not a {type(x).__name__}")
    return _run_operator(x, kind, axes, arguments, with_indices)


def _run_operator(x: Any, kind: str, axes: int, arguments: Arguments, with_indices: bool) -> Any:
    layer = _calls.layer_text(kind, axes, _calls.freeze(arguments))
    if torch.compiler.is_dynamo_compiling() and _gpus.is_withheld(x):
        x = x.view_as(x)  # or the cache on disk could answer with a graph built under enable_cuda
    return _ops.run_with_indices(x, layer) if with_indices else _ops.run(x, layer)
