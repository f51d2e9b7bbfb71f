"""Sends the calls that a module makes to PyTorch's pooling functions to poolkit's.

A pair of forward hooks runs the module under a function mode. Hooks are handed their module, so
they stay right in every copy and replica of it, which a bound `forward` attribute would not.
Stored pickles name `enter`, `leave` and `Hooks`.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch import nn

from poolkit.torch import _gpus, _private, _tuning, functional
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


_MOST_CHOICES = 256


class _Mode(_private.OwnMode):
    """The mode of one call of a module.

    `hooks.choices[key]` says whether poolkit is worth the mode's cost on inputs like this one.
    The first pooling that could gain decides, before it runs, so the first call and later ones
    agree.
    """

    def __init__(
        self, frame: FrameType | None, outer: "_Mode | None", hooks: Any, key: Any
    ) -> None:
        self.frame, self.outer, self.hooks, self.key = frame, outer, hooks, key
        self._saved_tensors_hooks = _private.saved_tensors_hooks() if frame else None
        self._operations = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        redirects = func in REPLACEMENTS and "out" not in kwargs
        if torch.compiler.is_compiling():
            return (REPLACEMENTS[func] if redirects else func)(*args, **kwargs)
        if not self.is_running():
            result = func(*args, **kwargs)
            _drop_soon()
            return result
        self._operations += 1
        if redirects and self._takes(func, args[0] if args else kwargs.get("input")):
            func = REPLACEMENTS[func]
        return func(*args, **kwargs)

    def is_running(self) -> bool:
        """False if the call has ended unannounced: PyTorch runs no hook after Ctrl-C."""
        frame: FrameType | None = sys._getframe(1)
        if self.frame is None:  # compiled code has no frame of its own to look for
            while frame and frame.f_globals.get("__name__") != "torch._dynamo.eval_frame":
                frame = frame.f_back
        else:
            while frame and frame is not self.frame:
                frame = frame.f_back
        return frame is not None

    def _takes(self, func: Any, x: Any) -> bool:
        # A checkpoint that began inside the module is recomputed without the mode, and must match.
        if _private.saved_tensors_hooks() != self._saved_tensors_hooks:
            return False
        paid = _tuning.operations_paid_for(REPLACEMENTS[func].__name__, x)
        if paid < 0 or self.key is None:
            return paid >= 0
        # The operations still to come are unknown, but there is about one for each submodule.
        operations = max(self._operations, self.hooks.submodules)
        return bool(self.hooks.choices.setdefault(self.key, paid >= operations))


# torch.compile may compile a hook alone, and can then only push a mode that already exists.
_COMPILED = _Mode(None, None, None, None)


def _drop_ended() -> _Mode | None:
    """Removes the modes of calls that have ended, and returns the innermost mode if it is ours."""
    while isinstance(mode := _private.innermost_mode(), _Mode):
        if mode.is_running():
            return mode
        _private.pop_mode()
        if mode.outer is not None:
            _private.push_mode(mode.outer)
    return None


def _drop_soon() -> None:
    """PyTorch puts a mode back after calling it, so it can only be removed at the next event."""

    def drop(*_: object) -> None:
        if isinstance(_private.innermost_mode(), _Mode):
            sys.setprofile(None)
            _drop_ended()

    if sys.getprofile() is None:
        sys.setprofile(drop)


def _key(args: Any) -> Any:
    """What tells inputs apart that may deserve different choices, or None if nothing does."""
    if not args or type(x := args[0]) is not torch.Tensor:
        return None
    try:
        return x.nbytes, x.is_contiguous(), x.is_cpu, torch.is_grad_enabled(), _gpus._enabled
    except RuntimeError:  # a sparse tensor
        return None


def _can_push() -> bool:
    if not _private.AVAILABLE or is_recording():
        return False
    return not (torch.compiler.is_dynamo_compiling() and _private.compiles_a_subgraph())


def enter(module: nn.Module, args: Any) -> None:
    if torch.compiler.is_compiling():
        if _can_push():
            _COMPILED.__enter__()  # type: ignore[no-untyped-call]
        return
    if not _private.AVAILABLE:
        return
    outer = _drop_ended() if _private.mode_count() else None
    if outer is not None:  # one mode at a time, or each operation would pay for them all
        _private.pop_mode()
    hooks: Any = module.__dict__.get("_poolkit_hooks")  # some tools copy hooks to another module
    key = None if hooks is None else _key(args)
    if key is not None:
        choice = hooks.choices.get(key)
        if choice is False and outer is None:
            return
        if choice is None and len(hooks.choices) >= _MOST_CHOICES:
            key = None
    if outer is not None or _can_push():
        _private.push_mode(_Mode(sys._getframe(1), outer, hooks, key))


def leave(module: nn.Module, args: Any, output: Any) -> None:
    if not (_private.AVAILABLE and _private.mode_count()):
        return
    if torch.compiler.is_compiling():
        if _can_push() and isinstance(mode := _private.innermost_mode(), _Mode):
            mode.__exit__(None, None, None)  # type: ignore[no-untyped-call]
        return
    mode = _drop_ended()  # after an error, the call has ended
    if mode is _COMPILED:
        _private.pop_mode()
    elif mode is not None and mode.frame is sys._getframe(1):
        if mode.key is not None:
            mode.hooks.choices.setdefault(mode.key, False)
        _private.pop_mode()
        if mode.outer is not None:
            _private.push_mode(mode.outer)


class Hooks(nn.Module):
    """The hooks on one module. As a Module, it hears of TorchScript, which cannot compile them."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.tables = [getattr(module, name) for name in _HOOK_TABLES]
        self.submodules = sum(1 for _ in module.modules()) - 1
        self.choices: dict[Any, bool] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"submodules": 0, **state, "choices": {}})  # type: ignore[no-untyped-call]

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
