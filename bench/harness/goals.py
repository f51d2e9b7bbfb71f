"""The speed targets that a suite's rows are held to."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import geometric_mean

import numpy as np

from .cases import Case
from .results import Reading, Row
from .tables import grouped, is_lost, threads_title, worst_first

LARGE_INPUT = 1e6  # bytes
NAMES_SHOWN = 6
# The most time that a mode may take, in the geometric mean, against 0.1.0 as the baseline.
GAINS = {"forward": 0.9, "train": 0.85}


def _names(rows: Sequence[Row]) -> str:
    names = [f"{row.name} ({row.layout})" for row in rows[:NAMES_SHOWN]]
    return ", ".join(names + ["..."] * (len(rows) > NAMES_SHOWN))


def _farthest(subject: str, rows: Sequence[Row], limit: float) -> Iterator[Reading]:
    if rows:
        ordered = sorted(rows, key=lambda row: -row.over_floor)
        above = [row for row in ordered if row.over_floor > limit]
        detail = f"{len(above)} of {len(rows)} above: {_names(above)}" if above else ""
        yield Reading("over floor, at worst", subject, ordered[0].over_floor, limit, "x", detail)


def _none_lost(subject: str, rows: Sequence[Row]) -> Iterator[Reading]:
    if raced := [row for row in rows if row.peers]:
        lost = worst_first(list(filter(is_lost, raced)))
        yield Reading(f"rows lost of {len(raced)}", subject, len(lost), 0, "", _names(lost))


def _is_large_and_disjoint(case: Case) -> bool:
    size = math.prod(case.shape) * np.dtype(case.dtype).itemsize
    return size > LARGE_INPUT and case.stride >= case.window


def _recent(rows: Sequence[Row], cases: Sequence[Case]) -> Iterator[Reading]:
    names = {case.name for case in cases if case.mask == "sequences"}
    yield from _farthest(
        "padded sequences", [r for r in rows if r.name in names and r.mode == "forward"], 2
    )
    yield from _none_lost("mode, masks and least counts", rows)
    if speedups := [row.peers["SciPy"] / row.poolkit for row in rows if "SciPy" in row.peers]:
        yield Reading(
            "speed-up over SciPy, at worst", "mode", min(speedups), 10, "x", at_least=True
        )


def _field(rows: Sequence[Row], cases: Sequence[Case]) -> Iterator[Reading]:
    recent = {case.name for case in cases if case.is_recent}
    yield from _recent([row for row in rows if row.name in recent], cases)
    if not (rows := [row for row in rows if row.name not in recent]):
        return
    mean = geometric_mean(row.over_floor for row in rows)
    yield Reading("over floor, geometric mean", "other rows", mean, 1.8, "x")
    yield from _farthest("other rows", rows, 6)
    names = {case.name for case in cases if _is_large_and_disjoint(case)}
    disjoint = [row for row in rows if row.name in names]
    yield from _farthest("non-overlapping, over 1 MB", disjoint, 1.5)
    if speedups := [row.speedup for row in rows if row.peers]:
        mean = geometric_mean(speedups)
        yield Reading("speed-up, geometric mean", "other rows", mean, 2.5, "x", at_least=True)
    yield from _none_lost("other rows", rows)


def _models(rows: Sequence[Row]) -> Iterator[Reading]:
    for (mode, threads), group in sorted(grouped(rows, lambda r: (r.mode, r.threads)).items()):
        subject = f"{mode}, {threads_title(threads)}"
        if mode == "forward":
            yield from _none_lost(subject, group)
        elif threads == 1:
            yield from _farthest(subject, group, 10)
        if threads == 1 and (ratios := [r.poolkit / r.baseline for r in group if r.baseline]):
            mean = geometric_mean(ratios)
            yield Reading("time against the baseline's", subject, mean, GAINS[mode], "x")


def _sweep(rows: Sequence[Row]) -> Iterator[Reading]:
    if raced := worst_first([row for row in rows if row.peers]):
        lost, worst = sum(map(is_lost, raced)), raced[0]
        detail = f"{lost} of {len(raced)}"
        if before := [replace(row, poolkit=row.baseline) for row in raced if row.baseline]:
            detail += f"; the baseline loses {sum(map(is_lost, before))} of {len(before)}"
        yield Reading("rows lost", "all", 100 * lost / len(raced), 3, "%", detail)
        detail = _names([worst])
        yield Reading("speed-up, at worst", "all", worst.speedup, 0.7, "x", detail, at_least=True)


def goals(suite: str, rows: Sequence[Row], cases: Sequence[Case]) -> list[Reading]:
    if rows and suite == "field":
        return list(_field(rows, cases))
    if suite in ("workloads", "more-models"):
        return list(_models(rows))
    return list(_sweep(rows)) if suite in ("sweep", "mixed-sweep") else []
