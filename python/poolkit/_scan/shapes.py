"""Shapes in which a size, or the rank itself, may be unknown."""

import math
from collections.abc import Iterable, Sequence

from poolkit._core import Error
from poolkit._layer import Layer
from poolkit._objects import call_text

Sizes = tuple[int | None, ...]
Shape = Sizes | None

# Stand-ins for an unknown size. An output size that is the same for both does not depend on it.
_EXAMPLES = (5040, 10080)
_MOST_SAMPLE_CELLS = 1 << 25


def is_known(shape: Shape) -> bool:
    return shape is not None and None not in shape


def filled(shape: Sizes, size: int = _EXAMPLES[0]) -> tuple[int, ...]:
    return tuple(size if each is None else each for each in shape)


def count(shape: Sizes) -> int | None:
    return math.prod(filled(shape)) if is_known(shape) else None


def is_small(shape: Shape) -> bool:
    """Whether an array of this shape may be read, or made as a sample."""
    return shape is not None and 0 < (count(shape) or 0) <= _MOST_SAMPLE_CELLS


def text(shape: Sequence[int | None] | None) -> str:
    return "?" if shape is None else "x".join("?" if size is None else str(size) for size in shape)


def with_batch(sizes: Iterable[int | None]) -> Sizes:
    """A model's declared shape. Negative sizes are unknown, and an unknown batch counts as 1."""
    shape = [None if size is None or int(size) < 0 else int(size) for size in sizes]
    return tuple(1 if axis == 0 and size is None else size for axis, size in enumerate(shape))


def merged(shape: Shape, other: Shape) -> Shape:
    """`shape`, with what it lacks taken from `other`."""
    if shape is None or other is None or len(shape) != len(other):
        return other if shape is None else shape
    return tuple(b if a is None else a for a, b in zip(shape, other, strict=True))


def common(shape: Shape, other: Shape) -> Shape:
    """What two shapes agree on."""
    if shape is None or other is None or len(shape) != len(other):
        return None
    return tuple(a if a == b else None for a, b in zip(shape, other, strict=True))


def replaced(shape: Sizes, axes: Iterable[int], sizes: Iterable[int | None]) -> Sizes:
    changes = {axis % len(shape): size for axis, size in zip(axes, sizes, strict=True)}
    return tuple(changes.get(axis, size) for axis, size in enumerate(shape))


def moved(shape: Sizes, source: int, destination: int) -> Sizes:
    sizes = list(shape)
    sizes.insert(destination % len(shape), sizes.pop(source))
    return tuple(sizes)


def spatial_axes(rank: int, channel_axis: int) -> list[int]:
    return [axis for axis in range(1, rank) if axis != channel_axis % rank]


def padded(shape: Sizes, pairs: Sequence[Sequence[int]]) -> Sizes:
    return tuple(
        None if size is None else size + sum(pair) for size, pair in zip(shape, pairs, strict=True)
    )


def reduced(shape: Sizes, axes: Iterable[int], keepdims: bool) -> Sizes:
    gone = {axis % len(shape) for axis in axes}
    return tuple(1 if a in gone else n for a, n in enumerate(shape) if keepdims or a not in gone)


def pooled(layer: Layer, shape: Sizes) -> Shape:
    return common(*(layer.output_shape(filled(shape, size)) for size in _EXAMPLES))


def convolved(
    shape: Sizes, channel_axis: int, channels: int | None, **window: Sequence[object] | str
) -> Shape:
    """A convolution's windows lie as a pool's do. `window` holds arguments of `poolkit.max`."""
    axes = spatial_axes(len(shape), channel_axis)
    try:
        result = pooled(Layer(call_text("poolkit.max", {**window, "axes": axes})), shape)
    except Error:
        return None
    return result and replaced(result, [channel_axis], [channels])


def broadcast(shapes: Sequence[Shape]) -> Shape:
    known = [shape for shape in shapes if shape is not None]
    if not known or len(known) < len(shapes):
        return None
    rank = max(map(len, known))
    result = []
    for sizes in zip(*((1,) * (rank - len(shape)) + shape for shape in known), strict=True):
        largest = max(filled(sizes, 1))
        result.append(None if largest == 1 and None in sizes else largest)
    return tuple(result)


def concatenated(shapes: Sequence[Shape], axis: int) -> Shape:
    if shapes[0] is None:
        return None
    sizes = tuple(shape[axis] if shape else None for shape in shapes)
    return replaced(shapes[0], [axis], [sum(filled(sizes)) if is_known(sizes) else None])


def slices(limits: Sequence[Sequence[int]], begin_mask: int, end_mask: int) -> tuple[slice, ...]:
    """TensorFlow's strided slice, from its starts, stops and steps."""
    return tuple(
        slice(None if begin_mask >> a & 1 else start, None if end_mask >> a & 1 else stop, step)
        for a, (start, stop, step) in enumerate(zip(*limits, strict=True))
    )


def reshaped(shape: Sizes, target: Sequence[int]) -> Sizes:
    cells, others = count(shape), math.prod(size for size in target if size >= 0)
    rest = cells // others if cells and others else None
    return tuple(size if size >= 0 else rest for size in target)
