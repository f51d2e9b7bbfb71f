"""Exact, fast pooling: each framework's numbers from one engine.

`Layer` runs a framework's own layer. `max_pool` and its siblings take neutral arguments.
`poolkit.torch` speeds up PyTorch models, and `poolkit.xarray` pools labelled arrays. Each is
imported on first use.
"""

import importlib
from typing import TYPE_CHECKING

from poolkit import _core
from poolkit._core import Error
from poolkit._functions import (
    adaptive_avg_pool,
    adaptive_lp_pool,
    adaptive_max_pool,
    adaptive_min_pool,
    adaptive_mode_pool,
    adaptive_sum_pool,
    avg_pool,
    global_avg_pool,
    global_lp_pool,
    global_max_pool,
    global_min_pool,
    global_mode_pool,
    global_sum_pool,
    lp_pool,
    max_pool,
    max_unpool,
    min_pool,
    mode_pool,
    sum_pool,
)
from poolkit._layer import Layer
from poolkit._layer import _load_layer as _load_layer
from poolkit._pyramid import pyramid
from poolkit._report import Report
from poolkit._scan import scan
from poolkit._threads import get_num_threads, set_num_threads

__version__: str = _core.version

__all__ = [
    "Error",
    "Layer",
    "Report",
    "adaptive_avg_pool",
    "adaptive_lp_pool",
    "adaptive_max_pool",
    "adaptive_min_pool",
    "adaptive_mode_pool",
    "adaptive_sum_pool",
    "avg_pool",
    "get_num_threads",
    "global_avg_pool",
    "global_lp_pool",
    "global_max_pool",
    "global_min_pool",
    "global_mode_pool",
    "global_sum_pool",
    "lp_pool",
    "max_pool",
    "max_unpool",
    "min_pool",
    "mode_pool",
    "pyramid",
    "scan",
    "set_num_threads",
    "sum_pool",
]

if not TYPE_CHECKING:  # type checkers would take it to mean that every name exists

    def __getattr__(name: str) -> object:
        if name in ("torch", "xarray"):
            return importlib.import_module(f"poolkit.{name}")
        raise AttributeError(f"module 'poolkit' has no attribute {name!r}")
