"""docs/performance.tsv: one line for each measurement of every suite."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .results import PEERS, Results
from .tables import number

COLUMNS = ("suite", "case", "layer", "type", "input", "channels", "mode", "threads", "measure")
COLUMNS += (
    "unit",
    "poolkit",
    "floor",
    *PEERS,
    "speed-up",
    "over floor",
    "note",
    "processor",
    "version",
)

Line = dict[str, object]


def timed_lines(results: Results) -> Iterator[Line]:
    for row in results.rows:
        yield {
            "case": row.name,
            "layer": row.layer,
            "type": row.dtype,
            "input": row.shape,
            "channels": row.layout,
            "mode": row.mode,
            "threads": row.threads,
            "measure": "time",
            "unit": "us",
            "poolkit": row.poolkit,
            "floor": row.floor,
            **row.peers,
            "speed-up": row.speedup,
            "over floor": row.over_floor,
            "note": "; ".join(f"{peer} is wrong: {fault}" for peer, fault in row.wrong.items()),
            "processor": results.machine["Processor"],
            "version": results.machine["poolkit"],
        }


def reading_lines(results: Results) -> Iterator[Line]:
    for reading in results.readings:
        yield {
            "case": reading.subject,
            "measure": reading.claim,
            "unit": reading.unit.strip(),
            "poolkit": float(reading.value),
            "processor": results.machine["Processor"],
            "version": results.machine["poolkit"],
        }


def model_lines(report: dict[str, Any]) -> Iterator[Line]:
    for row in report["results"]:
        low, high = row["speedup_quartiles"]
        yield {
            "case": row["model"],
            "channels": "first" if row["layout"] == "default" else "last",
            "mode": row["task"],
            "threads": report["threads"],
            "measure": "time",
            "unit": "ms",
            "poolkit": row["accelerated_ms"],
            "PyTorch": row["original_ms"],
            "speed-up": row["speedup"],
            "note": f"quartiles {low:.2f} to {high:.2f} in {row['rounds']} rounds",
            "processor": report["processor"],
            "version": report["poolkit"],
        }


def dask_lines(report: dict[str, Any]) -> Iterator[Line]:
    def line(row: dict[str, Any], measure: str, unit: str, value: float) -> Line:
        return {
            "layer": row.get("layer"),
            "input": f"{row['bytes'] / 1e9:.1f} GB",
            "measure": measure,
            "unit": unit,
            "poolkit": value,
            "processor": report["processor"],
            "version": report["poolkit"],
        }

    speed = report["coarsen"]
    yield line(speed, "time", "s", speed["poolkit_s"]) | {
        "case": "in memory",
        "speed-up": speed["speedup"],
        "note": f"coarsen takes {speed['coarsen_s']:.2f} s",
    }
    for row in report["workers"]:
        case = {"case": "two workers"}
        yield line(row, "time", "s", row["seconds"]) | case
        yield line(row, "largest worker's peak", "MB", row["peak_bytes"] / 1e6) | case


def update(path: Path, suites: dict[str, list[Line]]) -> None:
    """Replaces the lines of these suites, and keeps the others."""
    merged: dict[str, list[Line]] = {}
    if path.exists():
        with path.open(newline="") as file:
            for old in csv.DictReader(file, delimiter="\t"):
                merged.setdefault(old["suite"], []).append(dict(old))
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, delimiter="\t", lineterminator="\n")
        writer.writeheader()
        for suite, lines in (merged | suites).items():
            for line in lines:
                cells = {key: number(v) if isinstance(v, float) else v for key, v in line.items()}
                writer.writerow(cells | {"suite": suite})
