"""Finds the modules whose code may call PyTorch's pooling functions.

A function mode costs every operation a little, so only these modules get one. A mistake here
changes only the speed.
"""

import dis
import functools
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from torch import nn

from poolkit.torch._redirect import REPLACEMENTS

_IDS = frozenset(map(id, REPLACEMENTS))
_NAMES = frozenset(replacement.__name__ for replacement in REPLACEMENTS.values())
_BOOKKEEPING = frozenset(vars(nn.Module()))


def calls_pooling(module: nn.Module) -> bool:
    """Whether its methods or attributes do, or a submodule's method that it calls by name."""
    pooling, names = _scan(type(module))  # type: ignore[arg-type]
    held = [value for name, value in vars(module).items() if name not in _BOOKKEEPING]
    return (
        bool(pooling)
        or any(_leads_to_pooling(value, set(), set()) for value in held)
        or any(names & _scan(type(inner))[0] for inner in module.modules())  # type: ignore[arg-type]
    )


@functools.lru_cache(maxsize=1024)
def _scan(cls: type) -> tuple[set[str], set[str]]:
    """The names of the class's methods that may pool, and every name that its methods use."""
    pooling, names = set(), set()
    for ancestor in cls.__mro__:
        if ancestor in nn.Module.__mro__:
            continue
        for name, method in vars(ancestor).items():
            function = method.__func__ if type(method) in (staticmethod, classmethod) else method
            if type(function) is FunctionType and not name.startswith("__"):
                names |= set() if _is_library(function) else _names_in(function)
                if _code_pools(function):
                    pooling.add(name)
    return pooling, names


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _names_in(function: FunctionType) -> set[str]:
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


def _code_pools(function: FunctionType, seen: set[Any] | None = None) -> bool:
    """Whether the function, or a helper that it names, may call PyTorch's pooling."""
    seen = set() if seen is None else seen
    names = _names_in(function)
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    imports = any(dis.opmap["IMPORT_NAME"] in c.co_code[::2] for c in _codes(function.__code__))
    return (imports and not names.isdisjoint(_NAMES)) or any(
        _leads_to_pooling(value, names, seen) for value in (*used, *_enclosed(function))
    )


def _leads_to_pooling(value: Any, names: set[str], seen: set[Any]) -> bool:
    """Whether calling the value, or an attribute or item of it, may call PyTorch's pooling."""
    if id(value) in _IDS:
        return True
    # Types are tested outright, since isinstance would wake lazy proxies.
    kind = type(value)
    visit = (id(value), frozenset(names) if issubclass(kind, ModuleType) else None)
    if visit in seen:
        return False
    seen.add(visit)
    if kind is FunctionType and not _is_library(value):
        return _code_pools(value, seen)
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
    return any(_leads_to_pooling(item, names, seen) for item in inside)
