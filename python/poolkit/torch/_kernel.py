"""Runs poolkit's plans on the memory of plain tensors, on PyTorch's threads or current stream."""

import ctypes
import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from poolkit import Error, _core
from poolkit._layout import dense_strides
from poolkit.torch._calls import TorchError
from poolkit.torch._geometry import DTYPE_NAMES, Geometry, Order, output_order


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
    """One layer, planned for one type, shape, memory order, GPU (-1 for the CPU) and mask."""

    def __init__(
        self,
        layer: str,
        dtype: torch.dtype,
        shape: tuple[int, ...],
        order: Order,
        gpu: int,
        where_strides: tuple[int, ...] = (),
    ):
        self.layer, self.x_shape, self.order, self._gpu = layer, shape, order, gpu
        self._x_strides = dense_strides(shape, order)
        geometry = Geometry(layer, dtype, shape, gpu, bool(where_strides))
        rules = geometry.rules._replace(where_strides=where_strides)
        try:
            self._plan = _core.Plan(rules, DTYPE_NAMES[dtype], shape, self._x_strides, None, gpu)
        except Error as refusal:
            raise TorchError(*refusal.args) from None
        self.saved_bytes = self._plan.saved_bytes
        self._scratch_bytes = self._plan.scratch_bytes
        self._forward_scratch_bytes = self._plan.forward_scratch_bytes
        self.reads_x = self._plan.backward_reads_x or (gpu >= 0 and geometry.backward_reads_x)
        self._y_dtype = getattr(torch, self._plan.output_dtype)
        self.y_shape = self._plan.output_shape
        self._y_strides = dense_strides(self.y_shape, output_order(layer, order, self.y_shape))
        # An input axis of one cell has no place in memory for a longer output axis to inherit, so
        # there the plan may write another order than the one that was promised.
        written = zip(self.y_shape, self._plan.output_strides, self._y_strides, strict=True)
        self._rearranges = any(size > 1 and has != wants for size, has, wants in written)
        self._written_strides = self._plan.output_strides if self._rearranges else self._y_strides
        row_major = tuple(range(len(shape)))
        self.backward_kernel: Kernel | None = None  # if another one gives the gradient's layout
        if geometry.is_pytorchs_mean and order != row_major:
            self.backward_kernel = Kernel(layer, dtype, shape, row_major, gpu, where_strides)

    def _new_output(self, like: Tensor, dtype: torch.dtype) -> Tensor:
        return like.new_empty_strided(self.y_shape, self._written_strides, dtype=dtype)

    def _delivered(self, y: Tensor) -> Tensor:
        return laid_out(y, self._y_strides) if self._rearranges else y

    def _new_saved(self, like: Tensor, saved_bytes: int) -> Tensor:
        self._check_room(saved_bytes)
        saved = like.new_empty(saved_bytes, dtype=torch.uint8)
        if saved_bytes > self.saved_bytes:
            saved[self.saved_bytes :].zero_()
        return saved

    def _run(
        self,
        run: Callable[..., None],
        like: Tensor,
        scratch_bytes: int,
        *arrays: int,
        where: Tensor | None = None,
    ) -> None:
        if self._gpu < 0:
            run(
                *arrays, torch.get_num_threads(), EXECUTOR, 0 if where is None else where.data_ptr()
            )
            return
        # Once it is freed, the allocator gives this memory only to later work on the same stream.
        scratch = like.new_empty(scratch_bytes, dtype=torch.uint8) if scratch_bytes else None
        stream = torch.cuda.current_stream(self._gpu).cuda_stream
        run(*arrays, stream, 0 if scratch is None else scratch.data_ptr())

    def forward(self, x: Tensor, where: Tensor | None = None) -> Tensor:
        x, y = laid_out(x, self._x_strides), self._new_output(x, self._y_dtype)
        arrays = x.data_ptr(), y.data_ptr()
        self._run(self._plan.forward, x, self._forward_scratch_bytes, *arrays, where=where)
        return self._delivered(y)

    def forward_indices(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x, y = laid_out(x, self._x_strides), self._new_output(x, self._y_dtype)
        indices = self._new_output(x, torch.int64)
        arrays = x.data_ptr(), y.data_ptr(), indices.data_ptr()
        self._run(self._plan.forward_indices, x, self._forward_scratch_bytes, *arrays)
        return self._delivered(y), self._delivered(indices)

    def forward_saving(
        self, x: Tensor, saved_bytes: int, where: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        x, y = laid_out(x, self._x_strides), self._new_output(x, self._y_dtype)
        saved = self._new_saved(x, saved_bytes)
        arrays = x.data_ptr(), y.data_ptr(), saved.data_ptr()
        self._run(self._plan.forward_saving, x, self._forward_scratch_bytes, *arrays, where=where)
        return self._delivered(y), saved

    def forward_saving_indices(self, x: Tensor, saved_bytes: int) -> tuple[Tensor, Tensor, Tensor]:
        x, y = laid_out(x, self._x_strides), self._new_output(x, self._y_dtype)
        saved, indices = self._new_saved(x, saved_bytes), self._new_output(x, torch.int64)
        arrays = x.data_ptr(), y.data_ptr(), saved.data_ptr(), indices.data_ptr()
        self._run(self._plan.forward_saving_indices, x, self._forward_scratch_bytes, *arrays)
        return self._delivered(y), saved, self._delivered(indices)

    def backward(
        self, dy: Tensor, x: Tensor | None, saved: Tensor | None, where: Tensor | None = None
    ) -> Tensor:
        # These are about to become bare addresses, and saved-tensor hooks may have remade them.
        if dy.shape != self.y_shape or dy.dtype != self._y_dtype:
            raise TorchError(f"a gradient of {dy.dtype} {tuple(dy.shape)} does not fit the output")
        x_address = saved_address = 0
        if x is not None:
            if x.shape != self.x_shape or x.dtype != dy.dtype or x.device != dy.device:
                raise TorchError(f"the saved input came back as {x.dtype} {tuple(x.shape)}")
            x = laid_out(x, self._x_strides)
            x_address = x.data_ptr()
        if saved is not None:
            is_usable = saved.device == dy.device and saved.dtype == torch.uint8
            self._check_room(saved.numel() if is_usable else -1)
            saved = saved.contiguous()
            saved_address = saved.data_ptr()
        dy = laid_out(dy, self._written_strides)
        dx = dy.new_empty_strided(self.x_shape, self._x_strides)
        arrays = x_address, saved_address, dy.data_ptr(), dx.data_ptr()
        self._run(self._plan.backward, dy, self._scratch_bytes, *arrays, where=where)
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


_cached_kernel = functools.lru_cache(maxsize=1024)(Kernel)


def kernel_for(
    layer: str,
    like: Tensor,
    shape: Sequence[int],
    order: Sequence[int],
    where: Tensor | None = None,
) -> Kernel:
    """For an input of this shape, with the type and device of `like`."""
    if where is not None and (where.dtype != torch.bool or where.device != like.device):
        raise TorchError(f"where is {where.dtype} on {where.device}, which no kernel can read")
    strides = () if where is None else where.expand(tuple(shape)).stride()
    return _cached_kernel(layer, like.dtype, tuple(shape), tuple(order), like.get_device(), strides)
