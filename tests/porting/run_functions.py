"""Runs translated functions in a real framework. This runs on Python 3.9, for MegEngine.

Usage: run_functions.py DIALECT JOBS RESULTS. JOBS is a JSON list of {"function", "inputs"}, and
RESULTS gets each job's outputs, or its error as text.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

os.environ.update(KERAS_BACKEND="tensorflow", TF_ENABLE_ONEDNN_OPTS="0")


def in_torch(pool: Any, x: np.ndarray) -> Any:
    import torch

    return pool(torch.from_numpy(x))


def in_onnx(pool: Any, x: np.ndarray) -> Any:
    import onnxruntime
    from onnx import TensorProto, helper

    source = helper.make_tensor_value_info("x", TensorProto.FLOAT, [None] * x.ndim)
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph(pool("x"), "pool", [source], [result])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})[0]


def in_tensorflow(pool: Any, x: np.ndarray) -> Any:
    """In a graph that knows none of the sizes."""
    import tensorflow as tf

    signature = [tf.TensorSpec([None] * x.ndim)]
    return tf.function(pool, input_signature=signature, autograph=False)(x)


def in_megengine(pool: Any, x: np.ndarray) -> Any:
    import megengine

    return pool(megengine.tensor(x)).numpy()


def in_paddle(pool: Any, x: np.ndarray) -> Any:
    import paddle

    return pool(paddle.to_tensor(x)).numpy()


def in_flax(pool: Any, x: np.ndarray) -> Any:
    import jax

    return jax.jit(pool)(x)


RUNNERS: dict[str, Callable[[Any, np.ndarray], Any]] = {
    "torch": in_torch,
    "onnx": in_onnx,
    "keras": in_tensorflow,
    "tflite": in_tensorflow,
    "tf.nn": in_tensorflow,
    "megengine": in_megengine,
    "paddle": in_paddle,
    "flax": in_flax,
}


def run(dialect: str, job: dict[str, Any]) -> list[dict[str, Any]] | str:
    scope: dict[str, Any] = {}
    inputs = [np.float32(x["data"]).reshape(x["shape"]) for x in job["inputs"]]
    try:
        exec(job["function"], scope)
        outputs = [np.asarray(RUNNERS[dialect](scope["pool"], x)) for x in inputs]
    except Exception as error:
        return repr(error)[:600]
    return [{"shape": y.shape, "data": y.ravel().tolist()} for y in outputs]


if __name__ == "__main__":
    dialect, jobs, results = sys.argv[1:]
    answers = [run(dialect, job) for job in json.loads(Path(jobs).read_text())]
    Path(results).write_text(json.dumps(answers))
