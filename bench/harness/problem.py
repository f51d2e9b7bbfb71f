"""A case made concrete: its arrays, which all contenders share, and the check of their outputs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np

from .cases import Axis, Case
from .reference import Pooling

PAGE = 4096
# The error allowed in a sum, relative to the largest expected value. Max, min, indices and
# integers must be exact.
TOLERANCE = {"float32": 1e-4, "float64": 1e-9, "float16": 2e-3, "bfloat16": 1e-2}
GAP_SHARE = 0.1
LABEL_WIDTH = 11  # cells along each axis; odd, so that blocks straddle labels
_LARGEST_INTEGER = 1 << 40  # so that the reference's doubles hold sums exactly
_CHECKED_AT_ONCE = 1 << 16


class Mode(IntEnum):
    forward = 0
    train = 1
    backward = 2
    saving = 3  # the forward half of training
    indices = 4

    @property
    def has_gradient(self) -> bool:
        return self not in (Mode.forward, Mode.indices)


def page_aligned(count: int, dtype: np.typing.DTypeLike) -> np.ndarray:
    """A zeroed array that starts a page."""
    size = count * np.dtype(dtype).itemsize
    raw = np.empty(size + PAGE, np.uint8)
    raw.fill(0)  # touches each page, which np.zeros need not
    start = -raw.ctypes.data % PAGE
    return raw[start : start + size].view(dtype)


def _random(count: int, dtype: str, seed: int, lowest: float = -0.5) -> np.ndarray:
    """Floats span 1 from `lowest`, and integers their type's range."""
    rng = np.random.default_rng(seed)
    stored = page_aligned(count, dtype)
    if dtype == "bool":
        stored[:] = rng.integers(2, size=count, dtype=bool)
    elif dtype in TOLERANCE:
        np.add(rng.random(count, np.float32), lowest, out=stored, casting="unsafe")
    else:
        limits = np.iinfo(dtype)
        low, high = max(limits.min, -_LARGEST_INTEGER), min(limits.max, _LARGEST_INTEGER)
        stored[:] = rng.integers(low, high, count, dtype, endpoint=True)
    return stored


def _input(case: Case, nan_share: float) -> np.ndarray:
    count, rng = math.prod(case.shape), np.random.default_rng(3)
    # PyTorch's Lp raises negative cells as they are, which gives NaN.
    x = _random(count, case.dtype, 1, lowest=0 if case.op == "lp" else -0.5)
    if case.ties:  # the reference knows only the first of equals
        x[:] = rng.permutation(count)
    if share := GAP_SHARE if case.gaps else nan_share:
        x[rng.random(count, np.float32) < share] = float(case.gaps or "nan")
    return x


def _labels(case: Case) -> np.ndarray:
    """Blocky labels, as a segmentation has, in channels-first order."""
    places = [np.arange(size) // (LABEL_WIDTH if a > 1 else 1) for a, size in enumerate(case.shape)]
    coarse = [place[-1] + 1 for place in places]
    return _random(math.prod(coarse), case.dtype, 1).reshape(coarse)[np.ix_(*places)]


def _sequences(case: Case) -> np.ndarray:
    """Each is real for half its length or more, along the last axis."""
    length = case.shape[-1]
    ends = np.random.default_rng(4).integers(
        length // 2, length, (case.shape[0], 1, *case.shape[2:-1], 1)
    )
    return np.arange(length) <= ends


def _mismatch(name: str, got: np.ndarray, expected: np.ndarray, limit: float) -> str | None:
    if got.size != expected.size:
        return f"{name} has {got.size} elements, not {expected.size}"
    for start in range(0, got.size, _CHECKED_AT_ONCE):
        b = expected[start : start + _CHECKED_AT_ONCE]
        a = got[start : start + _CHECKED_AT_ONCE].astype(b.dtype, copy=False)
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
    outputs: Callable[[], Sequence[np.ndarray]] | None = None  # if not the problem's own arrays
    axes: tuple[Axis, ...] | None = None  # if it must shift the problem's windows
    rounds_its_own_way: bool = False  # an integer average may be off by 1, and a tied mode differ


def repeating(call: Callable[[], object]) -> Callable[[int], None]:
    """A Contender's `run` for a library that is driven from Python."""

    def run(calls: int) -> None:
        for _ in range(calls):
            call()

    return run


def returning(name: str, call: Callable[[], np.ndarray]) -> Contender:
    """For a library that allocates y, with its axes in memory order."""
    results = []

    def step() -> None:
        results[:] = [call()]

    return Contender(name, repeating(step), lambda: [results[0].ravel()], rounds_its_own_way=True)


class Problem:
    """Arrays are flat, in memory order. Those that the mode does not use are None."""

    def __init__(self, case: Case, layout: str, mode: Mode, nan_share: float = 0) -> None:
        self.case, self.layout, self.mode = case, layout, mode
        self.y_shape = (*case.shape[:2], *(axis.outputs for axis in case.axes))
        self.x = _input(case, nan_share)
        if case.op == "mode":
            self.view(self.x, case.shape)[...] = _labels(case)
        self.mask = _sequences(case) if case.mask == "sequences" else None  # channels first
        if case.mask == "cells":
            self.mask = self.view(
                np.random.default_rng(4).random(self.x.size) >= GAP_SHARE, case.shape
            )
        self.y = page_aligned(math.prod(self.y_shape), case.output_dtype)
        self.indices = page_aligned(self.y.size, np.int64) if mode is Mode.indices else None
        self.dy = _random(self.y.size, case.dtype, 2) if mode.has_gradient else None
        self.dx = page_aligned(self.x.size, case.dtype) if mode.has_gradient else None
        self._expected: dict[Pooling, list[tuple[np.ndarray, float]]] = {}

    @property
    def outer(self) -> int:
        """How many times the pooled axes repeat in memory."""
        return self.case.shape[0] * self.case.channels // self.inner

    @property
    def inner(self) -> int:
        """How many cells lie between neighbours along the last pooled axis."""
        return 1 if self.channels_first else self.case.channels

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

    def _results(self) -> dict[str, np.ndarray]:
        arrays = {"y": self.y, "indices": self.indices, "dx": self.dx}
        return {name: array for name, array in arrays.items() if array is not None}

    def spoil_outputs(self) -> None:
        """So that no contender passes on what the one before it wrote."""
        for array in self._results().values():
            array.view(np.uint8).fill(0x7B)

    def _allowed_error(self, name: str, expected: np.ndarray) -> float:
        case = self.case
        if (case.is_extreme and name != "dx") or case.output_dtype not in TOLERANCE:
            return 0
        real = expected[expected != float(case.gaps)] if case.gaps else expected
        return TOLERANCE[case.output_dtype] * float(np.fmax.reduce(np.abs(real), initial=0))

    def fault(self, contender: Contender, op: str) -> str | None:
        """What is wrong with the outputs of the contender's last call, if anything."""
        case, results = self.case, self._results()
        pooling = Pooling(replace(case, op=op), self.outer, contender.axes or case.axes, self.inner)
        if pooling not in self._expected:
            masked = np.zeros(self.x.size, bool)
            if self.mask is not None:
                self.view(masked, case.shape)[...] = ~self.mask
            arrays = pooling.evaluate(self.x, self.dy, self.indices is not None, masked)
            self._expected[pooling] = [
                (array, self._allowed_error(name, array))
                for name, array in zip(results, arrays, strict=True)
            ]
        outputs = contender.outputs() if contender.outputs else results.values()
        if op == "mode" and contender.rounds_its_own_way:
            least, greatest = pooling.modes(self.x)
            outputs = [np.where(least == greatest, y, least) for y in outputs]
        slack = contender.rounds_its_own_way and case.is_rounded
        for name, got, (array, limit) in zip(
            results, outputs, self._expected[pooling], strict=True
        ):
            if fault := _mismatch(name, got, array, limit + slack):
                return fault
        return None
