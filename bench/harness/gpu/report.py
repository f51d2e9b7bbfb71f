"""The GPU benchmark's results: as JSON, as a table, and against the targets."""

import json
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path

LEAST_SHARE, LEAST_MEAN_RATIO = 0.8, 1.5
_MOST_NAMED = 5
_HEADINGS = ("Workload", "Channels", "Kernel", "ms", "Of copy", "vs PyTorch")
_HEADINGS += ("Backward kernel", "Train ms", "Of copy", "Backward", "vs PyTorch")
_TEXT_COLUMNS = (0, 1, 2, 6)


@dataclass
class Timing:
    ms: float
    share: float  # of a copy's bandwidth
    pytorch_ms: float | None

    @property
    def ratio(self) -> float | None:
        return self.pytorch_ms and self.pytorch_ms / self.ms


@dataclass
class Row:
    name: str
    layout: str
    layer: str
    shape: str
    kernel: str
    backward_kernel: str
    has_bandwidth_target: bool
    copy_gb_per_s: float
    timings: dict[str, Timing]  # of forward, train and backward


@dataclass
class Results:
    gpu: str
    pytorch: str
    dtype: str
    rows: list[Row]
    faults: list[str]

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")


def load(path: Path) -> Results:
    fields = json.loads(path.read_text())
    for row in fields["rows"]:
        row["timings"] = {mode: Timing(**timing) for mode, timing in row["timings"].items()}
    return Results(**fields | {"rows": [Row(**row) for row in fields["rows"]]})


def _cells(row: Row) -> list[str]:
    def figures(mode: str) -> list[str]:
        if not (t := row.timings.get(mode)):
            return ["-"] * 3
        return [f"{t.ms:.3f}", f"{t.share:.0%}", f"{t.ratio:.2f}x" if t.ratio else "-"]

    forward, train, backward = map(figures, ("forward", "train", "backward"))
    kernels = [name.split(" ", 2)[-1] or "-" for name in (row.kernel, row.backward_kernel)]
    return [
        row.name,
        row.layout,
        kernels[0],
        *forward,
        kernels[1],
        *train[:2],
        backward[1],
        train[2],
    ]


def _table(rows: list[Row], markdown: bool) -> list[str]:
    lines = [list(_HEADINGS), *map(_cells, rows)]
    if markdown:
        lines.insert(1, ["---" if i in _TEXT_COLUMNS else "--:" for i in range(len(_HEADINGS))])
        return [f"| {' | '.join(line)} |" for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        " ".join(
            cell.ljust(width) if i in _TEXT_COLUMNS else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        for line in lines
    ]


def _at_least(target: str, least: float, values: dict[str, float], form: str) -> str:
    below = sorted((value, name) for name, value in values.items() if value < least)
    if not below:
        return f"met: {target} (least {min(values.values()):{form}})"
    named = ", ".join(f"{name} {value:{form}}" for value, name in below[:_MOST_NAMED])
    return f"MISSED: {target} ({len(below)} of {len(values)} rows miss; worst: {named})"


def _targets(rows: list[Row], mode: str) -> list[str]:
    timed = {f"{row.name}/{row.layout}": row for row in rows if mode in row.timings}
    shares = {n: row.timings[mode].share for n, row in timed.items() if row.has_bandwidth_target}
    ratios = {n: ratio for n, row in timed.items() if (ratio := row.timings[mode].ratio)}
    lines = []
    if shares:
        target = f"{mode}, {LEAST_SHARE:.0%} of a copy for windows up to 3x3 and global pooling"
        lines.append(_at_least(target, LEAST_SHARE, shares, ".0%"))
    if ratios:
        mean = statistics.geometric_mean(ratios.values())
        verdict = "met" if mean >= LEAST_MEAN_RATIO else "MISSED"
        target = f"{mode}, a geometric mean of {LEAST_MEAN_RATIO}x over PyTorch"
        lines.append(f"{verdict}: {target} ({mean:.2f}x)")
        lines.append(_at_least(f"{mode}, no row slower than PyTorch", 1, ratios, ".2f"))
    return lines


def text(results: Results, markdown: bool = False) -> str:
    """Markdown is for the manual, which gives figures and no targets."""
    lines = []
    if rows := results.rows:
        copy = statistics.median(row.copy_gb_per_s for row in rows)
        machine = f"{results.gpu}, PyTorch {results.pytorch}, {results.dtype}"
        lines += [f"{machine}. A copy moves {copy:.0f} GB/s.", "", *_table(rows, markdown), ""]
    verdicts = [] if markdown else _targets(rows, "forward") + _targets(rows, "train")
    verdicts += [f"FAULT: {fault}" for fault in results.faults]
    return "\n".join(lines + [f"- {line}" if markdown else line for line in verdicts])
