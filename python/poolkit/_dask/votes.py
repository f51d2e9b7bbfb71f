"""The mode of bins that span many chunks: each part counts its values, and the counts add up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poolkit import _fill_values, _masked
from poolkit._dask.summary import Bins, Reduction, Summary, Totals, line_up
from poolkit._inputs import Array, as_array
from poolkit._pooling import Pooling


@dataclass(frozen=True)
class Votes:
    """How often each value occurs in each bin, sorted by bin and then by value."""

    bins: Array  # numbered in row-major order
    values: Array
    counts: Array
    shape: tuple[int, ...]  # of the output's chunk
    empty_input: Array

    def __sizeof__(self) -> int:
        """Lets Dask's scheduler weigh it."""
        return self.bins.nbytes + self.values.nbytes + self.counts.nbytes


def _run_starts(*keys: Array) -> Array:
    """Where any of the keys changes."""
    is_start = np.zeros(len(keys[0]), bool)
    is_start[:1] = True
    for key in keys:
        is_start[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(is_start)


def _rows(x: Array, bins: dict[int, Bins], filler: int) -> tuple[Array, tuple[int, ...]]:
    """The cells of each bin as one row, and the shape that the bins have."""
    runs = [1] * x.ndim
    for axis, axis_bins in bins.items():
        x, runs[axis] = line_up(x, axis, axis_bins, filler)
    shape = tuple(size // run for size, run in zip(x.shape, runs, strict=True))
    split = x.reshape([size for pair in zip(shape, runs, strict=True) for size in pair])
    taps_last = split.transpose(*range(0, split.ndim, 2), *range(1, split.ndim, 2))
    return taps_last.reshape(math.prod(shape), math.prod(runs)), shape


@dataclass(frozen=True)
class Mode:
    """Has the methods of `Reduction`."""

    pooling: Pooling

    def summarize(self, chunk: object, cells: tuple[slice, ...], bins: Sequence[Bins]) -> Votes:
        x = as_array(chunk, "a chunk")[cells]
        numbered = dict(zip(self.pooling.pooled_axes(x.ndim), bins, strict=True))
        gaps = _masked.find_gaps(self.pooling, x)
        # Gaps are counted as zeros, and then taken off that count.
        rows, shape = _rows(np.where(gaps, x.dtype.type(0), np.ma.getdata(x)), numbered, 0)
        rows.sort()
        is_start = np.ones(rows.shape, bool)
        is_start[:, 1:] = rows[:, 1:] != rows[:, :-1]
        starts = np.flatnonzero(is_start)
        numbers, values = starts // rows.shape[1], rows.ravel()[starts]
        counts = np.diff(starts, append=rows.size)
        counts -= (values == 0) * np.count_nonzero(_rows(gaps, numbered, 1)[0], axis=1)[numbers]
        real, empty_input = counts > 0, _fill_values.serializable(x[:0].copy())
        return Votes(numbers[real], values[real], counts[real], shape, empty_input)

    def merge(self, *parts: Votes) -> Votes:
        bins = np.concatenate([part.bins for part in parts])
        values = np.concatenate([part.values for part in parts])
        order = np.lexsort((values, bins))
        bins, values = bins[order], values[order]
        starts = _run_starts(bins, values)
        counts = np.add.reduceat(np.concatenate([part.counts for part in parts])[order], starts)
        empty_input = max([part.empty_input for part in parts], key=_fill_values.precedence)
        return Votes(bins[starts], values[starts], counts, parts[0].shape, empty_input)

    def finish(self, votes: Votes) -> Array:
        starts = _run_starts(votes.bins)
        winners = np.lexsort((-votes.counts, votes.bins))[starts]  # stable, so the smallest wins
        modes, counts = np.zeros(votes.shape, votes.values.dtype), np.zeros(votes.shape, np.int64)
        modes.flat[votes.bins[starts]] = votes.values[winners]
        counts.flat[votes.bins[starts]] = np.add.reduceat(votes.counts, starts)
        summary = Summary(Totals(modes), counts, counts, votes.empty_input)
        return Reduction(self.pooling).finish(summary)
