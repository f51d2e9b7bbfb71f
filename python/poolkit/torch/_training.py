"""Autograd for plain tensors, without the cost of a trip through the dispatcher."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from poolkit.torch import _ops
from poolkit.torch._kernel import Kernel


class Pooling(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Kernel, with_indices: bool) -> Any:
        ctx.kernel = kernel.backward_kernel or kernel
        if with_indices:
            y, saved, indices = kernel.forward_saving_indices(x, kernel.saved_bytes)
            ctx.set_materialize_grads(False)  # or the indices would get a gradient of zeros
        elif kernel.saved_bytes:
            y, saved = kernel.forward_saving(x, kernel.saved_bytes)
        else:
            y, saved = kernel.forward(x), None
        ctx.save_for_backward(x if kernel.reads_x else None, saved)
        return (y, indices) if with_indices else y

    @staticmethod
    def backward(ctx: Any, dy: Tensor | None, *_: None) -> tuple[Tensor | None, None, None]:
        if dy is None:
            return None, None, None
        kernel, (x, saved) = ctx.kernel, ctx.saved_tensors
        if torch.is_grad_enabled() or torch.compiler.is_compiling() or not _ops.is_plain(dy):
            problem = kernel.layer, kernel.x_shape, kernel.order
            return _ops.backward(dy, x, saved, *problem), None, None
        return kernel.backward(dy, x, saved), None, None


# Function.apply only prepares for torch.func, which is not at work on a plain tensor.
pool: Any = super(Function, Pooling).apply
