"""Records ONNX Runtime on one-node models. The opset 22 text overrules it."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper
from onnxruntime.capi import onnxruntime_pybind11_state as failures
from recording import OMITTED, Case, Draw, LeftOut, Refused, record, same_padding

GLOBAL = ["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"]


def propose(draw: Draw) -> Case:
    name = draw.one(*["MaxPool", "AveragePool"] * 4, "LpPool", "LpPool", *GLOBAL)
    axes = draw.one(1, 2, 2, 3)
    attributes: dict[str, Any] = {}
    if name not in GLOBAL:
        window = [draw.size(1, 6 - axes) for _ in range(axes)]
        auto_pad = draw.one(*[OMITTED] * 3, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        pads = [draw.size(0, max(size - 1, 0)) for size in window * 2]
        attributes = {
            "kernel_shape": window,
            "strides": draw.optional([draw.size(1, 3) for _ in range(axes + draw.chance(0.02))]),
            "dilations": draw.optional([draw.size(1, 3) for _ in range(axes)], 0.35),
            "auto_pad": "SAME" if draw.chance(0.01) else auto_pad,
            "pads": draw.optional(pads, 0.8) if auto_pad in (OMITTED, "NOTSET") else OMITTED,
            "ceil_mode": draw.optional(draw.one(0, 1, 1), 0.5),
        }
    if name == "MaxPool":
        attributes["storage_order"] = draw.optional(draw.one(0, 1, 1), 0.4)
    if name == "AveragePool":
        attributes["count_include_pad"] = draw.optional(draw.one(0, 1, 1))
    if "Lp" in name:
        attributes["p"] = draw.optional(draw.one(1, 2, 3, 4))
    call = draw.call(name, **attributes)
    call.by_position = 0
    others = ["float64", "int8", "uint8"] if name == "MaxPool" else []
    return draw.case(call, draw.shape(axes), draw.one(*["float32"] * 5, "float16", *others))


def run(name: str, attributes: dict[str, Any], x: np.ndarray) -> list[np.ndarray]:
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    outputs = {"y": element, **({"indices": TensorProto.INT64} if name == "MaxPool" else {})}
    graph = helper.make_graph(
        [helper.make_node(name, ["x"], list(outputs), **attributes)],
        name,
        [helper.make_tensor_value_info("x", element, x.shape)],
        [helper.make_tensor_value_info(key, kind, None) for key, kind in outputs.items()],
    )
    # The runtime has GlobalLpPool only before opset 22, which just added bfloat16 to it.
    opset = helper.make_opsetid("", 21 if name == "GlobalLpPool" else 22)
    model = helper.make_model(graph, opset_imports=[opset], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return session.run(None, {"x": x})
    except (failures.Fail, failures.InvalidArgument, failures.RuntimeException) as error:
        if "Pad should be smaller than kernel" in str(error):
            raise LeftOut("the runtime refuses a pad as large as the window") from error
        raise Refused(
            str(error).split("Error]")[-1].split("Message:")[-1].split(") ")[-1]
        ) from error


def spans(attributes: dict[str, Any]) -> np.ndarray:
    return np.subtract(attributes["kernel_shape"], 1) * attributes.get("dilations", 1) + 1


def with_explicit_pads(attributes: dict[str, Any], sizes: tuple[int, ...]) -> dict[str, Any]:
    """What the text says that auto_pad means, for the runtime misreads some combinations."""
    explicit = {key: attributes[key] for key in attributes if key not in ("auto_pad", "ceil_mode")}
    if attributes["auto_pad"] != "VALID":
        total = np.maximum(same_padding(sizes, spans(attributes), attributes.get("strides", 1)), 0)
        halves = [total // 2, total - total // 2]
        ordered = halves if attributes["auto_pad"] == "SAME_UPPER" else halves[::-1]
        explicit["pads"] = np.concatenate(ordered).tolist()
    return explicit


def observe(case: Case, draw: Draw) -> None:
    name, attributes, sizes = case.call.name, case.call.arguments, case.x.shape[2:]
    if "Max" in name and np.isnan(case.x).any():
        raise LeftOut("NaN in max is unspecified, and depends on its position")
    if 0 in case.x.shape[1:] or len(sizes) > 3:
        raise LeftOut("the runtime takes no empty axis but the batch, and at most three axes")
    if attributes.get("auto_pad", "NOTSET") == "NOTSET":
        results = run(name, attributes, case.x)
    else:
        try:
            direct = run(name, attributes, case.x)[0]
        except Refused as refusal:
            if "output dimension is negative" not in str(refusal):
                raise
            direct = np.array([])
        attributes = with_explicit_pads(attributes, sizes)
        results = run(name, attributes, case.x)
        if not np.array_equal(direct, results[0], equal_nan=case.is_float):
            case.differs.append("recorded with the pads that the text gives for this auto_pad")
    case.y = results[0]
    if name not in GLOBAL:
        padding = np.reshape(attributes.get("pads", [0, 0] * len(sizes)), (2, -1)).sum(axis=0)
        if np.logical_and(spans(attributes) > padding + sizes, case.y.shape[2:]).any():
            raise LeftOut("the runtime rounds a negative size toward zero")
        if name == "AveragePool" and not run(name, attributes, np.ones_like(case.x))[0].all():
            raise LeftOut("the average of no real cell is unspecified")
    if case.is_float and "Max" in name:
        case.replace_sentinels()
    if name == "MaxPool":
        # The runtime finds no winner among cells that all hold the type's lowest value.
        lowest = -np.inf if case.is_float else np.iinfo(case.dtype).min
        case.indices = None if (case.y == lowest).any() else results[1]


if __name__ == "__main__":
    record("onnx", f"onnxruntime {onnxruntime.__version__}", 400, propose, observe)
