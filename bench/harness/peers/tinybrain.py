"""tinybrain's averages and modes of 2x2 and 2x2x2. Channels first, forward only, one thread."""

from collections.abc import Iterator
from importlib import metadata

import tinybrain

from ..problem import Contender, Mode, Problem, returning
from . import is_common

NAME = "tinybrain"
TYPES = ("uint8", "uint16", "float32", "float64")


def version() -> str:
    return metadata.version("tinybrain")


def contenders(problem: Problem, threads: int) -> Iterator[Contender]:
    case = problem.case
    is_average = case.op == "avg" and is_common(problem) and case.dtype in TYPES
    if problem.mode is not Mode.forward or not (is_average or case.op == "mode"):
        return
    if case.window != 2 or not case.is_tiled:
        return
    if case.dimensions == 1 or problem.inner > 1:
        return
    # It wants x, y, z and channel in Fortran order.
    depth = case.shape[2] if case.dimensions == 3 else problem.outer
    volume = problem.x.reshape(-1, depth, *case.shape[-2:]).T
    factor = (2, 2, 2 if case.dimensions == 3 else 1)
    pool = tinybrain.downsample_with_averaging if is_average else tinybrain.downsample_segmentation
    yield returning(NAME, lambda: pool(volume, factor)[0].T)
