"""Records LiteRT's interpreter on one-operator models, with its reference kernels."""

from __future__ import annotations

from importlib.metadata import version

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from recording import Case, Draw, Refused, record

OPERATORS = {
    "AveragePool2D": schema.BuiltinOperator.AVERAGE_POOL_2D,
    "MaxPool2D": schema.BuiltinOperator.MAX_POOL_2D,
    "L2Pool2D": schema.BuiltinOperator.L2_POOL_2D,
}


def fill(table, **fields):
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


def model_bytes(case: Case) -> bytes:
    """Without an activation the quantization has no effect, so a layer may leave it out."""
    given = case.call.arguments
    activation = given.get("fused_activation_function", "NONE")
    options = fill(
        schema.Pool2DOptionsT(),
        filterHeight=given["filter_height"],
        filterWidth=given["filter_width"],
        strideH=given["stride_h"],
        strideW=given["stride_w"],
        padding=getattr(schema.Padding, given["padding"]),
        fusedActivationFunction=getattr(schema.ActivationFunctionType, activation),
    )
    operator = fill(
        schema.OperatorT(),
        inputs=[0],
        outputs=[1],
        builtinOptionsType=schema.BuiltinOptions.Pool2DOptions,
        builtinOptions=options,
    )
    quantization = fill(
        schema.QuantizationParametersT(),
        scale=[given.get("scale", 0.1)],
        zeroPoint=[given.get("zero_point", 0)],
    )
    tensor = fill(
        schema.TensorT(),
        shape=list(case.x.shape),
        type=getattr(schema.TensorType, case.dtype.upper()),
        quantization=None if case.is_float else quantization,
    )
    code = OPERATORS[case.call.name]
    graph = fill(
        schema.SubGraphT(), tensors=[tensor] * 2, inputs=[0], outputs=[1], operators=[operator]
    )
    model = fill(
        schema.ModelT(),
        version=3,
        operatorCodes=[fill(schema.OperatorCodeT(), builtinCode=code, deprecatedBuiltinCode=code)],
        subgraphs=[graph],
        buffers=[schema.BufferT()],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def run(case: Case) -> np.ndarray:
    try:
        model = Interpreter(
            model_content=model_bytes(case),
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        )
        model.allocate_tensors()
        if case.x.size:
            model.set_tensor(0, case.x)
        model.invoke()
    except (RuntimeError, ValueError) as error:
        raise Refused(str(error).split("/")[-1]) from error
    shape = model.get_output_details()[0]["shape"]
    return model.get_tensor(1) if np.prod(shape) else np.zeros(shape, case.x.dtype)


def quantize(case: Case, draw: Draw) -> None:
    """Favours scales that put a limit near a half, where float32 and float64 round apart."""
    limits = np.iinfo(case.dtype)
    steps = draw.randint(1, limits.max // 2)
    real_limit = 6 if case.call.arguments.get("fused_activation_function") == "RELU6" else 1
    near_half = real_limit / (steps + 0.5) * draw.one(1, 1 + 1e-9, 1 - 1e-9, 1 + 1e-7)
    scale = draw.one(near_half, near_half, near_half, 6 / 255, 1 / 128, draw.uniform(0.001, 3))
    zero_point = draw.one(limits.min, draw.randint(limits.min // 2, limits.max // 2))
    case.call.arguments.update(scale=scale, zero_point=0 if case.dtype == "int16" else zero_point)


def propose(draw: Draw) -> Case:
    name = draw.one(*OPERATORS)
    call = draw.call(
        name,
        filter_height=draw.randint(1, 4),
        filter_width=draw.randint(1, 4),
        stride_h=draw.size(1, 3),
        stride_w=draw.size(1, 3),
        padding=draw.one("SAME", "SAME", "VALID"),
        fused_activation_function=draw.optional(draw.one("NONE", "RELU", "RELU_N1_TO_1", "RELU6")),
    )
    is_float = draw.chance(0.9 if name == "L2Pool2D" else 0.4)
    dtype = "float32" if is_float else draw.one("int8", "int8", "uint8", "int16")
    case = draw.case(call, draw.shape(2, channels_last=True), dtype)
    activated = call.arguments.get("fused_activation_function", "NONE") != "NONE"
    if not is_float and (activated or draw.chance(0.3)):
        quantize(case, draw)
    return case


def observe(case: Case, draw: Draw) -> None:
    case.y = run(case)
    if case.is_float:
        saturated = np.abs(case.y) == np.finfo(np.float32).max
        if saturated.any():
            case.y = np.where(saturated, np.copysign(np.inf, case.y), case.y).astype(np.float32)
            case.differs.append("y holds an infinity where LiteRT saturates at the largest float")


if __name__ == "__main__":
    record("tflite", f"LiteRT {version('ai-edge-litert')} reference kernels", 400, propose, observe)
