"""Draws rasters.png. Needs poolkit and Matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import poolkit

NODATA = -9999
y, x = np.mgrid[:45, :61]
heights = (600 + 300 * np.sin(x / 9) * np.cos(y / 8) + 5 * x).astype(np.int16)
heights[np.hypot(x - 19, y - 27) < 11] = heights[abs(x - y - 28) < 1] = NODATA
seeds = np.random.default_rng(3).uniform(0, [61, 45], (9, 2))
labels = np.argmin([np.hypot(x - a, y - b) for a, b in seeds], axis=0).astype(np.uint32)

rows = [
    ("int16 heights\nnodata=-9999", heights, {"nodata": NODATA}, "viridis", (300, 1200)),
    ("uint32 labels\nreduction='mode'", labels, {"reduction": "mode"}, "tab10", (0, 10)),
]
figure, grid = plt.subplots(2, 4, figsize=(9, 3.7), layout="constrained")
for panels, (name, base, options, colours, limits) in zip(grid, rows, strict=True):
    panels[0].set_ylabel(name)
    for k, level in enumerate([base, *poolkit.pyramid(base, levels=3, **options)]):
        height, width = level.shape
        cells, extent = (
            np.ma.masked_equal(level.astype(int), NODATA),
            (0, width << k, height << k, 0),
        )
        panels[k].imshow(cells, colours, extent=extent, clim=limits, interpolation="nearest")
        panels[k].set(xlim=(0, 61), ylim=(45, 0), xticks=[], yticks=[])
        panels[k].set_title(f"{f'level {k}' if k else 'base'}: {height} x {width}", fontsize=10)
figure.savefig(Path(__file__).with_name("rasters.png"), dpi=100, metadata={"Software": None})
