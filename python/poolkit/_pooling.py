"""The neutral description of a pooling, with the fields and defaults of the C structs."""

import itertools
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
    where: int = 0
    where_strides: tuple[int, ...] = ()
    min_count: int = 0
    skipped_axes: tuple[int, int] = (0, 0)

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

    def pooled_axes(self, rank: int) -> list[int]:
        count = len(self.axes)
        first = rank - self.trailing_axes - count - sum(self.skipped_axes)
        return [first + place + sum(self.skipped_axes[:place]) for place in range(count)]

    def dropped_axes(self, rank: int) -> tuple[int, ...]:
        """The input's axes that the result lacks."""
        pooled = zip(self.pooled_axes(rank), self.axes, strict=True)
        return tuple(number for number, axis in pooled if axis.sizing == _core.SIZE_WHOLE_DROPPED)

    def transposed(self, order: Sequence[int]) -> "Pooling":
        """The same windows on `x.transpose(order)`. Indices would be numbered differently."""
        pooled = dict(zip(self.pooled_axes(len(order)), self.axes, strict=True))
        places = [place for place, axis in enumerate(order) if axis in pooled]
        skipped = [after - before - 1 for before, after in itertools.pairwise(places)] + [0, 0]
        return self._replace(
            axes=tuple(pooled[order[place]] for place in places),
            trailing_axes=len(order) - 1 - places[-1],
            skipped_axes=(skipped[0], skipped[1]),
        )

    def with_only(self, reduction: int) -> "Pooling":
        """The same windows, with none of the rules on values."""
        return Pooling(reduction, self.axes, self.trailing_axes, skipped_axes=self.skipped_axes)

    def settled_axes(self, shape: Sequence[int]) -> tuple[Axis, ...]:
        """Where the windows lie on this input: each axis is SIZE_STATED or SIZE_ADAPTIVE."""
        # Without the rules on values, since whether those are valid depends on the input's type.
        geometry = self.with_only(_core.MAX)
        return tuple([Axis(**fields) for fields in _core.pooling_axes(geometry, shape)])

    def indexed_axes(self, rank: int) -> list[int]:
        """The axes whose cells an index counts, slowest first."""
        pooled = self.pooled_axes(rank)
        counted = {
            _core.INDEX_PLANE: pooled,
            _core.INDEX_SAMPLE: sorted({*range(1, rank), *pooled}),
            _core.INDEX_TENSOR: list(range(rank)),
        }[self.index_scope]
        swapped = dict(zip(pooled, pooled[::-1], strict=True)) if self.index_column_major else {}
        return [swapped.get(axis, axis) for axis in counted]
