"""A pooling as a framework spells it."""

import functools
import operator
from collections.abc import Iterable
from typing import Any, Self, SupportsIndex, overload

import numpy as np

from poolkit import _core, _cuda, _masked, _run
from poolkit._core import Error
from poolkit._inputs import Array, as_array, as_dask_array, as_where, is_masked
from poolkit._layout import name_of
from poolkit._pooling import Axis, Pooling
from poolkit._report import Report

_PICKLE_VERSION = 1
_UNKNOWN_SIZE = -1


class Layer(_core.Layer):
    """A framework's pooling layer, made from its own call without the input.

    It can also be made from a PyTorch module, a Keras layer or its config, or an ONNX node.

    >>> layer = Layer("torch.MaxPool2d(3, 2, 1)")
    >>> layer.output_shape((1, 64, 112, 112))
    (1, 64, 56, 56)

    `layer(x)` pools a NumPy or masked array, nested lists or a CPU DLPack tensor, and
    `layer(x, out=y)` writes the result into `y`. A Dask, Zarr or HDF5 array gives a lazy Dask
    array, and a CUDA array gives one on the same GPU. `where=` is a boolean array, broadcast to
    `x`, that is true at the real cells; the others are gaps.

    The text is parsed, never evaluated. Layers are immutable, so threads may share them, and they
    are equal when they have the same name and arguments. Every refusal raises `poolkit.Error`.
    """

    __module__ = "poolkit"
    __slots__ = ("__weakref__",)

    def __new__(cls, text: object) -> Self:
        if not isinstance(text, str):
            from poolkit._objects import layer_text

            text = layer_text(text)
        return super().__new__(cls, text)

    def output_shape(self, shape: Iterable[SupportsIndex]) -> tuple[int, ...]:
        """The shape of the result for an input of this shape."""
        sizes = _as_shape(shape)
        dtype = "int64" if self.name == "poolkit.mode" else "float32"
        try:
            pooling = _pooling(self, dtype, sizes, is_masked=True)
        except Error:
            if dtype != "int64":
                raise
            pooling = _pooling(self, dtype := "uint64", sizes, is_masked=True)  # for a huge nodata
        return _core.pooling_output(pooling, dtype, sizes)[1]

    @overload
    def with_indices(self, x: Array, *, where: object = None) -> tuple[Array, Array]: ...
    @overload
    def with_indices(self, x: object, *, where: object = None) -> tuple[Any, Any]: ...
    def with_indices(self, x: object, *, where: object = None) -> tuple[Any, Any]:
        """The result of a max or min pooling, and the cell that won each window.

        The indices are int64, numbered as the framework numbers them, and -1 where no cell won.
        """
        if (lazy := as_dask_array(x)) is not None:
            from poolkit import _dask

            pooling, where = self._bind_lazily(lazy, where)
            return _dask.pool_with_indices(self._require_indices(pooling), lazy, where)
        if (call := _cuda.call_on(x)) is not None:
            return call.forward_indices(self._require_indices(self._pooling_on(call, where)))
        pooling, array, mask = self._bind(as_array(x, "the input"), where)
        arguments = self._require_indices(pooling), array, _core.get_threads()
        if is_masked(array):
            return _masked.forward_indices(*arguments)
        return _run.forward_indices(*arguments, mask)

    @overload
    def backward(self, x: Array, dy: object, *, where: object = None) -> Array: ...
    @overload
    def backward(self, x: object, dy: object, *, where: object = None) -> Any: ...
    def backward(self, x: object, dy: object, *, where: object = None) -> Any:
        """The gradient with respect to `x`, given the gradient `dy` with respect to `layer(x)`."""
        if self.name == "poolkit.mode":
            raise Error("poolkit.mode has no gradient")
        if (call := _cuda.call_on(x)) is not None:
            return call.backward(self._pooling_on(call, where), dy)
        pooling, array, mask = self._bind(as_array(x, "the input"), where)
        arguments = pooling, array, _masked.zero_filled(as_array(dy, "dy")), _core.get_threads()
        return _masked.backward(*arguments) if is_masked(array) else _run.backward(*arguments, mask)

    def unpool(self, y: object, indices: object, shape: Iterable[SupportsIndex]) -> Array:
        """Zeros of the input's `shape`, with each value of `y` put back at its index.

        `y` and `indices` are laid out as `with_indices` gives them. An index of -1 places nothing.
        """
        values, sizes = _masked.zero_filled(as_array(y, "y")), _as_shape(shape)
        pooling = self._require_indices(
            _pooling(self, name_of(values.dtype), sizes, is_masked=True)
        )
        placing = pooling._replace(where=_core.WHERE_NONE, min_count=0)
        return _run.unpool(placing, values, as_array(indices, "indices"), sizes)

    def explain(self, shape: Iterable[SupportsIndex | None]) -> Report:
        """Where the windows lie, the layer's rules, and the defects its framework would hit."""
        return Report._read(*self._report(_as_example_shape(shape), None))

    def translate(self, to: str, shape: Iterable[SupportsIndex | None]) -> Report:
        """The equal layer in the dialect `to`, or in "all"; failing that, an exact recipe.

        `function` is source that defines pool(x). A size may be None, and the answer then holds at
        every size.
        """
        if not isinstance(to, str) or not to.isprintable():
            raise Error(f"the dialect is {to!r}; it must be a name such as 'torch', or 'all'")
        if isinstance(shape, Iterable):
            shape = [_UNKNOWN_SIZE if size is None else size for size in shape]
        return Report._read(*self._report(_as_shape(shape), to.encode()))

    def diff(self, other: "Layer | str", shape: Iterable[SupportsIndex | None]) -> Report:
        """Which outputs differ from `other`'s, and why. `shape` is in this layer's axis order."""
        second = other if isinstance(other, Layer) else Layer(other)
        return Report._read(*self._report(_as_example_shape(shape), second))

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"poolkit.Layer({self.text!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_layer, (_PICKLE_VERSION, self.text)

    def _pooling_of(self, x: Array) -> Pooling:
        return _pooling(self, name_of(x.dtype), x.shape, is_masked(x))

    def _pooling_on(self, call: _cuda.Call, where: object) -> Pooling:
        if where is not None:
            raise Error("where needs an input in the CPU's memory, and this one is on a GPU")
        return _pooling(self, call.x.dtype, call.x.shape)

    def _bind(self, x: Array, where: object) -> tuple[Pooling, Array, Array | None]:
        """The pooling, the input and the mask. A masked array takes `where` into its own mask."""
        if where is None:
            return self._pooling_of(x), x, None
        real = as_where(where, x.shape)
        pooling = _pooling(self, name_of(x.dtype), x.shape, has_where=True)
        if is_masked(x):
            return pooling, _masked.hide_others(x, real), None
        return pooling, x, np.broadcast_to(real, x.shape)

    def _bind_lazily(self, x: Any, where: object) -> tuple[Pooling, Any]:
        from poolkit import _dask

        shape, has_where = _dask.shape_of(x), where is not None
        pooling = _pooling(self, x.dtype.name, shape, is_masked(x._meta), has_where)
        return pooling, as_where(where, shape, may_be_lazy=True) if has_where else None

    def _require_indices(self, pooling: Pooling) -> Pooling:
        if not pooling.is_extreme:
            raise Error(f"{self.name} has no indices; only max and min layers do")
        return pooling

    def _call(self, x: object, out: Array | None, where: object) -> Any:
        """Takes each call for which the extension has no shortcut."""
        if (lazy := as_dask_array(x)) is not None:
            from poolkit import _dask

            if out is not None:
                raise Error("out cannot take a lazy result; store the returned Dask array instead")
            pooling, where = self._bind_lazily(lazy, where)
            return _dask.pool(pooling, lazy, where)
        if (call := _cuda.call_on(x)) is not None:
            return call.forward(self._pooling_on(call, where), out)
        array = as_array(x, "the input")
        if out is not None and is_masked(out):
            array = np.ma.asanyarray(array)
        pooling, array, mask = self._bind(array, where)
        if is_masked(array):
            return _masked.forward(pooling, array, _core.get_threads(), out)
        y, direct_plan = _run.forward(pooling, array, _core.get_threads(), out, mask)
        if direct_plan is not None:
            self._add_shortcut(direct_plan, array, y, out is not None)
        return y


@functools.lru_cache(maxsize=256)
def _pooling(
    layer: Layer,
    dtype: str,
    shape: tuple[int, ...],
    is_masked: bool = False,
    has_where: bool = False,
) -> Pooling:
    fields, axes = layer._pooling_fields(dtype, shape)
    pooling = Pooling(axes=tuple(Axis(**axis) for axis in axes), **fields)
    if has_where:
        pooling = pooling._replace(where=_core.WHERE_REAL)
    elif is_masked and pooling.min_count:  # a mask lets integers have gaps without nodata
        pooling = pooling._replace(where=_core.WHERE_GAP)
    _core.pooling_output(pooling, dtype, shape)  # refuses a bad one before any array is copied
    return pooling


def _as_shape(shape: Iterable[Any]) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, shape))
    except TypeError:
        raise Error(f"the shape is {shape!r}; it must be a sequence of integers") from None


def _as_example_shape(shape: Iterable[Any]) -> tuple[int, ...]:
    """An unknown batch size counts as 1."""
    if isinstance(shape, Iterable):
        shape = [1 if i == 0 and size is None else size for i, size in enumerate(shape)]
    return _as_shape(shape)


def _load_layer(version: int, text: str) -> Layer:
    """Stored pickles name this function, so it stays at `poolkit._load_layer`."""
    if version != _PICKLE_VERSION:
        raise Error(f"the layer was pickled in format {version!r}, which needs a newer poolkit")
    return Layer(text)


_load_layer.__module__ = "poolkit"
