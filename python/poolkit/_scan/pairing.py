"""Finds which pool of a port stands for which pool of the original.

Converters reorder parallel branches, so running order alone misleads. Pools are grouped by the
number of pools in the longest chain before them. The groups are aligned in order, as lines are by
diff, and within a group like goes with like.
"""

import functools
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from poolkit._scan.graph import Pool

Pair = tuple[Pool, Pool]

# How far the alignment may stray beyond the difference in length. It keeps the time linear.
_SLACK = 8


class _Traits(NamedTuple):
    """What does not depend on the framework."""

    reduction: object = None
    channels: object = None
    inputs: object = None
    windows: object = None
    edges: object = None


def _traits(pool: Pool) -> _Traits:
    found = pool.explanation
    if found is None:
        return _Traits()
    axes = [axis for axis in found["axes"] if axis["input"] > 1]
    sizes = zip(found["input_shape"], found["axis_order"], strict=True)
    return _Traits(
        found["reduction"],
        tuple(size for size, letter in sizes if letter == "C"),
        tuple(axis["input"] for axis in axes),
        tuple((axis["window"], axis["output"] > 1 and axis["stride"]) for axis in axes),
        (
            tuple((axis["pad_before"], axis["output"]) for axis in axes),
            found["divisor"] and (found["divisor"]["first"], found["divisor"]["last"]),
        ),
    )


def _groups(pools: Sequence[Pool]) -> list[list[Pool]]:
    groups = defaultdict(list)
    for pool in pools:
        groups[pool.source.depth].append(pool)
    return [groups[depth] for depth in sorted(groups)]


def pair_up(original: Sequence[Pool], port: Sequence[Pool]) -> list[Pair]:
    traits = {pool: _traits(pool) for pool in (*original, *port)}
    earliest = {_work(pool): pool for pool in reversed(traits)}

    def likeness(pair: Pair) -> int:
        """Two poor pairs outweigh a perfect one, so a changed pool does not seem to have moved."""
        return 5 + sum(a == b for a, b in zip(traits[pair[0]], traits[pair[1]], strict=True))

    def by_need(pools: Sequence[Pool]) -> list[Pool]:
        """A pool that a converter may remove needs no partner, so the others choose first."""
        return sorted(pools, key=lambda pool: _is_removable(pool) or earliest[_work(pool)] != pool)

    def alike(first: Sequence[Pool], second: Sequence[Pool]) -> dict[Pool, Pool]:
        in_place = zip(first, second, strict=True) if len(first) == len(second) else ()
        pairs = {a: b for a, b in in_place if traits[a] == traits[b]}
        waiting: dict[_Traits, deque[Pool]] = defaultdict(deque)
        for b in by_need(_without(second, set(pairs.values()))):
            waiting[traits[b]].append(b)
        for a in by_need(_without(first, set(pairs))):
            if waiting[traits[a]]:
                pairs[a] = waiting[traits[a]].popleft()
        return pairs

    @functools.cache
    def match(i: int, j: int) -> list[Pair]:
        pairs = alike(left[i], right[j])
        free = by_need(_without(right[j], set(pairs.values())))
        for a in by_need(_without(left[i], set(pairs))):
            if free:
                pairs[a] = max(free, key=lambda b: likeness((a, b)))
                free.remove(pairs[a])
        return list(pairs.items())

    left, right = _groups(original), _groups(port)
    spare = len(right) - len(left)
    # For the first i and j groups: the best score, and the step that led to it.
    best: dict[tuple[int, int], tuple[int, tuple[int, int]]] = {(0, 0): (0, (0, 0))}
    for i in range(len(left) + 1):
        low, high = i + min(spare, 0) - _SLACK, i + max(spare, 0) + _SLACK
        for j in range(max(low, 0), min(high, len(right)) + 1):
            steps = [(best[at][0], at) for at in ((i - 1, j), (i, j - 1)) if at in best]
            if (at := (i - 1, j - 1)) in best:
                steps.append((best[at][0] + sum(map(likeness, match(*at))), at))
            if steps:
                best[i, j] = max(steps, key=lambda step: step[0])
    pairs: dict[Pool, Pool] = {}
    at = len(left), len(right)
    while at != (0, 0):
        before = best[at][1]
        if before == (at[0] - 1, at[1] - 1):
            pairs.update(match(*before))
        at = before
    # A pool that one branch lacks moves those after it into other groups.
    strays = alike(_without(original, set(pairs)), _without(port, set(pairs.values())))
    for a, b in strays.items():
        if not any(_crosses((a, b), pair) for pair in pairs.items()):
            pairs[a] = b
    return [(a, pairs[a]) for a in original if a in pairs]


def _crosses(one: Pair, other: Pair) -> bool:
    """Whether one pair runs before the other in the original, and after it in the port."""
    return any(
        late[0].source.upstream & early[0].bit and early[1].source.upstream & late[1].bit
        for early, late in ((one, other), (other, one))
    )


def _without(pools: Sequence[Pool], taken: set[Pool]) -> list[Pool]:
    return [pool for pool in pools if pool not in taken]


def _is_removable(pool: Pool) -> bool:
    return pool.changes_nothing or not pool.is_used


def _work(pool: Pool) -> object:
    """Converters merge the pools that do the same to one tensor."""
    return pool.source, pool.layer or pool, pool.pad


def unmatched(pools: Sequence[Pool], partners: dict[Pool, Pool]) -> list[Pool]:
    """The pools without a partner, less those that a converter may remove, merge or repeat."""
    done = {_work(pool) for pool in partners}
    steps = {(a.layer, a.shape, a.source.depth) for a, b in partners.items() if b.is_per_step}
    return [
        pool
        for pool in _without(pools, set(partners))
        if not (_is_removable(pool) or _work(pool) in done)
        and (pool.layer, pool.shape, pool.source.depth) not in steps
    ]
