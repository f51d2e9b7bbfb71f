"""The pooling functions. Each is a `poolkit.*` layer, made and called."""

from collections.abc import Iterable, Mapping
from typing import Any, SupportsIndex, Unpack

from poolkit._core import Error
from poolkit._inputs import Array
from poolkit._options import (
    AverageOptions,
    ExtremeOptions,
    NormOptions,
    Padding,
    Sizes,
    ValueOptions,
    WindowAverageOptions,
    WindowExtremeOptions,
    WindowNormOptions,
    WindowOptions,
    neutral_layer,
)


def _pool(
    reduction: str,
    x: object,
    out: object,
    where: object,
    options: Mapping[str, object],
    return_indices: bool = False,
    **geometry: object,
) -> Any:
    layer = neutral_layer(reduction, {**geometry, **options})
    if not return_indices:
        return layer(x, out, where=where)
    if out is not None:
        raise Error("out cannot be combined with return_indices")
    return layer.with_indices(x, where=where)


def max_pool(
    x: object,
    window: Sizes,
    stride: Sizes | None = None,
    pad: Padding = 0,
    axes: Sizes | None = None,
    *,
    out: object = None,
    where: object = None,
    return_indices: bool = False,
    **options: Unpack[WindowExtremeOptions],
) -> Any:
    """The largest value of each window.

    Args:
        x: A NumPy or masked array, nested lists, a CPU DLPack tensor, or a Dask or CUDA array,
            which gives one of its own kind. A Zarr or HDF5 array gives a Dask array. Masked cells
            are gaps.
        window: One size for all pooled axes, one for each, or one for every axis of `x`.
        stride: The step between windows. The default is the window.
        pad: A number, one for each axis, a `(before, after)` pair for each axis, or 'valid', 'same'
            or 'same_lower'. Padding cells are ignored, and negative padding crops.
        axes: Any 1 to 3 axes to pool. The default is the last `len(window)`, or the last
            two for a single number. An array shaped like a colour picture needs them stated.
        out: An array to write into. It has the result's shape and type, and must not overlap `x`.
        where: A boolean array, broadcast to `x`, that is true at the real cells. The others are
            gaps, and a window of only gaps gives `nodata`, or else NaN, or 0 for integers.
        return_indices: Return `(y, indices)`: the cell that won each window, or -1 if none did.
        dilation: The step between the cells of a window.
        rounding: Of the output's size: 'floor', 'ceil', 'ceil_inside' or 'round'.
        output_size: States the output's size outright.
        pad_value: 0 makes the padding true zeros.
        empty: The result of a window with no real cell: 'natural', 'zero', 'refuse' or 'signed'.
        nan: 'propagate'; 'skip', as if it were padding; or 'gap', which also leaves it out of
            sums and divisors, and gives NaN for a window of only gaps.
        nodata: A value that marks gaps, and that a window of only gaps gives. Any other result
            that equals it moves to the type's nearest other value.
        min_count: A window with fewer real cells gives a gap.
        clamp: `(low, high)` limits on the result.
        ties: Which of several equal maxima wins: 'first', 'last', 'all' or 'shared'.
        index_scope: What indices count the cells of: the 'plane', 'sample' or 'tensor'.
        index_order: 'row' or 'column'.
        infinity_wins: False gives a window of only -inf no index.

    Raises:
        Error: If an argument breaks a rule.
    """
    return _pool(
        "max",
        x,
        out,
        where,
        options,
        return_indices,
        window=window,
        stride=stride,
        pad=pad,
        axes=axes,
    )


def min_pool(
    x: object,
    window: Sizes,
    stride: Sizes | None = None,
    pad: Padding = 0,
    axes: Sizes | None = None,
    *,
    out: object = None,
    where: object = None,
    return_indices: bool = False,
    **options: Unpack[WindowExtremeOptions],
) -> Any:
    """The smallest value of each window. The arguments are those of `max_pool`."""
    return _pool(
        "min",
        x,
        out,
        where,
        options,
        return_indices,
        window=window,
        stride=stride,
        pad=pad,
        axes=axes,
    )


def avg_pool(
    x: object,
    window: Sizes,
    stride: Sizes | None = None,
    pad: Padding = 0,
    axes: Sizes | None = None,
    *,
    out: object = None,
    where: object = None,
    **options: Unpack[WindowAverageOptions],
) -> Any:
    """The average of each window. The arguments are those of `max_pool`, but for its indices, and:

    Args:
        divisor: Count the 'real' cells (the default), the cells of the 'padded' input or the whole
            'window'; or a fixed number.
        times_window: Multiply the average by the whole window's area.
        integer: What integers give: 'float' (the default: float64 for 32 and 64 bits, otherwise
            float32), 'float32', 'refuse', or their own type, rounded by 'truncate', 'half_away'
            or 'half_even'.
    """
    return _pool("avg", x, out, where, options, window=window, stride=stride, pad=pad, axes=axes)


def sum_pool(
    x: object,
    window: Sizes,
    stride: Sizes | None = None,
    pad: Padding = 0,
    axes: Sizes | None = None,
    *,
    out: object = None,
    where: object = None,
    **options: Unpack[WindowOptions],
) -> Any:
    """The sum of each window. The arguments are those of `max_pool`, but for its indices.

    Integers give int64, or for uint64 their own type, and raise `Error` where that would overflow.
    """
    return _pool("sum", x, out, where, options, window=window, stride=stride, pad=pad, axes=axes)


def lp_pool(
    x: object,
    window: Sizes,
    stride: Sizes | None = None,
    pad: Padding = 0,
    axes: Sizes | None = None,
    *,
    out: object = None,
    where: object = None,
    **options: Unpack[WindowNormOptions],
) -> Any:
    """The Lp norm of each window. The arguments are those of `sum_pool`, and:

    Args:
        p: The order. The default is 2.
        signed: Raise `x` itself to the power, as PyTorch does, instead of its magnitude.
        mean: Take the root of the powers' average, with `divisor` and `times_window` as in
            `avg_pool`, instead of their sum.
    """
    return _pool("lp", x, out, where, options, window=window, stride=stride, pad=pad, axes=axes)


def mode_pool(
    x: object,
    window: Sizes,
    stride: Sizes | None = None,
    pad: Padding = 0,
    axes: Sizes | None = None,
    *,
    out: object = None,
    where: object = None,
    **options: Unpack[WindowOptions],
) -> Any:
    """The commonest value of each window, for labels. The arguments are those of `sum_pool`.

    The input holds integers or bool. A tie gives the smallest value, and gaps are left out.
    """
    return _pool("mode", x, out, where, options, window=window, stride=stride, pad=pad, axes=axes)


def adaptive_max_pool(
    x: object,
    output_size: Sizes,
    axes: Sizes | None = None,
    *,
    out: object = None,
    where: object = None,
    return_indices: bool = False,
    **options: Unpack[ExtremeOptions],
) -> Any:
    """The largest value of each of `output_size` bins along each pooled axis.

    Of m bins over n cells, bin i runs from floor(i n / m) up to ceil((i + 1) n / m), as in PyTorch.
    The other arguments are those of `max_pool`.
    """
    return _pool("max", x, out, where, options, return_indices, output_size=output_size, axes=axes)


def adaptive_min_pool(
    x: object,
    output_size: Sizes,
    axes: Sizes | None = None,
    *,
    out: object = None,
    where: object = None,
    return_indices: bool = False,
    **options: Unpack[ExtremeOptions],
) -> Any:
    """The smallest value of each bin: `min_pool` over the bins of `adaptive_max_pool`."""
    return _pool("min", x, out, where, options, return_indices, output_size=output_size, axes=axes)


def adaptive_avg_pool(
    x: object,
    output_size: Sizes,
    axes: Sizes | None = None,
    *,
    out: object = None,
    where: object = None,
    **options: Unpack[AverageOptions],
) -> Any:
    """The average of each bin: `avg_pool` over the bins of `adaptive_max_pool`."""
    return _pool("avg", x, out, where, options, output_size=output_size, axes=axes)


def adaptive_sum_pool(
    x: object,
    output_size: Sizes,
    axes: Sizes | None = None,
    *,
    out: object = None,
    where: object = None,
    **options: Unpack[ValueOptions],
) -> Any:
    """The sum of each bin: `sum_pool` over the bins of `adaptive_max_pool`."""
    return _pool("sum", x, out, where, options, output_size=output_size, axes=axes)


def adaptive_lp_pool(
    x: object,
    output_size: Sizes,
    axes: Sizes | None = None,
    *,
    out: object = None,
    where: object = None,
    **options: Unpack[NormOptions],
) -> Any:
    """The Lp norm of each bin: `lp_pool` over the bins of `adaptive_max_pool`."""
    return _pool("lp", x, out, where, options, output_size=output_size, axes=axes)


def adaptive_mode_pool(
    x: object,
    output_size: Sizes,
    axes: Sizes | None = None,
    *,
    out: object = None,
    where: object = None,
    **options: Unpack[ValueOptions],
) -> Any:
    """The commonest value of each bin: `mode_pool` over the bins of `adaptive_max_pool`."""
    return _pool("mode", x, out, where, options, output_size=output_size, axes=axes)


def global_max_pool(
    x: object,
    axes: Sizes | None = None,
    *,
    keepdims: bool = True,
    out: object = None,
    where: object = None,
    return_indices: bool = False,
    **options: Unpack[ExtremeOptions],
) -> Any:
    """The largest value over whole `axes`, by default the last two.

    They stay with size 1 unless `keepdims` is false. The other arguments are those of `max_pool`.
    """
    return _pool("max", x, out, where, options, return_indices, axes=axes, keepdims=keepdims)


def global_min_pool(
    x: object,
    axes: Sizes | None = None,
    *,
    keepdims: bool = True,
    out: object = None,
    where: object = None,
    return_indices: bool = False,
    **options: Unpack[ExtremeOptions],
) -> Any:
    """The smallest value over whole axes: `min_pool` with the axes of `global_max_pool`."""
    return _pool("min", x, out, where, options, return_indices, axes=axes, keepdims=keepdims)


def global_avg_pool(
    x: object,
    axes: Sizes | None = None,
    *,
    keepdims: bool = True,
    out: object = None,
    where: object = None,
    **options: Unpack[AverageOptions],
) -> Any:
    """The average over whole axes: `avg_pool` with the axes of `global_max_pool`."""
    return _pool("avg", x, out, where, options, axes=axes, keepdims=keepdims)


def global_sum_pool(
    x: object,
    axes: Sizes | None = None,
    *,
    keepdims: bool = True,
    out: object = None,
    where: object = None,
    **options: Unpack[ValueOptions],
) -> Any:
    """The sum over whole axes: `sum_pool` with the axes of `global_max_pool`."""
    return _pool("sum", x, out, where, options, axes=axes, keepdims=keepdims)


def global_lp_pool(
    x: object,
    axes: Sizes | None = None,
    *,
    keepdims: bool = True,
    out: object = None,
    where: object = None,
    **options: Unpack[NormOptions],
) -> Any:
    """The Lp norm over whole axes: `lp_pool` with the axes of `global_max_pool`."""
    return _pool("lp", x, out, where, options, axes=axes, keepdims=keepdims)


def global_mode_pool(
    x: object,
    axes: Sizes | None = None,
    *,
    keepdims: bool = True,
    out: object = None,
    where: object = None,
    **options: Unpack[ValueOptions],
) -> Any:
    """The commonest value over whole axes: `mode_pool` with the axes of `global_max_pool`."""
    return _pool("mode", x, out, where, options, axes=axes, keepdims=keepdims)


def max_unpool(
    y: object,
    indices: object,
    shape: Iterable[SupportsIndex],
    window: Sizes,
    stride: Sizes | None = None,
    pad: Padding = 0,
    axes: Sizes | None = None,
    **options: Unpack[WindowExtremeOptions],
) -> Array:
    """Zeros of the input's `shape`, with each value of `y` put back at its index.

    `y` and `indices` come from `max_pool(..., return_indices=True)` or `min_pool`, and the other
    arguments are the ones that it was given, less `where`. `Layer.unpool` does this for any layer.
    """
    geometry = {"window": window, "stride": stride, "pad": pad, "axes": axes}
    return neutral_layer("max", {**geometry, **options}).unpool(y, indices, shape)
