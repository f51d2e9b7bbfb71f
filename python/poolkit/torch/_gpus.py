"""Whether CUDA tensors run on poolkit's kernels. They do not until the user asks."""

import torch

from poolkit import Error, _core
from poolkit.torch._calls import TorchError

DEVICE = "cuda"
_enabled = False


def enable_cuda(enabled: bool = True) -> None:
    """Sends CUDA tensors to poolkit's kernels, or with False back to PyTorch's, in this process.

    The kernels are checked on the host only, and have not run on a GPU.

    Raises:
        poolkit.Error: The build or the machine cannot run them.
    """
    global _enabled
    if not isinstance(enabled, bool):
        raise TypeError(f"enable_cuda takes True or False, not a {type(enabled).__name__}")
    if enabled and (obstacle := _obstacle()):
        raise TorchError(f"cannot enable CUDA: {obstacle}")
    _enabled = enabled


def cuda_enabled() -> bool:
    """Whether `enable_cuda` is in force."""
    return _enabled


def is_withheld(x: torch.Tensor) -> bool:
    """Whether x is left to PyTorch for want of asking. torch.compile guards on what this reads."""
    return x.device.type == DEVICE and not _enabled


def _obstacle() -> str | None:
    if not _core.HAS_CUDA:
        return "this build of poolkit has none; install it with -C cmake.define.POOLKIT_CUDA=ON"
    if torch.version.cuda is None:  # ROCm tensors call themselves "cuda" too
        return f"PyTorch {torch.__version__} is not built for it"
    obstacle = "PyTorch finds no GPU"
    for gpu in range(torch.cuda.device_count()):
        try:
            _core.Plan("poolkit.max(1)", "float32", (1, 1, 1, 1), None, None, gpu)
        except Error as refusal:
            obstacle = str(refusal)
        else:
            return None
    return obstacle
