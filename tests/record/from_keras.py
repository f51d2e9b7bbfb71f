"""Records Keras's layers on TensorFlow's own CPU kernels."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any

os.environ.update(KERAS_BACKEND="tensorflow", TF_ENABLE_ONEDNN_OPTS="0")

import keras
import numpy as np
import tensorflow as tf
from recording import OMITTED, Case, Draw, LeftOut, Refused, record, same_padding

MISSING_KERNEL = re.compile(
    "Could not find device for node|attr 'T' of .* allowed values|DataType .* allowed"
)


def propose(draw: Draw) -> Case:
    kind = draw.one(
        *["MaxPooling", "AveragePooling"] * 3, "GlobalMaxPooling", "GlobalAveragePooling"
    )
    axes = draw.one(1, 2, 2, 3)
    name = f"{kind}{axes}D"
    layout = draw.one(OMITTED, None, "channels_last", "channels_first", "channels_first")
    if kind.startswith("Global"):
        call = draw.call(name, data_format=layout, keepdims=draw.optional(draw.chance(0.7)))
    else:
        padding = draw.one(OMITTED, "valid", "same", "same", "same", "SAME")
        call = draw.call(
            name,
            pool_size=draw.optional(draw.sizes(axes, 1, 6 - axes), 0.9 if "Max" in kind else 1),
            strides=draw.one(draw.one(OMITTED, None), *[draw.sizes(axes, 1, 3)] * 2),
            padding=draw.one("full", "causal") if draw.chance(0.02) else padding,
            data_format="NHWC" if draw.chance(0.01) else layout,
        )
    integers = ["int8", "uint8", "int32"] if "Max" in kind else []
    dtype = draw.one(*["float32"] * 8, "float64", "float16", "bfloat16", *integers)
    return draw.case(call, draw.shape(axes, channels_last=layout != "channels_first"), dtype)


def to_array(tensor: tf.Tensor) -> np.ndarray:
    return (tf.cast(tensor, tf.float32) if tensor.dtype == tf.bfloat16 else tensor).numpy()


def observe_tensorflow(
    case: Case,
    draw: Draw,
    run: Callable[[tf.Tensor], tf.Tensor],
    is_max: bool,
    channels_first: bool,
    windows: tuple[Any, Any, bool] | None,
) -> None:
    """`windows` holds the window, the strides and whether padding is 'same'; None is global."""
    x = tf.cast(case.x, case.dtype)
    if 0 in case.x.shape[1:]:
        raise LeftOut("TensorFlow may abort on an empty axis other than the batch")
    try:
        with tf.GradientTape() as tape:
            if case.is_float:
                tape.watch(x)
            y = run(x)
    except (ValueError, TypeError, tf.errors.OpError) as error:
        if MISSING_KERNEL.search(str(error)):
            raise LeftOut("TensorFlow lacks a kernel for the type") from error
        raise Refused(
            re.sub(r"Exception encountered.*|\x1b\[\d*m|\{\{.*?\}\}", "", str(error))
        ) from error
    sizes = case.x.shape[2:] if channels_first else case.x.shape[1:-1]
    if len(sizes) == 3 and windows:
        if windows[2] and min(same_padding(sizes, *windows[:2])) < 0:
            raise LeftOut("3-D forward shifts its windows by a negative 'same' padding")
        if is_max and np.isnan(case.x).any():
            raise LeftOut("NaN in 3-D max depends on its position")
    case.y = to_array(y)
    if not case.is_float:
        return
    if case.dtype == "bfloat16":  # its lowest value becomes float32's, to be replaced below
        case.y = np.where(case.y == float(tf.bfloat16.min), np.finfo(np.float32).min, case.y)
    case.replace_sentinels()
    # A half type's gradient is summed in that type. The max gradient searches by rules of its own.
    if case.is_half or case.y.size == 0:
        return
    if not is_max and windows and np.greater(windows[0], sizes).any():
        return  # the gradient misplaces a window that is larger than the input
    if not is_max or not (np.isnan(case.x).any() or np.isinf(case.y).any()):
        case.dy = draw.gradient(case.y)
        case.dx = to_array(tape.gradient(y, x, tf.constant(case.dy)))


def observe(case: Case, draw: Draw) -> None:
    call, given = case.call, case.call.arguments

    def run(x: tf.Tensor) -> tf.Tensor:
        return getattr(keras.layers, call.name)(*call.args, **call.kwargs, autocast=False)(x)

    window = given.get("pool_size", 2)
    windows = (window, given.get("strides") or window, given.get("padding", "").lower() == "same")
    first = given.get("data_format") == "channels_first"
    is_global = "Global" in call.name
    observe_tensorflow(case, draw, run, "Max" in call.name, first, None if is_global else windows)


if __name__ == "__main__":
    record(
        "keras", f"keras {keras.__version__} on tensorflow {tf.__version__}", 350, propose, observe
    )
