"""The README's chart: poolkit's speed-up over the fastest peer on each workload, on one thread."""

from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .results import PEERS, Results, Row
from .tables import MODE_TITLES, number

COLOURS = {"first": "#0b62b0", "last": "#e08214"}
MODES = ("forward", "train")
BAR = 0.38
TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000)


def _panel(axes: Axes, rows: list[Row], names: list[str]) -> None:
    """Bars start at 1, so that on the logarithmic scale a loss points left."""
    for (layout, colour), shift in zip(COLOURS.items(), (-BAR / 2, BAR / 2), strict=True):
        speedups = {row.name: row.speedup for row in rows if row.layout == layout}
        mean = number(geometric_mean(speedups.values()), "x")
        axes.barh(
            [names.index(name) + shift for name in speedups],
            [speedup - 1 for speedup in speedups.values()],
            height=BAR,
            left=1,
            color=colour,
            label=f"channels {layout}: geometric mean {mean}",
        )
    lowest = min(1, *(row.speedup for row in rows)) / 1.15
    highest = max(2, *(row.speedup for row in rows)) * 1.15
    axes.set_xscale("log")
    axes.set_xticks(TICKS, [f"{tick:g}x" for tick in TICKS])
    axes.set_xlim(lowest, highest)
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=1)
    axes.grid(axis="x", color="#dddddd")
    axes.set_axisbelow(True)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.legend(
        title=MODE_TITLES[rows[0].mode].capitalize(),
        title_fontproperties={"weight": "bold"},
        alignment="left",
        loc="lower left",
        bbox_to_anchor=(0, 1),
        frameon=False,
    )


def draw(results: Results, path: Path) -> None:
    rows = [row for row in results.rows if row.threads == 1 and row.peers]
    names = list(dict.fromkeys(row.name for row in rows))
    # Text stays text and ids are repeatable, so that the file is small and changes little.
    style = {"svg.fonttype": "none", "svg.hashsalt": "poolkit", "font.size": 9}
    with matplotlib.rc_context(style):
        figure = Figure(figsize=(9, 1.7 + 0.19 * len(names)), layout="constrained")
        panels = figure.subplots(1, len(MODES), sharey=True)
        for panel, mode in zip(panels, MODES, strict=True):
            _panel(panel, [row for row in rows if row.mode == mode], names)
        panels[0].set_yticks(range(len(names)), names)
        panels[0].set_ylim(len(names) - 0.4, -0.6)
        *others, last = (peer for peer in PEERS if any(peer in row.peers for row in rows))
        peers = f"{', '.join(others)} and {last}"
        figure.suptitle(f"poolkit's speed over the fastest of {peers}", fontsize=11, weight="bold")
        setting = "float32, one thread, logarithmic scale. poolkit {poolkit}, on {Processor}"
        figure.supxlabel(setting.format(**results.machine), fontsize=8, color="#555555")
        figure.savefig(path, metadata={"Date": None, "Creator": None})
