"""The other libraries. Importing one takes seconds, so that waits until it is needed.

Each module has NAME, version() and contenders(problem, threads), which yields every way that the
library can compute the problem: none if it lacks the case. No peer has min, so they compute max.
"""

import importlib
from types import ModuleType

from ..cases import Axis, Case


def load() -> list[ModuleType]:
    names = ("pytorch", "ort", "onednn", "xnnpack", "opencv")
    return [importlib.import_module(f"{__name__}.{name}") for name in names]


def peer_op(case: Case) -> str:
    return "avg" if case.op == "avg" else "max"


def has_windows(case: Case) -> bool:
    """False for adaptive bins that no window and stride can stand for."""
    return all(axis.window for axis in case.axes)


def planar(axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    """Gives a 1-D pooling a height of 1, which opens a library's 2-D kernels to it."""
    return (Axis(size=1, outputs=1, window=1), *axes) if len(axes) == 1 else axes
