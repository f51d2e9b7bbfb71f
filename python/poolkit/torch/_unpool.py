"""Max unpooling: its output size, and the operator torch.ops.poolkit.unpool."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from poolkit.torch import _calls, _dispatch, _onnx, _ops, _private
from poolkit.torch._calls import TorchError
from poolkit.torch._geometry import channels_last_order
from poolkit.torch._kernel import kernel_for

_WIDENS = _private.autocast_widens("max_unpool2d")


def run(
    y: Tensor,
    indices: Tensor,
    axes: int,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    output_size: Sequence[int] | None,
) -> Any:
    axes = operator.index(axes)  # torch.compile may have made a symbol of it
    if _calls.is_even(padding, axes) and (
        _dispatch.prefers_pytorch(y) or y.is_cuda or 0 in y.shape
    ):
        function = getattr(F, f"max_unpool{axes}d")
        return function(y, indices, kernel_size, stride, padding, output_size)
    size = _output_size(y, axes, kernel_size, stride, padding, output_size)
    y = _dispatch.widen_under_autocast(y, _WIDENS)
    return _ops.call(torch.ops.poolkit.unpool, _unpool, y, indices, size)


def _output_size(
    y: Tensor, axes: int, kernel_size: Any, stride: Any, padding: Any, asked: Sequence[int] | None
) -> list[int]:
    if y.dim() - axes not in (1, 2):
        raise TorchError(f"the input has rank {y.dim()}; it must be {axes + 1} or {axes + 2}")
    windows = _calls.per_axis("kernel_size", kernel_size, axes)
    strides = _calls.per_axis("stride", _calls.stride_or_kernel(stride, kernel_size), axes)
    if isinstance(padding, str) and padding == "same":
        usual = [y.shape[a - axes] * strides[a] for a in range(axes)]
    else:
        pads = _calls.padding_pairs(padding, axes)
        usual = [
            (y.shape[a - axes] - 1) * strides[a] + windows[a] - sum(pads[a]) for a in range(axes)
        ]
    if asked is None:
        return usual
    if len(asked) not in (axes, y.dim(), axes + 2):
        raise TorchError(f"output_size is {tuple(asked)}; give {axes} sizes, or a whole shape")
    size = list(asked[-axes:])
    if any(abs(size[a] - usual[a]) >= strides[a] for a in range(axes)):
        raise TorchError(f"output_size is {size}; it must be less than a stride away from {usual}")
    return size


def _unpool(y: Tensor, indices: Tensor, size: list[int]) -> Any:
    if indices.dtype != torch.int64 or indices.shape != y.shape or indices.device != y.device:
        raise TorchError(
            f"the indices are {indices.dtype} {tuple(indices.shape)} on {indices.device}; "
            f"they must be torch.int64 {tuple(y.shape)} on {y.device}"
        )
    if any(length < 0 for length in size):
        raise TorchError(f"the output's size would be {size}; the padding is too large")
    axes = len(size)
    if y.is_cpu and _ops.can_run(y) and not _onnx.is_exporting():
        # PyTorch keeps channels last only in 2-D, and takes a row for an image of one column.
        images = y.unsqueeze(-1) if axes == 1 else y
        layout = channels_last_order(images, 2) if axes < 3 else range(y.dim())
        order = [axis for axis in layout if axis < y.dim()]
        return torch.ops.poolkit._unpool(y, indices, size, order)
    # One spare cell in front takes what has the index -1.
    cells = y.new_zeros(*y.shape[:-axes], 1 + math.prod(size))
    placed = cells.scatter(-1, indices.flatten(-axes) + 1, y.flatten(-axes))
    return placed[..., 1:].unflatten(-1, size).contiguous()  # type: ignore[no-untyped-call]


def _place(y: Tensor, indices: Tensor, size: list[int], order: list[int]) -> Tensor:
    axes = len(size)
    pooled, outputs = list(range(-axes, 0)), list(y.shape[-axes:])
    layer = f"poolkit.max(1, axes={pooled}, output_size={outputs})"
    return kernel_for(layer, y, (*y.shape[:-axes], *size), order).unpool(y, indices)


def _place_fake(y: Tensor, indices: Tensor, size: list[int], order: list[int]) -> Tensor:
    shape = (*y.shape[: -len(size)], *size)
    return torch.empty_permuted(shape, order, dtype=y.dtype, device=y.device)


def _keep_indices(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.axes = len(inputs[2])


def _gradient(ctx: Any, dx: Tensor) -> tuple[Any, ...]:
    (indices,) = ctx.saved_tensors
    lead = indices.shape[: -ctx.axes]
    cells = dx.reshape(*lead, math.prod(dx.shape[-ctx.axes :]))
    dy = cells.gather(-1, indices.flatten(-ctx.axes).clamp(min=0)).view(indices.shape)
    return dy.masked_fill(indices < 0, 0), None, None, None


def _vmap_rule(
    info: Any, dims: tuple[int | None, ...], y: Tensor, indices: Tensor, size: list[int]
) -> tuple[Tensor, int]:
    y = _ops.mapped_first(y, dims[0], info.batch_size)
    indices = _ops.mapped_first(indices, dims[1], info.batch_size)
    x = torch.ops.poolkit.unpool(y.flatten(0, 1), indices.flatten(0, 1), size)
    return x.unflatten(0, y.shape[:2]), 0


torch.library.register_vmap(
    _ops.define("unpool(Tensor y, Tensor indices, SymInt[] size) -> Tensor", _unpool), _vmap_rule
)
torch.library.register_autograd(
    _ops.define(
        "_unpool(Tensor y, Tensor indices, SymInt[] size, int[] order) -> Tensor",
        _place,
        _place_fake,
        devices=["CPU"],
    ),
    _gradient,
    setup_context=_keep_indices,
)
