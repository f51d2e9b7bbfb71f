"""Every private name of PyTorch that poolkit uses.

A release may drop any of them. Then `AVAILABLE` is false, no kernel runs, and PyTorch gets every
call: its own pooling as it is, and the rest composed from its operators.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

ORDINARY_TYPES = (Tensor, torch.nn.Parameter)


def _key_sets(*optional: str, always: Sequence[str]) -> frozenset[int]:
    """The bits of each set of dispatch keys that has all of `always`, and any of the others."""

    def keys(name: str) -> "torch._C.DispatchKeySet":
        return torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name))

    sets = [functools.reduce(lambda a, b: a | b, map(keys, always))]
    for name in optional:
        sets += [some | keys(name) for some in sets]
    return frozenset(some.raw_repr() for some in sets)


def _plain_key_sets(device: str) -> frozenset[int]:
    return _key_sets("ADInplaceOrView", f"Autograd{device}", f"Autocast{device}", always=[device])


try:
    from torch._C import (
        DisableTorchFunction,
        _dispatch_has_kernel_for_dispatch_key,
        _dispatch_keys,
        _dispatch_tls_local_include_set,
        _get_function_stack_at,
        _len_torch_function_stack,
        _pop_torch_function_stack,
        _push_on_torch_function_stack,
    )
    from torch._subclasses.fake_tensor import FakeTensor
    from torch._subclasses.functional_tensor import FunctionalTensor
    from torch.autograd.forward_ad import _current_level  # noqa: F401  (read afresh below)
    from torch.utils._device import DeviceContext

    _top_saved_tensors_hooks = torch._C._autograd._top_saved_tensors_default_hooks
    _interpreter_stack = torch._C._functorch.get_interpreter_stack
    _tracks_gradient = torch._C._functorch.is_gradtrackingtensor
    _DERIVATIVES = torch._C._functorch.TransformType.Grad, torch._C._functorch.TransformType.Jvp
    _PLAIN_ON_CPU = _plain_key_sets("CPU")
    _PLAIN_ANYWHERE = _PLAIN_ON_CPU | _plain_key_sets("CUDA")
    _PLAIN_THREAD = _key_sets("ADInplaceOrView", always=["BackendSelect"])
    mode_count = _len_torch_function_stack
except (ImportError, AttributeError):
    AVAILABLE = False
else:
    AVAILABLE = True


def is_plain(x: object, cuda: bool) -> bool:
    """Whether x is memory that kernels can read, and only autograd watches what is done to it.

    Every subclass, transform, tracer and mode shows up as a dispatch key or a torch function.
    """
    return (
        AVAILABLE
        and isinstance(x, Tensor)
        and not torch.overrides.has_torch_function_unary(x)
        and _dispatch_keys(x).raw_repr() in (_PLAIN_ANYWHERE if cuda else _PLAIN_ON_CPU)
        and _dispatch_tls_local_include_set().raw_repr() in _PLAIN_THREAD
        and torch.autograd.forward_ad._current_level < 0
    )


def is_tracing_tensor(x: Tensor) -> bool:
    """Whether x stands for a plain tensor while a graph is traced."""
    return AVAILABLE and isinstance(x, (FakeTensor, FunctionalTensor))


def differentiates_by_transform(x: Tensor) -> bool:
    """Whether torch.func or forward mode is at work. Neither sees a Python operator's gradient."""
    return (
        torch.autograd.forward_ad._current_level >= 0
        or _tracks_gradient(x)
        or any(transform.key() in _DERIVATIVES for transform in _interpreter_stack() or ())
    )


def autocast_widens(*operators: str) -> tuple[str, ...]:
    """The devices on which autocast runs any of these in float32."""
    return tuple(
        device
        for device in ("cpu", "cuda")
        for name in operators
        if AVAILABLE
        and _dispatch_has_kernel_for_dispatch_key(f"aten::{name}", f"Autocast{device.upper()}")
    )


def builtin(name: str) -> Any:
    """The compiled function behind one of torch.nn.functional, or None."""
    return getattr(torch, name, None) or getattr(getattr(torch._C, "_nn", None), name, None)


class OwnMode(TorchFunctionMode):
    """A function mode of poolkit's, which has no need to see what poolkit itself does."""


def is_only_under_own_modes(x: object) -> bool:
    """Whether `without_modes` would hide nothing about x from anyone else."""
    if not AVAILABLE or torch.compiler.is_compiling() or type(x) not in ORDINARY_TYPES:
        return False
    modes = map(_get_function_stack_at, range(_len_torch_function_stack()))
    return all(isinstance(mode, (OwnMode, DeviceContext)) for mode in modes)


def without_modes(function: Callable[..., Any], *args: Any) -> Any:
    with DisableTorchFunction():
        return function(*args)


def innermost_mode() -> Any:
    count = _len_torch_function_stack()
    return _get_function_stack_at(count - 1) if count else None


def push_mode(mode: TorchFunctionMode) -> None:
    _push_on_torch_function_stack(mode)


def pop_mode() -> None:
    _pop_torch_function_stack()


def saved_tensors_hooks() -> object:
    """The innermost hooks, such as a checkpoint's, or None."""
    return _top_saved_tensors_hooks(True)


def compiles_a_subgraph() -> bool:
    """Whether torch.compile is inside a checkpoint, `cond` or the like, which bar side effects."""
    try:
        from torch._dynamo.symbolic_convert import InstructionTranslator

        return not InstructionTranslator.current_tx().output.is_root_tracer()
    except (ImportError, AttributeError):
        return True


# As torch.compiler.assume_constant_result does, without the second that importing it takes.
compiles_a_subgraph._dynamo_marked_constant = True  # type: ignore[attr-defined]
