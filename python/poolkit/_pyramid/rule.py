"""The pooling that a pyramid's levels share."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from poolkit import _masked, _run
from poolkit._inputs import Array, is_masked
from poolkit._layer import Layer
from poolkit._options import neutral_layer

Window: TypeAlias = tuple[int, ...]  # a size for every axis


class Rule(NamedTuple):
    reduction: str
    factors: Window
    options: Mapping[str, object]

    def layer(self, window: Window) -> Layer:
        axes = [axis for axis, factor in enumerate(self.factors) if factor > 1]
        geometry = {"window": [window[axis] for axis in axes], "axes": axes}
        return neutral_layer(self.reduction, {**geometry, **self.options})

    def pool(self, window: Window, x: Array, threads: int) -> Array:
        pooling = self.layer(window)._pooling_of(x)
        if is_masked(x):
            return _masked.forward(pooling, x, threads)
        return _run.forward(pooling, x, threads).y
