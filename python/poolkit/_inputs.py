"""Turns what users pass into NumPy arrays."""

import sys
from collections import deque
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from poolkit import _core, _fill_values
from poolkit._core import Error

Array: TypeAlias = NDArray[Any]

_DLPACK_HOST_DEVICES = (1, 3, 11)  # plain memory, and memory pinned for CUDA or ROCm
_SEQUENCES = (list, tuple, deque)


def as_dask_array(x: object) -> Any | None:
    """The Dask array that `x` is, or that it wraps as xarray's types do; otherwise None."""
    dask_array = sys.modules.get("dask.array")
    if dask_array is None or not hasattr(x, "__dask_graph__"):
        return None
    array = getattr(x, "data", x)
    return array if isinstance(array, dask_array.Array) else None


def as_array(x: Any, role: str) -> Array:
    """A plain or masked array, on the same memory wherever that can be."""
    if isinstance(x, np.ndarray):
        return x if is_masked(x) else np.asarray(x)
    if as_dask_array(x) is not None:
        raise Error(f"{role} is a Dask array, which this call cannot take lazily; compute it first")
    if hasattr(x, "__dlpack__"):
        return _from_dlpack(x, role)
    try:
        return _convert(x)
    except (RecursionError, TypeError, ValueError) as problem:
        raise Error(f"{role} is not an array: {problem}") from None


def _may_hold_masks(items: Any) -> bool:
    """Looks only at types, so that a long list of numbers costs little."""
    kinds = set(map(type, items))
    plain = (np.generic, *_SEQUENCES)
    if any(
        k is not np.ndarray and hasattr(k, "__array__") and not issubclass(k, plain) for k in kinds
    ):
        return True
    return any(issubclass(kind, _SEQUENCES) for kind in kinds) and any(
        _may_hold_masks(item) for item in items if isinstance(item, _SEQUENCES)
    )


def _convert(x: Any) -> Array:
    """As `numpy.asarray`, which would drop the masks of a list's items or of a netCDF variable."""
    if x is np.ma.masked:  # it is float64, which would become the whole list's type
        return _fill_values.masked(np.array(False), True, None)
    if (lazy := as_dask_array(x)) is not None:
        return _convert(lazy.compute())
    if not (isinstance(x, _SEQUENCES) and _may_hold_masks(x)):
        array = np.asanyarray(x)
        return array if is_masked(array) else np.asarray(array)
    parts = [_convert(item) for item in x]
    data = np.array([np.ma.getdata(part) for part in parts])
    if not any(map(is_masked, parts)):
        return data
    mask = np.array([np.ma.getmaskarray(part) for part in parts])
    return _fill_values.masked(data, mask, _fill_values.first_fill_value(parts))


def is_masked(x: Array) -> bool:
    return type(x) is not np.ndarray and isinstance(x, np.ma.MaskedArray)


class _Relabelled:
    """Offers a DLPack tensor to NumPy, with bfloat16 labelled as uint16."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor
        self.is_bfloat16 = False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.tensor.__dlpack__(**options)
        self.is_bfloat16 = _core.relabel_bfloat16(capsule)
        return capsule

    def __dlpack_device__(self) -> Any:
        return self.tensor.__dlpack_device__()


def _from_dlpack(tensor: Any, role: str) -> Array:
    # PyTorch can keep a negation as a flag on a view, and DLPack would drop it.
    source = _Relabelled(tensor.resolve_neg() if hasattr(tensor, "resolve_neg") else tensor)
    try:
        if source.__dlpack_device__()[0] not in _DLPACK_HOST_DEVICES:
            raise BufferError("it is not in the CPU's memory")
        array: Array = np.from_dlpack(source)
    except (BufferError, RuntimeError, TypeError, ValueError) as problem:
        raise Error(f"{role} cannot be read through DLPack: {problem}") from None
    if not source.is_bfloat16:
        return array
    try:
        import ml_dtypes
    except ImportError:
        raise Error(f"{role} is bfloat16, which NumPy lacks: pip install ml_dtypes") from None
    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return array.view(bfloat16)
