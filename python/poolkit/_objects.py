"""Layer text for a framework's own object. No framework is imported that the caller has not."""

import inspect
import re
import sys
from collections.abc import Mapping
from typing import Any

from poolkit import _core
from poolkit._core import Error

_KERAS_BOOKKEEPING = {"name", "dtype", "trainable", "autocast", "activity_regularizer"}
_KERAS_BOOKKEEPING |= {"input_shape", "batch_size", "batch_input_shape"}
_KERAS_DEFAULT_NAME = re.compile(r"(global_|adaptive_|)(max|average)_pooling([123])d(_\d+)?")
_KERAS_ADAPTIVE = re.compile(r"Adaptive(Max|Average)Pooling([123])D")


def layer_text(source: object) -> str:
    """Every argument is read from the object, including those that it does not print."""
    if isinstance(source, _core.Layer):
        return source.text
    if isinstance(source, Mapping):
        return _keras_config_text(source)
    packages = packages_of(source)
    if packages & {"keras", "tf_keras"} and hasattr(source, "get_config"):
        return _keras_text(source)
    if "torch" in packages and isinstance(source, sys.modules["torch"].nn.Module):
        return _torch_text(source)
    if type(source).__name__ == "NodeProto":
        return _onnx_text(source)
    raise Error(
        f"the layer is {source!r:.80}; it must be text such as 'torch.MaxPool2d(2)', a PyTorch "
        "module, a Keras layer or its config, or an ONNX node"
    )


def packages_of(source: object) -> set[str]:
    """The packages that define the object's class and its bases."""
    return {_package(cls) for cls in type(source).__mro__}


def call_text(name: str, arguments: Mapping[str, object]) -> str:
    """Only plain names and literals are written, so nothing that a file holds becomes syntax."""
    for word in (*name.split("."), *arguments):
        if not (isinstance(word, str) and word.isidentifier()):
            raise Error(f"{word!r:.80} is not the name of a layer or of an argument")
    return f"{name}({', '.join(f'{key}={_plain(value)!r}' for key, value in arguments.items())})"


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping) and value.get("class_name") == "__tuple__":  # in Keras's JSON
        value = value.get("config", value.get("items"))
    if isinstance(value, (tuple, list)):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if value is None or isinstance(value, (int, float, str)):
        return value
    raise Error(f"a pooling argument cannot be a {type(value).__name__}")


def _package(cls: type) -> str:
    return str(cls.__module__).partition(".")[0]


def _library_class(layer: object, packages: set[str], method: str) -> type:
    """The framework's own pooling class, provided that the object still computes as it does."""
    cls = next(cls for cls in type(layer).__mro__ if _package(cls) in packages)
    name, advice = type(layer).__name__, "poolkit.scan lists the pools that it runs"
    if "Pool" not in cls.__name__:
        raise Error(f"{name} is not one of its framework's pooling layers; {advice}")
    if getattr(getattr(layer, method), "__func__", None) is not getattr(cls, method):
        raise Error(f"{name} has its own {method}, so its arguments do not define it; {advice}")
    return cls


def _torch_text(module: Any) -> str:
    cls = _library_class(module, {"torch", "poolkit"}, "forward")
    if _package(cls) == "poolkit":
        from poolkit.torch import _calls

        if cls.__name__ == "Pool":
            return str(module.layer)
        call = module._kind, module._axes, _calls.freeze(module._arguments())
        if not _calls.pytorch_has(*call):
            return _calls.layer_text(*call)
        cls = getattr(sys.modules["torch"].nn, cls.__name__)
    names = [name for name in inspect.signature(cls).parameters if not name.startswith("_")]
    return call_text(f"torch.{cls.__name__}", {name: getattr(module, name) for name in names})


def _keras_text(layer: Any) -> str:
    cls: Any = _library_class(layer, {"keras", "tf_keras"}, "call")
    names = ("pool_size", "strides", "padding", "data_format", "keepdims", "output_size")
    config = {name: value for name, value in cls.get_config(layer).items() if name in names}
    return _keras_config_text({"class_name": cls.__name__, "config": config})


def _keras_config_text(entry: Mapping[Any, Any]) -> str:
    name, config = entry.get("class_name"), entry.get("config", entry)
    if not isinstance(config, Mapping):
        raise Error(f"the Keras config is {config!r:.80}; it must be a dict")
    if name is None:
        # get_config() leaves out the class, which then shows only in a default name.
        match = _KERAS_DEFAULT_NAME.fullmatch(str(config.get("name")))
        if match is None:
            raise Error(
                "the config does not say whether the layer is a max or an average; give the layer "
                "itself, or {'class_name': 'MaxPooling2D', 'config': config}"
            )
        name = f"{match[1][:-1].title()}{match[2].title()}Pooling{match[3]}D"
    if adaptive := _KERAS_ADAPTIVE.fullmatch(str(name)):
        # The keras dialect lacks these layers, whose bins are poolkit's own.
        first = 2 if config.get("data_format") == "channels_first" else 1
        axes = list(range(first, first + int(adaptive[2])))
        bins = {"output_size": config.get("output_size"), "axes": axes}
        return call_text("poolkit.max" if adaptive[1] == "Max" else "poolkit.avg", bins)
    arguments = {
        key: value
        for key, value in config.items()
        if key not in _KERAS_BOOKKEEPING and key != "class_name"
    }
    return call_text(f"keras.{name}", arguments)


def _onnx_text(node: Any) -> str:
    from onnx.helper import get_attribute_value

    if node.domain not in ("", "ai.onnx"):
        raise Error(f"{node.op_type!r} is an operator of {node.domain!r}, not of ONNX itself")
    for attribute in node.attribute:
        if attribute.ref_attr_name:
            raise Error(f"{attribute.name!r} is set by the function's caller; scan the model")
    attributes = {attribute.name: get_attribute_value(attribute) for attribute in node.attribute}
    return call_text(f"onnx.{node.op_type}", attributes)
