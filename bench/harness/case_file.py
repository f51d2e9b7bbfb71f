"""Workload files: tab-separated rows with the columns of workloads.tsv or field.tsv."""

import csv
import math
from dataclasses import replace
from pathlib import Path

from . import BenchError
from .cases import FLOATS, INTEGERS, ROUNDINGS, Case
from .results import PEERS


def _sizes(text: str) -> tuple[int, ...]:
    return tuple(int(size) for size in text.split("x"))


def _number(text: str) -> float:
    return int(text) if text.lstrip("-").isdecimal() else float(text)


def _fields(extra: str) -> dict[str, object]:
    match extra.split("="):
        case ["-"]:
            return {}
        case ["ceil" | "exclude_pad" as flag]:
            return {flag: True}
        case ["output", bins]:
            return {"bins": int(bins)}
        case ["dilation" | "pad_after" | "min_count" as name, size]:
            return {name: int(size)}
        case ["p", order] if 1 <= float(order) < math.inf:
            return {"order": float(order)}
        case ["gaps", value]:
            return {"gaps": str(_number(value))}
        case ["mask", "cells" | "sequences" as mask]:
            return {"mask": mask}
        case ["clamp", limits] if limits.count(":") == 1:
            return {"clamp": tuple(map(_number, limits.split(":")))}
        case ["peer", name] if name in ("-", *PEERS):
            return {"peer": "LiteRT" if name == "XNNPACK" else name}
        case [dtype] if dtype in FLOATS + INTEGERS:
            return {"dtype": dtype}
        case [rounding] if rounding in ROUNDINGS:
            return {"rounding": rounding}
        case ["first" | "last" as layout]:
            return {"layout": layout}
        case ["forward" | "train" | "indices" as mode]:
            return {"mode": mode}
    raise ValueError(f"unknown extra {extra!r}")


def _holds(dtype: str, value: float) -> bool:
    bits = 1 if dtype == "bool" else int(dtype.partition("int")[2])
    lowest = -(1 << bits - 1) if dtype.startswith("int") else 0
    return isinstance(value, int) and lowest <= value < lowest + (1 << bits)


def _validate(case: Case) -> None:
    if case.op not in ("max", "min", "avg", "sum", "lp", "mode"):
        raise ValueError(f"op is {case.op!r}, not max, min, avg, sum, lp or mode")
    if not 1 <= case.dimensions <= 3 or min(case.shape) < 1:
        raise ValueError("a shape has 3 to 5 positive sizes")
    if (case.window > 0) == (case.bins > 0) or case.stride < 1:
        raise ValueError("give either a positive window and stride, or output=N")
    if any(axis.outputs < 1 for axis in case.axes):
        raise ValueError("the window is larger than the padded input")
    if case.has_gaps and case.counts_padding:
        raise ValueError("a padded average with gaps needs exclude_pad")
    if case.gaps and not case.is_float and not _holds(case.dtype, _number(case.gaps)):
        raise ValueError(f"{case.dtype} cannot hold {case.gaps}")
    if (case.mode in ("train", "indices") and case.clamp) or (
        case.mode == "indices" and case.has_gaps
    ):
        raise ValueError("clamps are timed only forward, and gaps without indices")
    if case.op == "mode" and (case.is_float or not case.is_plain or not case.is_tiled):
        raise ValueError("a mode is timed on whole blocks of integers, with no further rule")
    if case.mask and case.text:
        raise ValueError("a row with a mask cannot give its own layer")
    if case.mode == "train" and not case.is_float:
        raise ValueError(f"{case.dtype} has no gradient")
    if case.mode == "indices" and not case.is_extreme:
        raise ValueError("only max and min have indices")
    if case.text and (not case.layout or math.prod(case.text_shape) != math.prod(case.shape)):
        raise ValueError("a layer needs first or last, and an input with as many cells as shape")


def _parse_row(row: dict[str, str]) -> Case:
    case = Case(row["name"], row["op"], _sizes(row["shape"]))
    if row["window"] != "-":
        case = replace(case, **{key: int(row[key]) for key in ("window", "stride", "pad")})
    for extra in row["extra"].split(","):
        case = replace(case, **_fields(extra))
    if row.get("layer"):
        case = replace(case, text=row["layer"], text_shape=_sizes(row["input"]))
    _validate(case)
    return case


def read_cases(path: Path) -> list[Case]:
    cases = []
    with path.open(newline="") as file:
        reader = csv.DictReader(file, delimiter="\t", restval="")
        for row in reader:
            try:
                cases.append(_parse_row(row))
            except KeyError as error:
                raise BenchError(f"{path}: there is no column {error}") from None
            except ValueError as error:
                raise BenchError(f"{path}, line {reader.line_num}: {error}") from None
    return cases
