"""poolkit, the floor and the peers on the same problems."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType

from . import BenchError, own
from .cases import Case
from .peers import peer_op
from .problem import Mode, Problem
from .results import Row
from .selection import Selection
from .timing import Stopwatch, checked, first_call, race

# A threaded floor this many microseconds behind twice the plain one was waiting for a core.
STALL = 200
ATTEMPTS = 4


@dataclass(frozen=True)
class Rivals:
    peers: Sequence[ModuleType]
    baseline: own.Library | None = None


def timed_row(problem: Problem, threads: int, kernel: str, own_time: float, floor: float) -> Row:
    case = problem.case
    return Row(
        name=case.name,
        layer=case.layer,
        dtype=case.dtype,
        shape=case.shape_text,
        kind=case.kind,
        layout=problem.layout,
        mode=problem.mode.name,
        threads=threads,
        kernel=kernel,
        poolkit=own_time,
        floor=floor,
    )


def measure(problem: Problem, threads: int, rivals: Rivals, rounds: int) -> Row:
    case = problem.case
    plan = own.Plan(case, problem.layout)
    poolkit = checked(problem, plan.contender(problem, threads))
    floor = Stopwatch(own.floor(problem, threads).run)
    peers, baselines, wrong = [], [], {}
    if rivals.baseline and not case.is_recent:
        old_plan = own.Plan(case, problem.layout, rivals.baseline)
        watch, fault = first_call(problem, old_plan.contender(problem, threads), case.op)
        if fault:
            wrong["The baseline"] = fault
        else:
            baselines.append(watch)
    for peer in rivals.peers:
        if case.peer not in ("", peer.NAME):
            continue
        for contender in peer.contenders(problem, threads):
            watch, fault = first_call(problem, contender, peer_op(case))
            if fault:
                wrong[contender.name] = fault
            else:
                peers.append((contender.name, watch))

    race([poolkit, *baselines, floor], [watch for _, watch in peers], rounds)
    kernel = plan.kernel(problem.mode)
    row = timed_row(problem, threads, kernel, poolkit.microseconds, floor.microseconds)
    for name, watch in peers:
        row.peers[name] = min(watch.microseconds, row.peers.get(name, float("inf")))
    row.wrong = wrong
    row.baseline = baselines[0].microseconds if baselines else None
    return row


def measure_undisturbed(problem: Problem, threads: int, rivals: Rivals, rounds: int) -> Row:
    """Measures again if other work took a core, which stalls threaded contenders unequally."""
    if threads == 1:
        return measure(problem, threads, rivals, rounds)
    alone = Stopwatch(own.floor(problem, 1).run)
    alone.sample()
    for _ in range(ATTEMPTS):
        row = measure(problem, threads, rivals, rounds)
        if row.floor < 2 * alone.microseconds + STALL:
            return row
    raise BenchError(
        f"{threads} threads stall on {problem.case.name}: the floor takes {row.floor:.0f} us, "
        f"and {alone.microseconds:.0f} us on one. Is the machine idle?"
    )


def _modes(case: Case) -> list[Mode]:
    if case.mode:
        return [Mode[case.mode]]
    has_gradient = case.is_float and not case.has_gaps and not case.clamp
    return [Mode.forward, Mode.train] if has_gradient else [Mode.forward]


def compare(
    cases: Sequence[Case], selection: Selection, threads: Sequence[int], rivals: Rivals
) -> Iterator[Row]:
    for case in filter(lambda case: selection.wants(case.name), cases):
        for layout in selection.layouts(case):
            for mode in selection.modes(*_modes(case)):
                problem = Problem(case, layout, mode)
                for count in threads:
                    yield measure_undisturbed(problem, count, rivals, selection.rounds)


def tiny_call(peers: Sequence[ModuleType], rounds: int) -> dict[str, float]:
    """What a call costs each contender when there is next to nothing to compute."""
    case = Case("tiny", "max", (1, 1, 1, 5), window=5, pad=2)
    row = measure(Problem(case, "first", Mode.forward), 1, Rivals(peers), rounds)
    return {"poolkit": row.poolkit, **row.peers}
