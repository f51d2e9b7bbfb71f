"""Respells a layer in poolkit's own dialect, where any argument can be changed."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from poolkit._core import Error
from poolkit._layer import Layer
from poolkit._objects import call_text
from poolkit._scan import shapes

_GEOMETRY = {"window", "stride", "pad", "dilation", "rounding", "output_size", "axes", "keepdims"}


class Axis(NamedTuple):
    """Where the windows lie. Adaptive bins of uneven size have no window or stride."""

    input: int
    output: int
    window: int | None
    stride: int | None
    dilation: int
    pad_before: int
    pad_after: int
    overhang: int

    @property
    def is_untouched(self) -> bool:
        """Whether each output is just the cell at its own place."""
        single = self.input == 1 or self.window == self.stride == 1
        return single and self.output == self.input and not (self.pad_before or self.pad_after)

    @property
    def is_whole(self) -> bool:
        unpadded = not (self.pad_before or self.pad_after)
        return self.output == 1 and self.window == self.input and unpadded


@dataclass
class Neutral:
    """A layer at one size: its windows, and its other arguments as they are written."""

    reduction: str
    axes: list[Axis]
    axis_numbers: list[int]
    has_empty_windows: bool
    rules: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, layer: Layer, shape: Sequence[int]) -> "Neutral":
        axes = layer.explain(shape)["axes"]
        call: Any = ast.parse(layer.translate("poolkit", shape)["layer"], mode="eval").body
        return cls(
            call.func.attr,
            [Axis(*(axis[name] for name in Axis._fields)) for axis in axes],
            [axis["axis"] for axis in axes],
            any(axis["empty_windows"]["count"] for axis in axes),
            {k.arg: ast.unparse(k.value) for k in call.keywords if k.arg not in _GEOMETRY},
        )

    @property
    def inputs(self) -> list[int]:
        return [axis.input for axis in self.axes]

    def layer(self, shape: Sequence[int]) -> Layer:
        """The plainest spelling that has these windows on `shape`."""
        outputs = [axis.output for axis in self.axes]
        if any(axis.window is None for axis in self.axes):
            return self._spelled(output_size=outputs)
        windows = {
            "window": [axis.window for axis in self.axes],
            "stride": [axis.stride for axis in self.axes],
            "pad": [[axis.pad_before, axis.pad_after] for axis in self.axes],
            "dilation": [axis.dilation for axis in self.axes],
        }
        expected = shapes.replaced(tuple(shape), self.axis_numbers, outputs)
        for rounding in ("floor", "ceil_inside"):
            layer = self._spelled(**windows, rounding=rounding)
            try:
                if layer.output_shape(shape) == expected:
                    return layer
            except Error:  # the window fits only with the other rounding
                continue
        return self._spelled(**windows, output_size=outputs)

    def _spelled(self, **geometry: object) -> Layer:
        text = call_text(f"poolkit.{self.reduction}", {**geometry, "axes": self.axis_numbers})
        return Layer(text[:-1] + "".join(f", {k}={v}" for k, v in self.rules.items()) + ")")

    def absorb_padding(self, pairs: Sequence[Sequence[int]], mode: str, value: float) -> bool:
        """Takes over the padding that was added to its input, unless no one layer can do both."""
        ends = [
            (added, own)
            for axis, pair in zip(self.axes, pairs, strict=True)
            for added, own in zip(
                pair, (axis.pad_before, axis.pad_after + axis.overhang), strict=True
            )
        ]
        is_dilated = any(axis.dilation > 1 for axis in self.axes)
        if self.has_empty_windows or any(axis.window is None for axis in self.axes):
            return False
        if any(own < 0 or (added < 0 and own) for added, own in ends):
            return False
        if self.reduction in ("max", "min"):
            never_wins = value * (-1 if self.reduction == "max" else 1) > 3.4e38
            repeats_a_cell = not is_dilated and all(
                max(pair)
                < (axis.window or 0) - max(axis.pad_before, axis.pad_after + axis.overhang)
                for axis, pair in zip(self.axes, pairs, strict=True)
            )
            # A window that reaches the layer's own padding must meet a zero on its way there.
            meets_zeros = all(not own or (added > 0 and not is_dilated) for added, own in ends)
            if mode == "constant" and value == 0 and meets_zeros:
                self.rules["pad_value"] = "0"
            elif "pad_value" in self.rules or not (
                (mode == "constant" and never_wins) or (mode == "edge" and repeats_a_cell)
            ):
                return False
        elif mode != "constant" or value != 0:
            return False
        elif (self.reduction == "avg" or "mean" in self.rules) and "divisor" not in self.rules:
            if any(axis.pad_before or axis.pad_after for axis in self.axes):
                return False  # it would count one padding and not the other
            self.rules["divisor"] = "'padded'"
        self.axes = [
            axis._replace(
                input=axis.input - before - after,
                pad_before=axis.pad_before + before,
                pad_after=axis.pad_after + after,
            )
            for axis, (before, after) in zip(self.axes, pairs, strict=True)
        ]
        return True
