"""What is pooled and how: the rows of a workload file, and their geometry."""

import csv
from dataclasses import dataclass, replace
from pathlib import Path

from . import BenchError


@dataclass(frozen=True)
class Axis:
    """One pooled axis. A window of 0 means adaptive bins of uneven size."""

    size: int
    outputs: int
    window: int = 0
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the input; negative if it stops short."""
        span = self.dilation * (self.window - 1) + 1
        return (self.outputs - 1) * self.stride + span - self.before - self.size


@dataclass(frozen=True)
class Case:
    """A PyTorch pooling layer, alike on each axis, and the channels-first shape of its input."""

    name: str
    op: str
    shape: tuple[int, ...]
    window: int = 0
    stride: int = 1
    pad: int = 0
    dilation: int = 1
    ceil: bool = False
    exclude_pad: bool = False
    bins: int = 0

    @property
    def dimensions(self) -> int:
        return len(self.shape) - 2

    @property
    def channels(self) -> int:
        return self.shape[1]

    @property
    def layouts(self) -> tuple[str, ...]:
        """With one channel, the two layouts are the same bytes."""
        return ("first",) if self.channels == 1 else ("first", "last")

    @property
    def counts_padding(self) -> bool:
        return self.op == "avg" and self.pad > 0 and not self.exclude_pad

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(self._axis(size) for size in self.shape[2:])

    def _axis(self, size: int) -> Axis:
        if self.bins:
            width = 0 if size % self.bins else size // self.bins
            return Axis(size, self.bins, window=width, stride=width)
        room = size + 2 * self.pad - self.dilation * (self.window - 1) - 1
        outputs = room // self.stride + 1
        if self.ceil and room % self.stride and outputs * self.stride < size + self.pad:
            outputs += 1
        return Axis(size, outputs, self.window, self.stride, self.dilation, self.pad, self.pad)

    @property
    def layer(self) -> str:
        """poolkit's layer text."""
        kind = f"{self.op.title()}Pool{self.dimensions}d"
        if self.bins:
            return f"torch.Adaptive{kind}({self.bins})"
        name, window = f"torch.{kind}", str(self.window)
        if self.op == "min":
            name, window = "poolkit.min", str([self.window] * self.dimensions)
        arguments = [window, str(self.stride), str(self.pad)]
        if self.dilation > 1:
            arguments.append(f"dilation={self.dilation}")
        if self.ceil:
            arguments.append("ceil_mode=True")
        if self.exclude_pad:
            arguments.append("count_include_pad=False")
        return f"{name}({', '.join(arguments)})"

    @property
    def shape_text(self) -> str:
        return "x".join(map(str, self.shape))


def _parse_row(row: dict[str, str]) -> Case:
    case = Case(row["name"], row["op"], tuple(int(size) for size in row["shape"].split("x")))
    if row["window"] != "-":
        case = replace(case, **{key: int(row[key]) for key in ("window", "stride", "pad")})
    for extra in row["extra"].split(","):
        match extra.split("="):
            case ["ceil"]:
                case = replace(case, ceil=True)
            case ["exclude_pad"]:
                case = replace(case, exclude_pad=True)
            case ["output", bins]:
                case = replace(case, bins=int(bins))
            case ["dilation", dilation]:
                case = replace(case, dilation=int(dilation))
            case ["-"]:
                pass
            case _:
                raise ValueError(f"unknown extra {extra!r}")
    if case.op not in ("max", "min", "avg"):
        raise ValueError(f"op is {case.op!r}, not max, min or avg")
    if not 1 <= case.dimensions <= 3 or min(case.shape) < 1:
        raise ValueError("a shape has 3 to 5 positive sizes")
    if (case.window > 0) == (case.bins > 0) or case.stride < 1:
        raise ValueError("give either a positive window and stride, or output=N")
    if any(axis.outputs < 1 for axis in case.axes):
        raise ValueError("the window is larger than the padded input")
    return case


def read_cases(path: Path) -> list[Case]:
    """The rows of a tab-separated file with the columns of workloads.tsv."""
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
