"""Chooses the reader for a model. A file is known by its content, and nothing in it is run."""

import contextlib
import importlib
import json
import operator
import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from poolkit._core import Error
from poolkit._objects import packages_of
from poolkit._scan import keras_config, shapes, tfjs_graph
from poolkit._scan.graph import Graph
from poolkit._scan.shapes import Sizes

_LARGEST_JSON = 1 << 28
_FORMATS = "scan reads .onnx, .tflite and .keras files, and TensorFlow.js's model.json"
_PICKLED = (
    "is a pickle or a PyTorch archive, and loading it could run code. If you trust it, load it "
    "yourself and give the model to poolkit.scan; or export it to ONNX"
)
_OTHER_FORMATS = {
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): _PICKLED,
    (b"\x89HDF",): "is an HDF5 file; load it in Keras, and scan the model or save it as .keras",
    (b"version https://git-lfs",): "is a Git LFS pointer, and not the model; run git lfs pull",
    (b"<!DOCTYPE", b"<!doctype", b"<html"): "is a web page, and not the model; download it again",
    (b"\x1f\x8b",): "is compressed with gzip; unpack it first",
}
# What reading the wrong structure raises.
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RuntimeError)
_DAMAGE_IN_BYTES = (struct.error, zipfile.BadZipFile, zlib.error, EOFError)


def read(model: Any, input: object, like: Graph | None = None, example: object = None) -> Graph:
    """`like` is the model that this one is compared with, and `example` is what that was given."""
    packages = packages_of(model)
    if "torch" in packages:
        from poolkit._scan import pytorch

        shared = example if like is not None and like.dialect == "torch" else None
        return pytorch.read(model, shared if input is None else input, like)
    graph = Graph(given_shapes(input), like)
    if packages & {"keras", "tf_keras"}:
        from poolkit._scan import keras_model

        keras_model.read(model, graph)
    elif type(model).__name__ == "ModelProto":
        with _naming_damage("the model", "ONNX model"):
            _reader("onnx_graph", "onnx").read(model, graph)
    elif isinstance(model, (str, os.PathLike)):
        _read_file(Path(model), graph)
    else:
        raise Error(
            f"the model is a {type(model).__name__}; it must be a PyTorch module or exported "
            "program, a Keras or ONNX model, or a file's path"
        )
    return graph


def given_shapes(input: Any) -> list[Sizes]:
    """One shape or array, or a sequence of them."""
    if input is None:
        return []
    try:
        is_one = hasattr(input, "shape") or input[0] is None or not _is_sized(input[0])
        found = [getattr(each, "shape", each) for each in ([input] if is_one else input)]
        sizes = [[None if n is None else operator.index(n) for n in shape] for shape in found]
        if any(size is not None and (size < -1 or size == 0) for each in sizes for size in each):
            raise TypeError
    except (TypeError, LookupError):
        raise Error(
            f"the input is {input!r:.80}; it must be a shape such as (1, 3, 224, 224), or a list "
            "of shapes"
        ) from None
    return [shapes.with_batch(each) for each in sizes]


def _is_sized(item: object) -> bool:
    return isinstance(item, (tuple, list)) or len(getattr(item, "shape", ())) > 0


def _reader(name: str, package: str) -> Any:
    try:
        return importlib.import_module(f"poolkit._scan.{name}")
    except ImportError as missing:
        raise Error(f"this model's reader needs `pip install {package}` ({missing})") from None


@contextlib.contextmanager
def _naming_damage(name: object, kind: str) -> Iterator[None]:
    try:
        yield
    except OSError as failure:
        raise Error(f"{name} cannot be read: {failure.strerror or failure}") from None
    except Error as refusal:
        raise Error(f"{name}{' ' if str(refusal).startswith('is ') else ': '}{refusal}") from None
    except (*_DAMAGE, *_DAMAGE_IN_BYTES) as damage:
        cause = f"it lacks {damage}" if isinstance(damage, KeyError) else str(damage)
        raise Error(f"{name} is a damaged {kind}: {cause:.200}") from damage


def _read_file(path: Path, graph: Graph) -> None:
    with _naming_damage(path, "file"):
        if path.is_dir():
            inside = [path / n for n in ("model.json", "config.json") if (path / n).is_file()]
            if not inside:
                raise Error(f"is a folder without a model.json; {_FORMATS}")
            path = inside[0]
        # A pipe could be read only once, and opening one may wait for ever.
        if not stat.S_ISREG(path.stat().st_mode):
            raise Error("is a pipe or a device; save the model as a file first")
        with path.open("rb") as file:
            kind, reader = _format_of(path, file.read(4096))
    with _naming_damage(path, kind):
        reader(path, graph)


def _format_of(path: Path, head: bytes) -> tuple[str, Callable[[Path, Graph], None]]:
    if not head:
        raise Error("is empty")
    if head[4:8] == b"TFL3":
        return "TFLite model", _reader("tflite", "ai-edge-litert").read
    if head.startswith(b"PK"):
        return "zip archive", _read_keras_archive
    if head.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):
        return "JSON model", _read_json
    for starts, why in _OTHER_FORMATS.items():
        if head.startswith(starts):
            raise Error(why)
    if path.name == "saved_model.pb":
        raise Error("is a TensorFlow SavedModel; convert it to TFLite or ONNX first")
    if head.startswith(b"\x08") or path.suffix.lower() == ".onnx":
        return "ONNX model", _reader("onnx_graph", "onnx").read_file
    raise Error(f"is damaged, or of an unknown format; {_FORMATS}")


def _check_size(size: int) -> None:
    if size > _LARGEST_JSON:
        raise Error(f"is described by {size} bytes of JSON, and at most {_LARGEST_JSON} are read")


def _read_keras_archive(path: Path, graph: Graph) -> None:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        if "config.json" not in names:
            is_pickled = any(name.endswith((".pkl", "/archive_format")) for name in names)
            raise Error(_PICKLED if is_pickled else f"is a zip without a config.json; {_FORMATS}")
        entry = archive.getinfo("config.json")
        _check_size(entry.file_size)
        if entry.flag_bits & 1:
            raise Error("is encrypted")
        with archive.open(entry) as file:
            keras_config.read(json.loads(file.read(entry.file_size)), graph)


def _read_json(path: Path, graph: Graph) -> None:
    _check_size(path.stat().st_size)
    model = json.loads(path.read_bytes())
    topology = model.get("modelTopology")
    if topology is None and "class_name" in model:
        keras_config.read(model, graph)
    elif topology is None:
        raise Error(f"is JSON without a modelTopology or a class_name; {_FORMATS}")
    elif "node" in topology:
        tfjs_graph.read(model, path.parent, graph)
    else:
        keras_config.read(topology.get("model_config", topology), graph, "tfjs")
