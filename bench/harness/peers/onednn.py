"""oneDNN, through native/onednn.c."""

import ctypes
import weakref
from collections.abc import Iterable, Iterator

from .. import BenchError, load_native
from ..problem import Contender, Problem
from . import has_windows, is_common

NAME = "oneDNN"
_native = load_native("onednn")
_native.onednn_create.restype = ctypes.c_void_p
_native.onednn_run.restype = ctypes.c_bool
_native.onednn_version.restype = ctypes.POINTER(ctypes.c_int)
_Dims = ctypes.c_int64 * 12


class _Request(ctypes.Structure):
    _fields_ = (
        *((n, _Dims) for n in ("x_shape", "y_shape", "window", "stride", "gap", "before", "after")),
        *((name, ctypes.c_void_p) for name in ("x", "y", "dy", "dx")),
        *((name, ctypes.c_int) for name in ("rank", "threads")),
        *((name, ctypes.c_bool) for name in ("channels_last", "average", "count_padding")),
    )


def version() -> str:
    return ".".join(map(str, _native.onednn_version()[:3]))


def _request(problem: Problem, threads: int) -> _Request:
    case = problem.case
    dims: list[Iterable[int]] = [case.shape, problem.y_shape]
    dims += zip(
        *(
            (a.window, a.stride, a.dilation - 1, a.before, max(a.after, a.overhang))
            for a in case.axes
        ),
        strict=True,
    )
    arrays = (problem.x, problem.y, problem.dy, problem.dx)
    return _Request(
        *(_Dims(*values) for values in dims),
        *(None if array is None else array.ctypes.data for array in arrays),
        len(case.shape),
        threads,
        problem.channels_last,
        case.op == "avg",
        case.counts_padding,
    )


def contenders(problem: Problem, threads: int) -> Iterator[Contender]:
    case = problem.case
    if case.dtype != "float32" or not is_common(problem):
        return
    # oneDNN knows ceil mode only as more padding, which it would count in the divisor.
    if not has_windows(case) or (
        case.counts_padding and any(axis.overhang > axis.after for axis in case.axes)
    ):
        return
    job = ctypes.c_void_p(_native.onednn_create(ctypes.byref(_request(problem, threads))))
    if not job:
        return

    def run(calls: int) -> None:
        if not _native.onednn_run(job, ctypes.c_int64(calls)):
            raise BenchError(f"{case.name}: oneDNN failed")

    weakref.finalize(run, _native.onednn_free, job)
    yield Contender(NAME, run)
