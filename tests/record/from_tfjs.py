"""Records TensorFlow.js's cpu backend, through tfjs_server.cjs under Node."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from recording import Case, Draw, LeftOut, Refused, per_axis, record, same_padding

HERE = Path(__file__).resolve().parent
PACKAGES = (HERE.parents[1] / "environments" / "tfjs.npm").read_text().split()
COMMON = ["filterSize", "strides", "pad"]
PARAMETERS = {
    "avgPool": [*COMMON, "dimRoundingMode"],
    "maxPool": [*COMMON, "dimRoundingMode"],
    "avgPool3d": [*COMMON, "dimRoundingMode", "dataFormat"],
    "maxPool3d": [*COMMON, "dimRoundingMode", "dataFormat"],
    "maxPoolWithArgmax": [*COMMON, "includeBatchInIndex"],
    "pool": ["windowShape", "poolingType", "pad", "dilations", "strides", "dimRoundingMode"],
}


def start_node(backend: str) -> subprocess.Popen[str]:
    install = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", sys.prefix, *PACKAGES]
    subprocess.run(install, check=True)
    return subprocess.Popen(
        ["node", HERE / "tfjs_server.cjs", backend],
        env={**os.environ, "NODE_PATH": f"{sys.prefix}/node_modules"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def ask(node: subprocess.Popen[str], case: Case, **tensors: np.ndarray) -> dict[str, np.ndarray]:
    request: dict[str, Any] = {
        "name": case.call.name,
        "args": [case.call.arguments.get(name) for name in PARAMETERS[case.call.name]],
        "dtype": case.dtype,
    }
    for name, array in tensors.items():
        cells = [json.dumps(float(cell)) for cell in array.flat]
        request[name] = {"shape": array.shape, "data": cells}
    print(json.dumps(request), file=node.stdin, flush=True)
    reply = json.loads(node.stdout.readline())
    if "error" in reply:
        raise (RuntimeError if "dy" in tensors else Refused)(reply["error"])
    return {
        name: np.array([float(cell) for cell in tensor["data"]])
        .astype("int64" if name == "indices" else case.dtype)
        .reshape(tensor["shape"])
        for name, tensor in reply.items()
    }


def propose(draw: Draw) -> Case:
    name = draw.one(*PARAMETERS, "pool", "pool", "pool", "maxPoolWithArgmax", "maxPoolWithArgmax")
    axes = 3 if name.endswith("3d") else 2

    def sizes(high: int) -> Any:
        return draw.one(draw.randint(1, high), [draw.randint(1, high) for _ in range(axes)])

    pad = draw.one("valid", "same", "same", draw.randint(0, 2))
    if axes == 2 and draw.chance(0.15):
        pad = [[0, 0], *[[draw.randint(0, 2), draw.randint(0, 2)] for _ in range(2)], [0, 0]]
    is_dilated = name == "pool" and draw.chance(0.7)
    rounding = draw.one("floor", "round", "ceil")
    values = {
        "filterSize": sizes(6 - axes),
        "windowShape": sizes(3),
        "strides": sizes(3) if not is_dilated or draw.chance(0.05) else draw.optional(1),
        "pad": pad,
        "dimRoundingMode": draw.optional(rounding, 0.03 if isinstance(pad, str) else 0.4),
        "dataFormat": draw.optional(draw.one(*["NDHWC"] * 3, "NCDHW"), 0.2),
        "includeBatchInIndex": draw.optional(draw.chance(0.7)),
        "poolingType": draw.one("avg", "max"),
        "dilations": sizes(3) if is_dilated else draw.optional(1),
    }
    call = draw.call(name, **{key: values[key] for key in PARAMETERS[name]})
    shape = draw.shape(axes, channels_last=True, batched=draw.chance(0.9))
    return draw.case(call, shape, draw.one(*["float32"] * 6, "int32"))


def observe(node: subprocess.Popen[str], case: Case, draw: Draw) -> None:
    name, given = case.call.name, case.call.arguments
    axes = 3 if name.endswith("3d") else 2
    window = per_axis(given.get("filterSize", given.get("windowShape")), axes)
    strides, pad = per_axis(given.get("strides", 1), axes), given["pad"]
    is_dilated = max(per_axis(given.get("dilations", 1), axes)) > 1
    is_valid = pad == "valid" or (name == "pool" and (is_dilated or pad == 0))
    is_square = window[0] == window[1] and strides[0] == strides[1]
    if axes == 2 and isinstance(pad, int) and not is_valid and not is_square:
        raise LeftOut("a number as pad sizes the width from the height's window and stride")
    if case.x.size == 0:
        raise LeftOut("an empty input is not checked")
    if name == "maxPoolWithArgmax" and case.x.ndim > 4:
        raise LeftOut("maxPoolWithArgmax ignores axes past the fourth")
    results = ask(node, case, x=case.x)
    case.y, case.indices = results["y"], results.get("indices")
    if axes == 3 and pad == "same" and min(same_padding(case.x.shape[-4:-1], window, strides)) < 0:
        raise LeftOut("3-D shifts its windows by a negative 'same' padding")
    if window == [1, 1] and case.y.shape == case.x.shape:
        raise LeftOut("a 1x1 window that keeps the shape is a copy, whatever the stride and pad")
    is_finite = np.isfinite(case.x).all() and np.isfinite(case.y).all()
    if not case.is_float or case.indices is not None or case.y.size == 0 or not is_finite:
        return
    case.dy = draw.gradient(case.y)
    if axes == 2 and "dimRoundingMode" in given:
        case.differs.append("no dx: the gradient forgets dimRoundingMode")
    elif "avg" in (name[:3], given.get("poolingType")) and not is_valid:
        case.differs.append("no dx: the gradient divides by the whole window")
    elif name == "maxPool3d" and window[1] != window[2]:
        case.differs.append("no dx: the gradient mistakes the window's height for its width")
    else:
        case.dx = ask(node, case, x=case.x, dy=case.dy)["dx"]


if __name__ == "__main__":
    with start_node("cpu") as server:
        version = PACKAGES[0].rsplit("@", 1)[1]
        record("tfjs", f"tfjs {version} cpu", 300, propose, partial(observe, server))
