"""Says whether two paired pools differ. `Layer.diff` decides, once both are put on one array."""

import math
from typing import NamedTuple

from poolkit._core import Error
from poolkit._layer import Layer
from poolkit._scan import replay, shapes
from poolkit._scan.graph import Pad, Pool
from poolkit._scan.neutral import Axis, Neutral


class Verdict(NamedTuple):
    reasons: list[str]  # why the layers differ
    sizes: str | None  # why their inputs do
    notes: list[str]


def compare(original: Pool, port: Pool) -> Verdict:
    """Both pools must have an explanation."""
    verdict = _compare_layers(original, port)
    if (verdict.reasons or verdict.sizes) and replay.agree(original, port):
        return Verdict([], None, ["the same together with the steps around it, on sample inputs"])
    return verdict


def _compare_layers(original: Pool, port: Pool) -> Verdict:
    assert original.layer and original.explanation and port.layer and port.explanation
    shape, port_shape = original.explanation["input_shape"], port.explanation["input_shape"]
    own, other = _sizes(original), _sizes(port)
    inputs = (
        f"its input is {shapes.text([*own.values()])} in the original and "
        f"{shapes.text([*other.values()])} in the port, so they part before this pool"
    )
    notes: list[str] = []
    resized = False
    try:
        first, second = Neutral.of(original.layer, shape), Neutral.of(port.layer, port_shape)
        resized = not _align(first, second)
        if resized and len(own) != len(other):
            return Verdict([], inputs, [])
        if resized:
            # On the original's sizes, a layer that only inherits a mistake is not blamed for it.
            port_shape = shapes.filled(shapes.replaced(port_shape, other, own.values()))
            second = Neutral.of(port.layer, port_shape)
            second.axis_numbers = first.axis_numbers
        sizes = dict.fromkeys(own, 1) | dict(zip(first.axis_numbers, first.inputs, strict=True))
        shape = shapes.filled(shapes.replaced(shape, sizes, sizes.values()))
        if reasons := _reasons(first, second, shape):
            notes = _allow_for_neighbours((original, first), (port, second))
            reasons = _reasons(first, second, shape)
    except Error as refusal:
        return Verdict([], inputs, []) if resized else Verdict([str(refusal)], None, [])
    pads = [pad_text(None if pool.holds_pad else pool.pad) for pool in (original, port)]
    if pads[0] != pads[1]:
        return Verdict(
            [f"the first is fed {pads[0]}, and the second {pads[1]}", *reasons], None, []
        )
    return Verdict(reasons, inputs if resized else None, [] if reasons else notes)


def pad_text(pad: Pad | None) -> str:
    if pad is None or pad.pairs is None:
        return "no separate padding"
    filling = f"{pad.value:g}" if pad.mode == "constant" else f"mode {pad.mode!r}"
    return f"padding of {', '.join(str(pair) for pair in pad.pairs if any(pair))} with {filling}"


def _sizes(pool: Pool) -> dict[int, int]:
    return {axis["axis"]: axis["input"] for axis in (pool.explanation or {})["axes"]}


def _align(first: Neutral, second: Neutral) -> bool:
    """Gives `second` the axes of `first`. False if their sizes differ."""
    if len(first.axes) != len(second.axes):
        # A 1-D pool may be written in 2-D, and a global one on a flattened plane.
        are_global = all(axis.is_whole for axis in (*first.axes, *second.axes))
        for side in (first, second):
            if are_global:
                cells = math.prod(side.inputs)
                side.axes = [Axis(cells, 1, cells, cells, 1, 0, 0, 0)]
                side.axis_numbers = side.axis_numbers[:1]
            elif kept := [a for a, axis in enumerate(side.axes) if not axis.is_untouched]:
                side.axes = [side.axes[a] for a in kept]
                side.axis_numbers = [side.axis_numbers[a] for a in kept]
    second.axis_numbers = first.axis_numbers
    return first.inputs == second.inputs


def _reasons(first: Neutral, second: Neutral, shape: tuple[int, ...]) -> list[str]:
    layers: list[Layer] = [side.layer(shape) for side in (first, second)]
    report = layers[0].diff(layers[1], shape)
    return [] if report["same"] else report["differences"] or ["the outputs differ"]


def _allow_for_neighbours(*sides: tuple[Pool, Neutral]) -> list[str]:
    """Removes from the layers what the operations around them make up for, and says what."""
    notes = []
    for (pool, own), (other_pool, other) in (sides, sides[::-1]):
        source = other_pool.source
        unsigned = pool.source.nonnegative or source.nonnegative
        is_full_max = own.reduction == "max" and not own.has_empty_windows
        if is_full_max and unsigned and "pad_value" in own.rules:
            del own.rules["pad_value"]
            notes.append("its padding with zeros changes no max, because the input is not negative")
        rectified = other_pool.is_rectified or source.nonnegative
        if "clamp" not in other.rules and rectified and "clamp" in own.rules:
            del own.rules["clamp"]
            notes.append("its fused activation is taken for the other model's ReLU")
        order = own.rules.get("p") if (own.reduction, other.reduction) == ("lp", "avg") else None
        # PyTorch's exporters take the average's sign and magnitude apart, which hides the rest.
        last = replay.after(other_pool)[-1]
        is_hidden = last.producer is other_pool and last.uses > 1
        if is_hidden and order and "inf" not in order and float(order) == source.exponent:
            own.reduction = "avg"
            for name in ("p", "signed", "mean", "times_window"):
                own.rules.pop(name, None)
            notes.append("of the Lp norm, only the average of the powers is compared")
    return notes
