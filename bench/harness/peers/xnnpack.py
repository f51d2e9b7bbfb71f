"""XNNPACK, as LiteRT's delegate for a one-operator model. Channels last, forward only."""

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
from . import has_windows, planar

NAME = "XNNPACK"


def version() -> str:
    return f"of LiteRT {metadata.version('ai-edge-litert')}"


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
    tensors = [
        schema.TensorT([batch, height.size, width.size, channels], schema.TensorType.FLOAT32),
        schema.TensorT([batch, height.outputs, width.outputs, channels], schema.TensorType.FLOAT32),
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
    code = codes.AVERAGE_POOL_2D if case.op == "avg" else codes.MAX_POOL_2D
    yield _model(
        case, height, width, code, schema.OperatorT(0, [0], [1], kinds.Pool2DOptions, pool)
    )
    if case.bins == 1:
        options = schema.ReducerOptionsT(keepDims=True)
        reduce = schema.OperatorT(0, [0, 2], [1], kinds.ReducerOptions, options)
        yield _model(
            case, height, width, codes.MEAN if case.op == "avg" else codes.REDUCE_MAX, reduce
        )


def contenders(problem: Problem, threads: int) -> Iterator[Contender]:
    case = problem.case
    if problem.mode is not Mode.forward or not problem.channels_last or case.dimensions == 3:
        return
    if not has_windows(case) or case.dilation > 1 or not (padded := _padding(case)):
        return
    padding, axes = padded
    for model in _models(case, padding):
        interpreter = Interpreter(model_content=model, num_threads=threads)
        interpreter.allocate_tensors()
        if not any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details()):
            continue  # LiteRT's own kernel would run, not XNNPACK's
        interpreter.tensor(0)().ravel()[:] = problem.x
        # Interpreter.invoke adds a check of reference counts to this call.
        invoke = partial(interpreter._interpreter.Invoke, 0)
        yield Contender(
            NAME, repeating(invoke), lambda kept=interpreter: [kept.get_tensor(1).ravel()], axes
        )
