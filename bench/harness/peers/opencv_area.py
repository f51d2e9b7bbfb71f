"""OpenCV's resize with INTER_AREA, for averages of windows that tile a picture. Forward only."""

from collections.abc import Iterator

import cv2

from ..problem import Contender, Mode, Problem, repeating
from . import is_common
from .opencv import MOST_CHANNELS, NAME, SMALLEST_WINDOWS, version

__all__ = ["NAME", "contenders", "version"]


def contenders(problem: Problem, threads: int) -> Iterator[Contender]:
    case = problem.case
    if problem.mode is not Mode.forward or case.op != "avg" or not is_common(problem):
        return
    if case.dimensions != 2 or case.dtype not in SMALLEST_WINDOWS or not case.is_tiled:
        return
    if problem.inner > MOST_CHANNELS:
        return
    cv2.setNumThreads(threads)
    height, width = problem.y_shape[2:]
    inputs = problem.x.reshape(-1, *case.shape[2:], problem.inner)
    images = list(zip(inputs, problem.y.reshape(-1, height, width, problem.inner), strict=True))

    def shrink() -> None:
        for x, y in images:
            cv2.resize(x, (width, height), y, interpolation=cv2.INTER_AREA)

    yield Contender(NAME, repeating(shrink), rounds_its_own_way=True)
