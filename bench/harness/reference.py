"""The expected outputs, from native/reference.c. Arrays are flat, in memory order."""

import ctypes
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from . import load_native
from .cases import Axis

_native = load_native("reference")


class _NativeAxis(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("outer", "size", "inner", "outputs")),
        ("windows", ctypes.POINTER(ctypes.c_int64)),
    )


def _windows(axis: Axis, counts_padding: bool) -> Iterator[int]:
    """The fields of each `window` struct."""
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
        yield from (first, taps.step, len(real), len(padded if counts_padding else real))


def _pointer(array: np.ndarray | None) -> ctypes.c_void_p:
    return ctypes.c_void_p(None if array is None else array.ctypes.data)


@dataclass(frozen=True)
class Pooling:
    """A reduction over the axes of an [outer, *axes, inner] array."""

    op: str
    outer: int
    axes: Sequence[Axis]
    inner: int
    counts_padding: bool

    def _passes(self) -> Iterator[_NativeAxis]:
        """The last axis goes first, so that ties go to the first cell in row-major order."""
        inner = self.inner
        for index, axis in reversed(list(enumerate(self.axes))):
            outer = self.outer * math.prod(a.size for a in self.axes[:index])
            fields = list(_windows(axis, self.counts_padding))
            windows = (ctypes.c_int64 * len(fields))(*fields)
            yield _NativeAxis(outer, axis.size, inner, axis.outputs, windows)
            inner *= axis.outputs

    def evaluate(self, x: np.ndarray, dy: np.ndarray | None) -> list[np.ndarray]:
        """[y], or [y, dx] if given dy."""
        return self._average(x, dy) if self.op == "avg" else self._extreme(x, dy)

    def _extreme(self, x: np.ndarray, dy: np.ndarray | None) -> list[np.ndarray]:
        y, origin = x, None if dy is None else np.arange(x.size, dtype=np.int32)
        for axis in self._passes():
            source = (y, origin)
            y = np.empty(axis.outer * axis.outputs * axis.inner, np.float32)
            origin = None if dy is None else np.empty(y.size, np.int32)
            sign = 1 if self.op == "max" else -1
            _native.reference_extreme(
                ctypes.byref(axis), sign, *map(_pointer, (*source, y, origin))
            )
        if dy is None:
            return [y]
        dx = np.zeros_like(x)
        np.add.at(dx, origin, dy)
        return [y, dx]

    def _average(self, x: np.ndarray, dy: np.ndarray | None) -> list[np.ndarray]:
        passes = list(self._passes())
        y = x
        for axis in passes:
            source, y = y, np.empty(axis.outer * axis.outputs * axis.inner, np.float32)
            _native.reference_average(ctypes.byref(axis), _pointer(source), _pointer(y))
        if dy is None:
            return [y]
        dx = dy
        for axis in reversed(passes):
            source, dx = dx, np.empty(axis.outer * axis.size * axis.inner, np.float32)
            _native.reference_average_backward(ctypes.byref(axis), _pointer(source), _pointer(dx))
        return [y, dx]
