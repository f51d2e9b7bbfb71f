"""PyTorch's pooling modules, run by poolkit, and a few that PyTorch lacks.

Each is a subclass of its namesake in torch.nn, and holds nothing but its arguments, so that a
pickle does not depend on the release that wrote it.
"""

import copy
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from poolkit import Layer
from poolkit.torch import functional
from poolkit.torch._calls import is_even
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

_MaxPoolNd: Any = nn.MaxPool1d.__base__  # it holds the arguments, and its name is private


def _recast(module: nn.Module, cls: type[nn.Module]) -> nn.Module:
    """Changes the module's class, to or from one of these."""
    module.__class__ = cls
    vars(module).pop("__module__", None)
    if isinstance(module, _Leaf):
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

    def forward(self, input: Tensor) -> Tensor:
        return functional.pool(input, self.layer)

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


class _Extreme(_Pooling):
    dilation: Any
    return_indices: bool

    def forward(self, input: Tensor) -> Any:
        return type(self)._function(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.ceil_mode,
            self.return_indices,
        )


class _Average(_Pooling):
    dilation: _Size = 1  # also for a module that began as PyTorch's
    count_include_pad: bool
    divisor_override: int | None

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

    def forward(self, input: Tensor) -> Any:
        return type(self)._function(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
            dilation=self.dilation,
        )

    def extra_repr(self) -> str:
        return super().extra_repr() + (f", dilation={self.dilation}" if self.dilation != 1 else "")

    def _is_extended(self) -> bool:
        return self.dilation != 1 or super()._is_extended()


class _Norm(_Pooling):
    norm_type: float

    def forward(self, input: Tensor) -> Any:
        return type(self)._function(
            input, float(self.norm_type), self.kernel_size, self.stride, self.ceil_mode
        )


class _AdaptiveMax(_Pooling):
    output_size: Any
    return_indices: bool

    def forward(self, input: Tensor) -> Any:
        return type(self)._function(input, self.output_size, self.return_indices)


class _AdaptiveAverage(_Pooling):
    output_size: Any

    def forward(self, input: Tensor) -> Any:
        return type(self)._function(input, self.output_size)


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

    def forward(self, input: Tensor) -> Tensor:
        return functional.avg_pool1d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            dilation=self.dilation,
        )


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


class AdaptiveAvgPool1d(_AdaptiveAverage, nn.AdaptiveAvgPool1d, _Leaf):
    _function = functional.adaptive_avg_pool1d


class AdaptiveAvgPool2d(_AdaptiveAverage, nn.AdaptiveAvgPool2d, _Leaf):
    _function = functional.adaptive_avg_pool2d


class AdaptiveAvgPool3d(_AdaptiveAverage, nn.AdaptiveAvgPool3d, _Leaf):
    _function = functional.adaptive_avg_pool3d


class MaxUnpool1d(_Unpool, nn.MaxUnpool1d, _Leaf):
    _function = functional.max_unpool1d


class MaxUnpool2d(_Unpool, nn.MaxUnpool2d, _Leaf):
    _function = functional.max_unpool2d


class MaxUnpool3d(_Unpool, nn.MaxUnpool3d, _Leaf):
    _function = functional.max_unpool3d
