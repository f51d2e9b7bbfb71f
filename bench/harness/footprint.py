"""The default library's size, and the time of its clean build."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from . import ROOT, BenchError
from .results import Reading
from .selection import Selection


def _clean_build(source: Path) -> tuple[float, float]:
    """The seconds that it takes, and the shared library's megabytes."""
    environment = {**os.environ, "CCACHE_DISABLE": "1"}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        for command in (
            ["cmake", "-G", "Ninja", "-S", source, "-B", folder],
            ["cmake", "--build", folder, "--target", "poolkit_shared"],
        ):
            step = subprocess.run(command, env=environment, capture_output=True, text=True)
            if step.returncode:
                raise BenchError(f"{source} does not build:\n{step.stdout}{step.stderr}")
        return time.perf_counter() - start, Path(folder, "src/libpoolkit.so").stat().st_size / 1e6


def readings(selection: Selection) -> Iterator[Reading]:
    if not selection.wants("library/default"):
        return
    seconds, megabytes = _clean_build(ROOT)
    detail = f"built in {seconds:.0f} s"
    yield Reading("the shared library's size", "default", megabytes, 6.5, " MB", detail)
    if selection.baseline:
        before, _ = _clean_build(selection.baseline)
        claim, detail = "a clean build against the baseline's", f"{seconds:.0f} / {before:.0f} s"
        yield Reading(claim, "default", seconds / before, 1, "x", detail)
