"""What a run measured, and its JSON file. Times are in microseconds."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from . import BUILD, BenchError

PEERS = ("PyTorch", "ONNX Runtime", "oneDNN", "XNNPACK", "OpenCV")
PEERS += ("LiteRT", "tinybrain", "Bottleneck", "SciPy")


@dataclass
class Row:
    """All contenders on one problem."""

    name: str
    layer: str
    dtype: str
    shape: str
    kind: str
    layout: str
    mode: str
    threads: int
    kernel: str
    poolkit: float
    floor: float
    peers: dict[str, float] = field(default_factory=dict)
    wrong: dict[str, str] = field(default_factory=dict)  # peers that failed the check, and how
    baseline: float | None = None  # another release, in the same run
    earlier_poolkit: float | None = None  # set if `peers` too is copied from an earlier run

    @property
    def key(self) -> tuple[object, ...]:
        return (self.name, self.layer, self.dtype, self.shape, self.layout, self.mode, self.threads)

    @property
    def speedup(self) -> float | None:
        return min(self.peers.values()) / self.poolkit if self.peers else None

    @property
    def over_floor(self) -> float:
        return self.poolkit / self.floor


@dataclass
class Reading:
    """One measurement of a claim."""

    claim: str
    subject: str
    value: float
    limit: float  # the most that meets the claim
    unit: str
    detail: str = ""
    at_least: bool = False  # the limit is the least instead

    @property
    def met(self) -> bool:
        return self.value >= self.limit if self.at_least else self.value <= self.limit


@dataclass
class Results:
    suite: str
    complete: bool  # no filter or other option narrowed the suite
    machine: dict[str, str]
    rows: list[Row] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    tiny_call: dict[str, float] = field(default_factory=dict)  # each contender on five elements

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")


def default_path(suite: str, complete: bool = True) -> Path:
    return BUILD / "results" / f"{suite}{'' if complete else '-partial'}.json"


def load(path: Path) -> Results:
    try:
        results = Results(**json.loads(path.read_text()))
        results.rows = [Row(**row) for row in results.rows]
        results.readings = [Reading(**reading) for reading in results.readings]
    except (ValueError, TypeError) as error:
        raise BenchError(f"{path} is not the results of a run: {error}") from None
    return results
