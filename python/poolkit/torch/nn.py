"""PyTorch's pooling modules, run by poolkit, and a few that PyTorch lacks.

Each is a subclass of its namesake in torch.nn, and pickles only its arguments and whether it began
as PyTorch's, so that a pickle does not depend on the release that wrote it.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.overrides import has_torch_function_unary

from poolkit import Layer
from poolkit.torch import _calls, _dispatch, _gpus, _private, _tuning, functional
from poolkit.torch._calls import Arguments, is_even
from poolkit.torch.functional import _Padding, _Size

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
    "MinPool1d",
    "MinPool2d",
    "MinPool3d",
    "Pool",
]

_MOST_CHOICES = 256
_MaxPoolNd: Any = nn.MaxPool1d.__base__  # it holds the arguments, and its name is private


def _recast(module: nn.Module, cls: type[nn.Module]) -> nn.Module:
    """Changes the module's class, to or from one of these."""
    module.__class__ = cls
    for name in ("__module__", "_was_pytorchs", "_shortcut"):
        vars(module).pop(name, None)
    if isinstance(module, _Leaf):
        vars(module)["_was_pytorchs"] = True
        module._mark_as_leaf()
    return module


class _Leaf(nn.Module):
    """A module that FX calls, hooks and all, instead of tracing through it."""

    def __init__(self) -> None:
        super().__init__()
        self._mark_as_leaf()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._mark_as_leaf()

    def _mark_as_leaf(self) -> None:
        # FX asks the object for its `__module__`, and pickle asks the class.
        if type(self).__module__ == __name__:
            vars(self)["__module__"] = nn.MaxPool2d.__module__


class Pool(_Leaf):
    """Any dialect's layer, such as Pool("tfjs.avgPool(3, 2, 'same')"), in that dialect's axes."""

    def __init__(self, layer: str | Layer) -> None:
        super().__init__()
        self.layer = (layer if isinstance(layer, Layer) else Layer(layer)).text

    def forward(self, input: Tensor, where: Tensor | None = None) -> Tensor:
        return functional.pool(input, self.layer, where=where)

    def extra_repr(self) -> str:
        return repr(self.layer)


class _Pooling(nn.Module):
    _function: ClassVar[Callable[..., Any]]
    kernel_size: Any
    stride: Any
    padding: Any
    ceil_mode: bool

    def __prepare_scriptable__(self) -> nn.Module:
        """TorchScript cannot call into poolkit, so it gets PyTorch's module."""
        namesake = self._namesake()
        if namesake is None:
            raise torch.jit.Error(f"TorchScript cannot compile {self}; trace or export it instead")
        return _recast(copy.copy(self), namesake)

    def _namesake(self) -> type[nn.Module] | None:
        """PyTorch's class, if it can do what this module does."""
        if type(self).__module__ != __name__ or self._is_extended():
            return None
        return getattr(nn, type(self).__name__, None)

    def _is_extended(self) -> bool:
        axes = 1 if type(self).__name__.endswith("1d") else 2
        return not is_even(getattr(self, "padding", 0), axes)


class _Shortcut(NamedTuple):
    """What a module needs to leave a call to PyTorch with less Python than PyTorch's own has."""

    function: Any  # None if PyTorch cannot run the layer
    arguments: Arguments
    small_bytes: int
    # By size and strides, whether PyTorch is faster in inference and in training.
    choices: dict[tuple[int, tuple[int, ...]], tuple[bool, bool]]


class _Reducing(_Pooling):
    """A layer that is left to PyTorch on the inputs where that is faster."""

    _kind: ClassVar[str]
    _axes: ClassVar[int]
    _was_pytorchs = False  # one that was made as poolkit's is left to PyTorch only in training
    return_indices: bool = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__ == __name__ and "_function" in vars(cls):
            name = cls._function.__name__
            cls._kind, cls._axes = name.partition("_pool")[0], int(name[-2])

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self).pop("_shortcut", None)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        state.pop("_shortcut", None)
        return state

    def forward(self, input: Tensor) -> Any:
        if is_dynamo_compiling() or type(input) is not Tensor:
            return self._pool(input)
        if has_torch_function_unary(input) and _private.is_only_under_own_modes(input):
            return _private.without_modes(_Reducing.forward, self, input)
        function, arguments, small_bytes, choices = self._shortcut
        if function is None or (_gpus._enabled and input.is_cuda):
            return self._pool(input)
        size = input.nbytes
        if size < small_bytes:
            return function(input, *arguments)
        left = choices.get((size, input.stride())) or self._choose(input)
        if left == (True, True) or left[input.requires_grad and torch.is_grad_enabled()]:
            return function(input, *arguments)
        return self._pool(input) if input.is_cpu else function(input, *arguments)

    @functools.cached_property
    def _shortcut(self) -> _Shortcut:
        call = self._kind, self._axes, self._arguments()
        if not self._has_fixed_arguments() or not _calls.pytorch_has(*call):
            return _Shortcut(None, (), 0, {})
        small_bytes = _tuning.SMALL_BYTES if self._was_pytorchs and self._kind != "lp" else 0
        return _Shortcut(*_calls.pytorchs_call(*call, self.return_indices), small_bytes, {})

    def _has_fixed_arguments(self) -> bool:
        return type(self).__module__ == __name__  # a subclass may work them out for each call

    def _choose(self, input: Tensor) -> tuple[bool, bool]:
        call = input, self._kind, self._axes, self._arguments(), bool(self.return_indices)
        in_inference = self._was_pytorchs and _tuning.pytorch_is_faster(*call, False)
        left = in_inference, _tuning.pytorch_is_faster(*call, True)
        choices = self._shortcut.choices
        if input.is_cpu and len(choices) < _MOST_CHOICES and not _calls.is_recording():
            choices[input.nbytes, input.stride()] = left
        return left

    def _arguments(self) -> Arguments:
        raise NotImplementedError

    def _pool(self, input: Tensor) -> Any:
        return _dispatch.run(input, self._kind, self._axes, self._arguments())


class _Extreme(_Reducing):
    dilation: Any

    def _arguments(self) -> Arguments:
        return self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode

    def _pool(self, input: Tensor) -> Any:
        return type(self)._function(input, *self._arguments(), self.return_indices)


class _Average(_Reducing):
    dilation: _Size = 1  # also for a module that began as PyTorch's
    count_include_pad: bool
    divisor_override: int | None = None

    def __init__(
        self,
        kernel_size: _Size,
        stride: _Size | None = None,
        padding: _Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        dilation: _Size = 1,
    ) -> None:
        super().__init__(
            kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
        )
        self.dilation = dilation

    def _arguments(self) -> Arguments:
        window = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return *window, self.count_include_pad, self.divisor_override

    def extra_repr(self) -> str:
        return super().extra_repr() + (f", dilation={self.dilation}" if self.dilation != 1 else "")

    def _is_extended(self) -> bool:
        return self.dilation != 1 or super()._is_extended()


class _Norm(_Reducing):
    norm_type: float

    def _has_fixed_arguments(self) -> bool:
        return isinstance(self.norm_type, (int, float)) and super()._has_fixed_arguments()

    def _arguments(self) -> Arguments:
        return float(self.norm_type), self.kernel_size, self.stride, self.ceil_mode

    def _pool(self, input: Tensor) -> Any:
        return type(self)._function(input, *self._arguments())


class _Adaptive(_Reducing):
    output_size: Any

    def _arguments(self) -> Arguments:
        return (self.output_size,)


class _AdaptiveMax(_Adaptive):
    def _pool(self, input: Tensor) -> Any:
        return type(self)._function(input, self.output_size, self.return_indices)


class _Unpool(_Pooling):
    def __init__(
        self, kernel_size: _Size, stride: _Size | None = None, padding: _Padding = 0
    ) -> None:
        super().__init__(kernel_size, stride, padding)
        if isinstance(padding, str):  # PyTorch takes it for a sequence of letters
            self.padding = padding

    def forward(self, input: Tensor, indices: Tensor, output_size: list[int] | None = None) -> Any:
        return type(self)._function(
            input, indices, self.kernel_size, self.stride, self.padding, output_size
        )


class AvgPool1d(_Average, nn.AvgPool1d, _Leaf):
    _function = functional.avg_pool1d

    def __init__(
        self,
        kernel_size: _Size,
        stride: _Size | None = None,
        padding: _Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        *,
        dilation: _Size = 1,
    ) -> None:
        arguments: Any = (kernel_size, stride, padding, ceil_mode, count_include_pad)
        nn.AvgPool1d.__init__(self, *arguments)
        self.dilation = dilation
        if isinstance(padding, str):  # PyTorch takes it for a sequence of letters
            self.padding = padding


class AvgPool2d(_Average, nn.AvgPool2d, _Leaf):
    _function = functional.avg_pool2d


class AvgPool3d(_Average, nn.AvgPool3d, _Leaf):
    _function = functional.avg_pool3d


class MaxPool1d(_Extreme, nn.MaxPool1d, _Leaf):
    _function = functional.max_pool1d


class MaxPool2d(_Extreme, nn.MaxPool2d, _Leaf):
    _function = functional.max_pool2d


class MaxPool3d(_Extreme, nn.MaxPool3d, _Leaf):
    _function = functional.max_pool3d


class MinPool1d(_Extreme, _MaxPoolNd, _Leaf):  # type: ignore[misc]
    _function = functional.min_pool1d


class MinPool2d(_Extreme, _MaxPoolNd, _Leaf):  # type: ignore[misc]
    _function = functional.min_pool2d


class MinPool3d(_Extreme, _MaxPoolNd, _Leaf):  # type: ignore[misc]
    _function = functional.min_pool3d


class LPPool1d(_Norm, nn.LPPool1d, _Leaf):
    _function = functional.lp_pool1d


class LPPool2d(_Norm, nn.LPPool2d, _Leaf):
    _function = functional.lp_pool2d


class LPPool3d(_Norm, nn.LPPool3d, _Leaf):
    _function = functional.lp_pool3d


class AdaptiveMaxPool1d(_AdaptiveMax, nn.AdaptiveMaxPool1d, _Leaf):
    _function = functional.adaptive_max_pool1d


class AdaptiveMaxPool2d(_AdaptiveMax, nn.AdaptiveMaxPool2d, _Leaf):
    _function = functional.adaptive_max_pool2d


class AdaptiveMaxPool3d(_AdaptiveMax, nn.AdaptiveMaxPool3d, _Leaf):
    _function = functional.adaptive_max_pool3d


class AdaptiveAvgPool1d(_Adaptive, nn.AdaptiveAvgPool1d, _Leaf):
    _function = functional.adaptive_avg_pool1d


class AdaptiveAvgPool2d(_Adaptive, nn.AdaptiveAvgPool2d, _Leaf):
    _function = functional.adaptive_avg_pool2d


class AdaptiveAvgPool3d(_Adaptive, nn.AdaptiveAvgPool3d, _Leaf):
    _function = functional.adaptive_avg_pool3d


class MaxUnpool1d(_Unpool, nn.MaxUnpool1d, _Leaf):
    _function = functional.max_unpool1d


class MaxUnpool2d(_Unpool, nn.MaxUnpool2d, _Leaf):
    _function = functional.max_unpool2d


class MaxUnpool3d(_Unpool, nn.MaxUnpool3d, _Leaf):
    _function = functional.max_unpool3d
