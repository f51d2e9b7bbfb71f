"""A case made concrete: its arrays, which all contenders share, and the check of their outputs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from .cases import Axis, Case
from .reference import Pooling

PAGE = 4096
# The error allowed in a sum, relative to the largest expected value. Max and min must be exact.
TOLERANCE = {"float32": 1e-4, "float64": 1e-4, "float16": 2e-3, "bfloat16": 1e-2, "uint8": 0}
_CHECKED_AT_ONCE = 1 << 16


class Mode(IntEnum):
    forward = 0
    train = 1
    backward = 2


def page_aligned(count: int, dtype: np.typing.DTypeLike) -> np.ndarray:
    """A zeroed array that starts a page."""
    size = count * np.dtype(dtype).itemsize
    raw = np.empty(size + PAGE, np.uint8)
    raw.fill(0)  # touches each page, which np.zeros need not
    start = -raw.ctypes.data % PAGE
    return raw[start : start + size].view(dtype)


def _random(count: int, dtype: str, seed: int, nan_share: float = 0) -> np.ndarray:
    rng = np.random.default_rng(seed)
    values = rng.random(out=page_aligned(count, np.float32), dtype=np.float32)
    values -= 0.5
    values[rng.integers(count, size=round(count * nan_share))] = np.nan
    if dtype == "float32":
        return values
    if dtype == "bfloat16":
        import ml_dtypes  # noqa: F401  (teaches NumPy the type)
    stored = page_aligned(count, dtype)
    stored[:] = (values + 0.5) * 255 if dtype == "uint8" else values
    return stored


def _widened(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float32, copy=False)


def _mismatch(name: str, got: np.ndarray, expected: np.ndarray, tolerance: float) -> str | None:
    if got.size != expected.size:
        return f"{name} has {got.size} elements, not {expected.size}"
    limit = tolerance and tolerance * np.fmax.reduce(np.abs(expected), initial=0)
    for start in range(0, got.size, _CHECKED_AT_ONCE):
        a, b = (_widened(array[start : start + _CHECKED_AT_ONCE]) for array in (got, expected))
        good = (np.abs(a - b) <= limit) | (np.isnan(a) & np.isnan(b))
        if not good.all():
            index = int(good.argmin())
            return f"{name}[{start + index}] is {a[index]}, not {b[index]}"
    return None


@dataclass
class Contender:
    """One library, ready to compute one problem."""

    name: str
    run: Callable[[int], object]  # makes this many calls
    outputs: Callable[[], Sequence[np.ndarray]] | None = None  # if not the problem's y and dx
    axes: tuple[Axis, ...] | None = None  # if it must shift the problem's windows


def repeating(call: Callable[[], object]) -> Callable[[int], None]:
    """A Contender's `run` for a library that is driven from Python."""

    def run(calls: int) -> None:
        for _ in range(calls):
            call()

    return run


class Problem:
    """Arrays are flat, in memory order. dy and dx are None for a forward pass."""

    def __init__(
        self, case: Case, layout: str, mode: Mode, dtype: str = "float32", nan_share: float = 0
    ) -> None:
        self.case, self.layout, self.mode, self.dtype = case, layout, mode, dtype
        self.y_shape = (*case.shape[:2], *(axis.outputs for axis in case.axes))
        self.x = _random(math.prod(case.shape), dtype, 1, nan_share)
        self.y = page_aligned(math.prod(self.y_shape), dtype)
        self.dy = None if mode is Mode.forward else _random(self.y.size, dtype, 2)
        self.dx = None if mode is Mode.forward else page_aligned(self.x.size, dtype)
        self._expected: dict[Pooling, list[np.ndarray]] = {}

    @property
    def channels_first(self) -> bool:
        return self.layout == "first"

    @property
    def channels_last(self) -> bool:
        return self.layout == "last" or self.case.channels == 1

    def view(self, flat: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """`flat` with its axes in channels-first order, whatever the order in memory."""
        if self.channels_first:
            return flat.reshape(shape)
        return np.moveaxis(flat.reshape(shape[0], *shape[2:], shape[1]), -1, 1)

    def _results(self) -> list[np.ndarray]:
        return [self.y] if self.dx is None else [self.y, self.dx]

    def spoil_outputs(self) -> None:
        """So that no contender passes on what the one before it wrote."""
        for array in self._results():
            array.view(np.uint8).fill(0x7B)

    def fault(self, contender: Contender, op: str) -> str | None:
        """What is wrong with the outputs of the contender's last call, if anything."""
        batch, channels = self.case.shape[:2]
        outer, inner = (batch * channels, 1) if self.channels_first else (batch, channels)
        axes = contender.axes or self.case.axes
        pooling = Pooling(op, outer, axes, inner, self.case.counts_padding)
        if pooling not in self._expected:
            dy = None if self.dy is None else _widened(self.dy)
            self._expected[pooling] = pooling.evaluate(_widened(self.x), dy)
        outputs = contender.outputs() if contender.outputs else self._results()
        for name, got, expected in zip(("y", "dx"), outputs, self._expected[pooling], strict=False):
            exact = name == "y" and op != "avg"
            if fault := _mismatch(name, got, expected, 0 if exact else TOLERANCE[self.dtype]):
                return fault
        return None
