"""Records MegEngine's modules on its default CPU kernels."""

from __future__ import annotations

import re

import megengine
import numpy as np
from megengine.autodiff import GradManager
from recording import OMITTED, Case, Draw, LeftOut, Refused, per_axis, record

MODES = ["average", "average_count_exclude_padding"] * 3 + ["AVERAGE", "max", "median"]


def propose(draw: Draw) -> Case:
    """A stride of 0 in a pair, or more bins than cells, would kill the process: none is drawn."""
    name = draw.one(
        *["AvgPool2d"] * 4, *["MaxPool2d"] * 3, "AdaptiveAvgPool2d", "AdaptiveMaxPool2d"
    )
    shape = draw.shape(2)
    if name.startswith("Adaptive"):
        bins = tuple(draw.randint(1, max(size, 1)) for size in [1, *shape][-2:])
        call = draw.call(name, oshp=draw.one(bins, bins, min(bins)))
    else:
        window = draw.one(draw.randint(1, 4), (draw.randint(1, 4), draw.randint(1, 4)))
        pads = tuple(draw.randint(0, size - 1) for size in per_axis(window, 2))
        call = draw.call(
            name,
            kernel_size=window,
            stride=draw.one(
                draw.one(OMITTED, None, 0),
                draw.randint(1, 3),
                (draw.randint(1, 4), draw.randint(1, 4)),
            ),
            padding=draw.one(OMITTED, pads, pads, min(pads), draw.sizes(2, 0, 3)),
            mode=draw.optional(draw.choice(MODES)) if name == "AvgPool2d" else OMITTED,
        )
    return draw.case(call, shape, draw.one(*["float32"] * 4, "float16", "int8"))


def window_of(case: Case) -> list[int]:
    given = case.call.arguments
    if "oshp" not in given:
        return per_axis(given["kernel_size"], 2)
    axes = zip(case.x.shape[-2:], per_axis(given["oshp"], 2))  # noqa: B905 (Python 3.9)
    return [size - (bins - 1) * (size // bins) for size, bins in axes]


def run(case: Case, draw: Draw) -> None:
    layer = getattr(megengine.module, case.call.name)(*case.call.args, **case.call.kwargs)
    tensor = megengine.Tensor(case.x)
    if case.dtype != "float32" or case.x.size == 0:
        case.y = layer(tensor).numpy()
    else:
        with GradManager().attach([tensor]) as gradients:
            y = layer(tensor)
            case.y = y.numpy()
            case.dy = draw.gradient(case.y)
            gradients.backward(y, megengine.Tensor(case.dy))
        case.dx = tensor.grad.numpy()


def observe(case: Case, draw: Draw) -> None:
    given = case.call.arguments
    is_max = "Max" in case.call.name or given.get("mode") == "max"
    if is_max and np.isnan(case.x).any():
        raise LeftOut("NaN in max depends on its position and on the kernel")
    excludes_padding = case.call.name == "AvgPool2d" and "exclude" in given.get("mode", "exclude")
    if case.dtype == "float16" and not excludes_padding and len(set(window_of(case))) == 1:
        raise LeftOut("the float16 result of some square windows is never written")
    try:
        try:
            run(case, draw)
        finally:
            megengine._full_sync()  # a kernel's exception arrives only now
    except RuntimeError as error:
        raise Refused(re.sub(r"(failed at|backtrace).*", "", str(error), flags=re.S)) from error
    if is_max and case.y.size and np.greater_equal(given.get("padding", 0), window_of(case)).any():
        raise LeftOut("vector kernels fill an empty window that the reference kernel refuses")
    if case.is_float:
        case.replace_sentinels()


if __name__ == "__main__":
    megengine.config.async_level = 0
    megengine.set_log_level(50)
    record("megengine", f"MegEngine {megengine.__version__} cpu", 300, propose, observe)
