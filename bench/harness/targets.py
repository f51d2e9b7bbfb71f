"""Claims that the suites of rows do not cover, on one thread.

Readings are named GROUP/CASE for --only.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from . import BENCH, footprint, own, python_call, torch_layers
from .case_file import read_cases
from .cases import Case
from .problem import Mode, Problem
from .results import Reading
from .selection import Selection
from .timing import Stopwatch, checked, race

IMAGE = (1, 4, 1024, 1024)
TYPE_LIMITS = {"float16": 1.2, "bfloat16": 1.2, "float64": 2.5, "uint8": 0.5}
# Below this, scratch is a cache-sized buffer whatever the size of a plane.
SMALL_SCRATCH = 256 * 1024


def _centred(name: str, op: str, shape: tuple[int, ...], window: int) -> Case:
    return Case(name, op, shape, window, stride=1, pad=window // 2)


def _chosen(selection: Selection, group: str, cases: Sequence[Case]) -> Iterator[tuple[Case, str]]:
    for case in cases:
        if selection.wants(f"{group}/{case.name}"):
            for layout in selection.layouts(case):
                yield case, layout


def _ratio(claim: str, limit: float, base: Problem, other: Problem, rounds: int) -> Reading:
    plans = [own.Plan(p.case, p.layout) for p in (base, other)]
    watches = [
        checked(p, plan.contender(p, 1)) for p, plan in zip((base, other), plans, strict=True)
    ]
    race(watches, [], rounds)
    before, after = (watch.microseconds for watch in watches)
    subject = f"{base.case.name}, {base.layout}, {base.mode.name}"
    detail = f"{after:.0f} / {before:.0f} us, {plans[1].kernel(other.mode)}"
    return Reading(claim, subject, after / before, limit, "x", detail)


def _window_growth(
    selection: Selection,
    group: str,
    claim: str,
    limit: float,
    bases: list[Case],
    window: int,
    modes: Sequence[Mode] = (Mode.forward, Mode.train, Mode.backward),
) -> Iterator[Reading]:
    for case, layout in _chosen(selection, group, bases):
        wider = replace(case, window=window, pad=window // 2)
        for mode in selection.modes(*modes):
            problems = (Problem(each, layout, mode) for each in (case, wider))
            yield _ratio(claim, limit, *problems, selection.rounds)


def _windows(selection: Selection) -> Iterator[Reading]:
    cases = [_centred(op, op, IMAGE, 31) for op in ("max", "avg")]
    return _window_growth(selection, "window", "101x101 window against 31x31", 1.5, cases, 101)


def _padding(selection: Selection) -> Iterator[Reading]:
    """Every 127x127 window already holds the whole plane, so a larger one adds only padding."""
    cases = [_centred(op, op, (1, 32, 64, 64), 127) for op in ("max", "avg")]
    claim = "1001x1001 window against 127x127, on 64x64 planes"
    return _window_growth(selection, "padding", claim, 1.2, cases, 1001)


def _ties(selection: Selection) -> Iterator[Reading]:
    shapes = {"series": (1, 8, 20000), "image": (1, 8, 256, 256)}
    cases = [
        replace(_centred(f"{name}-{ties}", "max", shape, 15), ties=ties)
        for name, shape in shapes.items()
        for ties in ("all", "shared")
    ]
    claim = "tied gradients, window 61 against 15"
    return _window_growth(selection, "ties", claim, 4, cases, 61, [Mode.backward])


def _types(selection: Selection, workloads: list[Case]) -> Iterator[Reading]:
    cases = [*workloads, *(_centred(f"image-{op}", op, IMAGE, 31) for op in ("max", "avg"))]
    for dtype, limit in TYPE_LIMITS.items():
        for case, layout in _chosen(selection, dtype, cases):
            if dtype != "uint8" or case.op != "avg":
                problems = (
                    Problem(each, layout, Mode.forward)
                    for each in (case, replace(case, dtype=dtype))
                )
                yield _ratio(f"{dtype} against float32", limit, *problems, selection.rounds)
    for case, layout in _chosen(selection, "nan", cases):
        problems = (Problem(case, layout, Mode.forward, nan_share=share) for share in (0, 0.01))
        yield _ratio("1% NaN against none", 3, *problems, selection.rounds)


def _scaling(selection: Selection) -> Iterator[Reading]:
    """From 64 MB, which is past most caches, to 640 MB."""
    larger = {
        Case("batch", "max", (20, 64, 112, 112), 3, 2, 1): (200, 64, 112, 112),
        Case("image", "avg", (1, 4, 2000, 2000), 3, 2, 1): (1, 4, 5000, 8000),
    }
    for case, layout in _chosen(selection, "scaling", list(larger)):
        pair = (case, replace(case, shape=larger[case]))
        problems = (Problem(each, layout, Mode.forward) for each in pair)
        yield _ratio("ten times the data", 12, *problems, selection.rounds)


def _planning(selection: Selection, workloads: list[Case]) -> Iterator[Reading]:
    for case, layout in _chosen(selection, "plan", workloads):
        watch = Stopwatch(own.Plan(case, layout).create_again)
        race([watch], [], selection.rounds)
        yield Reading("creating a plan", f"{case.name}, {layout}", watch.microseconds, 50, " us")


def _scratch(selection: Selection, workloads: list[Case]) -> Iterator[Reading]:
    for case, layout in _chosen(selection, "scratch", workloads):
        size = own.Plan(case, layout).scratch_bytes
        channels = 1 if layout == "first" else case.channels
        plane = 4 * channels * math.prod(case.shape[2:][-2:])
        tensor = 4 * math.prod(case.shape)
        subject, detail = f"{case.name}, {layout}", f"{size} bytes"
        excess = max(0, size - SMALL_SCRATCH)
        claim = f"scratch per thread beyond {SMALL_SCRATCH // 1024} KiB"
        yield Reading(f"{claim}, in planes", subject, excess / plane, 4, "", detail)
        yield Reading(f"{claim}, against the input", subject, excess / tensor, 0.5, "x", detail)


def readings(selection: Selection) -> Iterator[Reading]:
    workloads = read_cases(BENCH / "workloads.tsv")
    yield from _windows(selection)
    yield from _padding(selection)
    yield from _ties(selection)
    if selection.modes(Mode.forward):
        yield from _types(selection, workloads)
        yield from _scaling(selection)
    yield from _planning(selection, workloads)
    yield from _scratch(selection, workloads)
    if selection.wants("python/call"):
        yield python_call.reading(selection.rounds)
    if selection.modes(Mode.train):
        for case, layout in _chosen(selection, "torch", torch_layers.cases(workloads)):
            yield torch_layers.reading(case, layout, selection.rounds)
    yield from footprint.readings(selection)
