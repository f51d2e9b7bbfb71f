"""Sends the calls that a module makes to PyTorch's pooling functions to poolkit's.

A pair of forward hooks runs the module under a function mode. Hooks are handed their module, so
they stay right in every copy and replica of it, which a bound `forward` attribute would not.
Stored pickles name `enter`, `leave` and `Hooks`.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from poolkit.torch import _private, functional
from poolkit.torch._calls import is_recording

# Unpooling is left out: it is a plain scatter, which PyTorch already does at full speed.
REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    getattr(namespace, name): getattr(functional, name)
    for name in functional.__all__
    for namespace in (torch, torch.nn.functional)
    if "_pool" in name and hasattr(namespace, name)
    # This one always returns indices, unlike its namesake.
    if (namespace, name) != (torch, "adaptive_max_pool1d")
}

# PyTorch numbers hooks from 0 in each process, so a later hook could replace one from a pickle.
_HOOK_ID = -0x706F6F6C
_HOOK_TABLES = ("_forward_pre_hooks", "_forward_hooks", "_forward_hooks_always_called")


class _Mode(TorchFunctionMode):
    def __init__(self, owner: nn.Module | None, saved_tensors_hooks: object) -> None:
        self.owner, self._saved_tensors_hooks = owner, saved_tensors_hooks

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in REPLACEMENTS and "out" not in kwargs and not self._is_in_checkpoint():
            func = REPLACEMENTS[func]
        return func(*args, **kwargs)

    def _is_in_checkpoint(self) -> bool:
        """One that began inside the module is recomputed without the mode, and must match."""
        if torch.compiler.is_compiling():
            return False
        return _private.saved_tensors_hooks() != self._saved_tensors_hooks


# torch.compile may compile a hook alone, and can then only push a mode that already exists.
_COMPILED = _Mode(None, None)


def _can_push() -> bool:
    if not _private.AVAILABLE or is_recording():
        return False
    return not (torch.compiler.is_dynamo_compiling() and _private.compiles_a_subgraph())


def enter(module: nn.Module, args: Any) -> None:
    if not _can_push():
        return
    mode = _COMPILED
    if not torch.compiler.is_compiling():
        _pop_through(module)  # PyTorch calls no hook after a KeyboardInterrupt
        mode = _Mode(module, _private.saved_tensors_hooks())
    mode.__enter__()  # type: ignore[no-untyped-call]


def leave(module: nn.Module, args: Any, output: Any) -> None:
    modes = _private.function_modes() if _can_push() else []
    if modes and isinstance(modes[-1], _Mode):
        modes[-1].__exit__(None, None, None)  # type: ignore[no-untyped-call]


def _pop_through(module: nn.Module) -> None:
    """Ends a mode that an earlier call of the module left, and its submodules' above it."""
    for depth, mode in enumerate(reversed(_private.function_modes()), 1):
        if not isinstance(mode, _Mode):
            return
        if mode.owner is module:
            for _ in range(depth):
                mode.__exit__(None, None, None)  # type: ignore[no-untyped-call]
            return


class Hooks(nn.Module):
    """The hooks on one module. As a Module, it hears of TorchScript, which cannot compile them."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.tables = [getattr(module, name) for name in _HOOK_TABLES]

    def add(self) -> None:
        for table, entry in zip(self.tables, (enter, leave, True), strict=True):
            table[_HOOK_ID] = entry

    def remove(self) -> None:
        for table in self.tables:
            table.pop(_HOOK_ID, None)

    def __prepare_scriptable__(self) -> nn.Module:
        self.remove()
        return self


def install(module: nn.Module) -> None:
    if all(hasattr(module, name) for name in _HOOK_TABLES):
        hooks = vars(module)["_poolkit_hooks"] = Hooks(module)  # and not a submodule
        hooks.add()


def remove(module: nn.Module) -> None:
    if vars(module).pop("_poolkit_hooks", None) is not None:
        Hooks(module).remove()
