"""Bottleneck's functions that pass over NaN, along one axis. Forward only, one thread."""

from collections.abc import Iterator

import bottleneck

from ..problem import Contender, Mode, Problem, returning
from . import peer_op

NAME = "Bottleneck"
FUNCTIONS = {
    "avg": (bottleneck.nanmean, bottleneck.move_mean),
    "max": (bottleneck.nanmax, bottleneck.move_max),
}


def version() -> str:
    return bottleneck.__version__


def contenders(problem: Problem, threads: int) -> Iterator[Contender]:
    case = problem.case
    if problem.mode is not Mode.forward or case.dimensions != 1 or case.gaps != "nan":
        return
    if (
        case.clamp
        or case.mask
        or case.dtype not in ("float32", "float64")
        or peer_op(case) not in FUNCTIONS
    ):
        return
    (axis,), (reduce, move) = case.axes, FUNCTIONS[peer_op(case)]
    if case.is_tiled and not case.min_count:
        blocks = problem.x.reshape(-1, axis.window, problem.inner)
        yield returning(NAME, lambda: reduce(blocks, 1))
    elif axis.stride == axis.dilation == 1 and not axis.after:
        series = problem.x.reshape(-1, axis.size, problem.inner)
        first = axis.size - axis.outputs
        yield returning(NAME, lambda: move(series, axis.window, case.min_count or 1, 1)[:, first:])
