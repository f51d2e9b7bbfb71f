"""Carries a masked array's `fill_value` to the arrays that are made from it."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_Chunk = TypeVar("_Chunk")

_INTEGER_DEFAULT = np.array(np.ma.default_fill_value(0))


def _is_narrow_integer(dtype: np.dtype[Any]) -> bool:
    """NumPy's default fill value does not fit these types. Views and `filled` wrap it around."""
    return dtype.kind in "iu" and dtype.itemsize < 4


def fill_value_of(x: object) -> Any | None:
    """The value to pass on. None for a plain array, or a default that suits only `x`'s type."""
    if not isinstance(x, np.ma.MaskedArray):
        return None
    # Reading `fill_value` would store the default, after which a bfloat16 array has no views.
    value = x._fill_value  # type: ignore[attr-defined]
    if x.dtype.kind in "iu":
        value = (_INTEGER_DEFAULT if value is None else value).astype(x.dtype)
        if _is_narrow_integer(x.dtype) and value == _INTEGER_DEFAULT.astype(x.dtype):
            return None
    if value is None or value.dtype.kind == "S" or (x.dtype.kind == "b" and value):
        return None
    return value[()]


def is_default(x: NDArray[Any]) -> bool:
    value = fill_value_of(x)
    if value is None or x.dtype.kind not in "iuf" or _is_narrow_integer(x.dtype):
        return value is None
    with np.errstate(over="ignore"):
        return bool(x.dtype.type(value) == x.dtype.type(np.ma.default_fill_value(x)))


def precedence(x: NDArray[Any]) -> tuple[bool, ...]:
    """Of arrays that are joined, the first that ranks highest gives the fill value."""
    return isinstance(x, np.ma.MaskedArray), not is_default(x), fill_value_of(x) is not None


def first_fill_value(arrays: Iterable[NDArray[Any]]) -> Any | None:
    return fill_value_of(max(arrays, key=precedence))


def masked(data: NDArray[Any], mask: Any, fill_value: Any | None) -> NDArray[Any]:
    with np.errstate(over="ignore"):  # NumPy's default fill value does not fit float16
        return np.ma.MaskedArray(data, mask, fill_value=fill_value)


def serializable(chunk: _Chunk) -> _Chunk | NDArray[Any]:
    """Dask's cluster stalls on a masked array whose fill value does not fit its type."""
    if not isinstance(chunk, np.ma.MaskedArray) or not _is_narrow_integer(chunk.dtype):
        return chunk
    return masked(chunk.data, chunk.mask, np.array(chunk.fill_value).astype(chunk.dtype))
