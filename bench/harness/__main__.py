"""The command line of bench/run."""

import argparse
import re
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from . import BENCH, ROOT, BenchError, kernels, machine, own, peers, report, tables, targets
from .case_file import read_cases
from .cases import Case
from .compare import Rivals, compare, tiny_call
from .goals import goals
from .problem import Mode
from .results import Reading, Results, Row, default_path, load
from .selection import Selection
from .sweep import mixed_cases, sweep_cases

COMPARISONS = ("workloads", "more-models", "field", "sweep", "mixed-sweep")
SUITES = (*COMPARISONS, "targets", "kernels")
SHORTHANDS = {"page": (*COMPARISONS, "report"), "all": (*COMPARISONS, "targets", "report")}
SWEEPS = {"sweep": (sweep_cases, 200), "mixed-sweep": (mixed_cases, 144)}  # and their counts
MODEL_SUITES = ("workloads", "more-models")
PEERS = dict.fromkeys((*MODEL_SUITES, "sweep"), peers.FOR_MODELS)
PEERS |= dict.fromkeys(("field", "mixed-sweep"), peers.FOR_ARRAYS)
ROUNDS, FEW_ROUNDS = 6, 3
SWEEP_SEED, SWEEP_ROWS_SHOWN = 1, 40
STEPS = """steps:
  workloads    float32 layers of well-known models, from bench/workloads.tsv (the default)
  more-models  a like mix from other models, from bench/more-models.tsv
  field        integers, gaps, masks, mode, clamps, Lp and indices, from bench/field.tsv
  sweep        200 seeded odd shapes of float32, worst first
  mixed-sweep  144 seeded shapes with types, rounding, gaps, clamps, Lp and indices
  targets      further claims; --only matches GROUP/CASE, and the groups are window, padding, ties,
               float16, bfloat16, float64, uint8, nan, scaling, plan, scratch, python, torch and
               library (which makes a clean build)
  kernels      each kernel that supports a workload, against the chosen one
  FILE.tsv     your own rows, with the columns of bench/workloads.tsv
  report       writes the last complete results into docs/performance.md, .tsv and .svg
  page         the first five, then the report
  all          the same with targets

POOLKIT_ISAS=avx2 in the environment compiles only that instruction set."""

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
    add("--mode", choices=[mode.name for mode in Mode], help="each suite has only some")
    add(
        "--threads",
        type=_threads,
        metavar="N|all",
        help="default: 1; for models and files, also all",
    )
    add(
        "--rounds",
        type=_positive,
        metavar="N",
        help=f"default: {ROUNDS} (sweeps, targets, kernels: {FEW_ROUNDS})",
    )
    add("--seed", type=int, metavar="N", help=f"of a sweep; default: {SWEEP_SEED}")
    add("--count", type=_positive, metavar="N", help="of a sweep's cases")
    add("--no-peers", action="store_true", help="time only poolkit and the floor")
    add("--beside", type=Path, metavar="JSON", help="--no-peers, beside an earlier run's times")
    add("--baseline", type=Path, metavar="DIR", help="also time this checkout, built by make")
    add("--json", type=Path, metavar="FILE", help="default: under build/bench/results")
    arguments = parser.parse_intermixed_args()
    arguments.steps = [each for step in arguments.steps for each in SHORTHANDS.get(step, [step])]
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


def _cases(suite: str, arguments: argparse.Namespace) -> list[Case]:
    if suite in SWEEPS:
        draw, count = SWEEPS[suite]
        seed = SWEEP_SEED if arguments.seed is None else arguments.seed
        return draw(seed, arguments.count or count)
    name = "workloads" if suite == "kernels" else suite
    return read_cases(BENCH / f"{name}.tsv" if suite in SUITES else Path(suite))


def _compare(results: Results, arguments: argparse.Namespace, selection: Selection) -> None:
    suite = results.suite
    earlier = {row.key: row for row in load(arguments.beside).rows} if arguments.beside else {}
    cases = _cases(suite, arguments)
    is_threaded = suite in MODEL_SUITES or suite not in SUITES
    threads = sorted({1, machine.cores()}) if is_threaded else [1]
    if arguments.threads:
        threads = [arguments.threads]
    names = PEERS.get(suite, peers.FOR_MODELS + peers.FOR_ARRAYS)
    baseline = selection.baseline and own.Library(selection.baseline / "build" / "release")
    rivals = Rivals([] if arguments.no_peers else peers.load(names), baseline)
    results.machine = machine.describe(rivals.peers, selection.rounds)
    if suite == "workloads" and rivals.peers:
        results.tiny_call = tiny_call(rivals.peers, selection.rounds)
    for row in _with_progress(compare(cases, selection, threads, rivals)):
        if old := earlier.get(row.key):
            row.peers, row.earlier_poolkit = old.peers, old.poolkit
        results.rows.append(row)
    results.readings = goals(suite, results.rows, cases)


def _sections(results: Results) -> Iterator[str]:
    suite, rows = results.suite, results.rows
    if suite == "targets":
        yield tables.readings_table(results.readings).text()
        yield tables.claims_table(results.readings, targets=True).text()
        return
    if suite == "kernels":
        yield from kernels.sections(rows)
        return
    if suite in SWEEPS:
        worst = tables.worst_first(rows)[:SWEEP_ROWS_SHOWN]
        table = tables.times_table(worst, layers=True).text()
        yield f"The worst {len(worst)} of {len(rows)} rows, in microseconds\n{table}"
    else:
        for title, group in tables.by_setting(rows).items():
            yield f"{title}, in microseconds\n{tables.times_table(group).text()}"
    if suite == "mixed-sweep":
        far = sorted(rows, key=lambda row: -row.over_floor)[:SWEEP_ROWS_SHOWN]
        yield f"Farthest from the floor\n{tables.times_table(far, layers=True).text()}"
    yield from tables.wrong_outputs(rows)
    scope = "" if results.complete else " of these rows"
    if suite in ("field", "mixed-sweep"):
        means = tables.kinds_table(rows)
    else:
        means = tables.means_table(rows, targets=suite in MODEL_SUITES)
    yield f"Geometric means{scope}\n{means.text()}"
    if results.readings:
        yield f"Targets{scope}\n{tables.readings_table(results.readings).text()}"
    if suite in MODEL_SUITES and not any(row.baseline for row in rows):
        yield "The targets for the gain over 0.1.0 need --baseline."
    if any(row.earlier_poolkit for row in rows):
        yield "* Uses times from an earlier run, so it is only a guide."


def _run_suite(suite: str, arguments: argparse.Namespace) -> None:
    start = time.perf_counter()
    rounds = FEW_ROUNDS if suite in (*SWEEPS, "targets", "kernels") else ROUNDS
    rounds = arguments.rounds or rounds
    selection = Selection(
        arguments.only, arguments.layout, arguments.mode, rounds, arguments.baseline
    )
    narrowing = ("only", "layout", "mode", "threads", "seed", "count")
    narrowed = arguments.no_peers or any(getattr(arguments, name) is not None for name in narrowing)
    results = Results(suite, suite in SUITES and not narrowed, machine.describe([], rounds))
    if suite == "targets":
        results.readings = list(_with_progress(targets.readings(selection)))
    elif suite == "kernels":
        rows = kernels.rows(_cases(suite, arguments), selection, arguments.threads or 1)
        results.rows = list(_with_progress(rows))
    else:
        _compare(results, arguments, selection)
    if not results.rows and not results.readings:
        raise BenchError(f"the filters leave nothing of {suite} to measure")
    path = arguments.json or default_path(Path(suite).stem, results.complete)
    results.save(path)
    print(*_sections(results), sep="\n\n")
    print(f"\nWrote {path} after {time.perf_counter() - start:.0f} s\n", flush=True)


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
