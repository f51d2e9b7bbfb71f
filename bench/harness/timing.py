"""Best-of-rounds timing of interleaved contenders."""

import gc
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from . import BenchError
from .problem import Contender, Problem

# All in seconds.
BATCH = 0.001  # a sample is the mean of enough calls to take this long
WARMED_BELOW = 0.02  # a quicker call is repeated, as the first finds caches cold and threads asleep
WARMING = 0.01  # the most to spend on further calls that fill the last cache
SPENT_PER_ROUND = 0.03  # what a contender may take on average; a slower one sits rounds out
SLOW_CALL = 0.25
LONGEST_SPIN = 5

# The last cache takes several passes to fill, which the first contender of a round would pay for.
WARMING_CALLS = 12

STATE_FIELD, CORE_FIELD = 0, 36


def _other_threads() -> list[int]:
    threads = map(int, os.listdir("/proc/self/task"))
    return [thread for thread in threads if thread != threading.get_native_id()]


def _status(thread: int) -> list[str]:
    """The fields that follow the thread's name; see proc_pid_stat(5)."""
    return Path(f"/proc/self/task/{thread}/stat").read_text().rpartition(")")[2].split()


def _others_running() -> bool:
    for thread in _other_threads():
        with suppress(OSError):  # the thread may have just ended
            if _status(thread)[STATE_FIELD] == "R":
                return True
    return False


@contextmanager
def _own_core() -> Iterator[None]:
    """Linux may wake a worker on its waker's core, and leave it there for longer than a sample."""
    cores = os.sched_getaffinity(0)
    core = {int(_status(threading.get_native_id())[CORE_FIELD])}
    for thread in _other_threads():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread, cores - core or cores)
    os.sched_setaffinity(0, core)
    try:
        yield
    finally:
        for thread in (0, *_other_threads()):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread, cores)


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

    def _batches(self) -> int:
        if self.best >= WARMED_BELOW:
            return 1
        warming_calls = min(WARMING_CALLS, WARMING / self.best)
        return 1 + max(1, int(warming_calls / self._batch()))

    def sample(self) -> None:
        _wait_for_idle_threads()
        start = time.perf_counter()
        with _own_core():
            for _ in range(self._batches()):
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
            f"{contender.name} is wrong on {case.name}, {case.layer} of {case.dtype} "
            f"{case.shape_text}, channels {problem.layout}, {problem.mode.name}: {fault}"
        )
    return watch
