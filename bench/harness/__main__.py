"""The command line of bench/run."""

import argparse
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from . import BENCH, ROOT, BenchError, machine, peers, report, tables, targets
from .cases import read_cases
from .compare import compare, tiny_call
from .problem import Mode
from .results import Reading, Results, Row, default_path, load
from .selection import Selection
from .sweep import sweep_cases

SUITES = ("workloads", "more-models", "sweep", "targets")
ROUNDS, FEW_ROUNDS = 6, 3
SWEEP_SEED, SWEEP_CASES, SWEEP_ROWS_SHOWN = 1, 200, 40
STEPS = """steps:
  workloads    layers of well-known models, from bench/workloads.tsv (the default)
  more-models  a like mix from other models, from bench/more-models.tsv
  sweep        seeded odd shapes, worst first
  targets      claims about poolkit alone; --only matches GROUP/CASE, and the groups are window,
               padding, float16, bfloat16, float64, uint8, nan, scaling, plan, scratch, python, isa
  FILE.tsv     your own rows, with the columns of bench/workloads.tsv
  report       writes the last complete results into docs/performance.md, .tsv and .svg
  all          the four suites, then the report"""

T = TypeVar("T", Row, Reading)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _threads(text: str) -> int:
    return machine.cores() if text == "all" else _positive(text)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Times poolkit against the memory floor and its peers.",
        epilog=STEPS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("steps", nargs="*", default=["workloads"], metavar="STEP")
    add("--only", type=_pattern, metavar="REGEX", help="only rows whose name holds a match")
    add("--layout", choices=("first", "last"), help="only channels first, or last")
    add("--mode", choices=[mode.name for mode in Mode], help="backward is for targets alone")
    add("--threads", type=_threads, metavar="N|all", help="default: 1 and all (sweep, targets: 1)")
    add(
        "--rounds",
        type=_positive,
        metavar="N",
        help=f"default: {ROUNDS} (sweep, targets: {FEW_ROUNDS})",
    )
    add("--seed", type=int, metavar="N", help=f"of the sweep; default: {SWEEP_SEED}")
    add("--count", type=_positive, metavar="N", help=f"of the sweep; default: {SWEEP_CASES}")
    add("--no-peers", action="store_true", help="time only poolkit and the floor")
    add("--beside", type=Path, metavar="JSON", help="--no-peers, beside an earlier run's times")
    add("--json", type=Path, metavar="FILE", help="default: under build/bench/results")
    arguments = parser.parse_intermixed_args()
    arguments.steps = [
        each
        for step in arguments.steps
        for each in ((*SUITES, "report") if step == "all" else [step])
    ]
    for step in arguments.steps:
        if step not in (*SUITES, "report") and not step.endswith(".tsv"):
            parser.error(f"there is no step named {step!r}; see --help")
    if arguments.json and len(arguments.steps) > 1:
        parser.error("--json takes the results of one suite")
    if "targets" in arguments.steps and arguments.threads not in (None, 1):
        parser.error("the targets suite runs on one thread")
    arguments.no_peers |= arguments.beside is not None
    return arguments


def _with_progress(items: Iterable[T]) -> Iterator[T]:
    shown = sys.stderr.isatty()
    for count, item in enumerate(items, 1):
        if shown:
            name = item.name if isinstance(item, Row) else item.claim
            print(f"\x1b[K{count} measured: {name}", end="\r", file=sys.stderr, flush=True)
        yield item
    if shown:
        print("\x1b[K", end="", file=sys.stderr, flush=True)


def _compare(results: Results, arguments: argparse.Namespace, selection: Selection) -> None:
    suite = results.suite
    earlier = {row.key: row for row in load(arguments.beside).rows} if arguments.beside else {}
    if suite == "sweep":
        seed = SWEEP_SEED if arguments.seed is None else arguments.seed
        cases, threads = sweep_cases(seed, arguments.count or SWEEP_CASES), [1]
    else:
        cases = read_cases(BENCH / f"{suite}.tsv" if suite in SUITES else Path(suite))
        threads = sorted({1, machine.cores()})
    if arguments.threads:
        threads = [arguments.threads]
    rivals = [] if arguments.no_peers else peers.load()
    results.machine = machine.describe(rivals)
    results.tiny_call = tiny_call(rivals, selection.rounds) if rivals else {}
    for row in _with_progress(compare(cases, selection, threads, rivals)):
        if old := earlier.get(row.key):
            row.peers, row.earlier_poolkit = old.peers, old.poolkit
        results.rows.append(row)


def _sections(results: Results) -> Iterator[str]:
    rows = results.rows
    if results.readings:
        yield tables.readings_table(results.readings).text()
        yield tables.claims_table(results.readings, targets=True).text()
        return
    if results.suite == "sweep":
        worst = tables.worst_first(rows)[:SWEEP_ROWS_SHOWN]
        table = tables.times_table(worst, layers=True).text()
        yield f"The worst {len(worst)} of {len(rows)} rows, in microseconds\n{table}"
    else:
        for title, group in tables.by_setting(rows).items():
            yield f"{title}, in microseconds\n{tables.times_table(group).text()}"
    yield from tables.wrong_outputs(rows)
    means = tables.means_table(rows, targets=results.suite != "sweep").text()
    yield f"Geometric means{'' if results.complete else ' of these rows'}\n{means}"
    if any(row.earlier_poolkit for row in rows):
        yield "* Uses times from an earlier run, so it is only a guide."


def _run_suite(suite: str, arguments: argparse.Namespace) -> None:
    rounds = arguments.rounds or (FEW_ROUNDS if suite in ("sweep", "targets") else ROUNDS)
    selection = Selection(arguments.only, arguments.layout, arguments.mode, rounds)
    narrowing = ("only", "layout", "mode", "threads", "seed", "count")
    narrowed = arguments.no_peers or any(getattr(arguments, name) is not None for name in narrowing)
    results = Results(suite, suite in SUITES and not narrowed, machine.describe([]))
    if suite == "targets":
        results.readings = list(_with_progress(targets.readings(selection)))
    else:
        _compare(results, arguments, selection)
    if not results.rows and not results.readings:
        raise BenchError(f"the filters leave nothing of {suite} to measure")
    path = arguments.json or default_path(Path(suite).stem, results.complete)
    results.save(path)
    print(*_sections(results), sep="\n\n")
    print(f"\nWrote {path}\n", flush=True)


def main() -> None:
    arguments = _parse_arguments()
    try:
        for step in arguments.steps:
            if step == "report":
                report.write(ROOT / "docs" / "performance.md")
            else:
                _run_suite(step, arguments)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        sys.stdout = None
    except (BenchError, OSError) as error:
        sys.exit(f"bench/run: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
