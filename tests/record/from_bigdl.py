"""Records BigDL's Scala layers, calling the jar of its wheel through JPype."""

from __future__ import annotations

import sysconfig
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jpype
import numpy as np
from recording import OMITTED, Call, Case, Draw, LeftOut, Refused, record

PACKAGES = Path(sysconfig.get_path("purelib"))
GEOMETRY = ["kW", "kH", "dW", "dH", "padW", "padH"]
PARAMETERS = {
    "SpatialMaxPooling": [*GEOMETRY, "format"],
    "SpatialAveragePooling": [
        *GEOMETRY,
        *["globalPooling", "ceilMode", "countIncludePad", "divide", "format"],
    ],
}


def start_java() -> None:
    jars = [*PACKAGES.glob("bigdl/share/*/lib/*.jar"), *PACKAGES.glob("pyspark/jars/*.jar")]
    jpype.startJVM("-Dbigdl.localMode=true", "-Dbigdl.coreNumber=1", classpath=sorted(jars))
    system = jpype.JClass("java.lang.System")
    system.setOut(system.err)  # BigDL logs a stack trace with every refusal
    scala_object("utils.Engine").init()


def scala_object(name: str) -> Any:
    return getattr(jpype.JClass(f"com.intel.analytics.bigdl.dllib.{name}$"), "MODULE$")


def implicits(dtype: np.dtype) -> tuple[Any, Any]:
    """The class tag and arithmetic that Scala would pass unseen."""
    name = {"float32": "Float", "float64": "Double"}[dtype.name]
    tags = getattr(jpype.JClass("scala.reflect.ClassTag$"), "MODULE$")
    numeric = scala_object(f"tensor.TensorNumericMath$TensorNumeric$Numeric{name}")
    return getattr(tags, name)(), numeric


def to_tensor(array: np.ndarray) -> Any:
    cells, shape = jpype.JArray.of(array.ravel()), jpype.JInt[:](array.shape)
    return scala_object("tensor.Tensor").apply(cells, shape, *implicits(array.dtype))


def to_array(tensor: Any, dtype: np.dtype) -> np.ndarray:
    shape = list(tensor.size())
    if min(shape) < 1:
        raise Refused("the output has no cells, and no storage")
    return np.array(tensor.storage().array(), dtype)[: np.prod(shape)].reshape(shape)


def build(call: Call, dtype: np.dtype) -> Any:
    factory = scala_object(f"nn.{call.name}")
    values = []
    for position, name in enumerate(PARAMETERS[call.name], 1):
        if name not in call.arguments:
            values.append(getattr(factory, f"apply$default${position}")())
        elif name == "format":
            values.append(scala_object(f"nn.abstractnn.DataFormat${call.arguments[name]}"))
        else:
            values.append(call.arguments[name])
    layer = factory.apply(*values, *implicits(dtype))
    for method in call.chained:
        layer = getattr(layer, method)()
    return layer


def propose(draw: Draw) -> Case:
    width, height = draw.randint(1, 4), draw.randint(1, 4)
    pads = draw.one(
        *[(draw.randint(0, width // 2), draw.randint(0, height // 2))] * 3,
        (OMITTED, OMITTED),
        (-1, -1),
        (draw.randint(-1, 3), draw.randint(-2, 2)),
    )
    strides = [draw.optional(draw.size(1, 4), 0.85) for _ in range(2)]
    arguments = dict(zip(GEOMETRY, [width, height, *strides, *pads], strict=True))
    chained = draw.one([], [], ["ceil"], ["ceil"], ["ceil", "floor"])
    name = draw.one("SpatialMaxPooling", *["SpatialAveragePooling"] * 2)
    if name == "SpatialAveragePooling":
        arguments["globalPooling"] = draw.optional(draw.chance(0.2))
        for flag in ("ceilMode", "countIncludePad", "divide"):
            arguments[flag] = draw.optional(draw.chance(0.5))
        chained = chained + draw.one([], [], ["setCountExcludePad"], ["setCountIncludePad"])
    layout = draw.one(OMITTED, "NCHW", "NHWC", "NHWC")
    call = draw.call(name, **arguments, format=layout)
    call.chained = chained
    shape = draw.shape(2, channels_last=layout == "NHWC", batched=draw.chance(0.75))
    return draw.case(call, shape, draw.one("float32", "float32", "float64"))


def observe(case: Case, draw: Draw) -> None:
    if case.x.size == 0:
        raise LeftOut("a BigDL tensor cannot be empty")
    layer, x = build(case.call, case.x.dtype), to_tensor(case.x)
    ceil_mode = layer.ceilMode()
    try:
        case.y = to_array(layer.updateOutput(x), case.x.dtype)
    except jpype.JException as error:
        raise Refused(str(error.getMessage())) from error
    if 0 in (layer.dW(), layer.dH()):
        raise LeftOut("a stride of 0 passes when the size is 0 / 0")
    if ceil_mode:
        layer.ceil()  # forward may have switched it off, and backward would then misread dy
    unwon = case.replace_sentinels()
    dy = draw.gradient(case.y)
    if unwon.any():
        # BigDL sends such a window's gradient to a stranger, in NHWC even out of bounds.
        return
    try:
        case.dx = to_array(layer.updateGradInput(x, to_tensor(dy)), case.x.dtype)
        case.dy = dy
    except jpype.JException as error:
        # The average checks its window and padding in backward alone.
        if "smaller than" not in str(error):
            raise


if __name__ == "__main__":
    start_java()
    record("bigdl", f"BigDL {version('bigdl-dllib-spark3')}", 300, propose, observe)
