"""Turns what users pass into NumPy arrays."""

import importlib.util
import math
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
_STORAGE = {"zarr": "Zarr", "h5py": "HDF5"}  # by the package that an array's class comes from


def _wrapped_dask_array(x: object) -> Any | None:
    """The Dask array that `x` is, or that it wraps as xarray's types do; otherwise None."""
    dask_array = sys.modules.get("dask.array")
    if dask_array is None or not hasattr(x, "__dask_graph__"):
        return None
    if not isinstance(x, dask_array.Array) and x.__dask_graph__() is None:
        return None  # asking xarray for the data would read its file
    array = getattr(x, "data", x)
    return array if isinstance(array, dask_array.Array) else None


def _storage_of(x: object) -> str | None:
    """The format's name, if `x` is an array that stays in its file until it is indexed."""
    if isinstance(x, np.ndarray):
        return None
    for kind in type(x).__mro__:
        if name := _STORAGE.get(str(kind.__module__).partition(".")[0]):
            if getattr(x, "shape", None) is None:
                raise Error(
                    f"the {name} {type(x).__name__} is no array; give one of the file's arrays"
                )
            return name
    return None


def as_dask_array(x: object) -> Any | None:
    """`x` as a Dask array, if it is lazy or is stored in Zarr or HDF5; otherwise None."""
    if (storage := _storage_of(x)) is None:
        return _wrapped_dask_array(x)
    if importlib.util.find_spec("dask") is None:
        raise Error(
            f"the input is stored in {storage}, and pooling it lazily needs Dask; "
            "pip install 'dask[array]', or give x[...] to read it whole"
        )
    from poolkit._dask import stored

    return stored.wrap(x)


def as_array(x: Any, role: str) -> Array:
    """A plain or masked array, on the same memory wherever that can be."""
    if isinstance(x, np.ndarray):
        return x if is_masked(x) else np.asarray(x)
    if _wrapped_dask_array(x) is not None:
        raise Error(f"{role} is a Dask array, which this call cannot take lazily; compute it first")
    if storage := _storage_of(x):
        raise Error(
            f"{role} is stored in {storage}, and this call cannot take it lazily; "
            "read it first, with [...]"
        )
    if hasattr(x, "__dlpack__"):
        return _from_dlpack(x, role)
    try:
        return _convert(x)
    except (RecursionError, TypeError, ValueError) as problem:
        raise Error(f"{role} is not an array: {problem}") from None


def check_broadcast(where: tuple[int, ...], shape: tuple[int, ...]) -> None:
    """Refuses a `where` whose shape does not broadcast to the input's."""
    pairs = zip(reversed(where), reversed(shape), strict=False)
    if len(where) <= len(shape) and all(has == 1 or has == wants for has, wants in pairs):
        return
    problem = f"where has shape {where}, which does not broadcast to the input's shape {shape}"
    if where == shape[: len(where)]:
        problem += f"; give where[...{', None' * (len(shape) - len(where))}]"
    raise Error(problem)


def as_where(where: object, shape: tuple[int, ...], may_be_lazy: bool = False) -> Any:
    """A boolean array that broadcasts to `shape`. Where it is itself masked, no cell is real."""
    lazy = as_dask_array(where) if may_be_lazy else None
    if lazy is None and (_storage_of(where) or _wrapped_dask_array(where) is not None):
        where = _convert(where)  # it is no larger than the input, which is in memory
    array = np.ma.filled(as_array(where, "where"), False) if lazy is None else lazy
    if array.dtype != bool:
        raise Error(f"where has type {array.dtype}; it must be bool, and true at the real cells")
    if math.isnan(array.size):
        raise Error("the chunk sizes of where are unknown; call its compute_chunk_sizes() first")
    check_broadcast(array.shape, shape)
    if lazy is not None:
        return array
    # Without the repeats of a broadcast view, which any copy would store.
    return array[(*[slice(None if stride else 1) for stride in array.strides], ...)]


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
    if (lazy := _wrapped_dask_array(x)) is not None:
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
