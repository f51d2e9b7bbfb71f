"""poolkit, the floor and the peers on the same problems."""

from collections.abc import Iterator, Sequence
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


def measure(problem: Problem, threads: int, peers: Sequence[ModuleType], rounds: int) -> Row:
    case = problem.case
    plan = own.Plan(case, problem.layout)
    poolkit = checked(problem, plan.contender(problem, threads))
    floor = Stopwatch(own.floor(problem, threads).run)
    rivals, wrong = [], {}
    for peer in peers:
        for contender in peer.contenders(problem, threads):
            watch, fault = first_call(problem, contender, peer_op(case))
            if fault:
                wrong[contender.name] = fault
            else:
                rivals.append((contender.name, watch))

    race([poolkit, floor], [watch for _, watch in rivals], rounds)
    times: dict[str, float] = {}
    for name, watch in rivals:
        times[name] = min(watch.microseconds, times.get(name, float("inf")))
    return Row(
        name=case.name,
        layer=case.layer,
        shape=case.shape_text,
        layout=problem.layout,
        mode=problem.mode.name,
        threads=threads,
        kernel=plan.kernel(problem.mode),
        poolkit=poolkit.microseconds,
        floor=floor.microseconds,
        peers=times,
        wrong=wrong,
    )


def measure_undisturbed(
    problem: Problem, threads: int, peers: Sequence[ModuleType], rounds: int
) -> Row:
    """Measures again if other work took a core, which stalls threaded contenders unequally."""
    if threads == 1:
        return measure(problem, threads, peers, rounds)
    alone = Stopwatch(own.floor(problem, 1).run)
    alone.sample()
    for _ in range(ATTEMPTS):
        row = measure(problem, threads, peers, rounds)
        if row.floor < 2 * alone.microseconds + STALL:
            return row
    raise BenchError(
        f"{threads} threads stall on {problem.case.name}: the floor takes {row.floor:.0f} us, "
        f"and {alone.microseconds:.0f} us on one. Is the machine idle?"
    )


def compare(
    cases: Sequence[Case], selection: Selection, threads: Sequence[int], peers: Sequence[ModuleType]
) -> Iterator[Row]:
    for case in filter(lambda case: selection.wants(case.name), cases):
        for layout in selection.layouts(case):
            for mode in selection.modes(Mode.forward, Mode.train):
                problem = Problem(case, layout, mode)
                for count in threads:
                    yield measure_undisturbed(problem, count, peers, selection.rounds)


def tiny_call(peers: Sequence[ModuleType], rounds: int) -> dict[str, float]:
    """What a call costs each contender when there is next to nothing to compute."""
    case = Case("tiny", "max", (1, 1, 1, 5), window=5, pad=2)
    row = measure(Problem(case, "first", Mode.forward), 1, peers, rounds)
    return {"poolkit": row.poolkit, **row.peers}
