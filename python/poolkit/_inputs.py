"""Turns what users pass into NumPy arrays."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from poolkit import _core
from poolkit._core import Error

Array: TypeAlias = NDArray[Any]

_DLPACK_HOST_DEVICES = (1, 3, 11)  # plain memory, and memory pinned for CUDA or ROCm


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
        return np.asarray(x)
    except (TypeError, ValueError) as problem:
        raise Error(f"{role} is not an array: {problem}") from None


def is_masked(x: Array) -> bool:
    return type(x) is not np.ndarray and isinstance(x, np.ma.MaskedArray)


class _Relabelled:
    """Offers a DLPack tensor to NumPy, with bfloat16 disguised as uint16."""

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
