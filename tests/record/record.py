#!/usr/bin/env python3
"""Runs the real frameworks, each in its pinned environment, and rewrites tests/cases/recorded."""

import argparse
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ENVIRONMENTS = {
    "bigdl": "bigdl",
    "flax": "flax",
    "keras": "keras",
    "megengine": "megengine",
    "onnx": "onnxruntime",
    "paddle": "paddle",
    "tensorflow": "keras",
    "tfjs": "tfjs",
    "tfjs_wasm": "tfjs",
    "tflite": "litert",
    "torch": "torch-newest",
}


def record(dialect: str) -> bool:
    """The frameworks chatter on stderr, so it is shown only after a failure."""
    script = HERE.parents[1] / "scripts" / "environment"
    environment = subprocess.run([script, ENVIRONMENTS[dialect]], stdout=subprocess.PIPE, text=True)
    if environment.returncode != 0:
        return False
    python = Path(environment.stdout.strip()) / "bin" / "python"
    recorder = subprocess.run([python, HERE / f"from_{dialect}.py"], stderr=subprocess.PIPE)
    if recorder.returncode != 0:
        sys.stderr.buffer.write(recorder.stderr[-4000:])
    return recorder.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dialects", nargs="*", help=f"{', '.join(ENVIRONMENTS)}; default: all")
    dialects = parser.parse_args().dialects or list(ENVIRONMENTS)
    if unknown := [dialect for dialect in dialects if dialect not in ENVIRONMENTS]:
        parser.error(f"there is no recorder for {', '.join(unknown)}")
    if failed := [dialect for dialect in dialects if not record(dialect)]:
        sys.exit(f"could not record {', '.join(failed)}")


if __name__ == "__main__":
    main()
