"""Writes saved results into docs/performance.md's marked regions, its chart and its data file."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from . import BenchError, data_file, tables
from .results import Results, default_path, load
from .tables import Table, number

LOSSES_SHOWN = 5


def _machine(results: Results) -> str:
    return "; ".join(f"{item}: {value}" for item, value in results.machine.items()) + "."


def _signed(results: Results, *parts: str) -> str:
    """Suites may have run at different times, so each table names its own machine."""
    setting = "poolkit {poolkit}, on {Processor}; {Date}; rounds: {Rounds}."
    return "\n\n".join([*parts, setting.format(**results.machine)])


def _tiny_call(results: Results) -> str:
    return ", ".join(f"{name} {number(time)}" for name, time in results.tiny_call.items()) + "."


def _means(results: Results) -> str:
    return _signed(results, tables.headline_table(results.rows).markdown())


def _kinds(results: Results) -> str:
    return _signed(results, tables.kinds_table(results.rows).markdown())


def _losses(results: Results) -> str:
    lost = tables.worst_first(list(filter(tables.is_lost, results.rows)))
    if not lost:
        return "No row is lost."
    lines = []
    for row in lost[:LOSSES_SHOWN]:
        mode, peer = tables.MODE_TITLES[row.mode], min(row.peers, key=row.peers.__getitem__)
        speedup = number(row.speedup, "x")
        lines.append([f"`{row.layer}`", tables.input_text(row), row.layout, mode, peer, speedup])
    title = "Lost rows" if len(lines) == len(lost) else f"The worst of {len(lost)} lost rows"
    header = [title, "Input", "Channels", "Mode", "Fastest peer", "Speed-up"]
    return Table(header, "<<<<<>", lines).markdown()


def _readings(results: Results) -> str:
    return _signed(results, tables.claims_table(results.readings, targets=False).markdown())


def _models(report: dict[str, Any]) -> str:
    speedups = {
        (row["model"], f"{row['task'].capitalize()}, {row['layout']}"): row["speedup"]
        for row in report["results"]
    }
    models, settings = (list(dict.fromkeys(names)) for names in zip(*speedups, strict=True))
    lines = [[m, *(number(speedups.get((m, s)), "x") for s in settings)] for m in models]
    table = Table(["Model", *settings], "<" + ">" * len(settings), lines).markdown()
    machine = "{processor}, {threads} threads, batch {batch}, PyTorch {torch}, poolkit {poolkit}."
    return f"{table}\n\n{machine.format(**report)}"


def _dask(report: dict[str, Any]) -> str:
    speed, rows = report["coarsen"], report["workers"]
    lines = [
        [f"`{row['layer']}`", f"{row['seconds']:.1f}", f"{row['peak_bytes'] / 1e6:.0f}"]
        for row in rows
    ]
    table = Table(["Layer", "Seconds", "Largest worker's peak, MB"], "<>>", lines).markdown()
    return (
        f"With poolkit {report['poolkit']} on {report['processor']},\n"
        f"a 2x2 NaN-skipping mean of {speed['bytes'] / 1e9:.1f} GB in "
        f"memory is {speed['speedup']:.1f}x faster than\n`dask.array.coarsen(np.nanmean, ...)`: "
        f"{speed['poolkit_s']:.2f} s against {speed['coarsen_s']:.2f} s. This is "
        f"{rows[0]['bytes'] / 1e9:.0f} GB, made chunk by chunk,\n"
        f"on two workers limited to 1 GB each:\n\n{table}"
    )


def _load_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text())
    except ValueError as error:
        raise BenchError(f"{path} is not the results of a run: {error}") from None


class Suite(NamedTuple):
    source: str  # the name of its results' file
    load: Callable[[Path], Any]
    lines: Callable[[Any], Iterable[data_file.Line]]
    regions: dict[str, Callable[[Any], str]]


def _timed(name: str, summary: Callable[[Results], str], **more: Callable[[Results], str]) -> Suite:
    regions = {name: summary} | {f"{name} {part}": render for part, render in more.items()}
    return Suite(name, load, data_file.timed_lines, regions)


SUITES = {
    "workloads": _timed("workloads", _means, machine=_machine, call=_tiny_call),
    "more-models": _timed("more-models", _means),
    "field": _timed("field", _kinds, machine=_machine, losses=_losses),
    "sweep": _timed("sweep", _means, losses=_losses),
    "mixed-sweep": _timed("mixed-sweep", _kinds, losses=_losses),
    "costs": Suite("targets", load, data_file.reading_lines, {"costs": _readings}),
    "models": Suite("models", _load_json, data_file.model_lines, {"models": _models}),
    "dask": Suite("dask", _load_json, data_file.dask_lines, {"dask": _dask}),
}


def _filled(page: str, region: str, body: str) -> str:
    begin, end = f"<!-- begin {region} -->", f"<!-- end {region} -->"
    text = f"{begin}\n{body}\n{end}"
    page, count = re.subn(f"{begin}.*?{end}", lambda _: text, page, flags=re.DOTALL)
    if count != 1:
        raise BenchError(f"the page needs one region between {begin} and {end}")
    return page


def write(page_path: Path) -> None:
    """A suite with no complete results keeps the figures that the page and the data file have."""
    paths = {name: default_path(suite.source) for name, suite in SUITES.items()}
    saved = {name: SUITES[name].load(path) for name, path in paths.items() if path.exists()}
    if not saved:
        raise BenchError("there are no results to report: first run a suite without filters")
    page = page_path.read_text()
    for name, results in saved.items():
        for region, render in SUITES[name].regions.items():
            page = _filled(page, region, render(results))
    lines = {name: list(SUITES[name].lines(results)) for name, results in saved.items()}
    page_path.write_text(page)
    data_file.update(page_path.with_suffix(".tsv"), lines)
    if "workloads" in saved:
        from . import chart  # Matplotlib is slow to import

        chart.draw(saved["workloads"], page_path.with_suffix(".svg"))
    print(f"Wrote {', '.join(saved)} to {page_path} and its data file")
    if missing := [path.name for name, path in paths.items() if name not in saved]:
        print(f"Left the other figures as they were, for want of {', '.join(missing)}")
