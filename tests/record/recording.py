"""What every recorder shares: seeded choices, layer text and the case format.

A recorder is a `propose` function, which draws a case's layer and input, and an `observe`
function, which fills in what the framework makes of them. This module runs on Python 3.9,
the newest that MegEngine supports.
"""

from __future__ import annotations

import json
import math
import random
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

RECORDED = Path(__file__).resolve().parents[1] / "cases" / "recorded"
MOST_OUTPUT_CELLS = 48
MOST_REFUSALS_OF_A_KIND = 4
OMITTED: Any = object()  # an argument left to the framework's default


class Refused(Exception):
    """The framework refused the layer or its input."""


class LeftOut(Exception):
    """The case meets a framework's defect, named by the message, that poolkit does not copy."""


@dataclass
class Call:
    """A call of a framework's layer. The same arguments go to the framework and into the text."""

    name: str
    arguments: dict[str, Any]
    by_position: int = 0
    chained: Sequence[str] = ()

    @property
    def args(self) -> list[Any]:
        return list(self.arguments.values())[: self.by_position]

    @property
    def kwargs(self) -> dict[str, Any]:
        return dict(list(self.arguments.items())[self.by_position :])

    def text(self, dialect: str) -> str:
        parts = [repr(value) for value in self.args]
        parts += [f"{name}={value!r}" for name, value in self.kwargs.items()]
        methods = "".join(f".{method}()" for method in self.chained)
        return f"{dialect}.{self.name}({', '.join(parts)}){methods}"


@dataclass
class Case:
    call: Call
    dtype: str
    x: np.ndarray  # float32 stands in for bfloat16, which NumPy lacks
    y: np.ndarray | None = None
    indices: np.ndarray | None = None
    dy: np.ndarray | None = None
    dx: np.ndarray | None = None
    error: str | None = None
    differs: list[str] = field(default_factory=list)

    @property
    def is_float(self) -> bool:
        return self.x.dtype.kind == "f"

    @property
    def is_half(self) -> bool:
        return self.dtype in ("float16", "bfloat16")

    def replace_sentinels(self) -> np.ndarray:
        """Turns the lowest finite value, which no input holds, into -inf; says where it was."""
        assert self.y is not None
        unwon = self.y == np.finfo(self.y.dtype).min
        if unwon.any():
            self.y = np.where(unwon, -np.inf, self.y).astype(self.y.dtype)
            self.differs.append("where no cell won, y holds -inf, not the lowest finite value")
        return unwon


class Draw(random.Random):
    """Seeded choices. They rest on Python's generator alone, whatever NumPy's version."""

    most_cells = 60
    longest_axes = (12, 8, 5)  # with one, two and three pooled axes
    channel_counts = (1, 1, 2, 3)

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def one(self, *options: Any) -> Any:
        return self.choice(options)

    def optional(self, value: Any, probability: float = 0.6) -> Any:
        return value if self.chance(probability) else OMITTED

    def size(self, low: int, high: int) -> int:
        """An integer in [low, high], or rarely one just too low."""
        return low - 1 if self.chance(0.02) else self.randint(low, high)

    def sizes(self, count: int, low: int, high: int) -> Any:
        """One size for all axes, or a tuple of one for each."""
        if self.chance(0.35):
            return self.size(low, high)
        return tuple(self.size(low, high) for _ in range(count))

    def call(self, name: str, **arguments: Any) -> Call:
        """Passes some of the arguments before the first omitted one by position."""
        values = list(arguments.values())
        leading = next((i for i, value in enumerate(values) if value is OMITTED), len(values))
        given = {key: value for key, value in arguments.items() if value is not OMITTED}
        return Call(name, given, self.one(0, leading, self.randint(0, leading)))

    def shape(self, axes: int, channels_last: bool = False, batched: bool = True) -> list[int]:
        """A shape with `axes` pooled axes. Rarely it has no batch, no cells or a wrong rank."""
        longest = self.longest_axes[axes - 1]
        pooled = [1 if self.chance(0.04) else self.randint(2, longest) for _ in range(axes)]
        batch = [self.one(1, 1, 2)] if batched else []
        channels = [self.choice(self.channel_counts)]
        while math.prod(batch + channels + pooled) > self.most_cells:
            pooled[pooled.index(max(pooled))] -= 1
        shape = batch + (pooled + channels if channels_last else channels + pooled)
        if self.chance(0.04):
            shape[self.randint(0, len(shape) - 1)] = 0
        if self.chance(0.02):
            shape = self.one(shape[2:] or [3], [1, 1, *shape])
        return shape

    def array(self, choices: Sequence[Any], shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
        cells = random.Random(self.randint(0, 2**32)).choices(choices, k=math.prod(shape))
        return np.array(cells, dtype).reshape(shape)

    def gradient(self, y: np.ndarray) -> np.ndarray:
        return self.array([-3, -2, -1, 1, 2, 3, 4, 5], y.shape, y.dtype)

    def case(self, call: Call, shape: Sequence[int], dtype: str) -> Case:
        """Fills an input, favouring ties, all-negative data and the type's extremes.

        Floats are quarters, which are short to write and whose sums are exact.
        """
        stored = np.dtype("float32" if dtype == "bfloat16" else dtype)
        if stored.kind == "f":
            choices = self.one(
                *[[quarter / 4 for quarter in range(-12, 13)]] * 4,
                [-1, 0, 1, 1],
                [-3, -2, -1],
                [-2, -1, 0, 1, 2, 3, math.nan],
                [-2, -1, 0, 1, 2, 3, -math.inf, math.inf],
                self.one([-math.inf] * 4 + [-1], [math.nan, math.nan, -math.inf, 1]),
            )
        elif stored.kind == "b":
            choices = [False, False, False, True]
        else:
            # Beyond 2**24 a number would not survive every JSON reader and float32 path.
            low, high = max(np.iinfo(stored).min, -(2**24)), min(np.iinfo(stored).max, 2**24)
            choices = self.one(
                range(max(low, -128), min(high, 255) + 1),
                range(max(low, -4), 5),
                [low, low, low + 1, high - 1, high],
            )
        return Case(call, dtype, self.array(choices, shape, stored))


def per_axis(value: Any, count: int) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value] * count


def same_padding(sizes: Sequence[int], spans: Any, strides: Any) -> np.ndarray:
    """Each axis's total 'same' padding, which frameworks disagree on when it is negative."""
    return (np.ceil(np.divide(sizes, strides)).astype(int) - 1) * strides + spans - sizes


def encode_cell(cell: np.generic) -> Any:
    if not isinstance(cell, np.floating):
        return int(cell)
    if not np.isfinite(cell):
        return str(float(cell))
    # The shortest text of a float16 is not the same number to a reader that compares doubles.
    number = float(str(np.float32(cell))) if cell.itemsize <= 4 else float(cell)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def encode_tensor(array: np.ndarray) -> dict[str, Any]:
    return {"shape": list(array.shape), "data": [encode_cell(cell) for cell in array.flat]}


def encode_case(case: Case, dialect: str) -> dict[str, Any]:
    line: dict[str, Any] = {"layer": case.call.text(dialect), "dtype": case.dtype}
    if case.error is not None:
        return {**line, "x": {"shape": list(case.x.shape), "fill": 1}, "error": case.error}
    assert case.y is not None and case.y.dtype == case.x.dtype, line
    for name in ("x", "y", "indices", "dy", "dx"):
        if getattr(case, name) is not None:
            line[name] = encode_tensor(getattr(case, name))
    if case.differs:
        line["differs"] = "; ".join(case.differs)
    return line


def record(
    dialect: str,
    source: str,
    count: int,
    propose: Callable[[Draw], Case],
    observe: Callable[[Case, Draw], None],
) -> None:
    """Writes `count` cases. Each attempt has its own seed, so one change moves few lines."""
    lines: list[str] = []
    refusals: Counter[str] = Counter()
    left_out: Counter[str] = Counter()
    attempt = 0
    while len(lines) < count:
        attempt += 1
        if attempt > 20 * count:
            raise SystemExit(f"{dialect}: too few usable cases: {refusals + left_out}")
        draw = Draw(f"{dialect} {attempt}")
        case = propose(draw)
        try:
            observe(case, draw)
        except LeftOut as reason:
            left_out[str(reason)] += 1
            continue
        except Refused as refusal:
            case.error = " ".join(str(refusal).split())[:100]
            kind = re.sub(r"[^a-zA-Z]", "", case.error)[:40]
            if refusals[kind] >= MOST_REFUSALS_OF_A_KIND or sum(refusals.values()) >= count // 6:
                continue
            refusals[kind] += 1
        if case.error is None and case.y is not None and case.y.size > MOST_OUTPUT_CELLS:
            continue
        line = {"id": f"{dialect}-r{attempt:04}", "source": source, **encode_case(case, dialect)}
        lines.append(json.dumps(line, separators=(",", ":"), allow_nan=False) + "\n")
    (RECORDED / f"{dialect}.jsonl").write_text("".join(lines))
    print(f"{dialect}: {count} cases from {source}, {sum(refusals.values())} of them refusals")
    for reason, times in left_out.most_common():
        print(f"  left out {times}: {reason}")
