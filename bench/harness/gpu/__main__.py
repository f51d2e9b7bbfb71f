"""Times the CUDA back end. `scripts/gpu-check bench -- ARGUMENTS` runs this."""

import argparse
import re
import sys
from pathlib import Path

from .. import BENCH, BenchError
from ..case_file import read_cases
from . import report

_DTYPES = ("float32", "float64", "float16", "bfloat16", "uint8")


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check bench --", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", type=Path, help="default: bench/workloads.tsv")
    add("--only", type=re.compile, metavar="REGEX", help="the rows whose names match")
    add("--dtype", choices=_DTYPES, default="float32", help="uint8 runs max and min forward")
    add("--layout", choices=("first", "last"), help="where the channels are; default: both")
    add("--mode", choices=("forward", "train"), help="default: both")
    add("--megabytes", type=float, default=256, help="the batch makes x this large (256)")
    add("--rounds", type=int, default=7, help="times are medians of this many (7)")
    add("--no-pytorch", action="store_true", help="check against PyTorch, but do not time it")
    add("--json", type=Path, metavar="PATH", help="also write the results there")
    add("--markdown", type=Path, metavar="JSON", help="only print such results as Markdown")
    return parser.parse_args()


def _run(options: argparse.Namespace) -> report.Results:
    import torch  # not needed to print a table

    from .measure import enlarged, measure

    if not torch.cuda.is_available():
        raise BenchError("PyTorch sees no GPU")
    torch.manual_seed(0)
    dtype = getattr(torch, options.dtype)
    floats = dtype.is_floating_point
    modes = ["forward", "train"] if floats else ["forward"]
    modes = [mode for mode in modes if options.mode in (None, mode)]
    chosen = [
        (enlarged(case, dtype, options.megabytes), layout)
        for path in options.workloads or [BENCH / "workloads.tsv"]
        for case in read_cases(path)
        if (not options.only or options.only.search(case.name)) and (floats or case.op != "avg")
        for layout in case.layouts
        if options.layout in (None, layout)
    ]
    if not chosen or not modes:
        raise BenchError("these options leave nothing to run")
    with_peer = floats and not options.no_pytorch
    results = report.Results(torch.cuda.get_device_name(), torch.__version__, options.dtype, [], [])
    for case, layout in chosen:
        try:
            results.rows.append(measure(case, layout, dtype, modes, options.rounds, with_peer))
        except (BenchError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            results.faults.append(f"{case.name}/{layout}: {cause}")
            if cause.startswith("CUDA error"):  # every later call would fail too
                break
    return results


def main() -> int:
    options = _arguments()
    results = report.load(options.markdown) if options.markdown else _run(options)
    if options.json:
        results.save(options.json)
    print(report.text(results, markdown=bool(options.markdown)))
    return bool(results.faults)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")
