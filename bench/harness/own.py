"""poolkit, through its public C interface in the shared library, and the floor."""

import ctypes
import itertools
import math
import weakref
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from . import BUILD, BenchError, load_native
from .cases import Case
from .problem import Contender, Mode, Problem, page_aligned

_native = load_native("own")
for _function, _result in (
    (_native.own_error, c_char_p),
    (_native.own_create, c_void_p),
    (_native.own_kernel, c_char_p),
    (_native.own_scratch_bytes, c_size_t),
    (_native.own_saved_bytes, c_size_t),
    (_native.own_output_count, c_int64),
    (_native.own_run, c_bool),
    (_native.own_plan, c_bool),
):
    _function.restype = _result


class Library:
    """One release's shared library."""

    def __init__(self, build: Path) -> None:
        self.functions = ctypes.CDLL(str(build.resolve() / "src" / "libpoolkit.so"))

    def _text(self, function: str, *arguments: object) -> str | None:
        call = self.functions[function]
        call.restype = c_char_p
        text = call(*arguments)
        return text and text.decode()

    def describe(self) -> str:
        if not (isa := self._text("poolkit_isa")):
            raise BenchError("POOLKIT_ISA names no instruction set")
        return f"{self._text('poolkit_version')}, {isa}"

    def kernel_names(self) -> list[str]:
        names = (self._text("poolkit_kernel_name", c_size_t(i)) for i in itertools.count())
        return list(itertools.takewhile(bool, names))


CURRENT = Library(BUILD / "poolkit")


class _Work(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("x", "dy", "y", "dx", "saved", "indices", "mask")),
        *((name, c_size_t) for name in ("x_bytes", "y_bytes", "indices_bytes")),
        ("mode", c_int),
        ("threads", c_int),
    )


def _work(problem: Problem, mode: Mode, threads: int, saved: np.ndarray | None = None) -> object:
    arrays = (problem.x, problem.dy, problem.y, problem.dx, saved, problem.indices, problem.mask)
    pointers = (None if array is None else array.ctypes.data for array in arrays)
    work = _Work(*pointers, problem.x.nbytes, problem.y.nbytes, 8 * problem.y.size, mode, threads)
    work.owners = arrays
    return ctypes.byref(work)


def _shape_and_strides(case: Case, layout: str) -> tuple[tuple[int, ...], list[int]]:
    shape = case.text_shape or case.shape
    axes = list(range(len(shape)))
    order = axes if case.text or layout == "first" else [0, *axes[2:], 1]
    return shape, [math.prod(shape[i] for i in order[order.index(axis) + 1 :]) for axis in axes]


def _mask_strides(case: Case, strides: list[int]) -> list[int]:
    if case.mask == "cells":
        return strides
    return [
        math.prod(case.shape[2:]),
        0,
        *(math.prod(case.shape[a + 1 :]) for a in range(2, len(strides))),
    ]


class Plan:
    def __init__(self, case: Case, layout: str, library: Library = CURRENT) -> None:
        self._case = case
        shape, strides = _shape_and_strides(case, layout)
        sizes = c_int64 * len(shape)
        job = _native.own_create(
            c_void_p(library.functions._handle),
            case.layer.encode(),
            case.dtype.encode(),
            len(shape),
            sizes(*shape),
            sizes(*strides),
            sizes(*_mask_strides(case, strides)) if case.mask else None,
        )
        self._require(job)
        self._job = c_void_p(job)
        weakref.finalize(self, _native.own_free, self._job)

    def _require(self, succeeded: object) -> None:
        if not succeeded:
            raise BenchError(f"{self._case.name}: {_native.own_error().decode()}")

    @property
    def scratch_bytes(self) -> int:
        return _native.own_scratch_bytes(self._job)

    def kernel(self, mode: Mode) -> str:
        """What runs in this mode."""
        if mode is Mode.train:
            return f"{self.kernel(Mode.saving)}; {self.kernel(Mode.backward)}"
        return _native.own_kernel(self._job, mode).decode()

    def create_again(self, calls: int) -> None:
        self._require(_native.own_plan(self._job, c_int64(calls)))

    def contender(self, problem: Problem, threads: int, name: str = "poolkit") -> Contender:
        if (count := _native.own_output_count(self._job)) != problem.y.size:
            raise BenchError(f"{self._case.name}: y has {count} elements, not {problem.y.size}")
        saved = None
        if problem.mode.has_gradient:
            saved = page_aligned(_native.own_saved_bytes(self._job), np.uint8)
        work = _work(problem, problem.mode, threads, saved)
        # Each half of training is checked with the other, which gives or takes the saved state.
        is_half = problem.mode in (Mode.saving, Mode.backward)
        first_works = [_work(problem, Mode.train, threads, saved)] * is_half

        def run(calls: int) -> None:
            this = first_works.pop() if first_works else work
            self._require(_native.own_run(self._job, this, c_int64(calls)))

        return Contender(name, run)


def floor(problem: Problem, threads: int) -> Contender:
    work = _work(problem, problem.mode, threads)
    return Contender("floor", lambda calls: _native.own_floor(work, c_int64(calls)))
