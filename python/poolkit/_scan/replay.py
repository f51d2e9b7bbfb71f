"""Recognises a pool that is written as several operations, as the recipes of `translate` are.

Each pool is run on samples, together with the simple steps before and after it. If some stretch of
one model gives the numbers of some stretch of the other, the two pools are the same.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from poolkit._scan import shapes
from poolkit._scan.graph import Pool, Tensor

# More than any recipe has on one side of its pool.
_MOST_STEPS = 12
# Constant factors are stored as float32.
_TOLERANCE = 1e-5
# The channel axis stays, moves last, or moves first.
_ORDERS = ((0, 0), (1, -1), (-1, 1))


def agree(original: Pool, port: Pool) -> bool:
    for first, second in itertools.product(_stretches(original), _stretches(port)):
        own, other = first[0].shape, second[0].shape
        if not (own and other and len(own) > 1 and shapes.is_small(own[1:])):
            continue
        for order in _ORDERS:
            if shapes.moved(own, *order)[1:] == other[1:]:
                with np.errstate(all="ignore"):
                    if _agree_somewhere((original, first), (port, second), order):
                        return True
    return False


def after(pool: Pool) -> list[Tensor]:
    """The pool's result and the steps from it."""
    chain = [pool.result]
    # If anything else reads a tensor, the steps after it mend nothing for that reader.
    while len(chain) <= _MOST_STEPS and chain[-1].uses == 1 and chain[-1].follower:
        chain.append(chain[-1].follower)
    return chain


def _stretches(pool: Pool) -> Iterator[list[Tensor]]:
    """The chains of tensors through the pool, its padding included, from each possible start."""
    chain = after(pool)
    for _ in range(_MOST_STEPS):
        step = chain[0].step
        if step is None or (step.is_pool and chain[0] is not pool.result):
            return
        chain = [step.source, *chain]
        if pool.source in chain:
            yield chain


def _samples(start: Tensor, nonnegative: bool) -> Iterator[Any]:
    """Noise finds a wrong cell or divisor. Ramps put a max at either end of every window."""
    shape = (1, *shapes.filled(start.shape or ())[1:])
    noise = np.random.default_rng(0).uniform(0, 8, shape)
    yield noise if nonnegative else noise - 4
    ramp = 1.0 + sum(np.indices(shape, sparse=True))
    for x in (noise, ramp, np.flip(ramp)):
        yield from (x,) if nonnegative else (x, -x)


def _results(pool: Pool, chain: list[Tensor], x: Any) -> dict[Tensor, Any]:
    results: dict[Tensor, Any] = {}
    for tensor in chain[1:]:
        assert tensor.step
        try:
            x = tensor.step.function(x)
        except Exception:  # each library has its own errors; the pools then stay different
            break
        if results or tensor is pool.result:
            results[tensor] = x[:1]
    return results


def _agree_somewhere(
    first: tuple[Pool, list[Tensor]], second: tuple[Pool, list[Tensor]], order: tuple[int, int]
) -> bool:
    starts = first[1][0], second[1][0]
    tails = [chain[chain.index(pool.result) :] for pool, chain in (first, second)]
    ends = list(itertools.product(tails[0], tails[1], _ORDERS))
    if starts == (first[0].source, second[0].source):  # two bare pools are left to diff
        ends = ends[len(_ORDERS) :]
    if not ends:
        return False
    telling = set()
    for x in _samples(starts[0], starts[0].nonnegative and starts[1].nonnegative):
        own, other = _results(*first, x), _results(*second, np.moveaxis(x, *order))
        ends = [(a, b, to) for a, b, to in ends if _are_close(own.get(a), other.get(b), to)]
        if not ends:
            return False
        # A factor of 0, or a root of negative numbers, would make any two pools agree.
        telling |= {a for a, _, _ in ends if np.any(np.isfinite(own[a]) & (own[a] != 0))}
    return any(a in telling for a, _, _ in ends)


def _are_close(own: Any, other: Any, order: tuple[int, int]) -> bool:
    if own is None or other is None or own.ndim < 2:
        return False
    own, other = np.moveaxis(own, *order).squeeze(), other.squeeze()
    if own.shape != other.shape:
        return False
    noise = _TOLERANCE * np.abs(own[np.isfinite(own)]).max(initial=0) / 10
    return bool(np.allclose(own, other, _TOLERANCE, noise, equal_nan=True))
