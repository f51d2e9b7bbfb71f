"""OpenCV's dilation and box filter, for centred windows at stride 1. Forward only."""

from collections.abc import Iterator

import cv2
import numpy as np

from ..problem import Contender, Mode, Problem, repeating
from . import is_common

NAME = "OpenCV"
# By type. For smaller windows of float32, the other peers are faster.
SMALLEST_WINDOWS = {"float32": 5, "float64": 3, "uint8": 3, "uint16": 3, "int16": 3}
MOST_CHANNELS = 128


def version() -> str:
    return cv2.__version__


def contenders(problem: Problem, threads: int) -> Iterator[Contender]:
    case = problem.case
    centred = case.window == 2 * case.pad + 1 and case.stride == case.dilation == 1
    if problem.mode is not Mode.forward or case.dimensions != 2 or case.exclude_pad:
        return
    if not is_common(problem) or case.dtype not in SMALLEST_WINDOWS:
        return
    if not centred or case.window < SMALLEST_WINDOWS[case.dtype] or problem.inner > MOST_CHANNELS:
        return
    cv2.setNumThreads(threads)
    shape = (-1, *case.shape[2:], problem.inner)
    images = list(zip(problem.x.reshape(shape), problem.y.reshape(shape), strict=True))
    window = np.ones((case.window, case.window), np.uint8)

    def average() -> None:
        for x, y in images:
            cv2.blur(x, window.shape, y, (-1, -1), cv2.BORDER_CONSTANT)

    def maximum() -> None:
        for x, y in images:
            cv2.dilate(x, window, y, (-1, -1), 1, cv2.BORDER_REPLICATE)

    yield Contender(
        NAME, repeating(average if case.op == "avg" else maximum), rounds_its_own_way=True
    )
