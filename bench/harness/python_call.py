"""What the Python package adds to a call."""

import timeit

from . import own, package
from .cases import Case
from .problem import Contender, Mode, Problem
from .results import Reading
from .timing import checked, race


def reading(rounds: int) -> Reading:
    poolkit = package.load()
    poolkit.set_num_threads(1)
    case = Case("tiny", "max", (1, 1, 4, 4), window=2, stride=2)
    problem = Problem(case, "first", Mode.forward)
    names = {
        "layer": poolkit.Layer(case.layer),
        "x": problem.x.reshape(case.shape),
        "y": problem.y.reshape(problem.y_shape),
    }
    from_python = Contender("poolkit", timeit.Timer("layer(x, out=y)", globals=names).timeit)
    from_c = own.Plan(case, "first").contender(problem, 1)
    watches = [checked(problem, contender) for contender in (from_python, from_c)]
    race(watches, [], rounds)
    python, c = (watch.microseconds for watch in watches)
    detail = f"{python:.2f} - {c:.2f} us"
    return Reading("a Python call beyond a C call", "4x4, out=", python - c, 2, " us", detail)
