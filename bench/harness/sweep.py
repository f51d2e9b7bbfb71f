"""Seeded random cases, to find where some odd shape is slow."""

import math
import random
from dataclasses import replace

from .cases import Case

CHANNELS = (1, 2, 3, 4, 5, 6, 7, 9, 12, 17, 24, 33, 48, 67, 96, 130, 255, 520)
LARGEST_SIZE = {1: 6000, 2: 300, 3: 40}
# Limits that keep the slowest peer's call to a few milliseconds, and the fastest one's measurable.
ELEMENTS = range(20_000, 400_000)
MOST_TAPS = 3_000_000


def _size(rng: random.Random, dimensions: int) -> int:
    return round(math.exp(rng.uniform(math.log(5), math.log(LARGEST_SIZE[dimensions]))))


def _draw(rng: random.Random, name: str, dimensions: int, kind: str) -> Case:
    sizes = [_size(rng, dimensions) for _ in range(dimensions)]
    shape = (rng.choice((1, 1, 2, 3, 8)), rng.choice(CHANNELS), *sizes)
    case = Case(name, "max" if kind == "dilated" else rng.choice(("max", "avg")), shape)
    if kind == "adaptive":
        return replace(case, bins=rng.choice((1, 1, 2, 3, 5, 7, 14)))
    window = rng.choice((7, 8, 9, 11, 16, 21, 33) if kind == "large" else (2, 2, 3, 3, 4, 5, 6))
    pad = rng.choice((0, window // 2, rng.randint(0, window // 2)))
    return replace(
        case,
        window=window,
        stride=rng.choice((1, 1, 2, 2, 3, window, window + 1)),
        pad=pad,
        dilation=rng.choice((2, 3, 4)) if kind == "dilated" else 1,
        ceil=rng.random() < 0.2,
        exclude_pad=case.op == "avg" and pad > 0 and rng.random() < 0.5,
    )


def _fits(case: Case) -> bool:
    if min(case.shape[2:]) < max(case.bins, case.dilation * (case.window - 1) + 1):
        return False
    taps = math.prod(case.shape[:2]) * math.prod(a.outputs * a.window for a in case.axes)
    return math.prod(case.shape) in ELEMENTS and taps <= MOST_TAPS


def sweep_cases(seed: int, count: int) -> list[Case]:
    """A case's name and seed determine it, whatever the count."""
    rng = random.Random(seed)
    cases = []
    for number in range(count):
        # Drawn first, so that the limits do not skew the mix.
        dimensions = rng.choice((1, 2, 2, 2, 3))
        kind = rng.choice(("small", "small", "small", "large", "dilated", "adaptive"))
        while not _fits(case := _draw(rng, f"sweep-{number:03}", dimensions, kind)):
            pass
        cases.append(case)
    return cases
