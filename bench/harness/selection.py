"""The part of a suite that the command line asks for, and how to time it."""

import re
from dataclasses import dataclass
from pathlib import Path

from .cases import Case
from .problem import Mode


@dataclass(frozen=True)
class Selection:
    only: re.Pattern[str] | None
    layout: str | None
    mode: str | None
    rounds: int
    baseline: Path | None  # a built checkout of another release

    def wants(self, name: str) -> bool:
        return self.only is None or bool(self.only.search(name))

    def layouts(self, case: Case) -> list[str]:
        return [layout for layout in case.layouts if self.layout in (None, layout)]

    def modes(self, *offered: Mode) -> list[Mode]:
        return [mode for mode in offered if self.mode in (None, mode.name)]
