"""Records Flax's functions on JAX's CPU back end."""

from __future__ import annotations

import flax
import jax
import numpy as np
from flax import nnx
from recording import OMITTED, Case, Draw, LeftOut, Refused, per_axis, record

jax.config.update("jax_enable_x64", True)


def propose(draw: Draw) -> Case:
    name, axes = (
        draw.one("max_pool", "max_pool", "min_pool", *["avg_pool"] * 3),
        draw.one(1, 2, 2, 3),
    )
    window = tuple(per_axis(draw.sizes(axes, 1, 6 - axes), axes))
    strides = tuple(per_axis(draw.sizes(axes, 1, 3), axes + draw.chance(0.02)))
    least = draw.one(0, 0, 0, -1)
    pairs = [
        (draw.randint(least, 2), draw.randint(least, 2)) for _ in range(axes + draw.chance(0.03))
    ]
    word = "FULL" if draw.chance(0.03) else draw.one("VALID", "SAME", "SAME", "same", "SAME_LOWER")
    call = draw.call(
        name,
        window_shape=window[0] if draw.chance(0.02) else window,
        strides=draw.one(draw.one(OMITTED, None), strides, strides),
        padding=draw.one(OMITTED, word, word, pairs, tuple(pairs)),
        count_include_pad=draw.optional(draw.chance(0.3)) if name == "avg_pool" else OMITTED,
    )
    shape = draw.shape(axes, channels_last=True, batched=draw.chance(0.8))
    integers = [] if name == "avg_pool" else ["int8", "uint8", "int32", "int64"]
    dtype = draw.one(*["float32"] * 9, "float64", "float64", *integers)
    return draw.case(call, [2, *shape] if draw.chance(0.05) else shape, dtype)


def observe(case: Case, draw: Draw) -> None:
    call = case.call
    if case.x.ndim <= np.size(call.arguments["window_shape"]):
        raise LeftOut("an input without a channel axis is pooled along other axes")

    def run(x: jax.Array) -> jax.Array:
        return getattr(nnx, call.name)(x, *call.args, **call.kwargs).astype(x.dtype)

    try:
        case.y = np.asarray(run(case.x))
    except OverflowError as error:
        raise LeftOut("JAX cannot start this integer type from an infinity") from error
    except (AssertionError, TypeError, ValueError, RuntimeError) as error:
        raise Refused(error) from error
    padding = call.arguments.get("padding", "VALID")
    crops = not isinstance(padding, str) and np.min(padding) < 0
    if not case.is_float or case.y.size == 0 or case.x.size == 0:
        return
    # The gradient of a max searches by rules of its own, which an infinity or a NaN upsets.
    if np.isfinite(case.y).all() and (call.name == "avg_pool" or not crops):
        case.dy = draw.gradient(case.y)
        case.dx = np.asarray(jax.vjp(run, case.x)[1](case.dy)[0])


if __name__ == "__main__":
    record("flax", f"flax {flax.__version__} on jax {jax.__version__}", 300, propose, observe)
