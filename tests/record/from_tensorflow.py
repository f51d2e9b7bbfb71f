"""Records tf.nn's functions on TensorFlow's own CPU kernels."""

from __future__ import annotations

from typing import Any

import numpy as np
from from_keras import observe_tensorflow, tf
from recording import OMITTED, Call, Case, Draw, LeftOut, per_axis, record

FORMATS = {1: ("NWC", "NCW"), 2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}


def spell_sizes(draw: Draw, sizes: list[int], first: bool) -> Any:
    """For the pooled axes, for every axis, or one for all. Rarely a list has a wrong length."""
    if draw.chance(0.02):
        return [*sizes, 1, 1, 1]
    every = [1, 1, *sizes] if first else [1, *sizes, 1]
    return draw.one(sizes, tuple(sizes), every, every, sizes[0], sizes[:1])


def propose(draw: Draw) -> Case:
    axes, first = draw.one(1, 2, 2, 3), draw.chance(0.2)
    layout = FORMATS[axes][1] if first else draw.one(OMITTED, None, FORMATS[axes][0])
    window = per_axis(draw.sizes(axes, 1, 6 - axes), axes)
    strides = per_axis(draw.sizes(axes, 1, 3), axes)
    padding = "same" if draw.chance(0.02) else draw.one("VALID", "SAME", "SAME")
    kind = draw.one("max", "max", "avg")
    if draw.chance(0.3):
        dilated = draw.chance(0.5)
        call = draw.call(
            "pool",
            window_shape=[min(size, 2 if dilated else 9) for size in window],
            pooling_type=kind.upper(),
            strides=draw.one(OMITTED, None) if dilated and draw.chance(0.9) else strides,
            padding=draw.one(OMITTED, "VALID") if dilated and draw.chance(0.9) else padding,
            data_format=layout,
            dilations=[draw.randint(1, 3) for _ in window] if dilated else OMITTED,
        )
    else:
        if draw.chance(0.4 if kind == "max" and axes < 3 else 0.02):
            pairs = [[draw.randint(0, max(size - 1, 1)) for _ in range(2)] for size in window]
            padding = [[0, 0], [0, 0], *pairs] if first else [[0, 0], *pairs, [0, 0]]
        call = draw.call(
            f"{kind}_pool{draw.one('', f'{axes}d')}",
            ksize=spell_sizes(draw, window, first),
            strides=None if draw.chance(0.05) else spell_sizes(draw, strides, first),
            padding=padding,
            data_format=layout,
        )
    integers = ["int8", "uint8", "int32"] if kind == "max" else []
    dtype = draw.one(*["float32"] * 8, "float64", "float16", "bfloat16", *integers)
    return draw.case(call, draw.shape(axes, channels_last=not first), dtype)


def spatial(sizes: Any, axes: int, first: bool) -> list[int]:
    sizes = per_axis(1 if sizes is None else sizes, axes)
    if len(sizes) == axes + 2:
        return sizes[2:] if first else sizes[1:-1]
    return sizes * axes if len(sizes) == 1 else sizes


def with_channels_last(call: Call, axes: int) -> dict[str, Any]:
    """The CPU kernels lack channels first, so the input is transposed, as Keras does."""
    arguments = {**call.arguments, "data_format": FORMATS[axes][0]}
    for name in ("ksize", "strides", "padding"):
        value = arguments.get(name)
        if isinstance(value, list) and len(value) == axes + 2:
            arguments[name] = [value[0], *value[2:], value[1]]
    return arguments


def observe(case: Case, draw: Draw) -> None:
    call, axes = case.call, case.x.ndim - 2
    first = str(call.arguments.get("data_format")).startswith("NC")
    window = call.arguments.get("ksize", call.arguments.get("window_shape"))
    if np.any(np.equal(window, 0)):
        raise LeftOut("TensorFlow may abort on a window of 0")
    if axes not in FORMATS or (first and len(call.arguments["data_format"]) != case.x.ndim):
        raise LeftOut("an input of a wrong rank cannot be transposed")

    if call.name.endswith("_pool") and axes == 3 and not call.arguments.get("data_format"):
        raise LeftOut("an eager gradient fails in 3-D without a data_format")

    def run(x: tf.Tensor) -> tf.Tensor:
        function = getattr(tf.nn, call.name)
        if not first:
            return function(x, *call.args, **call.kwargs)
        y = function(tf.transpose(x, [0, *range(2, axes + 2), 1]), **with_channels_last(call, axes))
        return tf.transpose(y, [0, axes + 1, *range(1, axes + 1)])

    strides = spatial(call.arguments.get("strides"), axes, first)
    is_max = "max" in call.name or call.arguments.get("pooling_type") == "MAX"
    same = call.arguments.get("padding") == "SAME"
    observe_tensorflow(
        case, draw, run, is_max, first, (spatial(window, axes, first), strides, same)
    )


if __name__ == "__main__":
    record("tf.nn", f"tensorflow {tf.__version__}", 350, propose, observe)
