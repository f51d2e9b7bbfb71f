"""The Python package, built from this checkout."""

import functools
import importlib
import shutil
import subprocess
import sys
from types import ModuleType

from . import BUILD, ROOT, BenchError


@functools.cache
def load() -> ModuleType:
    """Lays the package out as its wheel does, reusing the objects that bench/run compiled."""
    command = ["cmake", "--build", BUILD, "--target", "poolkit_python"]
    build = subprocess.run(command, capture_output=True, text=True)
    if build.returncode:
        raise BenchError(f"the Python extension does not build:\n{build.stdout}{build.stderr}")
    package = BUILD / "site" / "poolkit"
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(ROOT / "python" / "poolkit", package)
    shutil.copy(BUILD / "poolkit" / "python" / "_core.abi3.so", package)
    sys.path.insert(0, str(package.parent))
    return importlib.import_module("poolkit")
