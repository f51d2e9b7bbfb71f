"""A one-operator LiteRT model. Channels last, forward only.

Floats run on its delegate, XNNPACK, and go by that name. Bytes run on whatever LiteRT chooses.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import metadata

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from ..cases import Axis, Case
from ..problem import Contender, Mode, Problem, repeating
from . import has_windows, peer_op, planar

NAME = "LiteRT"
TYPES = ("float32", "int8", "uint8")
RELU6 = (0, 6)


def version() -> str:
    return metadata.version("ai-edge-litert")


def _padding(case: Case) -> tuple[int, tuple[Axis, ...]] | None:
    """LiteRT pads only 'valid' or 'same'. Either will do if it gives the same output shape."""
    if all(axis.before == 0 and axis.overhang <= 0 for axis in case.axes):
        return schema.Padding.VALID, case.axes
    if case.counts_padding or any(a.outputs != -(-a.size // a.stride) for a in case.axes):
        return None
    totals = [max(0, axis.before + axis.overhang) for axis in case.axes]
    return schema.Padding.SAME, tuple(
        replace(axis, before=total // 2, after=total - total // 2)
        for axis, total in zip(case.axes, totals, strict=True)
    )


def _model(case: Case, height: Axis, width: Axis, code: int, operator: schema.OperatorT) -> bytes:
    """Tensor 0 is x, 1 is y and 2 lists the pooled axes."""
    batch, channels = case.shape[:2]
    kind = getattr(schema.TensorType, case.dtype.upper())
    quantization = None
    if not case.is_float:  # makes RELU6 the clamp
        low, high = case.clamp or RELU6
        quantization = schema.QuantizationParametersT(scale=[6 / (high - low)], zeroPoint=[low])
    shapes = ((height.size, width.size), (height.outputs, width.outputs))
    tensors = [
        *(schema.TensorT([batch, *s, channels], kind, quantization=quantization) for s in shapes),
        schema.TensorT([2], schema.TensorType.INT32, buffer=1),
    ]
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)],
        subgraphs=[schema.SubGraphT(tensors, inputs=[0], outputs=[1], operators=[operator])],
        buffers=[schema.BufferT(), schema.BufferT(np.array([1, 2], np.int32).view(np.uint8))],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _models(case: Case, padding: int) -> Iterator[bytes]:
    height, width = planar(case.axes)
    codes, kinds = schema.BuiltinOperator, schema.BuiltinOptions
    pool = schema.Pool2DOptionsT(padding, width.stride, height.stride, width.window, height.window)
    if case.clamp:
        pool.fusedActivationFunction = schema.ActivationFunctionType.RELU6
    code = codes.AVERAGE_POOL_2D if case.op == "avg" else codes.MAX_POOL_2D
    yield _model(
        case, height, width, code, schema.OperatorT(0, [0], [1], kinds.Pool2DOptions, pool)
    )
    if case.bins == 1 and case.is_float and not case.clamp:
        options = schema.ReducerOptionsT(keepDims=True)
        reduce = schema.OperatorT(0, [0, 2], [1], kinds.ReducerOptions, options)
        yield _model(
            case, height, width, codes.MEAN if case.op == "avg" else codes.REDUCE_MAX, reduce
        )


def contenders(problem: Problem, threads: int) -> Iterator[Contender]:
    case = problem.case
    if problem.mode is not Mode.forward or not problem.channels_last or case.dimensions == 3:
        return
    if case.dtype not in TYPES or peer_op(case) not in ("max", "avg") or not case.keeps_type:
        return
    if case.has_gaps or (case.is_float and case.clamp not in (None, RELU6)):
        return
    if not has_windows(case) or case.dilation > 1 or not (padded := _padding(case)):
        return
    padding, axes = padded
    for model in _models(case, padding):
        interpreter = Interpreter(model_content=model, num_threads=threads)
        interpreter.allocate_tensors()
        is_delegated = any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details())
        if case.is_float and not is_delegated:
            continue  # LiteRT's own kernel would run, not XNNPACK's
        interpreter.tensor(0)().ravel()[:] = problem.x
        # Interpreter.invoke adds a check of reference counts to this call.
        invoke = partial(interpreter._interpreter.Invoke, 0)
        yield Contender(
            "XNNPACK" if case.is_float else NAME,
            repeating(invoke),
            lambda kept=interpreter: [kept.get_tensor(1).ravel()],
            axes,
            rounds_its_own_way=True,
        )
