"""Makes one Python function call poolkit where its code calls PyTorch's pooling.

The usual way costs the function's other operations nothing: a copy of it runs the same code, but
sees globals in which `F`, `torch` and the like hand out poolkit's functions. Where the pooling
function comes from somewhere else, the original runs under a function mode instead, which every
operation inside it has to pass through.
"""

import dis
import functools
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from poolkit.torch import functional
from poolkit.torch._calls import is_exporting

# Unpooling is left out: it is a plain scatter, which PyTorch already does at full speed.
REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    getattr(namespace, name): getattr(functional, name)
    for name in functional.__all__
    for namespace in (torch.nn.functional, torch)
    if "_pool" in name and hasattr(namespace, name)
    # This one always returns indices, unlike its namesake.
    if (namespace, name) != (torch, "adaptive_max_pool1d")
}
_BY_ID = {id(original): replacement for original, replacement in REPLACEMENTS.items()}
_NAMES = frozenset(replacement.__name__ for replacement in REPLACEMENTS.values())
_NEEDS_REAL_GLOBALS = frozenset({"STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME", "LOAD_NAME"})


class _Mode(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return REPLACEMENTS.get(func, func)(*args, **(kwargs or {}))


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def names_in(function: FunctionType) -> set[str]:
    """The globals and attributes that a function's code names, outright or as strings."""
    codes = list(_codes(function.__code__))
    strings = {c for code in codes for c in code.co_consts if isinstance(c, str) and c in _NAMES}
    return strings.union(*(code.co_names for code in codes))


def _enclosed(function: FunctionType) -> Iterator[Any]:
    """What a function holds other than through its globals."""
    yield from function.__defaults__ or ()
    yield from (function.__kwdefaults__ or {}).values()
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not assigned yet
            continue


def _is_library(function: FunctionType) -> bool:
    return str(function.__globals__.get("__name__")).partition(".")[0] in ("torch", "poolkit")


def code_pools(function: FunctionType, seen: set[Any] | None = None) -> bool:
    """Whether the function, or a helper that it names, may call PyTorch's pooling."""
    seen = set() if seen is None else seen
    names = names_in(function)
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    imports = any(_has_instruction(code, {"IMPORT_NAME"}) for code in _codes(function.__code__))
    return (imports and not names.isdisjoint(_NAMES)) or any(
        leads_to_pooling(value, names, seen) for value in (*used, *_enclosed(function))
    )


def leads_to_pooling(value: Any, names: set[str], seen: set[Any]) -> bool:
    """Whether calling the value, or an attribute or item of it, may call PyTorch's pooling."""
    if id(value) in _BY_ID:
        return True
    # Types are tested outright, since isinstance would wake lazy proxies.
    kind = type(value)
    visit = (id(value), frozenset(names) if issubclass(kind, ModuleType) else None)
    if visit in seen:
        return False
    seen.add(visit)
    if kind is FunctionType and not _is_library(value):
        return code_pools(value, seen)
    inside: Any = ()
    if kind is FunctionType:  # a decorator such as torch.no_grad
        inside = _enclosed(value) if hasattr(value, "__wrapped__") else ()
    elif issubclass(kind, ModuleType):
        inside = [vars(value)[name] for name in names if name in vars(value)]
    elif kind in (MethodType, staticmethod, classmethod):
        inside = [value.__func__]
    elif kind is functools.partial:
        inside = [value.func, *value.args, *value.keywords.values()]
    elif kind in (dict, list, tuple) and len(value) <= 64:  # a table of choices, and not data
        inside = list(value.values() if kind is dict else value)
    return any(leads_to_pooling(item, names, seen) for item in inside)


def _has_instruction(code: CodeType, wanted: set[str] | frozenset[str]) -> bool:
    return any(dis.opname[opcode] in wanted for opcode in code.co_code[::2])


class _ModuleView:
    """A Python module in which some values are replaced."""

    def __init__(self, module: ModuleType, replaced: dict[int, Any]) -> None:
        self._poolkit_view = module, replaced

    def __getattribute__(self, name: str) -> Any:
        module, replaced = object.__getattribute__(self, "_poolkit_view")
        value = getattr(module, name)
        return replaced.get(id(value), value)


class _GlobalsView(dict[str, Any]):
    """A function's globals as they are at each look-up, with some values replaced."""

    def __init__(self, real: dict[str, Any], replaced: dict[int, Any]) -> None:
        # The interpreter reads these without asking __missing__.
        super().__init__({key: real[key] for key in ("__name__", "__builtins__") if key in real})
        self._real, self._replaced = real, replaced

    def __missing__(self, name: str) -> Any:
        value = self._real[name]
        return self._replaced.get(id(value), value)


class _Rebinder:
    """Copies a function, and the helpers that lead it to pooling, onto views of their globals."""

    def __init__(self) -> None:
        self.complete = True
        self._replaced: dict[int, Any] = dict(_BY_ID)
        self._visited: set[Any] = set()

    def rebind(self, function: FunctionType) -> FunctionType:
        names = names_in(function)
        if (
            not names.isdisjoint({"globals", "eval", "exec"})
            or any(_has_instruction(c, _NEEDS_REAL_GLOBALS) for c in _codes(function.__code__))
            or any(leads_to_pooling(value, names, set()) for value in _enclosed(function))
        ):
            self.complete = False
        copy = FunctionType(
            function.__code__.replace(),
            _GlobalsView(function.__globals__, self._replaced),
            function.__name__,
            function.__defaults__,
            function.__closure__,
        )
        copy.__kwdefaults__ = function.__kwdefaults__
        copy.__dict__ = function.__dict__
        self._remember(function, copy)
        self._replace_in(function.__globals__, names)
        return copy

    def _remember(self, original: Any, replacement: Any) -> None:
        self._replaced[id(original)] = replacement
        self._replaced[-id(original)] = original  # kept alive, so that its id stays its own

    def _replace_in(self, namespace: dict[str, Any], names: set[str]) -> None:
        visit = (id(namespace), frozenset(names))
        if visit in self._visited:
            return
        self._visited.add(visit)
        for value in [namespace[name] for name in names if name in namespace]:
            if not leads_to_pooling(value, names, set()):
                continue
            if isinstance(value, ModuleType):
                self._remember(value, _ModuleView(value, self._replaced))
                self._replace_in(vars(value), names)
            elif id(value) in self._replaced:
                continue
            elif isinstance(value, FunctionType):
                self.rebind(value)
            else:
                self.complete = False


def redirected(function: FunctionType, needs_mode: bool) -> Callable[..., Any]:
    """A stand-in for the function that pools with poolkit."""
    rebinder = _Rebinder()
    copy = rebinder.rebind(function)
    copy_suffices = rebinder.complete and not needs_mode

    @functools.wraps(function)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        # torch.compile guards on real globals. It also traces the mode away, at no cost.
        if copy_suffices and not torch.compiler.is_compiling():
            return copy(*args, **kwargs)
        if is_exporting():
            return function(*args, **kwargs)
        with _Mode():
            return function(*args, **kwargs)

    # torch.compile keeps a few graphs for each code object, so each stand-in gets its own.
    stand_in.__code__ = stand_in.__code__.replace(co_name=function.__name__)  # type: ignore[attr-defined]
    return stand_in
