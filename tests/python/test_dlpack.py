"""What can be shown of CUDA arrays without a GPU."""

import weakref

import numpy as np
import poolkit
import pytest
from cuda_libraries import Emulated
from poolkit import _core


@pytest.mark.skipif(_core.HAS_CUDA, reason="needs a build without CUDA")
def test_a_build_without_cuda_says_so():
    array, layer = Emulated(np.zeros((2, 6, 8, 8)), None), poolkit.Layer("torch.MaxPool2d(2)")
    for call in (layer, layer.with_indices, lambda x: layer.backward(x, x)):
        with pytest.raises(poolkit.Error, match="POOLKIT_CUDA=ON"):
            call(array)


@pytest.mark.parametrize(
    "dtype", ["float16", "float64", "uint16", "int32", "uint32", "uint64", "bool"]
)
@pytest.mark.parametrize("is_versioned", [False, True])
def test_capsules_agree_with_numpys(dtype, is_versioned):
    x = np.zeros((2, 6, 11, 12), dtype)[:, ::-2, 1:]
    strides = tuple(stride // x.itemsize for stride in x.strides)
    expected = (x.ctypes.data, dtype, x.itemsize, x.shape, strides, True)
    assert _core.read_dlpack(x.__dlpack__()) == expected

    capsule = _core.write_dlpack(x, x.ctypes.data, dtype, x.shape, strides, 0, is_versioned)
    owner = weakref.ref(x)
    del x
    assert _core.read_dlpack(capsule) == expected and owner() is not None
    del capsule
    assert owner() is None
