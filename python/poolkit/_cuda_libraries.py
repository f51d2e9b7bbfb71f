"""What a CUDA array's own library lends to a call: a stream, and memory for the results."""

import math
import sys
from typing import Any

import numpy as np

from poolkit import _core
from poolkit._layout import dense_strides

DLPACK_CUDA = 2
LEGACY_STREAM = 1  # as both DLPack and CUDA name it

Sizes = tuple[int, ...]


class CudaArray:
    """A finished, row-major result on a GPU. Pass it to any library's `from_dlpack`."""

    def __init__(self, gpu: int, shape: Sizes, dtype: str) -> None:
        self._gpu, self._shape, self._dtype = gpu, shape, dtype
        item_size = 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize
        self._owner, self._address = _core.cuda_allocate(gpu, math.prod(shape) * item_size)

    def __repr__(self) -> str:
        return f"<{self._dtype} {self._shape} on GPU {self._gpu}, for from_dlpack>"

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CUDA, self._gpu

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError(f"this array can only be shared where it is, on GPU {self._gpu}")
        layout = self._shape, dense_strides(self._shape, range(len(self._shape)))
        is_versioned = max_version is not None and max_version[0] >= 1
        return _core.write_dlpack(
            self._owner, self._address, self._dtype, *layout, self._gpu, is_versioned
        )


class Library:
    """One that offers nothing but DLPack."""

    def __init__(self, x: Any, gpu: int) -> None:
        self.x, self.gpu = x, gpu

    def stream(self) -> int:
        return LEGACY_STREAM

    def orders(self, array: object) -> bool:
        """Whether `stream` already orders the array's other uses, and the reuse of its memory."""
        return False

    def export(self, array: Any, stream: int) -> object:
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # from before DLPack 1
            return array.__dlpack__(stream=stream)

    def empty(self, shape: Sizes, dtype: str, strides: Sizes) -> Any:
        """The strides are dense, and only a wish."""
        return CudaArray(self.gpu, shape, dtype)

    def adopt(self, array: Any) -> Any:
        """The caller's form of an array from `empty`, once it is filled."""
        return array

    def can_change(self, array: Any) -> bool:
        """Says what a capsule's flags may not."""
        return True

    def note_change(self, array: Any) -> None:
        pass


class _Standard(Library):
    """One that follows the array API, which knows no streams."""

    def empty(self, shape: Sizes, dtype: str, strides: Sizes) -> Any:
        space = self.x.__array_namespace__()
        return space.empty(shape, dtype=getattr(space, dtype), device=self.x.device)


class _Jax(Library):
    """Nobody may write to its buffers, so it takes finished results over through DLPack."""

    def adopt(self, array: Any) -> Any:
        jax = sys.modules["jax"]
        # By default it would quietly narrow a 64-bit type.
        with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True):
            return jax.numpy.from_dlpack(array)

    def can_change(self, array: Any) -> bool:
        return False


class _CuPy(Library):
    def stream(self) -> int:
        with self.x.device:
            return int(sys.modules["cupy"].cuda.get_current_stream().ptr) or LEGACY_STREAM

    def orders(self, array: object) -> bool:
        return isinstance(array, sys.modules["cupy"].ndarray)

    def export(self, array: Any, stream: int) -> object:
        with self.x.device:
            return super().export(array, stream)

    def empty(self, shape: Sizes, dtype: str, strides: Sizes) -> Any:
        order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
        with self.x.device:
            array = sys.modules["cupy"].empty([shape[axis] for axis in order], dtype)
        return array.transpose([order.index(axis) for axis in range(len(shape))])


class _PyTorch(Library):
    def stream(self) -> int:
        return int(sys.modules["torch"].cuda.current_stream(self.gpu).cuda_stream) or LEGACY_STREAM

    def orders(self, array: object) -> bool:
        return isinstance(array, sys.modules["torch"].Tensor)

    def export(self, array: Any, stream: int) -> object:
        with sys.modules["torch"].cuda.device(self.gpu):
            # A negation can be a flag on a view, and DLPack would drop it.
            return super().export(array.resolve_neg(), stream)

    def empty(self, shape: Sizes, dtype: str, strides: Sizes) -> Any:
        return self.x.new_empty_strided(shape, strides, dtype=getattr(sys.modules["torch"], dtype))

    def can_change(self, array: Any) -> bool:
        return not array.is_neg()

    def note_change(self, array: Any) -> None:
        """Autograd can then tell if a tensor that it saved has been overwritten."""
        sys.modules["torch"].autograd.graph.increment_version(array)


_KNOWN = (("torch", "Tensor", _PyTorch), ("cupy", "ndarray", _CuPy), ("jax", "Array", _Jax))


def library_of(x: object, gpu: int) -> Library:
    for module, name, library in _KNOWN:
        if isinstance(x, getattr(sys.modules.get(module), name, ())):
            return library(x, gpu)
    return (_Standard if hasattr(x, "__array_namespace__") else Library)(x, gpu)
