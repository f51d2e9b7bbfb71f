"""`accelerate` and `restore`. Each object stays, with its parameters, hooks and place."""

from typing import Any, TypeVar

import torch
from torch import nn

from poolkit.torch import _redirect
from poolkit.torch import nn as poolkit_nn
from poolkit.torch._detect import calls_pooling

_Model = TypeVar("_Model", bound=nn.Module)

_COUNTERPARTS = {
    getattr(nn, name): getattr(poolkit_nn, name)
    for name in poolkit_nn.__all__
    if "Pool" in name and hasattr(nn, name)
}
_ORIGINALS = {ours: theirs for theirs, ours in _redirect.REPLACEMENTS.items()}


def accelerate(model: _Model) -> _Model:
    """Makes the model pool with poolkit, in place, and returns it.

    That covers its pooling modules, and the calls to PyTorch's pooling functions in its code.
    Other models, even of the same class, are not affected.
    CUDA tensors are left to PyTorch unless `enable_cuda` is in force.
    """
    for module in _modules("accelerate", model):
        if type(module) in _COUNTERPARTS:
            poolkit_nn._recast(module, _COUNTERPARTS[type(module)])
        elif isinstance(module, torch.fx.GraphModule):  # its copies do not keep hooks
            _retarget(module, _redirect.REPLACEMENTS)
        elif _takes_mode(module) and calls_pooling(module):
            _redirect.install(module)
    return model


def restore(model: _Model) -> _Model:
    """Undoes `accelerate`, in place, and returns the model.

    Every module of `poolkit.torch.nn` becomes PyTorch's, unless it does what PyTorch's cannot.
    """
    for module in _modules("restore", model):
        _redirect.remove(module)
        if isinstance(module, poolkit_nn._Pooling) and (namesake := module._namesake()):
            poolkit_nn._recast(module, namesake)
        elif isinstance(module, torch.fx.GraphModule):
            _retarget(module, _ORIGINALS)
    return model


def _modules(caller: str, model: nn.Module) -> list[nn.Module]:
    if not isinstance(model, nn.Module):
        raise TypeError(f"{caller} takes a torch.nn.Module, not a {type(model).__name__}")
    return [each for each in model.modules() if not isinstance(each, torch.jit.ScriptModule)]


def _retarget(module: torch.fx.GraphModule, targets: dict[Any, Any]) -> None:
    calls = [n for n in module.graph.nodes if n.op == "call_function" and n.target in targets]
    for node in calls:
        node.target = targets[node.target]
        # Unpickling traces the code again, and would go through a function that is not marked.
        node.meta["is_wrapped"] = node.target in _ORIGINALS
    if calls:
        module.recompile()


def _takes_mode(module: nn.Module) -> bool:
    """A mode turns off the fused path of attention, which gives other values at padded places."""
    return not any(isinstance(inner, nn.MultiheadAttention) for inner in module.modules())


def new_accelerated(cls: Any, holds_pooling: bool) -> Any:
    """An empty module that is accelerated once pickle has filled it. Pickles of 0.1.0 call this."""
    module = cls.__new__(cls)

    def fill(state: Any) -> None:
        del vars(module)["__setstate__"]
        module.__setstate__(state)
        if _takes_mode(module):
            _redirect.install(module)

    vars(module)["__setstate__"] = fill
    return module
