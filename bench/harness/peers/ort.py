"""ONNX Runtime: a one-node model with bound inputs and outputs. Channels first, forward only."""

from collections.abc import Iterator
from functools import partial

import onnxruntime
from onnx import NodeProto, TensorProto, helper

from ..cases import Axis, Case
from ..problem import Contender, Mode, Problem, repeating
from . import has_windows, is_common, planar

NAME = "ONNX Runtime"
PLAIN = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
BLOCKED = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL  # converts before and after pooling
SMALLEST_BLOCK = 8


def version() -> str:
    return onnxruntime.__version__


def _node(case: Case, axes: tuple[Axis, ...]) -> NodeProto:
    kind = "AveragePool" if case.op == "avg" else "MaxPool"
    if case.bins == 1:
        return helper.make_node(f"Global{kind}", ["x"], ["y"])
    attributes = {
        "kernel_shape": [axis.window for axis in axes],
        "strides": [axis.stride for axis in axes],
        "pads": [axis.before for axis in axes] + [axis.after for axis in axes],
        "ceil_mode": int(case.ceil),
    }
    if case.dilation > 1:
        attributes["dilations"] = [axis.dilation for axis in axes]
    if case.counts_padding:
        attributes["count_include_pad"] = 1
    return helper.make_node(kind, ["x"], ["y"], **attributes)


def _contender(problem: Problem, threads: int, axes: tuple[Axis, ...], level: object) -> Contender:
    case, x, y = problem.case, problem.x, problem.y
    x_shape = [*case.shape[:2], *(axis.size for axis in axes)]
    y_shape = [*case.shape[:2], *(axis.outputs for axis in axes)]
    graph = helper.make_graph(
        [_node(case, axes)],
        "pool",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x_shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, y_shape)],
    )
    # From opset 19, AveragePool takes a slower kernel that allows dilation.
    opsets = [helper.make_opsetid("", 18 if case.op == "avg" else 22)]
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString()

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.spin_duration_us", "2000")
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, x.dtype, x_shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, y.dtype, y_shape, y.ctypes.data)
    return Contender(NAME, repeating(partial(session.run_with_iobinding, binding)))


def contenders(problem: Problem, threads: int) -> Iterator[Contender]:
    case = problem.case
    if case.dtype != "float32" or not is_common(problem):
        return
    if problem.mode is not Mode.forward or not problem.channels_first or not has_windows(case):
        return
    yield _contender(problem, threads, case.axes, PLAIN)
    if case.dimensions == 1:
        yield _contender(problem, threads, planar(case.axes), PLAIN)
    if case.dimensions < 3 and case.channels % SMALLEST_BLOCK == 0:
        yield _contender(problem, threads, planar(case.axes), BLOCKED)
