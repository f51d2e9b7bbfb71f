"""Each kernel that supports a row, against the one that poolkit chooses.

A row's `peers` are the other kernels, so a lost row is one where another is the better choice.
"""

import os
from collections.abc import Iterator, Sequence
from unittest import mock

from . import own
from .cases import Case
from .compare import timed_row
from .problem import Mode, Problem
from .results import Row
from .selection import Selection
from .tables import MODE_TITLES, Table, is_lost, number, worst_first
from .timing import Stopwatch, checked, race


def _plans(problem: Problem) -> dict[str, own.Plan]:
    """By what they run, the chosen one first. A kernel that cannot take the job changes nothing."""
    plans: dict[str, own.Plan] = {}
    for name in ("", *own.CURRENT.kernel_names()):
        with mock.patch.dict(os.environ, POOLKIT_KERNEL=name):
            plan = own.Plan(problem.case, problem.layout)
        if name in (kernel := plan.kernel(problem.mode)):
            plans.setdefault(kernel, plan)
    return plans


def _measure(problem: Problem, threads: int, rounds: int) -> Row:
    watches = {
        kernel: checked(problem, plan.contender(problem, threads, kernel))
        for kernel, plan in _plans(problem).items()
    }
    floor = Stopwatch(own.floor(problem, threads).run)
    race([*watches.values(), floor], [], rounds)
    (kernel, time), *others = ((kernel, watch.microseconds) for kernel, watch in watches.items())
    row = timed_row(problem, threads, kernel, time, floor.microseconds)
    row.peers = dict(others)
    return row


def _jobs(case: Case, selection: Selection) -> list[Mode]:
    """Training has two jobs. An average saves nothing, so its first is the forward one."""
    training = [Mode.saving] * case.is_extreme + [Mode.backward]
    if selection.mode == Mode.train.name:
        return training
    return selection.modes(Mode.forward, *[Mode.indices] * case.is_extreme, *training)


def rows(cases: Sequence[Case], selection: Selection, threads: int) -> Iterator[Row]:
    for case in filter(lambda case: selection.wants(case.name), cases):
        for layout in selection.layouts(case):
            for mode in _jobs(case, selection):
                yield _measure(Problem(case, layout, mode), threads, selection.rounds)


def _table(measured: Sequence[Row]) -> str:
    lines = []
    for row in measured:
        job = [row.name, row.layout, MODE_TITLES[row.mode]]
        others = sorted(row.peers.items(), key=lambda item: item[1])
        for kernel, time in [(row.kernel, row.poolkit), *others]:
            ratio = "chosen" if kernel == row.kernel else number(time / row.poolkit, "x")
            lines.append([*job, kernel, number(time), ratio, number(time / row.floor, "x")])
            job = [""] * len(job)
    header = ["Workload", "Channels", "Job", "Kernel", "Time", "Against chosen", "Over floor"]
    return Table(header, "<<<<>>>", lines).text()


def sections(measured: Sequence[Row]) -> Iterator[str]:
    yield f"Each kernel that supports a job, in microseconds\n{_table(measured)}"
    lost = worst_first(list(filter(is_lost, measured)))
    summary = f"Another kernel is over 5% faster on {len(lost)} of {len(measured)} jobs"
    yield f"{summary}\n{_table(lost)}" if lost else summary
