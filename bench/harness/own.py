"""poolkit, through its public C interface in the shared library, and the floor."""

import ctypes
import math
import weakref
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p

import numpy as np

from . import BenchError, load_native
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
    (_native.poolkit_version, c_char_p),
    (_native.poolkit_isa, c_char_p),
):
    _function.restype = _result


def version() -> str:
    return _native.poolkit_version().decode()


def isa() -> str:
    if not (name := _native.poolkit_isa()):
        raise BenchError("POOLKIT_ISA names no instruction set")
    return name.decode()


class _Work(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("x", "dy", "y", "dx", "saved")),
        ("x_bytes", c_size_t),
        ("y_bytes", c_size_t),
        ("mode", c_int),
        ("threads", c_int),
    )


def _work(problem: Problem, mode: Mode, threads: int, saved: np.ndarray | None = None) -> object:
    arrays = (problem.x, problem.dy, problem.y, problem.dx, saved)
    pointers = (None if array is None else array.ctypes.data for array in arrays)
    work = _Work(*pointers, problem.x.nbytes, problem.y.nbytes, mode, threads)
    work.owners = arrays
    return ctypes.byref(work)


class Plan:
    def __init__(self, case: Case, layout: str, dtype: str = "float32") -> None:
        self._case = case
        rank = len(case.shape)
        order = list(range(rank)) if layout == "first" else [0, *range(2, rank), 1]
        strides = [
            math.prod(case.shape[inner] for inner in order[order.index(axis) + 1 :])
            for axis in range(rank)
        ]
        sizes = c_int64 * rank
        job = _native.own_create(
            case.layer.encode(), dtype.encode(), rank, sizes(*case.shape), sizes(*strides)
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
        """The backward kernel, for any mode that has one."""
        return _native.own_kernel(self._job, mode is not Mode.forward).decode()

    def create_again(self, calls: int) -> None:
        self._require(_native.own_plan(self._job, c_int64(calls)))

    def contender(self, problem: Problem, threads: int) -> Contender:
        if (count := _native.own_output_count(self._job)) != problem.y.size:
            raise BenchError(f"{self._case.name}: y has {count} elements, not {problem.y.size}")
        saved = None
        if problem.mode is not Mode.forward:
            saved = page_aligned(_native.own_saved_bytes(self._job), np.uint8)
        work = _work(problem, problem.mode, threads, saved)
        # A backward pass alone needs one forward pass before it, for the saved state.
        first_works = [_work(problem, Mode.train, threads, saved)] * (problem.mode is Mode.backward)

        def run(calls: int) -> None:
            this = first_works.pop() if first_works else work
            self._require(_native.own_run(self._job, this, c_int64(calls)))

        return Contender("poolkit", run)


def floor(problem: Problem, threads: int) -> Contender:
    work = _work(problem, problem.mode, threads)
    return Contender("floor", lambda calls: _native.own_floor(work, c_int64(calls)))
