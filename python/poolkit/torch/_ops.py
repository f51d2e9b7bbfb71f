"""The operators in torch.ops.poolkit, with their fakes, gradients and vmap rules.

`pool` and `pool_with_indices` decide what to compute and break down into the operators whose names
start with an underscore, which only run kernels. Saved graphs hold these names and schemas.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from poolkit import Error, _core
from poolkit._inputs import check_broadcast
from poolkit.torch import _decompose, _gpus, _onnx, _private, _second_order
from poolkit.torch._calls import TorchError, is_recording
from poolkit.torch._geometry import DTYPE_NAMES, Geometry, output_order
from poolkit.torch._kernel import kernel_for

_library = torch.library.Library("poolkit", "DEF")  # type: ignore[no-untyped-call]
_ops = torch.ops.poolkit


def is_plain(x: object) -> bool:
    return _private.is_plain(x, _gpus.cuda_enabled())


def is_readable(x: Tensor) -> bool:
    return (
        _private.AVAILABLE
        and x.device.type in ("cpu", "cuda")
        and not _gpus.is_withheld(x)
        and x.dtype in DTYPE_NAMES
        and x.layout == torch.strided
        and not x.is_nested
    )


def can_run(x: Tensor) -> bool:
    """Whether the kernels can serve x, now or when the graph that it stands in for is run."""
    dispatches_itself = type(x).__torch_dispatch__ is not Tensor.__torch_dispatch__
    return (
        is_readable(x)
        and (not dispatches_itself or _private.is_tracing_tensor(x))
        and not _private.differentiates_by_transform(x)
    )


def call(operator: Any, composite: Any, *arguments: Any) -> Any:
    """The TorchScript exporter to ONNX would record an operator whole, so it gets the parts."""
    if torch.jit.is_tracing() and _onnx.is_exporting():  # type: ignore[attr-defined, no-untyped-call]
        with _onnx.reading_sizes():
            return composite(*arguments)
    return operator(*arguments)


def run(x: Tensor, layer: str, *where: Tensor) -> Any:
    return call(_ops.pool, _pool, x, layer, *where)


def run_with_indices(x: Tensor, layer: str) -> Any:
    return call(_ops.pool_with_indices, _pool_with_indices, x, layer)


def _as_mask(where: Tensor | None, x: Tensor) -> Tensor | None:
    """`where` as booleans. It may hold integers, as a tokenizer's attention mask does."""
    if where is None:
        return None
    if where.is_floating_point() or where.is_complex():  # an additive mask is 0 at the real cells
        raise TorchError(
            f"where has type {where.dtype}; it must be bool, and true at the real cells"
        )
    if where.device != x.device:
        raise TorchError(f"where is on {where.device}, but the input is on {x.device}")
    try:
        check_broadcast(tuple(where.shape), tuple(x.shape))
    except Error as refusal:
        raise TorchError(*refusal.args) from None
    # Converting an expanded mask would store its repeats. A graph must not rely on its strides.
    if where.dtype != torch.bool and type(where) is Tensor and not is_recording():
        where = where[tuple(slice(None if stride else 1) for stride in where.stride())]
    return where.bool()


def _pool(x: Tensor, layer: str, where: Tensor | None = None) -> Any:
    where = _as_mask(where, x)
    if _onnx.is_exporting():
        return _onnx.pool(x, layer, where)
    geometry = Geometry.of(layer, x, where)
    if not (can_run(x) and geometry.has_kernel() and (where is None or can_run(where))):
        return _decompose.pool(x, geometry, where)
    order = geometry.memory_order(x)
    if x.requires_grad and torch.is_grad_enabled():
        return _ops._forward_saving(x, layer, order, geometry.offset_bytes(), where)[0]
    return _ops._forward(x, layer, order, where)


def _pool_with_indices(x: Tensor, layer: str) -> Any:
    if _onnx.is_exporting():
        return _onnx.pool(x, layer, None), _onnx.indices(x, layer)
    geometry = Geometry.of(layer, x)
    if not geometry.rules.is_extreme:
        raise TorchError(f"{layer} has no indices; only max and min do")
    if not (can_run(x) and geometry.has_kernel()):
        return _decompose.pool(x, geometry), _decompose.indices(x, geometry)
    order = geometry.memory_order(x)
    if x.requires_grad and torch.is_grad_enabled():
        y, _, indices = _ops._forward_saving_indices(x, layer, order, geometry.offset_bytes())
        return y, indices
    return _ops._forward_indices(x, layer, order)


def _forward(x: Tensor, layer: str, order: list[int], where: Tensor | None = None) -> Tensor:
    return kernel_for(layer, x, x.shape, order, where).forward(x, where)


def _forward_fake(x: Tensor, layer: str, order: list[int], where: Tensor | None = None) -> Tensor:
    geometry = Geometry.of(layer, x, where)
    shape = geometry.output_shape
    return torch.empty_permuted(
        shape,
        output_order(layer, tuple(order), shape),
        dtype=geometry.output_dtype,
        device=x.device,
    )


def _forward_indices(x: Tensor, layer: str, order: list[int]) -> tuple[Tensor, Tensor]:
    return kernel_for(layer, x, x.shape, order).forward_indices(x)


def _forward_indices_fake(x: Tensor, layer: str, order: list[int]) -> tuple[Tensor, Tensor]:
    y = _forward_fake(x, layer, order)
    return y, y.new_empty_strided(y.shape, y.stride(), dtype=torch.int64)


def _forward_saving(
    x: Tensor, layer: str, order: list[int], offset_bytes: int, where: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    kernel = kernel_for(layer, x, x.shape, order, where)
    return kernel.forward_saving(x, math.prod(kernel.y_shape) * offset_bytes, where)


def _forward_saving_fake(
    x: Tensor, layer: str, order: list[int], offset_bytes: int, where: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    y = _forward_fake(x, layer, order, where)
    return y, y.new_empty(y.numel() * offset_bytes, dtype=torch.uint8)


def _forward_saving_indices(
    x: Tensor, layer: str, order: list[int], offset_bytes: int
) -> tuple[Tensor, Tensor, Tensor]:
    kernel = kernel_for(layer, x, x.shape, order)
    return kernel.forward_saving_indices(x, math.prod(kernel.y_shape) * offset_bytes)


def _forward_saving_indices_fake(
    x: Tensor, layer: str, order: list[int], offset_bytes: int
) -> tuple[Tensor, Tensor, Tensor]:
    y, indices = _forward_indices_fake(x, layer, order)
    return y, y.new_empty(y.numel() * offset_bytes, dtype=torch.uint8), indices


def _backward(
    dy: Tensor,
    x: Tensor | None,
    saved: Tensor,
    layer: str,
    shape: list[int],
    order: list[int],
    where: Tensor | None = None,
) -> Tensor:
    return kernel_for(layer, dy, shape, order, where).backward(dy, x, saved, where)


def _backward_fake(
    dy: Tensor,
    x: Tensor | None,
    saved: Tensor,
    layer: str,
    shape: list[int],
    order: list[int],
    where: Tensor | None = None,
) -> Tensor:
    return torch.empty_permuted(shape, order, dtype=dy.dtype, device=dy.device)


def _keep_for_backward(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, layer, order, offset_bytes = inputs[:4]
    where = inputs[4] if len(inputs) > 4 else None  # the operator with indices takes none
    ctx.problem = layer, x.shape, order
    # The same tensors as for a plain x, since a checkpoint may be recomputed by either route.
    reads_x = where is not None or Geometry.of(layer, x).backward_reads_x
    kept = x if reads_x else None, output[1] if offset_bytes else None
    ctx.save_for_backward(*kept, *([] if where is None else [where]))
    ctx.set_materialize_grads(False)


def backward(dy: Tensor, x: Tensor | None, saved: Tensor | None, *problem: Any) -> Any:
    saved = torch.empty(0, dtype=torch.uint8, device=dy.device) if saved is None else saved
    return _ops._backward(dy, x, saved, *problem)


def _gradient(ctx: Any, dy: Tensor | None, *_: None) -> tuple[Any, ...]:
    x, saved, *where = ctx.saved_tensors
    dx = None if dy is None else backward(dy, x, saved, *ctx.problem, *where)
    return dx, *[None] * (len(ctx.needs_input_grad) - 1)


def _keep_for_second_order(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    dy, x, saved, *ctx.problem, where = inputs
    ctx.save_for_backward(None if x is None else dy, x, saved, where)


def _second_gradient(ctx: Any, ddx: Tensor) -> tuple[Any, ...]:
    dy, x, saved, where = ctx.saved_tensors
    layer, _, order = ctx.problem
    others = [None] * (len(ctx.needs_input_grad) - 2)
    if x is None:
        return _second_order.from_offsets(ddx, saved, layer, order), None, *others
    return *_second_order.from_input(ddx, dy, x, layer, where), *others


def mapped_first(tensor: Tensor, dim: int | None, size: int) -> Tensor:
    """The tensor with vmap's axis in front, whether or not it had one."""
    return tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)


def _vmap_rule(operator: Any) -> Any:
    def rule(
        info: Any, dims: tuple[int | None, ...], x: Tensor, layer: str, where: Tensor | None = None
    ) -> tuple[Any, Any]:
        x = mapped_first(x, dims[0], info.batch_size)
        geometry = Geometry.of(layer, x.new_empty(x.shape[1:], device="meta"), where)
        has_batch = geometry.pooled[0] > 0 and geometry.rules.index_scope != _core.INDEX_TENSOR
        joins = has_batch and where is None
        if joins:
            calls = [operator(x.flatten(0, 1), layer)]
        elif where is None:  # there is no batch axis for the mapped one to join
            calls = [operator(sample, layer) for sample in x]
        else:
            masks = mapped_first(where, dims[2], info.batch_size)
            calls = [operator(sample, layer, mask) for sample, mask in zip(x, masks, strict=True)]
        outputs = [
            parts[0].unflatten(0, x.shape[:2]) if joins else torch.stack(parts)
            for parts in zip(*(c if isinstance(c, tuple) else (c,) for c in calls), strict=True)
        ]
        return (outputs[0] if len(outputs) == 1 else tuple(outputs)), 0

    return rule


def define(
    schema: str, kernel: Any, fake: Any = None, devices: Sequence[str] = ("CPU", "CUDA")
) -> Any:
    """Registers a kernel with its fake, or without one, a composite of other operators."""
    name = _library.define(schema, tags=[torch.Tag.pt2_compliant_tag])  # type: ignore[no-untyped-call]
    for key in devices if fake else ["CompositeImplicitAutograd"]:
        _library.impl(name, kernel, key)  # type: ignore[no-untyped-call]
    if fake:
        torch.library.register_fake(f"poolkit::{name}", fake, lib=_library)
    return getattr(_ops, name).default


for _operator in (
    define("pool(Tensor x, str layer, Tensor? where=None) -> Tensor", _pool),
    define("pool_with_indices(Tensor x, str layer) -> (Tensor, Tensor)", _pool_with_indices),
):
    torch.library.register_vmap(_operator, _vmap_rule(_operator))

define(
    "_forward(Tensor x, str layer, int[] order, Tensor? where=None) -> Tensor",
    _forward,
    _forward_fake,
)
define(
    "_forward_indices(Tensor x, str layer, int[] order) -> (Tensor, Tensor)",
    _forward_indices,
    _forward_indices_fake,
)
for _operator in (
    define(
        "_forward_saving(Tensor x, str layer, int[] order, int offset_bytes, Tensor? where=None)"
        " -> (Tensor, Tensor)",
        _forward_saving,
        _forward_saving_fake,
    ),
    define(
        "_forward_saving_indices(Tensor x, str layer, int[] order, int offset_bytes)"
        " -> (Tensor, Tensor, Tensor)",
        _forward_saving_indices,
        _forward_saving_indices_fake,
    ),
):
    torch.library.register_autograd(_operator, _gradient, setup_context=_keep_for_backward)
torch.library.register_autograd(
    define(
        "_backward(Tensor dy, Tensor? x, Tensor saved, str layer, SymInt[] shape, int[] order,"
        " Tensor? where=None) -> Tensor",
        _backward,
        _backward_fake,
    ),
    _second_gradient,
    setup_context=_keep_for_second_order,
)
