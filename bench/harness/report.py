"""Fills the marked regions of docs/performance.md, and draws its chart, from saved results."""

import re
from collections.abc import Callable
from pathlib import Path

from . import BenchError, tables
from .results import Results, default_path, load

SWEEP_ROWS_SHOWN = 10


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _notes(results: Results) -> list[str]:
    return [f"{note}." for note in tables.wrong_outputs(results.rows)]


def _machine(results: Results) -> list[str]:
    facts = [list(fact) for fact in results.machine.items()]
    return [tables.Table(["Item", "Measured with"], "<<", facts).markdown()]


def _tiny_call(results: Results) -> list[str]:
    times = [tables.number(time) for time in results.tiny_call.values()]
    return [tables.Table(list(results.tiny_call), ">" * len(times), [times]).markdown()]


def _workloads(results: Results) -> list[str]:
    parts = [tables.means_table(results.rows, targets=True).markdown()]
    for title, rows in tables.by_setting(results.rows).items():
        parts.append(_folded(title, tables.times_table(rows, kernels=False).markdown()))
    return parts + _notes(results)


def _sweep(results: Results) -> list[str]:
    worst = tables.worst_first(results.rows)[:SWEEP_ROWS_SHOWN]
    table = tables.times_table(worst, layers=True, kernels=False).markdown()
    means = tables.means_table(results.rows, targets=False).markdown()
    return [means, _folded(f"The {len(worst)} worst rows", table), *_notes(results)]


# Each region's suite, and what renders it.
REGIONS: dict[str, tuple[str, Callable[[Results], list[str]]]] = {
    "machine": ("workloads", _machine),
    "tiny-call": ("workloads", _tiny_call),
    "workloads": ("workloads", _workloads),
    "more-models": ("more-models", _workloads),
    "sweep": ("sweep", _sweep),
    "targets": ("targets", lambda results: [tables.claims_table(results.readings).markdown()]),
}


def _filled(page: str, region: str, parts: list[str]) -> str:
    begin, end = f"<!-- begin {region} -->", f"<!-- end {region} -->"
    text = "\n\n".join([begin, *parts, end])
    page, count = re.subn(f"{begin}.*?{end}", lambda _: text, page, flags=re.DOTALL)
    if count != 1:
        raise BenchError(f"the page needs one region between {begin} and {end}")
    return page


def write(page_path: Path) -> None:
    """A suite with no complete results keeps the figures that the page has."""
    from . import chart  # Matplotlib is slow to import

    paths = {suite: default_path(suite) for suite, _ in REGIONS.values()}
    saved = {suite: load(path) for suite, path in paths.items() if path.exists()}
    if not saved:
        raise BenchError("there are no results to report: first run a suite without filters")
    page = page_path.read_text()
    for region, (suite, render) in REGIONS.items():
        if suite in saved:
            page = _filled(page, region, render(saved[suite]))
    page_path.write_text(page)
    if "workloads" in saved:
        chart.draw(saved["workloads"], page_path.with_suffix(".svg"))
    print(f"Wrote {', '.join(saved)} to {page_path}")
    if missing := [suite for suite in paths if suite not in saved]:
        print(f"Left as they were, for want of a complete run: {', '.join(missing)}")
