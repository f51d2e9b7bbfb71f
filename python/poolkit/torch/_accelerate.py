"""`accelerate`: gives each module that pools a subclass that pools with poolkit.

Only the class changes. The object stays, and with it its parameters, hooks and place in the model.
"""

import copyreg
import functools
import types
from typing import Any, TypeVar

import torch
from torch import nn

from poolkit.torch import nn as poolkit_nn
from poolkit.torch._redirect import REPLACEMENTS, code_pools, leads_to_pooling, names_in, redirected

_Model = TypeVar("_Model", bound=nn.Module)

_COUNTERPARTS = {
    getattr(nn, name): getattr(poolkit_nn, name)
    for name in poolkit_nn.__all__
    if "Pool" in name and hasattr(nn, name)
}
_BOOKKEEPING = frozenset(vars(nn.Module()))


def accelerate(model: _Model) -> _Model:
    """Makes the model pool with poolkit, in place, and returns it.

    That covers its pooling modules, and the calls to PyTorch's pooling functions in its code.
    Other models, even of the same class, are not affected.
    CUDA tensors are left to PyTorch unless `enable_cuda` is in force.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"accelerate takes a torch.nn.Module, not a {type(model).__name__}")
    for module in model.modules():
        cls: Any = type(module)
        if cls in _COUNTERPARTS:
            module.__class__ = _COUNTERPARTS[cls]
        elif isinstance(module, torch.fx.GraphModule):
            _retarget(module)
        elif not _is_off_limits(module):
            module.__class__ = _accelerated_class(cls, _holds_pooling(module))
    return model


def _is_off_limits(module: nn.Module) -> bool:
    return (
        hasattr(type(module), "_poolkit_original")
        or isinstance(module, torch.jit.ScriptModule)
        or nn.utils.parametrize.is_parametrized(module)  # it relies on a subclass of its own
    )


def _retarget(module: torch.fx.GraphModule) -> None:
    calls = [n for n in module.graph.nodes if n.op == "call_function" and n.target in REPLACEMENTS]
    for node in calls:
        node.target = REPLACEMENTS[node.target]
    if calls:
        module.recompile()


def _holds_pooling(module: nn.Module) -> bool:
    """Whether an attribute holds a pooling function, as after `self.pool = F.max_pool2d`."""
    held = [value for name, value in vars(module).items() if name not in _BOOKKEEPING]
    return any(leads_to_pooling(value, set(), set()) for value in held)


def _definitions(cls: type) -> dict[str, list[Any]]:
    """Each method's definitions, the one in force first."""
    found: dict[str, list[Any]] = {}
    for ancestor in cls.__mro__:
        if ancestor not in nn.Module.__mro__:
            for name, value in vars(ancestor).items():
                if name == "__call__" or not name.startswith("__"):
                    found.setdefault(name, []).append(value)
    return found


def _function_of(method: Any) -> types.FunctionType | None:
    function = method.__func__ if isinstance(method, (staticmethod, classmethod)) else method
    return function if isinstance(function, types.FunctionType) else None


def _redirected_methods(cls: type, holds_pooling: bool) -> dict[str, Any]:
    methods = {}
    for name, (method, *overridden) in _definitions(cls).items():
        function = _function_of(method)
        if function is None:
            continue
        # What super() finds is out of a subclass's reach, except through the mode.
        needs_mode = (holds_pooling and name == "forward") or (
            name in names_in(function)
            and any(code_pools(older) for older in map(_function_of, overridden) if older)
        )
        if needs_mode or code_pools(function):
            stand_in = redirected(function, needs_mode or holds_pooling)
            methods[name] = stand_in if function is method else type(method)(stand_in)
    return methods


@functools.lru_cache(maxsize=1024)
def _accelerated_class(cls: Any, holds_pooling: bool) -> Any:
    """A subclass of the same name whose methods pool with poolkit; `cls` if none of them pools."""
    methods = _redirected_methods(cls, holds_pooling)
    if not methods:
        return cls

    def reduce(self: nn.Module, protocol: int) -> Any:
        """Pickles name classes, and this one cannot be found by name: say how to make it."""
        maker, arguments, *state = cls.__reduce_ex__(self, max(protocol, 2))
        maker, *arguments = (cls if item is subclass else item for item in (maker, *arguments))
        if maker is copyreg.__newobj__ and arguments == [cls]:  # type: ignore[attr-defined]
            return new_accelerated, (cls, holds_pooling), *state
        return maker, tuple(arguments), *state

    def prepare_scriptable(self: nn.Module) -> Any:
        twin = poolkit_nn._recast(self, cls)
        return twin.__prepare_scriptable__() if hasattr(cls, "__prepare_scriptable__") else twin

    members = {
        **methods,
        "__module__": cls.__module__,
        "__qualname__": cls.__qualname__,
        "__doc__": cls.__doc__,
        "__reduce_ex__": reduce,
        "__prepare_scriptable__": prepare_scriptable,
        "_poolkit_original": cls,
    }
    subclass = types.new_class(cls.__name__, (cls,), exec_body=lambda body: body.update(members))
    return subclass


def new_accelerated(cls: Any, holds_pooling: bool) -> Any:
    """An empty instance for pickle to fill. Stored pickles call this, by this name and path."""
    return cls.__new__(_accelerated_class(cls, holds_pooling))
