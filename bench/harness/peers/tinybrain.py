"""tinybrain's averages of 2x2 and 2x2x2 blocks. Channels first, forward only, one thread."""

from collections.abc import Iterator
from importlib import metadata

import tinybrain

from ..problem import Contender, Mode, Problem, returning
from . import is_common, is_tiled

NAME = "tinybrain"
TYPES = ("uint8", "uint16", "float32", "float64")


def version() -> str:
    return metadata.version("tinybrain")


def contenders(problem: Problem, threads: int) -> Iterator[Contender]:
    case = problem.case
    if problem.mode is not Mode.forward or case.op != "avg" or not is_common(problem):
        return
    if case.window != 2 or not is_tiled(case) or case.dtype not in TYPES:
        return
    if case.dimensions == 1 or problem.inner > 1:
        return
    # It wants x, y, z and channel in Fortran order.
    depth = case.shape[2] if case.dimensions == 3 else problem.outer
    volume = problem.x.reshape(-1, depth, *case.shape[-2:]).T
    factor = (2, 2, 2 if case.dimensions == 3 else 1)
    yield returning(NAME, lambda: tinybrain.downsample_with_averaging(volume, factor)[0].T)
