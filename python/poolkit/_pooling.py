"""The neutral description of a pooling, with the fields and defaults of the C structs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from poolkit import _core


class Axis(NamedTuple):
    window: int = 0
    stride: int = 0
    dilation: int = 0
    pad_before: int = 0
    pad_after: int = 0
    output: int = 0
    sizing: int = 0


class Pooling(NamedTuple):
    """`nodata` and the clamp's bounds are Python ints where a float would lose bits."""

    reduction: int
    axes: tuple[Axis, ...]
    trailing_axes: int = 0
    zero_padding: bool = False
    empty: int = 0
    divisor: int = 0
    fixed_divisor: float = 0
    times_window: bool = False
    integer_average: int = 0
    lp_order: float = 0
    lp_signed: bool = False
    lp_mean: bool = False
    nan: int = 0
    has_nodata: bool = False
    nodata: float | int = 0
    ties: int = 0
    infinity_never_wins: bool = False
    index_scope: int = 0
    index_column_major: bool = False
    clamp: bool = False
    clamp_min: float | int = 0
    clamp_max: float | int = 0
    mask_strides: tuple[int, ...] | None = None  # if each run gives a mask of gaps

    @property
    def is_extreme(self) -> bool:
        return self.reduction in (_core.MAX, _core.MIN)

    @property
    def sums_powers(self) -> bool:
        """An Lp norm of infinite order is instead an extreme of the magnitudes."""
        return self.reduction == _core.LP and math.isfinite(self.lp_order)

    @property
    def power(self) -> float:
        """What each cell is raised to before the reduction."""
        return (self.lp_order or 2) if self.sums_powers else 1

    @property
    def divides(self) -> bool:
        return self.reduction == _core.AVERAGE or (self.sums_powers and self.lp_mean)

    def pooled_axes(self, rank: int) -> range:
        end = rank - self.trailing_axes
        return range(end - len(self.axes), end)

    def settled_axes(self, shape: Sequence[int]) -> tuple[Axis, ...]:
        """Where the windows lie on this input: each axis is SIZE_STATED or SIZE_ADAPTIVE."""
        # Without the rules on values, since whether those are valid depends on the input's type.
        geometry = Pooling(_core.MAX, self.axes, self.trailing_axes)
        return tuple([Axis(**fields) for fields in _core.pooling_axes(geometry, shape)])

    def indexed_axes(self, rank: int) -> list[int]:
        """The axes whose cells an index counts, slowest first."""
        pooled = self.pooled_axes(rank)
        middle = reversed(pooled) if self.index_column_major else pooled
        if self.index_scope == _core.INDEX_PLANE:
            return list(middle)
        first = 1 if self.index_scope == _core.INDEX_SAMPLE else 0
        return [*range(first, pooled.start), *middle, *range(pooled.stop, rank)]
