"""Moves NumPy arrays to and from each kind of CUDA array that the tests use."""

import ctypes
import functools
import os
import types

import ml_dtypes
import numpy as np
import pytest
from poolkit import _core

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# Set when the extension is linked to the emulated back end, whose GPU memory is the host's.
IS_EMULATED = bool(os.environ.get("POOLKIT_EMULATED_CUDA"))


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Emulated:
    """An array API library in miniature, which notes the streams that it is asked to order."""

    device = "emulated"

    def __init__(self, view, owner, gpu=0):
        self.view, self.owner, self.gpu, self.streams = view, owner, gpu, []

    @staticmethod
    def empty(shape, dtype, device=None):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        owner, address = _core.cuda_allocate(0, size)
        memory = (ctypes.c_byte * size).from_address(address)
        return Emulated(np.ndarray(shape, dtype, memory), owner)

    def __array_namespace__(self):
        names = (
            "float16",
            "bfloat16",
            "float32",
            "float64",
            "uint8",
            "int8",
            "uint32",
            "int64",
            "bool",
        )
        return types.SimpleNamespace(empty=self.empty, **{name: name for name in names})

    def __dlpack_device__(self):
        return 2, self.gpu

    def __dlpack__(self, *, stream, max_version=None):
        self.streams.append(stream)
        view = self.view
        if view.dtype != ml_dtypes.bfloat16:
            return view.__dlpack__(max_version=max_version)
        strides = [stride // 2 for stride in view.strides]
        return _core.write_dlpack(self, view.ctypes.data, "bfloat16", view.shape, strides, 0, True)


class EmulatedLibrary:
    has_views = has_negative_strides = is_mutable = True
    kind = Emulated

    def put(self, x):
        array = Emulated.empty(x.shape, x.dtype)
        array.view[...] = x
        return array

    def get(self, array):
        address, dtype, size, shape, strides, _ = _core.read_dlpack(
            capsule := array.__dlpack__(stream=None)
        )
        face = {"version": 3, "data": (address, True), "typestr": f"|V{size}", "shape": shape}
        face["strides"] = strides and tuple(size * stride for stride in strides)
        shared = types.SimpleNamespace(__array_interface__=face, capsule=capsule)
        return np.array(shared).view(dtype)

    def view(self, array, change):
        return Emulated(change(array.view, np), array.owner)


class PyTorch:
    has_views, has_negative_strides, is_mutable = True, False, True

    def __init__(self):
        self.torch = pytest.importorskip("torch")
        self.kind = self.torch.Tensor
        if not self.torch.cuda.is_available():
            pytest.skip("needs a GPU")

    def put(self, x):
        dtype = getattr(self.torch, x.dtype.name)
        return self.torch.tensor(x.astype(np.float64)).to(dtype).cuda()

    def get(self, array):
        array = array if isinstance(array, self.kind) else self.torch.from_dlpack(array)
        assert array.is_cuda
        return array.cpu().double().numpy().astype(str(array.dtype).removeprefix("torch."))

    def view(self, array, change):
        return change(array, self.torch)


class CuPy:
    has_views = has_negative_strides = is_mutable = True

    def __init__(self):
        self.cupy = pytest.importorskip("cupy")
        self.kind = self.cupy.ndarray
        if not self.cupy.cuda.is_available():
            pytest.skip("needs a GPU")

    def put(self, x):
        if x.dtype.name == "bfloat16" and int(self.cupy.__version__.split(".")[0]) < 14:
            pytest.skip("this CuPy has no bfloat16")
        return self.cupy.asarray(x)

    def get(self, array):
        return self.cupy.from_dlpack(array).get() if type(array) is not self.kind else array.get()

    def view(self, array, change):
        return change(array, self.cupy)


class Jax:
    has_views = has_negative_strides = is_mutable = False

    def __init__(self):
        self.jax = pytest.importorskip("jax")
        self.kind = self.jax.Array
        if self.jax.default_backend() != "gpu":
            pytest.skip("needs JAX on a GPU")

    def put(self, x):
        if x.dtype.itemsize == 8:
            pytest.skip("JAX has no 64-bit types by default")
        return self.jax.device_put(x)

    def get(self, array):
        array = array if isinstance(array, self.kind) else self.jax.numpy.from_dlpack(array)
        assert array.device.platform == "gpu"
        return np.asarray(array)


LIBRARIES = (
    {"emulated": EmulatedLibrary} if IS_EMULATED else {"torch": PyTorch, "cupy": CuPy, "jax": Jax}
)


@functools.cache
def load(name):
    if not _core.HAS_CUDA:
        assert not IS_EMULATED, f"{_core.__file__} lacks the emulated back end"
        pytest.skip("needs a build of poolkit with CUDA, and a GPU")
    if name not in LIBRARIES:
        pytest.skip("needs a real GPU" if IS_EMULATED else "needs the emulated back end")
    return LIBRARIES[name]()
