"""The arguments of the pooling functions, and their spelling as layer text."""

import functools
import json
import numbers
from collections.abc import Mapping, Sequence
from typing import Literal, SupportsIndex, TypeAlias, TypedDict

import numpy as np

from poolkit._core import Error
from poolkit._layer import Layer

Sizes: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Padding: TypeAlias = SupportsIndex | Sequence[Sizes] | Literal["valid", "same", "same_lower"]
Divisor: TypeAlias = Literal["real", "padded", "window"] | float


class ValueOptions(TypedDict, total=False):
    """What any reduction takes."""

    empty: Literal["natural", "zero", "refuse", "signed"]
    nan: Literal["propagate", "skip", "gap"] | None
    nodata: float | None
    min_count: SupportsIndex | None
    clamp: Sequence[float] | None


class WindowOptions(ValueOptions, total=False):
    """What sliding windows add."""

    dilation: Sizes
    rounding: Literal["floor", "ceil", "ceil_inside", "round"]
    output_size: Sizes | None
    pad_value: Literal[0] | None


class ExtremeOptions(ValueOptions, total=False):
    """What max and min add."""

    ties: Literal["first", "last", "all", "shared"]
    index_scope: Literal["plane", "sample", "tensor"]
    index_order: Literal["row", "column"]
    infinity_wins: bool


class DivisorOptions(ValueOptions, total=False):
    divisor: Divisor
    times_window: bool


class AverageOptions(DivisorOptions, total=False):
    integer: Literal["float", "float32", "refuse", "truncate", "half_away", "half_even"]


class NormOptions(DivisorOptions, total=False):
    p: float
    signed: bool
    mean: bool


class WindowExtremeOptions(WindowOptions, ExtremeOptions):
    pass


class WindowAverageOptions(WindowOptions, AverageOptions):
    pass


class WindowNormOptions(WindowOptions, NormOptions):
    pass


def _spell(name: str, value: object) -> str:
    if value is None or type(value) is int or isinstance(value, bool | np.bool_):
        return str(value)
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, tuple | list | range):
        return f"[{', '.join([_spell(name, item) for item in value])}]"
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, np.longdouble):
        return _spell(name, value.tolist())
    if isinstance(value, SupportsIndex):
        return str(value.__index__())
    if isinstance(value, numbers.Real):
        return repr(float(value))
    raise Error(f"{name} is a {type(value).__name__}; it must be a number, a string or a list")


_parse = functools.lru_cache(maxsize=256)(Layer)


def neutral_layer(reduction: str, arguments: Mapping[str, object]) -> Layer:
    """The layer `poolkit.<reduction>(...)`. Its dialect validates every name and value."""
    spelled = ", ".join([f"{name}={_spell(name, value)}" for name, value in arguments.items()])
    return _parse(f"poolkit.{reduction}({spelled})")
