"""Checks one case in one layout, then times it."""

import math
import statistics
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch

from .. import BenchError
from ..cases import Case
from . import pytorch
from .plan import Plan
from .report import Row, Timing

Call = Callable[[], object]
_BURST_MS = 1.0


def _queue(call: Call, count: int) -> Callable[[], float]:
    """Queues a burst, and returns what reads its milliseconds a call once it has run."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    if count > 1:
        call()  # writes back what the previous contender left in L2
    start.record()
    for _ in range(count):
        call()
    end.record()
    return lambda: start.elapsed_time(end) / count


def _medians(calls: dict[str, Call], rounds: int) -> dict[str, float]:
    """Nothing waits within a series, so the GPU is kept busy and the host's time does not count."""

    def series(counts: dict[str, int], rounds: int) -> dict[str, float]:
        queued = [
            {name: _queue(calls[name], counts[name]) for name in calls} for _ in range(rounds)
        ]
        torch.cuda.synchronize()
        return {name: statistics.median(each[name]() for each in queued) for name in calls}

    once = dict.fromkeys(calls, 1)
    series(once, 1)  # loads the kernels, and fills PyTorch's allocator
    return series({n: math.ceil(_BURST_MS / ms) for n, ms in series(once, 1).items()}, rounds)


def enlarged(case: Case, dtype: torch.dtype, megabytes: float) -> Case:
    sample = math.prod(case.shape[1:]) * dtype.itemsize
    return replace(case, shape=(math.ceil(megabytes * 2**20 / sample), *case.shape[1:]))


def measure(
    case: Case, layout: str, dtype: torch.dtype, modes: list[str], rounds: int, with_peer: bool
) -> Row:
    x = pytorch.random_input(case.shape, layout, dtype)
    plan = Plan(case.layer, x)
    y, dx = plan.new_output(), torch.empty_like(x)
    dy = torch.randn_like(y) if "train" in modes else None

    def train() -> None:
        plan.forward_saving(x, y)
        plan.backward(x, dy, dx)

    calls: dict[str, Call] = {"copy": partial(dx.copy_, x)}
    for mode in modes:
        calls[mode] = train if mode == "train" else partial(plan.forward, x, y)
        pytorch.spoiled(y), pytorch.spoiled(dx)
        calls[mode]()
        if fault := pytorch.fault(case, x, y, dy if mode == "train" else None, dx):
            raise BenchError(f"{mode}: {fault} ({plan.kernel}; backward {plan.backward_kernel})")
        for way, layer in enumerate(pytorch.layers(case) if with_peer else ()):
            step = partial(pytorch.train, layer, x, dy) if mode == "train" else partial(layer, x)
            calls[f"peer {mode} {way}"] = step
    if "train" in modes:
        calls["backward"] = partial(plan.backward, x, dy, dx)
    ms = _medians(calls, rounds)

    copy_rate = 2 * x.nbytes / ms["copy"]
    passes = x.nbytes + y.nbytes
    moved = {"forward": passes, "backward": passes + plan.saved.nbytes}
    moved["train"] = moved["forward"] + moved["backward"]
    timings = {}
    for mode in filter(ms.__contains__, moved):
        peer = min((ms[name] for name in ms if name.startswith(f"peer {mode}")), default=None)
        timings[mode] = Timing(ms[mode], moved[mode] / ms[mode] / copy_rate, peer)
    return Row(
        name=case.name,
        layout=layout,
        layer=case.layer,
        shape=case.shape_text,
        kernel=plan.kernel,
        backward_kernel=plan.backward_kernel,
        has_bandwidth_target=case.bins == 1 or (0 < case.window <= 3 and case.dimensions <= 2),
        copy_gb_per_s=copy_rate / 1e6,
        timings=timings,
    )
