"""A pooling as a framework spells it."""

import functools
import operator
from collections.abc import Iterable
from typing import Any, Self, SupportsIndex, overload

from poolkit import _core, _cuda, _masked, _run
from poolkit._core import Error
from poolkit._inputs import Array, as_array, as_dask_array, is_masked
from poolkit._layout import name_of
from poolkit._pooling import Axis, Pooling
from poolkit._report import Report

_PICKLE_VERSION = 1


class Layer(_core.Layer):
    """A framework's pooling layer, made from its own call without the input.

    It can also be made from a PyTorch module, a Keras layer or its config, or an ONNX node.

    >>> layer = Layer("torch.MaxPool2d(3, 2, 1)")
    >>> layer.output_shape((1, 64, 112, 112))
    (1, 64, 56, 56)

    `layer(x)` pools a NumPy or masked array, nested lists or a CPU DLPack tensor, and
    `layer(x, out=y)` writes the result into `y`. A Dask array gives a lazy Dask array, and a CUDA
    array gives one on the same GPU.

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
        return _core.pooling_output(_pooling(self, "float32", sizes), "float32", sizes)[1]

    @overload
    def with_indices(self, x: Array) -> tuple[Array, Array]: ...
    @overload
    def with_indices(self, x: object) -> tuple[Any, Any]: ...
    def with_indices(self, x: object) -> tuple[Any, Any]:
        """The result of a max or min pooling, and the cell that won each window.

        The indices are int64, numbered as the framework numbers them, and -1 where no cell won.
        """
        if (lazy := as_dask_array(x)) is not None:
            from poolkit import _dask

            pooling = _pooling(self, lazy.dtype.name, _dask.shape_of(lazy))
            return _dask.pool_with_indices(self._require_indices(pooling), lazy)
        if (call := _cuda.call_on(x)) is not None:
            return call.forward_indices(self._require_indices(self._pooling_on(call)))
        array = as_array(x, "the input")
        run = _masked.forward_indices if is_masked(array) else _run.forward_indices
        return run(self._require_indices(self._pooling_of(array)), array, _core.get_threads())

    @overload
    def backward(self, x: Array, dy: object) -> Array: ...
    @overload
    def backward(self, x: object, dy: object) -> Any: ...
    def backward(self, x: object, dy: object) -> Any:
        """The gradient with respect to `x`, given the gradient `dy` with respect to `layer(x)`."""
        if (call := _cuda.call_on(x)) is not None:
            return call.backward(self._pooling_on(call), dy)
        array, gradient = as_array(x, "the input"), _masked.zero_filled(as_array(dy, "dy"))
        run = _masked.backward if is_masked(array) else _run.backward
        return run(self._pooling_of(array), array, gradient, _core.get_threads())

    def unpool(self, y: object, indices: object, shape: Iterable[SupportsIndex]) -> Array:
        """Zeros of the input's `shape`, with each value of `y` put back at its index.

        `y` and `indices` are laid out as `with_indices` gives them. An index of -1 places nothing.
        """
        values, sizes = _masked.zero_filled(as_array(y, "y")), _as_shape(shape)
        pooling = self._require_indices(_pooling(self, name_of(values.dtype), sizes))
        return _run.unpool(pooling, values, as_array(indices, "indices"), sizes)

    def explain(self, shape: Iterable[SupportsIndex | None]) -> Report:
        """Where the windows lie, the layer's rules, and the defects its framework would hit."""
        return Report._read(*self._report(_as_example_shape(shape), None))

    def translate(self, to: str, shape: Iterable[SupportsIndex | None]) -> Report:
        """The equal layer in the dialect `to`, or in "all"; failing that, an exact recipe."""
        if not isinstance(to, str) or not to.isprintable():
            raise Error(f"the dialect is {to!r}; it must be a name such as 'torch', or 'all'")
        return Report._read(*self._report(_as_example_shape(shape), to.encode()))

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
        return _pooling(self, name_of(x.dtype), x.shape)

    def _pooling_on(self, call: _cuda.Call) -> Pooling:
        return _pooling(self, call.x.dtype, call.x.shape)

    def _require_indices(self, pooling: Pooling) -> Pooling:
        if not pooling.is_extreme:
            raise Error(f"{self.name} has no indices; only max and min layers do")
        return pooling

    def _call(self, x: object, out: Array | None) -> Any:
        """Takes each call for which the extension has no shortcut."""
        if (lazy := as_dask_array(x)) is not None:
            from poolkit import _dask

            if out is not None:
                raise Error("out cannot take a lazy result; store the returned Dask array instead")
            return _dask.pool(_pooling(self, lazy.dtype.name, _dask.shape_of(lazy)), lazy)
        if (call := _cuda.call_on(x)) is not None:
            return call.forward(self._pooling_on(call), out)
        array = as_array(x, "the input")
        pooling, threads = self._pooling_of(array), _core.get_threads()
        if is_masked(array) or (out is not None and is_masked(out)):
            return _masked.forward(pooling, array, threads, out)
        y, direct_plan = _run.forward(pooling, array, threads, out)
        if direct_plan is not None:
            self._add_shortcut(direct_plan, array, y, out is not None)
        return y


@functools.lru_cache(maxsize=256)
def _pooling(layer: Layer, dtype: str, shape: tuple[int, ...]) -> Pooling:
    fields, axes = layer._pooling_fields(dtype, shape)
    pooling = Pooling(axes=tuple(Axis(**axis) for axis in axes), **fields)
    _core.pooling_output(pooling, dtype, shape)  # refuses a bad one before any array is copied
    return pooling


def _as_shape(shape: Iterable[SupportsIndex]) -> tuple[int, ...]:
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
