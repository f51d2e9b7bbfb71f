"""How many threads a call may use."""

import numpy as np

from poolkit import _core
from poolkit._core import Error

_LARGEST_C_INT = 2**31 - 1


def set_num_threads(count: int | None) -> None:
    """Lets each later call, from any thread, use at most `count` threads.

    None restores the default, which is what OpenMP offers (see `OMP_NUM_THREADS`). Results do not
    depend on the count. Dask tasks and forked processes always use one thread.
    """
    if count is not None and not (isinstance(count, int | np.integer) and count >= 1):
        raise Error(f"the thread count is {count!r}; it must be a positive integer or None")
    _core.set_threads(0 if count is None else min(int(count), _LARGEST_C_INT))


def get_num_threads() -> int:
    """The most threads that a call may use."""
    return _core.get_threads()
