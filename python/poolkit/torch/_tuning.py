"""Which calls are left to PyTorch because it runs them faster. Every threshold is here.

The Python around a kernel costs about 5 us, or 45 us in training, and poolkit has to win that back.
No choice depends on the threads or on earlier calls, so a checkpoint's second run makes the same.
"""

import contextlib
import functools
import math

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from poolkit.torch import _calls, _gpus
from poolkit.torch._calls import Arguments, is_recording
from poolkit.torch._geometry import Geometry
from poolkit.torch._private import ORDINARY_TYPES

SMALL_BYTES = 32 << 10  # below this, even a look at the window would be felt

# PyTorch's channels-last kernels use vectors from this many channels. Its others are scalar.
_VECTOR_CHANNELS = 8
_TAPS_PER_SCALAR_OUTPUT = 20  # what a scalar kernel spends on an output, besides its window
# The taps, which are reads of a cell, from which poolkit wins: in inference, and in training.
_LEAST_SCALAR_TAPS = 64 << 10, 320 << 10
_LEAST_VECTOR_TAPS = 512 << 10, 1700 << 10
_LEAST_MEAN_TAPS = math.inf, 512 << 10
_LEAST_FLOAT64_WINDOW = 3  # this type has few tuned kernels
_LEAST_WINDOW_WITH_INDICES = 16  # against vectors; in smaller ones, numbering the winners dominates
_LEAST_PLANE_OF_SEPARATE_ROWS = (
    256  # where the first axis is not pooled, poolkit goes plane by plane
)

# A function mode costs each operation up to 10 us. These are the bytes of a call's input from which
# the call gains in inference and in training, and the further bytes that pay for one operation.
_MODE_BYTES = 128 << 10, 256 << 10, 8 << 10
_MODE_BYTES_AGAINST_VECTORS = 2 << 20, 7 << 20, 128 << 10
_MODE_BYTES_OF_NORMS = 0, 0, 8 << 10
_FREE_OPERATIONS = 8


def pytorch_is_faster(
    x: Tensor, kind: str, axes: int, arguments: Arguments, with_indices: bool, trains: bool
) -> bool:
    if type(x) not in ORDINARY_TYPES or is_dynamo_compiling() or is_recording() or not x.is_cpu:
        return False
    with contextlib.suppress(TypeError, RuntimeError):  # a nested tensor, or a refusal
        rest = x.dtype, x.shape, x.is_contiguous(), with_indices, trains
        try:
            return _loses(kind, axes, arguments, *rest)
        except TypeError:  # spelled with lists
            return _loses(kind, axes, _calls.freeze(arguments), *rest)
    return False


@functools.lru_cache(maxsize=4096)
def _loses(
    kind: str,
    axes: int,
    arguments: Arguments,
    dtype: torch.dtype,
    shape: torch.Size,
    contiguous: bool,
    with_indices: bool,
    trains: bool,
) -> bool:
    if kind == "lp" and arguments[0] in (math.inf, -math.inf):
        _, size, stride, ceil_mode = arguments
        kind, arguments = "max", (size, stride, 0, 1, ceil_mode)
    if kind == "lp" or not _calls.pytorch_has(kind, axes, arguments):
        return False
    layer = _calls.layer_text(kind, axes, _calls.freeze(arguments))
    geometry = Geometry(layer, dtype, tuple(shape), -1)
    if any(axis.dilation > 1 and axis.before > 0 for axis in geometry.axes):
        return False  # PyTorch's gradient writes outside the plane if a window misses every cell
    windows = [
        -(-axis.input // max(axis.output, 1)) if axis.adaptive else axis.window
        for axis in geometry.axes
    ]
    is_kept = [w == 1 and a.input == a.output for w, a in zip(windows, geometry.axes, strict=True)]
    if all(is_kept):
        return True
    window, outputs = math.prod(windows), math.prod(geometry.output_shape)
    taps = outputs * window
    if geometry.is_pytorchs_mean:
        return taps < _LEAST_MEAN_TAPS[trains]
    uses_vectors = not contiguous and len(shape) == axes + 2 and shape[1] >= _VECTOR_CHANNELS
    finds_winners = "max" in kind and (trains or with_indices)
    if dtype == torch.float64 and (
        window < _LEAST_FLOAT64_WINDOW or (finds_winners and uses_vectors)
    ):
        return True
    if uses_vectors:
        return (
            taps < _LEAST_VECTOR_TAPS[trains]
            or (with_indices and window < _LEAST_WINDOW_WITH_INDICES)
            or (kind == "adaptive_max" and finds_winners)  # the two are level
            or (kind.startswith("adaptive") and axes == 3)  # poolkit would copy the input
        )
    if is_kept[0] and math.prod(shape[-axes:]) < _LEAST_PLANE_OF_SEPARATE_ROWS:
        return True
    if kind == "max" and axes == 1 and not finds_winners:  # PyTorch uses vectors here
        return taps < _LEAST_VECTOR_TAPS[True]
    return taps + _TAPS_PER_SCALAR_OUTPUT * outputs < _LEAST_SCALAR_TAPS[trains]


def operations_paid_for(name: str, x: Tensor) -> float:
    """How many operations under a function mode this call's gain is worth; below 0 for no gain."""
    if type(x) not in ORDINARY_TYPES or x.is_nested or (x.is_cuda and _gpus.cuda_enabled()):
        return math.inf
    if not x.is_cpu:
        return -1
    trains = x.requires_grad and torch.is_grad_enabled()
    if name.startswith("lp_"):
        *leasts, each = _MODE_BYTES_OF_NORMS
    elif (
        not x.is_contiguous()
        or name.startswith("adaptive_avg")  # which is nearly always a mean
        or (name == "max_pool1d" and not trains)
    ):
        *leasts, each = _MODE_BYTES_AGAINST_VECTORS
    else:
        *leasts, each = _MODE_BYTES
    least = leasts[trains]
    return -1 if x.nbytes < least else _FREE_OPERATIONS + (x.nbytes - least) / each
