"""Runs poolkit's plans on the memory of plain CPU tensors, on PyTorch's threads."""

import ctypes
import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from poolkit import Error, _core
from poolkit.torch._calls import TorchError
from poolkit.torch._geometry import DTYPE_NAMES, Order, dense_strides, output_order

_dispatch_keys = torch._C._dispatch_keys
_active_keys = torch._C._dispatch_tls_local_include_set


def _key_sets(*optional: str, always: Sequence[str]) -> frozenset[int]:
    """The bits of each set of dispatch keys that has all of `always`, and any of the others."""

    def keys(name: str) -> torch._C.DispatchKeySet:
        return torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name))

    sets = [functools.reduce(lambda a, b: a | b, map(keys, always))]
    for name in optional:
        sets += [some | keys(name) for some in sets]
    return frozenset(some.raw_repr() for some in sets)


_PLAIN_TENSOR = _key_sets("ADInplaceOrView", "AutogradCPU", "AutocastCPU", always=["CPU"])
_PLAIN_THREAD = _key_sets("ADInplaceOrView", always=["BackendSelect"])


def is_plain(x: object) -> bool:
    """Whether x is ordinary CPU memory, and nothing but autograd is watching what is done to it.

    Every subclass, transform, tracer and mode shows up as a dispatch key or a torch function.
    """
    return (
        isinstance(x, Tensor)
        and not torch._C._has_torch_function_unary(x)
        and _dispatch_keys(x).raw_repr() in _PLAIN_TENSOR
        and _active_keys().raw_repr() in _PLAIN_THREAD
        and torch.autograd.forward_ad._current_level < 0
    )


def _find_executor() -> int:
    """The address of PyTorch's parallel loop, or 0 for poolkit's own threads."""
    for library in (torch._C.__file__, "torch_cpu"):  # Windows does not search dependencies
        try:
            function = ctypes.CDLL(library).torch_parallel_for
        except (OSError, AttributeError):
            continue
        return ctypes.cast(function, ctypes.c_void_p).value or 0
    return 0


EXECUTOR = _find_executor()


def laid_out(tensor: Tensor, strides: tuple[int, ...]) -> Tensor:
    """The tensor, or a copy of it if its elements are not where these strides put them."""
    actual = tensor.stride()
    if actual == strides or all(
        size == 1 or has == wants
        for size, has, wants in zip(tensor.shape, actual, strides, strict=True)
    ):
        return tensor
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)


class Kernel:
    """One layer, planned for one type, shape and memory order."""

    def __init__(self, layer: str, dtype: torch.dtype, shape: tuple[int, ...], order: Order):
        self.layer, self.x_shape, self.order = layer, shape, order
        self._x_strides = dense_strides(shape, order)
        try:
            self._plan = _core.Plan(layer, DTYPE_NAMES[dtype], shape, self._x_strides)
        except Error as refusal:
            raise TorchError(*refusal.args) from None
        self.saved_bytes = self._plan.saved_bytes
        self.reads_x = self._plan.backward_reads_x
        self._y_dtype = getattr(torch, self._plan.output_dtype)
        self.y_shape = self._plan.output_shape
        self._y_strides = dense_strides(self.y_shape, output_order(order, len(self.y_shape)))
        # An input axis of one cell has no place in memory for a longer output axis to inherit, so
        # there the plan may write another order than the one that was promised.
        written = zip(self.y_shape, self._plan.output_strides, self._y_strides, strict=True)
        self._rearranges = any(size > 1 and has != wants for size, has, wants in written)
        self._written_strides = self._plan.output_strides if self._rearranges else self._y_strides

    def _new_output(self, like: Tensor, dtype: torch.dtype) -> Tensor:
        return like.new_empty_strided(self.y_shape, self._written_strides, dtype=dtype)

    def _delivered(self, y: Tensor) -> Tensor:
        return laid_out(y, self._y_strides) if self._rearranges else y

    def forward(self, x: Tensor) -> Tensor:
        x, y = laid_out(x, self._x_strides), self._new_output(x, self._y_dtype)
        self._plan.forward(x.data_ptr(), y.data_ptr(), torch.get_num_threads(), EXECUTOR)
        return self._delivered(y)

    def forward_indices(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x, y = laid_out(x, self._x_strides), self._new_output(x, self._y_dtype)
        indices = self._new_output(x, torch.int64)
        self._plan.forward_indices(
            x.data_ptr(), y.data_ptr(), indices.data_ptr(), torch.get_num_threads(), EXECUTOR
        )
        return self._delivered(y), self._delivered(indices)

    def forward_saving(self, x: Tensor, saved_bytes: int) -> tuple[Tensor, Tensor]:
        self._check_room(saved_bytes)
        x, y = laid_out(x, self._x_strides), self._new_output(x, self._y_dtype)
        saved = x.new_empty(saved_bytes, dtype=torch.uint8)
        if saved_bytes > self.saved_bytes:
            saved[self.saved_bytes :].zero_()
        self._plan.forward_saving(
            x.data_ptr(), y.data_ptr(), saved.data_ptr(), torch.get_num_threads(), EXECUTOR
        )
        return self._delivered(y), saved

    def backward(self, dy: Tensor, x: Tensor | None, saved: Tensor) -> Tensor:
        # These are about to become bare addresses, and saved-tensor hooks may have remade them.
        if dy.shape != self.y_shape or dy.dtype != self._y_dtype:
            raise TorchError(f"a gradient of {dy.dtype} {tuple(dy.shape)} does not fit the output")
        if x is not None:
            if x.shape != self.x_shape or x.dtype != dy.dtype or not x.is_cpu:
                raise TorchError(f"the saved input came back as {x.dtype} {tuple(x.shape)}")
            x = laid_out(x, self._x_strides)
        self._check_room(saved.numel() if saved.is_cpu and saved.dtype == torch.uint8 else -1)
        dy, saved = laid_out(dy, self._written_strides), saved.contiguous()
        dx = dy.new_empty_strided(self.x_shape, self._x_strides)
        self._plan.backward(
            0 if x is None else x.data_ptr(),
            saved.data_ptr(),
            dy.data_ptr(),
            dx.data_ptr(),
            torch.get_num_threads(),
            EXECUTOR,
        )
        return dx

    def unpool(self, y: Tensor, indices: Tensor) -> Tensor:
        y, indices = laid_out(y, self._written_strides), laid_out(indices, self._written_strides)
        x = y.new_empty_strided(self.x_shape, self._x_strides)
        try:
            self._plan.unpool(y.data_ptr(), indices.data_ptr(), x.data_ptr())
        except Error as refusal:
            raise TorchError(*refusal.args) from None
        return x

    def _check_room(self, saved_bytes: int) -> None:
        if saved_bytes < self.saved_bytes:
            raise TorchError(f"{self.layer} keeps its offsets in {self.saved_bytes} bytes of uint8")


@functools.lru_cache(maxsize=1024)
def kernel_for(layer: str, dtype: torch.dtype, shape: tuple[int, ...], order: Order) -> Kernel:
    return Kernel(layer, dtype, shape, order)
