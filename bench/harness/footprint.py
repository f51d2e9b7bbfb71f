"""What each instruction set adds to the library's size and to its build."""

import json
import os
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import BUILD, BenchError
from .results import Reading
from .selection import Selection
from .tables import grouped

JOBS = 2


def _compile_commands() -> dict[str, list[list[str]]]:
    """The commands of each instruction set, which its targets' names tell."""
    entries = json.loads(subprocess.check_output(["ninja", "-C", BUILD, "-t", "compdb"]))
    kernels = [entry for entry in entries if "-DPK_SIMD_HEADER=" in entry["command"]]
    if not kernels:
        raise BenchError("no command of the build defines PK_SIMD_HEADER")
    by_isa = grouped(kernels, lambda entry: re.search(r"/poolkit_([^_.]+)", entry["output"])[1])
    return {isa: [shlex.split(e["command"]) for e in group] for isa, group in by_isa.items()}


def _compile(command: list[str], output: Path) -> None:
    """Compiles afresh, and leaves the build's own files alone."""
    redirected = list(command)
    redirected[command.index("-o") + 1] = str(output)
    redirected[command.index("-MF") + 1] = str(output.with_suffix(".d"))
    subprocess.run(redirected, cwd=BUILD, env={**os.environ, "CCACHE_DISABLE": "1"}, check=True)


def _measure(isa: str, commands: list[list[str]], folder: Path) -> Iterator[Reading]:
    objects = [folder / f"{number}.o" for number in range(len(commands))]
    start = time.perf_counter()
    with ThreadPoolExecutor(JOBS) as pool:
        list(pool.map(_compile, commands, objects))
    seconds = time.perf_counter() - start
    yield Reading(f"building an instruction set on {JOBS} cores", isa, seconds, 90, " s")

    merged = folder / "merged.o"
    subprocess.run(["ld", "-r", "-o", merged, *objects], check=True)
    sections = subprocess.check_output(["size", merged], text=True).splitlines()[1].split()
    megabytes = (int(sections[0]) + int(sections[1])) / 1e6
    yield Reading("an instruction set's code and data", isa, megabytes, 1.5, " MB")


def readings(selection: Selection) -> Iterator[Reading]:
    for isa, commands in _compile_commands().items():
        if selection.wants(f"isa/{isa}"):
            with tempfile.TemporaryDirectory() as folder:
                yield from _measure(isa, commands, Path(folder))
