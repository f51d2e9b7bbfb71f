"""Results as tables. Targets are for the terminal, and stay out of the manual."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import TypeVar

from .results import PEERS, Reading, Row

# The least geometric mean of the fastest peer's time over poolkit's, by mode and layout.
MEAN_TARGETS = {
    ("forward", "first"): 2.5,
    ("forward", "last"): 2,
    ("train", "first"): 15,
    ("train", "last"): 2,
}
NOISE = 1.05  # a row is lost if poolkit takes longer than this times the fastest peer
MODE_TITLES = {"forward": "forward", "train": "forward + backward"}
MODE_TITLES |= {"backward": "backward", "saving": "forward, saving", "indices": "with indices"}

T = TypeVar("T")
K = TypeVar("K")


@dataclass
class Table:
    header: list[str]
    alignment: str  # "<" or ">" for each column
    lines: list[list[str]]

    def text(self) -> str:
        lines = [self.header, *self.lines]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        formats = [f"{side}{width}" for side, width in zip(self.alignment, widths, strict=True)]
        return "\n".join("  ".join(map(format, line, formats)).rstrip() for line in lines)

    def markdown(self) -> str:
        rule = ["---" if side == "<" else "--:" for side in self.alignment]
        return "\n".join(f"| {' | '.join(line)} |" for line in (self.header, rule, *self.lines))


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def number(value: float | None, unit: str = "") -> str:
    """To about three digits."""
    if value is None:
        return "-"
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}{unit}"


def threads_title(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"


def is_lost(row: Row) -> bool:
    return row.speedup is not None and row.speedup * NOISE < 1


def input_text(row: Row) -> str:
    return f"{row.dtype} {row.shape}"


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def times_table(rows: Sequence[Row], *, layers: bool = False) -> Table:
    columns: list[tuple[str, str, Callable[[Row], str]]] = [("Workload", "<", lambda r: r.name)]
    if layers:
        columns += [("Layer", "<", lambda r: r.layer), ("Input", "<", input_text)]
    columns.append(("Channels", "<", lambda r: r.layout))
    if len({(row.mode, row.threads) for row in rows}) > 1:
        columns += [("Mode", "<", lambda r: r.mode), ("Threads", ">", lambda r: str(r.threads))]
    columns.append(("poolkit", ">", lambda r: number(r.poolkit)))
    mark = "*" if any(row.earlier_poolkit for row in rows) else ""
    if mark:
        columns.append(("poolkit*", ">", lambda r: number(r.earlier_poolkit)))
    if any(row.baseline for row in rows):
        columns.append(("Baseline", ">", lambda r: number(r.baseline)))
    for peer in PEERS:
        if any(peer in row.peers for row in rows):
            columns.append((peer + mark, ">", lambda r, peer=peer: number(r.peers.get(peer))))
    columns.append(("Floor", ">", lambda r: number(r.floor)))
    if any(row.peers for row in rows):
        columns.append(
            (f"Speed-up{mark}", ">", lambda r: "lost " * is_lost(r) + number(r.speedup, "x"))
        )
    columns.append(("Over floor", ">", lambda r: number(r.over_floor, "x")))
    columns.append(("Kernel", "<", lambda r: r.kernel))
    titles, sides, cells = zip(*columns, strict=True)
    return Table(list(titles), "".join(sides), [[cell(row) for cell in cells] for row in rows])


def means_table(rows: Sequence[Row], *, targets: bool) -> Table:
    header = ["Mode", "Channels", "Threads", "Rows", "Over floor"]
    compared = any(row.peers for row in rows)
    if compared:
        mark = "*" if any(row.earlier_poolkit for row in rows) else ""
        header += [f"Speed-up{mark}", *["Target"] * targets, "Worst row", "Rows lost"]
    lines = []
    groups = grouped(rows, lambda row: (row.threads, row.mode, row.layout))
    for (threads, mode, layout), group in sorted(groups.items()):
        line = [MODE_TITLES[mode], layout, str(threads), str(len(group))]
        line.append(number(geometric_mean(row.over_floor for row in group), "x"))
        if raced := [row for row in group if row.peers]:
            mean = geometric_mean(row.speedup for row in raced)
            target = MEAN_TARGETS[mode, layout] if targets else 0
            worst, lost = min(raced, key=lambda row: row.speedup), sum(map(is_lost, raced))
            line += [number(mean, "x"), *[f"{target}x: {_verdict(mean >= target)}"] * targets]
            line.append(f"{number(worst.speedup, 'x')} {worst.name}")
            line.append(str(lost))
        lines.append(line + ["-"] * (len(header) - len(line)))
    return Table(header, "<<>>>><<<"[: len(header)], lines)


def headline_table(rows: Sequence[Row]) -> Table:
    """For the manual: one thread in full, then the speed-up on more. Every row has a peer."""
    counts = sorted({row.threads for row in rows} - {1})
    header = ["Mode", "Channels", "Speed-up", "Over floor", "Rows lost", "Worst row"]
    header += [f"Speed-up, {threads_title(count)}" for count in counts]
    lines = []
    for (mode, layout), group in sorted(grouped(rows, lambda r: (r.mode, r.layout)).items()):
        by_threads = grouped(group, lambda row: row.threads)
        single = by_threads[1]
        first, *others = (
            number(geometric_mean(row.speedup for row in by_threads[n]), "x") for n in (1, *counts)
        )
        over_floor = number(geometric_mean(row.over_floor for row in single), "x")
        lost, worst = f"{sum(map(is_lost, single))} of {len(single)}", worst_first(single)[0]
        worst_row = f"{number(worst.speedup, 'x')} {worst.name}"
        lines.append([MODE_TITLES[mode], layout, first, over_floor, lost, worst_row, *others])
    return Table(header, "<<>>><" + ">" * len(counts), lines)


def kinds_table(rows: Sequence[Row]) -> Table:
    """By kind of type or rule. The last three columns count only the rows that have a peer."""
    lines = []
    for kind, group in [*sorted(grouped(rows, lambda row: row.kind).items()), ("All", rows)]:
        over_floor = [row.over_floor for row in group]
        line = [kind, str(len(group))]
        line += [number(value, "x") for value in (geometric_mean(over_floor), max(over_floor))]
        if raced := [row for row in group if row.peers]:
            worst = worst_first(raced)[0]
            line.append(number(geometric_mean(row.speedup for row in raced), "x"))
            line.append(f"{sum(map(is_lost, raced))} of {len(raced)}")
            line.append(f"{number(worst.speedup, 'x')} {worst.name}")
        lines.append(line if raced else [*line, "-", "-", "-"])
    header = ["Kind", "Rows", "Over floor", "At worst", "Speed-up", "Rows lost", "Worst row"]
    return Table(header, "<>>>>><", lines)


def _limit(reading: Reading) -> str:
    return f"at {'least' if reading.at_least else 'most'} {reading.limit:g}{reading.unit}"


def _measured(reading: Reading) -> str:
    is_count = isinstance(reading.value, int)
    return str(reading.value) if is_count else number(reading.value, reading.unit)


def readings_table(readings: Sequence[Reading]) -> Table:
    lines = [
        [r.claim, r.subject, _measured(r), _limit(r), _verdict(r.met), r.detail] for r in readings
    ]
    return Table(["Claim", "Case", "Measured", "Target", "", "Detail"], "<<><<<", lines)


def claims_table(readings: Sequence[Reading], *, targets: bool) -> Table:
    lines = []
    for claim, group in grouped(readings, lambda reading: reading.claim).items():
        ordered = sorted(group, key=lambda reading: reading.value, reverse=group[0].at_least)
        median, worst = ordered[len(ordered) // 2], ordered[-1]
        missed = sum(not reading.met for reading in group)
        verdict = _verdict(not missed) + f" on {missed} of {len(group)}" * bool(missed)
        values = [number(value, worst.unit) for value in (median.value, worst.value)]
        target = [_limit(worst), verdict] * targets
        lines.append([claim, *values, worst.subject, *target])
    header = ["Measure", "Median", "Worst", "Worst case", *["Target", ""] * targets]
    return Table(header, "<>><<<"[: len(header)], lines)


def wrong_outputs(rows: Sequence[Row]) -> list[str]:
    return [
        f"{peer} failed the check on {row.name}, channels {row.layout}, {row.mode}: {fault}"
        for row in rows
        for peer, fault in row.wrong.items()
    ]


def worst_first(rows: Sequence[Row]) -> list[Row]:
    """By speed-up, or without peers by distance from the floor."""
    return sorted(rows, key=lambda row: (row.speedup or float("inf"), -row.over_floor))


def by_setting(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """The rows under titles such as "Forward, 1 thread"."""
    ordered = sorted(rows, key=lambda row: (row.threads, row.mode))
    return grouped(
        ordered, lambda row: f"{MODE_TITLES[row.mode].capitalize()}, {threads_title(row.threads)}"
    )
