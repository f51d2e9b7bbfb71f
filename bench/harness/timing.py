"""Best-of-rounds timing of interleaved contenders."""

import gc
import math
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from . import BenchError
from .problem import Contender, Problem

# All in seconds.
BATCH = 0.001  # a sample is the mean of enough calls to take this long
WARMED_BELOW = 0.02  # a quicker call gets an untimed batch first, for caches and threads
SPENT_PER_ROUND = 0.03  # what a contender may take on average; a slower one sits rounds out
SLOW_CALL = 0.25
LONGEST_SPIN = 0.5


def _others_running() -> bool:
    this_thread = str(threading.get_native_id())
    for task in Path("/proc/self/task").iterdir():
        try:
            if (
                task.name != this_thread
                and (task / "stat").read_text().rpartition(")")[2][1] == "R"
            ):
                return True
        except OSError:
            continue  # the thread has just ended
    return False


def _wait_for_idle_threads() -> None:
    """A runtime's threads spin after its last call, and would take cores from the next one."""
    deadline = time.perf_counter() + LONGEST_SPIN
    while _others_running():
        if time.perf_counter() > deadline:
            raise BenchError(f"an idle thread still spins after {LONGEST_SPIN} s")


class Stopwatch:
    """The best time of one call so far. Making one makes the first call."""

    def __init__(self, run: Callable[[int], object]) -> None:
        self._run = run
        self.samples = 0
        self._spent = 0.0
        _wait_for_idle_threads()
        self.best = self._time(1)

    @property
    def microseconds(self) -> float:
        return self.best * 1e6

    def _time(self, calls: int) -> float:
        gc.disable()
        start = time.perf_counter()
        self._run(calls)
        elapsed = time.perf_counter() - start
        gc.enable()
        return elapsed / calls

    def _batch(self) -> int:
        return math.ceil(BATCH / self.best)

    def sample(self) -> None:
        _wait_for_idle_threads()
        start = time.perf_counter()
        if self.best < WARMED_BELOW:
            self.best = min(self.best, self._time(self._batch()))
        self.best = min(self.best, self._time(self._batch()))
        self.samples += 1
        self._spent += time.perf_counter() - start

    def wants_sample(self, rounds: int, decisive: bool) -> bool:
        """Only a decisive time enters a ratio; the others merely have to be seen to lose."""
        if self.best > SLOW_CALL:
            return decisive and self.samples < max(1, rounds // 10)
        if decisive:
            return self.samples < 3 or self._spent < SPENT_PER_ROUND * rounds
        return self.samples < 1 or self._spent < BATCH * 2 * rounds


def race(own: Sequence[Stopwatch], peers: Sequence[Stopwatch], rounds: int) -> None:
    """Samples each in turn. Peers far behind the fastest of them get few samples."""
    for _ in range(rounds):
        for watch in (*own, *peers):
            decisive = watch in own or watch.best < 2 * min(peer.best for peer in peers)
            if watch.wants_sample(rounds, decisive):
                watch.sample()


def first_call(problem: Problem, contender: Contender, op: str) -> tuple[Stopwatch, str | None]:
    """Calls the contender once, and says what is wrong with its outputs."""
    problem.spoil_outputs()
    watch = Stopwatch(contender.run)
    return watch, problem.fault(contender, op)


def checked(problem: Problem, contender: Contender) -> Stopwatch:
    """For poolkit, whose wrong answer ends the run."""
    case = problem.case
    watch, fault = first_call(problem, contender, case.op)
    if fault:
        raise BenchError(
            f"poolkit is wrong on {case.name}, {case.layer} of {problem.dtype} {case.shape_text}, "
            f"channels {problem.layout}, {problem.mode.name}: {fault}"
        )
    return watch
