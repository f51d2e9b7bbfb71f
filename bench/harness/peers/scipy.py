"""SciPy's mode of blocks. Forward only, one thread."""

from collections.abc import Iterator

import scipy.stats

from ..problem import Contender, Problem, returning
from ..reference import blocks

NAME = "SciPy"


def version() -> str:
    return scipy.__version__


def contenders(problem: Problem, threads: int) -> Iterator[Contender]:
    if problem.case.op == "mode":
        layout = (problem.outer, problem.case.axes, problem.inner)
        yield returning(NAME, lambda: scipy.stats.mode(blocks(problem.x, *layout), axis=1).mode)
