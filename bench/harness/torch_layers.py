"""Training through poolkit.torch against PyTorch's modules, with Python and autograd counted."""

import copy
import importlib
from collections.abc import Sequence
from dataclasses import replace

from . import package
from .cases import Case
from .problem import Mode, Problem
from .results import Reading
from .timing import checked, race

# Where the Python around a call counts most, and Lp, which no workload has.
OTHERS = (
    Case("small-max", "max", (1, 16, 8, 8), 2, 2),
    Case("small-avg", "avg", (1, 16, 8, 8), 2, 2),
    Case("small-overlapping", "max", (2, 32, 14, 14), 3, 2, 1),
    Case("small-head", "avg", (1, 512, 7, 7), bins=1),
    Case("small-global-max", "max", (1, 512, 7, 7), bins=1),
    Case("small-series", "max", (4, 32, 100), 2, 2),
    *(Case(f"lp{order}", "lp", (4, 64, 56, 56), 2, 2, order=order) for order in (1, 2, 2.5, 3, 4)),
    Case("lp3-global", "lp", (4, 64, 56, 56), 56, 56, order=3),
    Case("lp3-small", "lp", (1, 16, 8, 8), 2, 2, order=3),
)


def cases(workloads: Sequence[Case]) -> list[Case]:
    return [case for case in (*workloads, *OTHERS) if case.is_in_torch]


def _options(case: Case) -> dict[str, object]:
    if case.bins:
        return {"output_size": case.bins}
    options = {"kernel_size": case.window, "stride": case.stride, "ceil_mode": case.ceil}
    own_options = {
        "lp": {"norm_type": case.order},
        "max": {"padding": case.pad, "dilation": case.dilation},
        "avg": {"padding": case.pad, "count_include_pad": not case.exclude_pad},
    }
    return options | own_options[case.op]


def reading(case: Case, layout: str, rounds: int) -> Reading:
    import torch  # slow to import

    from .peers.pytorch import with_autograd

    package.load()
    torch.set_num_threads(1)
    name = case.layer.removeprefix("torch.").partition("(")[0]
    original = getattr(torch.nn, name)(**_options(case))
    accelerated = importlib.import_module("poolkit.torch").accelerate(copy.deepcopy(original))
    problem = Problem(case, layout, Mode.train)
    watches = [
        checked(problem, replace(with_autograd(problem, module), name=title))
        for title, module in (("poolkit.torch", accelerated), ("PyTorch", original))
    ]
    race(watches, [], rounds)
    ours, theirs = (watch.microseconds for watch in watches)
    claim = "speed of training through poolkit.torch, over PyTorch's"
    detail = f"{theirs:.0f} / {ours:.0f} us"
    return Reading(claim, f"{case.name}, {layout}", theirs / ours, 0.97, "x", detail, at_least=True)
