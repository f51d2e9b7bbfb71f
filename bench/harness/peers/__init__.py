"""The other libraries. Importing one takes seconds, so that waits until it is needed.

Each module has NAME, version() and contenders(problem, threads), which yields every way that the
library can compute the problem: none if it lacks the case. No peer has min, so they compute max.
"""

import importlib
from collections.abc import Iterable
from types import ModuleType

from ..cases import Axis, Case
from ..problem import Mode, Problem

FOR_MODELS = ("pytorch", "ort", "onednn", "litert", "opencv")
FOR_ARRAYS = ("pytorch", "litert", "opencv", "opencv_area", "tinybrain", "bottleneck", "scipy")


def load(names: Iterable[str]) -> list[ModuleType]:
    return [importlib.import_module(f"{__name__}.{name}") for name in dict.fromkeys(names)]


def peer_op(case: Case) -> str:
    return "max" if case.op == "min" else case.op


def is_common(problem: Problem) -> bool:
    """Whether it is a max or an average with no further rule, indices or change of type."""
    case = problem.case
    is_plain = case.is_plain and case.keeps_type and problem.mode is not Mode.indices
    return is_plain and peer_op(case) in ("max", "avg")


def has_windows(case: Case) -> bool:
    """False for adaptive bins that no window and stride can stand for."""
    return all(axis.window for axis in case.axes)


def planar(axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    """Gives a 1-D pooling a height of 1, which opens a library's 2-D kernels to it."""
    return (Axis(size=1, outputs=1, window=1), *axes) if len(axes) == 1 else axes
