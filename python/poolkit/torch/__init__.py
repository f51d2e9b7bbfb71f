"""poolkit for PyTorch: `accelerate(model)`, and the modules and functions that it uses."""

try:
    import torch as _torch
except ModuleNotFoundError as missing:
    if missing.name != "torch":
        raise
    raise ModuleNotFoundError(
        "poolkit.torch needs PyTorch: pip install 'poolkit[torch]'", name="torch"
    ) from None

if _torch.__version__ < "2.10":  # a TorchVersion, which compares as a version
    raise ImportError(
        f"poolkit.torch needs PyTorch 2.10 or later, and found {_torch.__version__}: "
        "pip install --upgrade 'poolkit[torch]'"
    )

from poolkit.torch import functional, nn
from poolkit.torch._accelerate import accelerate, restore
from poolkit.torch._gpus import cuda_enabled, enable_cuda
from poolkit.torch.nn import Pool

__all__ = ["Pool", "accelerate", "cuda_enabled", "enable_cuda", "functional", "nn", "restore"]
