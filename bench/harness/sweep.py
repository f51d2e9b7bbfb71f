"""Seeded random cases, to find where some odd shape, type or rule is slow."""

import math
import random
from collections.abc import Callable
from dataclasses import replace

from .cases import FLOATS, ROUNDINGS, Case

CHANNELS = (1, 2, 3, 4, 5, 6, 7, 9, 12, 17, 24, 33, 48, 67, 96, 130, 255, 520)
LARGEST_SIZE = {1: 6000, 2: 300, 3: 40}
# Limits that keep the slowest peer's call to a few milliseconds, and the fastest one's measurable.
ELEMENTS = range(20_000, 400_000)
MOST_TAPS = 3_000_000
# Narrow types need more cells to be measurable.
MIXED_ELEMENTS = range(100_000, 1_500_000)
MIXED_MOST_TAPS = 10_000_000

NARROW_INTEGERS = ("uint8", "uint8", "int8", "uint16", "int16")
NODATA = {"uint8": (0, 255), "int8": (-128,), "uint16": (0, 65535), "int16": (-9999, -32768)}
NODATA |= {"int32": (-9999,), "float32": (-9999,)}
CLAMPS = {"float32": (0, 6), "float16": (-0.25, 0.25), "int8": (-10, 110), "uint8": (16, 235)}
CLAMPS |= {"int16": (-1000, 20000)}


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


def _fits(case: Case, elements: range, most_taps: int) -> bool:
    if min(case.shape[2:]) < max(case.bins, case.dilation * (case.window - 1) + 1):
        return False
    taps = math.prod(case.shape[:2]) * math.prod(a.outputs * a.window for a in case.axes)
    return math.prod(case.shape) in elements and taps <= most_taps


def sweep_cases(seed: int, count: int) -> list[Case]:
    """A case's name and seed determine it, whatever the count."""
    rng = random.Random(seed)
    cases = []
    for number in range(count):
        # Drawn first, so that the limits do not skew the mix.
        dimensions = rng.choice((1, 2, 2, 2, 3))
        kind = rng.choice(("small", "small", "small", "large", "dilated", "adaptive"))
        while not _fits(
            case := _draw(rng, f"sweep-{number:03}", dimensions, kind), ELEMENTS, MOST_TAPS
        ):
            pass
        cases.append(case)
    return cases


def _draw_array(rng: random.Random, name: str, dimensions: int, kind: str) -> Case:
    """A series, picture or volume, in tiles or under a filter."""
    channels = rng.choice((1, 1, 2, 3, 4) if dimensions == 2 else (1, 1, 1, 48))
    low, high = {1: (2000, 200_000), 2: (200, 1200), 3: (24, 160)}[dimensions]
    sizes = [rng.randint(low, high) for _ in range(dimensions)]
    if kind == "tiles":
        window = rng.choice((2, 2, 2, 3, 4, 5, 8))
        shape = (1, channels, *(size - size % window for size in sizes))
        return Case(name, "max", shape, window, window)
    window = rng.choice((3, 3, 5, 7, 15))
    case = Case(name, "max", (1, channels, *sizes), window, 1, window // 2)
    return replace(case, pad=window - 1, pad_after=0) if dimensions == 1 else case


def _integers(rng: random.Random, case: Case) -> Case:
    op = rng.choice(("avg", "avg", "avg", "sum", "max", "min"))
    dtypes = (*NARROW_INTEGERS, "int32", *("int64", "bool") * (op != "avg"))
    return replace(case, op=op, dtype=rng.choice(dtypes), rounding=rng.choice(("", *ROUNDINGS)))


def _floats(rng: random.Random, case: Case) -> Case:
    return replace(case, op=rng.choice(("max", "avg")), dtype=rng.choice(FLOATS[1:]))


def _gaps(rng: random.Random, case: Case) -> Case:
    dtype, gaps = rng.choice(("float32", *FLOATS)), "nan"
    if rng.random() < 0.5:
        dtype = rng.choice(list(NODATA))
        gaps = str(rng.choice(NODATA[dtype]))
    op, rounding = rng.choice(("avg", "avg", "avg", "max", "min", "sum")), rng.choice(ROUNDINGS)
    return replace(case, op=op, dtype=dtype, gaps=gaps, rounding=rounding, exclude_pad=True)


def _clamps(rng: random.Random, case: Case) -> Case:
    op, dtype = rng.choice(("max", "avg")), rng.choice(list(CLAMPS))
    return replace(case, op=op, dtype=dtype, clamp=CLAMPS[dtype], rounding="half_away")


def _lp(rng: random.Random, case: Case) -> Case:
    """Without the options that PyTorch's layer lacks."""
    order, dtype = rng.choice((1, 1.5, 2, 2, 2.5, 3, 4, 6)), rng.choice(("float32", *FLOATS[:2]))
    case = replace(case, pad=0, pad_after=None, dilation=1, ceil=False)
    return replace(case, op="lp", order=order, dtype=dtype)


def _indices(rng: random.Random, case: Case) -> Case:
    return replace(case, op="max", mode="indices", dtype=rng.choice(("float32", *FLOATS, "uint8")))


_RULES: tuple[Callable[[random.Random, Case], Case], ...]
_RULES = (_integers, _integers, _integers, _gaps, _gaps, _floats, _clamps, _lp, _indices)


def mixed_cases(seed: int, count: int) -> list[Case]:
    """As sweep_cases, with types, rounding, gaps, clamps, Lp and indices."""
    rng = random.Random(seed)
    cases = []
    for number in range(count):
        name, dimensions = f"mixed-{number:03}", rng.choice((1, 2, 2, 2, 2, 3))
        kind = rng.choice(("tiles", "tiles", "filter", "small", "small", "large", "adaptive"))
        draw = _draw_array if kind in ("tiles", "filter") else _draw
        while not _fits(case := draw(rng, name, dimensions, kind), MIXED_ELEMENTS, MIXED_MOST_TAPS):
            pass
        case = _RULES[number % len(_RULES)](rng, case)
        exclude_pad = case.exclude_pad and case.op == "avg" and case.pad > 0
        cases.append(replace(case, exclude_pad=exclude_pad))
    return cases
