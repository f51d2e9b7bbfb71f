"""The expected outputs, from native/reference.c. Arrays are flat, in memory order."""

import ctypes
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from . import load_native
from .cases import Axis, Case

_NATIVE = {"float32": load_native("reference_float"), "float64": load_native("reference_double")}
_ROUNDERS = {
    "half_away": lambda exact: np.trunc(exact + np.copysign(0.5, exact)),
    "half_even": np.rint,
    "truncate": np.trunc,
}


class _NativeAxis(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("outer", "size", "inner", "outputs")),
        ("windows", ctypes.POINTER(ctypes.c_int64)),
    )


def _windows(axis: Axis) -> Iterator[tuple[range, range]]:
    """Each window's taps inside the input, and those inside the input or its padding."""
    for output in range(axis.outputs):
        if axis.window:
            start = output * axis.stride - axis.before
            taps = range(start, start + axis.window * axis.dilation, axis.dilation)
        else:
            end = -(-(output + 1) * axis.size // axis.outputs)
            taps = range(output * axis.size // axis.outputs, end)
        first = taps.start if taps.start >= 0 else taps.start % taps.step
        real = range(first, min(taps.stop, axis.size), taps.step)
        padded = range(taps.start, min(taps.stop, axis.size + axis.after), taps.step)
        yield real, padded


def blocks(x: np.ndarray, outer: int, axes: Sequence[Axis], inner: int) -> np.ndarray:
    """A row for each window, if they cover the input exactly."""
    split = x.reshape(outer, *(n for axis in axes for n in (axis.outputs, axis.window)), inner)
    taps = range(2, split.ndim - 1, 2)
    return np.moveaxis(split, taps, range(-len(axes), 0)).reshape(
        -1, math.prod(a.window for a in axes)
    )


def _pointer(array: np.ndarray | None) -> ctypes.c_void_p:
    return ctypes.c_void_p(None if array is None else array.ctypes.data)


@dataclass(frozen=True)
class Pooling:
    """A reduction over the axes of an [outer, *axes, inner] array."""

    case: Case
    outer: int
    axes: Sequence[Axis]
    inner: int

    def _passes(self) -> Iterator[_NativeAxis]:
        """The last axis goes first, so that ties go to the first cell in row-major order."""
        inner = self.inner
        for index, axis in reversed(list(enumerate(self.axes))):
            outer = self.outer * math.prod(a.size for a in self.axes[:index])
            fields = [n for real, _ in _windows(axis) for n in (real.start, real.step, len(real))]
            windows = (ctypes.c_int64 * len(fields))(*fields)
            yield _NativeAxis(outer, axis.size, inner, axis.outputs, windows)
            inner *= axis.outputs

    def modes(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest of each block's commonest values."""
        cells = np.sort(blocks(x, self.outer, self.axes, self.inner))
        votes = sum((cells == tap[:, None]).astype(np.int16) for tap in cells.T)
        rows = np.arange(len(cells))
        return cells[rows, votes.argmax(1)], cells[rows, -1 - votes[:, ::-1].argmax(1)]

    def evaluate(
        self, x: np.ndarray, dy: np.ndarray | None, indices: bool, masked: np.ndarray | bool = False
    ) -> list[np.ndarray]:
        """y, then the indices if wanted, or dx if given dy. Those two know no clamps."""
        case = self.case
        if case.op == "mode":
            return [self.modes(x)[0].astype(np.float64)]
        real = np.float32 if case.is_float and case.dtype != "float64" else np.float64
        x, dy = (None if array is None else array.astype(real, copy=False) for array in (x, dy))
        counts = None
        if case.has_gaps:
            is_gap = masked | (
                np.isnan(x) if case.gaps == "nan" else x == float(case.gaps or "nan")
            )
            x = np.where(is_gap, {"max": -np.inf, "min": np.inf}.get(case.op, 0), x)
            counts = self._sum((~is_gap).astype(real))
            counts[counts < case.min_count] = 0
            dy = None if dy is None else dy * (counts > 0)
        if case.is_extreme:
            y, *others = self._extreme(x, dy, indices)
        elif case.op == "lp":
            y, *others = self._lp(x, dy)
        else:
            y, *others = self._average(x, dy, counts)
        if case.has_gaps and dy is not None:
            others[0][is_gap] = 0
        return [self._finished(y, counts), *others]

    def _finished(self, exact: np.ndarray, counts: np.ndarray | None) -> np.ndarray:
        case = self.case
        y = _ROUNDERS[case.rounding](exact) if case.is_rounded else exact
        if case.clamp:
            y = np.clip(y, *case.clamp)
        if case.gaps and "int" in case.output_dtype:  # a float's move is within the tolerance
            gap = float(case.gaps)
            y[y == gap] += -1 if gap == np.iinfo(case.output_dtype).max else 1
        if case.has_gaps:
            y[counts == 0] = float(case.gaps or ("nan" if "float" in case.output_dtype else 0))
        return y

    def _extreme(self, x: np.ndarray, dy: np.ndarray | None, indices: bool) -> list[np.ndarray]:
        tracks = indices or dy is not None
        y, origin = x, np.arange(x.size, dtype=np.int32) if tracks else None
        for axis in self._passes():
            source = (y, origin)
            y = np.empty(axis.outer * axis.outputs * axis.inner, x.dtype)
            origin = np.empty(y.size, np.int32) if tracks else None
            sign = 1 if self.case.op == "max" else -1
            _NATIVE[x.dtype.name].reference_extreme(
                ctypes.byref(axis), sign, *map(_pointer, (*source, y, origin))
            )
        if indices:
            return [y, origin.astype(np.int64) // self.inner % math.prod(self.case.shape[2:])]
        if dy is None:
            return [y]
        dx = np.zeros_like(x)
        np.add.at(dx, origin, dy)
        return [y, dx]

    def _sum(self, x: np.ndarray) -> np.ndarray:
        y = x
        for axis in self._passes():
            source, y = y, np.empty(axis.outer * axis.outputs * axis.inner, x.dtype)
            _NATIVE[x.dtype.name].reference_sum(ctypes.byref(axis), _pointer(source), _pointer(y))
        return y

    def _sum_backward(self, dy: np.ndarray) -> np.ndarray:
        dx = dy
        for axis in reversed(list(self._passes())):
            source, dx = dx, np.empty(axis.outer * axis.size * axis.inner, dy.dtype)
            _NATIVE[dy.dtype.name].reference_sum_backward(
                ctypes.byref(axis), _pointer(source), _pointer(dx)
            )
        return dx

    def _divided(self, y: np.ndarray, counts: np.ndarray | None) -> np.ndarray:
        if self.case.op == "sum":
            return y
        if counts is not None:
            return y / np.maximum(counts, 1)
        padding = self.case.counts_padding
        taps = (
            np.array([len(padded if padding else real) for real, padded in _windows(axis)], y.dtype)
            for axis in self.axes
        )
        divisors = functools.reduce(np.multiply.outer, taps).reshape(-1, 1)
        return (y.reshape(self.outer, -1, self.inner) / divisors).ravel()

    def _average(
        self, x: np.ndarray, dy: np.ndarray | None, counts: np.ndarray | None
    ) -> list[np.ndarray]:
        y = self._divided(self._sum(x), counts)
        return [y] if dy is None else [y, self._sum_backward(self._divided(dy, counts))]

    def _lp(self, x: np.ndarray, dy: np.ndarray | None) -> list[np.ndarray]:
        order = self.case.order
        y = self._sum(np.abs(x) ** order) ** (1 / order)
        if dy is None:
            return [y]
        return [y, x ** (order - 1) * self._sum_backward(dy * y ** (1 - order))]
