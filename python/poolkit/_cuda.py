"""Runs a pooling on CUDA arrays, which it borrows through DLPack.

Work is queued on the current stream of the input's library, if that has one. The library's
allocator is ordered by that stream, so the call can return at once. If any array belongs to
another library, the call keeps them all alive and waits for the GPU.
"""

import contextlib
import math
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from poolkit import _core, _layout
from poolkit._core import Error, Plan
from poolkit._cuda_libraries import DLPACK_CUDA, Sizes, library_of
from poolkit._pooling import Axis, Pooling
from poolkit._run import cached_plan

_DLPACK_CUDA_DEVICES = (DLPACK_CUDA, 13)  # plain and managed memory
_ALREADY_ORDERED = -1  # DLPack's stream for "do not synchronise"
_NOTHING_SAVED = 0
_IDENTITY = Pooling(_core.MAX, (Axis(window=1),))


class View(NamedTuple):
    array: Any
    capsule: object  # keeps the memory alive
    address: int
    dtype: str
    item_size: int
    shape: Sizes
    strides: Sizes
    is_writable: bool

    @property
    def is_one_cell_repeated(self) -> bool:
        """The library would take such strides, all zero, to mean row-major."""
        return not any(self.strides) and math.prod(self.shape) > 1

    def dense_strides(self) -> Sizes:
        """Those of a packed copy in the same memory order."""
        axes = range(len(self.shape))
        order = sorted(axes, key=lambda axis: -(abs(self.strides[axis]) or math.inf))
        return _layout.dense_strides(self.shape, order)

    def lies_like(self, other: "View") -> bool:
        mine = _layout.long_axes(self.shape, self.strides)
        return mine == _layout.long_axes(other.shape, other.strides)


def _overlap(*views: View) -> bool:
    """NumPy can tell from addresses and strides alone. Nothing may read these arrays."""
    interfaces = (
        {
            "version": 3,
            "data": (view.address, True),
            "typestr": f"|V{view.item_size}",
            "shape": view.shape,
            "strides": tuple(stride * view.item_size for stride in view.strides),
        }
        for view in views
    )
    return all(math.prod(view.shape) for view in views) and _layout.overlap(
        *(np.asarray(types.SimpleNamespace(__array_interface__=face)) for face in interfaces)
    )


def _gpu_of(x: Any) -> int | None:
    if isinstance(x, np.ndarray):
        return None
    try:
        kind, index = x.__dlpack_device__()
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError):
        return None  # reading it as a CPU array will say what is wrong
    return int(index) if kind in _DLPACK_CUDA_DEVICES else None


def call_on(x: object) -> "Call | None":
    """None unless `x` is a CUDA array."""
    gpu = _gpu_of(x)
    if gpu is not None and not _core.HAS_CUDA:
        raise Error(
            "the input is a CUDA array, but this build of poolkit has no CUDA; move it to the CPU, "
            "or install poolkit with -C cmake.define.POOLKIT_CUDA=ON"
        )
    return None if gpu is None else Call(x, gpu)


class Call:
    """One call on one input."""

    def __init__(self, x: object, gpu: int) -> None:
        self._gpu, self._library = gpu, library_of(x, gpu)
        self._stream = self._library.stream()
        self._held: list[View] = []
        self._has_queued = False
        self.x = self._borrow(x, "the input")

    def forward(self, pooling: Pooling, out: object) -> Any:
        with self._queueing():
            x = self._readable(self.x)
            plan = self._plan(pooling, x)
            y = self._new_output(plan, plan.output_dtype) if out is None else self._out(plan, out)
            plan = self._plan(pooling, x, y)
            self._run(plan.forward, plan.forward_scratch_bytes, x.address, y.address)
        if out is None:
            return self._library.adopt(y.array)
        library_of(out, self._gpu).note_change(out)
        return out

    def forward_indices(self, pooling: Pooling) -> tuple[Any, Any]:
        with self._queueing():
            x = self._readable(self.x)
            plan = self._plan(pooling, x)
            y, indices = self._new_output(plan, plan.output_dtype), self._new_output(plan, "int64")
            if not indices.lies_like(y):
                raise Error("the input's library lays out values and indices differently")
            plan = self._plan(pooling, x, y)
            arrays = x.address, y.address, indices.address
            self._run(plan.forward_indices, plan.forward_scratch_bytes, *arrays)
        return self._library.adopt(y.array), self._library.adopt(indices.array)

    def backward(self, pooling: Pooling, gradient: object) -> Any:
        x = self.x
        if "float" not in x.dtype:
            raise Error(f"the input is {x.dtype}, which has no gradient; use floats")
        with self._queueing():
            dy = self._readable(self._like_output(self._plan(pooling, x), gradient, "dy"))
            dx = self._new(x.shape, x.dtype, x.dense_strides())
            if math.prod(x.shape) and not x.lies_like(dx):  # a plan has one layout for both
                x = self._copy(x, dx.strides)
            try:
                plan = self._plan(pooling, dx, dy)
            except Error:  # dy is broadcast, as an output cannot be
                dy = self._copy(dy, dy.dense_strides())
                plan = self._plan(pooling, dx, dy)
            arrays = x.address, _NOTHING_SAVED, dy.address, dx.address
            self._run(plan.backward, plan.scratch_bytes, *arrays)
        return self._library.adopt(dx.array)

    @contextlib.contextmanager
    def _queueing(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self._has_queued and not all(
                self._library.orders(view.array) for view in self._held
            ):
                _core.cuda_wait(self._gpu, self._stream)

    def _borrow(self, array: object, role: str) -> View:
        if (gpu := _gpu_of(array)) != self._gpu:
            place = "no CUDA array" if gpu is None else f"on GPU {gpu}"
            raise Error(f"{role} is {place}, but the input is on GPU {self._gpu}")
        stream = _ALREADY_ORDERED if self._library.orders(array) else self._stream
        try:
            capsule = library_of(array, self._gpu).export(array, stream)
            address, dtype, size, shape, strides, is_writable = _core.read_dlpack(capsule)
        except (BufferError, RuntimeError, TypeError, ValueError) as problem:
            raise Error(f"{role} cannot be read through DLPack: {problem}") from None
        if strides is None:
            strides = _layout.dense_strides(shape, range(len(shape)))
        # A producer that divides a negative stride in bytes as if unsigned leaves it wrapped.
        strides = tuple([((stride * size + 2**63) % 2**64 - 2**63) // size for stride in strides])
        self._held.append(View(array, capsule, address, dtype, size, shape, strides, is_writable))
        return self._held[-1]

    def _new(self, shape: Sizes, dtype: str, strides: Sizes) -> View:
        view = self._borrow(self._library.empty(shape, dtype, strides), "a new array")
        if (view.shape, view.dtype) != (shape, dtype) or view.is_one_cell_repeated:
            raise Error(f"the input's library cannot make a {dtype} array of shape {shape}")
        return view

    def _new_output(self, plan: Plan, dtype: str) -> View:
        return self._new(plan.output_shape, dtype, plan.output_strides)

    def _like_output(self, plan: Plan, array: object, role: str) -> View:
        view = self._borrow(array, role)
        if (view.dtype, view.shape) != (plan.output_dtype, plan.output_shape):
            raise Error(
                f"{role} is {view.dtype} {view.shape}, "
                f"but the result is {plan.output_dtype} {plan.output_shape}"
            )
        return view

    def _out(self, plan: Plan, array: object) -> View:
        out = self._like_output(plan, array, "out")
        if not (out.is_writable and library_of(array, self._gpu).can_change(array)):
            raise Error("out is read-only")
        if out.is_one_cell_repeated:
            raise Error("out's strides make its elements overlap")
        if _overlap(self.x, out):
            raise Error("out overlaps the input; pooling cannot be done in place")
        return out

    def _readable(self, view: View) -> View:
        return self._copy(view, view.dense_strides()) if view.is_one_cell_repeated else view

    def _copy(self, source: View, strides: Sizes) -> View:
        """Pooling with a window of one cell copies, whatever the library."""
        copy = target = self._new(source.shape, source.dtype, strides)
        if source.is_one_cell_repeated:
            column = (math.prod(source.shape), 1)
            source = source._replace(shape=column, strides=(0, 1))
            target = target._replace(shape=column, strides=(1, 1))
        plan = self._plan(_IDENTITY, source, target)
        self._run(plan.forward, plan.forward_scratch_bytes, source.address, target.address)
        return copy

    def _plan(self, pooling: Pooling, x: View, y: View | None = None) -> Plan:
        y_strides = None if y is None else y.strides
        return cached_plan(pooling, x.dtype, x.shape, x.strides, y_strides, self._gpu)

    def _run(self, run: Callable[..., None], scratch_bytes: int, *arrays: int) -> None:
        scratch = self._new((scratch_bytes,), "uint8", (1,)).address if scratch_bytes else 0
        self._has_queued = True  # even a run that fails may have queued some of its kernels
        run(*arrays, self._stream, scratch)
