"""poolkit's public C interface, on PyTorch's tensors and its current stream."""

import ctypes
import functools
import os
import weakref
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p

import torch

from .. import ROOT, BenchError

_DTYPES = ("float32", "float64", "float16", "bfloat16", "int8", "uint8", "int16", "uint16", "int32")
_DTYPES += ("int64", "bool")
_POOLING_WORDS = 256  # more than a poolkit_pooling holds


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", c_int64 * 8),
        ("strides", c_int64 * 8),
        ("device", c_int),
        ("device_index", c_int),
        ("reserved", c_int64 * 3),
    )


class _Info(ctypes.Structure):
    _fields_ = (
        ("input", _Tensor),
        ("output", _Tensor),
        ("kernel", c_char_p),
        ("backward_kernel", c_char_p),
        ("scratch_bytes", c_size_t),
        ("forward_scratch_bytes", c_size_t),
        ("saved_bytes", c_size_t),
        ("backward_reads_x", c_bool),
    )


class _Context(ctypes.Structure):
    _fields_ = (
        ("threads", c_int),
        ("executor", c_void_p),
        ("executor_data", c_void_p),
        ("scratch", c_void_p),
        ("scratch_bytes", c_size_t),
        ("stream", c_void_p),
        ("reserved", c_int64 * 7),
    )


@functools.cache
def _library() -> ctypes.CDLL:
    path = os.environ.get("POOLKIT_LIBRARY", ROOT / "build/gpu/poolkit/src/libpoolkit.so")
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise BenchError(f"{error}; run `scripts/gpu-check build` first") from None
    library.poolkit_plan_describe.restype = POINTER(_Info)
    return library


def _call(name: str, *arguments: object) -> None:
    message = ctypes.create_string_buffer(512)
    if getattr(_library(), f"poolkit_{name}")(*arguments, message):
        raise BenchError(message.value.decode())


class Plan:
    """A layer planned for tensors like x. It owns its scratch and its saved state."""

    def __init__(self, layer: str, x: torch.Tensor) -> None:
        sizes = c_int64 * 8
        dtype = _DTYPES.index(str(x.dtype).removeprefix("torch."))
        place = (x.is_cuda, x.device.index or 0)
        tensor = _Tensor(dtype, x.dim(), sizes(*x.shape), sizes(*x.stride()), *place)
        parsed, pooling, self._plan = c_void_p(), (c_int64 * _POOLING_WORDS)(), c_void_p()
        _call("layer_parse", layer.encode(), byref(parsed))
        try:
            _call("layer_pooling", parsed, byref(tensor), pooling)
        finally:
            _library().poolkit_layer_free(parsed)
        _call("plan_create", pooling, byref(tensor), None, byref(self._plan))
        weakref.finalize(self, _library().poolkit_plan_free, self._plan)
        self._info = _library().poolkit_plan_describe(self._plan).contents
        self.kernel = self._info.kernel.decode()
        self.backward_kernel = (self._info.backward_kernel or b"").decode()
        self.saved = x.new_empty(self._info.saved_bytes, dtype=torch.uint8)
        self._scratch = x.new_empty(self._info.scratch_bytes, dtype=torch.uint8)

    def new_output(self, dtype: torch.dtype | None = None) -> torch.Tensor:
        output = self._info.output
        return self.saved.new_empty_strided(
            output.shape[: output.rank],
            output.strides[: output.rank],
            dtype=dtype or getattr(torch, _DTYPES[output.dtype]),
        )

    def _run(self, name: str, *arrays: torch.Tensor) -> None:
        context = _Context(
            scratch=self._scratch.data_ptr(),
            scratch_bytes=self._scratch.numel(),
            stream=torch.cuda.current_stream().cuda_stream,
        )
        _call(name, self._plan, *(c_void_p(array.data_ptr()) for array in arrays), byref(context))

    def forward(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self._run("forward", x, y)

    def forward_indices(self, x: torch.Tensor, y: torch.Tensor, indices: torch.Tensor) -> None:
        self._run("forward_indices", x, y, indices)

    def forward_saving(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self._run("forward_saving", x, y, self.saved)

    def backward(self, x: torch.Tensor, dy: torch.Tensor, dx: torch.Tensor) -> None:
        """Follows forward_saving."""
        self._run("backward", x, self.saved, dy, dx)
