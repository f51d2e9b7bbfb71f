"""A call to a pooling function: how poolkit spells it, and how PyTorch itself would run it.

`kind` is the function's name up to "_pool", or "layer" for layer text. Its `arguments` are:

    max, min                     kernel_size, stride, padding, dilation, ceil_mode
    avg                          the same, then count_include_pad, divisor_override
    lp                           norm_type, kernel_size, stride, ceil_mode
    adaptive_max, adaptive_avg   output_size
    layer                        the text
"""

import numbers
import operator
from typing import Any

import torch
import torch.nn.functional as F

from poolkit import Error
from poolkit.torch import _private

Arguments = tuple[Any, ...]


class TorchError(Error, RuntimeError):
    """A refusal. It is also a RuntimeError, which is what code written for PyTorch catches."""


def is_recording() -> bool:
    """Whether a graph is being exported or traced, to run where poolkit may not be installed."""
    # In PyTorch 2.11 the function alone is also true under torch.compile.
    exports = torch.compiler.is_exporting() and getattr(torch.compiler, "_is_exporting_flag", True)
    return bool(exports or torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]


def is_sequence(value: object) -> bool:
    return isinstance(value, (tuple, list))


def is_even(padding: Any, axes: int) -> bool:
    """Whether this is padding as PyTorch knows it: one number for both ends of an axis."""
    if not is_sequence(padding):
        return not isinstance(padding, str)
    return not (axes == 1 and len(padding) == 2) and not any(is_sequence(p) for p in padding)


def pytorch_has(kind: str, axes: int, arguments: Arguments) -> bool:
    if kind == "avg":
        dilation = arguments[3]
        dilated = any(d != 1 for d in dilation) if is_sequence(dilation) else dilation != 1
        return not dilated and is_even(arguments[2], axes)
    if kind == "max":
        return is_even(arguments[2], axes)
    return kind not in ("min", "layer")


def _average_arguments(axes: int, arguments: Arguments) -> Arguments:
    kernel_size, stride, padding, _, ceil_mode, count_include_pad, divisor = arguments
    window = kernel_size, [] if stride is None else stride, padding
    if ceil_mode is False and count_include_pad is True and divisor is None:
        return window
    return *window, ceil_mode, count_include_pad, *(() if axes == 1 else (divisor,))


def _is_plain_size(size: Any) -> bool:
    return type(size) is int or (type(size) is tuple and all(type(each) is int for each in size))


def pytorchs_call(
    kind: str, axes: int, arguments: Arguments, with_indices: bool
) -> tuple[Any, Arguments]:
    """PyTorch's most direct function for this call, and its arguments after the input."""
    name = f"{kind}_pool{axes}d"
    if kind == "avg":
        return getattr(F, name), _average_arguments(axes, arguments)
    if kind.startswith("adaptive") and _is_plain_size(arguments[0]):
        builtin = _private.builtin(name)
        if builtin and (kind == "adaptive_avg" or with_indices):
            return builtin, arguments
        if builtin:
            return (lambda x, size: builtin(x, size)[0]), arguments
    if with_indices:
        return getattr(F, f"{name}_with_indices"), arguments
    if kind == "max" and arguments[1] is not None:
        return getattr(torch, name), arguments
    return getattr(F, name), arguments


def run_in_pytorch(x: Any, kind: str, axes: int, arguments: Arguments, with_indices: bool) -> Any:
    """Uses the function of torch.nn.functional, which is the one that FX and subclasses know."""
    function = getattr(F, f"{kind}_pool{axes}d")
    if kind == "avg":
        return function(x, *_average_arguments(axes, arguments))
    if kind in ("max", "adaptive_max"):
        return function(x, *arguments, return_indices=with_indices)
    return function(x, *arguments)


def freeze(value: Any) -> Any:
    """The same value in plain, hashable types. Sizes often arrive as lists or NumPy numbers."""
    if value is None or isinstance(value, (bool, str)):
        return value
    if is_sequence(value):
        return tuple(freeze(item) for item in value)
    if isinstance(value, (numbers.Integral, torch.SymInt)):
        return operator.index(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if hasattr(value, "tolist"):
        return freeze(value.tolist())
    raise TorchError(f"a pooling argument cannot be a {type(value).__name__}")


def per_axis(name: str, value: Any, axes: int) -> tuple[Any, ...]:
    values = tuple(value) if is_sequence(value) else (value,)
    if len(values) not in (1, axes):
        raise TorchError(f"{name} is {value}; give one value, or one for each of {axes} axes")
    return values if len(values) == axes else values * axes


def padding_pairs(padding: Any, axes: int) -> tuple[tuple[Any, ...], ...]:
    """(before, after) for each axis, from any padding but "same"."""
    if isinstance(padding, str):
        if padding != "valid":
            raise TorchError(f"padding is {padding!r}; the names are 'same' and 'valid'")
        padding = 0
    if axes == 1 and is_sequence(padding) and len(padding) == 2:
        padding = (padding,)
    pairs = tuple(
        tuple(p) if is_sequence(p) else (p, p) for p in per_axis("padding", padding, axes)
    )
    if any(len(pair) != 2 for pair in pairs):
        raise TorchError(f"padding is {padding}; an axis takes a number or (before, after)")
    return pairs


def stride_or_kernel(stride: Any, kernel_size: Any) -> Any:
    return kernel_size if stride is None or (is_sequence(stride) and not stride) else stride


def _literal(value: Any) -> str:
    if is_sequence(value):
        return "[" + ", ".join([_literal(item) for item in value]) + "]"
    return repr(value)


def call_text(name: str, **arguments: Any) -> str:
    return name + "(" + ", ".join([f"{k}={_literal(v)}" for k, v in arguments.items()]) + ")"


def _neutral_text(kind: str, axes: int, arguments: Arguments) -> str:
    kernel_size, stride, padding, dilation, ceil_mode = arguments[:5]
    fields: dict[str, Any] = {
        "window": per_axis("kernel_size", kernel_size, axes),
        "stride": per_axis("stride", stride_or_kernel(stride, kernel_size), axes),
        "dilation": per_axis("dilation", dilation, axes),
    }
    if isinstance(padding, str) and padding == "same":
        fields["pad"] = "same"
    else:
        fields["pad"] = padding_pairs(padding, axes)
        fields["rounding"] = "ceil_inside" if ceil_mode else "floor"
    if kind == "avg":
        count_include_pad, divisor = arguments[5:]
        counted = "padded" if count_include_pad else "real"
        fields["divisor"] = counted if divisor is None else divisor
    return call_text(f"poolkit.{kind}", axes=list(range(-axes, 0)), **fields)


def global_text(kind: str, axes: Any, keepdims: bool) -> str:
    return call_text(f"poolkit.{kind}", axes=freeze(axes), keepdims=bool(keepdims))


def layer_text(kind: str, axes: int, arguments: Arguments) -> str:
    """The layer that does this call. The arguments must be frozen."""
    if kind == "layer":
        return str(arguments[0])
    if not pytorch_has(kind, axes, arguments):
        return _neutral_text(kind, axes, arguments)
    if kind == "adaptive_max":
        return call_text(f"torch.AdaptiveMaxPool{axes}d", output_size=arguments[0])
    if kind == "adaptive_avg":
        return call_text(f"torch.AdaptiveAvgPool{axes}d", output_size=arguments[0])
    kernel_size, stride = arguments[1:3] if kind == "lp" else arguments[:2]
    fields = {"kernel_size": kernel_size, "stride": stride_or_kernel(stride, kernel_size)}
    if kind == "lp":
        fields.update(norm_type=arguments[0], ceil_mode=bool(arguments[3]))
        return call_text(f"torch.LPPool{axes}d", **fields)
    fields.update(padding=arguments[2], ceil_mode=bool(arguments[4]))
    if kind == "max":
        return call_text(f"torch.MaxPool{axes}d", dilation=arguments[3], **fields)
    if arguments[6] is not None:
        fields["divisor_override"] = arguments[6]
    return call_text(f"torch.AvgPool{axes}d", count_include_pad=bool(arguments[5]), **fields)
