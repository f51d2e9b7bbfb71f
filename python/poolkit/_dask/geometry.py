"""Which chunks and cells of the input each chunk of the output reads, one axis at a time."""

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from poolkit import _core
from poolkit._pooling import Axis, Pooling


class Piece(NamedTuple):
    """Some cells of one input chunk."""

    chunk: int
    offset: int  # where the chunk starts in the array
    size: int  # of the chunk
    start: int  # within the chunk
    stop: int

    @property
    def origin(self) -> int:
        return self.offset + self.start

    @property
    def cells(self) -> slice:
        return slice(self.start, self.stop)

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.stop == self.size


@dataclass(frozen=True)
class ChunkedAxis:
    """An axis with its sizing settled. An unpooled one has a window of one cell."""

    chunks: tuple[int, ...]
    output: int
    window: int = 1
    stride: int = 1
    dilation: int = 1
    pad_before: int = 0
    pad_after: int = 0
    bins: Axis | None = None  # set for adaptive bins of uneven size
    undivided: bool = False  # the output is one chunk

    @cached_property
    def edges(self) -> list[int]:
        return [0, *itertools.accumulate(self.chunks)]

    @property
    def size(self) -> int:
        return self.edges[-1]

    @property
    def real_end(self) -> int:
        """One past the last cell that may be read: negative padding crops."""
        return max(self.size + min(self.pad_after, 0), 0)

    @property
    def extent(self) -> int:
        return (self.window - 1) * self.dilation + 1

    def start(self, output: int) -> int:
        """Where a window starts, which may be in the padding."""
        if self.bins is not None:
            return output * self.size // self.output
        return output * self.stride - self.pad_before

    def stop(self, output: int) -> int:
        if self.bins is not None:
            return -(-(output + 1) * self.size // self.output)
        return self.start(output) + self.extent

    @cached_property
    def blocks(self) -> list[range]:
        """The output's chunks: each has the windows that start in one chunk of the input."""
        outputs = range(self.output)
        if self.undivided:
            return [outputs]
        inner_edges = [edge for edge in self.edges if 0 < edge < self.size]
        cuts = {bisect.bisect_left(outputs, edge, key=self.start) for edge in inner_edges}
        bounds = itertools.pairwise(sorted({0, self.output, *cuts}))
        return [range(first, end) for first, end in bounds] or [outputs]

    @property
    def output_chunks(self) -> tuple[int, ...]:
        return tuple(map(len, self.blocks))

    def pieces(self, start: int, stop: int) -> list[Piece]:
        """The parts of chunks that make up these cells. There is always one, if only empty."""
        found = []
        chunk = bisect.bisect_right(self.edges, start) - 1
        while chunk < len(self.chunks) and (offset := self.edges[chunk]) < stop:
            size = self.chunks[chunk]
            piece = Piece(chunk, offset, size, max(start - offset, 0), min(stop - offset, size))
            if piece.start < piece.stop:
                found.append(piece)
            chunk += 1
        return found or [Piece(0, 0, self.chunks[0], 0, 0)]


def _with_chunks(axis: Axis, chunks: tuple[int, ...]) -> ChunkedAxis:
    if axis.sizing == _core.SIZE_ADAPTIVE:
        return ChunkedAxis(chunks, axis.output, bins=axis)
    return ChunkedAxis(
        chunks,
        axis.output,
        axis.window,
        axis.stride,
        axis.dilation,
        axis.pad_before,
        axis.pad_after,
    )


def resolve_axes(pooling: Pooling, chunks: Sequence[tuple[int, ...]]) -> list[ChunkedAxis]:
    shape = [sum(sizes) for sizes in chunks]
    pooled = dict(zip(pooling.pooled_axes(len(shape)), pooling.settled_axes(shape), strict=True))
    return [
        _with_chunks(pooled[number], sizes) if number in pooled else ChunkedAxis(sizes, sum(sizes))
        for number, sizes in enumerate(chunks)
    ]
