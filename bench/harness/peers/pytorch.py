"""PyTorch's own kernels, without autograd, writing into given arrays wherever they can.

Lp has no kernel of its own, so it is the functional form, with autograd.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from ..problem import Contender, Mode, Problem, page_aligned, repeating
from . import peer_op

NAME = "PyTorch"
TYPES_LACKED = ("uint16", "uint32", "uint64", "bool")
aten = torch.ops.aten
Result = torch.Tensor | tuple[torch.Tensor, torch.Tensor]  # y, perhaps with indices
Forward = Callable[[], Result]
Backward = Callable[[Result], torch.Tensor]


def version() -> str:
    return torch.__version__


def as_tensor(array: np.ndarray) -> torch.Tensor:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def flattened(problem: Problem, tensor: torch.Tensor) -> np.ndarray:
    """In the problem's memory order."""
    tensor = tensor.detach().float() if tensor.dtype == torch.bfloat16 else tensor.detach()
    return (tensor if problem.channels_first else tensor.movedim(1, -1)).numpy().ravel()


def _tensor(problem: Problem, flat: np.ndarray | None, shape: tuple[int, ...]) -> torch.Tensor:
    """A 1-D problem becomes 2-D, as it does inside PyTorch."""
    if flat is None:
        return torch.empty(0)
    if len(shape) == 3:
        shape = (*shape[:2], 1, shape[2])
    return as_tensor(problem.view(flat, shape))


def _passes(problem: Problem) -> tuple[Forward, Backward]:
    case, op = problem.case, peer_op(problem.case)
    x, dx = (_tensor(problem, flat, case.shape) for flat in (problem.x, problem.dx))
    y, dy = (_tensor(problem, flat, problem.y_shape) for flat in (problem.y, problem.dy))

    def per_axis(value: int, neutral: int) -> list[int]:
        return [neutral, value] if case.dimensions == 1 else [value] * case.dimensions

    name = f"{op}_pool{x.dim() - 2}d"
    if case.bins:
        name, arguments = f"adaptive_{name}", [per_axis(case.bins, 1)]
    else:
        arguments = [per_axis(case.window, 1), per_axis(case.stride, 1), per_axis(case.pad, 0)]

    if op == "avg" and case.bins == 1:  # PyTorch's layer takes the mean in this case
        mean = partial(torch.mean, x, list(range(2, x.dim())), True, out=y)
        area = math.prod(case.shape[2:])
        return mean, lambda _: dx.copy_(dy / area)

    out: object = y
    if op == "max":
        out = (y, _tensor(problem, page_aligned(problem.y.size, np.int64), problem.y_shape))
        if not case.bins:
            name += "_with_indices"
            arguments += [per_axis(case.dilation, 1), case.ceil]
    elif not case.bins:
        arguments += [case.ceil, not case.exclude_pad, None]

    # In 3-D, only windowed max heeds the strides of a given output; the others must allocate.
    allocates = case.dimensions == 3 and not problem.channels_first and (op == "avg" or case.bins)
    forward = partial(getattr(torch._C._nn, name), x, *arguments, out=None if allocates else out)
    if op == "avg" and case.bins:  # its out= form only adds a copy
        backward = partial(getattr(aten, f"_{name}_backward").default, dy, x)
    else:
        overloads = getattr(aten, f"{name}_backward")
        call = overloads.default if allocates else partial(overloads.grad_input, grad_input=dx)
        backward = partial(call, dy, x, *([] if case.bins else arguments))
    return forward, (lambda result: backward(result[1])) if op == "max" else (lambda _: backward())


def _contender(problem: Problem, forward: Forward, backward: Backward | None = None) -> Contender:
    results: list[Result] = []

    def step() -> None:
        results[:] = [forward()]
        if backward:
            results.append(backward(results[0]))

    def outputs() -> list[np.ndarray]:
        y, *indices = results[0] if isinstance(results[0], tuple) else results[:1]
        others = indices if problem.mode is Mode.indices else results[1:]
        return [flattened(problem, tensor) for tensor in (y, *others)]

    return Contender(NAME, repeating(step), outputs)


def with_autograd(problem: Problem, layer: Callable[[torch.Tensor], torch.Tensor]) -> Contender:
    """A layer as a model calls it."""
    x = as_tensor(problem.view(problem.x, problem.case.shape))
    if problem.mode is Mode.forward:
        return _contender(problem, partial(layer, x))
    dy = as_tensor(problem.view(problem.dy, problem.y_shape))
    forward = partial(layer, x.requires_grad_())
    return _contender(problem, forward, lambda y: torch.autograd.grad(y, x, dy)[0])


def _over_sequences(problem: Problem) -> Contender:
    """The usual ways to pool padded sequences."""
    real = as_tensor(problem.mask)
    if problem.case.op == "avg":
        return with_autograd(problem, lambda x: (x * real).sum(2, True) / real.sum(2, True))
    return with_autograd(problem, lambda x: x.masked_fill(~real, -math.inf).max(2, True)[0])


def _has_kernel(problem: Problem) -> bool:
    case = problem.case
    if not replace(case, op=peer_op(case)).is_in_torch:
        return False
    if not case.is_float:
        # With channels last, an index must fit the data's type.
        if not problem.channels_first and problem.x.itemsize < 4:
            return False
        return case.is_extreme and not case.bins and case.dtype not in TYPES_LACKED
    is_half = case.dtype in ("float16", "bfloat16")
    return case.is_extreme or not (is_half and case.dimensions == 3 and case.window)


def contenders(problem: Problem, threads: int) -> Iterator[Contender]:
    torch.set_num_threads(threads)
    case = problem.case
    is_global = case.is_float and case.dimensions == 1 and case.bins == 1
    if is_global and case.mask == "sequences" and case.op in ("avg", "max"):
        yield _over_sequences(problem)
    if not _has_kernel(problem):
        return
    if case.op == "lp":
        lp_pool = getattr(functional, f"lp_pool{case.dimensions}d")
        yield with_autograd(problem, lambda x: lp_pool(x, case.order, case.window, case.stride))
        return
    forward, backward = _passes(problem)
    if problem.mode is Mode.train:
        yield _contender(problem, forward, backward)
        return
    yield _contender(problem, forward)
    if problem.mode is Mode.indices or not case.is_float:
        return

    # Two kernels that find no indices.
    x = as_tensor(problem.view(problem.x, case.shape))
    if peer_op(case) == "max" and case.bins == 1:
        y = as_tensor(problem.view(problem.y, problem.y_shape))
        yield _contender(problem, partial(torch.amax, x, list(range(2, x.dim())), True, out=y))
    elif peer_op(case) == "max" and case.window and case.dimensions == 1 and problem.channels_first:
        arguments = (case.window, case.stride, case.pad, case.dilation, case.ceil)
        yield _contender(problem, partial(torch.max_pool1d, x, *arguments))
